//! Standing between the user and the recorded command without getting in the way of signals.

use std::process::{Command, ExitStatus};
use std::{fs, io};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

const PASSED_ON: [i32; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

/// The signals that this process ignores, as bits from signal 1 up.
fn ignored_signals() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let bits =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    bits.unwrap_or(0)
}

/// Runs `command` to its end, and passes on the signals that other processes send to this one.
pub(super) fn supervise(command: &mut Command) -> io::Result<ExitStatus> {
    // One that is ignored, as under `nohup`, must stay so for the command.
    let ignored = ignored_signals();
    let caught = PASSED_ON.into_iter().filter(|&signal| ignored >> (signal - 1) & 1 == 0);
    let mut signals = SignalsInfo::<WithOrigin>::new(caught.chain([SIGCHLD]))?;
    let mut child = command.spawn()?;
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
