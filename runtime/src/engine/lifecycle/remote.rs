//! `FLIGHTLINE_CONTROL`: the two threads that take `flightline control`, from their start to their end.
//!
//! The listener has descriptors of its own, so the program cannot close its socket and a child does not inherit it. It
//! never allocates or waits for the program, and answers `status` itself. The agent carries out all else, as a thread of
//! the program would: with the program's allocator, and with its descriptors, which the threads that it starts need.

mod actions;
mod desk;
mod listener;
mod reply;

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use self::desk::DESK;
use super::launch::{self, HELPER_STACK, WRITER_STACK};
use crate::Config;
use crate::engine::platform::binary::Binary;
use crate::engine::platform::fork::{self, per_process};
use crate::engine::platform::lock::Lock;
use crate::engine::platform::published::Published;
use crate::engine::platform::socket::Socket;
use crate::engine::platform::stderr::{self, say};
use crate::engine::platform::sync::{AtomicBool, AtomicUsize};
use crate::engine::platform::thread::{self, Handle};
use crate::engine::platform::{OsResult, file, process, seccomp, signal};

/// What `flightline control start` begins with.
static DEFAULTS: Published<Config> = Published::new();

// Relaxed: they are set before the threads are started, and a new child has one thread.
/// This process takes control, and so do its children.
static IS_WANTED: AtomicBool = AtomicBool::new(false);
static IS_IN_EXECUTABLE: AtomicBool = AtomicBool::new(false);
static THREAD_LOCAL_BYTES: AtomicUsize = AtomicUsize::new(0);

per_process! {
    /// Relaxed: it only picks the one thread that starts ours.
    static HAS_TRIED: AtomicBool = AtomicBool::new(false);
    /// The agent and the listener, until they are joined.
    static THREADS: Lock<[Option<Handle>; 2]> = Lock::new([None, None]);
}

fn report(cause: impl fmt::Display) {
    say(format_args!("FLIGHTLINE_CONTROL has no effect: {cause}"));
}

/// Notes the settings of a `start`, and begins to take control if they ask for that.
pub(super) fn take_settings(config: &Config) {
    if config.control && !IS_WANTED.load(Relaxed) {
        if process::is_privileged() {
            return report("a set-uid program takes no control");
        } else if let Err(call) = seccomp::try_calls().and_then(|()| seccomp::try_socket_calls()) {
            return report(format_args!("a seccomp filter forbids {call}"));
        }
        let binary = Binary::find();
        IS_IN_EXECUTABLE.store(binary.is_executable, Relaxed);
        THREAD_LOCAL_BYTES.store(binary.thread_local_bytes, Relaxed);
        stderr::remember_identity();
        launch::watch_forks();
        IS_WANTED.store(true, Relaxed);
    }
    if IS_WANTED.load(Relaxed) {
        DEFAULTS.replace(Some(config.clone()));
        listen_if_due();
    }
}

pub(super) fn is_due() -> bool {
    IS_WANTED.load(Relaxed) && !HAS_TRIED.load(Relaxed) && fork::owns_statics()
}

/// It does not use the global allocator, so that a forked child can do it from inside one.
#[inline(never)]
pub(super) fn listen_if_due() {
    // A handler on this thread might end the process, and would wait for the lock.
    signal::with_all_blocked(|| {
        if is_due()
            && !HAS_TRIED.swap(true, Relaxed)
            // A child that separates privileges has a filter of its own. Not even a message is safe under that.
            && !seccomp::has_filter_untried_for_sockets()
            && let Err(error) = spawn_threads()
        {
            dismiss();
            report(format_args!("cannot listen: {error}"));
        }
    });
}

fn spawn_threads() -> OsResult<()> {
    let (mut threads, thread_locals) = (THREADS.lock(), THREAD_LOCAL_BYTES.load(Relaxed));
    let is_in_executable = IS_IN_EXECUTABLE.load(Relaxed);
    threads[0] = Some(thread::spawn(c"flightline-act", WRITER_STACK + thread_locals, run_agent)?);
    let run_listener = move || {
        listener::run(is_in_executable);
        DESK.forget_socket();
    };
    threads[1] = Some(thread::spawn(c"flightline-ctl", HELPER_STACK + thread_locals, run_listener)?);
    DESK.await_threads()
}

fn run_agent() {
    DESK.serve(actions::carry_out);
    // No other thread can reach the listener's descriptors, so only a client can wake it. This thread is sure to be in
    // its network namespace.
    let wake = |name| {
        file::leave_shared_descriptors();
        Socket::connect(&name).is_ok()
    };
    if DESK.socket_name().is_some_and(|name| seccomp::has_filter_untried_for_sockets() || !wake(name)) {
        DESK.note_listener_asleep();
    }
}

#[cfg(flightline_sleds)]
pub(super) fn has_threads() -> bool {
    THREADS.with(|threads| threads.iter().any(Option::is_some))
}

/// Ends both threads for good.
pub(super) fn dismiss() {
    IS_WANTED.store(false, Relaxed);
    let [agent, listener] = THREADS.with(std::mem::take);
    DESK.close();
    DESK.dismiss_agent();
    agent.into_iter().for_each(Handle::join);
    // In a library it wakes by itself now and then.
    if !(DESK.is_listener_asleep() && IS_IN_EXECUTABLE.load(Relaxed)) {
        listener.into_iter().for_each(Handle::join);
    }
}

/// Makes sure that no request starts a recording after the last one is finished.
pub(super) fn close_at_unload() {
    match IS_WANTED.load(Relaxed) && fork::owns_statics() {
        true if IS_IN_EXECUTABLE.load(Relaxed) => DESK.close(),
        // The library's code is about to be unmapped.
        true => dismiss(),
        false => {}
    }
}
