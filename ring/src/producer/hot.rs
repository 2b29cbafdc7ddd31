//! The hot path: a few loads, compares and stores. All of this crate's `unsafe` is here.
//!
//! Each method takes a `limit`, the address from which the cursor must take the slow path. The caller keeps it,
//! so that another thread can lower it to zero without touching the producer. A method that declines has changed
//! nothing that a reader or the slow path can see.
//!
//! On Zen 3 a reading of the counter hides about 25 other instructions, and jumps and calls cost nothing beside it.
//! Each further one in both an entry and an exit adds up to 2% to a call.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Relaxed, Release};

use flightline_format::event::Payload;
use flightline_format::{CallKind, Event, Record};

use super::words::{metadata_words, pack, padded, split_head, words_in};
use super::{Halves, Host, Producer, Token};
use crate::sync::AtomicU64;
use crate::tally::{TALLY_WORDS, sealed_head};
use crate::{Tally, WORD};

/// Turns an entry's record word into its exit's.
pub(super) const EXIT_BIT: u32 = (CallKind::Exit as u32) << 1;

/// Records that are stored beyond the cursor, and are then published together or not at all.
pub struct Draft<'p, H> {
    host: &'p H,
    /// Within the current chunk, or just past it.
    next: *const AtomicU64,
    /// The producer's limit, or 0 once something has not fitted.
    limit: usize,
}

impl<H: Host> Draft<'_, H> {
    /// Adds an event that describes the call.
    #[inline(always)]
    pub fn detail(&mut self, event: &impl Payload) {
        self.event(event, 0);
    }

    #[inline(always)]
    fn event(&mut self, event: &impl Payload, delta: i32) {
        if self.has_room_for(words_in(event)) {
            // SAFETY: there is room for the words that `pack` gives.
            pack(
                event,
                delta,
                #[inline(always)]
                |word| unsafe { self.store(word) },
            );
        }
    }

    #[inline(always)]
    fn words<const COUNT: usize>(&mut self, words: [u64; COUNT]) {
        if self.has_room_for(COUNT) {
            // SAFETY: there is room for them.
            words.into_iter().for_each(|word| unsafe { self.store(word) });
        }
    }

    #[inline(always)]
    fn has_room_for(&mut self, words: usize) -> bool {
        let fits = self.next.wrapping_add(words).addr() <= self.limit;
        if fits {
            self.host.prefetch_beyond(self.next)
        } else {
            self.limit = 0
        }
        fits
    }

    /// # Safety
    ///
    /// `next` is below the limit.
    #[inline(always)]
    unsafe fn store(&mut self, word: u64) {
        debug_assert!(self.next.addr() < self.limit);
        // SAFETY: the limit is within the chunk. Relaxed: no reader takes a word before it is published.
        unsafe { &*self.next }.store(word, Relaxed);
        self.next = self.next.wrapping_add(1);
    }

    /// The place after its records, if all of them have fitted.
    #[inline(always)]
    fn end(self) -> Option<*const AtomicU64> {
        (self.limit != 0).then_some(self.next)
    }
}

/// Where the hot path's fields are in a producer. The sleds' trampolines are [`Producer::try_enter`] and
/// [`Producer::try_exit`] in assembly, since they may touch only the registers that they save: change them together.
#[allow(missing_docs, reason = "each is named as the producer's field")]
pub struct HotFields {
    pub cursor: usize,
    pub top: usize,
    pub top_limit: usize,
    pub last: usize,
    pub published: usize,
}

impl<'a, H: Host> Producer<'a, H> {
    /// The offsets of its fields.
    pub const HOT_FIELDS: HotFields = HotFields {
        cursor: offset_of!(Self, cursor),
        top: offset_of!(Self, top),
        top_limit: offset_of!(Self, top_limit),
        last: offset_of!(Self, last),
        published: offset_of!(Self, published),
    };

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
    pub unsafe fn try_enter(&mut self, limit: usize, word: u32) -> Option<Token> {
        let (cursor, top) = (self.cursor, self.top);
        if cursor.addr() >= limit || top >= self.top_limit {
            return None;
        }
        self.host.prefetch_beyond(cursor);
        let (now, delta) = self.read_counter()?;
        self.last.low = now;
        // SAFETY: `top` is below `top_limit`.
        let token = unsafe { self.push_at(top, cursor, word) };
        // SAFETY: the cursor is below the limit, which is within the chunk.
        unsafe { &*cursor }.store(function_record(word, delta), Relaxed);
        self.publish_to(cursor.wrapping_add(1));
        Some(token)
    }

    /// As [`Producer::try_enter`], with an XRay call `argument` and the details that `describe` gives.
    ///
    /// # Safety
    ///
    /// As for [`Producer::try_enter`].
    #[inline(always)]
    pub unsafe fn try_enter_with(
        &mut self,
        limit: usize,
        word: u32,
        argument: Option<u64>,
        describe: impl FnOnce(&mut Draft<'_, H>),
    ) -> Option<Token> {
        let (cursor, top) = (self.cursor, self.top);
        if cursor.addr() >= limit || top >= self.top_limit {
            return None;
        }
        let (now, delta) = self.read_counter()?;
        // SAFETY: the caller's promise.
        let mut draft = unsafe { self.draft(limit) };
        match entry_words(word, delta, argument) {
            (entry, Some([low, high])) => draft.words([entry, low, high]),
            (entry, None) => draft.words([entry]),
        }
        describe(&mut draft);
        let end = draft.end()?;
        self.last.low = now;
        // SAFETY: `top` is below `top_limit`.
        let token = unsafe { self.push_at(top, cursor, word) };
        self.publish_to(end);
        Some(token)
    }

    /// Records the exit of `token`'s call, unless that needs the slow path.
    ///
    /// # Safety
    ///
    /// As for [`Producer::try_enter`]. `token` is not 0.
    #[inline(always)]
    pub unsafe fn try_exit(&mut self, limit: usize, token: Token) -> Option<()> {
        let (cursor, top) = (self.cursor, self.top);
        // SAFETY: `top` is always a slot of the stack.
        if cursor.addr() >= limit || !holds(unsafe { &*top }, token) {
            return None;
        }
        let (now, delta) = self.read_counter()?;
        self.last.low = now;
        // The bottom slot holds 0, which no token equals, so `top` stays on the stack.
        self.top = top.wrapping_sub(1);
        // SAFETY: the cursor is below the limit, which is within the chunk.
        unsafe { &*cursor }.store(function_record((token as u32).wrapping_add(EXIT_BIT), delta), Relaxed);
        self.publish_to(cursor.wrapping_add(1));
        Some(())
    }

    /// Records a mark of 1 to 16 bytes, unless that needs the slow path.
    ///
    /// # Safety
    ///
    /// As for [`Producer::try_enter`].
    #[inline(always)]
    pub unsafe fn try_mark(&mut self, limit: usize, text: &[u8]) -> Option<()> {
        let cursor = self.cursor;
        let (first, second) = match text.len() {
            _ if cursor.wrapping_add(3).addr() >= limit => return None,
            1..=WORD => (padded(text), 0),
            9..=16 => (padded(&text[..WORD]), padded(&text[WORD..])),
            _ => return None,
        };
        self.host.prefetch_beyond(cursor);
        let (now, delta) = self.read_counter()?;
        let [low, high] = split_head(Record::custom_head(delta.try_into().ok()?, text.len()));
        for (at, word) in [low, high, first, second].into_iter().enumerate() {
            // SAFETY: the last of the four words is below the limit, which is within the chunk.
            unsafe { &*cursor.wrapping_add(at) }.store(word, Relaxed);
        }
        self.last.low = now;
        self.publish_to(cursor.wrapping_add(2 + text.len().div_ceil(WORD)));
        Some(())
    }

    /// As [`Producer::event`] for what `make` gives for a reading of the counter, unless that needs the slow path. It gives
    /// that reading.
    ///
    /// # Safety
    ///
    /// As for [`Producer::try_enter`].
    #[inline(always)]
    pub unsafe fn try_event<E: Payload>(&mut self, limit: usize, make: impl FnOnce(u64) -> E) -> Option<u64> {
        if self.cursor.addr() >= limit {
            return None;
        }
        let (low, delta) = self.read_counter()?;
        let now = Halves { low, ..self.last }.get();
        // SAFETY: the caller's promise.
        let mut draft = unsafe { self.draft(limit) };
        draft.event(&make(now), delta.try_into().ok()?);
        self.publish_to(draft.end()?);
        self.last.low = low;
        Some(now)
    }

    /// As [`Producer::detail`], unless that needs the slow path.
    ///
    /// # Safety
    ///
    /// As for [`Producer::try_enter`].
    #[inline(always)]
    pub unsafe fn try_detail(&mut self, limit: usize, event: &Event<'_>) -> Option<()> {
        // SAFETY: the caller's promise.
        let mut draft = unsafe { self.draft(limit) };
        draft.detail(event);
        draft.end().map(|end| self.publish_to(end))
    }

    /// As [`Producer::allocations`], unless that needs the slow path.
    ///
    /// # Safety
    ///
    /// As for [`Producer::try_enter`].
    #[inline(always)]
    pub unsafe fn try_allocations(&mut self, limit: usize, made: Tally) -> Option<()> {
        if limit != 0 && self.add_to_open_tally(made) {
            return Some(());
        }
        // SAFETY: the words are below the limit, which is within the chunk.
        let words = (self.cursor.wrapping_add(TALLY_WORDS).addr() <= limit)
            .then(|| unsafe { &*self.cursor.cast() })?;
        self.begin_tally(words, made);
        Some(())
    }

    /// The answer can change at any moment: once the recording is over, the ring is zeroed under its thread.
    #[inline(always)]
    pub(super) fn has_open_tally(&self) -> bool {
        // Relaxed: this thread stored it.
        self.published.load(Relaxed) == self.cursor.wrapping_sub(TALLY_WORDS).addr() as u64
    }

    /// Says whether there is one.
    #[inline(always)]
    pub(super) fn add_to_open_tally(&mut self, made: Tally) -> bool {
        let is_open = self.has_open_tally();
        if is_open {
            for (back, more) in [(2, made.count), (1, made.bytes)] {
                // SAFETY: the tally's last two words are just before the cursor. Relaxed: only this thread stores them.
                let total = unsafe { &*self.cursor.wrapping_sub(back) };
                total.store(total.load(Relaxed).wrapping_add(more), Relaxed);
            }
        }
        is_open
    }

    /// `words` are those at the cursor.
    #[inline(always)]
    pub(super) fn begin_tally(&mut self, words: &[AtomicU64; TALLY_WORDS], made: Tally) {
        let [first, sealed] = sealed_head(self.chunk_number);
        for (index, word) in [(0, first), (2, made.count), (3, made.bytes)] {
            words[index].store(word, Relaxed);
        }
        // Release: a reader that sees the seal sees the tally.
        words[1].store(sealed, Release);
        self.cursor = self.cursor.wrapping_add(TALLY_WORDS);
    }

    /// The low half of the counter, and the ticks since the latest record. It is for the slow path if the counter
    /// has gone back, or has carried into its high half, as it does every second or two.
    #[inline(always)]
    fn read_counter(&self) -> Option<(u32, u32)> {
        let now = self.host.counter();
        if now.high == self.last.high { Some((now.low, now.low.checked_sub(self.last.low)?)) } else { None }
    }

    /// A draft in the words from the cursor to `limit`.
    ///
    /// # Safety
    ///
    /// As for [`Producer::try_enter`].
    #[inline(always)]
    unsafe fn draft(&self, limit: usize) -> Draft<'_, H> {
        Draft { host: &self.host, next: self.cursor, limit }
    }

    /// Puts the call whose entry is at `cursor` on the stack.
    ///
    /// # Safety
    ///
    /// `top` is the producer's, and is below `top_limit`.
    #[inline(always)]
    unsafe fn push_at(&mut self, top: *const AtomicU64, cursor: *const AtomicU64, word: u32) -> Token {
        // The cursor's address is even, and differs between the calls of a chunk.
        let token = (cursor.addr() as u64) << 32 | u64::from(word);
        self.top = top.wrapping_add(1);
        // SAFETY: `top` is below `top_limit`, a slot of the stack, so the next is one too.
        // Release: a reader that sees this token also sees the exit of the call whose slot it takes.
        unsafe { &*self.top }.store(token, Release);
        token
    }

    /// Moves the cursor over `words` that were just stored, and lets the consumer have them.
    #[inline(always)]
    pub(super) fn publish(&mut self, words: usize) {
        self.publish_to(self.cursor.wrapping_add(words));
    }

    #[inline(always)]
    fn publish_to(&mut self, cursor: *const AtomicU64) {
        self.cursor = cursor;
        // Release: the consumer, which loads this with acquire, must see the words.
        self.published.store(cursor.addr() as u64, Release);
    }
}

/// Whether a `slot` of this thread's stack holds `token`. Relaxed: this thread stored it.
#[inline(always)]
fn holds(slot: &AtomicU64, token: Token) -> bool {
    // The compiler would not compare an atomic where it lies, but load it first.
    #[cfg(all(target_arch = "x86_64", not(any(loom_ring, miri))))]
    // SAFETY: it only reads the slot, and an aligned read of a word is a relaxed load.
    unsafe {
        std::arch::asm!(
            "cmp [{}], {}",
            "jne {}",
            in(reg) slot,
            in(reg) token,
            label { return false },
            options(nostack, readonly),
        );
        true
    }
    #[cfg(not(all(target_arch = "x86_64", not(any(loom_ring, miri)))))]
    (slot.load(Relaxed) == token)
}

/// An entry's record, and that of its XRay call `argument`.
#[inline(always)]
pub(super) fn entry_words(word: u32, delta: u32, argument: Option<u64>) -> (u64, Option<[u64; 2]>) {
    let kind = if argument.is_some() { CallKind::EnterWithArguments } else { CallKind::Enter };
    let argument = argument.map(|value| metadata_words(Record::CallArgument { value }));
    (function_record(word | (kind as u32) << 1, delta), argument)
}

/// The entry or exit whose low half is `word`.
#[inline(always)]
pub(super) fn function_record(word: u32, delta: u32) -> u64 {
    u64::from(delta) << 32 | u64::from(word)
}
