//! Formatting, lints and documentation, with every warning an error.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{judges, web};

/// Checks rustfmt, Clippy, rustdoc and the JavaScript.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also run Clippy on the packages outside the workspace, which builds their dependencies
    #[arg(long)]
    all: bool,
}

/// Packages that are workspaces of their own.
const OUTSIDE: [&str; 2] = ["benches/peers", "fuzz"];

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    for package in OUTSIDE {
        cmd!(sh, "cargo fmt --check --manifest-path {package}/Cargo.toml").run()?;
    }

    cmd!(sh, "cargo clippy --locked --workspace --all-targets -- -D warnings").run()?;
    for features in ["", "tracing,itt", "tracing,itt,off"] {
        cmd!(sh, "cargo clippy --package flightline --features={features} -- -D warnings").run()?;
    }
    // With the whole workspace chosen, the dependencies have the features that Clippy checked them with.
    cmd!(sh, "cargo doc --workspace --no-deps --features=flightline/tracing")
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()?;

    judges::require(sh, &judges::NODE)?;
    web::install(sh)?;
    web::lint(sh)?;

    for package in OUTSIDE.iter().filter(|_| args.all) {
        cmd!(
            sh,
            "cargo clippy --manifest-path {package}/Cargo.toml --all-targets --all-features -- -D warnings"
        )
        .env("CARGO_TARGET_DIR", "target/outside")
        .run()?;
    }
    Ok(())
}
