//! A stream holds what the model says, and counts what it lacks.

use std::collections::{BTreeMap, HashSet};

use flightline_format::event::{GapCause, OffCpuState};
use flightline_ring::{Geometry, KernelEvent, LeaveOut, WhenFull};
use proptest::prelude::*;

use crate::model::Model;
use crate::rig::with_rig;
use crate::script::{AMPLE_HELD_BYTES, Action, Setup, Step, script, setup};
use crate::trace::{Trace, What};

/// Runs `script`, checks its stream against the model, and gives it.
pub(crate) fn checked_stream(setup: Setup, script: &[Step], is_killed: bool) -> Trace {
    with_rig(setup, |rig, _| {
        rig.follow();
        rig.run(script);
        let follower = rig.world().follower.take().unwrap();
        let off_cpu = follower.off_cpu.clone();
        let trace = Trace::decode(&if is_killed { follower.recover() } else { follower.finish() });
        let kept: HashSet<u32> = trace.items.iter().filter_map(entered_function).collect();
        check_calls(setup, &rig.model, &trace, &kept);
        check_items(setup, &rig.model, &trace, &kept);
        check_allocations(setup, &rig.model, &trace, &kept);
        check_off_cpu(&off_cpu, &trace);
        if setup.when_full == WhenFull::Wait {
            assert_eq!(trace.lost(GapCause::RingFull), (0, 0));
            // Those of an entry and its details are written only with the next record that has a time.
            let (stalls, waits) = (trace.stalls.len() as u64, rig.world().waits.get());
            assert!(
                stalls <= waits && (stalls != 0 || rig.waits_until_mark == 0),
                "{stalls} stalls for {waits} waits"
            );
        }
        trace
    })
}

pub(crate) fn entered_function((what, _): &(What, u64)) -> Option<u32> {
    if let What::Entry { function, .. } = *what { Some(function) } else { None }
}

/// Calls kept and calls reported dropped are the calls made, less those that were left out on request.
fn check_calls(setup: Setup, model: &Model, trace: &Trace, kept: &HashSet<u32>) {
    assert_eq!(trace.clipped, []);
    assert_eq!(trace.lost(GapCause::TooDeep), (model.too_deep, 0));
    let (mut surely_dropped, mut perhaps_dropped) = (0, 0);
    for (function, call) in (1..).zip(&model.calls) {
        // Details that find no room to be held force their calls in.
        let may_be_kept = call.wanted || call.surrounds || setup.held_bytes < AMPLE_HELD_BYTES;
        if kept.contains(&function) {
            assert!(may_be_kept, "call {function} is too short");
            continue;
        }
        assert!(
            setup.when_full == WhenFull::Drop || !(call.wanted || call.surrounds),
            "call {function} is missing"
        );
        let exited = call.exited.expect("an open call is missing");
        if call.wanted {
            assert!(
                trace.gaps.iter().any(|gap| (gap.from..=gap.to).contains(&exited)),
                "call {function} has no gap"
            );
        }
        surely_dropped += u64::from(call.wanted);
        perhaps_dropped += u64::from(may_be_kept);
    }
    let (dropped, _) = trace.lost(GapCause::RingFull);
    assert!(
        (surely_dropped..=perhaps_dropped).contains(&dropped),
        "{dropped} of {surely_dropped} calls are counted"
    );
}

/// Of a call that is still held at the end, only the entry is written.
fn may_be_held(setup: Setup, model: &Model, function: u32) -> bool {
    let holds_calls = setup.when_full == WhenFull::Drop || setup.leave_out.shorter_than != 0;
    holds_calls && model.call(function).exited.is_none()
}

/// An allocation belongs to the innermost call around it that is kept. None is missing unless something is reported lost.
fn check_allocations(setup: Setup, model: &Model, trace: &Trace, kept: &HashSet<u32>) {
    let mut expected = BTreeMap::<_, [u64; 2]>::new();
    for (bytes, stack) in &model.allocations {
        let total = expected.entry(stack.iter().copied().rfind(|it| kept.contains(it))).or_default();
        *total = [total[0] + 1, total[1] + bytes];
    }
    assert!(trace.allocations.keys().all(|owner| expected.contains_key(owner)));
    for (owner, expected) in expected {
        let found = trace.allocations.get(&owner).copied().unwrap_or_default();
        let may_lack_some = trace.lost(GapCause::RingFull) != (0, 0)
            || owner.is_some_and(|function| may_be_held(setup, model, function));
        assert!(
            found == expected || may_lack_some && found[0] < expected[0] && found[1] < expected[1],
            "{owner:?} has {found:?}, not {expected:?}"
        );
    }
}

/// The trace is the model's list, with its times, less whole calls and counted events.
fn check_items(setup: Setup, model: &Model, trace: &Trace, kept: &HashSet<u32>) {
    let may_be_held = |function| may_be_held(setup, model, function);
    let (mut surely_lost, mut perhaps_lost) = (0, model.allocations.len() as u64);
    let mut items = trace.items.iter().peekable();
    for fact in &model.facts {
        let is_fact = |(what, time): &&(What, u64)| {
            let lacks_argument = match (what, &fact.what) {
                (&What::Entry { function, argument: None }, &What::Entry { function: expected, .. }) => {
                    // The `Argument` event that repeats it is counted if it is lost.
                    let had_no_room =
                        setup.when_full == WhenFull::Drop && setup.held_bytes < AMPLE_HELD_BYTES;
                    function == expected && (had_no_room || may_be_held(function))
                }
                _ => false,
            };
            (*what == fact.what || lacks_argument) && fact.time.is_none_or(|expected| expected == *time)
        };
        if items.next_if(is_fact).is_some() {
            continue;
        }
        match fact.what {
            What::Entry { function, .. } | What::Exit { function, .. } => {
                assert!(
                    !kept.contains(&function),
                    "{:?} is not {:?} at {:?}",
                    items.peek(),
                    fact.what,
                    fact.time
                );
            }
            What::Detail { of: Some(function), .. } if !kept.contains(&function) || may_be_held(function) => {
                perhaps_lost += 1
            }
            _ => surely_lost += 1,
        }
    }
    assert_eq!(items.next(), None, "it never happened");
    let (_, lost) = trace.lost(GapCause::RingFull);
    assert!(
        (surely_lost..=surely_lost + perhaps_lost).contains(&lost),
        "{lost} of {surely_lost} events are counted"
    );
}

fn check_off_cpu(expected: &[KernelEvent<'_>], trace: &Trace) {
    assert!(
        trace
            .off_cpu
            .iter()
            .map(|it| KernelEvent::OffCpu { state: OffCpuState::Blocked, from: it.from, to: it.to })
            .eq(expected.iter().copied())
    );
    for interval in &trace.off_cpu {
        assert!(
            trace.items[..interval.after].iter().all(|&(_, time)| time <= interval.from),
            "{interval:?} is late"
        );
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_ring_that_drops_counts_it(setup in setup(WhenFull::Drop), script in script(), is_killed: bool) {
        checked_stream(setup, &script, is_killed);
    }

    #[test]
    fn a_ring_that_waits_loses_nothing(setup in setup(WhenFull::Wait), script in script(), is_killed: bool) {
        checked_stream(setup, &script, is_killed);
    }
}

pub(crate) fn plain(when_full: WhenFull, chunk_words: usize, chunks: usize, max_depth: usize) -> Setup {
    let geometry = Geometry { chunk_words, chunks, captured_chunks: chunks, max_depth };
    Setup { geometry, when_full, leave_out: LeaveOut::default(), held_bytes: AMPLE_HELD_BYTES, grows: false }
}

pub(crate) fn times(count: usize, steps: &[Step]) -> Vec<Step> {
    steps.repeat(count)
}

/// The most that exits can take of a full ring: a gap, a pause and a forgotten guard before each.
#[test]
fn the_dearest_exits_find_room() {
    const PAUSE: i64 = 1 << 33;
    for (chunk_words, forgotten) in (16..80).flat_map(|words| (0..3).map(move |forgotten| (words, forgotten)))
    {
        let unwind = [
            vec![Step::new(1, Action::Mark(1))],
            times(forgotten, &[Step::new(0, Action::Forget)]),
            vec![Step::new(PAUSE, Action::Exit(0))],
        ];
        let script = [times(200, &[Step::new(1, Action::Enter)]), times(200, &unwind.concat())].concat();
        checked_stream(plain(WhenFull::Drop, chunk_words, 8, 200), &script, false);
    }
}

#[test]
fn a_stack_that_is_larger_than_a_block_opens_each_file() {
    let rotation = [Step::new(0, Action::Drain { release: true }), Step::new(0, Action::Rotate)];
    let (entries, exits) =
        (times(2000, &[Step::new(1, Action::Enter)]), times(1000, &[Step::new(1, Action::Exit(0))]));
    let script = [&entries[..], &rotation, &exits, &rotation, &exits].concat();
    assert_eq!(checked_stream(plain(WhenFull::Wait, 256, 4, 2000), &script, false).items.len(), 4000);
}

#[test]
fn no_stall_stands_between_an_entry_and_its_details() {
    let enter = Action::EnterWith { argument: true, always: false, timed: false, detail: Some(9) };
    let script = times(200, &[Step::new(1, enter), Step::new(1, Action::Exit(0))]);
    for chunk_words in 16..32 {
        let trace = checked_stream(plain(WhenFull::Wait, chunk_words, 2, 4), &script, false);
        assert!(!trace.stalls.is_empty());
        assert!(
            trace
                .stalls
                .iter()
                .all(|stall| !matches!(trace.items.get(stall.after), Some((What::Detail { .. }, _))))
        );
    }
}

/// What a thread does after the end of its recording is not part of it.
#[test]
fn a_wait_that_the_end_of_the_recording_cuts_short_is_no_loss() {
    with_rig(plain(WhenFull::Wait, 16, 2, 4), |rig, _| {
        rig.run(&times(
            40,
            &[Step::new(1, Action::Enter), Step::new(1, Action::Mark(4)), Step::new(1, Action::Exit(0))],
        ));
        assert_eq!(rig.world().waits.get(), 1);
        assert!(rig.ring.losses().by_cause().all(|(_, calls, events)| (calls, events) == (0, 0)));
    });
}
