//! What bounds memory and work, and what is said when a bound is met.

use std::sync::atomic::AtomicBool;

use flightline_format::event::GapCause;
use flightline_format::{Event, Text, Value};

use super::{Lane, Limits, NEVER, draw};
use crate::testing::TraceBuilder;
use crate::timeline::{QueryError, Step, Timeline, Viewport};
use crate::trace::{Selection, Trace};

fn index(builder: &TraceBuilder, limits: Limits) -> Timeline {
    Timeline::with_limits(Trace::from_bytes([builder.bytes()]).unwrap(), limits, &|_, _| {}).unwrap()
}

/// `count` times, calls `depth` deep.
fn recursions(count: u64, depth: u64) -> TraceBuilder {
    let mut builder = TraceBuilder::new();
    for time in 0..count * depth * 2 {
        if (time / depth).is_multiple_of(2) {
            builder.enter("f", time * 10)
        } else {
            builder.exit("f", time * 10)
        };
    }
    builder
}

#[test]
fn the_leaves_stay_within_their_limit_however_long_or_deep_the_trace() {
    for (count, depth) in [(10_000, 1), (100_000, 1), (20_000, 5), (500, 200)] {
        let timeline = index(&recursions(count, depth), Limits { leaves: 1000, ..Limits::USUAL });
        let leaves: usize = timeline.spans.values().map(|tree| tree.leaves().len()).sum();
        assert!((200..=2000).contains(&leaves), "{leaves} leaves for {count} calls {depth} deep");
    }
}

#[test]
fn calls_too_deep_to_draw_are_counted_and_can_be_selected() {
    let timeline = index(&recursions(1, 1500), Limits::USUAL);
    let summary = timeline.summary();
    assert_eq!((summary.threads[0].depth, summary.threads[0].too_deep), (1024, 476));
    let [too_deep, overhead] = &summary.warnings[..] else { panic!("{:?}", summary.warnings) };
    assert_eq!(too_deep, "476 calls were more than 1024 deep: counted, but not drawn.");
    assert!(overhead.starts_with("tracing took"), "{overhead}");
    let deepest = draw(&timeline, Lane::Calls { thread: 0, depth: 1023 }, (0, 30_000), 100)[0].id;
    let all = Selection::all(timeline.trace());
    let deeper = timeline.step(deepest, Step::Previous, &all).unwrap().unwrap();
    assert_eq!(timeline.item(deeper).unwrap().start, 10_240);
    assert_eq!(timeline.step(deeper, Step::Caller, &all).unwrap(), Some(deepest));
}

#[test]
fn samples_that_cannot_be_drawn_are_owned_up_to() {
    let mut builder = TraceBuilder::new();
    builder.event(Event::Counter { name: Text::new("0"), value: Value::Float(f64::NAN) });
    for number in 0..1025 {
        builder.event(Event::Counter { name: Text::new(&number.to_string()), value: Value::Unsigned(1) });
    }
    let warnings = index(&builder, Limits::USUAL).summary().warnings;
    assert_eq!(warnings, ["2 frames or samples were not drawn: not a finite number, or past 1024 names."]);
}

#[test]
fn no_frame_is_made_of_marks_with_a_loss_between_them() {
    let gap = Event::Gap { cause: GapCause::RingFull, calls: 0, events: 3, from: 1011, to: 1049 };
    let mut builder = TraceBuilder::new();
    builder.mark("frame", 0).mark("frame", 10).event_at(gap, 49).mark("frame", 50).mark("frame", 62);
    let frames =
        draw(&index(&builder, Limits::USUAL), Lane::Frames { series: 0, process: None }, (0, 62), 62);
    assert_eq!(frames.iter().map(|frame| (frame.start, frame.end)).collect::<Vec<_>>(), [(0, 10), (50, 62)]);
}

#[test]
fn work_past_a_limit_is_refused_and_work_that_nobody_waits_for_stops() {
    let builder = recursions(10_000, 1);
    let timeline = index(&builder, Limits { records_per_query: 10_000, ..Limits::USUAL });
    let mut selection = Selection::all(timeline.trace());
    assert!(matches!(timeline.report(&selection, &NEVER), Err(QueryError::TooMuch(_))));
    selection.window.until = 1000;
    assert_eq!(timeline.report(&selection, &NEVER).unwrap().functions[0].count, 50);
    assert!(matches!(timeline.report(&selection, &AtomicBool::new(true)), Err(QueryError::Cancelled)));

    for (from, to, columns, lanes) in
        [(5, 5, 10, 1), (0, 9, 0, 1), (0, 9, 4097, 1), (0, 9, 1, 513), (0, 9, 4000, 101)]
    {
        let viewport = Viewport {
            from,
            to,
            columns,
            search: String::new(),
            lanes: vec![Lane::Marks { thread: 0 }; lanes],
        };
        assert!(
            matches!(timeline.groups_in(&viewport), Err(QueryError::Invalid(_))),
            "{from} {to} {columns} {lanes}"
        );
    }
    assert!(draw(&timeline, Lane::Calls { thread: 0, depth: 0 }, (u64::MAX - 1, u64::MAX), 1).is_empty());
    assert!(matches!(timeline.item(u64::MAX.into()), Err(QueryError::Invalid(_))));
}

#[test]
fn a_loss_makes_no_room_for_more_marks_that_make_frames() {
    let mut builder = TraceBuilder::new();
    (0..16).for_each(|number| _ = builder.mark(&number.to_string(), 0));
    builder.event(Event::Gap { cause: GapCause::RingFull, calls: 0, events: 1, from: 1000, to: 1000 });
    (1..20).for_each(|time| _ = builder.mark("0", time).mark("late", time));
    let timeline = index(&builder, Limits::USUAL);
    let names = timeline.frames.iter().map(|series| timeline.item_name(series.key, 0).unwrap());
    assert_eq!(names.collect::<Vec<_>>(), ["0".into()]);
}
