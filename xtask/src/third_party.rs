//! Proof on code that we did not write: a published crate's own tests, with all of it traced.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::traced_crates::{CRATES, traced_copy};
use crate::workspace::target_directory;

/// Puts `#[traced]` on all of a published crate, runs its tests with recording on, and has llvm-xray read the traces.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Crates from the registry [default: serde_json and regex-syntax]
    #[arg(value_name = "NAME@VERSION")]
    crates: Vec<String>,

    /// The llvm-xray that must read the traces
    #[arg(long, default_value = "llvm-xray-22")]
    llvm_xray: String,
}

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    let llvm_xray = &args.llvm_xray;
    cmd!(sh, "{llvm_xray} --version").quiet().read().with_context(|| format!("{llvm_xray} is needed"))?;
    let named = args.crates.iter().map(|each| each.split_once('@').context("expected NAME@VERSION"));
    let crates = if args.crates.is_empty() { CRATES.to_vec() } else { named.collect::<Result<_>>()? };

    let target = target_directory(sh)?.join("third-party");
    for (name, version) in crates {
        let scratch = tempfile::tempdir()?;
        let copy = traced_copy(sh, name, version, scratch.path())?;
        let traces = sh.create_dir(scratch.path().join("traces"))?;
        let _in_copy = sh.push_dir(copy);
        // llvm-xray needs 25 times a trace's size in memory. The limit on the disk also cuts the stream into parts.
        cmd!(sh, "cargo test --quiet --target-dir {target}")
            .envs([
                ("FLIGHTLINE", "stream"),
                ("FLIGHTLINE_ON_FULL", "wait"),
                ("FLIGHTLINE_MAX_SIZE", "128MiB"),
            ])
            .envs([("FLIGHTLINE_QUIET", "1"), ("CARGO_PROFILE_DEV_DEBUG", "0")])
            .env("FLIGHTLINE_OUTPUT", &traces)
            .run()?;
        let (files, calls) = check_traces(sh, llvm_xray, &traces, &name.replace('-', "_"))?;
        println!(
            "{name} {version}: its tests pass, and {llvm_xray} finds {calls} of its calls in {files} traces"
        );
    }
    Ok(())
}

/// Gives the number of traces, and of the calls in them whose function has `crate_name` in its name.
fn check_traces(sh: &Shell, llvm_xray: &str, directory: &Path, crate_name: &str) -> Result<(usize, u64)> {
    let mut traces = sh.read_dir(directory)?;
    traces.retain(|path| path.extension().is_some_and(|extension| extension == "xray"));
    let mut calls = 0;
    for trace in &traces {
        let map = trace.with_extension("xray.map");
        let output = cmd!(sh, "{llvm_xray} account --format csv -m {map} {trace}").quiet().output()?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(complaint.is_empty(), "{llvm_xray} on {}: {complaint}", trace.display());
        for row in String::from_utf8(output.stdout)?.lines().filter(|row| row.contains(crate_name)) {
            calls += row.split(',').nth(1).context("a row has a count")?.parse::<u64>()?;
        }
    }
    ensure!(calls > 0, "no call of {crate_name} is in the {} traces", traces.len());
    Ok((traces.len(), calls))
}
