//! Each function's growth and its noise, as measured and with the two kinds of disturbance taken out.

use super::measure::{Measure, Wholes};
use super::noise::{NoiseTest, Sample};
use super::runs::Side;
use super::usual::UsualShare;
use crate::report::account::Row;

/// A function below this share of its base neither sets a run's pace nor counts among those that are tested.
const NOTABLE_SHARE: f64 = 0.01;

/// With fewer functions, one that has changed would move their median.
const FEWEST_FOR_PACE: usize = 3;

/// Runs can agree exactly on a percentile that is a few steps of the clock, so this much is always noise.
const LEAST_PERCENTILE_NOISE_NS: f64 = 50.0;

/// What was taken out of the figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Correction {
    /// Nothing.
    None,
    /// Each function's slowest quarter of calls counts as its other calls do.
    SlowCalls,
    /// That, and each run is divided by its pace: how slow most functions were in it.
    SlowCallsAndRuns,
}

/// How much a function's figure grew.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// What was taken out first.
    pub correction: Correction,
    /// The growth, which may be negative.
    pub growth: f64,
    /// The largest change that chance explains, if there are runs enough to tell.
    pub noise: Option<f64>,
    /// What the growth is a share of.
    pub base: f64,
}

impl Estimate {
    /// Whether the growth is more than `percent` of the base.
    pub fn is_past(&self, percent: f64) -> bool {
        self.growth * 100.0 > self.base * percent
    }

    /// Whether the noise leaves room for that.
    fn may_be_past(&self, percent: f64) -> bool {
        Self { growth: self.growth + self.noise.unwrap_or(0.0), ..*self }.is_past(percent)
    }

    fn is_beyond_noise(&self) -> bool {
        self.noise.is_none_or(|noise| self.growth.abs() > noise)
    }
}

/// A function's estimates, from the least corrected to the most.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Estimates([Estimate; 3]);

impl Estimates {
    pub(super) fn measured(&self) -> Estimate {
        self.0[0]
    }

    /// The first estimate that shows a growth past the limit and beyond the noise.
    ///
    /// A correction only settles what the noise left open. It cannot overrule a measured growth that is surely below
    /// the limit, as when work has moved from a few calls to all. Nor can the pace alone make a growth, as it would
    /// when most other functions became faster.
    pub(super) fn above(&self, percent: f64) -> Option<Estimate> {
        let [measured, usual, _] = self.0;
        let admitted = [true, measured.may_be_past(percent), usual.is_past(percent)];
        let estimates =
            self.0.into_iter().zip(admitted).map_while(|(it, is_admitted)| is_admitted.then_some(it));
        estimates.into_iter().find(|it| it.is_past(percent) && it.is_beyond_noise())
    }

    /// Whether a change in either direction is beyond the noise, if that can be told.
    pub(super) fn is_beyond_noise(&self) -> Option<bool> {
        let opposite = Self(self.0.map(|it| Estimate { growth: -it.growth, ..it }));
        self.measured().noise.map(|_| self.above(0.0).or(opposite.above(0.0)).is_some())
    }
}

/// One function's figure in each run of the two builds.
pub(super) type Series = [Vec<f64>; 2];

/// The `measure` of the functions with these `names`, in each run.
pub(super) fn measured_series(sides: [&Side<'_>; 2], names: &[&str], measure: Measure) -> Vec<Series> {
    series(sides, names, measure, |_, _| 1.0)
}

fn usual_series(sides: [&Side<'_>; 2], names: &[&str], measure: Measure) -> Vec<Series> {
    series(sides, names, measure, |row, usual| match measure {
        Measure::SelfTime => usual.of_self,
        Measure::Total => usual.of_total,
        Measure::Wall if row.tasks.is_none() => usual.of_total,
        Measure::Wall
        | Measure::Running
        | Measure::P50
        | Measure::P99
        | Measure::Count
        | Measure::Allocations => 1.0,
    })
}

fn series(
    sides: [&Side<'_>; 2],
    names: &[&str],
    measure: Measure,
    share: impl Fn(&Row<'_>, &UsualShare) -> f64,
) -> Vec<Series> {
    let figure = |row: &Row<'_>, usual: Option<&UsualShare>| {
        Some(measure.of(row)? as f64 * usual.map_or(1.0, |usual| share(row, usual)))
    };
    names.iter().map(|name| sides.map(|side| side.series(name, measure.is_sum(), figure))).collect()
}

/// The typical figures of all functions on one side.
pub(super) fn typical(all: &[Series], side: usize) -> impl Iterator<Item = f64> {
    all.iter()
        .filter(move |series| !series[side].is_empty())
        .map(move |series| Sample::trimmed(&series[side]).mean)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

/// For each run, the median over the notable functions of their self time there to their median self time.
fn paces(self_times: &[Series], runs: [usize; 2]) -> Option<Series> {
    let notable = NOTABLE_SHARE * typical(self_times, 0).sum::<f64>();
    let is_in_every_run = |series: &&Series| {
        series.each_ref().map(Vec::len) == runs && series.iter().flatten().all(|&time| time > 0.0)
    };
    let with_medians =
        self_times.iter().filter(is_in_every_run).map(|series| (series, median(series.concat())));
    let functions: Vec<_> = with_medians.filter(|&(_, median)| median >= notable).collect();
    let pace = |side: usize, run: usize| {
        median(functions.iter().map(|(it, median)| it[side][run] / median).collect())
    };
    (functions.len() >= FEWEST_FOR_PACE)
        .then(|| [0, 1].map(|side| (0..runs[side]).map(|run| pace(side, run)).collect()))
}

/// The estimates for each of `names`, whose `measured` series these are. A percentile that one side lacks has none.
pub(super) fn estimates(
    sides: [&Side<'_>; 2],
    names: &[&str],
    measure: Measure,
    measured: &[Series],
) -> Vec<Option<Estimates>> {
    let wholes = |all: &[Series], self_times: &[Series]| Wholes {
        self_ns: typical(self_times, 0).sum(),
        sum: typical(all, 0).sum(),
        largest: typical(all, 0).fold(0.0, f64::max),
    };
    let (usual, usual_self) =
        (usual_series(sides, names, measure), usual_series(sides, names, Measure::SelfTime));
    let measured_wholes = wholes(measured, &measured_series(sides, names, Measure::SelfTime));
    let usual_wholes = wholes(&usual, &usual_self);
    let paces = paces(&usual_self, sides.map(Side::runs))
        .filter(|_| !matches!(measure, Measure::Count | Measure::Allocations));

    let samples = |series: &Series| series.each_ref().map(|runs| Sample::trimmed(runs));
    let is_comparable = |series: &Series| series.iter().all(|runs| !runs.is_empty());
    let is_notable =
        |[a, b]: &[Sample; 2]| a.mean.max(b.mean) >= NOTABLE_SHARE * measure.base(a.mean, measured_wholes);
    let test = NoiseTest::new(
        measured.iter().filter(|it| is_comparable(it)).map(samples).filter(is_notable).count(),
    );
    let least_noise = if measure.is_sum() { 0.0 } else { LEAST_PERCENTILE_NOISE_NS };
    let estimate = |correction, [a, b]: [Sample; 2], wholes| Estimate {
        correction,
        growth: b.mean - a.mean,
        noise: test.noise([a, b]).map(|noise| noise.max(least_noise)),
        base: measure.base(a.mean, wholes),
    };
    let of_function = |measured: &Series, usual: &Series| {
        let first = estimate(Correction::None, samples(measured), measured_wholes);
        if first.noise.is_none() {
            return Estimates([first; 3]);
        }
        let second = estimate(Correction::SlowCalls, samples(usual), usual_wholes);
        let paces = paces.as_ref().filter(|paces| paces.iter().map(Vec::len).eq(usual.iter().map(Vec::len)));
        let third = paces.map_or(second, |paces| {
            // The pace has dealt with the slow runs, so none is left out.
            let paced = |side: usize| {
                Sample::of_all(&Vec::from_iter(
                    usual[side].iter().zip(&paces[side]).map(|(time, pace)| time / pace),
                ))
            };
            estimate(Correction::SlowCallsAndRuns, [paced(0), paced(1)], usual_wholes)
        });
        Estimates([first, second, third])
    };
    let both = measured.iter().zip(&usual);
    both.map(|(measured, usual)| is_comparable(measured).then(|| of_function(measured, usual))).collect()
}
