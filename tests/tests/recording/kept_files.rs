//! Files that a release wrote must open, whole, for good. `tests/kept/README.md` says how they were made.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use flightline_format::event::FIRST_TYPE;
use flightline_format::event::Payload;
use flightline_tests::{Trace, cli, cli_json};

fn kept(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("kept/version-1").join(name)
}

const TRACES: [&str; 7] = [
    "everything.xray",
    "triggered.xray",
    "overflow.xray",
    "waited.xray",
    "muted.xray",
    "empty.xray",
    "covered.xray",
];

#[test]
fn kept_traces_hold_every_kind_of_event() {
    let types = |name| {
        Trace::read(&kept(name)).events().map(|event| event.event_type() - FIRST_TYPE).collect::<Vec<_>>()
    };
    assert_eq!(TRACES.into_iter().flat_map(types).collect::<BTreeSet<_>>(), (0..=26).collect());
}

#[test]
fn kept_traces_open_whole() {
    for name in TRACES {
        let (trace, info) = (Trace::read(&kept(name)), cli_json("info", &[&kept(name)]));
        let expected = (&true.into(), &trace.event_count().into(), &trace.dropped_calls().into());
        assert_eq!((&info["complete"], &info["events"], &info["dropped_calls"]), expected, "{name}");
        let dumped = cli("dump", &[&kept(name)]);
        assert!(
            dumped.status.success() && !String::from_utf8_lossy(&dumped.stderr).contains("damage"),
            "{name}"
        );
    }
    let calls = cli_json("slowest --of described", &[&kept("everything.xray")]);
    assert_eq!(calls["calls"][0]["args"], serde_json::json!({"ratio": 0.5, "count": -3, "label": "x"}));
}

#[test]
fn kept_rings_are_recovered() {
    let scratch = tempfile::tempdir().unwrap();
    let output = scratch.path().join("whole.xray");
    assert!(cli("recover -o", &[&output, &kept("rings")]).status.success());
    let trace = Trace::read(&output);
    crate::assert_runs_up_to(&trace.call_arguments(), 1000);
    let outline = trace.outline("main");
    assert!(
        outline.starts_with("clipped:")
            && outline.contains("last_words{")
            && outline.ends_with(r#"numbered{} "last""#)
    );
}
