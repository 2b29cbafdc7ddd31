//! The `flightline` command on what the runtime leaves: reports, `recover` and `record`.

use std::fs;

use flightline_format::event::Ending;
use flightline_tests::{Finished, Item, Run, Trace, cli, cli_json, cli_path};

use crate::{SCENARIO, assert_runs_up_to, scenario};

#[test]
fn reports_need_only_the_trace() {
    let finished = scenario("tree_on_threads 2 50").stream().succeed();
    fs::remove_file(finished.path("t.xray.map")).unwrap();
    let path = finished.path("t.xray");
    let info = cli_json("info", &[&path]);
    assert_eq!(
        (&info["events"], &info["dropped_calls"], &info["complete"]),
        (&2100.into(), &0.into(), &true.into())
    );
    assert!(
        info["threads"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["name"] == "worker-1" && it["pid"] == finished.pid)
    );
    let account = cli_json("account", &[&path]);
    let leaf =
        account["functions"].as_array().unwrap().iter().find(|row| row["name"] == "scenario::leaf").unwrap();
    assert!(leaf["count"] == 600 && leaf["file"].as_str().unwrap().ends_with("scenario/main.rs"));
    assert_eq!(
        String::from_utf8(cli("dump --format json", &[&path]).stdout).unwrap().matches("\"mark\"").count(),
        100
    );
}

#[test]
fn parts_and_losses_add_up_in_the_reports() {
    let finished =
        scenario("tree_on_threads 4 5000").stream().set("BUFFER", "8k").set("MAX_SIZE", "8M").succeed();
    let paths: Vec<_> = finished.trace_names().iter().map(|name| finished.path(name)).collect();
    let paths: Vec<_> = paths.iter().map(|path| path.as_path()).collect();
    let account = cli_json("account", &paths);
    let kept: u64 =
        account["functions"].as_array().unwrap().iter().map(|row| row["count"].as_u64().unwrap()).sum();
    assert_eq!(kept + cli_json("info", &paths)["dropped_calls"].as_u64().unwrap(), 200_000);
}

/// Kills a program with two counting threads, and recovers its rings to `whole.xray`.
pub(crate) fn kill_and_recover(mode: &str) -> (Finished, Trace) {
    let run =
        scenario("sequence 2").mode(mode).set("PERSIST", "rings").set("BUFFER", "64k").set("ON_FULL", "wait");
    let running = run.spawn();
    running.wait_for("ready");
    running.wait_until(|| progress(&running.path("progress")).iter().all(|&count| count > 3000));
    let recover = || cli("recover -o", &[&running.path("whole.xray"), &running.path("rings")]);
    assert!(String::from_utf8_lossy(&recover().stderr).contains("still running"));
    running.signal(libc::SIGKILL);
    let finished = running.finish();
    let recovered = cli("recover -o", &[&finished.path("whole.xray"), &finished.path("rings")]);
    assert!(recovered.status.success(), "{}", String::from_utf8_lossy(&recovered.stderr));
    ["t.xray", "snapshot.xray"].iter().for_each(|cut| _ = fs::remove_file(finished.path(cut)));
    let trace = finished.read("whole.xray");
    (finished, trace)
}

fn progress(path: &std::path::Path) -> [u64; 2] {
    let bytes = fs::read(path).unwrap();
    [0, 64].map(|at| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()))
}

#[test]
fn recover_gives_back_every_event_in_the_rings() {
    for mode in ["stream", "flight"] {
        let (finished, trace) = kill_and_recover(mode);
        assert_eq!(trace.ending(), Some((Ending::Recovery, 0)));
        for (index, finished_calls) in progress(&finished.path("progress")).into_iter().enumerate() {
            let thread = trace.thread(&format!("counter-{index}"));
            let argument = |&(_, item): &(u64, Item)| {
                if let Item::CallArgument(number) = item { Some(number) } else { None }
            };
            let numbers: Vec<_> = thread.items.iter().filter_map(argument).collect();
            let end = numbers.last().unwrap() + 1;
            assert_runs_up_to(&numbers, end);
            assert!(
                (finished_calls..=finished_calls + 1).contains(&end) && (mode == "flight" || numbers[0] == 0)
            );
            assert_eq!(trace.short_name(thread.open[0]), "count_for_ever");
        }
    }
}

#[test]
fn recover_mends_a_cut_file_and_names_an_empty_directory() {
    let finished = scenario("calls 1000").stream().set("PERSIST", "rings").succeed();
    fs::write(finished.path("cut"), &fs::read(finished.path("t.xray")).unwrap()[..9003]).unwrap();
    assert!(cli("recover -o", &[&finished.path("whole.xray"), &finished.path("cut")]).status.success());
    let trace = finished.read("whole.xray");
    assert!(trace.entries("leaf") > 400 && trace.ending() == Some((Ending::Recovery, 0)));
    let refused = cli("recover -o", &[&finished.path("none.xray"), &finished.path("rings")]);
    assert!(
        refused.status.code() == Some(1)
            && String::from_utf8_lossy(&refused.stderr).contains("no persisted rings")
    );
}

/// The command is this machine's, so only the program is run by an emulator.
fn record(words: &str) -> Run {
    let runner = std::env::var("FLIGHTLINE_TEST_RUNNER").unwrap_or_default();
    let mut run = Run::native(cli_path()).args("record -o t.xray --").args(&runner);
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
fn record_passes_on_signals() {
    let running = record("graceful").spawn();
    running.wait_for("ready");
    running.signal(libc::SIGTERM);
    assert_eq!(running.succeed().trace().marks(), ["shutting down"]);
}

#[test]
fn record_waits_for_a_program_that_dies_just_after_its_wrapper() {
    let mut run = Run::native(cli_path()).args("record -o t.xray -- sh -c");
    let runner = std::env::var("FLIGHTLINE_TEST_RUNNER").unwrap_or_default();
    let script = format!(
        "{runner} \"$0\" sequence 1 > out & until grep -qs ready out; do sleep 0.01; done; (sleep 0.05; kill -9 $!) &"
    );
    run.command.args([&script, SCENARIO]);
    let finished = run.set("MIN_DURATION", "1s").succeed();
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
