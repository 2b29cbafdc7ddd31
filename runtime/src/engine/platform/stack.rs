//! The stack pointer, and the alternate stack on which signal handlers can run.

pub(crate) use super::alternate_stack::{AlternateStack, alternate_stack};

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
