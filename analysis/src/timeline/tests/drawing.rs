//! Viewports against the twin.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::twin::{Thing, Twin, act, scripts};
use super::{Drawn, NEVER, check, draw, index, small_limits, window_in, windows};
use crate::timeline::build::Limits;
use crate::timeline::item::Details;
use crate::timeline::viewport::{Lane, Numbers};
use crate::timeline::{Timeline, Viewport};
use crate::trace::{Selection, Trace};

/// Whether `spans` sum up exactly `things` from the first on, and how many they take.
fn sums_up(spans: &[Drawn], mut things: &[&Thing]) -> Option<usize> {
    for span in spans {
        let group = things.split_off(..span.count)?;
        let longest = group.iter().rev().max_by_key(|thing| thing.length())?;
        let busy: u64 = group.iter().map(|thing| thing.length()).sum();
        let is_named = span.name == longest.name || (span.name == "…" && longest.name.starts_with("mark"));
        let expected = (group[0].start, group[group.len() - 1].end, busy, longest.length());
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

#[test]
fn a_viewport_sums_up_everything_in_it_once() {
    let cases = (scripts(), small_limits(), windows(), 1..200u64, any::<bool>());
    check(cases, |(script, limits, windows, columns, may_read)| {
        let (timeline, twin) =
            index(&script, Limits { records_per_viewport: if may_read { usize::MAX } else { 0 }, ..limits });
        let lanes = lanes(&twin);
        let views = windows.into_iter().map(|window| window_in(&twin, window));
        for ((from, to), &(lane, ref things)) in
            views.flat_map(|view| lanes.iter().map(move |lane| (view, lane)))
        {
            let (spans, width) = (draw(&timeline, lane, (from, to), columns), (to - from).div_ceil(columns));
            let (first, end) = (
                things.partition_point(|thing| thing.end < from),
                things.partition_point(|thing| thing.start <= to),
            );
            let covers = |skipped: usize| {
                sums_up(&spans, &things[skipped..]).is_some_and(|taken| skipped + taken >= end)
            };
            prop_assert!((0..=first).any(covers), "{lane:?} from {from} to {to}: {spans:?}");
            if may_read {
                prop_assert!(spans.len() as u64 <= 2 * (columns + 3), "{} spans", spans.len());
                prop_assert!(spans.iter().all(
                    |span| span.count == 1 || (span.longest < width && span.end - span.start < 3 * width)
                ));
                prop_assert!(spans.iter().all(|span| span.count > 1 || span.name != "…"));
            }
            for span in spans.iter().step_by(16) {
                let item = timeline.item(span.id).unwrap();
                prop_assert!(item.duration == span.longest && (span.start..=span.end).contains(&item.start));
            }
        }
        Ok(())
    });
}

#[test]
fn a_search_finds_each_match_however_small_and_nothing_else() {
    let cases = (scripts(), small_limits(), windows(), 1..60u64, any::<bool>());
    check(cases, |(script, limits, windows, columns, may_read)| {
        let (timeline, twin) =
            index(&script, Limits { records_per_viewport: if may_read { usize::MAX } else { 0 }, ..limits });
        let (lanes, things): (Vec<_>, Vec<_>) = lanes(&twin).into_iter().take(500).unzip();
        for ((from, to), text) in
            windows.into_iter().map(|it| window_in(&twin, it)).zip(["F1", "f2", "mark 4", "3"])
        {
            let viewport = Viewport { from, to, columns, lanes: lanes.clone(), search: text.to_owned() };
            let width = (to - from).div_ceil(columns);
            for (found, things) in timeline.groups_in(&viewport).unwrap().found.iter().zip(&things) {
                let lit =
                    found.chunks(8).map(|span| (from as i64 + span[0], from as i64 + span[0] + span[1]));
                let lit: Vec<_> = lit.map(|(start, end)| (start as u64, end as u64)).collect();
                let is_match =
                    |it: &&&Thing| it.name.contains(&text.to_lowercase()) && it.start <= to && it.end >= from;
                let matches: Vec<_> = things.iter().filter(is_match).collect();
                // A wide item is drawn by its own name.
                for thing in matches.iter().filter(|thing| thing.length() < width) {
                    prop_assert!(
                        lit.iter().any(|&(start, end)| (start..=end).contains(&thing.end)),
                        "{thing:?}"
                    );
                }
                let is_true = |&(start, end): &(u64, u64)| {
                    matches.iter().any(|it| it.start == start) && matches.iter().any(|it| it.end == end)
                };
                prop_assert!(!may_read || lit.iter().all(is_true), "{lit:?}");
            }
        }
        Ok(())
    });
}

#[test]
fn series_of_several_threads_keep_their_extremes() {
    let cases = (scripts(), small_limits(), windows(), 1..200u64);
    check(cases, |(script, limits, windows, columns)| {
        let (timeline, twin) = index(&script, limits);
        prop_assume!(!twin.frames.is_empty() && !twin.samples.is_empty());
        let all = draw(&timeline, Lane::Frames { series: 0, process: None }, (0, twin.duration), columns);
        prop_assert_eq!(all.iter().map(|span| span.count).sum::<usize>(), twin.frames.len());
        for (from, to) in windows.into_iter().map(|window| window_in(&twin, window)) {
            let spans = draw(&timeline, Lane::Frames { series: 0, process: None }, (from, to), columns);
            for frame in twin.frames.iter().filter(|frame| frame.start <= to && frame.end >= from) {
                let holds = |span: &Drawn| {
                    span.start <= frame.start && frame.end <= span.end && span.longest >= frame.length()
                };
                prop_assert!(spans.iter().any(holds), "{frame:?} is not in {spans:?}");
            }

            let picture = timeline
                .groups_in(&Viewport {
                    from,
                    to,
                    columns,
                    search: String::new(),
                    lanes: vec![Lane::Counter { series: 0 }],
                })
                .unwrap();
            let Numbers::Samples(numbers) = &picture.lanes[0] else { panic!("a counter has samples") };
            let groups: &[[f64; 5]] = numbers.as_chunks().0;
            let is_in = |sample: &Thing, &[start, length, ..]: &[f64; 5]| {
                (start..=start + length).contains(&(sample.end as f64 - from as f64))
            };
            let held = twin
                .samples
                .iter()
                .map(|sample| sample.end)
                .filter(|&time| time < from)
                .max()
                .unwrap_or(from);
            for sample in twin.samples.iter().filter(|sample| (from..=to).contains(&sample.end)) {
                prop_assert!(
                    groups
                        .iter()
                        .any(|group| is_in(sample, group) && (group[2]..=group[3]).contains(&sample.value)),
                    "{sample:?}"
                );
            }
            let is_shown = |sample: &Thing| groups.iter().any(|group| is_in(sample, group));
            prop_assert!(
                held == from || twin.samples.iter().any(|sample| sample.end == held && is_shown(sample))
            );
            for (group, value) in
                groups.iter().flat_map(|group| group[2..].iter().map(move |value| (group, value)))
            {
                prop_assert!(
                    twin.samples.iter().any(|sample| is_in(sample, group) && sample.value == *value),
                    "{group:?}"
                );
            }
        }
        Ok(())
    });
}

#[test]
fn whatever_opens_in_spite_of_damage_can_be_looked_at() {
    let cases = (
        scripts(),
        small_limits(),
        any::<[(prop::sample::Index, u8); 24]>(),
        prop::sample::select(&[1, 1000, 2_999_999_999, u64::MAX]),
    );
    check(cases, |(script, limits, damage, frequency)| {
        let (mut bytes, _) = act(&script);
        bytes[8..16].copy_from_slice(&frequency.to_le_bytes());
        let records = &mut bytes[400..];
        damage.iter().for_each(|(at, byte)| records[at.index(records.len())] = *byte);
        let Ok(trace) = Trace::from_bytes([bytes]) else { return Err(TestCaseError::reject("refused")) };
        let timeline = Timeline::with_limits(trace, limits, &|_, _| {}).unwrap();
        let (mut selection, duration) = (Selection::all(timeline.trace()), timeline.trace().duration());
        selection.window.since = duration / 2;
        timeline.report(&selection, &NEVER).unwrap();
        let mut lanes: Vec<_> =
            (0..timeline.frames.len()).map(|series| Lane::Frames { series, process: None }).collect();
        for (thread, summary) in (0..).zip(timeline.summary().threads) {
            lanes.extend([Lane::Marks { thread }, Lane::OffCpu { thread }, Lane::Gaps { thread }]);
            lanes.extend((0..summary.depth.min(4) as u32).map(|depth| Lane::Calls { thread, depth }));
        }
        for lane in lanes {
            for span in draw(&timeline, lane, (0, duration.max(1)), 30).iter().step_by(8) {
                if matches!(timeline.item(span.id).unwrap().details, Details::Frame { .. }) {
                    timeline.causes(span.id, &NEVER).unwrap();
                }
            }
        }
        Ok(())
    });
}
