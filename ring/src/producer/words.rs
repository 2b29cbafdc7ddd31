//! Records as the words of a ring, each record padded to whole words.

use flightline_format::event::Payload;
use flightline_format::{Record, Sink};

use crate::WORD;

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

/// The words of `event`.
#[inline(always)]
pub(super) fn words_in(event: &impl Payload) -> usize {
    event.record_size().div_ceil(WORD)
}

/// Gives `store` each of the [`words_in`] `event`, which moves the running time by `delta`.
#[inline(always)]
pub(super) fn pack(event: &impl Payload, delta: i32, store: impl FnMut(u64)) {
    let mut packer = Packer { store, partial: 0, partial_bits: 0 };
    event.put_record(delta, &mut packer);
    if packer.partial_bits != 0 {
        (packer.store)(packer.partial);
    }
}

struct Packer<F> {
    store: F,
    partial: u64,
    /// A multiple of 8, below 64.
    partial_bits: u32,
}

impl<F: FnMut(u64)> Packer<F> {
    /// Appends the low `bits` of `word`, whose other bits are zero.
    #[inline(always)]
    fn put_bits(&mut self, word: u64, bits: u32) {
        self.partial |= word << self.partial_bits;
        if self.partial_bits + bits >= u64::BITS {
            (self.store)(self.partial);
            // In two steps, since the whole shift may be of 64 bits.
            self.partial = word >> 1 >> (u64::BITS - 1 - self.partial_bits);
        }
        self.partial_bits = (self.partial_bits + bits) % u64::BITS;
    }
}

impl<F: FnMut(u64)> Sink for Packer<F> {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        let (whole, rest) = bytes.as_chunks();
        for &word in whole {
            self.put_bits(u64::from_le_bytes(word), u64::BITS);
        }
        let bits = 8 * rest.len() as u32;
        // A text of a word or more ends with one load, whatever is left of it.
        let last = bytes.last_chunk().map(|&last| u64::from_le_bytes(last) >> 1 >> (u64::BITS - 1 - bits));
        self.put_bits(last.unwrap_or_else(|| padded(rest)), bits);
    }
}
