//! Ranges of addresses, from `mmap`.

use std::ptr::{self, NonNull};

use super::{OsError, OsResult};

pub(super) const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
pub(super) const ANONYMOUS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

pub(crate) fn page_size() -> usize {
    // SAFETY: no arguments are pointers.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// The address space that `ulimit -v` allows the process, if it sets a limit.
pub(crate) fn address_space_limit() -> Option<usize> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the pointer is to an `rlimit`.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur as usize)
}

/// A range of addresses that is ours until this is dropped.
pub(crate) struct Mapping {
    pub(super) start: NonNull<u8>,
    pub(super) bytes: usize,
}

// SAFETY: a mapping belongs to no thread, and this type only gives out its address.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub(super) fn new(bytes: usize, flags: i32, fd: i32) -> OsResult<Self> {
        Self::placed(0, bytes, READ_WRITE, flags, (fd, 0))
    }

    /// At `hint` if that is free, and of a descriptor from an offset.
    pub(super) fn placed(
        hint: usize,
        bytes: usize,
        protection: i32,
        flags: i32,
        (fd, offset): (i32, usize),
    ) -> OsResult<Self> {
        let (hint, flags) = (ptr::without_provenance_mut(hint), flags & !libc::MAP_FIXED);
        // SAFETY: the kernel picks an address that is not in use.
        let start = unsafe { libc::mmap(hint, bytes, protection, flags, fd, offset as _) };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        start.map(|start| Self { start, bytes }).ok_or_else(OsError::last)
    }

    /// Zeroed pages, which take memory only once they are written.
    pub(crate) fn anonymous(bytes: usize) -> OsResult<Self> {
        let mapping = Self::new(bytes, ANONYMOUS, -1)?;
        #[cfg(linux_features)]
        if bytes >= 64 << 10 {
            // A huge page would cost a thread 2 MiB, and one of its events the time to clear them. The kernel joins
            // mappings that lie side by side, so a small one can get one too.
            mapping.advise_from(0, libc::MADV_NOHUGEPAGE);
        }
        Ok(mapping)
    }

    pub(crate) fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// Makes the bytes from `offset` on, a multiple of the page size, read as zero in a forked child. Only Linux can.
    pub(crate) fn wipe_on_fork_from(&self, _offset: usize) {
        #[cfg(linux_features)]
        self.advise_from(_offset, libc::MADV_WIPEONFORK);
    }

    pub(super) fn advise_from(&self, offset: usize, advice: i32) {
        let (start, bytes) = (self.start().wrapping_add(offset), self.bytes.saturating_sub(offset));
        // SAFETY: the range is ours, and no advice given here changes its content in this process.
        unsafe { libc::madvise(start.cast(), bytes, advice) };
    }

    /// Gives the memory back but keeps the addresses. It must hold only atomics.
    pub(super) fn discard(&self) {
        // SAFETY: the range is ours and stays mapped throughout. To its users, each atomic is set to zero.
        unsafe {
            libc::mmap(self.start().cast(), self.bytes, READ_WRITE, ANONYMOUS | libc::MAP_FIXED, -1, 0)
        };
    }

    /// Changes the protection of the first `bytes`, to which there must be no reference.
    pub(super) fn protect(&mut self, bytes: usize, protection: i32) -> OsResult<()> {
        // SAFETY: the range is ours, and `&mut self` shows that nothing borrows it.
        super::check(unsafe { libc::mprotect(self.start().cast(), bytes.min(self.bytes), protection) })
            .map(drop)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and whatever borrowed it is gone.
        unsafe { libc::munmap(self.start().cast(), self.bytes) };
    }
}
