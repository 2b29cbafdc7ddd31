//! Threads that make system calls for other threads, because a descriptor means something else to each.
//!
//! The writer has a table of descriptors of its own, where the program can neither see nor close its files. So it
//! cannot reach stderr, and a traced thread cannot open a file without taking one of the program's numbers. Only
//! Linux has such tables, and so these threads.

use std::ffi::CStr;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::fork::{self, per_process};
use super::lock::Lock;
use super::sync::{self, AtomicPtr, AtomicU32};
use super::thread::{self, Handle};
use super::{OsResult, file};

per_process! {
    /// Shares the program's descriptors, and prints our messages.
    pub(crate) static PRINTER: HelperThread = HelperThread::new(c"flightline-say", || ());
    /// Has descriptors of its own, and opens persisted rings and the kernel's counters. Other recordings have none.
    pub(crate) static OPENER: HelperThread = HelperThread::new(c"flightline-open", || {
        file::leave_shared_descriptors();
        #[cfg(linux_features)]
        super::perf::note_filters();
    });
}

const ABSENT: u32 = 0;
const IDLE: u32 = 1;
const BUSY: u32 = 2;

const UNTIL_WOKEN: Duration = Duration::from_secs(3600);

type Task<'a> = &'a mut (dyn FnMut() + Send);

pub(crate) struct HelperThread {
    name: &'static CStr,
    set_up: fn(),
    /// Held by the one thread that may change the state from `IDLE`.
    turn: Lock<()>,
    /// Its stores release and its loads acquire, which hands the task over and its results back.
    state: AtomicU32,
    /// A [`Task`] on its caller's stack, while `BUSY` after the set-up.
    task: AtomicPtr<()>,
}

impl HelperThread {
    const fn new(name: &'static CStr, set_up: fn()) -> Self {
        Self {
            name,
            set_up,
            turn: Lock::new(()),
            state: AtomicU32::new(ABSENT),
            task: AtomicPtr::new(ptr::null_mut()),
        }
    }

    /// Starts its thread, and waits until that is set up, since the program may install a seccomp filter next. Any
    /// earlier thread must have been dismissed and joined.
    pub(crate) fn spawn(&'static self, stack_size: usize) -> OsResult<Handle> {
        self.turn.with(|()| {
            self.set_state(BUSY);
            thread::spawn(self.name, stack_size, || self.serve())
                .inspect(|_| _ = self.wait_while(BUSY))
                .inspect_err(|_| self.set_state(ABSENT))
        })
    }

    fn set_state(&self, state: u32) {
        self.state.store(state, Release);
        sync::wake_all(&self.state);
    }

    fn wait_while(&self, state: u32) -> u32 {
        loop {
            match self.state.load(Acquire) {
                now if now == state => sync::wait(&self.state, state, UNTIL_WOKEN),
                now => return now,
            }
        }
    }

    fn serve(&self) {
        (self.set_up)();
        self.set_state(IDLE);
        while self.wait_while(IDLE) == BUSY {
            // SAFETY: `run` stored a task before `BUSY`, and neither uses it nor returns until `IDLE`.
            unsafe { (*self.task.load(Relaxed).cast::<Task<'_>>())() };
            self.set_state(IDLE);
        }
    }

    /// Whether this process has the thread. A child that was made by a raw `clone` has only our statics.
    pub(crate) fn is_present(&self) -> bool {
        self.state.load(Acquire) != ABSENT && fork::owns_statics()
    }

    /// Runs `work` on the helper's thread and waits for it, unless there is none. `work` must not call this.
    pub(crate) fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Option<T> {
        let (mut work, mut result) = (Some(work), None);
        self.run_task(&mut || result = work.take().map(|work| work()));
        result
    }

    fn run_task(&self, mut task: Task<'_>) {
        self.in_turn(&mut || {
            self.task.store((&raw mut task).cast(), Relaxed);
            self.set_state(BUSY);
            self.wait_while(BUSY);
        });
    }

    /// Lets its thread end.
    pub(crate) fn dismiss(&self) {
        self.in_turn(&mut || self.set_state(ABSENT));
    }

    fn in_turn(&self, change: &mut dyn FnMut()) {
        if self.is_present() {
            self.turn.with(|()| (self.state.load(Acquire) == IDLE).then(change));
        }
    }
}
