//! The global allocator that `cargo flightline` gives a program which has none: the system's, with each call counted.
//!
//! The user's compiler builds it, since a crate of another compiler cannot be linked. It reaches the runtime by symbols,
//! so that it works with the program's own copy as well as with the one that the command carries.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

unsafe extern "C" {
    safe static flightline_counts_allocations: AtomicU8;
    safe fn flightline_record_allocation(size: usize, freed: usize);
    safe fn flightline_record_free(size: usize);
}

/// Relaxed: it guards no data.
#[inline(always)]
fn is_counting() -> bool {
    flightline_counts_allocations.load(Relaxed) != 0
}

/// The check comes first, so that with counting off this ends in a jump to the system's allocator.
#[inline(always)]
fn counted(size: usize, freed: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    #[cold]
    #[inline(never)]
    fn count(size: usize, freed: usize, memory: *mut u8) -> *mut u8 {
        if !memory.is_null() {
            flightline_record_allocation(size, freed);
        }
        memory
    }
    if is_counting() { count(size, freed, allocate()) } else { allocate() }
}

struct Counted;

#[global_allocator]
static ALLOCATOR: Counted = Counted;

// SAFETY: each method passes its arguments to the same one of `System`, and returns what that returns. Counting neither
// allocates nor unwinds.
unsafe impl GlobalAlloc for Counted {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(layout.size(), 0, || unsafe { System.alloc(layout) })
    }

    #[inline(always)]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(layout.size(), 0, || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline(always)]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        counted(new_size, layout.size(), || unsafe { System.realloc(memory, layout, new_size) })
    }

    #[inline(always)]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        if is_counting() {
            flightline_record_free(layout.size());
        }
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}
