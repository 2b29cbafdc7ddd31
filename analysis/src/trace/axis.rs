//! Puts recordings on one time axis.

use super::Trace;
use super::assemble::Scanned;
use super::clock::{Clock, NS_PER_SECOND, exact_ns};
use super::info::ClockSample;

/// What is needed to put one recording on the axis.
pub(super) struct RecordingTimes<'a> {
    /// The ticks of its first event.
    first_ticks: Option<u64>,
    frequency: u64,
    sample: Option<ClockSample>,
    /// `None` for clang's files.
    boot_id: Option<&'a str>,
}

impl<'a> RecordingTimes<'a> {
    pub(super) fn of(parts: &'a [Scanned]) -> Self {
        // The writer refines the frequency as it goes, so the last part has the best.
        let frequency = parts.iter().rev().map(|part| part.source.header.frequency).find(|&hertz| hertz != 0);
        Self {
            first_ticks: parts.iter().filter_map(|part| Some(part.span?.0)).min(),
            frequency: frequency.unwrap_or(NS_PER_SECOND),
            sample: parts.iter().find_map(|part| part.contents.clock),
            boot_id: parts[0].contents.process.as_ref().map(|process| process.boot_id.as_str()),
        }
    }

    pub(super) fn wall_clock_start(&self) -> Option<u64> {
        self.first_on(|sample| sample.wall_ns)?.try_into().ok()
    }

    /// The first event on the clock that `reading` picks from the sample.
    fn first_on(&self, reading: fn(ClockSample) -> u64) -> Option<i128> {
        let (first, sample) = (self.first_ticks?, self.sample.filter(|&sample| reading(sample) != 0)?);
        let distance = i128::from(exact_ns(first.abs_diff(sample.ticks), self.frequency));
        Some(i128::from(reading(sample)) + if first < sample.ticks { -distance } else { distance })
    }
}

/// Sets the axis of `trace`, and gives each recording's clock and whether it could be placed. Time 0 is the first
/// event, or `origin` if that is earlier.
pub(super) fn align(
    trace: &mut Trace,
    timings: &[RecordingTimes<'_>],
    origin: Option<ClockSample>,
) -> Vec<(Clock, bool)> {
    let frequency = timings.iter().map(|timing| timing.frequency).max().unwrap_or(1);
    // clang's processes on one machine read one counter. Flightline's ticks have an origin for each recording.
    let share_ticks = timings.iter().all(|timing| timing.boot_id.is_none() && timing.frequency == frequency);
    let mut boots = timings.iter().filter_map(|timing| timing.boot_id).filter(|id| !id.is_empty());
    let share_boot = boots.next().is_none_or(|first| boots.all(|id| id == first));
    let position = |timing: &RecordingTimes<'_>| match (share_ticks, share_boot) {
        (true, _) => timing.first_ticks.map(|ticks| exact_ns(ticks, frequency).into()),
        (false, true) => timing.first_on(|sample| sample.monotonic_ns),
        (false, false) => timing.first_on(|sample| sample.wall_ns),
    };
    let origin = origin.map(|origin| if share_boot { origin.monotonic_ns } else { origin.wall_ns }.into());
    let origin = timings.iter().filter_map(position).chain(origin).min().unwrap_or(0);
    let offset = |timing| position(timing).map(|at| u64::try_from(at - origin).unwrap_or(u64::MAX));
    let clocks = timings.iter().map(|timing| {
        // Without events there is no start, and all that the file says happens at 0.
        let first_ticks = timing.first_ticks.unwrap_or(u64::MAX);
        let clock = Clock::new(first_ticks, offset(timing).unwrap_or(0), timing.frequency, frequency);
        (clock, offset(timing).is_some() || timing.first_ticks.is_none() || timings.len() == 1)
    });
    let start_on = |reading| {
        let start = |timing| {
            u64::try_from(RecordingTimes::first_on(timing, reading)? - i128::from(offset(timing)?)).ok()
        };
        timings.iter().find_map(start)
    };
    trace.frequency = frequency;
    trace.wall_clock_start = start_on(|sample| sample.wall_ns);
    trace.monotonic_start = start_on(|sample| sample.monotonic_ns).filter(|_| share_boot);
    clocks.collect()
}
