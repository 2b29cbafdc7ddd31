//! Where the time went, function by function.

mod totals;

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::mpsc::SyncSender;

use rustc_hash::FxHashMap;
use serde::Serialize;

pub(crate) use self::totals::CallTicks;
use self::totals::{FunctionTable, Totals};
use crate::model::counting::{Uncounted, is_counted};
use crate::model::off_cpu::{OffCpuClock, OffCpuTime, TimeSplit};
use crate::model::tasks::Task;
use crate::trace::{FunctionId, GroupBy, Thread, ThreadId, Trace, Window};
use crate::util::hot_loop::{Batch, ByDepth};
use crate::walk::{Allocated, Call, Entry, Event, Visitor};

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
    /// The self time that the open ones have had by the end of the trace, or 0 in a window.
    #[serde(skip)]
    pub open_self_ns: u64,
    /// The function was not recorded throughout, so calls may be missing.
    pub partial: bool,
    /// The parts of `total_ns`, if context switches were recorded.
    #[serde(flatten)]
    pub split: Option<TimeSplit>,
    /// What the counted calls allocated themselves, if allocations were counted.
    #[serde(flatten)]
    pub allocated: Option<Allocated>,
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

/// The sums of a function's [`Totals`], which every call adds to, in half a cache line.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(32))]
struct Sums {
    total: u64,
    sum: u64,
    self_ticks: u64,
    /// The function is among those that `functions` will give.
    is_touched: bool,
}

/// Adds up the calls that it is shown. Of polls it takes only the time: [`AccountMerger::add_task`] counts tasks.
///
/// Only a window and time off the CPU need nanoseconds. Without either, it converts no ticks.
#[derive(Debug)]
pub(crate) struct AccountBuilder<'a, const WINDOW_OR_OFF_CPU: bool = false> {
    trace: &'a Trace,
    window: Window,
    /// Keeps the threads apart.
    pub(crate) by_thread: bool,
    functions: FunctionTable,
    finished: Vec<(ThreadId, FunctionId, Totals)>,
    sums: Vec<Sums>,
    /// By depth, the total of an open call's function at its entry. A whole call sets the total to that plus its
    /// own duration, which replaces whatever recursive calls have added in between.
    totals_before: ByDepth<u64>,
    batch: Batch<CallTicks>,
    /// Another core, which takes batches while it keeps up.
    pub(crate) helper: Option<SyncSender<Vec<CallTicks>>>,
    has_off_cpu: bool,
    off_clock: OffCpuClock,
    /// As `totals_before`, with the thread's clock at the entry.
    off_before: ByDepth<(OffCpuTime, OffCpuTime)>,
}

impl<'a, const WINDOW_OR_OFF_CPU: bool> AccountBuilder<'a, WINDOW_OR_OFF_CPU> {
    pub(crate) fn new(trace: &'a Trace, window: Window) -> Self {
        Self {
            trace,
            window,
            by_thread: false,
            functions: FunctionTable::new(trace.functions().len()),
            finished: Vec::new(),
            sums: vec![Sums::default(); trace.functions().len()],
            totals_before: ByDepth::default(),
            batch: Batch::new((FunctionId(0), 0)),
            helper: None,
            has_off_cpu: trace.has_off_cpu(),
            off_clock: OffCpuClock::default(),
            off_before: ByDepth::default(),
        }
    }

    /// Adds the time of a call that has ended, without counting the call.
    #[inline(always)]
    pub(crate) fn add_time(&mut self, call: &Call) {
        // In the walk's hot loop, this is known to be false.
        if call.allocated != Allocated::default() && call.is_whole() {
            self.functions.touch(call.function).allocated.add(call.allocated);
        }
        let sums = &mut self.sums[call.function.index()];
        if !sums.is_touched {
            sums.is_touched = true;
            self.functions.touch(call.function);
        }
        sums.total = self.totals_before.get(call.depth).saturating_add(call.ticks);
        sums.sum = sums.sum.saturating_add(call.ticks);
        sums.self_ticks = sums.self_ticks.saturating_add(call.self_ticks);
    }

    /// Does a helper's part: adds a batch that another builder has sent.
    pub(crate) fn add_batch(&mut self, batch: &[CallTicks]) {
        self.functions.add(batch);
    }

    #[inline(never)]
    fn flush_batch(&mut self) {
        let batch = self.batch.take();
        if self.helper.as_ref().is_none_or(|helper| helper.try_send(batch.to_vec()).is_err()) {
            self.functions.add(batch);
        }
    }

    fn drain(&mut self) -> impl Iterator<Item = (FunctionId, Totals)> {
        self.functions.add(self.batch.take());
        let with_sums = |(function, mut totals): (FunctionId, Totals)| {
            Sums { total: totals.total, sum: totals.sum, self_ticks: totals.self_ticks, .. } =
                take(&mut self.sums[function.index()]);
            (function, totals)
        };
        self.functions.drain().map(with_sums).filter(|(_, totals)| !totals.is_empty())
    }
}

impl<const WINDOW_OR_OFF_CPU: bool> Visitor for AccountBuilder<'_, WINDOW_OR_OFF_CPU> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.totals_before.set(entry.depth, self.sums[entry.function.index()].total);
        if WINDOW_OR_OFF_CPU && self.has_off_cpu {
            let before = self.functions.touch(entry.function).off_cpu;
            self.off_before.set(entry.depth, (before, self.off_clock.at(entry.time)));
        }
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        let window = if WINDOW_OR_OFF_CPU { self.window } else { Window::ALL };
        if !is_counted(call, window) {
            let uncounted = Uncounted::of(call, window);
            if call.poll.is_none() && !uncounted.is_empty() {
                let totals = self.functions.touch(call.function);
                totals.uncounted.add(uncounted);
                if uncounted.open != 0 && window == Window::ALL {
                    totals.open_self_ticks = totals.open_self_ticks.saturating_add(call.self_ticks);
                }
            }
            return;
        }
        self.add_time(call);
        if WINDOW_OR_OFF_CPU && self.has_off_cpu {
            let (before, at_entry) = self.off_before.get(call.depth);
            let during = self.off_clock.at(call.end).since(at_entry, call.duration);
            self.functions.touch(call.function).off_cpu = before.plus(during);
        }
        if call.poll.is_none() && self.batch.fill((call.function, call.ticks)) {
            self.flush_batch();
        }
    }

    fn begin_thread(&mut self, thread: &Thread) {
        self.off_clock = OffCpuClock::new(self.trace, thread.id);
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        match *event {
            Event::Interval(interval) => self.off_clock.add(interval),
            Event::OrphanExit { function } if self.window.contains(time) => {
                self.functions.touch(function).uncounted.clipped += 1;
            }
            Event::Mark { .. }
            | Event::Data(_)
            | Event::FrameBegin { .. }
            | Event::FrameEnd { .. }
            | Event::Detail(_)
            | Event::TaskEnd { .. }
            | Event::OrphanExit { .. } => {}
        }
    }

    fn end_thread(&mut self, thread: &Thread) {
        if self.by_thread {
            let rows: Vec<_> = self.drain().map(|(function, totals)| (thread.id, function, totals)).collect();
            self.finished.extend(rows);
        }
    }
}

/// Merges the totals of several builders into rows.
pub(crate) struct AccountMerger<'a> {
    trace: &'a Trace,
    /// With [`Grouping::Name`], for each function the one that stands for its name.
    namesakes: Option<Vec<FunctionId>>,
    rows: BTreeMap<(Option<ThreadId>, FunctionId), Totals>,
}

impl<'a> AccountMerger<'a> {
    pub(crate) fn new(trace: &'a Trace, grouping: Grouping) -> Self {
        let namesakes = (grouping == Grouping::Name).then(|| {
            let names = || trace.functions().iter().map(|function| &*function.name);
            let last: FxHashMap<_, _> = names().zip((0..).map(FunctionId)).collect();
            names().map(|name| last[name]).collect()
        });
        Self { trace, namesakes, rows: BTreeMap::new() }
    }

    fn entry(&mut self, thread: Option<ThreadId>, function: FunctionId) -> &mut Totals {
        let function = self.namesakes.as_ref().map_or(function, |namesakes| namesakes[function.index()]);
        self.rows.entry((thread, function)).or_default()
    }

    pub(crate) fn add<const WINDOW_OR_OFF_CPU: bool>(
        &mut self,
        mut builder: AccountBuilder<'_, WINDOW_OR_OFF_CPU>,
    ) {
        for (function, totals) in builder.drain() {
            self.entry(None, function).merge(totals);
        }
        for (thread, function, totals) in builder.finished {
            self.entry(Some(thread), function).merge(totals);
        }
    }

    pub(crate) fn add_task(&mut self, thread: Option<ThreadId>, task: &Task, window: Window) {
        self.entry(thread, task.function).add_task(task, window);
    }

    pub(crate) fn into_rows(self) -> Vec<Row<'a>> {
        let (trace, has_off_cpu, has_allocations) =
            (self.trace, self.trace.has_off_cpu(), self.trace.has_allocations());
        // A crate's tasks lie inside each other and beside its plain calls, so their sums would say nothing.
        let has_task_figures = trace.grouped_by() != Some(GroupBy::Crate);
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
                self_ns: trace.ns(totals.self_ticks),
                min_ns: trace.ns(durations.min()),
                p50_ns: trace.ns(durations.percentile(50)),
                p90_ns: trace.ns(durations.percentile(90)),
                p99_ns: trace.ns(durations.percentile(99)),
                max_ns: trace.ns(durations.max()),
                uncounted: totals.uncounted,
                open_self_ns: trace.ns(totals.open_self_ticks),
                partial: function.partial,
                split: has_off_cpu.then(|| totals.off_cpu.split(trace.ns(totals.total))),
                allocated: has_allocations.then_some(totals.allocated),
                tasks: totals.tasks.filter(|_| has_task_figures).map(|tasks| TaskFigures {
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
