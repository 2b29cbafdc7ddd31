//! Kills and recovers recording programs, records very many threads, and patches sleds at random. `tests/src/bin/stress.rs` does most of it.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::workspace::{build_as_tested, target_directory};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// 100 kills and 20,000 short-lived threads in a debug build, not 1,000 and 100,000 in an optimised one
    #[arg(long)]
    short: bool,

    /// Decides the settings and the delay of each kill
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

pub(crate) fn run(sh: &Shell, Args { short, seed }: Args) -> Result<()> {
    let (programs, sizes) = if short {
        (build_as_tested(sh)?, ["100", "20000"])
    } else {
        cmd!(sh, "cargo build --release --package flightline-tests --package flightline-cli --bins").run()?;
        (target_directory(sh)?.join("release"), ["1000", "100000"])
    };
    let (stress, seed) = (programs.join("stress"), seed.to_string());
    let _command = sh.push_env("FLIGHTLINE_TEST_CLI", programs.join("flightline"));
    cmd!(sh, "{stress} {seed} {sizes...}").run()?;
    if !short {
        // `cargo test` runs the first seed.
        cmd!(sh, "cargo test --package flightline-sled-tests racing").env("SLED_SEEDS", "100").run()?;
    }
    Ok(())
}
