//! The stack pointer, and the alternate stack on which signal handlers can run.

use std::ops::Range;
use std::ptr;

use super::memory::{Mapping, page_size};

/// The addresses of this thread's stack for handlers, if it has one.
pub(crate) fn alternate_stack() -> Option<Range<usize>> {
    let mut stack = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: the pointer is to a `stack_t`.
    unsafe { libc::sigaltstack(ptr::null(), &mut stack) };
    (stack.ss_flags & libc::SS_DISABLE == 0).then(|| stack.ss_sp.addr()..stack.ss_sp.addr() + stack.ss_size)
}

pub(crate) fn is_on_alternate_stack() -> bool {
    alternate_stack().is_some_and(|stack| stack.contains(&stack_pointer()))
}

/// The least that the kernel puts on a stack between the code that a signal interrupts and its handler.
pub(crate) const SMALLEST_FRAME: usize = if cfg!(target_arch = "x86_64") { 1024 } else { 4096 };

#[inline(always)]
pub(crate) fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags));
    }
    pointer
}

/// Stores the stack pointer, on x86-64 in the one instruction that storing a constant would take.
#[inline(always)]
pub(crate) fn store_stack_pointer(place: &std::cell::Cell<usize>) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the place is a word that a shared reference may write.
    unsafe {
        std::arch::asm!("mov [{}], rsp", in(reg) place.as_ptr(), options(nostack, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    place.set(stack_pointer());
}

/// A stack for handlers, without which an overflow kills a thread that Rust did not start before any runs.
pub(crate) struct AlternateStack {
    _memory: Mapping,
}

impl AlternateStack {
    pub(super) const SIZE: usize = 128 << 10;

    /// Gives this thread one, if it has none. It must be kept until the thread is gone.
    pub(crate) fn install_if_missing() -> Option<Self> {
        if alternate_stack().is_some() {
            return None;
        }
        let mut memory = Mapping::anonymous(page_size() + Self::SIZE).ok()?;
        memory.protect(page_size(), libc::PROT_NONE).ok()?;
        let ss_sp = memory.start().wrapping_add(page_size()).cast();
        // SAFETY: the memory is mapped, and the caller keeps it so.
        unsafe {
            libc::sigaltstack(&libc::stack_t { ss_sp, ss_flags: 0, ss_size: Self::SIZE }, ptr::null_mut())
        };
        Some(Self { _memory: memory })
    }
}
