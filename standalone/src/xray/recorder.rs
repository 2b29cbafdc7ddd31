//! The recordings that stand for the logs of the two built-in modes. A process has one at a time.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use flightline::__private::sleds;
use flightline::__private::xray::{self, LogMode, LogSettings, Startup};
use flightline::Error;

/// Read when first needed, since a library's constructor may begin a log before the executable's has run.
pub(super) static STARTUP: LazyLock<Startup> = LazyLock::new(xray::startup);

#[derive(Default)]
struct Recorder {
    /// The mode that the recording under way is for. One that `patch_premain` began may have none.
    owner: Option<LogMode>,
    /// It is to end in memory, and leave no file.
    no_file_flush: bool,
    /// Where it began, which its path is relative to.
    directory: PathBuf,
    /// The logs that the process has begun.
    logs: u32,
}

static RECORDER: LazyLock<Mutex<Recorder>> = LazyLock::new(Mutex::default);

fn recorder() -> MutexGuard<'static, Recorder> {
    RECORDER.lock().unwrap_or_else(PoisonError::into_inner)
}

fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "flightline: {message}");
}

/// What has become of a log that has ended.
pub(super) enum Ended {
    InFile(PathBuf),
    InMemory(Vec<u8>),
    /// Its calls are in a recording that it does not own.
    Elsewhere,
    Lost,
}

/// Takes over the recording that the engine has begun for `patch_premain`, if there is one.
pub(super) fn adopt_premain_recording() {
    let mut recorder = recorder();
    if flightline::is_enabled() && !STARTUP.is_overruled && recorder.owner.is_none() {
        recorder.directory = std::env::current_dir().unwrap_or_default();
        if STARTUP.mode == Some(LogMode::Basic) {
            (recorder.owner, recorder.logs) = (STARTUP.mode, 1);
        }
    }
}

/// Begins a log, unless `mode` has one under way. If it cannot, it says why and gives `false`.
pub(super) fn begin(mode: LogMode, configuration: &str) -> bool {
    let mut recorder = recorder();
    if STARTUP.is_overruled || recorder.owner == Some(mode) {
        return true;
    }
    let begun =
        xray::log_settings(mode, configuration, recorder.logs + 1).and_then(|log| recorder.begin(mode, log));
    begun.inspect_err(|error| say(format_args!("{error}; XRay's log does not begin"))).is_ok()
}

/// Ends the log of `mode`.
pub(super) fn end(mode: LogMode) -> Ended {
    let mut recorder = recorder();
    if recorder.owner == Some(mode) { recorder.end() } else { Ended::Elsewhere }
}

impl Recorder {
    fn begin(
        &mut self,
        mode: LogMode,
        LogSettings { config, no_file_flush }: LogSettings,
    ) -> Result<(), Error> {
        if self.owner.is_some() {
            self.end();
        } else if flightline::is_enabled() {
            self.discard_premain_trace();
        }
        sleds::record_only_chosen();
        flightline::start(if no_file_flush { config.output("/dev/null").quiet(true) } else { config })?;
        self.directory = std::env::current_dir().unwrap_or_default();
        (self.owner, self.no_file_flush) = (Some(mode), no_file_flush);
        self.logs += 1;
        Ok(())
    }

    /// `patch_premain` alone records, but in clang's runtime it does not. A program that goes on to begin a log
    /// expects that to be its only one.
    fn discard_premain_trace(&mut self) {
        let Ended::InFile(trace) = self.end() else { return };
        if trace.symlink_metadata().is_ok_and(|status| status.is_file()) && fs::remove_file(&trace).is_ok() {
            say(format_args!("removed {trace:?}, since the program begins a log of its own"));
            let mut map = trace.into_os_string();
            map.push(flightline_format::map::SUFFIX);
            let _ = fs::remove_file(map);
        }
    }

    fn end(&mut self) -> Ended {
        self.owner = None;
        let in_memory = std::mem::take(&mut self.no_file_flush).then(snapshot_in_memory);
        // The runtime has reported any failure of its own.
        match (flightline::stop(), in_memory) {
            (_, Some(Ok(bytes))) => Ended::InMemory(bytes),
            (_, Some(Err(error))) => {
                say(format_args!("cannot keep XRay's log in memory: {error}"));
                Ended::Lost
            }
            (Ok(summary), None) => Ended::InFile(self.directory.join(summary.path)),
            (Err(_), None) => Ended::Lost,
        }
    }
}

fn snapshot_in_memory() -> io::Result<Vec<u8>> {
    // SAFETY: the name ends in a zero.
    let descriptor = unsafe { libc::memfd_create(c"xray-log".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it has just been opened, and nothing else has it.
    let file = unsafe { File::from_raw_fd(descriptor) };
    // The writer has descriptors of its own, but `self` is the main thread for it too.
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    flightline::snapshot(&path).map_err(io::Error::other)?;
    fs::read(path)
}
