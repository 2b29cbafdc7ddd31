//! Which calls a figure counts: only whole calls that lie wholly in the window. The others are [`Uncounted`].

use crate::trace::{FunctionId, Trace, Window};
use crate::walk::{Call, CallEnd};

/// Calls whose durations are not known, or not inside the window. A call can be clipped and also one of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Uncounted {
    /// They began before the trace or the window.
    pub clipped: u64,
    /// They ended at an unknown time.
    pub abandoned: u64,
    /// They were still running at the end of the trace or the window.
    pub open: u64,
}

impl Uncounted {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds those of `other`.
    pub(crate) fn add(&mut self, other: Self) {
        self.clipped += other.clipped;
        self.abandoned += other.abandoned;
        self.open += other.open;
    }

    /// For one call, task or frame, with each of its ends if that was seen. An end outside the window is as good as
    /// not seen.
    #[inline]
    pub(crate) fn new(start: Option<u64>, end: Option<u64>, is_abandoned: bool, window: Window) -> Self {
        let (clipped, open) =
            (start.is_none_or(|it| it < window.since), end.is_none_or(|it| it > window.until));
        Self { clipped: clipped.into(), abandoned: (is_abandoned && !open).into(), open: open.into() }
    }

    /// For a call. It is empty if the call is [counted](is_counted), or lies outside the window.
    #[inline]
    pub(crate) fn of(call: &Call, window: Window) -> Self {
        if !window.touches(call.start, call.end) {
            return Self::default();
        }
        let (start, end) =
            ((!call.clipped).then_some(call.start), (call.ending != CallEnd::Open).then_some(call.end));
        Self::new(start, end, call.ending == CallEnd::Abandoned, window)
    }
}

/// Whether a call is counted and timed.
#[inline(always)]
pub(crate) fn is_counted(call: &Call, window: Window) -> bool {
    call.is_whole() && window.holds(call.start, call.end)
}

/// What a counted call adds to a count. An asynchronous call counts at its first poll.
#[inline(always)]
pub(crate) fn count_of(call: &Call) -> u64 {
    call.poll.is_none_or(|poll| poll.first).into()
}

/// For each of the trace's functions, whether it is among `functions`.
pub(crate) fn function_mask(trace: &Trace, functions: &[FunctionId]) -> Vec<bool> {
    let mut members = vec![false; trace.functions().len()];
    functions.iter().for_each(|function| members[function.index()] = true);
    members
}
