//! Decides which calls are recorded and when a snapshot is taken, and pushes each decision to the functions' words.

pub(crate) mod budget;
pub(crate) mod filter;
pub(crate) mod muting;
#[cfg(flightline_sleds)]
pub(crate) mod patching;
pub(crate) mod trigger;
pub(crate) mod word;

use crate::engine::recording;
use crate::engine::recording::clock::TickSource;

/// Lets calls be recorded in recording `number`.
pub(crate) fn switch_on(number: u32, tick_source: TickSource) {
    trigger::reset();
    muting::reset();
    #[cfg(flightline_sleds)]
    patching::begin_recording();
    recording::switch_on(number, tick_source);
    word::invalidate();
}

/// Keeps any more calls from being recorded. The rings still have to be closed.
pub(crate) fn switch_off() {
    recording::switch_off();
    word::invalidate();
}
