use flightline_format::Event;
use flightline_format::event::GapCause;
use flightline_tests::Item;

use crate::unset;

/// Callers come before their callees.
const ORDER: [&str; 6] = ["level1", "level2", "level3", "level4", "handler", "in_handler"];

#[test]
fn a_thread_that_was_held_up_at_an_entry_records_no_call_whose_exits_are_off() {
    for run in unset("straggler") {
        let trace = run.succeed().trace();
        let abandoned = trace.events().filter(|event| matches!(event, Event::Abandoned { .. })).count();
        assert!(abandoned == 0 && trace.entries("leaf") > 50_000, "{abandoned} exits were missed");
    }
}

#[test]
fn a_thread_that_the_writer_has_not_listed_yet_keeps_the_exits_of_its_calls() {
    for run in unset("unlisted") {
        let trace = run.preload("hold_writer").succeed().trace();
        assert_eq!((trace.entries("waits"), trace.durations("waits").len()), (1, 1));
        assert!(!trace.events().any(|event| matches!(event, Event::Abandoned { .. })));
    }
}

/// `SLED_SEEDS=200` makes it a long test.
#[test]
fn patching_at_random_under_threads_and_signals_changes_no_result_and_leaves_true_stacks() {
    for seed in 0..std::env::var("SLED_SEEDS").map_or(1, |count| count.parse().unwrap()) {
        for run in unset(&format!("racing {seed}")) {
            let finished = run.succeed();
            assert!(finished.number("wrong") == 0 && finished.number("signals") > 0, "seed {seed}");
            let traces: Vec<_> = finished.trace_names().iter().map(|name| finished.read(name)).collect();
            assert!(
                ORDER.iter().all(|name| traces.iter().any(|trace| trace.entries(name) > 0)),
                "seed {seed}"
            );
            for (trace, thread) in
                traces.iter().flat_map(|trace| trace.threads.values().map(move |it| (trace, it)))
            {
                let rank = |id| ORDER.iter().position(|&name| name == trace.short_name(id)).unwrap();
                let mut open = Vec::new();
                for &(_, item) in &thread.items {
                    match item {
                        Item::Enter(id) => {
                            assert!(
                                open.last() < Some(&rank(id)),
                                "seed {seed}: {} inside {open:?}",
                                rank(id)
                            );
                            open.push(rank(id));
                        }
                        Item::Exit(_) => drop(open.pop()),
                        Item::Event(Event::Abandoned { .. }) => {
                            panic!("seed {seed}: an exit was missed in {open:?}")
                        }
                        Item::Event(Event::Gap { cause, .. }) => {
                            assert!(
                                matches!(cause, GapCause::Reentered | GapCause::NoResources),
                                "seed {seed}"
                            );
                        }
                        _ => {}
                    }
                }
            }
        }
    }
}
