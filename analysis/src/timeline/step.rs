//! From one item to another: the next of its name, the slowest, the next poll of its task, its caller.

use std::cmp::Reverse;

use serde::Deserialize;

use super::group::{ItemGroup, ItemId};
use super::lane::LaneKey;
use super::segment::{Segment, SegmentKey};
use super::segment_items::SegmentItems;
use super::task_details::TaskLead;
use super::{NO_SUCH_ITEM, QueryError, SegmentReader, Timeline};
use crate::trace::{FunctionId, Selection, ThreadId, Window};

/// Where to go from an item.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// To the item of the same name that ends next, on any selected thread.
    Next,
    /// The other way.
    Previous,
    /// To the longest item of the same name. Of an asynchronous function, that is a task.
    Slowest,
    /// To the next poll of the same task.
    NextPoll,
    /// The other way.
    PreviousPoll,
    /// To the first poll of the same task.
    FirstPoll,
    /// From a poll to its task.
    Task,
    /// To the call around it.
    Caller,
}

/// An item's end and its id, by which steps are ordered.
type Position = (u64, ItemId);

/// The items that a step moves among.
enum Series {
    Calls(FunctionId),
    /// The text is given if its label does not tell it.
    Marks(u32, Option<String>),
    Frames(LaneKey),
    Polls(u64),
}

impl Series {
    fn key(&self) -> SegmentKey {
        match *self {
            Self::Calls(function) => SegmentKey::Function(function),
            Self::Marks(label, _) => SegmentKey::Mark(label),
            Self::Frames(lane) => SegmentKey::Frames(lane),
            Self::Polls(task) => SegmentKey::Task(task),
        }
    }

    fn among<'a>(&'a self, items: &'a SegmentItems) -> impl Iterator<Item = &'a ItemGroup> {
        let polls = items.polls.iter().filter(move |(id, _)| matches!(self, Self::Polls(task) if task == id));
        let others = items.items().filter(move |&(lane, span)| match (self, lane) {
            (Self::Calls(function), LaneKey::Calls { .. }) => span.label == function.0,
            (Self::Marks(label, text), LaneKey::Marks(_)) => {
                span.label == *label && items.spilled.get(&span.id) == text.as_ref()
            }
            (Self::Frames(frames), _) => lane.series() == *frames,
            _ => false,
        });
        polls.map(|(_, span)| span).chain(others.map(|(_, span)| span))
    }
}

impl Timeline {
    /// The item that `step` leads to from `id`, if there is one. Steps by name keep to the threads of `selection`.
    pub fn step(&self, id: ItemId, step: Step, selection: &Selection) -> Result<Option<ItemId>, QueryError> {
        let mut reader = self.reader();
        let (lane, span, _) = self.locate(&mut reader, id, &mut ())?;
        let (from, function) = (Some((span.extent.end, id)), FunctionId(span.label));
        match (step, lane) {
            (Step::Caller, LaneKey::Calls { thread, depth }) => self.caller(thread, depth, id),
            (Step::Caller, _) => Err(QueryError::Invalid("only a call has a caller")),
            (Step::NextPoll | Step::PreviousPoll | Step::FirstPoll | Step::Task, _) => {
                self.step_in_task(&mut reader, (span.extent.end, id), step)
            }
            (Step::Slowest, _) if lane.holds_functions() => self.slowest_call(function, selection),
            (Step::Next | Step::Previous, LaneKey::Tasks { .. }) => {
                let tasks = self.tasks.of(function, selection).map(|task| Some((task.extent.end, task.id)));
                let found = match step == Step::Next {
                    true => tasks.filter(|&task| task > from).min(),
                    false => tasks.filter(|&task| task < from).max(),
                };
                Ok(found.flatten().map(|(_, id)| id))
            }
            (Step::Slowest, LaneKey::GuardedFrames { .. } | LaneKey::MarkedFrames { .. }) => {
                self.slowest_of(&Series::Frames(lane.series()), self.slowest_frame(lane), selection)
            }
            (Step::Slowest, _) => Err(QueryError::Invalid("only calls, tasks and frames have a slowest")),
            (Step::Next | Step::Previous, _) => {
                let series = match lane {
                    LaneKey::Calls { .. } => Series::Calls(function),
                    LaneKey::Marks(_) => Series::Marks(span.label, reader.items.spilled.get(&id).cloned()),
                    LaneKey::GuardedFrames { .. } | LaneKey::MarkedFrames { .. } => {
                        Series::Frames(lane.series())
                    }
                    LaneKey::Tasks { .. }
                    | LaneKey::Intervals(..)
                    | LaneKey::Counter { .. }
                    | LaneKey::PerfCounter(..) => {
                        return Err(QueryError::Invalid(
                            "only calls, tasks, frames and marks can be stepped through",
                        ));
                    }
                };
                match step == Step::Next {
                    true => self.nearest(&series, selection, from, |end, id| (end, id)),
                    false => self.nearest(&series, selection, from, |end, id| Reverse((end, id))),
                }
            }
        }
    }

    /// A task is followed to whichever thread polls it.
    fn step_in_task(
        &self,
        reader: &mut SegmentReader<'_>,
        from: Position,
        step: Step,
    ) -> Result<Option<ItemId>, QueryError> {
        let TaskLead { key: (recording, task), span, window, .. } = self.task_lead(reader, from.1)?;
        let mut selection = Selection { window, ..Selection::all(&self.trace) };
        selection.threads.retain(|&thread| self.trace.thread(thread).recording == recording);
        let (polls, from) = (Series::Polls(task), Some(from).filter(|(_, id)| id.segment != ItemId::TASKS));
        match step {
            Step::Task => Ok(span.map(|span| span.id)),
            Step::PreviousPoll => self.nearest(&polls, &selection, from, |end, id| Reverse((end, id))),
            Step::NextPoll => self.nearest(&polls, &selection, from, |end, id| (end, id)),
            Step::FirstPoll | Step::Next | Step::Previous | Step::Slowest | Step::Caller => {
                self.nearest(&polls, &selection, None, |end, id| (end, id))
            }
        }
    }

    /// The first mark in `selection` with the text that [`Timeline::search`] gave this label for.
    pub fn first_mark(&self, label: u32, selection: &Selection) -> Result<Option<ItemId>, QueryError> {
        self.nearest(&Series::Marks(label, None), selection, None, |end, id| (end, id))
    }

    /// The first of `series` after `from`, in the order that `order` makes of their ends and ids. The window only
    /// saves work.
    fn nearest<Place: Ord + Copy>(
        &self,
        series: &Series,
        selection: &Selection,
        from: Option<Position>,
        order: impl Fn(u64, ItemId) -> Place,
    ) -> Result<Option<ItemId>, QueryError> {
        let (after, key) = (from.map(|(end, id)| order(end, id)), series.key());
        let bounds = |&Segment { number: segment, ends, .. }: &Segment| {
            let first = order(ends.since, ItemId { segment, ordinal: 0 });
            let last = order(ends.until, ItemId { segment, ordinal: u32::MAX });
            (first.min(last), first.max(last))
        };
        let mut candidates: Vec<&Segment> =
            selection.threads.iter().flat_map(|&it| self.segments_of(it)).collect();
        candidates.retain(|segment| selection.window.touches(segment.ends.since, segment.ends.until));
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

    /// The longest whole call or task of `function`, or else any, that touches `selection`.
    pub fn slowest_call(
        &self,
        function: FunctionId,
        selection: &Selection,
    ) -> Result<Option<ItemId>, QueryError> {
        const UNKNOWN: QueryError = QueryError::Invalid("the trace has no such function");
        let totals = self.functions.get(function.index()).ok_or(UNKNOWN)?;
        if self.tasks.functions.contains_key(&function)
            && let Some(task) = self.tasks.of(function, selection).max_by_key(ItemGroup::rank)
        {
            return Ok(Some(task.id));
        }
        self.slowest_of(&Series::Calls(function), totals.slowest, selection)
    }

    /// The longest of `series` in `selection`, given the `slowest` of the whole trace.
    fn slowest_of(
        &self,
        series: &Series,
        slowest: Option<ItemGroup>,
        selection: &Selection,
    ) -> Result<Option<ItemId>, QueryError> {
        let Some(slowest) = slowest else { return Ok(None) };
        let &Selection { ref threads, window } = selection;
        let thread = self.segment(slowest.id.segment).ok_or(NO_SUCH_ITEM)?.cursor.thread;
        if slowest.extent.touches(window) && selection.has_thread(thread) {
            return Ok(Some(slowest.id));
        }

        let rank = if matches!(series, Series::Frames(_)) { ItemGroup::length_rank } else { ItemGroup::rank };
        let (mut found, mut segments) = (Vec::new(), Vec::new());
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
        self.check_cost(cost, "there is too much to search: select less time or fewer threads")?;
        let mut reader = self.reader();
        for segment in segments {
            let calls = series.among(reader.read(segment.number)?).filter(|call| call.extent.touches(window));
            found.extend(calls.max_by_key(|call| rank(call)).copied());
        }
        Ok(found.into_iter().max_by_key(rank).map(|call| call.id))
    }

    /// Refuses a query that would read more records than its limit.
    pub(super) fn check_cost(&self, records: usize, why_not: &str) -> Result<(), QueryError> {
        if records > self.limits.records_per_query {
            return Err(QueryError::TooMuch(why_not.to_owned()));
        }
        Ok(())
    }
}
