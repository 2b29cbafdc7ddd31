//! Memory straight from the kernel, in place of `Box` and `Vec`.

use std::arch::asm;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Range};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use super::{OsError, OsResult};

pub(super) const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
pub(super) const ANONYMOUS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

pub(crate) fn page_size() -> usize {
    // SAFETY: no arguments are pointers.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// The address space that `ulimit -v` allows the process, if it sets a limit.
pub(crate) fn address_space_limit() -> Option<usize> {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
    // SAFETY: the pointer is to an `rlimit`.
    unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur as usize)
}

/// Asks the CPU to make the cache line at `OFFSET` from `address` its own.
#[inline(always)]
pub(crate) fn prefetch_for_write<const OFFSET: usize>(address: usize) {
    // SAFETY: a prefetch never faults, whatever the address, and changes nothing that a program can see.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("prefetchw [{} + {}]", in(reg) address, const OFFSET, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("prfm pstl1keep, [{}, #{}]", in(reg) address, const OFFSET, options(nomem, nostack, preserves_flags));
    }
}

/// A range of addresses that is ours until this is dropped.
pub(crate) struct Mapping {
    start: NonNull<u8>,
    bytes: usize,
}

// SAFETY: a mapping belongs to no thread, and this type only gives out its address.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    fn new(bytes: usize, flags: i32, fd: i32) -> OsResult<Self> {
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

    /// Makes the bytes from `offset` on, a multiple of the page size, read as zero in a forked child.
    pub(crate) fn wipe_on_fork_from(&self, offset: usize) {
        self.advise_from(offset, libc::MADV_WIPEONFORK);
    }

    fn advise_from(&self, offset: usize, advice: i32) {
        let (start, bytes) = (self.start().wrapping_add(offset), self.bytes.saturating_sub(offset));
        // SAFETY: the range is ours, and no advice given here changes its content in this process.
        unsafe { libc::madvise(start.cast(), bytes, advice) };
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

/// A type for which all zeros is a value, and which needs no drop.
///
/// # Safety
///
/// That must be so.
pub(crate) unsafe trait Zeroable {}

macro_rules! zeroable {
    ($($type:ty),*) => {$(
        // SAFETY: an integer.
        unsafe impl Zeroable for $type {}
    )*};
}

zeroable!(u8, u32, u64, AtomicU8, AtomicU32, AtomicU64);

// SAFETY: an array has nothing but its elements.
unsafe impl<T: Zeroable, const N: usize> Zeroable for [T; N] {}

/// A slice in a mapping of its own.
pub(crate) struct Pages<T>(Mapping, PhantomData<T>);

impl<T: Zeroable> Pages<T> {
    pub(crate) fn zeroed(len: usize) -> OsResult<Self> {
        Mapping::anonymous(len.saturating_mul(size_of::<T>())).map(|mapping| Self(mapping, PhantomData))
    }
}

impl<T> Pages<T> {
    pub(super) fn into_raw(self) -> NonNull<T> {
        std::mem::ManuallyDrop::new(self).0.start.cast()
    }

    /// # Safety
    ///
    /// `start` is from [`Pages::into_raw`] of `len` elements, and only one of the results is dropped.
    pub(super) unsafe fn from_raw(start: NonNull<T>, len: usize) -> Self {
        Self(Mapping { start: start.cast(), bytes: len * size_of::<T>() }, PhantomData)
    }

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

    /// Makes the words read as zero in a forked child, which spares both processes the copying.
    pub(crate) fn wipe_on_fork(&self) {
        self.0.wipe_on_fork_from(0);
    }

    /// Gives the memory back but keeps the addresses, for a thread that may still write there.
    pub(crate) fn discard(&self) {
        let Mapping { start, bytes } = self.0;
        // SAFETY: the range is ours and stays mapped throughout. To its users, each atomic is set to zero.
        unsafe { libc::mmap(start.as_ptr().cast(), bytes, READ_WRITE, ANONYMOUS | libc::MAP_FIXED, -1, 0) };
    }
}

impl<T> Deref for Pages<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is page-aligned and this long, and the constructors make sure that it holds values.
        unsafe { std::slice::from_raw_parts(self.0.start().cast(), self.0.bytes / size_of::<T>()) }
    }
}

impl<T> DerefMut for Pages<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and `&mut self` makes the borrow the only one.
        unsafe { std::slice::from_raw_parts_mut(self.0.start().cast(), self.0.bytes / size_of::<T>()) }
    }
}

/// One value in a mapping of its own.
pub(crate) struct PageBox<T>(Mapping, PhantomData<T>);

impl<T> PageBox<T> {
    pub(crate) fn new(value: T) -> OsResult<Self> {
        let mapping = Mapping::anonymous(size_of::<T>().max(1))?;
        // SAFETY: the mapping is new, large enough, and aligned to a page, which no type here exceeds.
        unsafe { mapping.start().cast::<T>().write(value) };
        Ok(Self(mapping, PhantomData))
    }
}

impl<T> Deref for PageBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the constructor wrote a value there.
        unsafe { self.0.start.cast().as_ref() }
    }
}

impl<T> Drop for PageBox<T> {
    fn drop(&mut self) {
        // SAFETY: the value is dropped once, just before its mapping.
        unsafe { self.0.start.cast::<T>().drop_in_place() };
    }
}

/// A growing list in a mapping of its own.
pub(crate) struct PageVec<T> {
    mapping: Mapping,
    /// The first `len` elements of the mapping are values.
    len: usize,
    elements: PhantomData<T>,
}

impl<T> PageVec<T> {
    pub(crate) fn new() -> OsResult<Self> {
        Ok(Self { mapping: Mapping::anonymous(64 * size_of::<T>())?, len: 0, elements: PhantomData })
    }

    fn slot(&self, index: usize) -> *mut T {
        self.mapping.start().cast::<T>().wrapping_add(index)
    }

    /// Appends `value`, or gives it back if there is no memory.
    pub(crate) fn push(&mut self, value: T) -> Result<(), T> {
        if (self.len + 1) * size_of::<T>() > self.mapping.bytes {
            let Ok(larger) = Mapping::anonymous(4 * self.mapping.bytes) else { return Err(value) };
            // SAFETY: the mappings are apart, and both hold `len` elements. The old one is unmapped without drops.
            unsafe { ptr::copy_nonoverlapping(self.slot(0), larger.start().cast(), self.len) };
            self.mapping = larger;
        }
        // SAFETY: the slot is within the mapping, and holds no value.
        unsafe { self.slot(self.len).write(value) };
        self.len += 1;
        Ok(())
    }

    /// Takes out the element at `index`, and keeps the order of the rest.
    pub(crate) fn remove(&mut self, index: usize) -> Option<T> {
        self.get_mut(index..).filter(|rest| !rest.is_empty())?.rotate_left(1);
        self.len -= 1;
        // SAFETY: the slot held a value, and no longer counts as holding one.
        Some(unsafe { self.slot(self.len).read() })
    }

    /// Drops the elements that `keep` refuses, and keeps the order of the rest.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&mut T) -> bool) {
        let mut kept = 0;
        for index in 0..self.len {
            if keep(&mut self[index]) {
                self.swap(kept, index);
                kept += 1;
            }
        }
        while self.len > kept {
            self.len -= 1;
            // SAFETY: the slot held a value, and no longer counts as holding one.
            unsafe { self.slot(self.len).drop_in_place() };
        }
    }
}

impl<T> Deref for PageVec<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` elements are values.
        unsafe { std::slice::from_raw_parts(self.slot(0), self.len) }
    }
}

impl<T> DerefMut for PageVec<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and `&mut self` makes the borrow the only one.
        unsafe { std::slice::from_raw_parts_mut(self.slot(0), self.len) }
    }
}

impl<T> Drop for PageVec<T> {
    fn drop(&mut self) {
        self.retain(|_| false);
    }
}
