//! What a thread did, kept in plain lists. Each call has a function of its own, whose id is its number.

use crate::script::Setup;
use crate::trace::What;

/// A backward step of more than this is a reset of the counter.
const RESET_TICKS: u64 = 1 << 20;

/// The counter at the start: high enough for every backward step of a script.
pub(crate) const ORIGIN: u64 = 1 << 50;

pub(crate) struct Call {
    pub(crate) entered: u64,
    pub(crate) exited: Option<u64>,
    always: bool,
    /// It is long enough, or is still open, or is to be kept always.
    pub(crate) wanted: bool,
    /// Something that is wanted happened inside it.
    pub(crate) surrounds: bool,
}

pub(crate) struct Fact {
    pub(crate) what: What,
    /// A detail has none of its own.
    pub(crate) time: Option<u64>,
}

pub(crate) struct Model {
    setup: Setup,
    /// The counter, with resets made good.
    raw: u64,
    pub(crate) now: u64,
    stack: Vec<u32>,
    /// Call number `n` is at index `n - 1`.
    pub(crate) calls: Vec<Call>,
    pub(crate) facts: Vec<Fact>,
    /// The bytes of each allocation, and the calls that were open.
    pub(crate) allocations: Vec<(u64, Vec<u32>)>,
    pub(crate) too_deep: u64,
    /// The counter has stepped back from a reading that left no record. The hot path, which knows only the
    /// latest record, cannot tell that, and would give another time than the slow one. Either is in order.
    pub(crate) is_ambiguous: bool,
}

impl Model {
    pub(crate) fn new(setup: Setup) -> Self {
        Self {
            setup,
            raw: ORIGIN,
            now: ORIGIN,
            stack: vec![],
            calls: vec![],
            facts: vec![],
            allocations: vec![],
            too_deep: 0,
            is_ambiguous: false,
        }
    }

    /// Follows the producer's reading of a counter that has moved by `ticks` since its last one.
    pub(crate) fn advance(&mut self, ticks: i64) {
        self.raw = self.raw.checked_add_signed(ticks).unwrap();
        let recorded = self.facts.iter().rev().find_map(|fact| fact.time);
        self.is_ambiguous = self.raw < self.now && recorded != Some(self.now);
        self.now = self.now.max(self.raw);
        if self.now - self.raw > RESET_TICKS {
            self.raw = self.now;
        }
    }

    pub(crate) fn call(&self, function: u32) -> &Call {
        &self.calls[function as usize - 1]
    }

    pub(crate) fn next_function(&self) -> u32 {
        self.calls.len() as u32 + 1
    }

    fn note(&mut self, what: What) {
        self.facts.push(Fact { what, time: Some(self.now) });
    }

    fn keep_open_calls(&mut self) {
        for &function in &self.stack {
            self.calls[function as usize - 1].surrounds = true;
        }
    }

    /// Says whether the call is within the limits on depth.
    pub(crate) fn enter(&mut self, argument: Option<u64>, always: bool) -> bool {
        let (depth, function) = (self.stack.len(), self.next_function());
        if self.setup.leave_out.deeper_than.is_some_and(|limit| depth >= limit) {
            return false;
        }
        if depth >= self.setup.geometry.max_depth {
            self.too_deep += 1;
            return false;
        }
        self.calls.push(Call { entered: self.now, exited: None, always, wanted: true, surrounds: false });
        self.stack.push(function);
        self.note(What::Entry { function, argument });
        true
    }

    /// Gives the call's duration, unless it was closed before.
    pub(crate) fn exit(&mut self, function: u32) -> Option<u64> {
        let depth = self.stack.iter().position(|&open| open == function)?;
        Some(self.close(function, depth, false))
    }

    /// The producer has `closed` so many calls for it. A full ring may leave some open.
    pub(crate) fn abandon(&mut self, function: u32, closed: usize) {
        let inside = self.stack.iter().rev().position(|&open| open == function).map_or(0, |at| at + 1);
        assert!(closed <= inside, "a call around the abandoned one was closed");
        if inside != 0 {
            self.close(function, self.stack.len() - closed, true);
        }
    }

    fn close(&mut self, function: u32, depth: usize, is_abandoned: bool) -> u64 {
        let call = self.call(function);
        let duration = self.now - call.entered;
        let wanted = call.always || duration >= self.setup.leave_out.shorter_than;
        if wanted || call.surrounds {
            self.keep_open_calls();
        }
        for closed in self.stack.split_off(depth).into_iter().rev() {
            let call = &mut self.calls[closed as usize - 1];
            (call.exited, call.wanted) = (Some(self.now), wanted);
            self.note(What::Exit { function: closed, abandoned: is_abandoned || closed != function });
        }
        duration
    }

    /// A mark or a counter.
    pub(crate) fn event(&mut self, what: What) {
        self.keep_open_calls();
        self.note(what);
    }

    pub(crate) fn allocate(&mut self, bytes: u64) {
        self.allocations.push((bytes, self.stack.clone()));
    }

    pub(crate) fn detail(&mut self, text: &str) {
        let what = What::Detail { of: self.stack.last().copied(), text: text.to_owned() };
        self.facts.push(Fact { what, time: None });
    }
}
