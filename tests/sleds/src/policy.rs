//! Filters, the budget and triggers.

use std::hint::black_box;
use std::time::{Duration, Instant};

use flightline::traced;

use crate::go_on;
use crate::stacks::leaf;

/// The first bytes of a small function, which hold all of its sleds.
#[inline(always)]
pub(crate) fn code_of(function: usize) -> [u8; 96] {
    // SAFETY: code is readable, and more of it follows.
    unsafe { (function as *const [u8; 96]).read_volatile() }
}

/// Whether any sled in `code` is on, by its bytes.
#[inline(always)]
pub(crate) fn is_patched(code: [u8; 96]) -> bool {
    let exit = code.iter().position(|&byte| byte == 0xc3).unwrap();
    code[5] != 0x84 || code[exit - 5] == 0xe8 && code[exit + 5] != 0xc3
}

#[inline(never)]
fn filters_itself_out() {
    flightline::set_filter("scenes::*,-*::filters_itself_out").unwrap();
    // The writer has every chance to unpatch the exit.
    for _ in 0..3 {
        std::thread::sleep(Duration::from_millis(2));
        flightline::flush().unwrap();
    }
    leaf();
    go_on();
}

#[inline(never)]
pub(crate) fn filter_while_open() {
    filters_itself_out();
    filters_itself_out();
    flightline::set_filter("scenes::*,-*::leaf").unwrap();
    leaf();
    flightline::set_filter("scenes::*").unwrap();
    leaf();
    go_on();
}

#[inline(never)]
fn hot_leaf() {
    go_on();
}

#[traced]
#[inline(never)]
fn hot_attributed() {
    go_on();
}

#[inline(never)]
fn outer() {
    for _ in 0..50 {
        hot_attributed();
    }
    for _ in 0..black_box(50_000) {
        hot_leaf();
    }
    go_on();
}

/// Runs until its hot leaf has no sled on, or for long enough to show that it never will.
pub(crate) fn hot() {
    let (began, mut rounds) = (Instant::now(), 0);
    let patience = Duration::from_secs(if std::env::var_os("FLIGHTLINE_BUDGET").is_some() { 0 } else { 60 });
    let is_on = || is_patched(code_of(hot_leaf as *const () as usize));
    assert!(is_on());
    while rounds < 20 || is_on() && began.elapsed() < patience {
        outer();
        rounds += 1;
    }
    println!("rounds={rounds} patched={}", u8::from(is_on()));
}

#[inline(never)]
fn step(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
    leaf();
    go_on();
}

#[inline(never)]
pub(crate) fn slow_call() {
    [0, 300, 0].into_iter().for_each(|milliseconds| step(black_box(milliseconds)));
    go_on();
}
