//! The state of the recording that is under way, if one is.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::clock::{Rate, Ticker};
use super::mailbox::{Failure, MAILBOX};
use super::settings::Settings;
use super::shared::{Published, Reading};
use super::sys::helper::{OPENER, PRINTER};
use super::sys::lock::Lock;
use super::sys::thread::Handle;
use super::sys::{self, Errno, SysResult};
use super::{control, persist, probe, ringless, signals, thread, trigger, writer};

pub(super) static SETTINGS: Published<Settings> = Published::new();

/// The recording's own threads, until they are joined.
pub(super) static THREADS: Lock<[Option<Handle>; 3]> = Lock::new([const { None }; 3]);

/// The stacks of those threads. The writer's holds several paths and buffers, and in a debug build copies of each.
const WRITER_STACK: usize = 1 << 20;
const HELPER_STACK: usize = 256 << 10;

/// The number of the recording, or 0. SeqCst on stores: see `ThreadState::set_limit`.
static CURRENT: AtomicU32 = AtomicU32::new(0);
/// A recording is under way, or is due in this forked child. SeqCst on stores: see `probe::invalidate`.
static ENABLED: AtomicBool = AtomicBool::new(false);
/// This is a forked child that starts its own recording at its first event. Most only call `exec`.
static DUE_IN_CHILD: AtomicBool = AtomicBool::new(false);

// All of these are relaxed: they are set before `CURRENT`, or guard no data.
static PID: AtomicU32 = AtomicU32::new(0);
/// This was forked from process 1, which has fewer handlers than others need.
static HAS_FIRST_PROCESS_AS_ANCESTOR: AtomicBool = AtomicBool::new(false);
static RECORDINGS: AtomicU32 = AtomicU32::new(0);
static RATE: AtomicU64 = AtomicU64::new(1);
static RINGS: AtomicU32 = AtomicU32::new(0);
static READS_COUNTER: AtomicBool = AtomicBool::new(false);
/// A bit for each kernel thread id that a ring has had. The kernel's ids end at 2^22.
static USED_TIDS: [AtomicU64; 1 << 16] = [const { AtomicU64::new(0) }; 1 << 16];

#[inline]
pub(crate) fn is_enabled() -> bool {
    ENABLED.load(SeqCst)
}

#[inline]
pub(super) fn recording() -> u32 {
    CURRENT.load(SeqCst)
}

/// Whether the statics describe this process, and not one that it was forked from.
pub(super) fn is_this_process() -> bool {
    PID.load(Relaxed) == sys::process::id()
}

/// As [`recording`], but a forked child first gets a recording of its own.
pub(super) fn recording_in_this_process() -> u32 {
    if is_enabled() && !is_this_process() {
        after_fork();
    }
    // Starting takes more stack than a handler may have, and calls that are not safe in one.
    if recording() == 0 && sys::signal::is_on_alternate_stack() {
        return 0;
    }
    // Relaxed: the swap only picks the one thread that starts the recording.
    if DUE_IN_CHILD.swap(false, Relaxed) {
        if HAS_FIRST_PROCESS_AS_ANCESTOR.load(Relaxed) {
            signals::install();
        }
        if let Err(failure) = launch(true) {
            switch_off();
            failure.report();
        }
    }
    // Another thread of the child may be starting it just now.
    for _ in (0..10_000).take_while(|_| is_enabled() && recording() == 0) {
        sys::thread::sleep(std::time::Duration::from_micros(50));
    }
    recording()
}

/// Drops all that a forked child has inherited of its parent's recording. It runs on the child's only thread.
pub(super) extern "C" fn after_fork() {
    let _errno = sys::KeepErrno::new();
    HAS_FIRST_PROCESS_AS_ANCESTOR.fetch_or(PID.swap(sys::process::id(), Relaxed) == 1, Relaxed);
    CURRENT.store(0, SeqCst);
    ringless::reset();
    DUE_IN_CHILD.store(is_enabled(), Relaxed);
    thread::after_fork();
    // SAFETY: the process was just forked, and none of these locks is held around a call of the program's.
    unsafe {
        THREADS.reset([const { None }; 3]);
        PRINTER.after_fork();
        OPENER.after_fork();
        sys::file::after_fork();
        control::after_fork();
        trigger::after_fork();
        persist::after_fork();
        signals::after_fork();
        MAILBOX.after_fork();
    }
}

/// Starts a recording with the published settings. It does not use the global allocator, so that a forked
/// child can do it from inside one.
pub(super) fn launch(is_forked: bool) -> Result<(), Failure> {
    // A handler on this thread would wait for a writer that only this thread can start.
    sys::signal::with_all_blocked(|| launch_undisturbed(is_forked))
}

#[inline(never)]
fn launch_undisturbed(is_forked: bool) -> Result<(), Failure> {
    let settings = SETTINGS.read().ok_or(Failure::Resources(Errno(libc::EINVAL)))?;
    let number = RECORDINGS.fetch_add(1, Relaxed) + 1;
    PID.store(sys::process::id(), Relaxed);
    if !is_forked {
        ringless::reset();
    }
    if RINGS.swap(0, Relaxed) != 0 {
        USED_TIDS.iter().filter(|bits| bits.load(Relaxed) != 0).for_each(|bits| bits.store(0, Relaxed));
    }
    trigger::reset();
    MAILBOX.open();
    if let Err(error) = spawn_threads(settings, number, is_forked) {
        dismiss_helpers();
        MAILBOX.close(Some(Err(Failure::Resources(error))));
    }
    MAILBOX.await_start().inspect_err(|_| join_threads())
}

fn spawn_threads(settings: Reading<'static, Settings>, number: u32, is_forked: bool) -> SysResult<()> {
    let (mut threads, thread_locals) = (THREADS.lock(), settings.binary.thread_local_bytes);
    let [writer, helpers @ ..] = &mut *threads;
    for (slot, helper) in
        helpers.iter_mut().zip([&PRINTER].into_iter().chain(settings.needs_opener().then_some(&OPENER)))
    {
        *slot = Some(helper.spawn(HELPER_STACK + thread_locals)?);
    }
    let run = move || {
        writer::run(settings, number, is_forked);
        dismiss_helpers();
    };
    *writer = Some(sys::thread::spawn(c"flightline", WRITER_STACK + thread_locals, run)?);
    Ok(())
}

fn dismiss_helpers() {
    OPENER.dismiss();
    PRINTER.dismiss();
}

/// Joins the threads of a recording that is over.
pub(super) fn join_threads() {
    THREADS.lock().iter_mut().filter_map(Option::take).for_each(Handle::join);
}

/// Lets calls be recorded in recording `number`.
pub(super) fn switch_on(number: u32, ticker: Ticker) {
    READS_COUNTER.store(ticker == Ticker::Counter, Relaxed);
    CURRENT.store(number, SeqCst);
    ENABLED.store(true, SeqCst);
    probe::invalidate();
}

/// Keeps any more calls from being recorded. The rings still have to be closed.
pub(super) fn switch_off() {
    ENABLED.store(false, SeqCst);
    CURRENT.store(0, SeqCst);
    probe::invalidate();
}

pub(super) fn ticker() -> Ticker {
    if READS_COUNTER.load(Relaxed) { Ticker::Counter } else { Ticker::Monotonic }
}

pub(super) fn rate() -> Rate {
    Rate(RATE.load(Relaxed))
}

pub(super) fn set_rate(rate: Rate) {
    RATE.store(rate.0, Relaxed);
}

/// The id of a new ring for thread `os_tid`, and the thread's id in the file.
pub(super) fn new_ring(os_tid: u32) -> (u32, u32) {
    const FIRST_STAND_IN: u32 = 1 << 23;
    let id = RINGS.fetch_add(1, Relaxed) + 1;
    let bit = 1 << (os_tid % 64);
    let is_new =
        USED_TIDS.get(os_tid as usize / 64).is_some_and(|bits| bits.fetch_or(bit, Relaxed) & bit == 0);
    (id, if is_new { os_tid } else { FIRST_STAND_IN + id % (1 << 31) })
}
