//! Reads one thread back from its files, and asserts the rules of `docs/format.md` on the way.

use std::collections::BTreeMap;

use flightline_format::block::{ANCHOR_TICKS, PROCESS_TID};
use flightline_format::event::GapCause;
use flightline_format::{CallKind, Event, Header, Record, Value};
use flightline_ring::{Losses, Position};

use crate::model::ORIGIN;
use crate::reader::BUFFER;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum What {
    Entry { function: u32, argument: Option<u64> },
    Exit { function: u32, abandoned: bool },
    Mark { payload: String, cut: bool, empty: bool },
    Counter(u64),
    Detail { of: Option<u32>, text: String },
}

/// An interval of ring time, and how many items stand before its record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Interval {
    pub(crate) from: u64,
    pub(crate) to: u64,
    pub(crate) after: usize,
}

pub(crate) struct Trace {
    /// Each with its ring time. Clipped entries are not among them.
    pub(crate) items: Vec<(What, u64)>,
    /// The calls that are open at the start of the first file.
    pub(crate) clipped: Vec<u32>,
    /// The number and the bytes of each call's allocations, and of those outside any.
    pub(crate) allocations: BTreeMap<Option<u32>, [u64; 2]>,
    pub(crate) losses: Losses,
    pub(crate) gaps: Vec<Interval>,
    pub(crate) stalls: Vec<Interval>,
    pub(crate) off_cpu: Vec<Interval>,
    pub(crate) position: Position,
    /// The thread's blocks in the last file.
    pub(crate) blocks: u32,
    stack: Vec<u32>,
    ticks: u64,
    abandoned: u32,
    note: (bool, bool),
}

/// The thread and the records of each block of `file`. None is larger than the builder's buffer.
pub(crate) fn blocks_of(mut file: &[u8]) -> Vec<(u32, Vec<Record<'_>>)> {
    fn take<'a>(bytes: &mut &'a [u8]) -> Record<'a> {
        let (record, size) = Record::decode(bytes, Header::FDR_VERSION).unwrap();
        *bytes = &bytes[size..];
        record
    }
    let mut blocks = vec![];
    while !file.is_empty() {
        let Record::BufferExtents { size } = take(&mut file) else { panic!("a block lacks its size") };
        assert!(size as usize + Record::METADATA_SIZE <= BUFFER);
        let mut block = file.split_off(..size as usize).unwrap();
        let Record::NewBuffer { tid } = take(&mut block) else { panic!("a block lacks its thread") };
        blocks.push((tid, std::iter::from_fn(|| (!block.is_empty()).then(|| take(&mut block))).collect()));
    }
    blocks
}

fn event_in<'a>(record: &Record<'a>) -> Option<Event<'a>> {
    let &Record::Typed { event_type, payload, .. } = record else { return None };
    Event::decode(event_type, payload).unwrap()
}

fn ring_time(file_ticks: u64) -> u64 {
    file_ticks - ANCHOR_TICKS + ORIGIN
}

impl Trace {
    /// The thread that `files` hold one after the other.
    pub(crate) fn decode<'a>(files: impl IntoIterator<Item = &'a Vec<u8>>) -> Self {
        let mut trace = Self {
            items: vec![],
            clipped: vec![],
            allocations: BTreeMap::new(),
            losses: Losses::default(),
            gaps: vec![],
            stalls: vec![],
            off_cpu: vec![],
            position: Position::START,
            blocks: 0,
            stack: vec![],
            ticks: ANCHOR_TICKS,
            abandoned: 0,
            note: (false, false),
        };
        for (index, file) in files.into_iter().enumerate() {
            trace.read_file(file, index == 0);
        }
        trace
    }

    /// The calls and the other events that gaps of `cause` report.
    pub(crate) fn lost(&self, cause: GapCause) -> (u64, u64) {
        let (_, calls, events) = self.losses.by_cause().find(|&(it, ..)| it == cause).unwrap();
        (calls, events)
    }

    fn dropped_calls(&self) -> u64 {
        self.losses.by_cause().map(|(_, calls, _)| calls).sum()
    }

    fn read_file(&mut self, file: &[u8], is_first: bool) {
        let (items_before, dropped_before) = (self.items.len(), self.dropped_calls());
        let (process, thread): (Vec<_>, Vec<_>) =
            blocks_of(file).into_iter().partition(|&(tid, _)| tid == PROCESS_TID);
        let (mut clipped, mut to_clip) = (vec![], 0);
        let inherited = if thread.is_empty() { vec![] } else { std::mem::take(&mut self.stack) };
        self.blocks = 0;
        for (_, records) in &thread {
            self.blocks += 1;
            assert_eq!(
                records[0],
                Record::WallTime { seconds: self.blocks.into(), microseconds: self.blocks }
            );
            if self.blocks == 1 {
                assert!(matches!(records[2], Record::NewCpu { ticks: ANCHOR_TICKS, .. }));
                assert!(matches!(event_in(&records[3]), Some(Event::Anchor { .. })));
                assert!(
                    matches!(event_in(&records[5]), Some(Event::Thread { name, .. }) if name.as_str() == "worker")
                );
            }
            for at in if self.blocks == 1 { 4 } else { 2 }..records.len() {
                match (records[at], event_in(&records[at])) {
                    (_, Some(Event::Clipped { count })) => to_clip = count,
                    (Record::Function(call), _) if to_clip != 0 => {
                        assert_eq!((call.kind, call.delta), (CallKind::Enter, 0));
                        clipped.push(call.function);
                        self.stack.push(call.function);
                        to_clip -= 1;
                    }
                    (Record::CallArgument { .. }, _) => {
                        assert!(
                            matches!(records[at - 1], Record::Function(it) if it.kind == CallKind::EnterWithArguments)
                        );
                    }
                    (record, _) => self.read(record, records.get(at + 1)),
                }
            }
        }
        let counted =
            self.items[items_before..].iter().filter(|(what, _)| !matches!(what, What::Detail { .. }));
        let last = process.last().and_then(|(_, records)| event_in(records.last()?));
        if let Some(Event::End { events, dropped_calls, .. }) = last {
            assert_eq!(events, (counted.count() + clipped.len()) as u64);
            assert_eq!(dropped_calls, self.dropped_calls() - dropped_before);
        }
        if is_first {
            self.clipped = clipped;
        } else {
            assert_eq!(clipped, inherited, "a file opens with the calls that the one before left open");
        }
    }

    fn read(&mut self, record: Record<'_>, next: Option<&Record<'_>>) {
        let ticks = match record {
            Record::NewCpu { ticks, .. } | Record::TscWrap { ticks } => ticks,
            Record::Function(call) => self.ticks + u64::from(call.delta),
            Record::Custom { delta, .. } | Record::Typed { delta, .. } => {
                self.ticks.checked_add_signed(delta.into()).unwrap()
            }
            _ => panic!("{record:?} is out of place"),
        };
        assert!(ticks >= self.ticks, "time goes back at {record:?}");
        self.ticks = ticks;
        let what = match record {
            Record::Function(call) if call.kind == CallKind::Exit => {
                assert_eq!(self.stack.pop(), Some(call.function), "an exit lacks its entry");
                let abandoned = self.abandoned != 0;
                self.abandoned -= u32::from(abandoned);
                Some(What::Exit { function: call.function, abandoned })
            }
            Record::Function(call) => {
                self.stack.push(call.function);
                let argument = match (call.kind, next) {
                    (CallKind::Enter, _) => None,
                    (CallKind::EnterWithArguments, Some(&Record::CallArgument { value })) => Some(value),
                    _ => panic!("{next:?} follows {call:?}"),
                };
                Some(What::Entry { function: call.function, argument })
            }
            Record::Custom { payload, .. } => {
                let (cut, empty) = std::mem::take(&mut self.note);
                Some(What::Mark { payload: String::from_utf8(payload.to_vec()).unwrap(), cut, empty })
            }
            _ => event_in(&record).and_then(|event| self.read_event(event)),
        };
        self.items.extend(what.map(|what| (what, ring_time(ticks))));
    }

    fn read_event(&mut self, event: Event<'_>) -> Option<What> {
        let after = self.items.len();
        let interval = |from, to| {
            assert!(from <= to);
            Interval { from: ring_time(from), to: ring_time(to), after }
        };
        match event {
            Event::Counter { value: Value::Unsigned(number), .. } => return Some(What::Counter(number)),
            Event::Property { value: Value::Text(text), .. }
            | Event::Argument { value: Value::Text(text), .. } => {
                return Some(What::Detail { of: self.stack.last().copied(), text: text.as_str().to_owned() });
            }
            Event::Allocations { count, bytes } => {
                let total = self.allocations.entry(self.stack.last().copied()).or_default();
                *total = [total[0] + count, total[1] + bytes];
            }
            Event::Gap { cause, calls, events, from, to } => {
                self.losses.add(cause, calls, events);
                self.gaps.push(interval(from, to));
            }
            Event::Stall { from, to } => self.stalls.push(interval(from, to)),
            Event::OffCpu { from, to, .. } => self.off_cpu.push(interval(from, to)),
            Event::Abandoned { count } => self.abandoned = count,
            Event::MarkNote { cut, empty } => self.note = (cut, empty),
            Event::RingPosition { position, .. } => self.position = Position(position),
            Event::Thread { .. } => {}
            _ => panic!("{event:?} is out of place"),
        }
        None
    }
}
