//! `FLIGHTLINE_SAMPLE`. The programs plant times on the CPU, which a busy machine does not change.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use flightline_format::Event;
use flightline_tests::{Refusal, Run, Trace, cli, cli_json, despite_stalls, xray};
use serde_json::Value;

use crate::record::record;
use crate::{MODES, SCENARIO, make_pipe, scenario};

fn hotspots(of: &str, trace: &Path) -> Value {
    cli_json(&if of.is_empty() { "hotspots".into() } else { format!("hotspots --of {of}") }, &[trace])
}

/// The milliseconds of the functions whose names hold `part`.
fn self_ms(report: &Value, part: &str) -> f64 {
    let rows = report["functions"].as_array().unwrap().iter();
    let rows = rows.filter(|row| row["name"].as_str().unwrap().contains(part));
    rows.map(|row| row["self_ns"].as_f64().unwrap() / 1e6).sum()
}

/// A virtual machine that stands still takes samples away, which the report must then count.
#[track_caller]
fn assert_about(report: &Value, part: &str, planted_ms: f64) {
    let (found, period_ms) =
        (self_ms(report, part), self_ms(report, "") / report["samples"].as_f64().unwrap());
    let lost = report["lost_samples"].as_f64().unwrap() * period_ms;
    assert!(found < 1.25 * planted_ms && found + lost > 0.8 * planted_ms, "{part} has {found} ms: {report}");
}

fn samples_in(trace: &Trace) -> usize {
    trace.events().filter(|event| matches!(event, Event::Sample { .. })).count()
}

#[test]
#[ignore = "needs perf_event_open, libc6-dbg and llvm-xray: run `cargo xtask test`"]
fn planted_shares_are_found_below_their_calls_without_privilege() {
    for (mode, more) in
        [("stream", "QUIET=1"), ("flight", "COUNTERS=off-cpu"), ("stream", "MIN_DURATION=1ms")]
    {
        despite_stalls(|| {
            let run =
                Run::under("setpriv --bounding-set=-all --inh-caps=-all", SCENARIO).args("planted_shares");
            let (name, value) = more.split_once('=').unwrap();
            let finished = run.mode(mode).set("SAMPLE", "2kHz").set(name, value).succeed();
            let trace = finished.trace();
            for (of, part, planted_ms) in [
                ("", "", 600.0),
                ("outer", "", 400.0),
                ("outer", "::heavy", 200.0),
                ("outer", "::outer", 100.0),
                ("inner", "::light", 100.0),
                ("compares", "memcmp", 100.0),
                ("reads", "[kernel]", 100.0),
            ] {
                assert_about(&hotspots(of, &trace.path), part, planted_ms);
            }
            assert_eq!(self_ms(&hotspots("inner", &trace.path), "::heavy"), 0.0);
            assert!(hotspots("sleeps", &trace.path)["samples"].as_u64().unwrap() < 5);
            xray::assert_accepted(&trace);
        });
    }
}

#[test]
fn a_refusal_is_said_once_and_the_calls_are_recorded() {
    for mode in MODES {
        for refusal in [Refusal::Kill, Refusal::Error(libc::EACCES)] {
            let run = scenario("planted_shares").mode(mode).set("SAMPLE", "on").set("QUIET", "1");
            let finished = run.forbid(libc::SYS_perf_event_open, refusal).succeed();
            let (trace, message) = (finished.trace(), &finished.stderr);
            assert_eq!(
                (message.lines().count(), trace.entries("outer"), samples_in(&trace)),
                (1, 2, 0),
                "{message}"
            );
            assert!(
                message.contains("FLIGHTLINE_SAMPLE") && message.contains("perf_event_paranoid"),
                "{message}"
            );
            assert_eq!(cli_json("info", &[&trace.path])["files"][0]["unsampled"][0]["cause"], "refused");
        }
    }
}

#[test]
#[ignore = "needs perf_event_open: run `cargo xtask test`"]
fn samples_that_the_writer_has_no_time_for_are_counted() {
    let run = scenario("burns_behind_a_full_pipe").stream().set("SAMPLE", "10kHz");
    make_pipe(&run.path("t.xray"));
    let mut running = run.spawn();
    let mut pipe = File::open(running.path("t.xray")).unwrap();
    running.wait_for("ready");
    running.release();
    let copy = running.path("copy.xray");
    std::io::copy(&mut pipe, &mut File::create(&copy).unwrap()).unwrap();
    let _finished = running.succeed();
    let report = hotspots("burning", &copy);
    let [kept, lost] = ["samples", "lost_samples"].map(|field| report[field].as_u64().unwrap());
    // The kernel counts lost context switches with them, so on a busy machine only the wall time bounds the sum.
    let periods = cli_json("info", &[&copy])["duration_ns"].as_u64().unwrap() / 100_000;
    assert!(
        lost > 1000 && (5500..=periods).contains(&(kept + lost)),
        "{kept} kept, {lost} lost, {periods} periods"
    );
}

#[test]
#[ignore = "needs perf_event_open: run `cargo xtask test`"]
fn a_triggered_snapshot_says_what_ran_in_the_slow_frame() {
    despite_stalls(|| {
        let run =
            scenario("one_frame_burns").mode("flight").set("TRIGGER", "frame>75ms").set("SAMPLE", "1kHz");
        let finished = run.succeed();
        let frames = cli_json("frames", &[&finished.path("t.1.xray")]);
        let slowest =
            frames["slowest"].as_array().unwrap().iter().find(|frame| frame["index"] == 50).unwrap();
        let cause = &slowest["causes"][0];
        let callee = &cause["sampled"]["callees"][0];
        assert!(cause["name"].as_str().unwrap().ends_with("::update"), "{slowest}");
        assert!(
            callee["name"].as_str().unwrap().ends_with("::heavy") && callee["usual_ns"] == 0,
            "{slowest}"
        );
    });
}

#[test]
#[ignore = "needs perf_event_open: run `cargo xtask test`"]
fn a_forked_child_has_its_own_samples() {
    for mode in MODES {
        despite_stalls(|| {
            let finished = scenario("burns_in_a_child").mode(mode).set("SAMPLE", "1kHz").succeed();
            let [parent, child] = &finished.trace_names()[..] else { panic!("{:?}", finished.files()) };
            for (name, own, other) in [(parent, "::heavy", "::light"), (child, "::light", "::heavy")] {
                let report = hotspots("", &finished.path(name));
                assert_about(&report, own, 100.0);
                assert_eq!(self_ms(&report, other), 0.0);
            }
        });
    }
}

#[test]
#[ignore = "needs perf_event_open and llvm-xray: run `cargo xtask test`"]
fn samples_keep_to_the_disk_budget_and_each_file_names_its_own() {
    for mode in MODES {
        let finished =
            scenario("burns 400").mode(mode).set("SAMPLE", "10kHz").set("MAX_SIZE", "64k").succeed();
        assert!(finished.size_of_files() <= 64 << 10, "{} bytes", finished.size_of_files());
        assert!(mode == "flight" || finished.trace_names().len() > 1);
        let mut heavy_ms = 0.0;
        for trace in finished.trace_names().iter().map(|name| finished.read(name)) {
            xray::assert_accepted(&trace);
            heavy_ms += self_ms(&hotspots("", &trace.path), "::heavy");
        }
        assert!(heavy_ms > 20.0, "{heavy_ms}");
    }
}

#[test]
#[ignore = "needs perf_event_open: run `cargo xtask test`"]
fn flight_mode_keeps_only_the_latest_samples_and_says_so() {
    let run =
        scenario("burns_and_measures_memory").mode("flight").set("SAMPLE", "20kHz").set("BUFFER", "256k");
    let finished = run.succeed();
    // The 10,000 samples in between would take 300 KiB.
    assert!(finished.number("late") < finished.number("early") + 150, "{}", finished.stdout);
    let trace = finished.trace();
    assert!((500..2000).contains(&samples_in(&trace)));
    assert!(cli_json("info", &[&trace.path])["files"][0]["unsampled"].to_string().contains("not-kept"));
}

#[test]
#[ignore = "needs perf_event_open: run `cargo xtask test`"]
fn names_come_with_the_trace_even_if_the_executable_is_gone_first() {
    despite_stalls(|| {
        let folder = tempfile::tempdir().unwrap();
        let copy = folder.path().join("copy");
        assert!(Command::new("cp").arg(SCENARIO).arg(&copy).status().unwrap().success());
        let finished =
            Run::new(&copy).args("burns_without_its_file").stream().set("SAMPLE", "1kHz").succeed();
        assert_about(&hotspots("", &finished.trace().path), "scenario::sampled::heavy", 100.0);
    });
}

/// Builds `NAME.so` with a private function `in_NAME` for each of `names`, and then runs `script`.
fn build_libraries(run: &Run, names: &str, script: &str) {
    let source = "static void INSIDE(void) { for (volatile int i = 0; i < 100000; i++); } void work(void) { INSIDE(); }";
    fs::write(run.path("l.c"), source).unwrap();
    let script = format!(
        "for name in {names}; do cc -shared -fPIC -Wl,--build-id -DINSIDE=in_$name l.c -o $name.so; done\n{script}"
    );
    assert!(Command::new("sh").args(["-ec", &script]).current_dir(run.path("")).status().unwrap().success());
}

#[test]
#[ignore = "needs perf_event_open, cc and binutils: run `cargo xtask test`"]
fn a_library_is_named_by_its_symbols_or_its_debug_file_or_else_as_a_whole() {
    // The debug file of the last is from another build.
    let script =
        "objcopy --only-keep-debug linked.so linked.debug; objcopy --only-keep-debug bare.so stale.debug
        strip linked.so bare.so stale.so
        objcopy --add-gnu-debuglink=linked.debug linked.so; objcopy --add-gnu-debuglink=stale.debug stale.so";
    despite_stalls(|| {
        let run = scenario("calls_libraries ./whole.so ./linked.so ./bare.so ./stale.so")
            .stream()
            .set("SAMPLE", "1kHz");
        build_libraries(&run, "whole linked bare stale", script);
        let finished = run.succeed();
        let report = hotspots("calling", &finished.trace().path);
        for name in ["in_whole", "in_linked", "[bare.so]", "[stale.so]"] {
            assert_about(&report, name, 60.0);
        }
    });
}

fn assert_each_turn_has_its_own_library(name: &str) {
    for mode in MODES {
        despite_stalls(|| {
            let run = scenario(&format!("{name} ./first.so ./second.so")).mode(mode).set("SAMPLE", "2kHz");
            build_libraries(&run, "first second", "");
            let finished = run.succeed();
            for (own, other) in [("first", "second"), ("second", "first")] {
                let report = hotspots(&format!("{own}_turn"), &finished.trace().path);
                let [own, other] = [own, other].map(|name| self_ms(&report, &format!("in_{name}")));
                // One sample may have a time that is just on the wrong side of a call's edge.
                assert!(own > 35.0 && other + self_ms(&report, "[unknown]") < 1.0, "{mode}: {report}");
            }
        });
    }
}

#[test]
#[ignore = "needs perf_event_open and cc: run `cargo xtask test`"]
fn a_sample_is_named_after_the_library_that_was_loaded_at_its_time() {
    assert_each_turn_has_its_own_library("reloads_for_a_worker");
}

#[test]
#[ignore = "needs perf_event_open and cc: run `cargo xtask test`"]
fn libraries_that_several_threads_load_keep_their_order() {
    assert_each_turn_has_its_own_library("reloads_on_two_threads");
}

#[test]
#[ignore = "needs perf_event_open: run `cargo xtask test`"]
fn very_many_pieces_of_generated_code_do_not_hold_the_writer_up() {
    despite_stalls(|| {
        let finished = scenario("generates_code").stream().set("SAMPLE", "1kHz").set("QUIET", "1").succeed();
        assert_eq!(finished.stderr, "");
        assert_about(&hotspots("burning", &finished.trace().path), "::heavy", 600.0);
    });
}

#[test]
#[ignore = "needs perf_event_open: run `cargo xtask test`"]
fn a_recovered_trace_says_that_its_samples_are_gone() {
    let finished = scenario("naps 0 die").mode("flight").set("SAMPLE", "on").set("PERSIST", "rings").finish();
    let whole = finished.path("whole.xray");
    assert!(cli("recover -o", &[&whole, &finished.path("rings")]).status.success());
    assert_eq!(cli_json("info", &[&whole])["files"][0]["unsampled"][0]["cause"], "not-persisted");
}

#[test]
#[ignore = "needs perf_event_open: run `cargo xtask test`"]
fn the_summary_of_a_run_says_that_its_self_time_is_mostly_waiting() {
    let summary = record("burns_and_sleeps").set("SAMPLE", "1kHz").succeed().stderr;
    assert!(summary.contains("self time includes waiting: that of all functions is 1."), "{summary}");
}
