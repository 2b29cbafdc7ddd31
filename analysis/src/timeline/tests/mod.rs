//! The index against its twin, with limits so small that a few hundred records make many segments.

mod limits;
mod twin;

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use self::twin::{Script, Thing, Twin, act, scripts};
use super::build::Limits;
use super::item::Details;
use super::lane::LaneKey;
use super::viewport::{Lane, Numbers};
use super::{ItemId, Step, Timeline, Viewport};
use crate::report::frames::frames;
use crate::{Selection, Window};

static NEVER: AtomicBool = AtomicBool::new(false);

fn small_limits() -> impl Strategy<Value = Limits> {
    (3..120usize, 1..600u64).prop_map(|(segment_records, leaves)| Limits {
        segment_records,
        leaves,
        mark_texts: 3,
        ..Limits::USUAL
    })
}

fn index(script: &Script, limits: Limits) -> (Timeline, Twin) {
    let (trace, twin) = act(script);
    (Timeline::with_limits(trace, limits, &|_, _| {}).unwrap(), twin)
}

/// As shares of the trace: where a window starts, and by how many powers of two it is shorter.
fn windows() -> impl Strategy<Value = Vec<(f64, u32)>> {
    prop::collection::vec((0.0..1.0, 0..11u32), 6)
}

fn window_in(twin: &Twin, (start, zoom): (f64, u32)) -> (u64, u64) {
    let length = (twin.duration >> zoom).max(1);
    let from = ((twin.duration - length) as f64 * start) as u64;
    (from, from + length)
}

#[derive(Debug)]
struct Drawn {
    start: u64,
    end: u64,
    name: String,
    count: usize,
    busy: u64,
    longest: u64,
    id: ItemId,
}

fn draw(timeline: &Timeline, lane: Lane, (from, to): (u64, u64), columns: u64) -> Vec<Drawn> {
    let picture = timeline.picture(&Viewport { from, to, columns, lanes: vec![lane] }).unwrap();
    let Numbers::Spans(numbers) = &picture.lanes[0] else { panic!("{lane:?} holds no spans") };
    let drawn = |span: &[i64; 8]| {
        let [_, length, label, count, busy, longest, id, _] = span.map(|number| number as u64);
        let (start, name) =
            (from.checked_add_signed(span[0]).unwrap(), picture.labels[label as usize].name.clone());
        Drawn { start, end: start + length, name, count: count as usize, busy, longest, id: id.into() }
    };
    numbers.as_chunks().0.iter().map(drawn).collect()
}

/// Whether `spans` sum up exactly `things` from the first on, and how many they take.
fn sums_up(spans: &[Drawn], mut things: &[&Thing]) -> Option<usize> {
    for span in spans {
        let run = things.split_off(..span.count)?;
        let longest = run.iter().rev().max_by_key(|thing| thing.length())?;
        let busy: u64 = run.iter().map(|thing| thing.length()).sum();
        let is_named = span.name == longest.name || (span.name == "…" && longest.name.starts_with("mark"));
        let expected = (run[0].start, run[run.len() - 1].end, busy, longest.length());
        (is_named && (span.start, span.end, span.busy, span.longest) == expected).then_some(())?;
    }
    Some(spans.iter().map(|span| span.count).sum())
}

/// Each lane of each thread, with what is in it.
fn lanes(twin: &Twin) -> Vec<(Lane, Vec<&Thing>)> {
    let mut calls = BTreeMap::<_, Vec<_>>::new();
    twin.calls
        .iter()
        .for_each(|call| calls.entry((call.thread, call.callers.len() as u32)).or_default().push(call));
    let mut lanes: Vec<_> =
        calls.into_iter().map(|((thread, depth), calls)| (Lane::Calls { thread, depth }, calls)).collect();
    for thread in 0..=twin.marks.last().unwrap().thread {
        lanes
            .push((Lane::Marks { thread }, twin.marks.iter().filter(|mark| mark.thread == thread).collect()));
        lanes.push((
            Lane::OffCpu { thread },
            twin.blocked.iter().filter(|time| time.thread == thread).collect(),
        ));
    }
    lanes
}

/// The ids of all calls, in the twin's order.
fn call_ids(timeline: &Timeline) -> Vec<ItemId> {
    let (mut reader, mut ids) = (timeline.reader(), Vec::new());
    for segment in timeline.threads.iter().flat_map(|thread| &thread.segments) {
        let items = reader.gather(segment.number).unwrap().items();
        ids.extend(items.filter(|(lane, _)| matches!(lane, LaneKey::Calls { .. })).map(|(_, call)| call.id));
    }
    ids.sort_unstable();
    ids
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6), cases: 48, max_shrink_iters: 2000, failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_viewport_sums_up_everything_in_it_once(
        script in scripts(), limits in small_limits(), windows in windows(), columns in 1..200u64, may_read: bool,
    ) {
        let (timeline, twin) = index(&script, Limits { records_per_viewport: if may_read { usize::MAX } else { 0 }, ..limits });
        for ((from, to), (lane, things)) in windows.iter().flat_map(|&window| lanes(&twin).into_iter().map(move |lane| (window, lane))).map(|(window, lane)| (window_in(&twin, window), lane)) {
            let (spans, grain) = (draw(&timeline, lane, (from, to), columns), (to - from).div_ceil(columns));
            let (first, end) = (things.partition_point(|thing| thing.end < from), things.partition_point(|thing| thing.start <= to));
            let covers = |skipped: usize| sums_up(&spans, &things[skipped..]).is_some_and(|taken| skipped + taken >= end);
            prop_assert!((0..=first).any(covers), "{lane:?} from {from} to {to}: {spans:?}");
            if may_read {
                prop_assert!(spans.len() as u64 <= 2 * (columns + 3), "{} spans", spans.len());
                prop_assert!(spans.iter().all(|span| span.count == 1 || (span.longest < grain && span.end - span.start < 3 * grain)));
                prop_assert!(spans.iter().all(|span| span.count > 1 || span.name != "…"));
            }
            for span in spans.iter().step_by(16) {
                let item = timeline.item(span.id).unwrap();
                prop_assert!(item.duration == span.longest && (span.start..=span.end).contains(&item.start));
            }
        }
    }

    #[test]
    fn series_of_several_threads_keep_their_extremes(script in scripts(), limits in small_limits(), windows in windows(), columns in 1..200u64) {
        let (timeline, twin) = index(&script, limits);
        prop_assume!(!twin.frames.is_empty() && !twin.samples.is_empty());
        let all = draw(&timeline, Lane::Frames { series: 0 }, (0, twin.duration), columns);
        prop_assert_eq!(all.iter().map(|span| span.count).sum::<usize>(), twin.frames.len());
        for (from, to) in windows.into_iter().map(|window| window_in(&twin, window)) {
            let spans = draw(&timeline, Lane::Frames { series: 0 }, (from, to), columns);
            for frame in twin.frames.iter().filter(|frame| frame.start <= to && frame.end >= from) {
                let holds = |span: &Drawn| span.start <= frame.start && frame.end <= span.end && span.longest >= frame.length();
                prop_assert!(spans.iter().any(holds), "{frame:?} is not in {spans:?}");
            }

            let picture = timeline.picture(&Viewport { from, to, columns, lanes: vec![Lane::Counter { series: 0 }] }).unwrap();
            let Numbers::Samples(numbers) = &picture.lanes[0] else { panic!("a counter has samples") };
            let runs: &[[f64; 5]] = numbers.as_chunks().0;
            let is_in = |sample: &Thing, &[start, length, ..]: &[f64; 5]| (start..=start + length).contains(&(sample.end as f64 - from as f64));
            let held = twin.samples.iter().map(|sample| sample.end).filter(|&time| time < from).max().unwrap_or(from);
            for sample in twin.samples.iter().filter(|sample| (from..=to).contains(&sample.end)) {
                prop_assert!(runs.iter().any(|run| is_in(sample, run) && (run[2]..=run[3]).contains(&sample.value)), "{sample:?}");
            }
            let is_shown = |sample: &Thing| runs.iter().any(|run| is_in(sample, run));
            prop_assert!(held == from || twin.samples.iter().any(|sample| sample.end == held && is_shown(sample)));
            for (run, value) in runs.iter().flat_map(|run| run[2..].iter().map(move |value| (run, value))) {
                prop_assert!(twin.samples.iter().any(|sample| is_in(sample, run) && sample.value == *value), "{run:?}");
            }
        }
    }

    #[test]
    fn details_and_steps_agree_with_a_search_of_all_calls(script in scripts(), limits in small_limits(), picks: [prop::sample::Index; 12]) {
        let (timeline, twin) = index(&script, limits);
        let ids = call_ids(&timeline);
        prop_assert_eq!(ids.len(), twin.calls.len());
        prop_assume!(!ids.is_empty());
        let all = || twin.calls.iter().zip(ids.iter().copied());
        for (call, id) in picks.iter().map(|pick| all().nth(pick.index(ids.len())).unwrap()) {
            let item = timeline.item(id).unwrap();
            let Details::Call(details) = item.details else { panic!("{id:?} is no call") };
            prop_assert_eq!((item.thread, &item.name, item.start, item.duration), (call.thread, &call.name, call.start, call.length()));
            prop_assert_eq!((&details.stack[..], &details.properties), (&call.callers[..call.callers.len().min(64)], &call.properties));
            let inside = |things: &[Thing], is_wanted: &dyn Fn(&Thing) -> bool| -> u64 {
                things.iter().filter(|other| other.thread == call.thread && is_wanted(other)).map(|other| other.overlap(call.start, call.end)).sum()
            };
            let in_callees = inside(&twin.calls, &|other| other.callers.len() == call.callers.len() + 1);
            prop_assert_eq!(details.self_time, (!call.is_open).then(|| call.length() - in_callees));
            if !call.is_open {
                prop_assert_eq!(details.off_cpu.map_or(0, |off| off.blocked), inside(&twin.blocked, &|_| true));
            }

            let step = |step| timeline.step(id, step).unwrap();
            let kin = |is_kin: &dyn Fn(&Thing) -> bool| -> Vec<_> { all().filter(|(other, _)| is_kin(other)).map(|(other, id)| (other.end, id)).collect() };
            let mut families = vec![(Step::Previous, Step::Next, kin(&|other| other.name == call.name))];
            families.extend(call.task.map(|_| (Step::PreviousPoll, Step::NextPoll, kin(&|other| other.task == call.task))));
            for (back, on, kin) in families {
                prop_assert_eq!(step(back), kin.iter().filter(|&&other| other < (call.end, id)).max().map(|other| other.1));
                prop_assert_eq!(step(on), kin.iter().filter(|&&other| other > (call.end, id)).min().map(|other| other.1));
            }
            let caller = all().find(|&(other, later)| later > id && other.callers.len() + 1 == call.callers.len());
            prop_assert_eq!(step(Step::Caller), caller.map(|(_, id)| id));
            let namesakes = all().filter(|(other, _)| other.name == call.name);
            let slowest = namesakes.max_by_key(|&(other, id)| (!other.is_open, other.length(), std::cmp::Reverse(id)));
            prop_assert_eq!(step(Step::Slowest), slowest.map(|(_, id)| id));
        }
    }

    #[test]
    fn a_range_adds_up_what_lies_in_it(script in scripts(), limits in small_limits(), windows in windows()) {
        let (timeline, twin) = index(&script, limits);
        let ids = call_ids(&timeline);
        for (from, to) in windows.into_iter().map(|window| window_in(&twin, window)) {
            let selection = Selection { window: Window { since: from, until: to }, ..Selection::all(timeline.trace()) };
            let report = timeline.range(&selection, &NEVER).unwrap();
            let time_of = |is_wanted: &dyn Fn(&Thing) -> bool| -> u64 {
                twin.calls.iter().filter(|call| is_wanted(call)).map(|call| call.overlap(from, to)).sum()
            };
            let touching = || twin.calls.iter().zip(&ids).filter(|(call, _)| call.start <= to && call.end >= from);
            prop_assert!(timeline.calls_in(&selection) >= touching().count() as u64);
            for (function, name) in (0..).map(crate::FunctionId).zip(timeline.trace().functions().iter().map(|function| &function.name)) {
                let whole = || twin.calls.iter().filter(|call| call.name == *name && !call.is_open && from <= call.start && call.end <= to);
                let total = time_of(&|call| call.name == *name && !call.callers.contains(name));
                let own = time_of(&|call| call.name == *name) - time_of(&|call| call.callers.first() == Some(name));
                let row = report.functions.iter().find(|row| row.name == *name).map(|row| [row.count, row.max, row.total, row.own]);
                prop_assert_eq!(row.unwrap_or_default(), [whole().count() as u64, whole().map(Thing::length).max().unwrap_or(0), total, own]);

                let calls = touching().filter(|(call, _)| call.name == *name);
                let slowest = calls.max_by_key(|&(call, id)| (!call.is_open, call.length(), std::cmp::Reverse(id)));
                prop_assert_eq!(timeline.slowest_call(function, &selection).unwrap(), slowest.map(|(_, &id)| id));
            }

            let mut path: Vec<&super::range::FlameNode> = Vec::new();
            for node in report.flame.iter().flatten() {
                path.truncate(node.depth as usize);
                prop_assert!(path.last().is_none_or(|parent| parent.offset <= node.offset && node.offset + node.total <= parent.offset + parent.total));
                let callers = || path.iter().skip(1).rev().map(|node| &node.name);
                let expected = match node.depth {
                    0 => time_of(&|call| call.callers.is_empty()),
                    _ => time_of(&|call| call.name == node.name && call.callers.iter().eq(callers())),
                };
                prop_assert_eq!(node.total, expected);
                path.push(node);
            }
        }
    }

    #[test]
    fn a_frame_has_the_causes_that_the_report_gives(script in scripts(), limits in small_limits()) {
        let (timeline, _) = index(&script, limits);
        let trace = timeline.trace();
        let mut reader = timeline.reader();
        let mut all = Vec::new();
        for segment in timeline.threads.iter().flat_map(|thread| &thread.segments) {
            all.extend(reader.gather(segment.number).unwrap().frames.clone());
        }
        for name in ["frame", "request"] {
            for slow in frames(trace, &Selection::all(trace), name, 2, &|_, _| {}).unwrap().slowest {
                let is_it = |&&(key, _, frame): &&(LaneKey, _, _)| frame == slow.frame && timeline.name_in(key, 0).as_deref() == Some(name);
                let causes = timeline.causes(all.iter().find(is_it).unwrap().1, &NEVER).unwrap();
                let ours: Vec<_> = causes.causes.iter().filter_map(|cause| Some((cause.function?, cause.excess))).collect();
                let theirs: Vec<_> = slow.explanation.causes.iter().map(|cause| (cause.function.0, cause.excess_ns)).collect();
                prop_assert_eq!((causes.index, ours), (slow.index, theirs));
            }
        }
    }
}
