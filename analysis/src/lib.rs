//! Reads XRay and Flightline traces: records become calls, and calls become reports, indexes and exports.
//!
//! This is an internal crate of [Flightline](https://docs.rs/flightline): the `flightline` command is stable,
//! this API is not. It knows no terminals and no HTTP.
//!
//! [`Trace::open`] reads each file once, to find its threads, names and damage. [`walk`] then pairs the entries
//! and exits of a thread and feeds a [`walk::Visitor`]. Both stream, so memory follows the number of functions,
//! threads and blocks, not of events. Times are nanoseconds from the trace's start unless they are called ticks.

#![forbid(unsafe_code)]

mod cores;
mod error;
pub mod export;
pub mod inlining;
mod names;
pub mod report;
mod selection;
mod signature;
pub mod symbols;
#[cfg(test)]
pub(crate) mod testing;
pub mod text;
mod time;
pub mod timeline;
pub mod trace;
pub mod walk;

pub use error::{Error, Problem, Warning};
pub use names::{Function, FunctionId, NameError, Site, SiteId, Symbol, match_names};
pub use selection::{Selection, Window};
pub use trace::{Thread, ThreadId, Trace};

/// Is told how many bytes of how many are done, from any thread. `&|_, _| {}` ignores it.
pub type Progress<'a> = &'a (dyn Fn(u64, u64) + Sync);
