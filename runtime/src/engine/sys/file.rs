//! Files, and descriptors that the program may close or reuse behind our back.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicU64;

use super::memory::{Mapping, Pages};
use super::text::Buffer;
use super::{Errno, SysResult, check, signal};

/// Our descriptors go here and up: clear of the standard three, which a daemon closes and expects to get back,
/// and within the 64 that fit in the kernel's first table, which is slow to grow once there are threads.
const LOWEST_DESCRIPTOR: i32 = 48;

/// What `stat` says.
#[derive(Clone, Copy)]
pub(crate) struct Status(libc::stat);

impl Status {
    fn read(call: impl FnOnce(*mut libc::stat) -> i32) -> SysResult<Self> {
        let mut status = MaybeUninit::uninit();
        check(call(status.as_mut_ptr()))?;
        // SAFETY: the call succeeded, so it filled the struct.
        Ok(Self(unsafe { status.assume_init() }))
    }

    pub(crate) fn of<const N: usize>(path: &Buffer<N>) -> SysResult<Self> {
        let path = path.as_path()?;
        // SAFETY: the path ends in a zero, and the pointer is to room for a `stat`.
        Self::read(|status| unsafe { libc::stat(path.as_ptr(), status) })
    }

    fn of_descriptor(fd: i32) -> SysResult<Self> {
        // SAFETY: the pointer is to room for a `stat`.
        Self::read(|status| unsafe { libc::fstat(fd, status) })
    }

    fn is(&self, kind: libc::mode_t) -> bool {
        self.0.st_mode & libc::S_IFMT == kind
    }

    pub(crate) fn is_regular(&self) -> bool {
        self.is(libc::S_IFREG)
    }

    pub(crate) fn is_pipe(&self) -> bool {
        self.is(libc::S_IFIFO)
    }

    pub(crate) fn size(&self) -> u64 {
        self.0.st_size as u64
    }

    pub(crate) fn modified_ns(&self) -> u64 {
        (self.0.st_mtime as u64).saturating_mul(1_000_000_000) + self.0.st_mtime_nsec as u64
    }
}

/// A descriptor's number and the file that it was opened on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Descriptor {
    fd: i32,
    device: u64,
    inode: u64,
}

impl Descriptor {
    /// The first word is never zero.
    pub(crate) fn to_words(self) -> [u64; 3] {
        [self.fd as u64 + 1, self.device, self.inode]
    }

    pub(crate) fn from_words([fd, device, inode]: [u64; 3]) -> Option<Self> {
        Some(Self { fd: fd.checked_sub(1)? as i32, device, inode })
    }

    /// The number, if it still stands for our file.
    fn checked(self) -> SysResult<i32> {
        let Status(status) = Status::of_descriptor(self.fd)?;
        if (status.st_dev, status.st_ino) == (self.device, self.inode) {
            Ok(self.fd)
        } else {
            Err(Errno(libc::EBADF))
        }
    }

    /// Closes it, unless the program has done so. A lock stays with any other process that shares it.
    pub(crate) fn close(self) {
        if let Ok(fd) = self.checked() {
            // SAFETY: the descriptor is ours.
            unsafe { libc::close(fd) };
        }
    }

    /// Writes some of `bytes`, raising no signal.
    pub(crate) fn write(self, bytes: &[u8]) -> SysResult<usize> {
        write_quietly(self.checked()?, bytes)
    }

    pub(crate) fn write_at(self, bytes: &[u8], offset: u64) -> SysResult<usize> {
        let fd = self.checked()?;
        // SAFETY: the pointer and the length are a slice's.
        check(unsafe { libc::pwrite(fd, bytes.as_ptr().cast(), bytes.len(), offset as _) })
            .map(|count| count as usize)
    }

    pub(crate) fn wait_until_writable(self, milliseconds: i32) {
        wait_until_writable(self.fd, milliseconds);
    }

    pub(crate) fn truncate(self, size: u64) -> SysResult<()> {
        // SAFETY: no arguments are pointers.
        check(unsafe { libc::ftruncate(self.checked()?, size as _) }).map(drop)
    }

    /// Claims the disk space for the first `size` bytes, and makes the file at least that long.
    pub(crate) fn allocate(self, size: u64) -> SysResult<()> {
        let fd = self.checked()?;
        signal::without_write_signals(|| {
            // SAFETY: no arguments are pointers.
            match unsafe { libc::posix_fallocate(fd, 0, size as _) } {
                0 => Ok(()),
                error => Err(Errno(error)),
            }
        })
    }

    /// Takes the lock that says "a live process is writing this". `false` means that another holds it.
    pub(crate) fn try_lock(self) -> bool {
        // SAFETY: no arguments are pointers.
        check(unsafe { libc::flock(self.fd, libc::LOCK_EX | libc::LOCK_NB) }) != Err(Errno(libc::EWOULDBLOCK))
    }

    /// The first `words` of the file, shared with it.
    pub(crate) fn map(self, words: usize) -> SysResult<Pages<AtomicU64>> {
        Mapping::shared(self.checked()?, words * size_of::<AtomicU64>()).map(Pages::words_of)
    }

    /// Creates a new file in this directory.
    pub(crate) fn create_in<const N: usize>(self, name: &Buffer<N>, flags: i32) -> SysResult<File> {
        File::open_at(self.checked()?, name.as_path()?, libc::O_RDWR | libc::O_CREAT | libc::O_EXCL | flags)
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
        const LENGTH_AT: usize = 16;
        const NAME_AT: usize = 19;
        let Ok(fd) = self.checked() else { return };
        let mut room = [0u8; 2048];
        // `readdir` would allocate.
        let list = |room: &mut [u8]| {
            // SAFETY: the pointer and the length are a slice's.
            unsafe { libc::syscall(libc::SYS_getdents64, fd, room.as_mut_ptr(), room.len()) }
        };
        while let count @ 1.. = list(&mut room) {
            let mut entries = &room[..count as usize];
            while let Some(name) =
                entries.get(NAME_AT..).and_then(|name| CStr::from_bytes_until_nul(name).ok())
            {
                // SAFETY: the name ends in a zero.
                unsafe { libc::unlinkat(fd, name.as_ptr(), 0) };
                let length = u16::from_ne_bytes([entries[LENGTH_AT], entries[LENGTH_AT + 1]]);
                entries = entries.get(usize::from(length).max(NAME_AT)..).unwrap_or_default();
            }
        }
    }

    /// Renames a file of this directory, over any that has the new name.
    pub(crate) fn rename_in<const N: usize>(self, from: &Buffer<N>, to: &Buffer<N>) {
        if let (Ok(fd), Ok(from), Ok(to)) = (self.checked(), from.as_path(), to.as_path()) {
            // SAFETY: both names end in a zero.
            unsafe { libc::renameat(fd, from.as_ptr(), fd, to.as_ptr()) };
        }
    }

    /// Makes a symbolic link in this directory.
    pub(crate) fn link_in<const N: usize, const M: usize>(self, name: &Buffer<N>, target: &Buffer<M>) {
        if let (Ok(fd), Ok(name), Ok(target)) = (self.checked(), name.as_path(), target.as_path()) {
            // SAFETY: both paths end in a zero.
            unsafe { libc::symlinkat(target.as_ptr(), fd, name.as_ptr()) };
        }
    }
}

/// An open file, which is closed on `exec` and when this is dropped.
pub(crate) struct File {
    pub(crate) descriptor: Descriptor,
    /// As it was when the file was opened.
    pub(crate) status: Status,
}

impl File {
    /// Opens `path` without waiting, be it a pipe. A new file gets mode 0600.
    pub(crate) fn open<const N: usize>(path: &Buffer<N>, flags: i32) -> SysResult<Self> {
        Self::open_at(libc::AT_FDCWD, path.as_path()?, flags)
    }

    fn open_at(directory: i32, path: &CStr, flags: i32) -> SysResult<Self> {
        let flags = flags | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_NOCTTY;
        // SAFETY: the path ends in a zero.
        let fd = move_out_of_the_way(check(unsafe { libc::openat(directory, path.as_ptr(), flags, 0o600) })?);
        let status = Status::of_descriptor(fd)?;
        Ok(Self { descriptor: Descriptor { fd, device: status.0.st_dev, inode: status.0.st_ino }, status })
    }
}

impl Drop for File {
    fn drop(&mut self) {
        if let Ok(fd) = self.descriptor.checked() {
            // A child between `fork` and `exec` shares the lock, and would keep it for a moment.
            // SAFETY: no arguments are pointers.
            unsafe { libc::flock(fd, libc::LOCK_UN) };
        }
        self.descriptor.close();
    }
}

pub(super) fn move_out_of_the_way(fd: i32) -> i32 {
    if fd >= LOWEST_DESCRIPTOR {
        return fd;
    }
    // SAFETY: no arguments are pointers.
    let Ok(moved) = check(unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR) }) else {
        return fd;
    };
    // SAFETY: the caller just opened it.
    unsafe { libc::close(fd) };
    moved
}

pub(super) fn write_quietly(fd: i32, bytes: &[u8]) -> SysResult<usize> {
    // SAFETY: the pointer and the length are a slice's.
    signal::without_write_signals(|| check(unsafe { libc::write(fd, bytes.as_ptr().cast(), bytes.len()) }))
        .map(|count| count as usize)
}

pub(super) fn wait_until_writable(fd: i32, milliseconds: i32) -> bool {
    let mut wanted = libc::pollfd { fd, events: libc::POLLOUT, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`.
    unsafe { libc::poll(&mut wanted, 1, milliseconds) > 0 }
}

/// The start of the file at `path`, or nothing if it cannot be read.
pub(crate) fn read_start<'a, const N: usize>(path: &Buffer<N>, room: &'a mut [u8]) -> &'a [u8] {
    let Ok(file) = File::open(path, libc::O_RDONLY) else { return &[] };
    // SAFETY: the pointer and the length are a slice's.
    let count = unsafe { libc::read(file.descriptor.fd, room.as_mut_ptr().cast(), room.len()) };
    &room[..count.max(0) as usize]
}

/// Whether a file could be made at `path`, found out without making one.
pub(crate) fn can_create<const N: usize>(path: &Buffer<N>) -> SysResult<()> {
    let mut directory = Buffer::<N>::new();
    directory.push(
        &path.bytes()[..path.bytes().iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1)],
    );
    directory.push(b".");
    let (asked, mode) =
        if Status::of(path).is_ok() { (path, libc::W_OK) } else { (&directory, libc::W_OK | libc::X_OK) };
    // SAFETY: the path ends in a zero.
    check(unsafe { libc::faccessat(libc::AT_FDCWD, asked.as_path()?.as_ptr(), mode, libc::AT_EACCESS) })
        .map(drop)
}

/// Removes a file or an empty directory.
pub(crate) fn remove<const N: usize>(path: &Buffer<N>) {
    if let Ok(path) = path.as_path() {
        // SAFETY: the path ends in a zero.
        unsafe { libc::remove(path.as_ptr()) };
    }
}

/// Makes a directory that only its owner can enter.
pub(crate) fn make_directory<const N: usize>(path: &Buffer<N>) -> SysResult<()> {
    // SAFETY: the path ends in a zero.
    check(unsafe { libc::mkdir(path.as_path()?.as_ptr(), 0o700) }).map(drop)
}
