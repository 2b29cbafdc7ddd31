//! Puts the polls of each asynchronous call together, whichever threads ran them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use flightline_format::event::TaskOutcome;
use rustc_hash::FxHashMap;

use super::Uncounted;
use crate::walk::{self, Call, CallEnd, Event, Visitor};
use crate::{Error, FunctionId, Progress, Selection, Thread, ThreadId, Trace, Window};

/// A task is held this long after its end, in case the clocks of two CPUs disagree about its polls.
const CLOCK_SKEW_NS: u64 = 1_000_000;

/// A recording, and the id of a task in it.
pub(super) type TaskKey = (u32, u64);

/// One asynchronous call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Task {
    pub(super) key: TaskKey,
    pub(super) function: FunctionId,
    /// Where it was first polled.
    pub(super) thread: ThreadId,
    pub(super) start: u64,
    /// The end of its last poll, or when it was dropped.
    pub(super) end: u64,
    pub(super) polls: u64,
    pub(super) busy_ticks: u64,
    pub(super) outcome: Option<TaskOutcome>,
    saw_first_poll: bool,
    /// The length of one of its polls is not known.
    has_untimed_poll: bool,
    open_polls: u32,
}

impl Task {
    /// Why it is not counted and timed, if it is not.
    pub(super) fn uncounted(&self, window: Window) -> Uncounted {
        let open = self.outcome.is_none() || self.end > window.until;
        Uncounted {
            clipped: (!self.saw_first_poll || self.start < window.since).into(),
            abandoned: (!open && self.saw_first_poll && self.has_untimed_poll).into(),
            open: open.into(),
        }
    }
}

/// Gives `sink` each task that touches the window and was first polled on a selected thread.
///
/// Threads are walked in turns, so that only the tasks that are alive at one time are in memory.
pub(super) fn each_task(
    trace: &Trace,
    selection: &Selection,
    progress: Progress<'_>,
    mut sink: impl FnMut(&Task),
) -> Result<(), Error> {
    let window = selection.window;
    let mut finish = |task: &Task| {
        let end = if task.outcome.is_some() { task.end } else { u64::MAX };
        if task.polls > 0
            && window.touches(task.start, end)
            && selection.threads.binary_search(&task.thread).is_ok()
        {
            sink(task);
        }
    };
    let mut tasks =
        Tasks { thread: ThreadId(0), recording: 0, live: FxHashMap::default(), ended: BinaryHeap::new() };
    let threads = Selection { threads: polling_threads(trace).collect(), window };
    walk::interleaved(trace, &threads, progress, &mut tasks, |tasks, time| {
        while let Some(&Reverse((_, key))) = tasks.ended.peek().filter(|ended| ended.0.0 < time) {
            tasks.ended.pop();
            // A task whose last poll is still open comes up again when that ends.
            if let Some(task) = tasks.live.get(&key).filter(|task| task.open_polls == 0) {
                finish(task);
                tasks.live.remove(&key);
            }
        }
        Ok::<_, Error>(())
    })?;
    tasks.live.values().for_each(finish);
    Ok(())
}

pub(super) fn polling_threads(trace: &Trace) -> impl Iterator<Item = ThreadId> {
    trace.threads().iter().filter(|thread| thread.tally.task_events > 0).map(|thread| thread.id)
}

struct Tasks {
    thread: ThreadId,
    recording: u32,
    live: FxHashMap<TaskKey, Task>,
    /// Tasks that are over, by the time after which no more can be heard of them.
    ended: BinaryHeap<Reverse<(u64, TaskKey)>>,
}

impl Tasks {
    fn task(&mut self, id: u64) -> &mut Task {
        let key = (self.recording, id);
        self.live.entry(key).or_insert(Task {
            key,
            function: FunctionId(0),
            thread: self.thread,
            start: u64::MAX,
            end: 0,
            polls: 0,
            busy_ticks: 0,
            outcome: None,
            saw_first_poll: false,
            has_untimed_poll: false,
            open_polls: 0,
        })
    }

    fn reach(&mut self, id: u64, time: u64) {
        let task = self.task(id);
        task.end = task.end.max(time);
        if task.outcome.is_some() && task.open_polls == 0 {
            let ended = (task.end.saturating_add(CLOCK_SKEW_NS), task.key);
            self.ended.push(Reverse(ended));
        }
    }
}

impl Visitor for Tasks {
    fn begin_thread(&mut self, thread: &Thread) {
        (self.thread, self.recording) = (thread.id, thread.recording);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        let Some(poll) = call.poll else { return };
        let thread = self.thread;
        let task = self.task(poll.task);
        if call.start < task.start {
            (task.start, task.thread, task.function) = (call.start, thread, call.function);
        }
        task.polls += 1;
        task.open_polls = task.open_polls.saturating_sub(1);
        task.busy_ticks = task.busy_ticks.saturating_add(call.ticks);
        task.saw_first_poll |= poll.first && !call.clipped;
        task.has_untimed_poll |= !call.is_whole();
        if call.ending == CallEnd::Open {
            task.outcome = None;
        }
        self.reach(poll.task, call.end);
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        match *event {
            Event::Poll(poll) => self.task(poll.task).open_polls += 1,
            Event::TaskEnd { task, outcome, .. } => {
                self.task(task).outcome = Some(outcome);
                self.reach(task, time);
            }
            _ => {}
        }
    }
}
