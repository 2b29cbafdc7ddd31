//! The reports, on traces whose figures can be worked out by eye.

mod coverage;
mod frames;

use flightline_format::event::{GapCause, OffCpuState, TaskOutcome};
use flightline_format::{Event, Text, Value};
use serde_json::json;

use super::account::{Grouping, Row, account};
use super::tree::{Scope, tree};
use super::*;
use crate::model::counting::Uncounted;
use crate::model::off_cpu::TimeSplit;
use crate::testing::TraceBuilder;
use crate::trace::{FunctionId, Selection, Trace, Window};
use crate::util::Progress;

const O: u64 = TraceBuilder::ORIGIN;
const QUIET: Progress<'static> = &|_, _| {};

fn open(builder: &TraceBuilder) -> Trace {
    let trace = Trace::from_bytes([builder.bytes()]).unwrap();
    assert_eq!(trace.warnings(), []);
    trace
}

fn row_in<'a>(trace: &'a Trace, window: Window, name: &str) -> Row<'a> {
    let rows = account(trace, &Selection { window, ..Selection::all(trace) }, Grouping::Function, QUIET);
    rows.unwrap().into_iter().find(|row| row.name == name).unwrap()
}

fn row<'a>(trace: &'a Trace, name: &str) -> Row<'a> {
    row_in(trace, Window::ALL, name)
}

/// Count, sum, total and self time.
fn times(row: &Row<'_>) -> [u64; 4] {
    [row.count, row.sum_ns, row.total_ns, row.self_ns]
}

fn uncounted(clipped: u64, abandoned: u64, open: u64) -> Uncounted {
    Uncounted { clipped, abandoned, open }
}

fn gap(calls: u64, events: u64, from: u64, to: u64) -> Event<'static> {
    Event::Gap { cause: GapCause::RingFull, calls, events, from: O + from, to: O + to }
}

fn off_cpu(state: OffCpuState, from: u64, to: u64) -> Event<'static> {
    Event::OffCpu { state, from: O + from, to: O + to }
}

#[test]
fn recursion_counts_once_in_the_total() {
    let trace = open(TraceBuilder::new().script("f>0 g>10 f>20 f<50 g<60 f>70 f<80 f<100 f>200 f<205"));
    assert_eq!(times(&row(&trace, "f")), [4, 145, 105, 85]);
    assert_eq!(times(&row(&trace, "g")), [1, 50, 50, 20]);
}

#[test]
fn ticks_are_summed_before_they_are_rounded() {
    let mut builder = TraceBuilder::new();
    builder.header.frequency = 3_000_000_000;
    for call in 0..3000 {
        builder.call("f", 3 * call, 3 * call + 1);
    }
    assert_eq!(times(&row(&open(&builder), "f")), [3000, 1000, 1000, 1000]);
}

#[test]
fn calls_with_an_unknown_end_are_tallied_and_not_timed() {
    let mut builder = TraceBuilder::new();
    builder.event(Event::Clipped { count: 2 }).script("main>0 f>0 f>10 f<30 f<100 g>100 h>110 h>120");
    builder.event(Event::Abandoned { count: 1 }).script("h<150 g<200 f>300");
    let trace = open(&builder);
    let found = ["main", "f", "g", "h"].map(|name| row(&trace, name)).map(|row| (times(&row), row.uncounted));
    let expected = [
        ([0, 0, 0, 0], uncounted(1, 0, 1)),
        ([1, 20, 20, 20], uncounted(1, 0, 1)),
        ([1, 100, 100, 10], uncounted(0, 0, 0)),
        ([0, 0, 0, 0], uncounted(0, 2, 0)),
    ];
    assert_eq!(found, expected);
}

#[test]
fn an_exit_without_its_entry_is_clipped_and_closes_nothing() {
    let trace = open(TraceBuilder::new().script("f<0 g>10 h<20 g<30"));
    assert_eq!(row(&trace, "f").uncounted, uncounted(1, 0, 0));
    assert_eq!(times(&row(&trace, "g")), [1, 20, 20, 20]);
}

#[test]
fn a_gap_is_nobodys_self_time() {
    let mut builder = TraceBuilder::new();
    builder.script("main>0 f>100").event(gap(7, 0, 60, 150)).script("f<200 main<1000");
    let trace = open(&builder);
    assert_eq!(times(&row(&trace, "f")), [1, 100, 100, 50]);
    assert_eq!(times(&row(&trace, "main")), [1, 1000, 1000, 860]);
    assert_eq!(trace.tally().dropped_calls, 7);
}

#[test]
fn a_window_counts_only_the_calls_inside_it() {
    let trace = open(TraceBuilder::new().script("f>0 f<5 f>8 f<12 f>14 f<17 f>19 f<25 f>30 f<31"));
    let row = row_in(&trace, Window { since: 10, until: 20 }, "f");
    assert_eq!((times(&row), row.uncounted), ([1, 3, 3, 3], uncounted(1, 0, 1)));
}

/// Task 1 moves between threads and completes, 2 is cancelled elsewhere, 3 never ends, 4 began earlier.
fn tasks() -> Trace {
    let mut builder = TraceBuilder::new();
    let function = builder.id("fetch");
    let poll = |builder: &mut TraceBuilder, task, first, start, end, outcome: Option<_>| {
        builder.enter("fetch", start).event(Event::Poll { task, first });
        if first {
            builder.event(Event::Argument { name: Text::new("id"), value: Value::Unsigned(task) });
        }
        if let Some(outcome) = outcome {
            builder.event(Event::TaskEnd { task, function, outcome });
        }
        builder.exit("fetch", end);
    };
    poll(&mut builder, 1, true, 0, 10, None);
    poll(&mut builder, 2, true, 20, 25, None);
    poll(&mut builder, 3, true, 30, 31, None);
    poll(&mut builder, 1, false, 9_000_000, 9_000_030, Some(TaskOutcome::Completed));
    builder.block(2, 40);
    poll(&mut builder, 4, false, 40, 42, Some(TaskOutcome::Completed));
    builder.event_at(Event::TaskEnd { task: 2, function, outcome: TaskOutcome::Cancelled }, 520);
    poll(&mut builder, 1, false, 600, 620, None);
    open(&builder)
}

#[test]
fn a_future_counts_once_with_busy_and_wall_time_apart() {
    let trace = tasks();
    let row = row(&trace, "fetch");
    assert_eq!((times(&row), row.min_ns, row.max_ns), ([2, 68, 68, 68], 5, 60));
    assert_eq!(row.uncounted, uncounted(1, 0, 1));
    let tasks = row.tasks.unwrap();
    assert_eq!((tasks.polls, tasks.cancelled, tasks.busy_ns, tasks.wall_ns), (4, 1, 65, 9_000_530));
}

#[test]
fn the_slowest_futures_are_those_with_the_most_wall_time() {
    let trace = tasks();
    let calls = slowest::slowest(&trace, &Selection::all(&trace), &[FunctionId(0)], 5, QUIET).unwrap();
    let found: Vec<_> = calls.iter().map(|c| json!([c.duration_ns, c.self_ns, c.arguments])).collect();
    let expected =
        json!([[9_000_030, 60, {"id": 1}], [9_000_000, 1, {"id": 3}], [500, 5, {"id": 2}], [2, 2, {}]]);
    assert_eq!(json!(found), expected);
    let tallies = [uncounted(0, 0, 0), uncounted(0, 0, 1), uncounted(0, 0, 0), uncounted(1, 0, 0)];
    assert_eq!(calls.iter().map(|call| call.uncounted).collect::<Vec<_>>(), tallies);
    assert_eq!(calls[2].task.unwrap().outcome, Some(TaskOutcome::Cancelled));
}

#[test]
fn slowest_calls_keep_their_own_arguments_and_stacks() {
    let mut builder = TraceBuilder::new();
    let argument = |value| Event::Argument { name: Text::new("n"), value: Value::Signed(value) };
    builder.script("main>0 f>0").event(argument(1)).script("f>10").event(argument(2)).script("f<40");
    builder.event(Event::Property { key: Text::new("hit"), value: Value::Bool(false) });
    builder.script("f<50 f>50 f<51 main<60");
    let trace = open(&builder);
    let calls = slowest::slowest(&trace, &Selection::all(&trace), &[FunctionId(1)], 2, QUIET).unwrap();
    let found: Vec<_> =
        calls.iter().map(|c| json!([c.duration_ns, c.stack.len(), c.arguments, c.properties])).collect();
    assert_eq!(found, [json!([50, 2, {"n": 1}, {"hit": false}]), json!([30, 3, {"n": 2}, {}])]);
}

#[test]
fn wall_time_splits_into_running_preempted_and_blocked() {
    let mut builder = TraceBuilder::new();
    builder
        .script("main>0 sleep>10")
        .event(off_cpu(OffCpuState::Blocked, 15, 95))
        .script("sleep<100 spin>100");
    builder.event(off_cpu(OffCpuState::Preempted, 120, 150)).script("spin<200 main<200");
    let trace = open(&builder);
    let split = |running_ns, preempted_ns, blocked_ns| TimeSplit {
        running_ns,
        preempted_ns,
        blocked_ns,
        unknown_ns: 0,
    };
    let found = ["sleep", "spin", "main"].map(|name| row(&trace, name).split.unwrap());
    assert_eq!(found, [split(10, 0, 80), split(70, 30, 0), split(90, 30, 80)]);
    let calls = slowest::slowest(&trace, &Selection::all(&trace), &[FunctionId(1)], 1, QUIET).unwrap();
    assert_eq!(calls[0].split, Some(split(10, 0, 80)));
    assert_eq!(row(&open(TraceBuilder::new().call("f", 0, 1)), "f").split, None);
}

#[test]
fn callers_are_told_apart_by_site() {
    let mut builder = TraceBuilder::new();
    builder
        .process_event(Event::Site { id: 9, line: 33, file: Text::new("a.rs") })
        .script("f>0 f<1 main>1 f>10");
    builder.event(Event::Caller { site: 9 }).script("f>20 f>21 f<25 f<30 f<50 f>60 f<62 main<70");
    let trace = open(&builder);
    let callers = callers::callers(&trace, &Selection::all(&trace), &[FunctionId(0)], None, QUIET).unwrap();
    let name = |function| &*trace.function(function).name;
    let line = |site| trace.site(site).line;
    let found: Vec<_> = callers
        .iter()
        .map(|c| (c.origin.caller.map(name), c.origin.site.map(line), c.count, c.total_ns))
        .collect();
    let expected = [
        (Some("main"), Some(33), 1, 40),
        (Some("f"), None, 2, 10),
        (Some("main"), None, 1, 2),
        (None, None, 1, 1),
    ];
    assert_eq!(found, expected);
}

fn outline(trace: &Trace, from: Option<&str>, depth: Option<u32>) -> Vec<String> {
    let from = from.map(|name| trace.find_functions(name).unwrap());
    let nodes = tree(trace, &Selection::all(trace), Scope { from: from.as_deref(), depth }, QUIET).unwrap();
    let line = |n: &tree::Node| {
        format!("{} {} {}x {}/{}", n.depth, trace.function(n.function).name, n.count, n.self_ns, n.total_ns)
    };
    nodes.nodes.iter().map(line).collect()
}

#[test]
fn a_tree_runs_from_a_function_to_a_depth() {
    let mut builder = TraceBuilder::new();
    builder.script("main>0 a>0 b>1 c>2 c<4 b<5 a<10 b>10 c>11 b>12 b<13 c<30 b<40");
    let trace = open(builder.block(2, 0).script("b>0 b<7"));
    assert_eq!(
        outline(&trace, None, Some(1)),
        ["0 main 0x 0/0", "1 b 1x 11/30", "1 a 1x 6/10", "0 b 1x 7/7"]
    );
    assert_eq!(outline(&trace, Some("b"), None), ["0 b 3x 20/41", "1 c 2x 20/21", "2 b 1x 1/1"]);
    assert_eq!(outline(&trace, Some("b"), Some(0)), ["0 b 3x 20/41"]);
}

#[test]
fn workers_sum_to_what_one_would() {
    let mut builder = TraceBuilder::new();
    for tid in 1..=4 {
        builder.block(tid, 0).enter("main", 0);
        for call in 0..150_000 {
            builder.call(
                ["a", "b", "c", "d", "e", "f"][(call + tid as usize) % 6],
                call as u64 * 4,
                call as u64 * 4 + 2,
            );
        }
        builder.exit("main", 600_000);
    }
    let trace = open(&builder);
    assert_eq!(times(&row(&trace, "f")), [100_000, 200_000, 200_000, 200_000]);
    let outline = outline(&trace, None, None);
    assert_eq!((outline.len(), &*outline[0]), (7, "0 main 4x 1200000/2400000"));
    assert!(outline[1..].iter().all(|line| line.ends_with("100000x 200000/200000")));
}

#[test]
fn a_large_thread_sums_the_same_with_a_helper() {
    let mut builder = TraceBuilder::new();
    builder.script("early>0 early<7");
    (1..300_000).for_each(|call| _ = builder.call("f", call * 10, call * 10 + call % 3));
    let (trace, rows) = (open(&builder), [[1, 7, 7, 7], [299_999, 300_000, 300_000, 300_000]]);
    for grouping in [Grouping::Function, Grouping::FunctionAndThread] {
        let found = account(&trace, &Selection::all(&trace), grouping, QUIET).unwrap();
        assert_eq!(found.iter().map(times).collect::<Vec<_>>(), rows);
    }
}

#[test]
fn muted_functions_are_partial_and_extend_the_filter() {
    let mut builder = TraceBuilder::new();
    builder.script("a::f>0 a::f<1 b::g>1 b::g<2 c>2 c<3");
    assert_eq!(permanent_filter(&open(&builder)), None);
    for function in [1, 2] {
        builder.process_event(Event::Muted { function, muted: true, at: O });
    }
    let trace = open(&builder);
    assert_eq!([row(&trace, "a::f").partial, row(&trace, "c").partial], [true, false]);
    assert_eq!(permanent_filter(&trace).unwrap(), "*,-a::f,-b::g");
    builder.process_event(Event::Setting {
        at: 0,
        name: Text::new("FLIGHTLINE_FILTER"),
        value: Text::new("*::*"),
    });
    assert_eq!(permanent_filter(&open(&builder)).unwrap(), "*::*,-a::f,-b::g");
}

#[test]
fn an_id_that_lost_the_race_for_a_name_does_not_split_its_function() {
    let (mut plain, mut raced) = (TraceBuilder::new(), TraceBuilder::new());
    plain.script("f>0 f<10");
    raced.pid += 1;
    let unused = raced.id("f");
    raced.block(2, 0).script("g>0 g<10");
    let (id, file) = (raced.id("g"), Text::new("app.rs"));
    for (builder, id) in [(&mut plain, unused), (&mut raced, id)] {
        builder.process_event(Event::Function { id, line: 1, name: Text::new("f"), file });
    }
    raced.process_event(Event::Function { id: unused, line: 1, name: Text::new("f"), file });
    let trace = Trace::from_bytes([plain.bytes(), raced.bytes()]).unwrap();
    assert_eq!(row(&trace, "f").count, 2);
}
