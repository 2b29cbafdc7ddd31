//! Mistakes that the compiler words, and so differently in each release.

#[flightline::traced(args(
    count,
    items,
))]
fn sum(count: usize, items: &[u8]) {}

fn main() {
    let _span = flightline::span!(7);
    std::thread::spawn({
        let span = flightline::span!("moved");
        move || drop(span)
    });
}
