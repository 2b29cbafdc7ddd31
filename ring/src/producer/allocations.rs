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
        // A call that is certain to be kept is written now, so that a trace which ends inside it has its allocations.
        if self.held_calls != 0 && !self.has_lasted(self.depth() - 1) && self.hold_allocations(made) {
            return;
        }
        let is_ready = self.write_held();
        if is_ready && self.add_to_open_tally(made) {
            return;
        }
        let (has_room, chunk) = (is_ready && self.claim(TALLY_WORDS, reserve_for(self.depth())), self.chunk);
        match chunk[self.offset()..].first_chunk().filter(|_| has_room) {
            Some(words) => self.begin_tally(words, made),
            None => {
                let time = self.latest.max(self.running_time());
                self.lose(GapCause::RingFull, [0, 1], time, time);
            }
        }
    }

    /// Records an event of the engine's own, which must not keep a call that a minimum duration would leave out. It
    /// then stands before the outermost such call, and so is early by less than that duration.
    pub fn event_outside_short_calls(&mut self, event: &Event<'_>, counter: u64) {
        self.time(counter);
        while self.held_calls != 0 && self.has_lasted(self.written_depth()) && self.write_outermost_held() {}
        if self.held_calls == 0 || self.min_ticks == 0 {
            self.event(event, counter);
            return;
        }
        let entered = self.ring.held(self.written_depth())[0].load(Relaxed);
        self.write_stall();
        if let Some(delta) = self.claim_after_gap(entered, event.encoded_size().div_ceil(WORD), true) {
            self.write_event(event, delta);
        }
    }

    /// Whether the held call at `depth` had reached a minimum duration when the clock was last read.
    fn has_lasted(&self, depth: usize) -> bool {
        self.min_ticks != 0
            && self.latest.saturating_sub(self.ring.held(depth)[0].load(Relaxed)) >= self.min_ticks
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
