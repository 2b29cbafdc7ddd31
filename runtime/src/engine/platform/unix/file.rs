//! Files. Only our own threads open any, and each does so in a table of descriptors that the program does not share.
//!
//! Where the kernel refuses such a table, our descriptors stand among the program's, which may close or reuse them.
//! For that case each is moved to a high number, and is checked before it is used.

use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;

use super::fork::per_process;
use super::lock::Lock;
#[cfg(linux_features)]
use super::seccomp::{self, Optional};
use super::sync::AtomicBool;
use super::text::Buffer;
use super::{OsError, OsResult, check, particular};

/// Our descriptors go here and up: clear of the standard three, which a daemon closes and expects to get back,
/// and within the 64 that fit in the kernel's first table, which is slow to grow once there are threads.
const LOWEST_DESCRIPTOR: i32 = 48;

/// One of our threads could not leave the program's table. Relaxed: it is set before that thread opens anything.
static SHARES_DESCRIPTORS: AtomicBool = AtomicBool::new(!cfg!(linux_features));
per_process! {
    /// The files that are open if so, for a forked child to close.
    static OPEN: Lock<[Option<Descriptor>; 32]> = Lock::new([None; 32]);
}

/// Gives the calling thread an empty table of descriptors of its own, if the kernel can: Linux 5.9 and later.
pub(crate) fn leave_shared_descriptors() {
    #[cfg(linux_features)]
    {
        let left = seccomp::permit(Optional::CloseRange).and_then(|()| {
            // SAFETY: no arguments are pointers. With this flag, nothing is closed for any other thread.
            check(unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) })
        });
        SHARES_DESCRIPTORS.store(left.is_err(), Relaxed);
    }
}

pub(crate) fn shares_descriptors() -> bool {
    SHARES_DESCRIPTORS.load(Relaxed)
}

/// Closes the files that a child has inherited. It would keep a pipe from ending, and a trace locked.
pub(super) fn close_inherited() {
    OPEN.try_lock().iter().flat_map(|open| open.iter().flatten()).for_each(|descriptor| descriptor.close());
}

/// Replaces `old` by `new` among the files that a forked child closes.
fn replace_open(old: Option<Descriptor>, new: Option<Descriptor>) {
    if shares_descriptors() {
        OPEN.lock().iter_mut().find(|slot| **slot == old).into_iter().for_each(|slot| *slot = new);
    }
}

/// What `stat` says.
#[derive(Clone, Copy)]
pub(crate) struct Status(libc::stat);

impl Status {
    fn read(call: impl FnOnce(*mut libc::stat) -> i32) -> OsResult<Self> {
        let mut status = MaybeUninit::uninit();
        check(call(status.as_mut_ptr()))?;
        // SAFETY: the call succeeded, so it filled the struct.
        Ok(Self(unsafe { status.assume_init() }))
    }

    pub(crate) fn of<const N: usize>(path: &Buffer<N>) -> OsResult<Self> {
        let path = path.as_path()?;
        // SAFETY: the path ends in a zero, and the pointer is to room for a `stat`.
        Self::read(|status| unsafe { libc::stat(path.as_ptr(), status) })
    }

    pub(super) fn of_descriptor(fd: i32) -> OsResult<Self> {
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

    pub(super) fn is_character_device(&self) -> bool {
        self.is(libc::S_IFCHR)
    }

    /// The device and the inode.
    pub(super) fn identity(&self) -> [u64; 2] {
        [self.0.st_dev as _, self.0.st_ino]
    }

    pub(crate) fn inode(&self) -> u64 {
        self.0.st_ino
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
    identity: [u64; 2],
}

impl Descriptor {
    /// The number, if it still stands for our file.
    pub(super) fn checked(self) -> OsResult<i32> {
        let is_ours = Status::of_descriptor(self.fd)?.identity() == self.identity;
        if is_ours { Ok(self.fd) } else { Err(OsError::DESCRIPTOR_LOST) }
    }

    /// Closes it, unless the program has done so. A lock stays with any process or mapping that shares it.
    fn close(self) {
        if let Ok(fd) = self.checked() {
            // SAFETY: the descriptor is ours.
            unsafe { libc::close(fd) };
        }
    }

    /// Fills the start of `room`.
    pub(super) fn read(self, room: &mut [u8]) -> OsResult<usize> {
        // SAFETY: the pointer and the length are a slice's.
        check(unsafe { libc::read(self.checked()?, room.as_mut_ptr().cast(), room.len()) })
            .map(|count| count as usize)
    }

    pub(super) fn read_at(self, room: &mut [u8], offset: u64) -> OsResult<usize> {
        let fd = self.checked()?;
        // SAFETY: the pointer and the length are a slice's.
        check(unsafe { libc::pread(fd, room.as_mut_ptr().cast(), room.len(), offset as _) })
            .map(|count| count as usize)
    }

    /// Writes some of `bytes`. Our threads block the signals that this may raise.
    pub(crate) fn write(self, bytes: &[u8]) -> OsResult<usize> {
        // SAFETY: the pointer and the length are a slice's.
        check(unsafe { libc::write(self.checked()?, bytes.as_ptr().cast(), bytes.len()) })
            .map(|count| count as usize)
    }

    pub(crate) fn write_at(self, bytes: &[u8], offset: u64) -> OsResult<usize> {
        let fd = self.checked()?;
        // macOS would send `SIGXFSZ` to any thread, and not only to this one, which blocks it.
        if !cfg!(linux_features) && offset >= size_limit() {
            return Err(OsError(libc::EFBIG));
        }
        // SAFETY: the pointer and the length are a slice's.
        check(unsafe { libc::pwrite(fd, bytes.as_ptr().cast(), bytes.len(), offset as _) })
            .map(|count| count as usize)
    }

    pub(crate) fn wait_until_writable(self, milliseconds: i32) {
        wait_until_writable(self.fd, milliseconds);
    }

    pub(crate) fn truncate(self, size: u64) -> OsResult<()> {
        // SAFETY: no arguments are pointers.
        check(unsafe { libc::ftruncate(self.checked()?, size as _) }).map(drop)
    }

    /// Claims the disk space for the first `size` bytes, and makes the file at least that long.
    pub(crate) fn allocate(self, size: u64) -> OsResult<()> {
        static ZEROS: [u8; 4096] = [0; 4096];
        let fd = self.checked()?;
        #[cfg(linux_features)]
        // SAFETY: no arguments are pointers.
        let fallocate = |()| check(unsafe { libc::fallocate(fd, 0, 0, size as _) });
        #[cfg(linux_features)]
        match seccomp::permit(Optional::Fallocate).and_then(fallocate) {
            Ok(_) => return Ok(()),
            Err(error @ OsError(libc::ENOSPC | libc::EDQUOT | libc::EFBIG)) => return Err(error),
            // Not every file system has the call.
            Err(_) => {}
        }
        let mut end = Status::of_descriptor(fd)?.size();
        while end < size {
            match self.write_at(&ZEROS[..ZEROS.len().min((size - end) as usize)], end)? {
                0 => return Err(OsError(libc::ENOSPC)),
                count => end += count as u64,
            }
        }
        Ok(())
    }

    /// Takes the lock that says "a live process is writing this". `false` means that another holds it.
    pub(crate) fn try_lock(self) -> bool {
        // SAFETY: no arguments are pointers.
        let lock = |fd| check(unsafe { libc::flock(fd, libc::LOCK_EX | libc::LOCK_NB) });
        self.checked().and_then(lock) != Err(OsError(libc::EWOULDBLOCK))
    }

    /// Gives the lock back at once. A child between `fork` and `exec` may share it, and would keep it for a moment.
    pub(crate) fn unlock(self) {
        // SAFETY: no arguments are pointers.
        let _ = self.checked().map(|fd| unsafe { libc::flock(fd, libc::LOCK_UN) });
    }
}

/// What a file is opened for.
#[derive(Clone, Copy)]
#[repr(i32)]
pub(crate) enum Access {
    Read = libc::O_RDONLY,
    Write = libc::O_WRONLY,
    WriteOrCreate = libc::O_WRONLY | libc::O_CREAT,
    Directory = libc::O_RDONLY | libc::O_DIRECTORY,
}

/// An open file, which is closed on `exec` and when this is dropped.
pub(crate) struct File {
    pub(crate) descriptor: Descriptor,
    /// As it was when the file was opened.
    pub(crate) status: Status,
}

impl File {
    /// Opens `path` without waiting, be it a pipe. A new file gets mode 0600.
    pub(crate) fn open<const N: usize>(path: &Buffer<N>, access: Access) -> OsResult<Self> {
        Self::open_at(libc::AT_FDCWD, path.as_path()?, access as i32)
    }

    pub(super) fn open_at(directory: i32, path: &CStr, flags: i32) -> OsResult<Self> {
        let flags = flags | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_NOCTTY;
        // SAFETY: the path ends in a zero.
        Self::adopt(check(unsafe { libc::openat(directory, path.as_ptr(), flags, 0o600) })?)
    }

    /// Takes over a descriptor that was just opened.
    pub(super) fn adopt(fd: i32) -> OsResult<Self> {
        let fd = move_out_of_the_way(fd);
        let status = Status::of_descriptor(fd)?;
        particular::raise_no_sigpipe_for(fd);
        let descriptor = Descriptor { fd, identity: status.identity() };
        replace_open(None, Some(descriptor));
        Ok(Self { descriptor, status })
    }

    /// Opens the file again if the program has closed it and `path` still leads to it, and says whether it did.
    pub(crate) fn reopen_if_closed<const N: usize>(
        &mut self,
        path: &Buffer<N>,
        access: Access,
    ) -> OsResult<bool> {
        if self.descriptor.checked().is_ok() {
            return Ok(false);
        }
        let is_same = |status: Status| status.identity() == self.descriptor.identity;
        let again = Status::of(path).is_ok_and(is_same).then(|| Self::open(path, access).ok()).flatten();
        let again = again.filter(|again| is_same(again.status)).ok_or(OsError::DESCRIPTOR_LOST)?;
        // It may have got the same number, so the old one must not be closed.
        replace_open(Some(self.descriptor), None);
        std::mem::forget(std::mem::replace(self, again));
        Ok(true)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        replace_open(Some(self.descriptor), None);
        self.descriptor.close();
    }
}

/// The bytes that `ulimit -f` allows a file.
fn size_limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the pointer is to an `rlimit`.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    limit.rlim_cur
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

/// `false` if the time has passed, or the reader has gone. Under `ulimit -n 0` there is no way to ask, and the answer is `true`.
pub(super) fn wait_until_writable(fd: i32, milliseconds: i32) -> bool {
    let mut wanted = libc::pollfd { fd, events: libc::POLLOUT, revents: 0 };
    // SAFETY: the pointer is to one `pollfd`.
    unsafe {
        libc::poll(&mut wanted, 1, milliseconds) != 0 && wanted.revents & (libc::POLLHUP | libc::POLLERR) == 0
    }
}

/// The start of the file at `path`, or nothing if it cannot be read.
pub(crate) fn read_start<'a, const N: usize>(path: &Buffer<N>, room: &'a mut [u8]) -> &'a [u8] {
    let count = File::open(path, Access::Read).and_then(|file| file.descriptor.read(room));
    &room[..count.unwrap_or(0)]
}

/// Whether a file could be made at `path`, found out without making one.
pub(crate) fn can_create<const N: usize>(path: &Buffer<N>) -> OsResult<()> {
    let mut directory = Buffer::<N>::of(&path.bytes()[..flightline_format::path::name_start(path.bytes())]);
    directory.push(b".");
    let (asked, mode) =
        if Status::of(path).is_ok() { (path, libc::W_OK) } else { (&directory, libc::W_OK | libc::X_OK) };
    // SAFETY: the path ends in a zero.
    check(unsafe { libc::faccessat(libc::AT_FDCWD, asked.as_path()?.as_ptr(), mode, libc::AT_EACCESS) })
        .map(drop)
}

/// Removes a file or an empty directory.
pub(crate) fn remove<const N: usize>(path: &Buffer<N>) {
    // SAFETY: the path ends in a zero.
    let unlink = |flags| check(unsafe { libc::unlinkat(libc::AT_FDCWD, path.as_path()?.as_ptr(), flags) });
    let _ = unlink(0).or_else(|_| unlink(libc::AT_REMOVEDIR));
}

/// Removes a regular file, and frees its room even if `path` is only a symbolic link to it.
pub(crate) fn remove_regular<const N: usize>(path: &Buffer<N>) {
    let open = |flags| File::open_at(libc::AT_FDCWD, path.as_path()?, flags);
    if Status::of(path).is_ok_and(|status| status.is_regular()) {
        drop(open(libc::O_RDONLY | libc::O_NOFOLLOW).or_else(|_| open(libc::O_WRONLY | libc::O_TRUNC)));
        remove(path);
    }
}

/// Makes a symbolic link, unless there is anything at `path`.
pub(crate) fn link<const N: usize>(path: &Buffer<N>, target: &Buffer<N>) -> OsResult<()> {
    // SAFETY: both paths end in a zero.
    check(unsafe { libc::symlinkat(target.as_path()?.as_ptr(), libc::AT_FDCWD, path.as_path()?.as_ptr()) })
        .map(drop)
}
