//! What reports say of the calls that a filter, the budget or a limit left out.

use flightline_format::event::Origin;
use flightline_format::{Event, Text};
use serde_json::{Value, json};

use crate::reports::setting;
use crate::testing::TraceBuilder;
use crate::{Desk, fields};

const O: u64 = TraceBuilder::ORIGIN;
const FILTER: &str = "FLIGHTLINE_FILTER";

/// From 100 ns on, `step` is seen to call `hot` once, and then runs again. The settings' times are in ticks.
fn scene(origin: Origin, settings: &[(u64, &str, &str)]) -> TraceBuilder {
    let mut trace = TraceBuilder::new();
    trace.origin = origin;
    trace.script("main>100 step>110 hot>120 hot<130 step<140 step>300 step<600 idle>600 idle<700 main<900");
    for &(at, name, value) in settings {
        trace.process_event(Event::Setting { at, name: Text::new(name), value: Text::new(value) });
    }
    trace
}

/// The names of the functions that are flagged as partial.
fn partial(desk: &Desk, traces: &str) -> String {
    let report = desk.json(&format!("account {traces} --sort name"));
    let rows = report["functions"].as_array().unwrap().iter().filter(|row| row["partial"] == true);
    rows.map(|row| row["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_function_is_partial_if_a_filter_left_it_out_for_a_part_of_the_trace() {
    use Origin::{Snapshot, Stream};
    const ALL: &str = "hot idle main step";
    let cut = "x".repeat(2048);
    for (origin, settings, expected) in [
        (Stream, &[(0, FILTER, "-other")][..], ""),
        (Stream, &[(0, FILTER, "*"), (O + 200, FILTER, "-h?t"), (O + 650, FILTER, "*")], "hot"),
        (Stream, &[(0, FILTER, "*"), (O + 5000, FILTER, "main,step,hot")], "idle"),
        (Stream, &[(0, FILTER, "-hot"), (O + 50, FILTER, "*")], "hot"),
        (Snapshot, &[(0, FILTER, "-hot"), (O + 50, FILTER, "*")], ""),
        // Version 0.1.0 kept only the last filter.
        (Snapshot, &[(O + 200, FILTER, "*")], ALL),
        (Snapshot, &[(O + 50, FILTER, "*")], ""),
        (Stream, &[(0, FILTER, "*"), (O + 200, "lost_filters", "3"), (O + 200, FILTER, "*")], ALL),
        (Stream, &[(0, FILTER, &cut)], ""),
        (Stream, &[(0, FILTER, "*"), (O + 200, FILTER, &cut)], ALL),
    ] {
        let desk = Desk::with(&scene(origin, settings));
        assert_eq!(partial(&desk, "t.xray"), expected, "{origin:?} {settings:?}");
        let table = desk.run("account t.xray");
        assert!(!(table.stdout + &table.stderr).contains("muted"));
    }
}

#[test]
fn a_function_that_one_process_left_out_is_partial_only_beside_another() {
    let mut other = TraceBuilder::new();
    other.pid = 43;
    other.process_event(setting(FILTER, "-hot")).script("main>0 step>0 step<50 main<50").id("hot");
    let desk = Desk::with(&scene(Origin::Stream, &[]));
    desk.write("b.xray", &other.bytes());
    assert_eq!(desk.json("account b.xray")["unknown_callers_of"], json!([]));
    assert_eq!(partial(&desk, "t.xray b.xray"), "hot");
}

#[test]
fn callers_say_that_their_self_time_includes_partial_callees() {
    let filtered = scene(Origin::Stream, &[(0, FILTER, "*"), (O + 200, FILTER, "-hot")]);
    let mut muted = scene(Origin::Stream, &[]);
    muted.process_event(Event::Muted { function: 3, muted: true, at: O + 200 });
    for desk in [filtered, muted].iter().map(Desk::with) {
        let flags = |options: &str| -> Value {
            let report = desk.json(&format!("account t.xray --sort name {options}"));
            assert_eq!(report["unknown_callers_of"], json!([]));
            fields(&report["functions"], "name,partial_callees")
        };
        assert_eq!(flags(""), json!([["hot", []], ["idle", []], ["main", []], ["step", ["hot"]]]));
        assert_eq!(flags("--since 150ns")[2], json!(["step", ["hot"]]));
        assert_eq!(flags("--until 50ns")[2], json!(["step", []]));
        let children = &desk.json("tree t.xray")["roots"][0]["children"];
        assert_eq!(fields(children, "name,partial_callees"), json!([["step", ["hot"]], ["idle", null]]));
        let calls = &desk.json("slowest t.xray --of step")["calls"];
        assert_eq!(fields(calls, "duration_ns,partial_callees"), json!([[300, ["hot"]], [30, []]]));
        assert_eq!(desk.json("callers t.xray --of hot")["callers"][0]["partial"], true);
        for report in ["account", "tree", "slowest --of step"] {
            let table = desk.text(&format!("{report} t.xray"));
            assert_eq!(table.matches("self includes partial hot").count(), 1, "{table}");
        }
    }
}

#[test]
fn what_no_row_can_be_flagged_for_is_said_once() {
    let limits = [(0, "FLIGHTLINE_MIN_DURATION", "1.5µs"), (0, "FLIGHTLINE_MAX_DEPTH", "3")];
    let mut trace = scene(Origin::Snapshot, &limits);
    let function = trace.id("overwritten");
    let desk = Desk::with(trace.process_event(Event::Muted { function, muted: true, at: O }));
    assert_eq!(partial(&desk, "t.xray"), "");
    for report in ["account t.xray", "tree t.xray", "slowest t.xray --of step"] {
        assert_eq!(
            fields(&json!([desk.json(report)]), "unknown_callers_of,min_duration_ns,max_depth"),
            json!([[["overwritten"], 1500, 3]])
        );
        let notes = desk.run(report).stderr;
        for note in
            ["callers of partial overwritten are not known", "shorter than 1.50 µs", "more than 3 deep"]
        {
            assert!(notes.contains(note), "{notes}");
        }
    }
}
