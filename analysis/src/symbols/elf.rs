//! What naming functions and explaining inlining both need from an ELF file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

pub(crate) use flightline_symbols::elf::*;
use object::Object;

use crate::trace::signature::{self, ELF_MAGIC};
use crate::util::text::hexadecimal;

/// All of an ELF file. Of any other, only enough to tell what it is: a trace given by mistake may be very large.
pub(crate) fn read(file: &mut File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(signature::LENGTH as u64).read_to_end(&mut bytes)?;
    if bytes.starts_with(ELF_MAGIC) {
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// The ELF file at a place that a binary points to, if there is one. A pipe or a device is never opened.
pub(crate) fn read_companion(path: &Path) -> Option<Vec<u8>> {
    let mut file = path.is_file().then(|| File::open(path))?.ok()?;
    read(&mut file).ok().filter(|bytes| bytes.starts_with(ELF_MAGIC))
}

/// In hexadecimal, as a trace has it. It is empty if the linker gave none.
pub(crate) fn build_id(file: &object::File<'_>) -> String {
    hexadecimal(file.build_id().ok().flatten().unwrap_or_default())
}
