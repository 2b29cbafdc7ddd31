//! A thread stands still just past an entry sled while its function is filtered out, and goes on as that is let in again.

use std::hint::black_box;
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use flightline::{Config, OnFull};

const ROUNDS: u64 = 100;
const FILTER: &str = "scenes::straggler::leaf";

static IS_OVER: AtomicBool = AtomicBool::new(false);
static IS_HELD: AtomicBool = AtomicBool::new(false);
static MAY_GO: AtomicBool = AtomicBool::new(false);
static CALLS: AtomicU64 = AtomicU64::new(0);

#[inline(never)]
fn leaf() {
    black_box(());
}

/// Stands for a preemption, which ends a little after the filter has begun to change.
extern "C" fn hold(_signal: i32) {
    IS_HELD.store(true, SeqCst);
    while !MAY_GO.swap(false, SeqCst) {}
    let began = Instant::now();
    while began.elapsed() < Duration::from_micros(50) {}
}

pub(crate) fn run() {
    crate::stacks::install(libc::SIGUSR1, hold);
    let config = Config::new().output("t.xray").on_full(OnFull::Wait).no_budget().filter(FILTER);
    flightline::start(config).unwrap();
    let thread = std::thread::spawn(|| {
        while !IS_OVER.load(SeqCst) {
            (0..100).for_each(|_| leaf());
            CALLS.fetch_add(100, SeqCst);
        }
    });
    for _ in 0..ROUNDS {
        let calls = CALLS.load(SeqCst);
        while CALLS.load(SeqCst) < calls + 1000 {}
        // SAFETY: the thread has not been joined.
        unsafe { libc::pthread_kill(thread.as_pthread_t(), libc::SIGUSR1) };
        while !IS_HELD.swap(false, SeqCst) {}
        flightline::set_filter("-*").unwrap();
        // The writer's next pass unpatches the exits.
        std::thread::sleep(Duration::from_millis(1));
        flightline::flush().unwrap();
        MAY_GO.store(true, SeqCst);
        flightline::set_filter(FILTER).unwrap();
    }
    IS_OVER.store(true, SeqCst);
    thread.join().unwrap();
}
