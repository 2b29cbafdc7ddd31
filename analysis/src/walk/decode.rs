//! The records that the hot loop leaves alone: metadata, events, basic mode, and calls that do not simply pair up.

use flightline_format::{CallKind, Event as FileEvent, Ids, Record, Value};

use super::stack::{OpenCounts, Stack, TooDeep};
use super::{Allocated, Data, Detail, Event, Interval, IntervalKind, Link, Poll, Sample, Visitor};
use crate::trace::layout::{BasicItem, IdMap};
use crate::trace::{Part, Recording, SymbolId, Trace};

/// The state between a thread's records, apart from the stack.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct DecodeState {
    mark_is_cut: bool,
    mark_is_empty: bool,
    /// The number of the next unnamed argument.
    argument: u32,
    /// In basic mode, the ticks of the previous entry or exit.
    basic_ticks: u64,
    /// The tick at which the thread's present span began.
    pub(super) covered_from: u64,
}

/// Why the walk cannot go on.
pub(super) enum WalkError {
    /// The bytes are not those that the first pass checked.
    Changed,
    TooDeep,
}

pub(super) struct Decoder<'a> {
    pub(super) trace: &'a Trace,
    pub(super) part: &'a Part,
    pub(super) recording: &'a Recording,
    pub(super) functions: &'a IdMap,
    pub(super) stack: &'a mut Stack,
    pub(super) state: &'a mut DecodeState,
    pub(super) open_counts: &'a mut OpenCounts,
    pub(super) visitor: &'a mut dyn Visitor,
}

impl Decoder<'_> {
    pub(super) fn basic(&mut self, item: BasicItem) -> Result<(), WalkError> {
        match item {
            BasicItem::Call { kind, function, ticks } => {
                self.stack.time.call(ticks.saturating_sub(self.state.basic_ticks));
                self.state.basic_ticks = ticks;
                self.state.argument = 0;
                return self.call(kind, function);
            }
            BasicItem::Argument(value) => self.unnamed_argument(value),
        }
        Ok(())
    }

    /// `follows_argument` says that the record before this one was a CallArg.
    pub(super) fn fdr(&mut self, record: Record<'_>, follows_argument: bool) -> Result<(), WalkError> {
        let time = &mut self.stack.time;
        match record {
            Record::Function(call) => {
                time.call(call.delta.into());
                return self.call(call.kind, call.function);
            }
            Record::NewCpu { ticks, .. } | Record::TscWrap { ticks } => time.set(ticks),
            Record::CallArgument { value } if !self.part.has_named_arguments => {
                self.state.argument *= u32::from(follows_argument);
                self.unnamed_argument(value);
            }
            Record::CustomAt { ticks, payload } => self.mark(ticks, payload),
            Record::Custom { delta, payload } => {
                let ticks = time.event(delta);
                self.mark(ticks, payload);
            }
            Record::Typed { delta, event_type, payload } => {
                time.event(delta);
                if !self.part.source.header.is_flightline() || event_type >> 8 != 0xf1 {
                    self.emit(&Event::Data(Data::Typed { event_type, payload }));
                } else if let Some(event) =
                    FileEvent::decode(event_type, payload).map_err(|_| WalkError::Changed)?
                {
                    self.file_event(event);
                }
            }
            Record::CallArgument { .. }
            | Record::NewBuffer { .. }
            | Record::EndOfBuffer
            | Record::WallTime { .. }
            | Record::BufferExtents { .. }
            | Record::Pid { .. } => {}
        }
        Ok(())
    }

    fn call(&mut self, kind: CallKind, id: u32) -> Result<(), WalkError> {
        let function = self.functions.get(id).ok_or(WalkError::Changed)?;
        let called =
            self.stack.call(kind, (function, id), self.open_counts, &self.recording.clock, self.visitor);
        called.map_err(|TooDeep| WalkError::TooDeep)
    }

    fn emit(&mut self, event: &Event<'_>) {
        self.emit_at(self.stack.time.now, event);
    }

    fn emit_at(&mut self, tick: u64, event: &Event<'_>) {
        self.visitor.event_at(tick, self.recording.clock.time(tick), event);
    }

    fn unnamed_argument(&mut self, value: u64) {
        let number = self.state.argument;
        self.state.argument = number.saturating_add(1);
        let name = if number == 0 { "arg0" } else { &format!("arg{number}") };
        if !self.stack.calls.is_empty() {
            self.emit(&Event::Detail(Detail::Argument { name, value: Value::Unsigned(value) }));
        }
    }

    fn mark(&mut self, ticks: u64, payload: &[u8]) {
        let cut = std::mem::take(&mut self.state.mark_is_cut);
        let payload = if std::mem::take(&mut self.state.mark_is_empty) { &[] } else { payload };
        let text = &String::from_utf8_lossy(payload);
        self.emit_at(ticks, &Event::Mark { text, payload, cut });
    }

    /// A sample has a time of its own, and does not move the thread's.
    fn sample(&mut self, at: u64, symbols: Ids<'_>, facts: (u32, u8)) {
        let symbol = |id| self.recording.symbols.get(&id).copied().unwrap_or(SymbolId::UNKNOWN);
        let mut stack: Vec<SymbolId> = symbols.iter().map(symbol).collect();
        stack.resize(stack.len().max(1), SymbolId::UNKNOWN);
        let sample = Sample::new((self.trace, self.recording), &self.stack.calls, &stack, facts);
        let time = self.recording.clock.time(at.max(self.stack.time.now));
        self.visitor.event_at(at, time, &Event::Data(Data::Sample(sample)));
    }

    fn file_event(&mut self, event: FileEvent<'_>) {
        let (clock, stack) = (&self.recording.clock, &mut *self.stack);
        let interval = |kind, from: u64, to: u64| {
            Event::Interval(Interval { kind, from: clock.time(from), to: clock.time(to.max(from)) })
        };
        // While a part repeats the open calls, their details were already given in the part before.
        let repeats = stack.rejoined.is_some();
        let innermost = stack.calls.last_mut().filter(|_| !repeats);
        let event = match event {
            FileEvent::Clipped { count } => return stack.clipped = count,
            FileEvent::Abandoned { count } => return stack.abandoned = count,
            FileEvent::MarkNote { cut, empty } => {
                (self.state.mark_is_cut, self.state.mark_is_empty) = (cut, empty);
                return;
            }
            FileEvent::Caller { site } => {
                let (Some(call), Some(&site)) = (innermost, self.recording.sites.get(&site)) else { return };
                call.site = Some(site);
                Event::Detail(Detail::Caller(site))
            }
            FileEvent::Poll { task, first } => {
                let Some(call) = innermost else { return };
                call.set_poll(Poll { task, first });
                Event::Detail(Detail::Poll(Poll { task, first }))
            }
            FileEvent::Argument { .. } if innermost.is_none() => return,
            FileEvent::Argument { name, value } => {
                Event::Detail(Detail::Argument { name: name.as_str(), value })
            }
            FileEvent::Property { key, value } => {
                Event::Detail(Detail::Property { name: key.as_str(), value })
            }
            FileEvent::Counter { name, value } => Event::Data(Data::Counter { name: name.as_str(), value }),
            FileEvent::FrameBegin { id, name } => Event::FrameBegin { id, name: name.as_str() },
            FileEvent::FrameEnd { id, duration, name } => {
                let first = self.state.covered_from.max(clock.first_ticks);
                let clipped = stack.time.now.saturating_sub(duration) < first;
                Event::FrameEnd { id, name: name.as_str(), duration: clock.length(duration), clipped }
            }
            FileEvent::TaskEnd { task, function, outcome } => {
                let Some(function) = self.functions.get(function) else { return };
                Event::TaskEnd { task, function, outcome }
            }
            FileEvent::Gap { cause, calls, events, from, to } => {
                stack.gap(from, to);
                interval(IntervalKind::Gap { cause, calls, events }, from, to)
            }
            FileEvent::Stall { from, to } => interval(IntervalKind::Stall, from, to),
            FileEvent::OffCpu { state, from, to } => interval(IntervalKind::OffCpu(state), from, to),
            FileEvent::PerfSample { counter, total } => Event::Data(Data::PerfSample { counter, total }),
            FileEvent::Sample { at, period_ns, unbroken, symbols } => {
                return self.sample(at, symbols, (period_ns, unbroken));
            }
            FileEvent::Unsampled { cause, samples, from, to } => Event::Data(Data::Unsampled {
                cause,
                samples,
                from: clock.time(from),
                to: clock.time(to.max(from)),
            }),
            FileEvent::Allocations { count, bytes } => {
                let made = Allocated { allocations: count, allocated_bytes: bytes };
                stack.allocate(made);
                Event::Data(Data::Allocations { depth: stack.calls.len() as u32, made })
            }
            FileEvent::Wake { task, site } => Event::Data(Data::Link(Link::Wake { task, site })),
            FileEvent::Waker { task, waker } => Event::Data(Data::Link(Link::Waker { task, waker })),
            FileEvent::Flow { id } => Event::Data(Data::Link(Link::Flow { id })),
            FileEvent::Follow { id } => Event::Data(Data::Link(Link::Follow { id })),
            FileEvent::Unfollow { id } => Event::Data(Data::Link(Link::Unfollow { id })),
            // The first pass has taken what a reader needs of these.
            FileEvent::Anchor { .. }
            | FileEvent::Process { .. }
            | FileEvent::Thread { .. }
            | FileEvent::Function { .. }
            | FileEvent::Site { .. }
            | FileEvent::Symbol { .. }
            | FileEvent::Clock { .. }
            | FileEvent::Muted { .. }
            | FileEvent::Setting { .. }
            | FileEvent::Trigger { .. }
            | FileEvent::RingPosition { .. }
            | FileEvent::Covered { .. }
            | FileEvent::End { .. } => return,
        };
        self.emit(&event);
    }
}
