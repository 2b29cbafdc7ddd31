//! A distribution of durations in bounded memory.
//!
//! `hdrhistogram` would take kilobytes for each function, however seldom it is called, and reports by thread have
//! a row for each function in each of perhaps 100,000 threads.

use std::collections::BTreeMap;

/// Each power of two is split into 2^7 buckets, so a bucket's middle is within 0.4% of its values.
const PRECISION: u32 = 7;

/// Up to this many values are kept as they are.
const EXACT: usize = 256;

/// Exact while it is small, and then within 0.4%. The count, the least and the greatest value stay exact.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[repr(C)] // What every value touches comes first, in 48 bytes.
pub struct Histogram {
    min: u64,
    max: u64,
    first: usize,
    /// The counts of the buckets from `first` on. Empty as long as `values` is used.
    /// They are narrow so that many histograms fit in the cache, and what overflows them is in `carried`.
    buckets: Vec<u16>,
    carried: BTreeMap<usize, u64>,
    values: Vec<u64>,
}

/// The values above `from_ns` and up to `to_ns`. The first bin also has those at its `from_ns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[allow(missing_docs, reason = "the type describes its fields")]
pub struct Bin {
    pub from_ns: u64,
    pub to_ns: u64,
    pub count: u64,
}

impl Default for Histogram {
    fn default() -> Self {
        Self {
            min: u64::MAX,
            max: 0,
            buckets: Vec::new(),
            first: 0,
            values: Vec::new(),
            carried: BTreeMap::new(),
        }
    }
}

#[inline]
fn bucket_of(value: u64) -> usize {
    let shift = (value | 1 << PRECISION).ilog2() - PRECISION;
    ((shift as usize) << PRECISION) + (value >> shift) as usize
}

fn middle_of(bucket: usize) -> u64 {
    let shift = (bucket >> PRECISION).saturating_sub(1);
    (((bucket - (shift << PRECISION)) as u64) << shift) + (1 << shift) / 2
}

impl Histogram {
    /// Adds one value.
    #[inline]
    pub(crate) fn record(&mut self, value: u64) {
        self.min = self.min.min(value);
        self.max = self.max.max(value);
        match self.buckets.get_mut(bucket_of(value).wrapping_sub(self.first)) {
            Some(count) if *count < u16::MAX => *count += 1,
            _ => self.record_elsewhere(value),
        }
    }

    #[cold]
    fn record_elsewhere(&mut self, value: u64) {
        if self.buckets.is_empty() && self.values.len() < EXACT {
            self.values.push(value);
        } else {
            self.add_to_bucket(bucket_of(value), 1);
        }
    }

    fn add_to_bucket(&mut self, bucket: usize, count: u64) {
        if self.buckets.is_empty() {
            self.first = bucket;
        }
        if bucket < self.first {
            self.buckets.splice(..0, std::iter::repeat_n(0, self.first - bucket));
            self.first = bucket;
        } else if bucket >= self.first + self.buckets.len() {
            self.buckets.resize(bucket - self.first + 1, 0);
        }
        let narrow = &mut self.buckets[bucket - self.first];
        let sum = u64::from(*narrow) + count;
        *narrow = u16::try_from(sum).unwrap_or_else(|_| {
            *self.carried.entry(bucket).or_default() += sum;
            0
        });
        for value in std::mem::take(&mut self.values) {
            self.add_to_bucket(bucket_of(value), 1);
        }
    }

    /// Adds the values of `other`.
    pub(crate) fn merge(&mut self, other: &Self) {
        other.values.iter().for_each(|&value| self.record(value));
        for (bucket, count) in other.counts() {
            self.add_to_bucket(bucket, count);
        }
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
    }

    /// The buckets that are in use, with their counts.
    fn counts(&self) -> impl Iterator<Item = (usize, u64)> {
        let whole = |(bucket, &count)| (bucket, u64::from(count) + self.carried.get(&bucket).unwrap_or(&0));
        (self.first..).zip(&self.buckets).map(whole).filter(|&(_, count)| count > 0)
    }

    /// The number of values.
    pub fn count(&self) -> u64 {
        self.values.len() as u64 + self.counts().map(|(_, count)| count).sum::<u64>()
    }

    /// Whether there are no values.
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.min > self.max
    }

    /// The least value, or 0 if there is none.
    pub fn min(&self) -> u64 {
        self.min.min(self.max)
    }

    /// The greatest value, or 0 if there is none.
    pub fn max(&self) -> u64 {
        self.max
    }

    /// Values in rising order, each with the number that it stands for.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        let mut values = self.values.clone();
        values.sort_unstable();
        let buckets =
            self.counts().map(|(bucket, count)| (middle_of(bucket).clamp(self.min, self.max), count));
        values.into_iter().map(|value| (value, 1)).chain(buckets)
    }

    /// Up to `most` bins whose ends rise by one factor, so that a lone large value does not squeeze the rest into
    /// the first.
    pub fn bins(&self, most: u32) -> Vec<Bin> {
        let (min, max) = (self.min(), self.max());
        let (least, ratio) = (min.max(1) as f64, max.max(1) as f64 / min.max(1) as f64);
        // A bin narrower than two buckets might stay empty, and make a comb of an even spread.
        let count = ((ratio.ln() * f64::from(1 << PRECISION) / 2.0) as u32).min(most);
        let inner = (1..count).map(|bin| (least * ratio.powf(f64::from(bin) / f64::from(count))) as u64);
        let mut ends: Vec<u64> = inner.filter(|&end| min < end && end < max).collect();
        ends.dedup();
        ends.extend((!self.is_empty()).then_some(max));
        let starts = std::iter::once(min).chain(ends.iter().copied());
        let mut bins: Vec<Bin> =
            starts.zip(&ends).map(|(from_ns, &to_ns)| Bin { from_ns, to_ns, count: 0 }).collect();
        for (value, count) in self.iter() {
            bins[ends.partition_point(|&end| end < value)].count += count;
        }
        bins
    }

    /// The value that has `percent`% of the values below it, as `llvm-xray` picks it, or 0 if there is none.
    pub fn percentile(&self, percent: u8) -> u64 {
        let all = self.count();
        let rank = (u128::from(all) * u128::from(percent) / 100) as u64;
        let mut seen = 0;
        let found = self.iter().find(|(_, count)| {
            seen += count;
            seen > rank
        });
        found.filter(|_| rank + 1 < all).map_or(self.max, |(value, _)| value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_bucket_counts_past_its_width() {
        let mut histogram = Histogram::default();
        (0..200_000).for_each(|index| histogram.record(if index % 4 == 0 { 90 } else { 7 }));
        histogram.merge(&histogram.clone());
        assert_eq!(histogram.iter().collect::<Vec<_>>(), [(7, 300_000), (90, 100_000)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn merged_halves_agree_with_a_sorted_list(
            values in prop::collection::vec((any::<u64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift), 1..900),
            split: prop::sample::Index,
        ) {
            let (mut left, mut right) = (Histogram::default(), Histogram::default());
            let (first, second) = values.split_at(split.index(values.len()));
            first.iter().for_each(|&value| left.record(value));
            second.iter().for_each(|&value| right.record(value));
            left.merge(&right);
            let mut sorted = values.clone();
            sorted.sort_unstable();
            let count = sorted.len();
            prop_assert_eq!((left.count(), left.min(), left.max()), (count as u64, sorted[0], sorted[count - 1]));
            let bins = left.bins(12);
            prop_assert_eq!(bins.iter().map(|bin| bin.count).sum::<u64>(), count as u64);
            prop_assert!(bins.len() <= 12 && bins.windows(2).all(|pair| pair[0].to_ns == pair[1].from_ns));
            for percent in [0, 50, 90, 99] {
                let exact = sorted[count * usize::from(percent) / 100];
                let allowed = if count <= EXACT { 0 } else { exact / 250 };
                prop_assert!(left.percentile(percent).abs_diff(exact) <= allowed);
            }
        }
    }
}
