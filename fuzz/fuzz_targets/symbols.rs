//! Any text as a symbol: demangled, shortened, and picked by a user's words.

#![no_main]

use flightline_analysis::match_names;
use flightline_analysis::name::{shorten_name, text_width};
use flightline_analysis::text::printable;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let name = flightline_symbols::function_name(&String::from_utf8_lossy(bytes));
    for width in [12, 40] {
        assert!(text_width(&shorten_name(&printable(&name), width)) <= width);
    }
    assert_eq!(match_names(&[&name], &name), Ok(vec![0]));
    let _ = match_names(&[&name], "Scene::draw");
});
