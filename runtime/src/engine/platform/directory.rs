//! The directory of persisted rings, and listing any.

use std::ffi::CStr;

use super::file::{Descriptor, File};
use super::memory::{Pages, Shareable};
use super::text::Buffer;
use super::{OsResult, check};

impl Descriptor {
    /// The first `len` elements of the file, shared with it. The mapping keeps the file open.
    pub(crate) fn map<T: Shareable>(self, len: usize) -> OsResult<Pages<T>> {
        Pages::shared(self.checked()?, len)
    }

    /// Opens a file in this directory for reading and writing, and creates it if need be.
    pub(crate) fn open_in<const N: usize>(self, name: &Buffer<N>) -> OsResult<File> {
        File::open_at(self.checked()?, name.as_path()?, libc::O_RDWR | libc::O_CREAT | libc::O_NOFOLLOW)
    }

    /// Removes a file from this directory.
    pub(crate) fn remove_in<const N: usize>(self, name: &Buffer<N>) {
        if let (Ok(fd), Ok(name)) = (self.checked(), name.as_path()) {
            // SAFETY: the name ends in a zero.
            unsafe { libc::unlinkat(fd, name.as_ptr(), 0) };
        }
    }

    /// Removes every file from this directory.
    pub(crate) fn remove_all_in(self) {
        if let Ok(fd) = self.checked() {
            // SAFETY: the name ends in a zero.
            list(fd, |name| _ = unsafe { libc::unlinkat(fd, name.as_ptr(), 0) });
        }
    }

    /// Points the symbolic link `name` of this directory at `target`, in one step.
    pub(crate) fn set_link_in<const N: usize, const M: usize>(self, name: &Buffer<N>, target: &Buffer<M>) {
        const TEMPORARY: &CStr = c"next";
        if let (Ok(fd), Ok(name), Ok(target)) = (self.checked(), name.as_path(), target.as_path()) {
            // SAFETY: both paths end in a zero.
            unsafe { libc::symlinkat(target.as_ptr(), fd, TEMPORARY.as_ptr()) };
            // SAFETY: both names end in a zero.
            unsafe { libc::renameat(fd, TEMPORARY.as_ptr(), fd, name.as_ptr()) };
        }
    }
}

/// Gives `take` each name in the directory `fd`. `readdir` would allocate.
fn list(fd: i32, mut take: impl FnMut(&CStr)) {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let mut room = [0u8; 512];
    // SAFETY: the pointer and the length are the array's.
    while let count @ 1.. = unsafe { libc::syscall(libc::SYS_getdents64, fd, room.as_mut_ptr(), room.len()) }
    {
        let mut entries = &room[..count as usize];
        while let Some(name) = entries.get(NAME_AT..).and_then(|name| CStr::from_bytes_until_nul(name).ok()) {
            take(name);
            let length = u16::from_ne_bytes([entries[LENGTH_AT], entries[LENGTH_AT + 1]]);
            entries = entries.get(usize::from(length).max(NAME_AT)..).unwrap_or_default();
        }
    }
}

/// Gives `take` each name in `directory`, with no lock and little stack: for a thread that is ending the process.
pub(super) fn list_directory(directory: &CStr, take: impl FnMut(&CStr)) {
    // SAFETY: the path ends in a zero.
    if let Ok(fd) = check(unsafe { libc::open(directory.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC) }) {
        list(fd, take);
        // SAFETY: it was just opened.
        unsafe { libc::close(fd) };
    }
}

/// Makes a directory that only its owner can enter.
pub(crate) fn make<const N: usize>(path: &Buffer<N>) -> OsResult<()> {
    // SAFETY: the path ends in a zero.
    check(unsafe { libc::mkdirat(libc::AT_FDCWD, path.as_path()?.as_ptr(), 0o700) }).map(drop)
}
