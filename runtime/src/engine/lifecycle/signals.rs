//! The signals that end a process, and the one that asks for a snapshot.
//!
//! A handler writes no file. It asks the writer to, waits, and then lets happen whatever would have happened
//! without it. That takes little stack, and only calls that are safe in a handler.

mod death;
mod handler;
mod hooks;

pub(super) use self::death::wait_for_fatal_signals;
#[cfg(flightline_sleds)]
pub(super) use self::hooks::note_that_main_is_not_rusts;
pub(super) use self::hooks::{detach, install, install_in_child, install_late, note_load, uninstall};
