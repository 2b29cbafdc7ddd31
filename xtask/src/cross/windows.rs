//! The tests for Windows. The programs and the command run under Wine; the tests and their oracles run on Linux.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use super::wine::Wine;
use super::{LeftOut, run_all_but};
use crate::oracles;
use crate::toolchain::Toolchain;

const RECORDING: LeftOut = &[];
const WAITS: LeftOut = &[];
const COMMAND: LeftOut = &[];
const EXPORTS: LeftOut = &[];
const UNIT: LeftOut = &[];

pub(super) fn test(sh: &Shell, rust: &Toolchain) -> Result<()> {
    oracles::install(sh)?;
    let wine = Wine::start(sh, rust)?;
    let packages = ["flightline-cli", "flightline-tests", "flightline-test-plugin", "flightline-wait-tests"];
    wine.cargo("build").args(packages.map(|name| format!("--package={name}"))).run()?;
    // As a game is shipped.
    let optimised = [
        "--release",
        "--package=flightline-benches",
        "--bin=cost",
        "--package=flightline-tests",
        "--bin=scenario",
    ];
    wine.cargo("build").args(optimised).env("CARGO_PROFILE_RELEASE_PANIC", "abort").run()?;

    let program = |profile: &str, name: &str| wine.built(profile).join(name).with_extension("exe");
    let stand_ins = ["counted", "early", "scenario", "waiting", "flightline"]
        .map(|name| wine.add_stand_in(name, &program("debug", name)));
    let folder = stand_ins.into_iter().collect::<Result<Vec<_>>>()?.remove(0);
    let duckdb = oracles::duckdb(sh)?;
    let run = |(tests, left_out): (&str, LeftOut)| {
        let cargo = cmd!(sh, "cargo test --locked --workspace --test={tests}")
            .envs(wine.variables())
            .env("FLIGHTLINE_TEST_PROGRAMS", &folder)
            .env("FLIGHTLINE_TEST_CLI", folder.join("flightline"))
            .env("FLIGHTLINE_TEST_EXECUTABLE", program("debug", "scenario"))
            .env("FLIGHTLINE_TEST_ABORTING", program("release", "scenario"))
            .env("DUCKDB", &duckdb);
        run_all_but(cargo, left_out, &format!("the tests `{tests}` for Windows, under Wine"))
    };
    let suites: [(_, LeftOut); 5] = [
        ("without_linux", &[("posix::", "they are for macOS")]),
        ("recording", RECORDING),
        ("waits", WAITS),
        ("cli", COMMAND),
        ("exports", EXPORTS),
    ];
    let unit = || {
        let cargo = wine.cargo("test").args([
            "--lib",
            "--package=flightline",
            "--package=flightline-format",
            "--package=flightline-analysis",
        ]);
        run_all_but(cargo, UNIT, "the unit tests for Windows, under Wine")
    };
    crate::all_succeed(suites.into_iter().map(run).chain(std::iter::once_with(unit)))?;
    measure(sh, &wine)
}

/// Prints the median of several processes.
fn measure(sh: &Shell, wine: &Wine<'_>) -> Result<()> {
    const PROCESSES: usize = 9;
    let (cost, scratch) = (wine.built("release").join("cost.exe"), tempfile::tempdir()?);
    let _in_scratch = sh.push_dir(scratch.path());
    for mode in ["flight", "stream"] {
        let run = |_| {
            cmd!(sh, "wine {cost}")
                .envs(wine.variables())
                .envs([("FLIGHTLINE", mode), ("FLIGHTLINE_OUTPUT", "t.xray"), ("FLIGHTLINE_QUIET", "1")])
                .read()
        };
        let outputs = (0..PROCESSES).map(run).collect::<Result<Vec<_>, _>>()?;
        for (index, case) in outputs[0].lines().filter_map(|line| line.split(' ').next()).enumerate() {
            let floors = |output: &String| output.lines().nth(index)?.split(' ').nth(1)?.parse::<f64>().ok();
            let mut all =
                outputs.iter().map(floors).collect::<Option<Vec<_>>>().context("a figure is missing")?;
            all.sort_by(f64::total_cmp);
            println!(
                "{mode}, {case}: {:.2} floors ({:.2} to {:.2})",
                all[PROCESSES / 2],
                all[0],
                all[PROCESSES - 1]
            );
        }
    }
    Ok(())
}
