//! What a frame or a call waited for, to the nanosecond. `tests/waits` has real executors.

use flightline_format::Event;
use flightline_format::event::{GapCause, TaskOutcome};
use serde_json::{Value, json};

use crate::testing::TraceBuilder;
use crate::view::linked::{linked, recording_wakes};
use crate::{Desk, fields};

const US: u64 = 1000;

fn waits(subject: &Value) -> Value {
    fields(&subject["waited_for"], "name,duration_ns,how,args")
}

#[test]
fn the_holder_of_the_lock_and_of_the_thread_are_named_and_nothing_else() {
    let desk = Desk::with(&linked(true));
    let (frame, call) =
        (&desk.json("frames t.xray")["slowest"][0], &desk.json("slowest --of request t.xray")["calls"][0]);
    let expected = json!([
        ["app::holder", 38_990 * US, "awaiting", {"id": 7}],
        ["app::hog", 9900 * US, "holding-thread", {"id": 9}]
    ]);
    assert_eq!([waits(frame), waits(call)], [expected.clone(), expected]);
    assert_eq!(
        [&frame["queued_ns"], &call["queued_ns"], &call["waiting_ns"]],
        [9900 * US, 9900 * US, 39_000 * US]
    );
    for report in ["frames", "slowest --of request"] {
        let text = desk.text(&format!("{report} t.xray"));
        assert!(text.contains("39.0 ms  app::holder(id = 7), which awaited a timer"), "{text}");
        assert!(text.contains("9.90 ms  app::hog(id = 9), which held thread 2"), "{text}");
    }
}

#[test]
fn a_wake_that_is_not_in_the_trace_ends_the_path_as_unknown() {
    let frame = &Desk::with(&linked(false)).json("frames t.xray")["slowest"][0];
    assert_eq!(waits(frame), json!([["unknown", 48_900 * US, "unknown", {}]]));
}

#[test]
fn nobody_is_blamed_for_a_time_in_which_a_worker_lost_events() {
    let mut trace = linked(true);
    let [from, to] = [10_000, 30_000].map(|time| TraceBuilder::ORIGIN + time * US);
    trace.block(4, 9000 * US).event(Event::Wake { task: 99, site: 0 });
    trace.event_at(Event::Gap { cause: GapCause::RingFull, calls: 1, events: 3, from, to }, 30_000 * US);
    let frame = &Desk::with(&trace).json("frames t.xray")["slowest"][0];
    assert_eq!(
        fields(&frame["waited_for"], "name,duration_ns"),
        json!([["unknown", 20_010 * US], ["app::holder", 18_990 * US], ["app::hog", 9900 * US]])
    );
}

/// A poll from `start` to `end`, in microseconds. A task that `ends` is complete after it.
fn poll(trace: &mut TraceBuilder, name: &str, task: u64, [first, ends]: [bool; 2], [start, end]: [u64; 2]) {
    let (function, outcome) = (trace.id(name), TaskOutcome::Completed);
    trace.enter(name, start * US).event(Event::Poll { task, first });
    ends.then(|| trace.event(Event::TaskEnd { task, function, outcome }));
    trace.exit(name, end * US);
}

#[test]
fn a_late_timer_is_put_down_to_a_long_poll_though_a_backlog_comes_between() {
    // `hog` has the only worker from 10 to 90 ms. Then come `others`, and perhaps a timer of the first of them.
    let waited_for = |others: &[[u64; 2]], served_between: Option<u64>| {
        let mut trace = recording_wakes();
        let timer =
            |trace: &mut TraceBuilder, task, at| _ = trace.event_at(Event::Wake { task, site: 1 }, at * US);
        poll(&mut trace, "sleeper", 1, [true, false], [0, 10]);
        timer(&mut trace, 1, 1010);
        poll(&mut trace, "sleeper", 1, [false, true], [1020, 1030]);
        poll(&mut trace, "sleeper", 2, [true, false], [8980, 8990]);
        poll(&mut trace, "hog", 3, [true, false], [10_000, 90_000]);
        for (task, &times) in (10..).zip(others) {
            poll(&mut trace, "other", task, [true, false], times);
            served_between.filter(|_| task == 10).into_iter().for_each(|at| timer(&mut trace, task, at));
        }
        let end = others.last().unwrap()[1];
        timer(&mut trace, 2, end + 10);
        poll(&mut trace, "sleeper", 2, [false, true], [end + 20, end + 30]);
        let call = &Desk::with(&trace).json("slowest --of sleeper t.xray")["calls"][0];
        fields(&call["waited_for"], "name,duration_ns,how")
    };
    let backlog = [[90_000, 93_000], [93_000, 97_000]];
    assert_eq!(
        waited_for(&backlog, None),
        json!([
            ["hog", 80_000 * US, "holding-thread"],
            ["other", 4000 * US, "holding-thread"],
            ["other", 3000 * US, "holding-thread"],
            ["sleeper", 1010 * US, "awaiting"]
        ])
    );
    let long_backlog = Vec::from_iter((90..120).map(|ms| [ms * 1000, (ms + 1) * 1000]));
    for (others, served_between, why_not) in [
        (&backlog[..], Some(93_000), "it was not due when timers were served"),
        (&[[91_500, 93_000], [94_500, 97_000]], None, "the worker was idle"),
        (&long_backlog, None, "it may well have become due since"),
    ] {
        assert_eq!(waited_for(others, served_between)[0][0], "sleeper", "{why_not}");
    }
}

#[test]
fn a_burst_of_wakes_has_one_cause_though_its_thread_loses_the_cpu_in_between() {
    let waited_for = |times: [u64; 3]| {
        let mut trace = recording_wakes();
        let poll = |trace: &mut TraceBuilder, name, task, first: bool, start| {
            poll(trace, name, task, [first, !first], [start, start + 10]);
        };
        poll(&mut trace, "writer", 9, true, 0);
        trace.event_at(Event::Wake { task: 9, site: 1 }, 39_980 * US);
        poll(&mut trace, "writer", 9, false, 39_990);
        (1..).zip(times).for_each(|(task, at)| _ = trace.event_at(Event::Wake { task, site: 2 }, at * US));
        trace.block(2, 0);
        (1..=3).for_each(|task| poll(&mut trace, "reader", task, true, 100 * task));
        (1..).zip(times).for_each(|(task, at)| poll(&mut trace, "reader", task, false, at + 5));
        let report = Desk::with(&trace).json("slowest --of reader t.xray");
        Value::from_iter(
            report["calls"].as_array().unwrap().iter().map(|it| it["waited_for"][0]["name"].clone()),
        )
    };
    assert_eq!(waited_for([40_010, 40_040, 40_070]), json!(["writer", "writer", "writer"]));
    assert_eq!(waited_for([40_010, 40_400, 43_000]), json!(["writer", "writer", "writer"]));
    assert_eq!(waited_for([41_000, 41_400, 43_000]), json!(["reader", "reader", "reader"]), "timers");
}

#[test]
fn a_task_is_joined_although_the_wakes_of_its_signal_come_first() {
    let waited_for = |signals: [u64; 2], joined: u64| {
        let mut trace = recording_wakes();
        poll(&mut trace, "joiner", 1, [true, false], [0, 10]);
        poll(&mut trace, "writer", 2, [true, false], [20, 30]);
        trace.event_at(Event::Wake { task: 2, site: 1 }, 39_980 * US);
        poll(&mut trace, "writer", 2, [false, true], [39_990, 40_000]);
        (3..).zip(signals).for_each(|(task, at)| _ = trace.event_at(Event::Wake { task, site: 2 }, at * US));
        trace.event_at(Event::Wake { task: 1, site: 3 }, joined * US);
        poll(&mut trace, "joiner", 1, [false, true], [joined + 10, joined + 20]);
        Desk::with(&trace).json("slowest --of joiner t.xray")["calls"][0]["waited_for"][0]["name"].clone()
    };
    assert_eq!(waited_for([40_010, 40_700], 40_710), "writer");
    assert_eq!(waited_for([40_010, 40_700], 41_700), "joiner", "a timer, long after the signal");
    assert_eq!(waited_for([40_600, 40_700], 40_710), "joiner", "none of them follows the end");
}

#[test]
fn linked_work_goes_under_its_origin_only_when_asked() {
    let desk = Desk::with(&linked(true));
    let callers = |options| {
        fields(&desk.json(&format!("callers --of resize {options} t.xray"))["callers"], "name,count")
    };
    assert_eq!(callers("--linked"), json!([["app::request", 1]]));
    assert_ne!(callers(""), callers("--linked"));
}

#[test]
fn a_thread_waited_for_work_whose_guard_outlasts_the_reply() {
    let mut trace = TraceBuilder::new();
    trace.enter("submit", 0).event_at(Event::Flow { id: 1 }, US).exit("submit", 9020 * US);
    trace.block(2, 10 * US).event(Event::Follow { id: 1 }).call("job", 10 * US, 9000 * US);
    trace.event_at(Event::Unfollow { id: 1 }, 9500 * US);
    let call = &Desk::with(&trace).json("slowest --of submit t.xray")["calls"][0];
    assert_eq!(waits(call), json!([["job", 8990 * US, "running", {}]]));
}

#[test]
fn a_pool_that_has_stolen_other_work_holds_the_caller_up() {
    let waited_for = |other_begins| {
        let mut trace = TraceBuilder::new();
        trace.enter("render", 0).event_at(Event::Flow { id: 1 }, US).exit("render", 20_050 * US);
        for (thread, end) in [(2, 1000), (3, 9000)] {
            trace.block(thread, 10 * US).event(Event::Follow { id: 1 }).call("tile", 10 * US, end * US);
            trace.event(Event::Unfollow { id: 1 });
        }
        trace.block(2, other_begins * US).call("other", other_begins * US, 20_000 * US);
        waits(&Desk::with(&trace).json("slowest --of render t.xray")["calls"][0])
    };
    assert_eq!(
        waited_for(1100),
        json!([["other", 11_000 * US, "holding-thread", {}], ["tile", 8990 * US, "running", {}]])
    );
    assert_eq!(waited_for(9100), json!([]), "by then the pool had nothing of its to do");
}
