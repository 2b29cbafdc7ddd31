//! A published crate passes its own tests under `cargo flightline test`.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::cli::{call_counts, dropped_calls};
use crate::oracles;
use crate::traced_crates::plain_copy;
use crate::workspace::target_directory;

/// llvm-xray needs 25 times a trace's size in memory, and is slow.
const MOST_FOR_LLVM_XRAY: u64 = 32 << 20;

/// `dependency` is a crate that the tests must be seen to call.
pub(super) fn run(
    sh: &Shell,
    flightline: &Path,
    published: (&str, &str),
    features: &str,
    dependency: &str,
) -> Result<()> {
    oracles::require(sh, &oracles::XRAY)?;
    let (name, version) = published;
    let _in_copy = sh.push_dir(plain_copy(sh, published, &target_directory(sh)?.join("proof"))?);
    let cargo_flightline = flightline.with_file_name("cargo-flightline");
    for (budget, label) in [("none", "no budget"), ("", "the default budget")] {
        let scratch = tempfile::tempdir()?;
        let traces = scratch.path();
        let report = cmd!(sh, "{cargo_flightline} test --quiet --tests --features={features} -o {traces}")
            .env("FLIGHTLINE_BUDGET", budget)
            .read()?;
        let results = report.lines().filter_map(|line| line.strip_prefix("test result: ok. "));
        let passed: u64 = results.filter_map(|result| result.split(' ').next()?.parse::<u64>().ok()).sum();
        ensure!(passed > 0, "{name} ran no test");

        let counts = call_counts(sh, flightline, traces)?;
        let prefix = format!("{dependency}::");
        ensure!(
            counts.keys().any(|function| function.contains(&prefix)),
            "no call of {dependency} was recorded"
        );
        let dropped = dropped_calls(sh, flightline, traces)?;
        ensure!(budget == "none" || dropped == 0, "{dropped} calls were dropped under the default budget");
        let (files, bytes) = read_with_llvm_xray(sh, traces)?;
        println!(
            "{name} {version}, with {label}: {passed} tests pass; {} calls of {} functions, {dropped} dropped, \
             in {files} traces of {} MiB",
            counts.values().sum::<u64>(),
            counts.len(),
            bytes >> 20
        );
    }
    Ok(())
}

/// Has it read all but the large traces in `folder`, and gives the number and the size of all.
fn read_with_llvm_xray(sh: &Shell, folder: &Path) -> Result<(usize, u64)> {
    let mut traces = sh.read_dir(folder)?;
    traces.retain(|path| path.extension().is_some_and(|extension| extension == "xray"));
    let (mut bytes, mut read) = (0, 0);
    for trace in &traces {
        let (size, map) = (trace.metadata()?.len(), trace.with_extension("xray.map"));
        bytes += size;
        if size <= MOST_FOR_LLVM_XRAY {
            let complaint =
                cmd!(sh, "llvm-xray-22 account -m {map} {trace}").quiet().ignore_stdout().read_stderr()?;
            ensure!(complaint.is_empty(), "llvm-xray on {}: {complaint}", trace.display());
            read += 1;
        }
    }
    ensure!(read > 0, "no trace is small enough for llvm-xray");
    Ok((traces.len(), bytes))
}
