//! All that is known of one item.

use serde::Serialize;

use super::group::{ItemGroup, ItemId};
use super::lane::{IntervalLane, LaneKey, shortened};
use super::segment::SegmentKey;
use super::segment_items::ItemVisitor;
use super::{NO_SUCH_ITEM, QueryError, SegmentReader, Timeline};
use crate::model::off_cpu::{OffCpuClock, OffCpuTime, TimeSplit};
use crate::trace::{FunctionId, ThreadId};
use crate::util::histogram::{Bin, Histogram};
use crate::util::text::gap_cause;
use crate::util::value::value_text;
use crate::walk::{Allocated, Call, Detail, Entry, Event, IntervalKind};

const MAX_CALLERS: usize = 64;
pub(super) const MAX_VALUES: usize = 200;
/// A long call may have properties in any number of segments.
const MAX_SEGMENTS: usize = 128;
const MAX_MARK_CHARS: usize = 10_000;

const BINS: u32 = 36;

pub(super) type TextPairs = Vec<(String, String)>;

/// A call, a task, a frame, a mark or an interval.
#[derive(Debug, Serialize)]
pub struct Item {
    id: ItemId,
    pub(super) thread: u32,
    pub(super) name: String,
    pub(super) start: u64,
    pub(super) end: u64,
    /// A clipped frame's is exact, and may be more than the trace holds of it.
    pub(super) duration: u64,
    clipped: bool,
    open: bool,
    abandoned: bool,
    #[serde(flatten)]
    pub(super) details: Details,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub(super) enum Details {
    Call(Box<CallDetails>),
    Task { row: u32, partial: bool, source: Option<String>, distribution: Distribution },
    Frame { series: usize, distribution: Distribution },
    Mark,
    Interval { facts: TextPairs },
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallDetails {
    pub(super) depth: u32,
    partial: bool,
    source: Option<String>,
    site: Option<String>,
    partial_callees: Option<String>,
    #[serde(rename = "self")]
    pub(super) self_time: Option<u64>,
    pub(super) off_cpu: Option<TimeSplit>,
    allocated: Option<Allocated>,
    pub(super) arguments: TextPairs,
    pub(super) properties: TextPairs,
    more_properties: bool,
    pub(super) stack: Vec<String>,
    poll: bool,
    distribution: Distribution,
}

/// A histogram as the page draws it.
#[derive(Debug, Serialize)]
pub(super) struct Distribution {
    count: u64,
    p50: u64,
    p99: u64,
    max: u64,
    bins: Vec<Bin>,
}

impl Distribution {
    pub(super) fn of(durations: &Histogram) -> Self {
        let [p50, p99] = [50, 99].map(|percent| durations.percentile(percent));
        Self { count: durations.count(), p50, p99, max: durations.max(), bins: durations.bins(BINS) }
    }
}

impl Timeline {
    /// The item with this id.
    pub fn item(&self, id: ItemId) -> Result<Item, QueryError> {
        let open_calls =
            self.segment(id.segment).into_iter().flat_map(|it| it.cursor.open_calls(&self.trace));
        let stack = open_calls.map(|entry| entry.function).collect();
        let (mut reader, mut finder) = (self.reader(), StackFinder { id, stack, call: None });
        let (lane, span, thread) = self.locate(&mut reader, id, &mut finder)?;
        let name = match reader.items.spilled.get(&id) {
            Some(text) => text.as_str().into(),
            None => self.item_name(lane, span.label).unwrap_or_default(),
        };
        let interval = reader.items.intervals.iter().find(|it| it.0 == id).map(|it| it.1);
        let details = if let Some(call) = finder.call {
            Details::Call(Box::new(self.call_details(&mut reader, thread, id, &call, &finder.stack)?))
        } else if let Some(kind) = interval {
            Details::Interval { facts: facts_of(kind) }
        } else if let LaneKey::Tasks { row, .. } = lane {
            let function = FunctionId(span.label);
            let distribution = Distribution::of(&self.tasks.functions[&function].walls);
            let (partial, source) = (self.trace.function(function).partial, self.source_of(function));
            Details::Task { row, partial, source, distribution }
        } else if lane == LaneKey::Marks(thread) {
            Details::Mark
        } else {
            let series = self.frames.iter().position(|it| it.key == lane.series()).ok_or(NO_SUCH_ITEM)?;
            Details::Frame { series, distribution: Distribution::of(&self.frames[series].stats.durations) }
        };
        let has = |flag: u8| span.flags & flag != 0;
        let mut name = shortened(&name, if lane.holds_functions() { usize::MAX } else { MAX_MARK_CHARS });
        if has(ItemGroup::CUT) && !name.ends_with('…') {
            name.push('…');
        }
        Ok(Item {
            id,
            thread: thread.0,
            name,
            start: span.extent.start,
            end: span.extent.end,
            duration: span.longest,
            clipped: has(ItemGroup::CLIPPED),
            open: has(ItemGroup::OPEN),
            abandoned: has(ItemGroup::ABANDONED),
            details,
        })
    }

    fn source_of(&self, function: FunctionId) -> Option<String> {
        let function = self.trace.function(function);
        function.file.as_ref().map(|file| function.line.map_or(file.clone(), |line| format!("{file}:{line}")))
    }

    fn call_details(
        &self,
        reader: &mut SegmentReader<'_>,
        thread: ThreadId,
        id: ItemId,
        call: &Call,
        stack: &[FunctionId],
    ) -> Result<CallDetails, QueryError> {
        let function = self.trace.function(call.function);
        let DetailCollector { arguments, properties, more, off_cpu, .. } =
            self.details(reader, thread, id, call)?;
        let has_off_cpu = call.is_whole() && self.trace.recording_of(thread).has_off_cpu;
        let callers = stack.iter().rev().take(MAX_CALLERS);
        Ok(CallDetails {
            depth: call.depth,
            partial: function.partial,
            source: self.source_of(call.function),
            partial_callees: self.hidden_time.by_caller.get(&call.function).cloned(),
            site: call.site.map(|site| self.trace.site(site).to_string()),
            self_time: call.is_whole().then_some(call.self_time),
            off_cpu: has_off_cpu.then(|| off_cpu.split(call.duration)),
            allocated: (call.is_whole() && self.trace.recording_of(thread).has_allocations)
                .then_some(call.allocated),
            arguments,
            properties,
            more_properties: more,
            stack: callers.map(|&id| self.trace.function(id).name.clone()).collect(),
            poll: call.poll.is_some(),
            distribution: Distribution::of(&self.functions[call.function.index()].durations),
        })
    }

    /// Reads the segments in which the call begins and ends, and those between that have details of it.
    fn details(
        &self,
        reader: &mut SegmentReader<'_>,
        thread: ThreadId,
        id: ItemId,
        call: &Call,
    ) -> Result<DetailCollector, QueryError> {
        let depth = call.depth;
        let segments = self.segments_of(thread);
        let earlier = &segments[..segments.partition_point(|segment| segment.number < id.segment)];
        let earliest = earlier.iter().rposition(|segment| segment.shallowest <= depth).unwrap_or(0);
        let mut with_details = (earlier[earliest..].iter().enumerate())
            .filter(|&(index, segment)| index == 0 || segment.may_hold(SegmentKey::Detail(depth)))
            .map(|(_, segment)| segment);
        let mut details = DetailCollector { id, depth, ..DetailCollector::default() };
        for segment in with_details.by_ref().take(MAX_SEGMENTS).chain(self.segment(id.segment)) {
            (details.open, details.off_clock) = (segment.cursor.depth() as u32, segment.carried.off_clock);
            reader.read_with(segment.number, &mut details)?;
        }
        details.more |= with_details.next().is_some() && details.began_in != id.segment;
        Ok(details)
    }
}

fn facts_of(kind: IntervalKind) -> TextPairs {
    let cause = match kind {
        IntervalKind::Gap { cause, .. } => Some(gap_cause(cause)),
        IntervalKind::Damage
        | IntervalKind::Uncovered { .. }
        | IntervalKind::Stall
        | IntervalKind::OffCpu(_) => IntervalLane::of(kind).texts().1,
    };
    let mut facts = Vec::from_iter(cause.map(|cause| ("Cause".to_owned(), cause.to_owned())));
    match kind.dropped() {
        None => {}
        Some((0, 0)) => facts.push(("Missing".to_owned(), "an unknown amount".to_owned())),
        Some((calls, events)) => {
            facts.push(("Calls missing".to_owned(), calls.to_string()));
            facts.push(("Other events missing".to_owned(), events.to_string()));
        }
    }
    facts
}

/// Finds the call with `id` and its callers, which the lanes do not keep.
struct StackFinder {
    id: ItemId,
    /// The open calls; once `call` is found, its callers.
    stack: Vec<FunctionId>,
    call: Option<Call>,
}

impl ItemVisitor for StackFinder {
    fn enter(&mut self, _: ItemId, entry: &Entry) {
        if self.call.is_none() {
            self.stack.push(entry.function);
        }
    }

    fn exit(&mut self, id: ItemId, call: &Call) {
        if self.call.is_none() {
            self.stack.pop();
            self.call = (id == self.id).then_some(*call);
        }
    }
}

/// Collects the details of the call with `id`. A call gets its id only at its end, so this collects those of every
/// call at `depth`, and starts again with each until that one has ended.
#[derive(Default)]
struct DetailCollector {
    id: ItemId,
    depth: u32,
    open: u32,
    began_in: u32,
    ended: bool,
    arguments: TextPairs,
    properties: TextPairs,
    more: bool,
    off_clock: OffCpuClock,
    /// The clock's reading at the entry and, once the call has ended, its time off the CPU.
    off_cpu: OffCpuTime,
}

impl ItemVisitor for DetailCollector {
    fn enter(&mut self, next: ItemId, entry: &Entry) {
        if entry.depth == self.depth && !self.ended {
            let Self { id, depth, off_clock, .. } = *self;
            let (began_in, off_cpu) = (next.segment, off_clock.at(entry.time));
            *self = Self { id, depth, began_in, off_clock, off_cpu, ..Self::default() };
        }
        self.open = entry.depth + 1;
    }

    fn exit(&mut self, id: ItemId, call: &Call) {
        self.open = call.depth;
        if id == self.id {
            (self.ended, self.off_cpu) =
                (true, self.off_clock.at(call.end).since(self.off_cpu, call.duration));
        }
    }

    fn event(&mut self, _: u64, event: &Event<'_>) {
        let (list, name, value) = match *event {
            Event::Interval(interval) => return self.off_clock.add(interval),
            _ if self.ended || self.open != self.depth + 1 => return,
            Event::Detail(Detail::Argument { name, value }) => (&mut self.arguments, name, value),
            Event::Detail(Detail::Property { name, value }) => (&mut self.properties, name, value),
            Event::Detail(Detail::Caller(_) | Detail::Poll(_))
            | Event::Mark { .. }
            | Event::Data(_)
            | Event::FrameBegin { .. }
            | Event::FrameEnd { .. }
            | Event::TaskEnd { .. }
            | Event::OrphanExit { .. } => return,
        };
        self.more |= list.len() == MAX_VALUES;
        if list.len() < MAX_VALUES {
            list.push((name.to_owned(), value_text(value)));
        }
    }
}
