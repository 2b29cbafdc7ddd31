//! What the kernel records of one thread: its context switches, turned into intervals off the CPU.

use flightline_format::event::OffCpuState;
use flightline_ring::{KernelEvent, KernelStream};

use crate::engine::platform::memory::Pages;
use crate::engine::platform::perf::{Switch, SwitchLog};
use crate::engine::recording::clock::Timebase;
use crate::engine::thread::{ThreadState, counters};

/// As many as the kernel's log gives in four passes. In flight mode, that is also the history that is kept.
const KEPT: u64 = 8192;

/// What one interval takes in a file.
const EVENT_BYTES: usize = 33;

/// One thread's latest intervals. It stays empty if they are not wanted.
pub(super) struct KernelLog {
    /// State, start and end. Interval number `n` is in slot `n % KEPT`.
    slots: Option<Pages<[u64; 3]>>,
    /// How many there have been.
    count: u64,
    switches: Option<SwitchLog>,
    /// The kernel has given the thread no log of its switches.
    is_refused: bool,
    /// The interval that has not ended yet.
    open: Option<(OffCpuState, u64)>,
    /// The time of the latest switch.
    pub(super) latest: u64,
}

impl KernelLog {
    pub(super) fn new(thread: &ThreadState, is_wanted: bool) -> Self {
        let slots =
            is_wanted.then(|| counters::warn_if_unavailable(None, Pages::zeroed(KEPT as usize))).flatten();
        let switches = thread.counters.switches.try_lock().and_then(|mut log| log.take());
        Self { slots, count: 0, is_refused: switches.is_none(), switches, open: None, latest: thread.began }
    }

    pub(super) fn is_on(&self) -> bool {
        self.slots.is_some()
    }

    /// Takes in the new switches. After the `last` time, the kernel gets its locked memory back.
    pub(super) fn read(&mut self, time: &Timebase, last: bool) {
        let Some(log) = self.switches.take() else { return };
        log.read(|switch| {
            let (Switch::In(at) | Switch::Out { at, .. } | Switch::Lost(at)) = switch;
            // The rate changes a little from pass to pass, which must not reorder them.
            let at = time.ticks_at_kernel_time(at).max(self.latest);
            match switch {
                Switch::In(_) => self.end_open(at),
                Switch::Out { preempted: true, .. } => self.open = Some((OffCpuState::Preempted, at)),
                Switch::Out { preempted: false, .. } => self.open = Some((OffCpuState::Blocked, at)),
                Switch::Lost(_) => self.add_unknown(at),
            }
            self.latest = at;
        });
        self.switches = (!last).then_some(log);
    }

    /// If the kernel refused the thread its log, notes that its time up to `now` is unknown.
    pub(super) fn mark_unknown_if_refused(&mut self, now: u64) {
        if self.is_refused {
            self.add_unknown(now);
        }
    }

    /// Without an interval, the thread would be taken for running.
    fn add_unknown(&mut self, now: u64) {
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
    pub(super) fn events_from(&self, next: u64, since: u64, now: Option<u64>) -> KernelEvents<'_> {
        let unfinished = self.open.zip(now).map(|((state, from), now)| KernelEvent::OffCpu {
            state,
            from,
            to: now.max(from),
        });
        let oldest = self.count.saturating_sub(KEPT);
        let next = if next < oldest && since >= self.interval(oldest)[1] { oldest } else { next };
        KernelEvents { log: self, next, oldest, since, unfinished }
    }

    /// The same for a snapshot: the intervals that end after `since`, in about `bytes`.
    pub(super) fn latest_events(&self, bytes: usize, since: u64, now: Option<u64>) -> KernelEvents<'_> {
        let oldest = self.count.saturating_sub((bytes / EVENT_BYTES).max(1) as u64);
        let next =
            (oldest..self.count).find(|&number| self.interval(number)[2] > since).unwrap_or(self.count);
        let lacks_some = next == oldest && since < self.interval(oldest)[1];
        KernelEvents { next: if lacks_some { 0 } else { next }, oldest, ..self.events_from(0, since, now) }
    }
}

/// A place in a [`KernelLog`]. The intervals before the `oldest` become one unknown interval from `since`.
pub(super) struct KernelEvents<'a> {
    log: &'a KernelLog,
    pub(super) next: u64,
    oldest: u64,
    since: u64,
    unfinished: Option<KernelEvent>,
}

impl KernelStream for KernelEvents<'_> {
    fn peek(&self) -> Option<KernelEvent> {
        let [state, from, to] = self.log.interval(self.next.max(self.oldest));
        if self.next < self.oldest {
            Some(KernelEvent::OffCpu { state: OffCpuState::Unknown, from: self.since, to: from })
        } else if self.next < self.log.count {
            Some(KernelEvent::OffCpu { state: OffCpuState::from_code(state as u8), from, to })
        } else {
            self.unfinished
        }
    }

    fn advance(&mut self) {
        self.unfinished.take_if(|_| self.next == self.log.count);
        self.next = (self.next + 1).clamp(self.oldest, self.log.count);
    }
}
