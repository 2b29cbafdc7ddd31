//! Records as the words of a ring, each record padded to whole words.

use std::sync::atomic::Ordering::Relaxed;

use flightline_format::{Event, Record, Sink};

use crate::WORD;
use crate::sync::AtomicU64;

/// The words of a metadata record without its payload.
pub(super) const METADATA_WORDS: usize = Record::METADATA_SIZE / WORD;

/// Up to eight bytes as a word. Overlapping loads stand in for a `memcpy`, which would be a call.
#[inline(always)]
pub(super) fn padded(bytes: &[u8]) -> u64 {
    let length = bytes.len();
    if let (Some(&low), Some(&high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u64::from(u32::from_le_bytes(low)) | u64::from(u32::from_le_bytes(high)) << (8 * (length - 4))
    } else if let (Some(&first), Some(&last)) = (bytes.first_chunk(), bytes.last()) {
        u64::from(u16::from_le_bytes(first)) | u64::from(last) << (8 * (length - 1))
    } else {
        bytes.first().map_or(0, |&only| only.into())
    }
}

/// `bytes` as words, the last one padded.
pub(super) fn words_of(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let (whole, rest) = bytes.as_chunks();
    whole.iter().map(|&word| u64::from_le_bytes(word)).chain((!rest.is_empty()).then(|| padded(rest)))
}

/// The two words of a metadata record that has no payload.
#[inline(always)]
pub(super) fn metadata_words(record: Record<'_>) -> [u64; METADATA_WORDS] {
    let mut bytes = [0; Record::METADATA_SIZE];
    record.encode(&mut &mut bytes[..]);
    split_head(bytes)
}

#[inline]
pub(crate) fn split_head(head: [u8; Record::METADATA_SIZE]) -> [u64; METADATA_WORDS] {
    let bits = u128::from_le_bytes(head);
    [bits as u64, (bits >> 64) as u64]
}

/// Packs records into the words of a chunk. Words past the end of the slots are counted, but not stored.
///
/// Its stores are relaxed: no reader takes a word before the producer publishes it.
pub(super) struct WordSink<'a> {
    slots: &'a [AtomicU64],
    stored: usize,
    partial: u64,
    /// A multiple of 8, below 64.
    partial_bits: u32,
}

impl<'a> WordSink<'a> {
    #[inline(always)]
    pub(super) fn new(slots: &'a [AtomicU64]) -> Self {
        Self { slots, stored: 0, partial: 0, partial_bits: 0 }
    }

    /// The words of the records so far.
    #[inline(always)]
    pub(super) fn stored(&self) -> usize {
        self.stored
    }

    #[inline(always)]
    pub(super) fn has_overflowed(&self) -> bool {
        self.stored > self.slots.len()
    }

    #[inline(always)]
    pub(super) fn store(&mut self, word: u64) {
        if let Some(slot) = self.slots.get(self.stored) {
            slot.store(word, Relaxed);
        }
        self.stored += 1;
    }

    #[inline(always)]
    pub(super) fn put_event(&mut self, event: &Event<'_>, delta: i32) {
        (self.partial, self.partial_bits) = (0, 0);
        event.encode(delta, self);
        if self.partial_bits != 0 {
            self.store(self.partial);
        }
    }

    /// Appends the low `bits` of `word`, whose other bits are zero.
    #[inline(always)]
    fn put_bits(&mut self, word: u64, bits: u32) {
        self.partial |= word << self.partial_bits;
        if self.partial_bits + bits >= u64::BITS {
            self.store(self.partial);
            // In two steps, since the whole shift may be of 64 bits.
            self.partial = word >> 1 >> (u64::BITS - 1 - self.partial_bits);
        }
        self.partial_bits = (self.partial_bits + bits) % u64::BITS;
    }
}

impl Sink for WordSink<'_> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        let (whole, rest) = bytes.as_chunks();
        for &word in whole {
            self.put_bits(u64::from_le_bytes(word), u64::BITS);
        }
        self.put_bits(padded(rest), 8 * rest.len() as u32);
    }
}
