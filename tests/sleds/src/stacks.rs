//! The ways in which a call can end.

use std::hint::black_box;
use std::{mem, panic, ptr};

use crate::go_on;

#[inline(never)]
pub(crate) fn leaf() {
    go_on();
}

#[inline(never)]
fn generic<T>(value: T) {
    black_box(value);
    leaf();
    go_on();
}

#[inline(never)]
pub(crate) fn nested() {
    generic(1u8);
    generic("text");
    let (first, second): (&dyn Fn(), &dyn Fn()) = (&|| generic(2u8), &|| leaf());
    black_box(first)();
    black_box(second)();
    go_on();
}

#[inline(never)]
fn jumps_to(callee: fn()) {
    callee();
}

#[inline(never)]
pub(crate) fn tail() {
    jumps_to(black_box(leaf));
    leaf();
    go_on();
}

struct Cleanup;

impl Drop for Cleanup {
    #[inline(always)]
    fn drop(&mut self) {
        unrecorded(leaf);
    }
}

/// The tests filter it out. Its frame puts `callee` lower on the stack than the calls that were left before it.
#[inline(never)]
fn unrecorded(callee: fn()) {
    black_box([0u8; 4096].as_ptr());
    black_box(callee)();
    go_on();
}

#[inline(never)]
fn throws() {
    panic::resume_unwind(Box::new(()));
}

#[inline(never)]
fn without_cleanup() {
    throws();
    go_on();
}

#[inline(never)]
fn with_cleanup() {
    let _cleanup = Cleanup;
    without_cleanup();
}

#[inline(never)]
pub(crate) fn panics() {
    for _ in 0..2 {
        assert!(panic::catch_unwind(with_cleanup).is_err());
        unrecorded(leaf);
    }
    go_on();
}

#[inline(never)]
extern "C" fn handler(_signal: i32) {
    leaf();
    go_on();
}

#[inline(never)]
fn interrupted() {
    // SAFETY: no arguments are pointers.
    unsafe { libc::raise(libc::SIGUSR1) };
    leaf();
    go_on();
}

/// Installs `handler` for `signal`, on the alternate stack if there is one.
pub(crate) fn install(signal: i32, handler: extern "C" fn(i32)) {
    // SAFETY: zeros are an action, and the handler has the signature that these flags ask for.
    unsafe {
        let (sa_sigaction, sa_flags) = (handler as usize, libc::SA_ONSTACK | libc::SA_RESTART);
        libc::sigaction(
            signal,
            &libc::sigaction { sa_sigaction, sa_flags, ..mem::zeroed() },
            ptr::null_mut(),
        );
    }
}

/// A signal without an alternate stack, with one below the interrupted calls, and with one above them.
#[inline(never)]
pub(crate) fn handlers() {
    const SIZE: usize = 256 << 10;
    install(libc::SIGUSR1, handler);
    let (mut below, mut above) = (vec![0u8; SIZE], [0u8; SIZE]);
    for (stack, ss_flags) in
        [(ptr::null_mut(), libc::SS_DISABLE), (below.as_mut_ptr(), 0), (above.as_mut_ptr(), 0)]
    {
        // SAFETY: no signal comes once these stacks are gone.
        unsafe {
            libc::sigaltstack(
                &libc::stack_t { ss_sp: stack.cast(), ss_flags, ss_size: SIZE },
                ptr::null_mut(),
            )
        };
        interrupted();
    }
    black_box((&mut below, &mut above));
}

#[inline(never)]
extern "C" fn needs_stack(_signal: i32) {
    black_box(&mut [0u8; 2048]);
    leaf();
    go_on();
}

/// The first event of a recording comes from a handler that takes half of what Rust's own alternate stack leaves it.
pub(crate) fn small_stack() {
    install(libc::SIGUSR1, needs_stack);
    flightline::start(flightline::Config::from_env().unwrap().output("t.xray")).unwrap();
    // SAFETY: no arguments are pointers.
    unsafe { libc::raise(libc::SIGUSR1) };
}

#[inline(never)]
extern "C" fn on_other_stack() {
    leaf();
    go_on();
}

#[inline(never)]
fn resume(stack: &mut [u8]) {
    // SAFETY: both contexts outlive the switch, and the function comes back through `uc_link`.
    unsafe {
        let (mut back, mut there): (libc::ucontext_t, libc::ucontext_t) = (mem::zeroed(), mem::zeroed());
        libc::getcontext(&mut there);
        there.uc_stack =
            libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: stack.len() };
        there.uc_link = &mut back;
        libc::makecontext(&mut there, on_other_stack, 0);
        libc::swapcontext(&mut back, &there);
    }
    leaf();
    go_on();
}

/// A thread runs a function on a stack below its own, and on one above.
pub(crate) fn coroutine() {
    let (mut below, mut above) = (vec![0; 100 << 10], [0; 100 << 10]);
    std::thread::scope(|scope| {
        let work = || [&mut below[..], &mut above[..]].map(resume);
        std::thread::Builder::new().name("resumer".into()).spawn_scoped(scope, work).unwrap();
    });
}

#[inline(never)]
pub(crate) fn deep(levels: u64) {
    if levels > 1 {
        deep(black_box(levels - 1));
    }
    go_on();
}
