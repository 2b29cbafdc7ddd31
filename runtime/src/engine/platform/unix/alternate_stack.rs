//! The stack on which signal handlers can run.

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
