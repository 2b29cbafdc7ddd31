//! Writes each thread's calls and events again.

use flightline_format::event::{FIRST_TYPE, GapCause};
use flightline_format::{CallKind, Event as FileEvent, Ids, Text, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use super::FileClock;
use super::blocks::Blocks;
use crate::export::FIRST_SPARE_TID;
use crate::trace::Thread;
use crate::walk::{Call, CallEnd, Data, Detail, Entry, Event, Interval, Link, Poll, Sample, Visitor};

pub(super) struct Rewriter<'a> {
    pub(super) blocks: Blocks<'a>,
    ids: &'a [u32],
    ticks: FileClock,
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
    /// The tick from which the thread is covered, if there was a time in which it was not.
    covered_from: Option<u64>,
    shares_work: bool,
    /// The tick up to which the calls that were left open are known to last.
    open_until: u64,
    pub(super) has_calls: bool,
    /// The calls and the other events in the gaps that were written.
    pub(super) losses: FxHashMap<GapCause, (u64, u64)>,
    pub(super) reserved_events: u64,
}

impl<'a> Rewriter<'a> {
    pub(super) fn new(blocks: Blocks<'a>, ids: &'a [u32], ticks: FileClock) -> Self {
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
            covered_from: None,
            shares_work: false,
            open_until: 0,
            has_calls: false,
            losses: FxHashMap::default(),
            reserved_events: 0,
        }
    }

    #[inline]
    fn name_thread(&mut self, ticks: u64) {
        if self.blocks.is_fresh() {
            let (os_tid, name) = (self.identity.0, Text::new(&self.identity.1));
            self.blocks.event(ticks, FileEvent::Thread { os_tid, name });
        }
    }

    #[inline]
    fn abandon_those_left_open(&mut self) {
        if !self.left_open.is_empty() {
            let now = self.blocks.now();
            self.blocks.event(now, FileEvent::Abandoned { count: self.left_open.len() as u32 });
            self.left_open.drain(..).for_each(|function| self.blocks.call(CallKind::Exit, function, now));
        }
    }

    /// Ends what is covered at the tick `from`, and goes on at `to`.
    fn leave_out(&mut self, from: u64, to: u64) {
        if self.blocks.has_records {
            self.write_covered(from, false);
        }
        self.covered_from = Some(to);
    }

    fn write_covered(&mut self, to: u64, has_ended: bool) {
        let (from, ends_others_work) = (self.covered_from.unwrap_or(0), self.shares_work);
        self.blocks.end_span(FileEvent::Covered { from, to, has_ended, ends_others_work });
    }

    /// Also writes the argument as a CallArg record for `llvm-xray`, if it is the first integer or one of clang's.
    fn repeat_argument(&mut self, name: &str, value: Value<'_>) {
        let index = name.strip_prefix("arg").and_then(|index| index.parse().ok());
        let integer = match value {
            Value::Unsigned(value) => value,
            Value::Signed(value) => value as u64,
            Value::WideUnsigned(_)
            | Value::WideSigned(_)
            | Value::Float(_)
            | Value::Bool(_)
            | Value::Char(_)
            | Value::Text(_) => return,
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
        (self.covered_from, self.shares_work, self.open_until) = (None, thread.shares_work(), 0);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        let ticks = self.ticks.at(entry.time);
        self.name_thread(ticks);
        self.abandon_those_left_open();
        if entry.clipped {
            self.blocks.event(ticks, FileEvent::Clipped { count: 1 });
        }
        self.blocks.call(CallKind::Enter, self.ids[entry.function.index()], ticks);
        self.starts.push(self.blocks.now());
        self.has_calls = true;
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        let (function, start) = (self.ids[call.function.index()], self.starts.pop().unwrap_or(0));
        if call.ending == CallEnd::Open {
            self.open_until = self.ticks.at(call.end);
            return self.left_open.push(function);
        }
        // Times are rounded to nanoseconds, but a whole call's length is not, and so stays exact.
        let ticks = if call.is_whole() { start.saturating_add(call.ticks) } else { self.ticks.at(call.end) };
        if call.ending == CallEnd::Abandoned {
            self.blocks.event(ticks, FileEvent::Abandoned { count: 1 });
        }
        self.blocks.call(CallKind::Exit, function, ticks);
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        let (clock, prefix) = (self.ticks, self.id_prefix);
        let ticks = clock.at(time);
        if !matches!(event, Event::Interval(interval) if interval.kind.is_uncovered()) {
            self.name_thread(ticks);
        }
        // An interval may follow the calls that were left open. After a break, the thread goes on.
        if !matches!(event, Event::Interval(interval) if !interval.kind.is_break()) {
            self.abandon_those_left_open();
        }
        let stored = match *event {
            Event::Mark { payload, cut, .. } => return self.blocks.mark(ticks, payload, cut),
            Event::Data(Data::Typed { event_type, .. }) if event_type & 0xff00 == FIRST_TYPE => {
                return self.reserved_events += 1;
            }
            Event::Data(Data::Typed { event_type, payload }) => {
                return self.blocks.typed(ticks, event_type, payload);
            }
            Event::Data(Data::Counter { name, value }) => FileEvent::Counter { name: Text::new(name), value },
            Event::FrameBegin { id, name } => {
                FileEvent::FrameBegin { id: id ^ prefix, name: Text::new(name) }
            }
            Event::FrameEnd { id, name, duration, .. } => FileEvent::FrameEnd {
                id: id ^ prefix,
                duration: clock.length(duration),
                name: Text::new(name),
            },
            Event::Detail(Detail::Caller(site)) => FileEvent::Caller { site: site.0 + 1 },
            Event::Detail(Detail::Poll(Poll { task, first })) => {
                FileEvent::Poll { task: task ^ prefix, first }
            }
            Event::Detail(Detail::Argument { name, value }) => {
                self.repeat_argument(name, value);
                FileEvent::Argument { name: Text::new(name), value }
            }
            Event::Detail(Detail::Property { name, value }) => {
                FileEvent::Property { key: Text::new(name), value }
            }
            Event::TaskEnd { task, function, outcome } => {
                FileEvent::TaskEnd { task: task ^ prefix, function: self.ids[function.index()], outcome }
            }
            Event::Interval(Interval { kind, from, to }) => {
                match kind.file_event(clock.at(from), clock.at(to)) {
                    Some(stored) => stored,
                    None => return self.leave_out(clock.at(from), clock.at(to)),
                }
            }
            Event::Data(Data::PerfSample { counter, total }) => FileEvent::PerfSample { counter, total },
            Event::Data(Data::Sample(Sample { period_ns, stack, unbroken, .. })) => {
                let symbols = Vec::from_iter(stack.iter().map(|symbol| (symbol.0 + 1).to_le_bytes()));
                let sample =
                    FileEvent::Sample { at: ticks, period_ns, unbroken, symbols: Ids::new(&symbols) };
                return self.blocks.event(self.blocks.now(), sample);
            }
            Event::Data(Data::Unsampled { cause, samples, from, to }) => {
                FileEvent::Unsampled { cause, samples, from: clock.at(from), to: clock.at(to) }
            }
            Event::Data(Data::Allocations { made, .. }) => {
                FileEvent::Allocations { count: made.allocations, bytes: made.allocated_bytes }
            }
            Event::Data(Data::Link(link)) => match link {
                Link::Wake { task, site } => FileEvent::Wake { task: task ^ prefix, site },
                Link::Waker { task, waker } => {
                    FileEvent::Waker { task: task ^ prefix, waker: waker ^ prefix }
                }
                Link::Flow { id } => FileEvent::Flow { id: id ^ prefix },
                Link::Follow { id } => FileEvent::Follow { id: id ^ prefix },
                Link::Unfollow { id } => FileEvent::Unfollow { id: id ^ prefix },
            },
            Event::OrphanExit { .. } => return,
        };
        if let FileEvent::Gap { cause, calls, events, .. } = stored {
            let loss = self.losses.entry(cause).or_default();
            *loss = (loss.0.saturating_add(calls), loss.1.saturating_add(events));
        }
        self.blocks.event(ticks, stored);
    }

    fn end_thread(&mut self, _: &Thread) {
        if self.blocks.has_records {
            self.write_covered(self.open_until.max(self.blocks.now()), true);
        }
    }

    fn is_done(&self) -> bool {
        self.blocks.has_failed()
    }
}
