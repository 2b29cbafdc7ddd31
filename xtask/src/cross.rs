//! Other processors, other systems and the oldest Rust that we support.

use anyhow::{Result, ensure};
use xshell::Shell;

use crate::judges::{self, Tool};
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
}

const MINIMUM_RUST: &str = concat!(env!("CARGO_PKG_RUST_VERSION"), ".0");

const AARCH64: &str = "aarch64-unknown-linux-gnu";
const EMULATOR: &str = "qemu-aarch64 -L /usr/aarch64-linux-gnu";
const AARCH64_TOOLS: [Tool; 3] = [
    Tool::new("qemu-user", "command -v qemu-aarch64"),
    Tool::new("gcc-aarch64-linux-gnu", "command -v aarch64-linux-gnu-gcc"),
    Tool::new("libc6-dev-arm64-cross", "test -e /usr/aarch64-linux-gnu/lib/crt1.o"),
];

/// The tests that an emulator cannot run, and why.
const BEYOND_EMULATION: [(&str, &str); 13] = [
    ("endings::ignored_signals_stay_ignored", "an emulated program cannot exec another"),
    ("processes::a_child_process_that_inherits_the_variables", "an emulated program cannot exec another"),
    ("machine::time_off_the_cpu_is_told_apart", "the emulator has no perf_event_open"),
    (
        "machine::time_off_the_cpu_is_unknown_for_a_thread_that_was_refused",
        "the emulator has no perf_event_open",
    ),
    ("machine::hardware_counters_are_read_if_the_kernel_grants_them", "the emulator has no perf_event_open"),
    ("machine::time_off_the_cpu_keeps_to_the_disk_budget", "the emulator has no perf_event_open"),
    ("machine::a_recovered_sleep_is_not_taken_for_running", "the emulator has no perf_event_open"),
    ("settings::a_set_id_program_ignores_the_environment", "the emulator does not honour the set-id bit"),
    ("processes::forked_children", "qemu 7.2 aborts when the child of a threaded program starts a thread"),
    ("processes::no_thread_of_a_forked_child_loses_its_first_calls", "it forks in the same way"),
    ("judged::every_kind_of_record", "it forks in the same way"),
    ("processes::a_child_that_is_forked_behind_libcs_back", "qemu 7.2 ignores MADV_WIPEONFORK"),
    ("stream::off_leaves_nothing", "it counts the emulator's own thread and signal handlers"),
];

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
        Check::MinimumRust => compile_published(sh, &Toolchain::install(sh, MINIMUM_RUST, &[AARCH64])?),
        Check::Aarch64 => test_aarch64(sh, &Toolchain::install(sh, MINIMUM_RUST, &[AARCH64])?),
    }))
}

fn compile_for_inert_targets(sh: &Shell, rust: &Toolchain) -> Result<()> {
    for features in ["", "tracing,flightline/itt", "tracing,flightline/off"] {
        rust.cargo(sh)
            .args(["check", "--locked", "--package=flightline-portable", "--features", features])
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

fn test_aarch64(sh: &Shell, rust: &Toolchain) -> Result<()> {
    judges::require(sh, AARCH64_TOOLS.iter().chain(&judges::XRAY))?;
    let flightline = build_as_tested(sh)?.join("flightline");
    rust.cargo(sh)
        .args(["test", "--locked", "--target", AARCH64, "--package=flightline-tests", "--test=recording"])
        .args(["--", "--include-ignored", "--exact"])
        .args(BEYOND_EMULATION.iter().flat_map(|(test, _)| ["--skip", test]))
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc")
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", EMULATOR)
        .env("FLIGHTLINE_TEST_RUNNER", EMULATOR)
        .env("FLIGHTLINE_TEST_CLI", flightline)
        .run()?;
    println!("Run under qemu-user, with Rust {MINIMUM_RUST}: the recording tests for {AARCH64}");
    for (test, reason) in BEYOND_EMULATION {
        println!("  but not {test}: {reason}");
    }
    Ok(())
}
