//! Asking the compiler how it is made to leave sleds. The option is unstable, and may be renamed or dropped.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use flightline_symbols::sleds;

/// The second is that of Rust's RFC 3917.
const SPELLINGS: [&[&str]; 2] =
    [&["-Zinstrument-xray=always"], &["-Zinstrument-function=xray", "-Zinstrument-xray-opts=always"]];

/// Lets a stable compiler take `-Z`.
pub(super) const UNSTABLE_OPTIONS: (&str, &str) = ("RUSTC_BOOTSTRAP", "1");

/// The flags with which `rustc` has just given a function its sleds.
pub(super) fn sled_flags(rustc: &Path, target: &str) -> Result<Vec<String>> {
    let folder = tempfile::tempdir().context("cannot make a temporary directory")?;
    let source = folder.path().join("sleds.rs");
    std::fs::write(&source, "pub fn traced() {}")?;
    let mut first_answer = None;
    for flags in SPELLINGS {
        let answer = (Command::new(rustc).envs([UNSTABLE_OPTIONS]).args(flags))
            .args(["--crate-type=lib", "--emit=asm=-", "--target", target, "--out-dir"])
            .args([folder.path(), &source])
            .output()
            .with_context(|| format!("cannot run {}", rustc.display()))?;
        if String::from_utf8_lossy(&answer.stdout).contains(sleds::SECTION) {
            return Ok(flags.iter().map(|&flag| flag.to_owned()).collect());
        }
        first_answer.get_or_insert(answer.stderr);
    }
    let answer = String::from_utf8_lossy(first_answer.as_deref().unwrap_or_default());
    bail!(
        "this compiler cannot leave sleds with {} ({}): try another toolchain, or use #[flightline::traced]",
        SPELLINGS[0][0],
        answer.lines().next().map_or("it ignores the option", |line| line.trim_start_matches("error: "))
    )
}
