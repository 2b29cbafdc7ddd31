//! One thread's latest samples, with their addresses turned into symbols.

use std::time::Duration;

use flightline_format::Ids;
use flightline_format::event::UnsampledCause;
use flightline_ring::{KernelEvent, WORD};

use super::symbols;
use super::timer::{Lengths, Missed, Timer};
use crate::engine::platform::OsResult;
use crate::engine::platform::memory::{Pages, Zeroable};
use crate::engine::platform::perf::log::{Logged, MAX_STACK, Stack};
use crate::engine::recording;
use crate::engine::recording::settings::Settings;
use crate::engine::thread::counters;

/// The slots of a stream, which wait only while a call is held, and the fewest of flight mode.
const STREAM_SLOTS: usize = 1 << 14;
const FEWEST_SLOTS: usize = 1 << 10;
/// In flight mode there is a slot for so many bytes of the ring. With its symbols, it takes a quarter of them.
const RING_BYTES_PER_SLOT: usize = 256;
const SYMBOLS_PER_SLOT: usize = 10;

/// A stack has the word on its top, beside what the kernel has walked.
pub(super) const MAX_SYMBOLS: usize = MAX_STACK + 1;

const TOLERANCE: Duration = Duration::from_micros(50);
const DRIFT_OF_SWITCH: Duration = Duration::from_micros(5);

static IN_KERNEL: [[u8; 4]; 1] = [symbols::KERNEL.to_le_bytes()];

/// A sample, or a time without any.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Slot {
    start: u64,
    /// Of a sample, the number of symbols before its own. Otherwise the end.
    place_or_end: u64,
    /// Of a sample's symbols, or else of the missing samples.
    count: u32,
    unbroken: u8,
    /// The code of an [`UnsampledCause`], or 0 for a sample.
    cause: u8,
}

// SAFETY: it holds only integers.
unsafe impl Zeroable for Slot {}

/// How far a stream has come.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub(super) slot: u64,
    /// Beyond the last slot, the number of overdue ticks.
    pub(super) overdue: u64,
    /// It has had what is [missing](SampleLog::missing) before the first slot.
    pub(super) has_missing: bool,
}

/// Slot number `n` is at `n` modulo the length, and so is symbol number `n`.
struct Store {
    slots: Pages<Slot>,
    symbols: Pages<[u8; 4]>,
}

pub(super) struct SampleLog {
    /// `None` if the thread is not sampled.
    store: Option<Store>,
    /// The numbers of the oldest slot that is kept, and of the next.
    pub(super) oldest: u64,
    pub(super) end: u64,
    symbol_end: u64,
    /// The slots before the oldest that no stream has had: the time of the first, and the samples in them.
    overwritten: Option<(u64, u64)>,
    /// If the thread is not sampled, the time up to which a file is to say so.
    refused_until: Option<u64>,
    period_ns: u32,
    timer: Timer,
    /// The time up to which the slots speak for the thread, and that at which the kernel's log was last read.
    known_until: u64,
    pub(super) read_at: u64,
    /// Samples may be going missing.
    interruption: Option<UnsampledCause>,
}

impl SampleLog {
    /// That of a thread that began to record at the time `began`, unless no samples are wanted.
    pub(super) fn new(settings: &Settings, is_sampled: bool, began: u64) -> Option<Self> {
        let (period_ns, geometry) = (settings.sample_period_ns()?, settings.geometry);
        let ring_slots = geometry.captured_chunks * geometry.chunk_words * WORD / RING_BYTES_PER_SLOT;
        let slots = if settings.is_flight() { ring_slots.max(FEWEST_SLOTS) } else { STREAM_SLOTS };
        let store = || {
            OsResult::Ok(Store {
                slots: Pages::zeroed(slots)?,
                symbols: Pages::zeroed(slots * SYMBOLS_PER_SLOT)?,
            })
        };
        Some(Self {
            store: is_sampled.then(|| counters::warn_if_unsampled(settings, store())).flatten(),
            oldest: 0,
            end: 0,
            symbol_end: 0,
            overwritten: None,
            refused_until: None,
            period_ns,
            timer: Timer::new(),
            known_until: began,
            read_at: began,
            interruption: None,
        })
    }

    pub(super) fn begin_reading(&mut self, now: u64) {
        let (ticks, period) =
            (|time| recording::rate().ticks(time), Duration::from_nanos(self.period_ns.into()));
        let tolerance = ticks(TOLERANCE.min(period / 2));
        self.timer.lengths =
            Lengths { period: ticks(period), tolerance, drift_of_switch: ticks(DRIFT_OF_SWITCH) };
        self.read_at = now;
    }

    /// `name` is [`symbols::Symbols::of_stack`] for the time `at`.
    pub(super) fn take_in(
        &mut self,
        at: u64,
        logged: Logged<'_>,
        name: impl FnOnce(Stack<'_>, &mut [[u8; 4]; MAX_SYMBOLS]) -> (usize, u8),
    ) {
        if self.store.is_none() {
            return;
        }
        // The record of a loss comes before any other, so a log that has none was not too full after all.
        match (self.interruption.take(), &logged) {
            (_, &Logged::Lost(records)) => self.add_lost(UnsampledCause::BufferFull, records, at),
            (Some(UnsampledCause::Skipped), _) => self.add_lost(UnsampledCause::Skipped, u64::MAX, at),
            _ => {}
        }
        match logged {
            Logged::SwitchIn => self.timer.switch_in(at),
            Logged::SwitchOut { .. } | Logged::Ended => {
                let missed = self.timer.switch_out(at);
                self.add_in_kernel(missed);
            }
            Logged::Throttled => self.interruption = Some(UnsampledCause::Skipped),
            Logged::Sample(stack) => {
                match self.timer.sample(at) {
                    (missed, true) => self.add_in_kernel(missed),
                    (Missed { count: 0, .. }, false) => {}
                    (missed, false) => {
                        self.add_unsampled(UnsampledCause::Skipped, missed.count, missed.time(0), at)
                    }
                }
                let mut ids = [[0; 4]; MAX_SYMBOLS];
                let (count, unbroken) = name(stack, &mut ids);
                self.add_sample(at, &ids[..count], unbroken);
            }
            Logged::Mapped | Logged::Lost(_) | Logged::Unthrottled => {}
        }
        self.known_until = self.known_until.max(at);
    }

    /// The kernel's log has had no room, so a sample that does not come need not have been in the kernel.
    pub(super) fn note_full_log(&mut self) {
        self.interruption.get_or_insert(UnsampledCause::BufferFull);
    }

    /// No more samples will come, since they cost the thread too much.
    pub(super) fn give_up(&mut self) {
        self.interruption = Some(UnsampledCause::TooCostly);
    }

    pub(super) fn stop_timer(&mut self) {
        self.timer.lose_track();
    }

    /// How long to wait before it is known whether a tick that was just due has left a sample.
    pub(super) fn wait_for_timer(&self) -> Option<Duration> {
        let passed = self.overdue().count * self.timer.lengths.period;
        self.timer
            .due()
            .filter(|due| due + passed <= self.read_at && self.interruption.is_none())
            .map(|_| TOLERANCE)
    }

    /// Notes what is missing up to `now`. Unless that is the `last` chance, a loss waits for the kernel's count of it.
    pub(super) fn cover(&mut self, now: u64, last: bool) {
        self.refused_until = self.store.is_none().then_some(now);
        match self.interruption {
            Some(UnsampledCause::TooCostly) => self.add_given_up(now),
            Some(cause) if last => self.add_lost(cause, u64::MAX, now),
            _ => {}
        }
    }

    /// Nobody knows how many are missing, since the switches are gone too.
    fn add_given_up(&mut self, until: u64) {
        let from = std::mem::replace(&mut self.known_until, until).min(until);
        self.add_unsampled(UnsampledCause::TooCostly, 0, from, until);
    }

    /// Notes that up to `most` samples are missing before the time `until`.
    fn add_lost(&mut self, cause: UnsampledCause, most: u64, until: u64) {
        let ticks = until.saturating_sub(self.known_until).div_ceil(self.timer.lengths.period.max(1));
        if ticks.min(most) != 0 {
            self.add_unsampled(cause, ticks.min(most), self.known_until, until);
        }
        self.known_until = self.known_until.max(until);
        self.timer.lose_track();
    }

    fn add_unsampled(&mut self, cause: UnsampledCause, samples: u64, from: u64, to: u64) {
        let count = samples.try_into().unwrap_or(u32::MAX);
        self.push(Slot { start: from, place_or_end: to, count, unbroken: 0, cause: cause as u8 });
    }

    fn add_in_kernel(&mut self, missed: Missed) {
        (0..missed.count).for_each(|index| self.add_sample(missed.time(index), &IN_KERNEL, 1));
    }

    fn add_sample(&mut self, at: u64, ids: &[[u8; 4]], unbroken: u8) {
        let Some(room) = self.store.as_ref().map(|store| store.symbols.len() as u64) else { return };
        // A sample's symbols are in one piece.
        let fits = self.symbol_end % room + ids.len() as u64 <= room;
        let place = if fits { self.symbol_end } else { self.symbol_end.next_multiple_of(room) };
        self.symbol_end = place + ids.len() as u64;
        let is_in_the_way =
            |log: &Self, slot: Slot| slot.cause != 0 || slot.place_or_end + room < log.symbol_end;
        while self.symbol_end > room && self.oldest < self.end && is_in_the_way(self, self.slot(self.oldest))
        {
            self.forget_oldest();
        }
        if let Some(store) = &mut self.store {
            store.symbols[(place % room) as usize..][..ids.len()].copy_from_slice(ids);
        }
        self.push(Slot { start: at, place_or_end: place, count: ids.len() as u32, unbroken, cause: 0 });
    }

    fn push(&mut self, slot: Slot) {
        let Some(room) = self.store.as_ref().map(|store| store.slots.len() as u64) else { return };
        if self.end - self.oldest == room {
            self.forget_oldest();
        }
        self.store.iter_mut().for_each(|store| store.slots[(self.end % room) as usize] = slot);
        self.end += 1;
    }

    fn forget_oldest(&mut self) {
        let slot = self.slot(self.oldest);
        let (_, samples) = self.overwritten.get_or_insert((slot.start, 0));
        *samples += if slot.cause == 0 { 1 } else { slot.count.into() };
        self.oldest += 1;
    }

    fn slot(&self, number: u64) -> Slot {
        self.store
            .as_ref()
            .map_or_else(Slot::default, |store| store.slots[number as usize % store.slots.len()])
    }

    /// The event in slot `number`, which must be kept.
    pub(super) fn event(&self, number: u64) -> KernelEvent<'_> {
        let Slot { start, place_or_end, count, unbroken, cause } = self.slot(number);
        match &self.store {
            Some(Store { symbols, .. }) if cause == 0 => {
                let symbols = Ids::new(&symbols[place_or_end as usize % symbols.len()..][..count as usize]);
                KernelEvent::Sample { at: start, period_ns: self.period_ns, unbroken, symbols }
            }
            _ => {
                let (cause, samples) = (UnsampledCause::from_code(cause), count.into());
                KernelEvent::Unsampled { cause, samples, from: start, to: place_or_end }
            }
        }
    }

    /// The ticks after the last slot that have left no sample. They were in the kernel if the thread has run since.
    pub(super) fn overdue(&self) -> Missed {
        if self.interruption.is_some() { Missed::default() } else { self.timer.overdue(self.read_at) }
    }

    pub(super) fn in_kernel(&self, at: u64) -> KernelEvent<'static> {
        KernelEvent::Sample { at, period_ns: self.period_ns, unbroken: 1, symbols: Ids::new(&IN_KERNEL) }
    }

    /// What is missing before the oldest slot, for a file that has the thread's records from the time `since`.
    pub(super) fn missing(&self, since: u64) -> Option<KernelEvent<'static>> {
        let (cause, samples, from, to) = match (self.refused_until, self.overwritten) {
            (Some(to), _) => (UnsampledCause::Refused, 0, since.max(self.known_until), to),
            (None, Some((from, samples))) => {
                (UnsampledCause::BufferFull, samples, from, self.slot(self.oldest).start)
            }
            (None, None) => return None,
        };
        Some(KernelEvent::Unsampled { cause, samples, from, to })
    }

    /// Frees what a stream has had. A log that is empty starts again at its first page, and so stays small.
    pub(super) fn note_written(&mut self, place: Place) {
        self.timer.pass(place.overdue);
        self.oldest = place.slot;
        if place.has_missing {
            (self.overwritten, self.refused_until) = (None, None);
        }
        if self.oldest == self.end {
            (self.oldest, self.end, self.symbol_end) = (0, 0, 0);
        }
    }

    pub(super) fn used_bytes(&self) -> usize {
        self.store.as_ref().map_or(0, |Store { slots, symbols }| {
            slots.len().min(self.end as usize) * size_of::<Slot>()
                + symbols.len().min(self.symbol_end as usize) * 4
        })
    }
}
