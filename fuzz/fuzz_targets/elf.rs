//! Any bytes as a library whose symbols the runtime reads for samples. A panic there would end the traced program.
//!
//! The reader is private to the runtime, so its source is compiled here, over a file that is in memory.

#![no_main]
#![allow(dead_code, unexpected_cfgs, reason = "only a part of the runtime's files is used")]

#[path = "../../runtime/src/engine/platform"]
mod platform {
    pub(crate) mod elf;
    #[path = "../../../../fuzz/fuzz_targets/memory_file.rs"]
    pub(crate) mod file;
    mod loaded;
    pub(crate) mod text;

    use file::{OsError, OsResult};
}

use platform::elf::{ElfFile, Symbols};
use platform::text::PathBuffer;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    platform::file::CONTENT.set(bytes.to_vec());
    let Some(file) = ElfFile::open(&PathBuffer::new()) else { return };
    let _ = (file.address_less_offset(0..4096), file.build_id(), file.debug_link(), file.has_all_symbols());
    for which in [Symbols::All, Symbols::Exported] {
        let mut count = 0;
        file.each_function(which, |symbol| {
            count += 1;
            assert!(!file.text(symbol.name_at, &mut [0; 64]).contains(&0));
        });
        assert!(count * size_of::<libc::Elf64_Sym>() <= bytes.len());
    }
});
