//! The program computes what it did, and its stacks are true, however its calls end.

use serde_json::{Value, json};

use crate::project::{Counts, Project, RECORD, Run, SLEDS, counts};

pub(crate) const EXCEPTIONS: &str = r#"main{exceptions{rethrower{guarded{thrower{} cleanup{}} "rethrowing"} "caught" thrower{} "unseen" leaf{}}}"#;

pub(crate) fn jumps() -> String {
    format!("main{{jumps{{{0} {0}}}}}", r#"descend{descend{descend{?}?}?} "landed" leaf{}"#)
}

fn signals() -> String {
    let both = r#"raiser{returning_handler{leaf{}} "returned"} raiser{jumping_handler{?}?} "landed""#;
    format!("main{{signals{{{both} {both} {both}}}}}")
}

/// Builds `stacks` in one step.
fn stacks() -> Project {
    let project = Project::new();
    project.build(&format!("clang++-22 {SLEDS} stacks.cpp -o stacks $(flightline link-args)"));
    project
}

fn of_kind(run: &Run, kind: &str, fields: &[&str]) -> Value {
    let events = run.events().into_iter().filter(|event| event["kind"] == kind);
    events.map(|event| fields.iter().map(|&field| event[field].clone()).collect::<Value>()).collect()
}

/// The calls that began, whole or not.
fn entries(run: &Run) -> Counts {
    let mut entries = Counts::new();
    for event in run.events().iter().filter(|event| event["kind"] == "enter") {
        *entries.entry(event["name"].as_str().unwrap().to_owned()).or_default() += 1;
    }
    entries
}

#[test]
#[ignore = "needs clang-22 and llvm-xray-22: run `cargo xtask test`"]
fn stacks_are_true_however_a_call_begins_and_ends() {
    let project = stacks();
    let tail_calls = r#"main{tail_calls{direct{leaf{}} indirect{} last{leaf{}} out_to_libc{} "back"}}"#;
    for (scenario, expected) in [
        ("exceptions", EXCEPTIONS),
        ("jumps", &jumps()),
        ("signals", &signals()),
        ("small_signal_stack", r#"main{small_signal_stack{marking_handler{"\xff"}}}"#),
        ("tail_calls", tail_calls),
    ] {
        let run = project.run(RECORD, &format!("stacks {scenario}"));
        assert_eq!(run.outline(), expected);
        assert_eq!(run.llvm_xray_counts("t.xray"), entries(&run), "{scenario}");
    }
    let outline = project.run(RECORD, "stacks thread_exit").outline();
    assert_eq!(outline, "main{thread_exit{}} | quitter{cleanup{}");
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn coroutines_run_as_before_and_each_call_is_there() {
    let project = stacks();
    let run = project.run(RECORD, "stacks coroutines");
    assert_eq!(run.stdout, project.run("", "stacks coroutines").stdout);
    assert_eq!(run.stdout.lines().count(), 6);
    let calls = [("resume", 8), ("leaf", 8), ("task", 2), ("task_leaf", 6), ("yield", 6)];
    let expected = counts(calls).into_iter().chain(counts([("main", 1), ("coroutines", 1)]));
    assert_eq!(entries(&run), expected.collect());
    let (outline, whole) = (run.outline(), run.counts("t.xray"));
    assert!(outline.ends_with(r#"} leaf{} "done"}}"#), "{outline}");
    assert_eq!([whole["main"], whole["coroutines"], whole["leaf"], whole["task_leaf"]], [1, 1, 8, 6]);
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn functions_have_their_names_and_lines_unless_the_program_is_stripped() {
    let project = stacks();
    let run = project.run(RECORD, "stacks names");
    let source = include_str!("programs/stacks.cpp");
    let line_of = |text| source.lines().position(|line| line.contains(text)).unwrap() + 1;
    let account = run.report("account t.xray --sort name");
    let rows = account["functions"].as_array().unwrap();
    assert!(rows.iter().all(|row| row["file"].as_str().unwrap().ends_with("stacks.cpp")), "{account}");
    assert_eq!(
        rows.iter().map(|row| json!([row["name"], row["line"]])).collect::<Value>(),
        json!([
            ["double shapes::twice<double>(double)", line_of("Number twice(")],
            ["int shapes::twice<int>(int)", line_of("Number twice(")],
            ["main", line_of("int main(")],
            ["names", line_of("void names(")],
            ["shapes::Circle::area() const", line_of("double area(")],
        ])
    );

    project.build("strip stacks");
    let stripped = project.run(RECORD, "stacks names");
    assert_eq!(stripped.stdout, run.stdout);
    let counts = stripped.counts("t.xray");
    assert_eq!(counts.values().collect::<Vec<_>>(), [&1; 5], "{counts:?}");
    assert!(counts.keys().all(|name| name.starts_with("stacks+0x")), "{counts:?}");
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn logged_arguments_and_events_are_recorded() {
    let project = stacks();
    let run = project.run(RECORD, "stacks arguments");
    assert_eq!(run.stdout, format!("0 1\n42 2\n{} 3\n", u64::MAX));
    assert_eq!(
        of_kind(&run, "argument", &["name", "value"]),
        json!([["arg0", 0], ["arg0", 42], ["arg0", u64::MAX]])
    );

    let run = project.run(RECORD, "stacks events");
    assert_eq!(
        of_kind(&run, "mark", &["name", "cut"]),
        json!([
            ["custom", null],
            ["typed event 7", null],
            ["\\xff\0\\xfe", null],
            ["", null],
            ["x".repeat(1024), true]
        ])
    );
    assert_eq!(run.llvm_xray_counts("t.xray"), counts([("main", 1), ("events", 1), ("leaf", 1)]));
}

#[test]
#[ignore = "needs clang-22: run `cargo xtask test`"]
fn values_in_every_kind_of_register_arrive() {
    let project = Project::new();
    project.build("clang-22 -O2 registers.c -o ordinary");
    project.build(&format!("clang-22 {SLEDS} registers.c -o traced $(flightline link-args)"));
    let expected = project.run("", "ordinary").stdout;
    assert_eq!(project.run("", "traced").stdout, expected);
    assert_eq!(project.run("", "traced with-handler").stdout, expected);
    // With a minimum duration or the other clock, every call takes the slow path.
    for setting in ["", "FLIGHTLINE_MIN_DURATION=1ns", "FLIGHTLINE_CLOCK=monotonic"] {
        let run = project.run(&format!("{RECORD} {setting}"), "traced");
        assert_eq!(run.stdout, expected, "{setting}");
        let counts = run.counts("t.xray");
        assert_eq!([counts["extended"], counts["windows"], counts["xmm"], counts["variadic"]], [3, 3, 3, 6]);
    }
}
