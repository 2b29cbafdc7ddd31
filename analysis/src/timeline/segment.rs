//! Segments: the pieces of a thread that can be read again on their own.

use std::hash::BuildHasher;

use flightline_format::event::PerfCounter;
use rustc_hash::FxBuildHasher;

use super::lane::LaneKey;
use crate::walk::Cursor;
use crate::{FunctionId, Window};

pub(super) struct Segment {
    /// Its number in the trace. Those of a thread rise by one.
    pub(super) number: u32,
    pub(super) cursor: Cursor,
    pub(super) carried: Carried,
    /// How far to advance the cursor.
    pub(super) records: usize,
    /// The work of doing so, in plain records.
    pub(super) cost: usize,
    /// When its items end. An item belongs to the segment that it ends in.
    pub(super) ends: Window,
    /// The fewest calls that are open at any point in it.
    pub(super) shallowest: u32,
    /// The sorted codes of its [`Key`]s.
    pub(super) keys: Box<[u16]>,
}

impl Segment {
    /// Never wrongly `false`, and seldom wrongly `true`.
    pub(super) fn may_hold(&self, key: Key) -> bool {
        self.keys.binary_search(&key.code()).is_ok()
    }
}

/// What a segment must know of those before it.
#[derive(Clone, Debug, Default)]
pub(super) struct Carried {
    /// When each of the marks that make frames was last seen.
    pub(super) marks: Vec<(u32, u64)>,
    /// The time and the total of each counter's last sample.
    pub(super) totals: Vec<(PerfCounter, (u64, u64))>,
}

/// Something to find segments by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Function(FunctionId),
    Task(u64),
    Mark(u32),
    Frames(LaneKey),
    /// An argument or a property of a call at this depth.
    Note(u32),
}

impl Key {
    /// Functions have half of the codes to themselves, so up to 32,768 of them are told apart exactly.
    #[inline]
    fn code(self) -> u16 {
        match self {
            Self::Function(function) => function.0 as u16 & 0x7fff,
            other => FxBuildHasher.hash_one(other) as u16 | 0x8000,
        }
    }
}

/// The keys of the segment that is being read.
pub(super) struct KeySet(Box<[u64; 1024]>);

impl KeySet {
    pub(super) fn new() -> Self {
        Self(Box::new([0; 1024]))
    }

    #[inline]
    pub(super) fn insert(&mut self, key: Key) {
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
