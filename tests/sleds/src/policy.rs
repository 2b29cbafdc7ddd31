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
fn spin(calls: u32) {
    (0..black_box(calls)).for_each(|_| hot_leaf());
    go_on();
}

/// Repeats `work` until the hot leaf has no sled on, or for long enough to show that it never will.
fn until_unpatched(work: impl Fn()) {
    let (began, is_on) = (Instant::now(), || is_patched(code_of(hot_leaf as *const () as usize)));
    while is_on() && began.elapsed() < Duration::from_secs(30) {
        work();
    }
    println!("patched={}", u8::from(is_on()));
}

/// No thread makes enough calls to be checked by itself.
pub(crate) fn short_threads() {
    until_unpatched(|| std::thread::spawn(|| spin(500)).join().unwrap());
}

pub(crate) fn spinning() {
    until_unpatched(|| spin(100_000));
}

/// Many more threads than cores turn hot at the same moment.
pub(crate) fn crowd() {
    const THREADS: usize = 32;
    let start = std::sync::Barrier::new(THREADS);
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                spin(1);
                start.wait();
                spin(2_000_000);
            });
        }
    });
}

/// The outermost call, which was recorded, ends only once the function has no sled on.
#[inline(never)]
fn recursive(depth: u32, give_up_at: Option<Instant>) {
    if let Some(time) = give_up_at {
        let is_on = || has_exit_on(recursive as *const () as usize);
        while is_on() && Instant::now() < time {
            recursive(black_box(depth), None);
        }
        println!("patched={}", u8::from(is_on()));
    } else if depth > 0 {
        recursive(black_box(depth - 1), None);
        recursive(black_box(depth - 1), None);
    }
    go_on();
}

/// Whether the first exit sled of a function is on. Its call goes where that of `hot_leaf`'s does.
#[inline(always)]
fn has_exit_on(function: usize) -> bool {
    let target = |at: usize| {
        // SAFETY: code is readable, and more of it follows.
        let [first, a, b, c, d, last] = unsafe { (at as *const [u8; 6]).read_volatile() };
        let is_sled = matches!(first, 0xc3 | 0xe8) && last == 0xc3;
        is_sled
            .then(|| (first == 0xe8, (at + 5).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]) as isize)))
    };
    let (_, trampoline) = (hot_leaf as *const () as usize..).find_map(target).unwrap();
    (function..).filter_map(target).find(|&(_, found)| found == trampoline).unwrap().0
}

#[inline(never)]
pub(crate) fn recursion() {
    recursive(14, Some(Instant::now() + Duration::from_secs(30)));
    leaf();
    go_on();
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
