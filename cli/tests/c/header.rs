//! `flightline.h`, and a `main` that is C's.

use std::os::unix::process::ExitStatusExt;

use serde_json::{Value, json};

use crate::project::{Project, RECORD, SLEDS};

/// The header has to come from `link-args`.
fn with_runtime() -> Project {
    let project = Project::new();
    project.build(&format!("rm flightline.h; clang-22 {SLEDS} header.c -o header $(flightline link-args)"));
    project
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn marks_counters_and_frames_take_any_text() {
    let project = with_runtime();
    // So that samples fall among the events in every run, and not just in a slow one.
    let run = project.run(&format!("{RECORD} FLIGHTLINE_SAMPLE=20kHz"), "header events");
    assert_eq!(run.stdout, "1\n");
    let events = run.events().into_iter().filter(|event| event["kind"] != "enter" && event["kind"] != "exit");
    let fields = |event: Value| json!([event["kind"], event["name"], event["value"], event["cut"] == true]);
    assert_eq!(
        events.map(fields).collect::<Value>(),
        json!([
            ["frame_begin", "render", null, false],
            ["mark", "café", null, false],
            ["mark", r"a\xffb\xc3", null, false],
            ["mark", "", null, false],
            ["mark", "x".repeat(1024), null, true],
            ["mark", r"\xff".repeat(256), null, true],
            ["counter", "queue", -17, false],
            ["counter", "load", 0.75, false],
            ["counter", "", i64::MAX, false],
            ["counter", "x".repeat(128), 1, false],
            ["mark", r"signal \xff", null, false],
            ["frame_end", "render", null, false],
            ["frame_begin", r"\xfe", null, false],
            ["frame_end", r"\xfe", null, false],
        ])
    );

    let off = project.run("", "header events");
    assert_eq!((off.files().len(), &*off.stdout, &*off.stderr), (0, "0\n", ""));
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn the_header_needs_neither_sleds_nor_the_runtime() {
    let project = Project::new();
    project.build("clang-22 -O2 -c header.c; clang-22 header.o -o alone; clang-22 header.o -o header $(flightline link-args)");
    let alone = project.run(RECORD, "alone events");
    assert_eq!((alone.files().len(), &*alone.stdout), (0, "0\n"));
    assert!(project.run(RECORD, "header events").outline().starts_with("\"café\" "));
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn a_crash_at_the_start_of_main_leaves_its_trace() {
    const SIGABRT: i32 = 6;
    const SIGSEGV: i32 = 11;
    let project = with_runtime();
    for mode in ["stream", "flight"] {
        for (scenario, signal) in [("crash", SIGSEGV), ("overflow", SIGSEGV), ("abort", SIGABRT)] {
            let run = project.run_to_any_end(&format!("FLIGHTLINE={mode}"), &format!("header {scenario}"));
            assert_eq!(run.status.signal(), Some(signal), "{mode} {scenario}: {}", run.stderr);
            let trace = run.only_file();
            assert_eq!(
                run.report(&format!("info {trace}"))["files"][0]["signal"],
                signal,
                "{mode} {scenario}"
            );
            let expected =
                if scenario == "abort" { "main{".to_owned() } else { format!("main{{{scenario}{{") };
            assert!(run.outline().starts_with(&expected), "{mode} {scenario}: {}", run.outline());
        }
    }
}
