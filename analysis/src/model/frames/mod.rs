//! Frames, and what made one slow.
//!
//! A frame is the life of a frame guard, or the time between two marks of one name on one thread. The end of a guard
//! makes one through `Frame::of_guard`, `MarkPairs` makes those of marks, and `GuardPairs` finds the guards that have
//! no end. `Profiler` measures what ran in frames, and `Baseline` compares one with a sample of the others.

mod arguments;
mod awaits;
mod causes;
mod inside;
mod ownership;
mod pairs;
mod profile;
mod profiler;

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

pub use self::arguments::FrameCall;
pub(crate) use self::causes::Baseline;
pub use self::causes::{Cause, Explanation, OtherThreads};
pub use self::inside::CauseSamples;
pub(crate) use self::pairs::{GuardPairs, MarkPairs};
pub(crate) use self::profiler::Profiler;
use crate::trace::ThreadId;
use crate::util::histogram::Histogram;
use crate::util::top::Top;

/// The number of frames from which the baseline is taken.
const SAMPLE_SIZE: usize = 101;

/// One frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Frame {
    /// When it began, or 0 if that was before the trace.
    pub start: u64,
    /// When it ended.
    pub end: u64,
    /// How long it took.
    pub duration: u64,
    /// The thread that it ended on.
    pub thread: ThreadId,
    /// Its guard's id, if it had one.
    pub id: Option<u64>,
    /// Its guard is still held. Then `end` is where the window or what is covered ends, and `thread` is where it began.
    pub is_open: bool,
    /// It began before the time that is covered. Its duration is exact, but it is in no statistic.
    pub is_clipped: bool,
}

impl Frame {
    /// The frame of an [`Event::FrameEnd`](crate::walk::Event::FrameEnd).
    pub(crate) fn of_guard(thread: ThreadId, id: u64, end: u64, duration: u64, is_clipped: bool) -> Self {
        Self {
            start: end.saturating_sub(duration),
            end,
            duration,
            thread,
            id: Some(id),
            is_open: false,
            is_clipped,
        }
    }
}

/// The durations of the frames of one name, and a sample of those frames.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct FrameStats {
    pub(crate) durations: Histogram,
    /// Chosen by a hash, so that no rhythm in the program lines up with it, and every run picks the same.
    sample: Top<(u64, Frame)>,
}

impl Default for FrameStats {
    fn default() -> Self {
        Self { durations: Histogram::default(), sample: Top::new(SAMPLE_SIZE) }
    }
}

impl FrameStats {
    pub(crate) fn add(&mut self, frame: Frame) {
        if frame.is_clipped {
            return;
        }
        self.durations.record(frame.duration);
        self.sample.offer((FxBuildHasher.hash_one(frame), frame));
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.durations.merge(&other.durations);
        other.sample.into_sorted().for_each(|sampled| _ = self.sample.offer(sampled));
    }

    pub(crate) fn sample(&self) -> Vec<Frame> {
        self.sample.clone().into_sorted().map(|(_, frame)| frame).collect()
    }
}
