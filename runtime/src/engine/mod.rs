//! The engine that records, on Linux. `docs/architecture.md` has the map.
//!
//! Whatever a traced thread, the writer or a signal handler runs does not use the global allocator. Only `control`
//! and `settings` allocate, on behalf of `start`.

#![allow(clippy::result_large_err, reason = "a failure holds its path, and the writer cannot box it")]

mod catalog;
mod clock;
mod control;
mod counters;
mod current;
mod filter;
mod hot;
mod lifetime;
mod mailbox;
mod names;
mod persist;
mod probe;
mod registered;
mod ringless;
mod settings;
mod shared;
mod signals;
mod slow;
mod sys;
mod task;
mod thread;
mod trigger;
mod writer;

pub(crate) use control::{flush, set_filter, snapshot, start, stop};
pub(crate) use current::is_enabled;
pub(crate) use flightline_format::event::TaskOutcome as Outcome;
pub use hot::Call;
#[cfg(feature = "tracing")]
pub(crate) use hot::OwnCall;
pub(crate) use hot::{annotate, counter, mark};
pub use probe::Probe;
pub(crate) use registered::{FunctionId, SiteId};
pub(crate) use settings::is_snapshot_signal;
pub(crate) use slow::OpenFrame;
pub(crate) use sys::process::variable;

pub(crate) use crate::details::Details;

/// Whether anybody wants marks and frames.
#[inline(always)]
pub(crate) fn takes_marks() -> bool {
    cfg!(feature = "itt") || is_enabled()
}
