//! Everything but entries and exits, on the slow path: marks, typed events, gaps and stalls.

use std::sync::atomic::Ordering::Relaxed;

use flightline_format::event::GapCause;
use flightline_format::{Event, Record, Text};

use super::chunks::reserve_for;
use super::words::{METADATA_WORDS, split_head, words_in, words_of};
use super::{Gap, Host, Producer};
use crate::layout::Field;
use crate::{WORD, loss};

impl<H: Host> Producer<'_, H> {
    /// Records a mark.
    pub fn mark(&mut self, text: Text<'_>, counter: u64) {
        let note = Event::MarkNote { cut: text.is_cut(), empty: text.as_str().is_empty() };
        let noted = text.is_cut() || text.as_str().is_empty();
        // XRay has no empty payloads.
        let payload = if text.as_str().is_empty() { " " } else { text.as_str() }.as_bytes();
        let note_words = if noted { words_in(&note) } else { 0 };
        if let Some(delta) =
            self.claim_timed(counter, note_words + METADATA_WORDS + payload.len().div_ceil(WORD))
        {
            if noted {
                self.write_event(&note, 0);
            }
            let head = split_head(Record::custom_head(delta, payload.len()));
            self.write_words(head.into_iter().chain(words_of(payload)));
        }
        self.write_stall();
    }

    /// Records an event that has a time of its own, and says whether it found room.
    #[inline(always)]
    pub fn event(&mut self, event: &Event<'_>, counter: u64) -> bool {
        let delta = self.claim_timed(counter, words_in(event));
        if let Some(delta) = delta {
            self.write_event(event, delta);
        }
        self.write_stall();
        delta.is_some()
    }

    /// Records an event that describes the innermost call, and is kept or left out with it.
    #[inline(always)]
    pub fn detail(&mut self, event: &Event<'_>) {
        // The other details follow their entry at once, and nothing may stand between them.
        let stands_alone = matches!(event, Event::Property { .. });
        if stands_alone {
            self.write_stall();
        }
        if self.held_calls != 0 && self.hold(event) {
            return;
        }
        let words = words_in(event);
        if self.write_held() && self.claim(words, reserve_for(self.depth())) {
            self.write_event(event, 0);
        } else {
            let time = self.latest.max(self.running_time());
            self.lose(GapCause::RingFull, [0, 1], time, time);
        }
        if stands_alone {
            self.write_stall();
        }
    }

    #[inline(never)]
    pub(super) fn hold(&mut self, event: &Event<'_>) -> bool {
        let end = self.held_bytes + event.encoded_size().next_multiple_of(WORD);
        let Some(mut room) = self.held.get_mut(self.held_bytes..end) else { return false };
        event.encode(0, &mut room);
        self.held_bytes = end;
        true
    }

    /// Makes room for the `words` of an event at `counter`, after all that precedes it, or counts it as lost.
    fn claim_timed(&mut self, counter: u64, words: usize) -> Option<i32> {
        let now = self.time(counter);
        self.write_stall();
        let is_ready = self.write_held();
        self.claim_after_gap(now, words, is_ready)
    }

    /// The same at the ring time `now`, if the held calls before that are written, which `is_ready` says.
    pub(super) fn claim_after_gap(&mut self, now: u64, words: usize, is_ready: bool) -> Option<i32> {
        let reserve = reserve_for(self.depth());
        let ready = is_ready && (self.gap.is_none() || self.write_gap(now, reserve + words));
        let delta = if ready { self.claim_at(now, i32::MAX as u32, words, reserve) } else { None };
        if delta.is_none() {
            self.lose(GapCause::RingFull, [0, 1], now, now);
        }
        delta.map(|delta| delta as i32)
    }

    /// Writes one of the ring's own events at the running time, if that leaves `reserve` words free.
    #[inline(never)]
    pub(super) fn write_untimed(&mut self, event: &Event<'_>, reserve: usize) -> bool {
        let claimed = self.claim(words_in(event), reserve);
        if claimed {
            self.write_event(event, 0);
        }
        claimed
    }

    /// Counts lost calls and events, which happened between the ring times `from` and `to`.
    pub(super) fn lose(&mut self, cause: GapCause, lost: [u64; 2], from: u64, to: u64) {
        // What comes after the end of the recording is not missing from it.
        let Some(index) = loss::index_of(cause).filter(|_| !self.closed) else { return };
        // No other thread writes these totals, so there is no need for a locked instruction.
        for (total, more) in self.ring.lost(index).into_iter().zip(lost) {
            total.store(total.load(Relaxed) + more, Relaxed);
        }
        let gap = match self.gap {
            Some(gap) if cause == GapCause::TooDeep => gap,
            Some(gap) if gap.cause == cause => Gap { cause, from: gap.from.min(from), to },
            _ => Gap { cause, from, to },
        };
        self.gap = Some(gap);
        self.ring.field(Field::GapFrom).store(gap.from, Relaxed);
        self.ring.field(Field::GapTo).store(gap.to, Relaxed);
    }

    /// Writes the part of the gap that precedes ring time `until`. `false` means that there was no room.
    pub(super) fn write_gap(&mut self, until: u64, reserve: usize) -> bool {
        let Some(Gap { cause, from, to }) = self.gap.filter(|gap| gap.from <= until) else { return true };
        let index = loss::index_of(cause).unwrap_or_default();
        let [calls, events] = self.ring.lost(index).map(|total| total.load(Relaxed));
        let written =
            self.write_untimed(&Event::Gap { cause, calls, events, from, to: to.min(until) }, reserve);
        if written {
            self.gap = (to > until).then_some(Gap { cause, from: until, to });
        }
        written
    }

    /// Writes the stall that the latest records met. Writing it may stall again.
    #[inline]
    pub(super) fn write_stall(&mut self) {
        while let Some((from, to)) = self.stall.take() {
            self.write_untimed(&Event::Stall { from, to }, 0);
        }
    }
}
