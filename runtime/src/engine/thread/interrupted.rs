//! Telling a signal handler that has interrupted a record from code that runs after the handler has jumped out.

use crate::engine::platform::{signal, stack};

/// What has become of code that began a record on this thread and has not finished it.
pub(super) enum Interrupted {
    /// The caller is in a handler, which may return to it.
    WillResume,
    /// Its stack frame is no more.
    IsGone,
    /// The caller is deeper in the stack, but shows no sign of being in a handler.
    SeemsGone,
}

impl Interrupted {
    /// The code whose stack pointer was `then`, as seen by code whose stack pointer is `here`.
    pub(super) fn code_at(then: usize, here: usize) -> Self {
        // Without one, it may be that the kernel has disarmed it for the handler that is running on it.
        let on_alternate_stack =
            stack::alternate_stack().map(|stack| [then, here].map(|at| stack.contains(&at)));
        match on_alternate_stack {
            Some([false, true]) => Self::WillResume,
            Some([true, false]) => Self::IsGone,
            Some(_) if here + stack::SMALLEST_FRAME > then => Self::IsGone,
            _ if signal::may_be_in_handler() => Self::WillResume,
            _ => Self::SeemsGone,
        }
    }
}
