//! The project's automation. CI runs nothing that is not a task here.

mod bench;
mod demo;
mod judges;
mod lint;
mod test;
mod third_party;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use xshell::{Shell, cmd};

/// Flightline's automation
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Record a small game loop, and print its reports
    Demo(demo::Args),
    /// Install the judges that are missing, and run every test
    Test(test::Args),
    /// Check formatting, lints and documentation
    Lint(lint::Args),
    /// Trace every function of a published crate, and run its own tests
    ThirdParty(third_party::Args),
    /// Measure the cost of recording beside other tracers
    Bench(bench::Args),
}

fn main() -> Result<()> {
    let task = Task::parse();
    let sh = &Shell::new()?;
    sh.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask is in the workspace")?);
    match task {
        Task::Demo(args) => demo::run(sh, args),
        Task::Test(args) => test::run(sh, args),
        Task::Lint(args) => lint::run(sh, args),
        Task::ThirdParty(args) => third_party::run(sh, args),
        Task::Bench(args) => bench::run(sh, args),
    }
}

/// Where Cargo builds the workspace, which the user's configuration may have moved.
fn target_directory(sh: &Shell) -> Result<PathBuf> {
    let metadata = cmd!(sh, "cargo metadata --no-deps --format-version 1").read()?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    Ok(metadata["target_directory"].as_str().context("cargo metadata names the target directory")?.into())
}
