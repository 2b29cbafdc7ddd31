//! The records that the hot loop leaves alone: metadata, events, basic mode, and calls that need thought.

use flightline_format::{CallKind, Event as Stored, Record, Value};

use super::stack::{Census, Stack, TooDeep};
use super::{Event, Poll, Visitor};
use crate::trace::layout::BasicItem;
use crate::trace::{Part, Recording};

/// What a thread's earlier records mean for its next ones, apart from the stack.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Notes {
    mark_is_cut: bool,
    mark_is_empty: bool,
    /// The number of the next unnamed argument.
    argument: u32,
    /// In basic mode, the ticks of the previous entry or exit.
    basic_ticks: u64,
}

/// Why the walk cannot go on.
pub(super) enum Halt {
    /// The bytes are not those that the first pass checked.
    Changed,
    TooDeep,
}

pub(super) struct Decoder<'a> {
    pub(super) part: &'a Part,
    pub(super) recording: &'a Recording,
    pub(super) stack: &'a mut Stack,
    pub(super) notes: &'a mut Notes,
    pub(super) census: &'a mut Census,
    pub(super) visitor: &'a mut dyn Visitor,
}

impl Decoder<'_> {
    pub(super) fn basic(&mut self, item: BasicItem) -> Result<(), Halt> {
        match item {
            BasicItem::Call { kind, function, ticks } => {
                self.stack.time.call(ticks.saturating_sub(self.notes.basic_ticks));
                self.notes.basic_ticks = ticks;
                self.notes.argument = 0;
                return self.call(kind, function);
            }
            BasicItem::Argument(value) => self.unnamed_argument(value),
        }
        Ok(())
    }

    /// `follows_argument` says that the record before this one was a CallArg.
    pub(super) fn fdr(&mut self, record: Record<'_>, follows_argument: bool) -> Result<(), Halt> {
        let time = &mut self.stack.time;
        match record {
            Record::Function(call) => {
                time.call(call.delta.into());
                return self.call(call.kind, call.function);
            }
            Record::NewCpu { ticks, .. } | Record::TscWrap { ticks } => time.set(ticks),
            Record::CallArgument { value } if !self.part.has_named_arguments => {
                self.notes.argument *= u32::from(follows_argument);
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
                    self.emit(&Event::Typed { event_type, payload });
                } else if let Some(event) = Stored::decode(event_type, payload).map_err(|_| Halt::Changed)? {
                    self.stored(event);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn call(&mut self, kind: CallKind, id: u32) -> Result<(), Halt> {
        let function = self.recording.functions.get(id).ok_or(Halt::Changed)?;
        let called = self.stack.call(kind, function, self.census, &self.recording.clock, self.visitor);
        called.map_err(|TooDeep| Halt::TooDeep)
    }

    fn emit(&mut self, event: &Event<'_>) {
        self.visitor.event(self.recording.clock.time(self.stack.time.now), event);
    }

    fn unnamed_argument(&mut self, value: u64) {
        let number = self.notes.argument;
        self.notes.argument = number.saturating_add(1);
        let name = if number == 0 { "arg0" } else { &format!("arg{number}") };
        if !self.stack.calls.is_empty() {
            self.emit(&Event::Argument { name, value: Value::Unsigned(value) });
        }
    }

    fn mark(&mut self, ticks: u64, payload: &[u8]) {
        let cut = std::mem::take(&mut self.notes.mark_is_cut);
        let payload = if std::mem::take(&mut self.notes.mark_is_empty) { &[] } else { payload };
        let text = &String::from_utf8_lossy(payload);
        self.visitor.event(self.recording.clock.time(ticks), &Event::Mark { text, payload, cut });
    }

    fn stored(&mut self, event: Stored<'_>) {
        let (clock, stack) = (&self.recording.clock, &mut *self.stack);
        let span = |from: u64, to: u64| (clock.time(from), clock.time(to.max(from)));
        // While a part repeats the open calls, what it says of each was heard in the part before.
        let repeats = stack.rejoined.is_some();
        let innermost = stack.calls.last_mut().filter(|_| !repeats);
        let event = match event {
            Stored::Clipped { count } => return stack.clipped = count,
            Stored::Abandoned { count } => return stack.abandoned = count,
            Stored::MarkNote { cut, empty } => {
                (self.notes.mark_is_cut, self.notes.mark_is_empty) = (cut, empty);
                return;
            }
            Stored::Caller { site } => {
                let (Some(call), Some(&site)) = (innermost, self.recording.sites.get(&site)) else { return };
                call.site = Some(site);
                Event::Caller(site)
            }
            Stored::Poll { task, first } => {
                let Some(call) = innermost else { return };
                call.set_poll(Poll { task, first });
                Event::Poll(Poll { task, first })
            }
            Stored::Argument { name, value } if innermost.is_some() => {
                Event::Argument { name: name.as_str(), value }
            }
            Stored::Property { key, value } => Event::Property { key: key.as_str(), value },
            Stored::Counter { name, value } => Event::Counter { name: name.as_str(), value },
            Stored::FrameBegin { id, name } => Event::FrameBegin { id, name: name.as_str() },
            Stored::FrameEnd { id, duration, name } => {
                Event::FrameEnd { id, name: name.as_str(), duration: clock.length(duration) }
            }
            Stored::TaskEnd { task, function, outcome } => {
                let Some(function) = self.recording.functions.get(function) else { return };
                Event::TaskEnd { task, function, outcome }
            }
            Stored::Gap { cause, calls, events, from, to } => {
                stack.gap(from, to);
                let (from, to) = span(from, to);
                Event::Gap { cause, calls, events, from, to }
            }
            Stored::Stall { from, to } => {
                let (from, to) = span(from, to);
                Event::Stall { from, to }
            }
            Stored::OffCpu { state, from, to } => {
                let (from, to) = span(from, to);
                Event::OffCpu { state, from, to }
            }
            Stored::PerfSample { counter, total } => Event::PerfSample { counter, total },
            _ => return,
        };
        self.emit(&event);
    }
}
