//! Sorts the items of one segment into lanes. Building the index and reading a segment again both go through
//! here, which is why they agree on every item's id.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use flightline_format::event::PerfCounter;
use rustc_hash::FxHashMap;

use super::group::{Extent, ItemGroup, ItemId, SampleGroup};
use super::lane::{IntervalLane, LaneKey, Names};
use super::segment::{CarriedState, KeySet, SegmentKey};
use crate::model::frames::Frame;
use crate::trace::ThreadId;
use crate::util::value::plotted;
use crate::walk::{Call, CallEnd, Cursor, Data, Detail, Entry, Event, Interval, IntervalKind, Poll, Visitor};

/// Calls below this many rows are counted, but not drawn.
pub(super) const MAX_ROWS: u32 = 1024;

/// The label of a mark whose text has no id. [`SegmentItems::spilled`] has the text.
pub(super) const SPILLED: u32 = u32::MAX;

/// This many of a thread's mark texts can make frames. `frame` always does.
const MAX_MARKED_SERIES: usize = 16;

/// The items of the segment that was read last.
#[derive(Default)]
pub(super) struct SegmentItems {
    names: Arc<Names>,
    thread: ThreadId,
    process: u32,
    /// The id of the next item.
    pub(super) next: ItemId,
    pub(super) depth: u32,
    pub(super) shallowest: u32,
    pub(super) carried: CarriedState,
    pub(super) keys: KeySet,
    /// By depth. The rows from `rows` on are empty, and kept for their memory.
    calls: Vec<Vec<ItemGroup>>,
    rows: usize,
    spans: FxHashMap<LaneKey, Vec<ItemGroup>>,
    samples: FxHashMap<LaneKey, Vec<SampleGroup>>,
    pub(super) spilled: FxHashMap<ItemId, String>,
    pub(super) frames: Vec<(LaneKey, ItemId, Frame)>,
    pub(super) intervals: Vec<(ItemId, IntervalKind)>,
    /// The XOR of the hashes of the guards that begin or end. Over a process it is 0 if each that begins also ends.
    pub(super) guard_hash: u64,
    /// The task of each poll.
    pub(super) polls: Vec<(u64, ItemGroup)>,
    /// The calls that are in no lane.
    pub(super) too_deep: Vec<ItemGroup>,
    /// Frames and samples that are in no lane.
    pub(super) left_out: u64,
}

impl SegmentItems {
    pub(super) fn new(names: &Arc<Names>) -> Self {
        Self { names: Arc::clone(names), ..Self::default() }
    }

    /// Forgets the last segment's items.
    pub(super) fn begin(&mut self, segment: u32, cursor: &Cursor, process: u32, carried: &CarriedState) {
        (self.thread, self.process, self.next) = (cursor.thread, process, ItemId { segment, ordinal: 0 });
        (self.depth, self.shallowest) = (cursor.depth() as u32, cursor.depth() as u32);
        self.carried.clone_from(carried);
        self.calls[..self.rows].iter_mut().for_each(Vec::clear);
        (self.rows, self.left_out, self.guard_hash) = (0, 0, 0);
        self.spans.clear();
        self.samples.clear();
        self.spilled.clear();
        self.frames.clear();
        self.intervals.clear();
        self.polls.clear();
        self.too_deep.clear();
    }

    /// Puts in order the lanes whose times a file states outright, and numbers their items.
    pub(super) fn end(&mut self) {
        for lane in self.spans.values_mut() {
            lane.sort_by_key(|span| span.extent.end);
            lane.iter_mut().zip(0..).for_each(|(span, first)| span.extent.first = first);
        }
    }

    pub(super) fn lane_count(&self) -> usize {
        self.rows + self.spans.len() + self.samples.len()
    }

    pub(super) fn span_lanes(&self) -> impl Iterator<Item = (LaneKey, &[ItemGroup])> {
        let calls = self.calls[..self.rows].iter().zip(0..);
        let calls = calls.map(|(lane, depth)| (LaneKey::Calls { thread: self.thread, depth }, &lane[..]));
        calls
            .chain(self.spans.iter().map(|(&key, lane)| (key, &lane[..])))
            .filter(|(_, lane)| !lane.is_empty())
    }

    /// All calls, also those that are in no lane.
    pub(super) fn call_rows(&self) -> impl Iterator<Item = &Vec<ItemGroup>> {
        self.calls[..self.rows].iter().chain([&self.too_deep])
    }

    pub(super) fn sample_lanes(&self) -> impl Iterator<Item = (LaneKey, &[SampleGroup])> {
        self.samples.iter().map(|(&key, lane)| (key, &lane[..]))
    }

    pub(super) fn spans(&self, key: LaneKey) -> &[ItemGroup] {
        let LaneKey::Calls { depth, .. } = key else { return self.spans.get(&key).map_or(&[], |lane| lane) };
        self.calls.get(depth as usize).map_or(&[], |lane| lane)
    }

    pub(super) fn samples(&self, key: LaneKey) -> &[SampleGroup] {
        self.samples.get(&key).map_or(&[], |lane| lane)
    }

    /// Every call, mark, frame and interval, in no set order.
    pub(super) fn items(&self) -> impl Iterator<Item = (LaneKey, &ItemGroup)> {
        let deep =
            self.too_deep.iter().map(|span| (LaneKey::Calls { thread: self.thread, depth: MAX_ROWS }, span));
        self.span_lanes().flat_map(|(key, lane)| lane.iter().map(move |span| (key, span))).chain(deep)
    }

    #[inline]
    fn take_id(&mut self) -> ItemId {
        let id = self.next;
        self.next.ordinal += 1;
        id
    }

    fn add(&mut self, key: LaneKey, id: ItemId, (label, flags): (u32, u8), end: u64, duration: u64) {
        let start = end.saturating_sub(duration);
        let extent = Extent { start, end, count: 1, first: 0 };
        let span = ItemGroup { extent, busy: end - start, longest: duration, id, label, flags };
        self.spans.entry(key).or_default().push(span);
    }

    fn interval(&mut self, interval: Interval) {
        let (id, Interval { kind, from, to }) = (self.take_id(), interval);
        self.carried.marks.interval(interval);
        self.carried.off_clock.add(interval);
        self.intervals.push((id, kind));
        self.add(LaneKey::Intervals(self.thread, IntervalLane::of(kind)), id, (0, 0), to, to - from);
    }

    fn frame(&mut self, key: LaneKey, id: ItemId, frame: Frame) {
        self.frames.push((key, id, frame));
        self.keys.insert(SegmentKey::Frames(key.series()));
        self.add(
            key,
            id,
            (0, ItemGroup::flags_of(frame.is_clipped, false, false)),
            frame.end,
            frame.duration,
        );
    }

    fn hash_guard(&mut self, guard: u64) {
        self.guard_hash ^= BuildHasherDefault::<DefaultHasher>::new().hash_one((self.process, guard));
    }

    fn mark(&mut self, time: u64, text: &str, is_cut: bool) {
        let (id, frame_id, label) = (self.take_id(), self.take_id(), self.names.marks.id(text));
        self.keys.insert(SegmentKey::Mark(label.unwrap_or(SPILLED)));
        self.add(
            LaneKey::Marks(self.thread),
            id,
            (label.unwrap_or(SPILLED), u8::from(is_cut) * ItemGroup::CUT),
            time,
            0,
        );
        let Some(name) = label else {
            self.spilled.insert(id, text.to_owned());
            return;
        };
        let max_names = if name == Names::FRAME { usize::MAX } else { MAX_MARKED_SERIES };
        if let Some((frame, false)) = self.carried.marks.mark(self.thread, name, time, max_names) {
            self.frame(LaneKey::MarkedFrames { process: self.process, name }, frame_id, frame);
        }
    }

    fn sample(&mut self, key: LaneKey, time: u64, value: f64) {
        let lane = self.samples.entry(key).or_default();
        let extent = Extent { start: time, end: time, count: 1, first: lane.len() as u32 };
        lane.push(SampleGroup { extent, min: value, max: value, last: value, segment: self.next.segment });
    }

    /// Plots how much the counter grew from each sample to the next, which is easier to read than its total.
    fn perf_sample(&mut self, time: u64, counter: PerfCounter, total: u64) {
        match self.carried.totals.iter_mut().find(|(known, _)| *known == counter) {
            Some((_, last)) => {
                let (since, before) = std::mem::replace(last, (time, total));
                let growth = total.saturating_sub(before) as f64;
                self.sample(LaneKey::PerfCounter(self.thread, counter), since, growth);
            }
            None => self.carried.totals.push((counter, (time, total))),
        }
    }
}

impl Visitor for SegmentItems {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.depth = entry.depth + 1;
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        (self.depth, self.shallowest) = (call.depth, self.shallowest.min(call.depth));
        self.keys.insert(SegmentKey::Function(call.function));
        let (is_open, is_abandoned) = (call.ending == CallEnd::Open, call.ending == CallEnd::Abandoned);
        let mut span = ItemGroup {
            extent: Extent { start: call.start, end: call.end, count: 1, first: 0 },
            busy: call.end - call.start,
            longest: call.duration,
            id: self.take_id(),
            label: call.function.0,
            flags: ItemGroup::flags_of(call.clipped, is_open, is_abandoned)
                | (u8::from(call.poll.is_some()) * ItemGroup::POLL),
        };
        if let Some(poll) = call.poll {
            self.keys.insert(SegmentKey::Task(poll.task));
            self.polls.push((poll.task, span));
        }
        let depth = call.depth as usize;
        if depth >= self.rows {
            if call.depth >= MAX_ROWS {
                return self.too_deep.push(span);
            }
            self.rows = depth + 1;
            self.calls.resize_with(self.calls.len().max(self.rows), Vec::new);
        }
        let lane = &mut self.calls[depth];
        span.extent.first = lane.len() as u32;
        lane.push(span);
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        let process = self.process;

        match *event {
            Event::Mark { text, cut, .. } => self.mark(time, text, cut),
            Event::FrameBegin { id: guard, .. } => self.hash_guard(guard),
            Event::FrameEnd { id: guard, name, duration, clipped } => {
                self.hash_guard(guard);
                match (self.take_id(), self.names.series.id(name)) {
                    (id, Some(name)) => {
                        let frame = Frame::of_guard(self.thread, guard, time, duration, clipped);
                        self.frame(LaneKey::GuardedFrames { process, name }, id, frame);
                    }
                    (_, None) => self.left_out += 1,
                }
            }
            Event::Data(Data::Counter { name, value }) => {
                match (self.names.series.id(name), plotted(value)) {
                    (Some(name), Some(value)) => self.sample(LaneKey::Counter { process, name }, time, value),
                    _ => self.left_out += 1,
                }
            }
            Event::Data(Data::PerfSample { counter, total }) => self.perf_sample(time, counter, total),
            Event::Interval(interval) => self.interval(interval),
            Event::Detail(Detail::Poll(Poll { task, .. })) | Event::TaskEnd { task, .. } => {
                self.keys.insert(SegmentKey::Task(task));
            }
            Event::Detail(_) => {
                if self.depth > 0 {
                    self.keys.insert(SegmentKey::Detail(self.depth - 1));
                }
            }
            // The page draws none of these.
            Event::Data(
                Data::Typed { .. }
                | Data::Sample(_)
                | Data::Unsampled { .. }
                | Data::Allocations { .. }
                | Data::Link(_),
            )
            | Event::OrphanExit { .. } => {}
        }
    }
}

/// Visits a segment together with [`SegmentItems`]. `id` is the one that the next item gets.
pub(super) trait ItemVisitor {
    fn enter(&mut self, _id: ItemId, _entry: &Entry) {}
    fn exit(&mut self, _id: ItemId, _call: &Call) {}
    fn event(&mut self, _time: u64, _event: &Event<'_>) {}
}

impl ItemVisitor for () {}

impl<Other: ItemVisitor> Visitor for (&mut SegmentItems, &mut Other) {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.1.enter(self.0.next, entry);
        self.0.enter(entry);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        self.1.exit(self.0.next, call);
        self.0.exit(call);
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        self.1.event(time, event);
        self.0.event(time, event);
    }
}
