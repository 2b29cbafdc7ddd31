//! `cargo bench -p flightline-benches`. Subtract `plain` from the others, and divide by what is left of `floor`.

#![allow(missing_docs, reason = "criterion's macros declare public items")]

use criterion::{Criterion, criterion_group, criterion_main};
use flightline::{Config, Mode};
use flightline_benches::{floor, marked, plain, traced};

fn measure(criterion: &mut Criterion, name: &str, leaf: impl Fn(u64) -> u64) {
    criterion.bench_function(name, |bencher| {
        let mut number = 1;
        bencher.iter(|| number = leaf(number));
    });
}

fn calls(criterion: &mut Criterion) {
    measure(criterion, "plain", plain);
    measure(criterion, "floor", floor);
    measure(criterion, "off", traced);
    for (name, mode) in [("stream", Mode::Stream), ("flight", Mode::Flight)] {
        let scratch = tempfile::tempdir().expect("a temporary directory");
        // A stream that is flat out writes more than half a gigabyte a second.
        let config = Config::new().mode(mode).output(scratch.path()).max_size(1 << 30);
        flightline::start(config).expect("recording starts");
        measure(criterion, name, traced);
        measure(criterion, &format!("{name} mark"), marked);
        flightline::stop().expect("the trace is written");
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .warm_up_time(std::time::Duration::from_millis(300))
        .measurement_time(std::time::Duration::from_secs(1));
    targets = calls
}
criterion_main!(benches);
