//! Splits wall time into running, preempted and blocked.

use flightline_format::event::{OFF_CPU_SETTING, OffCpuState};

use crate::{Thread, Trace};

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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct OffTime([u64; 3]);

impl OffTime {
    pub(super) fn plus(self, other: Self) -> Self {
        Self([0, 1, 2].map(|at| self.0[at].saturating_add(other.0[at])))
    }

    /// What was added since `earlier`, cut down to fit in `wall`: the kernel's times can be a little off.
    pub(super) fn since(self, earlier: Self, mut wall: u64) -> Self {
        Self([0, 1, 2].map(|at| {
            let part = self.0[at].saturating_sub(earlier.0[at]).min(wall);
            wall -= part;
            part
        }))
    }

    pub(super) fn split(self, wall: u64) -> TimeSplit {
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
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct OffClock {
    before: OffTime,
    /// The latest stretch, which may reach past the records seen so far.
    state: usize,
    from: u64,
    to: u64,
}

impl OffClock {
    pub(super) fn add(&mut self, state: OffCpuState, from: u64, to: u64) {
        let state = match state {
            OffCpuState::Preempted => 0,
            OffCpuState::Blocked => 1,
            OffCpuState::Unknown | OffCpuState::Other => 2,
        };
        *self = Self { before: self.at(self.to), state, from: from.max(self.to), to: to.max(self.to) };
    }

    /// The total at `time`, which is not before the previous stretch's end.
    pub(super) fn at(&self, time: u64) -> OffTime {
        let mut total = self.before;
        total.0[self.state] += time.clamp(self.from, self.to) - self.from;
        total
    }
}

/// For each recording, whether it recorded context switches.
#[derive(Clone, Debug)]
pub(crate) struct Coverage(Vec<bool>);

impl Coverage {
    pub(crate) fn of(trace: &Trace) -> Self {
        let mut recorded = vec![false; trace.recordings.len()];
        for file in trace.files() {
            let mut counters = file.settings.iter().filter(|setting| setting.name == OFF_CPU_SETTING.0);
            recorded[file.recording as usize] |=
                file.tally.off_cpu_events > 0 || counters.any(|setting| setting.value == OFF_CPU_SETTING.1);
        }
        Self(recorded)
    }

    pub(super) fn any(&self) -> bool {
        self.0.contains(&true)
    }

    pub(crate) fn has(&self, thread: &Thread) -> bool {
        self.0[thread.recording as usize]
    }

    /// The clock at the start of `thread`. If nothing was recorded, all its time is unknown.
    pub(super) fn clock(&self, thread: &Thread) -> OffClock {
        let mut clock = OffClock::default();
        if !self.has(thread) {
            clock.add(OffCpuState::Unknown, 0, u64::MAX);
        }
        clock
    }
}
