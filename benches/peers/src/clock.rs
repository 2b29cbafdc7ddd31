//! The CPU's counter, which is both the floor's cost and the harness's clock.

use std::arch::asm;
use std::time::Instant;

/// Reads the counter, without waiting for earlier instructions.
#[inline(always)]
pub(crate) fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    {
        let (low, high): (u64, u64);
        // SAFETY: `rdtsc` writes these two registers and nothing else.
        unsafe { asm!("rdtsc", out("rax") low, out("rdx") high, options(nomem, nostack, preserves_flags)) };
        high << 32 | low
    }
    #[cfg(target_arch = "aarch64")]
    {
        let ticks;
        // SAFETY: Linux lets user code read the virtual counter, and only the output register changes.
        unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack, preserves_flags)) };
        ticks
    }
}

/// The result of `measure`, and the nanoseconds that a tick lasted meanwhile.
pub(crate) fn with_ns_per_tick<T>(measure: impl FnOnce() -> T) -> (T, f64) {
    let (start, start_ticks) = (Instant::now(), ticks());
    let result = measure();
    (result, start.elapsed().as_nanos() as f64 / (ticks() - start_ticks) as f64)
}
