//! Every call into the operating system.
//!
//! Nothing here uses the global allocator, and all of it may run in a signal handler unless it says otherwise:
//! the traced program may be inside its allocator, or have crashed there.

pub(crate) mod file;
pub(crate) mod helper;
pub(crate) mod lock;
pub(crate) mod memory;
pub(crate) mod perf;
pub(crate) mod process;
pub(crate) mod seccomp;
pub(crate) mod segments;
pub(crate) mod signal;
pub(crate) mod stderr;
pub(crate) mod text;
pub(crate) mod thread;
pub(crate) mod trampoline;

use std::ffi::CStr;
use std::time::Duration;
use std::{fmt, io};

/// An `errno` value. Unlike `io::Error`, it prints without allocating.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Errno(pub(crate) i32);

pub(crate) type SysResult<T> = Result<T, Errno>;

impl Errno {
    pub(crate) fn last() -> Self {
        // SAFETY: the pointer is to this thread's `errno`, which lives as long as the thread.
        Self(unsafe { *libc::__errno_location() })
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = [0u8; 128];
        // SAFETY: the length is the buffer's.
        unsafe { libc::strerror_r(self.0, text.as_mut_ptr().cast(), text.len()) };
        let text = CStr::from_bytes_until_nul(&text).ok().and_then(|text| text.to_str().ok());
        write!(f, "{} (os error {})", text.unwrap_or("error"), self.0)
    }
}

impl From<Errno> for io::Error {
    fn from(errno: Errno) -> Self {
        Self::from_raw_os_error(errno.0)
    }
}

/// Turns the -1 of a failed call into its error.
fn check<T: PartialOrd + Default>(result: T) -> SysResult<T> {
    if result < T::default() { Err(Errno::last()) } else { Ok(result) }
}

/// Puts `errno` back when dropped: a traced function may return between a failed call and the look at its error.
pub(crate) struct KeepErrno(Errno);

impl KeepErrno {
    pub(crate) fn new() -> Self {
        Self(Errno::last())
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        // SAFETY: as in `Errno::last`.
        unsafe { *libc::__errno_location() = self.0.0 };
    }
}

fn timespec(duration: Duration) -> libc::timespec {
    libc::timespec { tv_sec: duration.as_secs() as _, tv_nsec: duration.subsec_nanos().into() }
}

/// The nanoseconds on `clock`, or 0 if it is that of a thread that has ended.
pub(crate) fn clock_ns(clock: libc::clockid_t) -> u64 {
    let mut time = timespec(Duration::ZERO);
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    (time.tv_sec as u64).wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec as u64)
}

pub(crate) fn monotonic_ns() -> u64 {
    clock_ns(libc::CLOCK_MONOTONIC)
}

/// The time since `CLOCK_MONOTONIC` read `then`.
pub(crate) fn since(then: u64) -> Duration {
    Duration::from_nanos(monotonic_ns().saturating_sub(then))
}
