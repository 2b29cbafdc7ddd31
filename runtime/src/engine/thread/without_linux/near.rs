//! There is no shorter way to a thread's producer.

use flightline_ring::Producer;

use super::host::RingHost;

/// # Safety
///
/// As on x86-64 Linux.
pub(crate) unsafe fn open() {}

#[inline(always)]
pub(crate) fn with_producer<T>(
    _: impl FnOnce(&mut Producer<'static, RingHost>, usize) -> Option<T>,
) -> Option<T> {
    None
}
