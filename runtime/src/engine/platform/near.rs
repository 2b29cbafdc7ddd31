//! Reaching a thread-local in one instruction, by its distance from the thread's pointer.
//!
//! In a library crate the compiler must assume that each use of a thread-local is a call, and saves registers for
//! it, though the linker then takes the call out. In an executable the distance is the same for all threads.

use std::arch::asm;

/// How far `address` is from the calling thread's pointer.
pub(crate) fn distance_to(address: usize) -> usize {
    let pointer: usize;
    // SAFETY: the thread's control block begins with its own address.
    unsafe { asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, preserves_flags, readonly)) };
    address.wrapping_sub(pointer)
}

/// If the word at `distance` is odd, puts the stack pointer there and gives the next word. The compiler moves no access
/// to memory across this.
///
/// # Safety
///
/// Two words of the calling thread's own are there, or `distance` is 0, where the word is an address and so is even.
#[inline(always)]
pub(crate) unsafe fn take_if_odd<T>(distance: usize) -> Option<*const T> {
    let next;
    // SAFETY: the caller's promise.
    unsafe {
        asm!("test byte ptr fs:[{}], 1", "jz {}", in(reg) distance, label { return None }, options(nostack));
        asm!(
            "mov fs:[{0}], rsp",
            "mov {1}, fs:[{0} + 8]",
            in(reg) distance,
            lateout(reg) next,
            options(nostack, preserves_flags),
        );
    }
    Some(next)
}

/// Puts 1 in the word at `distance`. The compiler moves no access to memory across this.
///
/// # Safety
///
/// [`take_if_odd`] has taken it.
#[inline(always)]
pub(crate) unsafe fn give_back(distance: usize) {
    // SAFETY: the caller's promise.
    unsafe { asm!("mov qword ptr fs:[{}], 1", in(reg) distance, options(nostack, preserves_flags)) };
}
