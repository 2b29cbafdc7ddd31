//! The engine's atomics, and sleeping on one. The loom models put their own in the place of this file.

#[cfg(unix)]
pub(crate) use std::sync::atomic::AtomicI32;
pub(crate) use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
pub(crate) use std::thread::yield_now;

pub(super) use super::waiting::wake_one;
pub(crate) use super::waiting::{sleep, wait, wake_all};
