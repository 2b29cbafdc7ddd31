//! The index against its twin, with limits so small that a few hundred records make many segments.

mod answers;
mod cache;
mod drawing;
mod limits;
mod tasks;
mod twin;

use std::sync::atomic::AtomicBool;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestCaseResult, TestRunner};

use self::twin::{Script, Twin, act};
use super::build::Limits;
use super::viewport::{Lane, Numbers};
use super::{ItemId, Timeline, Viewport};
use crate::trace::Trace;

static NEVER: AtomicBool = AtomicBool::new(false);

fn check<Cases: Strategy>(cases: Cases, test: impl Fn(Cases::Value) -> TestCaseResult) {
    let config = ProptestConfig {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::with_cases(32)
    };
    TestRunner::new(config).run(&cases, test).unwrap();
}

fn small_limits() -> impl Strategy<Value = Limits> {
    (3..120usize, 1..600u64).prop_map(|(segment_records, leaves)| Limits {
        segment_records,
        leaves,
        mark_texts: 3,
        ..Limits::USUAL
    })
}

fn index(script: &Script, limits: Limits) -> (Timeline, Twin) {
    let (bytes, twin) = act(script);
    let trace = Trace::from_bytes([bytes]).unwrap();
    (Timeline::with_limits(trace, limits, &|_, _| {}).unwrap(), twin)
}

/// As shares of the trace: where a window starts, and by how many powers of two it is shorter.
fn windows() -> impl Strategy<Value = Vec<(f64, u32)>> {
    prop::collection::vec((0.0..1.0, 0..11u32), 6)
}

fn window_in(twin: &Twin, (start, zoom): (f64, u32)) -> (u64, u64) {
    let length = (twin.duration >> zoom).max(1);
    let from = ((twin.duration - length) as f64 * start) as u64;
    (from, from + length)
}

#[derive(Debug)]
struct Drawn {
    start: u64,
    end: u64,
    name: String,
    count: usize,
    busy: u64,
    longest: u64,
    id: ItemId,
}

fn draw(timeline: &Timeline, lane: Lane, (from, to): (u64, u64), columns: u64) -> Vec<Drawn> {
    let picture = timeline
        .groups_in(&Viewport { from, to, columns, search: String::new(), lanes: vec![lane] })
        .unwrap();
    let Numbers::Spans(numbers) = &picture.lanes[0] else { panic!("{lane:?} holds no spans") };
    let drawn = |span: &[i64; 8]| {
        let [_, length, label, count, busy, longest, id, _] = span.map(|number| number as u64);
        let (start, name) =
            (from.checked_add_signed(span[0]).unwrap(), picture.labels[label as usize].name.clone());
        Drawn { start, end: start + length, name, count: count as usize, busy, longest, id: id.into() }
    };
    numbers.as_chunks().0.iter().map(drawn).collect()
}
