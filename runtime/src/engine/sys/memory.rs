//! Memory straight from the kernel, in place of `Box` and `Vec`.

use std::arch::asm;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use super::{Errno, SysResult};

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
const ANONYMOUS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

pub(crate) fn page_size() -> usize {
    // SAFETY: no arguments are pointers.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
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
    fn new(bytes: usize, flags: i32, fd: i32) -> SysResult<Self> {
        // SAFETY: the kernel picks an address that is not in use.
        let start = unsafe { libc::mmap(ptr::null_mut(), bytes, READ_WRITE, flags, fd, 0) };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        start.map(|start| Self { start, bytes }).ok_or_else(Errno::last)
    }

    /// Zeroed pages, which take memory only once they are written.
    pub(crate) fn anonymous(bytes: usize) -> SysResult<Self> {
        let mapping = Self::new(bytes, ANONYMOUS, -1)?;
        if bytes >= 2 << 20 {
            // A huge page would cost each thread 2 MiB, and its first event the time to clear them.
            mapping.advise(libc::MADV_NOHUGEPAGE);
        }
        Ok(mapping)
    }

    /// The first `bytes` of the file `fd`, shared with it.
    pub(super) fn shared(fd: i32, bytes: usize) -> SysResult<Self> {
        Self::new(bytes, libc::MAP_SHARED, fd)
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    fn advise(&self, advice: i32) {
        // SAFETY: the range is ours, and no advice given here changes its content in this process.
        unsafe { libc::madvise(self.start().cast(), self.bytes, advice) };
    }

    /// Changes the protection of the first `bytes`, to which there must be no reference.
    pub(super) fn protect(&mut self, bytes: usize, protection: i32) -> SysResult<()> {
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
    pub(crate) fn zeroed(len: usize) -> SysResult<Self> {
        Mapping::anonymous(len.saturating_mul(size_of::<T>())).map(|mapping| Self(mapping, PhantomData))
    }
}

impl Pages<AtomicU64> {
    /// The words of `mapping`. As atomics, they may change under us.
    pub(super) fn words_of(mapping: Mapping) -> Self {
        Self(mapping, PhantomData)
    }

    /// Makes the words read as zero in a forked child, which spares both processes the copying.
    pub(crate) fn wipe_on_fork(&self) {
        self.0.advise(libc::MADV_WIPEONFORK);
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
    pub(crate) fn new(value: T) -> SysResult<Self> {
        Self::new_with_room(0, |_| value)
    }

    /// A value that is built with the address of `room` zeroed bytes, which follow it and live as long as it does.
    pub(crate) fn new_with_room(room: usize, build: impl FnOnce(*mut u8) -> T) -> SysResult<Self> {
        let mapping = Mapping::anonymous(size_of::<T>() + room)?;
        let value = build(mapping.start().wrapping_add(size_of::<T>()));
        // SAFETY: the mapping is new, large enough, and aligned to a page, which no type here exceeds.
        unsafe { mapping.start().cast::<T>().write(value) };
        Ok(Self(mapping, PhantomData))
    }

    pub(crate) fn into_raw(self) -> NonNull<T> {
        std::mem::ManuallyDrop::new(self).0.start.cast()
    }

    /// # Safety
    ///
    /// `value` is from [`PageBox::into_raw`] of a box with this much `room`, and is taken back only once.
    pub(crate) unsafe fn from_raw(value: NonNull<T>, room: usize) -> Self {
        Self(Mapping { start: value.cast(), bytes: size_of::<T>() + room }, PhantomData)
    }

    /// Makes the bytes from `offset` on, which must be atomics, read as zero in a forked child. It has no effect
    /// unless `offset` is a multiple of the page size.
    pub(crate) fn wipe_on_fork(&self, offset: usize, bytes: usize) {
        if (offset | bytes).is_multiple_of(page_size()) && offset + bytes <= self.0.bytes {
            // SAFETY: the range is ours, and its content stays as it is in this process.
            unsafe {
                libc::madvise(self.0.start().wrapping_add(offset).cast(), bytes, libc::MADV_WIPEONFORK)
            };
        }
    }
}

impl<T> Deref for PageBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the constructor wrote a value there.
        unsafe { self.0.start.cast().as_ref() }
    }
}

impl<T> DerefMut for PageBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`, and `&mut self` makes the borrow the only one.
        unsafe { self.0.start.cast().as_mut() }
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
    pub(crate) fn new() -> SysResult<Self> {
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

    pub(crate) fn pop(&mut self) -> Option<T> {
        self.len = self.len.checked_sub(1)?;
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
            self.pop();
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
        while self.pop().is_some() {}
    }
}
