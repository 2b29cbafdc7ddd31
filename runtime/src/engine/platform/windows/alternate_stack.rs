//! Windows runs the handlers of an exception on the thread's own stack.

use std::ops::Range;

pub(crate) fn alternate_stack() -> Option<Range<usize>> {
    None
}

pub(crate) enum AlternateStack {}

impl AlternateStack {
    pub(crate) fn install_if_missing() -> Option<Self> {
        None
    }
}
