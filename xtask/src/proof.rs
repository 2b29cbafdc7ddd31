//! Proof of sleds on code that we did not write.

mod sqlite;

use anyhow::Result;
use xshell::Shell;

use crate::workspace::build_as_tested;

/// Fetches the programs from the registry, and traces them through their sleds.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to prove [default: all]
    #[arg(value_enum)]
    proofs: Vec<Proof>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Proof {
    /// SQLite, built by clang, has the same call counts with our runtime as with clang's
    Sqlite,
}

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    let flightline = build_as_tested(sh)?.join("flightline");
    crate::all_succeed(crate::chosen_or_all(args.proofs).into_iter().map(|proof| match proof {
        Proof::Sqlite => sqlite::run(sh, &flightline),
    }))
}
