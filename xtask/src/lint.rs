//! Formatting, lints and documentation, with every warning an error.

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{judges, target_directory, web};

/// Runs every check, and fails at the end if any did.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Also run Clippy on the packages outside the workspace, which builds their dependencies
    #[arg(long)]
    all: bool,
}

/// The packages that are workspaces of their own.
const OUTSIDE: [&str; 2] = ["--manifest-path=benches/peers/Cargo.toml", "--manifest-path=fuzz/Cargo.toml"];

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    judges::require(sh, &judges::NODE)?;
    web::install(sh)?;

    let mut checks = vec![cmd!(sh, "cargo fmt --check --all")];
    checks.extend(OUTSIDE.map(|package| cmd!(sh, "cargo fmt --check {package}")));
    checks.push(cmd!(sh, "cargo clippy --locked --keep-going --workspace --all-targets -- -D warnings"));
    for features in ["", "tracing,itt", "tracing,itt,off"] {
        checks.push(cmd!(sh, "cargo clippy --package=flightline --features={features} -- -D warnings"));
    }
    // With the whole workspace chosen, the dependencies have the features that Clippy checked them with.
    let doc = cmd!(sh, "cargo doc --keep-going --workspace --no-deps --features=flightline/tracing");
    checks.push(doc.env("RUSTDOCFLAGS", "-D warnings"));
    if args.all {
        let builds = target_directory(sh)?.join("outside");
        checks.extend(OUTSIDE.map(|package| {
            cmd!(sh, "cargo clippy {package} --all-targets --all-features -- -D warnings")
                .env("CARGO_TARGET_DIR", &builds)
        }));
    }

    let results = checks.iter().map(|check| Ok(check.run()?)).chain([web::lint(sh)]);
    let failures: Vec<String> = results.filter_map(Result::err).map(|error| format!("\n  {error}")).collect();
    ensure!(failures.is_empty(), "these checks failed:{}", failures.concat());
    Ok(())
}
