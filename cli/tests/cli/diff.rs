//! `diff` on repeated runs, its measures, and the traces that it refuses to judge.

use flightline_format::event::{Ending, GapCause, OffCpuState, Origin, TaskOutcome};
use flightline_format::{Event, Text};
use serde_json::{Value, json};

use crate::testing::TraceBuilder;
use crate::{Desk, fields};

const O: u64 = TraceBuilder::ORIGIN;

/// A run in which these functions are called in turn, each for this long.
fn calls(calls: impl IntoIterator<Item = (&'static str, u64)>) -> TraceBuilder {
    let (mut trace, mut time) = (TraceBuilder::new(), 0);
    for (name, duration) in calls {
        trace.call(name, time, time + duration);
        time += duration;
    }
    trace
}

/// Writes the recordings of `program`, whose name has three letters, into `folder`. They are ten seconds apart.
fn write_runs(desk: &Desk, folder: &str, program: &str, runs: impl IntoIterator<Item = TraceBuilder>) {
    for (number, mut run) in (0..).zip(runs) {
        run.pid = 100 * u32::from(program.as_bytes()[0]) + number;
        run.monotonic_origin += 10_000_000_000 * u64::from(number);
        let mut bytes = run.bytes();
        let at = bytes.windows(3).position(|bytes| bytes == b"app").unwrap();
        bytes[at..at + 3].copy_from_slice(program.as_bytes());
        desk.write(&format!("{folder}/{program}{number}.xray"), &bytes);
    }
}

fn desk(a: impl IntoIterator<Item = TraceBuilder>, b: impl IntoIterator<Item = TraceBuilder>) -> Desk {
    let desk = Desk::new();
    write_runs(&desk, "a", "app", a);
    write_runs(&desk, "b", "app", b);
    desk
}

/// The functions for which `diff a b` fails with these options.
fn blamed(desk: &Desk, options: &str) -> Vec<String> {
    let outcome = desk.run(&format!("diff a b --format json {options}"));
    let report: Value = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    let above = report["functions"].as_array().unwrap().iter().filter(|it| it["above_limit"] == true);
    let names: Vec<_> = above.map(|it| it["name"].as_str().unwrap().to_owned()).collect();
    assert_eq!(outcome.status, if names.is_empty() { 0 } else { 3 }, "{}", outcome.stderr);
    names
}

const NONE: [&str; 0] = [];

#[test]
fn recordings_of_one_program_are_runs_and_programs_add_up() {
    let runs = |times: &[u64]| Vec::from_iter(times.iter().map(|&time| calls([("f", time)])));
    let desk = desk(runs(&[100, 90, 500, 110, 120]), runs(&[200, 210]));
    write_runs(&desk, "b", "two", runs(&[1000, 1010]));
    write_runs(&desk, "b", "one", [calls([("f", 7), ("g", 3)])]);
    let report = desk.json("diff a b");
    let f = &report["functions"][0];
    assert_eq!(f["before_spread"], json!({"typical": 110, "min": 90, "max": 500, "runs": 5}));
    assert_eq!(f["after_spread"], json!({"typical": 1217, "min": 1207, "max": 1227, "runs": 2}));
    assert_eq!(fields(&json!([f["before"], f["after"]]), "count,self_ns"), json!([[1, 110], [3, 1207]]));
    assert_eq!(
        fields(&json!([report]), "by,before_runs,after_runs,before_self_ns,after_self_ns"),
        json!([["self", 5, 2, 110, 1220]])
    );
    let outcome = desk.run("diff a b");
    assert!(outcome.stdout.contains("90 ns – 500 ns") && outcome.stdout.contains("5 in A and 2 in B"));
    assert_eq!(outcome.stderr, "");
}

#[test]
fn parts_of_one_recording_are_one_run_and_one_run_cannot_tell_noise() {
    let (desk, mut first, mut second) = (Desk::new(), calls([("f", 100)]), TraceBuilder::new());
    (first.ending, second.part) = (Some(Ending::Rotation), 1);
    desk.write("a/t.xray", &first.bytes());
    desk.write("a/t.1.xray", &second.call("f", 200, 300).bytes());
    desk.write("b/t.xray", &calls([("f", 211)]).bytes());
    assert_eq!(
        fields(&desk.json("diff a b")["functions"], "growth,noise,beyond_noise"),
        json!([[11, null, null]])
    );
    let outcome = desk.run("diff a b --fail-above 5%");
    assert_eq!(outcome.status, 3);
    assert!([outcome.stdout, outcome.stderr].iter().all(|text| text.contains("noise cannot be told")));
}

#[test]
fn a_window_counts_from_the_start_of_each_run() {
    let runs = || [0, 1, 2].map(|_| calls([("early", 100), ("late", 100), ("last", 100)]));
    let report = desk(runs(), runs()).json("diff a b --since 100ns --until 250ns --by count");
    let least = |function: &Value| json!([function["name"], function["after_spread"]["min"]]);
    let found: Value = report["functions"].as_array().unwrap().iter().map(least).collect();
    assert_eq!(found, json!([["early", 0], ["last", 0], ["late", 1]]));
}

#[test]
fn processes_that_ran_together_get_a_warning() {
    let (desk, mut run) = (Desk::new(), calls([("f", 100)]));
    desk.write("a/parent.xray", &run.bytes());
    (run.pid, run.monotonic_origin) = (43, run.monotonic_origin + 50);
    desk.write("a/child.xray", &run.bytes());
    assert!(
        desk.run("diff a a")
            .stderr
            .contains(&crate::native("a/parent.xray and a/child.xray count as repeated runs, but overlap"))
    );
}

#[test]
fn a_growth_fails_only_past_the_limit_and_beyond_the_noise() {
    let judge = |a: [u64; 5], b: [u64; 5]| {
        let runs = |times: [u64; 5]| times.map(|time| calls([("f", time), ("g", 1000)]));
        let outcome = desk(runs(a), runs(b)).run("diff a b --fail-above 5%");
        (outcome.status, outcome.stderr.contains("within the noise"))
    };
    let steady = [1000, 1004, 998, 1001, 995];
    assert_eq!(judge(steady, steady.map(|time| time + 300)), (3, false));
    assert_eq!(judge(steady, steady.map(|time| time + 90)), (0, false));
    assert_eq!(judge([700, 1300, 1000, 850, 1150], [1000, 1600, 1300, 1150, 1450]), (0, true));
    // One disturbed run neither makes a regression nor hides one.
    assert_eq!(judge(steady, [1000, 1004, 9000, 1001, 995]), (0, false));
    assert_eq!(judge([1000, 1004, 9000, 1001, 995], steady.map(|time| time + 300)), (3, false));
}

/// Five runs that call `f`, `g` and `h` 40 times for these `times`. Each has its pace, in percent, and its number of
/// preemptions in `f`.
fn disturbed(times: [u64; 3], paces: [u64; 5], preemptions: [u64; 5]) -> Vec<TraceBuilder> {
    let run = |(pace, preemptions): (u64, u64)| {
        calls((0..40).flat_map(|call| {
            let [f, g, h] = times.map(|time| time * pace / 100 + call % 3);
            [("f", f + if call < preemptions { 50_000 } else { 0 }), ("g", g), ("h", h)]
        }))
    };
    paces.into_iter().zip(preemptions).map(run).collect()
}

#[test]
fn preemptions_and_slow_runs_neither_make_a_regression_nor_hide_one() {
    let (even, calm) = ([100; 5], [0; 5]);
    let preemptions = [[0, 3, 1, 0, 4], [2, 5, 1, 6, 3]];
    let paces = [[100, 140, 105, 150, 100], [145, 100, 150, 120, 135]];
    for (paces, preemptions, correction) in [
        ([even; 2], preemptions, "with slow calls evened out"),
        (paces, [calm; 2], "with slow calls and runs evened out"),
        (paces, preemptions, "with slow calls and runs evened out"),
    ] {
        let pair = |f| {
            desk(
                disturbed([1000; 3], paces[0], preemptions[0]),
                disturbed([f, 1000, 1000], paces[1], preemptions[1]),
            )
        };
        let slower = pair(1300);
        for by in ["self", "total", "wall"] {
            assert_eq!(blamed(&pair(1000), &format!("--by {by} --fail-above 5%")), NONE);
            assert_eq!(blamed(&slower, &format!("--by {by} --fail-above 5%")), ["f"]);
        }
        assert!(slower.run("diff a b --fail-above 5%").stderr.contains(correction));
    }
}

#[test]
fn the_corrections_invent_no_regression_and_hide_none() {
    let (paces, calm) = ([100, 140, 105, 150, 100], [0; 5]);
    let against = |b| desk(disturbed([1000; 3], paces, calm), b);
    assert_eq!(blamed(&against(disturbed([1000, 500, 500], paces, calm)), "--fail-above 5%"), NONE);
    assert_eq!(blamed(&against(disturbed([4000; 3], [100; 5], calm)), "--fail-above 5%").len(), 3);

    // The same work, in a few calls or spread over all.
    let (lumpy, spread) =
        (|| disturbed([1000; 3], [100; 5], [1; 5]), || disturbed([2250, 1000, 1000], [100; 5], calm));
    assert_eq!(blamed(&desk(lumpy(), spread()), "--fail-above 5%"), NONE);
    // A slow call that every run has is no preemption.
    assert_eq!(blamed(&desk(disturbed([1000; 3], [100; 5], calm), lumpy()), "--fail-above 5%"), ["f"]);
}

/// `work` runs for 1 µs, and then `query` is polled twice for 10 ns, `wait` apart.
fn awaiting(wait: u64) -> TraceBuilder {
    let mut trace = calls([("work", 1000)]);
    let (function, outcome) = (trace.id("query"), TaskOutcome::Completed);
    trace.enter("query", 1000).event(Event::Poll { task: 1, first: true }).exit("query", 1010);
    trace.enter("query", 1010 + wait).event(Event::Poll { task: 1, first: false });
    trace.event_at(Event::TaskEnd { task: 1, function, outcome }, 1020 + wait).exit("query", 1020 + wait);
    trace
}

#[test]
fn waiting_is_shown_and_can_be_gated() {
    let desk = desk([awaiting(1000)], [awaiting(10_000)]);
    let outcome = desk.run("diff a b --fail-above 20% --top 0");
    assert_eq!(outcome.status, 0);
    assert!(
        outcome.stdout.contains("Waiting changed most in query:\n  1.00 µs in A, 10.0 µs in B (+900.0%)")
    );
    assert!(
        outcome.stderr.contains("calls of query wait longer in B") && outcome.stderr.contains("--by wall")
    );
    assert!(desk.text("diff a b").contains("waiting B"));
    assert_eq!(
        fields(
            &desk.json("diff a b --by wall")["functions"],
            "name,growth,before_waiting_ns,after_waiting_ns"
        ),
        json!([["query", 9000, 1000, 10_000], ["work", 0, null, null]])
    );
    for by in ["wall", "p50", "p99"] {
        assert_eq!(blamed(&desk, &format!("--by {by} --fail-above 20%")), ["query"]);
    }
}

#[test]
fn each_measure_has_its_figure_and_its_base() {
    let run = |script: &str, blocked: u64| {
        let mut trace = TraceBuilder::new();
        trace.enter("main", 0).event(Event::OffCpu { state: OffCpuState::Blocked, from: O, to: O + blocked });
        trace.script(script);
        trace
    };
    let a = run("f>500 f<600 f>600 f<700 f>700 f<800 main<1000", 500);
    let b = run("f>600 f<700 f>700 f<810 f>810 f<930 f>930 f<1080 main<1280", 600);
    let desk = desk([a], [b]);
    for (by, name, growth, percent) in [
        ("self", "f", 180, 18.0),
        ("total", "main", 280, 28.0),
        ("wall", "main", 280, 28.0),
        ("running", "f", 180, 36.0),
        ("p50", "main", 280, 28.0),
        ("p99", "main", 280, 50.0),
        ("count", "f", 1, 33.34),
    ] {
        let first = &desk.json(&format!("diff a b --by {by}"))["functions"][0];
        assert_eq!([&first["name"], &first["growth"]], [&json!(name), &json!(growth)], "{by}");
        assert_eq!(blamed(&desk, &format!("--by {by} --fail-above {percent}%")), NONE, "{by}");
        assert_ne!(blamed(&desk, &format!("--by {by} --fail-above {}%", percent - 0.1)), NONE, "{by}");
    }
}

#[test]
fn a_function_that_a_filter_left_out_for_a_time_is_flagged_and_judged() {
    let mut filtered = calls([("f", 200)]);
    for (at, value) in [(0, "*"), (O + 100, "-f")] {
        filtered.process_event(Event::Setting {
            at,
            name: Text::new("FLIGHTLINE_FILTER"),
            value: Text::new(value),
        });
    }
    let outcome = desk([calls([("f", 100)])], [filtered]).run("diff a b --fail-above 5%");
    assert_eq!(outcome.status, 3);
    assert!(outcome.stdout.contains("partial") && outcome.stderr.contains("only the recorded calls of f"));
}

#[test]
fn a_measure_that_the_traces_lack_is_refused() {
    let desk = desk([calls([("f", 5)])], [calls([("f", 5)])]);
    for (by, cause) in
        [("running", "FLIGHTLINE_COUNTERS=off-cpu"), ("allocations", "FLIGHTLINE_COUNTERS=allocations")]
    {
        let outcome = desk.run(&format!("diff a b --by {by}"));
        assert!(outcome.status == 1 && outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}

#[test]
fn with_a_limit_a_cut_or_lossy_trace_fails() {
    let whole = || calls([("f", 100), ("f", 100)]);
    let ended = |ending| {
        let mut trace = whole();
        trace.ending = ending;
        trace
    };
    let gap = Event::Gap { cause: GapCause::RingFull, calls: 1, events: 0, from: O + 200, to: O + 300 };
    let snapshot = |from, ending| {
        let mut trace = ended(Some(ending));
        trace.origin = Origin::Snapshot;
        trace.event(Event::Covered {
            from,
            to: O + 200,
            has_ended: ending == Ending::Exit,
            ends_others_work: false,
        });
        trace
    };
    assert_eq!(blamed(&desk([whole()], [snapshot(0, Ending::Exit)]), "--fail-above 5%"), NONE);
    let mut marks = TraceBuilder::new();
    marks.event(Event::Thread { os_tid: 1, name: Text::new("main") }).mark("start", 0);
    for (run, cause) in [
        (ended(None), "app1.xray is cut short"),
        (ended(Some(Ending::Rotation)), "parts of the recording"),
        (ended(Some(Ending::Recovery)), "app1.xray was recovered"),
        (ended(Some(Ending::FatalSignal)), "app1.xray is cut short by signal"),
        (whole().event_at(gap, 300).clone(), "app1.xray lost events"),
        (snapshot(O, Ending::Exit), "app1.xray may hold only a part"),
        (snapshot(0, Ending::Trigger), "app1.xray may hold only a part"),
        (marks, "app1.xray holds no whole calls"),
    ] {
        let desk = desk([whole(), whole()], [whole(), run]);
        for sides in ["a b", "b a"] {
            let outcome = desk.run(&format!("diff {sides} --fail-above 5%"));
            assert!(outcome.status == 1 && outcome.stderr.contains(cause), "{cause}: {}", outcome.stderr);
        }
        desk.text("diff a b");
    }
    let desk = desk([whole()], [whole()]);
    desk.write("b/empty.xray", b"");
    assert!(
        desk.run("diff a b --fail-above 5%")
            .stderr
            .contains(&crate::native("cannot judge b: b/empty.xray could not be read"))
    );
}
