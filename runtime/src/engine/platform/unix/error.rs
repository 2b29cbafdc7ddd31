//! Why a call into the system failed.

use std::ffi::CStr;
use std::{fmt, io};

use super::particular;

/// An error of the operating system. Unlike `io::Error`, it prints without allocating.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OsError(pub(super) i32);

pub(crate) type OsResult<T> = Result<T, OsError>;

impl OsError {
    pub(crate) const NOT_FOUND: Self = Self(libc::ENOENT);
    pub(crate) const EXISTS: Self = Self(libc::EEXIST);
    pub(crate) const ADDRESS_IN_USE: Self = Self(libc::EADDRINUSE);
    pub(crate) const NO_SPACE: Self = Self(libc::ENOSPC);
    pub(crate) const TIMED_OUT: Self = Self(libc::ETIMEDOUT);
    /// A pipe is full, or another process has a file's lock.
    pub(crate) const WOULD_BLOCK: Self = Self(libc::EWOULDBLOCK);
    pub(crate) const INTERRUPTED: Self = Self(libc::EINTR);
    /// A pipe has not been opened for reading.
    pub(crate) const NO_READER: Self = Self(libc::ENXIO);
    /// The program has closed or reused our descriptor.
    pub(crate) const DESCRIPTOR_LOST: Self = Self(libc::EBADF);
    /// A thread of ours is not there.
    pub(crate) const NO_THREAD: Self = Self(libc::ESRCH);
    pub(crate) const DAMAGED: Self = Self(particular::DAMAGED);
    pub(super) const NO_MEMORY: Self = Self(libc::ENOMEM);
    pub(super) const NAME_TOO_LONG: Self = Self(libc::ENAMETOOLONG);
    pub(super) const INVALID_NAME: Self = Self(libc::EINVAL);

    /// Whether a policy of the system is the cause.
    #[cfg(flightline_sleds)]
    pub(crate) fn is_refusal(self) -> bool {
        [libc::EACCES, libc::EPERM].contains(&self.0)
    }

    pub(super) fn last() -> Self {
        // SAFETY: the pointer is to this thread's `errno`, which lives as long as the thread.
        Self(unsafe { *particular::errno_location() })
    }
}

impl fmt::Display for OsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = [0u8; 128];
        particular::describe_error(self.0, &mut text);
        let text = CStr::from_bytes_until_nul(&text).ok().and_then(|text| text.to_str().ok());
        write!(f, "{} (os error {})", text.unwrap_or("error"), self.0)
    }
}

impl From<OsError> for io::Error {
    fn from(error: OsError) -> Self {
        Self::from_raw_os_error(error.0)
    }
}

/// Turns the -1 of a failed call into its error.
pub(super) fn check<T: PartialOrd + Default>(result: T) -> OsResult<T> {
    if result < T::default() { Err(OsError::last()) } else { Ok(result) }
}

/// Puts `errno` back when dropped: a traced function may return between a failed call and the look at its error.
pub(crate) struct KeepErrno(OsError);

impl KeepErrno {
    pub(crate) fn new() -> Self {
        Self(OsError::last())
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        // SAFETY: as in `OsError::last`.
        unsafe { *particular::errno_location() = self.0.0 };
    }
}
