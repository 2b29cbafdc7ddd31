//! SQLite's amalgamation, built once by clang, makes the same calls under our runtime as under clang's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use xshell::{Shell, cmd};

use crate::oracles;
use crate::traced_crates::download;

/// The crate that carries the amalgamation.
const SOURCE: (&str, &str) = ("libsqlite3-sys", "0.41.0");

/// Far fewer than the workload calls, so that two empty traces cannot pass.
const FEWEST_FUNCTIONS: usize = 500;

/// Both runs have these. Clang's runtime would otherwise leave out short calls and deep ones, and ours hot ones.
const EVERY_CALL: [(&str, &str); 5] = [
    ("XRAY_OPTIONS", "patch_premain=true xray_mode=xray-basic"),
    ("XRAY_BASIC_OPTIONS", "func_duration_threshold_us=0 max_stack_depth=4096"),
    ("FLIGHTLINE_BUDGET", "none"),
    ("FLIGHTLINE_ON_FULL", "wait"),
    ("FLIGHTLINE_OUTPUT", "ours.xray"),
];

pub(super) fn run(sh: &Shell, flightline: &Path) -> Result<()> {
    oracles::require(sh, oracles::CLANG.iter().chain(&oracles::XRAY))?;
    let amalgamation = download(sh, SOURCE.0, SOURCE.1)?.join("sqlite3");
    let sources = [amalgamation.join("sqlite3.c"), sh.current_dir().join("xtask/src/proof/sqlite.c")];
    let scratch = tempfile::tempdir()?;
    let _in_scratch = sh.push_dir(scratch.path());

    let clang = || cmd!(sh, "clang-22 -O2 -fxray-instrument -fxray-instruction-threshold=1");
    clang().args(["-Wall", "-Wextra", "-Werror", "-c", "-I"]).arg(&amalgamation).arg(&sources[1]).run()?;
    clang().arg("-c").arg(&sources[0]).run()?;
    let link = |program| clang().args(["sqlite.o", "sqlite3.o", "-lm", "-o", program]);
    link("theirs").run()?;
    link("ours").args(cmd!(sh, "{flightline} link-args").read()?.split_whitespace()).run()?;

    let answers =
        |program| sh.cmd(scratch.path().join(program)).env_remove("FLIGHTLINE").envs(EVERY_CALL).read();
    ensure!(answers("ours")? == answers("theirs")?, "SQLite answers differently under our runtime");

    let is_their_log = |file: &Path| {
        file.file_name().is_some_and(|name| name.to_string_lossy().starts_with("xray-log.theirs."))
    };
    let their_log = sh.read_dir(".")?.into_iter().find(|file| is_their_log(file));
    let theirs = counts(sh, &their_log.context("clang's runtime wrote no log")?, "theirs")?;
    let ours = counts(sh, Path::new("ours.xray"), "ours.xray.map")?;
    ensure!(theirs.len() >= FEWEST_FUNCTIONS, "clang's runtime saw only {} functions", theirs.len());

    let names: BTreeSet<&String> = ours.keys().chain(theirs.keys()).collect();
    let count = |counts: &BTreeMap<String, u64>, name| counts.get(name).copied().unwrap_or(0);
    let differences: String = names
        .into_iter()
        .map(|name| (name, count(&ours, name), count(&theirs, name)))
        .filter(|(_, ours, theirs)| ours != theirs)
        .map(|(name, ours, theirs)| format!("\n  {name}: {ours} with our runtime, {theirs} with clang's"))
        .collect();
    ensure!(differences.is_empty(), "SQLite's call counts differ:{differences}");
    let calls: u64 = ours.values().sum();
    println!("SQLite: both runtimes count {calls} calls, and agree on each of {} functions", ours.len());
    Ok(())
}

/// The calls of each function, by name, as `llvm-xray` counts them.
fn counts(sh: &Shell, trace: &Path, map: &str) -> Result<BTreeMap<String, u64>> {
    let mut counts = BTreeMap::new();
    for row in cmd!(sh, "llvm-xray-22 account {trace} --instr_map={map} --format=csv").read()?.lines().skip(1)
    {
        // funcid,count,min,median,90%ile,99%ile,max,sum,"debug","function". A name in C has no comma.
        let cells: Vec<&str> = row.split(',').collect();
        let [_, count, .., name] = cells[..] else { bail!("llvm-xray printed the row {row:?}") };
        *counts.entry(name.trim_matches('"').to_owned()).or_default() += count.parse::<u64>()?;
    }
    Ok(counts)
}
