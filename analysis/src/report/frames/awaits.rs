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
//! A frame that is still open has no end to confirm this, so its holder or the last of its chain must be pending.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Frame;
use crate::report::tasks::TaskKey;
use crate::walk::{Call, Event, Poll};
use crate::{FunctionId, Thread, ThreadId, Window};

/// A worker keeps this many polls, in at most about 250 MB. Past that, no frame is said to await anything.
const MAX_POLLS: usize = 1 << 21;

/// A start and an end.
type Interval = (u64, u64);

/// What the tasks of one frame did between their polls.
#[derive(Clone, Debug)]
pub(super) struct Awaited {
    /// For how long a task of each function was suspended with no traced task under it.
    pub(super) by_function: FxHashMap<FunctionId, u64>,
    /// The part of the frame that is in none of its tasks.
    pub(super) outside: u64,
    /// One of them ran on another thread than the frame ended on.
    pub(super) has_moved: bool,
}

/// A member of a chain. A frame stands for its beginning if it comes first, and else for its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Link {
    Frame(u64),
    Task(u64),
}

/// A poll, or the moment at which a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Seen {
    task: TaskKey,
    start: u64,
    end: u64,
    function: FunctionId,
    thread: ThreadId,
    is_end: bool,
}

/// What threads have shown of tasks. Frames and links are keyed by their recording, as tasks are.
#[derive(Debug, Default)]
pub(super) struct TaskLog {
    seen: Vec<Seen>,
    /// A task, and the time and the task of a first poll inside one of its own.
    children: Vec<(TaskKey, u64, u64)>,
    next: FxHashMap<(u32, Link), Link>,
    /// The tasks that were being polled at the two ends of a frame.
    holders: FxHashMap<(u32, u64), Vec<u64>>,
    losses: Vec<(u32, Window)>,
    is_full: bool,

    /// The depth and the task of each open poll on this thread.
    open: Vec<(usize, u64)>,
    /// What has begun or ended on this thread since its last outermost poll began.
    behind: Vec<Link>,
}

impl TaskLog {
    pub(super) fn begin_thread(&mut self) {
        self.open.clear();
        self.behind.clear();
    }

    /// Takes the end of a poll. `matters` says that a frame of interest touches it.
    pub(super) fn exit(&mut self, thread: &Thread, call: &Call, poll: Poll, matters: bool) {
        while self.open.pop_if(|(depth, _)| *depth > call.depth as usize).is_some() {}
        if matters {
            self.see(thread, poll.task, call.function, (call.start, call.end), false);
        }
    }

    /// Takes an event inside `depth` open calls. Of the events of frames, only those of one name must be given.
    pub(super) fn event(
        &mut self,
        thread: &Thread,
        depth: usize,
        time: u64,
        event: &Event<'_>,
        matters: bool,
    ) {
        let (recording, around) = (thread.recording, self.open.last().map(|&(_, task)| task));
        if let Event::Poll(poll) = *event {
            self.open.push((depth, poll.task));
        }
        if !matters || self.is_full {
            return self.behind.clear();
        }
        match (*event, around) {
            (Event::Poll(Poll { task, first: true }), Some(parent)) => {
                self.children.push(((recording, parent), time, task));
            }
            (Event::Poll(Poll { task, first: true }), None) => self.follow(recording, Link::Task(task)),
            (Event::Poll(_), None) => self.behind.clear(),
            (Event::TaskEnd { task, function, .. }, _) => {
                self.see(thread, task, function, (time, time), true);
                if self.open.first().is_none_or(|&(_, outermost)| outermost == task) {
                    self.behind.push(Link::Task(task));
                }
            }
            (Event::FrameBegin { id, .. } | Event::FrameEnd { id, .. }, Some(holder)) => {
                self.holders.entry((recording, id)).or_default().push(holder);
                self.is_full |= self.holders.len() > MAX_POLLS / 2;
            }
            (Event::FrameBegin { id, .. }, None) => {
                self.behind.clear();
                self.behind.push(Link::Frame(id));
            }
            (Event::FrameEnd { id, .. }, None) => {
                self.behind.retain(|link| matches!(link, Link::Task(_)));
                self.follow(recording, Link::Frame(id));
            }
            (Event::Gap { from, to, .. }, _) => {
                self.losses.push((recording, Window { since: from, until: to }))
            }
            (Event::Damage, _) => self.losses.push((recording, Window { since: time, until: time })),
            _ => {}
        }
    }

    fn see(
        &mut self,
        thread: &Thread,
        task: u64,
        function: FunctionId,
        (start, end): Interval,
        is_end: bool,
    ) {
        self.is_full |= self.seen.len() == MAX_POLLS;
        if !self.is_full {
            self.seen.push(Seen {
                task: (thread.recording, task),
                start,
                end,
                function,
                thread: thread.id,
                is_end,
            });
        }
    }

    fn follow(&mut self, recording: u32, next: Link) {
        self.next.extend(self.behind.drain(..).map(|link| ((recording, link), next)));
    }

    /// One log of those that were shown different threads, ready for [`Self::awaited`].
    pub(super) fn merged(logs: impl Iterator<Item = Self>) -> Self {
        let merge = |mut log: Self, other: Self| {
            log.seen.extend(other.seen);
            log.children.extend(other.children);
            log.next.extend(other.next);
            for (frame, tasks) in other.holders {
                log.holders.entry(frame).or_default().extend(tasks);
            }
            log.losses.extend(other.losses);
            log.is_full |= other.is_full;
            log
        };
        let mut log = logs.reduce(merge).unwrap_or_default();
        log.seen.sort_unstable();
        log.children.sort_unstable();
        log
    }

    /// `None` if the trace does not tell which tasks are the frame's, or may have lost polls of them.
    pub(super) fn awaited(&self, recording: u32, frame: &Frame) -> Option<Awaited> {
        let is_lost = |&(of, lost): &(u32, Window)| of == recording && lost.touches(frame.start, frame.end);
        if self.is_full || self.losses.iter().any(is_lost) {
            return None;
        }
        let polls = |task: u64| self.polls_of((recording, task), frame);
        let runs_on = |task: u64| frame.is_open && !polls(task).iter().any(|seen| seen.is_end);
        // A pending task has been waiting since its last poll.
        let busy = |task: u64| {
            let own = polls(task).iter().map(|poll| (poll.start.min(frame.end), poll.end.min(frame.end)));
            own.chain(runs_on(task).then_some((frame.end, frame.end)))
        };
        let life = |task: u64| Some((polls(task).first()?.start, busy(task).map(|(_, end)| end).max()?));
        let mut tasks = self.outermost(recording, frame.id?, frame.is_open)?;
        if frame.is_open && !tasks.last().is_some_and(|&task| runs_on(task)) {
            return None;
        }
        let outside =
            frame.duration.saturating_sub(covered(tasks.iter().filter_map(|&task| life(task)).collect()));

        let (mut suspended, mut has_moved) = (FxHashMap::<FunctionId, Vec<Interval>>::default(), false);
        // Only a wrong file has a task inside itself.
        let mut done = FxHashSet::default();
        while let Some(task) = tasks.pop() {
            let Some(first) = polls(task).first().filter(|_| done.insert(task)) else { continue };
            let children = self.children_of((recording, task), frame);
            let holes = holes(busy(task).chain(children.clone().filter_map(life)).collect());
            suspended.entry(first.function).or_default().extend(holes);
            has_moved |= polls(task).iter().any(|poll| poll.thread != frame.thread);
            tasks.extend(children);
        }
        // Tasks that are joined wait at the same time, so their times are not added up.
        let by_function = suspended.into_iter().map(|(function, holes)| (function, covered(holes))).collect();
        Some(Awaited { by_function, outside, has_moved })
    }

    /// The task that holds the guard `id`, or the chain from its beginning to its end.
    fn outermost(&self, recording: u32, id: u64, is_open: bool) -> Option<Vec<u64>> {
        if let Some(holders) = self.holders.get(&(recording, id)) {
            let is_held = is_open || matches!(holders[..], [begin, end] if begin == end);
            return is_held.then(|| vec![holders[0]]);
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
    fn polls_of(&self, task: TaskKey, frame: &Frame) -> &[Seen] {
        let until = |time: u64| self.seen.partition_point(|seen| (seen.task, seen.start) <= (task, time));
        let first = self.seen.partition_point(|seen| seen.task < task);
        &self.seen[first.max(until(frame.start).saturating_sub(1))..until(frame.end)]
    }

    fn children_of(&self, task: TaskKey, frame: &Frame) -> impl Iterator<Item = u64> + Clone {
        let first = self.children.partition_point(|&(parent, time, _)| (parent, time) < (task, frame.start));
        let end = self.children.partition_point(|&(parent, time, _)| (parent, time) <= (task, frame.end));
        self.children[first..end].iter().map(|&(.., child)| child)
    }
}

/// The stretches between `intervals` that none of them covers.
fn holes(mut intervals: Vec<Interval>) -> Vec<Interval> {
    intervals.sort_unstable();
    let mut reached = intervals.first().map_or(0, |&(start, _)| start);
    let hole_before = |(start, end): Interval| {
        let hole = (reached < start).then_some((reached, start));
        reached = reached.max(end);
        hole
    };
    intervals.into_iter().filter_map(hole_before).collect()
}

/// The time that lies in any of `intervals`.
fn covered(intervals: Vec<Interval>) -> u64 {
    let start = intervals.iter().map(|&(start, _)| start).min().unwrap_or(0);
    let end = intervals.iter().map(|&(_, end)| end).max().unwrap_or(0);
    holes(intervals).iter().fold(end - start, |time, (from, to)| time - (to - from))
}
