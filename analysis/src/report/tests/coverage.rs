//! No figure reaches beyond what a trace covers, and the snapshots of a recording make one history.

use flightline_format::event::{Ending, Origin, TaskOutcome};
use flightline_format::{CallKind, Event, Text};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{QUIET, open};
use crate::report::frames::{Frames, Wanted, frames};
use crate::report::slowest::slowest;
use crate::testing::TraceBuilder;
use crate::trace::{Selection, Trace};
use crate::walk::{self, Call, Interval, Visitor};

const ORIGIN: u64 = TraceBuilder::ORIGIN;

fn snapshot(part: u32) -> TraceBuilder {
    let mut builder = TraceBuilder::new();
    (builder.origin, builder.part, builder.ending) = (Origin::Snapshot, part, Some(Ending::Trigger));
    builder.process_event(covered(None, 2000, true));
    ["a", "b", "c"].into_iter().for_each(|name| _ = builder.id(name));
    builder
}

fn covered(from: Option<u64>, to: u64, ends_others_work: bool) -> Event<'static> {
    Event::Covered {
        from: from.map_or(0, |from| ORIGIN + from),
        to: ORIGIN + to,
        has_ended: false,
        ends_others_work,
    }
}

fn all_frames(trace: &Trace) -> Frames {
    frames(trace, &Selection::all(trace), "frame", Wanted::top(10), QUIET).unwrap()
}

fn longest(trace: &Trace, name: &str) -> u64 {
    slowest(trace, &Selection::all(trace), &trace.find_functions(name).unwrap(), 1, QUIET).unwrap()[0]
        .duration_ns
}

#[test]
fn a_lower_bound_ends_where_its_thread_was_frozen() {
    // Version 0.1.0 did not say when that was.
    for (says_when, expected) in [(true, 70), (false, 60)] {
        let (mut builder, name) =
            (if says_when { snapshot(1) } else { TraceBuilder::new() }, Text::new("frame"));
        (builder.origin, builder.ending) = (Origin::Snapshot, Some(Ending::Trigger));
        builder.process_event(Event::Trigger { at: ORIGIN + 65, duration: 1, os_tid: 1, rule: name, name });
        builder.event(Event::Thread { os_tid: 1, name }).event(Event::FrameBegin { id: 1, name });
        builder
            .enter("a", 0)
            .enter("b", 0)
            .event(Event::Poll { task: 1, first: true })
            .exit("b", 10)
            .mark("slow", 60);
        says_when.then(|| builder.event(covered(None, 70, false)));
        builder.block(2, 0).call("c", 0, 500);
        let trace = open(&builder);
        let bounds = [longest(&trace, "a"), longest(&trace, "b"), all_frames(&trace).open_durations[0]];
        assert_eq!(bounds, [expected; 3]);
    }
}

#[test]
fn a_thread_that_may_have_ended_it_unseen_keeps_a_frame_and_a_task_from_being_open() {
    for (ends_others_work, frames, task) in [(false, &[500][..], 500), (true, &[], 10)] {
        let mut builder = snapshot(1);
        builder.event(Event::FrameBegin { id: 1, name: Text::new("frame") });
        builder
            .enter("b", 0)
            .event(Event::Poll { task: 1, first: true })
            .exit("b", 10)
            .event(covered(None, 500, false));
        builder.block(2, 300).call("c", 300, 500).event(covered(Some(300), 500, ends_others_work));
        let trace = open(&builder);
        assert_eq!((&all_frames(&trace).open_durations[..], longest(&trace, "b")), (frames, task));
    }
}

#[test]
fn a_thread_that_began_during_the_snapshot_may_have_ended_a_frame() {
    let mut builder = snapshot(1);
    builder.event(Event::FrameBegin { id: 1, name: Text::new("frame") }).call("a", 0, 2500);
    assert_eq!(all_frames(&open(builder.event(covered(None, 2500, false)))).open_durations, [2000]);
}

#[test]
fn a_frame_that_began_before_its_thread_is_covered_is_clipped_and_blames_only_what_was_seen() {
    let (mut builder, name) = (snapshot(1), Text::new("frame"));
    builder.call("c", 0, 1).event(covered(None, 1000, false));
    builder
        .block(2, 900)
        .event(Event::Clipped { count: 1 })
        .enter("a", 900)
        .event(Event::Poll { task: 1, first: false });
    let (function, outcome) = (builder.id("a"), TaskOutcome::Completed);
    builder.event_at(Event::FrameEnd { id: 1, duration: 800, name }, 1000).event(Event::TaskEnd {
        task: 1,
        function,
        outcome,
    });
    let frames = all_frames(&open(builder.exit("a", 1000).event(covered(Some(900), 1000, true))));
    let slow = &frames.slowest[0];
    assert_eq!((frames.durations.count(), frames.clipped, slow.frame.duration), (0, 1, 800));
    let causes: Vec<_> = slow.explanation.causes.iter().map(|it| (it.excess_ns, it.elsewhere)).collect();
    assert_eq!((causes, slow.explanation.untraced_excess_ns), (vec![(100, None)], 0));
}

#[test]
fn a_busy_thread_is_not_blamed_for_being_covered_only_lately() {
    let mut builder = snapshot(1);
    (0..=20).for_each(|frame| _ = builder.mark("frame", frame * 100));
    builder.mark("frame", 2300).event(covered(None, 2300, false));
    builder.block(2, 1700).call("c", 1700, 2300).event(covered(Some(1700), 2300, false));
    assert_eq!(all_frames(&open(&builder)).slowest[0].explanation.causes, []);
}

fn seen(files: impl IntoIterator<Item = Vec<u8>>) -> Seen {
    let (trace, mut seen) = (Trace::from_bytes(files).unwrap(), Seen::default());
    walk::threads(&trace, &Selection::all(&trace), QUIET, &mut seen).unwrap();
    seen
}

#[test]
fn a_later_snapshot_has_the_last_word_on_a_call_that_was_held_back() {
    let later = snapshot(3)
        .block(2, 0)
        .mark("start", 0)
        .block(1, 50)
        .call("b", 50, 90)
        .event(covered(None, 99, false))
        .bytes();
    let without_calls = snapshot(1).event(covered(None, 10, false)).bytes();
    let with_one_held = snapshot(2).enter("a", 20).event(covered(None, 21, false)).bytes();
    for earlier in [without_calls, with_one_held] {
        assert_eq!(seen([earlier, later.clone()]), Seen { calls: vec![(50, 90)], between: Vec::new() });
    }
}

#[test]
fn damage_in_a_later_snapshot_joins_no_entry_with_a_wrong_exit() {
    let earlier = snapshot(1).script("a>0 a<10 a>20 a<30").event(covered(None, 30, false)).bytes();
    let mut later = snapshot(2);
    later.event(Event::Clipped { count: 1 }).enter("a", 20).mark("damaged here", 25).script("a<30 a>40");
    let mut later =
        later.block(1, 40).script("a<900 a>910 a<920").event(covered(Some(20), 920, false)).bytes();
    let at = later.windows(7).position(|bytes| bytes == b"damaged").unwrap();
    later[at - 60..at].fill(0xff);
    assert_eq!(seen([earlier, later]).calls, [(0, 10), (20, 30), (910, 920)]);
}

#[test]
fn a_snapshot_that_is_cut_between_threads_has_no_open_frame() {
    let mut builder = snapshot(1);
    builder
        .event(Event::FrameBegin { id: 1, name: Text::new("frame") })
        .call("a", 0, 500)
        .event(covered(None, 500, false));
    assert_eq!(all_frames(&open(&builder)).open_durations, [500]);
    builder.ending = None;
    assert_eq!(all_frames(&Trace::from_bytes([builder.bytes()]).unwrap()).open_durations, [0; 0]);
}

#[test]
fn a_frame_that_began_elsewhere_owns_nothing_of_the_thread_that_ends_it() {
    let mut builder = snapshot(1);
    builder
        .script("a>0 a<90")
        .event_at(Event::FrameEnd { id: 1, duration: 80, name: Text::new("frame") }, 100);
    let frames = all_frames(&open(builder.event(covered(None, 100, true))));
    assert!(matches!(&frames.slowest[0].explanation.causes[..], [cause] if cause.elsewhere.is_some()));
}

#[test]
fn a_thread_that_begins_in_a_later_part_leaves_a_whole_stream_covered() {
    let (mut first, mut second) = (TraceBuilder::new(), TraceBuilder::new());
    (first.ending, second.part) = (Some(Ending::Rotation), 1);
    let trace =
        Trace::from_bytes([first.call("a", 0, 10).bytes(), second.block(2, 50).call("a", 50, 60).bytes()])
            .unwrap();
    assert!(trace.threads().iter().all(|thread| trace.covers(thread, 0, 60)));
}

/// The whole calls, and the times between files that are not covered.
#[derive(Debug, Default, PartialEq)]
struct Seen {
    calls: Vec<(u64, u64)>,
    between: Vec<(u64, u64)>,
}

impl Visitor for Seen {
    fn exit(&mut self, call: &Call) {
        self.calls.extend(call.is_whole().then_some((call.start, call.end)));
    }

    fn event(&mut self, _: u64, event: &walk::Event<'_>) {
        if let walk::Event::Interval(Interval { kind, from, to }) = *event {
            self.between.extend(kind.is_break().then_some((from, to)));
        }
    }
}

/// Record `n` is at time `10 n`. It is an entry if the script says so or no call is open.
fn records(script: &[bool]) -> Vec<(CallKind, usize)> {
    let mut depth = 0;
    let record = |&enters: &bool| {
        let enters = enters || depth == 0;
        depth = if enters { depth + 1 } else { depth - 1 };
        if enters { (CallKind::Enter, depth - 1) } else { (CallKind::Exit, depth) }
    };
    script.iter().map(record).collect()
}

/// A snapshot of the records `first..=last`, in blocks of `block`.
fn excerpt(records: &[(CallKind, usize)], (first, last): (usize, usize), block: usize, part: u32) -> Vec<u8> {
    let (mut builder, name) = (snapshot(part), |depth: usize| ["a", "b", "c"][depth % 3]);
    let (from, open) = (
        10 * first.saturating_sub(1) as u64,
        records[first].1 + usize::from(records[first].0 == CallKind::Exit),
    );
    // A mark of another thread keeps the trace's start where it is.
    builder.block(2, 0).mark("start", 0).block(1, from).event(Event::Clipped { count: open as u32 });
    (0..open).for_each(|depth| _ = builder.enter(name(depth), from));
    for (index, &(kind, depth)) in records.iter().enumerate().take(last + 1).skip(first) {
        builder.function(kind, name(depth), 10 * index as u64);
        (index % block == 0).then(|| builder.block(1, 10 * index as u64));
    }
    builder.event(covered((first > 0).then_some(from), 10 * last as u64, false)).bytes()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn snapshots_give_each_call_that_they_hold_between_them_once(
        script in prop::collection::vec(prop::bool::weighted(0.35), 40),
        ranges in prop::collection::vec((0..10usize, 0..12usize), 1..7),
        block in 1..12usize,
    ) {
        let (records, ranges) = (records(&script), ranges.iter().map(|&(first, more)| (4 * first, (4 * first + more).min(39))));
        let is_held = |index: usize| ranges.clone().any(|(first, last)| (first..=last).contains(&index));
        let mut expected = Seen::default();
        for (end, &(kind, depth)) in records.iter().enumerate().filter(|&(index, _)| is_held(index)) {
            let start = records[..end].iter().rposition(|&record| record == (CallKind::Enter, depth));
            let start = start.filter(|&start| kind == CallKind::Exit && (start..end).all(is_held));
            expected.calls.extend(start.map(|start| (10 * start as u64, 10 * end as u64)));
            let before = (0..end).rfind(|&index| is_held(index)).filter(|&before| before + 1 < end);
            expected.between.extend(before.map(|before| (10 * before as u64, 10 * (end as u64 - 1))));
        }
        let files = ranges.clone().zip(1..).map(|(range, part)| excerpt(&records, range, block, part));
        prop_assert_eq!(seen(files), expected);
    }
}
