//! Rust toolchains from conda-forge, kept in the target directory so that the user's own stay as they are.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::workspace::target_directory;

pub(crate) const HOST: &str = "x86_64-unknown-linux-gnu";

pub(crate) struct Toolchain {
    version: &'static str,
    prefix: PathBuf,
    pub(crate) builds: PathBuf,
}

fn micromamba(
    sh: &Shell,
    verb: &str,
    prefix: &Path,
    packages: impl IntoIterator<Item = String>,
) -> Result<()> {
    // The dependencies are a C compiler and its sysroot, and the machine's own will do.
    let options = ["--quiet", "--yes", "--no-deps", "--override-channels", "--channel=conda-forge"];
    cmd!(sh, "micromamba {verb} {options...} --prefix {prefix} {packages...}")
        .run()
        .context("micromamba must be on the PATH, to install another version of Rust")
}

impl Toolchain {
    /// Installs Rust `version` with the standard libraries of `targets`, unless that has been done.
    pub(crate) fn install(sh: &Shell, version: &'static str, targets: &[&str]) -> Result<Self> {
        let target = target_directory(sh)?;
        let prefix = target.join("toolchains").join(version);
        let targets = || targets.iter().chain([&HOST]);
        if !targets().all(|target| prefix.join("lib/rustlib").join(target).exists()) {
            let libraries = targets().map(|target| format!("rust-std-{target}={version}"));
            micromamba(sh, "create", &prefix, libraries.chain([format!("rust={version}")]))?;
        }
        Ok(Self { version, prefix, builds: target.join(format!("rust-{version}")) })
    }

    /// Installs the source of the standard library, for `-Zbuild-std`, and gives its folder.
    pub(crate) fn source(&self, sh: &Shell) -> Result<PathBuf> {
        let source = self.prefix.join("lib/rustlib/src/rust");
        if !source.exists() {
            micromamba(sh, "install", &self.prefix, [format!("rust-src={}", self.version)])?;
        }
        Ok(source)
    }

    /// Where the compiler looks for the standard library of `target`.
    pub(crate) fn libraries(&self, target: &str) -> PathBuf {
        self.prefix.join("lib/rustlib").join(target).join("lib")
    }

    pub(crate) fn rustc<'a>(&self, sh: &'a Shell) -> Cmd<'a> {
        sh.cmd(self.prefix.join("bin/rustc"))
    }

    /// Clippy for another system. Nothing is linked, so no C need be compiled for it, which would take that system's SDK.
    pub(crate) fn clippy<'a>(&self, sh: &'a Shell, targets: &[&str]) -> Cmd<'a> {
        let tools =
            [("CC", "true"), ("AR", concat!(env!("CARGO_MANIFEST_DIR"), "/src/cross/empty-archive.sh"))];
        let without_c =
            |target: &&str| tools.map(|(name, tool)| (format!("{name}_{}", target.replace('-', "_")), tool));
        sh.cmd(self.prefix.join("bin/cargo-clippy"))
            .args(["clippy", "--locked", "--keep-going"])
            .args(targets.iter().map(|target| format!("--target={target}")))
            .envs(targets.iter().flat_map(without_c))
            .env("CRATE_CC_NO_DEFAULTS", "1")
            .env("CARGO", self.prefix.join("bin/cargo"))
            .env("RUSTC", self.prefix.join("bin/rustc"))
            .env("CARGO_TARGET_DIR", &self.builds)
    }

    pub(crate) fn cargo<'a>(&self, sh: &'a Shell) -> Cmd<'a> {
        sh.cmd(self.prefix.join("bin/cargo"))
            .env_remove("CARGO")
            .env("RUSTC", self.prefix.join("bin/rustc"))
            .env("RUSTDOC", self.prefix.join("bin/rustdoc"))
            .env("CARGO_TARGET_DIR", &self.builds)
    }
}
