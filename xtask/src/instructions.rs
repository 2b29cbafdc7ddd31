//! Guards the hot path with a count of its instructions, which unlike a time is the same on every run.

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::workspace::target_directory;

const CALLS: u64 = 400_000;

/// The leaf, the mode, and the most instructions that it may add to a plain call on x86-64. The limits leave a few
/// for the compiler's whims, and include each call's share of the changes of chunk.
const LIMITS: [(&str, &str, f64); 7] = [
    ("traced", "off", 10.0),
    ("traced", "flight", 112.0),
    ("traced", "stream", 112.0),
    ("marked", "off", 9.0),
    ("marked", "flight", 90.0),
    ("with_arguments", "flight", 565.0),
    ("polled", "flight", 276.0),
];

pub(crate) fn run(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo build --release --package flightline-benches --bin calls").run()?;
    let program = target_directory(sh)?.join("release/calls");
    let scratch = tempfile::tempdir()?;
    let counts = scratch.path().join("counts");
    let per_call = |leaf: &str, mode: &str, count: u64| -> Result<f64> {
        let calls = count.to_string();
        cmd!(sh, "valgrind --quiet --tool=callgrind --toggle-collect=counted_calls --callgrind-out-file={counts} {program} {leaf} {calls}")
            .envs([("FLIGHTLINE", mode), ("FLIGHTLINE_CLOCK", "tsc"), ("FLIGHTLINE_QUIET", "1")])
            .env("FLIGHTLINE_COUNTERS", if leaf == "counting" { "allocations" } else { "" })
            .env("FLIGHTLINE_OUTPUT", scratch.path())
            .quiet()
            .run()
            .context("this task needs valgrind, which `cargo xtask test` installs")?;
        let report = sh.read_file(&counts)?;
        let total = report
            .lines()
            .find_map(|line| line.strip_prefix("summary: "))
            .context("callgrind gave no total")?;
        Ok(total.trim().parse::<f64>()? / count as f64)
    };
    let plain = per_call("plain", "off", CALLS)?;
    for (leaf, mode, limit) in LIMITS {
        let added = per_call(leaf, mode, CALLS)? - plain;
        println!("{leaf}, {mode}: {added:.1} instructions added (limit {limit})");
        ensure!(added <= limit, "the hot path has grown");
        // Else the program did not record, and the count says nothing.
        ensure!(added >= if mode == "off" { 1.0 } else { 25.0 }, "too few instructions were counted");
    }
    let allocating = per_call("allocating", "off", CALLS)?;
    for (mode, least, limit) in [("off", 1.0, 14.0), ("flight", 25.0, 112.0)] {
        let added = per_call("counting", mode, CALLS)? - allocating;
        println!("an allocation and its release, {mode}: {added:.1} instructions added (limit {limit})");
        ensure!((least..=limit).contains(&added), "counting has grown, or did not happen");
    }
    let (few, many) = (per_call("registering", "off", CALLS / 40)?, per_call("registering", "off", CALLS)?);
    println!("a new name: {few:.0} instructions among {}, and {many:.0} among {CALLS}", CALLS / 40);
    ensure!(many <= 1.2 * few, "the time to register names grows faster than their number");
    Ok(())
}
