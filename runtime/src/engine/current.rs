//! The state of the recording that is under way, if one is.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use super::clock::Rate;
use super::mailbox::{Failure, MAILBOX};
use super::settings::Settings;
use super::shared::{Lock, Published};
use super::sys::thread::Handle;
use super::sys::{self, Errno};
use super::thread::{self, Custody, Lost};
use super::writer::Writer;
use super::{control, persist, probe, signals, trigger};

pub(super) static SETTINGS: Published<Settings> = Published::new();

/// The writer's thread, until it is joined.
pub(super) static WRITER: Lock<Option<Handle>> = Lock::new(None);

/// The number of the recording, or 0. SeqCst on stores: see `ThreadState::set_limit`.
static CURRENT: AtomicU32 = AtomicU32::new(0);
/// A recording is under way, or is due in this forked child. SeqCst on stores: see `probe::invalidate`.
static ENABLED: AtomicBool = AtomicBool::new(false);
/// This is a forked child that starts its own recording at its first event. Most only call `exec`.
static DUE_IN_CHILD: AtomicBool = AtomicBool::new(false);

// All of these are relaxed: they are set before `CURRENT`, or guard no data.
static PID: AtomicU32 = AtomicU32::new(0);
static RECORDINGS: AtomicU32 = AtomicU32::new(0);
static RATE: AtomicU64 = AtomicU64::new(1);
static RINGS: AtomicU32 = AtomicU32::new(0);
/// Calls and other events that had no ring to be counted in.
static RINGLESS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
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
    if DUE_IN_CHILD.swap(false, Relaxed)
        && let Err(failure) = launch(true)
    {
        switch_off();
        failure.report();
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
    PID.store(sys::process::id(), Relaxed);
    CURRENT.store(0, SeqCst);
    forget_ringless();
    DUE_IN_CHILD.store(is_enabled(), Relaxed);
    thread::after_fork();
    // SAFETY: the process was just forked, and none of these locks is held around a call of the program's.
    unsafe {
        WRITER.reset(None);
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
    let (number, writer_cpu) = (RECORDINGS.fetch_add(1, Relaxed) + 1, settings.writer_cpu);
    PID.store(sys::process::id(), Relaxed);
    if !is_forked {
        forget_ringless();
    }
    if RINGS.swap(0, Relaxed) != 0 {
        USED_TIDS.iter().filter(|bits| bits.load(Relaxed) != 0).for_each(|bits| bits.store(0, Relaxed));
    }
    trigger::reset();
    MAILBOX.open();
    let spawned = Writer::new(settings, number, is_forked).and_then(|writer| {
        CURRENT.store(number, SeqCst);
        ENABLED.store(true, SeqCst);
        probe::invalidate();
        sys::thread::spawn(writer, writer_cpu).map_err(Failure::Resources)
    });
    if spawned.is_err() {
        switch_off();
        // A thread may have got a ring meanwhile, which no writer will close.
        Custody::take_arrivals().for_each(drop);
        persist::remove();
        MAILBOX.close(None);
    }
    *WRITER.lock() = Some(spawned?);
    Ok(())
}

/// Keeps any more calls from being recorded. The rings still have to be closed.
pub(super) fn switch_off() {
    ENABLED.store(false, SeqCst);
    CURRENT.store(0, SeqCst);
    probe::invalidate();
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

fn forget_ringless() {
    RINGLESS.iter().for_each(|count| count.store(0, Relaxed));
}

pub(super) fn count_ringless(lost: Lost) {
    if is_enabled() && lost != Lost::Nothing {
        RINGLESS[usize::from(lost == Lost::Event)].fetch_add(1, Relaxed);
    }
}

/// The calls and the other events that had no ring to be counted in.
pub(super) fn ringless() -> [u64; 2] {
    RINGLESS.each_ref().map(|count| count.load(Relaxed))
}
