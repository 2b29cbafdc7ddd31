use std::fs;

use flightline_format::Event;
use flightline_format::event::Ending;
use flightline_tests::xray::{assert_accepted, counts};
use flightline_tests::{Finished, Run, Trace, cli_path};

use crate::{MODES, own_scenario, scenario};

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("`cargo xtask cross windows` sets {name}"))
}

fn with_library(name: &str) -> Run {
    scenario(name).args(&own_scenario().replace("scenario.exe", "flightline_test_plugin.dll"))
}

#[track_caller]
fn assert_has_last_words(finished: &Finished, ending: (Ending, i32)) {
    let trace = finished.trace();
    assert_eq!(
        (trace.call_arguments().len(), trace.marks(), trace.ending()),
        (1000, vec!["last"], Some(ending))
    );
    assert_accepted(&trace);
}

#[test]
fn exits_panics_and_crashes_leave_a_whole_trace_and_the_same_status() {
    let (exit, fatal) = ((Ending::Exit, 0), |signal| (Ending::FatalSignal, signal));
    for (words, ending) in [
        ("panic main", exit),
        ("exit main", exit),
        ("exit spawned", exit),
        ("segv main", fatal(libc::SIGSEGV)),
        ("segv spawned", fatal(libc::SIGSEGV)),
        ("trap spawned", fatal(libc::SIGTRAP)),
    ] {
        let untraced = scenario("die").args(words).finish();
        for mode in MODES {
            let finished = scenario("die").args(words).mode(mode).finish();
            assert_eq!(finished.status, untraced.status, "{words}");
            assert_has_last_words(&finished, ending);
        }
    }
}

#[test]
fn a_panic_that_aborts_leaves_a_whole_trace() {
    let run = || Run::under("wine", setting("FLIGHTLINE_TEST_ABORTING")).args("die panic spawned");
    let untraced = run().finish();
    for mode in MODES {
        let finished = run().mode(mode).finish();
        assert!(
            finished.status == untraced.status && finished.stderr.contains("on purpose"),
            "{}",
            finished.stderr
        );
        assert_has_last_words(&finished, (Ending::FatalSignal, libc::SIGABRT));
    }
}

#[test]
fn an_exit_does_not_overtake_a_crash() {
    let crashed = scenario("die segv spawned").finish().status;
    for _ in 0..5 {
        let finished = scenario("exits_during_crash").mode("flight").set("BUFFER", "32M").finish();
        assert_eq!((finished.status, finished.trace().call_arguments().len()), (crashed, 200_000));
    }
}

#[test]
fn a_crash_reporter_that_was_there_first_still_runs() {
    let finished = scenario("has_crash_filter").finish();
    let trace = finished.trace();
    assert_eq!(
        (finished.status.code(), trace.entries("leaf"), trace.ending()),
        (Some(42), 5, Some((Ending::FatalSignal, libc::SIGSEGV)))
    );
}

/// Wine makes a Ctrl-C of the signal.
fn interrupted(run: Run) -> Finished {
    let running = run.spawn();
    running.wait_for("ready");
    running.signal(libc::SIGINT);
    running.wait()
}

#[test]
fn ctrl_c_leaves_a_whole_trace_unless_the_program_goes_on() {
    let untraced = interrupted(scenario("die wait"));
    for mode in MODES {
        let finished = interrupted(scenario("die wait").mode(mode));
        assert_eq!(finished.status, untraced.status);
        assert_has_last_words(&finished, (Ending::FatalSignal, libc::SIGINT));
    }
    for run in [scenario("handles_ctrl_c").stream(), scenario("handles_ctrl_c first")] {
        let trace = interrupted(run).trace();
        assert_eq!((trace.marks(), trace.ending()), (vec!["shutting down"], Some((Ending::Exit, 0))));
    }
    assert_eq!(interrupted(scenario("starts_late")).read("t.1.xray").entries("leaf"), 5);
}

fn trace_with(finished: &Finished, function: &str) -> Trace {
    let mut traces = finished.trace_names().into_iter().map(|name| finished.read(&name));
    traces.find(|trace| trace.entries(function) != 0).unwrap()
}

#[test]
fn a_dll_records_from_its_loading_until_the_process_exits() {
    for mode in MODES {
        let finished = with_library("plugin").args("3").mode(mode).succeed();
        let trace = trace_with(&finished, "plugin_work");
        assert_eq!(
            (trace.entries("leaf"), trace.ending(), finished.trace_names().len()),
            (45, Some((Ending::Exit, 0)), 2)
        );
    }
    // The writer is in the middle of a pass for much of the time.
    for _ in 0..10 {
        let finished =
            with_library("library_then_exit").args("100000").stream().set("ON_FULL", "wait").finish();
        let trace = trace_with(&finished, "plugin_work");
        assert_eq!((finished.status.code(), trace.ending()), (Some(7), Some((Ending::Exit, 0))));
        assert_eq!(counts("llvm-xray-22", &trace.path)["flightline_test_plugin::leaf"], 100_000);
    }
}

#[test]
fn an_exit_that_is_not_seen_in_time_is_reported() {
    let finished = with_library("library_then_hidden_exit").mode("flight").finish();
    let is_reported = finished.stderr.contains("before the trace was finished");
    assert!(finished.status.code() == Some(7) && is_reported, "{}", finished.stderr);
}

#[test]
fn a_start_is_refused_before_it_could_overflow_the_stack() {
    let finished = scenario("starts_on_a_small_stack").succeed();
    assert!(finished.stdout.contains("KiB of free stack") && finished.trace().ending().is_some());
}

#[test]
fn a_ring_that_fills_while_a_dll_is_loaded_does_not_hang_the_program() {
    let run = with_library("plugin").args("3").stream().set("ON_FULL", "wait").set("BUFFER", "8k");
    let finished = run.env("PLUGIN_WORKS_WHILE_LOADING", "1").succeed();
    assert!(finished.stderr.contains("while a DLL is being loaded"), "{}", finished.stderr);
    let trace = trace_with(&finished, "plugin_work");
    assert!(trace.entries("leaf") > 100 && trace.dropped_calls() > 0);
}

#[test]
fn calls_in_destructors_are_recorded_until_the_process_exits() {
    for mode in MODES {
        let trace = scenario("destructors").mode(mode).succeed().trace();
        // The main thread's thread-locals are dropped after that.
        assert_eq!(["drop", "drop_key", "at_exit", "leaf"].map(|name| trace.entries(name)), [2, 2, 1, 3]);
    }
}

#[test]
fn a_child_that_inherits_the_variables_leaves_its_parents_file_alone() {
    for mode in MODES {
        let finished = scenario("children_in_turn 20 300").mode(mode).succeed();
        let mut leaves =
            Vec::from_iter(finished.trace_names().iter().map(|name| finished.read(name).entries("leaf")));
        leaves[1..].sort_unstable();
        assert_eq!(leaves, [0, 20, 300]);
    }
}

#[test]
fn an_output_that_blocks_gets_one_message_and_delays_the_exit_once() {
    let run = scenario("calls 100000").stream().set("BUFFER", "1k");
    assert!(std::process::Command::new("mkfifo").arg(run.path("t.xray")).status().unwrap().success());
    let said = run.succeed().stderr;
    assert!(said.lines().count() == 1 && said.contains("has not taken the data in time"), "{said}");
}

#[test]
fn the_threads_last_error_is_kept() {
    assert_eq!(
        scenario("keeps_last_error")
            .stream()
            .set("BUFFER", "8k")
            .set("ON_FULL", "wait")
            .succeed()
            .trace()
            .entries("fails"),
        20_000
    );
}

#[test]
fn the_default_file_has_the_programs_name_and_id_and_the_trace_its_host() {
    let finished = scenario("own_id").env("FLIGHTLINE", "1 ").succeed();
    let trace = finished.read(&format!("scenario.{}.xray", finished.number("pid")));
    assert_eq!((u64::from(trace.pid), trace.outline("main").as_str()), (finished.number("pid"), "leaf{}"));
    assert!(
        trace
            .events()
            .any(|it| matches!(it, Event::Process { host: Some(host), .. } if !host.as_str().is_empty()))
    );
}

#[test]
fn paths_are_taken_as_people_write_them() {
    let long = ["a long folder"; 25].join("/");
    for (output, file) in [
        (r"é.d\踪迹", "é.d/踪迹"),
        (r"é.d\..\é.d/t.xray", "é.d/t.xray"),
        (&format!(r"{}\t.xray", long.replace('/', r"\")), &format!("{long}/t.xray")),
        (r"ABSOLUTE\t.xray", "t.xray"),
    ] {
        let run = scenario("calls 3").stream();
        fs::create_dir_all(run.path(file).parent().unwrap()).unwrap();
        let output = output.replace("ABSOLUTE", &format!("Z:{}", run.path("").display()).replace('/', r"\"));
        let finished = run.set("OUTPUT", &output).succeed();
        assert!(
            finished.read(file).entries("leaf") == 3 && finished.stderr.contains(&output),
            "{}",
            finished.stderr
        );
    }
    let run = scenario("calls 3").mode("flight").set("OUTPUT", r"a.b\t");
    fs::create_dir(run.path("a.b")).unwrap();
    assert_eq!(run.succeed().read("a.b/t.1").entries("leaf"), 3);
    for mode in MODES {
        assert_eq!(scenario("calls 3").mode(mode).set("OUTPUT", "nul").succeed().files(), [""; 0]);
        let finished = scenario("calls 3").mode(mode).set("OUTPUT", r"no\t.xray").succeed();
        assert!(
            finished.stderr.lines().count() == 1 && finished.stderr.contains(r#"cannot write "no\t."#),
            "{}",
            finished.stderr
        );
    }
}

#[test]
fn a_live_trace_can_be_read_and_is_not_overwritten() {
    let first = scenario("die wait").stream().spawn();
    first.wait_for("ready");
    let account =
        || String::from_utf8(flightline_tests::cli("account", &[&first.path("t.xray")]).stdout).unwrap();
    first.wait_until(|| account().contains("numbered"));
    let second = scenario("own_id").stream().set("OUTPUT", first.path("t.xray")).succeed();
    let first = first.succeed();
    assert_eq!(first.read("t.xray").entries("numbered"), 1000);
    assert_eq!(first.read(&format!("t.p{}.xray", second.number("pid"))).entries("leaf"), 1);
}

#[test]
fn the_writer_is_pinned_and_a_signal_is_declined() {
    let finished = scenario("calls 3")
        .mode("flight")
        .set("QUIET", "1")
        .set("WRITER_CPU", "0")
        .set("SIGNAL", "USR1")
        .succeed();
    assert_eq!(
        finished.stderr,
        "flightline: this system does not have FLIGHTLINE_SIGNAL; the rest is recorded\n"
    );
    assert_eq!(finished.trace().entries("leaf"), 3);
    assert!(
        scenario("calls 3")
            .stream()
            .set("WRITER_CPU", "1000")
            .succeed()
            .stderr
            .contains("FLIGHTLINE_WRITER_CPU=\"1000\"")
    );
}

#[test]
fn the_command_expands_wildcards_and_takes_backslashes() {
    let finished = scenario("tree_on_threads 2 3000").stream().set("MAX_SIZE", "2M").succeed();
    assert!(finished.trace_names().len() > 1);
    let pattern = format!("Z:{}", finished.path("T*.XRAY").display()).replace('/', r"\");
    let listed = Run::native(cli_path()).args("account --format csv").args(&pattern).succeed().stdout;
    assert!(
        listed.lines().any(|line| line.contains("scenario::leaf") && line.split(',').any(|it| it == "36000")),
        "{listed}"
    );
}

#[test]
fn the_command_does_not_overwrite_the_file_on_its_standard_input() {
    let finished = scenario("calls 3").stream().succeed();
    let mut run = Run::native("wine").args("cmd /c");
    let command = own_scenario().replace("scenario.exe", "flightline.exe").replace('/', r"\");
    run.command.arg(format!("Z:{command} recover - -o t.xray < t.xray")).current_dir(finished.path(""));
    let said = run.finish().stderr;
    assert!(said.contains("would overwrite the input <stdin>"), "{said}");
}

#[test]
fn the_writer_has_ended_when_stop_returns_so_that_an_exit_cannot_kill_it_halfway() {
    assert_eq!(scenario("counts_ended_threads").succeed().number("ended"), 1);
}
