//! Sleeping on a word, which POSIX has no call for. macOS has one since 14.4; without it, a sleeper looks now and then.

use std::ffi::{CStr, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU32};
use std::time::Duration;

use super::clock;
use super::time::timespec;

const BETWEEN_LOOKS: Duration = Duration::from_millis(1);

/// The address, its value and size, flags, a clock and nanoseconds.
type Wait = unsafe extern "C" fn(*mut u32, u64, usize, u32, u32, u64) -> i32;
/// The address, its size and flags.
type Wake = unsafe extern "C" fn(*mut u32, usize, u32) -> i32;

// Null, or the system's functions. Relaxed: they are set when the binary is loaded, before any thread of ours.
static WAIT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
static WAKE: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());

/// To link against them would keep the program from starting on an older system. Not for signal handlers.
pub(super) fn find_system_calls() {
    // SAFETY: the name ends in a zero.
    let find = |name: &CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    WAKE.store(find(c"os_sync_wake_by_address_all"), Relaxed);
    WAIT.store(find(c"os_sync_wait_on_address_with_timeout"), Relaxed);
}

/// Sleeps until `word` is woken or `timeout` is over, unless it no longer holds `expected`.
pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Duration) {
    const OS_CLOCK_MACH_ABSOLUTE_TIME: u32 = 32;
    // SAFETY: it is null or a function of that type.
    if let Some(wait) = unsafe { std::mem::transmute::<*mut c_void, Option<Wait>>(WAIT.load(Relaxed)) } {
        let nanoseconds = timeout.as_nanos() as u64;
        // SAFETY: the pointer is to a live word of this size.
        unsafe { wait(word.as_ptr(), expected.into(), 4, 0, OS_CLOCK_MACH_ABSOLUTE_TIME, nanoseconds) };
        return;
    }
    let began = clock::monotonic_ns();
    // Relaxed: callers read the word again, as they must after any early wake.
    while let Some(left) = timeout.checked_sub(clock::since(began)).filter(|_| word.load(Relaxed) == expected)
    {
        sleep(left.min(BETWEEN_LOOKS));
    }
}

pub(crate) fn wake_all(word: &AtomicU32) {
    // SAFETY: it is null or a function of that type.
    if let Some(wake) = unsafe { std::mem::transmute::<*mut c_void, Option<Wake>>(WAKE.load(Relaxed)) } {
        // SAFETY: the pointer is to a live word of this size.
        unsafe { wake(word.as_ptr(), 4, 0) };
    }
}

pub(crate) use wake_all as wake_one;

pub(crate) fn sleep(duration: Duration) {
    // SAFETY: the first pointer is to a `timespec`, and the second is optional.
    unsafe { libc::nanosleep(&timespec(duration), std::ptr::null_mut()) };
}
