//! The project's automation. CI runs nothing that is not a task here.

mod bench;
mod third_party;

use std::path::Path;

use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Trace every function of a published crate, and run its own tests
    ThirdParty(third_party::Args),
    /// Measure the cost of recording beside other tracers
    Bench(bench::Args),
}

fn main() -> anyhow::Result<()> {
    let task = Task::parse();
    let sh = &Shell::new()?;
    sh.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new("..")));
    match task {
        Task::ThirdParty(args) => third_party::run(sh, args),
        Task::Bench(args) => bench::run(sh, args),
    }
}
