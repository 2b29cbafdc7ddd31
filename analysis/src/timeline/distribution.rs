//! A histogram as the page draws it.

use serde::Serialize;

use crate::report::Histogram;

const BARS: u32 = 36;

#[derive(Debug, Serialize)]
pub(super) struct Distribution {
    count: u64,
    p50: u64,
    p99: u64,
    max: u64,
    /// From the least value to the greatest, each wider than the last by one ratio.
    bars: Vec<Bar>,
}

#[derive(Debug, Serialize)]
struct Bar {
    from: u64,
    to: u64,
    count: u64,
}

impl Distribution {
    pub(super) fn of(durations: &Histogram) -> Self {
        let (min, max) = (durations.min(), durations.max());
        let (least, ratio) = (min.max(1) as f64, max.max(1) as f64 / min.max(1) as f64);
        // A bar narrower than the histogram's buckets would stay empty, and make a comb of an even spread.
        let count = ((ratio.ln() / 0.016) as u32).clamp(1, BARS);
        let edge = |bar: u32| (least * ratio.powf(f64::from(bar) / f64::from(count))).round() as u64;
        let mut edges: Vec<u64> = std::iter::once(min).chain((1..count).map(edge)).collect();
        edges.dedup();
        let ends = edges.iter().skip(1).chain([&max]);
        let mut bars: Vec<Bar> =
            edges.iter().zip(ends).map(|(&from, &to)| Bar { from, to, count: 0 }).collect();
        for (value, count) in durations.iter() {
            bars[edges.partition_point(|&edge| edge <= value).saturating_sub(1)].count += count;
        }
        Self {
            count: durations.count(),
            p50: durations.percentile(50),
            p99: durations.percentile(99),
            max,
            bars,
        }
    }
}
