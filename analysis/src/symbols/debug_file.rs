//! Finds the file that a stripped binary's symbols and DWARF were moved to, in the places that gdb searches.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use object::Object;

use super::elf;

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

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
    let name = link.and_then(|(name, _)| Path::new(str::from_utf8(name).ok()?).file_name());
    let candidates = candidates(&path.canonicalize().ok()?, &build_id, name);
    candidates.iter().filter_map(|path| elf::read_companion(path)).find(belongs)
}

fn candidates(binary: &Path, build_id: &str, linked_name: Option<&OsStr>) -> Vec<PathBuf> {
    let (system, folder) = (Path::new(SYSTEM_FOLDER), binary.parent().unwrap_or(binary));
    let by_id = (build_id.split_at_checked(2))
        .map(|(first, rest)| system.join(format!(".build-id/{first}/{rest}.debug")));
    let folders =
        [folder.to_owned(), folder.join(".debug"), system.join(folder.strip_prefix("/").unwrap_or(folder))];
    by_id.into_iter().chain(folders.iter().filter_map(|folder| Some(folder.join(linked_name?)))).collect()
}

fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_build_id_is_tried_before_the_link() {
        let expected = [
            "/usr/lib/debug/.build-id/ab/cdef.debug",
            "/opt/bin/app.dbg",
            "/opt/bin/.debug/app.dbg",
            "/usr/lib/debug/opt/bin/app.dbg",
        ];
        let binary = Path::new("/opt/bin/app");
        assert_eq!(candidates(binary, "abcdef", Some("app.dbg".as_ref())), expected.map(PathBuf::from));
        assert_eq!(candidates(binary, "", None), [] as [PathBuf; 0]);
    }
}
