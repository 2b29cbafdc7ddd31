//! Only Linux has sleds.

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;

pub(crate) fn run(_words: Vec<OsString>) -> Result<ExitCode> {
    anyhow::bail!(
        "`cargo flightline` needs Linux: here, use #[flightline::traced] and `flightline record -- cargo run`"
    )
}
