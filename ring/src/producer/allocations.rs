//! Allocations on the slow path, and those of calls that are held.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use flightline_format::event::{GapCause, event_type};
use flightline_format::{Event, Header, Record};

use super::chunks::reserve_for;
use super::{Host, Producer};
use crate::tally::TALLY_WORDS;
use crate::{Tally, WORD};

impl<H: Host> Producer<'_, H> {
    /// Counts allocations as the innermost open call's. If a minimum duration leaves that out, they are its caller's.
    pub fn allocations(&mut self, made: Tally) {
        self.write_stall();
        if self.held_calls != 0 && self.hold_allocations(made) {
            return;
        }
        let is_ready = self.write_held();
        if is_ready && (self.has_open_tally() || self.claim(TALLY_WORDS + 1, reserve_for(self.depth()))) {
            self.tally_in_chunk(made);
        } else {
            let time = self.latest.max(self.running_time());
            self.lose(GapCause::RingFull, [0, 1], time, time);
        }
    }

    /// Keeps them among the details of the innermost call, which is held, if there is room.
    fn hold_allocations(&mut self, made: Tally) -> bool {
        let start = self.ring.held(self.depth() - 1)[1].load(Relaxed) as u32 as usize;
        let Some((offset, before)) = self.held_tally(start..self.held_bytes) else {
            return self.hold(&made.event());
        };
        before.plus(made).event().encode(0, &mut &mut self.held[offset..]);
        true
    }

    /// The tally among the `details` of a held call, which has at most one, and where it is.
    pub(super) fn held_tally(&self, mut details: Range<usize>) -> Option<(usize, Tally)> {
        loop {
            let (record, size) = Record::decode(self.held.get(details.clone())?, Header::FDR_VERSION).ok()?;
            if let Record::Typed { event_type: event_type::Allocations, payload, .. } = record
                && let Ok(Some(Event::Allocations { count, bytes })) =
                    Event::decode(event_type::Allocations, payload)
            {
                return Some((details.start, Tally { count, bytes }));
            }
            details.start += size.next_multiple_of(WORD);
        }
    }
}
