//! What Cargo knows of the workspace, and the builds that several tasks need.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::{Shell, cmd};

/// The packages of the workspace with this manifest, without their dependencies' own.
pub(crate) fn packages(sh: &Shell, manifest: &str) -> Result<Vec<Value>> {
    Ok(serde_json::from_value(metadata(sh, manifest)?["packages"].take())?)
}

/// Where Cargo builds the workspace, which the user's configuration may have moved.
pub(crate) fn target_directory(sh: &Shell) -> Result<PathBuf> {
    let metadata = metadata(sh, "Cargo.toml")?;
    Ok(metadata["target_directory"].as_str().context("cargo metadata names the target directory")?.into())
}

fn metadata(sh: &Shell, manifest: &str) -> Result<Value> {
    let json = cmd!(sh, "cargo metadata --no-deps --format-version 1 --manifest-path {manifest}").read()?;
    Ok(serde_json::from_str(&json)?)
}

/// Builds the optimised `flightline` command, and gives its path.
pub(crate) fn build_release_cli(sh: &Shell) -> Result<PathBuf> {
    cmd!(sh, "cargo build --quiet --release --package flightline-cli").run()?;
    Ok(target_directory(sh)?.join("release/flightline"))
}

/// Builds the programs that the tests run, and gives their folder. Chosen in any other way, their dependencies would get
/// other features than `cargo test` gives them, and be built a second time.
pub(crate) fn build_as_tested(sh: &Shell) -> Result<PathBuf> {
    cmd!(sh, "cargo build --workspace --tests").run()?;
    Ok(target_directory(sh)?.join("debug"))
}

/// Every file at or below `path`, but for what was built or installed there.
pub(crate) fn files_under(sh: &Shell, path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut entries = sh.read_dir(path)?;
    entries.retain(|entry| !entry.ends_with("node_modules") && !entry.join("CACHEDIR.TAG").exists());
    Ok(entries.iter().map(|entry| files_under(sh, entry)).collect::<Result<Vec<_>>>()?.concat())
}
