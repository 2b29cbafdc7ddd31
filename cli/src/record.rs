//! `flightline record`: runs a command with recording on, and has the trace of each of its programs however it ends.

#[cfg_attr(windows, path = "record/console.rs")]
pub(crate) mod signals;
mod traces;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, SystemTime};
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use flightline_analysis::system::os_string;
use flightline_format::{path, setting};
use flightline_ring::persisted::RUN_PREFIX;

pub(crate) use self::signals::exit_code;
use crate::recover::{PersistedRecording, first_free};
use crate::terminal::{note, warn};

const EXAMPLES: &str = "Examples:
  flightline record -- ./app --level 3
  flightline record -o app.xray -- cargo run --release
  FLIGHTLINE=flight FLIGHTLINE_TRIGGER='frame>20ms' flightline record -- ./game
  flightline record -o t.xray -- cargo test

The first program that records gets the output's name, and each other has its process id added: t.p4711.xray.
The other FLIGHTLINE_* variables apply as usual, and on Linux the programs take `flightline control`.
The report goes to stderr. The exit status is the command's, or 128 plus the signal that ended it.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The trace to write, as in FLIGHTLINE_OUTPUT [default: %e.%p.xray]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Clears up after the programs that have outlived the `record` with this directory
    #[arg(long, hide = true, conflicts_with = "command")]
    clear_up: Option<PathBuf>,

    /// The program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub(crate) fn variable(name: &str) -> Option<OsString> {
    setting::cleaned(env::var_os(name)?.as_encoded_bytes()).map(os_string)
}

/// `output` as a path that means the same in any directory: `cargo test` runs each package's tests in its own.
pub(crate) fn anchored(output: PathBuf) -> io::Result<PathBuf> {
    let here = env::current_dir()?.into_os_string().into_encoded_bytes();
    let here: Vec<_> = here.split(|&byte| byte == b'%').collect();
    let is_directory = output.is_dir() || path::names_directory(output.as_os_str().as_encoded_bytes());
    let output = PathBuf::from(os_string(&here.join(&b"%%"[..]))).join(output);
    Ok(if is_directory { output.join(path::DEFAULT) } else { output })
}

/// Makes the directory that the programs of this run share.
fn run_directory() -> io::Result<tempfile::TempDir> {
    let new_in = |parent: &Path| tempfile::Builder::new().prefix(RUN_PREFIX).tempdir_in(parent);
    match variable("FLIGHTLINE_PERSIST").map(PathBuf::from) {
        // It holds only the claims to the names of files.
        asked if !cfg!(linux_features) => {
            asked.inspect(|_| warn("this system does not have FLIGHTLINE_PERSIST; the rest is recorded"));
            new_in(&env::temp_dir())
        }
        Some(parent) => fs::create_dir_all(&parent).and_then(|()| new_in(&parent)),
        // In memory if possible: a ring on a disk stalls its thread whenever the kernel writes it back.
        None => new_in(Path::new("/dev/shm")).or_else(|_| new_in(&env::temp_dir())),
    }
}

/// How the command's programs come by the runtime.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Runtime {
    /// That is up to them.
    Unknown,
    /// The command is a build that links it in.
    Linked,
}

fn output_or_default(output: Option<PathBuf>) -> PathBuf {
    output.or(variable("FLIGHTLINE_OUTPUT").map(PathBuf::from)).unwrap_or(path::DEFAULT.into())
}

pub(crate) fn run(Args { output, clear_up, command: words }: Args) -> Result<ExitCode> {
    if let Some(run) = clear_up {
        await_and_clear_up(&run, &output_or_default(output));
        return Ok(ExitCode::SUCCESS);
    }
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    record(command, output, Runtime::Unknown)
}

/// Makes the directory that `output` is, or checks the one that it is in, before a build that may take minutes.
fn prepare_directory(output: &Path) -> Result<()> {
    let bytes = output.as_os_str().as_encoded_bytes();
    if path::names_directory(bytes) && !bytes.contains(&b'%') {
        return fs::create_dir_all(output).with_context(|| format!("cannot make {}", output.display()));
    }
    let parent = output
        .parent()
        .filter(|it| !it.as_os_str().is_empty() && !it.as_os_str().as_encoded_bytes().contains(&b'%'));
    ensure!(
        parent.is_none_or(Path::is_dir),
        "cannot write {}: its directory does not exist",
        output.display()
    );
    Ok(())
}

/// Runs `command` with recording on, and reports on its traces.
pub(crate) fn record(mut command: Command, output: Option<PathBuf>, runtime: Runtime) -> Result<ExitCode> {
    let output = output_or_default(output);
    if runtime == Runtime::Linked {
        prepare_directory(&output)?;
    }
    let output = anchored(output).context("cannot find the current directory")?;
    let run =
        run_directory().context("cannot make a directory for the rings (FLIGHTLINE_PERSIST names where)")?;

    let is_flight = variable("FLIGHTLINE")
        .is_some_and(|mode| mode.to_string_lossy().trim().eq_ignore_ascii_case("flight"));
    command.env("FLIGHTLINE", if is_flight { "flight" } else { "stream" });
    command.env("FLIGHTLINE_OUTPUT", &output).env("FLIGHTLINE_PERSIST", run.path());
    if cfg!(linux_features) && variable("FLIGHTLINE_CONTROL").is_none() {
        command.env("FLIGHTLINE_CONTROL", "1");
    }
    command.env_remove("FLIGHTLINE_OUTPUT_IN_USE");
    // A file's time is taken from a coarser clock than this one.
    let began = SystemTime::now() - Duration::from_millis(10);
    let status = signals::supervise(&mut command)
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;

    // From here on, nothing may hide the command's own status.
    let run = run.keep();
    let left = recover_ended(&run, &output);
    let mut traces = traces::find(&run, &output, began);
    traces.files.extend(left.recovered);
    for process in &left.running {
        warn(format_args!("{process} is still running: its trace is finished when it ends"));
    }
    let clears_up_later = !left.running.is_empty() && clear_up_later(&run, &output).is_ok();
    if left.has_failed || !(left.running.is_empty() || clears_up_later) {
        warn(format_args!("rings are left in {}: `flightline recover` reads them", run.display()));
    } else if !clears_up_later {
        let _ = fs::remove_dir_all(&run);
    }
    if traces.files.is_empty() && traces.missing.is_empty() {
        match runtime {
            Runtime::Unknown => warn(
                "no trace was written: the program must use the flightline crate, without its feature `off`, \
                 or be built by `cargo flightline`",
            ),
            // Cargo has said why it failed.
            Runtime::Linked if !status.success() => {}
            Runtime::Linked => note(
                "no trace was written: no program was run, but for any documentation tests, or it has said why",
            ),
        }
    } else if let Err(error) = crate::summary::print(traces.files, &traces.missing, &mut io::stderr()) {
        warn(format_args!("{error:#}"));
    }
    Ok(exit_code(status))
}

/// What has become of the recordings that had left rings.
#[derive(Default)]
struct Left {
    recovered: Vec<PathBuf>,
    /// The name and the id of each process that is still recording.
    running: Vec<String>,
    has_failed: bool,
}

/// Recovers each process that has ended and left rings, and then deletes those.
fn recover_ended(run: &Path, output: &Path) -> Left {
    let mut left = Left::default();
    let mut recover = |recording: PersistedRecording| {
        let (program, pid) = (&recording.process.program, recording.process.pid);
        if recording.is_running {
            left.running.push(format!("{program} (pid {pid})"));
            return Ok(());
        }
        if !recording.is_empty() {
            let beside = || first_free(&traces::expand(output, program, &pid.to_string()), pid, Path::exists);
            let path = recording.own_file().unwrap_or_else(beside);
            recording.recover_to(&path)?;
            left.recovered.push(path);
        }
        Ok(fs::remove_dir_all(&recording.directory)?)
    };
    let found = PersistedRecording::find_in(run).unwrap_or_else(|error| vec![Err(error)]);
    let errors = found.into_iter().filter_map(|recording| recording.and_then(&mut recover).err());
    let has_failed = errors.inspect(|error| warn(format_args!("{error:#}"))).count() != 0;
    Left { has_failed, ..left }
}

/// Leaves a process behind that does for a daemon what `record` would have done, had it waited.
fn clear_up_later(run: &Path, output: &Path) -> io::Result<()> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("record").arg("--clear-up").arg(run).arg("--output").arg(output).current_dir("/");
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}

fn await_and_clear_up(run: &Path, output: &Path) {
    if !run.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(RUN_PREFIX.as_bytes())) {
        return;
    }
    let running = || {
        PersistedRecording::find_in(run).ok()?.into_iter().flatten().find(|recording| recording.is_running)
    };
    while let Some(recording) = running() {
        recording.await_end();
    }
    if !recover_ended(run, output).has_failed {
        let _ = fs::remove_dir_all(run);
    }
}
