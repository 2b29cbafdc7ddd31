//! Function-call tracing that is cheap enough to leave on.
//!
//! ```
//! use flightline::{mark, traced};
//!
//! #[traced]
//! fn render() { /* ... */ }
//!
//! for _ in 0..60 {
//!     render();
//!     mark("frame");
//! }
//! ```
//!
//! Run the program with `FLIGHTLINE=1` and it writes `<program>.<pid>.xray`, an LLVM XRay trace that the
//! `flightline` command (package `flightline-cli`) and `llvm-xray` read. `FLIGHTLINE=flight` keeps the recent
//! past in memory instead, and writes it on a crash, a signal, a slow call or [`snapshot`]. There is nothing
//! to initialise. [`Config`] lists the other variables, and [`start`] puts recording under the program's
//! control.
//!
//! Recording works on Linux and macOS, on x86-64 and AArch64, and on Windows on x86-64. Elsewhere the same API
//! compiles and records nothing.
//!
//! # Features
//!
//! - `off` compiles everything away. It silences the whole build, so only a final binary sets it.
//! - `tracing` adds `layer()`, which records the spans and events of the `tracing` crate.
//! - `itt` mirrors marks, frames and calls to Intel's ITT API, for VTune.

#![cfg_attr(
    not(linux_features),
    allow(dead_code, reason = "some settings and values are only for Linux's engine")
)]

mod allocator;
mod config;
mod control;
mod details;
#[cfg_attr(not(has_engine), path = "inert.rs")]
mod engine;
mod error;
mod events;
mod expansion;
mod flow;
mod function;
mod integrations;
mod value;

pub use allocator::Allocator;
pub use config::{Clock, Config, Mode, OnFull};
pub use control::{Summary, flush, is_enabled, set_filter, snapshot, start, stop};
pub use engine::Call;
pub use error::{Error, Result};
pub use events::{Frame, annotate, counter, frame, mark};
pub use flightline_macros::traced;
pub use flow::{Flow, Following, flow};
pub use function::{Function, Site};
#[cfg(feature = "tracing")]
pub use integrations::layer::layer;
pub use value::{Number, Recordable};

/// What generated code calls. Not part of the API.
#[doc(hidden)]
pub mod __private {
    #[cfg(flightline_standalone)]
    pub use crate::config::xray::program as xray;
    #[cfg(all(flightline_sleds, not(feature = "off")))]
    pub use crate::engine::sleds;
    pub use crate::expansion::*;
}
