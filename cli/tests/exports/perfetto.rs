//! Both timeline formats, as Perfetto's trace processor understands them.

use flightline_format::event::{OffCpuState, PerfCounter};
use flightline_format::{Event, Text};
use serde_json::Value;

use crate::samples::{self, HOSTILE};
use crate::support::{Folder, rows, succeed, text, workspace};
use crate::testing::TraceBuilder;

const COMPLAINTS: &str = "select name from stats where value > 0 and severity in ('error', 'data_loss')";

/// Converts `t.xray`, which must load without complaint, and gives the rows of each query.
fn query<const N: usize>(folder: &Folder, format: &str, queries: [&str; N]) -> [Value; N] {
    folder.stdout(&format!("flightline convert -f {format} -o out t.xray"));
    let script = workspace().join("tools/perfetto/query.mjs");
    let output =
        text(&succeed(folder.command("node").arg(script).args(["out", COMPLAINTS]).args(queries)).stdout);
    let mut results = output.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_eq!(results.next().unwrap(), Value::Array(Vec::new()));
    results.collect::<Vec<_>>().try_into().unwrap()
}

#[test]
#[ignore = "needs node and Perfetto's trace processor: run `cargo xtask test`"]
fn counts_depths_and_durations_are_exact() {
    // In JSON, a call of no length cannot be told from a callee of the call that begins just then.
    for (format, shortest) in [("perfetto", 0), ("chrome", 1)] {
        let (trace, calls) = samples::random_with_arguments(20_000, shortest);
        let slices = "select tid, ts, dur, depth, name, \
                      coalesce(extract_arg(arg_set_id, 'debug.n'), extract_arg(arg_set_id, 'args.n')) as n \
                      from thread_slice_view order by tid, ts, id";
        let view = "create view thread_slice_view as select slice.*, tid from slice \
                    join thread_track on track_id = thread_track.id join thread using (utid)";
        let [_, found] = query(&Folder::with(trace.bytes()), format, [view, slices]);
        let expected: Vec<_> = (calls.iter().enumerate())
            .map(|(number, call)| {
                let n = Value::from(number.is_multiple_of(3).then_some(number));
                format!(
                    "{} {} {} {} {} {n}",
                    call.tid,
                    call.start,
                    call.end - call.start,
                    call.depth,
                    call.name
                )
            })
            .collect();
        let found = rows(&found, &["tid", "ts", "dur", "depth", "name", "n"]);
        assert_eq!(found.iter().zip(&expected).find(|(found, expected)| found != expected), None, "{format}");
        assert_eq!(found.len(), expected.len());
    }
}

#[test]
#[ignore = "needs node and Perfetto's trace processor: run `cargo xtask test`"]
fn every_kind_of_event_is_on_its_track() {
    let folder = Folder::with(samples::everything().bytes());
    for format in ["perfetto", "chrome"] {
        let [slices, threads, counters, args] = query(
            &folder,
            format,
            [
                "select category, slice.name, ts, dur, thread.name as thread from slice \
                 left join thread_track on track_id = thread_track.id left join thread using (utid) \
                 order by ts, dur desc",
                "select process.name as process, pid, thread.name, tid from thread join process using (upid) \
                 where tid in (1, 2) order by tid",
                "select name, ts, value from counter join counter_track on track_id = counter_track.id order by ts",
                "select display_value from args join slice using (arg_set_id) \
                 where name = 'draw' and key like '%.%' order by display_value",
            ],
        );
        // JSON has no tracks under a thread, so there the thread is in the name.
        let (suffix, thread, value) =
            if format == "chrome" { (" (main 1)", "null", " value") } else { ("", "main", "") };
        let expected = [
            "null main 0 1000 main".to_owned(),
            "null draw 0 400 main".to_owned(),
            if format == "chrome" {
                "not-covered not-covered (worker 2) 0 200 null".to_owned()
            } else {
                "not-covered not-covered 0 200 worker".to_owned()
            },
            "frame scene 50 400 null".to_owned(),
            format!("null {HOSTILE} 100 200 main"),
            "null serve 200 800 worker".to_owned(),
            "frame scene 250 250 null".to_owned(),
            format!("mark {HOSTILE} 350 0 main"),
            "task fetch 500 170 null".to_owned(),
            "null fetch 500 50 main".to_owned(),
            "counter queue 610 0 main".to_owned(),
            "null fetch 640 30 worker".to_owned(),
            format!("gap gap{suffix} 700 100 {thread}"),
            format!("off-cpu blocked{suffix} 820 80 {thread}"),
        ];
        assert_eq!(rows(&slices, &["category", "name", "ts", "dur", "thread"]), expected, "{format}");
        assert_eq!(rows(&threads, &["process", "pid", "name", "tid"]), ["app 42 main 1", "app 42 worker 2"]);
        assert_eq!(
            rows(&counters, &["name", "ts", "value"]),
            [format!("page-faults{suffix}{value} 50 12"), format!("queue{value} 600 4")]
        );
        let args = rows(&args, &["display_value"]);
        for expected in ["-3", "0.5", "18446744073709551615", "20", "src/app.rs", "src/ui.rs:7"] {
            assert!(args.iter().any(|arg| arg == expected), "{format}: {expected} is not in {args:?}");
        }
    }
}

#[test]
#[ignore = "needs node and Perfetto's trace processor: run `cargo xtask test`"]
fn each_thread_has_its_own_time_off_the_cpu() {
    let mut trace = TraceBuilder::new();
    let off = |state, from, to| Event::OffCpu {
        state,
        from: TraceBuilder::ORIGIN + from,
        to: TraceBuilder::ORIGIN + to,
    };
    // The writer learns of a switch late, so its record may follow the call that it lies in.
    trace.call("sleep", 0, 100).event(off(OffCpuState::Blocked, 10, 90)).call("spin", 100, 200);
    trace.event(off(OffCpuState::Preempted, 120, 150));
    trace.block(2, 0).call("spin", 0, 200).event(off(OffCpuState::Preempted, 50, 120));
    let slices = "select tid, thread_track.name as track, slice.name, ts, dur, depth from slice \
                  join thread_track on track_id = thread_track.id join thread using (utid) \
                  where category = 'off-cpu' order by tid, ts";
    let [found] = query(&Folder::with(trace.bytes()), "perfetto", [slices]);
    assert_eq!(
        rows(&found, &["tid", "track", "name", "ts", "dur", "depth"]),
        ["1 off CPU blocked 10 80 0", "1 off CPU preempted 120 30 0", "2 off CPU preempted 50 70 0"]
    );
}

#[test]
#[ignore = "needs node and Perfetto's trace processor: run `cargo xtask test`"]
fn performance_counters_are_tracks_of_their_thread_and_others_of_the_process() {
    let mut trace = TraceBuilder::new();
    let sample = |counter, total| Event::PerfSample { counter, total };
    let queue =
        |value| Event::Counter { name: Text::new("queue"), value: flightline_format::Value::Unsigned(value) };
    trace
        .mark("frame", 0)
        .event(sample(PerfCounter::PageFaults, 3))
        .event(sample(PerfCounter::Cycles, 1 << 40));
    trace.mark("frame", 20).event(sample(PerfCounter::PageFaults, 8)).event(queue(1));
    trace.block(2, 10).mark("frame", 10).event(sample(PerfCounter::PageFaults, 5)).event(queue(2));
    let [of_threads, of_process] = query(
        &Folder::with(trace.bytes()),
        "perfetto",
        [
            "select tid, track.name, ts, value from counter join thread_counter_track track on track_id = track.id \
             join thread using (utid) order by tid, track.name, ts",
            "select pid, track.name, ts, value from counter join process_counter_track track on track_id = track.id \
             join process using (upid) order by ts",
        ],
    );
    assert_eq!(
        rows(&of_threads, &["tid", "name", "ts", "value"]),
        ["1 cycles 0 1099511627776", "1 page-faults 0 3", "1 page-faults 20 8", "2 page-faults 10 5"]
    );
    assert_eq!(rows(&of_process, &["pid", "name", "ts", "value"]), ["42 queue 10 2", "42 queue 20 1"]);
}

#[test]
#[ignore = "needs node and Perfetto's trace processor: run `cargo xtask test`"]
fn outer_calls_stay_right_when_the_stack_is_too_deep_for_perfetto() {
    let mut trace = TraceBuilder::new();
    trace.enter("outer", 0);
    (1..700).for_each(|time| _ = trace.enter("r", time));
    trace.mark("bottom", 700);
    (701..1400).for_each(|time| _ = trace.exit("r", time));
    let folder = Folder::with(trace.script("after>2000 after<3000 outer<5000").bytes());
    for format in ["perfetto", "chrome"] {
        let [others, recursion, marked] = query(
            &folder,
            format,
            [
                "select name, ts, dur, depth from slice where name != 'r' order by ts",
                "select count(*) as exact from slice where name = 'r' and ts = depth and dur = 1400 - 2 * depth",
                "select depth, display_value from slice join args using (arg_set_id) where key like '%deeper%'",
            ],
        );
        assert_eq!(
            rows(&others, &["name", "ts", "dur", "depth"]),
            ["outer 0 5000 0", "bottom 700 0 510", "after 2000 1000 1"]
        );
        assert_eq!(rows(&recursion, &["exact"]), ["509"]);
        assert_eq!(rows(&marked, &["depth", "display_value"]), ["509 left out"]);
        let said = folder.stderr(&format!("flightline convert -f {format} -o out t.xray --max-events 500"));
        assert!(said.contains("left out 190 calls that are more than 510 deep"), "{said}");
        assert!(said.contains("kept the 500 longest calls, and left out 11 "), "{said}");
    }
}

#[test]
#[ignore = "needs node and Perfetto's trace processor: run `cargo xtask test`"]
fn json_with_text_that_ends_in_a_backslash_loads() {
    let (mut trace, path) = (TraceBuilder::new(), r"C:\dir\");
    let text = Text::new(path);
    trace.event(Event::Thread { os_tid: 1, name: text }).enter(path, 0);
    trace.event(Event::Argument { name: text, value: flightline_format::Value::Text(text) });
    let folder = Folder::with(trace.mark(r"\\", 5).exit(path, 10).call("next", 10, 20).bytes());
    let [slices] = query(&folder, "chrome", ["select ts, dur from slice order by ts"]);
    assert_eq!(rows(&slices, &["ts", "dur"]), ["0 10", "5 0", "10 10"]);
    let json: Value = serde_json::from_slice(&folder.read("out")).unwrap();
    let call = json["traceEvents"].as_array().unwrap().iter().find(|event| event["ph"] == "X").unwrap();
    assert_eq!([&call["name"], &call["args"][path]], [path, path]);
}

#[test]
fn a_name_is_stored_once() {
    let folder = Folder::with(samples::random(1000, 1).0.bytes());
    folder.stdout("flightline convert -f perfetto -o out t.xray");
    assert_eq!(folder.read("out").windows(4).filter(|bytes| bytes == b"\x03f17").count(), 1);
}

#[test]
#[ignore = "needs node and Perfetto's trace processor: run `cargo xtask test`"]
fn samples_have_their_thread_their_time_and_their_stack() {
    let samples = "select tid, min(ts) as first, count(*) as n, frame.name, depth from perf_sample \
                   join thread using (utid) join stack_profile_callsite site on callsite_id = site.id \
                   join stack_profile_frame frame on frame_id = frame.id group by callsite_id order by first";
    let [found] = query(&Folder::with(samples::with_inside().bytes()), "perfetto", [samples]);
    let expected = ["1 500000 10 memcmp 2", "1 10500000 8 outer 0", "1 18500000 12 [kernel] 2"];
    assert_eq!(rows(&found, &["tid", "first", "n", "name", "depth"]), expected);
}

#[test]
#[ignore = "needs node and Perfetto's trace processor: run `cargo xtask test`"]
fn wakes_and_flows_are_arrows_between_their_calls() {
    let folder = Folder::with(crate::linked::linked(true).bytes());
    let flows = "select a.ts as start, b.ts as end, outer_a.name as source, outer_b.name as target from flow \
                 join slice a on slice_out = a.id join slice b on slice_in = b.id \
                 left join slice outer_a on a.parent_id = outer_a.id left join slice outer_b on b.parent_id = outer_b.id \
                 order by a.ts";
    for format in ["perfetto", "chrome"] {
        let [found] = query(&folder, format, [flows]);
        assert_eq!(
            rows(&found, &["start", "end", "source", "target"]),
            [
                "40000000 40010000 null app::holder",
                "40100000 50000000 app::holder app::request",
                "50500000 55000000 app::request null"
            ],
            "{format}"
        );
    }
}
