//! The rewritten trace, as we and `llvm-xray` read it.

use flightline_format::event::GapCause;
use flightline_format::{Event, Record};
use serde_json::Value;

use crate::samples;
use crate::support::{Folder, rows};
use crate::testing::TraceBuilder;

pub(crate) const LLVM_XRAY: [&str; 2] = ["llvm-xray-14", "llvm-xray-22"];

/// Runs every subcommand of both versions on `trace`, and gives the name and count of each function.
pub(crate) fn llvm_xray_counts(folder: &Folder, trace: &str) -> Vec<String> {
    let counts = LLVM_XRAY.map(|xray| {
        folder.stdout(&format!("{xray} fdr-dump --verify {trace}"));
        for subcommand in ["stack", "graph", "convert -f trace_event -y"] {
            folder.stdout(&format!("{xray} {subcommand} -m {trace}.map {trace}"));
        }
        let account = folder.stdout(&format!("{xray} account -f csv -m {trace}.map {trace}"));
        let count =
            |line: &str| format!("{} {}", line.split('"').nth(3).unwrap(), line.split(',').nth(1).unwrap());
        let mut counts: Vec<_> = account.lines().skip(1).map(count).collect();
        counts.sort();
        counts
    });
    assert_eq!(counts[0], counts[1]);
    counts[0].clone()
}

pub(crate) fn our_counts(folder: &Folder, arguments: &str) -> Vec<String> {
    let account = folder.json(&format!("flightline account --format json {arguments}"));
    let mut counts = rows(&account["functions"], &["name", "count"]);
    counts.sort();
    counts
}

#[test]
fn every_event_survives() {
    let mut trace = samples::everything();
    trace.event(Event::MarkNote { cut: false, empty: true }).mark(" ", 680);
    trace.record(Record::Typed { delta: 0, event_type: 7, payload: b"\xff" });
    trace.enter("lost", 690).event(Event::Abandoned { count: 1 }).exit("lost", 695);
    trace.event(Event::Stall { from: 1690, to: 1695 });
    let (name, value) =
        (flightline_format::Text::new("FLIGHTLINE_FILTER"), flightline_format::Text::new("app::*"));
    trace.process_event(Event::Setting { at: 1000, name, value });
    trace.process_event(Event::Gap { cause: GapCause::NoResources, calls: 2, events: 0, from: 1, to: 1 });
    let folder = Folder::with(trace.bytes());
    assert_eq!(folder.stderr("flightline convert -f xray -o out t.xray"), "");

    for report in ["dump", "account", "frames --name scene", "callers --of draw"] {
        let [before, after] =
            ["t.xray", "out"].map(|it| folder.stdout(&format!("flightline {report} --format json {it}")));
        assert_eq!(before, after, "{report}");
    }
    assert_eq!(
        folder.stderr("flightline info out"),
        folder.stderr("flightline info t.xray").replace("t.xray", "out")
    );
    assert!(folder.stdout("flightline info out").contains("app::*"));
    let info = folder.json("flightline info --format json out");
    assert_eq!(
        rows(&Value::Array(vec![info]), &["complete", "dropped_calls", "duration_ns"]),
        ["true 7 1000"]
    );
}

#[test]
fn wakes_and_flows_survive() {
    let folder = Folder::with(crate::linked::linked(true).bytes());
    folder.stdout("flightline convert -f xray -o out t.xray");
    for report in ["dump", "frames", "tree --linked"] {
        let [before, after] =
            ["t.xray", "out"].map(|it| folder.stdout(&format!("flightline {report} --format json {it}")));
        assert_eq!(before, after, "{report}");
    }
}

#[test]
fn durations_stay_exact_on_a_clock_finer_than_nanoseconds() {
    let mut trace = TraceBuilder::new();
    trace.header.frequency = 2_899_999_123;
    trace.enter("main", 0);
    (1..5000).for_each(|step| _ = trace.call("f", 100 * step + step % 7, 100 * step + 40 + step % 11));
    let folder = Folder::with(trace.exit("main", 600_001).bytes());
    folder.stdout("flightline convert -f xray -o out t.xray");
    let [before, after] =
        ["t.xray", "out"].map(|it| folder.stdout(&format!("flightline account --format json {it}")));
    assert_eq!(before, after);
}

#[test]
fn a_cut_file_becomes_whole() {
    let bytes = samples::random(5000, 1).0.bytes();
    let folder = Folder::with(bytes[..bytes.len() * 2 / 3 + 3].to_vec());
    assert!(folder.stderr("flightline convert -f xray -o out t.xray").contains("cut short"));
    assert_eq!(folder.stderr("flightline account out"), "");
    assert_eq!(our_counts(&folder, "out"), our_counts(&folder, "t.xray"));
    assert!(folder.stdout("flightline info out").contains("recover"));
}

#[test]
#[ignore = "needs llvm-xray-14 and llvm-xray-22: run `cargo xtask test`"]
fn llvm_xray_accepts_whole_traces_windows_and_merged_processes() {
    let (mut trace, _) = samples::random(6000, 1);
    let folder = Folder::with(trace.bytes());
    folder.stdout("flightline convert -f xray -o out t.xray");
    assert_eq!(llvm_xray_counts(&folder, "out"), our_counts(&folder, "t.xray"));

    // The same thread ids again, in another process.
    trace.pid = 43;
    folder.write("u.xray", trace.bytes());
    folder.stdout("flightline convert -f xray -o out t.xray u.xray");
    assert_eq!(llvm_xray_counts(&folder, "out"), our_counts(&folder, "t.xray u.xray"));

    folder.write("t.xray", samples::everything().bytes());
    folder.stdout("flightline convert -f xray -o out t.xray --since 320ns --until 520ns");
    assert_eq!(llvm_xray_counts(&folder, "out"), ["draw 1"]);
    assert!(folder.stdout("llvm-xray-22 convert -f yaml out").contains("args: [ 18446744073709551613 ]"));
    folder.stdout("flightline convert -f xray -o out t.xray --since 1s");
    assert_eq!(llvm_xray_counts(&folder, "out"), [""; 0]);
}
