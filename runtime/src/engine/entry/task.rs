//! The ids of tasks and frames, and timing a task for a trigger.
//!
//! A task that a trigger names has the time of its first poll for its id, so that no future grows for the few that do.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use flightline_format::event::TaskOutcome;

use super::{hot, waker};
use crate::engine::platform::clock;
use crate::engine::platform::sync::AtomicU64;
use crate::engine::policy::trigger;
use crate::engine::policy::word::{self, ID_SHIFT, TIMED};
use crate::engine::recording::losses::Lost;
use crate::engine::registry::TracedFunction;
use crate::engine::{recording, thread};

/// The first id that is a time. With nine years of steps above it, every id is still exact as a JSON number.
const FIRST_TIMED: u64 = 1 << 52;
const STEP_NS: u64 = 64;

/// An id for a task or a frame: never 0, and unique in the process.
#[cfg_attr(not(flightline_sleds), inline)]
#[cfg_attr(flightline_sleds, inline(never))]
pub(crate) fn new_id() -> u64 {
    const BATCH: u64 = 1 << 16;
    static BATCHES: AtomicU64 = AtomicU64::new(0);
    thread_local!(static LAST: Cell<u64> = const { Cell::new(0) });
    // Relaxed: the counter only shares out numbers.
    let last = if LAST.get().is_multiple_of(BATCH) { BATCHES.fetch_add(BATCH, Relaxed) } else { LAST.get() };
    LAST.set(last + 1);
    last + 1
}

/// The id of a task of `function` whose first recorded poll is about to begin.
#[inline]
pub(crate) fn begin(function: &impl TracedFunction) -> u64 {
    if function.peek() & TIMED == 0 { new_id() } else { new_timed_id() }
}

/// The same for a future, whose id is in a relay if wakes are recorded.
#[inline]
pub(crate) fn begin_future(function: &impl TracedFunction) -> u64 {
    let task = begin(function);
    if recording::has_wakes() { waker::new_relay(task) } else { task }
}

/// As [`end`], for what [`begin_future`] gave.
///
/// # Safety
///
/// The `handle` has no loan, and is not used again.
#[inline(never)]
pub(crate) unsafe fn end_future(
    function: &'static impl TracedFunction,
    handle: u64,
    outcome: TaskOutcome,
    end_poll: impl FnOnce(),
) {
    // SAFETY: the caller's promise.
    let task = if waker::is_relay(handle) { unsafe { waker::give_up(handle) } } else { handle };
    end(function, task, outcome, end_poll);
}

#[cold]
fn new_timed_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    let now = FIRST_TIMED + clock::monotonic_ns() / STEP_NS;
    let after = |last: u64| now.max(last + 1);
    // Relaxed: as in `new_id`.
    let (Ok(last) | Err(last)) = LAST.fetch_update(Relaxed, Relaxed, |last| Some(after(last)));
    after(last)
}

/// Ends a task inside its last poll, which `end_poll` then ends. A trigger sees the task only after that, so that its
/// snapshot holds all of it.
#[inline(always)]
pub(crate) fn end(
    function: &'static impl TracedFunction,
    task: u64,
    outcome: TaskOutcome,
    end_poll: impl FnOnce(),
) {
    hot::end_task(function, task, outcome);
    thread::note_others_work();
    end_poll();
    if task >= FIRST_TIMED {
        check_triggers(function, (task - FIRST_TIMED) * STEP_NS);
    }
}

#[cold]
#[inline(never)]
fn check_triggers(function: &'static dyn TracedFunction, began_ns: u64) {
    let id = word::resolve(function) >> ID_SHIFT;
    thread::with_recorder(Lost::Nothing, |recorder| {
        trigger::task_ended(recorder, id, clock::since(began_ns))
    });
}
