//! `flightline record`: runs a program with recording on, and has its trace however it ends.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use flightline_format::{Header, glob_matches, path};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use crate::recover::{Recording, first_free};
use crate::terminal::warn;

const EXAMPLES: &str = "Examples:
  flightline record -- ./app --level 3
  flightline record -o app.xray -- cargo run --release
  FLIGHTLINE=flight FLIGHTLINE_TRIGGER='frame>20ms' flightline record -- ./game

The other FLIGHTLINE_* variables apply as usual. The report goes to stderr. The exit status is the command's, or
128 plus the signal that ended it.";

const PASSED_ON: [i32; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The trace to write, as in FLIGHTLINE_OUTPUT [default: %e.%p.xray]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.to_string_lossy().trim().is_empty())
}

pub(crate) fn run(Args { output, command: words }: Args) -> Result<ExitCode> {
    let mut output =
        output.or(variable("FLIGHTLINE_OUTPUT").map(PathBuf::from)).unwrap_or(path::DEFAULT.into());
    if output.is_dir() {
        output.push(path::DEFAULT);
    }
    // In memory if possible: a ring on a disk stalls its thread whenever the kernel writes it back.
    let new_in = |parent| tempfile::Builder::new().prefix("flightline-record-").tempdir_in(parent);
    let persist = variable("FLIGHTLINE_PERSIST").map(PathBuf::from);
    let parent = persist.clone().unwrap_or("/dev/shm".into());
    let _ = persist.as_ref().map(fs::create_dir_all);
    let rings = new_in(parent)
        .or_else(|error| if persist.is_some() { Err(error) } else { new_in(std::env::temp_dir()) });
    let rings = rings.context("cannot make a directory for the rings (FLIGHTLINE_PERSIST names where)")?;

    let is_flight = variable("FLIGHTLINE")
        .is_some_and(|mode| mode.to_string_lossy().trim().eq_ignore_ascii_case("flight"));
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env("FLIGHTLINE", if is_flight { "flight" } else { "stream" });
    command.env("FLIGHTLINE_OUTPUT", &output).env("FLIGHTLINE_PERSIST", rings.path());
    command.env_remove("FLIGHTLINE_OUTPUT_IN_USE");
    // A file's time is taken from a coarser clock than this one.
    let began = SystemTime::now() - Duration::from_millis(10);
    let status = supervise(&mut command).with_context(|| format!("cannot run {}", words[0].display()))?;

    // From here on, nothing may hide the command's own status.
    if !recover_all(rings.path(), &output) {
        let kept = rings.keep();
        warn(format_args!("rings are left in {}: `flightline recover` reads them", kept.display()));
    }
    let traces = traces_since(&output, began);
    if traces.is_empty() {
        warn("no trace was written: the program must use the flightline crate, without its feature `off`");
    } else if let Err(error) = crate::summary::print(&traces, &mut io::stderr()) {
        warn(format_args!("{error:#}"));
    }
    Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
}

/// The signals that this process ignores, as bits from signal 1 up.
fn ignored_signals() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let bits =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    bits.unwrap_or(0)
}

/// Runs `command` to its end, and passes on the signals that other processes send to this one.
fn supervise(command: &mut Command) -> io::Result<ExitStatus> {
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

/// `output` with each `%e` and `%p` replaced.
fn expand(output: &Path, program: &str, pid: &str) -> PathBuf {
    let mut expanded = Vec::new();
    path::expand(output.as_os_str().as_bytes(), program.as_bytes(), pid.as_bytes(), &mut expanded);
    OsString::from_vec(expanded).into()
}

/// Recovers each process that left rings, and says whether none are needed any more.
fn recover_all(rings: &Path, output: &Path) -> bool {
    let recover = |recording: Result<Recording>| {
        let recording = recording?;
        let beside = || {
            first_free(
                &expand(output, &recording.program, &recording.pid.to_string()),
                recording.pid,
                Path::exists,
            )
        };
        recording.write_and_tell(&recording.stream_path().unwrap_or_else(beside))
    };
    let found = Recording::find_in(rings).unwrap_or_else(|error| vec![Err(error)]);
    found
        .into_iter()
        .filter_map(|it| recover(it).err())
        .inspect(|error| warn(format_args!("{error:#}")))
        .count()
        == 0
}

/// The traces that have been written for `output` since `began`: those of children, parts and snapshots too.
fn traces_since(output: &Path, began: SystemTime) -> Vec<PathBuf> {
    let pattern = expand(output, "*", "*");
    let stem = pattern.file_stem().unwrap_or_default().to_string_lossy();
    let is_new_trace = |path: &PathBuf| {
        let mut header = [0; Header::SIZE];
        path.file_name().is_some_and(|name| glob_matches(&format!("{stem}*"), &name.to_string_lossy()))
            && path.metadata().is_ok_and(|it| it.is_file() && it.modified().is_ok_and(|time| time >= began))
            && File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
            && Header::decode(&header).is_ok_and(|header| header.is_flightline())
    };
    let directory = pattern.parent().unwrap_or(Path::new(""));
    let entries = fs::read_dir(directory.join(".")).into_iter().flatten().flatten();
    let mut traces: Vec<_> =
        entries.map(|entry| directory.join(entry.file_name())).filter(is_new_trace).collect();
    traces.sort();
    traces
}
