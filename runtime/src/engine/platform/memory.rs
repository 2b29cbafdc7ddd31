//! Memory straight from the kernel, in place of `Box` and `Vec`.

use std::arch::asm;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use super::OsResult;
pub(crate) use super::mapping::{Mapping, address_space_limit, page_size};
#[cfg(linux_features)]
pub(crate) use super::shared_memory::Shareable;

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
pub(crate) struct Pages<T>(pub(super) Mapping, pub(super) PhantomData<T>);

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
}

impl Pages<AtomicU64> {
    /// Makes the words read as zero in a forked child, if the system can, which spares both processes the copying.
    pub(crate) fn wipe_on_fork(&self) {
        self.0.wipe_on_fork_from(0);
    }

    /// Gives the memory back but keeps the addresses, for a thread that may still write there.
    pub(crate) fn discard(&self) {
        self.0.discard();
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

    pub(super) fn into_raw(self) -> *mut T {
        std::mem::ManuallyDrop::new(self).0.start().cast()
    }

    /// Moves the value out, and frees its place.
    ///
    /// # Safety
    ///
    /// `place` is from [`PageBox::into_raw`], and is not used again.
    pub(super) unsafe fn take_raw(place: *mut T) -> T {
        // SAFETY: the caller's promise. The mapping is dropped after the read.
        unsafe {
            let _mapping =
                Mapping { start: NonNull::new_unchecked(place.cast()), bytes: size_of::<T>().max(1) };
            place.read()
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
