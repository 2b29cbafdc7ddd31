//! Writes each thread's calls and events again.

use flightline_format::event::{FIRST_TYPE, GapCause};
use flightline_format::{CallKind, Event as Stored, Text, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::blocks::Blocks;
use super::{Ids, Ticks};
use crate::Thread;
use crate::export::FIRST_SPARE_TID;
use crate::export::window::Windowed;
use crate::walk::{Call, CallEnd, Entry, Event, Poll, Visitor};

pub(super) struct Rewriter<'a> {
    pub(super) blocks: Blocks<'a>,
    ids: &'a Ids,
    ticks: Ticks,
    tids: FxHashSet<u32>,
    spare_tid: u32,
    /// The thread's kernel id and name, written once it has a record.
    identity: (u32, String),
    /// Makes the ids of frames and tasks unique among recordings.
    id_prefix: u64,
    /// The ticks at which each open call was entered.
    starts: Vec<u64>,
    /// The calls that were closed as open, innermost first. They get exits only if the thread goes on.
    left_open: Vec<u32>,
    pub(super) has_calls: bool,
    /// The calls and the other events in the gaps that were written.
    pub(super) losses: FxHashMap<GapCause, (u64, u64)>,
    pub(super) reserved_events: u64,
}

impl<'a> Rewriter<'a> {
    pub(super) fn new(blocks: Blocks<'a>, ids: &'a Ids, ticks: Ticks) -> Self {
        Self {
            blocks,
            ids,
            ticks,
            tids: FxHashSet::default(),
            spare_tid: FIRST_SPARE_TID,
            identity: Default::default(),
            id_prefix: 0,
            starts: Vec::new(),
            left_open: Vec::new(),
            has_calls: false,
            losses: FxHashMap::default(),
            reserved_events: 0,
        }
    }

    #[inline]
    fn introduce(&mut self, ticks: u64) {
        if self.blocks.is_fresh() {
            self.blocks
                .event(ticks, Stored::Thread { os_tid: self.identity.0, name: Text::new(&self.identity.1) });
        }
    }

    #[inline]
    fn abandon_those_left_open(&mut self) {
        if !self.left_open.is_empty() {
            let now = self.blocks.now();
            self.blocks.event(now, Stored::Abandoned { count: self.left_open.len() as u32 });
            self.left_open.drain(..).for_each(|function| self.blocks.call(CallKind::Exit, function, now));
        }
    }

    /// A CallArg repeats the first integer, and each of clang's arguments, which are named by their place.
    fn repeat_argument(&mut self, name: &str, value: Value<'_>) {
        let index = name.strip_prefix("arg").and_then(|index| index.parse().ok());
        let integer = match value {
            Value::Unsigned(value) => value,
            Value::Signed(value) => value as u64,
            _ => return,
        };
        self.blocks.call_argument(index.unwrap_or(0), integer);
    }
}

impl Visitor for Rewriter<'_> {
    fn begin_thread(&mut self, thread: &Thread) {
        let mut tid = thread.xray_tid;
        // 0 is the process, and `llvm-xray stack` loses the two largest.
        while !(1..u32::MAX - 1).contains(&tid) || !self.tids.insert(tid) {
            (tid, self.spare_tid) = (self.spare_tid, self.spare_tid + 1);
        }
        self.blocks.switch(thread.pid, tid, true);
        self.identity = (thread.tid, thread.name.clone());
        self.id_prefix = u64::from(thread.recording).reverse_bits();
        self.left_open.clear();
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        let ticks = self.ticks.at(entry.time);
        self.introduce(ticks);
        self.abandon_those_left_open();
        if entry.clipped {
            self.blocks.event(ticks, Stored::Clipped { count: 1 });
        }
        self.blocks.call(CallKind::Enter, self.ids.of(entry.function), ticks);
        self.starts.push(self.blocks.now());
        self.has_calls = true;
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        let (function, start) = (self.ids.of(call.function), self.starts.pop().unwrap_or(0));
        if call.ending == CallEnd::Open {
            return self.left_open.push(function);
        }
        // Times are rounded to nanoseconds, but a whole call's length is not, and so stays exact.
        let ticks = if call.is_whole() { start.saturating_add(call.ticks) } else { self.ticks.at(call.end) };
        if call.ending == CallEnd::Abandoned {
            self.blocks.event(ticks, Stored::Abandoned { count: 1 });
        }
        self.blocks.call(CallKind::Exit, function, ticks);
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        let (clock, prefix) = (self.ticks, self.id_prefix);
        let ticks = clock.at(time);
        self.introduce(ticks);
        if !matches!(event, Event::Gap { .. } | Event::Stall { .. } | Event::OffCpu { .. }) {
            self.abandon_those_left_open();
        }
        let stored = match *event {
            Event::Mark { payload, cut, .. } => return self.blocks.mark(ticks, payload, cut),
            Event::Typed { event_type, .. } if event_type & 0xff00 == FIRST_TYPE => {
                return self.reserved_events += 1;
            }
            Event::Typed { event_type, payload } => return self.blocks.typed(ticks, event_type, payload),
            Event::Counter { name, value } => Stored::Counter { name: Text::new(name), value },
            Event::FrameBegin { id, name } => Stored::FrameBegin { id: id ^ prefix, name: Text::new(name) },
            Event::FrameEnd { id, name, duration } => {
                Stored::FrameEnd { id: id ^ prefix, duration: clock.length(duration), name: Text::new(name) }
            }
            Event::Caller(site) => Stored::Caller { site: site.0 + 1 },
            Event::Poll(Poll { task, first }) => Stored::Poll { task: task ^ prefix, first },
            Event::Argument { name, value } => {
                self.repeat_argument(name, value);
                Stored::Argument { name: Text::new(name), value }
            }
            Event::Property { key, value } => Stored::Property { key: Text::new(key), value },
            Event::TaskEnd { task, function, outcome } => {
                Stored::TaskEnd { task: task ^ prefix, function: self.ids.of(function), outcome }
            }
            Event::Gap { cause, calls, events, from, to } => {
                let loss = self.losses.entry(cause).or_default();
                *loss = (loss.0.saturating_add(calls), loss.1.saturating_add(events));
                Stored::Gap { cause, calls, events, from: clock.at(from), to: clock.at(to) }
            }
            // Nobody knows how much the damage took.
            Event::Damage => {
                Stored::Gap { cause: GapCause::Other, calls: 0, events: 0, from: ticks, to: ticks }
            }
            Event::Stall { from, to } => Stored::Stall { from: clock.at(from), to: clock.at(to) },
            Event::OffCpu { state, from, to } => {
                Stored::OffCpu { state, from: clock.at(from), to: clock.at(to) }
            }
            Event::PerfSample { counter, total } => Stored::PerfSample { counter, total },
            Event::OrphanExit { .. } => return,
        };
        self.blocks.event(ticks, stored);
    }

    fn is_done(&self) -> bool {
        self.blocks.has_failed()
    }
}

impl Windowed for Rewriter<'_> {}
