//! Rust toolchains from conda-forge, kept in the target directory so that the user's own stay as they are.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use crate::workspace::target_directory;

pub(crate) const HOST: &str = "x86_64-unknown-linux-gnu";

pub(crate) struct Toolchain {
    prefix: PathBuf,
    builds: PathBuf,
}

impl Toolchain {
    /// Installs Rust `version` with the standard libraries of `targets`, unless that has been done.
    pub(crate) fn install(sh: &Shell, version: &str, targets: &[&str]) -> Result<Self> {
        let target = target_directory(sh)?;
        let prefix = target.join("toolchains").join(version);
        let targets = || targets.iter().chain([&HOST]);
        if !targets().all(|target| prefix.join("lib/rustlib").join(target).exists()) {
            let libraries = targets().map(|target| format!("rust-std-{target}={version}"));
            // The dependencies are a C compiler and its sysroot, and the machine's own will do.
            let options = ["--quiet", "--yes", "--no-deps", "--override-channels", "--channel=conda-forge"];
            cmd!(sh, "micromamba create {options...} --prefix {prefix} rust={version} {libraries...}")
                .run()
                .with_context(|| format!("micromamba must be on the PATH, to install Rust {version}"))?;
        }
        Ok(Self { prefix, builds: target.join(format!("rust-{version}")) })
    }

    pub(crate) fn cargo<'a>(&self, sh: &'a Shell) -> Cmd<'a> {
        sh.cmd(self.prefix.join("bin/cargo"))
            .env_remove("CARGO")
            .env("RUSTC", self.prefix.join("bin/rustc"))
            .env("RUSTDOC", self.prefix.join("bin/rustdoc"))
            .env("CARGO_TARGET_DIR", &self.builds)
    }
}
