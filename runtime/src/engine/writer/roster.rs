//! The threads that the writer knows of, and finding out when they end.

use flightline_ring::Position;

use super::budget;
use super::off_cpu::Stretches;
use super::recording::Recording;
use super::stream::Following;
use crate::engine::sys::memory::PageVec;
use crate::engine::sys::perf::SwitchLog;
use crate::engine::sys::{self, SysResult};
use crate::engine::thread::Custody;
use crate::engine::{counters, persist};

/// One thread of the recording.
pub(super) struct Member {
    pub(super) state: Custody,
    /// In stream mode, once the thread has been read from.
    pub(super) following: Option<Following>,
    pub(super) stretches: Option<Stretches>,
    switches: Option<SwitchLog>,
    /// The kernel gave it a log of its switches.
    is_watched: bool,
    /// The bytes that its ring takes, once the thread has ended and the rest is freed.
    shrunk_to: Option<usize>,
    pub(super) usage: budget::Usage,
    /// The thread will write nothing more.
    pub(super) has_ended: bool,
    /// When that was found out, on `CLOCK_MONOTONIC`.
    pub(super) ended_ns: u64,
    seen_end: Position,
    idle_passes: u32,
}

impl Member {
    /// Looks at whether the thread has ended. Asking the kernel is for threads that have just fallen silent, and
    /// ever more seldom for those that stay so.
    pub(super) fn look(&mut self) {
        let end = self.state.ring().end();
        let is_new = self.seen_end == Position(0);
        self.idle_passes = if std::mem::replace(&mut self.seen_end, end) == end {
            self.idle_passes.wrapping_add(1)
        } else {
            0
        };
        let is_due = is_new || self.idle_passes.is_power_of_two() || self.idle_passes % 16 == 15;
        if !self.has_ended && is_due && self.state.is_done() {
            (self.has_ended, self.ended_ns) = (true, sys::monotonic_ns());
        }
    }

    /// Whether the thread has been silent for just long enough to be worth a look at its name.
    pub(super) fn has_settled(&self) -> bool {
        self.idle_passes == 4
    }

    pub(super) fn read_switches(&mut self, recording: &Recording) {
        if let (Some(stretches), Some(log)) = (&mut self.stretches, &self.switches) {
            stretches.read(log, recording);
        }
        // It is locked memory, which the living need.
        self.switches.take_if(|_| self.has_ended);
    }

    /// For a thread that has ended: frees all but its events, and gives the bytes that those take.
    pub(super) fn shrink(&mut self) -> usize {
        *self
            .shrunk_to
            .get_or_insert_with(|| self.state.shrink().unwrap_or_else(|| self.state.ring().used_bytes()))
    }

    /// If the kernel refused the thread its log of switches, notes that all of its time so far is unknown.
    pub(super) fn cover_unwatched_time(&mut self, recording: &Recording) {
        if let (Some(stretches), false) = (&mut self.stretches, self.is_watched) {
            let ended = self.has_ended.then(|| recording.calibration.ticks_at(self.ended_ns));
            stretches.pass_unseen(ended.unwrap_or_else(|| recording.now()));
        }
    }

    /// Gives the thread's name if it has changed. A thread may record before it is named.
    pub(super) fn new_name(&self, recording: &Recording) -> Option<[u8; 16]> {
        let (ring, tid) = (self.state.ring(), self.state.os_tid);
        let name = (!self.has_ended && tid != recording.pid).then(|| sys::thread::name_of(tid))??;
        (name != ring.identity().name).then(|| ring.rename(name)).map(|()| name)
    }

    /// Deletes the ring's file, if it has one.
    pub(super) fn forget(&self) {
        persist::remove_ring(self.state.ring().identity().id);
    }
}

pub(super) struct Roster {
    recording_number: u32,
    pub(super) members: PageVec<Member>,
    /// Rings of earlier recordings, whose threads may still touch them. They are freed or handed on with this.
    leftovers: PageVec<Custody>,
}

impl Roster {
    pub(super) fn new(recording_number: u32) -> SysResult<Self> {
        Ok(Self { recording_number, members: PageVec::new()?, leftovers: PageVec::new()? })
    }

    /// Takes in the threads that have made their first event.
    pub(super) fn admit(&mut self, recording: &Recording) {
        let known = self.members.len();
        for state in Custody::take_arrivals() {
            if state.recording() != self.recording_number {
                drop(self.leftovers.push(state));
                continue;
            }
            let stretches = recording.settings.counters.off_cpu.then(|| Stretches::new(state.began));
            let switches = state.counters.switches.try_lock().and_then(|mut log| log.take());
            let member = Member {
                is_watched: switches.is_some(),
                switches,
                shrunk_to: None,
                stretches: stretches.and_then(|stretches| counters::unless_refused(None, stretches)),
                state,
                following: None,
                usage: budget::Usage::default(),
                has_ended: false,
                ended_ns: 0,
                seen_end: Position(0),
                idle_passes: 0,
            };
            if let Err(member) = self.members.push(member) {
                member.state.postpone();
            }
        }
        self.members[known..].reverse();
    }

    /// Sends every thread down the slow path, where it finds that the recording is over.
    pub(super) fn close(&self) {
        self.members.iter().for_each(|member| member.state.close());
    }
}
