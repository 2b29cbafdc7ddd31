//! Answers to questions about a trace. Each is a [`crate::walk::Visitor`] and a function that runs it.
//!
//! Only a whole call that lies wholly in the window is counted and timed. The others are tallied as [`Partial`].

pub mod account;
pub mod callers;
pub mod diff;
pub mod frames;
mod histogram;
mod muting;
mod off_cpu;
mod scratch;
pub mod slowest;
mod tallies;
mod tasks;
#[cfg(test)]
mod tests;
mod top;
mod totals;
pub mod tree;
mod value;

pub use histogram::Histogram;
pub use muting::permanent_filter;
pub use off_cpu::TimeSplit;
pub use tallies::tallies;
pub use value::{value_json, value_text};

use crate::walk::{self, Call, CallEnd, Entry, Event, Visitor};
use crate::{Error, FunctionId, Progress, Selection, Thread, Trace, Window};

/// Calls whose durations are not known, or not inside the window. A call can be clipped and also one of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Partial {
    /// They began before the trace or the window.
    pub clipped: u64,
    /// They ended at an unknown time.
    pub abandoned: u64,
    /// They were still running at the end of the trace or the window.
    pub open: u64,
}

impl Partial {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds those of `other`.
    pub fn add(&mut self, other: Self) {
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

/// A visitor that sums ticks, and needs nanoseconds only for the window and for time off the CPU.
trait Summing: Visitor + Send {
    /// As [`Visitor::enter`]. If `PLAIN`, there is neither a window nor time off the CPU to mind.
    fn on_entry<const PLAIN: bool>(&mut self, entry: &Entry);

    /// As [`Visitor::exit`].
    fn on_exit<const PLAIN: bool>(&mut self, call: &Call);
}

/// As [`walk::parallel`]. In the plain case no call's nanoseconds are ever worked out.
fn sum_up<V: Summing>(
    trace: &Trace,
    selection: &Selection,
    minds_off_cpu: bool,
    progress: Progress<'_>,
    new: impl Fn() -> V + Sync,
) -> Result<Vec<V>, Error> {
    if minds_off_cpu || selection.window != Window::ALL {
        return walk::parallel(trace, selection, progress, new);
    }
    let visitors = walk::parallel(trace, selection, progress, || Plain(new()))?;
    Ok(visitors.into_iter().map(|Plain(visitor)| visitor).collect())
}

struct Plain<V>(V);

impl<V: Summing> Visitor for Plain<V> {
    fn begin_thread(&mut self, thread: &Thread) {
        self.0.begin_thread(thread);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.0.on_entry::<true>(entry);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        self.0.on_exit::<true>(call);
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        self.0.event(time, event);
    }

    fn end_thread(&mut self, thread: &Thread) {
        self.0.end_thread(thread);
    }
}
