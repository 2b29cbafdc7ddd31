//! Pairs entries with exits. Every report, export and index gets its calls from here.

use flightline_format::{CallKind, FunctionRecord};
use rustc_hash::FxHashMap;

use super::{Call, CallEnd, Entry, Event, MAX_DEPTH, Poll, Visitor};
use crate::time::{Clock, RunningTime};
use crate::trace::layout::{IdMap, NOT_A_CALL, words};
use crate::{FunctionId, SiteId};

/// A call that has begun. Times are the recording's ticks.
#[derive(Clone, Copy, Debug)]
pub(super) struct OpenCall {
    function: FunctionId,
    clipped: bool,
    start: u64,
    /// The time so far that is not its own.
    elsewhere: u64,
    pub(super) site: Option<SiteId>,
    pub(super) poll: Option<Poll>,
}

impl OpenCall {
    #[inline]
    pub(super) fn entry(&self, depth: usize, clock: &Clock) -> Entry {
        let time = clock.time(self.start);
        Entry { function: self.function, depth: depth as u32, time, clipped: self.clipped }
    }
}

/// The open calls of a thread, and what was announced about the records to come.
#[derive(Clone, Debug, Default)]
pub(super) struct Stack {
    pub(super) calls: Vec<OpenCall>,
    pub(super) time: RunningTime,
    /// How many of the next entries are clipped.
    pub(super) clipped: u32,
    /// How many of the next exits are abandoned.
    pub(super) abandoned: u32,
    /// At the start of a part, how many of the open calls its clipped entries have repeated.
    pub(super) rejoined: Option<usize>,
    /// Gaps have been taken out of self time up to here.
    gaps_end: u64,
    /// The calls below this depth have stayed since [`Census`] last counted.
    unchanged: usize,
}

/// The stack is at [`MAX_DEPTH`].
pub(super) struct TooDeep;

impl Stack {
    /// The hot loop: takes up to `limit` entries and matching exits from `bytes`, and gives their number.
    #[inline]
    pub(super) fn plain_calls<V: Visitor>(
        &mut self,
        bytes: &[u8],
        limit: usize,
        (functions, clock): (&IdMap, &Clock),
        visitor: &mut V,
    ) -> usize {
        if self.clipped > 0 || self.abandoned > 0 || self.rejoined.is_some() || !self.time.is_level() {
            return 0;
        }
        let limit = limit.min(MAX_DEPTH - self.calls.len()).min(bytes.len() / FunctionRecord::SIZE);
        let (mut now, mut count) = (self.time.now, 0);
        for word in words(&bytes[..limit * FunctionRecord::SIZE]) {
            if word & NOT_A_CALL != 0 {
                break;
            }
            let Some(function) = functions.get(word as u32 >> 4) else { break };
            let ticks = now.saturating_add(word >> 32);
            // The kinds 1 and 2 are the exits.
            if (word + 2) & 4 == 0 {
                self.push(function, ticks, false, clock, visitor);
            } else if self.calls.last().is_some_and(|call| call.function == function) {
                self.pop(
                    ticks,
                    if word & 2 != 0 { CallEnd::Exit } else { CallEnd::TailExit },
                    clock,
                    visitor,
                );
            } else {
                break;
            }
            now = ticks;
            count += 1;
        }
        self.time.call(now - self.time.now);
        count
    }

    #[inline(always)]
    fn push<V: Visitor + ?Sized>(
        &mut self,
        function: FunctionId,
        start: u64,
        clipped: bool,
        clock: &Clock,
        visitor: &mut V,
    ) {
        let call = OpenCall { function, clipped, start, elsewhere: 0, site: None, poll: None };
        visitor.enter(&call.entry(self.calls.len(), clock));
        self.calls.push(call);
    }

    #[inline(always)]
    fn pop<V: Visitor + ?Sized>(&mut self, end: u64, ending: CallEnd, clock: &Clock, visitor: &mut V) {
        let Some(call) = self.calls.pop() else { return };
        let ticks = end - call.start;
        let self_ticks = ticks.saturating_sub(call.elsewhere);
        if let Some(caller) = self.calls.last_mut() {
            caller.elsewhere = caller.elsewhere.saturating_add(ticks);
        }
        self.unchanged = self.unchanged.min(self.calls.len());
        visitor.exit(&Call {
            function: call.function,
            depth: self.calls.len() as u32,
            start: clock.time(call.start),
            end: clock.time(end),
            duration: clock.length(ticks),
            self_time: clock.length(self_ticks),
            ticks: clock.trace_ticks(ticks),
            self_ticks: clock.trace_ticks(self_ticks),
            clipped: call.clipped,
            ending,
            site: call.site,
            poll: call.poll,
        });
    }

    /// Closes the calls from `depth` up, at the present time.
    pub(super) fn close(&mut self, depth: usize, ending: CallEnd, clock: &Clock, visitor: &mut dyn Visitor) {
        while self.calls.len() > depth {
            self.pop(self.time.now, ending, clock, visitor);
        }
    }

    /// Takes any entry or exit, at the present time.
    pub(super) fn call(
        &mut self,
        kind: CallKind,
        function: FunctionId,
        census: &mut Census,
        clock: &Clock,
        visitor: &mut dyn Visitor,
    ) -> Result<(), TooDeep> {
        let clipped = kind.is_entry() && self.clipped > 0;
        self.clipped -= u32::from(clipped);
        if let Some(depth) = self.rejoined.take() {
            if clipped && self.calls.get(depth).is_some_and(|call| call.function == function) {
                self.rejoined = Some(depth + 1);
                return Ok(());
            }
            self.close(depth, CallEnd::Abandoned, clock, visitor);
        }
        if kind.is_entry() {
            if self.calls.len() == MAX_DEPTH {
                return Err(TooDeep);
            }
            self.push(function, self.time.now, clipped, clock, visitor);
            return Ok(());
        }
        let ending = match kind {
            _ if self.abandoned > 0 => CallEnd::Abandoned,
            CallKind::TailExit => CallEnd::TailExit,
            _ => CallEnd::Exit,
        };
        self.abandoned = self.abandoned.saturating_sub(1);
        let is_innermost = self.calls.last().is_some_and(|call| call.function == function);
        if !is_innermost && !census.is_open(function, self) {
            visitor.event(clock.time(self.time.now), &Event::OrphanExit { function });
            return Ok(());
        }
        // An exception or a longjmp has left the calls above it without exits.
        let depth = self.calls.iter().rposition(|call| call.function == function).unwrap_or(0);
        self.close(depth + 1, CallEnd::Abandoned, clock, visitor);
        self.pop(self.time.now, ending, clock, visitor);
        Ok(())
    }

    /// Takes a gap out of the self time of the open calls that it lies in.
    pub(super) fn gap(&mut self, from: u64, mut to: u64) {
        let from = from.max(self.gaps_end);
        self.gaps_end = self.gaps_end.max(to);
        for call in self.calls.iter_mut().rev() {
            if to <= from {
                break;
            }
            call.elsewhere = call.elsewhere.saturating_add(to.saturating_sub(from.max(call.start)));
            to = to.min(call.start);
        }
    }
}

/// Counts the open calls of each function. Without it, each exit that matches nothing would search the whole
/// stack. It catches up only when asked, so that plain calls do not pay for it.
#[derive(Debug, Default)]
pub(super) struct Census {
    counted: Vec<FunctionId>,
    open: FxHashMap<FunctionId, u32>,
}

impl Census {
    fn is_open(&mut self, function: FunctionId, stack: &mut Stack) -> bool {
        self.forget_from(stack.unchanged);
        for call in &stack.calls[self.counted.len()..] {
            self.counted.push(call.function);
            *self.open.entry(call.function).or_default() += 1;
        }
        stack.unchanged = stack.calls.len();
        self.open.get(&function).is_some_and(|&count| count > 0)
    }

    pub(super) fn forget_from(&mut self, depth: usize) {
        for function in self.counted.drain(depth.min(self.counted.len())..) {
            self.open.entry(function).and_modify(|count| *count -= 1);
        }
    }
}
