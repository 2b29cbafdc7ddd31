//! The word that each traced function checks, and how it gets its value.
//!
//! | Word | Meaning |
//! |---|---|
//! | 0 | off |
//! | 1 | unresolved: the next call works out what it should be |
//! | `id << 4` | on: the low half of the entry's record, ready made |
//! | `id << 4 \| 1`, with flags | on, by way of the slow path |
//!
//! Whatever changes the answer, be it `start`, a filter or the budget, only sets every word to unresolved.

use std::sync::atomic::Ordering::{Acquire, SeqCst};

use super::{filter, muting, trigger};
use crate::engine::platform::KeepErrno;
use crate::engine::platform::sync::AtomicU64;
use crate::engine::recording;
use crate::engine::registry::{self, TracedFunction, UNRESOLVED};

pub(crate) const OFF: u32 = 0;
pub(crate) const SLOW: u32 = UNRESOLVED;
/// A trigger needs the call's duration.
pub(crate) const TIMED: u32 = 1 << 1;
/// The call goes to Intel's ITT API.
pub(crate) const TO_ITT: u32 = 1 << 2;
/// The call goes nowhere else.
pub(crate) const ONLY_TO_ITT: u32 = 1 << 3;
pub(crate) const ID_SHIFT: u32 = 4;

static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Makes every function work out its word again.
pub(crate) fn invalidate() {
    // SeqCst, here and in `recompute`: a word that is worked out from the old state is either stored before the
    // store below, or its thread then sees the new generation and starts over.
    GENERATION.fetch_add(1, SeqCst);
    unresolve_probes();
    #[cfg(flightline_sleds)]
    super::patching::push();
}

/// Brings the next call of each function that has a probe here.
pub(crate) fn unresolve_probes() {
    registry::all_words().for_each(|word| word.store(UNRESOLVED, SeqCst));
}

/// The word of `function`, worked out if need be. It stays unresolved only if the function can get no id.
#[inline]
pub(crate) fn resolve(function: &'static dyn TracedFunction) -> u32 {
    match function.word().load(Acquire) {
        UNRESOLVED => recompute(function),
        known => known,
    }
}

/// As [`resolve`]. A sled's word begins as zeroed memory, so off may only mean that it was never worked out.
#[cfg(flightline_sleds)]
pub(crate) fn resolve_for_sled(function: &'static dyn TracedFunction) -> u32 {
    match function.word().load(Acquire) {
        OFF | UNRESOLVED => recompute(function),
        known => known,
    }
}

#[cold]
#[inline(never)]
fn recompute(function: &'static dyn TracedFunction) -> u32 {
    let _errno = KeepErrno::new();
    function.add_to_list();
    if !recording::is_enabled() {
        // This is all that a forked child which does not record ever runs of ours.
        recording::start_if_forked();
    }
    loop {
        let generation = GENERATION.load(SeqCst);
        let word = decide(function);
        function.word().store(word, SeqCst);
        if GENERATION.load(SeqCst) == generation {
            return word;
        }
    }
}

fn decide(function: &'static dyn TracedFunction) -> u32 {
    #[cfg(has_itt)]
    let to_itt = crate::integrations::itt::wants_calls();
    #[cfg(not(has_itt))]
    let to_itt = false;
    let is_enabled = recording::is_enabled();
    if !is_enabled && !to_itt || !function.is_wanted() || !function.is_ready() {
        return OFF;
    }
    let Some(function) = function.definition() else { return UNRESOLVED };
    if !filter::records(function.name()) {
        return OFF;
    }
    let timed = is_enabled && trigger::watch(function);
    let recorded = is_enabled && !muting::is_muted(function.id());
    let flags = [(timed, TIMED), (to_itt, TO_ITT), (!recorded, ONLY_TO_ITT)];
    match flags.into_iter().filter(|&(set, _)| set).fold(0, |flags, (_, flag)| flags | flag) {
        _ if !recorded && !to_itt => OFF,
        0 => function.id() << ID_SHIFT,
        flags => function.id() << ID_SHIFT | flags | SLOW,
    }
}

/// Whether a call of `function` may be recorded.
#[inline(always)]
pub(crate) fn is_live(function: &'static impl TracedFunction) -> bool {
    match function.peek() {
        OFF => false,
        UNRESOLVED => recompute(function) != OFF,
        _ => true,
    }
}
