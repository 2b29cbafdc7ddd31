//! Prints what a call costs in floors, in the recording that the environment asks for. It runs on every system.

use std::hint::black_box;
use std::time::Instant;

use flightline_benches::{floor, marked, plain, polled, traced, with_arguments};

const ROUNDS: usize = 201;
const CALLS: u64 = 10_000;

type Leaf = fn(u64) -> u64;

fn seconds(leaf: Leaf) -> f64 {
    let (leaf, began) = (black_box(leaf), Instant::now());
    black_box((0..CALLS).fold(1, |number, _| leaf(number)));
    began.elapsed().as_secs_f64()
}

fn main() {
    let cases: [(&str, Leaf); 4] =
        [("leaf", traced), ("mark", marked), ("arguments", with_arguments), ("future", polled)];
    for (name, leaf) in cases {
        let ratio = |_| {
            let [plain, floor, ours] = [plain, floor, leaf].map(seconds);
            // So that a stream's writer keeps up, and no call is dropped.
            flightline::flush().expect("the trace is written");
            (ours - plain) / (floor - plain)
        };
        let mut ratios = Vec::from_iter((0..ROUNDS).map(ratio));
        ratios.sort_by(f64::total_cmp);
        println!("{name} {:.3}", ratios[ROUNDS / 2]);
    }
}
