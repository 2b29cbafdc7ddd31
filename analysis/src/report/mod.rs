//! Answers to questions about a trace. Each is a [`crate::walk::Visitor`] and a function that runs it.
//!
//! Only a whole call that lies wholly in the window is counted and timed. The others are tallied as [`Uncounted`].

pub mod account;
pub mod callers;
pub mod diff;
pub mod frames;
mod histogram;
mod muting;
mod off_cpu;
mod scratch;
pub mod slowest;
pub(crate) mod summing;
mod tallies;
mod tasks;
#[cfg(test)]
mod tests;
mod top;
mod totals;
pub mod tree;
mod value;

pub use histogram::{Bin, Histogram};
pub use muting::permanent_filter;
pub(crate) use off_cpu::Coverage;
pub use off_cpu::TimeSplit;
pub use tallies::tallies;
pub use value::value_json;
pub(crate) use value::value_text;

use crate::walk::{Call, CallEnd};
use crate::{FunctionId, Trace, Window};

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
    fn add(&mut self, other: Self) {
        self.clipped += other.clipped;
        self.abandoned += other.abandoned;
        self.open += other.open;
    }

    /// What a call that is not [`counted`] amounts to: nothing, if it is outside the window.
    #[inline]
    fn of(call: &Call, window: Window) -> Self {
        if !window.touches(call.start, call.end) {
            return Self::default();
        }
        let open = call.ending == CallEnd::Open || call.end > window.until;
        Self {
            clipped: (call.clipped || call.start < window.since).into(),
            abandoned: (!open && call.ending == CallEnd::Abandoned).into(),
            open: open.into(),
        }
    }
}

/// Whether a call is counted and timed.
#[inline(always)]
fn counted(call: &Call, window: Window) -> bool {
    call.is_whole() && window.holds(call.start, call.end)
}

/// What a counted call adds to a count. An asynchronous call counts at its first poll.
#[inline(always)]
fn weight(call: &Call) -> u64 {
    call.poll.is_none_or(|poll| poll.first).into()
}

/// For each of the trace's functions, whether it is among `functions`.
fn membership(trace: &Trace, functions: &[FunctionId]) -> Vec<bool> {
    let mut members = vec![false; trace.functions().len()];
    functions.iter().for_each(|function| members[function.index()] = true);
    members
}
