//! Counts how often `diff --fail-above` is wrong on this machine: on identical builds, and on one slower function.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::workspace::target_directory;

const RUNS: usize = 5;
const LIMIT: &str = "5%";
/// The function that the program's argument `slower` gives 30% more work.
const SLOWER: &str = "orders::rank";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The number of identical pairs, and of pairs with a regression
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u32).range(1..))]
    trials: u32,
}

/// The results of one way to compare.
#[derive(Default)]
struct Score {
    false_alarms: u32,
    detections: u32,
}

pub(crate) fn run(sh: &Shell, Args { trials }: Args) -> Result<()> {
    // The verdict does not depend on how fast the command is.
    cmd!(sh, "cargo build --quiet --package flightline-cli").run()?;
    cmd!(sh, "cargo build --quiet --release --package flightline-benches --bin orders").run()?;
    let target = target_directory(sh)?;
    let (flightline, program) = (target.join("debug/flightline"), target.join("release/orders"));
    let scratch = tempfile::tempdir()?;
    let _inside = sh.push_dir(scratch.path());

    let mut scores = [("five runs a side", ["a", "b"]), ("one run a side", ["a/0.xray", "b/0.xray"])]
        .map(|(label, inputs)| (label, inputs, Score::default()));
    for _ in 0..trials {
        for is_slower in [false, true] {
            record_pair(sh, &program, is_slower)?;
            for (_, inputs, score) in &mut scores {
                let blamed = blamed(sh, &flightline, *inputs)?;
                score.false_alarms += u32::from(!is_slower && !blamed.is_empty());
                score.detections += u32::from(is_slower && blamed.iter().any(|name| name == SLOWER));
            }
        }
    }
    println!("--fail-above {LIMIT}, on {trials} identical pairs and {trials} with {SLOWER} 30% slower");
    for (label, _, Score { false_alarms, detections }) in scores {
        let of_all = |count: u32| format!("{count:3} of {trials} ({:3}%)", 100 * count / trials);
        println!("{label:<16}   false alarms {}   detections {}", of_all(false_alarms), of_all(detections));
    }
    Ok(())
}

/// Records the two sides in turns, into `a` and `b`.
fn record_pair(sh: &Shell, program: &Path, is_slower: bool) -> Result<()> {
    for run in 0..RUNS {
        for (side, argument) in [("a", None), ("b", is_slower.then_some("slower"))] {
            let output = sh.create_dir(side)?.join(format!("{run}.xray"));
            let command =
                cmd!(sh, "{program} {argument...}").env("FLIGHTLINE", "1").env("FLIGHTLINE_OUTPUT", output);
            command.quiet().ignore_stderr().run()?;
        }
    }
    Ok(())
}

/// The functions for which the gate fails.
fn blamed(sh: &Shell, flightline: &Path, inputs: [&str; 2]) -> Result<Vec<String>> {
    let command = cmd!(sh, "{flightline} diff {inputs...} --fail-above {LIMIT} --format json");
    let output = command.quiet().ignore_status().output()?;
    let Some(status @ (0 | 3)) = output.status.code() else {
        bail!("diff failed: {}", String::from_utf8_lossy(&output.stderr));
    };
    let report: Value = serde_json::from_slice(&output.stdout)?;
    let functions = report["functions"].as_array().context("the report has no functions")?;
    let above = functions.iter().filter(|function| function["above_limit"] == true);
    let names: Vec<String> =
        above.filter_map(|function| function["name"].as_str()).map(str::to_owned).collect();
    ensure!(names.is_empty() == (status == 0), "diff gave status {status}, and blamed {names:?}");
    Ok(names)
}
