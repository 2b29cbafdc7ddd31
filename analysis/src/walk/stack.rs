//! Pairs entries with exits. Every report, export and index gets its calls from here.

use std::ops::{Deref, DerefMut};

use flightline_format::{CallKind, FunctionRecord};
use rustc_hash::FxHashMap;

use super::{Allocated, Call, CallEnd, Entry, Event, GapTime, Poll, Visitor};
use crate::trace::clock::{Clock, RunningTime};
use crate::trace::layout::{IdMap, words};
use crate::trace::{FunctionId, MAX_DEPTH, SiteId};

/// The bits of a record that are clear in a plain entry, and their value in a plain exit.
const KIND: u64 = 0xf;
const EXIT: u32 = (CallKind::Exit as u32) << 1;

/// A function, and its id in the file.
type Called = (FunctionId, u32);

/// A call that has begun. Times are the recording's ticks.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct OpenCall {
    function: FunctionId,
    /// Exits are paired by this, since `function` may be a group.
    pub(super) xray_id: u32,
    /// The low half of the record that closes it, or 0 if the slow path must close it.
    plain_exit: u32,
    clipped: bool,
    start: u64,
    /// Its time so far in callees and gaps.
    not_self: u64,
    pub(super) site: Option<SiteId>,
    poll: Option<Poll>,
}

impl OpenCall {
    #[inline(always)]
    fn new((function, xray_id): Called, start: u64, clipped: bool) -> Self {
        Self { function, xray_id, plain_exit: 0, clipped, start, not_self: 0, site: None, poll: None }
    }

    #[inline(always)]
    pub(super) fn entry(&self, depth: usize, clock: &Clock) -> Entry {
        let time = clock.time(self.start);
        Entry { function: self.function, depth: depth as u32, time, clipped: self.clipped }
    }

    pub(super) fn poll(&self) -> Option<Poll> {
        self.poll
    }

    pub(super) fn set_poll(&mut self, poll: Poll) {
        (self.poll, self.plain_exit) = (Some(poll), 0);
    }

    /// Closes the call, which `callers` surround.
    #[inline(always)]
    fn close(self, callers: &mut [Self], end: u64, ending: CallEnd, clock: &Clock) -> Call {
        let ticks = end - self.start;
        let self_ticks = ticks.saturating_sub(self.not_self);
        if let Some(caller) = callers.last_mut() {
            caller.not_self = caller.not_self.saturating_add(ticks);
        }
        Call {
            function: self.function,
            depth: callers.len() as u32,
            start: clock.time(self.start),
            end: clock.time(end),
            end_tick: end,
            duration: clock.length(ticks),
            self_time: clock.length(self_ticks),
            ticks: clock.trace_ticks(ticks),
            self_ticks: clock.trace_ticks(self_ticks),
            clipped: self.clipped,
            ending,
            site: self.site,
            poll: self.poll,
            allocated: Allocated::default(),
        }
    }
}

/// The open calls, outermost first. Unlike a `Vec` it keeps its unused slots valid, so that the hot loop can hold
/// the depth in a register.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct OpenCalls {
    slots: Vec<OpenCall>,
    depth: usize,
}

impl Clone for OpenCalls {
    fn clone(&self) -> Self {
        Self { slots: self.to_vec(), depth: self.depth }
    }
}

impl Deref for OpenCalls {
    type Target = [OpenCall];

    fn deref(&self) -> &[OpenCall] {
        &self.slots[..self.depth]
    }
}

impl DerefMut for OpenCalls {
    fn deref_mut(&mut self) -> &mut [OpenCall] {
        &mut self.slots[..self.depth]
    }
}

/// The open calls of a thread, and what was announced about the records to come.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Stack {
    pub(super) calls: OpenCalls,
    pub(super) time: RunningTime,
    /// How many of the next entries are clipped.
    pub(super) clipped: u32,
    /// How many of the next exits are abandoned.
    pub(super) abandoned: u32,
    /// At the start of a part, how many of the open calls its clipped entries have repeated.
    pub(super) rejoined: Option<usize>,
    gaps: GapTime,
    /// The depths of the open calls that have allocated. The hot loop closes none of those, and so need not know.
    allocated: Vec<(usize, Allocated)>,
    /// The calls below this depth have stayed since [`OpenCounts`] last counted.
    unchanged: usize,
}

/// The stack is at [`MAX_DEPTH`].
pub(super) struct TooDeep;

impl Stack {
    /// The hot loop: takes up to `limit` entries and matching exits from `bytes`, and gives their number.
    #[inline(never)]
    pub(super) fn plain_calls<V: Visitor>(
        &mut self,
        bytes: &[u8],
        limit: usize,
        (functions, clock): (&IdMap, &Clock),
        visitor: &mut V,
    ) -> usize {
        if self.clipped > 0 || self.abandoned > 0 || self.rejoined.is_some() || !self.time.is_caught_up() {
            return 0;
        }
        let (slots, mut depth) = (&mut self.calls.slots[..], self.calls.depth);
        let (mut now, mut unchanged) = (self.time.now, self.unchanged);
        let limit = limit.min(bytes.len() / FunctionRecord::SIZE);
        let mut count = 0;
        for word in words(&bytes[..limit * FunctionRecord::SIZE]) {
            let (ticks, false) = now.overflowing_add(word >> 32) else { break };
            // This branch is the one that cannot be predicted, so nothing waits before it. Pairing without it is a
            // fifth faster on random calls, but two fifths slower on those of real parsers.
            if word & KIND == 0 {
                let xray_id = word as u32 >> 4;
                let Some(function) = functions.get(xray_id) else { break };
                let Some(slot) = slots.get_mut(depth) else { break };
                *slot = OpenCall {
                    plain_exit: word as u32 | EXIT,
                    ..OpenCall::new((function, xray_id), ticks, false)
                };
                visitor.enter(&slot.entry(depth, clock));
                depth += 1;
            } else {
                let [callers @ .., call] = &mut slots[..depth] else { break };
                if word as u32 != call.plain_exit {
                    break;
                }
                let call = OpenCall { clipped: false, poll: None, ..*call };
                visitor.exit(&call.close(callers, ticks, CallEnd::Exit, clock));
                depth -= 1;
                unchanged = unchanged.min(depth);
            }
            now = ticks;
            count += 1;
        }
        (self.calls.depth, self.unchanged) = (depth, unchanged);
        self.time.call(now - self.time.now);
        count
    }

    fn push(&mut self, called: Called, clipped: bool, clock: &Clock, visitor: &mut dyn Visitor) {
        let (call, OpenCalls { slots, depth }) =
            (OpenCall::new(called, self.time.now, clipped), &mut self.calls);
        visitor.enter(&call.entry(*depth, clock));
        if *depth == slots.len() {
            slots.push(call)
        } else {
            slots[*depth] = call
        }
        *depth += 1;
    }

    fn pop(&mut self, ending: CallEnd, clock: &Clock, visitor: &mut dyn Visitor) {
        let [callers @ .., call] = &mut self.calls[..] else { return };
        let allocated = self.allocated.pop_if(|(depth, _)| *depth == callers.len()).unwrap_or_default().1;
        visitor.exit(&Call { allocated, ..call.close(callers, self.time.now, ending, clock) });
        self.calls.depth -= 1;
        self.unchanged = self.unchanged.min(self.calls.depth);
    }

    /// Closes the calls from `depth` up, at the present time.
    pub(super) fn close(&mut self, depth: usize, ending: CallEnd, clock: &Clock, visitor: &mut dyn Visitor) {
        while self.calls.len() > depth {
            self.pop(ending, clock, visitor);
        }
    }

    /// Takes any entry or exit, at the present time.
    pub(super) fn call(
        &mut self,
        kind: CallKind,
        (function, xray_id): Called,
        open_counts: &mut OpenCounts,
        clock: &Clock,
        visitor: &mut dyn Visitor,
    ) -> Result<(), TooDeep> {
        let clipped = kind.is_entry() && self.clipped > 0;
        self.clipped -= u32::from(clipped);
        if let Some(depth) = self.rejoined.take() {
            if clipped && self.calls.get(depth).is_some_and(|call| call.xray_id == xray_id) {
                self.rejoined = Some(depth + 1);
                return Ok(());
            }
            self.close(depth, CallEnd::Abandoned, clock, visitor);
        }
        if kind.is_entry() {
            if self.calls.len() == MAX_DEPTH {
                return Err(TooDeep);
            }
            self.push((function, xray_id), clipped, clock, visitor);
            return Ok(());
        }
        let ending = match kind {
            _ if self.abandoned > 0 => CallEnd::Abandoned,
            CallKind::TailExit => CallEnd::TailExit,
            CallKind::Exit | CallKind::Enter | CallKind::EnterWithArguments => CallEnd::Exit,
        };
        self.abandoned = self.abandoned.saturating_sub(1);
        let is_innermost = self.calls.last().is_some_and(|call| call.xray_id == xray_id);
        if !is_innermost && !open_counts.is_open(xray_id, self) {
            visitor.event(clock.time(self.time.now), &Event::OrphanExit { function });
            return Ok(());
        }
        // An exception or a longjmp has left the calls above it without exits.
        let depth = self.calls.iter().rposition(|call| call.xray_id == xray_id).unwrap_or(0);
        self.close(depth + 1, CallEnd::Abandoned, clock, visitor);
        self.pop(ending, clock, visitor);
        Ok(())
    }

    /// Counts allocations as the innermost call's.
    pub(super) fn allocate(&mut self, made: Allocated) {
        let [callers @ .., call] = &mut self.calls[..] else { return };
        call.plain_exit = 0;
        match self.allocated.last_mut().filter(|(depth, _)| *depth == callers.len()) {
            Some((_, sum)) => sum.add(made),
            None => self.allocated.push((callers.len(), made)),
        }
    }

    /// Takes a gap out of the self time of the open calls that it lies in.
    pub(super) fn gap(&mut self, from: u64, to: u64) {
        self.gaps.subtract(from, to, self.calls.iter_mut().map(|call| (call.start, &mut call.not_self)));
    }
}

/// Counts the open calls of each function. Without it, each exit that matches nothing would search the whole
/// stack. It catches up only when asked, so that plain calls do not pay for it.
#[derive(Debug, Default)]
pub(super) struct OpenCounts {
    counted: Vec<u32>,
    open: FxHashMap<u32, u32>,
}

impl OpenCounts {
    fn is_open(&mut self, xray_id: u32, stack: &mut Stack) -> bool {
        self.forget_from(stack.unchanged);
        for call in &stack.calls[self.counted.len()..] {
            self.counted.push(call.xray_id);
            *self.open.entry(call.xray_id).or_default() += 1;
        }
        stack.unchanged = stack.calls.len();
        self.open.get(&xray_id).is_some_and(|&count| count > 0)
    }

    pub(super) fn forget_from(&mut self, depth: usize) {
        for xray_id in self.counted.drain(depth.min(self.counted.len())..) {
            self.open.entry(xray_id).and_modify(|count| *count -= 1);
        }
    }
}
