//! Going on after a method of the producer was left half-way, by a signal handler that jumped out of it.
//!
//! The producer's own fields may then be in any state. What it has published is whole at every instruction, since
//! it has to survive `SIGKILL`, so the fields are worked out again from that.

use std::sync::atomic::Ordering::{Relaxed, Release};

use flightline_format::{CallKind, Header, Record};

use super::calls::KEEP;
use super::{Halves, Host, Producer};
use crate::layout::{Chunk, Field};
use crate::tally::TALLY_WORDS;
use crate::{MAX_RECORD, WORD, time_after};

impl<H: Host> Producer<'_, H> {
    /// Makes the producer usable again. The record that it was making is left out, unless it was published.
    pub fn repair(&mut self) {
        // Relaxed, for all loads here: this thread stored what they read.
        let newest = self.stamps().max_by_key(|&(_, stamp)| stamp).map(|(index, _)| index);
        let chunk = self.ring.chunk(newest.unwrap_or(0));
        self.chunk_number = chunk.stamp.load(Relaxed);
        // Release: as in `open_chunk`, which may not have come this far.
        self.ring.field(Field::Newest).store(self.chunk_number, Release);
        (self.chunk, self.published) = (chunk.words, chunk.end);
        self.cursor = chunk.words.as_ptr().wrapping_add(chunk.published());
        if self.ring.open_tally(self.ring.end()).is_some() {
            self.publish(TALLY_WORDS);
        }

        // The end of a recording zeroes the ring under its thread, and zeros read as entries.
        let (ticks, written) = time_and_depth_at_end(chunk);
        let written = written.min(self.ring.geometry.max_depth);
        self.last = Halves::new(ticks.wrapping_sub(self.skew));
        let depth = written.max(self.ring.field(Field::Depths).load(Relaxed) as u32 as usize);
        self.set_depth(depth);
        self.set_held_calls(depth - written);
        // Nothing says where the details of the held calls end, so the calls go on without them.
        for [_, flags] in (written..depth).map(|depth| self.ring.held(depth)) {
            flags.store(flags.load(Relaxed) & KEEP, Relaxed);
        }
        let had_details = std::mem::take(&mut self.held_bytes) != 0;
        self.ring.count_reentered(0, (had_details && depth != written).into());

        // The totals of a gap are in the header too, where the reader finds them.
        (self.gap, self.stall) = (None, None);
        self.frozen = (
            self.ring.field(Field::FrozenEpoch).load(Relaxed),
            self.ring.field(Field::FrozenNewest).load(Relaxed),
        );
    }
}

/// The running time, and the number of open calls, after the last published record of `chunk`.
fn time_and_depth_at_end(chunk: Chunk<'_>) -> (u64, usize) {
    let (mut ticks, mut depth) = (chunk.ticks.load(Relaxed), chunk.depth.load(Relaxed) as usize);
    let (mut room, mut offset, end) = ([0; MAX_RECORD], 0, chunk.published());
    loop {
        let (start, bytes) = (offset, &mut room[..((end - offset) * WORD).min(MAX_RECORD)]);
        chunk.copy(start, bytes);
        while let Ok((record, size)) = Record::decode(&bytes[(offset - start) * WORD..], Header::FDR_VERSION)
        {
            ticks = time_after(&record, ticks);
            if let Record::Function(call) = record {
                depth = if call.kind == CallKind::Exit { depth.saturating_sub(1) } else { depth + 1 };
            }
            offset += size.div_ceil(WORD);
        }
        if offset == start {
            return (ticks, depth);
        }
    }
}
