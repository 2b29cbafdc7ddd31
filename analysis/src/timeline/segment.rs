//! Segments: the pieces of a thread that can be read again on their own.

use std::hash::BuildHasher;

use flightline_format::event::PerfCounter;
use rustc_hash::FxBuildHasher;

use super::lane::LaneKey;
use crate::model::frames::MarkPairs;
use crate::model::off_cpu::OffCpuClock;
use crate::trace::{FunctionId, Window};
use crate::walk::Cursor;

#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct Segment {
    /// Its number in the trace. Those of a thread rise by one.
    pub(super) number: u32,
    pub(super) cursor: Cursor,
    pub(super) carried: CarriedState,
    /// How far to advance the cursor.
    pub(super) records: usize,
    /// The work of doing so, in plain records.
    pub(super) cost: usize,
    /// When its items end. An item belongs to the segment that it ends in.
    pub(super) ends: Window,
    /// The fewest calls that are open at any point in it.
    pub(super) shallowest: u32,
    /// The sorted codes of its [`SegmentKey`]s.
    pub(super) keys: Box<[u16]>,
}

impl Segment {
    /// Like a Bloom filter, it may have false positives but no false negatives.
    pub(super) fn may_hold(&self, key: SegmentKey) -> bool {
        self.keys.binary_search(&key.code()).is_ok()
    }

    pub(super) fn may_hold_any(&self, wanted: &KeySet) -> bool {
        self.keys.iter().any(|&code| wanted.0[usize::from(code / 64)] >> (code % 64) & 1 == 1)
    }
}

/// The state that a segment takes over from those before it.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct CarriedState {
    pub(super) marks: MarkPairs,
    pub(super) off_clock: OffCpuClock,
    /// The time and the total of each counter's last sample.
    pub(super) totals: Vec<(PerfCounter, (u64, u64))>,
}

/// Something to find segments by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum SegmentKey {
    Function(FunctionId),
    /// The beginning or the end of a poll, or the task's end.
    Task(u64),
    Mark(u32),
    Frames(LaneKey),
    /// A detail of a call at this depth.
    Detail(u32),
}

impl SegmentKey {
    /// Functions have half of the codes to themselves, so up to 32,768 of them are told apart exactly.
    #[inline]
    fn code(self) -> u16 {
        match self {
            Self::Function(function) => function.0 as u16 & 0x7fff,
            Self::Task(_) | Self::Mark(_) | Self::Frames(_) | Self::Detail(_) => {
                FxBuildHasher.hash_one(self) as u16 | 0x8000
            }
        }
    }
}

/// The keys of the segment that is being read, or those that a search looks for.
pub(super) struct KeySet(Box<[u64; 1024]>);

impl Default for KeySet {
    fn default() -> Self {
        Self(Box::new([0; 1024]))
    }
}

impl KeySet {
    #[inline]
    pub(super) fn insert(&mut self, key: SegmentKey) {
        let code = key.code();
        self.0[usize::from(code / 64)] |= 1 << (code % 64);
    }

    /// Gives the codes in order, and empties the set.
    pub(super) fn take(&mut self) -> Box<[u16]> {
        let mut codes = Vec::new();
        for (index, word) in self.0.iter_mut().enumerate() {
            while *word != 0 {
                codes.push(index as u16 * 64 + word.trailing_zeros() as u16);
                *word &= *word - 1;
            }
        }
        codes.into()
    }
}
