//! The time that a tracer adds to a call, against the time that the floor adds.
//!
//! On a shared machine the floor itself can double from one millisecond to the next, so both baselines are sampled
//! between every two turns of the tracer. The samples are short, so that a tracer's own threads get little rest in
//! which to catch up. All of a tracer's time counts, but a sample that was interrupted does not: it would raise the
//! floor.

use std::sync::Barrier;

use crate::baseline::floor::Baseline as Floor;
use crate::baseline::plain::Baseline as Plain;
use crate::clock::{ticks, with_ns_per_tick};
use crate::program::on_pinned_threads;
use crate::{BATCH, Load, Tracer};

/// What to time.
#[derive(Clone, Copy)]
pub(crate) struct Plan {
    pub(crate) load: Load,
    pub(crate) threads: usize,
    /// The traced calls of one repeat on one thread.
    pub(crate) calls: u64,
    pub(crate) repeats: u64,
    /// The traced calls between two samples of the baselines.
    pub(crate) turn: u64,
}

/// The ticks added to a call in one repeat.
struct Added {
    floor: f64,
    traced: f64,
}

/// Prints the medians over repeats and threads, and gives the number of traced calls that it made.
pub(crate) fn compare<T: Tracer>(plan: Plan) -> u64 {
    assert!(plan.calls.is_multiple_of(plan.turn), "CALLS must be a multiple of {}", plan.turn);
    let together = Barrier::new(plan.threads);
    let repeat_together = |_| {
        together.wait();
        repeat::<T>(plan)
    };
    let (threads, ns_per_tick) = with_ns_per_tick(|| {
        on_pinned_threads(plan.threads, || (0..plan.repeats).map(repeat_together).collect::<Vec<_>>())
    });
    let median_of = |value: fn(&Added) -> f64| median(threads.iter().flatten().map(value).collect());
    println!("floor_ns={}", median_of(|added| added.floor) * ns_per_tick);
    println!("added_ns={}", median_of(|added| added.traced) * ns_per_tick);
    println!("ratio={}", median_of(|added| added.traced / added.floor));
    plan.calls * plan.repeats * plan.threads as u64
}

fn repeat<T: Tracer>(Plan { load, calls, turn, .. }: Plan) -> Added {
    // A shorter walk would reach other functions than the tracer's does.
    let floor_calls = if load == Load::Tree { BATCH } else { BATCH / 10 };
    let (mut plain, mut floor, mut traced) = (Vec::new(), Vec::new(), Vec::new());
    let mut sample = || {
        plain.push(time::<Plain<T>>(load, BATCH));
        floor.push(time::<Floor<T>>(load, floor_calls));
    };
    sample();
    for _ in 0..calls / turn {
        traced.extend((0..turn / BATCH).map(|_| time::<T>(load, BATCH)));
        sample();
    }
    let plain = mean(&without_spikes(&plain));
    Added { floor: mean(&without_spikes(&floor)) - plain, traced: mean(&traced) - plain }
}

/// The ticks for each call of one batch.
fn time<T: Tracer>(load: Load, calls: u64) -> f64 {
    let start = ticks();
    load.run::<T>(calls);
    (ticks() - start) as f64 / calls as f64
}

/// The median of each three neighbours. It follows a change of speed, but not one slow sample.
fn without_spikes(samples: &[f64]) -> Vec<f64> {
    samples.windows(3).map(|three| median(three.to_vec())).collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
