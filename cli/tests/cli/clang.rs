//! Traces from clang's own runtime, with llvm-xray as the oracle where it gives an answer.

use std::process::Command;

use serde_json::{Value, json};

use crate::view::Server;
use crate::{Desk, Outcome, fields};

fn run(desk: &Desk, program: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(program);
    let outcome = Outcome::of(
        command.args(arguments).current_dir(desk.path()).env("XRAY_OPTIONS", "xray_logfile_base=log."),
    );
    assert_eq!(outcome.status, 0, "{command:?}: {}", outcome.stderr);
    outcome.stdout
}

/// Runs the program, and leaves its trace as `t.xray`.
fn record(desk: &Desk, mode: &str, options: &str, work: &[&str]) {
    let (program, options) = (desk.path().join("program"), format!("func_duration_threshold_us=0 {options}"));
    run(desk, program.to_str().unwrap(), &[&[mode, &options], work].concat());
    let mut paths = desk.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let log = paths.find(|path| path.file_name().unwrap().to_str().unwrap().starts_with("log.")).unwrap();
    std::fs::rename(log, desk.path().join("t.xray")).unwrap();
}

fn counts(desk: &Desk, names: &str) -> Value {
    fields(&desk.json("account t.xray -m program --sort name")["functions"], names)
}

fn assert_llvm_xray_agrees(desk: &Desk) {
    let ours = desk.json("account t.xray");
    let ours = ours["functions"].as_array().unwrap();
    let theirs = run(desk, "llvm-xray-22", &["account", "t.xray", "--format=csv"]);
    assert_eq!(theirs.lines().count(), ours.len() + 1);
    for line in theirs.lines().skip(1) {
        let cells: Vec<f64> = line.split(',').take(8).map(|cell| cell.parse().unwrap()).collect();
        let row = ours.iter().find(|row| row["id"].as_f64() == Some(cells[0])).unwrap();
        assert_eq!(row["count"].as_f64(), Some(cells[1]));
        for (field, seconds) in
            ["min_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns", "sum_ns"].iter().zip(&cells[2..])
        {
            // llvm-xray prints seven digits, and we print whole nanoseconds.
            let allowed = 0.5 + seconds * 1e9 * if field.starts_with('p') { 0.004 } else { 1e-6 };
            assert!(
                (row[field].as_f64().unwrap() - seconds * 1e9).abs() <= allowed,
                "{field}: {row} against {line}"
            );
        }
    }
}

/// The timeline's server must name and count the calls as `account` does, and find the slowest of them.
fn assert_timeline_agrees(desk: &Desk) {
    let server = Server::on(desk, "t.xray -m program");
    let (trace, account) = (server.ask("trace"), desk.json("account t.xray -m program"));
    // The calls are so short that tracing may distort them. There is nothing else to warn of.
    let warnings = trace["warnings"].as_array().unwrap();
    assert_eq!(warnings.len(), usize::from(account["overhead"]["distorts"] == true), "{warnings:?}");
    assert!(warnings.iter().all(|it| it.as_str().unwrap().contains("distorts")), "{warnings:?}");
    assert_eq!(trace["droppedCalls"], Value::Null);
    for row in account["functions"].as_array().unwrap() {
        let shown =
            trace["functions"].as_array().unwrap().iter().find(|shown| shown["name"] == row["name"]).unwrap();
        assert_eq!([&shown["count"], &shown["self"]], [&row["count"], &row["self_ns"]], "{row}");
        let slowest = server.ask(&format!("slowest?function={}", shown["id"]));
        assert!(slowest["source"].as_str().unwrap().contains("clang.cpp:"), "{slowest}");
        // The two round ticks to nanoseconds in different ways.
        let error = slowest["duration"].as_u64().unwrap().abs_diff(row["max_ns"].as_u64().unwrap());
        assert!(error <= 1 || slowest["abandoned"] == true, "{slowest} against {row}");
    }
}

/// One test, because the program is built once.
#[test]
#[ignore = "needs clang-22 and llvm-xray-22: run `cargo xtask test`"]
fn traces_of_clangs_runtime_are_read() {
    let desk = Desk::new();
    desk.write("clang.cpp", include_bytes!("clang.cpp"));
    let flags =
        "-std=c++17 -O2 -g -pthread -fxray-instrument -fxray-ignore-loops -fxray-instruction-threshold=99999";
    run(&desk, "clang++-22", &flags.split(' ').chain(["clang.cpp", "-o", "program"]).collect::<Vec<_>>());
    let expected = |rounds: u64| {
        json!([
            ["app::forward(long)", rounds],
            ["app::leaf(long)", rounds],
            ["app::recurse(int)", 4 * rounds],
            ["app::round(long)", rounds]
        ])
    };

    for mode in ["xray-basic", "xray-fdr"] {
        record(&desk, mode, "buffer_size=1048576 buffer_max=4", &["1", "2000"]);
        assert_llvm_xray_agrees(&desk);
        assert_eq!(counts(&desk, "name,count"), expected(2000), "{mode}");
        let call = &desk.json("slowest t.xray -m program --of leaf")["calls"][0];
        assert!(call["args"]["arg0"].as_u64().unwrap() < 100, "{mode}: {call}");
        assert_eq!(call["stack"], json!(["app::round(long)", "app::leaf(long)"]), "{mode}");
    }
    assert_eq!(desk.json("frames t.xray")["count"], 1999);
    assert!(counts(&desk, "file")[0][0].as_str().unwrap().ends_with("clang.cpp"));

    // llvm-xray refuses the rest: several threads of many blocks each, a ring that wrapped, and exceptions.
    for mode in ["xray-basic", "xray-fdr"] {
        record(&desk, mode, "buffer_size=4096 buffer_max=1000", &["4", "2000"]);
        assert_eq!(counts(&desk, "name,count"), expected(8000), "{mode}");
        assert_timeline_agrees(&desk);
    }

    record(&desk, "xray-fdr", "buffer_size=4096 buffer_max=30", &["1", "2000"]);
    assert_eq!(desk.json("info t.xray")["warnings"], json!([]));
    assert_timeline_agrees(&desk);
    assert!(Server::on(&desk, "t.xray").ask("trace")["warnings"][0].as_str().unwrap().contains("-m"));
    let lines = desk.dump("t.xray");
    let arguments: Vec<u64> = lines.iter().filter_map(|line| line["value"].as_u64()).collect();
    assert!((500..2000).contains(&arguments.len()) && arguments.last() == Some(&99));
    assert!(arguments.windows(2).all(|pair| pair[1] == (pair[0] + 1) % 100));

    record(&desk, "xray-fdr", "", &["1", "100", "throw"]);
    assert_timeline_agrees(&desk);
    let rows = counts(&desk, "name,count,abandoned");
    assert_eq!([&rows[0], &rows[4]], [&json!(["app::fail()", 0, 100]), &json!(["app::round(long)", 100, 0])]);
}
