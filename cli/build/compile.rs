//! Compiles `flightline-standalone`, and all that it needs of `std`, into one object file with a Cargo of its own.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::TARGET;

const FLAGS: [&str; 5] = [
    "--cfg=flightline_sleds",
    "--cfg=flightline_standalone",
    "-Cforce-frame-pointers=yes",
    "-Crelocation-model=pic",
    "--cap-lints=allow",
];

/// Variables that begin so say how the command is built. The runtime goes into other programs.
const OUTER_SETTINGS: [&str; 10] = [
    "CARGO_BUILD_",
    "CARGO_CFG_",
    "CARGO_FEATURE_",
    "CARGO_INCREMENTAL",
    "CARGO_PROFILE_",
    "CARGO_TARGET_DIR",
    "CLIPPY_",
    "RUSTC_BOOTSTRAP",
    "RUSTC_WORKSPACE_WRAPPER",
    "RUSTFLAGS",
];

fn manifest() -> String {
    let source = serde_json::Value::from(flightline_standalone::SOURCE);
    format!(
        r#"[workspace]

[package]
name = "flightline-archive"
edition = "2024"

[lib]
path = "lib.rs"
crate-type = ["staticlib"]

[dependencies]
flightline-standalone = {{ path = {source} }}

[profile.carried]
inherits = "release"
opt-level = 3
lto = "fat"
codegen-units = 1
panic = "abort"
debug = false
debug-assertions = false
overflow-checks = false
incremental = false
"#
    )
}

pub(crate) fn object(out: &Path) -> Result<Vec<u8>> {
    // Beside the folders of this script's runs, so that `check`, `clippy` and `build` share the work.
    let project =
        out.ancestors().nth(2).context("OUT_DIR is in the build folder")?.join("flightline-archive");
    fs::create_dir_all(&project)?;
    write_if_changed(&project.join("Cargo.toml"), &manifest())?;
    write_if_changed(&project.join("lib.rs"), "use flightline_standalone as _;\n")?;
    choose_versions(&project)?;

    let (target, object) = (project.join("target"), project.join("runtime.o"));
    let status = cargo(&project, "rustc")?
        .args(["--profile=carried", "--target-dir"])
        .arg(&target)
        .args(["--", &format!("--emit=obj={}", object.display())])
        .status()?;
    ensure!(status.success(), "the runtime for programs with sleds does not compile");

    // The outer Cargo does not know the files that only these flags bring in.
    let rule = fs::read_to_string(target.join(TARGET).join("carried/libflightline_archive.d"))?;
    let sources = rule.split_once(": ").unwrap_or_default().1.replace("\\ ", "\0");
    for source in sources.split_whitespace().map(|source| PathBuf::from(source.replace('\0', " "))) {
        if !source.starts_with(&project) {
            println!("cargo::rerun-if-changed={}", source.display());
        }
    }
    Ok(fs::read(object)?)
}

/// The outer Cargo has downloaded every crate: in the versions of our lock file, or else in newer ones, as
/// `cargo install` does. Without a lock file, an offline Cargo takes what has been downloaded.
fn choose_versions(project: &Path) -> Result<()> {
    let lock = project.join("Cargo.lock");
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    if let Some(ours) =
        package.ancestors().take(2).map(|folder| folder.join("Cargo.lock")).find(|it| it.is_file())
    {
        fs::write(&lock, fs::read(ours)?)?;
        if !cargo(project, "fetch")?.stderr(Stdio::null()).status()?.success() {
            fs::remove_file(lock)?;
        }
    }
    Ok(())
}

/// It runs in this package's folder, where it finds the user's registries and patches.
fn cargo(project: &Path, subcommand: &str) -> Result<Command> {
    let mut cargo = Command::new(env::var_os("CARGO").context("Cargo sets CARGO")?);
    cargo
        .args([subcommand, "--offline", "--target", TARGET, "--manifest-path"])
        .arg(project.join("Cargo.toml"));
    for (name, _) in env::vars_os() {
        if OUTER_SETTINGS.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
            cargo.env_remove(name);
        }
    }
    // An empty wrapper also overrides one in a configuration file.
    cargo.envs([
        ("RUSTC_WRAPPER", ""),
        ("RUSTC_WORKSPACE_WRAPPER", ""),
        ("CARGO_ENCODED_RUSTFLAGS", &FLAGS.join("\x1f")),
    ]);
    // A build folder that is shared with the outer Cargo would be locked by it.
    cargo.env("CARGO_BUILD_BUILD_DIR", project.join("target")).stdout(std::io::stderr());
    Ok(cargo)
}

fn write_if_changed(path: &Path, text: &str) -> Result<()> {
    if fs::read_to_string(path).ok().as_deref() != Some(text) {
        fs::write(path, text)?;
    }
    Ok(())
}
