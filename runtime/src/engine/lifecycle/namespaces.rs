//! Giving way to a program that enters a namespace, which it can do only without our threads.
//!
//! With sleds, even the few lines between `fork` and `exec` start a recording. The linker's `--wrap` sends the two calls here.

use std::arch::global_asm;
use std::time::Duration;

use super::{control, launch, remote};
use crate::engine::platform::sleds::namespaces::{has_setns_met_threads, has_unshare_met_threads};
use crate::engine::platform::stderr::say;
use crate::engine::platform::{KeepErrno, fork, sync};

/// The kernel counts a thread for a moment after it has been joined.
const RETRIES: usize = 100;
const PAUSE: Duration = Duration::from_micros(200);

/// libc's function. `unshare` ignores the second argument.
type Real = extern "C" fn(i32, i32) -> i32;

extern "C" fn unshare(flags: i32, _: i32, real: Real) -> i32 {
    call_alone("unshare", || real(flags, 0), || has_unshare_met_threads(flags))
}

extern "C" fn setns(descriptor: i32, kinds: i32, real: Real) -> i32 {
    call_alone("setns", || real(descriptor, kinds), || has_setns_met_threads(kinds))
}

fn call_alone(name: &str, call: impl Fn() -> i32, has_met_threads: impl Fn() -> bool) -> i32 {
    let mut result = call();
    if result != 0 && has_met_threads() && stop_for(name) {
        for _ in 0..RETRIES {
            sync::sleep(PAUSE);
            result = call();
            if result == 0 || !has_met_threads() {
                break;
            }
        }
    }
    result
}

/// Says whether there were threads of ours to stop.
fn stop_for(call: &str) -> bool {
    let _errno = KeepErrno::new();
    let has_threads = fork::owns_statics() && (launch::has_threads() || remote::has_threads());
    if has_threads {
        say(format_args!(
            "the program has called {call}, which needs a process with one thread; recording is off from here"
        ));
        remote::dismiss();
        // The writer reports its own failure.
        let _ = control::stop();
    }
    has_threads
}

// Each has a section of its own, so that a link without `--wrap` drops it.
global_asm!(
    r#"
    .macro flightline_wrap_alone name, function
    .pushsection .text.__wrap_\name, "ax", @progbits
    .globl __wrap_\name
    .type __wrap_\name, @function
__wrap_\name:
    .cfi_startproc
    mov rdx, [rip + __real_\name@GOTPCREL]
    jmp [rip + \function@GOTPCREL]
    .cfi_endproc
    .popsection
    .endm

    flightline_wrap_alone unshare, {unshare}
    flightline_wrap_alone setns, {setns}
    .purgem flightline_wrap_alone
    "#,
    unshare = sym unshare,
    setns = sym setns,
);
