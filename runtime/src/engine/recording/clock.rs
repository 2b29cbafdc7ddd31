//! The clock that stamps events, and its rate.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flightline_format::Event;
use flightline_format::block::ANCHOR_TICKS;
use flightline_format::event::ClockSource;
use flightline_ring::persisted;

use super::{RATE, persist};
use crate::Clock;
use crate::engine::platform::text::Buffer;
use crate::engine::platform::{clock, process};

const NS_PER_SECOND: u64 = 1_000_000_000;

/// The clock of one recording.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TickSource {
    Counter,
    Monotonic,
}

impl TickSource {
    fn choose(wanted: Clock) -> Self {
        match wanted {
            Clock::Tsc => Self::Counter,
            Clock::Auto if clock::counter_is_invariant() && !clock::kernel_distrusts_counter() => {
                Self::Counter
            }
            Clock::Auto | Clock::Monotonic => Self::Monotonic,
        }
    }

    pub(crate) fn is_counter(self) -> bool {
        self == Self::Counter
    }

    pub(crate) fn in_format(self) -> ClockSource {
        if self.is_counter() { ClockSource::Counter } else { ClockSource::Monotonic }
    }

    #[inline]
    pub(crate) fn now(self) -> u64 {
        if self.is_counter() { clock::counter().get() } else { clock::monotonic_ns() }
    }

    /// The present on three clocks.
    fn sample(self) -> ClockSample {
        let bracketed = |_| {
            let (before, monotonic_ns, after) = (self.now(), clock::monotonic_ns(), self.now());
            let ticks = if self.is_counter() { before.midpoint(after) } else { monotonic_ns };
            (after.wrapping_sub(before), ticks, monotonic_ns)
        };
        // The narrowest of a few, in case one is interrupted.
        let (_, ticks, monotonic_ns) = (0..4).map(bracketed).min().unwrap_or_default();
        ClockSample { ticks, monotonic_ns, wall_ns: clock::wall_ns() }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ClockSample {
    pub(crate) ticks: u64,
    pub(crate) monotonic_ns: u64,
    pub(crate) wall_ns: u64,
}

/// Ticks per second. Never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rate(pub(crate) u64);

fn scale(value: u128, multiplier: u64, divisor: u64) -> u64 {
    (value.saturating_mul(multiplier.into()) / u128::from(divisor.max(1))).try_into().unwrap_or(u64::MAX)
}

impl Rate {
    pub(crate) fn ticks(self, duration: Duration) -> u64 {
        scale(duration.as_nanos(), self.0, NS_PER_SECOND)
    }

    pub(crate) fn duration(self, ticks: u64) -> Duration {
        Duration::from_nanos(scale(ticks.into(), NS_PER_SECOND, self.0))
    }
}

/// Measures the counter against `CLOCK_MONOTONIC`, better with each sample.
#[derive(Clone, Copy)]
struct Calibration {
    latest: ClockSample,
    /// Sums over the intervals in which the counter ran evenly.
    ticks: u64,
    ns: u64,
    /// The intervals in a row that did not fit.
    misfits: u32,
}

impl Calibration {
    fn new(first: ClockSample) -> Self {
        Self { latest: first, ticks: 0, ns: 0, misfits: 0 }
    }

    fn add(&mut self, sample: ClockSample) {
        let ns = sample.monotonic_ns.saturating_sub(self.latest.monotonic_ns);
        let ticks = sample.ticks.checked_sub(self.latest.ticks);
        self.latest = sample;
        let Some(ticks) = ticks else { return };
        // A counter that was reset, or ran on through a suspend, must not bend the rate.
        let expected = self.rate().ticks(Duration::from_nanos(ns));
        let allowed = expected / 50 + self.rate().ticks(Duration::from_micros(20));
        if self.ns < 1_000_000 || ticks.abs_diff(expected) <= allowed {
            (self.ticks, self.ns, self.misfits) = (self.ticks + ticks, self.ns + ns, 0);
        } else if self.misfits < 3 {
            self.misfits += 1;
        } else {
            // It is the sums that are wrong.
            (self.ticks, self.ns, self.misfits) = (ticks, ns, 0);
        }
    }

    fn rate(&self) -> Rate {
        Rate(if self.ticks == 0 {
            NS_PER_SECOND
        } else {
            scale(self.ticks.into(), NS_PER_SECOND, self.ns).max(1)
        })
    }
}

/// One recording's time: when it began, and how its ticks relate to the kernel's clocks. The writer has it.
pub(crate) struct Timebase {
    pub(crate) source: TickSource,
    pub(crate) is_invariant: bool,
    /// The moment at which the recording began. Its wall-clock time is the recording's id.
    pub(crate) first: ClockSample,
    calibration: Calibration,
    /// How far a time namespace puts our `CLOCK_MONOTONIC` ahead of the kernel's.
    monotonic_offset_ns: i64,
    /// The age at which the rate is next persisted.
    persist_rate_at: Duration,
}

impl Timebase {
    pub(crate) fn new(wanted: Clock) -> Self {
        let source = TickSource::choose(wanted);
        let first = source.sample();
        Self {
            source,
            is_invariant: !source.is_counter() || clock::counter_is_invariant(),
            first,
            calibration: Calibration::new(first),
            monotonic_offset_ns: process::monotonic_offset_ns(),
            persist_rate_at: Duration::ZERO,
        }
    }

    /// As of the latest [`Timebase::calibrate`].
    pub(crate) fn age(&self) -> Duration {
        Duration::from_nanos(self.calibration.latest.monotonic_ns - self.first.monotonic_ns)
    }

    pub(crate) fn now(&self) -> u64 {
        self.source.now()
    }

    /// Measures how long it takes to read the clock twice, as each call does. That takes about a thousand readings.
    pub(crate) fn two_readings_ns(&self) -> f64 {
        const READINGS: u32 = 256;
        let time_readings = |_| {
            let began = self.now();
            (1..READINGS).for_each(|_| _ = std::hint::black_box(self.now()));
            self.now().saturating_sub(began)
        };
        let ticks = (0..4).map(time_readings).min().unwrap_or(0);
        2.0 * self.calibration.rate().duration(ticks).as_nanos() as f64 / f64::from(READINGS)
    }

    /// The counter at a recent time on `CLOCK_MONOTONIC`.
    pub(crate) fn ticks_at(&self, monotonic_ns: u64) -> u64 {
        let ClockSample { ticks, monotonic_ns: then, .. } = self.calibration.latest;
        let apart = self.calibration.rate().ticks(Duration::from_nanos(monotonic_ns.abs_diff(then)));
        if monotonic_ns < then { ticks.saturating_sub(apart) } else { ticks.saturating_add(apart) }
    }

    /// The same for a time that the kernel has noted, which it does outside any time namespace.
    pub(crate) fn ticks_at_kernel_time(&self, monotonic_ns: u64) -> u64 {
        self.ticks_at(monotonic_ns.saturating_add_signed(self.monotonic_offset_ns))
    }

    /// A reading of the counter as a time in this recording's files.
    pub(crate) fn file_ticks(&self, ticks: u64) -> u64 {
        ticks.saturating_sub(self.first.ticks) + ANCHOR_TICKS
    }

    /// Improves the rate with a new sample, and gives it to the other threads.
    pub(crate) fn calibrate(&mut self) {
        self.calibration.add(self.source.sample());
        let Rate(frequency) = self.calibration.rate();
        RATE.store(frequency, Relaxed);
        if self.age() >= self.persist_rate_at {
            self.persist_rate_at = 2 * self.age();
            persist::append_number(persisted::FREQUENCY, frequency);
            persist::append(&self.clock_event());
            // A second copy of the numbers without which a ring's times mean nothing, in case the names are damaged.
            let (origin, invariant) = (self.first.ticks, u8::from(self.is_invariant));
            let numbers = Buffer::<128>::formatted(format_args!("{origin} {frequency} {invariant}"));
            persist::set_link(persisted::CLOCK, &numbers);
        }
    }

    pub(crate) fn clock_event(&self) -> Event<'static> {
        let ClockSample { ticks, monotonic_ns, wall_ns } = self.calibration.latest;
        // As the kernel counts it, so that the files of one machine share an axis whatever their namespaces.
        let monotonic_ns = monotonic_ns.saturating_add_signed(self.monotonic_offset_ns.saturating_neg());
        Event::Clock { ticks: self.file_ticks(ticks), monotonic_ns, wall_ns }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate_after(samples: &[(u64, u64)]) -> u64 {
        let sample =
            |&(ms, ticks): &(u64, u64)| ClockSample { ticks, monotonic_ns: ms * 1_000_000, wall_ns: 0 };
        let mut calibration = Calibration::new(sample(&samples[0]));
        samples[1..].iter().for_each(|next| calibration.add(sample(next)));
        calibration.rate().0
    }

    #[test]
    fn a_counter_that_steps_does_not_bend_the_rate() {
        let (reset, jump) = (7, 90_000_000_000);
        let steady = [(0, 50_000_000), (10, 80_000_000)];
        assert_eq!(
            rate_after(&[&steady[..], &[(20, reset), (30, reset + 30_000_000)]].concat()),
            3_000_000_000
        );
        assert_eq!(
            rate_after(&[&steady[..], &[(20, jump), (30, jump + 30_000_000)]].concat()),
            3_000_000_000
        );
    }

    #[test]
    fn a_step_in_the_first_interval_is_outgrown() {
        let steady = (1..8).map(|step| (10 * step, 90_000_000_000 + step * 30_000_000));
        assert_eq!(rate_after(&[(0, 0)].into_iter().chain(steady).collect::<Vec<_>>()), 3_000_000_000);
    }
}
