//! The CPU's counter, and the kernel's clocks.

use std::arch::asm;
use std::time::Duration;

use flightline_ring::Halves;

use super::file;
use super::text::Buffer;

/// The CPU's counter. The read is not ordered: a barrier would cost more than the few cycles that it corrects.
#[inline(always)]
pub(crate) fn counter() -> Halves {
    #[cfg(target_arch = "x86_64")]
    {
        let (low, high);
        // SAFETY: every x86-64 CPU has the instruction, and it writes only these two registers.
        unsafe { asm!("rdtsc", out("eax") low, out("edx") high, options(nomem, nostack, preserves_flags)) };
        Halves { low, high }
    }
    #[cfg(target_arch = "aarch64")]
    {
        let ticks;
        // SAFETY: Linux lets every process read this register, and reading it changes nothing.
        unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack, preserves_flags)) };
        Halves::new(ticks)
    }
}

/// Whether the CPU promises that its counter keeps one rate and never stops.
pub(crate) fn counter_is_invariant() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        #[allow(unused_unsafe, reason = "it is safe only in later versions of Rust")]
        // SAFETY: every x86-64 CPU has the instruction.
        let leaf = |leaf| unsafe { std::arch::x86_64::__cpuid(leaf) };
        leaf(0x8000_0000).eax >= 0x8000_0007 && leaf(0x8000_0007).edx & 1 << 8 != 0
    }
    #[cfg(target_arch = "aarch64")]
    true
}

/// Whether the kernel has found that the counters of the cores disagree, and struck them off its list.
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
    clock_ns(libc::CLOCK_MONOTONIC)
}

pub(crate) fn wall_ns() -> u64 {
    clock_ns(libc::CLOCK_REALTIME)
}

/// The time since `CLOCK_MONOTONIC` read `then`.
pub(crate) fn since(then: u64) -> Duration {
    Duration::from_nanos(monotonic_ns().saturating_sub(then))
}
