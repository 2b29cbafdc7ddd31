//! Under `flightline record`, each recording takes a name for its files that no other of the same run has had.
//!
//! A lock protects only a file that is open, and the programs of a run may come one after another. So a recording
//! makes a link to its output in the run's directory, under a name that follows from that output. Only one can, and
//! the links tell `record` where to look.

use flightline_ring::persisted::{self, CLAIM_PREFIX};

use super::context::Context;
use super::path::TracePath;
use crate::engine::platform::text::PathBuffer;
use crate::engine::platform::{OsError, file};
use crate::engine::recording::persist;

/// The link that claims `output`, if the recording has to claim it.
fn link_for(context: &Context, output: &TracePath) -> Option<PathBuffer> {
    let settings = &context.settings;
    let is_needed = settings.output_is_shared && !output.is_null_device();
    let run = &settings.persist.as_ref().filter(|persist| persist.is_shared_run && is_needed)?.path;
    // Not the standard hasher, which programs from different compilers need not share.
    let mix = |hash: u128, &byte| (hash ^ u128::from(byte)).wrapping_mul(HASH_MULTIPLIER).rotate_left(29);
    let hash = output.full.bytes().iter().fold(0, mix);
    let mut link = PathBuffer::of(&run.base);
    link.push(&run.given);
    write!(link, "/{CLAIM_PREFIX}{hash:032x}");
    Some(link)
}

const HASH_MULTIPLIER: u128 = 0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835;

/// Claims the first of the names of [`TracePath::of`], from `attempt` on, that is free, and gives its attempt.
pub(super) fn first_free(context: &Context, attempt: u32) -> u32 {
    let is_free = |&attempt: &u32| {
        let output = TracePath::of(context, attempt, 0);
        let Some(link) = link_for(context, &output) else { return true };
        match file::link(&link, &output.full).map(|()| persist::set_link(persisted::OUTPUT, &output.full)) {
            Ok(()) => true,
            Err(OsError::EXISTS) => false,
            // The run is over, or out of reach. Its first program has most likely had the plain name.
            Err(_) => attempt != 0 || output.has_pid,
        }
    };
    (attempt..).find(is_free).unwrap_or(attempt)
}

/// Gives up a name that turned out to belong to a recording outside the run.
pub(super) fn release(context: &Context, attempt: u32) {
    link_for(context, &TracePath::of(context, attempt, 0)).inspect(file::remove);
}
