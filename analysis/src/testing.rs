//! Builds traces for tests. One tick is one nanosecond, unless the header is changed.
//!
//! It uses only `flightline_format`, so that the tests of other crates can include it by path.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::collections::BTreeMap;

use flightline_format::block::{PROCESS_TID, Preamble, seal};
use flightline_format::event::{ClockSource, Ending, Origin};
use flightline_format::{CallKind, Event, FunctionRecord, Header, Ids, Record, Text};

/// A Flightline file in the making.
#[derive(Clone, Debug)]
pub(crate) struct TraceBuilder {
    pub(crate) header: Header,
    pub(crate) pid: u32,
    pub(crate) part: u32,
    pub(crate) origin: Origin,
    /// `CLOCK_MONOTONIC` at tick 0.
    pub(crate) monotonic_origin: u64,
    /// `None` leaves out the end record.
    pub(crate) ending: Option<Ending>,
    ids: BTreeMap<String, u32>,
    symbols: Vec<String>,
    process_events: Vec<u8>,
    blocks: Vec<Vec<u8>>,
    tids: Vec<u32>,
    now: u64,
    events: u64,
    dropped_calls: u64,
}

impl TraceBuilder {
    /// All times count from this tick.
    pub(crate) const ORIGIN: u64 = 1000;

    /// A file whose first block, of thread 1, is open.
    pub(crate) fn new() -> Self {
        let mut builder = Self {
            header: Header::flightline(1_000_000_000, true, true, 1 << 20),
            pid: 42,
            part: 0,
            origin: Origin::Stream,
            monotonic_origin: 5_000_000_000,
            ending: Some(Ending::Exit),
            ids: BTreeMap::new(),
            symbols: Vec::new(),
            process_events: Vec::new(),
            blocks: Vec::new(),
            tids: Vec::new(),
            now: 0,
            events: 0,
            dropped_calls: 0,
        };
        builder.block(1, 0);
        builder
    }

    /// Opens a block of thread `tid` at `time`.
    pub(crate) fn block(&mut self, tid: u32, time: u64) -> &mut Self {
        let first = self.tids.binary_search(&tid).map_err(|at| self.tids.insert(at, tid)).is_err();
        let (mut block, sequence) = (Vec::new(), self.blocks.len() as u32 + 2);
        Preamble { pid: self.pid, tid, sequence, cpu: 0, ticks: Self::ORIGIN + time, first }
            .encode(&mut block);
        self.blocks.push(block);
        self.now = time;
        self
    }

    /// The id of the function with this name. Ids are given out in the order of first use.
    pub(crate) fn id(&mut self, name: &str) -> u32 {
        let next = self.ids.len() as u32 + 1;
        self.ids.get(name).copied().unwrap_or_else(|| *self.ids.entry(name.to_owned()).or_insert(next))
    }

    pub(crate) fn record(&mut self, record: Record<'_>) -> &mut Self {
        self.events += u64::from(matches!(record, Record::Function(_) | Record::Custom { .. }));
        record.encode(self.blocks.last_mut().unwrap());
        self
    }

    fn delta_to(&mut self, time: u64) -> i32 {
        let delta = time.checked_sub(self.now).and_then(|delta| i32::try_from(delta).ok());
        self.now = time;
        delta.unwrap_or_else(|| {
            self.record(Record::TscWrap { ticks: Self::ORIGIN + time });
            0
        })
    }

    pub(crate) fn function(&mut self, kind: CallKind, name: &str, time: u64) -> &mut Self {
        let (function, delta) = (self.id(name), self.delta_to(time) as u32);
        self.record(Record::Function(FunctionRecord { kind, function, delta }))
    }

    pub(crate) fn enter(&mut self, name: &str, time: u64) -> &mut Self {
        self.function(CallKind::Enter, name, time)
    }

    pub(crate) fn exit(&mut self, name: &str, time: u64) -> &mut Self {
        self.function(CallKind::Exit, name, time)
    }

    pub(crate) fn call(&mut self, name: &str, start: u64, end: u64) -> &mut Self {
        self.enter(name, start).exit(name, end)
    }

    pub(crate) fn mark(&mut self, text: &str, time: u64) -> &mut Self {
        let delta = self.delta_to(time);
        self.record(Record::Custom { delta, payload: text.as_bytes() })
    }

    /// Adds an event at the time of the previous record. Its own times are ticks: see [`Self::ORIGIN`].
    pub(crate) fn event(&mut self, event: Event<'_>) -> &mut Self {
        self.event_at(event, self.now)
    }

    pub(crate) fn event_at(&mut self, event: Event<'_>, time: u64) -> &mut Self {
        let delta = self.delta_to(time);
        self.events += u64::from(event.is_counted());
        if let Event::Gap { calls, .. } = event {
            self.dropped_calls += calls;
        }
        event.encode(delta, self.blocks.last_mut().unwrap());
        self
    }

    /// Adds samples of 1 ms, one in the middle of each of these `milliseconds`. `stack` has the running function first,
    /// and only that is certain. Each is `name` or `name@module`.
    pub(crate) fn samples(&mut self, stack: &[&str], milliseconds: std::ops::Range<u64>) -> &mut Self {
        let mut ids = Vec::new();
        for &symbol in stack {
            let index = self.symbols.iter().position(|known| known == symbol).unwrap_or(self.symbols.len());
            let id = index as u32 + 1;
            if index == self.symbols.len() {
                let (name, module) = symbol.split_once('@').unwrap_or((symbol, "app"));
                self.symbols.push(symbol.to_owned());
                self.event(Event::Symbol { id, name: Text::new(name), module: Text::new(module) });
            }
            ids.push(id.to_le_bytes());
        }
        for at in milliseconds.map(|ms| Self::ORIGIN + ms * 1_000_000 + 500_000) {
            self.event(Event::Sample { at, period_ns: 1_000_000, unbroken: 1, symbols: Ids::new(&ids) });
        }
        self
    }

    /// Adds an event to thread 0.
    pub(crate) fn process_event(&mut self, event: Event<'_>) -> &mut Self {
        event.encode(0, &mut self.process_events);
        self
    }

    /// Adds entries and exits, written as `main>0 f>2 f<5 main<9`.
    pub(crate) fn script(&mut self, script: &str) -> &mut Self {
        for step in script.split_whitespace() {
            let at = step.rfind(['>', '<']).unwrap();
            let kind = if step[at..].starts_with('>') { CallKind::Enter } else { CallKind::Exit };
            self.function(kind, &step[..at], step[at + 1..].parse().unwrap());
        }
        self
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let process_block = |sequence: u32| {
            let mut block = Vec::new();
            let first = sequence == 1;
            Preamble { pid: self.pid, tid: PROCESS_TID, sequence, cpu: 0, ticks: 1, first }
                .encode(&mut block);
            block
        };
        let mut first = process_block(1);
        let (origin, clock, part) = (self.origin, ClockSource::Counter, self.part);
        let (program, build_id, boot_id) = (Text::new("app"), Text::new(""), Text::new("b007"));
        Event::Process { origin, clock, recording: 7, part, program, build_id, boot_id, host: None }
            .encode(0, &mut first);
        let wall_ns = 1_700_000_000_000_000_000 + self.monotonic_origin;
        Event::Clock { ticks: 0, monotonic_ns: self.monotonic_origin, wall_ns }.encode(0, &mut first);
        for (id, name) in BTreeMap::from_iter(self.ids.iter().map(|(name, &id)| (id, name))) {
            let (name, file) = (Text::new(name), Text::new("src/app.rs"));
            Event::Function { id, line: 10 * id, name, file }.encode(0, &mut first);
        }
        first.extend(&self.process_events);
        let last = self.ending.map(|ending| {
            let (mut last, at) = (process_block(self.blocks.len() as u32 + 2), Self::ORIGIN + self.now);
            Event::End { ending, signal: 0, at, events: self.events, dropped_calls: self.dropped_calls }
                .encode(0, &mut last);
            last
        });
        let mut bytes = self.header.encode().to_vec();
        for block in [&first].into_iter().chain(&self.blocks).chain(&last) {
            let start = bytes.len();
            bytes.extend(block);
            // The pid may have changed since the block was opened.
            bytes[start + 49..start + 53].copy_from_slice(&self.pid.to_le_bytes());
            seal(&mut bytes[start..]);
        }
        bytes
    }
}
