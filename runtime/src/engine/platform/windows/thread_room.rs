//! A few words of each thread's own, for MinGW.
//!
//! There, Rust's thread-locals are boxes: each use is a call, the first allocates, and they are freed before other
//! destructors have run. These are in the block that the loader gives each thread, as all are with MSVC.

use std::arch::asm;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use windows_sys::Win32::System::SystemServices::IMAGE_TLS_DIRECTORY64;

pub(crate) type Room = [usize; 4];

/// The loader copies it for each thread.
#[unsafe(link_section = ".tls$")]
static mut TEMPLATE: Room = [0; 4];

// Which block is this binary's, and where the room is in it. Code that is compiled into another DLL could not have the
// linker say. Relaxed: they are set by the binary's first constructor.
static BLOCK: AtomicUsize = AtomicUsize::new(0);
static OFFSET: AtomicUsize = AtomicUsize::new(0);

pub(super) fn find() {
    unsafe extern "C" {
        static _tls_used: IMAGE_TLS_DIRECTORY64;
        static _tls_index: u32;
    }
    // SAFETY: the C runtime defines both, and the loader has filled them in before any constructor.
    let (block, start) = unsafe { (_tls_index, _tls_used.StartAddressOfRawData) };
    BLOCK.store(block as usize, Relaxed);
    OFFSET.store((&raw const TEMPLATE).addr() - start as usize, Relaxed);
}

/// The calling thread's. It begins as zeros, and lasts until the thread has run its last destructor.
#[inline(always)]
pub(crate) fn own() -> *const Room {
    let blocks: *const *const u8;
    // SAFETY: that word of the thread's environment points to its blocks, of which one is this binary's.
    unsafe {
        asm!("mov {}, gs:[0x58]", out(reg) blocks, options(readonly, nostack, preserves_flags));
        blocks.add(BLOCK.load(Relaxed)).read().wrapping_add(OFFSET.load(Relaxed)).cast()
    }
}
