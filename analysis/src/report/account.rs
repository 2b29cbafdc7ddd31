//! Where the time went, function by function.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::mpsc::{SyncSender, sync_channel};

use serde::Serialize;

use super::off_cpu::{Coverage, OffClock, OffTime};
use super::scratch::{Batch, ByDepth};
use super::summing::{Summing, sum_up};
use super::tasks::each_task;
use super::totals::{Functions, Timing, Totals};
use super::{TimeSplit, Uncounted, counted};
use crate::walk::{self, Call, Entry, Event};
use crate::{Error, FunctionId, Progress, Selection, Thread, ThreadId, Trace, Window, cores};

/// While this many batches wait for the helper, the walk adds up its own.
const BATCHES_IN_FLIGHT: usize = 8;

/// One function's figures. With no whole call, its times are 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Row<'a> {
    /// The function.
    #[serde(skip)]
    pub function: FunctionId,
    /// The thread, in an account by thread.
    #[serde(skip)]
    pub thread: Option<ThreadId>,
    /// The function's XRay id.
    pub id: u32,
    /// Its name.
    pub name: &'a str,
    /// Its source file.
    pub file: Option<&'a str>,
    /// Its line.
    pub line: Option<u32>,
    /// Its whole calls. An asynchronous call counts once, and its duration is the sum of its polls.
    pub count: u64,
    /// The sum of their durations.
    pub sum_ns: u64,
    /// The same, but without calls that lie in another whole call of the function.
    pub total_ns: u64,
    /// Their time outside callees and gaps.
    pub self_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The median.
    pub p50_ns: u64,
    /// The 90th percentile.
    pub p90_ns: u64,
    /// The 99th percentile.
    pub p99_ns: u64,
    /// The longest.
    pub max_ns: u64,
    /// The calls that are in none of the figures above.
    #[serde(flatten)]
    pub uncounted: Uncounted,
    /// The budget muted the function for a time, so calls are missing.
    pub partial: bool,
    /// The parts of `total_ns`, if context switches were recorded.
    #[serde(flatten)]
    pub split: Option<TimeSplit>,
    /// More on an asynchronous function.
    #[serde(flatten)]
    pub tasks: Option<TaskFigures>,
}

/// The figures that only asynchronous calls have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct TaskFigures {
    /// The polls of the counted calls.
    pub polls: u64,
    /// The counted calls that were dropped before they gave a result.
    pub cancelled: u64,
    /// The counted calls that panicked.
    pub panicked: u64,
    /// The sum of their polls.
    pub busy_ns: u64,
    /// The sum of their times from first poll to end.
    pub wall_ns: u64,
    /// The median of those times.
    pub wall_p50_ns: u64,
    /// Their 99th percentile.
    pub wall_p99_ns: u64,
    /// The longest.
    pub wall_max_ns: u64,
}

/// What one row covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    /// A function.
    Function,
    /// A function on one thread. An asynchronous call counts on the thread that first polled it.
    FunctionAndThread,
    /// All functions of one name.
    Name,
}

/// The rows of the functions that ran in the selection, by thread and function.
pub fn account<'a>(
    trace: &'a Trace,
    selection: &Selection,
    grouping: Grouping,
    progress: Progress<'_>,
) -> Result<Vec<Row<'a>>, Error> {
    let by_thread = grouping == Grouping::FunctionAndThread;
    let mut ledger = Ledger::new(trace, grouping);
    std::thread::scope(|scope| {
        // One thread's records can only be walked in order, but another core can fill the histograms.
        let (sender, batches) = sync_channel::<Vec<Timing>>(BATCHES_IN_FLIGHT);
        let help = move || {
            let mut helper = Accountant::new(trace, selection.window);
            batches.iter().for_each(|batch| helper.functions.add(&batch));
            helper
        };
        let wants_help = !by_thread && walk::leaves_a_core_idle(trace, selection);
        let helper = wants_help.then(|| std::thread::Builder::new().spawn_scoped(scope, help).ok()).flatten();
        let sender = helper.is_some().then_some(sender);
        let new = move || Accountant {
            by_thread,
            helper: sender.clone(),
            ..Accountant::new(trace, selection.window)
        };
        for accountant in sum_up(trace, selection, Coverage::of(trace).any(), progress, new)? {
            ledger.add(accountant);
        }
        if let Some(helper) = helper {
            ledger.add(cores::join(helper));
        }
        Ok::<_, Error>(())
    })?;
    each_task(trace, selection, progress, |task| {
        ledger.entry(by_thread.then_some(task.thread), task.function).add_task(task, selection.window);
    })?;
    Ok(ledger.into_rows())
}

/// Totals the calls that it is shown. It leaves the counting of asynchronous calls to [`account`].
#[derive(Debug)]
pub(crate) struct Accountant {
    window: Window,
    by_thread: bool,
    functions: Functions,
    finished: Vec<(ThreadId, FunctionId, Totals)>,
    /// Each function's [`Totals::total`], apart because every entry reads it.
    totals: Vec<u64>,
    /// By depth, the total of an open call's function at its entry. A whole call sets the total to that plus its
    /// own duration, which replaces whatever recursive calls have added in between.
    totals_before: ByDepth<u64>,
    batch: Batch<Timing>,
    helper: Option<SyncSender<Vec<Timing>>>,
    /// `None` if no recording has context switches.
    coverage: Option<Coverage>,
    off_clock: OffClock,
    /// As `totals_before`, with the thread's clock at the entry.
    off_before: ByDepth<(OffTime, OffTime)>,
}

impl Accountant {
    pub(crate) fn new(trace: &Trace, window: Window) -> Self {
        Self {
            window,
            by_thread: false,
            functions: Functions::new(trace.functions().len()),
            helper: None,
            finished: Vec::new(),
            totals: vec![0; trace.functions().len()],
            totals_before: ByDepth::default(),
            batch: Batch::new((FunctionId(0), 0, 0)),
            coverage: Some(Coverage::of(trace)).filter(Coverage::any),
            off_clock: OffClock::default(),
            off_before: ByDepth::default(),
        }
    }

    #[inline(never)]
    fn add_batch(&mut self) {
        let batch = self.batch.take();
        if self.helper.as_ref().is_none_or(|helper| helper.try_send(batch.to_vec()).is_err()) {
            self.functions.add(batch);
        }
    }

    fn drain(&mut self) -> impl Iterator<Item = (FunctionId, Totals)> {
        self.functions.add(self.batch.take());
        // A function's calls may all have gone to the helper.
        if self.helper.is_some() {
            (0..self.totals.len() as u32).for_each(|index| _ = self.functions.touch(FunctionId(index)));
        }
        let with_total = |(function, mut totals): (FunctionId, Totals)| {
            totals.total = take(&mut self.totals[function.index()]);
            (function, totals)
        };
        self.functions.drain().map(with_total).filter(|(_, totals)| !totals.is_empty())
    }
}

impl Summing for Accountant {
    #[inline(always)]
    fn enter<const PLAIN: bool>(&mut self, entry: &Entry) {
        self.totals_before.set(entry.depth, self.totals[entry.function.index()]);
        if !PLAIN && self.coverage.is_some() {
            let before = self.functions.touch(entry.function).off_cpu;
            self.off_before.set(entry.depth, (before, self.off_clock.at(entry.time)));
        }
    }

    #[inline(always)]
    fn exit<const PLAIN: bool>(&mut self, call: &Call) {
        let window = if PLAIN { Window::ALL } else { self.window };
        if !counted(call, window) {
            let uncounted = Uncounted::of(call, window);
            if call.poll.is_none() && !uncounted.is_empty() {
                self.functions.touch(call.function).uncounted.add(uncounted);
            }
            return;
        }
        self.totals[call.function.index()] = self.totals_before.get(call.depth).saturating_add(call.ticks);
        if !PLAIN && self.coverage.is_some() {
            let (before, at_entry) = self.off_before.get(call.depth);
            let during = self.off_clock.at(call.end).since(at_entry, call.duration);
            self.functions.touch(call.function).off_cpu = before.plus(during);
        }
        if call.poll.is_some() {
            self.functions.touch(call.function).add_time(call.ticks, call.self_ticks);
        } else if self.batch.fill((call.function, call.ticks, call.self_ticks)) {
            self.add_batch();
        }
    }

    fn begin_thread(&mut self, thread: &Thread) {
        self.off_clock = self.coverage.as_ref().map(|coverage| coverage.clock(thread)).unwrap_or_default();
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        match *event {
            Event::OffCpu { state, from, to } => self.off_clock.add(state, from, to),
            Event::OrphanExit { function } if self.window.contains(time) => {
                self.functions.touch(function).uncounted.clipped += 1;
            }
            _ => {}
        }
    }

    fn end_thread(&mut self, thread: &Thread) {
        if self.by_thread {
            let rows: Vec<_> = self.drain().map(|(function, totals)| (thread.id, function, totals)).collect();
            self.finished.extend(rows);
        }
    }
}

/// Merges what accountants have found.
pub(crate) struct Ledger<'a> {
    trace: &'a Trace,
    /// With [`Grouping::Name`], the function that stands for each name so far.
    names: Option<BTreeMap<&'a str, FunctionId>>,
    rows: BTreeMap<(Option<ThreadId>, FunctionId), Totals>,
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(trace: &'a Trace, grouping: Grouping) -> Self {
        let named = (0..).map(FunctionId).zip(trace.functions()).map(|(id, function)| (&*function.name, id));
        Self { trace, names: (grouping == Grouping::Name).then(|| named.collect()), rows: BTreeMap::new() }
    }

    fn entry(&mut self, thread: Option<ThreadId>, function: FunctionId) -> &mut Totals {
        let function =
            self.names.as_ref().map_or(function, |names| names[&*self.trace.function(function).name]);
        self.rows.entry((thread, function)).or_default()
    }

    pub(crate) fn add(&mut self, mut accountant: Accountant) {
        for (function, totals) in accountant.drain() {
            self.entry(None, function).merge(totals);
        }
        for (thread, function, totals) in accountant.finished {
            self.entry(Some(thread), function).merge(totals);
        }
    }

    pub(crate) fn into_rows(self) -> Vec<Row<'a>> {
        let (trace, has_off_cpu) = (self.trace, Coverage::of(self.trace).any());
        let row = |((thread, id), totals): ((Option<ThreadId>, FunctionId), Totals)| {
            let (function, durations) = (trace.function(id), &totals.durations);
            Row {
                function: id,
                thread,
                id: function.xray_id,
                name: &function.name,
                file: function.file.as_deref(),
                line: function.line,
                count: durations.count(),
                sum_ns: trace.ns(totals.sum),
                total_ns: trace.ns(totals.total),
                self_ns: trace.ns(totals.own),
                min_ns: trace.ns(durations.min()),
                p50_ns: trace.ns(durations.percentile(50)),
                p90_ns: trace.ns(durations.percentile(90)),
                p99_ns: trace.ns(durations.percentile(99)),
                max_ns: trace.ns(durations.max()),
                uncounted: totals.uncounted,
                partial: function.muted,
                split: has_off_cpu.then(|| totals.off_cpu.split(trace.ns(totals.total))),
                tasks: totals.tasks.map(|tasks| TaskFigures {
                    polls: tasks.polls,
                    cancelled: tasks.cancelled,
                    panicked: tasks.panicked,
                    busy_ns: trace.ns(tasks.busy_ticks),
                    wall_ns: tasks.wall_ns,
                    wall_p50_ns: tasks.walls.percentile(50),
                    wall_p99_ns: tasks.walls.percentile(99),
                    wall_max_ns: tasks.walls.max(),
                }),
            }
        };
        self.rows.into_iter().map(row).collect()
    }
}
