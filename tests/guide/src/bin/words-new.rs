//! The build with the regression.

fn main() {
    words::run::<true>();
}
