//! What seeing inside a call costs: samples, and counts of allocations.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::figures::{Figures, Spread};
use super::turns::in_turns;
use crate::cli::report;
use crate::workspace::{build_release_cli, target_directory};

pub(crate) struct Built {
    /// `benches/src/bin/inside.rs`.
    pub(crate) program: PathBuf,
    /// The `flightline` command.
    reader: PathBuf,
}

pub(crate) fn build(sh: &Shell) -> Result<Built> {
    cmd!(sh, "cargo build --quiet --release --package flightline-benches --bin inside").run()?;
    Ok(Built { program: target_directory(sh)?.join("release/inside"), reader: build_release_cli(sh)? })
}

impl Built {
    fn command(&self, work: &str, mode: &str, trace: &Path) -> Command {
        let mut command = Command::new(&self.program);
        command.arg(work).env("FLIGHTLINE_OUTPUT", trace);
        command.envs([("FLIGHTLINE", mode), ("FLIGHTLINE_QUIET", "1"), ("FLIGHTLINE_WRITER_CPU", "1")]);
        command
    }

    pub(super) fn measure_samples(&self, sh: &Shell, rounds: u32) -> Result<()> {
        const RATES: [&str; 3] = ["off", "on", "5kHz"];
        println!("\n{:10} {:7} {:5} {:27} added ns a pass", "sampled", "mode", "rate", "times the unsampled");
        for (work, mode) in [("computing", "stream"), ("computing", "flight"), ("switching", "flight")] {
            let mut times = Vec::new();
            for _ in 0..5 * rounds {
                let scratch = tempfile::tempdir()?;
                RATES.iter().try_for_each(|rate| std::fs::create_dir(scratch.path().join(rate)))?;
                let runs = in_turns(RATES.map(|rate| {
                    let mut command = self.command(work, mode, &scratch.path().join(rate).join("t.xray"));
                    command.env("FLIGHTLINE_SAMPLE", rate);
                    command
                }))?;
                let found = report(sh, &self.reader, "hotspots", &scratch.path().join("on"))?;
                ensure!(found["samples"].as_u64() > Some(20), "too few samples were taken: {found}");
                times.push(runs.iter().map(|run| run.get("pass_ns")).collect::<Result<Vec<_>>>()?);
            }
            for (index, rate) in RATES.into_iter().enumerate().skip(1) {
                let spread = |of: fn(f64, f64) -> f64| {
                    Spread::new(times.iter().map(|it| of(it[index], it[0])).collect())
                };
                let (ratio, added) = (format!("{:.4}", spread(|a, b| a / b)), spread(|a, b| a - b).median);
                println!("{work:10} {mode:7} {rate:5} {ratio:27} {added:.0}");
            }
        }
        Ok(())
    }

    pub(super) fn measure_allocations(&self, sh: &Shell, rounds: u32) -> Result<()> {
        println!("\n{:22} {:24} {:26} added ns", "counting allocations", "", "times the floor");
        for (mode, counters) in
            [("off", ""), ("flight", ""), ("flight", "allocations"), ("stream", "allocations")]
        {
            let run = |_| {
                let scratch = tempfile::tempdir()?;
                let mut command = self.command("allocations", mode, &scratch.path().join("t.xray"));
                let output = command.env("FLIGHTLINE_COUNTERS", counters).output()?;
                ensure!(output.status.success(), "the program failed: {}", output.status);
                if !counters.is_empty() {
                    let account = report(sh, &self.reader, "account --sort=allocations", scratch.path())?;
                    ensure!(account["functions"][0]["allocations"].as_u64() > Some(0), "nothing was counted");
                }
                Figures::parse(&String::from_utf8(output.stdout)?)
            };
            let runs = (0..3 * rounds).map(run).collect::<Result<Vec<_>>>()?;
            for (figure, label) in
                [("run_ns", "one of many in a call"), ("single_ns", "the only one in a call")]
            {
                let ratios = runs.iter().map(|run| Ok(run.get(figure)? / run.get("floor_ns")?));
                let (ratio, added) =
                    (Spread::new(ratios.collect::<Result<_>>()?), Spread::of(&runs, figure)?.median);
                let setting = format!("{mode}{}", if counters.is_empty() { ", not counting" } else { "" });
                println!("{setting:22} {label:24} {:26} {added:.2}", ratio.to_string());
            }
        }
        Ok(())
    }
}
