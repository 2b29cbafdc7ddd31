//! The longest calls of a function, with their arguments, stacks and callees.
//!
//! One walk picks them and a second describes them, so that no other call's arguments or stack is copied.

use std::cmp::Reverse;

use flightline_format::event::TaskOutcome;
use rustc_hash::FxHashMap;

use crate::model::counting::{Uncounted, count_of, function_mask};
use crate::model::off_cpu::{OffCpuClock, OffCpuTime, TimeSplit};
use crate::model::tasks::{Task, TaskKey, each_task, polling_threads};
use crate::trace::{Error, FunctionId, Selection, SiteId, Thread, ThreadId, Trace, Window};
use crate::util::Progress;
use crate::util::top::Top;
use crate::util::value::{Values, value_json};
use crate::walk::{self, Call, Detail, Entry, Event, Visitor};

/// One call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SlowCall {
    /// Its thread; for an asynchronous call, that of its first poll.
    pub thread: ThreadId,
    /// When it began.
    pub start_ns: u64,
    /// Its wall time, or as much of it as was seen.
    pub duration_ns: u64,
    /// Whether it is clipped or open, so that its times are only lower bounds.
    pub uncounted: Uncounted,
    /// Its time outside callees and gaps.
    pub self_ns: u64,
    /// Its direct callees, the most costly first. For an asynchronous call, those of all its polls.
    pub callees: Vec<Callee>,
    /// Its own time in gaps, where calls were dropped.
    pub gap_ns: u64,
    /// The parts of its time on a thread, if context switches were recorded.
    pub split: Option<TimeSplit>,
    /// The open functions, from the outermost to its own.
    pub stack: Vec<FunctionId>,
    /// Where it was called from.
    pub site: Option<SiteId>,
    /// Its arguments.
    pub arguments: Values,
    /// Its properties.
    pub properties: Values,
    /// More, if it is asynchronous.
    pub task: Option<SlowTask>,
}

/// The calls that one call made of one function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Callee {
    /// The function.
    pub function: FunctionId,
    /// The whole calls. An asynchronous one counts if it was first polled here.
    pub count: u64,
    /// The caller's time in them, with what was seen of those that are not whole.
    pub total_ns: u64,
    /// The calls that are not whole.
    pub uncounted: Uncounted,
}

/// What only an asynchronous call has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlowTask {
    /// The sum of its polls.
    pub busy_ns: u64,
    /// Their number.
    pub polls: u64,
    /// How it ended, if it did.
    pub outcome: Option<TaskOutcome>,
}

/// The `limit` longest whole calls of `functions`, longest first. Among them stand up to `limit` clipped or open
/// calls that are known to be as long: in a snapshot, the call that one looks for is often still running.
pub fn slowest(
    trace: &Trace,
    selection: &Selection,
    functions: &[FunctionId],
    limit: usize,
    progress: Progress<'_>,
) -> Result<Vec<SlowCall>, Error> {
    let wanted = &function_mask(trace, functions);
    let picks = pick(trace, selection, wanted, limit, progress)?;
    let mut threads: Vec<ThreadId> = picks.iter().map(|pick| pick.thread).collect();
    if picks.iter().any(|pick| pick.task.is_some()) {
        threads.extend(polling_threads(trace));
    }
    threads.sort_unstable();
    threads.dedup();
    // The two ends of a call and its duration are rounded apart.
    let ends = picks.iter().map(|pick| pick.start.0.saturating_add(pick.duration).saturating_add(1));
    let window = Window { since: 0, until: ends.max().unwrap_or(0) };
    let mut describer = Describer {
        wanted,
        indexes: picks.iter().enumerate().map(|(index, pick)| (pick.key, index)).collect(),
        calls: picks
            .iter()
            .map(|pick| Description { call: pick.undescribed(), ..Default::default() })
            .collect(),
        until: selection.window.until,
        trace,
        off_clock: OffCpuClock::default(),
        thread: (ThreadId(0), 0),
        entries: 0,
        stack: Vec::new(),
        described: Vec::new(),
    };
    walk::threads(trace, &Selection { threads, window }, progress, &mut describer)?;
    Ok(describer.calls.into_iter().map(|description| description.finish(trace)).collect())
}

/// Identifies a call in both walks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum CallKey {
    /// A thread, and the number of its entries of wanted functions up to this one.
    Entry(ThreadId, u64),
    Task(TaskKey),
}

/// Of two calls that are equally long, the earlier is picked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Pick {
    duration: u64,
    start: Reverse<u64>,
    thread: ThreadId,
    key: CallKey,
    task: Option<SlowTask>,
    uncounted: Uncounted,
}

impl Pick {
    fn undescribed(&self) -> SlowCall {
        let &Self { thread, start: Reverse(start_ns), duration: duration_ns, uncounted, task, .. } = self;
        SlowCall { thread, start_ns, duration_ns, uncounted, task, ..SlowCall::default() }
    }
}

fn pick(
    trace: &Trace,
    selection: &Selection,
    wanted: &[bool],
    limit: usize,
    progress: Progress<'_>,
) -> Result<Vec<Pick>, Error> {
    let (window, mut picks) = (selection.window, Picks::new(limit));
    let new = || {
        let (thread, entries, open) = Default::default();
        Picker { window, wanted, thread, entries, open, picks: Picks::new(limit) }
    };
    for picker in walk::parallel(trace, selection, progress, new)? {
        picker.picks.into_sorted().into_iter().for_each(|pick| picks.offer(pick));
    }
    each_task(trace, selection, progress, |task| {
        if task.polls > 0 && wanted[task.function.index()] {
            let &Task { thread, start, polls, outcome, .. } = task;
            let (duration, key) = (task.end.min(window.until).saturating_sub(start), CallKey::Task(task.key));
            let (uncounted, busy_ns) = (task.uncounted(window), trace.ns(task.busy_ticks));
            let task = Some(SlowTask { busy_ns, polls, outcome });
            picks.offer(Pick { duration, start: Reverse(start), thread, key, task, uncounted });
        }
    })?;
    Ok(picks.into_sorted())
}

struct Picks {
    limit: usize,
    whole: Top<Pick>,
    uncounted: Top<Pick>,
}

impl Picks {
    fn new(limit: usize) -> Self {
        Self { limit, whole: Top::new(limit), uncounted: Top::new(limit) }
    }

    #[inline]
    fn offer(&mut self, pick: Pick) {
        // An abandoned call may have ended at once, so nothing is known of its length.
        if pick.uncounted.is_empty() {
            self.whole.offer(pick);
        } else if pick.uncounted.abandoned == 0 {
            self.uncounted.offer(pick);
        }
    }

    fn into_sorted(self) -> Vec<Pick> {
        let mut picks: Vec<Pick> = self.whole.into_sorted().collect();
        let least = picks.last().filter(|_| picks.len() == self.limit).map_or(0, |pick| pick.duration);
        picks.extend(self.uncounted.into_sorted().filter(|pick| pick.duration >= least));
        picks.sort_unstable_by_key(|&pick| Reverse(pick));
        picks
    }
}

struct Picker<'a> {
    window: Window,
    wanted: &'a [bool],
    thread: ThreadId,
    entries: u64,
    open: Vec<u64>,
    picks: Picks,
}

impl Visitor for Picker<'_> {
    fn begin_thread(&mut self, thread: &Thread) {
        (self.thread, self.entries) = (thread.id, 0);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        if self.wanted[entry.function.index()] {
            self.entries += 1;
            self.open.push(self.entries);
        }
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        let Some(entry) = self.open.pop_if(|_| self.wanted[call.function.index()]) else { return };
        if call.poll.is_some() || !self.window.touches(call.start, call.end) {
            return;
        }
        let uncounted = Uncounted::of(call, self.window);
        let duration =
            if call.end > self.window.until { self.window.until - call.start } else { call.duration };
        let (thread, key) = (self.thread, CallKey::Entry(self.thread, entry));
        self.picks.offer(Pick { duration, start: Reverse(call.start), thread, key, task: None, uncounted });
    }

    /// Calls are picked by their length alone.
    fn event(&mut self, _: u64, _: &Event<'_>) {}
}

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
    /// Adds the part of a direct callee's `call` that is not after `until`.
    fn add_callee(&mut self, call: &Call, until: u64) {
        if call.start > until {
            return;
        }
        let new = || (Callee { function: call.function, ..Callee::default() }, 0);
        let (callee, ticks) = self.callees.entry(call.function).or_insert_with(new);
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
        SlowCall { split, callees, gap_ns: trace.ns(in_gaps), ..call }
    }
}

struct Describer<'a> {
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

impl Describer<'_> {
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
