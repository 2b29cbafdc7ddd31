//! Two real libraries at work, each as published and with `#[traced]` on everything. `cargo xtask bench` makes the
//! traced copies, and a manifest for this file.
//!
//! It takes `serde_json|regex-syntax traced|untraced THREADS`, and all threads but one are idle. Each line of its input
//! is a number of milliseconds: it works for so long, and answers with an empty line. At the end of its input it prints
//! the mean time of a pass over the library's inputs, and the number of outer calls that it made.

use std::fmt::Write;
use std::hint::black_box;
use std::time::{Duration, Instant};

#[cfg(feature = "stand-ins")]
use {regex_syntax as traced_regex_syntax, serde_json as traced_serde_json};

const WORDS: [&str; 16] = [
    "invoice",
    "delivery",
    "northern",
    "warehouse",
    "café",
    "pending",
    "returned",
    "priority",
    "customer",
    "Zürich",
    "fragile",
    "weekend",
    "東京",
    "express",
    "cancelled",
    "gift",
];

/// What logs, configuration and forms are searched with.
const PATTERNS: [&str; 12] = [
    r"^(?<ip>\d{1,3}(?:\.\d{1,3}){3}) \S+ \S+ \[(?<time>[^\]]+)\] (?<method>GET|POST|PUT|DELETE) (?<path>\S+) (\d{3})$",
    r"[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}",
    r"(?<year>[0-9]{4})-(?<month>0[1-9]|1[0-2])-(?<day>0[1-9]|[12][0-9]|3[01])T[0-9:]{8}(?:Z|[+-][0-9]{2}:[0-9]{2})",
    r"^v?(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)(?:-([0-9A-Za-z.-]+))?$",
    r"(?i)\b(?:error|warning|fatal|panic(?:ked)?)\b:?\s*(.*)$",
    r"https?://(?:[a-z0-9-]+\.)+[a-z]{2,}(?::[0-9]{2,5})?(?:/[^\s?#]*)?(?:\?[^\s#]*)?",
    r"[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}",
    r"(?m)^\s*(?:pub(?:\([a-z]+\))?\s+)?(?:async\s+)?fn\s+(\w+)\s*(?:<[^>]*>)?\(",
    r"\p{Lu}\p{Ll}+(?:[ -]\p{Lu}\p{Ll}+)*",
    r"(?x) [+-]? (?: [0-9]+ \. [0-9]* | \. [0-9]+ ) (?: [eE] [+-]? [0-9]+ )?  # a float",
    r#""(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*""#,
    r"(?s)<!--.*?-->|<(/?)([a-zA-Z][a-zA-Z0-9]*)((?:\s+[^>]*)?)>",
];

/// Replies of a shop's API, of 2 to 40 orders each: nested objects, numbers, escapes and text beyond ASCII.
fn documents() -> Vec<String> {
    let mut state = 1_u64;
    let mut below = move |limit: u64| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % limit
    };
    let mut document = || {
        let mut orders = Vec::new();
        for _ in 0..2 + below(39) {
            let note: Vec<_> = (0..3 + below(20)).map(|_| WORDS[below(16) as usize]).collect();
            let mut order = format!(
                r#"{{"id": {}, "paid": {}, "coupon": null, "note": "\"{}\"\n", "customer": {{"name": "{}", "position": [{}.{:05}, -{}.{:05}]}}, "lines": ["#,
                below(1 << 30),
                below(2) == 0,
                note.join(" "),
                note[0],
                below(90),
                below(100_000),
                below(180),
                below(100_000),
            );
            for line in 0..1 + below(5) {
                let (comma, sku, price) = (if line == 0 { "" } else { ", " }, below(1 << 24), below(50_000));
                write!(
                    order,
                    r#"{comma}{{"sku": "A-{sku:06x}", "count": {line}, "price": {}}}"#,
                    price as f64 / 100.0
                )
                .unwrap();
            }
            orders.push(order + "]}");
        }
        format!("{{\"page\": 1, \"orders\": [\n  {}\n]}}", orders.join(",\n  "))
    };
    (0..32).map(|_| document()).collect()
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, library, copy, threads] = arguments.as_slice() else { panic!("expected three arguments") };
    let patterns = || PATTERNS.map(String::from).to_vec();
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
    assert!(core_affinity::set_for_current(core_affinity::get_core_ids().unwrap()[0]));
    let (mut worked, mut passes) = (Duration::ZERO, 0);
    for line in std::io::stdin().lines() {
        let (turn, start) = (Duration::from_millis(line.unwrap().parse().unwrap()), Instant::now());
        while start.elapsed() < turn {
            inputs.iter().for_each(|input| parse(input));
            passes += 1;
        }
        worked += start.elapsed();
        println!();
    }
    println!("pass_ns={} outer_calls={}", worked.as_nanos() / passes, passes * inputs.len() as u128);
    if flightline::is_enabled() {
        println!("dropped={}", flightline::stop().unwrap().dropped_calls);
    }
}
