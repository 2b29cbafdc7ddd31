//! From one item to another: the next of its name, the slowest, the next poll of its task, its caller.

use std::cmp::Reverse;

use serde::Deserialize;

use super::group::{ItemGroup, ItemId};
use super::lane::LaneKey;
use super::segment::{Segment, SegmentKey};
use super::segment_items::SegmentItems;
use super::{NO_SUCH_ITEM, QueryError, Timeline};
use crate::trace::{FunctionId, Selection, ThreadId, Window};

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

/// The items that a step moves among.
enum Series {
    Calls(FunctionId),
    /// The text is given if its label does not tell it.
    Marks(u32, Option<String>),
    Frames(LaneKey),
    Polls {
        recording: u32,
        task: u64,
    },
}

impl Series {
    fn key(&self) -> SegmentKey {
        match *self {
            Self::Calls(function) => SegmentKey::Function(function),
            Self::Marks(label, _) => SegmentKey::Mark(label),
            Self::Frames(lane) => SegmentKey::Frames(lane),
            Self::Polls { task, .. } => SegmentKey::Task(task),
        }
    }

    fn among<'a>(&'a self, items: &'a SegmentItems) -> impl Iterator<Item = &'a ItemGroup> {
        let polls =
            items.polls.iter().filter(move |(id, _)| matches!(self, Self::Polls { task, .. } if task == id));
        let others = items.items().filter(move |&(lane, span)| match (self, lane) {
            (Self::Calls(function), LaneKey::Calls { .. }) => span.label == function.0,
            (Self::Marks(label, text), LaneKey::Marks(_)) => {
                span.label == *label && items.spilled.get(&span.id) == text.as_ref()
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
        let items = reader.read(id.segment)?;
        let (lane, &span) = items.items().find(|(_, span)| span.id == id).ok_or(NO_SUCH_ITEM)?;
        let series = match (step, lane) {
            (Step::Caller, LaneKey::Calls { thread, depth }) => return self.caller(thread, depth, id),
            (Step::Caller, _) => return Err(QueryError::Invalid("only a call has a caller")),
            (Step::NextPoll | Step::PreviousPoll, _) => {
                let poll = items.polls.iter().find(|(_, poll)| poll.id == id);
                let (Some(&(task, _)), LaneKey::Calls { thread, .. }) = (poll, lane) else {
                    return Err(QueryError::Invalid("this is not a poll of a task"));
                };
                Series::Polls { recording: self.trace.thread(thread).recording, task }
            }
            (_, LaneKey::Calls { .. }) => Series::Calls(FunctionId(span.label)),
            (_, LaneKey::Marks(_)) => Series::Marks(span.label, items.spilled.get(&id).cloned()),
            (_, LaneKey::GuardedFrames { .. } | LaneKey::MarkedFrames { .. }) => Series::Frames(lane),
            _ => return Err(QueryError::Invalid("only calls, frames and marks can be stepped through")),
        };
        match (step, &series) {
            (Step::Slowest, &Series::Calls(function)) => {
                self.slowest_call(function, &Selection::all(&self.trace))
            }
            (Step::Slowest, Series::Frames(lane)) => Ok(self.spans[lane].total().map(|all| all.id)),
            (Step::Slowest, _) => Err(QueryError::Invalid("a mark has no duration")),
            (Step::Next | Step::NextPoll, _) => self.nearest(&series, Some(&span), |end, id| (end, id)),
            _ => self.nearest(&series, Some(&span), |end, id| Reverse((end, id))),
        }
    }

    /// The first mark with the text that [`Timeline::search`] gave this label for.
    pub fn first_mark(&self, label: u32) -> Result<Option<ItemId>, QueryError> {
        self.nearest(&Series::Marks(label, None), None, |end, id| (end, id))
    }

    /// The first of `series` after `from`, in the order that `order` makes of their ends and ids.
    fn nearest<Place: Ord + Copy>(
        &self,
        series: &Series,
        from: Option<&ItemGroup>,
        order: impl Fn(u64, ItemId) -> Place,
    ) -> Result<Option<ItemId>, QueryError> {
        let (after, key) = (from.map(|from| order(from.extent.end, from.id)), series.key());
        let threads = self.trace.threads().iter().filter(|thread| match *series {
            Series::Polls { recording, .. } => thread.recording == recording,
            Series::Calls(_) | Series::Marks(..) | Series::Frames(_) => true,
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
            self.check_cost(spent, "there is none nearby; `flightline dump` can search the whole trace")?;
            let found = series
                .among(reader.read(segment.number)?)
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
        // The call's own segment may reach that depth only before the call, so the next one is tried too.
        for segment in later.filter(|segment| segment.shallowest <= depth).take(2) {
            let row = reader.read(segment.number)?.spans(LaneKey::Calls { thread, depth });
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
        const UNKNOWN: QueryError = QueryError::Invalid("the trace has no such function");
        let totals = self.functions.get(function.index()).ok_or(UNKNOWN)?;
        let Some(slowest) = totals.slowest else { return Ok(None) };
        let &Selection { ref threads, window } = selection;
        let thread = self.segment(slowest.id.segment).ok_or(NO_SUCH_ITEM)?.cursor.thread;
        if slowest.extent.touches(window) && threads.contains(&thread) {
            return Ok(Some(slowest.id));
        }

        let (series, mut found, mut segments) = (Series::Calls(function), Vec::new(), Vec::new());
        for &thread in threads {
            let own = self.segments_of(thread).iter();
            segments
                .extend(own.filter(|it| window.touches(it.ends.since, it.ends.until)).map(|it| it.number));
            // Calls that outlast the window belong to later segments.
            let end = Window { since: window.until, ..window };
            self.rows_of(thread)
                .for_each(|row| row.visit(end, |_| false, |leaf| segments.push(leaf.id.segment)));
        }
        segments.sort_unstable();
        segments.dedup();
        let segments = segments.iter().filter_map(|&number| self.segment(number));
        let segments: Vec<_> = segments.filter(|segment| segment.may_hold(series.key())).collect();
        let cost = segments.iter().map(|segment| segment.cost).sum();
        self.check_cost(cost, "this range is too long to search: select less")?;
        let mut reader = self.reader();
        for segment in segments {
            let calls = series.among(reader.read(segment.number)?).filter(|call| call.extent.touches(window));
            found.extend(calls.max_by_key(|call| call.rank()).copied());
        }
        Ok(found.iter().max_by_key(|call| call.rank()).map(|call| call.id))
    }

    /// Refuses a query that would read more records than its limit.
    pub(super) fn check_cost(&self, records: usize, why_not: &str) -> Result<(), QueryError> {
        if records > self.limits.records_per_query {
            return Err(QueryError::TooMuch(why_not.to_owned()));
        }
        Ok(())
    }
}
