//! Sleeping on a word, on Linux.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

use super::time::timespec;

/// Sleeps until `word` is woken or `timeout` is over, unless it no longer holds `expected`.
pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Duration) {
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: both pointers are to live values of the right types.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, expected, &timespec(timeout)) };
}

fn wake(word: &AtomicU32, threads: i32) {
    // SAFETY: the pointer is to a live word.
    unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, threads)
    };
}

pub(crate) fn wake_all(word: &AtomicU32) {
    wake(word, i32::MAX);
}

pub(crate) fn wake_one(word: &AtomicU32) {
    wake(word, 1);
}

/// Unlike `nanosleep`, this is no point at which `pthread_cancel` takes effect.
pub(crate) fn sleep(duration: Duration) {
    wait(&AtomicU32::new(0), 0, duration);
}
