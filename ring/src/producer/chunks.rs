//! Finding room for records: the reserve for exits, the change of chunks, waiting and freezing.

use std::sync::atomic::Ordering::{Relaxed, Release};

use flightline_format::{Event, Record};

use super::words::{METADATA_WORDS, metadata_words, pack};
use super::{Halves, Host, Producer, WhenFull};
use crate::layout::Field;
use crate::sync::{AtomicU64, fence};

/// What an exit may need: itself, and a record that sets the time.
pub(super) const EXIT_WORDS: usize = 1 + METADATA_WORDS;

/// What is kept for each open call. The word beyond its exit is its share of an `Abandoned` event: that comes
/// with two exits or more, and only the first of those can need to set the time.
pub(super) const CLOSING_WORDS: usize = EXIT_WORDS + 1;

/// What a gap takes.
const GAP_WORDS: usize = 7;

/// How many of the innermost exits also have room kept for a gap before them.
const GAPS_KEPT: usize = if cfg!(loom_ring) { 0 } else { 16 };

/// The words that an entry must leave free when it makes `depth` calls open.
#[inline]
pub(super) fn reserve_for(depth: usize) -> usize {
    depth * CLOSING_WORDS + depth.min(GAPS_KEPT) * GAP_WORDS
}

impl<H: Host> Producer<'_, H> {
    #[inline(always)]
    pub(super) fn offset(&self) -> usize {
        (self.cursor.addr() - self.chunk.as_ptr().addr()) / size_of::<AtomicU64>()
    }

    fn words_left_in_chunk(&self) -> usize {
        self.chunk.len() - self.offset()
    }

    /// The full chunks that the consumer has not released.
    fn backlog(&self) -> u64 {
        self.chunk_number.saturating_sub(self.ring.consumed().chunk())
    }

    /// The words that exits could still take once `words` more are written in one piece, if those fit.
    fn room_after(&self, words: usize) -> Option<usize> {
        // An exit's records are short, but one may still leave this much of a chunk unused.
        let usable = |words: usize| words.saturating_sub(EXIT_WORDS - 1);
        let free_chunks = (self.chunks - 1).saturating_sub(self.backlog() as usize);
        let (left, free_chunks) = match self.words_left_in_chunk().checked_sub(words) {
            Some(left) => (left, free_chunks),
            None => (self.chunk.len().checked_sub(words)?, free_chunks.checked_sub(1)?),
        };
        Some(usable(left) + free_chunks * usable(self.chunk.len()))
    }

    /// The words that the hot path may write, even if every one of them is an entry.
    pub(super) fn unchecked_words(&self) -> usize {
        let left = self.words_left_in_chunk();
        if self.when_full != WhenFull::Drop {
            return left;
        }
        let reserve = reserve_for(self.depth()) + GAPS_KEPT.saturating_sub(self.depth()) * GAP_WORDS;
        left.min(self.room_after(0).unwrap_or(0).saturating_sub(reserve) / (1 + CLOSING_WORDS))
    }

    /// Makes room for `words` in one piece, if that leaves `reserve` words free.
    #[must_use]
    #[inline]
    pub(super) fn claim(&mut self, words: usize, reserve: usize) -> bool {
        while self.when_full == WhenFull::Drop && self.room_after(words).is_none_or(|room| room < reserve) {
            if !self.grow() {
                return false;
            }
        }
        !self.closed
            && words <= self.chunk.len()
            && (words <= self.words_left_in_chunk() || self.next_chunk())
    }

    /// Asks for memory for more chunks. `false` means that there is no use in asking.
    #[cold]
    fn grow(&mut self) -> bool {
        let more = self.ring.more.filter(|_| self.chunks < self.most_chunks);
        match more.and_then(|more| more.grow(self.chunks)) {
            Some(chunks) => self.chunks = chunks.min(self.most_chunks),
            None => self.most_chunks = self.chunks,
        }
        more.is_some()
    }

    /// Stores claimed `words` at the cursor, and publishes them together.
    pub(super) fn write_words(&mut self, words: impl IntoIterator<Item = u64>) {
        self.publish(self.store_words(words));
    }

    /// Stores claimed `words` at the cursor, where no reader looks until they are published, and counts them.
    pub(super) fn store_words(&self, words: impl IntoIterator<Item = u64>) -> usize {
        self.chunk[self.offset()..].iter().zip(words).fold(0, |count, (slot, word)| {
            slot.store(word, Relaxed);
            count + 1
        })
    }

    /// Writes a claimed `event`.
    #[inline(always)]
    pub(super) fn write_event(&mut self, event: &Event<'_>, delta: i32) {
        let (slots, mut stored) = (&self.chunk[self.offset()..], 0);
        pack(event, delta, |word| {
            slots[stored].store(word, Relaxed);
            stored += 1;
        });
        self.publish(stored);
    }

    /// Makes room for `words` that happen at ring time `time`, and gives the delta for them to carry.
    #[inline]
    pub(super) fn claim_at(
        &mut self,
        time: u64,
        max_delta: u32,
        words: usize,
        reserve: usize,
    ) -> Option<u32> {
        let delta = time.saturating_sub(self.running_time());
        let fits = delta <= max_delta.into();
        if !self.claim(words + if fits { 0 } else { METADATA_WORDS }, reserve) {
            return None;
        }
        self.last = Halves::new(self.last.get().wrapping_add(delta));
        if fits {
            return Some(delta as u32);
        }
        self.write_words(metadata_words(Record::TscWrap { ticks: time }));
        Some(0)
    }

    #[cold]
    #[inline(never)]
    fn next_chunk(&mut self) -> bool {
        if self.has_open_tally() {
            self.publish(0);
        }
        let index = match self.when_full {
            WhenFull::Overwrite => {
                self.freeze();
                if self.chunk_number == self.chunks as u64 {
                    self.grow();
                }
                self.chunk_to_overwrite()
            }
            WhenFull::Drop | WhenFull::Wait => self
                .released_chunk()
                .or_else(|| self.grow().then(|| self.released_chunk())?)
                .or_else(|| self.wait_for_chunk()),
        };
        let Some(index) = index else { return false };
        self.open_chunk(index);
        match self.when_full {
            WhenFull::Overwrite => self.host.chunk_opened_to_overwrite(),
            WhenFull::Drop | WhenFull::Wait => self.host.chunk_filled(self.backlog()),
        }
        true
    }

    /// The first free chunk in memory, so that a ring whose consumer keeps up stays small and in the cache.
    fn released_chunk(&self) -> Option<usize> {
        let first_in_use = self.ring.consumed().chunk();
        self.stamps().position(|(_, stamp)| stamp < first_in_use)
    }

    /// The index and the number of each chunk that has memory.
    pub(super) fn stamps(&self) -> impl Iterator<Item = (usize, u64)> {
        // Relaxed: only this thread stores them.
        self.ring.stamps(self.chunks).map(|stamp| stamp.load(Relaxed)).enumerate()
    }

    fn wait_for_chunk(&mut self) -> Option<usize> {
        if self.when_full != WhenFull::Wait {
            return None;
        }
        let from = self.host.now().wrapping_add(self.skew).max(self.latest);
        while self.host.wait() {
            if let Some(index) = self.released_chunk() {
                let from = self.stall.map_or(from, |(earlier, _)| earlier);
                self.stall = Some((from, self.host.now().wrapping_add(self.skew).max(from)));
                return Some(index);
            }
        }
        self.closed = true;
        None
    }

    /// The oldest chunk that is not frozen. Only a ring that could not grow has none, and gives up its oldest.
    fn chunk_to_overwrite(&self) -> Option<usize> {
        let (epoch, newest) = self.frozen;
        let oldest = if epoch != 0 && epoch == self.host.freeze_epoch() {
            let frozen =
                (newest + 1).saturating_sub(self.ring.geometry.captured_chunks as u64).max(1)..=newest;
            self.stamps().min_by_key(|&(_, stamp)| (frozen.contains(&stamp), stamp))
        } else {
            self.stamps().min_by_key(|&(_, stamp)| stamp)
        };
        oldest.map(|(index, _)| index)
    }

    /// Keeps the newest chunks and the stack for the snapshot that the host announces, if there is one.
    fn freeze(&mut self) {
        let epoch = self.host.freeze_epoch();
        if epoch == 0 || epoch == self.frozen.0 || !self.ring.geometry.has_spares() {
            return;
        }
        if self.noticed.0 != epoch {
            self.noticed = (epoch, self.chunk_number);
        }
        let aftermath =
            if self.host.wants_aftermath() { self.ring.geometry.captured_chunks as u64 / 4 } else { 0 };
        if self.chunk_number < self.noticed.1 + aftermath {
            return;
        }
        for depth in 0..self.written_depth() {
            self.ring.frozen_stack[depth].store(self.token_at(depth), Relaxed);
        }
        self.frozen = (epoch, self.chunk_number);
        self.ring.field(Field::FrozenNewest).store(self.chunk_number, Relaxed);
        // Release: a reader that sees the epoch sees the stack, the number and the chunks.
        self.ring.field(Field::FrozenEpoch).store(epoch, Release);
    }

    /// Freezes the ring for the host's snapshot here and now, rather than at the end of the chunk, unless that wants the aftermath.
    pub fn freeze_now(&mut self) {
        if self.when_full == WhenFull::Overwrite {
            self.next_chunk();
        }
    }

    pub(super) fn open_chunk(&mut self, index: usize) {
        let chunk = self.ring.chunk(index);
        // The writer's half of a seqlock. A reader that sees any store after the fence, be it to the head or to
        // a word, then sees that the old stamp is gone when it checks again after its own acquire fence.
        chunk.stamp.store(0, Relaxed);
        fence(Release);
        self.chunk = chunk.words;
        self.cursor = chunk.words.as_ptr();
        self.published = chunk.end;
        self.chunk_number += 1;
        chunk.start.store(self.cursor.addr() as u64, Relaxed);
        chunk.end.store(self.cursor.addr() as u64, Relaxed);
        chunk.ticks.store(self.running_time(), Relaxed);
        chunk.depth.store(self.written_depth() as u64, Relaxed);
        chunk.cpu.store(self.host.cpu().into(), Relaxed);
        // Release, twice: whoever sees the number in either place sees the head, and the last chunk's final end.
        chunk.stamp.store(self.chunk_number, Release);
        self.ring.field(Field::Newest).store(self.chunk_number, Release);
    }
}
