//! `flightline::layer()`.

use std::collections::BTreeSet;

use flightline_format::event::TaskOutcome;

use crate::build::stdout;
use crate::recording::{Recording, asynchronous};

#[test]
fn spans_events_and_fields_share_the_timeline() {
    let recording = Recording::of(asynchronous("spans"));
    let expected = [
        r#"outer id=7 path="/a" ratio=0.5 list="[1, 2]" status:+200"#,
        "  asynchronous::spans::native",
        "    inner",
        "outer",
        "formatting",
        r#"outer late:"talkative""#,
    ];
    assert_eq!(recording.outline(), expected);
    let outer: Vec<_> = recording.tasks("outer").into_keys().map(|task| recording.outcome(task)).collect();
    assert_eq!(outer, [TaskOutcome::Completed]);

    let marks = [(r#"sent reply bytes=12 user="ann""#, false), ("frame", false), (&"é".repeat(512), true)];
    assert_eq!(recording.marks, marks.map(|(text, cut)| (text.to_owned(), cut)));
}

#[test]
fn a_filtered_span_gives_its_fields_to_no_other_call() {
    let mut command = asynchronous("spans");
    command.env("FLIGHTLINE_FILTER", "*,-outer");
    assert_eq!(Recording::of(command).outline(), ["asynchronous::spans::native", "  inner", "formatting"]);
}

#[test]
fn a_span_that_was_first_met_with_recording_off_is_recorded_after_control_start() {
    let run = flightline_tests::Run::new(env!("CARGO_BIN_EXE_asynchronous")).args("span-for-each-line");
    let running = run.set("CONTROL", "1").spawn();
    running.tell("");
    running.control("start");
    running.tell("");
    assert_eq!(running.succeed().trace().entries("line"), 1);
}

#[test]
fn the_layer_is_harmless_with_recording_off() {
    let folder = tempfile::tempdir().unwrap();
    stdout(asynchronous("spans").env_remove("FLIGHTLINE").current_dir(&folder));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn every_request_of_a_server_under_load_is_one_call() {
    const REQUESTS: u64 = 800;
    let recording = Recording::of(asynchronous("service"));
    for name in ["handle", "look_up"] {
        let tasks = recording.tasks(name);
        let ids: BTreeSet<_> = tasks.values().map(|polls| polls[0].values.concat()).collect();
        assert_eq!(ids, (0..REQUESTS).map(|id| format!("id={id}")).collect());
        assert_eq!(tasks.len() as u64, REQUESTS);
        assert!(
            tasks
                .iter()
                .all(|(&task, polls)| polls.len() >= 2 && recording.outcome(task) == TaskOutcome::Completed)
        );
    }
    for call in &recording.calls {
        let parent = call.parent.map(|index| recording.calls[index].name.as_str());
        assert_eq!(parent, (call.name == "look_up").then_some("handle"));
    }
    let marks: BTreeSet<_> = recording.marks.iter().map(|mark| mark.0.clone()).collect();
    assert_eq!(marks, (0..REQUESTS).map(|id| format!("answered found={}", id * 2)).collect());
}

fn marks(program: &str) -> Vec<String> {
    Recording::of(asynchronous(program)).marks.into_iter().map(|mark| mark.0).collect()
}

#[test]
fn a_message_that_is_a_string_comes_first_and_without_quotes() {
    assert_eq!(marks("messages"), ["frame", r#"say "owned""#, r#"last user="ann""#, r#""debug""#]);
}

#[test]
fn the_layer_works_where_no_filter_can_stand_and_its_filter_can_be_reloaded() {
    assert_eq!(marks("unusual-places"), ["on a formatter", "put in later", "let in"]);
}

/// Each order of `ours` and one or two of: an unfiltered layer, one filtered by level, one by target, a global filter.
fn subscribers_with(ours: char) -> Vec<String> {
    const OTHERS: [&str; 4] = ["u", "f", "t", "g"];
    let pairs = OTHERS.iter().flat_map(|first| OTHERS.map(|second| format!("{first}{second}")));
    let orders = |others: String| {
        (0..=others.len()).map(move |place| format!("{}{ours}{}", &others[..place], &others[place..]))
    };
    OTHERS.map(String::from).into_iter().chain(pairs).flat_map(orders).collect()
}

#[test]
fn only_recording_enables_sites_and_other_layers_never_notice() {
    // Ours alone, with a filter, with one that asks whether we record, in a reload slot, in a vector, and paired.
    let subscribers = ['O', 'F', 'W', 'R', 'V', 'P'].map(subscribers_with).concat();
    let folder = tempfile::tempdir().unwrap();
    let printed =
        stdout(asynchronous("sites").args(&subscribers).env_remove("FLIGHTLINE").current_dir(&folder));
    let lines: Vec<Vec<_>> = printed.lines().map(|line| line.split('|').collect()).collect();
    assert_eq!(lines.len(), 5 * subscribers.len());

    let mut faults = Vec::new();
    for (letters, passes) in subscribers.iter().zip(lines.chunks(5)) {
        let without = &passes[0];
        for pass in &passes[1..] {
            // From column 1: the highest level; `enabled!` and the evaluated fields; what other layers got.
            let compared = match letters.as_str() {
                _ if pass[0] == "on" || letters.contains(['F', 'R', 'V', 'P']) => 3,
                _ if letters.contains('W') => 2,
                _ => 1,
            };
            if pass[compared..] != without[compared..] {
                faults.push(format!("{letters}: {pass:?} against {without:?}"));
            }
        }
        let trace = flightline_tests::Trace::read(&folder.path().join(format!("{letters}.xray")));
        let expected = if letters.contains(['F', 'W', 'g']) { 2 } else { 3 };
        if trace.marks().len() != expected {
            faults.push(format!("{letters}: recorded {:?}", trace.marks()));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
