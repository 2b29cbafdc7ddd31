//! The code for macOS, run on Linux: with `--cfg flightline_posix`, all but `platform/unix/macos.rs` is the same.

use anyhow::Result;
use xshell::{Shell, cmd};

use super::{LeftOut, run_all_but};
use crate::oracles;
use crate::workspace::target_directory;

const RECORDING: LeftOut = &[];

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
            RECORDING,
            "the recording tests with the code for macOS",
        ),
        run_all_but(
            cargo("test").arg("--test=without_linux"),
            &[("windows::", "they are for Windows")],
            "the tests of what is different there",
        ),
    ])
}
