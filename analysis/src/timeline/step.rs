//! From one item to another: the next of its name, the slowest, the next poll of its task, its caller.

use std::cmp::Reverse;

use serde::Deserialize;

use super::gather::Gatherer;
use super::lane::LaneKey;
use super::run::{ItemId, Span};
use super::segment::{Key, Segment};
use super::{NO_SUCH_ITEM, QueryError, Timeline};
use crate::{FunctionId, Selection, ThreadId, Window};

/// Where to go from an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// To the item of the same name that ends next, on any thread.
    Next,
    /// The other way.
    Previous,
    /// To the longest item of the same name.
    Slowest,
    /// To the next poll of the same task.
    NextPoll,
    /// The other way.
    PreviousPoll,
    /// To the call around it.
    Caller,
}

/// Items that belong together.
enum Kin {
    Calls(FunctionId),
    /// The text is given if its label does not tell it.
    Marks(u32, Option<String>),
    Frames(LaneKey),
    Polls {
        recording: u32,
        task: u64,
    },
}

impl Kin {
    fn key(&self) -> Key {
        match *self {
            Self::Calls(function) => Key::Function(function),
            Self::Marks(label, _) => Key::Mark(label),
            Self::Frames(lane) => Key::Frames(lane),
            Self::Polls { task, .. } => Key::Task(task),
        }
    }

    fn among<'a>(&'a self, gatherer: &'a Gatherer<'_>) -> impl Iterator<Item = &'a Span> {
        let polls = gatherer
            .polls
            .iter()
            .filter(move |(id, _)| matches!(self, Self::Polls { task, .. } if task == id));
        let others = gatherer.items().filter(move |&(lane, span)| match (self, lane) {
            (Self::Calls(function), LaneKey::Calls { .. }) => span.label == function.0,
            (Self::Marks(label, text), LaneKey::Marks(_)) => {
                span.label == *label && gatherer.spilled.get(&span.id) == text.as_ref()
            }
            (Self::Frames(frames), _) => lane == *frames,
            _ => false,
        });
        polls.map(|(_, span)| span).chain(others.map(|(_, span)| span))
    }
}

impl Timeline {
    /// The item that `step` leads to from `id`, if there is one.
    pub fn step(&self, id: ItemId, step: Step) -> Result<Option<ItemId>, QueryError> {
        let mut reader = self.reader();
        let gatherer = reader.gather(id.segment)?;
        let (lane, &span) = gatherer.items().find(|(_, span)| span.id == id).ok_or(NO_SUCH_ITEM)?;
        let kin = match (step, lane) {
            (Step::Caller, LaneKey::Calls { thread, depth }) => return self.caller(thread, depth, id),
            (Step::Caller, _) => return Err(QueryError::Invalid("only a call has a caller")),
            (Step::NextPoll | Step::PreviousPoll, _) => {
                let poll = gatherer.polls.iter().find(|(_, poll)| poll.id == id);
                let (Some(&(task, _)), LaneKey::Calls { thread, .. }) = (poll, lane) else {
                    return Err(QueryError::Invalid("this is not a poll of a task"));
                };
                Kin::Polls { recording: self.trace.thread(thread).recording, task }
            }
            (_, LaneKey::Calls { .. }) => Kin::Calls(FunctionId(span.label)),
            (_, LaneKey::Marks(_)) => Kin::Marks(span.label, gatherer.spilled.get(&id).cloned()),
            (_, LaneKey::GuardedFrames { .. } | LaneKey::MarkedFrames { .. }) => Kin::Frames(lane),
            _ => return Err(QueryError::Invalid("only calls, frames and marks can be stepped through")),
        };
        match (step, &kin) {
            (Step::Slowest, &Kin::Calls(function)) => {
                self.slowest_call(function, &Selection::all(&self.trace))
            }
            (Step::Slowest, Kin::Frames(lane)) => Ok(self.spans[lane].total().map(|all| all.id)),
            (Step::Slowest, _) => Err(QueryError::Invalid("a mark has no duration")),
            (Step::Next | Step::NextPoll, _) => self.nearest(&kin, Some(&span), |end, id| (end, id)),
            _ => self.nearest(&kin, Some(&span), |end, id| Reverse((end, id))),
        }
    }

    /// The first mark with the text that [`Timeline::search`] gave this label for.
    pub fn first_mark(&self, label: u32) -> Result<Option<ItemId>, QueryError> {
        self.nearest(&Kin::Marks(label, None), None, |end, id| (end, id))
    }

    /// The first of `kin` after `from`, in the order that `order` makes of their ends and ids.
    fn nearest<Order: Ord + Copy>(
        &self,
        kin: &Kin,
        from: Option<&Span>,
        order: impl Fn(u64, ItemId) -> Order,
    ) -> Result<Option<ItemId>, QueryError> {
        let (after, key) = (from.map(|from| order(from.extent.end, from.id)), kin.key());
        let threads = self.trace.threads().iter().filter(|thread| match *kin {
            Kin::Polls { recording, .. } => thread.recording == recording,
            _ => true,
        });
        let bounds = |&Segment { number: segment, ends, .. }: &Segment| {
            let first = order(ends.since, ItemId { segment, ordinal: 0 });
            let last = order(ends.until, ItemId { segment, ordinal: u32::MAX });
            (first.min(last), first.max(last))
        };
        let mut candidates: Vec<&Segment> = threads.flat_map(|thread| self.segments_of(thread.id)).collect();
        candidates.retain(|segment| Some(bounds(segment).1) > after && segment.may_hold(key));
        candidates.sort_unstable_by_key(|segment| bounds(segment).0);

        let (mut reader, mut spent, mut best) = (self.reader(), 0, None);
        for segment in candidates {
            if best.is_some_and(|(best, _)| best < bounds(segment).0) {
                break;
            }
            spent += segment.cost;
            self.allow(spent, || {
                "there is none nearby; `flightline dump` can search the whole trace".to_owned()
            })?;
            let found = kin
                .among(reader.gather(segment.number)?)
                .map(|span| (order(span.extent.end, span.id), span.id));
            best = found.filter(|(place, _)| Some(*place) > after).chain(best).min();
        }
        Ok(best.map(|(_, id)| id))
    }

    /// The next call to end one row up.
    fn caller(&self, thread: ThreadId, depth: u32, id: ItemId) -> Result<Option<ItemId>, QueryError> {
        let Some(depth) = depth.checked_sub(1) else { return Ok(None) };
        let mut reader = self.reader();
        let later = self.segments_of(thread).iter().filter(|segment| segment.number >= id.segment);
        // Its own segment may be that shallow only before it.
        for segment in later.filter(|segment| segment.shallowest <= depth).take(2) {
            let row = reader.gather(segment.number)?.spans(LaneKey::Calls { thread, depth });
            if let Some(caller) = row.iter().find(|call| call.id > id) {
                return Ok(Some(caller.id));
            }
        }
        Ok(None)
    }

    /// The longest whole call of `function`, or else any, that touches `selection`.
    pub fn slowest_call(
        &self,
        function: FunctionId,
        selection: &Selection,
    ) -> Result<Option<ItemId>, QueryError> {
        let totals = self
            .functions
            .get(function.index())
            .ok_or(QueryError::Invalid("the trace has no such function"))?;
        let Some(slowest) = totals.slowest else { return Ok(None) };
        let &Selection { ref threads, window } = selection;
        let thread = self.segment(slowest.id.segment).ok_or(NO_SUCH_ITEM)?.cursor.thread();
        if slowest.extent.touches(window) && threads.contains(&thread) {
            return Ok(Some(slowest.id));
        }

        let (kin, mut found, mut segments) = (Kin::Calls(function), Vec::new(), Vec::new());
        for &thread in threads {
            segments.extend(
                self.segments_of(thread)
                    .iter()
                    .filter(|s| window.touches(s.ends.since, s.ends.until))
                    .map(|s| s.number),
            );
            // Calls that outlast the window belong to later segments.
            let end = Window { since: window.until, ..window };
            for forest in self.rows_of(thread) {
                forest.visit(end, |_| false, |leaf| segments.push(leaf.id.segment));
            }
        }
        segments.sort_unstable();
        segments.dedup();
        let segments: Vec<_> = segments
            .iter()
            .filter_map(|&number| self.segment(number))
            .filter(|s| s.may_hold(kin.key()))
            .collect();
        self.allow(segments.iter().map(|segment| segment.cost).sum(), || {
            "this range is too long to search: select less".to_owned()
        })?;
        let mut reader = self.reader();
        for segment in segments {
            let calls = kin.among(reader.gather(segment.number)?).filter(|call| call.extent.touches(window));
            found.extend(calls.max_by_key(|call| call.rank()).copied());
        }
        Ok(found.iter().max_by_key(|call| call.rank()).map(|call| call.id))
    }

    /// Refuses a question that would have more than its limit of records read.
    pub(super) fn allow(&self, records: usize, why_not: impl FnOnce() -> String) -> Result<(), QueryError> {
        if records > self.limits.records_per_question { Err(QueryError::TooMuch(why_not())) } else { Ok(()) }
    }
}
