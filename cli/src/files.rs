//! The files and directories that commands read and write.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub(crate) use flightline_analysis::system::create_private_file as create;
use flightline_format::map;
use flightline_ring::persisted;

use crate::terminal::note;

/// Whether `path` is `-`, which stands for standard input or output.
pub(crate) fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

pub(crate) fn is_gzipped(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

pub(crate) fn is_ring(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == persisted::RING_EXTENSION)
}

/// What `directory` holds, in the order of the names.
pub(crate) fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    let paths = directory.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = paths.with_context(|| format!("cannot read {}", directory.display()))?;
    paths.sort_unstable();
    Ok(paths)
}

/// Whether other files can stand beside `path`, as they cannot beside `/dev/stdout`.
pub(crate) fn allows_siblings(path: &Path) -> bool {
    !is_standard_stream(path) && flightline_format::path::allows_siblings(path.as_os_str().as_encoded_bytes())
}

/// Where the name map of the trace at `path` goes, if it has a place.
pub(crate) fn map_path(path: &Path) -> Option<PathBuf> {
    let mut map_path = path.as_os_str().to_owned();
    map_path.push(map::SUFFIX);
    allows_siblings(path).then(|| map_path.into())
}

/// Writes `map` beside the trace at `path`, or says that it cannot stand there.
pub(crate) fn write_map(path: &Path, map: &[u8]) -> Result<()> {
    let Some(map_path) = map_path(path) else {
        note(format_args!("`{}` has no place beside it, so no name map was written", path.display()));
        return Ok(());
    };
    create(&map_path)
        .and_then(|mut file| file.write_all(map))
        .with_context(|| format!("cannot write the name map {}", map_path.display()))
}
