//! The patterns in the names of trace files.

use std::path::{Path, PathBuf};

const COMPRESSED_SUFFIXES: [&str; 6] = [".gz", ".zst", ".xz", ".bz2", ".lz4", ".zip"];

fn before_compression(name: &str) -> &str {
    COMPRESSED_SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

/// Whether Flightline or clang's runtime gives such names by default.
pub(super) fn is_named_as_trace(name: &str) -> bool {
    before_compression(name).ends_with(".xray") || clang_program(name).is_some()
}

/// The program in a name that clang's runtime gave: `xray-log.PROGRAM.` and six random characters.
pub(super) fn clang_program(name: &str) -> Option<&str> {
    let (program, random) = before_compression(name).strip_prefix("xray-log.")?.rsplit_once('.')?;
    (random.len() == 6).then_some(program)
}

/// The files such as `t.1.xray` for the path `t.xray`, in the order of their numbers.
pub(super) fn numbered_files(path: &Path) -> Vec<PathBuf> {
    let Some(stem) = path.file_stem().and_then(|stem| stem.to_str()) else { return Vec::new() };
    let extension = path.extension().map(|it| format!(".{}", it.display())).unwrap_or_default();
    let numbered = |name: String| {
        let number = name.strip_prefix(stem)?.strip_prefix('.')?.strip_suffix(&extension)?;
        Some((number.parse::<u64>().ok()?, path.with_file_name(&name)))
    };
    let entries = path.with_file_name(".").read_dir().into_iter().flatten().flatten();
    let mut files: Vec<_> =
        entries.filter_map(|entry| numbered(entry.file_name().into_string().ok()?)).collect();
    files.sort_unstable();
    files.into_iter().map(|(_, path)| path).collect()
}
