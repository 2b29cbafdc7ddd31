//! Builds the runtime as a static library, for the command to carry: `cargo install` delivers only executables.

#[path = "build/archive.rs"]
mod archive;
#[path = "build/compile.rs"]
mod compile;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

/// The only target that has a sled engine. For any other, the files are empty.
const TARGET: &str = "x86_64-unknown-linux-gnu";

fn main() -> Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").context("Cargo sets OUT_DIR")?);
    let (mut library, mut header) = Default::default();
    println!("cargo::rerun-if-changed=build.rs");
    let target = env::var("TARGET")?;
    // As in the runtime: with `--cfg flightline_posix`, Linux runs the code for macOS.
    let linux_features =
        env::var("CARGO_CFG_TARGET_OS")? == "linux" && env::var_os("CARGO_CFG_FLIGHTLINE_POSIX").is_none();
    println!("cargo::rustc-check-cfg=cfg(linux_features)");
    if linux_features {
        println!("cargo::rustc-cfg=linux_features");
    }
    if target.contains("-windows-") {
        // The main thread gets the 8 MiB of stack that it has on other systems.
        let option = if target.ends_with("-msvc") { "/STACK:" } else { "-Wl,--stack," };
        println!("cargo::rustc-link-arg-bins={option}{}", 8 << 20);
    }
    if linux_features && target == TARGET {
        library = archive::of(compile::object(&out)?)?;
        let include = Path::new(flightline_standalone::SOURCE).join("include/flightline.h");
        println!("cargo::rerun-if-changed={}", include.display());
        header = fs::read(include)?;
    }
    let mut hasher = DefaultHasher::new();
    (&library, &header).hash(&mut hasher);
    println!("cargo::rustc-env=RUNTIME_HASH={:016x}", hasher.finish());
    println!("cargo::rustc-env=RUNTIME_TARGET={TARGET}");
    fs::write(out.join("libflightline.a"), library)?;
    Ok(fs::write(out.join("flightline.h"), header)?)
}
