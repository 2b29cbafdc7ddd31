use flightline_format::Event;
use flightline_format::event::Ending;

use crate::{outline, scenes};

#[test]
fn a_filter_holds_at_once_and_an_open_call_still_gets_its_exit() {
    for run in scenes("filter_while_open") {
        let trace = run.succeed().trace();
        assert_eq!(outline(&trace), "filter_while_open{filters_itself_out{leaf{}} leaf{} leaf{}}");
    }
}

#[test]
fn by_default_a_hot_leaf_is_unpatched_and_the_attribute_has_no_budget() {
    for mode in ["stream", "flight"] {
        for run in scenes("hot") {
            let finished = run.mode(mode).set("FILTER", "*::outer,*::hot_*").succeed();
            let trace = finished.trace();
            let muted = trace.events().filter_map(|event| match event {
                Event::Muted { function, muted: true, .. } => Some(trace.short_name(function)),
                _ => None,
            });
            assert_eq!(muted.collect::<std::collections::BTreeSet<_>>(), ["hot_leaf"].into());
            assert_eq!((finished.number("patched"), trace.dropped_calls()), (0, 0));
            assert!(!trace.events().any(|event| matches!(event, Event::Abandoned { .. })));
            if mode == "stream" {
                let rounds = finished.number("rounds");
                assert_eq!([trace.entries("outer"), trace.entries("hot_attributed")], [rounds, 50 * rounds]);
            }
        }
    }
}

#[test]
fn threads_that_are_each_too_short_to_check_count_together() {
    let [_, optimised] = scenes("short_threads");
    assert_eq!(optimised.set("FILTER", "*::spin,*::hot_leaf").succeed().number("patched"), 0);
}

#[test]
fn calls_that_a_setting_leaves_out_count_for_the_budget() {
    for (name, value) in [("MIN_DURATION", "1ms"), ("MAX_DEPTH", "1")] {
        let [_, optimised] = scenes("spinning");
        let finished = optimised.set("FILTER", "*::spin,*::hot_leaf").set(name, value).succeed();
        assert_eq!(finished.number("patched"), 0, "{name}");
    }
}

#[test]
fn a_crowd_of_hot_threads_is_muted_before_a_persisted_ring_is_full() {
    let [_, optimised] = scenes("crowd");
    let trace = optimised.set("FILTER", "*::spin,*::hot_leaf").set("PERSIST", "rings").succeed().trace();
    assert_eq!((trace.entries("spin"), trace.dropped_calls()), (2 * 32, 0));
}

#[test]
fn a_hot_recursive_function_is_unpatched_and_its_open_calls_are_flagged() {
    let [_, optimised] = scenes("recursion");
    let finished = optimised.set("FILTER", "*::recursi??,*::leaf").succeed();
    let outline = outline(&finished.trace());
    assert_eq!(finished.number("patched"), 0);
    assert!(outline.starts_with("recursion{recursive{") && outline.ends_with("abandoned:1} leaf{}}"));
}

#[test]
fn with_no_budget_every_call_is_kept() {
    let [_, optimised] = scenes("hot");
    let finished = optimised.set("BUDGET", "None").succeed();
    assert_eq!((finished.number("patched"), finished.trace().entries("hot_leaf")), (1, 20 * 50_000));
}

#[test]
fn a_minimum_duration_keeps_only_the_slow_call() {
    for run in scenes("slow_call") {
        assert_eq!(outline(&run.set("MIN_DURATION", "250ms").succeed().trace()), "slow_call{step{}}");
    }
}

#[test]
fn a_trigger_takes_a_snapshot_of_the_slow_call() {
    for run in scenes("slow_call") {
        let finished = run.mode("flight").set("TRIGGER", "scenes::policy::step>250ms").succeed();
        let snapshot = finished.read("t.1.xray");
        assert_eq!(snapshot.ending(), Some((Ending::Trigger, 0)));
        assert!(outline(&snapshot).starts_with("slow_call{step{leaf{}} step{leaf{}}"));
        assert!(snapshot.durations("step")[1] > 250_000_000);
    }
}
