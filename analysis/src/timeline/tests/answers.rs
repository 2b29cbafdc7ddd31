//! Details, steps, ranges and causes against the twin.

use std::cmp::Reverse;

use flightline_format::event::{GapCause, OffCpuState};
use flightline_format::{Event, Text};
use proptest::prelude::*;

use super::twin::{Thing, scripts};
use super::{Lane, Limits, NEVER, check, draw, index, small_limits, window_in, windows};
use crate::model::off_cpu::TimeSplit;
use crate::report::frames::{Wanted, frames};
use crate::report::slowest::slowest;
use crate::testing::TraceBuilder;
use crate::timeline::item::Details;
use crate::timeline::lane::LaneKey;
use crate::timeline::report::FlameNode;
use crate::timeline::{ItemId, Step, Timeline};
use crate::trace::{FunctionId, Selection, ThreadId, Trace, Window};

/// The ids of all calls, in the twin's order.
fn call_ids(timeline: &Timeline) -> Vec<ItemId> {
    let (mut reader, mut ids) = (timeline.reader(), Vec::new());
    for segment in timeline.threads.iter().flat_map(|thread| &thread.segments) {
        let items = reader.read(segment.number).unwrap().items();
        ids.extend(items.filter(|(lane, _)| matches!(lane, LaneKey::Calls { .. })).map(|(_, call)| call.id));
    }
    ids.sort_unstable();
    ids
}

#[test]
fn details_and_steps_agree_with_a_search_of_all_calls() {
    let cases = (scripts(), small_limits(), any::<[prop::sample::Index; 12]>());
    check(cases, |(script, limits, picks)| {
        let (timeline, twin) = index(&script, limits);
        let ids = call_ids(&timeline);
        prop_assert_eq!(ids.len(), twin.calls.len());
        prop_assume!(!ids.is_empty());
        let all = || twin.calls.iter().zip(ids.iter().copied());
        for (call, id) in picks.iter().map(|pick| all().nth(pick.index(ids.len())).unwrap()) {
            let item = timeline.item(id).unwrap();
            let Details::Call(details) = item.details else { panic!("{id:?} is no call") };
            prop_assert_eq!(
                (item.thread, &item.name, item.start, item.duration),
                (call.thread, &call.name, call.start, call.length())
            );
            prop_assert_eq!(
                (&details.stack[..], &details.properties),
                (&call.callers[..call.callers.len().min(64)], &call.properties)
            );
            let inside = |things: &[Thing], is_wanted: &dyn Fn(&Thing) -> bool| -> u64 {
                things
                    .iter()
                    .filter(|other| other.thread == call.thread && is_wanted(other))
                    .map(|other| other.overlap(call.start, call.end))
                    .sum()
            };
            let in_callees = inside(&twin.calls, &|other| other.callers.len() == call.callers.len() + 1);
            prop_assert_eq!(details.self_time, (!call.is_open).then(|| call.length() - in_callees));
            if !call.is_open {
                prop_assert_eq!(
                    details.off_cpu.map_or(0, |off| off.blocked_ns),
                    inside(&twin.blocked, &|_| true)
                );
            }

            let step = |step| timeline.step(id, step, &Selection::all(timeline.trace())).unwrap();
            let series = |is_member: &dyn Fn(&Thing) -> bool| -> Vec<_> {
                all().filter(|(other, _)| is_member(other)).map(|(other, id)| (other.end, id)).collect()
            };
            let mut families = vec![(Step::Previous, Step::Next, series(&|other| other.name == call.name))];
            families.extend(
                call.task
                    .map(|_| (Step::PreviousPoll, Step::NextPoll, series(&|other| other.task == call.task))),
            );
            for (back, on, series) in families {
                prop_assert_eq!(
                    step(back),
                    series.iter().filter(|&&other| other < (call.end, id)).max().map(|other| other.1)
                );
                prop_assert_eq!(
                    step(on),
                    series.iter().filter(|&&other| other > (call.end, id)).min().map(|other| other.1)
                );
            }
            let caller =
                all().find(|&(other, later)| later > id && other.callers.len() + 1 == call.callers.len());
            prop_assert_eq!(step(Step::Caller), caller.map(|(_, id)| id));
            let namesakes = all().filter(|(other, _)| other.name == call.name);
            let slowest = namesakes.max_by_key(|&(other, id)| (!other.is_open, other.length(), Reverse(id)));
            match call.task {
                None => prop_assert_eq!(step(Step::Slowest), slowest.map(|(_, id)| id)),
                Some(_) => prop_assert_eq!(step(Step::Slowest).map(|task| task.segment), Some(ItemId::TASKS)),
            }

            let own_thread = Selection { threads: vec![ThreadId(call.thread)], window: Window::ALL };
            let later = series(&|other| other.name == call.name && other.thread == call.thread);
            prop_assert_eq!(
                timeline.step(id, Step::Next, &own_thread).unwrap(),
                later.into_iter().filter(|&other| other > (call.end, id)).min().map(|other| other.1)
            );
        }
        Ok(())
    });
}

#[test]
fn a_range_adds_up_what_lies_in_it() {
    let cases = (scripts(), small_limits(), windows());
    check(cases, |(script, limits, windows)| {
        let (timeline, twin) = index(&script, limits);
        let ids = call_ids(&timeline);
        for (from, to) in windows.into_iter().map(|window| window_in(&twin, window)) {
            let selection =
                Selection { window: Window { since: from, until: to }, ..Selection::all(timeline.trace()) };
            let report = timeline.report(&selection, &NEVER).unwrap();
            let time_of = |is_wanted: &dyn Fn(&Thing) -> bool| -> u64 {
                twin.calls.iter().filter(|call| is_wanted(call)).map(|call| call.overlap(from, to)).sum()
            };
            let touching =
                || twin.calls.iter().zip(&ids).filter(|(call, _)| call.start <= to && call.end >= from);
            prop_assert!(timeline.calls_in(&selection) >= touching().count() as u64);
            for (function, name) in
                (0..).map(FunctionId).zip(timeline.trace().functions().iter().map(|function| &function.name))
            {
                let whole = || {
                    twin.calls.iter().filter(|call| {
                        // No task of the twin's has a first poll, so none is whole.
                        let is_whole = !call.is_open && call.task.is_none();
                        call.name == *name && is_whole && from <= call.start && call.end <= to
                    })
                };
                let total = time_of(&|call| call.name == *name && !call.callers.contains(name));
                let own =
                    time_of(&|call| call.name == *name) - time_of(&|call| call.callers.first() == Some(name));
                let row = report
                    .functions
                    .iter()
                    .find(|row| row.name == *name)
                    .map(|row| [row.count, row.max, row.total, row.self_time]);
                prop_assert_eq!(
                    row.unwrap_or_default(),
                    [whole().count() as u64, whole().map(Thing::length).max().unwrap_or(0), total, own]
                );

                let calls = touching().filter(|(call, _)| call.name == *name);
                let slowest = calls.max_by_key(|&(call, id)| (!call.is_open, call.length(), Reverse(id)));
                let found = timeline.slowest_call(function, &selection).unwrap();
                match slowest {
                    Some((call, _)) if call.task.is_some() => {
                        prop_assert!(timeline.tasks.get(found.unwrap()).is_some())
                    }
                    // A task can be alive in a window without being polled there.
                    None => prop_assert!(found.is_none_or(|id| timeline.tasks.get(id).is_some())),
                    Some((_, &id)) => prop_assert_eq!(found, Some(id)),
                }
            }

            let mut path: Vec<&FlameNode> = Vec::new();
            for node in report.flame.iter().flatten() {
                path.truncate(node.depth as usize);
                prop_assert!(path.last().is_none_or(|parent| parent.offset <= node.offset
                    && node.offset + node.total <= parent.offset + parent.total));
                let callers = || path.iter().skip(1).rev().map(|node| &node.name);
                let expected = match node.depth {
                    0 => time_of(&|call| call.callers.is_empty()),
                    _ => time_of(&|call| call.name == node.name && call.callers.iter().eq(callers())),
                };
                prop_assert_eq!(node.total, expected);
                path.push(node);
            }
        }
        Ok(())
    });
}

#[test]
fn a_frame_has_the_causes_that_the_report_gives() {
    let cases = (scripts(), small_limits());
    check(cases, |(script, limits)| {
        let (timeline, _) = index(&script, limits);
        let trace = timeline.trace();
        let mut reader = timeline.reader();
        let mut all = Vec::new();
        for segment in timeline.threads.iter().flat_map(|thread| &thread.segments) {
            all.extend(reader.read(segment.number).unwrap().frames.clone());
        }
        for name in ["frame", "request"] {
            for slow in
                frames(trace, &Selection::all(trace), name, Wanted::top(2), &|_, _| {}).unwrap().slowest
            {
                let is_it = |&&(key, _, frame): &&(LaneKey, _, _)| {
                    frame == slow.frame && timeline.item_name(key, 0).as_deref() == Some(name)
                };
                let causes = timeline.causes(all.iter().find(is_it).unwrap().1, &NEVER).unwrap();
                let ours: Vec<_> =
                    causes.causes.iter().filter_map(|cause| Some((cause.function?, cause.excess))).collect();
                let theirs: Vec<_> =
                    slow.explanation.causes.iter().map(|cause| (cause.function.0, cause.excess_ns)).collect();
                prop_assert_eq!((causes.index, ours), (Some(slow.index), theirs));
            }
        }
        Ok(())
    });
}

#[test]
fn a_frame_awaits_the_same_wherever_segments_begin() {
    let (mut builder, name) = (TraceBuilder::new(), Text::new("request"));
    builder.enter("serve", 0).event(Event::Poll { task: 1, first: true }).script("f>1 f<2 f>3 f<4");
    builder.event_at(Event::FrameBegin { id: 1, name }, 10).script("serve<11 serve>511");
    builder.event(Event::Poll { task: 1, first: false });
    builder.event_at(Event::FrameEnd { id: 1, duration: 502, name }, 512).exit("serve", 513);
    for segment_records in 1..20 {
        let (trace, limits) =
            (Trace::from_bytes([builder.bytes()]), Limits { segment_records, ..Limits::USUAL });
        let timeline = Timeline::with_limits(trace.unwrap(), limits, &|_, _| {}).unwrap();
        let frame = draw(&timeline, Lane::Frames { series: 0, process: None }, (0, 513), 513)[0].id;
        let causes = timeline.causes(frame, &NEVER).unwrap().causes;
        assert_eq!(causes.iter().map(|cause| cause.excess).collect::<Vec<_>>(), [502], "{segment_records}");
    }
}

#[test]
fn a_range_leaves_out_gaps_once_and_takes_a_call_that_is_abandoned_later_as_open() {
    let gap = |from, to| Event::Gap { cause: GapCause::RingFull, calls: 1, events: 0, from, to };
    let mut builder = TraceBuilder::new();
    builder
        .enter("main", 0)
        .event_at(gap(1010, 1030), 30)
        .event_at(gap(1020, 1040), 40)
        .script("f>60 main<200");
    let timeline = Timeline::new(Trace::from_bytes([builder.bytes()]).unwrap(), &|_, _| {}).unwrap();
    let selection = Selection { window: Window { since: 0, until: 100 }, ..Selection::all(timeline.trace()) };
    let report = timeline.report(&selection, &NEVER).unwrap();
    let rows: Vec<_> = report.functions.iter().map(|row| (&*row.name, row.total, row.self_time)).collect();
    assert_eq!(rows, [("f", 40, 40), ("main", 100, 30)]);
    let bars: Vec<_> = report.flame.iter().flatten().map(|bar| (&*bar.name, bar.total)).collect();
    assert_eq!(bars, [("all", 70), ("main", 70), ("f", 40)]);
}

#[test]
fn a_call_was_off_the_cpu_for_as_long_as_slowest_says_wherever_segments_begin() {
    let off_cpu = |state, from: u64, to: u64| Event::OffCpu { state, from: 1000 + from, to: 1000 + to };
    let mut builder = TraceBuilder::new();
    builder.event(off_cpu(OffCpuState::Blocked, 0, 20)).enter("main", 10).script("f>30 f<40");
    builder.event(off_cpu(OffCpuState::Preempted, 40, 70)).event(off_cpu(OffCpuState::Blocked, 60, 80));
    builder
        .script("f>80 f<90")
        .event(off_cpu(OffCpuState::Preempted, 95, 120))
        .script("main<100 f>120 f<130");
    for segment_records in 1..30 {
        let trace = Trace::from_bytes([builder.bytes()]).unwrap();
        let (main, all) = (trace.find_functions("main").unwrap(), Selection::all(&trace));
        let reported = slowest(&trace, &all, &main, 1, &|_, _| {}).unwrap()[0].split;
        assert_eq!(
            reported,
            Some(TimeSplit { running_ns: 35, preempted_ns: 35, blocked_ns: 20, unknown_ns: 0 })
        );

        let limits = Limits { segment_records, ..Limits::USUAL };
        let timeline = Timeline::with_limits(trace, limits, &|_, _| {}).unwrap();
        let item = timeline.item(timeline.slowest_call(main[0], &all).unwrap().unwrap()).unwrap();
        let Details::Call(details) = item.details else { panic!("main is a call") };
        assert_eq!(details.off_cpu, reported, "{segment_records}");
    }
}
