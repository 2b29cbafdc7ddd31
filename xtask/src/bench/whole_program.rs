//! Real libraries with every function traced: what that costs when off, when on, and under a budget.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::figures::{Figures, Spread, most_dropped};
use super::programs::Tracer;
use crate::third_party::{CRATES, traced_copy};

/// The function that the program calls for each input, for each of [`CRATES`].
const OUTER_FUNCTIONS: [&str; 2] = ["serde_json::de::from_str", "regex_syntax::parser::parse"];

const BUDGET: &str = "2%";

/// How long a run lasts. It includes the time that the budget takes to settle.
const MILLISECONDS: &str = "500";

pub(super) struct Built {
    program: PathBuf,
    /// The `flightline` command.
    reader: PathBuf,
}

pub(super) fn build(sh: &Shell) -> Result<Built> {
    let root = sh.current_dir();
    let (package, target) = (root.join("target/whole-program"), root.join("target/peers"));
    let (source, runtime) = (root.join("benches/peers/whole_program/main.rs"), root.join("runtime"));
    let mut manifest = format!(
        "[workspace]\n[package]\nname = \"whole-program\"\nedition = \"2024\"\n\
         [[bin]]\nname = \"whole-program\"\npath = {source:?}\n\
         [dependencies]\ncore_affinity = \"0.8\"\nflightline.path = {runtime:?}\n"
    );
    for (name, version) in CRATES {
        // Outside the package, or Cargo would make it a member and build its tests' dependencies.
        let copy = traced_copy(sh, name, version, &root.join("target/traced-crates"))?;
        manifest +=
            &format!("{name} = \"={version}\"\ntraced-{name} = {{ package = {name:?}, path = {copy:?} }}\n");
    }
    let manifest_path = package.join("Cargo.toml");
    sh.write_file(&manifest_path, manifest)?;
    cmd!(sh, "cargo build --quiet --release --manifest-path {manifest_path} --target-dir {target}").run()?;
    cmd!(sh, "cargo build --quiet --release --package flightline-cli --target-dir target").run()?;
    Ok(Built {
        program: target.join("release/whole-program"),
        reader: root.join("target/release/flightline"),
    })
}

impl Built {
    pub(super) fn measure(&self, sh: &Shell, tracers: &[Tracer], rounds: u32) -> Result<()> {
        let settings: Vec<_> =
            tracers.iter().flat_map(|tracer| [(tracer.mode(), ""), (tracer.mode(), BUDGET)]).collect();
        println!("\n{:13} {:38} {:24} {:>10}", "library", "comparison", "ratio of times", "dropped");
        for ((library, _), outer) in CRATES.into_iter().zip(OUTER_FUNCTIONS) {
            // Each run is compared with one made just before it, since the machine's speed drifts.
            let compare = |label: &str, run: [&str; 3], reference: [&str; 3]| -> Result<()> {
                let (mut ratios, mut runs) = (Vec::new(), Vec::new());
                for _ in 0..rounds {
                    let reference = self.run(sh, library, outer, reference)?;
                    let run = self.run(sh, library, outer, run)?;
                    ratios.push(run.get("pass_ns")? / reference.get("pass_ns")?);
                    runs.push(run);
                }
                let ratio = format!("{:.3}", Spread::new(ratios));
                println!("{library:13} {label:38} {ratio:24} {:>10}", most_dropped(&runs));
                Ok(())
            };
            let off = ["traced", "off", ""];
            compare("off against untraced", off, ["untraced", "off", ""])?;
            for &(mode, budget) in &settings {
                let limit = if budget.is_empty() { "no" } else { budget };
                compare(&format!("{mode} with {limit} budget against off"), ["traced", mode, budget], off)?;
            }
        }
        Ok(())
    }

    fn run(
        &self,
        sh: &Shell,
        library: &str,
        outer: &str,
        [copy, mode, budget]: [&str; 3],
    ) -> Result<Figures> {
        let scratch = tempfile::tempdir()?;
        let trace = scratch.path().join("trace.xray");
        let command = sh.cmd(&self.program).args([library, copy, MILLISECONDS]);
        let command = command
            .envs([("FLIGHTLINE", mode), ("FLIGHTLINE_BUDGET", budget)])
            .env("FLIGHTLINE_OUTPUT", &trace);
        let figures = Figures::from_run(command, scratch.path())?;
        // A flight recorder keeps only the recent past, so only a stream can hold every outer call.
        if mode == "stream" && !budget.is_empty() {
            let (made, found) = (figures.get("outer_calls")?, self.count_calls(sh, &trace, outer)?);
            ensure!(
                made == found,
                "{made} calls of {outer} were made under the budget, and the trace has {found}"
            );
        }
        Ok(figures)
    }

    fn count_calls(&self, sh: &Shell, trace: &Path, function: &str) -> Result<f64> {
        let reader = &self.reader;
        let account = cmd!(sh, "{reader} account --format json {trace}").quiet().ignore_stderr().read()?;
        let account: serde_json::Value = serde_json::from_str(&account)?;
        let row = account["functions"].as_array().into_iter().flatten().find(|row| row["name"] == function);
        row.and_then(|row| row["count"].as_f64()).with_context(|| format!("{function} is not in the trace"))
    }
}
