//! Tells a wrong result from a run that the machine has spoilt.
//!
//! A virtual machine can stand still for 100 ms. Calls that span such a stall are slow for a reason that no test has
//! planted, and a report is right to say so. Stalls are measured here, outside the traced process, so that one which the
//! runtime causes is never taken for the machine's.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

const NAP: Duration = Duration::from_millis(5);
/// The scheduler makes a thread that has slept wait far less than this, also when the cores are busy.
const STALL: Duration = Duration::from_millis(25);
/// A crowded host can stall once a second for minutes, and so spoil most runs.
const MOST_RUNS: usize = 20;

/// The longest time until `is_over` for which `core` did not run a thread that wanted it.
fn longest_stall(core: core_affinity::CoreId, is_over: &AtomicBool) -> Duration {
    core_affinity::set_for_current(core);
    let (mut longest, mut last) = (Duration::ZERO, Instant::now());
    // Relaxed: the flag publishes nothing.
    while !is_over.load(Relaxed) {
        thread::sleep(NAP);
        let before = std::mem::replace(&mut last, Instant::now());
        longest = longest.max((last - before).saturating_sub(NAP));
    }
    longest
}

/// Runs `test`, and again only if it fails while a core stands still. Any other failure is final.
pub fn despite_stalls<T>(test: impl Fn() -> T) -> T {
    unspoilt(test, |_| true)
}

/// The same for a run whose result may be wrong without a panic. A wrong result that no stall explains is returned.
pub fn unspoilt<T>(test: impl Fn() -> T, is_right: impl Fn(&T) -> bool) -> T {
    let mut runs = 0;
    loop {
        let (cores, is_over) = (core_affinity::get_core_ids().unwrap(), &AtomicBool::new(false));
        let (outcome, stall) = thread::scope(|scope| {
            let watch = |core| scope.spawn(move || longest_stall(core, is_over));
            let watchers: Vec<_> = cores.into_iter().map(watch).collect();
            let outcome = catch_unwind(AssertUnwindSafe(&test));
            is_over.store(true, Relaxed);
            (outcome, watchers.into_iter().map(|watcher| watcher.join().unwrap()).max().unwrap())
        });
        runs += 1;
        if !outcome.as_ref().is_ok_and(&is_right) {
            println!("run {runs} has failed, and the machine's longest stall in it was {stall:?}");
            if stall >= STALL && runs < MOST_RUNS {
                continue;
            }
        }
        return outcome.unwrap_or_else(|failure| resume_unwind(failure));
    }
}
