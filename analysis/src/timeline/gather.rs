//! Sorts the items of one segment into lanes. Building the index and reading a segment again both go through
//! here, which is why they agree on every item's id.

use flightline_format::Value;
use flightline_format::event::PerfCounter;
use rustc_hash::FxHashMap;

use super::lane::{LaneKey, Names, Stretch};
use super::run::{Extent, ItemId, Samples, Span};
use super::segment::{Carried, Key, KeySet};
use crate::ThreadId;
use crate::report::frames::Frame;
use crate::walk::{Call, CallEnd, Cursor, Entry, Event, Visitor};

/// Calls below this many rows are counted, but not drawn.
pub(super) const MAX_ROWS: u32 = 1024;

/// The label of a mark whose text has no id. [`Gatherer::spilled`] has the text.
pub(super) const SPILLED: u32 = u32::MAX;

/// The first so many texts that a thread marks can make frames, and `frame` always does.
const MAX_MARKED_SERIES: usize = 16;

pub(super) struct Gatherer<'a> {
    names: &'a Names,
    thread: ThreadId,
    process: u32,
    /// The id of the next item.
    pub(super) next: ItemId,
    pub(super) depth: u32,
    pub(super) shallowest: u32,
    pub(super) carried: Carried,
    pub(super) keys: KeySet,
    /// By depth. The rows from `rows` on are empty, and kept for their memory.
    calls: Vec<Vec<Span>>,
    rows: usize,
    spans: FxHashMap<LaneKey, Vec<Span>>,
    samples: FxHashMap<LaneKey, Vec<Samples>>,
    pub(super) spilled: FxHashMap<ItemId, String>,
    pub(super) frames: Vec<(LaneKey, ItemId, Frame)>,
    /// The task of each poll.
    pub(super) polls: Vec<(u64, Span)>,
    /// The calls that are in no lane.
    pub(super) too_deep: Vec<Span>,
    /// Frames and samples that are in no lane.
    pub(super) left_out: u64,
}

impl<'a> Gatherer<'a> {
    pub(super) fn new(names: &'a Names) -> Self {
        Self {
            names,
            thread: ThreadId(0),
            process: 0,
            next: ItemId::default(),
            depth: 0,
            shallowest: 0,
            carried: Carried::default(),
            keys: KeySet::new(),
            calls: Vec::new(),
            rows: 0,
            spans: FxHashMap::default(),
            samples: FxHashMap::default(),
            spilled: FxHashMap::default(),
            frames: Vec::new(),
            polls: Vec::new(),
            too_deep: Vec::new(),
            left_out: 0,
        }
    }

    /// Forgets the last segment's items.
    pub(super) fn begin(&mut self, segment: u32, cursor: &Cursor, process: u32, carried: &Carried) {
        (self.thread, self.process, self.next) = (cursor.thread(), process, ItemId { segment, ordinal: 0 });
        (self.depth, self.shallowest) = (cursor.depth() as u32, cursor.depth() as u32);
        self.carried.clone_from(carried);
        self.calls[..self.rows].iter_mut().for_each(Vec::clear);
        (self.rows, self.left_out) = (0, 0);
        self.spans.clear();
        self.samples.clear();
        self.spilled.clear();
        self.frames.clear();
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

    pub(super) fn span_lanes(&self) -> impl Iterator<Item = (LaneKey, &[Span])> {
        let calls = self.calls[..self.rows].iter().zip(0..);
        let calls = calls.map(|(lane, depth)| (LaneKey::Calls { thread: self.thread, depth }, &lane[..]));
        calls
            .chain(self.spans.iter().map(|(&key, lane)| (key, &lane[..])))
            .filter(|(_, lane)| !lane.is_empty())
    }

    /// All calls, also those that are in no lane.
    pub(super) fn call_rows(&self) -> impl Iterator<Item = &Vec<Span>> {
        self.calls[..self.rows].iter().chain([&self.too_deep])
    }

    pub(super) fn sample_lanes(&self) -> impl Iterator<Item = (LaneKey, &[Samples])> {
        self.samples.iter().map(|(&key, lane)| (key, &lane[..]))
    }

    pub(super) fn spans(&self, key: LaneKey) -> &[Span] {
        match key {
            LaneKey::Calls { depth, .. } => self.calls.get(depth as usize),
            _ => self.spans.get(&key),
        }
        .map_or(&[], |lane| lane)
    }

    pub(super) fn samples(&self, key: LaneKey) -> &[Samples] {
        self.samples.get(&key).map_or(&[], |lane| lane)
    }

    /// Every call, mark, frame and stretch, in no set order.
    pub(super) fn items(&self) -> impl Iterator<Item = (LaneKey, &Span)> {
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

    fn add(&mut self, key: LaneKey, id: ItemId, label: u32, end: u64, duration: u64) {
        let start = end.saturating_sub(duration);
        let extent = Extent { start, end, count: 1, first: 0 };
        let span = Span { extent, busy: end - start, longest: duration, id, label, flags: 0 };
        self.spans.entry(key).or_default().push(span);
    }

    fn stretch(&mut self, kind: Stretch, from: u64, to: u64) {
        let id = self.take_id();
        self.add(LaneKey::Stretches(self.thread, kind), id, 0, to, to.saturating_sub(from));
    }

    fn frame(&mut self, key: LaneKey, id: ItemId, guard: Option<u64>, end: u64, duration: u64) {
        let frame = Frame {
            start: end.saturating_sub(duration),
            end,
            duration,
            thread: self.thread,
            id: guard,
            is_open: false,
        };
        self.frames.push((key, id, frame));
        self.keys.insert(Key::Frames(key));
        self.add(key, id, 0, end, duration);
    }

    fn mark(&mut self, time: u64, text: &str) {
        let (id, frame_id, label) = (self.take_id(), self.take_id(), self.names.marks.id(text));
        self.keys.insert(Key::Mark(label.unwrap_or(SPILLED)));
        self.add(LaneKey::Marks(self.thread), id, label.unwrap_or(SPILLED), time, 0);
        let Some(name) = label else {
            self.spilled.insert(id, text.to_owned());
            return;
        };
        let marks = &mut self.carried.marks;
        if let Some((_, last)) = marks.iter_mut().find(|(known, _)| *known == name) {
            if let Some(duration) = time.checked_sub(std::mem::replace(last, time)) {
                self.frame(
                    LaneKey::MarkedFrames { process: self.process, name },
                    frame_id,
                    None,
                    time,
                    duration,
                );
            }
        } else if marks.len() < MAX_MARKED_SERIES || name == Names::FRAME {
            marks.push((name, time));
        }
    }

    fn sample(&mut self, key: LaneKey, time: u64, value: f64) {
        let lane = self.samples.entry(key).or_default();
        let extent = Extent { start: time, end: time, count: 1, first: lane.len() as u32 };
        lane.push(Samples { extent, min: value, max: value, last: value, segment: self.next.segment });
    }

    /// A total says little to the eye, so each stretch between two samples shows its own count.
    fn perf_sample(&mut self, time: u64, counter: PerfCounter, total: u64) {
        match self.carried.totals.iter_mut().find(|(known, _)| *known == counter) {
            Some((_, last)) => {
                let (since, before) = std::mem::replace(last, (time, total));
                self.sample(
                    LaneKey::PerfCounter(self.thread, counter),
                    since,
                    total.saturating_sub(before) as f64,
                );
            }
            None => self.carried.totals.push((counter, (time, total))),
        }
    }
}

impl Visitor for Gatherer<'_> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.depth = entry.depth + 1;
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        (self.depth, self.shallowest) = (call.depth, self.shallowest.min(call.depth));
        self.keys.insert(Key::Function(call.function));
        let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
        let mut span = Span {
            extent: Extent { start: call.start, end: call.end, count: 1, first: 0 },
            busy: call.end - call.start,
            longest: call.duration,
            id: self.take_id(),
            label: call.function.0,
            flags: flag(call.clipped, Span::CLIPPED)
                | flag(call.ending == CallEnd::Open, Span::OPEN)
                | flag(call.ending == CallEnd::Abandoned, Span::ABANDONED)
                | flag(call.poll.is_some(), Span::POLL),
        };
        if let Some(poll) = call.poll {
            self.keys.insert(Key::Task(poll.task));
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
        if matches!(event, Event::Gap { events: 1.., .. } | Event::Damage) {
            // Marks may be missing, so the time to the next one is no frame.
            self.carried.marks.clear();
        }
        match *event {
            Event::Mark { text, .. } => self.mark(time, text),
            Event::FrameEnd { id: guard, name, duration } => {
                match (self.take_id(), self.names.series.id(name)) {
                    (id, Some(name)) => {
                        self.frame(LaneKey::GuardedFrames { process, name }, id, Some(guard), time, duration)
                    }
                    (_, None) => self.left_out += 1,
                }
            }
            Event::Counter { name, value } => match (self.names.series.id(name), number(value)) {
                (Some(name), Some(value)) => self.sample(LaneKey::Counter { process, name }, time, value),
                _ => self.left_out += 1,
            },
            Event::PerfSample { counter, total } => self.perf_sample(time, counter, total),
            Event::OffCpu { state, from, to } => self.stretch(Stretch::off_cpu(state), from, to),
            Event::Stall { from, to } => self.stretch(Stretch::Stall, from, to),
            Event::Gap { from, to, .. } => self.stretch(Stretch::Gap, from, to),
            Event::Damage => self.stretch(Stretch::Damage, time, time),
            Event::Argument { .. } | Event::Property { .. } | Event::Poll(_) | Event::TaskEnd { .. }
                if self.depth > 0 =>
            {
                self.keys.insert(Key::Note(self.depth - 1));
            }
            _ => {}
        }
    }
}

/// A value as it can be plotted.
fn number(value: Value<'_>) -> Option<f64> {
    match value {
        Value::Unsigned(value) => Some(value as f64),
        Value::Signed(value) => Some(value as f64),
        Value::WideUnsigned(value) => Some(value as f64),
        Value::WideSigned(value) => Some(value as f64),
        Value::Float(value) => value.is_finite().then_some(value),
        Value::Bool(_) | Value::Char(_) | Value::Text(_) => None,
    }
}

/// A second listener to a segment, which is told the id that the next item gets.
#[allow(unused_variables, reason = "the names document the parameters")]
pub(super) trait Beside {
    fn enter(&mut self, id: ItemId, entry: &Entry) {}
    fn exit(&mut self, id: ItemId, call: &Call) {}
    fn event(&mut self, id: ItemId, time: u64, event: &Event<'_>) {}
}

impl Beside for () {}

impl<Other: Beside> Visitor for (&mut Gatherer<'_>, &mut Other) {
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
        self.1.event(self.0.next, time, event);
        self.0.event(time, event);
    }
}
