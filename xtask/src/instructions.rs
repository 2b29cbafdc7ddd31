//! Guards the hot paths with counts of their instructions, which unlike times are the same on every run.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::workspace::{build_as_tested, target_directory};
use crate::{clang, oracles};

const CALLS: u64 = 400_000;

/// The leaf, the mode, and the most instructions that it may add to a plain call on x86-64. The limits leave a few
/// for the compiler's whims, and include each call's share of the changes of chunk.
const LIMITS: [(&str, &str, f64); 9] = [
    ("traced", "off", 10.0),
    ("traced", "flight", 90.0),
    ("traced", "stream", 90.0),
    ("marked", "off", 9.0),
    ("marked", "flight", 90.0),
    ("with_arguments", "flight", 270.0),
    ("polled", "flight", 268.0),
    ("framed", "flight", 380.0),
    ("counted", "flight", 182.0),
];

/// What recording adds to the same call while it is off.
const WITH_SLEDS: f64 = 116.0;
const IN_A_LIBRARY: f64 = 141.0;

struct Counter<'a> {
    sh: &'a Shell,
    scratch: &'a Path,
}

impl Counter<'_> {
    /// The instructions for each of the `count` calls that `program` makes, given these `words`.
    fn per_call(&self, program: &Path, words: &[&str], mode: &str, count: u64) -> Result<f64> {
        let (sh, counts) = (self.sh, self.scratch.join("counts"));
        cmd!(sh, "valgrind --quiet --tool=callgrind --toggle-collect=counted_calls --callgrind-out-file={counts} {program} {words...}")
            .envs([("FLIGHTLINE", mode), ("FLIGHTLINE_CLOCK", "tsc"), ("FLIGHTLINE_QUIET", "1")])
            .envs([("FLIGHTLINE_BUDGET", "none"), ("FLIGHTLINE_SAMPLE", "off")])
            .env("FLIGHTLINE_COUNTERS", if words[0] == "counting" { "allocations" } else { "" })
            .env("FLIGHTLINE_OUTPUT", self.scratch)
            .quiet()
            .run()
            .context("this task needs valgrind, which `cargo xtask test` installs")?;
        let report = sh.read_file(&counts)?;
        let total = report.lines().find_map(|line| line.strip_prefix("summary: "));
        Ok(total.context("callgrind gave no total")?.trim().parse::<f64>()? / count as f64)
    }
}

fn check(what: &str, mode: &str, added: f64, limit: f64) -> Result<()> {
    println!("{what}, {mode}: {added:.1} instructions added (limit {limit})");
    ensure!(added <= limit, "{what}, {mode}: the hot path has grown");
    // Else the program did not record, and the count says nothing.
    ensure!(
        added >= if mode == "off" { 1.0 } else { 25.0 },
        "{what}, {mode}: too few instructions were counted"
    );
    Ok(())
}

pub(crate) fn run(sh: &Shell) -> Result<()> {
    cmd!(sh, "cargo build --release --package=flightline-benches --bin=calls --package=flightline-test-plugin --lib").run()?;
    let (built, scratch) = (target_directory(sh)?.join("release"), tempfile::tempdir()?);
    let counter = Counter { sh, scratch: scratch.path() };
    crate::all_succeed([
        count_leaves(&counter, &built.join("calls")),
        count_sleds_and_library(&counter, &built),
    ])
}

fn count_leaves(counter: &Counter<'_>, program: &Path) -> Result<()> {
    let per_call =
        |leaf, mode, count: u64| counter.per_call(program, &[leaf, &count.to_string()], mode, count);
    let plain = per_call("plain", "off", CALLS)?;
    crate::all_succeed(
        LIMITS.map(|(leaf, mode, limit)| check(leaf, mode, per_call(leaf, mode, CALLS)? - plain, limit)),
    )?;
    let allocating = per_call("allocating", "off", CALLS)?;
    for (mode, limit) in [("off", 14.0), ("flight", 112.0)] {
        check("an allocation and its release", mode, per_call("counting", mode, CALLS)? - allocating, limit)?;
    }
    let (few, many) = (per_call("registering", "off", CALLS / 40)?, per_call("registering", "off", CALLS)?);
    println!("a new name: {few:.0} instructions among {}, and {many:.0} among {CALLS}", CALLS / 40);
    ensure!(many <= 1.2 * few, "the time to register names grows faster than their number");
    Ok(())
}

fn count_sleds_and_library(counter: &Counter<'_>, built: &Path) -> Result<()> {
    let (sh, calls) = (counter.sh, CALLS.to_string());
    oracles::require(sh, &oracles::CLANG)?;
    let (flightline, library) =
        (build_as_tested(sh)?.join("flightline"), built.join("libflightline_test_plugin.so"));
    let [with_sleds, host] = ["with-sleds", "host"].map(|name| counter.scratch.join(name));
    let compile = |program| clang::with_xray(sh).args(["-O2", "benches/xray/leaf.cpp", "-o"]).arg(program);
    compile(&with_sleds).args(cmd!(sh, "{flightline} link-args").read()?.split_whitespace()).run()?;
    compile(&host).arg("-fno-xray-instrument").run()?;
    let cases = [
        ("a leaf with sleds", with_sleds.as_path(), vec![&*calls], WITH_SLEDS),
        (
            "a leaf in a loaded library",
            &host,
            vec![&calls, library.to_str().context("a path is not UTF-8")?],
            IN_A_LIBRARY,
        ),
    ];
    crate::all_succeed(cases.map(|(what, program, words, limit)| {
        let [on, off] = ["flight", "off"].map(|mode| counter.per_call(program, &words, mode, CALLS));
        check(what, "flight", on? - off?, limit)
    }))
}
