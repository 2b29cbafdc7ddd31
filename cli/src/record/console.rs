//! Standing between the user and the recorded command on Windows, where the console tells both of a Ctrl-C.

use std::io;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::Arc;

use signal_hook::consts::{SIGBREAK, SIGINT};

/// That of a crash has 32 bits, which an `ExitCode` cannot hold. So it is given at once.
pub(crate) fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().unwrap_or(1);
    u8::try_from(code).map_or_else(|_| std::process::exit(code), ExitCode::from)
}

/// Runs `command` to its end, which a Ctrl-C is for it to decide.
pub(super) fn supervise(command: &mut Command) -> io::Result<ExitStatus> {
    for signal in [SIGINT, SIGBREAK] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    command.status()
}
