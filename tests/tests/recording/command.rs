//! The `flightline` command on what the runtime leaves: reports and `recover`.

use std::fs;
use std::path::Path;

use flightline_format::event::Ending;
use flightline_tests::{Finished, Item, Trace, cli, cli_json};
use serde_json::{Value, json};

use crate::{assert_runs_up_to, scenario};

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

#[test]
fn set_filter_makes_only_the_functions_that_it_left_out_partial() {
    for mode in crate::MODES {
        let finished = scenario("filtered -*::leaf *").mode(mode).succeed();
        let account = cli_json("account --sort name", &[&finished.path(&finished.trace_names()[0])]);
        let flags = |row: &Value| json!([row["name"], row["count"], row["partial"], row["partial_callees"]]);
        assert_eq!(
            account["functions"].as_array().unwrap().iter().map(flags).collect::<Value>(),
            json!([
                ["scenario::api::filtered", 1, false, []],
                ["scenario::api::math::add", 3, false, ["scenario::leaf"]],
                ["scenario::api::math::multiply", 3, false, []],
                ["scenario::leaf", 2, true, []],
            ]),
            "{mode}"
        );
    }
}

#[test]
fn a_filter_that_a_snapshot_has_forgotten_still_makes_functions_partial() {
    let finished = scenario(&format!("filtered -*::leaf {}", "* ".repeat(300))).mode("flight").succeed();
    let account = cli_json("account --sort name", &[&finished.path(&finished.trace_names()[0])]);
    let leaf = &account["functions"][3];
    assert!(leaf["name"] == "scenario::leaf" && leaf["count"] == 301 && leaf["partial"] == true, "{leaf}");
}

#[test]
fn the_caller_of_a_muted_function_is_flagged_or_said_to_be_unknown() {
    let finished = scenario("hot_leaf 50 0").stream().set("BUDGET", "2%").succeed();
    let outer = &cli_json("account --sort name", &[&finished.path("t.xray")])["functions"][0];
    assert_eq!((&outer["partial"], &outer["partial_callees"]), (&json!(false), &json!(["scenario::leaf"])));
    let released = Path::new(env!("CARGO_MANIFEST_DIR")).join("kept/0.1.0/muted.1.xray");
    assert_eq!(cli_json("account", &[&released])["unknown_callers_of"], json!(["released::scenes::spin"]));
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

fn progress(path: &Path) -> [u64; 2] {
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
fn recover_does_not_join_rings_to_a_stream_that_has_lost_its_end() {
    let run = scenario("calls_then_dies 200000").stream().set("PERSIST", "rings");
    let finished = run.set("BUFFER", "64k").set("ON_FULL", "wait").finish();
    let stream = fs::read(finished.path("t.xray")).unwrap();
    for (kept, is_joined) in [(stream.len(), true), (stream.len() / 2, false), (1000, false)] {
        fs::write(finished.path("t.xray"), &stream[..kept]).unwrap();
        let recovered = cli("recover -o", &[&finished.path("whole.xray"), &finished.path("rings")]);
        let said = String::from_utf8_lossy(&recovered.stderr);
        assert_eq!(
            (recovered.status.success(), said.contains("cannot be joined")),
            (true, !is_joined),
            "{said}"
        );
        let numbers = finished.read("whole.xray").call_arguments();
        assert_runs_up_to(&numbers, 200_000);
        assert_eq!(numbers[0] == 0, is_joined);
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

#[test]
fn recover_saves_rings_whose_names_are_damaged() {
    let finished = scenario("many_names 3 1000 die").mode("flight").set("PERSIST", "rings").finish();
    let names = fs::read_dir(finished.path("rings")).unwrap().next().unwrap().unwrap().path().join("names");
    let whole = fs::read(&names).unwrap();
    let garbled = [&[0xff; 100], &whole[100..]].concat();
    for (damaged, has_names) in [(&whole[..200], false), (&[], false), (&garbled[..], true)] {
        fs::write(&names, damaged).unwrap();
        let recovered = cli("recover -o", &[&finished.path("whole.xray"), &finished.path("rings")]);
        let said = String::from_utf8_lossy(&recovered.stderr);
        assert!(recovered.status.success() && said.contains("ids for 3 functions") != has_names, "{said}");
        let trace = finished.read("whole.xray");
        assert_eq!((trace.all_entries(), trace.pid), (1000, finished.pid));
        assert_eq!(trace.names[&1], if has_names { "guest::module0::f0" } else { "#1" });
        assert!(trace.header.frequency > 0);
    }
}
