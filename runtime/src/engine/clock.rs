//! The counter that stamps events, and its rate.

use std::arch::asm;
use std::time::Duration;

use flightline_format::event::ClockSource;
use flightline_ring::Halves;

use super::sys::{self, text::Buffer};
use crate::Clock;

const NS_PER_SECOND: u64 = 1_000_000_000;

/// The CPU's counter. The read is not ordered: a barrier would cost more than the few cycles that it corrects.
#[inline(always)]
pub(super) fn counter() -> Halves {
    #[cfg(target_arch = "x86_64")]
    {
        let (low, high);
        // SAFETY: every x86-64 CPU has the instruction, and it writes only these two registers.
        unsafe { asm!("rdtsc", out("eax") low, out("edx") high, options(nomem, nostack, preserves_flags)) };
        Halves { low, high }
    }
    #[cfg(target_arch = "aarch64")]
    {
        let ticks;
        // SAFETY: Linux lets every process read this register, and reading it changes nothing.
        unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack, preserves_flags)) };
        Halves::new(ticks)
    }
}

/// Whether the CPU promises that its counter keeps one rate and never stops.
fn counter_is_invariant() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        #[allow(unused_unsafe, reason = "it is safe only in later versions of Rust")]
        // SAFETY: every x86-64 CPU has the instruction.
        let leaf = |leaf| unsafe { std::arch::x86_64::__cpuid(leaf) };
        leaf(0x8000_0000).eax >= 0x8000_0007 && leaf(0x8000_0007).edx & 1 << 8 != 0
    }
    #[cfg(target_arch = "aarch64")]
    true
}

/// Whether the kernel has found that the counters of the cores disagree, and struck them off its list.
fn kernel_distrusts_counter() -> bool {
    let path = format_args!("/sys/devices/system/clocksource/clocksource0/available_clocksource");
    let mut room = [0; 256];
    let sources = sys::file::read_start(&Buffer::<80>::formatted(path), &mut room);
    // The whole word: Hyper-V's `hyperv_clocksource_tsc_page` is there for machines whose counter is not to be trusted.
    let has_counter = sources.split(u8::is_ascii_whitespace).any(|source| source == b"tsc");
    cfg!(target_arch = "x86_64") && !sources.is_empty() && !has_counter
}

/// The clock of one recording.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ticker {
    Counter,
    Monotonic,
}

impl Ticker {
    /// It reads a file, so only the writer may call it.
    pub(super) fn choose(wanted: Clock) -> Self {
        match wanted {
            Clock::Tsc => Self::Counter,
            Clock::Auto if counter_is_invariant() && !kernel_distrusts_counter() => Self::Counter,
            Clock::Auto | Clock::Monotonic => Self::Monotonic,
        }
    }

    pub(super) fn is_counter(self) -> bool {
        self == Self::Counter
    }

    pub(super) fn is_invariant(self) -> bool {
        !self.is_counter() || counter_is_invariant()
    }

    pub(super) fn source(self) -> ClockSource {
        if self.is_counter() { ClockSource::Counter } else { ClockSource::Monotonic }
    }

    #[inline]
    pub(super) fn now(self) -> u64 {
        if self.is_counter() { counter().get() } else { sys::monotonic_ns() }
    }

    /// The present on three clocks.
    pub(super) fn sample(self) -> Sample {
        let bracketed = |_| {
            let (before, monotonic_ns, after) = (self.now(), sys::monotonic_ns(), self.now());
            let ticks = if self.is_counter() { before.midpoint(after) } else { monotonic_ns };
            (after.wrapping_sub(before), ticks, monotonic_ns)
        };
        // The narrowest of a few, in case one is interrupted.
        let (_, ticks, monotonic_ns) = (0..4).map(bracketed).min().unwrap_or_default();
        Sample { ticks, monotonic_ns, wall_ns: sys::clock_ns(libc::CLOCK_REALTIME) }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub(super) ticks: u64,
    pub(super) monotonic_ns: u64,
    pub(super) wall_ns: u64,
}

/// Ticks per second. Never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Rate(pub(super) u64);

fn scale(value: u128, multiplier: u64, divisor: u64) -> u64 {
    (value.saturating_mul(multiplier.into()) / u128::from(divisor.max(1))).try_into().unwrap_or(u64::MAX)
}

impl Rate {
    pub(super) fn ticks(self, duration: Duration) -> u64 {
        scale(duration.as_nanos(), self.0, NS_PER_SECOND)
    }

    pub(super) fn duration(self, ticks: u64) -> Duration {
        Duration::from_nanos(scale(ticks.into(), NS_PER_SECOND, self.0))
    }
}

/// Measures the counter against `CLOCK_MONOTONIC`, better with each sample.
#[derive(Clone, Copy)]
pub(super) struct Calibration {
    pub(super) latest: Sample,
    /// Sums over the intervals in which the counter ran evenly.
    ticks: u64,
    ns: u64,
    /// The intervals in a row that did not fit.
    misfits: u32,
}

impl Calibration {
    pub(super) fn new(first: Sample) -> Self {
        Self { latest: first, ticks: 0, ns: 0, misfits: 0 }
    }

    pub(super) fn add(&mut self, sample: Sample) {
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

    pub(super) fn rate(&self) -> Rate {
        Rate(if self.ticks == 0 {
            NS_PER_SECOND
        } else {
            scale(self.ticks.into(), NS_PER_SECOND, self.ns).max(1)
        })
    }

    /// The counter at a recent time on `CLOCK_MONOTONIC`.
    pub(super) fn ticks_at(&self, monotonic_ns: u64) -> u64 {
        let Sample { ticks, monotonic_ns: then, .. } = self.latest;
        let apart = self.rate().ticks(Duration::from_nanos(monotonic_ns.abs_diff(then)));
        if monotonic_ns < then { ticks.saturating_sub(apart) } else { ticks.saturating_add(apart) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rate_after(samples: &[(u64, u64)]) -> u64 {
        let sample = |&(ms, ticks): &(u64, u64)| Sample { ticks, monotonic_ns: ms * 1_000_000, wall_ns: 0 };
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
