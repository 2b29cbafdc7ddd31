//! The project's automation. CI runs nothing that is not a task here.

mod bench;
mod bench_gate;
mod bench_live;
mod bench_reports;
mod bench_viewer;
mod clang;
mod cli;
mod cross;
mod demo;
mod fuzz;
mod install_check;
mod instructions;
mod layers;
mod lint;
mod oracles;
mod proof;
mod spark;
mod stress;
mod test;
mod third_party;
mod toolchain;
mod traced_crates;
mod web;
mod workspace;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use xshell::Shell;

/// Flightline's automation
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Record a small game loop, and print its reports
    Demo,
    /// Install the oracles that are missing, and run every test
    Test(test::Args),
    /// Check formatting, lints, documentation, unused dependencies and the order of the layers
    Lint,
    /// Count the instructions of a traced call, and fail if they have grown
    Instructions,
    /// Test AArch64 under an emulator, compile for other systems, and try the minimum Rust
    Cross(cross::Args),
    /// Install from the packages and from git, outside the checkout, and use the result
    InstallCheck(install_check::Args),
    /// Trace every function of a published crate, and run its own tests
    ThirdParty(third_party::Args),
    /// Trace published programs through their sleds, and check the results
    Proof(proof::Args),
    /// Run the SQL of the manual in Apache Spark, on 100 recordings
    Spark,
    /// Kill and recover recording programs, and record very many threads
    Stress(stress::Args),
    /// Fuzz the readers of traces and maps
    Fuzz(fuzz::Args),
    /// Measure the cost of recording beside other tracers
    Bench(bench::Args),
    /// Count the false alarms and the detections of `diff --fail-above`
    BenchGate(bench_gate::Args),
    /// Time `flightline control` and the live timeline on a busy program
    BenchLive(bench_live::Args),
    /// Time the reports and exports beside llvm-xray
    BenchReports(bench_reports::Args),
    /// Measure the timeline on a large trace
    BenchViewer(bench_viewer::Args),
}

fn main() -> ExitCode {
    let Err(error) = run(Task::parse()) else { return ExitCode::SUCCESS };
    // Without the backtrace, which would push the failed command's own output off the screen.
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(task: Task) -> Result<()> {
    let sh = &Shell::new()?;
    sh.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask is in the workspace")?);
    match task {
        Task::Demo => demo::run(sh),
        Task::Test(args) => test::run(sh, args),
        Task::Lint => lint::run(sh),
        Task::Instructions => instructions::run(sh),
        Task::Cross(args) => cross::run(sh, args),
        Task::InstallCheck(args) => install_check::run(sh, args),
        Task::ThirdParty(args) => third_party::run(sh, args),
        Task::Proof(args) => proof::run(sh, args),
        Task::Spark => spark::run(sh),
        Task::Stress(args) => stress::run(sh, args),
        Task::Fuzz(args) => fuzz::run(sh, args),
        Task::Bench(args) => bench::run(sh, args),
        Task::BenchGate(args) => bench_gate::run(sh, args),
        Task::BenchLive(args) => bench_live::run(sh, args),
        Task::BenchReports(args) => bench_reports::run(sh, args),
        Task::BenchViewer(args) => bench_viewer::run(sh, args),
    }
}

/// The values that the command line names, or all if it names none.
fn chosen_or_all<T: ValueEnum>(chosen: Vec<T>) -> Vec<T> {
    if chosen.is_empty() { T::value_variants().to_vec() } else { chosen }
}

/// Goes through every check, and fails at the end if any did.
fn all_succeed(checks: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    let failures: String =
        checks.into_iter().filter_map(Result::err).map(|error| format!("\n  {error:#}")).collect();
    ensure!(failures.is_empty(), "these checks failed:{failures}");
    Ok(())
}
