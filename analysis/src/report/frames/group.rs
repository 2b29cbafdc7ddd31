//! The slowest share of the frames, explained as one. A cause that many slow frames have stands out from what struck one.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::FrameSource;
use super::find::FrameFinder;
use crate::model::frames::{Cause, CauseSamples, Explanation, Frame, FrameStats};
use crate::trace::{Error, Selection, Trace};
use crate::util::Progress;
use crate::util::top::Top;
use crate::walk;

const MAX_CAUSES: usize = 10;

/// The slowest frames together.
#[derive(Clone, Debug, Default)]
pub struct SlowGroup {
    /// How many they are.
    pub count: u64,
    /// The duration of the fastest of them.
    pub min_ns: u64,
    /// Their mean duration.
    pub mean_ns: u64,
    /// How many of them were measured, for the rest.
    pub measured: u64,
    /// The greatest causes, as in [`Explanation::causes`]. Each has its mean times, and the number of frames that have it.
    pub causes: Vec<(Cause, u64)>,
    /// The mean of the frames' excess outside all traced calls.
    pub untraced_excess_ns: u64,
    /// Their samples there.
    pub untraced_samples: CauseSamples,
}

impl SlowGroup {
    /// The `count` slowest whole frames, without causes yet, and the sample of them to measure.
    pub(super) fn find(
        trace: &Trace,
        selection: &Selection,
        (name, source): (&str, FrameSource),
        count: usize,
        progress: Progress<'_>,
    ) -> Result<(Self, Vec<Frame>), Error> {
        let mut slowest = Top::new(count);
        let mut finder = FrameFinder::new(name, selection.window, |frame: Frame| {
            if source.has(&frame) && !frame.is_clipped {
                slowest.offer((frame.duration, Reverse(frame)));
            }
        });
        walk::threads(trace, selection, progress, &mut finder)?;
        let (mut stats, mut sum) = (FrameStats::default(), 0);
        for (duration, Reverse(frame)) in slowest.into_sorted() {
            stats.add(frame);
            sum += u128::from(duration);
        }
        let (count, min_ns) = (stats.durations.count(), stats.durations.min());
        let mean_ns = (sum / u128::from(count.max(1))) as u64;
        Ok((Self { count, min_ns, mean_ns, ..Self::default() }, stats.sample()))
    }

    /// Takes the mean of the sample's `explanations`.
    pub(super) fn explain(&mut self, trace: &Trace, explanations: &[Explanation]) {
        self.measured = explanations.len() as u64;
        let measured = self.measured;
        let mean = |sum: u64| sum / measured.max(1);
        let no_samples = || CauseSamples::of_frames(measured);
        self.untraced_samples = no_samples();
        explanations.iter().for_each(|it| self.untraced_samples.merge(&it.untraced_samples));
        let mut sums: FxHashMap<_, (Cause, u64)> = FxHashMap::default();
        for cause in explanations.iter().flat_map(|explanation| &explanation.causes) {
            let key = (cause.function, cause.elsewhere.map(|place| trace.thread(place.thread).recording));
            let none = Cause {
                self_ns: 0,
                awaiting_ns: 0,
                excess_ns: 0,
                samples: no_samples(),
                allocated: None,
                ..*cause
            };
            let (sum, frames) = sums.entry(key).or_insert((none, 0));
            sum.samples.merge(&cause.samples);
            sum.self_ns = sum.self_ns.saturating_add(cause.self_ns);
            sum.awaiting_ns = sum.awaiting_ns.saturating_add(cause.awaiting_ns);
            sum.excess_ns = sum.excess_ns.saturating_add(cause.excess_ns);
            *frames += 1;
        }
        let to_mean = |(sum, frames): (Cause, u64)| {
            let [self_ns, awaiting_ns, excess_ns] = [sum.self_ns, sum.awaiting_ns, sum.excess_ns].map(mean);
            (Cause { self_ns, awaiting_ns, excess_ns, ..sum }, frames)
        };
        let mut causes: Vec<_> = sums.into_values().map(to_mean).collect();
        causes.sort_unstable_by_key(|(it, _)| {
            (Reverse(it.excess_ns), it.function, it.elsewhere.map(|place| place.thread))
        });
        let (own, other): (Vec<_>, Vec<_>) =
            causes.into_iter().partition(|(cause, _)| cause.elsewhere.is_none());
        self.untraced_excess_ns =
            mean(explanations.iter().map(|it| it.untraced_excess_ns).fold(0, u64::saturating_add));
        self.causes =
            [own, other].into_iter().flat_map(|causes| causes.into_iter().take(MAX_CAUSES)).collect();
    }
}
