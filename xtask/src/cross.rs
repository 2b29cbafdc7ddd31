//! Other processors, other systems and the oldest Rust that we support.

mod aarch64;
mod musl;

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell};

use crate::oracles::{self, Tool};
use crate::toolchain::{HOST, Toolchain};
use crate::workspace::build_as_tested;

/// Runs on x86-64 Linux, and installs its toolchains from conda-forge with micromamba.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to check [default: all]
    #[arg(value_enum)]
    checks: Vec<Check>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Check {
    /// Compile the whole API for macOS, Windows and wasm32, and run their engine on this machine
    Portable,
    /// Compile the published packages with the minimum Rust
    MinimumRust,
    /// Run the recording tests for AArch64 Linux under qemu-user, built with the minimum Rust
    Aarch64,
    /// Run them for x86-64 Linux with musl, linked statically
    Musl,
}

const MINIMUM_RUST: &str = concat!(env!("CARGO_PKG_RUST_VERSION"), ".0");

const INERT_TARGETS: [&str; 3] = ["aarch64-apple-darwin", "x86_64-pc-windows-msvc", "wasm32-unknown-unknown"];
/// A version for which conda-forge has all of [`INERT_TARGETS`].
const INERT_RUST: &str = "1.90.0";

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    let checks = crate::chosen_or_all(args.checks);
    // They take long, so one that fails does not keep the others from running.
    crate::all_succeed(checks.into_iter().map(|check| match check {
        Check::Portable => {
            let rust = Toolchain::install(sh, INERT_RUST, &INERT_TARGETS)?;
            compile_for_inert_targets(sh, &rust)?;
            run_inert_engine(sh, &rust)
        }
        Check::MinimumRust => compile_published(sh, &minimum_rust(sh)?),
        Check::Aarch64 => aarch64::test(sh, &minimum_rust(sh)?),
        Check::Musl => musl::test(sh, &minimum_rust(sh)?),
    }))
}

fn minimum_rust(sh: &Shell) -> Result<Toolchain> {
    Toolchain::install(sh, MINIMUM_RUST, &[aarch64::TARGET.triple])
}

fn compile_for_inert_targets(sh: &Shell, rust: &Toolchain) -> Result<()> {
    for features in ["", "tracing,flightline/itt", "tracing,flightline/off"] {
        rust.cargo(sh)
            .args(["check", "--locked", "--package=flightline-portable", "--package=flightline-released"])
            .args(["--features", features])
            .args(INERT_TARGETS.map(|target| format!("--target={target}")))
            .env("RUSTFLAGS", "-D warnings")
            .run()?;
    }
    println!("Compiled, not run: the whole API for {}", INERT_TARGETS.join(", "));
    Ok(())
}

/// Those platforms' engine is also the one for Miri, so `--cfg miri` lets it run here.
fn run_inert_engine(sh: &Shell, rust: &Toolchain) -> Result<()> {
    let manifest = sh.current_dir().join("tests/portable/Cargo.toml");
    let scratch = tempfile::tempdir()?;
    let _in_scratch = sh.push_dir(scratch.path());
    let control = Some("--control");
    for (mode, argument, messages) in [("", None, 0), ("1", None, 1), ("", control, 1), ("1", control, 1)] {
        let output = rust
            .cargo(sh)
            .args(["run", "--quiet", "--locked", "--target", HOST, "--manifest-path"])
            .arg(&manifest)
            .arg("--")
            .args(argument)
            .envs([("RUSTFLAGS", "--cfg miri"), ("FLIGHTLINE", mode)])
            .ignore_status()
            .output()?;
        let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        let case = format!("with FLIGHTLINE={mode:?} and {argument:?}");
        ensure!(
            output.status.success() && stdout.ends_with("recording: false\n"),
            "{case}: {stdout}{stderr}"
        );
        ensure!(
            stderr.lines().count() == messages && stderr.matches("nothing is recorded").count() == messages,
            "{case}, expected {messages} messages: {stderr}"
        );
        ensure!(sh.read_dir(".")?.is_empty(), "{case}, a file was written");
    }
    println!("Run on this machine: their engine writes nothing, and says so once if asked to record");
    Ok(())
}

fn compile_published(sh: &Shell, rust: &Toolchain) -> Result<()> {
    rust.cargo(sh)
        .args(["check", "--locked", "--package=flightline", "--package=flightline-cli"])
        .arg("--features=flightline/tracing,flightline/itt")
        .run()?;
    println!("Compiled with Rust {MINIMUM_RUST}: the published packages");
    Ok(())
}

/// A target that the recording tests are run for.
struct Target {
    triple: &'static str,
    tools: &'static [Tool],
    /// What cannot be tested there: the start of each test's name, and why.
    left_out: &'static [(&'static str, &'static str)],
}

impl Target {
    /// Runs the recording tests with `cargo`, which has been set up for the target.
    fn test(&self, sh: &Shell, cargo: Cmd<'_>) -> Result<()> {
        let flightline = build_as_tested(sh)?.join("flightline");
        cargo
            .args([
                "test",
                "--locked",
                "--target",
                self.triple,
                "--package=flightline-tests",
                "--test=recording",
            ])
            .args(["--", "--include-ignored"])
            .args(self.left_out.iter().flat_map(|(test, _)| ["--skip", test]))
            .env("FLIGHTLINE_TEST_CLI", flightline)
            .run()?;
        println!("Run with Rust {MINIMUM_RUST}: the recording tests for {}", self.triple);
        self.left_out.iter().for_each(|(test, reason)| println!("  but not {test}: {reason}"));
        Ok(())
    }

    fn require_tools(&self, sh: &Shell) -> Result<()> {
        oracles::require(sh, self.tools.iter().chain(&oracles::XRAY))
    }
}
