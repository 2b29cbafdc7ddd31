//! What ran in one frame.

use std::collections::BTreeMap;

use flightline_format::event::PerfCounter;
use rustc_hash::FxHashMap;

use super::arguments::FirstCalls;
use super::awaits::Awaited;
use super::inside::{Counted, FrameInside};
use super::ownership::ThreadTimes;
use super::{Frame, OtherThreads};
use crate::model::off_cpu::TimeSplit;
use crate::trace::{FunctionId, ThreadId, Trace};

/// What ran in one frame.
#[derive(Clone, Debug, Default)]
pub(crate) struct Profile {
    pub(super) duration: u64,
    /// The self time of each function that ran for the frame.
    pub(super) own: FxHashMap<FunctionId, u64>,
    /// What else ran meanwhile, by recording and function.
    pub(super) meanwhile: FxHashMap<(u32, FunctionId), OtherWork>,
    /// The threads that the trace does not cover throughout it, in order.
    pub(super) uncovered: Vec<ThreadId>,
    pub(crate) awaited: Option<Awaited>,
    /// The ids of its outermost tasks.
    pub(crate) tasks: Vec<u64>,
    pub(super) first_calls: FirstCalls,
    pub(super) inside: FrameInside,
    /// The rest is known only for a frame that began and ended on one thread.
    pub(super) split: Option<TimeSplit>,
    pub(super) counters: BTreeMap<PerfCounter, u64>,

    /// All self time in it, until that is told apart.
    pub(super) times: ThreadTimes,
    pub(super) counted: ThreadTimes<Counted>,
    /// The threads that it began and ended on, and their time outside all traced calls.
    pub(super) threads: Vec<ThreadId>,
    pub(super) outside_calls: u64,
    pub(super) has_beginning: bool,
    /// On its thread, another guard of its name began or ended inside it.
    pub(super) has_other_guards: bool,
}

/// The self time of a function that ran during a frame, but not for it.
#[derive(Clone, Copy, Debug)]
pub(super) struct OtherWork {
    pub(super) time: u64,
    pub(super) place: OtherThreads,
    /// Its time on the thread that `place` names.
    longest: u64,
}

impl Profile {
    pub(super) fn new(frame: &Frame) -> Self {
        Self { duration: frame.duration, ..Self::default() }
    }

    pub(super) fn merge(&mut self, mut other: Self, calls: FirstCalls) {
        self.times.extend(other.times);
        self.counted.extend(other.counted);
        self.has_beginning |= other.has_beginning;
        self.has_other_guards |= other.has_other_guards;
        self.threads.append(&mut other.threads);
        self.outside_calls = self.outside_calls.saturating_add(other.outside_calls);
        if calls.around.is_some() || calls.first.is_some() {
            self.first_calls = calls;
        }
        self.split = self.split.or(other.split);
        self.counters.append(&mut other.counters);
    }

    /// For a walk that has left out threads which poll: a poll there would pass for awaiting, and allocate unseen.
    pub(crate) fn forget_tasks(&mut self) {
        self.awaited = None;
        self.inside.allocated.take_if(|_| !self.tasks.is_empty());
    }

    /// The frame's time outside all traced calls. A task that is suspended is still in its call.
    pub(super) fn untraced(&self) -> u64 {
        // It may have been seen on two threads at once.
        self.outside_calls.min(self.awaited.as_ref().map_or(self.duration, |awaited| awaited.outside))
    }

    /// Sorts all self time into the `own` part and the rest.
    pub(super) fn sort_times(&mut self, trace: &Trace, own: &ThreadTimes) {
        for ((thread, function), all) in std::mem::take(&mut self.times) {
            let own = own.get(&(thread, function)).copied().unwrap_or(0);
            let total = self.own.entry(function).or_default();
            *total = total.saturating_add(own);
            let time @ 1.. = all - own else { continue };
            let add = |work: &mut OtherWork| {
                (work.time, work.place.more_threads) =
                    (work.time.saturating_add(time), work.place.more_threads + 1);
                if (time, work.place.thread) > (work.longest, thread) {
                    (work.longest, work.place.thread) = (time, thread);
                }
            };
            let new = OtherWork { time, place: OtherThreads { thread, more_threads: 0 }, longest: time };
            self.meanwhile.entry((trace.thread(thread).recording, function)).and_modify(add).or_insert(new);
        }
    }
}
