//! Records real programs, and checks their files with a strict reader, with `llvm-xray` and with the command.

mod api;
mod command;
mod endings;
mod flight;
mod hostile;
mod judged;
mod kept_files;
mod machine;
mod outputs;
mod processes;
mod settings;
mod stream;

use flightline_tests::Run;

const SCENARIO: &str = env!("CARGO_BIN_EXE_scenario");

/// The program that `words` name in `src/bin/scenario`.
fn scenario(words: &str) -> Run {
    Run::new(SCENARIO).args(words)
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

fn make_pipe(path: &std::path::Path) {
    assert!(std::process::Command::new("mkfifo").arg(path).status().unwrap().success());
}
