use flightline_format::event::{Ending, GapCause, TaskOutcome};
use flightline_format::{Event, Text, Value};
use flightline_tests::{Item, Trace};

use crate::scenario;

#[test]
fn everything_is_recorded_with_what_it_means() {
    let trace = scenario("everything").stream().succeed().trace();
    assert_eq!(
        trace.outline("main"),
        r#"everything{described{} block{} guest{} twice_polled{} twice_polled{} around{forgotten{" " "end" abandoned:1}}}"#
    );
    let events: Vec<_> = trace.events().collect();
    let text = Text::new;
    for expected in [
        Event::Argument { name: text("ratio"), value: Value::Float(0.5) },
        Event::Argument { name: text("count"), value: Value::Signed(-3) },
        Event::Argument { name: text("label"), value: Value::Text(text("x")) },
        Event::Property { key: text("cached"), value: Value::Bool(true) },
        Event::Counter { name: text("queue"), value: Value::Unsigned(7) },
        Event::Counter { name: text("load"), value: Value::Float(0.25) },
        Event::MarkNote { cut: false, empty: true },
        Event::Site { id: 2, line: 9, file: text("main.lua") },
        Event::Caller { site: 2 },
    ] {
        assert!(events.contains(&expected), "{expected:?}");
    }
    assert_eq!(trace.call_arguments(), [-3i64 as u64]);
    assert!(
        events.iter().any(|event| matches!(event, Event::TaskEnd { outcome: TaskOutcome::Completed, .. }))
    );

    let begun = |event: Event<'_>| if let Event::FrameBegin { id, .. } = event { Some(id) } else { None };
    let ended = |event: Event<'_>| if let Event::FrameEnd { id, .. } = event { Some(id) } else { None };
    let ends =
        [trace.thread("closer"), trace.thread("main")].map(|thread| thread.events().find_map(ended).unwrap());
    assert_eq!(trace.thread("main").events().filter_map(begun).collect::<Vec<_>>(), ends);
    assert_ne!(ends[0], ends[1]);
}

#[test]
fn long_text_is_cut_at_a_character_and_flagged() {
    let trace = scenario("long_text").stream().succeed().trace();
    let marks = trace.marks();
    assert_eq!(marks[0], format!("a{}", "é".repeat(511)));
    let alphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCD";
    assert!(marks[1..].iter().copied().eq((1..=40).map(|length| &alphabet[..length])));
    let (name, value) = ("é".repeat(64), "é".repeat(512));
    let (name, value) = (Text::new(&name).flagged(true), Text::new(&value).flagged(true));
    let events: Vec<_> = trace.events().collect();
    assert!(events.contains(&Event::MarkNote { cut: true, empty: false }));
    assert!(events.contains(&Event::Property { key: name, value: Value::Text(value) }));
    assert!(events.iter().any(|event| matches!(*event, Event::FrameEnd { name: of, .. } if of == name)));
    assert!(events.iter().any(|event| matches!(*event, Event::Function { name, .. } if name == value)));
}

#[test]
fn guards_out_of_order_or_forgotten_leave_the_stack_true() {
    assert_eq!(
        scenario("unruly_guards").stream().succeed().trace().outline("main"),
        "unruly_guards{a{b{abandoned:1}} c{b{leaf{}}} forgotten{abandoned:1}}"
    );
}

#[test]
fn racing_threads_get_the_same_handles() {
    let trace = scenario("registered_names 3000").stream().succeed().trace();
    assert!(trace.calls().iter().enumerate().all(|(serial, call)| call.0 == format!("f{serial} \"\\;\x1b")));
    assert_eq!(trace.all_entries(), 3000);
}

#[test]
fn the_last_glob_that_matches_wins() {
    for (filter, outline) in [
        ("scenario::*,-*::math::*", "filtered{leaf{}}"),
        ("-*::math::*, *::add", "filtered{add{leaf{}}}"),
        ("*::mul?iply", "multiply{}"),
    ] {
        let finished = scenario("filtered").stream().set("FILTER", filter).set("QUIET", "1").succeed();
        assert_eq!((finished.trace().outline("main").as_str(), finished.stderr.as_str()), (outline, ""));
    }
}

#[test]
fn a_filter_changes_while_calls_are_open() {
    let trace = scenario("filtered *::add").stream().succeed().trace();
    assert_eq!(trace.outline("main"), "filtered{multiply{add{leaf{}}} add{}}");
    assert!(
        trace
            .events()
            .any(|event| matches!(event, Event::Setting { value, .. } if value.as_str() == "*::add"))
    );
}

#[test]
fn the_trace_has_every_filter_that_was_in_force() {
    for mode in crate::MODES {
        let trace = scenario("filtered *::add *::leaf *").mode(mode).set("FILTER", "s*").succeed().trace();
        let filters = trace.events().filter_map(|event| match event {
            Event::Setting { name, value, .. } if name.as_str() == "FLIGHTLINE_FILTER" => {
                Some(value.as_str())
            }
            _ => None,
        });
        assert_eq!(filters.collect::<Vec<_>>(), ["s*", "*::add", "*::leaf", "*"], "{mode}");
    }
}

#[test]
fn a_filter_that_matches_nothing_says_so() {
    let finished = scenario("filtered").stream().set("FILTER", "math::*").succeed();
    assert_eq!(finished.trace().event_count(), 0);
    assert!(
        finished.stderr.contains(r#"FLIGHTLINE_FILTER: "math::*" matched nothing"#)
            && finished.stderr.contains("such as scenario::api::math::"),
        "{}",
        finished.stderr
    );
}

#[test]
fn a_filter_that_misses_the_methods_of_traits_says_so() {
    for (filter, is_recorded, is_told) in [
        ("scenario::*", false, true),
        ("scenario::*,<scenario::*", true, false),
        ("scenario::*,-<*", false, false),
        ("scenario::leaf", false, false),
        ("-scenario::*", true, false),
    ] {
        let finished = scenario("destructors").stream().set("FILTER", filter).set("QUIET", "0").succeed();
        assert_eq!(finished.trace().entries("drop") > 0, is_recorded, "{filter}");
        let advice =
            r#""scenario::*" left out methods of traits, whose names begin with "<"; add "<scenario::*""#;
        assert_eq!(finished.stderr.contains(advice), is_told, "{filter}: {}", finished.stderr);
        assert_eq!(finished.stderr.contains("methods of traits"), is_told, "{filter}: {}", finished.stderr);
    }
}

#[test]
fn short_calls_are_left_out_with_their_details() {
    let options = [
        ("XRAY_OPTIONS", "patch_premain=true xray_mode=xray-fdr"),
        ("XRAY_FDR_OPTIONS", "func_duration_threshold_us=200000"),
    ];
    let by_xray = options
        .iter()
        .fold(scenario("short_and_long").set("OUTPUT", "t.xray"), |run, (name, value)| run.env(name, value));
    let by_us =
        ["stream", "flight"].map(|mode| scenario("short_and_long").mode(mode).set("MIN_DURATION", "200ms"));
    for run in by_us.into_iter().chain([by_xray]) {
        let trace = run.succeed().trace();
        assert_eq!(trace.outline("main"), r#"short_and_long{wait{} marked{"kept"}}"#);
        assert_eq!((trace.call_arguments(), trace.dropped_calls()), (vec![250], 0));
        assert_eq!(trace.events().filter(|event| matches!(event, Event::Property { .. })).count(), 1);
        assert!(trace.durations("wait")[0] >= 250_000_000);
    }
}

#[test]
fn a_call_that_is_still_open_is_not_short() {
    for mode in ["stream", "flight"] {
        let trace = scenario("hung").mode(mode).set("MIN_DURATION", "60s").succeed().trace();
        assert_eq!(trace.outline("stuck"), "serve{wait_for_ever{");
    }
}

#[test]
fn deep_calls_are_left_out_on_request() {
    let trace = scenario("filtered").stream().set("MAX_DEPTH", "2").succeed().trace();
    assert_eq!((trace.outline("main").as_str(), trace.dropped_calls()), ("filtered{multiply{}}", 0));
}

#[test]
fn recursion_past_the_kept_depth_is_counted() {
    let streamed = scenario("recursion 100000").stream().succeed().trace();
    assert_eq!((streamed.calls().len(), streamed.dropped_calls()), (100_000, 0));
    let finished = scenario("recursion 100000").mode("flight").succeed();
    let flown = finished.trace();
    assert_eq!((flown.calls().len(), flown.dropped_calls()), (4096, 100_000 - 4096));
    assert!(flown.events().any(|event| matches!(event, Event::Gap { cause: GapCause::TooDeep, .. })));
    assert!(finished.stderr.contains("more than 4096 deep"));
    for on_full in ["drop", "wait"] {
        let tiny = scenario("recursion 100000")
            .stream()
            .set("BUFFER", "4k")
            .set("ON_FULL", on_full)
            .succeed()
            .trace();
        assert_eq!(tiny.calls().len() as u64 + tiny.dropped_calls(), 100_000);
        assert!(on_full == "drop" || tiny.dropped_calls() == 0);
    }
}

#[test]
fn the_program_controls_recording() {
    let finished = scenario("control").succeed();
    let (first, flushed) = (finished.read("a.xray"), Trace::read(&finished.path("flushed")));
    for trace in [&first, &flushed] {
        assert_eq!((trace.outline("main").as_str(), trace.outline("other").as_str()), ("open{", "guest{}"));
    }
    assert_eq!((first.ending(), flushed.ending()), (Some((Ending::Stop, 0)), None));
    for (name, ending) in [("c.xray", Ending::Request), ("b.1.xray", Ending::Stop)] {
        let trace = finished.read(name);
        assert_eq!((trace.outline("main").as_str(), trace.ending()), ("guest{leaf{}}", Some((ending, 0))));
    }
    assert_eq!(finished.stderr, "");
}

#[test]
fn stop_and_start_with_calls_open_on_other_threads() {
    let finished = scenario("restart_under_load 60").succeed();
    assert_eq!(finished.trace_names().len(), 60);
    for name in finished.trace_names() {
        let trace = finished.read(&name);
        assert!(trace.ending() == Some((Ending::Stop, 0)) && trace.entries("nest") > 0, "{name}");
        assert!(!trace.items().any(|item| matches!(item, Item::Event(Event::Abandoned { .. }))), "{name}");
    }
}

#[test]
fn stop_and_start_leave_no_persisted_ring() {
    let finished = scenario("restart_under_load 10").succeed();
    assert_eq!(std::fs::read_dir(finished.path("rings")).unwrap().count(), 0);
}

fn mutings(trace: &Trace) -> Vec<(&'static str, bool)> {
    let muting = |event| match event {
        Event::Muted { function, muted, .. } => Some((trace.short_name(function), muted)),
        _ => None,
    };
    trace.events().filter_map(muting).collect()
}

#[test]
fn a_budget_mutes_the_hot_leaf_and_keeps_the_outer_calls() {
    for mode in ["stream", "flight"] {
        let finished =
            scenario("hot_leaf 300 0").mode(mode).set("BUDGET", "2%").set("BUFFER", "128M").succeed();
        let trace = finished.trace();
        assert_eq!((trace.entries("outer"), trace.dropped_calls()), (300, 0));
        assert!(trace.entries("leaf") < 300 * 20_000 / 4, "{}", trace.entries("leaf"));
        assert!(
            mutings(&trace)[0] == ("leaf", true) && mutings(&trace).iter().all(|muting| muting.0 == "leaf")
        );
        assert!(finished.stderr.contains("FLIGHTLINE_BUDGET muted 1 function"));
    }
}

#[test]
fn a_budget_mutes_a_hot_function_that_records_arguments() {
    let trace = scenario("hot_leaf 100 0 numbered").stream().set("BUDGET", "2%").succeed().trace();
    assert_eq!(mutings(&trace)[0], ("numbered", true));
    assert!(trace.entries("numbered") < 100 * 20_000 / 4, "{}", trace.entries("numbered"));
}

#[test]
fn a_function_that_has_cooled_is_let_in_again() {
    let trace = scenario("hot_leaf 50 300").stream().set("BUDGET", "2%").succeed().trace();
    assert_eq!(mutings(&trace).last(), Some(&("leaf", false)));
    assert!(trace.outline("main").ends_with(&["leaf{}"; 3].join(" ")));
    assert_eq!(mutings(&scenario("hot_leaf 0 20").stream().set("BUDGET", "2%").succeed().trace()), []);
}
