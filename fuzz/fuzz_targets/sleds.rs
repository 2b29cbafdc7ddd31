//! Any bytes as a program with sleds, and as the table of names that the runtime finds in one.

#![no_main]

use flightline_format::names::Table;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(names) = flightline_symbols::table(bytes) {
        assert!(Table::new(&names).is_some());
    }
    let addresses = bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    if let Some(table) = Table::new(bytes) {
        for address in addresses {
            let is_left_out = table.leaves_out(address);
            assert!(
                table
                    .find(address)
                    .is_none_or(|name| (name.address, name.is_left_out) == (address, is_left_out))
            );
        }
    }
});
