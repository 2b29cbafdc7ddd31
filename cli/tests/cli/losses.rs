//! "Complete" and "dropped nothing" are said only when they are true.

use flightline_format::Event;
use flightline_format::event::{Ending, GapCause};

use crate::Desk;
use crate::testing::TraceBuilder;

fn one_call() -> TraceBuilder {
    let mut trace = TraceBuilder::new();
    trace.call("f", 10, 20);
    trace
}

fn gap(cause: GapCause, calls: u64, events: u64) -> Event<'static> {
    Event::Gap { cause, calls, events, from: TraceBuilder::ORIGIN, to: TraceBuilder::ORIGIN }
}

/// The text of the lines of `info` that have this label.
fn lines(desk: &Desk, files: &str, label: &str) -> Vec<String> {
    let text = desk.text(&format!("info {files}"));
    text.lines().filter_map(|line| line.strip_prefix(label)).map(|rest| rest.trim().to_owned()).collect()
}

#[test]
fn a_gap_of_unknown_size_makes_a_file_incomplete_also_when_converted() {
    for (cause, why) in [(GapCause::Unsaved, "not persisted"), (GapCause::RingFull, "a ring was full")] {
        let desk = Desk::with(one_call().process_event(gap(cause, 0, 0)));
        desk.text("convert t.xray -f xray -o all.xray");
        desk.text("convert t.xray -f xray -o some.xray --until 5ns");
        for file in ["t.xray", "all.xray", "some.xray"] {
            let info = desk.json(&format!("info {file}"));
            assert!(info["complete"] == false && info["files"][0]["complete"] == false, "{info}");
            assert_eq!(info["files"][0]["ending"], "exit");
            assert!(info["warnings"].to_string().contains("an unknown amount is missing"), "{info}");
            let [dropped] = &lines(&desk, file, "dropped")[..] else { panic!("{file}") };
            assert!(dropped.starts_with("an unknown amount: ") && dropped.contains(why), "{dropped}");
        }
    }
}

#[test]
fn counted_losses_do_not_hide_one_of_unknown_size() {
    let mut trace = one_call();
    trace.event(gap(GapCause::RingFull, 3, 0));
    assert_eq!(Desk::with(&trace).json("info t.xray")["complete"], true);
    let desk = Desk::with(trace.process_event(gap(GapCause::RingFull, 0, 0)));
    desk.text("convert t.xray -f xray -o again.xray");
    for file in ["t.xray", "again.xray"] {
        assert!(lines(&desk, file, "dropped")[0].starts_with("3 calls and an unknown amount: "));
        assert_eq!(desk.json(&format!("info {file}"))["complete"], false);
    }
}

#[test]
fn a_file_that_is_cut_unended_or_mended_does_not_claim_to_know_its_losses() {
    let mut trace = one_call();
    let desk = Desk::with(&trace);
    assert_eq!(lines(&desk, "t.xray", "dropped"), ["nothing"]);
    desk.write("cut.xray", &trace.bytes()[..trace.bytes().len() - 9]);
    desk.text("recover cut.xray -o mended.xray");
    assert_eq!(desk.json("info mended.xray")["complete"], true);
    trace.ending = None;
    desk.write("unended.xray", &trace.bytes());
    desk.write("lossy.xray", &trace.event(gap(GapCause::RingFull, 0, 2)).bytes());
    for file in ["cut.xray", "mended.xray", "unended.xray", "lossy.xray"] {
        let dropped = lines(&desk, file, "dropped").join("\n");
        assert!(dropped.contains("not known") && !dropped.contains("nothing"), "{file}: {dropped}");
        assert!(!dropped.contains("0 calls"), "{file}: {dropped}");
    }
}

#[test]
fn the_overview_names_the_parts_of_a_stream_that_were_not_given() {
    let desk = Desk::new();
    for part in 0..5 {
        let mut trace = TraceBuilder::new();
        trace.call("f", u64::from(part) * 10, u64::from(part) * 10 + 5).part = part;
        trace.ending = Some(if part == 4 { Ending::Exit } else { Ending::Rotation });
        desk.write(&part.to_string(), &trace.bytes());
    }
    assert!(lines(&desk, "0 1 2 3 4", "missing").is_empty());
    assert_eq!(lines(&desk, "0 1 2 3 4", "complete"), ["yes"]);
    for (files, missing) in [("3 4", "parts 0 to 2"), ("0 1 3 4", "part 2"), ("0 1", "the parts from 2 on")] {
        assert_eq!(lines(&desk, files, "missing"), [format!("{missing} of the stream of app, pid 42")]);
        assert_ne!(lines(&desk, files, "complete"), ["yes"]);
        assert_ne!(lines(&desk, files, "dropped"), ["nothing"]);
    }
}
