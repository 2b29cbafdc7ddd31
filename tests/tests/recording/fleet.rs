//! The SQL of `docs/fleet.md`, on the recordings of several hosts and two releases, against the command's own reports.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use flightline_tests::sql::Engine;
use flightline_tests::{Finished, Run, cli, cli_json, cli_path};
use serde_json::{Value, json};

use crate::{SCENARIO, scenario};

const MANUAL: &str = include_str!("../../../docs/fleet.md");
const HANDLE: &str = "scenario::fleet::handle";
const PARSE: &str = "scenario::fleet::parse";

/// The manual's statements for `engine`, and its queries.
fn sql_of_manual(engine: &Engine) -> (String, Vec<String>) {
    let blocks = MANUAL
        .split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix("sql")?.split_once('\n'));
    let blocks = blocks
        .filter(|(only_for, _)| ["", engine.name()].contains(&only_for.trim()))
        .map(|(_, sql)| sql.to_owned());
    let (setup, queries): (Vec<_>, _) = blocks.partition(|sql| sql.starts_with("CREATE"));
    (setup.concat(), queries)
}

fn number(value: &Value) -> f64 {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).unwrap_or_else(|| panic!("{value} is no number"))
}

/// Within the precision of `account`'s percentiles, and of rounding each call's time.
#[track_caller]
fn assert_near(ours: &Value, theirs: f64) {
    assert!((number(ours) - theirs).abs() <= 0.005 * theirs + 2.0, "{ours} against {theirs}");
}

fn paths(traces: &[PathBuf]) -> Vec<&Path> {
    traces.iter().map(PathBuf::as_path).collect()
}

fn account(traces: &[PathBuf]) -> BTreeMap<String, Value> {
    let rows = cli_json("account", &paths(traces))["functions"].as_array().unwrap().clone();
    rows.into_iter().map(|row| (row["name"].as_str().unwrap().to_owned(), row)).collect()
}

#[track_caller]
fn convert(words: &str, dataset: &Path, traces: &[PathBuf]) -> String {
    let output = cli(&format!("convert -f parquet {words} -o {}", dataset.display()), &paths(traces));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A copy of the program with another build id, and both ids.
fn next_release(folder: &Path) -> (PathBuf, [String; 2]) {
    let finished = scenario("requests 0 0").stream().succeed();
    let old =
        cli_json("info", &[&finished.path("t.xray")])["files"][0]["build_id"].as_str().unwrap().to_owned();
    let id =
        Vec::from_iter((0..old.len()).step_by(2).map(|at| u8::from_str_radix(&old[at..at + 2], 16).unwrap()));
    let mut program = fs::read(SCENARIO).unwrap();
    let at = program.windows(id.len()).position(|bytes| bytes == id).unwrap();
    program[at] ^= 0xff;
    let (edited, copy) = (folder.join("edited"), folder.join("scenario"));
    fs::write(&edited, &program).unwrap();
    // A file that this process has had open for writing may be so in another test's child, and could not be run.
    assert!(Command::new("install").args([&edited, &copy]).status().unwrap().success());
    (copy, [old.clone(), format!("{:02x}{}", program[at], &old[2..])])
}

/// One of the fleet's processes.
struct Recorded {
    host: String,
    release: usize,
    finished: Finished,
    traces: Vec<PathBuf>,
}

/// Every other one has two snapshots that overlap, and the others a stream.
fn record(program: &Path, release: usize, index: usize) -> Recorded {
    let (host, is_flight) = (format!("host-{}", index / 2 % 2), index % 2 == 1);
    let mut run = Run::native("unshare").args("--uts sh -c");
    let (requests, parse_us, snapshot) =
        (23 + 2 * index, [20, 2000][release], if is_flight { "half.xray" } else { "" });
    run.command
        .arg(format!("hostname {host} && exec \"$0\" requests {requests} {parse_us} {snapshot}"))
        .arg(program);
    let finished = run.mode(if is_flight { "flight" } else { "stream" }).succeed();
    let traces = finished.trace_names().iter().map(|name| finished.path(name)).collect();
    Recorded { host, release, finished, traces }
}

#[test]
#[ignore = "needs root and DuckDB: run `cargo xtask test`"]
fn the_manuals_queries_agree_with_the_reports_and_double_nothing() {
    let (engine, folder) = (Engine::chosen(), tempfile::tempdir().unwrap());
    let ((newer, build_ids), dataset) = (next_release(folder.path()), folder.path().join("fleet"));
    let each = if matches!(engine, Engine::Spark(_)) { 50 } else { 4 };
    let began = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as f64;
    let releases = [Path::new(SCENARIO), &newer].into_iter().enumerate();
    let fleet = Vec::from_iter(
        releases.flat_map(|(release, program)| (0..each).map(move |index| record(program, release, index))),
    );
    let traces_of = |is_wanted: &dyn Fn(&Recorded) -> bool| {
        Vec::from_iter(fleet.iter().filter(|it| is_wanted(it)).flat_map(|it| it.traces.clone()))
    };
    // Each host converts each file, twice and at once; and then all are converted together.
    std::thread::scope(|scope| {
        for host in ["host-0", "host-1", "host-0", "host-1"] {
            let (traces, dataset) = (traces_of(&|it| it.host == host), &dataset);
            scope.spawn(move || traces.chunks(1).for_each(|trace| _ = convert("", dataset, trace)));
        }
    });
    let all = traces_of(&|_| true);
    convert("", &dataset, &all);
    // A stream has one file, and two snapshots have one each and one together.
    assert_eq!(fs::read_dir(dataset.join("calls")).unwrap().count(), each + 3 * each);

    let (setup, queries) = sql_of_manual(&engine);
    let [percentiles, slowest, regression, frames, lacking] =
        engine.run(folder.path(), &setup, &queries).try_into().unwrap();

    assert_eq!(percentiles.len(), 3 * 2 * 2);
    for row in &percentiles {
        let traces = traces_of(&|it| row["host"] == *it.host && row["build_id"] == *build_ids[it.release]);
        let name = row["name"].as_str().unwrap();
        let (expected, wall) = (&account(&traces)[name], if name == HANDLE { "wall_" } else { "" });
        assert_eq!((&row["calls"], &row["partial"]), (&expected["count"], &false.into()), "{row}");
        assert_near(&row["self_ns"], number(&expected["self_ns"]));
        assert_near(&row["max_ns"], number(&expected[format!("{wall}max_ns")]));
        // Where the rank is a whole number, SQL takes the call before it, and `account` the one after.
        let calls = cli_json(&format!("slowest --of {name} --top 1000000"), &paths(&traces));
        let durations = Vec::from_iter(
            calls["calls"].as_array().unwrap().iter().rev().map(|call| number(&call["duration_ns"])),
        );
        for (column, percent) in [("p50_ns", 50), ("p99_ns", 99)] {
            let is_between_two = durations.len() * percent % 100 == 0;
            let before = || durations[durations.len() * percent / 100 - 1];
            assert_near(
                &row[column],
                if is_between_two { before() } else { number(&expected[format!("{wall}{column}")]) },
            );
        }
    }

    let expected = cli_json("slowest --of handle --top 10", &paths(&all));
    assert_eq!(slowest.len(), 10);
    for (row, expected) in slowest.iter().zip(expected["calls"].as_array().unwrap()) {
        assert_near(&row["duration_ns"], number(&expected["duration_ns"]));
        let (id, recorded) =
            (number(&row["id"]), fleet.iter().find(|it| row["pid"] == it.finished.pid).unwrap());
        assert_eq!((&row["host"], &row["args"]["path"]), (&json!(recorded.host), &json!("/it's \"é\"\n")));
        assert!((0.0..600e9).contains(&(number(&row["start_ns"]) - began)), "{row}");
        // Two that take nearly as long may have changed places.
        let own = cli_json("slowest --of handle --top 11", &paths(&recorded.traces));
        let own =
            own["calls"].as_array().unwrap().iter().find(|call| number(&call["args"]["id"]) == id).unwrap();
        assert_near(&row["duration_ns"], number(&own["duration_ns"]));
    }

    assert_eq!((regression.len(), &regression[0]["name"]), (3, &PARSE.into()));
    for (release, side) in ["before", "after"].into_iter().enumerate() {
        let expected = &account(&traces_of(&|it| it.release == release))[PARSE];
        assert_eq!(regression[0][format!("calls_{side}")], expected["count"]);
        assert_near(
            &regression[0][format!("self_ns_{side}")],
            number(&expected["self_ns"]) / number(&expected["count"]),
        );
    }

    assert_eq!(frames.len(), 2 * 2);
    for row in &frames {
        let traces = traces_of(&|it| row["host"] == *it.host);
        let expected = cli_json(&format!("frames --name {}", row["name"].as_str().unwrap()), &paths(&traces));
        assert_eq!(row["frames"], expected["count"], "{row}");
        assert_near(&row["max_ns"], number(&expected["max_ns"]));
    }
    assert_eq!(lacking, [Value::Null; 0]);
}

/// The rows of each table, with a name for each.
fn tables(folder: &Path) -> BTreeMap<String, Vec<Value>> {
    let entries = fs::read_dir(folder.join("fleet")).unwrap();
    let (engine, names) =
        (Engine::chosen(), Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap())));
    let queries = Vec::from_iter(
        names.iter().map(|name| format!("SELECT * FROM {}", engine.files_in(&format!("fleet/{name}")))),
    );
    names.into_iter().zip(engine.run(folder, "", &queries)).collect()
}

#[test]
#[ignore = "needs DuckDB and perf_event_open: run `cargo xtask test`"]
fn every_table_has_its_rows_and_the_manual_has_every_column() {
    let run =
        scenario("requests 20 1000").stream().set("SAMPLE", "2kHz").set("COUNTERS", "wakes,page-faults");
    let (finished, lossy) =
        (run.succeed(), scenario("tree_on_threads 2 9000").stream().set("BUFFER", "8k").succeed());
    let traces = [finished.path("t.xray"), lossy.path("t.xray")];
    let said = convert("", &finished.path("fleet"), &traces);
    assert!(
        said.starts_with("Wrote 2 recordings to the tables in ") && said.contains(": calls, counters, "),
        "{said}"
    );
    let all = tables(&finished.path(""));
    for (name, rows) in &all {
        let line = MANUAL.lines().find(|line| line.starts_with(&format!("| `{name}` |"))).unwrap();
        let shared = ["recording", "conversion", "host", "program", "build_id", "pid"];
        let documented = BTreeSet::from_iter(line.split('`').skip(3).step_by(2).chain(shared));
        let columns = rows[0].as_object().unwrap().keys();
        assert_eq!(
            Vec::from_iter(columns.filter(|column| !documented.contains(column.as_str()))),
            [""; 0],
            "{name}"
        );
    }
    let rows = |table: &str| all[table].iter().filter(|row| row["pid"] == finished.pid).collect::<Vec<_>>();
    let count = |table: &str, column: &str, value: Value| {
        rows(table).iter().filter(|row| row[column] == value).count()
    };
    let info = cli_json("info", &[&traces[0]]);
    assert_eq!(
        rows("recordings")[0]["host"],
        fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim()
    );
    assert_eq!(
        [count("calls", "name", HANDLE.into()), count("calls", "args", json!({"bytes": "11"}))],
        [80, 40]
    );
    assert_eq!(
        [count("tasks", "polls", 2.into()), count("tasks", "properties", json!({"status": "200"}))],
        [40, 40]
    );
    assert_eq!([count("frames", "guard", true.into()), count("frames", "name", "frame".into())], [40, 38]);
    assert_eq!([count("marks", "text", "frame".into()), count("threads", "name", "worker".into())], [40, 2]);
    assert_eq!(
        [count("counters", "name", "served".into()), count("counters", "of_thread", true.into())],
        [40, 120]
    );
    assert_eq!([count("links", "kind", "wake".into()), count("links", "kind", "flow".into())], [40, 2]);
    assert_eq!(rows("samples").len(), number(&info["files"][0]["samples"]) as usize);
    assert!(rows("samples").iter().any(|row| row["traced_call"] == PARSE && row["stack"][0] == row["name"]));

    let dropped = number(&cli_json("info", &[&traces[1]])["dropped_calls"]);
    let sum =
        |table: &str, column: &str| all[table].iter().filter_map(|row| row[column].as_f64()).sum::<f64>();
    assert!(dropped > 0.0 && [sum("losses", "calls"), sum("recordings", "dropped_calls")] == [dropped; 2]);
    assert_eq!(all["calls"].iter().filter(|row| row["pid"] == lossy.pid).count() as f64 + dropped, 180_000.0);
}

#[test]
#[ignore = "needs DuckDB: run `cargo xtask test`"]
fn released_traces_and_windows_have_the_calls_that_account_counts() {
    let (kept, engine) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("kept"), Engine::chosen());
    let long = scenario("tree_on_threads 2 30000").stream().set("ON_FULL", "wait").succeed();
    let mut cases = Vec::from_iter(
        [
            "0.1.0/clang",
            "0.1.0/damaged",
            "0.1.0/server",
            "0.1.0/snapshot.1",
            "version-1/everything",
            "version-1/muted",
        ]
        .map(|name| (kept.join(format!("{name}.xray")), "")),
    );
    cases.extend(
        ["", "--since 1ms --until 9ms", "--thread worker-1"].map(|words| (long.path("t.xray"), words)),
    );
    let mut queries = Vec::new();
    for (index, (trace, words)) in cases.iter().enumerate() {
        convert(words, &long.path(&format!("case{index}")), std::slice::from_ref(trace));
        let calls = engine.files_in(&format!("case{index}/calls"));
        queries.push(format!(
            "SELECT name, count(*) AS calls, count(DISTINCT (tid, tick, tie)) AS places, sum(duration_ns) AS sum_ns, \
             bool_or(partial) AS partial FROM {calls} WHERE task IS NULL GROUP BY name"
        ));
    }
    for ((trace, words), rows) in cases.iter().zip(engine.run(&long.path(""), "", &queries)) {
        let expected = cli_json(&format!("account {words}"), &[trace]);
        let expected = expected["functions"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["count"] != 0 && row["polls"].is_null());
        let expected = BTreeMap::from_iter(expected.map(|row| (row["name"].to_string(), row)));
        assert_eq!(rows.len(), expected.len(), "{trace:?} {words}");
        for row in rows {
            let expected = expected[&row["name"].to_string()];
            assert_eq!(
                [&row["calls"], &row["places"], &row["partial"]],
                [&expected["count"], &expected["count"], &expected["partial"]]
            );
            assert!(
                (number(&row["sum_ns"]) - number(&expected["sum_ns"])).abs() <= number(&row["calls"]),
                "{row} {expected}"
            );
        }
    }
}

#[test]
fn a_dataset_is_private_or_its_groups_and_a_failure_leaves_nothing_in_it() {
    use std::os::unix::fs::PermissionsExt;
    let finished = scenario("tree_on_threads 1 20000").stream().set("ON_FULL", "wait").succeed();
    let (trace, shared) = ([finished.path("t.xray")], finished.path("shared"));
    fs::create_dir(&shared).unwrap();
    fs::set_permissions(&shared, fs::Permissions::from_mode(0o2775)).unwrap();
    let files_in = |folder: &str| {
        Vec::from_iter(fs::read_dir(finished.path(folder)).unwrap().map(|it| it.unwrap().path()))
    };
    for (name, modes) in [("private", [0o700, 0o600]), ("shared", [0o770, 0o640])] {
        convert("", &finished.path(name), &trace);
        let mode = |path: &Path| path.metadata().unwrap().permissions().mode();
        let calls = format!("{name}/calls");
        assert_eq!([mode(&finished.path(&calls)) & 0o777, mode(&files_in(&calls)[0]) & 0o747], modes);
    }
    for (output, cause) in
        [("t.xray", "t.xray is none"), ("-", "go into a folder"), ("full", "File too large")]
    {
        let mut command = Command::new("sh");
        command
            .args(["-c", "trap '' XFSZ; ulimit -f 40; exec \"$0\" convert -f parquet -o $1 t.xray"])
            .arg(cli_path())
            .arg(output);
        let failed = command.current_dir(finished.path("")).output().unwrap();
        assert!(
            !failed.status.success() && String::from_utf8_lossy(&failed.stderr).contains(cause),
            "{failed:?}"
        );
    }
    assert!(files_in("full").iter().all(|table| fs::read_dir(table).unwrap().count() == 0));
}
