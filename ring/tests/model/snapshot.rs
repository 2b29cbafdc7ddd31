//! A snapshot is an unbroken part of the stream of the same script, under the true stack.

use flightline_ring::{Geometry, WhenFull};
use proptest::prelude::*;

use crate::reader::snapshot;
use crate::rig::with_rig;
use crate::script::{Action, Setup, Step, script, setup};
use crate::stream::{checked_stream, entered_function, times};
use crate::trace::{Trace, What};

/// An item without the flags that a record before it gives, from which the start of a window may part it.
fn unflagged((what, time): &(What, u64)) -> (What, u64) {
    let what = match what.clone() {
        What::Exit { function, .. } => What::Exit { function, abandoned: false },
        What::Mark { payload, .. } => What::Mark { payload, cut: false, empty: false },
        other => other,
    };
    (what, *time)
}

fn whole_stream(setup: Setup, script: &[Step]) -> Trace {
    let geometry = Geometry { chunks: setup.geometry.captured_chunks, ..setup.geometry };
    checked_stream(Setup { when_full: WhenFull::Wait, geometry, ..setup }, script, false)
}

/// For each place at which `window` fits into the stream of `script`, the number of items after it.
fn fits(setup: Setup, script: &[Step], window: &Trace) -> Vec<usize> {
    let whole = whole_stream(setup, script);
    let [whole, items] = [&whole, window].map(|trace| trace.items.iter().map(unflagged).collect::<Vec<_>>());
    let (mut stack, mut fits) = (vec![], vec![]);
    for start in 0..=whole.len() {
        if stack == window.clipped && whole[start..].starts_with(&items) {
            fits.push(whole.len() - start - items.len());
        }
        match whole.get(start) {
            Some(&(What::Entry { function, .. }, _)) => stack.push(function),
            Some((What::Exit { .. }, _)) => drop(stack.pop()),
            _ => {}
        }
    }
    fits
}

fn with_spares() -> impl Strategy<Value = Setup> {
    setup(WhenFull::Overwrite).prop_map(|mut setup| {
        setup.geometry.chunks = 2 * setup.geometry.captured_chunks;
        setup
    })
}

/// Enough to lap the ring twice.
fn laps(setup: Setup) -> Vec<Step> {
    times(2 * setup.geometry.chunks * setup.geometry.chunk_words / 10, &[Step::new(1, Action::Mark(64))])
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_snapshot_is_the_end_of_the_stream(setup in setup(WhenFull::Overwrite), script in script(), skipped in 0..9usize) {
        with_rig(setup, |rig, _| {
            rig.run(&script);
            let (file, [start, end]) = snapshot(rig.ring, 0, skipped).unwrap();
            assert!(fits(setup, &script, &Trace::decode([&file])).contains(&0));
            let Geometry { captured_chunks: window, chunk_words, .. } = setup.geometry;
            let is_whole = start == flightline_ring::Position::START;
            assert!(is_whole || rig.ring.words_between(start, end) >= ((window - 1) * chunk_words) as u64);
        });
    }

    #[test]
    fn a_snapshot_has_the_allocations_of_each_call_that_begins_in_it(setup in setup(WhenFull::Overwrite), script in script()) {
        let window = with_rig(setup, |rig, _| {
            rig.run(&script);
            Trace::decode([&snapshot(rig.ring, 0, 0).unwrap().0])
        });
        let whole = whole_stream(setup, &script);
        for function in window.items.iter().filter_map(entered_function) {
            assert_eq!(window.allocations.get(&Some(function)), whole.allocations.get(&Some(function)));
        }
    }

    #[test]
    fn what_a_thread_freezes_survives_laps(setup in with_spares(), scripts in [script(), script(), script()]) {
        with_rig(setup, |rig, _| {
            for (epoch, script) in (1..).zip(&scripts) {
                let (before, after) = script.split_at(script.len() / 2);
                rig.run(before);
                // A mark writes any held calls, which only a snapshot of the very end would show.
                rig.run(&[Step::new(1, Action::Mark(1))]);
                let (expected, span) = snapshot(rig.ring, 0, 0).unwrap();
                rig.world().epoch.set(epoch);
                rig.producer.freeze_now();
                rig.run(&[after, &laps(setup)].concat());
                let (frozen, frozen_span) = snapshot(rig.ring, epoch, 0).unwrap();
                assert_eq!(frozen_span, span);
                let [frozen, expected] = [frozen, expected].map(|file| Trace::decode([&file]));
                assert_eq!((frozen.clipped, frozen.items), (expected.clipped, expected.items));
                rig.world().epoch.set(0);
            }
        });
    }

    #[test]
    fn a_quarter_of_a_snapshot_can_be_the_aftermath(setup in with_spares(), before in script()) {
        with_rig(setup, |rig, _| {
            rig.run(&before);
            let moment = rig.ring.end();
            rig.world().wants_aftermath.set(true);
            rig.world().epoch.set(1);
            rig.producer.freeze_now();
            rig.run(&laps(setup));
            let [start, end] = snapshot(rig.ring, 1, 0).unwrap().1;
            assert!(start <= moment);
            let Geometry { captured_chunks, chunk_words, .. } = setup.geometry;
            let chunks = rig.ring.words_between(moment, end) as f64 / chunk_words as f64;
            assert!((chunks - (captured_chunks / 4) as f64).abs() < 1.0, "{chunks} of {captured_chunks}");
        });
    }

    #[test]
    fn another_threads_trigger_freezes_its_moment(setup in with_spares(), before in script(), after in script()) {
        with_rig(setup, |rig, _| {
            rig.run(&before);
            let moment = rig.ring.end();
            rig.world().epoch.set(1);
            let after = [after, laps(setup)].concat();
            rig.run(&after);
            let (file, [start, end]) = snapshot(rig.ring, 1, 0).unwrap();
            assert!((start..=end).contains(&moment));
            assert!(!fits(setup, &[before, after].concat(), &Trace::decode([&file])).is_empty());
        });
    }
}
