//! A program that knows nothing of tracing. `cargo xtask bench` builds it plainly, with our sleds and with clang's runtime.
//!
//! It takes `serde_json|regex-syntax|leaf|floor THREADS`, and all threads but one are idle.

mod inputs;
mod turns;

use std::hint::black_box;
use std::time::Duration;

use self::turns::take_turns;

const LEAF_CALLS: usize = 10_000;

#[inline(never)]
fn parse_json(text: &str) {
    black_box(serde_json::from_str::<serde_json::Value>(text).unwrap());
}

#[inline(never)]
fn parse_pattern(text: &str) {
    black_box(regex_syntax::parse(text).unwrap());
}

/// With `FLOOR`, it reads the counter at each end.
#[inline(never)]
fn leaf<const FLOOR: bool>(number: u64) -> u64 {
    let read_counter = || {
        #[cfg(target_arch = "x86_64")]
        if FLOOR {
            // SAFETY: every x86-64 CPU has the instruction.
            unsafe { std::arch::x86_64::_rdtsc() };
        }
    };
    read_counter();
    let product = black_box(number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    read_counter();
    product
}

fn call_leaves<const FLOOR: bool>() {
    take_turns(LEAF_CALLS, || (0..LEAF_CALLS as u64).for_each(|number| _ = black_box(leaf::<FLOOR>(number))));
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, work, threads] = arguments.as_slice() else { panic!("expected two arguments") };
    for _ in 1..threads.parse().unwrap() {
        std::thread::spawn(|| std::thread::sleep(Duration::MAX));
    }
    let parse_all = |texts: Vec<String>, parse: fn(&str)| {
        take_turns(texts.len(), || texts.iter().for_each(|text| parse(text)));
    };
    match work.as_str() {
        "serde_json" => parse_all(inputs::documents(), parse_json),
        "regex-syntax" => parse_all(inputs::patterns(), parse_pattern),
        "leaf" => call_leaves::<false>(),
        "floor" => call_leaves::<true>(),
        _ => panic!("no such work: {work}"),
    }
}
