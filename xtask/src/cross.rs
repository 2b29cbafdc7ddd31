//! Other processors, other systems and the oldest Rust that we support.

mod aarch64;
mod musl;
mod posix;
mod windows;
mod wine;

use anyhow::{Context, Result, ensure};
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
    /// Run Clippy for macOS and for Windows with MSVC, and run the engine of other platforms on this machine
    Portable,
    /// Compile the published packages with the minimum Rust
    MinimumRust,
    /// Run the recording tests for AArch64 Linux under qemu-user, built with the minimum Rust
    Aarch64,
    /// Run them for x86-64 Linux with musl, linked statically
    Musl,
    /// Run them with the code for macOS, which Linux can run too
    Posix,
    /// Run them and the command's tests for Windows under Wine, and measure a call there
    Windows,
}

const MINIMUM_RUST: &str = concat!(env!("CARGO_PKG_RUST_VERSION"), ".0");

const OTHER_SYSTEMS: [&str; 3] = ["aarch64-apple-darwin", "x86_64-apple-darwin", "x86_64-pc-windows-msvc"];
const INERT_TARGET: &str = "wasm32-unknown-unknown";
/// A version for which conda-forge has all of those.
const RUST_FOR_OTHERS: &str = "1.90.0";

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    let checks = crate::chosen_or_all(args.checks);
    // They take long, so one that fails does not keep the others from running.
    crate::all_succeed(checks.into_iter().map(|check| match check {
        Check::Portable => {
            let rust = rust_for_others(sh)?;
            compile_for_others(sh, &rust)?;
            run_inert_engine(sh, &rust)
        }
        Check::MinimumRust => compile_published(sh, &minimum_rust(sh)?),
        Check::Aarch64 => aarch64::test(sh, &minimum_rust(sh)?),
        Check::Musl => musl::test(sh, &minimum_rust(sh)?),
        Check::Posix => posix::test(sh),
        Check::Windows => windows::test(sh, &rust_for_others(sh)?),
    }))
}

fn minimum_rust(sh: &Shell) -> Result<Toolchain> {
    Toolchain::install(sh, MINIMUM_RUST, &[aarch64::TARGET.triple])
}

fn rust_for_others(sh: &Shell) -> Result<Toolchain> {
    Toolchain::install(sh, RUST_FOR_OTHERS, &[&OTHER_SYSTEMS[..], &[INERT_TARGET]].concat())
}

fn compile_for_others(sh: &Shell, rust: &Toolchain) -> Result<()> {
    let deny = ["--", "-D", "warnings"];
    // One at a time, or Cargo would give each system's dependencies the features that another needs.
    for system in OTHER_SYSTEMS {
        rust.clippy(sh, &[system]).arg("--package=flightline-cli").args(deny).run()?;
    }
    for features in ["", "tracing,flightline/itt", "tracing,flightline/off"] {
        rust.clippy(sh, &[&OTHER_SYSTEMS[..], &[INERT_TARGET]].concat())
            .args(["--package=flightline-portable", "--package=flightline-released", "--features", features])
            .args(deny)
            .run()?;
    }
    println!(
        "Compiled, not run: the runtime and the command for {}, and the API for {INERT_TARGET}",
        OTHER_SYSTEMS.join(", ")
    );
    Ok(())
}

/// The engine of platforms that do not record is also the one for Miri, so `--cfg miri` lets it run here.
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
    println!(
        "Run on this machine: the engine of other platforms writes nothing, and says so once if asked to record"
    );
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

/// What cannot be tested somewhere: a part of each test's name, and why.
type LeftOut = &'static [(&'static str, &'static str)];

const PERSISTS: &str = "it needs persisted rings";
const READS_PROC: &str = "it looks at the process through /proc";

/// The recording tests of what only Linux has.
const NEEDS_LINUX: LeftOut = &[
    ("confined::", "seccomp is Linux's"),
    ("control::", "it needs control"),
    ("control_socket::", "it needs control"),
    ("live::", "it needs control"),
    ("descriptors::", "only on Linux has the writer descriptors of its own"),
    ("samples::", "it needs samples"),
    ("every_table_has_its_rows", "it needs samples"),
    ("the_manuals_queries_agree", "it needs a build id"),
    ("a_library_is_loaded_and_unloaded", "a library that records stays loaded; `without_linux` has that"),
    ("a_bad_setting_gets_one_message", "the value of a setting that the system lacks is not checked"),
    ("off_leaves_nothing", READS_PROC),
    ("the_writer_is_pinned", READS_PROC),
    ("an_output_that_cannot_be_opened", PERSISTS),
    ("command::recover_", PERSISTS),
    ("cut_files_and_recoveries", PERSISTS),
    ("persisted", PERSISTS),
    ("the_allocations_just_before_the_end", PERSISTS),
    ("values_from_an_env_file", PERSISTS),
];

/// Runs the tests that `cargo` has been given, the ignored ones too.
fn run_all_but(cargo: Cmd<'_>, left_out: &[(&str, &str)], what: &str) -> Result<()> {
    let skipped = left_out.iter().flat_map(|(test, _)| ["--skip", test]);
    cargo
        .args(["--no-fail-fast", "--", "--include-ignored"])
        .args(skipped)
        .quiet()
        .run()
        .with_context(|| format!("{what} have failed"))?;
    println!("Run: {what}");
    left_out.iter().for_each(|(test, reason)| println!("  but not {test}: {reason}"));
    Ok(())
}

/// A target that the recording tests are run for.
struct Target {
    triple: &'static str,
    tools: &'static [Tool],
    left_out: LeftOut,
}

impl Target {
    /// Runs the recording tests with `cargo`, which has been set up for the target.
    fn test(&self, sh: &Shell, cargo: Cmd<'_>) -> Result<()> {
        let flightline = build_as_tested(sh)?.join("flightline");
        let tests =
            ["test", "--locked", "--target", self.triple, "--package=flightline-tests", "--test=recording"];
        let what = format!("the recording tests for {} with Rust {MINIMUM_RUST}", self.triple);
        run_all_but(
            cargo.args(tests).env("FLIGHTLINE_TEST_CLI", flightline).env("DUCKDB", oracles::duckdb(sh)?),
            self.left_out,
            &what,
        )
    }

    fn require_tools(&self, sh: &Shell) -> Result<()> {
        oracles::require(sh, self.tools.iter().chain(&oracles::XRAY))
    }
}
