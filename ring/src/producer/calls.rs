//! Entries and exits on the slow path.

use std::sync::atomic::Ordering::{Relaxed, Release};

use flightline_format::event::GapCause;
use flightline_format::{CallKind, Event, Header, Record};

use super::chunks::{CLOSING_WORDS, EXIT_WORDS, reserve_for};
use super::hot::{EXIT_BIT, entry_words, function_record};
use super::words::{METADATA_WORDS, words_of};
use super::{Host, Producer, Token};
use crate::WORD;
use crate::layout::Field;

/// Whether a minimum duration may leave a call out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    /// If it is short.
    IfLong,
    /// No: it is one poll of several, and the others make no sense without it.
    Always,
}

/// The exit of a call whose entry was timed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    /// The function's id.
    pub function: u32,
    /// The call's duration in ticks.
    pub duration: u64,
}

/// Set in a token, but not in its copy on the stack, so that its exit fails the hot path's comparison.
const TIMED: Token = 1;

/// The second of a held call's words: where its details start in `Producer::held`, and these flags.
const HAS_ARGUMENT: u64 = 1 << 32;
pub(super) const KEEP: u64 = 1 << 33;
const LEAVE_OUT: u64 = 1 << 34;

impl<H: Host> Producer<'_, H> {
    /// Records an entry of the function whose record word is `word`, with an XRay call `argument`.
    ///
    /// If the call is `timed`, [`Producer::exit`] gives its duration. A call that is too deep gives token 0.
    pub fn enter(
        &mut self,
        word: u32,
        counter: u64,
        argument: Option<u64>,
        keep: Keep,
        timed: bool,
    ) -> Token {
        let now = self.time(counter);
        self.write_stall();
        if self.top >= self.top_limit {
            if self.depth_limit_is_loss {
                // No time is missing: what runs deeper is part of the innermost call that is kept.
                self.lose(GapCause::TooDeep, [1, 0], now, now);
            }
            return 0;
        }
        let flag = if timed { TIMED } else { 0 };
        if self.min_ticks == 0
            && self.held_calls == 0
            && self.gap.is_none()
            && let Some(token) = self.enter_directly(word, now, argument)
        {
            return token | flag;
        }
        if argument.is_some() && self.held_bytes + Record::METADATA_SIZE > self.held.len() {
            self.write_held();
        }
        let mut flags = self.held_bytes as u64 | if keep == Keep::Always { KEEP } else { 0 };
        if let Some(value) = argument
            && let Some(mut room) =
                self.held.get_mut(self.held_bytes..self.held_bytes + Record::METADATA_SIZE)
        {
            Record::CallArgument { value }.encode(&mut room);
            self.held_bytes += Record::METADATA_SIZE;
            flags |= HAS_ARGUMENT;
        }
        self.ring.held(self.depth())[1].store(flags, Relaxed);
        let token = self.push(word, now);
        self.set_held_calls(self.held_calls + 1);
        if self.min_ticks == 0 {
            self.write_held();
        }
        // Any stall is written with the next entry, exit or event, since the call's details must come first.
        token | flag
    }

    /// Writes an entry that nothing has to precede or hold back, if there is room.
    ///
    /// Holding the call and then writing it gives the same records, but with the monotonic clock, where every call
    /// comes here, that takes 23% more instructions.
    #[inline]
    fn enter_directly(&mut self, word: u32, now: u64, argument: Option<u64>) -> Option<Token> {
        let argument_words = if argument.is_some() { METADATA_WORDS } else { 0 };
        let reserve = reserve_for(self.depth() + 1) + argument_words;
        let delta = self.claim_at(now, u32::MAX, 1 + argument_words, reserve)?;
        let token = self.push(word, now);
        let (entry, argument) = entry_words(word, delta, argument);
        self.write_words([entry].into_iter().chain(argument.into_iter().flatten()));
        Some(token)
    }

    /// Puts a call on the stack.
    #[inline]
    fn push(&mut self, word: u32, now: u64) -> Token {
        // Odd, unlike the number in a token of the hot path.
        self.serial = self.serial.wrapping_add(2);
        let token = u64::from(self.serial) << 32 | u64::from(word);
        let depth = self.depth();
        // Release, for the time and the token: a reader that sees either also sees that the call which had the
        // slot before is over, in the ring and in `Depths`.
        self.ring.held(depth)[0].store(now, Release);
        self.ring.stack[depth + 1].store(token, Release);
        self.set_depth(depth + 1);
        token
    }

    /// Records the exit of `token`'s call. Calls still open inside it are closed as abandoned, and the token of
    /// a call that is no longer open is ignored.
    pub fn exit(&mut self, token: Token, counter: u64) -> Option<Exit> {
        self.close(token, counter, false)
    }

    /// Whether the entry of the innermost call has yet to be written.
    pub fn holds_calls(&self) -> bool {
        self.held_calls != 0
    }

    /// Closes `token`'s call and those inside it as abandoned. They stay open if a full ring has no room to say that.
    pub fn abandon(&mut self, token: Token, counter: u64) {
        self.close(token, counter, true);
    }

    #[inline]
    fn close(&mut self, token: Token, counter: u64, is_abandoned: bool) -> Option<Exit> {
        let now = self.time(counter);
        self.write_stall();
        let depth = (0..self.depth()).rfind(|&depth| self.token_at(depth) == token & !TIMED)?;
        let entered = self.ring.held(depth)[0].load(Relaxed);
        if self.held_calls != 0 && self.is_wanted(depth, now) {
            self.write_held();
        }
        while self.held_calls != 0 && self.depth() > depth {
            self.discard_held(self.is_wanted(depth, now), now);
        }
        if self.depth() > depth && (!is_abandoned || self.has_room_to_abandon()) {
            self.write_exits(depth, now, is_abandoned);
        }
        self.write_stall();
        (token & TIMED != 0)
            .then(|| Exit { function: token as u32 >> 4, duration: now.saturating_sub(entered) })
    }

    /// The reserve counts on an `Abandoned` event coming with a true exit, so without one it needs room of its own.
    fn has_room_to_abandon(&mut self) -> bool {
        self.claim(CLOSING_WORDS, reserve_for(self.depth()))
    }

    /// If `token`'s call is the innermost, is held and is still short, leaves it out for certain, and says so.
    pub fn leave_out_if_short(&mut self, token: Token, counter: u64) -> bool {
        let now = self.time(counter);
        if self.held_calls == 0 || self.token_at(self.depth() - 1) != token & !TIMED {
            return false;
        }
        let [entered, details] = self.ring.held(self.depth() - 1);
        let short = now.saturating_sub(entered.load(Relaxed)) < self.min_ticks;
        if short {
            details.store(details.load(Relaxed) | LEAVE_OUT, Relaxed);
        }
        short
    }

    /// Whether the call at `depth`, if it ended `now`, belongs in the trace.
    fn is_wanted(&self, depth: usize, now: u64) -> bool {
        if depth < self.written_depth() {
            return true;
        }
        let [entered, flags] = self.ring.held(depth).map(|word| word.load(Relaxed));
        flags & LEAVE_OUT == 0 && (flags & KEEP != 0 || now.saturating_sub(entered) >= self.min_ticks)
    }

    pub(super) fn set_held_calls(&mut self, held_calls: usize) {
        self.held_calls = held_calls;
        let depths =
            if held_calls == 0 { 0 } else { (self.written_depth() as u64) << 32 | self.depth() as u64 };
        // Release: a reader that sees the depths sees the slots below them.
        self.ring.field(Field::Depths).store(depths, Release);
    }

    /// Takes the innermost call, which is held, off the stack, and counts it if it was `wanted`.
    fn discard_held(&mut self, wanted: bool, now: u64) {
        let depth = self.depth() - 1;
        let [entered, flags] = self.ring.held(depth).map(|word| word.load(Relaxed));
        let details = flags as u32 as usize..self.held_bytes;
        let made = if details.is_empty() { None } else { self.held_tally(details.clone()) };
        self.held_bytes = details.start;
        self.set_depth(depth);
        self.set_held_calls(self.held_calls - 1);
        if self.held_calls == 0 {
            self.held_bytes = 0;
        }
        if wanted {
            self.lose(GapCause::RingFull, [1, 0], entered, now);
        } else if let Some((_, made)) = made {
            self.allocations(made);
        }
    }

    /// Writes the entries of the held calls, outermost first, and says whether all of them found room.
    #[inline]
    pub(super) fn write_held(&mut self) -> bool {
        while self.held_calls != 0 {
            if !self.write_outermost_held() {
                return false;
            }
        }
        self.held_bytes = 0;
        true
    }

    #[inline(never)]
    pub(super) fn write_outermost_held(&mut self) -> bool {
        let depth = self.written_depth();
        let [entered, flags] = self.ring.held(depth).map(|word| word.load(Relaxed));
        let mut start = flags as u32 as usize;
        let end = match self.held_calls {
            1 => self.held_bytes,
            _ => self.ring.held(depth + 1)[1].load(Relaxed) as u32 as usize,
        };
        let reserve = reserve_for(depth + 1);
        // The details need room too, or a poll could be kept without its task.
        let with_details = reserve + end.saturating_sub(start) / WORD;
        if self.gap.is_some() && !self.write_gap(entered, with_details + EXIT_WORDS + METADATA_WORDS) {
            return false;
        }
        let argument_words = if flags & HAS_ARGUMENT != 0 { METADATA_WORDS } else { 0 };
        let Some(delta) = self.claim_at(entered, u32::MAX, 1 + argument_words, with_details) else {
            return false;
        };
        let kind = if argument_words == 0 { CallKind::Enter } else { CallKind::EnterWithArguments };
        let entry = function_record(self.token_at(depth) as u32 | (kind as u32) << 1, delta);
        let argument = words_of(&self.held[start..][..argument_words * WORD]);
        self.publish(self.store_words([entry].into_iter().chain(argument)));
        self.set_held_calls(self.held_calls - 1);
        start += argument_words * WORD;
        while let Ok((_, size)) =
            Record::decode(self.held.get(start..end).unwrap_or_default(), Header::FDR_VERSION)
        {
            let words = size.div_ceil(WORD);
            if self.claim(words, reserve) {
                self.publish(self.store_words(words_of(&self.held[start..][..words * WORD])));
            } else {
                self.lose(GapCause::RingFull, [0, 1], entered, entered);
            }
            start += words * WORD;
        }
        true
    }

    /// Closes the calls from `depth` up, all of whose entries are in the ring. The reserve has room for this.
    fn write_exits(&mut self, depth: usize, now: u64, outermost_is_abandoned: bool) {
        if self.gap.is_some() {
            self.write_gap(now, (self.depth() + usize::from(outermost_is_abandoned)) * CLOSING_WORDS);
        }
        let abandoned = self.depth() - depth - usize::from(!outermost_is_abandoned);
        if abandoned != 0 {
            self.write_untimed(&Event::Abandoned { count: abandoned as u32 }, 0);
        }
        for closing in (depth..self.depth()).rev() {
            if let Some(delta) = self.claim_at(now, u32::MAX, 1, 0) {
                self.write_words([function_record(self.token_at(closing) as u32 | EXIT_BIT, delta)]);
            }
            self.set_depth(closing);
        }
    }
}
