//! LLVM XRay's trace formats and Flightline's typed events, as `docs/format.md` specifies them.
//!
//! This is an internal crate of [Flightline](https://docs.rs/flightline): the file format is stable, this API
//! is not. It knows no threads, clocks or statistics, and it never allocates, so that the runtime can encode
//! inside an allocator or after a crash.

#![forbid(unsafe_code)]

pub mod block;
mod bytes;
pub mod control;
mod error;
pub mod event;
mod field;
pub mod filter;
mod glob;
mod header;
pub mod map;
pub mod names;
pub mod path;
mod record;
pub mod setting;
pub mod signal;
pub mod sled;

pub use bytes::Sink;
pub use error::DecodeError;
pub use event::Event;
pub use field::{Ids, Text, Value};
pub use glob::glob_matches;
pub use header::{Header, Mode};
pub use record::{CallKind, FunctionRecord, Record};
