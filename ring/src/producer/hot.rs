//! The hot path: a few loads, compares and stores. All of this crate's `unsafe` is here.
//!
//! Each method takes a `limit`, the address from which the cursor must take the slow path. The caller keeps it,
//! so that another thread can lower it to zero without touching the producer.

use std::sync::atomic::Ordering::{Relaxed, Release};

use flightline_format::Record;

use super::{Host, Producer, Token};
use crate::WORD;
use crate::sync::AtomicU64;

/// Turns an entry's record word into its exit's.
pub(super) const EXIT_BIT: u32 = 1 << 1;

impl<H: Host> Producer<'_, H> {
    /// The limit for the `try_` methods. It holds until any other method that takes `&mut self` is called.
    pub fn limit(&self) -> usize {
        if self.min_ticks != 0
            || self.held_calls != 0
            || self.gap.is_some()
            || self.stall.is_some()
            || self.closed
        {
            return 0;
        }
        self.cursor.addr() + self.unchecked_words() * size_of::<AtomicU64>()
    }

    /// Records an entry of the function whose record word is `word`, unless that needs the slow path.
    ///
    /// # Safety
    ///
    /// `limit` is 0, or the current [`Producer::limit`].
    #[inline(always)]
    pub unsafe fn try_enter(&mut self, limit: usize, word: u32, now: u64) -> Option<Token> {
        let delta = now.wrapping_sub(self.last);
        if self.cursor.addr() >= limit || self.top >= self.top_limit || delta > u32::MAX.into() {
            return None;
        }
        // The cursor's address is even, and differs between the calls of a chunk.
        let token = (self.cursor.addr() as u64) << 32 | u64::from(word);
        self.top = self.top.wrapping_add(1);
        // SAFETY: `top` was below `top_limit`, a slot of the stack, so it is one too.
        // Release: a reader that sees this token also sees the exit of the call whose slot it takes.
        unsafe { &*self.top }.store(token, Release);
        // SAFETY: the cursor is below the limit.
        unsafe { self.publish_one(delta << 32 | u64::from(word), now) };
        Some(token)
    }

    /// Records the exit of `token`'s call, unless that needs the slow path.
    ///
    /// # Safety
    ///
    /// As for [`Producer::try_enter`]. `token` is not 0.
    #[inline(always)]
    pub unsafe fn try_exit(&mut self, limit: usize, token: Token, now: u64) -> bool {
        let delta = now.wrapping_sub(self.last);
        if self.cursor.addr() >= limit || delta > u32::MAX.into() {
            return false;
        }
        // SAFETY: `top` is always a slot of the stack.
        if unsafe { &*self.top }.load(Relaxed) != token {
            return false;
        }
        // The bottom slot holds 0, which no token equals, so `top` stays on the stack.
        self.top = self.top.wrapping_sub(1);
        // SAFETY: the cursor is below the limit.
        unsafe { self.publish_one(delta << 32 | u64::from(token as u32 | EXIT_BIT), now) };
        true
    }

    /// Records a mark of 1 to 16 bytes, unless that needs the slow path.
    ///
    /// # Safety
    ///
    /// As for [`Producer::try_enter`].
    #[inline(always)]
    pub unsafe fn try_mark(&mut self, limit: usize, text: &[u8], now: u64) -> bool {
        let delta = now.wrapping_sub(self.last);
        let (first, second) = match text.len() {
            1..=WORD => (padded(text), 0),
            9..=16 => (padded(&text[..WORD]), padded(&text[WORD..])),
            _ => return false,
        };
        if self.cursor.wrapping_add(3).addr() >= limit || delta > i32::MAX as u64 {
            return false;
        }
        let head = u128::from_le_bytes(Record::custom_head(delta as i32, text.len()));
        for (at, word) in [head as u64, (head >> 64) as u64, first, second].into_iter().enumerate() {
            // SAFETY: the last of the four words is below the limit, which is within the chunk.
            unsafe { &*self.cursor.wrapping_add(at) }.store(word, Relaxed);
        }
        self.last = now;
        self.publish(2 + text.len().div_ceil(WORD));
        true
    }

    /// # Safety
    ///
    /// The cursor is below a current limit.
    #[inline(always)]
    unsafe fn publish_one(&mut self, record: u64, now: u64) {
        // SAFETY: a limit is never past the end of the chunk, and the cursor is never before its start.
        unsafe { &*self.cursor }.store(record, Relaxed);
        self.last = now;
        self.publish(1);
    }

    /// Moves the cursor over `words` that were just stored, and lets the consumer have them.
    #[inline(always)]
    pub(super) fn publish(&mut self, words: usize) {
        let cursor = self.cursor.wrapping_add(words);
        self.cursor = cursor;
        // Release: the consumer, which loads this with acquire, must see the words.
        self.published.store(cursor.addr() as u64, Release);
    }
}

/// Up to eight bytes as a word. Overlapping loads stand in for a `memcpy`, which would be a call.
#[inline(always)]
pub(super) fn padded(bytes: &[u8]) -> u64 {
    match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(&low), Some(&high)) => {
            u64::from(u32::from_le_bytes(low))
                | u64::from(u32::from_le_bytes(high)) << (8 * (bytes.len() - 4))
        }
        _ => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}
