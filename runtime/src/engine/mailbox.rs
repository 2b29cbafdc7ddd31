//! How the program, its signal handlers and the writer ask each other for things.
//!
//! The writer does all file work, also after a crash: a handler only leaves a request here and waits. Every
//! access is SeqCst. None is on a hot path, and one order makes "ask, then wake" and "check, then sleep" safe.

use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;
use std::{fmt, io};

use flightline_format::event::Ending;
use flightline_ring::Totals;

use super::current;
use super::sys::lock::Lock;
use super::sys::stderr::say;
use super::sys::text::{PathBuffer, Shown};
use super::sys::{self, Errno};
use crate::{Error, Summary};

/// How long the program waits for an output that takes nothing.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);

/// How long it then waits for the writer to end the file at a whole block, and to say so.
const TIME_TO_GIVE_UP: Duration = Duration::from_millis(300);

const STARTED: u32 = 0;
const STARTING: u32 = 1;
const NOT_STARTED: u32 = 2;

pub(super) static MAILBOX: Mailbox = Mailbox {
    start: AtomicU32::new(NOT_STARTED),
    bell: AtomicU32::new(0),
    asleep: AtomicBool::new(false),
    running: AtomicBool::new(false),
    progress: AtomicU32::new(0),
    computing: AtomicBool::new(false),
    asked: AtomicU32::new(0),
    answered: AtomicU32::new(0),
    finish: AtomicU32::new(0),
    give_up: AtomicBool::new(false),
    room_wanted: AtomicBool::new(false),
    snapshot_signal: AtomicU32::new(0),
    snapshot_path: Lock::new(None),
    report: Lock::new(None),
    open_trace: Lock::new(None),
};

/// Why a recording or a snapshot failed.
#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "the writer cannot box it")]
pub(super) enum Failure {
    Output(PathBuffer, Errno),
    Resources(Errno),
}

/// What an error means when it comes from an output of ours, if the system's words would mislead.
fn explain(error: Errno) -> Option<&'static str> {
    Some(match error.0 {
        libc::ETIMEDOUT => "it has not taken the data in time",
        libc::ENXIO => "nothing has opened it for reading",
        libc::EBADF => "the program closed or reused its descriptor, and it cannot be opened again",
        libc::EWOULDBLOCK => "another recording is writing to it",
        _ => return None,
    })
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Output(path, error) => {
                write!(f, "cannot write {}: ", Shown(path.bytes()))?;
                match explain(*error) {
                    Some(words) => f.write_str(words),
                    None => error.fmt(f),
                }
            }
            Self::Resources(error) => {
                write!(f, "cannot get the memory or the thread to record with: {error}")
            }
        }
    }
}

impl Failure {
    /// Says that the recording has ended for this reason.
    pub(super) fn report(&self) {
        say(format_args!("{self}; recording is off from here, and the program goes on"));
    }
}

fn to_path(path: &PathBuffer) -> std::path::PathBuf {
    std::ffi::OsStr::from_bytes(path.bytes()).into()
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Output(path, error) => {
                let plain = io::Error::from(error);
                let source = explain(error).map(|words| io::Error::new(plain.kind(), words)).unwrap_or(plain);
                Self::Output { path: to_path(&path), source }
            }
            Failure::Resources(error) => Self::Resources(error.into()),
        }
    }
}

/// A finished file.
#[derive(Clone)]
pub(super) struct Written {
    pub(super) path: PathBuffer,
    pub(super) totals: Totals,
}

impl From<Written> for Summary {
    fn from(Written { path, totals }: Written) -> Self {
        Self { path: to_path(&path), events: totals.events, dropped_calls: totals.all_dropped_calls() }
    }
}

pub(super) type Report = Result<Written, Failure>;

/// The writer made no progress for [`PATIENCE`].
pub(super) struct Stalled;

/// What the writer has been asked for at the start of a pass.
pub(super) struct Requests {
    bell: u32,
    ticket: u32,
    /// Somebody waits for this pass.
    pub(super) is_awaited: bool,
    pub(super) finish: Option<(Ending, u8)>,
}

pub(super) struct Mailbox {
    /// Whether the writer has got all that it needs to record.
    start: AtomicU32,
    /// The writer sleeps on it.
    bell: AtomicU32,
    asleep: AtomicBool,
    running: AtomicBool,
    /// Rises whenever the writer gets something done. Those who wait for the writer sleep on it.
    progress: AtomicU32,
    /// The writer is at work that is sure to end, however long it takes.
    computing: AtomicBool,
    /// A pass that begins after `asked` has reached a number ends with `answered` there.
    asked: AtomicU32,
    answered: AtomicU32,
    /// The code of an `Ending` and a signal above it, or 0.
    finish: AtomicU32,
    give_up: AtomicBool,
    room_wanted: AtomicBool,
    snapshot_signal: AtomicU32,
    snapshot_path: Lock<Option<PathBuffer>>,
    report: Lock<Option<Report>>,
    /// The trace that is open, for a stall to be named by.
    pub(super) open_trace: Lock<Option<PathBuffer>>,
}

/// The program's side.
impl Mailbox {
    /// Whether this process has a writer that has not finished.
    pub(super) fn is_running(&self) -> bool {
        self.running.load(SeqCst) && current::is_this_process()
    }

    pub(super) fn wake(&self) {
        self.bell.fetch_add(1, SeqCst);
        sys::thread::wake_all(&self.bell);
    }

    /// Wakes the writer with at most one system call for each time that it sleeps.
    pub(super) fn wake_if_asleep(&self) {
        if self.asleep.load(SeqCst) && self.asleep.swap(false, SeqCst) {
            self.wake();
        }
    }

    /// Waits a little for the writer to free something. `false` means that `recording` is over.
    pub(super) fn wait_for_room(&self, recording: u32) -> bool {
        let progress = self.progress.load(SeqCst);
        self.room_wanted.store(true, SeqCst);
        self.wake();
        sys::thread::wait(&self.progress, progress, Duration::from_millis(1));
        current::recording() == recording
    }

    /// Waits until the writer records, or has found that it cannot.
    pub(super) fn await_start(&self) -> Result<(), Failure> {
        while self.start.load(SeqCst) == STARTING {
            sys::thread::wait(&self.start, STARTING, PATIENCE);
        }
        let report = (self.start.load(SeqCst) == NOT_STARTED).then(|| self.take_report());
        report.flatten().map_or(Ok(()), |report| report.map(drop))
    }

    /// Waits until `done` holds, unless the writer gets nothing done for `patience`, or the caller `is_late`.
    fn wait_until(
        &self,
        done: impl Fn() -> bool,
        patience: Duration,
        is_late: impl Fn() -> bool,
    ) -> Result<(), Stalled> {
        const STEP: Duration = Duration::from_millis(20);
        let (mut seen, mut waited) = (self.progress.load(SeqCst), Duration::ZERO);
        self.wake();
        while !done() && self.running.load(SeqCst) {
            if waited >= patience || is_late() {
                return Err(Stalled);
            }
            let before = sys::monotonic_ns();
            sys::thread::wait(&self.progress, seen, STEP);
            let progress = self.progress.load(SeqCst);
            // Little more than a step, so that time for which the whole process was stopped does not count.
            let is_idle = progress == seen && !self.computing.load(SeqCst);
            waited = if is_idle { waited + sys::since(before).min(5 * STEP) } else { Duration::ZERO };
            seen = progress;
        }
        Ok(())
    }

    /// Waits for a whole pass of the writer.
    pub(super) fn ask_for_pass(&self, is_late: impl Fn() -> bool) -> Result<(), Stalled> {
        let ticket = self.asked.fetch_add(1, SeqCst).wrapping_add(1);
        self.wait_until(|| self.answered.load(SeqCst).wrapping_sub(ticket) as i32 >= 0, PATIENCE, is_late)
    }

    /// Has the next pass write a snapshot to `path`. Only one caller at a time may ask.
    pub(super) fn ask_for_snapshot(&self, path: PathBuffer) {
        self.take_report();
        self.snapshot_path.with(|asked| *asked = Some(path));
    }

    /// Has the next pass write a numbered snapshot.
    pub(super) fn announce_signal(&self, signal: i32) {
        self.snapshot_signal.store(signal as u32, SeqCst);
        self.wake();
    }

    /// Ends the recording, and waits until its file is finished. The first reason that is given counts.
    pub(super) fn finish(
        &self,
        ending: Ending,
        signal: i32,
        is_late: impl Fn() -> bool,
    ) -> Result<(), Stalled> {
        let _ = self.finish.compare_exchange(0, ending as u32 | (signal as u32) << 8, SeqCst, SeqCst);
        // Another thread may have started the next recording before this one gets to look.
        let is_over = || self.finish.load(SeqCst) == 0;
        self.wait_until(is_over, PATIENCE, is_late).or_else(|_| {
            self.give_up.store(true, SeqCst);
            let given_up = sys::monotonic_ns();
            self.wait_until(is_over, PATIENCE, || sys::since(given_up) >= TIME_TO_GIVE_UP)
        })
    }

    /// The outcome of the latest snapshot that was asked for, or of the recording once it is over.
    pub(super) fn take_report(&self) -> Option<Report> {
        self.report.with(Option::take)
    }

    /// The failure that ended the recording, if one did.
    pub(super) fn failure(&self) -> Option<Failure> {
        self.report
            .with(|report| report.as_ref().filter(|_| !self.running.load(SeqCst))?.as_ref().err().cloned())
    }

    /// The failure that stands for [`Stalled`].
    #[inline(never)]
    pub(super) fn stall(&self) -> Failure {
        let path = self.open_trace.with(|path| path.clone());
        Failure::Output(
            path.unwrap_or(PathBuffer::formatted(format_args!("the trace"))),
            Errno(libc::ETIMEDOUT),
        )
    }

    /// # Safety
    ///
    /// The process was just forked.
    pub(super) unsafe fn after_fork(&self) {
        self.running.store(false, SeqCst);
        // SAFETY: the caller's promise.
        unsafe {
            self.open_trace.reset(None);
            self.snapshot_path.reset(None);
            self.report.reset(None);
        }
    }
}

/// The writer's side.
impl Mailbox {
    pub(super) fn open(&self) {
        self.start.store(STARTING, SeqCst);
        self.finish.store(0, SeqCst);
        self.snapshot_signal.store(0, SeqCst);
        self.give_up.store(false, SeqCst);
        self.computing.store(false, SeqCst);
        self.snapshot_path.lock().take();
        self.report.lock().take();
        self.running.store(true, SeqCst);
    }

    pub(super) fn note_start(&self) {
        self.start.store(STARTED, SeqCst);
        sys::thread::wake_all(&self.start);
    }

    pub(super) fn requests(&self) -> Requests {
        let (bell, ticket, finish) =
            (self.bell.load(SeqCst), self.asked.load(SeqCst), self.finish.load(SeqCst));
        Requests {
            bell,
            ticket,
            is_awaited: ticket != self.answered.load(SeqCst),
            finish: (finish != 0).then(|| (Ending::from_code(finish as u8), (finish >> 8) as u8)),
        }
    }

    pub(super) fn take_snapshot_signal(&self) -> Option<u8> {
        Some(self.snapshot_signal.swap(0, SeqCst) as u8).filter(|&signal| signal != 0)
    }

    pub(super) fn take_snapshot_path(&self) -> Option<PathBuffer> {
        self.snapshot_path.lock().take()
    }

    pub(super) fn post_report(&self, report: Report) {
        *self.report.lock() = Some(report);
    }

    /// Tells those who wait that the writer is not stuck, and those who wait for room to look again.
    pub(super) fn note_progress(&self) {
        self.progress.fetch_add(1, SeqCst);
        if self.room_wanted.load(SeqCst) && self.room_wanted.swap(false, SeqCst) {
            sys::thread::wake_all(&self.progress);
        }
    }

    /// Runs `work`, which must not wait for anything. Going through a ring of gigabytes takes longer than
    /// [`PATIENCE`], and is no stall.
    pub(super) fn compute<T>(&self, work: impl FnOnce() -> T) -> T {
        self.computing.store(true, SeqCst);
        let result = work();
        self.computing.store(false, SeqCst);
        result
    }

    /// Whether a thread has waited for room since the latest progress.
    pub(super) fn is_room_wanted(&self) -> bool {
        self.room_wanted.load(SeqCst)
    }

    /// Whether the program has stopped waiting for the end of the recording.
    pub(super) fn has_given_up(&self) -> bool {
        self.give_up.load(SeqCst)
    }

    /// Ends the pass for `requests`, and sleeps until the next request or for `interval`.
    pub(super) fn answer_and_sleep(&self, requests: &Requests, interval: Duration) {
        self.answered.store(requests.ticket, SeqCst);
        self.note_progress();
        if requests.is_awaited {
            sys::thread::wake_all(&self.progress);
        }
        self.asleep.store(true, SeqCst);
        sys::thread::wait(&self.bell, requests.bell, interval);
        self.asleep.store(false, SeqCst);
    }

    pub(super) fn close(&self, report: Option<Report>) {
        *self.report.lock() = report;
        self.running.store(false, SeqCst);
        if self.start.compare_exchange(STARTING, NOT_STARTED, SeqCst, SeqCst).is_ok() {
            sys::thread::wake_all(&self.start);
        }
        self.progress.fetch_add(1, SeqCst);
        sys::thread::wake_all(&self.progress);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_writer_that_computes_is_not_taken_for_stalled() {
        let (patience, is_done) = (Duration::from_millis(20), AtomicBool::new(false));
        MAILBOX.open();
        assert!(MAILBOX.wait_until(|| false, patience, || false).is_err());
        let waited = MAILBOX.compute(|| {
            std::thread::scope(|scope| {
                let waiter = scope.spawn(|| MAILBOX.wait_until(|| is_done.load(SeqCst), patience, || false));
                std::thread::sleep(10 * patience);
                is_done.store(true, SeqCst);
                waiter.join().unwrap()
            })
        });
        MAILBOX.close(None);
        assert!(waited.is_ok());
    }
}
