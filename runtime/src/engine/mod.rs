//! The engine that records. Each folder is a layer that uses only those before it: `platform`, `recording`,
//! `registry`, `thread`, `policy`, `entry`, `writer`, `lifecycle`. `docs/architecture.md` has the map.
//!
//! Whatever a traced thread, the writer or a signal handler runs does not use the global allocator. Only `start`,
//! `set_filter` and what they call allocate. A traced future's waker takes its memory from `malloc`.

#![allow(clippy::result_large_err, reason = "a failure holds its path, and the writer cannot box it")]

mod entry;
mod lifecycle;
#[cfg(all(test, loom_engine))]
#[path = "../../models/mod.rs"]
mod models;
mod platform;
mod policy;
mod recording;
mod registry;
mod thread;
mod writer;

pub(crate) use entry::allocations::{allocated, counts_allocations, freed};
pub(crate) use entry::frame::OpenFrame;
pub use entry::hot::Call;
#[cfg(feature = "tracing")]
pub(crate) use entry::hot::OwnCall;
pub(crate) use entry::hot::{
    INLINE_ARGUMENTS, annotate, counter, enter_poll, enter_with, mark, try_enter_inline,
};
pub(crate) use entry::links::{begin_flow, follow, unfollow};
pub(crate) use entry::registered::{FunctionId, SiteId};
pub(crate) use entry::task::{begin_future, end_future};
pub(crate) use entry::waker::{Loan, is_relay, task_of};
#[cfg(flightline_sleds)]
pub use lifecycle::choices as sleds;
pub(crate) use lifecycle::control::{flush, set_filter, snapshot, start, stop};
pub(crate) use platform::process::variable;
#[cfg(flightline_sleds)]
pub use platform::sleds::opaque::keep;
pub(crate) use recording::is_enabled;
pub(crate) use recording::settings::is_snapshot_signal;
pub use registry::Probe;

/// Whether anybody wants marks and frames.
#[inline(always)]
pub(crate) fn takes_marks() -> bool {
    cfg!(has_itt) || is_enabled()
}
