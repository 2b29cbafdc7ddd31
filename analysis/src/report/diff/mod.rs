//! What changed between two builds. Functions are matched by name, since ids differ from run to run.

mod estimate;
mod fitness;
mod measure;
mod noise;
mod runs;
mod usual;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use serde::Serialize;

pub use self::estimate::{Correction, Estimate};
use self::estimate::{Estimates, estimates, measured_series};
pub use self::fitness::Unfit;
pub use self::measure::Measure;
use self::measure::waiting_ns;
use self::noise::Sample;
pub use self::runs::{Runs, Side};
use super::account::Row;
use super::tree::{Scope, tree};
use crate::inlining::{self, Binary, Overlay};
use crate::trace::{Error, Selection, Trace};
use crate::util::Progress;

/// One function's measure over the runs of one build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Spread {
    /// The mean, without the highest and the lowest fifth of the runs.
    pub typical: u64,
    /// The lowest run.
    pub min: u64,
    /// The highest run.
    pub max: u64,
    /// The number of runs.
    pub runs: usize,
}

impl Spread {
    fn of(runs: &[f64]) -> Option<Self> {
        let [min, max] = [f64::min, f64::max].map(|pick| runs.iter().copied().reduce(pick));
        let (min, max) = (min? as u64, max? as u64);
        Some(Self { typical: Sample::trimmed(runs).mean.round() as u64, min, max, runs: runs.len() })
    }
}

/// One name in both builds. Each pair has the earlier build first.
#[derive(Clone, Debug)]
pub struct Change<'a> {
    /// The name.
    pub name: &'a str,
    /// Its row in the run where its measure is the median, if it ran.
    pub rows: [Option<Row<'a>>; 2],
    /// Its measure. A percentile of no calls has none.
    pub spreads: [Option<Spread>; 2],
    /// The typical time that its calls spent between their polls or blocked, if the traces tell.
    pub waiting_ns: [Option<u64>; 2],
    estimates: Option<Estimates>,
}

impl Change<'_> {
    /// How much its measure grew, if both builds have one.
    pub fn measured(&self) -> Option<Estimate> {
        self.estimates.as_ref().map(Estimates::measured)
    }

    /// Whether the change is more than chance, if there are runs enough to tell.
    pub fn is_beyond_noise(&self) -> Option<bool> {
        self.estimates?.is_beyond_noise()
    }

    /// Whether some run did not record it throughout.
    pub fn is_partial(&self) -> bool {
        self.rows.iter().flatten().any(|row| row.partial)
    }

    fn size(&self) -> u64 {
        self.measured().map_or(0, |estimate| estimate.growth.abs() as u64)
    }
}

/// Two builds, compared.
#[derive(Debug)]
pub struct Diff<'a> {
    /// The largest change comes first.
    pub changes: Vec<Change<'a>>,
    /// All self time in a typical run of each build.
    pub self_ns: [u64; 2],
    /// The number of runs of each build.
    pub runs: [usize; 2],
    /// The functions that the budget muted in any run. Their figures depend on when that happened.
    pub muted: BTreeSet<&'a str>,
    sides: [&'a Side<'a>; 2],
}

impl<'a> Diff<'a> {
    /// Pairs the accounts of two builds.
    pub fn new(sides: [&'a Side<'a>; 2], measure: Measure) -> Self {
        let names = Vec::from_iter(sides[0].names().union(&sides[1].names()).copied());
        let series = measured_series(sides, &names, measure);
        let estimates = estimates(sides, &names, measure, &series);
        let change = |(index, &name): (usize, &&'a str)| {
            let rows = sides.map(|side| side.median_row(name, |row| measure.of(row)));
            let waiting = |side: usize| {
                rows[side]
                    .as_ref()
                    .and_then(waiting_ns)
                    .map(|_| sides[side].typical(name, waiting_ns).round() as u64)
            };
            let (spreads, waiting_ns) =
                (series[index].each_ref().map(|runs| Spread::of(runs)), [0, 1].map(waiting));
            Change { name, rows, spreads, waiting_ns, estimates: estimates[index] }
        };
        let mut changes: Vec<_> = names.iter().enumerate().map(change).collect();
        changes.sort_by_cached_key(|change| Reverse(change.size()));
        let self_ns = |side: &Side<'_>| {
            names.iter().map(|name| side.typical(name, |row| Some(row.self_ns))).sum::<f64>().round() as u64
        };
        // The rows would not do: a function that was muted throughout has none.
        let muted = sides.iter().flat_map(|side| side.trace.functions()).filter(|function| function.muted);
        let muted = muted.map(|function| &*function.name).collect();
        Self { changes, self_ns: sides.map(self_ns), runs: sides.map(Side::runs), muted, sides }
    }

    /// The verdict: the unmuted functions that grew by more than `percent` and beyond the noise, each with the
    /// estimate that shows it. The error has the index of its side.
    pub fn above_limit(&self, percent: f64) -> Result<Vec<(&'a str, Estimate)>, (usize, Unfit)> {
        (0..2).try_for_each(|index| fitness::check(self.sides[index]).map_err(|unfit| (index, unfit)))?;
        Ok(self.judged().filter_map(|it| Some((it.name, it.estimates?.above(percent)?))).collect())
    }

    /// The changes that a limit applies to.
    pub fn judged(&self) -> impl Iterator<Item = &Change<'a>> {
        self.changes.iter().filter(|change| !self.muted.contains(change.name))
    }

    /// The calls that the two builds' binaries inline differently. Those whose caller changed most come first.
    pub fn inlining(
        &self,
        runs: [(&Trace, &Selection, &Binary); 2],
        progress: Progress<'_>,
    ) -> Result<Vec<inlining::Change>, Error> {
        let [before, after] = runs.map(|(trace, selection, binary)| {
            tree(trace, selection, Scope::default(), progress)
                .map(|tree| Overlay::new(binary, trace, &tree.nodes))
        });
        let mut changes = before?.changes(&after?);
        let sizes: HashMap<_, _> = self.changes.iter().map(|it| (it.name, it.size())).collect();
        changes.sort_by_key(|change| Reverse(sizes.get(&*change.caller).copied()));
        Ok(changes)
    }
}

/// A file of `trace` whose recording does not tell running from waiting, as [`Measure::Running`] needs.
pub fn without_off_cpu(trace: &Trace) -> Option<&Path> {
    let file = trace.files().iter().find(|file| !trace.recordings[file.recording as usize].has_off_cpu)?;
    Some(&file.path)
}
