//! The build before the regression.

fn main() {
    words::run::<false>();
}
