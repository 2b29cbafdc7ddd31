//! `cargo flightline`. The work is done by the `flightline` command, which is installed beside it.

#![forbid(unsafe_code)]

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let flightline = env::current_exe().unwrap_or_default().with_file_name("flightline");
    let error = Command::new(&flightline).args(["cargo", "--"]).args(env::args_os().skip(1)).exec();
    eprintln!("error: cannot run {}: {error}; install all of flightline-cli", flightline.display());
    ExitCode::FAILURE
}
