//! A timer's handler that jumps out of whatever it interrupts, as C programs do for a timeout.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use flightline::Config;

use crate::{argument, leaf, number, numbered, set_timer, sleep_ms, spawn};

crate::scenarios![jumps, jumps_often];

unsafe extern "C" {
    fn __sigsetjmp(place: *mut c_void, saves_mask: i32) -> i32;
    fn siglongjmp(place: *mut c_void, value: i32) -> !;
}

thread_local!(static PLACE: UnsafeCell<[u128; 64]> = const { UnsafeCell::new([0; 64]) });

extern "C" fn jump(_: i32) {
    set_timer(0, jump);
    // SAFETY: `until_timeout` has filled the place, and is still running.
    unsafe { siglongjmp(PLACE.with(UnsafeCell::get).cast(), 1) }
}

#[inline(never)]
fn until_timeout() {
    // SAFETY: the place is large enough, and no variable is used after the second return.
    if unsafe { __sigsetjmp(PLACE.with(UnsafeCell::get).cast(), 1) } == 0 {
        set_timer(300, jump);
        loop {
            leaf(0);
        }
    }
}

#[inline(never)]
fn down_the_stack<const BYTES: usize>(work: &dyn Fn()) {
    let room = black_box([0u8; BYTES]);
    work();
    black_box(&room);
}

/// Jumps so many times, and makes 100 numbered calls after each: in a new recording or further down, if asked.
fn jumps() {
    leaf(0);
    for round in 0..number(0) {
        // The first call after the jump comes from higher up than the interrupted one, or from about as deep.
        if round % 2 == 0 {
            down_the_stack::<4096>(&until_timeout);
        } else {
            until_timeout();
            leaf(0);
        }
        let calls = || (100 * round..100 * (round + 1)).for_each(numbered);
        match argument(1).as_str() {
            "restart" => {
                flightline::stop().unwrap();
                flightline::start(Config::from_env().unwrap().output(format!("r{round}.xray"))).unwrap();
                calls();
            }
            "deeper" => down_the_stack::<{ 64 << 10 }>(&calls),
            _ => calls(),
        }
    }
}

/// For some seconds, jumps so often that a jump meets the repair after the last. Another thread may stop and start.
fn jumps_often() {
    static IS_ARMED: AtomicBool = AtomicBool::new(false);
    extern "C" fn jump_if_armed(_: i32) {
        if IS_ARMED.swap(false, SeqCst) {
            // SAFETY: `round` has filled the place, and is still running.
            unsafe { siglongjmp(PLACE.with(UnsafeCell::get).cast(), 1) }
        }
    }
    #[inline(never)]
    fn round() {
        // SAFETY: as in `until_timeout`.
        if unsafe { __sigsetjmp(PLACE.with(UnsafeCell::get).cast(), 1) } == 0 {
            IS_ARMED.store(true, SeqCst);
            loop {
                leaf(0);
            }
        }
    }
    if argument(1) == "restart" {
        spawn("restarter", || {
            // SAFETY: the pointer is to a set, and the null one is optional.
            unsafe {
                let mut all = std::mem::zeroed();
                libc::sigfillset(&mut all);
                libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
            }
            loop {
                sleep_ms(4);
                _ = (flightline::stop(), flightline::start(Config::from_env().unwrap()));
            }
        });
    }
    sleep_ms(50);
    set_timer(100, jump_if_armed);
    let began = Instant::now();
    while began.elapsed().as_secs() < number(0) {
        let _outer = flightline::span!("outer");
        (0..32).for_each(|_| round());
    }
    set_timer(0, jump_if_armed);
}
