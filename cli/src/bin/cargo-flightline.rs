//! `cargo flightline`. The work is done by the `flightline` command, which is installed beside it.

#![forbid(unsafe_code)]

use std::env;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let flightline = env::current_exe().unwrap_or_default().with_file_name("flightline");
    let mut command = Command::new(&flightline);
    command.args(["cargo", "--"]).args(env::args_os().skip(1));
    #[cfg(unix)]
    let error = std::os::unix::process::CommandExt::exec(&mut command);
    #[cfg(windows)]
    let error = match command.status() {
        Ok(status) => return ExitCode::from(status.code().unwrap_or(1) as u8),
        Err(error) => error,
    };
    eprintln!("error: cannot run {}: {error}; install all of flightline-cli", flightline.display());
    ExitCode::FAILURE
}
