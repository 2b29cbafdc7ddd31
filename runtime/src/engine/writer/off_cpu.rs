//! Turns the kernel's log of a thread's context switches into stretches off the CPU.

use std::ops::Range;

use flightline_format::event::OffCpuState;
use flightline_ring::OffCpu;

use super::recording::Recording;
use crate::engine::sys::SysResult;
use crate::engine::sys::memory::Pages;
use crate::engine::sys::perf::{Switch, SwitchLog};

/// As many as the kernel's log gives in four passes. In flight mode, that is also the history that is kept.
const KEPT: u64 = 8192;

/// What one stretch takes in a file.
pub(super) const EVENT_BYTES: usize = 33;

/// One thread's latest stretches.
pub(super) struct Stretches {
    /// State, start and end. Stretch number `n` is in slot `n % KEPT`.
    slots: Pages<[u64; 3]>,
    /// How many there have been.
    count: u64,
    /// The stretch that has not ended yet.
    open: Option<(OffCpuState, u64)>,
    /// The time of the latest switch.
    latest: u64,
}

impl Stretches {
    /// Those of a thread whose first event was at the tick `began`.
    pub(super) fn new(began: u64) -> SysResult<Self> {
        Ok(Self { slots: Pages::zeroed(KEPT as usize)?, count: 0, open: None, latest: began })
    }

    /// Notes that nothing is known of the thread up to `now`. Without a stretch, it would be taken for running.
    pub(super) fn pass_unseen(&mut self, now: u64) {
        if now > self.latest {
            self.open = Some((OffCpuState::Unknown, self.latest));
            self.end_open(now);
            self.latest = now;
        }
    }

    pub(super) fn read(&mut self, log: &SwitchLog, recording: &Recording) {
        log.read(|switch| {
            let (Switch::In(at) | Switch::Out { at, .. } | Switch::Lost(at)) = switch;
            // The rate changes a little from pass to pass, which must not reorder them.
            let at = recording.ticks_at_kernel_time(at).max(self.latest);
            match switch {
                Switch::In(_) => self.end_open(at),
                Switch::Out { preempted: true, .. } => self.open = Some((OffCpuState::Preempted, at)),
                Switch::Out { preempted: false, .. } => self.open = Some((OffCpuState::Blocked, at)),
                Switch::Lost(_) => self.pass_unseen(at),
            }
            self.latest = at;
        });
    }

    fn end_open(&mut self, at: u64) {
        if let Some((state, from)) = self.open.take() {
            self.slots[(self.count % KEPT) as usize] = [state as u64, from, at];
            self.count += 1;
        }
    }

    /// How many stretches have ended so far.
    pub(super) fn count(&self) -> u64 {
        self.count
    }

    /// How many of them are still known.
    pub(super) fn kept(&self) -> u64 {
        self.count.min(KEPT)
    }

    /// The stretches with these numbers. Any that are no longer kept become one unknown stretch from `since`.
    pub(super) fn ended(&self, numbers: Range<u64>, since: u64) -> impl Iterator<Item = OffCpu> {
        self.among_latest(self.kept(), numbers, since)
    }

    /// All stretches, as if only the latest `count` were kept.
    pub(super) fn latest(&self, count: u64, since: u64) -> impl Iterator<Item = OffCpu> {
        self.among_latest(count.max(1).min(self.kept()), 0..self.count, since)
    }

    fn among_latest(&self, count: u64, numbers: Range<u64>, since: u64) -> impl Iterator<Item = OffCpu> {
        let stretch = |number: u64| {
            let [state, from, to] = self.slots[(number % KEPT) as usize];
            OffCpu { state: OffCpuState::from_code(state as u8), from, to }
        };
        let oldest = self.count - count;
        let forgotten = OffCpu { state: OffCpuState::Unknown, from: since, to: stretch(oldest).from };
        let forgotten = (numbers.start < oldest && since < forgotten.to).then_some(forgotten);
        forgotten.into_iter().chain((numbers.start.max(oldest)..numbers.end).map(stretch))
    }

    /// The stretch that the thread is still in at `now`.
    pub(super) fn unfinished(&self, now: u64) -> Option<OffCpu> {
        self.open.map(|(state, from)| OffCpu { state, from, to: now.max(from) })
    }
}
