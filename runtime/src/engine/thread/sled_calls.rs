//! A thread's open calls that began at a sled.
//!
//! Such a call has no guard to hold its token, and may be left without passing an exit sled. So each is kept with its
//! stack pointer, which says which call an exit belongs to, and which calls are over.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::left_out::LeftOutCalls;
use crate::engine::platform::memory::{Pages, Zeroable};
use crate::engine::platform::sleds::jumps::OtherStacks;
use crate::engine::platform::sync::{AtomicU64, AtomicUsize};
use crate::engine::platform::{OsResult, clock};
use crate::engine::recording::settings::Settings;

/// Set in the stack pointer of a call that is not below the one around it, because it is on another stack. As a signed
/// number that is below all others, which sends the trampolines down the slow path for as long as the call is innermost.
const ELSEWHERE: usize = 1 << 63;

/// So many exits without an entry cost about 3 ms. If they come within this time, that is more than 2% of it.
const EXITS_BETWEEN_REVIEWS: usize = 1 << 20;
const TOO_SOON: Duration = Duration::from_millis(150);

/// Relaxed, for all fields: other threads read only `word`, after `SledCalls::innermost`.
#[repr(C)]
pub(crate) struct SledCall {
    /// The stack pointer in a trampoline, which is the same at both ends of a call.
    pub(crate) stack_pointer: AtomicUsize,
    /// Its place on the producer's stack. The lowest bit is its token's, and keeps a timed call off the hot path.
    pub(crate) slot: AtomicUsize,
    /// The address of its function's word.
    pub(crate) word: AtomicUsize,
}

// SAFETY: it holds only atomic integers.
unsafe impl Zeroable for SledCall {}

impl SledCall {
    pub(crate) fn stack_pointer(&self) -> usize {
        self.stack_pointer.load(Relaxed) & !ELSEWHERE
    }

    pub(crate) fn slot(&self) -> usize {
        self.slot.load(Relaxed) & !1
    }
}

/// Only the thread that has borrowed its state changes this. Each call is deeper on the producer's stack than the last.
#[repr(C)]
pub(crate) struct SledCalls {
    /// The address of an element of `calls`. Release and acquire: the writer finds the calls up to it filled in.
    pub(crate) innermost: AtomicUsize,
    /// Counts down the exits that have no entry. At 0 the trampoline takes the slow path. Relaxed: it is the thread's own.
    pub(crate) exits_until_review: AtomicUsize,
    /// When it last began to count, on `CLOCK_MONOTONIC`.
    reviewed_ns: AtomicU64,
    /// The first stands for no call, and is above every stack pointer.
    calls: Pages<SledCall>,
    end_of_stack: usize,
    /// `None` without a budget, or if no setting leaves calls out.
    pub(crate) left_out: Option<LeftOutCalls>,
}

impl SledCalls {
    /// For the calling thread.
    pub(super) fn new(settings: &Settings) -> OsResult<Self> {
        let leaves_out = !settings.min_duration.is_zero() || settings.max_depth.is_some();
        let left_out = (leaves_out && settings.budget.is_some()).then(LeftOutCalls::new).transpose()?;
        // One more is pushed before the producer has refused it.
        let calls = Pages::<SledCall>::zeroed(settings.geometry.max_depth + 2)?;
        calls[0].stack_pointer.store(!ELSEWHERE, Relaxed);
        let innermost = AtomicUsize::new(calls.as_ptr().expose_provenance());
        let (exits_until_review, reviewed_ns) = (AtomicUsize::new(EXITS_BETWEEN_REVIEWS), AtomicU64::new(0));
        Ok(Self {
            innermost,
            exits_until_review,
            reviewed_ns,
            calls,
            end_of_stack: OtherStacks::end_of_own(),
            left_out,
        })
    }

    /// Whether the count of exits without an entry has run out too soon. It then begins again.
    pub(crate) fn has_too_many_lone_exits(&self) -> bool {
        if self.exits_until_review.load(Relaxed) != 0 {
            return false;
        }
        self.exits_until_review.store(EXITS_BETWEEN_REVIEWS, Relaxed);
        clock::since(self.reviewed_ns.swap(clock::monotonic_ns(), Relaxed)) < TOO_SOON
    }

    /// Outermost first.
    pub(crate) fn open(&self) -> &[SledCall] {
        let count = (self.innermost.load(Acquire) - self.calls.as_ptr().addr()) / size_of::<SledCall>();
        self.calls.get(1..=count).unwrap_or_default()
    }

    fn keep(&self, count: usize) {
        self.innermost.store(self.calls.as_ptr().wrapping_add(count).addr(), Release);
    }

    /// Adds a call that is about to get `slot`. If it does not, [`SledCalls::forget_beyond`] takes it off again.
    pub(crate) fn push(&self, stack_pointer: usize, slot: usize, word: usize) -> Option<&SledCall> {
        let count = self.open().len();
        let (around, new) = (&self.calls[count], self.calls.get(count + 1)?);
        let is_below = (stack_pointer as isize) < around.stack_pointer.load(Relaxed) as isize;
        new.stack_pointer.store(if is_below { stack_pointer } else { stack_pointer | ELSEWHERE }, Relaxed);
        new.slot.store(slot, Relaxed);
        new.word.store(word, Relaxed);
        self.keep(count + 1);
        Some(new)
    }

    /// Forgets the calls that the producer, whose innermost call has `slot`, does not have open.
    pub(crate) fn forget_beyond(&self, slot: usize) {
        self.keep(self.open().iter().rposition(|call| call.slot() <= slot).map_or(0, |last| last + 1));
    }

    /// The calls that go on, and those that are over, if the thread has come to `stack_pointer`.
    pub(crate) fn split_at(&self, stack_pointer: usize) -> (&[SledCall], &[SledCall]) {
        let open = self.open();
        let is_plainly_inside = |call: &SledCall| {
            call.stack_pointer() == stack_pointer
                || (stack_pointer as isize) < call.stack_pointer.load(Relaxed) as isize
        };
        if open.last().is_none_or(is_plainly_inside) {
            return (open, &[]);
        }
        // Addresses say nothing between two stacks. A handler or a coroutine runs inside the calls of the thread's own.
        let others = OtherStacks::find(self.end_of_stack);
        let goes_on = |call: &SledCall| match [call.stack_pointer(), stack_pointer].map(|at| others.hold(at))
        {
            [false, true] => true,
            [true, false] => false,
            _ => call.stack_pointer() >= stack_pointer,
        };
        open.split_at(open.iter().rposition(goes_on).map_or(0, |last| last + 1))
    }

    /// Gives its memory back, but for the first page, once its thread has ended.
    pub(super) fn shrink(&mut self) {
        self.keep(0);
        self.calls.truncate(1);
    }
}
