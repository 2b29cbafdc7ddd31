//! `flightline::Allocator`, against a plain counting allocator inside it.

use std::path::Path;

use flightline_format::{Event, Value};
use flightline_tests::{Run, Trace, cli, cli_json, xray};
use serde_json::json;

use crate::{MODES, scenario};

fn counted(words: &str) -> Run {
    Run::new(env!("CARGO_BIN_EXE_counted")).args(words).set("COUNTERS", "allocations")
}

/// The number and the bytes of all allocations in `traces`.
fn totals<'a>(traces: impl IntoIterator<Item = &'a Trace>) -> [u64; 2] {
    traces.into_iter().flat_map(Trace::events).fold([0; 2], |sum, event| match event {
        Event::Allocations { count, bytes } => [sum[0] + count, sum[1] + bytes],
        _ => sum,
    })
}

/// Those of the plain allocator, with recording off. With it on, they would hold our own reading of the settings.
fn plain_totals() -> [u64; 2] {
    let finished = counted("threads").succeed();
    ["count", "bytes"].map(|key| finished.number(key))
}

/// The same of each of `functions` itself, as `account` gives them.
fn by_function(trace: &Path, functions: &[&str]) -> serde_json::Value {
    let account = cli_json("account", &[trace]);
    let rows = account["functions"].as_array().unwrap();
    let row = |name: &&str| rows.iter().find(|row| row["name"].as_str().unwrap().ends_with(name)).unwrap();
    functions.iter().map(row).map(|row| json!([row["allocations"], row["allocated_bytes"]])).collect()
}

fn counter_values(trace: &Trace, wanted: &str) -> Vec<i64> {
    let value = |event| match event {
        Event::Counter { name, value: Value::Signed(bytes) } if name.as_str() == wanted => Some(bytes),
        _ => None,
    };
    trace.events().filter_map(value).collect()
}

#[test]
fn counts_equal_a_plain_allocators_from_the_first_allocation_to_the_last() {
    let waiting = [("ON_FULL", "wait"), ("BUFFER", "4k")];
    for (mode, settings) in [
        ("stream", &[][..]),
        ("flight", &[]),
        ("stream", &waiting),
        ("stream", &[("PERSIST", "rings")]),
        ("stream", &[("CLOCK", "monotonic")]),
        ("stream", &[("MIN_DURATION", "1ns")]),
    ] {
        let run =
            settings.iter().fold(counted("threads").mode(mode), |run, (name, value)| run.set(name, value));
        let finished = run.succeed();
        let trace = finished.trace();
        assert_eq!(totals([&trace]), plain_totals(), "{mode} {settings:?}");
        let expected = json!([[6 * 4000, 1184 * 4000], [20 * 4000, 2000 * 4000], [0, 0]]);
        assert_eq!(by_function(&trace.path, &["outer", "inner", "frugal"]), expected, "{mode} {settings:?}");
    }
}

#[test]
fn those_of_a_call_that_is_left_out_are_its_callers() {
    for (name, value) in [("FILTER", "-*::inner"), ("MAX_DEPTH", "1"), ("MIN_DURATION", "10s")] {
        let finished = counted("threads").stream().set(name, value).succeed();
        let trace = finished.trace();
        assert_eq!(totals([&trace]), plain_totals(), "{name}");
        assert_eq!(by_function(&trace.path, &["outer"]), json!([[26 * 4000, 3184 * 4000]]), "{name}");
    }
}

#[test]
fn the_bytes_in_use_keep_no_short_call_and_an_open_call_has_what_its_callees_made() {
    let trace = counted("churns").stream().set("MIN_DURATION", "200ms").finish().trace();
    assert!(trace.entries("brief") < 10 && totals([&trace])[0] >= 20_000, "{:?}", totals([&trace]));
    assert!((1..4000).contains(&counter_values(&trace, "bytes in use").len()));
}

#[test]
fn a_recording_may_end_under_a_thread_that_allocates() {
    assert_eq!(counted("restarts").succeed().stderr, "");
}

#[test]
fn a_slow_frame_has_its_allocations_beside_the_usual_ones() {
    for mode in MODES {
        let finished = counted("frames").mode(mode).succeed();
        let trace = finished.trace();
        let report = String::from_utf8(cli("frames", &[&trace.path]).stdout).unwrap();
        assert!(report.contains("1.2 million allocations, usually 300"), "{report}");
        let in_use = counter_values(&trace, "bytes in use");
        let (most, last) = (*in_use.iter().max().unwrap(), *in_use.last().unwrap());
        assert!((64 << 20..65 << 20).contains(&most) && last < 4096, "{in_use:?}");
        assert!(trace.path.metadata().unwrap().len() < 16 << 10, "allocations in a row share one record");
    }
}

#[test]
fn the_allocations_just_before_the_end_are_kept() {
    for mode in MODES {
        let aborted = counted(&format!("dies {}", libc::SIGABRT)).mode(mode).finish();
        let killed = counted(&format!("dies {}", libc::SIGKILL)).mode(mode).set("PERSIST", "rings").finish();
        let whole = killed.path("whole.xray");
        assert!(cli("recover -o", &[&whole, &killed.path("rings")]).status.success());
        for trace in [aborted.trace(), Trace::read(&whole)] {
            let last = trace.events().filter(|event| matches!(event, Event::Allocations { .. })).last();
            // The program also reads its arguments there.
            assert!(matches!(last, Some(Event::Allocations { count: 10..20, .. })), "{mode}: {last:?}");
        }
    }
}

#[test]
fn a_recording_that_starts_late_knows_only_the_change_of_the_bytes_in_use() {
    let finished = counted("late").succeed();
    let trace = finished.trace();
    assert_eq!(by_function(&trace.path, &["outer", "inner"]), json!([[6, 1184], [20, 2000]]));
    assert_eq!(counter_values(&trace, "bytes in use").len(), 0);
    assert_eq!(counter_values(&trace, "change of bytes in use").last(), Some(&(-1 << 20)));
}

#[test]
fn without_the_setting_or_the_allocator_no_call_is_said_to_have_made_none() {
    let unset = counted("threads").stream().set("COUNTERS", "").succeed();
    let no_allocator = scenario("calls 3").stream().set("COUNTERS", "allocations").succeed();
    assert!(no_allocator.stderr.contains("flightline::Allocator"), "{}", no_allocator.stderr);
    for trace in [unset.trace(), no_allocator.trace()] {
        assert_eq!(totals([&trace]), [0, 0]);
        assert_eq!(cli_json("account", &[&trace.path])["functions"][0].get("allocations"), None);
    }
}

#[test]
#[ignore = "needs llvm-xray: run `cargo xtask test`"]
fn llvm_xray_reads_each_part_under_a_disk_budget() {
    for mode in MODES {
        let finished = counted("threads").mode(mode).set("MAX_SIZE", "256k").succeed();
        assert!(finished.size_of_files() <= 256 << 10);
        let traces = Vec::from_iter(finished.trace_names().iter().map(|name| finished.read(name)));
        assert!(totals(&traces)[0] > 1000);
        traces.iter().for_each(xray::assert_accepted);
    }
}
