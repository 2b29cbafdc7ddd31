//! Splits wall time into running, preempted and blocked.

use flightline_format::event::OffCpuState;

use crate::trace::{ThreadId, Trace};
use crate::walk::Interval;

/// The parts of some wall time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct TimeSplit {
    /// On a CPU.
    pub running_ns: u64,
    /// Ready to run, while the kernel ran something else.
    pub preempted_ns: u64,
    /// Asleep or waiting.
    pub blocked_ns: u64,
    /// Not recorded.
    pub unknown_ns: u64,
}

/// Time not known to be running: preempted, blocked and unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct OffCpuTime([u64; 3]);

const PREEMPTED: usize = 0;
const BLOCKED: usize = 1;
const UNKNOWN: usize = 2;

impl OffCpuTime {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self([0, 1, 2].map(|at| self.0[at].saturating_add(other.0[at])))
    }

    /// What was added since `earlier`, cut down to fit in `wall`: the kernel's times can be a little off.
    pub(crate) fn since(self, earlier: Self, mut wall: u64) -> Self {
        Self([0, 1, 2].map(|at| {
            let part = self.0[at].saturating_sub(earlier.0[at]).min(wall);
            wall -= part;
            part
        }))
    }

    pub(crate) fn split(self, wall: u64) -> TimeSplit {
        let [preempted_ns, blocked_ns, unknown_ns] = self.since(Self::default(), wall).0;
        TimeSplit {
            running_ns: wall - preempted_ns - blocked_ns - unknown_ns,
            preempted_ns,
            blocked_ns,
            unknown_ns,
        }
    }
}

/// A thread's running total of time off the CPU.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct OffCpuClock {
    before: OffCpuTime,
    /// The latest interval, which may reach past the records seen so far.
    state: usize,
    from: u64,
    to: u64,
}

impl OffCpuClock {
    /// The clock at the start of `thread`. If its recording has no context switches, all its time is unknown.
    pub(crate) fn new(trace: &Trace, thread: ThreadId) -> Self {
        let to = if trace.recording_of(thread).has_off_cpu { 0 } else { u64::MAX };
        Self { state: UNKNOWN, to, ..Self::default() }
    }

    pub(crate) fn add(&mut self, Interval { kind, from, to }: Interval) {
        let state = match kind.off_cpu() {
            None => return,
            Some(OffCpuState::Preempted) => PREEMPTED,
            Some(OffCpuState::Blocked) => BLOCKED,
            Some(OffCpuState::Unknown | OffCpuState::Other) => UNKNOWN,
        };
        *self = Self { before: self.at(self.to), state, from: from.max(self.to), to: to.max(self.to) };
    }

    /// The total at `time`, which is not before the previous interval's end.
    pub(crate) fn at(&self, time: u64) -> OffCpuTime {
        let mut total = self.before;
        total.0[self.state] += time.clamp(self.from, self.to) - self.from;
        total
    }
}
