//! `calls plain|traced|marked|framed|counted|with_arguments|polled|allocating|counting|registering COUNT`: the program whose instructions
//! `cargo xtask instructions` counts.

use flightline_benches::{
    allocating, counted, counting, framed, marked, plain, polled, traced, with_arguments,
};

/// Callgrind counts only inside this, so that the writer and start-up are left out.
#[inline(never)]
#[unsafe(no_mangle)]
fn counted_calls(leaf: fn(u64) -> u64, count: u64) -> u64 {
    (0..count).fold(1, |number, _| leaf(number))
}

/// Registers a function with a name that is new for each `number`.
fn registering(number: u64) -> u64 {
    let _ = flightline::Function::register(&format!("guest::f{number:08}"), "guest.lua", 1);
    number + 1
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let leaf = match arguments[0].as_str() {
        "plain" => plain,
        "traced" => traced,
        "marked" => marked,
        "with_arguments" => with_arguments,
        "framed" => framed,
        "counted" => counted,
        "polled" => polled,
        "allocating" => allocating,
        "counting" => counting,
        "registering" => registering,
        other => panic!("no leaf is called {other}"),
    };
    // The first call registers the function and makes the ring.
    leaf(0);
    std::hint::black_box(counted_calls(std::hint::black_box(leaf), arguments[1].parse().expect("a count")));
}
