//! From the ticks of a recording to the trace's one time axis.

pub(crate) const NS_PER_SECOND: u64 = 1_000_000_000;

/// `ticks` of a clock with this frequency, to the nearest nanosecond.
pub(crate) fn exact_ns(ticks: u64, frequency: u64) -> u64 {
    rescale(ticks, frequency, NS_PER_SECOND)
}

/// `ticks` of a clock with the frequency `from`, to the nearest tick of one with the frequency `to`.
#[inline]
pub(crate) fn rescale(ticks: u64, from: u64, to: u64) -> u64 {
    let scaled = (u128::from(ticks) * u128::from(to) + u128::from(from / 2)) / u128::from(from);
    scaled.try_into().unwrap_or(u64::MAX)
}

/// Multiplication by a fraction, without a division for each use.
#[derive(Clone, Copy, Debug)]
struct Ratio {
    whole: u64,
    /// In units of 2^-64.
    fraction: u64,
}

impl Ratio {
    fn new(numerator: u64, denominator: u64) -> Self {
        let fraction = (u128::from(numerator % denominator) << 64).div_ceil(denominator.into());
        Self { whole: numerator / denominator, fraction: fraction as u64 }
    }

    #[inline]
    fn of(self, value: u64) -> u64 {
        let rounded = (u128::from(value) * u128::from(self.fraction) + (1 << 63)) >> 64;
        if self.whole == 0 { rounded as u64 } else { self.with_whole(value, rounded as u64) }
    }

    /// Out of the way of the usual counter, which is faster than 1 GHz.
    #[cold]
    #[inline]
    fn with_whole(self, value: u64, of_fraction: u64) -> u64 {
        value.saturating_mul(self.whole).saturating_add(of_fraction)
    }
}

/// Places the ticks of one recording on the trace's axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    pub(crate) first_ticks: u64,
    first_ns: u64,
    to_ns: Ratio,
    /// `None` if the recording's ticks are the trace's.
    to_trace_ticks: Option<Ratio>,
}

impl Clock {
    /// A clock on which `first_ticks` is `first_ns`. Neither frequency is zero.
    pub(crate) fn new(first_ticks: u64, first_ns: u64, frequency: u64, trace_frequency: u64) -> Self {
        Self {
            first_ticks,
            first_ns,
            to_ns: Ratio::new(NS_PER_SECOND, frequency),
            to_trace_ticks: (frequency != trace_frequency).then(|| Ratio::new(trace_frequency, frequency)),
        }
    }

    /// The moment `ticks`. One before the recording's first event is taken as that event's.
    #[inline]
    pub(crate) fn time(&self, ticks: u64) -> u64 {
        self.first_ns.saturating_add(self.to_ns.of(ticks.saturating_sub(self.first_ticks)))
    }

    /// A length of `ticks`, in nanoseconds.
    #[inline]
    pub(crate) fn length(&self, ticks: u64) -> u64 {
        self.to_ns.of(ticks)
    }

    /// A length of `ticks`, in the ticks of [`crate::Trace::ns`].
    #[inline]
    pub(crate) fn trace_ticks(&self, ticks: u64) -> u64 {
        self.to_trace_ticks.map_or(ticks, |ratio| ratio.of(ticks))
    }
}

/// A thread's running time, and a view of it that never decreases.
///
/// When an entry or exit is earlier than what came before, the records from there on are moved later, until one
/// gives the time outright. So the calls after a backward step keep their durations.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct RunningTime {
    running: u64,
    pub(crate) now: u64,
}

impl RunningTime {
    pub(crate) fn set(&mut self, ticks: u64) {
        self.running = ticks;
    }

    /// Moves to an event.
    pub(crate) fn event(&mut self, delta: i32) -> u64 {
        self.running = self.running.saturating_add_signed(delta.into());
        self.now = self.now.max(self.running);
        self.now
    }

    /// Moves to an entry or exit, and returns whether that was a step back.
    #[inline]
    pub(crate) fn call(&mut self, delta: u64) -> bool {
        let ticks = self.running.saturating_add(delta);
        let stepped_back = ticks < self.now;
        self.now = self.now.max(ticks);
        self.running = self.now;
        stepped_back
    }

    /// Whether the running time has caught up with `now`, so that the next delta counts from there.
    #[inline]
    pub(crate) fn is_caught_up(&self) -> bool {
        self.running == self.now
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn multiplying_agrees_with_dividing(ticks in 0..1u64 << 50, frequency in 1..6_000_000_000u64) {
            let clock = Clock::new(0, 0, frequency, frequency);
            prop_assert!(clock.length(ticks).abs_diff(exact_ns(ticks, frequency)) <= 1);
            prop_assert_eq!(clock.length(frequency * 3600), 3600 * NS_PER_SECOND);
        }
    }
}
