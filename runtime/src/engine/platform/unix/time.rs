//! The kernel's clocks.

use std::time::Duration;

use super::text::Buffer;
use super::{file, particular};

/// Whether the kernel has found that the counters of the cores disagree, and struck them off its list. Only Linux says.
pub(crate) fn kernel_distrusts_counter() -> bool {
    let path = Buffer::<80>::of("/sys/devices/system/clocksource/clocksource0/available_clocksource");
    let mut room = [0; 256];
    let sources = file::read_start(&path, &mut room);
    // The whole word: Hyper-V's `hyperv_clocksource_tsc_page` is there for machines whose counter is not to be trusted.
    let has_counter = sources.split(u8::is_ascii_whitespace).any(|source| source == b"tsc");
    cfg!(target_arch = "x86_64") && !sources.is_empty() && !has_counter
}

pub(super) fn timespec(duration: Duration) -> libc::timespec {
    libc::timespec { tv_sec: duration.as_secs() as _, tv_nsec: duration.subsec_nanos().into() }
}

/// The nanoseconds on `clock`, or 0 if it is that of a thread that has ended.
pub(super) fn clock_ns(clock: libc::clockid_t) -> u64 {
    let mut time = timespec(Duration::ZERO);
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64)
}

pub(crate) fn monotonic_ns() -> u64 {
    clock_ns(particular::MONOTONIC_CLOCK)
}

pub(crate) fn wall_ns() -> u64 {
    clock_ns(libc::CLOCK_REALTIME)
}
