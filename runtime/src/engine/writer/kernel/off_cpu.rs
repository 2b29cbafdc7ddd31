//! A thread's context switches, turned into intervals off the CPU.

use flightline_format::event::OffCpuState;
use flightline_ring::{KernelEvent, KernelStream};

use crate::engine::platform::memory::Pages;
use crate::engine::platform::perf::log::Logged;
use crate::engine::thread::counters;

/// As many as the kernel's log gives in four passes. In flight mode, that is also the history that is kept.
const KEPT: u64 = 8192;

/// What one interval takes in a file.
const EVENT_BYTES: usize = 33;

/// One thread's latest intervals. It stays empty if they are not wanted.
pub(super) struct OffCpuLog {
    /// State, start and end. Interval number `n` is in slot `n % KEPT`.
    slots: Option<Pages<[u64; 3]>>,
    /// How many there have been.
    count: u64,
    /// The interval that has not ended yet.
    open: Option<(OffCpuState, u64)>,
    /// The time up to which it is known whether the thread ran.
    latest: u64,
}

impl OffCpuLog {
    /// That of a thread that began to record at the time `began`.
    pub(super) fn new(is_wanted: bool, began: u64) -> Self {
        let slots =
            is_wanted.then(|| counters::warn_if_unavailable(None, Pages::zeroed(KEPT as usize))).flatten();
        Self { slots, count: 0, open: None, latest: began }
    }

    pub(super) fn is_on(&self) -> bool {
        self.slots.is_some()
    }

    pub(super) fn take_in(&mut self, at: u64, logged: &Logged<'_>) {
        match *logged {
            Logged::SwitchIn => self.end_open(at),
            Logged::SwitchOut { preempted: true } => self.open = Some((OffCpuState::Preempted, at)),
            Logged::SwitchOut { preempted: false } => self.open = Some((OffCpuState::Blocked, at)),
            Logged::Lost(_) => self.add_unknown(at),
            Logged::Ended | Logged::Throttled | Logged::Unthrottled | Logged::Sample(_) | Logged::Mapped => {}
        }
        self.latest = self.latest.max(at);
    }

    /// Notes that its time up to `now` is unknown. Without an interval, the thread would be taken for running.
    pub(super) fn add_unknown(&mut self, now: u64) {
        if now > self.latest {
            self.open = Some((OffCpuState::Unknown, self.latest));
            self.end_open(now);
            self.latest = now;
        }
    }

    fn end_open(&mut self, at: u64) {
        if let (Some((state, from)), Some(slots)) = (self.open.take(), &mut self.slots) {
            slots[(self.count % KEPT) as usize] = [state as u64, from, at];
            self.count += 1;
        }
    }

    fn interval(&self, number: u64) -> [u64; 3] {
        self.slots.as_ref().map_or([0; 3], |slots| slots[(number % KEPT) as usize])
    }

    /// The bytes that the latest intervals take in a file, as many as are kept and fit in `room`.
    pub(super) fn bytes_within(&self, room: usize) -> usize {
        (self.count.min(KEPT) as usize).min(room / EVENT_BYTES) * EVENT_BYTES
    }

    /// The intervals from number `next` on, for a track that has reached the time `since`. With a time `now`, the one
    /// that the thread is still in comes last.
    pub(super) fn events_from(&self, next: u64, since: u64, now: Option<u64>) -> OffCpuEvents<'_> {
        let unfinished = self
            .open
            .filter(|_| self.is_on())
            .zip(now)
            .map(|((state, from), now)| KernelEvent::OffCpu { state, from, to: now.max(from) });
        let oldest = self.count.saturating_sub(KEPT);
        let next = if next < oldest && since >= self.interval(oldest)[1] { oldest } else { next };
        OffCpuEvents { log: self, next, oldest, since, unfinished }
    }

    /// The same for a snapshot: the intervals that end after `since`, in about `bytes`.
    pub(super) fn latest_events(&self, bytes: usize, since: u64, now: Option<u64>) -> OffCpuEvents<'_> {
        let oldest = self.count.saturating_sub((bytes / EVENT_BYTES).max(1) as u64);
        let next =
            (oldest..self.count).find(|&number| self.interval(number)[2] > since).unwrap_or(self.count);
        let lacks_some = next == oldest && since < self.interval(oldest)[1];
        OffCpuEvents { next: if lacks_some { 0 } else { next }, oldest, ..self.events_from(0, since, now) }
    }
}

/// A place in a [`OffCpuLog`]. The intervals before the `oldest` become one unknown interval from `since`.
pub(in crate::engine::writer) struct OffCpuEvents<'a> {
    log: &'a OffCpuLog,
    pub(super) next: u64,
    oldest: u64,
    since: u64,
    unfinished: Option<KernelEvent<'static>>,
}

impl OffCpuEvents<'_> {
    fn peek(&self) -> Option<KernelEvent<'static>> {
        let [state, from, to] = self.log.interval(self.next.max(self.oldest));
        if self.next < self.oldest {
            Some(KernelEvent::OffCpu { state: OffCpuState::Unknown, from: self.since, to: from })
        } else if self.next < self.log.count {
            Some(KernelEvent::OffCpu { state: OffCpuState::from_code(state as u8), from, to })
        } else {
            self.unfinished
        }
    }
}

impl KernelStream for OffCpuEvents<'_> {
    fn next_start(&self) -> u64 {
        self.peek().map_or(u64::MAX, KernelEvent::start)
    }

    fn take_next(&mut self, _: u32) -> Option<KernelEvent<'_>> {
        let event = self.peek();
        self.unfinished.take_if(|_| self.next == self.log.count);
        self.next = (self.next + 1).clamp(self.oldest, self.log.count);
        event
    }
}
