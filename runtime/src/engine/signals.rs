//! The signals that end a process, and the one that asks for a snapshot.
//!
//! A handler writes no file. It asks the writer to, waits, and then lets happen whatever would have happened
//! without it. That takes little stack, and only calls that are safe in a handler.

mod death;
mod handler;
mod hooks;

pub(super) use self::death::give_way_to_signals;
pub(super) use self::hooks::{detach, install, install_fault_handlers_when_due, note_load, uninstall};

/// The signals by which a process is asked to end.
const TERMINATIONS: [i32; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];

/// # Safety
///
/// The process was just forked.
pub(super) unsafe fn after_fork() {
    death::after_fork();
    // SAFETY: the caller's promise.
    unsafe { hooks::after_fork() };
}
