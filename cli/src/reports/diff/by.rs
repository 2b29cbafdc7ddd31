//! The values of `--by`, and how each is worded.

use flightline_analysis::report::diff::Measure;

use crate::units;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum By {
    /// Time outside callees; a share of all self time in A
    #[default]
    #[value(name = "self")]
    #[serde(rename = "self")]
    SelfTime,
    /// Time with callees; a share of all self time in A
    Total,
    /// As total, with the waiting of async calls; a share of all self time in A, or of its own if that is more
    Wall,
    /// The part of total that was on the CPU; a share of the largest in A. It needs FLIGHTLINE_COUNTERS=off-cpu
    Running,
    /// The wall time of the median call; a share of its own in A
    P50,
    /// The 99th percentile of the calls' wall times; a share of its own in A
    P99,
    /// Whole calls; a share of its own in A, or of all calls if the function is new
    Count,
    /// The allocations that calls made themselves; a share of all in A. It needs FLIGHTLINE_COUNTERS=allocations
    Allocations,
}

impl By {
    pub(super) fn measure(self) -> Measure {
        match self {
            Self::SelfTime => Measure::SelfTime,
            Self::Total => Measure::Total,
            Self::Wall => Measure::Wall,
            Self::Running => Measure::Running,
            Self::P50 => Measure::P50,
            Self::P99 => Measure::P99,
            Self::Count => Measure::Count,
            Self::Allocations => Measure::Allocations,
        }
    }

    /// Its name in a sentence, and the titles of its columns.
    pub(super) fn words(self) -> (&'static str, [&'static str; 2]) {
        match self {
            Self::SelfTime => ("self time", ["self A", "self B"]),
            Self::Total => ("total time", ["total A", "total B"]),
            Self::Wall => ("wall time", ["wall A", "wall B"]),
            Self::Running => ("running time", ["running A", "running B"]),
            Self::P50 => ("p50", ["p50 A", "p50 B"]),
            Self::P99 => ("p99", ["p99 A", "p99 B"]),
            Self::Count => ("call count", ["calls A", "calls B"]),
            Self::Allocations => ("allocation count", ["allocations A", "allocations B"]),
        }
    }

    /// A figure of this measure, or the size of a change in it.
    pub(super) fn amount(self, figure: f64) -> String {
        let figure = figure.abs().round() as u64;
        if matches!(self, Self::Count | Self::Allocations) {
            units::count(figure)
        } else {
            units::duration(figure)
        }
    }
}
