//! Our messages, and making sure that descriptor 2 is still a place for them.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;

use super::file::{self, Status};
use super::helper::PRINTER;
use super::sync::AtomicU64;
use super::text::Buffer;
use super::{check, signal};

/// The device and the inode of stderr when recording last began, or zeros. Relaxed: they guard no data.
static AT_START: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

/// Takes whatever descriptor 2 is now for stderr.
pub(crate) fn remember_identity() {
    let identity =
        Status::of_descriptor(libc::STDERR_FILENO).map_or([u64::MAX; 2], |status| status.identity());
    AT_START.iter().zip(identity).for_each(|(word, value)| word.store(value, Relaxed));
}

/// A program that closes stderr gets its number back for its next file or socket, which is no place for our words.
/// One that redirects stderr puts a log or a terminal there, and lets its children inherit it.
fn is_still_stderr() -> bool {
    // SAFETY: no arguments are pointers.
    let flags = |which| check(unsafe { libc::fcntl(libc::STDERR_FILENO, which) });
    let at_start = AT_START.each_ref().map(|word| word.load(Relaxed));
    flags(libc::F_GETFD) == Ok(0)
        && Status::of_descriptor(libc::STDERR_FILENO).is_ok_and(|status| {
            [[0; 2], status.identity()].contains(&at_start)
                || status.is_character_device()
                || flags(libc::F_GETFL).is_ok_and(|flags| flags & libc::O_ACCMODE == libc::O_WRONLY)
        })
}

/// Prints one line on stderr, unless that would block or raise a signal.
#[inline(never)]
pub(crate) fn say(message: fmt::Arguments<'_>) {
    // No more than a pipe takes in one piece once it has said that it has room.
    let mut line = Buffer::<2048>::formatted(format_args!("flightline: {message}"));
    let line = line.end_line();
    let print = || {
        if is_still_stderr() && file::wait_until_writable(libc::STDERR_FILENO, 200) {
            // SAFETY: the pointer and the length are a slice's.
            let write =
                || check(unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) });
            let _ = signal::without_write_signals(write);
        }
    };
    PRINTER.run(print).unwrap_or_else(print);
}
