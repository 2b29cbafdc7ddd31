//! Finds the asynchronous calls that a frame awaited.
//!
//! A guard names no task, and a server's threads poll those of many frames in turns. So a task counts as a
//! frame's only if
//!
//! - the guard is made and dropped in its polls;
//! - it is in an unbroken chain: the frame begins, the next poll on that thread is the task's first, its end is
//!   followed in the same way by the next task of the chain, and the last one's by the frame's end; or
//! - it is first polled, during the frame, inside a poll of such a task.
//!
//! A frame that is still open has no end to confirm this, so its guard's task or the last of its chain must be pending.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Frame;
use crate::model::tasks::{Task, TaskKey, TaskStep};
use crate::trace::{FunctionId, Thread, ThreadId, Window};
use crate::walk::{Call, Detail, Event, Interval, Poll};

/// A worker keeps this many polls, in at most about 250 MB. Past that, no frame is said to await anything.
const MAX_POLLS: usize = 1 << 21;

/// A start and an end.
type Period = (u64, u64);

/// What the tasks of one frame did between their polls.
#[derive(Clone, Debug)]
pub(crate) struct Awaited {
    /// For how long a task of each function was suspended with no traced task under it.
    pub(super) by_function: FxHashMap<FunctionId, u64>,
    /// The part of the frame that is in none of its tasks.
    pub(super) outside: u64,
    /// One of them ran on another thread than the frame ended on.
    pub(super) has_moved: bool,
}

/// The outermost tasks of one frame.
#[derive(Debug, Default)]
pub(super) struct OwnTasks {
    pub(super) ids: Vec<u64>,
    /// The thread, the start and the end of each of their polls.
    pub(super) polls: Vec<(ThreadId, u64, u64)>,
    /// For a chain: when each of them began and ended, in order.
    pub(super) lives: Option<Vec<Period>>,
}

/// A member of a chain. A frame stands for its beginning if it comes first, and else for its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Link {
    Frame(u64),
    Task(u64),
}

/// The tasks that were seen during some frames. Frames and links are keyed by their recording, as tasks are.
#[derive(Debug, Default)]
pub(super) struct TaskLog {
    steps: Vec<TaskStep>,
    /// A task, and the time and the task of a first poll inside one of its own.
    children: Vec<(TaskKey, u64, u64)>,
    next: FxHashMap<(u32, Link), Link>,
    /// The tasks that were being polled at the two ends of a frame.
    guard_tasks: FxHashMap<(u32, u64), Vec<u64>>,
    losses: Vec<(u32, Window)>,
    is_full: bool,

    /// The depth and the task of each open poll on this thread.
    open: Vec<(usize, u64)>,
    /// The links that wait for a successor: what began or ended on this thread since its last outermost poll began.
    waiting: Vec<Link>,
}

impl TaskLog {
    pub(super) fn begin_thread(&mut self) {
        self.open.clear();
        self.waiting.clear();
    }

    /// Takes the end of a poll. `in_frame` says that a frame of interest touches it.
    pub(super) fn exit(&mut self, thread: &Thread, call: &Call, poll: Poll, in_frame: bool) {
        while self.open.pop_if(|(depth, _)| *depth > call.depth as usize).is_some() {}
        if in_frame {
            self.add(TaskStep::poll(thread, call, poll));
        }
    }

    /// Takes an event inside `depth` open calls. Of the events of frames, only those of one name must be given.
    #[inline]
    pub(super) fn event(
        &mut self,
        thread: &Thread,
        depth: usize,
        time: u64,
        event: &Event<'_>,
        in_frame: bool,
    ) {
        let (recording, around) = (thread.recording, self.open.last().map(|&(_, task)| task));
        let in_frame = in_frame && !self.is_full;
        if !in_frame {
            self.waiting.clear();
        }
        match *event {
            Event::Detail(Detail::Poll(Poll { task, first })) => {
                self.open.push((depth, task));
                match (first && in_frame, around) {
                    (true, Some(parent)) => self.children.push(((recording, parent), time, task)),
                    (true, None) => self.follow(recording, Link::Task(task)),
                    (false, None) => self.waiting.clear(),
                    (false, Some(_)) => {}
                }
            }
            _ if !in_frame => {}
            Event::TaskEnd { task, function, outcome } => {
                self.add(TaskStep::end(thread, time, task, function, outcome));
                if self.open.first().is_none_or(|&(_, outermost)| outermost == task) {
                    self.waiting.push(Link::Task(task));
                }
            }
            Event::FrameBegin { id, .. } | Event::FrameEnd { id, .. } if around.is_some() => {
                self.guard_tasks.entry((recording, id)).or_default().extend(around);
                self.is_full |= self.guard_tasks.len() > MAX_POLLS / 2;
            }
            Event::FrameBegin { id, .. } => {
                self.waiting.clear();
                self.waiting.push(Link::Frame(id));
            }
            Event::FrameEnd { id, .. } => {
                self.waiting.retain(|link| matches!(link, Link::Task(_)));
                self.follow(recording, Link::Frame(id));
            }
            Event::Interval(Interval { kind, from, to }) => {
                let is_lost = kind.is_loss() && !kind.is_uncovered();
                self.losses.extend(is_lost.then_some((recording, Window { since: from, until: to })));
            }
            Event::Detail(Detail::Caller(_) | Detail::Argument { .. } | Detail::Property { .. })
            | Event::Mark { .. }
            | Event::Data(_)
            | Event::OrphanExit { .. } => {}
        }
    }

    fn add(&mut self, step: TaskStep) {
        self.is_full |= self.steps.len() == MAX_POLLS;
        self.steps.extend((!self.is_full).then_some(step));
    }

    fn follow(&mut self, recording: u32, next: Link) {
        self.next.extend(self.waiting.drain(..).map(|link| ((recording, link), next)));
    }

    /// Merges the logs of different threads, ready for [`Self::awaited`].
    pub(super) fn merged(logs: impl Iterator<Item = Self>) -> Self {
        let merge = |mut log: Self, other: Self| {
            log.steps.extend(other.steps);
            log.children.extend(other.children);
            log.next.extend(other.next);
            for (frame, tasks) in other.guard_tasks {
                log.guard_tasks.entry(frame).or_default().extend(tasks);
            }
            log.losses.extend(other.losses);
            log.is_full |= other.is_full;
            log
        };
        let mut log = logs.reduce(merge).unwrap_or_default();
        log.steps.sort_unstable();
        log.children.sort_unstable();
        log
    }

    /// `None` if the trace does not tell which tasks are the frame's, or may have lost polls of them.
    pub(super) fn awaited(&self, recording: u32, frame: &Frame) -> Option<Awaited> {
        let is_lost = |&(of, lost): &(u32, Window)| of == recording && lost.touches(frame.start, frame.end);
        if self.is_full || self.losses.iter().any(is_lost) {
            return None;
        }
        let steps = |id: u64| self.steps_of((recording, id), frame);
        let is_pending =
            |id: u64| frame.is_open && Task::of(steps(id)).is_none_or(|task| task.outcome.is_none());
        // A pending task has been waiting since its last poll.
        let busy = |id: u64| {
            let own = steps(id).iter().map(|step| (step.start.min(frame.end), step.end.min(frame.end)));
            own.chain(is_pending(id).then_some((frame.end, frame.end)))
        };
        let life = |id: u64| {
            Task::of(steps(id))
                .map(|task| (task.start, if is_pending(id) { frame.end } else { task.end.min(frame.end) }))
        };
        let mut tasks = self.outermost(recording, frame.id?, frame.is_open)?;
        if frame.is_open && !tasks.last().is_some_and(|&task| is_pending(task)) {
            return None;
        }
        let outside =
            frame.duration.saturating_sub(covered(tasks.iter().filter_map(|&task| life(task)).collect()));

        let (mut suspended, mut has_moved) = (FxHashMap::<FunctionId, Vec<Period>>::default(), false);
        // Only a wrong file has a task inside itself.
        let mut done = FxHashSet::default();
        while let Some(task) = tasks.pop() {
            let Some(Task { function, .. }) = Task::of(steps(task)).filter(|_| done.insert(task)) else {
                continue;
            };
            let children = self.children_of((recording, task), frame);
            let holes = holes(busy(task).chain(children.clone().filter_map(life)).collect());
            suspended.entry(function).or_default().extend(holes);
            has_moved |= steps(task).iter().any(|step| step.thread != frame.thread);
            tasks.extend(children);
        }
        // Tasks that are joined wait at the same time, so their times are not added up.
        let by_function = suspended.into_iter().map(|(function, holes)| (function, covered(holes))).collect();
        Some(Awaited { by_function, outside, has_moved })
    }

    /// `None` if the trace does not tell which tasks are the frame's. After a loss, they may lack polls.
    pub(super) fn own_tasks(&self, recording: u32, frame: &Frame) -> Option<OwnTasks> {
        let id = frame.id.filter(|_| !self.is_full)?;
        let (tasks, is_chain) = match self.guard_tasks.get(&(recording, id)).map(Vec::as_slice) {
            Some(&[begin, end]) if begin != end => (Vec::new(), false),
            Some(tasks) => (tasks[..1].to_vec(), false),
            None => (
                self.outermost(recording, id, frame.is_open).filter(|it| !frame.is_open || !it.is_empty())?,
                true,
            ),
        };
        let steps = || tasks.iter().map(|&task| self.steps_of((recording, task), frame));
        let all_steps = |&id: &u64| {
            let first = self.steps.partition_point(|step| step.task < (recording, id));
            self.steps[first..].iter().take_while(move |step| step.task == (recording, id))
        };
        let life = |task: Task| (task.start, if task.outcome.is_some() { task.end } else { frame.end });
        Some(OwnTasks {
            ids: tasks.clone(),
            polls: tasks
                .iter()
                .flat_map(all_steps)
                .filter(|step| frame.start <= step.end && step.start <= frame.end)
                .map(|step| (step.thread, step.start, step.end))
                .collect(),
            lives: is_chain.then(|| steps().filter_map(Task::of).map(life).collect()),
        })
    }

    pub(super) fn is_in_poll(&self) -> bool {
        !self.open.is_empty()
    }

    /// The task that holds the guard `id`, or the chain from its beginning to its end.
    fn outermost(&self, recording: u32, id: u64, is_open: bool) -> Option<Vec<u64>> {
        if let Some(guard_tasks) = self.guard_tasks.get(&(recording, id)) {
            let is_held = is_open || matches!(guard_tasks[..], [begin, end] if begin == end);
            return is_held.then(|| vec![guard_tasks[0]]);
        }
        let (mut chain, mut link) = (Vec::new(), Link::Frame(id));
        // Only a wrong file has a chain that runs in a circle.
        while chain.len() <= self.next.len() {
            let Some(&next) = self.next.get(&(recording, link)) else { return is_open.then_some(chain) };
            link = next;
            match link {
                Link::Task(task) => chain.push(task),
                Link::Frame(ended) => return (ended == id).then_some(chain),
            }
        }
        None
    }

    /// From the poll that the frame begins in, or else the task's first, to the frame's end.
    fn steps_of(&self, task: TaskKey, frame: &Frame) -> &[TaskStep] {
        let until = |time: u64| self.steps.partition_point(|step| (step.task, step.start) <= (task, time));
        let first = self.steps.partition_point(|step| step.task < task);
        &self.steps[first.max(until(frame.start).saturating_sub(1))..until(frame.end)]
    }

    fn children_of(&self, task: TaskKey, frame: &Frame) -> impl Iterator<Item = u64> + Clone {
        let first = self.children.partition_point(|&(parent, time, _)| (parent, time) < (task, frame.start));
        let end = self.children.partition_point(|&(parent, time, _)| (parent, time) <= (task, frame.end));
        self.children[first..end].iter().map(|&(.., child)| child)
    }
}

/// The periods between `periods` that none of them covers.
fn holes(mut periods: Vec<Period>) -> Vec<Period> {
    periods.sort_unstable();
    let mut reached = periods.first().map_or(0, |&(start, _)| start);
    let hole_before = |(start, end): Period| {
        let hole = (reached < start).then_some((reached, start));
        reached = reached.max(end);
        hole
    };
    periods.into_iter().filter_map(hole_before).collect()
}

/// The time that lies in any of `periods`.
fn covered(periods: Vec<Period>) -> u64 {
    let start = periods.iter().map(|&(start, _)| start).min().unwrap_or(0);
    let end = periods.iter().map(|&(_, end)| end).max().unwrap_or(0);
    holes(periods).iter().fold(end - start, |time, (from, to)| time - (to - from))
}
