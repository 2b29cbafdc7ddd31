//! Starts the threads of a recording, for `start` and for a forked child. It does not use the global allocator, so
//! that a child can do it from inside one.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{remote, signals};
use crate::engine::platform::fork::{self, per_process};
use crate::engine::platform::helper::{OPENER, PRINTER};
use crate::engine::platform::lock::Lock;
use crate::engine::platform::published::ReadGuard;
use crate::engine::platform::sync::{self, AtomicBool, AtomicU32};
use crate::engine::platform::thread::Handle;
use crate::engine::platform::{self, KeepErrno, OsError, OsResult, signal, stack};
use crate::engine::recording::mailbox::MAILBOX;
use crate::engine::recording::outcome::Failure;
use crate::engine::recording::settings::Settings;
use crate::engine::recording::{self, LIFECYCLE, LifecycleCallbacks, SETTINGS, losses};
use crate::engine::registry::catalog::{FUNCTIONS, SITES};
use crate::engine::{policy, thread, writer};

/// The stacks of our threads. The writer's holds several paths and buffers, and in a debug build copies of each.
pub(super) const WRITER_STACK: usize = 1 << 20;
pub(super) const HELPER_STACK: usize = 256 << 10;
/// On Windows the caller does the writer's first steps, which were seen to take two thirds of this.
#[cfg(windows)]
const STACK_TO_BEGIN: usize = if cfg!(debug_assertions) { 600 << 10 } else { 160 << 10 };

per_process! {
    /// The recording's own threads, until they are joined.
    static THREADS: Lock<[Option<Handle>; 3]> = Lock::new([const { None }; 3]);
    /// Relaxed: it only picks the one thread of a child that starts its recording.
    static HAS_LAUNCHED: AtomicBool = AtomicBool::new(false);
}

/// Relaxed: a new child has one thread.
static NOTICED_BY_EVENT: AtomicBool = AtomicBool::new(false);

/// Starts a recording with the published settings.
pub(super) fn start() -> Result<(), Failure> {
    #[cfg(windows)]
    if platform::thread::stack_left() < STACK_TO_BEGIN {
        return Err(Failure::SmallStack(STACK_TO_BEGIN));
    }
    watch_forks();
    HAS_LAUNCHED.store(true, Relaxed);
    losses::reset();
    // First, so that there is no moment with events in a ring and no handler to save them.
    signals::install();
    launch(false).inspect_err(|_| signals::uninstall())
}

pub(super) fn watch_forks() {
    LIFECYCLE.get_or_init(|| &LifecycleCallbacks {
        start_if_forked,
        install_late_handlers: signals::install_late,
    });
    fork::watch(after_fork);
}

extern "C" fn after_fork() {
    // A fork handler that libc runs before this one may have had the child's first event.
    if !(NOTICED_BY_EVENT.swap(false, Relaxed) && fork::owns_statics()) {
        leave_parent();
    }
}

fn leave_parent() {
    let _errno = KeepErrno::new();
    // SAFETY: this is a child's only thread. Only a signal handler could have forked inside the engine, and a lock
    // that guards any data is held with handlers kept out.
    unsafe { fork::notice() };
    thread::leave_parents_ring();
    #[cfg(flightline_sleds)]
    policy::patching::protect_after_fork();
    if remote::is_due() && !recording::is_enabled() {
        policy::word::unresolve_probes();
    }
}

fn start_if_forked() {
    if recording::is_enabled() && !fork::owns_statics() {
        NOTICED_BY_EVENT.store(true, Relaxed);
        leave_parent();
    }
    let is_due = || recording::is_enabled() && recording::number() == 0;
    // Starting takes more stack than a handler may have, and calls that are not safe in one.
    if !(is_due() || remote::is_due()) || stack::is_on_alternate_stack() {
        return;
    }
    if is_due() && !HAS_LAUNCHED.swap(true, Relaxed) {
        launch_in_child();
    }
    remote::listen_if_due();
    // Another thread of the child may be starting it just now.
    (0..10_000).take_while(|_| is_due()).for_each(|_| sync::sleep(Duration::from_micros(50)));
}

/// Not inlined: its caller may be on a handler's small stack, and a failure is large.
#[inline(never)]
fn launch_in_child() {
    signals::install_in_child();
    if let Err(failure) = launch(true) {
        policy::switch_off();
        failure.report();
    }
}

#[inline(never)]
fn launch(is_forked: bool) -> Result<(), Failure> {
    static RECORDINGS: AtomicU32 = AtomicU32::new(0);
    // A handler on this thread would wait for a writer that only this thread can start.
    signal::with_all_blocked(|| {
        let settings = SETTINGS.read().ok_or(Failure::Resources(OsError::NOT_FOUND))?;
        thread::ids::reset();
        FUNCTIONS.ask_for_memory_again();
        SITES.ask_for_memory_again();
        MAILBOX.open();
        // Relaxed: the counter only shares out numbers.
        if let Err(error) = spawn_threads(settings, RECORDINGS.fetch_add(1, Relaxed) + 1, is_forked) {
            dismiss_helpers();
            MAILBOX.close(Some(Err(Failure::Resources(error))));
        }
        MAILBOX.await_start().inspect_err(|_| join_threads())
    })
}

#[cfg(unix)]
fn spawn_threads(settings: ReadGuard<'static, Settings>, number: u32, is_forked: bool) -> OsResult<()> {
    let (mut threads, thread_locals) = (THREADS.lock(), settings.binary.thread_local_bytes);
    let [writer, helpers @ ..] = &mut *threads;
    let needed = [cfg!(linux_features).then_some(&PRINTER), settings.needs_opener().then_some(&OPENER)];
    for (slot, helper) in helpers.iter_mut().zip(needed.into_iter().flatten()) {
        *slot = Some(helper.spawn(HELPER_STACK + thread_locals)?);
    }
    let run = move || {
        platform::file::leave_shared_descriptors();
        writer::begin(settings, number, is_forked, platform::thread::pin_to)
            .into_iter()
            .for_each(writer::run);
        dismiss_helpers();
    };
    *writer = Some(platform::thread::spawn(c"flightline", WRITER_STACK + thread_locals, run)?);
    Ok(())
}

/// No thread starts while a DLL is being loaded. So the caller begins the recording, and the writer takes it over.
#[cfg(windows)]
fn spawn_threads(settings: ReadGuard<'static, Settings>, number: u32, is_forked: bool) -> OsResult<()> {
    static BEGUN: Lock<Option<writer::Writer>> = Lock::new(None);
    let mut begun = BEGUN.lock();
    let run = || BEGUN.with(Option::take).into_iter().for_each(writer::run);
    let thread = platform::thread::spawn(c"flightline", WRITER_STACK, run)?;
    *begun = writer::begin(settings, number, is_forked, |core| thread.pin_to(core));
    // Without a recording it ends by itself, and joining it might wait for the loader.
    THREADS.lock()[0] = begun.is_some().then_some(thread);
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

pub(super) fn has_threads() -> bool {
    THREADS.lock().iter().any(Option::is_some)
}
