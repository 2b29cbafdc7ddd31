//! Stand-ins for generic functions of `std`. In an unoptimised crate those would be calls with sleds, and so in the trace.

use std::arch::asm;

use crate::engine::platform::sync::AtomicU32;

/// A relaxed load.
#[inline(always)]
pub(crate) fn load(word: &AtomicU32) -> u32 {
    let value;
    // SAFETY: the word is aligned, so this is the instruction of an atomic load.
    unsafe {
        asm!("mov {:e}, [{}]", lateout(reg) value, in(reg) word, options(readonly, nostack, preserves_flags))
    };
    value
}

/// Makes the compiler keep `item`, and the place of this among the calls around it.
#[inline(always)]
pub fn keep(item: &'static ()) {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", in(reg) item, options(nostack, preserves_flags)) };
}
