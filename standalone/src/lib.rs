//! Flightline's runtime as a static library, for programs that have sleds and do not depend on the crate.
//!
//! This is an internal crate of [Flightline](https://docs.rs/flightline). The command's build script compiles it with
//! `--cfg flightline_sleds --cfg flightline_standalone`, and the command carries the result.

#[cfg(flightline_standalone)]
mod events;
#[cfg(flightline_standalone)]
mod landing;
#[cfg(flightline_standalone)]
mod names;
#[cfg(flightline_standalone)]
mod text;
#[cfg(flightline_standalone)]
mod xray;

/// The folder of this package, for that build script.
#[cfg(not(flightline_standalone))]
pub const SOURCE: &str = env!("CARGO_MANIFEST_DIR");
