//! Which functions the budget has muted, and when. Relaxed throughout: only the writer stores, and the words publish it.

use std::sync::atomic::Ordering::Relaxed;

use flightline_format::{Event, map};

use crate::engine::platform::segments::Segments;
use crate::engine::platform::sync::AtomicU64;
use crate::engine::recording::clock::Timebase;
use crate::engine::recording::persist;
use crate::engine::registry::catalog::FUNCTIONS;

/// By function id: when it was last muted, and when it was unmuted after that. Zero is never.
static TIMES: Segments<[AtomicU64; 2]> = Segments::new(1024, map::MAX_ID as usize + 1);
static LAST_CHANGE: AtomicU64 = AtomicU64::new(0);

pub(crate) fn last_change() -> u64 {
    LAST_CHANGE.load(Relaxed)
}

fn times(id: u32) -> [u64; 2] {
    TIMES.from(id as usize).map_or([0; 2], |times| times[0].each_ref().map(|at| at.load(Relaxed)))
}

pub(super) fn muted_at(id: u32) -> u64 {
    times(id)[0]
}

pub(crate) fn is_muted(id: u32) -> bool {
    let [muted_at, unmuted_at] = times(id);
    muted_at != 0 && unmuted_at == 0
}

/// How many functions have been muted at some time.
pub(crate) fn count() -> u64 {
    (1..=FUNCTIONS.len()).filter(|&id| muted_at(id) != 0).count() as u64
}

/// Mutes or unmutes a function, if there is memory. It takes effect once the words are invalidated.
pub(super) fn set(time: &Timebase, id: u32, muted: bool) {
    let Ok([[muted_at, unmuted_at], ..]) = TIMES.map(id as usize, |_| ()) else { return };
    let now = time.now().max(last_change() + 1);
    if muted {
        muted_at.store(now, Relaxed);
    }
    unmuted_at.store(if muted { 0 } else { now }, Relaxed);
    LAST_CHANGE.store(now, Relaxed);
    persist::append(&Event::Muted { function: id, muted, at: time.file_ticks(now) });
}

/// Unmutes what the last recording muted.
pub(super) fn reset() {
    if LAST_CHANGE.swap(0, Relaxed) != 0 {
        let mapped = (1..=FUNCTIONS.len() as usize).filter_map(|id| TIMES.from(id));
        mapped.flat_map(|times| &times[0]).for_each(|at| at.store(0, Relaxed));
    }
}

/// Gives `put` the state of each function that has changed after the time `known`, and gives the latest such time.
pub(crate) fn describe(time: &Timebase, known: u64, mut put: impl FnMut(&Event<'_>)) -> u64 {
    let latest = last_change();
    for id in (1..=FUNCTIONS.len()).take_while(|_| latest != known) {
        for (muted, at) in [true, false].into_iter().zip(times(id)).filter(|&(_, at)| at > known) {
            put(&Event::Muted { function: id, muted, at: time.file_ticks(at) });
        }
    }
    latest
}
