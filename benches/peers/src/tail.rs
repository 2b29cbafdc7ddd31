//! The first, typical and slowest calls of a new thread.

use std::hint::black_box;

use crate::clock::{ticks, with_ns_per_tick};
use crate::program::on_pinned_threads;
use crate::{BATCH, Tracer};

const RANKS_PER_MILLION: [(&str, usize); 4] =
    [("p50", 500_000), ("p99.9", 999_000), ("p99.99", 999_900), ("worst", 1_000_000)];

/// Times each call of the leaf on its own. The times include one read of the counter.
pub(crate) fn tail<T: Tracer>(prefix: &str, calls: u64) {
    on_pinned_threads(1, || {
        // Not zero, so that every page is touched now.
        let mut durations = vec![u64::MAX; calls as usize];
        let ((), ns_per_tick) =
            with_ns_per_tick(|| durations.chunks_mut(BATCH as usize).for_each(time_each::<T>));
        let print = |name: &str, ticks: u64| println!("{prefix}{name}={}", ticks as f64 * ns_per_tick);
        print("first", durations[0]);
        let rest = &mut durations[1..];
        rest.sort_unstable();
        for (name, rank) in RANKS_PER_MILLION {
            print(name, rest[(rest.len() - 1) * rank / 1_000_000]);
        }
    });
}

fn time_each<T: Tracer>(durations: &mut [u64]) {
    T::batch(|| {
        for duration in durations {
            let before = ticks();
            black_box(T::leaf(black_box(before)));
            *duration = ticks() - before;
        }
    });
}
