//! Only Linux has persisted rings.

use std::sync::atomic::AtomicU64;

use flightline_format::Event;
use flightline_ring::Ring;

use super::outcome::Failure;
use super::settings::Persist;
use crate::engine::platform::memory::Pages;
use crate::engine::platform::text::Buffer;

pub(crate) fn create(_parent: &Persist, _pid: u32, _recording: u64) -> Result<(), Failure> {
    Ok(())
}

pub(crate) fn is_on() -> bool {
    false
}

pub(crate) fn ring_memory(_id: u32, _words: usize) -> Option<Pages<AtomicU64>> {
    None
}

/// # Safety
///
/// As on Linux.
pub(crate) unsafe fn shrink_ring(_words: &mut Pages<AtomicU64>, ring: &mut Ring<'_>) -> usize {
    ring.used_bytes()
}

pub(crate) fn remove_ring(_id: u32) {}
pub(crate) fn append(_event: &Event<'_>) {}
pub(crate) fn append_number(_name: &str, _number: u64) {}
pub(crate) fn mark_partial() {}
pub(crate) fn set_link<const N: usize>(_link: &str, _target: &Buffer<N>) {}
pub(crate) fn close() {}
pub(crate) fn remove() {}
