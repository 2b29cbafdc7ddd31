//! What `frames` tells beside the figures.

use flightline_format::{Event, Text, Value};
use serde_json::json;

use crate::testing::TraceBuilder;
use crate::{Desk, fields};

fn begin(id: u64) -> Event<'static> {
    Event::FrameBegin { id, name: Text::new("request") }
}

fn end(id: u64, duration: u64) -> Event<'static> {
    Event::FrameEnd { id, duration, name: Text::new("request") }
}

fn argument(name: &str, value: u64) -> Event<'_> {
    Event::Argument { name: Text::new(name), value: Value::Unsigned(value) }
}

#[test]
fn an_open_frame_comes_with_its_arguments_and_causes() {
    let mut trace = TraceBuilder::new();
    trace.event(begin(1)).enter("handle", 0).event(Event::Poll { task: 1, first: true });
    trace.event(argument("user", 777)).exit("handle", 10);
    let desk = Desk::with(trace.block(2, 100).event(begin(2)).event_at(end(2, 800), 900));
    let report = desk.json("frames t.xray");
    assert_eq!(fields(&json!([report]), "count,max_ns,open_count"), json!([[1, 800, 1]]));
    assert_eq!(
        fields(&report["open"], "duration_ns,at_least_ns,calls"),
        json!([[null, 900, [{"name": "handle", "args": {"user": 777}}]]])
    );
    let table = desk.text("frames t.xray");
    for text in [
        "1 frame, of which the longest has taken at least 900 ns",
        "at least 900 ns  frame at 0.000000000s on thread 1 (still open)\n       call  handle(user = 777)\n",
        "+900 ns  handle (awaiting 890 ns, self 10 ns)",
    ] {
        assert!(table.contains(text), "{text} is not in\n{table}");
    }
    assert!(desk.text("frames t.xray --thread 1").contains("(still open)"));
    assert!(!desk.text("frames t.xray --thread 2").contains("open"));
}

#[test]
fn a_frame_has_the_arguments_of_its_own_calls_only() {
    let mut trace = TraceBuilder::new();
    trace.enter("serve", 0).event(argument("port", 80)).event(begin(1)).enter("log", 1);
    trace
        .enter("write", 1)
        .event(argument("bytes", 9))
        .script("write<2 log<2 handle>2")
        .event(argument("id", 1));
    trace.script("handle<20 reply>20").event(argument("code", 200)).exit("reply", 30).event(end(1, 30));
    trace.exit("serve", 30).event(begin(2)).event_at(end(2, 20), 50);
    trace.enter("later", 50).event(argument("id", 2)).exit("later", 60).event(begin(3));
    trace.enter("stranger", 61).event(Event::Poll { task: 1, first: true }).event(argument("id", 3));
    let desk = Desk::with(trace.exit("stranger", 62).event_at(end(3, 10), 70));
    let first = json!([{"name": "serve", "args": {"port": 80}}, {"name": "handle", "args": {"id": 1}}]);
    assert_eq!(fields(&desk.json("frames t.xray")["slowest"], "calls"), json!([[first], [[]], [[]]]));
}

#[test]
fn a_cause_on_another_thread_names_it() {
    let mut trace = TraceBuilder::new();
    trace.mark("frame", 0).call("draw", 0, 90).mark("frame", 100);
    trace.block(2, 0).event(Event::Thread { os_tid: 7, name: Text::new("loader") });
    trace.script("repack>0 repack<80 read>80 read<85").block(3, 0).call("read", 0, 20);
    let desk = Desk::with(&trace);
    assert_eq!(
        fields(&desk.json("frames t.xray")["slowest"][0]["causes"], "name,tid,thread,more_threads"),
        json!([["draw", null, null, null], ["repack", 7, "loader", 0], ["read", 3, "", 1]])
    );
    let table = desk.text("frames t.xray");
    for text in ["draw (self", "repack on thread loader (self", "read on thread 3 and 1 more (self"] {
        assert!(table.contains(text), "{text} is not in\n{table}");
    }
}

#[test]
fn the_table_leaves_out_usual_frames_unless_asked() {
    for (marks, shown) in [([0, 100, 205, 305, 505, 605, 745], 2), ([0, 100, 205, 305, 406, 506, 608], 1)] {
        let mut trace = TraceBuilder::new();
        marks.into_iter().for_each(|time| _ = trace.mark("frame", time));
        let desk = Desk::with(&trace);
        let table = desk.text("frames t.xray");
        assert_eq!(table.matches("on thread").count(), shown, "{table}");
        assert!(table.ends_with("--top N shows more.\n"), "{table}");
        assert_eq!(desk.text("frames t.xray --top 5").matches("on thread").count(), 5);
        assert_eq!(desk.json("frames t.xray")["slowest"].as_array().unwrap().len(), 6);
    }
}

#[test]
fn slowest_points_to_frames_for_the_name_of_a_frame() {
    let desk = Desk::with(TraceBuilder::new().event(begin(1)).call("handle", 0, 9).event(end(1, 9)));
    let outcome = desk.run("slowest t.xray --of request");
    assert!(outcome.stderr.contains("`flightline frames --name request`"), "{}", outcome.stderr);
    assert_eq!(outcome.status, 1);
    assert!(desk.run("slowest t.xray --of hadnle").stderr.contains("the nearest names are `handle`"));
}

#[test]
fn marks_of_several_threads_get_a_note() {
    let mut trace = TraceBuilder::new();
    trace
        .mark("frame", 0)
        .mark("frame", 50)
        .mark("frame", 90)
        .block(2, 10)
        .mark("frame", 10)
        .mark("frame", 70);
    let desk = Desk::with(&trace);
    let has_note = |options| {
        desk.run(&format!("frames t.xray {options}")).stderr.contains("several threads mark `frame`")
    };
    assert_eq!([has_note(""), has_note("--thread 1")], [true, false]);
}
