//! Wrong input names its cause, and gives the right exit status.

use std::io::Read;
use std::process::Stdio;

use crate::Desk;
use crate::binary::by_system;
use crate::testing::TraceBuilder;

#[test]
fn each_mistake_has_its_message_and_status() {
    let desk = Desk::with(
        TraceBuilder::new().script("a::render>0 a::load>1 a::load<2 b::load>2 b::load<3 a::render<9"),
    );
    std::fs::create_dir(desk.path().join("bare")).unwrap();
    desk.write("nothing", b"");
    desk.write("zeros", &[0; 64]);
    desk.write("notes.txt", b"These are some notes, and not a trace at all.\n");
    desk.write("short", &TraceBuilder::new().bytes()[..20]);
    desk.write("v9", &[&[9, 0, 1, 0][..], &[0; 60]].concat());
    desk.write("app", b"\x7fELF\x02\x01\x01");
    desk.write("empty.xray", &TraceBuilder::new().bytes());
    for name in ["one.1.xray", "one.2.xray.map", "one.old.xray", "many.10.xray", "many.9.xray"] {
        desk.write(name, b"");
    }
    for (arguments, status, message) in [
        ("account no/such.xray", 1, "records only with FLIGHTLINE=1 or FLIGHTLINE=flight"),
        ("account one.xray", 1, "numbered: try one.1.xray\n"),
        ("account ./many.xray", 1, &crate::native("from ./many.9.xray to ./many.10.xray")),
        (
            "account missing",
            1,
            by_system("cannot read missing: No such file", "cannot read missing: File not found"),
        ),
        ("account bare", 1, "the directory bare holds no traces\n"),
        ("diff - -", 2, "not both"),
        ("account nothing", 1, "nothing is empty"),
        ("account empty.xray", 0, "holds no events"),
        ("account notes.txt", 1, "not an XRay trace: it is text"),
        (by_system("account /dev/zero", "account zeros"), 1, "version 0 is not supported"),
        ("account short", 1, "ends at byte 20"),
        ("account v9", 1, "version 9 is not supported"),
        ("account app", 1, "a binary goes after -m"),
        ("account app -m t.xray", 1, "swapped"),
        ("account t.xray ./t.xray", 0, "read once"),
        ("account t.xray --thread 7", 1, "no thread matches `7`; the trace has 1"),
        ("account t.xray --since 5", 2, "such as 1.5s"),
        ("account t.xray --since 2s --until 1s", 2, "--since is later than --until"),
        ("account t.xray --since 2s", 0, "past the end"),
        ("account", 2, "<TRACE>"),
        ("tree", 2, "<TRACE>"),
        ("tree t.xray --from rendr", 1, "the nearest names are `a::render`"),
        ("callers t.xray --of load", 1, "`a::load`, `b::load`"),
        ("slowest t.xray", 2, "--of"),
        ("frames t.xray", 1, "the trace has no frames"),
        ("diff t.xray t.xray --fail-above 0.1", 2, "such as 10%"),
        ("diff t.xray t.xray --fail-above NaN%", 2, "such as 10%"),
        ("diff t.xray t.xray --inlining app", 2, "two binaries"),
        ("diff t.xray t.xray --inlining app app --format csv", 2, "table or json"),
    ] {
        let outcome = desk.run(arguments);
        assert!(outcome.stderr.contains(message), "{arguments}: {}", outcome.stderr);
        assert_eq!(outcome.status, status, "{arguments}");
    }
}

#[test]
fn a_cut_file_gives_what_is_there_and_the_offset() {
    let mut trace = TraceBuilder::new();
    trace.ending = None;
    let (desk, bytes) = (Desk::new(), trace.script("f>0 f<5 f>6 f<9").bytes());
    desk.write("cut", &bytes[..bytes.len() - 3]);
    let outcome = desk.run("account cut");
    assert!(outcome.stderr.contains(&format!("at byte {}: the file is cut short", bytes.len() - 8)));
    assert_eq!(
        crate::fields(&desk.json("account cut")["functions"], "count,open"),
        serde_json::json!([[1, 1]])
    );
    desk.write("unended", &bytes);
    assert_eq!(desk.json("info unended")["complete"], false);
}

#[test]
fn files_of_separate_runs_are_merged_with_a_note() {
    let desk = Desk::new();
    for (name, pid, part, script) in [
        ("old", 1, 1, "f>0 f<10"),
        ("new", 2, 1, "f>50 f<60"),
        ("next", 2, 2, "f>80 f<90"),
        ("parent", 3, 1, "f>0 f<70"),
    ] {
        let mut trace = TraceBuilder::new();
        (trace.pid, trace.part) = (pid, part);
        desk.write(name, &trace.script(script).bytes());
    }
    let stderr = desk.run("account new old").stderr;
    assert!(stderr.contains("old ends 40 ns before new begins"), "{stderr}");
    for together in ["new next", "old new next parent"] {
        assert_eq!(desk.run(&format!("account {together}")).stderr, "", "{together}");
    }
}

#[test]
fn a_closed_pipe_is_quiet() {
    let mut trace = TraceBuilder::new();
    (0..20_000).for_each(|time| _ = trace.enter("f", time));
    let desk = Desk::with(&trace);
    for arguments in ["dump t.xray", "dump t.xray --format csv", "tree t.xray --format json"] {
        let mut child =
            desk.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &[][..]), "{arguments}");
    }
}

#[test]
fn every_report_has_examples_and_completions() {
    let desk = Desk::new();
    let script = desk.text("completions bash");
    for command in ["info", "account", "tree", "callers", "slowest", "frames", "diff", "dump"] {
        assert!(
            desk.text(&format!("{command} --help")).contains(&format!("  flightline {command} ")),
            "{command}"
        );
        assert!(script.contains(&format!("flightline,{command})")), "{command}");
    }
}
