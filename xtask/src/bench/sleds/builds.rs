//! A program's three builds: the ordinary one, that of `cargo flightline`, and the same sleds with clang's runtime.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::bench::programs::builds;
use crate::traced_crates::{CRATES, RIPGREP, plain_copy};
use crate::{clang, oracles};

const TARGET: &str = "x86_64-unknown-linux-gnu";

pub(super) struct Builds {
    pub(super) ordinary: PathBuf,
    pub(super) ours: PathBuf,
    pub(super) clangs: PathBuf,
}

impl Builds {
    /// Of `benches/peers/whole_program/sleds.rs`.
    pub(super) fn of_libraries(sh: &Shell, flightline: &Path) -> Result<Self> {
        let source = sh.current_dir().join("benches/peers/whole_program/sleds.rs");
        let mut manifest = format!(
            "[workspace]\n[package]\nname = \"sleds\"\nedition = \"2024\"\n\
             [[bin]]\nname = \"sleds\"\npath = {source:?}\n[dependencies]\ncore_affinity = \"0.8\"\n"
        );
        manifest.extend(CRATES.map(|(name, version)| format!("{name} = \"={version}\"\n")));
        let project = builds(sh)?.join("sleds");
        sh.write_file(project.join("Cargo.toml"), manifest)?;
        Self::new(sh, flightline, &project, "sleds")
    }

    pub(super) fn of_ripgrep(sh: &Shell, flightline: &Path) -> Result<Self> {
        Self::new(sh, flightline, &plain_copy(sh, RIPGREP, &builds(sh)?)?, "rg")
    }

    fn new(sh: &Shell, flightline: &Path, project: &Path, program: &str) -> Result<Self> {
        let (target, with_clangs_runtime) = (project.join("target"), clangs_flags(sh)?);
        let (_in_project, _target) = (sh.push_dir(project), sh.push_env("CARGO_TARGET_DIR", &target));
        cmd!(sh, "cargo build --quiet --release").run()?;
        let ours = sh.cmd(flightline.with_file_name("cargo-flightline")).args(["build", "--quiet"]).read()?;
        cmd!(sh, "cargo build --quiet --release --target {TARGET}")
            .envs([("RUSTC_BOOTSTRAP", "1"), ("CARGO_ENCODED_RUSTFLAGS", &with_clangs_runtime.join("\x1f"))])
            .run()?;
        let [ordinary, clangs] = ["", TARGET].map(|folder| target.join(folder).join("release").join(program));
        Ok(Self { ordinary, ours: ours.into(), clangs })
    }
}

fn clangs_flags(sh: &Shell) -> Result<Vec<String>> {
    oracles::require(sh, &oracles::CLANG)?;
    let starter = builds(sh)?.join("start-xray.o");
    clang::with_xray(sh)
        .args(["-O2", "-fPIC", "-c", "benches/peers/xray/whole_program.cpp", "-o"])
        .arg(&starter)
        .run()?;
    let mut for_linker = vec!["-Wl,--wrap=open,--whole-archive".to_owned()];
    for part in ["xray", "xray-fdr"] {
        for_linker.push(cmd!(sh, "clang-22 --print-file-name=libclang_rt.{part}-x86_64.a").read()?);
    }
    // Its constructor must run after theirs.
    for_linker.push(starter.display().to_string());
    for_linker.extend(["-Wl,--no-whole-archive,-z,nostart-stop-gc", "-lstdc++"].map(String::from));
    let for_compiler = ["-Zinstrument-xray=always", "-Zmerge-functions=disabled"].map(String::from);
    Ok(for_compiler.into_iter().chain(for_linker.iter().map(|word| format!("-Clink-arg={word}"))).collect())
}
