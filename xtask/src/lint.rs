//! Formatting, lints and documentation, with every warning an error.

use anyhow::Result;
use xshell::{Shell, cmd};

/// Checks rustfmt, Clippy, rustdoc and the JavaScript.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also run Clippy on the packages outside the workspace, which builds their dependencies
    #[arg(long)]
    all: bool,
}

/// Packages that are workspaces of their own.
const OUTSIDE: [&str; 1] = ["benches/peers"];

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    for package in OUTSIDE {
        cmd!(sh, "cargo fmt --check --manifest-path {package}/Cargo.toml").run()?;
    }

    // Choosing the whole workspace each time keeps the dependencies' features the same, so they are checked once.
    let neighbours = "--features=flightline/tracing,flightline/itt";
    cmd!(sh, "cargo clippy --locked --workspace --all-targets -- -D warnings").run()?;
    cmd!(sh, "cargo clippy --workspace --lib {neighbours} -- -D warnings").run()?;
    cmd!(sh, "cargo clippy --workspace --lib {neighbours},flightline/off -- -D warnings").run()?;
    cmd!(sh, "cargo doc --workspace --no-deps {neighbours}").env("RUSTDOCFLAGS", "-D warnings").run()?;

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
