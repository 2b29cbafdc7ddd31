//! Names for the objects that `cargo flightline` has not linked.

/// The runtime calls it with an object's file, when recording starts or a library is loaded.
#[unsafe(no_mangle)]
fn flightline_make_names(elf: &[u8]) -> Option<Vec<u8>> {
    flightline_symbols::table(elf).ok()
}
