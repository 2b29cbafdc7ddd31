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
