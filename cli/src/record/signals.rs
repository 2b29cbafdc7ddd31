//! Standing between the user and the recorded command without getting in the way of signals.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::{fs, io};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

const PASSED_ON: [i32; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

/// Those of `signals` that this process does not ignore. Catching one that it does, as under `nohup`, would undo that.
pub(crate) fn heeded(signals: impl IntoIterator<Item = i32>) -> impl Iterator<Item = i32> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let bits =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    signals.into_iter().filter(move |&signal| bits.unwrap_or(0) >> (signal - 1) & 1 == 0)
}

/// As a shell would give it.
pub(crate) fn exit_code(status: ExitStatus) -> ExitCode {
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

/// Runs `command` to its end, and passes on the signals that other processes send to this one.
pub(super) fn supervise(command: &mut Command) -> io::Result<ExitStatus> {
    // Only Linux says which are ignored. Elsewhere the command must inherit that before they are caught.
    let started = (!cfg!(linux_features)).then(|| command.spawn()).transpose()?;
    let mut signals = SignalsInfo::<WithOrigin>::new(heeded(PASSED_ON).chain([SIGCHLD]))?;
    let mut child = started.map_or_else(|| command.spawn(), Ok)?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // The terminal sends its signals to the command as well.
        let from_elsewhere =
            |sender: signal_hook::low_level::siginfo::Process| sender.pid as u32 != child.id();
        for origin in
            signals.wait().filter(|it| it.signal != SIGCHLD && it.process.is_some_and(from_elsewhere))
        {
            // The child has not been waited for, so the id is still its own.
            let _ = Signal::from_named_raw(origin.signal)
                .map(|signal| kill_process(Pid::from_child(&child), signal));
        }
    }
}
