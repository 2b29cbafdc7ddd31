//! Tasks, against the report of the slowest calls.

use flightline_format::event::TaskOutcome;
use flightline_format::{Event, Text, Value};
use proptest::prelude::*;

use super::{Drawn, Lane, Limits, NEVER, check, draw, small_limits};
use crate::report::slowest::slowest;
use crate::testing::TraceBuilder;
use crate::timeline::{Step, Timeline};
use crate::trace::{Selection, Trace};

/// Each poll is a task, a thread and a length. A task whose number is odd is dropped after its last poll.
fn polled(polls: &[(u64, u32, u64)]) -> Trace {
    let (mut builder, mut now) = (TraceBuilder::new(), 0);
    for (at, &(task, thread, length)) in polls.iter().enumerate() {
        let first = polls[..at].iter().all(|poll| poll.0 != task);
        builder.block(thread, now).enter("serve", now).event(Event::Poll { task, first });
        if first {
            builder.event(Event::Argument { name: Text::new("id"), value: Value::Unsigned(task) });
        }
        let (function, is_last) = (builder.id("serve"), polls[at + 1..].iter().all(|poll| poll.0 != task));
        if is_last && task % 2 == 0 {
            builder.event(Event::TaskEnd { task, function, outcome: TaskOutcome::Completed });
        }
        builder.exit("serve", now + length);
        if is_last && task % 2 == 1 {
            let end = Event::TaskEnd { task, function, outcome: TaskOutcome::Cancelled };
            builder.block(3 - thread, now + length + 1).event(end);
        }
        now += length + 2;
    }
    Trace::from_bytes([builder.bytes()]).unwrap()
}

#[test]
fn a_poll_knows_its_task_and_its_place_whether_or_not_the_task_is_kept() {
    let polls = prop::collection::vec((0..12u64, 1..3u32, 1..50u64), 1..40);
    check((polls, small_limits(), 0..14usize), |(polls, limits, tasks)| {
        let timeline = Timeline::with_limits(polled(&polls), Limits { tasks, ..limits }, &|_, _| {}).unwrap();
        let (trace, all) = (timeline.trace(), Selection::all(timeline.trace()));
        let (serve, whole) = (trace.find_functions("serve").unwrap(), (0, trace.duration()));
        let reported = slowest(trace, &all, &serve, 99, &|_, _| {}).unwrap();
        let lanes = (0..2).map(|thread| Lane::Calls { thread, depth: 0 });
        let mut drawn: Vec<_> = lanes.flat_map(|lane| draw(&timeline, lane, whole, 4096)).collect();
        drawn.sort_by_key(|poll| poll.start);
        prop_assert_eq!(drawn.len(), polls.len());
        for (at, (poll, &(task, ..))) in drawn.iter().zip(&polls).enumerate() {
            let call = reported.iter().find(|call| call.arguments["id"] == task).unwrap();
            let (ours, theirs) = (timeline.task(poll.id, &NEVER).unwrap(), call.task.unwrap());
            prop_assert_eq!(
                (ours.wall, ours.whole, ours.busy, ours.polls, ours.outcome),
                (call.duration_ns, true, theirs.busy_ns, theirs.polls, theirs.outcome.unwrap().name())
            );
            prop_assert_eq!(ours.arguments, [("id".to_owned(), task.to_string())]);
            prop_assert_eq!(ours.place, Some(polls[..=at].iter().filter(|it| it.0 == task).count() as u64));
            let first = polls.iter().position(|it| it.0 == task).map(|first| drawn[first].id);
            prop_assert_eq!(timeline.step(poll.id, Step::FirstPoll, &all).unwrap(), first);
        }

        let longest =
            timeline.item(timeline.step(drawn[0].id, Step::Slowest, &all).unwrap().unwrap()).unwrap();
        prop_assert_eq!((longest.start, longest.duration), (reported[0].start_ns, reported[0].duration_ns));
        let rows: Vec<_> =
            (0..12).map(|row| draw(&timeline, Lane::Tasks { process: 0, row }, whole, 4096)).collect();
        prop_assert!(rows.iter().all(|row| row.is_sorted_by(|a, b| a.end <= b.start)));
        let is_reported = |it: &Drawn| {
            reported.iter().any(|call| (call.start_ns, call.duration_ns) == (it.start, it.longest))
        };
        prop_assert!(rows.iter().flatten().all(is_reported));
        let count = rows.iter().flatten().count();
        prop_assert!(count >= tasks.min(reported.len()));
        prop_assert_eq!(count as u64 + timeline.tasks.not_drawn(), reported.len() as u64);
        prop_assert_eq!(timeline.summary().warnings.is_empty(), count == reported.len());
        Ok(())
    });
}
