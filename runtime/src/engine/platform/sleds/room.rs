//! Stack for the rare work that needs some kilobytes of it.
//!
//! A signal handler has sleds though it was not written to be traced. Rust gives it 8 KiB of stack, as do many C
//! programs, and the kernel takes up to half of that.

use std::arch::asm;

use crate::engine::platform::memory::Mapping;
use crate::engine::platform::{signal, stack};

const SIZE: usize = 64 << 10;

/// Runs `work`, on a new stack if this thread is on its handlers'.
pub(crate) fn with_room<T>(work: impl FnOnce() -> T) -> Option<T> {
    /// Not inlined, so that the frame of `work` is not also a part of ours.
    #[inline(never)]
    extern "C" fn run(work: &mut &mut dyn FnMut()) {
        work();
    }

    let (mut work, mut result) = (Some(work), None);
    let mut work: &mut dyn FnMut() = &mut || result = work.take().map(|work| work());
    if !stack::is_on_alternate_stack() {
        run(&mut work);
        return result;
    }
    let room = Mapping::anonymous(SIZE).ok()?;
    // The kernel would take the handlers' stack for free, and put the next one's frame over this one's.
    signal::with_all_blocked(|| {
        // SAFETY: the end of the mapping is an aligned stack that nothing else uses. `run` keeps r12, and cannot unwind.
        unsafe {
            asm!("xchg rsp, r12", "call {}", "mov rsp, r12", in(reg) run as extern "C" fn(_),
                inout("r12") room.start().add(SIZE) => _, in("rdi") &raw mut work, clobber_abi("C"));
        }
    });
    result
}
