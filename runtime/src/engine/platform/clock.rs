//! The CPU's counter, and the kernel's clocks.

use std::arch::asm;
use std::time::Duration;

use flightline_ring::Halves;

pub(crate) use super::time::{kernel_distrusts_counter, monotonic_ns, wall_ns};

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
        // SAFETY: Linux and macOS let every process read this register, and reading it changes nothing.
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

/// The time since [`monotonic_ns`] gave `then`.
pub(crate) fn since(then: u64) -> Duration {
    Duration::from_nanos(monotonic_ns().saturating_sub(then))
}
