//! Fuzzes what reads traces, maps, programs, symbols, requests and indexes.

use std::process::Command;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::oracles::{self, Tool};
use crate::toolchain::HOST;
use crate::workspace::target_directory;

/// What libFuzzer needs to see coverage. The readers hold no unsafe code for a sanitizer to watch, and without one
/// stable Rust will do.
const FLAGS: &str = "--cfg fuzzing --cfg flightline_fuzzing -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

const TARGETS: [&str; 9] =
    ["trace", "export", "parquet", "cache", "map", "sleds", "symbols", "elf", "control"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The targets to run
    #[arg(default_values = TARGETS, value_parser = TARGETS)]
    targets: Vec<String>,

    /// How long to run each
    #[arg(long, default_value_t = 60)]
    seconds: u32,
}

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    oracles::require(sh, &[Tool::new("g++", "command -v c++")])?;
    let target = target_directory(sh)?.join("fuzz");
    // Naming the host keeps the flags from build scripts.
    cmd!(sh, "cargo build --locked --manifest-path fuzz/Cargo.toml --bins --examples --target {HOST} --target-dir {target}")
        .env("RUSTFLAGS", FLAGS)
        .run()?;
    let programs = target.join(HOST).join("debug");
    cmd!(sh, "{programs}/examples/seeds").run()?;
    sh.create_dir("fuzz/artifacts")?;
    let seconds = args.seconds.to_string();
    let start = |name: &String| {
        let corpus = if ["export", "parquet", "cache"].contains(&name.as_str()) { "trace" } else { name };
        // An input that takes seconds, or one allocation far beyond its size, is a finding like a panic.
        let fuzzer =
            cmd!(sh, "{programs}/{name} fuzz/corpus/{corpus} -artifact_prefix=fuzz/artifacts/ -max_total_time={seconds}")
                .args(["-max_len=8192", "-timeout=10", "-malloc_limit_mb=64", "-verbosity=0", "-print_final_stats=1"]);
        Command::from(fuzzer).spawn()
    };
    let mut outcomes = Vec::new();
    for names in args.targets.chunks(std::thread::available_parallelism()?.get()) {
        for (name, fuzzer) in names.iter().zip(Vec::from_iter(names.iter().map(start))) {
            outcomes.push((name, fuzzer.and_then(|mut fuzzer| fuzzer.wait())));
        }
    }
    crate::all_succeed(outcomes.into_iter().map(|(name, status)| {
        ensure!(status?.success(), "`{name}` has found a fault: its input is in fuzz/artifacts");
        Ok(())
    }))
}
