//! Working in turns with other processes.

use std::time::{Duration, Instant};

/// Each line of the input is a number of milliseconds: this works for so long, and answers with an empty line. At the
/// end of the input it prints the mean time of a `pass`, and the number of outer calls, of which each makes `calls`.
pub(crate) fn take_turns(calls: usize, mut pass: impl FnMut()) {
    assert!(core_affinity::set_for_current(core_affinity::get_core_ids().unwrap()[0]));
    let (mut worked, mut passes) = (Duration::ZERO, 0);
    for line in std::io::stdin().lines() {
        let (turn, start) = (Duration::from_millis(line.unwrap().parse().unwrap()), Instant::now());
        while start.elapsed() < turn {
            pass();
            passes += 1;
        }
        worked += start.elapsed();
        println!();
    }
    println!("pass_ns={} outer_calls={}", worked.as_nanos() / passes, passes * calls as u128);
}
