//! What two builds are compared by.

use crate::report::account::Row;

/// A figure of one function in one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Time outside callees.
    SelfTime,
    /// Time with callees.
    Total,
    /// As `Total`, but an asynchronous call lasts from its first poll to its end.
    Wall,
    /// The part of `Total` that was on the CPU.
    Running,
    /// The wall time of the median call.
    P50,
    /// The 99th percentile of the calls' wall times.
    P99,
    /// Whole calls.
    Count,
    /// The allocations that they made themselves.
    Allocations,
}

/// What a change is a share of, all in the earlier build.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Wholes {
    pub(super) self_ns: f64,
    /// The sum of all functions' figures.
    pub(super) sum: f64,
    /// The largest figure of any function.
    pub(super) largest: f64,
}

impl Measure {
    /// The figure in `row`. A percentile of no calls is none.
    pub(super) fn of(self, row: &Row<'_>) -> Option<u64> {
        let percentile = |ns| (row.count > 0).then_some(ns);
        match self {
            Self::SelfTime => Some(row.self_ns),
            Self::Total => Some(row.total_ns),
            Self::Wall => Some(row.tasks.map_or(row.total_ns, |tasks| tasks.wall_ns)),
            Self::Running => row.split.map(|split| split.running_ns),
            Self::P50 => percentile(row.tasks.map_or(row.p50_ns, |tasks| tasks.wall_p50_ns)),
            Self::P99 => percentile(row.tasks.map_or(row.p99_ns, |tasks| tasks.wall_p99_ns)),
            Self::Count => Some(row.count),
            Self::Allocations => row.allocated.map(|made| made.allocations),
        }
    }

    /// Whether it is a sum over calls, so that programs add up and no call makes 0.
    pub(super) fn is_sum(self) -> bool {
        !matches!(self, Self::P50 | Self::P99)
    }

    /// What the change of a function is a share of, if its `own` figure was this.
    pub(super) fn base(self, own: f64, wholes: Wholes) -> f64 {
        match self {
            Self::SelfTime | Self::Total => wholes.self_ns,
            // Calls that wait side by side can add up to far more than the run.
            Self::Wall => wholes.self_ns.max(own),
            Self::Running => wholes.largest,
            Self::Allocations => wholes.sum,
            Self::Count if own == 0.0 => wholes.sum,
            Self::P50 | Self::P99 | Self::Count => own,
        }
    }
}

/// The time that a function's calls spent between their polls, or blocked, if the trace tells either.
pub(super) fn waiting_ns(row: &Row<'_>) -> Option<u64> {
    let awaiting = row.tasks.map(|tasks| tasks.wall_ns.saturating_sub(tasks.busy_ns));
    awaiting.into_iter().chain(row.split.map(|split| split.blocked_ns)).reduce(u64::saturating_add)
}
