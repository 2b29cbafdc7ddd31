//! Proof of sleds on code that we did not write.

mod own_tests;
mod samples;
mod sqlite;

use anyhow::Result;
use xshell::Shell;

use crate::traced_crates::RIPGREP;
use crate::workspace::build_release_cli;

const TOKIO_UTIL: (&str, &str) = ("tokio-util", "0.7.20");

/// Fetches the programs from the registry, and traces them through their sleds.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to prove [default: all]
    #[arg(value_enum)]
    proofs: Vec<Proof>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Proof {
    /// ripgrep passes its own tests under `cargo flightline test`, with no budget and with the default
    Ripgrep,
    /// So does tokio-util
    TokioUtil,
    /// SQLite, built by clang, has the same call counts with our runtime as with clang's
    Sqlite,
    /// The hotspots of planted shares and of ripgrep are within 3 points of `perf record`'s; needs root
    Samples,
}

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    let flightline = build_release_cli(sh)?;
    crate::all_succeed(crate::chosen_or_all(args.proofs).into_iter().map(|proof| match proof {
        Proof::Ripgrep => own_tests::run(sh, &flightline, RIPGREP, "", "regex_automata"),
        Proof::TokioUtil => own_tests::run(sh, &flightline, TOKIO_UTIL, "full", "tokio"),
        Proof::Samples => samples::run(sh, &flightline),
        Proof::Sqlite => sqlite::run(sh, &flightline),
    }))
}
