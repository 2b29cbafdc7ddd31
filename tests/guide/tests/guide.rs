//! Runs the `console` blocks of docs/guide.md, and compares what they print with what the guide shows.

use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::Path;

use flightline_tests::{Run, cli_path, despite_stalls};

const GUIDE: &str = include_str!("../../../docs/guide.md");
const PROGRAMS: [&str; 4] = [
    env!("CARGO_BIN_EXE_game"),
    env!("CARGO_BIN_EXE_server"),
    env!("CARGO_BIN_EXE_words-old"),
    env!("CARGO_BIN_EXE_words-new"),
];
const SEPARATOR: &str = "=== next command ===";

struct Step {
    command: &'static str,
    shown: Vec<&'static str>,
}

fn steps(heading: &str) -> Vec<Step> {
    let section = GUIDE.split("\n## ").find(|section| section.starts_with(heading)).expect(heading);
    let blocks = section.split("```console\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let mut steps = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match line.strip_prefix("$ ") {
            Some(command) => steps.push(Step { command, shown: Vec::new() }),
            None => steps.last_mut().expect("a block begins with a command").shown.push(line),
        }
    }
    steps
}

/// A line's words, without the measurements that differ from run to run.
fn shape(line: &str) -> Vec<&str> {
    let is_exact = ["argument", "exit status"].iter().any(|label| line.trim_start().starts_with(label));
    let is_measurement = |word: &str| {
        let word = word.trim_matches(['+', '-', '(', ')', ':', ',']);
        // libc picks its `memcpy` by the CPU.
        word.starts_with(|first: char| first.is_ascii_digit())
            || word.starts_with("__mem")
            || ["ns", "µs", "ms", "s"].contains(&word)
    };
    line.split_whitespace().filter(|word| is_exact || !is_measurement(word)).collect()
}

/// So that its build leaves nothing in the checkout.
fn copy_ledger(to: &Path) {
    let from = Path::new(env!("CARGO_MANIFEST_DIR")).join("ledger");
    std::fs::create_dir_all(to).unwrap();
    std::fs::copy(from.join("Cargo.toml"), to.join("Cargo.toml")).unwrap();
    symlink(from.join("src"), to.join("src")).unwrap();
}

/// Runs a section's commands in one shell. Each must succeed, and print the lines that the guide shows, in order.
fn follow(heading: &str) {
    let steps = steps(heading);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut script = String::from("set -e; exec 2>&1; trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n");
    for step in &steps {
        script += &format!("{}\necho '{SEPARATOR}'\n", step.command.replace("3000", &port));
    }

    let mut run = Run::new("bash");
    let programs = run.path("target/release");
    std::fs::create_dir_all(&programs).unwrap();
    let cargo_flightline = cli_path().with_file_name("cargo-flightline");
    copy_ledger(&run.path("tests/guide/ledger"));
    for program in PROGRAMS.map(Path::new).into_iter().chain([cli_path(), &cargo_flightline]) {
        symlink(program, programs.join(program.file_name().unwrap())).unwrap();
    }
    run.command.args(["-c", &script]).env_remove("COLUMNS").env_remove("CARGO_TARGET_DIR");
    run.command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let finished = run.env("PATH", path).env("no_proxy", "*").succeed();

    let outputs: Vec<&str> = finished.stdout.split(SEPARATOR).collect();
    assert_eq!(outputs.len(), steps.len() + 1, "{}", finished.stdout);
    let mut compared = 0;
    for (step, output) in steps.iter().zip(outputs) {
        let mut printed = output.lines().map(shape);
        for &line in step.shown.iter().filter(|&&line| line != "…") {
            let is_printed = printed.any(|each| each == shape(line));
            assert!(is_printed, "`{}` does not print {line:?}:{output}", step.command);
            compared += 1;
        }
    }
    assert!(compared > 0, "the section shows no output");
}

#[test]
#[ignore = "needs perf_event_open and libc6-dbg: run `cargo xtask test`"]
fn a_slow_program_that_you_have_never_seen() {
    follow("A slow program");
}

#[test]
fn a_stutter_in_a_frame_loop() {
    despite_stalls(|| follow("A stutter"));
}

#[test]
#[ignore = "needs curl: run `cargo xtask test`"]
fn a_slow_request_in_a_server() {
    despite_stalls(|| follow("A slow request"));
}

#[test]
fn a_regression_between_two_builds() {
    follow("A regression");
}

#[test]
fn every_console_block_is_in_one_of_those_sections() {
    let followed: usize = ["A slow program", "A stutter", "A slow request", "A regression"]
        .map(|each| steps(each).len())
        .iter()
        .sum();
    assert_eq!(followed, GUIDE.lines().filter(|line| line.starts_with("$ ")).count());
}
