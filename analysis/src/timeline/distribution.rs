//! A histogram as the page draws it.

use serde::Serialize;

use crate::report::{Bin, Histogram};

const BINS: u32 = 36;

#[derive(Debug, Serialize)]
pub(super) struct Distribution {
    count: u64,
    p50: u64,
    p99: u64,
    max: u64,
    bins: Vec<Bin>,
}

impl Distribution {
    pub(super) fn of(durations: &Histogram) -> Self {
        Self {
            count: durations.count(),
            p50: durations.percentile(50),
            p99: durations.percentile(99),
            max: durations.max(),
            bins: durations.bins(BINS),
        }
    }
}
