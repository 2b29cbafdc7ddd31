//! What the libraries are given to parse.

use std::fmt::Write;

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
pub(crate) fn documents() -> Vec<String> {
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

pub(crate) fn patterns() -> Vec<String> {
    PATTERNS.map(String::from).to_vec()
}
