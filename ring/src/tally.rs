//! Counting allocations at no cost to entries and exits.
//!
//! The first allocation after a record stores a *tally*, an `Allocations` event, and moves the cursor past it without
//! publishing it. Later ones add to it in place. The next record of any kind publishes its own end, and so the tally
//! too. Until then the tally is *open*. The unused bytes of its head hold a seal, by which a reader that will never see
//! another record can tell it from what an earlier lap has left there.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use flightline_format::event::event_type;
use flightline_format::{Event, Record};

use crate::producer::words::split_head;
use crate::sync::fence;
use crate::{Position, Ring, WORD};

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

/// The head of a tally in chunk number `chunk`. The second word ends in the seal, which no other lap has.
#[inline(always)]
pub(crate) fn sealed_head(chunk: u64) -> [u64; 2] {
    let [first, second] = split_head(Record::typed_head(0, event_type::Allocations, 2 * WORD));
    [first, second | !chunk << 24]
}

impl Ring<'_> {
    /// The tally that is open at `end`, a [`Ring::end`], as far as it has come.
    pub fn open_tally(&self, end: Position) -> Option<Tally> {
        let chunk = self.find(end.chunk())?;
        let [_, sealed, count, bytes] = chunk.words.get(end.offset()..)?.first_chunk()?;
        // Acquire: the seal is stored after the tally's first values, with release.
        let is_open = sealed.load(Acquire) == sealed_head(end.chunk())[1];
        let tally = Tally { count: count.load(Relaxed), bytes: bytes.load(Relaxed) };
        // The reader's half of the chunk's seqlock, in case a ring that overwrites has come round meanwhile.
        fence(Acquire);
        (is_open && chunk.stamp.load(Relaxed) == end.chunk()).then_some(tally)
    }
}
