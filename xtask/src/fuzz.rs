//! Fuzzes the readers of traces and maps.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The targets to run
    #[arg(default_values = ["trace", "export", "map"], value_parser = ["trace", "export", "map"])]
    targets: Vec<String>,

    /// How long to run each
    #[arg(long, default_value_t = 60)]
    seconds: u32,
}

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    let installed = cmd!(sh, "cargo fuzz --version").quiet().ignore_stderr().read();
    installed.context("cargo-fuzz is missing: run `cargo install --locked cargo-fuzz`")?;
    cmd!(sh, "cargo run --quiet --locked --manifest-path fuzz/Cargo.toml --example seeds").run()?;
    // An input that takes seconds, or one allocation far beyond its size, is a finding like a panic.
    let limits = format!(
        "-max_total_time={} -max_len=8192 -timeout=10 -print_funcs=0 -malloc_limit_mb=64",
        args.seconds
    );
    for target in &args.targets {
        let corpus = if target == "map" { "map" } else { "trace" };
        let limits = limits.split(' ');
        // The readers hold no unsafe code for a sanitizer to watch, and without one stable Rust will do.
        cmd!(
            sh,
            "cargo fuzz run --sanitizer none --debug-assertions {target} fuzz/corpus/{corpus} -- {limits...}"
        )
        .run()?;
    }
    Ok(())
}
