//! Reads XRay and Flightline traces: records become calls, and calls become reports, indexes and exports.
//!
//! This is an internal crate of [Flightline](https://docs.rs/flightline): the `flightline` command is stable,
//! this API is not. It knows no terminals and no HTTP.
//!
//! The modules are layers, and each uses only those before it: `util`, `trace`, [`symbols`], [`walk`], [`model`],
//! [`inlining`], [`report`], [`export`], [`timeline`]. Files are streamed, so memory follows the number of functions,
//! threads and blocks, not of events. Times are nanoseconds from the trace's start unless they are called ticks.

#![forbid(unsafe_code)]
// With a wildcard arm, a new kind of record would be ignored without anyone deciding so.
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

pub mod export;
pub mod inlining;
pub mod model;
pub mod report;
pub mod symbols;
#[cfg(test)]
pub(crate) mod testing;
pub mod timeline;
mod trace;
mod util;
pub mod walk;

pub use trace::*;
pub use util::{Progress, histogram, name, system, text, value};
