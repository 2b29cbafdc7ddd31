//! Every test, with the outside oracles, and the models under loom.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::oracles;
use crate::workspace::target_directory;

/// Installs the oracles that are missing, then runs every test, the ones that plain `cargo test` ignores included.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only the tests whose names contain this
    filter: Option<String>,
}

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    oracles::install(sh)?;
    let (filter, target) = (&args.filter, target_directory(sh)?);
    cmd!(sh, "cargo test --workspace --no-fail-fast -- --include-ignored {filter...}")
        .env("FLIGHTLINE_TEST_CLI", target.join("debug/flightline"))
        .env("DUCKDB", oracles::duckdb(sh)?)
        .run()?;

    for (cfg, tests) in [
        ("loom_ring", &["--package=flightline-ring", "--features=models", "--test=loom"][..]),
        ("loom_engine", &["--package=flightline", "--lib"]),
    ] {
        // The engine's other unit tests need real atomics.
        let skipped = (cfg == "loom_engine").then_some("--skip=::tests::");
        cmd!(sh, "cargo test --release {tests...} -- {skipped...} {filter...}")
            .env("RUSTFLAGS", format!("--cfg {cfg}"))
            // The flag would invalidate every other build in the same directory.
            .env("CARGO_TARGET_DIR", target.join(cfg))
            .run()?;
    }
    Ok(())
}
