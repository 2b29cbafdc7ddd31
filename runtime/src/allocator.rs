//! The global allocator that counts.

use std::alloc::{GlobalAlloc, Layout};

use crate::engine;

/// A global allocator around another, which counts allocations.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: flightline::Allocator<std::alloc::System> = flightline::Allocator::new(std::alloc::System);
/// ```
///
/// With `FLIGHTLINE_COUNTERS=allocations`, each traced call then knows how many allocations it made itself and their
/// bytes, and the bytes in use become a counter. Otherwise it costs a load and a branch.
///
/// A reallocation counts as one allocation of its new size. An allocation that fails does not count.
#[derive(Debug, Default)]
pub struct Allocator<A> {
    inner: A,
}

impl<A> Allocator<A> {
    /// An allocator that leaves the work to `inner`.
    pub const fn new(inner: A) -> Self {
        Self { inner }
    }
}

/// The check comes first, so that with counting off this ends in a jump to the inner allocator.
#[inline(always)]
fn counted(layout: Layout, freed: usize, allocate: impl FnOnce(Layout) -> *mut u8) -> *mut u8 {
    // With `extern "C"` it cannot unwind, as an allocator must not.
    #[inline(never)]
    #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
    extern "C" fn count(layout: Layout, freed: usize, allocate: impl FnOnce(Layout) -> *mut u8) -> *mut u8 {
        let memory = allocate(layout);
        if !memory.is_null() {
            engine::allocated(layout.size(), freed);
        }
        memory
    }
    if engine::counts_allocations() { count(layout, freed, allocate) } else { allocate(layout) }
}

// SAFETY: each method passes its arguments to the same one of `inner`, and returns what that returns. Counting neither
// allocates nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(layout, 0, |layout| unsafe { self.inner.alloc(layout) })
    }

    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(layout, 0, |layout| unsafe { self.inner.alloc_zeroed(layout) })
    }

    #[inline(always)]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller's promises, one of which is that the new size makes a layout.
        unsafe {
            let new = Layout::from_size_align_unchecked(new_size, layout.align());
            counted(new, layout.size(), move |new| self.inner.realloc(memory, layout, new.size()))
        }
    }

    #[inline(always)]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        #[inline(never)]
        #[allow(improper_ctypes_definitions, reason = "only Rust calls it")]
        extern "C" fn count(layout: Layout, free: impl FnOnce(Layout)) {
            engine::freed(layout.size());
            free(layout);
        }
        // SAFETY: the caller's promise.
        let free = move |layout| unsafe { self.inner.dealloc(memory, layout) };
        if engine::counts_allocations() { count(layout, free) } else { free(layout) }
    }
}
