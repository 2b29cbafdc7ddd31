//! Setting Cargo up for a build with sleds, beside the project's ordinary one.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::arguments::{Action, Request};
use super::compiler;
use super::wrapper::Build;
use crate::link::Runtime;

const TARGET: &str = env!("RUNTIME_TARGET");

/// Inside each of Cargo's directories.
const FOLDER: &str = "flightline";

#[derive(Deserialize)]
struct Directories {
    target_directory: PathBuf,
    /// Of what is built on the way. Only later versions of Cargo can keep that apart.
    build_directory: Option<PathBuf>,
}

fn cargo() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
}

fn directories(request: &Request) -> Result<Directories> {
    let mut cargo = cargo();
    cargo.args(["metadata", "--no-deps", "--format-version=1"]).args(&request.project);
    cargo.envs(request.target_directory.iter().map(|directory| ("CARGO_TARGET_DIR", directory)));
    let answer = cargo.output().context("cannot run Cargo")?;
    let problem = String::from_utf8_lossy(&answer.stderr);
    let problem: Vec<_> = problem.trim_start_matches("error: ").split_whitespace().collect();
    ensure!(answer.status.success(), "{}", problem.join(" "));
    serde_json::from_slice(&answer.stdout).context("cannot understand what `cargo metadata` says")
}

fn setting(key: &str, path: &Path) -> Result<String> {
    let path =
        path.to_str().with_context(|| format!("Cargo needs UTF-8, which {} is not", path.display()))?;
    // A string of JSON's is also one of TOML's.
    Ok(format!("--config={key}={}", serde_json::Value::from(path)))
}

/// The command for `request`, up to the user's own arguments.
pub(super) fn cargo_with_sleds(request: &Request) -> Result<Command> {
    let runtime = Runtime::unpack()?;
    let directories = directories(request)?;
    let config = cargo_config2::Config::load().context("cannot read Cargo's configuration")?;
    let configured = config.build.target.iter().flatten().map(|target| target.triple());
    let targets: Vec<&str> = if request.targets.is_empty() {
        configured.collect()
    } else {
        request.targets.iter().map(|it| &**it).collect()
    };
    if let Some(other) = targets.iter().find(|&&target| target != TARGET && target != "host-tuple") {
        bail!(
            "sleds work only on x86-64 Linux with glibc, and the target is {other}: \
             build with --target {TARGET}, or use #[flightline::traced]"
        );
    }
    let build = Build {
        sled_flags: compiler::sled_flags(config.build.rustc.as_deref().unwrap_or("rustc".as_ref()), TARGET)?,
        link_arguments: runtime.link_arguments(),
        users_wrapper: config.build.rustc_wrapper.filter(|wrapper| wrapper != OsStr::new("")),
    };

    let mut cargo = cargo();
    cargo.arg(request.action.name());
    // By a setting and not by a variable, which a program that runs Cargo would inherit.
    let wrapper = env::current_exe()?.with_file_name("cargo-flightline");
    cargo.arg(setting("build.rustc-wrapper", &wrapper)?).env_remove("RUSTC_WRAPPER");
    build.pass_to(&mut cargo)?;
    cargo.arg("--target-dir").arg(directories.target_directory.join(FOLDER));
    if let Some(apart) = directories.build_directory.filter(|it| *it != directories.target_directory) {
        cargo.arg(setting("build.build-dir", &apart.join(FOLDER))?);
    }
    // With a target named, Cargo builds apart what runs during the build.
    cargo.args(request.targets.is_empty().then(|| format!("--target={TARGET}")));
    cargo.args((!request.has_profile && request.action != Action::Bench).then_some("--release"));
    Ok(cargo)
}
