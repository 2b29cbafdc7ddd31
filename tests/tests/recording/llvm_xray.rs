//! What `llvm-xray` 14 and 22 make of every kind of file that the runtime writes.

use flightline_tests::xray::{ask, assert_accepted, counts};
use flightline_tests::{Finished, Run};

use crate::scenario;
use crate::stream::with_stalled_writer;

fn assert_all_accepted(finished: &Finished) {
    assert!(!finished.trace_names().is_empty(), "{}", finished.stderr);
    finished.trace_names().iter().for_each(|name| assert_accepted(&finished.read(name)));
}

#[test]
#[ignore = "needs llvm-xray: run `cargo xtask test`"]
fn eight_threads_with_hundreds_of_blocks_each() {
    let finished =
        scenario("tree_on_threads 8 2500").stream().set("BUFFER", "8k").set("ON_FULL", "wait").succeed();
    let trace = finished.trace();
    assert!(trace.threads.len() == 8 && trace.threads.values().all(|thread| thread.blocks >= 200));
    assert_accepted(&trace);
    let expected = [
        ("scenario::basics::branch", 60_000),
        ("scenario::basics::round", 20_000),
        ("scenario::leaf", 120_000),
    ];
    assert_eq!(
        counts("llvm-xray-22", &trace.path),
        expected.map(|(name, count)| (name.to_owned(), count)).into()
    );
}

#[test]
#[ignore = "needs llvm-xray: run `cargo xtask test`"]
fn no_events() {
    for mode in ["stream", "flight"] {
        let finished = scenario("nothing").mode(mode).succeed();
        assert_eq!(finished.trace().event_count(), 0);
        assert_all_accepted(&finished);
    }
}

#[test]
#[ignore = "needs llvm-xray: run `cargo xtask test`"]
fn a_pause_too_long_for_a_delta() {
    let finished = scenario("timed 4400").stream().succeed();
    let trace = finished.trace();
    assert!(
        trace.header.frequency < 1_000_000_000
            || trace.calls().iter().any(|(_, from, to)| to - from > 1 << 32)
    );
    assert_accepted(&trace);
    let report = ask("llvm-xray-14", "account --format=csv", &trace.path);
    let seconds: f64 = report
        .lines()
        .find(|row| row.contains("sleeper"))
        .unwrap()
        .split(',')
        .nth(2)
        .unwrap()
        .parse()
        .unwrap();
    assert!((seconds * 1e9 / finished.number("inside") as f64 - 1.0).abs() < 0.005, "{report}");
}

#[test]
#[ignore = "needs llvm-xray: run `cargo xtask test`"]
fn a_tiny_ring_that_overflows() {
    let (_finished, trace) = with_stalled_writer(scenario("stalled 20000").set("BUFFER", "4k"));
    assert!(trace.dropped_calls() > 0);
    assert_accepted(&trace);
    assert_eq!(counts("llvm-xray-22", &trace.path).values().sum::<u64>() + trace.dropped_calls(), 400_000);
}

#[test]
#[ignore = "needs llvm-xray: run `cargo xtask test`"]
fn every_kind_of_record() {
    let finished = scenario("everything")
        .stream()
        .set("COUNTERS", "off-cpu,page-faults")
        .set("PERSIST", "rings")
        .succeed();
    assert_all_accepted(&finished);
    let yaml = ask("llvm-xray-22", "convert --output-format=yaml --symbolize", &finished.path("t.xray"));
    assert!(yaml.contains(&format!("args: [ {} ]", -3i64 as u64)) && yaml.contains("data: end"), "{yaml}");
    for words in ["long_text", "unruly_guards", "registered_names 50", "destructors"] {
        assert_all_accepted(&scenario(words).stream().succeed());
    }
    assert_all_accepted(&scenario("short_and_long").stream().set("MIN_DURATION", "200ms").succeed());
    assert_all_accepted(&scenario("hot_leaf 10 0").stream().set("BUDGET", "2%").succeed());
}

#[test]
#[ignore = "needs llvm-xray: run `cargo xtask test`"]
fn snapshots_parts_and_crashes() {
    let flight = |words| -> Run { scenario(words).mode("flight").set("BUFFER", "64k") };
    assert_all_accepted(&flight("hung").succeed());
    assert_all_accepted(&flight("slow_then_lap").set("TRIGGER", "frame>250ms").succeed());
    assert_all_accepted(&scenario("tree_on_threads 3 2000").stream().set("MAX_SIZE", "256k").succeed());
    for mode in ["stream", "flight"] {
        assert_all_accepted(&scenario("die segv spawned").mode(mode).finish());
    }
}

#[test]
#[ignore = "needs llvm-xray: run `cargo xtask test`"]
fn forks_cut_files_and_recoveries() {
    for words in ["forks 2", "limited 300000 100000"] {
        assert_all_accepted(&scenario(words).stream().succeed());
    }
    for mode in ["stream", "flight"] {
        assert_all_accepted(&crate::command::kill_and_recover(mode).0);
    }
}
