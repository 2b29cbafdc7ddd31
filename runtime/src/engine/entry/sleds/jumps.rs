//! Ending the calls that a panic, an exception or `longjmp` leaves, at the moment at which it does.
//!
//! The stack pointer at the next sled would show most of them to be over, but not when that sled is reached through code
//! without any, and it would not say when they ended. So the linker's `--wrap` puts these before the real functions.

use std::arch::global_asm;
use std::ffi::c_void;

use super::{abandon, end};
use crate::engine::platform::sleds::jumps::{target_of_longjmp, target_of_unwinder};
use crate::engine::recording::{self, losses::Lost};
use crate::engine::thread;

fn unwind_to(stack_pointer: usize) {
    thread::with_sled_calls(Lost::Nothing, stack_pointer, |recorder, calls| {
        calls.split_at(stack_pointer).1.iter().rev().for_each(|call| end(recorder, call));
    });
}

/// A personality routine is about to send the unwinder to a landing pad.
unsafe extern "C" fn before_landing(context: *mut c_void, _caller: usize) {
    if recording::is_enabled() {
        // SAFETY: it is the argument of `_Unwind_SetIP`.
        unwind_to(unsafe { target_of_unwinder(context) });
    }
}

/// For a personality routine in a shared library, if the standalone runtime is not in front of that one's unwinder.
extern "C" fn before_catch(_exception: *mut c_void, caller: usize) {
    if recording::is_enabled() {
        unwind_to(caller);
    }
}

/// These calls are abandoned, since coroutines are also switched with `longjmp`, and come back.
unsafe extern "C" fn before_longjmp(buffer: *const usize, _caller: usize) {
    if recording::is_enabled() {
        // SAFETY: it is the argument of a `longjmp`.
        let target = unsafe { target_of_longjmp(buffer) };
        thread::with_sled_calls(Lost::Nothing, target, |recorder, calls| {
            abandon(recorder, calls, calls.split_at(target).1);
        });
    }
}

// Each has a section of its own, so that a link without `--wrap` drops it, and its need for the real function. A
// library's copy of the runtime reaches the executable's through the exported name of each hook.
global_asm!(
    r#"
    .macro flightline_hook name, function
    .pushsection .text.\name, "ax", @progbits
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    jmp [rip + \function@GOTPCREL]
    .cfi_endproc
    .popsection
    .endm

    .macro flightline_wrap name, hook
    .pushsection .text.__wrap_\name, "ax", @progbits
    .globl __wrap_\name
    .type __wrap_\name, @function
__wrap_\name:
    .cfi_startproc
    .irp register, rdi, rsi, rax
    push \register
    .cfi_adjust_cfa_offset 8
    .endr
    lea rsi, [rsp + 32]
    call \hook@PLT
    .irp register, rax, rsi, rdi
    pop \register
    .cfi_adjust_cfa_offset -8
    .endr
    jmp [rip + __real_\name@GOTPCREL]
    .cfi_endproc
    .popsection
    .endm

    flightline_hook flightline_before_landing, {before_landing}
    flightline_hook flightline_before_catch, {before_catch}
    flightline_hook flightline_before_longjmp, {before_longjmp}

    // A C program has no such function.
    .weak __real___cxa_begin_catch
    flightline_wrap __cxa_begin_catch, flightline_before_catch
    flightline_wrap _Unwind_SetIP, flightline_before_landing
    flightline_wrap longjmp, flightline_before_longjmp
    flightline_wrap _longjmp, flightline_before_longjmp
    flightline_wrap siglongjmp, flightline_before_longjmp
    .if {is_glibc}
    flightline_wrap __longjmp_chk, flightline_before_longjmp
    .endif

    .purgem flightline_hook
    .purgem flightline_wrap
    "#,
    before_landing = sym before_landing,
    before_catch = sym before_catch,
    before_longjmp = sym before_longjmp,
    is_glibc = const cfg!(target_env = "gnu") as u8,
);
