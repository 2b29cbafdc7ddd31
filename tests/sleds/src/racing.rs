//! Threads compute under a rain of signals, while their functions are patched and unpatched at random.

use std::hint::black_box;
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use flightline::{Config, OnFull};

const THREADS: u64 = 3;
const RECORDINGS: u64 = 4;
const CHANGES: u64 = 150;
const NAMES: [&str; 6] = ["level1", "level2", "level3", "level4", "handler", "in_handler"];

static IS_OVER: AtomicBool = AtomicBool::new(false);
static WRONG_RESULTS: AtomicU64 = AtomicU64::new(0);
static SIGNALS: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
fn mix(number: u64) -> u64 {
    number.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407).rotate_left(29)
}

#[inline(never)]
fn level4(number: u64, scale: f64) -> u64 {
    let number = (0..number % 512).fold(number, |number, _| mix(number));
    if number % 1024 == 0 {
        std::panic::resume_unwind(Box::new(()));
    }
    number ^ scale.to_bits()
}

#[inline(never)]
fn level3(number: u64, scale: f64) -> u64 {
    level4(mix(number), scale * 1.5).wrapping_add(level4(number, scale))
}

#[inline(never)]
fn level2(number: u64) -> u64 {
    mix(level3(number, number as f64))
}

#[inline(never)]
fn level1(number: u64) -> u64 {
    std::panic::catch_unwind(|| level2(number)).unwrap_or(0) ^ 1
}

#[inline(never)]
fn in_handler(number: f64) -> f64 {
    black_box(number).sqrt()
}

#[inline(never)]
extern "C" fn handler(_signal: i32) {
    WRONG_RESULTS.fetch_add((in_handler(black_box(16.0)) != 4.0).into(), Relaxed);
    SIGNALS.fetch_add(1, Relaxed);
}

pub(crate) fn run(seed: u64) {
    let inputs = || (0..1000).map(mix);
    let expected: &[u64] = inputs().map(level1).collect::<Vec<_>>().leak();
    crate::stacks::install(libc::SIGUSR1, handler);
    let work = move || {
        for (input, &expected) in inputs().zip(expected).cycle().take_while(|_| !IS_OVER.load(Relaxed)) {
            WRONG_RESULTS.fetch_add((level1(input) != expected).into(), Relaxed);
        }
    };
    let threads: Vec<_> = (0..THREADS).map(|_| std::thread::spawn(work)).collect();
    let mut state = seed;
    let mut random = move |limit: u64| {
        state = mix(state);
        (state >> 8) % limit
    };
    for recording in 0..RECORDINGS {
        let config = Config::new().output(format!("{recording}.xray")).on_full(OnFull::Wait).quiet(true);
        // The budget patches too, in every other one.
        let config = config.filter(&NAMES.map(|name| format!("scenes::racing::{name}")).join(","));
        flightline::start(if recording % 2 == 0 { config.no_budget() } else { config }).unwrap();
        for _ in 0..CHANGES {
            let chosen =
                NAMES.iter().filter(|_| random(2) == 0).map(|name| format!(",scenes::racing::{name}"));
            flightline::set_filter(&format!("scenes::racing::level1{}", chosen.collect::<String>())).unwrap();
            for thread in &threads {
                // SAFETY: the thread has not been joined.
                unsafe { libc::pthread_kill(thread.as_pthread_t(), libc::SIGUSR1) };
                std::thread::sleep(Duration::from_micros(random(400)));
            }
        }
        flightline::stop().unwrap();
    }
    IS_OVER.store(true, Relaxed);
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    println!("wrong={} signals={}", WRONG_RESULTS.load(Relaxed), SIGNALS.load(Relaxed));
}
