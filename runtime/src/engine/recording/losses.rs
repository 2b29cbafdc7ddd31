//! The calls and other events that had no ring to be counted in, and what was short.
//!
//! All accesses are relaxed: the numbers guard no data.

use std::sync::atomic::Ordering::Relaxed;

use super::{is_enabled, persist};
use crate::engine::platform::fork::per_process;
use crate::engine::platform::sync::{AtomicU32, AtomicU64};

per_process! {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    static EVENTS: AtomicU64 = AtomicU64::new(0);
    /// A bit for each [`Shortage`] that there has been.
    static SHORTAGES: AtomicU32 = AtomicU32::new(0);
}

/// What is lost if a record cannot be made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lost {
    Call,
    Event,
    /// An exit, which is of no use without the ring that has its entry.
    Nothing,
}

/// Why a thread has no ring, or a function no id.
#[derive(Clone, Copy)]
pub(crate) enum Shortage {
    Memory,
    Ids,
    /// Too many new threads are waiting for the writer.
    Writer,
}

impl Shortage {
    pub(crate) fn note(self) {
        SHORTAGES.fetch_or(1 << self as u8, Relaxed);
    }

    pub(crate) fn was_noted(self) -> bool {
        SHORTAGES.load(Relaxed) >> self as u8 & 1 != 0
    }
}

pub(crate) fn reset() {
    CALLS.store(0, Relaxed);
    EVENTS.store(0, Relaxed);
    SHORTAGES.store(0, Relaxed);
}

pub(crate) fn count(lost: Lost) {
    let total = match lost {
        Lost::Call => &CALLS,
        Lost::Event => &EVENTS,
        Lost::Nothing => return,
    };
    // These totals would not outlive `SIGKILL`.
    if is_enabled() && total.fetch_add(1, Relaxed) == 0 {
        persist::mark_partial();
    }
}

/// The calls, and the other events.
pub(crate) fn totals() -> [u64; 2] {
    [CALLS.load(Relaxed), EVENTS.load(Relaxed)]
}
