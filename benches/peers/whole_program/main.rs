//! Two real libraries at work, each as published and with `#[traced]` on everything. `cargo xtask bench` makes the
//! traced copies, and a manifest for this file.
//!
//! It takes `serde_json|regex-syntax traced|untraced THREADS`, and all threads but one are idle.

mod inputs;
mod turns;

use std::hint::black_box;
use std::time::Duration;

#[cfg(feature = "stand-ins")]
use {regex_syntax as traced_regex_syntax, serde_json as traced_serde_json};

use self::inputs::{documents, patterns};

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, library, copy, threads] = arguments.as_slice() else { panic!("expected three arguments") };
    let (inputs, parse): (Vec<String>, fn(&str)) = match (library.as_str(), copy == "traced") {
        ("serde_json", false) => {
            (documents(), |text| _ = black_box(serde_json::from_str::<serde_json::Value>(text).unwrap()))
        }
        ("serde_json", true) => (documents(), |text| {
            _ = black_box(traced_serde_json::from_str::<traced_serde_json::Value>(text).unwrap())
        }),
        ("regex-syntax", false) => (patterns(), |text| _ = black_box(regex_syntax::parse(text).unwrap())),
        ("regex-syntax", true) => {
            (patterns(), |text| _ = black_box(traced_regex_syntax::parse(text).unwrap()))
        }
        _ => panic!("no such library: {library}"),
    };

    for _ in 1..threads.parse().unwrap() {
        std::thread::spawn(|| std::thread::sleep(Duration::MAX));
    }
    turns::take_turns(inputs.len(), || inputs.iter().for_each(|input| parse(input)));
    if flightline::is_enabled() {
        println!("dropped={}", flightline::stop().unwrap().dropped_calls);
    }
}
