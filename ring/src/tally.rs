//! Counting allocations at no cost to entries and exits.
//!
//! The first allocation after a record stores a *tally*, an `Allocations` event, and moves the cursor past it without
//! publishing it. Later ones add to it in place. The next record of any kind publishes its own end, and so the tally
//! too. Until then the tally is *open*, and the word after it holds a seal, by which a reader that will never see
//! another record can tell it from what an earlier lap has left there.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use flightline_format::Event;

use crate::sync::fence;
use crate::{Position, Ring};

/// The words of a tally. Its count and its bytes are the last two.
pub(crate) const TALLY_WORDS: usize = 4;

/// Some allocations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Their number.
    pub count: u64,
    /// The sum of their sizes.
    pub bytes: u64,
}

impl Tally {
    #[inline(always)]
    pub(crate) fn event(self) -> Event<'static> {
        Event::Allocations { count: self.count, bytes: self.bytes }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self { count: self.count.wrapping_add(other.count), bytes: self.bytes.wrapping_add(other.bytes) }
    }
}

/// The seal of the open tally that begins at `position`. No lap has the same positions as another.
#[inline(always)]
pub(crate) fn seal(position: Position) -> u64 {
    !position.0
}

impl Ring<'_> {
    /// The tally that is open at `end`, a [`Ring::end`], as far as it has come.
    pub(crate) fn open_tally(&self, end: Position) -> Option<Tally> {
        let chunk = self.find(end.chunk())?;
        let [_, _, count, bytes, sealed] =
            chunk.words.get(end.offset()..)?.first_chunk::<{ TALLY_WORDS + 1 }>()?;
        // Acquire: the seal is stored after the tally's first values, with release.
        let is_open = sealed.load(Acquire) == seal(end);
        let tally = Tally { count: count.load(Relaxed), bytes: bytes.load(Relaxed) };
        // The reader's half of the chunk's seqlock, in case a ring that overwrites has come round meanwhile.
        fence(Acquire);
        (is_open && chunk.stamp.load(Relaxed) == end.chunk()).then_some(tally)
    }
}
