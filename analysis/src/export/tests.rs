//! What must hold of an export whatever the trace is. `cli/tests/exports` has the outside oracles.

use flightline_format::event::{GapCause, OffCpuState, TaskOutcome};
use flightline_format::{Event, Text, Value};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::testing::TraceBuilder;
use crate::trace::{Problem, Window};

/// Any records in any order: exits without entries, intervals that reach into the future, time that steps back.
fn disorderly(steps: &[(u8, u64, u64)]) -> Vec<u8> {
    let (mut trace, mut time) = (TraceBuilder::new(), 0u64);
    for &(kind, step, number) in steps {
        time = (time + step).saturating_sub(1);
        let (name, text) = (["a", "b", "c"][number as usize % 3], Text::new("x"));
        let (from, to) = (TraceBuilder::ORIGIN + time - number, TraceBuilder::ORIGIN + time + 3 * number);
        let event = match kind {
            0 => Event::Gap { cause: GapCause::RingFull, calls: 1, events: 0, from, to },
            1 => Event::OffCpu { state: OffCpuState::Unknown, from, to },
            2 => Event::Clipped { count: 1 },
            3 => Event::Abandoned { count: 1 },
            4 => Event::Poll { task: number, first: step < 5 },
            5 => Event::TaskEnd { task: number, function: 1, outcome: TaskOutcome::Cancelled },
            6 => Event::FrameBegin { id: number, name: text },
            7 => Event::FrameEnd { id: number, duration: 9 * step, name: text },
            8 => Event::Argument { name: text, value: Value::Unsigned(number) },
            _ => {
                match kind {
                    9 => trace.block(number as u32 % 3 + 1, time),
                    10 => trace.mark(name, time),
                    11..20 => trace.enter(name, time),
                    _ => trace.exit(name, time),
                };
                continue;
            }
        };
        trace.event_at(event, time);
    }
    trace.bytes()
}

/// The start and end of each call in the Chrome export, by thread.
fn drawn_calls(export: Export<'_>) -> Vec<(u64, u64, u64)> {
    let mut json = Vec::new();
    export.chrome(None, &mut json).unwrap();
    let json: serde_json::Value = serde_json::from_slice(&json).unwrap();
    let ns = |time: &serde_json::Value| (time.as_f64().unwrap() * 1000.0).round() as u64;
    let (mut calls, mut open) = (Vec::new(), Vec::new());
    for event in json["traceEvents"].as_array().unwrap() {
        let (tid, time) = (event["tid"].as_u64().unwrap(), ns(&event["ts"]));
        match event["ph"].as_str().unwrap() {
            "X" => calls.push((tid, time, time + ns(&event["dur"]))),
            "B" => {
                open.push(calls.len());
                calls.push((tid, time, u64::MAX));
            }
            "E" => calls[open.pop().unwrap()].2 = time,
            _ => {}
        }
    }
    calls
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..ProptestConfig::default() })]

    #[test]
    fn any_window_of_any_trace_gives_nested_calls_and_a_whole_trace(
        steps in prop::collection::vec((0..28u8, 0..10u64, 0..12u64), 0..80),
        since in 0..150u64,
        length in 0..300u64,
    ) {
        let trace = Trace::from_bytes([disorderly(&steps)]).unwrap();
        let window = Window { since, until: since + length };
        let selection = &Selection { window, ..Selection::all(&trace) };
        let export = Export { trace: &trace, selection, progress: &|_, _| {} };

        let calls = drawn_calls(export);
        for (index, &(tid, start, end)) in calls.iter().enumerate() {
            prop_assert!(window.holds(start, end));
            for &(_, later_start, later_end) in calls[index..].iter().filter(|later| later.0 == tid) {
                prop_assert!(later_start >= start && (later_end <= end || later_start >= end));
            }
        }

        let mut rewritten = Vec::new();
        export.xray(Origin::Converted, &mut rewritten, &mut io::sink()).unwrap();
        let again = Trace::from_bytes([rewritten]).unwrap();
        prop_assert!(again.warnings().iter().all(|it| it.problem == Problem::NoEvents), "{:?}", again.warnings());
        let whole = Export { trace: &again, selection: &Selection::all(&again), ..export };
        prop_assert_eq!(drawn_calls(whole).len(), calls.len());

        export.perfetto(Some(3), &mut io::sink()).unwrap();
        export.ctf(|_| Ok(io::sink())).unwrap();
        export.svg(Weight::Time, &mut io::sink()).unwrap();
    }
}
