//! Records real programs, and checks their files with a strict reader, with `llvm-xray` and with the command.

mod allocations;
mod api;
mod command;
mod confined;
mod control;
mod control_socket;
mod descriptors;
mod endings;
mod fleet;
mod flight;
mod handlers;
mod hostile;
mod kept_files;
mod live;
mod llvm_xray;
mod machine;
mod memory;
mod outputs;
mod planted;
mod processes;
mod races;
mod record;
mod samples;
mod settings;
mod stream;

use flightline_tests::{Run, Running};

const MODES: [&str; 2] = ["stream", "flight"];
const SCENARIO: &str = env!("CARGO_BIN_EXE_scenario");

/// The program that `words` name in `src/bin/scenario`.
fn scenario(words: &str) -> Run {
    Run::new(SCENARIO).args(words)
}

/// The same, with the path of the tests' shared library as its first argument.
fn with_plugin(name: &str) -> Run {
    let mut run = scenario(name);
    run.command.arg(std::env::current_exe().unwrap().with_file_name("libflightline_test_plugin.so"));
    run
}

/// Checks that `numbers` count up one by one to just below `end`.
#[track_caller]
fn assert_runs_up_to(numbers: &[u64], end: u64) {
    assert!(!numbers.is_empty());
    assert!(
        numbers.iter().copied().eq(end - numbers.len() as u64..end),
        "{:?} to {:?}",
        numbers.first(),
        numbers.last()
    );
}

/// `run` as a program that takes control, once it is ready.
fn controlled(run: Run) -> Running {
    let running = run.set("CONTROL", "1").spawn();
    running.wait_for("ready");
    running
}

/// The message of a command that must have failed.
#[track_caller]
fn refusal(output: std::process::Output) -> String {
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &[][..]));
    String::from_utf8(output.stderr).unwrap()
}

fn make_pipe(path: &std::path::Path) {
    assert!(std::process::Command::new("mkfifo").arg(path).status().unwrap().success());
}
