//! Finds the file that a stripped binary's symbols and DWARF were moved to, in the places that gdb searches.

use std::path::Path;

use flightline_format::path::{debug_files, name_start};
use object::Object;

use super::elf;

/// The contents of the debug file for the binary at `path`, unless that has its own DWARF. A file of another build
/// is passed over.
pub(crate) fn read(path: &Path, binary: &object::File<'_>) -> Option<Vec<u8>> {
    if binary.has_debug_symbols() {
        return None;
    }
    let (build_id, link) = (elf::build_id(binary), binary.gnu_debuglink().ok().flatten());
    let belongs = |bytes: &Vec<u8>| {
        let has_id = |file| !build_id.is_empty() && elf::build_id(&file) == build_id;
        // A link may have the binary's own name, and so lead back to it.
        let file = object::File::parse(&bytes[..]).ok().filter(Object::has_debug_symbols);
        file.is_some_and(|file| has_id(file) || link.is_some_and(|(_, crc)| crc32(bytes) == crc))
    };
    let name = link.map_or(&[][..], |(name, _)| &name[name_start(name)..]);
    // In a canonical path of Windows, a slash would be part of a name.
    let path = if cfg!(windows) { std::path::absolute(path) } else { path.canonicalize() }.ok()?;
    let folder = path.parent()?.as_os_str().as_encoded_bytes();
    let read = |pieces: [&[u8]; 6]| {
        elf::read_companion(Path::new(&crate::util::system::os_string(&pieces.concat())))
    };
    debug_files(folder, build_id.as_bytes(), name).filter_map(read).find(belongs)
}

fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
