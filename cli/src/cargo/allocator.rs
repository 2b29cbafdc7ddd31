//! Giving a program an allocator that counts, unless it has a global allocator of its own.
//!
//! Only the compiler knows whether some crate of the program has one, and it says so before it has done much else.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{Command, ExitStatus, Stdio};

use super::compiler::UNSTABLE_OPTIONS;

const SOURCE: &str = include_str!("../../allocator/lib.rs");
const CRATE: &str = "flightline_allocator";

/// Runs `compile`, which links a program for `target`, with the allocator added. `rustc` is the compiler without the
/// user's wrapper. `None` means that the program cannot have it, and that nothing was printed.
pub(super) fn compile_with(
    mut compile: Command,
    mut rustc: Command,
    target: &str,
) -> io::Result<Option<ExitStatus>> {
    let folder = tempfile::tempdir()?;
    let library = folder.path().join(format!("lib{CRATE}.rlib"));
    let mut building = (rustc.envs([UNSTABLE_OPTIONS]).stdin(Stdio::piped()).stderr(Stdio::null()))
        .args(["-", "--crate-name", CRATE, "--crate-type=rlib", "--edition=2021", "-Copt-level=3"])
        .args(["-Cforce-frame-pointers=yes", "--target", target, "-o"])
        .arg(&library)
        .spawn()?;
    let is_written =
        building.stdin.take().is_some_and(|mut source| source.write_all(SOURCE.as_bytes()).is_ok());
    if !(building.wait()?.success() && is_written) {
        return Ok(None);
    }
    let mut dependency = OsString::from(format!("--extern=force,noprelude,nounused:{CRATE}="));
    dependency.push(&library);
    let output = compile.arg("-Zunstable-options").arg(dependency).stdout(Stdio::inherit()).output()?;
    if !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(CRATE) {
        return Ok(None);
    }
    io::stderr().write_all(&output.stderr)?;
    Ok(Some(output.status))
}
