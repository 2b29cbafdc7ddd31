//! The recording tests for musl. conda-forge has no standard library for it, so that is built from its source.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use super::Target;
use crate::oracles::Tool;
use crate::toolchain::Toolchain;
use crate::workspace::target_directory;

const NO_LIBRARIES: &str = "a static program loads no library";

const TARGET: Target = Target {
    triple: "x86_64-unknown-linux-musl",
    tools: &[Tool::new("musl-tools", "command -v musl-gcc"), Tool::new("g++", "command -v g++")],
    left_out: &[
        ("library", NO_LIBRARIES),
        ("samples::libraries_that_several_threads_load", NO_LIBRARIES),
        ("processes::a_signal_saves_both_copies", NO_LIBRARIES),
        ("endings::an_event_before_main_does_not_cost", "Rust has no such message for the main thread"),
        ("machine::hardware_counters_are_read_if_the_kernel_grants_them", NO_LIBRARIES),
        ("machine::a_counter_that_has_missed", NO_LIBRARIES),
        ("memory::a_refused_mapping", NO_LIBRARIES),
    ],
};

/// Compiles the unwinder that comes with the standard library's `source`, and gives the folder that it is in.
fn build_unwinder(sh: &Shell, source: &Path) -> Result<PathBuf> {
    let (source, folder) =
        (source.join("src/llvm-project/libunwind"), target_directory(sh)?.join("musl-unwind"));
    let _in_folder = sh.push_dir(sh.create_dir(&folder)?);
    let parts = [
        "libunwind.cpp",
        "UnwindLevel1.c",
        "UnwindLevel1-gcc-ext.c",
        "UnwindRegistersRestore.S",
        "UnwindRegistersSave.S",
    ];
    let (files, include) = (parts.map(|part| source.join("src").join(part)), source.join("include"));
    let flags =
        "-c -w -O2 -fPIC -funwind-tables -fno-exceptions -fno-rtti -DNDEBUG -D_LIBUNWIND_IS_NATIVE_ONLY";
    cmd!(sh, "musl-gcc -I {include} {files...}").args(flags.split(' ')).run()?;
    cmd!(sh, "ar rcs libunwind.a").args(parts.map(|part| Path::new(part).with_extension("o"))).run()?;
    Ok(folder)
}

pub(super) fn test(sh: &Shell, rust: &Toolchain) -> Result<()> {
    TARGET.require_tools(sh)?;
    let unwinder = format!("-Lnative={}", build_unwinder(sh, &rust.source(sh)?)?.display());
    let flags = [
        "-Clinker=musl-gcc",
        "-Clink-self-contained=no",
        // musl-gcc cannot link a static program that is also position-independent.
        "-Crelocation-model=static",
        // Unlike Debian's gcc, it adds no build id by itself.
        "-Clink-arg=-Wl,--build-id",
        &unwinder,
    ];
    let cargo = rust
        .cargo(sh)
        .arg("-Zbuild-std")
        .env("RUSTC_BOOTSTRAP", "1")
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    TARGET.test(sh, cargo)
}
