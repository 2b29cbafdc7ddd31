//! What the standard library does in one way on Unix and in another on Windows.

use std::ffi::OsString;
use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io;
use std::path::Path;

/// The same for every path and link to one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId {
    volume: u64,
    index: u64,
}

impl FileId {
    /// Of the regular file that is open as `file`.
    pub fn of(file: &File) -> Option<Self> {
        let metadata = file.metadata().ok().filter(Metadata::is_file);
        #[cfg(unix)]
        return metadata.as_ref().map(Self::in_metadata);
        #[cfg(windows)]
        metadata
            .and_then(|_| winapi_util::file::information(file).ok())
            .map(|facts| Self { volume: facts.volume_serial_number(), index: facts.file_index() })
    }

    /// Of the regular file at `path`.
    pub fn at(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok().filter(Metadata::is_file);
        #[cfg(unix)]
        return metadata.as_ref().map(Self::in_metadata);
        #[cfg(windows)]
        metadata.and_then(|_| Self::of(&File::open(path).ok()?))
    }

    #[cfg(unix)]
    fn in_metadata(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self { volume: metadata.dev(), index: metadata.ino() }
    }
}

/// Fills as much of `buffer` as the file has from `offset` on. Threads may do so at once. On Windows it moves the cursor.
pub fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    let read = std::os::unix::fs::FileExt::read_at;
    #[cfg(windows)]
    let read = std::os::windows::fs::FileExt::seek_read;
    let mut filled = 0;
    while filled < buffer.len() {
        match read(file, &mut buffer[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// The same, for a file that must have all of it.
pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    (read_at(file, buffer, offset)? == buffer.len()).then_some(()).ok_or(io::ErrorKind::UnexpectedEof.into())
}

/// A path or an argument from its bytes. On Windows, what is not UTF-8 is replaced.
pub fn os_string(bytes: &[u8]) -> OsString {
    #[cfg(unix)]
    return <OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes.to_vec());
    #[cfg(windows)]
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// Makes a folder and its parents, for their owner alone. On Windows they get the rights of the folder that they are in.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Opens what is at `path` in place, be it a link, a pipe or a device, and empties it. A new file is as private.
pub fn create_private_file(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    // Asked to empty a device, Wine fails.
    options.write(true).create(true).truncate(path.is_file()).open(path)
}

/// How many files this process may have open.
pub(crate) fn most_open_files() -> u64 {
    #[cfg(unix)]
    return rustix::process::getrlimit(rustix::process::Resource::Nofile).current.unwrap_or(u64::MAX);
    #[cfg(windows)]
    u64::MAX
}

/// The variable that names the folder for temporary files.
pub(crate) const TEMPORARY_FOLDER: &str = if cfg!(windows) { "TMP" } else { "TMPDIR" };
