//! Memory that is shared with a file or with the kernel, and the advice that only Linux takes.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU64};

use super::OsResult;
use super::memory::{Mapping, Pages, page_size};

impl<T> Pages<T> {
    /// Leaves the pages out of a forked child, which must not touch or drop them.
    pub(crate) fn keep_from_children(&self) {
        self.0.advise_from(0, libc::MADV_DONTFORK);
    }

    /// Has the kernel give the elements of `range` their memory now. A page that is first read and then written costs two
    /// faults, of which the second interrupts every core that runs the process.
    #[cfg(flightline_sleds)]
    pub(crate) fn populate(&self, range: Range<usize>) {
        let address_of = |index: usize| self.0.start().addr() + (index * size_of::<T>()).min(self.0.bytes);
        populate(address_of(range.start)..address_of(range.end));
    }

    /// Gives the addresses after the first `len` elements back.
    pub(crate) fn truncate(&mut self, len: usize) {
        let (bytes, kept) = (len * size_of::<T>(), (len * size_of::<T>()).next_multiple_of(page_size()));
        if kept < self.0.bytes {
            // SAFETY: the range is ours, and `&mut self` shows that nothing borrows it.
            unsafe { libc::munmap(self.0.start().wrapping_add(kept).cast(), self.0.bytes - kept) };
            self.0.bytes = bytes;
        }
    }
}

/// Does in one go what a write to each page of `addresses` would do, if the kernel can.
#[cfg(flightline_sleds)]
pub(super) fn populate(addresses: Range<usize>) {
    const MADV_POPULATE_WRITE: i32 = 23;
    let start = addresses.start / page_size() * page_size();
    // SAFETY: the advice changes no content.
    unsafe { libc::madvise(start as _, addresses.end - start, MADV_POPULATE_WRITE) };
}

/// A type that any bytes are a value of, and that another process or the kernel may change under us.
///
/// # Safety
///
/// That must be so.
pub(crate) unsafe trait Shareable {}

// SAFETY: an atomic integer.
unsafe impl Shareable for AtomicU8 {}
// SAFETY: an atomic integer.
unsafe impl Shareable for AtomicU64 {}

impl<T: Shareable> Pages<T> {
    /// The first `len` elements of the file `fd`, shared with it.
    pub(super) fn shared(fd: i32, len: usize) -> OsResult<Self> {
        Mapping::new(len * size_of::<T>(), libc::MAP_SHARED, fd).map(|mapping| Self(mapping, PhantomData))
    }
}

impl Pages<AtomicU64> {
    /// Frees the room that the whole pages among `words` take in their file, if its file system can. They must not
    /// be touched again: with the disk full, that would be a `SIGBUS`.
    pub(crate) fn punch_hole(&self, words: Range<usize>) -> OsResult<()> {
        let (page, [from, to]) = (page_size(), [words.start, words.end].map(|at| at.min(self.len()) * 8));
        let (from, to) = (from.next_multiple_of(page), to / page * page);
        if from < to {
            // SAFETY: the range is ours. To its users, each atomic is set to zero.
            super::check(unsafe {
                libc::madvise(self.0.start().add(from).cast(), to - from, libc::MADV_REMOVE)
            })?;
        }
        Ok(())
    }
}
