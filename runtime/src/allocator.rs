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

#[inline(always)]
fn counted(memory: *mut u8, size: usize, freed: usize) -> *mut u8 {
    if !memory.is_null() {
        engine::allocated(size, freed);
    }
    memory
}

// SAFETY: each method passes its arguments to the same one of `inner`, and returns what that returns. Counting neither
// allocates nor unwinds.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(unsafe { self.inner.alloc(layout) }, layout.size(), 0)
    }

    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(unsafe { self.inner.alloc_zeroed(layout) }, layout.size(), 0)
    }

    #[inline(always)]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(unsafe { self.inner.realloc(memory, layout, new_size) }, new_size, layout.size())
    }

    #[inline(always)]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        engine::freed(layout.size());
        // SAFETY: the caller's promise.
        unsafe { self.inner.dealloc(memory, layout) }
    }
}
