//! What `flightline control` does to a running program.

use std::path::Path;

use flightline_format::event::Ending;
use flightline_tests::{Run, Running, Trace, cli, cli_json, cli_path, runner};
use serde_json::{Value, json};

use crate::{MODES, SCENARIO, controlled, refusal, scenario, with_plugin};

#[track_caller]
fn saved(reply: &Value) -> Trace {
    let trace = Trace::read(Path::new(reply["saved"]["path"].as_str().unwrap()));
    assert_eq!(
        (&reply["saved"]["events"], &reply["saved"]["dropped_calls"]),
        (&trace.event_count().into(), &0.into())
    );
    trace
}

fn threads_of(running: &Running) -> usize {
    std::fs::read_dir(format!("/proc/{}/task", running.pid())).unwrap().count()
}

#[test]
fn a_program_that_began_with_recording_off_is_started_filtered_and_stopped() {
    let running = controlled(scenario("serves"));
    running.tell("leaves 1");
    assert_eq!(
        running.control(""),
        json!({
            "pid": running.pid(), "program": "scenario", "mode": "off", "filter": null, "file": null, "age_ns": null,
            "threads": null, "events": null, "dropped_calls": null, "failure": null, "saved": null,
            "unmatched": null,
        })
    );
    assert!(refusal(running.try_control("stop")).contains("not recording"));

    assert_eq!(running.control("start -o 5%%.xray")["file"], running.path("5%.xray").to_str().unwrap());
    assert!(refusal(running.try_control("start")).contains("already recording"));
    assert!(refusal(running.try_control("snapshot")).contains("needs flight mode"));
    running.tell("leaves 10");
    running.wait_until(|| running.control("status")["events"] == 20);
    assert_eq!(running.control("filter -*::leaf")["filter"], "-*::leaf");
    running.tell("leaves 100");
    running.tell("numbered 3");
    let trace = saved(&running.control("stop"));
    assert_eq!(
        (trace.entries("leaf"), trace.entries("numbered"), trace.ending()),
        (10, 3, Some((Ending::Stop, 0)))
    );

    // The filter holds until another is given.
    for (options, leaves) in [("", 0), ("--filter *::leaf", 4), ("--filter=", 4)] {
        running.control(&format!("start {options}"));
        running.tell("leaves 4");
        assert_eq!(saved(&running.control("stop")).entries("leaf"), leaves, "{options}");
    }
    assert_eq!(running.succeed().trace_names().len(), 4);
}

#[test]
fn snapshots_go_where_they_are_asked_for_or_are_numbered() {
    let running = controlled(scenario("serves").set("OUTPUT", "t.xray").set("MAX_DEPTH", "9"));
    running.control("start --mode flight --buffer 64k");
    running.tell("numbered 5");
    let (named, numbered) = (running.control("snapshot -o now.xray"), running.control("snapshot"));
    assert_eq!(
        (saved(&named).path, saved(&numbered).path),
        (running.path("now.xray"), running.path("t.1.xray"))
    );
    assert_eq!((saved(&named).entries("numbered"), &numbered["file"]), (5, &numbered["saved"]["path"]));
    assert!(refusal(running.try_control("snapshot -o nowhere/t.xray")).contains("No such file"));
    let settings = cli_json("info", &[&running.path("now.xray")]);
    assert!(settings.to_string().contains("FLIGHTLINE_MAX_DEPTH"), "{settings}");
    assert_eq!(running.succeed().trace_names(), ["now.xray", "t.1.xray", "t.2.xray"]);
}

#[test]
fn a_start_that_names_no_output_overwrites_nothing() {
    for mode in MODES {
        let run = scenario("serves").set("OUTPUT", "t.xray");
        let old = ["t.xray", "t.1.xray"].map(|name| run.path(name));
        old.iter().for_each(|path| std::fs::write(path, "old").unwrap());
        let running = controlled(run);
        running.control(&format!("start --mode {mode}"));
        assert!(!old.contains(&saved(&running.control("stop")).path));
        assert_eq!(old.map(|path| std::fs::read_to_string(path).unwrap()), ["old", "old"]);
    }
}

#[test]
fn bad_settings_are_refused_by_name_and_change_nothing() {
    let running = controlled(scenario("serves"));
    for (words, cause) in [
        ("start --buffer 3", "FLIGHTLINE_BUFFER=\"3\" is not valid"),
        ("start --trigger frame>1ms", "needs flight mode"),
        ("start -o nowhere/t.xray", "No such file"),
        (&format!("filter {}", "a,".repeat(2000)), "up to 1,024 globs"),
        (&format!("filter {}", "a".repeat(70_000)), "at most 65536 bytes"),
    ] {
        let message = refusal(running.try_control(words));
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(running.control("status")["mode"], "off");
    assert_eq!(running.succeed().files(), [""; 0]);
}

#[test]
fn a_glob_or_a_rule_that_matches_nothing_is_told_while_the_program_runs() {
    let running = controlled(scenario("serves"));
    let started = running.control("start --mode flight --trigger *::leaf>1s,lief>1s");
    assert_eq!(started["unmatched"], Value::Null);
    running.tell("leaves 1");
    assert_eq!(running.control("status")["unmatched"], "lief>1s");
    assert_eq!(running.control("filter leaf,*::leaf,*::numbered")["unmatched"], "leaf,*::numbered,lief>1s");
    running.tell("numbered 1");
    let table = String::from_utf8(cli(&format!("control {}", running.pid()), &[]).stdout).unwrap();
    assert!(table.contains("no match  leaf,lief>1s (so far"), "{table}");
    assert_eq!(running.control("stop")["unmatched"], Value::Null);
}

#[test]
fn a_recording_that_has_failed_says_why() {
    let running = controlled(scenario("serves").stream().set("OUTPUT", "/dev/full"));
    let status = running.control("status");
    assert!(status["mode"] == "off" && status["failure"].as_str().unwrap().contains("No space"), "{status}");
    assert_eq!(running.control("start -o t.xray")["failure"], Value::Null);
}

#[test]
fn a_process_that_does_not_listen_is_explained_and_left_alone() {
    for run in [scenario("serves"), scenario("serves").set("CONTROL", "0"), scenario("serves").stream()] {
        let running = run.spawn();
        running.wait_for("ready");
        let threads = threads_of(&running);
        assert!(refusal(running.try_control("snapshot")).contains("started with FLIGHTLINE_CONTROL=1"));
        assert_eq!(threads_of(&running), threads);
        running.succeed();
    }
    assert!(refusal(cli("control 99999999", &[])).contains("there is no process"));
    assert_eq!(cli("control stop", &[]).status.code(), Some(2));
}

#[test]
fn the_program_can_ask_for_it_and_its_settings_are_the_defaults() {
    let running = scenario("serves").spawn();
    running.tell("listen");
    assert_eq!(running.control("start")["file"], running.path("own.xray").to_str().unwrap());
}

#[test]
fn the_list_has_those_that_listen() {
    let all = [controlled(scenario("serves")), controlled(scenario("serves").mode("flight"))];
    let listed = cli_json("control", &[]);
    let mode_of = |it: &Running| {
        listed["processes"].as_array().unwrap().iter().find(|row| row["pid"] == it.pid()).unwrap()["mode"]
            .clone()
    };
    assert_eq!(all.each_ref().map(mode_of), ["off", "flight"]);
    let table = String::from_utf8(cli("control", &[]).stdout).unwrap();
    let row = [&all[1].pid().to_string(), "scenario", "flight"];
    assert!(table.lines().any(|line| line.split_whitespace().eq(row)), "{table}");
}

#[test]
fn many_operators_at_once_leave_only_whole_traces_of_a_busy_program() {
    let running = controlled(scenario("serves").set("BUFFER", "256k").set("QUIET", "1"));
    running.tell("busy 3");
    std::thread::scope(|scope| {
        for words in ["start", "start --mode flight", "stop", "snapshot", "filter *::leaf", "status"] {
            let running = &running;
            scope.spawn(move || {
                for _ in 0..15 {
                    let message = String::from_utf8(running.try_control(words).stderr).unwrap();
                    let expected = ["already recording", "not recording", "needs flight mode"];
                    assert!(
                        message.is_empty() || expected.iter().any(|it| message.contains(it)),
                        "{message}"
                    );
                }
            });
        }
    });
    let finished = running.succeed();
    // A recording may be over before any call.
    assert!(finished.stderr.lines().all(|line| line.contains("matched nothing")), "{}", finished.stderr);
    assert!(finished.trace_names().len() > 1);
    finished.trace_names().iter().for_each(|name| assert!(finished.read(name).ending().is_some(), "{name}"));
}

#[test]
fn a_forked_child_answers_for_itself_once_it_has_made_a_call() {
    for mode in ["off", "stream"] {
        let running = controlled(scenario("serves").mode(mode));
        running.tell("leaves 1");
        running.tell("fork");
        let child =
            running.log("stdout").split("child=").nth(1).unwrap().split(' ').next().unwrap().to_owned();
        assert!(refusal(cli(&format!("control {child}"), &[])).contains("was forked"));
        running.tell("leaves 1");
        let _ = cli(&format!("control {child} stop"), &[]);
        assert_eq!(cli_json(&format!("control {child} start --mode flight"), &[])["pid"].to_string(), child);
        running.tell("leaves 7");
        let trace = saved(&cli_json(&format!("control {child} stop"), &[]));
        assert_eq!((trace.pid.to_string(), trace.entries("leaf")), (child, 7));
        assert_eq!(running.control("status")["mode"], mode);
        running.succeed();
    }
}

#[test]
fn each_copy_of_the_runtime_is_reached_until_its_library_is_unloaded() {
    let running = controlled(with_plugin("serves"));
    let threads = threads_of(&running);
    running.tell("load");
    assert!(running.try_control("start --mode flight").status.success());
    running.tell("work 3");
    running.tell("leaves 5");
    assert!(running.try_control("snapshot -o s.xray").status.success());
    let leaves = |name: String| Trace::read(&running.path(&name)).entries("leaf");
    assert_eq!(["s.xray".to_owned(), format!("s.p{}.xray", running.pid())].map(leaves), [5, 3]);
    running.tell("unload");
    running.control("stop");
    running.wait_until(|| threads_of(&running) == threads);
    running.succeed();
}

#[test]
fn the_allocations_of_a_request_are_in_no_trace() {
    let mut run = Run::new(env!("CARGO_BIN_EXE_counted")).args("waits");
    run = run.stream().set("COUNTERS", "allocations");
    let running = controlled(run);
    running.control("filter *");
    let trace = saved(&running.control("stop"));
    assert_eq!(Vec::from_iter(trace.threads.values().map(|thread| thread.name)), ["main"]);
}

#[test]
fn record_sets_it_and_reports_on_each_recording() {
    let mut run = Run::native(cli_path()).args("record -o t.xray -- sh -c");
    run.command.args([&format!("echo pid=$$; exec {} \"$0\" serves", runner()), SCENARIO]);
    let running = run.spawn();
    running.wait_for("ready");
    let pid = running.log("stdout").lines().next().unwrap().replace("pid=", "");
    for action in ["stop", "start"] {
        running.tell("leaves 2");
        cli_json(&format!("control {pid} {action}"), &[]);
    }
    running.tell("leaves 3");
    let finished = running.succeed();
    let leaves =
        finished.trace_names().iter().map(|name| finished.read(name).entries("leaf")).collect::<Vec<_>>();
    assert!(
        leaves == [2, 3] && finished.stderr.contains(&format!("t.p{pid}.xray t.xray")),
        "{}",
        finished.stderr
    );
}
