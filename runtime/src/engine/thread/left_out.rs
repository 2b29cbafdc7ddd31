//! The calls through sleds that a minimum duration or a greatest depth may leave out. They cost more than recorded
//! ones, but leave nothing in the ring by which the budget could find them.

use std::sync::atomic::Ordering::Relaxed;

use crate::engine::platform::OsResult;
use crate::engine::platform::memory::Pages;
use crate::engine::platform::sync::{AtomicU32, AtomicU64};

const SAMPLES: usize = 1024;
/// A prime, so that the calls of a short loop take turns to be the sample.
const CALLS_PER_SAMPLE: u64 = 13;

/// Relaxed: only the thread stores, and a sample that is out of date does no harm.
pub(crate) struct LeftOutCalls {
    count: AtomicU64,
    /// Function ids.
    samples: Pages<AtomicU32>,
}

impl LeftOutCalls {
    pub(super) fn new() -> OsResult<Self> {
        Ok(Self { count: AtomicU64::new(0), samples: Pages::zeroed(SAMPLES)? })
    }

    /// Says whether all samples are new since it last said so.
    pub(crate) fn note(&self, function: u32) -> bool {
        let count = self.count();
        self.sample_at(count).store(function, Relaxed);
        self.count.store(count + 1, Relaxed);
        (count + 1).is_multiple_of(CALLS_PER_SAMPLE * SAMPLES as u64)
    }

    fn sample_at(&self, count: u64) -> &AtomicU32 {
        &self.samples[(count / CALLS_PER_SAMPLE) as usize % SAMPLES]
    }

    pub(crate) fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// Some functions of the `latest` calls.
    pub(crate) fn sample(&self, latest: u64) -> impl Iterator<Item = u32> {
        let counts = (0..self.count()).rev().take(latest as usize).step_by(CALLS_PER_SAMPLE as usize);
        counts.take(SAMPLES).map(|count| self.sample_at(count).load(Relaxed))
    }
}
