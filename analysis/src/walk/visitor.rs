//! What a walk hands out.

use flightline_format::Value;
use flightline_format::event::{PerfCounter, TaskOutcome, UnsampledCause};

use super::{Interval, Sample};
use crate::trace::{FunctionId, SiteId, Thread};

/// Receives one thread after another, and each thread's records in order.
///
/// Every `enter` gets its `exit`, innermost first, whatever the file holds, and their times never decrease.
/// Mark both `#[inline(always)]` where speed matters: fields that they do not read are then never computed.
#[allow(unused_variables, reason = "the names document the parameters")]
pub trait Visitor {
    /// A thread's records follow.
    fn begin_thread(&mut self, thread: &Thread) {}

    /// A call begins. Its call site, poll and arguments come next, each as an [`Event::Detail`].
    fn enter(&mut self, entry: &Entry) {}

    /// The innermost open call ends, or no more is known of it.
    fn exit(&mut self, call: &Call) {}

    /// Anything else happens at `time`, inside the innermost open call if there is one. It has no default, so
    /// that each visitor says which kinds it ignores.
    fn event(&mut self, time: u64, event: &Event<'_>);

    /// The same for an event that a record gives, with its `tick`: a time that is the same in all files of its recording.
    #[inline(always)]
    fn event_at(&mut self, tick: u64, time: u64, event: &Event<'_>) {
        self.event(time, event);
    }

    /// Under a `WindowCutter`, gets every event once more, uncut, also those outside the window.
    fn uncut_event(&mut self, time: u64, event: &Event<'_>) {}

    /// The thread's records are over, and its calls closed.
    fn end_thread(&mut self, thread: &Thread) {}

    /// Called every few thousand records. `true` ends the thread there, with its calls closed as open.
    fn is_done(&self) -> bool {
        false
    }
}

/// The beginning of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The function.
    pub function: FunctionId,
    /// The number of calls that are open around it.
    pub depth: u32,
    /// When it began or, if it is clipped, when it was first seen.
    pub time: u64,
    /// It began at some unknown earlier time.
    pub clipped: bool,
}

/// How a call came to be closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallEnd {
    /// It returned or unwound.
    Exit,
    /// It ended in a tail call.
    TailExit,
    /// It ended at some unknown time: its guard was forgotten, an outer call exited, or damage took records.
    Abandoned,
    /// It was still running where the trace ends.
    Open,
}

/// One poll of an asynchronous call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Poll {
    /// The task, unique in its recording.
    pub task: u64,
    /// This is the task's first poll.
    pub first: bool,
}

/// A call, as it is closed. Its lengths are durations only if it [is whole](Call::is_whole); otherwise they
/// cover what was seen of it, which is good for drawing and nothing else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    /// The function.
    pub function: FunctionId,
    /// The number of calls that are open around it.
    pub depth: u32,
    /// As [`Entry::time`].
    pub start: u64,
    /// When it was closed.
    pub end: u64,
    /// The same, as in [`Visitor::event_at`].
    pub end_tick: u64,
    /// Its length, rounded once, so within 1 ns of `end - start`.
    pub duration: u64,
    /// Its length less its callees and the gaps in it.
    pub self_time: u64,
    /// `duration` without rounding. Add these up, and round the sum.
    pub ticks: u64,
    /// `self_time` without rounding.
    pub self_ticks: u64,
    /// It began at some unknown time before `start`.
    pub clipped: bool,
    /// How it was closed.
    pub ending: CallEnd,
    /// Where it was called from.
    pub site: Option<SiteId>,
    /// It is one poll of an asynchronous call.
    pub poll: Option<Poll>,
    /// The allocations that it was seen to make itself, in a window or not.
    pub allocated: Allocated,
}

/// Some allocations. Reports print them as JSON.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct Allocated {
    /// Their number.
    pub allocations: u64,
    /// The sum of their sizes.
    pub allocated_bytes: u64,
}

impl Allocated {
    /// Adds those of `other`.
    #[inline]
    pub fn add(&mut self, other: Self) {
        self.allocations = self.allocations.saturating_add(other.allocations);
        self.allocated_bytes = self.allocated_bytes.saturating_add(other.allocated_bytes);
    }
}

impl Call {
    /// Whether both of its ends were seen.
    #[inline]
    pub fn is_whole(&self) -> bool {
        !self.clipped && matches!(self.ending, CallEnd::Exit | CallEnd::TailExit)
    }
}

/// Whatever is neither an entry nor an exit. `docs/format.md` has more on each.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Event<'a> {
    /// A mark or custom event: its `payload`, and that as `text`, which was perhaps `cut` to a limit.
    Mark { text: &'a str, payload: &'a [u8], cut: bool },
    /// A value to show, which bears on the time of no call, frame or task.
    Data(Data<'a>),
    /// Frame `id` begins.
    FrameBegin { id: u64, name: &'a str },
    /// Frame `id` ends after `duration`. It may have begun on another thread, and is `clipped` if that was before the
    /// time for which the trace covers this one.
    FrameEnd { id: u64, name: &'a str, duration: u64, clipped: bool },
    /// More on the innermost open call.
    Detail(Detail<'a>),
    /// `task`, an asynchronous call of `function`, is over.
    TaskEnd { task: u64, function: FunctionId, outcome: TaskOutcome },
    /// The thread did not run, or its records are missing.
    Interval(Interval),
    /// A call of `function` ends whose entry is lost, as in a wrapped ring of clang's. It is a clipped call, but
    /// one that gets neither `enter` nor `exit`.
    OrphanExit { function: FunctionId },
}

/// What the program or the kernel reported.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Data<'a> {
    /// A typed event that is not Flightline's.
    Typed { event_type: u16, payload: &'a [u8] },
    /// A sample of a counter.
    Counter { name: &'a str, value: Value<'a> },
    /// The thread's running `total` of a kernel counter.
    PerfSample { counter: PerfCounter, total: u64 },
    /// The thread was sampled.
    Sample(Sample<'a>),
    /// The thread lacks about so many `samples` between two times, or an unknown number if that is 0.
    Unsampled { cause: UnsampledCause, samples: u64, from: u64, to: u64 },
    /// Between this time and the next record's, the innermost of `depth` open calls has `made` allocations.
    Allocations { depth: u32, made: Allocated },
    /// This work bears on other work.
    Link(Link),
}

/// A wake, or a part of a flow. Flows and tasks share their ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Link {
    /// The thread wakes `task`. Wakes that the same code makes have the same `site`.
    Wake { task: u64, site: u32 },
    /// `task` is about to be first polled with this `waker`, which stands for a task of the executor.
    Waker { task: u64, waker: u64 },
    /// The innermost open call hands work over.
    Flow { id: u64 },
    /// The calls from here on were caused by that flow or task.
    Follow { id: u64 },
    /// They no longer are.
    Unfollow { id: u64 },
}

/// A fact about the innermost open call.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Detail<'a> {
    /// Where it was called from.
    Caller(SiteId),
    /// It is a poll.
    Poll(Poll),
    /// An argument. Those of clang's traces are named `arg0`, `arg1` and so on.
    Argument { name: &'a str, value: Value<'a> },
    /// A property. If no call is open, it is the thread's.
    Property { name: &'a str, value: Value<'a> },
}
