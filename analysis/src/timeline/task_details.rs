//! A task as `flightline slowest` describes it, from the segments that hold its polls.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use flightline_format::event::TaskOutcome;
use serde::Serialize;

use super::group::{ItemGroup, ItemId};
use super::item::{MAX_VALUES, TextPairs};
use super::segment::SegmentKey;
use super::segment_items::ItemVisitor;
use super::tasks::wall_time;
use super::{NO_SUCH_ITEM, QueryError, SegmentReader, Timeline};
use crate::model::samples::{Sampled, SampledStacks};
use crate::model::tasks::{Task, TaskKey, TaskStep, polling_threads};
use crate::trace::{Coverage, Thread, Window};
use crate::util::value::value_text;
use crate::walk::{Allocated, Call, Data, Detail, Entry, Event};

/// All that is known of a task.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskDetails {
    /// As text, since it may pass 2^53.
    id: String,
    pub(super) wall: u64,
    /// Both of its ends are known, so `wall` is more than a lower bound.
    pub(super) whole: bool,
    /// Some of its polls may not be in the trace.
    clipped: bool,
    pub(super) busy: u64,
    pub(super) polls: u64,
    pub(super) outcome: &'static str,
    /// Which of the polls was asked about, counted from 1.
    pub(super) place: Option<u64>,
    #[serde(rename = "self")]
    self_time: Option<u64>,
    /// Of its self time, if all polls were read.
    sampled: Option<Sampled>,
    allocated: Option<Allocated>,
    pub(super) arguments: TextPairs,
    properties: TextPairs,
    more_values: bool,
}

/// A task, as far as is known before its polls are read.
pub(super) struct TaskLead {
    pub(super) key: TaskKey,
    /// The task as an item, if the index keeps it.
    pub(super) span: Option<ItemGroup>,
    /// All of its polls lie in this.
    pub(super) window: Window,
    /// The poll that led to it.
    poll: Option<ItemGroup>,
}

impl Timeline {
    /// The task that `id` is, or is a poll of.
    pub(super) fn task_lead(
        &self,
        reader: &mut SegmentReader<'_>,
        id: ItemId,
    ) -> Result<TaskLead, QueryError> {
        let (key, poll) = match self.tasks.get(id) {
            Some(task) => (task.key, None),
            None => {
                let thread = self.segment(id.segment).ok_or(NO_SUCH_ITEM)?.cursor.thread;
                let found = reader.read(id.segment)?.polls.iter().find(|(_, poll)| poll.id == id);
                let &(task, poll) = found.ok_or(QueryError::Invalid("this is not a poll of a task"))?;
                ((self.trace.thread(thread).recording, task), Some(poll))
            }
        };
        let span = self.tasks.find(key);
        let reach = if span.is_some() { 0 } else { self.tasks.longest_left_out };
        let known = span.or(poll).ok_or(NO_SUCH_ITEM)?.extent;
        let window =
            Window { since: known.start.saturating_sub(reach), until: known.end.saturating_add(reach) };
        Ok(TaskLead { key, span, window, poll })
    }

    /// Describes the task that `id` is, or is a poll of.
    pub fn task(&self, id: ItemId, cancelled: &AtomicBool) -> Result<TaskDetails, QueryError> {
        let mut reader = self.reader();
        let lead = self.task_lead(&mut reader, id)?;
        let kept = lead.span.and_then(|span| self.tasks.get(span.id));
        let mut threads: Vec<_> = polling_threads(&self.trace).map(|id| self.trace.thread(id)).collect();
        threads.retain(|thread| thread.recording == lead.key.0);
        // The first poll has the arguments, so its thread is read even if not all can be.
        threads.sort_by_key(|thread| kept.is_none_or(|task| task.thread != thread.id));
        let (mut found, mut spent) = (Polls::default(), 0);
        for thread in threads {
            let mut collector =
                PollCollector { lead: &lead, thread, depth: 0, open: Vec::new(), found: &mut found };
            for segment in self.segments_around(thread.id, lead.window) {
                // The flag publishes nothing but itself.
                if cancelled.load(Relaxed) {
                    return Err(QueryError::Cancelled);
                }
                let is_wanted = !collector.open.is_empty() || segment.may_hold(SegmentKey::Task(lead.key.1));
                if is_wanted && spent <= self.limits.records_per_query {
                    (spent, collector.depth) = (spent + segment.cost, segment.cursor.depth() as u32);
                    reader.read_with(segment.number, &mut collector)?;
                }
            }
        }

        let task = kept.copied().or_else(|| Task::of(&found.steps)).ok_or(NO_SUCH_ITEM)?;
        let has_all_polls = found.count == task.polls;
        let coverage = &Coverage::of_shared_work(&self.trace, |_| false)[lead.key.0 as usize];
        let may_lack_polls = !found.has_first || !coverage.holds(task.start, task.end);
        let clipped = lead.span.map_or(may_lack_polls, |span| span.flags & ItemGroup::CLIPPED != 0);
        let whole =
            lead.span.map_or(!clipped && !found.has_untimed && task.outcome.is_some(), |it| it.is_whole());
        let has_allocations = self.trace.recordings[lead.key.0 as usize].has_allocations;
        let [arguments, properties] =
            found.values.map(|list| list.into_iter().map(|(name, _, value)| (name, value)).collect());
        Ok(TaskDetails {
            id: lead.key.1.to_string(),
            wall: wall_time(&task),
            whole,
            clipped,
            busy: self.trace.ns(kept.map_or(found.ticks, |task| task.busy_ticks)),
            polls: task.polls,
            outcome: task.outcome.map_or("pending", TaskOutcome::name),
            place: lead.poll.filter(|_| has_all_polls).map(|_| found.earlier + 1),
            self_time: (whole && has_all_polls).then_some(found.self_time),
            sampled: found.sampled.read(&self.trace, Some(found.self_time)).filter(|_| has_all_polls),
            allocated: (whole && has_all_polls && has_allocations).then_some(found.allocated),
            arguments,
            properties,
            more_values: found.more_values || !has_all_polls,
        })
    }
}

/// What the polls of one task hold.
#[derive(Default)]
struct Polls {
    count: u64,
    /// Those before [`TaskLead::poll`].
    earlier: u64,
    ticks: u64,
    self_time: u64,
    sampled: SampledStacks,
    allocated: Allocated,
    has_first: bool,
    has_untimed: bool,
    /// Only of a task that the index does not keep.
    steps: Vec<TaskStep>,
    /// The arguments and the properties, each with the time and the text of its latest value.
    values: [Vec<(String, u64, String)>; 2],
    more_values: bool,
}

struct PollCollector<'a> {
    lead: &'a TaskLead,
    thread: &'a Thread,
    /// The number of open calls, now and inside each open poll of the task.
    depth: u32,
    open: Vec<u32>,
    found: &'a mut Polls,
}

impl PollCollector<'_> {
    fn add_step(&mut self, step: TaskStep) {
        self.found.steps.extend(self.lead.span.is_none().then_some(step));
    }
}

impl ItemVisitor for PollCollector<'_> {
    fn enter(&mut self, _: ItemId, entry: &Entry) {
        self.depth = entry.depth + 1;
    }

    fn exit(&mut self, id: ItemId, call: &Call) {
        self.depth = call.depth;
        while self.open.pop_if(|depth| *depth > call.depth).is_some() {}
        let Some(poll) = call.poll.filter(|poll| poll.task == self.lead.key.1) else { return };
        self.add_step(TaskStep::poll(self.thread, call, poll));
        let found = &mut *self.found;
        found.count += 1;
        found.earlier += u64::from(self.lead.poll.is_some_and(|it| (call.end, id) < (it.extent.end, it.id)));
        found.ticks = found.ticks.saturating_add(call.ticks);
        found.self_time = found.self_time.saturating_add(call.self_time);
        found.allocated.add(call.allocated);
        found.has_first |= poll.first && !call.clipped;
        found.has_untimed |= !call.is_whole();
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        let (list, name, value) = match *event {
            Event::Detail(Detail::Poll(poll)) if poll.task == self.lead.key.1 => {
                return self.open.push(self.depth);
            }
            Event::TaskEnd { task, function, outcome } if task == self.lead.key.1 => {
                return self.add_step(TaskStep::end(self.thread, time, task, function, outcome));
            }
            _ if self.open.last() != Some(&self.depth) => return,
            Event::Data(Data::Sample(sample)) => return self.found.sampled.add(&sample),
            Event::Detail(Detail::Argument { name, value }) => (&mut self.found.values[0], name, value),
            Event::Detail(Detail::Property { name, value }) => (&mut self.found.values[1], name, value),
            Event::Detail(Detail::Caller(_) | Detail::Poll(_))
            | Event::Mark { .. }
            | Event::Data(_)
            | Event::FrameBegin { .. }
            | Event::FrameEnd { .. }
            | Event::TaskEnd { .. }
            | Event::Interval(_)
            | Event::OrphanExit { .. } => return,
        };
        let entry = (name.to_owned(), time, value_text(value));
        match list.iter().position(|(known, ..)| known == name) {
            Some(at) if list[at].1 <= time => list[at] = entry,
            Some(_) => {}
            None if list.len() < MAX_VALUES => list.push(entry),
            None => self.found.more_values = true,
        }
    }
}
