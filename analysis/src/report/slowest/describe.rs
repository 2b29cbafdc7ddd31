//! The second walk, which describes the calls that were picked.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::pick::{CallKey, Pick};
use super::{Callee, Inside, SlowCall};
use crate::model::counting::{Uncounted, count_of};
use crate::model::off_cpu::{OffCpuClock, OffCpuTime};
use crate::trace::{FunctionId, Thread, ThreadId, Trace, Window};
use crate::util::value::value_json;
use crate::walk::{Call, Data, Detail, Entry, Event, Visitor};

/// A picked call, while the second walk adds up its parts.
#[derive(Default)]
struct Description {
    call: SlowCall,
    off_time: OffCpuTime,
    /// Each callee with its ticks, which are rounded only as a sum.
    callees: FxHashMap<FunctionId, (Callee, u64)>,
    /// Its ticks in callees and gaps.
    not_self: u64,
}

impl Description {
    fn callee(&mut self, function: FunctionId) -> &mut (Callee, u64) {
        self.callees.entry(function).or_insert_with(|| (Callee { function, ..Callee::default() }, 0))
    }

    /// Adds the part of a direct callee's `call` that is not after `until`.
    fn add_callee(&mut self, call: &Call, until: u64) {
        if call.start > until {
            return;
        }
        let (callee, ticks) = self.callee(call.function);
        let uncounted = Uncounted::of(call, Window { since: 0, until });
        callee.count += if uncounted.is_empty() { count_of(call) } else { 0 };
        callee.uncounted.add(uncounted);
        if call.end > until {
            callee.total_ns = callee.total_ns.saturating_add(until - call.start);
        } else {
            *ticks = ticks.saturating_add(call.ticks);
        }
    }

    fn finish(self, trace: &Trace) -> SlowCall {
        let Self { call, off_time, callees, not_self } = self;
        let on_thread = call.task.map_or(call.duration_ns, |task| task.busy_ns);
        let split = trace.recording_of(call.thread).has_off_cpu.then(|| off_time.split(on_thread));
        let in_gaps = callees.values().fold(not_self, |rest, (_, ticks)| rest.saturating_sub(*ticks));
        let with_time = |(callee, ticks): (Callee, u64)| Callee {
            total_ns: callee.total_ns.saturating_add(trace.ns(ticks)),
            ..callee
        };
        let mut callees: Vec<Callee> = callees.into_values().map(with_time).collect();
        callees.sort_unstable_by_key(|callee| (Reverse(callee.total_ns), callee.function));
        let has_allocations = trace.recording_of(call.thread).has_allocations;
        SlowCall { split, callees, has_allocations, gap_ns: trace.ns(in_gaps), ..call }
    }
}

pub(super) struct Describer<'a> {
    wanted: &'a [bool],
    indexes: FxHashMap<CallKey, usize>,
    calls: Vec<Description>,
    /// The end of the selected window.
    until: u64,
    trace: &'a Trace,
    off_clock: OffCpuClock,
    /// The thread, and its recording.
    thread: (ThreadId, u32),
    entries: u64,
    stack: Vec<FunctionId>,
    described: Vec<OpenPick>,
}

/// An open call that was picked, or a poll of one.
struct OpenPick {
    index: usize,
    /// The length of the stack while it is innermost.
    height: usize,
    off_before: OffCpuTime,
}

impl<'a> Describer<'a> {
    pub(super) fn new(trace: &'a Trace, wanted: &'a [bool], picks: &[Pick], until: u64) -> Self {
        Self {
            wanted,
            indexes: picks.iter().enumerate().map(|(index, pick)| (pick.key, index)).collect(),
            calls: picks
                .iter()
                .map(|pick| Description { call: pick.undescribed(), ..Default::default() })
                .collect(),
            until,
            trace,
            off_clock: OffCpuClock::default(),
            thread: (ThreadId(0), 0),
            entries: 0,
            stack: Vec::new(),
            described: Vec::new(),
        }
    }

    pub(super) fn finish(self) -> Vec<SlowCall> {
        self.calls.into_iter().map(|description| description.finish(self.trace)).collect()
    }

    /// Has `add` count something for each picked call that is open: as its own, or as a direct callee's.
    fn add_inside(&mut self, add: impl Fn(&mut Inside)) {
        for described in &self.described {
            let description = &mut self.calls[described.index];
            add(match self.stack.get(described.height) {
                Some(&callee) => &mut description.callee(callee).0.inside,
                None => &mut description.call.inside,
            });
        }
    }

    fn describe(&mut self, key: CallKey, time: u64, is_beginning: bool) {
        let Some(&index) = self.indexes.get(&key) else { return };
        if is_beginning || self.calls[index].call.stack.is_empty() {
            self.calls[index].call.stack.clone_from(&self.stack);
        }
        let (height, off_before) = (self.stack.len(), self.off_clock.at(time));
        self.described.push(OpenPick { index, height, off_before });
    }

    /// Takes the end of a picked call or poll, of a direct callee of one, or of a call that is both.
    #[inline(never)]
    fn close(&mut self, call: &Call) {
        let height = self.stack.len();
        while let Some(described) = self.described.pop_if(|described| described.height == height) {
            let Description { call: slow, off_time, not_self, .. } = &mut self.calls[described.index];
            slow.self_ns = slow.self_ns.saturating_add(call.self_time);
            slow.site = slow.site.or(call.site);
            *off_time = off_time.plus(self.off_clock.at(call.end).since(described.off_before, call.duration));
            *not_self = not_self.saturating_add(call.ticks.saturating_sub(call.self_ticks));
        }
        for caller in self.described.iter().rev().take_while(|described| described.height + 1 == height) {
            self.calls[caller.index].add_callee(call, self.until);
        }
    }
}

impl Visitor for Describer<'_> {
    fn begin_thread(&mut self, thread: &Thread) {
        (self.thread, self.entries) = ((thread.id, thread.recording), 0);
        self.off_clock = OffCpuClock::new(self.trace, thread.id);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.stack.push(entry.function);
        if self.wanted[entry.function.index()] {
            self.entries += 1;
            self.describe(CallKey::Entry(self.thread.0, self.entries), entry.time, true);
        }
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        if self.described.last().is_some_and(|described| described.height + 1 >= self.stack.len()) {
            self.close(call);
        }
        self.stack.pop();
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        let innermost = self.described.last().filter(|described| described.height == self.stack.len());
        let call = innermost.map(|described| &mut self.calls[described.index].call);
        let (values, name, value) = match *event {
            Event::Interval(interval) => return self.off_clock.add(interval),
            Event::Data(Data::Sample(sample)) if time <= self.until => {
                return self.add_inside(|inside| inside.sampled.add(&sample));
            }
            Event::Data(Data::Allocations { made, .. }) if time <= self.until => {
                return self.add_inside(|inside| inside.allocated.add(made));
            }
            Event::Detail(Detail::Poll(poll)) => {
                return self.describe(CallKey::Task((self.thread.1, poll.task)), time, poll.first);
            }
            Event::Detail(Detail::Argument { name, value }) => {
                (call.map(|it| &mut it.arguments), name, value)
            }
            Event::Detail(Detail::Property { name, value }) => {
                (call.map(|it| &mut it.properties), name, value)
            }
            Event::Detail(Detail::Caller(_))
            | Event::Mark { .. }
            | Event::Data(_)
            | Event::FrameBegin { .. }
            | Event::FrameEnd { .. }
            | Event::TaskEnd { .. }
            | Event::OrphanExit { .. } => return,
        };
        if let Some(values) = values {
            values.insert(name.to_owned(), value_json(value));
        }
    }
}
