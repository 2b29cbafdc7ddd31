//! Tasks: the polls of each asynchronous call put together, whichever threads ran them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use flightline_format::event::TaskOutcome;
use rustc_hash::FxHashMap;

use crate::model::counting::Uncounted;
use crate::trace::{Coverage, Error, FunctionId, Selection, Thread, ThreadId, Trace, Window};
use crate::util::Progress;
use crate::walk::{self, Call, CallEnd, Detail, Entry, Event, Poll, Visitor};

/// A task is kept this long after its end, in case the clocks of two CPUs disagree about its polls.
const CLOCK_SKEW_NS: u64 = 1_000_000;

/// A recording, and the id of a task in it.
pub(crate) type TaskKey = (u32, u64);

/// One poll of a task or, with an `outcome`, the moment at which it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TaskStep {
    pub(crate) task: TaskKey,
    pub(crate) start: u64,
    pub(crate) end: u64,
    function: FunctionId,
    pub(crate) thread: ThreadId,
    outcome: Option<TaskOutcome>,
}

impl TaskStep {
    pub(crate) fn poll(thread: &Thread, call: &Call, poll: Poll) -> Self {
        let &Call { start, end, function, .. } = call;
        Self { task: (thread.recording, poll.task), start, end, function, thread: thread.id, outcome: None }
    }

    pub(crate) fn end(
        thread: &Thread,
        time: u64,
        id: u64,
        function: FunctionId,
        outcome: TaskOutcome,
    ) -> Self {
        let (task, outcome) = ((thread.recording, id), Some(outcome));
        Self { task, start: time, end: time, function, thread: thread.id, outcome }
    }
}

/// One asynchronous call.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Task {
    pub(crate) key: TaskKey,
    pub(crate) function: FunctionId,
    /// The thread of its earliest poll, or of its end if the trace has no poll of it.
    pub(crate) thread: ThreadId,
    /// The start of that poll, or its end.
    pub(crate) start: u64,
    /// The end of its last poll, or when it was dropped. For a pending task, the last time that it is known to live.
    pub(crate) end: u64,
    pub(crate) polls: u64,
    pub(crate) busy_ticks: u64,
    pub(crate) outcome: Option<TaskOutcome>,
    saw_first_poll: bool,
    /// Not all threads that poll are covered throughout it.
    may_lack_polls: bool,
    /// The length of one of its polls is not known.
    has_untimed_poll: bool,
    open_polls: u32,
}

impl Task {
    /// The task as far as these steps show it. It has no busy time.
    pub(crate) fn of(steps: &[TaskStep]) -> Option<Self> {
        let mut task = Self::default();
        steps.iter().for_each(|step| task.add(step));
        (!steps.is_empty()).then_some(task)
    }

    fn add(&mut self, step: &TaskStep) {
        let is_poll = step.outcome.is_none();
        if self.polls == 0 || is_poll && step.start < self.start {
            (self.key, self.function, self.thread, self.start) =
                (step.task, step.function, step.thread, step.start);
        }
        self.polls += u64::from(is_poll);
        self.end = self.end.max(step.end);
        self.outcome = step.outcome.or(self.outcome);
    }

    /// Why it is not counted and timed, if it is not.
    pub(crate) fn uncounted(&self, window: Window) -> Uncounted {
        let (start, end) = (
            (self.saw_first_poll && (self.outcome.is_none() || !self.may_lack_polls)).then_some(self.start),
            self.outcome.map(|_| self.end),
        );
        Uncounted::new(start, end, self.saw_first_poll && self.has_untimed_poll, window)
    }
}

/// Gives `sink` each task of a selected thread that may touch the window.
///
/// Threads are walked in turns, so that only the tasks that are alive at one time are in memory.
pub(crate) fn each_task(
    trace: &Trace,
    selection: &Selection,
    progress: Progress<'_>,
    mut sink: impl FnMut(&Task),
) -> Result<(), Error> {
    each_task_with(trace, selection, progress, &mut Nobody, |task, _| sink(task))
}

struct Nobody;

impl Visitor for Nobody {
    fn event(&mut self, _: u64, _: &Event<'_>) {}
}

/// The same, while `other` sees the same records. It has seen all of a task by the time that `sink` gets that.
pub(crate) fn each_task_with<V: Visitor>(
    trace: &Trace,
    selection: &Selection,
    progress: Progress<'_>,
    other: &mut V,
    mut sink: impl FnMut(&Task, &mut V),
) -> Result<(), Error> {
    let window = selection.window;
    let is_lossless = trace.is_lossless();
    let coverage = Coverage::of_shared_work(trace, |_| false);
    let mut finish = |mut task: Task, other: &mut V| {
        let (latest_end, coverage) =
            (if task.outcome.is_some() { task.end } else { u64::MAX }, &coverage[task.key.0 as usize]);
        task.may_lack_polls = !coverage.holds(task.start, task.end);
        if task.outcome.is_none() && is_lossless {
            task.end = coverage.until(task.end).unwrap_or(task.end);
        }
        if window.touches(task.start, latest_end) && selection.has_thread(task.thread) {
            sink(&task, other);
        }
    };
    let Some(thread) = trace.threads().first() else { return Ok(()) };
    let mut tasks = LiveTasks { trace, thread, live: FxHashMap::default(), ended: BinaryHeap::new(), other };
    let mut threads =
        Selection { window: trace.reaching_ends(window), ..selection.with_whole_recordings(trace) };
    threads.threads.retain(|&thread| is_polling(trace.thread(thread)));
    walk::interleaved(trace, &threads, progress, &mut tasks, |tasks, time| {
        while let Some(&Reverse((_, key))) = tasks.ended.peek().filter(|ended| ended.0.0 < time) {
            tasks.ended.pop();
            // A task whose last poll is still open comes up again when that ends.
            if let Some(&task) = tasks.live.get(&key).filter(|task| task.open_polls == 0) {
                finish(task, tasks.other);
                tasks.live.remove(&key);
            }
        }
        Ok::<_, Error>(())
    })?;
    // Only a wrong file says of one call that it polls two tasks, which leaves the first without any step.
    let left = tasks.live.into_values().filter(|task| task.polls > 0 || task.outcome.is_some());
    left.for_each(|task| finish(task, tasks.other));
    Ok(())
}

fn is_polling(thread: &Thread) -> bool {
    thread.tally.task_events > 0
}

pub(crate) fn polling_threads(trace: &Trace) -> impl Iterator<Item = ThreadId> {
    trace.threads().iter().filter(|thread| is_polling(thread)).map(|thread| thread.id)
}

struct LiveTasks<'a, V> {
    trace: &'a Trace,
    thread: &'a Thread,
    live: FxHashMap<TaskKey, Task>,
    /// Tasks that are over, by the time after which no step of them can follow.
    ended: BinaryHeap<Reverse<(u64, TaskKey)>>,
    other: &'a mut V,
}

impl<V> LiveTasks<'_, V> {
    fn add(&mut self, step: &TaskStep, update: impl FnOnce(&mut Task)) {
        let task = self.live.entry(step.task).or_default();
        task.add(step);
        update(task);
        if task.outcome.is_some() && task.open_polls == 0 {
            self.ended.push(Reverse((task.end.saturating_add(CLOCK_SKEW_NS), step.task)));
        }
    }
}

impl<V: Visitor> Visitor for LiveTasks<'_, V> {
    fn begin_thread(&mut self, thread: &Thread) {
        self.thread = self.trace.thread(thread.id);
        self.other.begin_thread(thread);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.other.enter(entry);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        self.other.exit(call);
        let Some(poll) = call.poll else { return };
        self.add(&TaskStep::poll(self.thread, call, poll), |task| {
            task.open_polls = task.open_polls.saturating_sub(1);
            task.busy_ticks = task.busy_ticks.saturating_add(call.ticks);
            task.saw_first_poll |= poll.first && !call.clipped;
            task.has_untimed_poll |= !call.is_whole();
            task.outcome.take_if(|_| call.ending == CallEnd::Open);
        });
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        self.other.event(time, event);
        match *event {
            Event::Detail(Detail::Poll(poll)) => {
                self.live.entry((self.thread.recording, poll.task)).or_default().open_polls += 1;
            }
            Event::TaskEnd { task, function, outcome } => {
                self.add(&TaskStep::end(self.thread, time, task, function, outcome), |_| {});
            }
            Event::Detail(Detail::Caller(_) | Detail::Argument { .. } | Detail::Property { .. })
            | Event::Mark { .. }
            | Event::Data(_)
            | Event::FrameBegin { .. }
            | Event::FrameEnd { .. }
            | Event::Interval(_)
            | Event::OrphanExit { .. } => {}
        }
    }
}
