//! The code for macOS, run on Linux: with `--cfg flightline_posix`, all but `platform/unix/macos.rs` is the same.

use anyhow::Result;
use xshell::{Shell, cmd};

use super::{LeftOut, NEEDS_LINUX, PERSISTS, run_all_but};
use crate::oracles;
use crate::workspace::target_directory;

const COUNTERS: &str = "it needs the kernel's counters";
const RECORDING: LeftOut = &[
    ("a_child_that_is_forked_behind_libcs_back", "only Linux has `clone`, and pages that a fork wipes"),
    ("a_second_signal_ends_the_saving", "after a fault it does not there; the 5 seconds hold"),
    ("a_counter_that_has_missed", COUNTERS),
    ("counters_are_read", COUNTERS),
    ("time_off_the_cpu", COUNTERS),
    ("a_daemon_that_outlives", PERSISTS),
    ("a_killed_program", PERSISTS),
    ("a_recovered_sleep", PERSISTS),
    ("record_recovers_by_itself", PERSISTS),
    ("record_waits_for_a_program_that_dies", PERSISTS),
];

pub(super) fn test(sh: &Shell) -> Result<()> {
    oracles::install(sh)?;
    let (folder, duckdb) = (target_directory(sh)?.join("posix"), oracles::duckdb(sh)?);
    let cargo = |verb: &str| {
        cmd!(
            sh,
            "cargo {verb} --locked --package=flightline-tests --package=flightline-cli --target-dir {folder}"
        )
        .env("RUSTFLAGS", "--cfg flightline_posix")
        .env("FLIGHTLINE_TEST_CLI", folder.join("debug/flightline"))
        .env("DUCKDB", &duckdb)
    };
    cargo("build").args(["--bins", "--test=recording"]).run()?;
    crate::all_succeed([
        run_all_but(
            cargo("test").arg("--test=recording"),
            &[NEEDS_LINUX, RECORDING].concat(),
            "the recording tests with the code for macOS",
        ),
        run_all_but(
            cargo("test").arg("--test=without_linux"),
            &[("windows::", "they are for Windows")],
            "the tests of what is different there",
        ),
    ])
}
