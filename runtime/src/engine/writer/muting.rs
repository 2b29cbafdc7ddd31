//! Which functions the budget has muted, and telling the files so.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use flightline_format::Event;

use super::recording::Recording;
use crate::engine::catalog::{Entry, FUNCTIONS};
use crate::engine::persist;

/// The time of the latest change, in ticks. Relaxed, as the entries' times are: only the writer changes them.
static LAST_CHANGE: AtomicU64 = AtomicU64::new(0);

pub(super) fn last_change() -> u64 {
    LAST_CHANGE.load(Relaxed)
}

/// Mutes a function or lets it in again. It takes effect once the probes are invalidated.
pub(super) fn set(recording: &Recording, entry: &Entry, muted: bool) {
    let now = recording.now().max(last_change() + 1);
    if muted {
        entry.muted_at.store(now, Relaxed);
    }
    entry.unmuted_at.store(if muted { 0 } else { now }, Relaxed);
    LAST_CHANGE.store(now, Relaxed);
    persist::append(&Event::Muted { function: entry.id(), muted, at: recording.file_ticks(now) });
}

/// Lets in what the last recording muted.
pub(super) fn forget() {
    if LAST_CHANGE.swap(0, Relaxed) != 0 {
        let times = FUNCTIONS.entries().flat_map(|entry| [&entry.muted_at, &entry.unmuted_at]);
        times.for_each(|at| at.store(0, Relaxed));
    }
}

/// Gives `put` the state of each function that has changed after the time `known`, and gives the latest such time.
pub(super) fn describe(recording: &Recording, known: u64, mut put: impl FnMut(&Event<'_>)) -> u64 {
    let latest = last_change();
    for entry in FUNCTIONS.entries().take(if latest == known { 0 } else { usize::MAX }) {
        for (muted, at) in [(true, entry.muted_at.load(Relaxed)), (false, entry.unmuted_at.load(Relaxed))] {
            if at > known {
                put(&Event::Muted { function: entry.id(), muted, at: recording.file_ticks(at) });
            }
        }
    }
    latest
}
