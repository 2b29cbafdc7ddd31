//! The system's clocks.

use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::SystemInformation::GetSystemTimePreciseAsFileTime;

const NS_PER_SECOND: u64 = 1_000_000_000;

/// Windows does not say.
pub(crate) fn kernel_distrusts_counter() -> bool {
    false
}

pub(crate) fn monotonic_ns() -> u64 {
    let (mut ticks, mut rate) = (0, 0);
    // SAFETY: each pointer is to an integer.
    unsafe { (QueryPerformanceCounter(&mut ticks), QueryPerformanceFrequency(&mut rate)) };
    let (ticks, rate) = (ticks as u64, (rate as u64).max(1));
    ticks / rate * NS_PER_SECOND + ticks % rate * NS_PER_SECOND / rate
}

pub(crate) fn wall_ns() -> u64 {
    let mut time = FILETIME::default();
    // SAFETY: the pointer is to a `FILETIME`.
    unsafe { GetSystemTimePreciseAsFileTime(&mut time) };
    unix_ns(time)
}

fn steps(time: FILETIME) -> u64 {
    u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime)
}

pub(super) fn duration_ns(time: FILETIME) -> u64 {
    steps(time).saturating_mul(100)
}

/// A date as the nanoseconds since 1970.
pub(super) fn unix_ns(time: FILETIME) -> u64 {
    const FROM_1601_TO_1970: u64 = 116_444_736_000_000_000;
    steps(time).saturating_sub(FROM_1601_TO_1970).saturating_mul(100)
}
