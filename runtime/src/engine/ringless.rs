//! The calls and other events that had no ring to be counted in, and what was short.
//!
//! All accesses are relaxed: the numbers guard no data.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use super::{current, persist};

static CALLS: AtomicU64 = AtomicU64::new(0);
static EVENTS: AtomicU64 = AtomicU64::new(0);
/// A bit for each [`Shortage`] that there has been.
static SHORTAGES: AtomicU8 = AtomicU8::new(0);

/// What is lost if a record cannot be made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lost {
    Call,
    Event,
    /// An exit, which is of no use without the ring that has its entry.
    Nothing,
}

/// Why a thread has no ring, or a function no id.
#[derive(Clone, Copy)]
pub(super) enum Shortage {
    Memory,
    Ids,
    /// Too many new threads are waiting for the writer.
    Writer,
}

impl Shortage {
    pub(super) fn note(self) {
        SHORTAGES.fetch_or(1 << self as u8, Relaxed);
    }

    pub(super) fn was_noted(self) -> bool {
        SHORTAGES.load(Relaxed) >> self as u8 & 1 != 0
    }
}

pub(super) fn reset() {
    CALLS.store(0, Relaxed);
    EVENTS.store(0, Relaxed);
    SHORTAGES.store(0, Relaxed);
}

pub(super) fn count(lost: Lost) {
    let total = match lost {
        Lost::Call => &CALLS,
        Lost::Event => &EVENTS,
        Lost::Nothing => return,
    };
    // These totals would not outlive `SIGKILL`.
    if current::is_enabled() && total.fetch_add(1, Relaxed) == 0 {
        persist::mark_partial();
    }
}

/// The calls, and the other events.
pub(super) fn totals() -> [u64; 2] {
    [CALLS.load(Relaxed), EVENTS.load(Relaxed)]
}
