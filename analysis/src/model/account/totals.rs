//! What an account keeps for each function while it walks.

use flightline_format::event::TaskOutcome;

use crate::model::counting::Uncounted;
use crate::model::off_cpu::OffCpuTime;
use crate::model::tasks::Task;
use crate::trace::{FunctionId, Window};
use crate::util::histogram::Histogram;
use crate::walk::Allocated;

/// A whole call: its function and ticks.
pub(crate) type CallTicks = (FunctionId, u64);

/// The running totals of one row, in ticks.
#[derive(Clone, Debug, Default)]
pub(super) struct Totals {
    pub(super) sum: u64,
    pub(super) self_ticks: u64,
    pub(super) durations: Histogram,
    pub(super) total: u64,
    touched: bool,
    pub(super) uncounted: Uncounted,
    pub(super) open_self_ticks: u64,
    pub(super) off_cpu: OffCpuTime,
    pub(super) allocated: Allocated,
    pub(super) tasks: Option<Box<TaskTotals>>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct TaskTotals {
    pub(super) polls: u64,
    pub(super) cancelled: u64,
    pub(super) panicked: u64,
    pub(super) busy_ticks: u64,
    pub(super) wall_ns: u64,
    pub(super) walls: Histogram,
}

impl Totals {
    pub(super) fn is_empty(&self) -> bool {
        self.durations.is_empty()
            && self.total == 0
            && self.sum == 0
            && self.uncounted.is_empty()
            && self.allocated == Allocated::default()
    }

    /// Tasks are added last, so `other` has none.
    pub(super) fn merge(&mut self, other: Self) {
        if self.is_empty() {
            *self = other;
            return;
        }
        self.total = self.total.saturating_add(other.total);
        self.sum = self.sum.saturating_add(other.sum);
        self.self_ticks = self.self_ticks.saturating_add(other.self_ticks);
        self.durations.merge(&other.durations);
        self.uncounted.add(other.uncounted);
        self.open_self_ticks = self.open_self_ticks.saturating_add(other.open_self_ticks);
        self.off_cpu = self.off_cpu.plus(other.off_cpu);
        self.allocated.add(other.allocated);
    }

    pub(super) fn add_task(&mut self, task: &Task, window: Window) {
        let (tasks, uncounted) = (self.tasks.get_or_insert_default(), task.uncounted(window));
        self.uncounted.add(uncounted);
        if uncounted.is_empty() {
            self.durations.record(task.busy_ticks);
            tasks.polls += task.polls;
            tasks.cancelled += u64::from(task.outcome == Some(TaskOutcome::Cancelled));
            tasks.panicked += u64::from(task.outcome == Some(TaskOutcome::Panicked));
            tasks.busy_ticks = tasks.busy_ticks.saturating_add(task.busy_ticks);
            tasks.wall_ns = tasks.wall_ns.saturating_add(task.end - task.start);
            tasks.walls.record(task.end - task.start);
        }
    }
}

/// The totals of all functions, with a list of those in use, so that emptying it costs no more than filling it.
#[derive(Debug)]
pub(super) struct FunctionTable {
    totals: Vec<Totals>,
    touched: Vec<FunctionId>,
}

impl FunctionTable {
    pub(super) fn new(count: usize) -> Self {
        Self { totals: vec![Totals::default(); count], touched: Vec::new() }
    }

    #[inline]
    pub(super) fn touch(&mut self, function: FunctionId) -> &mut Totals {
        let totals = &mut self.totals[function.index()];
        if !std::mem::replace(&mut totals.touched, true) {
            self.touched.push(function);
        }
        totals
    }

    pub(super) fn add(&mut self, calls: &[CallTicks]) {
        for &(function, ticks) in calls {
            // The flag is in another cache line, so it is left alone once there is a duration.
            if self.totals[function.index()].durations.is_empty() {
                self.touch(function);
            }
            self.totals[function.index()].durations.record(ticks);
        }
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = (FunctionId, Totals)> {
        self.touched.drain(..).map(|function| (function, std::mem::take(&mut self.totals[function.index()])))
    }
}
