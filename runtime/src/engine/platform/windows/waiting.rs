//! Sleeping on a word. A timeout ends at a tick of the system's timer, by default one of 64 in a second.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

use windows_sys::Win32::System::Threading::{Sleep, WaitOnAddress, WakeByAddressAll, WakeByAddressSingle};

fn milliseconds(duration: Duration) -> u32 {
    duration.as_micros().div_ceil(1000) as u32
}

/// Sleeps until `word` is woken or `timeout` is over, unless it no longer holds `expected`.
pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Duration) {
    // SAFETY: both pointers are to live words of this size.
    unsafe { WaitOnAddress(word.as_ptr().cast(), (&raw const expected).cast(), 4, milliseconds(timeout)) };
}

pub(crate) fn wake_all(word: &AtomicU32) {
    // SAFETY: the address is only a key.
    unsafe { WakeByAddressAll(word.as_ptr().cast()) };
}

pub(crate) fn wake_one(word: &AtomicU32) {
    // SAFETY: the address is only a key.
    unsafe { WakeByAddressSingle(word.as_ptr().cast()) };
}

pub(crate) fn sleep(duration: Duration) {
    // SAFETY: no arguments are pointers.
    unsafe { Sleep(milliseconds(duration)) };
}
