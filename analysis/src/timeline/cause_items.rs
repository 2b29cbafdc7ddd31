//! Finds what each cause of a frame leads to: the frame's own task or call, not another's that ran meanwhile.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;

use super::group::ItemId;
use super::lane::LaneKey;
use super::{QueryError, Timeline};
use crate::model::frames::Frame;
use crate::trace::{FunctionId, Thread, ThreadId, Window};
use crate::walk::{Call, Detail, Entry, Event, Visitor, Walker};

/// A cause to find an item for.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub(super) function: FunctionId,
    /// The thread that it ran on, if that was only meanwhile.
    pub(super) elsewhere: Option<ThreadId>,
}

/// A call that a cause could lead to. The greatest is the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    is_in_own_task: bool,
    is_on_blamed_thread: bool,
    /// It is the frame's for a cause of the frame's own, and otherwise it is not.
    has_right_owner: bool,
    is_in_own_process: bool,
    time_in_frame: u64,
    start: u64,
    thread: ThreadId,
    depth: u32,
}

impl Timeline {
    /// The item for each of `wanted`. `outermost` are the frame's tasks, without those inside them.
    pub(super) fn cause_items(
        &self,
        frame: &Frame,
        outermost: &[u64],
        wanted: &[Wanted],
        cancelled: &AtomicBool,
    ) -> Result<Vec<Option<ItemId>>, QueryError> {
        let (recording, window) =
            (self.trace.thread(frame.thread).recording, Window { since: frame.start, until: frame.end });
        let (mut walker, mut best) = (Walker::new(&self.trace), vec![None; wanted.len()]);
        let (outermost, mut own_tasks) = (BTreeSet::from_iter(outermost.iter().copied()), BTreeSet::new());
        for thread in self.trace.threads() {
            let is_in_own_process = thread.recording == recording;
            let mut finder = CallFinder {
                frame,
                outermost: &outermost,
                own_tasks: &mut own_tasks,
                wanted,
                thread,
                is_in_own_process,
                depth: 0,
                polls: Vec::new(),
                best: &mut best,
            };
            self.replay(&mut walker, thread.id, window, cancelled, &mut finder)?;
        }
        let tasks: Vec<_> = own_tasks.iter().filter_map(|&task| self.tasks.find((recording, task))).collect();
        let item = |(wanted, call): (&Wanted, Option<Candidate>)| {
            let own =
                tasks.iter().filter(|task| task.label == wanted.function.0 && wanted.elsewhere.is_none());
            match (own.max_by_key(|task| time_in(frame, task.extent.start, task.extent.end)), call) {
                (Some(task), _) => Ok(Some(task.id)),
                (None, Some(call)) => self.id_of(wanted.function, call.thread, call.depth, call.start),
                (None, None) => Ok(None),
            }
        };
        wanted.iter().zip(best).map(item).collect()
    }

    /// A call gets its id where it ends, which may be long after the frame.
    pub(super) fn id_of(
        &self,
        function: FunctionId,
        thread: ThreadId,
        depth: u32,
        start: u64,
    ) -> Result<Option<ItemId>, QueryError> {
        let (key, mut segments) = (LaneKey::Calls { thread, depth }, Vec::new());
        let Some(row) = self.spans.get(&key) else { return Ok(None) };
        row.visit(Window { since: start, until: start }, |_| false, |it| segments.push(it.id.segment));
        segments.dedup();
        let (mut reader, mut found) = (self.reader(), Vec::new());
        for segment in segments {
            let row = reader.read(segment)?.spans(key).iter();
            found.extend(row.filter(|span| (span.extent.start, span.label) == (start, function.0)).copied());
        }
        Ok(found.iter().max_by_key(|span| span.longest).map(|span| span.id))
    }
}

fn time_in(frame: &Frame, start: u64, end: u64) -> u64 {
    end.min(frame.end).saturating_sub(start.max(frame.start))
}

/// Looks through one thread.
struct CallFinder<'a> {
    frame: &'a Frame,
    outermost: &'a BTreeSet<u64>,
    /// Those, and the tasks that were polled inside them.
    own_tasks: &'a mut BTreeSet<u64>,
    wanted: &'a [Wanted],
    thread: &'a Thread,
    is_in_own_process: bool,
    /// Of the call that was entered last.
    depth: u32,
    /// The depth of each open poll, and whether it is of the frame's tasks or lies in a poll that is.
    polls: Vec<(u32, bool)>,
    best: &'a mut [Option<Candidate>],
}

impl Visitor for CallFinder<'_> {
    fn enter(&mut self, entry: &Entry) {
        self.depth = entry.depth;
    }

    fn exit(&mut self, call: &Call) {
        let (time_in_frame, around) = (time_in(self.frame, call.start, call.end), self.polls.last().copied());
        while self.polls.pop_if(|(depth, _)| *depth >= call.depth).is_some() {}
        let is_in_own_task = around.is_some_and(|(_, is_own)| is_own);
        let has_whole_thread = around.is_none() || self.frame.id.is_none();
        let is_own = is_in_own_task || (has_whole_thread && self.thread.id == self.frame.thread);
        for (wanted, best) in self.wanted.iter().zip(&mut *self.best) {
            if wanted.function == call.function && time_in_frame > 0 {
                *best = (*best).max(Some(Candidate {
                    is_in_own_task: is_in_own_task && wanted.elsewhere.is_none(),
                    is_on_blamed_thread: self.thread.id == wanted.elsewhere.unwrap_or(self.frame.thread),
                    has_right_owner: is_own == wanted.elsewhere.is_none(),
                    is_in_own_process: self.is_in_own_process,
                    time_in_frame,
                    start: call.start,
                    thread: self.thread.id,
                    depth: call.depth,
                }));
            }
        }
    }

    fn event(&mut self, _: u64, event: &Event<'_>) {
        if let Event::Detail(Detail::Poll(poll)) = event {
            let is_own = self.polls.last().is_some_and(|&(_, is_own)| is_own)
                || (self.is_in_own_process && self.outermost.contains(&poll.task));
            self.own_tasks.extend(is_own.then_some(poll.task));
            self.polls.push((self.depth, is_own));
        }
    }
}
