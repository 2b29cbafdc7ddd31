//! Where a thread's stacks are, and where on them `longjmp` and the unwinder are about to go.

use std::arch::asm;
use std::ffi::c_void;
use std::ops::Range;

use crate::engine::platform::{process, stack, thread};

/// The word at `offset` in the thread's control block.
fn control_word(offset: usize) -> usize {
    let word;
    // SAFETY: the callers read words that every thread's block has.
    unsafe {
        asm!("mov {}, fs:[{}]", out(reg) word, in(reg) offset, options(readonly, nostack, preserves_flags))
    };
    word
}

/// What the address of a thread-local is relative to.
pub(crate) fn thread_pointer() -> usize {
    control_word(0)
}

/// The stacks that a thread may run on besides its own, as far as they are not simply below that.
pub(crate) struct OtherStacks {
    for_handlers: Range<usize>,
    /// A coroutine's stack may be anywhere above the thread's own.
    above: usize,
}

impl OtherStacks {
    /// The end of the calling thread's own stack, or an address a little beyond it.
    pub(crate) fn end_of_own() -> usize {
        // libc puts the control block at the end of the stack, but for the first thread, whose stack is above all others.
        if thread::id() == process::id() { usize::MAX } else { thread_pointer() }
    }

    pub(crate) fn find(end_of_own: usize) -> Self {
        Self { for_handlers: stack::alternate_stack().unwrap_or_default(), above: end_of_own }
    }

    pub(crate) fn hold(&self, address: usize) -> bool {
        address > self.above || self.for_handlers.contains(&address)
    }
}

/// The stack pointer that a `longjmp` to `buffer` restores.
///
/// # Safety
///
/// `buffer` is a `jmp_buf`.
pub(crate) unsafe fn target_of_longjmp(buffer: *const usize) -> usize {
    const STACK_POINTER: usize = 6;
    const POINTER_GUARD: usize = 0x30;
    // SAFETY: the caller's promise.
    let saved = unsafe { buffer.add(STACK_POINTER).read() };
    // glibc scrambles it.
    if cfg!(target_env = "gnu") { saved.rotate_right(17) ^ control_word(POINTER_GUARD) } else { saved }
}

/// The stack pointer with which the unwinder resumes the frame of `context`.
///
/// # Safety
///
/// `context` is one that the unwinder has given to a personality routine, which has not returned.
pub(crate) unsafe fn target_of_unwinder(context: *mut c_void) -> usize {
    unsafe extern "C" {
        fn _Unwind_GetCFA(context: *mut c_void) -> usize;
    }
    // SAFETY: the caller's promise.
    unsafe { _Unwind_GetCFA(context) }
}
