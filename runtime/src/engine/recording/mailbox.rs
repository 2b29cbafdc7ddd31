//! How the program, its signal handlers and the writer ask each other for things.
//!
//! The writer does all file work, also after a crash: a handler only leaves a request here and waits. Every
//! access is SeqCst. None is on a hot path, and one order makes "ask, then wake" and "check, then sleep" safe.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use flightline_format::event::Ending;

use super::outcome::{Failure, SaveResult};
use crate::engine::platform::fork::{self, per_process};
use crate::engine::platform::lock::Lock;
use crate::engine::platform::sync::{self, AtomicBool, AtomicU32};
use crate::engine::platform::text::PathBuffer;
use crate::engine::platform::{OsError, clock};

/// How long the program waits for an output that takes nothing.
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(5);

/// How long it then waits for the writer to end the file at a whole block, and to say so.
const TIME_TO_GIVE_UP: Duration = Duration::from_millis(300);

/// How long a handler waits for the trace. The writer then gets a moment more to end its file at a whole block.
pub(crate) const TIME_TO_SAVE: Duration = Duration::from_millis(4500);

const STARTED: u32 = 0;
const STARTING: u32 = 1;
const NOT_STARTED: u32 = 2;

per_process! {
    pub(crate) static MAILBOX: Mailbox = Mailbox {
        start: AtomicU32::new(NOT_STARTED),
        wake_count: AtomicU32::new(0),
        asleep: AtomicBool::new(false),
        running: AtomicBool::new(false),
        progress: CachePadded::new(AtomicU32::new(0)),
        computing: AtomicBool::new(false),
        asked: AtomicU32::new(0),
        answered: AtomicU32::new(0),
        finish: AtomicU32::new(0),
        give_up: AtomicBool::new(false),
        room_wanted: AtomicBool::new(false),
        snapshot_signal: AtomicU32::new(0),
        snapshot: Lock::new(None),
        result: Lock::new(None),
        open_trace: Lock::new(None),
    };
}

/// The writer made no progress for [`STALL_TIMEOUT`].
pub(crate) struct Stalled;

#[allow(clippy::large_enum_variant, reason = "the writer cannot free a box")]
pub(crate) enum SnapshotRequest {
    /// To the recording's next numbered file.
    Numbered,
    /// To this path, perhaps in at most so many bytes.
    To(PathBuffer, Option<u64>),
}

pub(crate) struct Mailbox {
    /// Whether the writer has got all that it needs to record.
    start: AtomicU32,
    /// The writer sleeps on it.
    wake_count: AtomicU32,
    asleep: AtomicBool,
    running: AtomicBool,
    /// Rises whenever the writer gets something done. Those who wait for the writer sleep on it. It is written
    /// often, so it is kept away from `asleep`, which every traced thread reads.
    progress: CachePadded<AtomicU32>,
    /// The writer is at work that is sure to end, however long it takes.
    computing: AtomicBool,
    /// Callers increment `asked`. After each pass, the writer stores the value that it saw before the pass in `answered`.
    asked: AtomicU32,
    answered: AtomicU32,
    /// The code of an `Ending` and a signal above it, or 0.
    finish: AtomicU32,
    give_up: AtomicBool,
    room_wanted: AtomicBool,
    snapshot_signal: AtomicU32,
    snapshot: Lock<Option<SnapshotRequest>>,
    result: Lock<Option<SaveResult>>,
    /// The trace that is open, for a stall to be named by.
    pub(crate) open_trace: Lock<Option<PathBuffer>>,
}

/// The program's side.
impl Mailbox {
    /// Whether this process has a writer that has not finished.
    pub(crate) fn is_running(&self) -> bool {
        self.running.load(SeqCst) && fork::owns_statics()
    }

    pub(crate) fn wake(&self) {
        self.wake_count.fetch_add(1, SeqCst);
        sync::wake_all(&self.wake_count);
    }

    /// Wakes the writer with at most one system call for each time that it sleeps.
    pub(crate) fn wake_if_asleep(&self) {
        if self.asleep.load(SeqCst) && self.asleep.swap(false, SeqCst) {
            self.wake();
        }
    }

    /// Waits a little for the writer to free something.
    pub(crate) fn wait_for_room(&self) {
        let progress = self.progress.load(SeqCst);
        self.room_wanted.store(true, SeqCst);
        self.wake();
        sync::wait(&self.progress, progress, Duration::from_millis(1));
    }

    /// Waits until the writer records, or has found that it cannot.
    pub(crate) fn await_start(&self) -> Result<(), Failure> {
        while self.start.load(SeqCst) == STARTING {
            sync::wait(&self.start, STARTING, STALL_TIMEOUT);
        }
        let result = (self.start.load(SeqCst) == NOT_STARTED).then(|| self.take_result());
        result.flatten().map_or(Ok(()), |result| result.map(drop))
    }

    /// Waits until `done` holds, unless the writer gets nothing done for `timeout`, or the caller `is_late`.
    fn wait_until(
        &self,
        done: impl Fn() -> bool,
        timeout: Duration,
        is_late: impl Fn() -> bool,
    ) -> Result<(), Stalled> {
        const STEP: Duration = Duration::from_millis(20);
        let (mut seen, mut waited) = (self.progress.load(SeqCst), Duration::ZERO);
        self.wake();
        while !done() && self.running.load(SeqCst) {
            if waited >= timeout || is_late() {
                return Err(Stalled);
            }
            let before = clock::monotonic_ns();
            sync::wait(&self.progress, seen, STEP);
            let progress = self.progress.load(SeqCst);
            // Little more than a step, so that time for which the whole process was stopped does not count.
            let is_idle = progress == seen && !self.computing.load(SeqCst);
            waited = if is_idle { waited + clock::since(before).min(5 * STEP) } else { Duration::ZERO };
            seen = progress;
        }
        Ok(())
    }

    /// Waits for a whole pass of the writer.
    pub(crate) fn ask_for_pass(&self, is_late: impl Fn() -> bool) -> Result<(), Stalled> {
        let ticket = self.asked.fetch_add(1, SeqCst).wrapping_add(1);
        self.wait_until(
            || self.answered.load(SeqCst).wrapping_sub(ticket) as i32 >= 0,
            STALL_TIMEOUT,
            is_late,
        )
    }

    /// Has the next pass write a snapshot. Only one caller at a time may ask.
    pub(crate) fn ask_for_snapshot(&self, request: SnapshotRequest) {
        self.take_result();
        self.snapshot.with(|asked| *asked = Some(request));
    }

    /// Has the next pass write a numbered snapshot.
    pub(crate) fn announce_signal(&self, signal: i32) {
        self.snapshot_signal.store(signal as u32, SeqCst);
        self.wake();
    }

    /// Ends the recording, and waits until its file is finished. The first reason that is given counts.
    pub(crate) fn finish(
        &self,
        ending: Ending,
        signal: i32,
        is_late: impl Fn() -> bool,
    ) -> Result<(), Stalled> {
        let _ = self.finish.compare_exchange(0, ending as u32 | (signal as u32) << 8, SeqCst, SeqCst);
        // Another thread may have started the next recording before this one gets to look.
        let is_over = || self.finish.load(SeqCst) == 0;
        self.wait_until(is_over, STALL_TIMEOUT, is_late).or_else(|_| {
            self.give_up.store(true, SeqCst);
            let given_up = clock::monotonic_ns();
            self.wait_until(is_over, STALL_TIMEOUT, || clock::since(given_up) >= TIME_TO_GIVE_UP)
        })
    }

    /// The outcome of the latest snapshot that was asked for, or of the recording once it is over.
    pub(crate) fn take_result(&self) -> Option<SaveResult> {
        self.result.with(Option::take)
    }

    /// The failure that ended the recording, if one did.
    pub(crate) fn failure(&self) -> Option<Failure> {
        self.result
            .with(|result| result.as_ref().filter(|_| !self.running.load(SeqCst))?.as_ref().err().cloned())
    }

    /// The failure that stands for [`Stalled`].
    #[inline(never)]
    pub(crate) fn stall(&self) -> Failure {
        let path = self.open_trace.with(|path| path.clone());
        Failure::Output(path.unwrap_or(PathBuffer::of("the trace")), OsError::TIMED_OUT)
    }
}

/// The writer's side.
impl Mailbox {
    pub(crate) fn open(&self) {
        self.start.store(STARTING, SeqCst);
        self.finish.store(0, SeqCst);
        self.snapshot_signal.store(0, SeqCst);
        self.give_up.store(false, SeqCst);
        self.computing.store(false, SeqCst);
        self.snapshot.lock().take();
        self.result.lock().take();
        self.running.store(true, SeqCst);
    }

    pub(crate) fn note_start(&self) {
        self.start.store(STARTED, SeqCst);
        sync::wake_all(&self.start);
    }

    /// Makes passes until the end is asked for, and gives its reason and signal. `pass` is told whether somebody waits
    /// for it, and says how long to sleep if nothing more is asked.
    pub(crate) fn serve(
        &self,
        mut pass: impl FnMut(bool) -> Result<Duration, Failure>,
    ) -> Result<(Ending, u8), Failure> {
        loop {
            let (wake_count, ticket) = (self.wake_count.load(SeqCst), self.asked.load(SeqCst));
            if let finish @ 1.. = self.finish.load(SeqCst) {
                return Ok((Ending::from_code(finish as u8), (finish >> 8) as u8));
            }
            let is_awaited = ticket != self.answered.load(SeqCst);
            let interval = pass(is_awaited)?;
            self.answered.store(ticket, SeqCst);
            self.note_progress();
            if is_awaited {
                sync::wake_all(&self.progress);
            }
            self.asleep.store(true, SeqCst);
            sync::wait(&self.wake_count, wake_count, interval);
            self.asleep.store(false, SeqCst);
        }
    }

    pub(crate) fn take_snapshot_signal(&self) -> Option<u8> {
        Some(self.snapshot_signal.swap(0, SeqCst) as u8).filter(|&signal| signal != 0)
    }

    pub(crate) fn take_snapshot_request(&self) -> Option<SnapshotRequest> {
        self.snapshot.lock().take()
    }

    pub(crate) fn post_result(&self, result: SaveResult) {
        *self.result.lock() = Some(result);
    }

    /// Tells those who wait that the writer is not stuck, and those who wait for room to look again.
    pub(crate) fn note_progress(&self) {
        self.progress.fetch_add(1, SeqCst);
        if self.room_wanted.load(SeqCst) && self.room_wanted.swap(false, SeqCst) {
            sync::wake_all(&self.progress);
        }
    }

    /// Runs `work`, which must not wait for anything. Going through a ring of gigabytes takes longer than
    /// [`STALL_TIMEOUT`], and is no stall.
    pub(crate) fn compute<T>(&self, work: impl FnOnce() -> T) -> T {
        self.computing.store(true, SeqCst);
        let result = work();
        self.computing.store(false, SeqCst);
        result
    }

    /// Whether a thread has waited for room since the latest progress.
    pub(crate) fn is_room_wanted(&self) -> bool {
        self.room_wanted.load(SeqCst)
    }

    /// Whether the program has stopped waiting for the end of the recording.
    pub(crate) fn has_given_up(&self) -> bool {
        self.give_up.load(SeqCst)
    }

    pub(crate) fn close(&self, result: Option<SaveResult>) {
        *self.result.lock() = result;
        self.running.store(false, SeqCst);
        if self.start.compare_exchange(STARTING, NOT_STARTED, SeqCst, SeqCst).is_ok() {
            sync::wake_all(&self.start);
        }
        self.progress.fetch_add(1, SeqCst);
        sync::wake_all(&self.progress);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_writer_that_computes_is_not_taken_for_stalled() {
        let (timeout, is_done) = (Duration::from_millis(20), AtomicBool::new(false));
        MAILBOX.open();
        assert!(MAILBOX.wait_until(|| false, timeout, || false).is_err());
        let waited = MAILBOX.compute(|| {
            std::thread::scope(|scope| {
                let waiter = scope.spawn(|| MAILBOX.wait_until(|| is_done.load(SeqCst), timeout, || false));
                std::thread::sleep(10 * timeout);
                is_done.store(true, SeqCst);
                waiter.join().unwrap()
            })
        });
        MAILBOX.close(None);
        assert!(waited.is_ok());
    }
}
