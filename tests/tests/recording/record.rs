//! `flightline record`.

use std::fs;
use std::path::Path;

use flightline_format::event::Ending;
use flightline_tests::{Finished, Run, cli_json, cli_path, runner};

use crate::{MODES, SCENARIO};

/// Records a shell script, in which `scenario` runs that program.
fn record_script(script: &str) -> Run {
    let mut run = Run::native(cli_path()).args("record -o t.xray -- sh -c");
    run.command.args([&format!("scenario() {{ {} \"$0\" \"$@\"; }}; {script}", runner()), SCENARIO]);
    run
}

/// The commands that start a program which records for ever, and leave its id in `$!`.
fn start_daemon() -> String {
    format!("{} \"$0\" sequence 1 > out & until grep -qs ready out; do sleep 0.01; done;", runner())
}

/// The command is this machine's, so only the program is run by an emulator.
pub(crate) fn record(words: &str) -> Run {
    let mut run = Run::native(cli_path()).args("record -o t.xray --").args(&runner());
    run.command.arg(SCENARIO);
    run.args(words)
}

#[test]
fn record_passes_on_the_status_and_reports() {
    let finished = record("die panic").finish();
    assert_eq!((finished.status.code(), finished.stdout.as_str()), (Some(101), ""));
    assert!(finished.trace().entries("numbered") == 1000 && finished.stderr.contains("scenario::numbered"));
    let missing = Run::native(cli_path()).args("record -- ./nothing-here").finish();
    assert!(missing.status.code() == Some(1) && missing.stderr.contains("cannot run ./nothing-here"));
    assert!(Run::native(cli_path()).args("record true").succeed().stderr.contains("no trace was written"));
}

#[test]
fn record_estimates_the_cost_of_tracing_from_what_the_runtime_measured() {
    for (program, is_dense) in [("calls 100000", true), ("slow_often", false)] {
        let finished = record(program).succeed();
        assert!(finished.stderr.contains("overhead  an estimated"), "{}", finished.stderr);
        let overhead = &cli_json("info", &[&finished.path("t.xray")])["overhead"];
        assert!(overhead["basis"] == "measured" || is_dense && overhead["basis"] == "trace", "{overhead}");
        // On a busy machine even a dense run is mostly waiting, so only the sparse one's verdict is certain.
        let warns = finished.stderr.contains("distorts the figures");
        assert!(overhead["distorts"] == warns && (is_dense || !warns), "{overhead}");
        assert!(!is_dense || overhead["estimated_ns"].as_u64() > Some(100_000), "{overhead}");
    }
}

#[test]
fn record_passes_on_signals() {
    let running = record("graceful").spawn();
    running.wait_for("ready");
    running.signal(libc::SIGTERM);
    assert_eq!(running.succeed().trace().marks(), ["shutting down"]);
}

#[test]
fn record_waits_for_a_program_that_dies_just_after_its_wrapper() {
    let script = format!("{} (sleep 0.05; kill -9 $!) &", start_daemon());
    let finished = record_script(&script).set("MIN_DURATION", "1s").succeed();
    assert_eq!(finished.trace().ending(), Some((Ending::Recovery, 0)), "{}", finished.stderr);
}

#[test]
fn record_recovers_by_itself() {
    for mode in ["stream", "flight"] {
        let finished = record("die raise main 9").env("FLIGHTLINE", mode).set("PERSIST", "rings").finish();
        let trace = finished.trace();
        assert_eq!((finished.status.code(), trace.ending()), (Some(137), Some((Ending::Recovery, 0))));
        assert_eq!((trace.call_arguments().len(), trace.marks()), (1000, vec!["last"]));
        assert_eq!(fs::read_dir(finished.path("rings")).unwrap().count(), 0);
    }
}

/// The calls of `leaf` in each trace, sorted.
fn leaves_by_trace(finished: &Finished) -> Vec<u64> {
    let mut leaves: Vec<_> =
        finished.trace_names().iter().map(|name| finished.read(name).entries("leaf")).collect();
    leaves.sort_unstable();
    leaves
}

#[test]
fn every_program_of_a_run_keeps_its_trace_and_is_in_the_summary() {
    // As `cargo test` runs them, and as nextest does.
    let in_turn = "scenario calls 1; scenario calls 20; mkdir package; cd package; scenario calls 300";
    let at_once = "scenario calls 1 & scenario calls 20 & scenario calls 300 & wait";
    for (script, mode) in [in_turn, at_once].into_iter().flat_map(|script| MODES.map(|mode| (script, mode))) {
        let script = format!("echo \"$FLIGHTLINE_PERSIST\"; {script}");
        let finished = record_script(&script).env("FLIGHTLINE", mode).succeed();
        assert_eq!(leaves_by_trace(&finished), [1, 20, 300], "{script} in {mode}");
        let row = finished.stderr.lines().find(|line| line.contains("scenario::leaf")).unwrap();
        assert!(row.split_whitespace().any(|word| word == "321"), "{}", finished.stderr);
        let rings = Path::new(finished.stdout.lines().next().unwrap());
        assert!(rings.is_absolute() && !rings.exists());
    }
}

#[test]
fn a_killed_program_does_not_take_the_trace_of_another() {
    for mode in MODES {
        let script = "scenario calls 7; scenario die raise main 9; scenario calls 9";
        let finished = record_script(script).env("FLIGHTLINE", mode).succeed();
        assert_eq!(leaves_by_trace(&finished), [0, 7, 9], "{}", finished.stderr);
    }
}

#[test]
fn a_program_that_closes_its_descriptors_is_recorded_whole() {
    assert_eq!(record("closes_descriptors").succeed().trace().entries("leaf"), 20);
}

#[test]
fn a_run_that_lacks_a_trace_is_not_called_complete() {
    let whole = record_script("scenario calls 1; scenario calls 2").succeed().stderr;
    assert!(whole.contains("complete  yes") && whole.contains("dropped   nothing"), "{whole}");
    let lacking = record_script("scenario calls 1; scenario calls 2; rm t.xray").succeed().stderr;
    assert!(lacking.contains("complete  no") && lacking.contains("dropped   not known"), "{lacking}");
}

/// Killed even if the test fails, since it would keep a core busy for ever.
struct Daemon(i32);

impl Drop for Daemon {
    fn drop(&mut self) {
        // SAFETY: no arguments are pointers, and the daemon runs until it is killed, so the id is still its own.
        unsafe { libc::kill(self.0, libc::SIGKILL) };
    }
}

#[test]
fn a_daemon_that_outlives_the_run_leaves_no_rings_behind() {
    let script = format!("{} echo daemon=$!", start_daemon());
    let running = record_script(&script).set("PERSIST", "rings").set("MIN_DURATION", "1s").spawn();
    running.wait_until(|| running.log("stdout").ends_with('\n'));
    let daemon = Daemon(running.log("stdout").trim().strip_prefix("daemon=").unwrap().parse().unwrap());
    running.wait_until(|| running.log("stderr").contains("still running"));
    drop(daemon);
    running.wait_until(|| fs::read_dir(running.path("rings")).unwrap().count() == 0);
    assert_eq!(running.succeed().trace().ending(), Some((Ending::Recovery, 0)));
}
