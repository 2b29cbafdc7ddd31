//! The first walk, which picks the longest calls.

use std::cmp::Reverse;

use super::{SlowCall, SlowTask};
use crate::model::counting::Uncounted;
use crate::model::tasks::{Task, TaskKey, each_task};
use crate::trace::{Error, Selection, Thread, ThreadId, Trace, Window};
use crate::util::Progress;
use crate::util::top::Top;
use crate::walk::{self, Call, Entry, Event, Visitor};

/// Identifies a call in both walks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum CallKey {
    /// A thread, and the number of its entries of wanted functions up to this one.
    Entry(ThreadId, u64),
    Task(TaskKey),
}

/// Of two calls that are equally long, the earlier is picked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pick {
    pub(super) duration: u64,
    pub(super) start: Reverse<u64>,
    pub(super) thread: ThreadId,
    pub(super) key: CallKey,
    pub(super) task: Option<SlowTask>,
    uncounted: Uncounted,
}

impl Pick {
    pub(super) fn undescribed(&self) -> SlowCall {
        let &Self { thread, start: Reverse(start_ns), duration: duration_ns, uncounted, task, .. } = self;
        SlowCall { thread, start_ns, duration_ns, uncounted, task, ..SlowCall::default() }
    }
}

pub(super) fn pick(
    trace: &Trace,
    selection: &Selection,
    wanted: &[bool],
    limit: usize,
    progress: Progress<'_>,
) -> Result<Vec<Pick>, Error> {
    let (window, mut picks) = (selection.window, Picks::new(limit));
    let new = || {
        let (thread, entries, open) = Default::default();
        Picker { window, wanted, thread, entries, open, picks: Picks::new(limit) }
    };
    for picker in walk::parallel(trace, selection, progress, new)? {
        picker.picks.into_sorted().into_iter().for_each(|pick| picks.offer(pick));
    }
    each_task(trace, selection, progress, |task| {
        if task.polls > 0 && wanted[task.function.index()] {
            let &Task { thread, start, polls, outcome, .. } = task;
            let (duration, key) = (task.end.min(window.until).saturating_sub(start), CallKey::Task(task.key));
            let (uncounted, busy_ns) = (task.uncounted(window), trace.ns(task.busy_ticks));
            let task = Some(SlowTask { busy_ns, polls, outcome });
            picks.offer(Pick { duration, start: Reverse(start), thread, key, task, uncounted });
        }
    })?;
    Ok(picks.into_sorted())
}

struct Picks {
    limit: usize,
    whole: Top<Pick>,
    uncounted: Top<Pick>,
}

impl Picks {
    fn new(limit: usize) -> Self {
        Self { limit, whole: Top::new(limit), uncounted: Top::new(limit) }
    }

    #[inline]
    fn offer(&mut self, pick: Pick) {
        // An abandoned call may have ended at once, so nothing is known of its length.
        if pick.uncounted.is_empty() {
            self.whole.offer(pick);
        } else if pick.uncounted.abandoned == 0 {
            self.uncounted.offer(pick);
        }
    }

    fn into_sorted(self) -> Vec<Pick> {
        let mut picks: Vec<Pick> = self.whole.into_sorted().collect();
        let least = picks.last().filter(|_| picks.len() == self.limit).map_or(0, |pick| pick.duration);
        picks.extend(self.uncounted.into_sorted().filter(|pick| pick.duration >= least));
        picks.sort_unstable_by_key(|&pick| Reverse(pick));
        picks
    }
}

struct Picker<'a> {
    window: Window,
    wanted: &'a [bool],
    thread: ThreadId,
    entries: u64,
    open: Vec<u64>,
    picks: Picks,
}

impl Visitor for Picker<'_> {
    fn begin_thread(&mut self, thread: &Thread) {
        (self.thread, self.entries) = (thread.id, 0);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        if self.wanted[entry.function.index()] {
            self.entries += 1;
            self.open.push(self.entries);
        }
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        let Some(entry) = self.open.pop_if(|_| self.wanted[call.function.index()]) else { return };
        if call.poll.is_some() || !self.window.touches(call.start, call.end) {
            return;
        }
        let uncounted = Uncounted::of(call, self.window);
        let duration =
            if call.end > self.window.until { self.window.until - call.start } else { call.duration };
        let (thread, key) = (self.thread, CallKey::Entry(self.thread, entry));
        self.picks.offer(Pick { duration, start: Reverse(call.start), thread, key, task: None, uncounted });
    }

    /// Calls are picked by their length alone.
    fn event(&mut self, _: u64, _: &Event<'_>) {}
}
