//! Any bytes as the argument of `-m`.

#![no_main]

use flightline_analysis::symbols::SymbolMap;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = SymbolMap::parse(bytes);
});
