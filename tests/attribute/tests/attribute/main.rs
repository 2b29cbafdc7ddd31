//! The attribute and the integrations, tried on programs that are built and run as a user's would be.

#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod build;
mod recording;

mod arguments;
mod builds;
mod calls;
mod futures;
mod itt;
mod layer;
mod other_macros;
mod unchanged;
