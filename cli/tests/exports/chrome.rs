//! The JSON itself. `perfetto` has what a viewer makes of it.

use std::io::Read;

use flightline_format::event::{GapCause, TaskOutcome};
use flightline_format::{Event, Text};
use serde_json::{Value, json};

use crate::binary::by_system;
use crate::samples::{self, HOSTILE};
use crate::support::{Folder, rows, text};
use crate::testing::TraceBuilder;

fn ns(time: &Value) -> u64 {
    (time.as_f64().unwrap() * 1000.0).round() as u64
}

fn events(folder: &Folder, options: &str, phases: &str) -> Value {
    let json = folder.json(&format!("flightline convert -f chrome -o - t.xray {options}"));
    let events = json["traceEvents"].as_array().unwrap().iter();
    events.filter(|event| phases.contains(event["ph"].as_str().unwrap())).cloned().collect()
}

/// The thread, start, end and name of each call.
fn calls(folder: &Folder, options: &str) -> Vec<(u64, u64, u64, String)> {
    let call = |it: &Value| {
        let (start, name) = (ns(&it["ts"]), it["name"].as_str().unwrap().to_owned());
        (it["tid"].as_u64().unwrap(), start, start + ns(&it["dur"]), name)
    };
    events(folder, options, "X").as_array().unwrap().iter().map(call).collect()
}

#[test]
fn calls_carry_their_source_and_fields() {
    let calls = events(&Folder::with(samples::everything().bytes()), "", "X");
    let args = json!({
        "file": "src/app.rs", "line": 20, "caller": "src/ui.rs:7", "count": -3, "ratio": 0.5,
        "line #3": u64::MAX.to_string(),
    });
    assert_eq!(
        calls[1],
        json!({"ph": "X", "pid": 42, "tid": 1, "ts": 0.0, "dur": 0.4, "name": "draw", "args": args})
    );
    assert_eq!(calls[2]["name"], HOSTILE);
    assert_eq!(calls[4]["args"]["incomplete"], "clipped, open");
}

#[test]
fn speedscope_gets_the_same_calls_with_one_frame_a_function() {
    let (folder, window) =
        (Folder::with(samples::random_with_arguments(2000, 0).0.bytes()), "--until 5.00001s");
    let file = folder.json(&format!("flightline convert -f chrome -o - t.xray {window}"));
    let (frames, mut found) =
        (file["shared"]["frames"].as_array().unwrap(), Vec::<(u64, u64, u64, String)>::new());
    assert_eq!(
        (frames.len(), &file["$schema"]),
        (20, &json!("https://www.speedscope.app/file-format-schema.json"))
    );
    for (tid, profile) in (1..).zip(file["profiles"].as_array().unwrap()) {
        let (mut open, mut now) = (Vec::<usize>::new(), profile["startValue"].as_u64().unwrap());
        for event in profile["events"].as_array().unwrap() {
            let (at, name) =
                (event["at"].as_u64().unwrap(), &frames[event["frame"].as_u64().unwrap() as usize]["name"]);
            assert!(std::mem::replace(&mut now, at) <= at);
            if event["type"] == "O" {
                open.push(found.len());
                found.push((tid, at, 0, name.as_str().unwrap().to_owned()));
            } else {
                let call = &mut found[open.pop().unwrap()];
                assert_eq!(name, &call.3);
                call.2 = at;
            }
        }
        assert_eq!((open.len(), &profile["endValue"]), (0, &json!(now)));
    }
    assert!(found.len() > 500 && found == calls(&folder, window));
}

#[test]
fn users_text_avoids_what_firefox_profiler_takes_for_chromes_own() {
    let mut trace = TraceBuilder::new();
    let value = flightline_format::Value::Text(Text::new("hello"));
    trace.enter("Profile", 0).event(Event::Argument { name: Text::new("data"), value }).exit("Profile", 10);
    let folder = Folder::with(trace.call("thread_name", 10, 20).mark("CpuProfile", 20).bytes());
    let calls = events(&folder, "", "X");
    assert_eq!(rows(&calls, &["name"]), ["Profile ", "thread_name "]);
    assert_eq!(calls[0]["args"], json!({"file": "src/app.rs", "line": 10, "data #1": "hello"}));
    assert_eq!(rows(&events(&folder, "", "iM"), &["name"]), ["process_name", "CpuProfile "]);
}

#[test]
fn calls_stand_in_order_of_entry_cut_to_the_window() {
    let (trace, expected) = samples::random(20_000, 0);
    let folder = Folder::with(trace.bytes());
    for (since, until) in [(0, 1 << 40), (5_000_010_000, 5_000_300_000), (1_000_000, 2_000_000)] {
        let expected: Vec<_> = (expected.iter().filter(|call| call.start <= until && call.end >= since))
            .map(|call| (call.tid.into(), call.start.max(since), call.end.min(until), call.name.clone()))
            .collect();
        assert!(expected.len() > 2);
        assert!(calls(&folder, &format!("--since {since}ns --until {until}ns")) == expected, "from {since}");
    }
}

#[test]
fn a_window_keeps_what_reaches_into_it() {
    let folder = Folder::with(samples::everything().bytes());
    let calls = events(&folder, "--since 310ns --until 340ns --thread main", "X");
    assert_eq!(rows(&calls, &["name", "ts", "dur"]), ["main 0.31 0.03", "draw 0.31 0.03"]);
    assert_eq!(
        (&calls[1]["args"]["count"], &calls[1]["args"]["incomplete"]),
        (&json!(-3), &json!("clipped, open"))
    );

    let others = |window| rows(&events(&folder, window, "beiC"), &["ph", "name", "ts"]);
    assert_eq!(
        others("--since 310ns --until 340ns"),
        ["b scene 0.31", "e scene 0.34", "b scene 0.31", "e scene 0.34"]
    );
    assert_eq!(others("--since 560ns --until 570ns"), ["b fetch 0.56", "e fetch 0.57"]);
    assert_eq!(others("--since 720ns --until 730ns"), ["b gap (main 1) 0.72", "e gap (main 1) 0.73"]);
}

/// The name, start, end and incompleteness of each slice of this category.
fn slices(folder: &Folder, options: &str, category: &str) -> Vec<String> {
    let edges = events(folder, options, "be");
    let pairs = edges.as_array().unwrap().chunks(2).filter(|pair| pair[0]["cat"] == category);
    let slice = |pair: &[Value]| {
        let incomplete = pair[0]["args"]["incomplete"].as_str().unwrap_or("whole");
        format!("{} {}-{} {incomplete}", pair[0]["name"].as_str().unwrap(), pair[0]["ts"], pair[1]["ts"])
    };
    let mut slices: Vec<_> = pairs.map(slice).collect();
    slices.sort();
    slices
}

fn lose_an_event(trace: &mut TraceBuilder, time: u64) -> &mut TraceBuilder {
    let at = TraceBuilder::ORIGIN + time;
    trace.event_at(Event::Gap { cause: GapCause::RingFull, calls: 0, events: 1, from: at, to: at }, time)
}

#[test]
fn a_task_lasts_as_long_as_slowest_says_and_is_of_the_thread_that_first_polled_it() {
    let folder = Folder::with(samples::everything().bytes());
    let slowest = folder.json("flightline slowest --of fetch --format json t.xray");
    assert_eq!(rows(&slowest["calls"], &["start_ns", "duration_ns"]), ["500 170"]);
    assert_eq!(slices(&folder, "", "task"), ["fetch 0.5-0.67 whole"]);
    assert_eq!(slices(&folder, "--thread main", "task"), ["fetch 0.5-0.67 whole"]);
    assert_eq!(slices(&folder, "--thread worker", "task"), [""; 0]);
}

#[test]
fn a_task_that_lacks_an_end_is_drawn_for_as_long_as_it_is_known_to_live() {
    let mut trace = TraceBuilder::new();
    let [old, unpolled] = ["old", "unpolled"].map(|name| trace.id(name));
    let cancel = |task, function| Event::TaskEnd { task, function, outcome: TaskOutcome::Cancelled };
    trace.enter("pending", 0).event(Event::Poll { task: 1, first: true }).exit("pending", 1000);
    trace.enter("old", 2000).event(Event::Poll { task: 2, first: false }).exit("old", 3000);
    trace.event_at(cancel(2, old), 4000).event_at(cancel(3, unpolled), 5000).mark("end", 9000);
    let tasks = |trace: &TraceBuilder| slices(&Folder::with(trace.bytes()), "", "task");
    assert_eq!(tasks(&trace), ["old 2.0-4.0 clipped", "pending 0.0-9.0 open", "unpolled 5.0-5.0 clipped"]);
    assert_eq!(tasks(lose_an_event(&mut trace, 9000))[1], "pending 0.0-1.0 open");
}

#[test]
fn a_frame_is_drawn_as_frames_reports_it() {
    let (mut trace, name) = (TraceBuilder::new(), Text::new("frame"));
    trace.event(Event::FrameBegin { id: 1, name });
    lose_an_event(&mut trace, 1000).event_at(Event::FrameBegin { id: 2, name }, 2000);
    trace.event_at(Event::FrameBegin { id: 3, name }, 3000);
    let folder = Folder::with(trace.event_at(Event::FrameEnd { id: 3, duration: 999, name }, 4000).bytes());
    let report = folder.json("flightline frames --format json t.xray");
    assert_eq!(rows(&report["open"], &["start_ns", "at_least_ns"]), ["2000 2000"]);
    assert_eq!(rows(&report["slowest"], &["start_ns", "duration_ns"]), ["3001 999"]);
    assert_eq!(
        slices(&folder, "", "frame"),
        ["frame 0.0-0.0 open", "frame 2.0-4.0 open", "frame 3.001-4.0 whole"]
    );
}

#[test]
fn a_frame_and_a_task_fill_a_window_that_ends_long_before_them_also_after_a_loss() {
    let (mut trace, name) = (TraceBuilder::new(), Text::new("frame"));
    trace.event(Event::FrameBegin { id: 1, name }).enter("f", 0).event(Event::Poll { task: 1, first: true });
    lose_an_event(trace.exit("f", 500), 1000);
    (4000..24_000).for_each(|time| _ = trace.call("step", time, time + 1));
    let (function, outcome) = (trace.id("f"), flightline_format::event::TaskOutcome::Cancelled);
    trace.event_at(Event::TaskEnd { task: 1, function, outcome }, 30_000);
    let folder = Folder::with(trace.event(Event::FrameEnd { id: 1, duration: 30_000, name }).bytes());
    for (category, name) in [("frame", "frame"), ("task", "f")] {
        assert_eq!(
            slices(&folder, "--since 2us --until 3us", category),
            [format!("{name} 2.0-3.0 clipped, open")]
        );
    }
}

#[test]
fn a_long_call_keeps_the_properties_that_come_late() {
    let mut trace = TraceBuilder::new();
    trace.enter("main", 0);
    (0..10_000).for_each(|time| _ = trace.call("step", time, time + 1));
    for value in 0..300 {
        trace
            .event(Event::Property { key: Text::new("n"), value: flightline_format::Value::Unsigned(value) });
    }
    let main = &events(&Folder::with(trace.exit("main", 20_000).bytes()), "", "X")[0];
    assert_eq!(main["dur"], 20.0);
    assert_eq!(rows(&json!([main["args"]]), &["n", "n #256", "more fields"]), ["0 255 left out"]);
}

/// A trace with more long calls than are kept in memory, and the first calls of its export.
fn very_many_long_calls() -> (Folder, Vec<(u64, u64, u64, String)>) {
    let mut trace = TraceBuilder::new();
    let mut expected = Vec::new();
    // Each recursion is longer than a batch of calls.
    for first in (0..4).map(|round| round * 10_000) {
        (first..first + 5000).for_each(|time| _ = trace.enter("r", time));
        (first + 5000..first + 10_000).for_each(|time| _ = trace.exit("r", time));
        expected.extend((0..510).map(|depth| (1, first + depth, first + 9999 - depth, "r".into())));
    }
    (0..20_000).for_each(|_| _ = trace.enter("r", 40_000));
    (Folder::with(trace.bytes()), expected)
}

#[test]
fn very_many_long_calls_go_through_a_temporary_file() {
    let (folder, expected) = very_many_long_calls();
    assert!(calls(&folder, "").starts_with(&expected));
}

#[test]
fn a_missing_temporary_folder_is_named() {
    let folder = very_many_long_calls().0;
    let mut command = folder.command("flightline convert -f chrome -o - t.xray");
    let output = command.env("TMPDIR", folder.path("missing")).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stderr).contains("TMPDIR says where"));
}

#[test]
fn max_events_keeps_the_longest_calls_and_says_so() {
    let (trace, _) = samples::random(10_000, 0);
    let folder = Folder::with(trace.bytes());
    let all = calls(&folder, "");
    for limit in [0, 1, 777, all.len()] {
        let mut order: Vec<usize> = (0..all.len()).collect();
        order.sort_by_key(|&index| std::cmp::Reverse(all[index].2 - all[index].1));
        let longest_left_out = order.get(limit).map(|&index| all[index].2 - all[index].1);
        order[..limit].sort_unstable();
        let expected: Vec<_> = order[..limit].iter().map(|&index| all[index].clone()).collect();
        assert_eq!(calls(&folder, &format!("--max-events {limit}")), expected);

        let left_out = all.len() - limit;
        let notice = longest_left_out.map(|longest| {
            format!("warning: kept the {limit} longest calls, and left out {left_out} of at most {longest} ns each\n")
        });
        let said =
            folder.stderr(&format!("flightline convert -f chrome -o t.json t.xray --max-events {limit}"));
        assert_eq!(said, notice.unwrap_or_default());
    }
}

#[test]
fn json_too_large_for_the_viewer_gets_a_warning() {
    let (mut trace, name) = (TraceBuilder::new(), "n".repeat(30_000));
    (0..9_000).for_each(|time| _ = trace.call(&name, time, time + 1));
    let folder = Folder::with(trace.bytes());
    let convert = format!("flightline convert -f chrome -o {} t.xray", by_system("/dev/null", "NUL"));
    let warning = folder.stderr(&convert);
    assert!(
        ["258 MiB", "perfetto", "--since", "--max-events"].iter().all(|part| warning.contains(part)),
        "{warning}"
    );
    assert_eq!(folder.stderr(&format!("{convert} --until 8us")), "");
}

#[test]
fn a_name_that_ends_in_gz_gets_the_same_json_gzipped() {
    let folder = Folder::with(samples::everything().bytes());
    folder.stdout("flightline convert -f chrome -o t.json.gz t.xray");
    let mut json = String::new();
    flate2::read::GzDecoder::new(&folder.read("t.json.gz")[..]).read_to_string(&mut json).unwrap();
    assert_eq!(json, folder.stdout("flightline convert -f chrome -o - t.xray"));
}

#[test]
fn threads_that_had_the_same_id_stay_apart() {
    let mut trace = TraceBuilder::new();
    trace.call("first", 0, 10).block(1 << 23, 20).event(Event::Thread { os_tid: 1, name: Text::new("late") });
    let events = events(&Folder::with(trace.call("second", 20, 30).bytes()), "", "MX");
    assert_eq!(rows(&events, &["name", "tid"])[1..], ["first 1", "thread_name 8388609", "second 8388609"]);
    assert_eq!(events[2]["args"]["name"], "late (id 1)");
}
