//! The running totals of what a ring could not take.
//!
//! They live in the header, where a reader finds them even if the thread never records again. The producer also
//! writes them into the ring as a `Gap` where the loss happened, and a [`Track`](crate::Track) turns totals from
//! either source into differences. All accesses are relaxed: the totals only rise, and guard no other data.

use std::sync::atomic::Ordering::Relaxed;

use flightline_format::event::GapCause;

use crate::layout::{Field, Ring};

/// The causes that a ring keeps totals for.
pub(crate) const CAUSES: [GapCause; 3] = [GapCause::RingFull, GapCause::TooDeep, GapCause::Reentered];

pub(crate) fn index_of(cause: GapCause) -> Option<usize> {
    CAUSES.iter().position(|&known| known == cause)
}

/// What a ring has lost so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// Calls and other events, for each of `CAUSES`.
    pub(crate) totals: [[u64; 2]; 3],
    /// The ticks between which the latest gap lies.
    pub(crate) from: u64,
    pub(crate) to: u64,
}

impl Losses {
    /// The cause, the calls and the other events of each kind of loss.
    pub fn by_cause(&self) -> impl Iterator<Item = (GapCause, u64, u64)> + use<> {
        CAUSES.into_iter().zip(self.totals).map(|(cause, [calls, events])| (cause, calls, events))
    }

    /// Adds to the totals.
    pub fn add(&mut self, cause: GapCause, calls: u64, events: u64) {
        if let Some(index) = index_of(cause) {
            let [old_calls, old_events] = self.totals[index];
            self.totals[index] = [old_calls.saturating_add(calls), old_events.saturating_add(events)];
        }
    }
}

impl Ring<'_> {
    /// What the ring has lost so far.
    pub fn losses(&self) -> Losses {
        Losses {
            totals: std::array::from_fn(|cause| self.lost(cause).map(|total| total.load(Relaxed))),
            from: self.field(Field::GapFrom).load(Relaxed),
            to: self.field(Field::GapTo).load(Relaxed),
        }
    }

    /// Counts what a signal handler could not record because it interrupted the producer.
    pub fn count_reentered(&self, calls: u64, events: u64) {
        for (total, more) in self.lost(CAUSES.len() - 1).into_iter().zip([calls, events]) {
            total.fetch_add(more, Relaxed);
        }
    }
}
