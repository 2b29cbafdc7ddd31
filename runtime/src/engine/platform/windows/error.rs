//! Why a call into the system failed.

use std::{fmt, io, ptr};

use windows_sys::Win32::Foundation::{self as win, GetLastError, SetLastError};
use windows_sys::Win32::System::Diagnostics::Debug::{
    FORMAT_MESSAGE_FROM_SYSTEM, FORMAT_MESSAGE_IGNORE_INSERTS, FormatMessageW,
};

use super::text::Buffer;

/// An error of the operating system. Unlike `io::Error`, it prints without allocating.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OsError(pub(super) u32);

pub(crate) type OsResult<T> = Result<T, OsError>;

impl OsError {
    pub(crate) const NOT_FOUND: Self = Self(win::ERROR_FILE_NOT_FOUND);
    pub(crate) const EXISTS: Self = Self(win::ERROR_FILE_EXISTS);
    pub(crate) const NO_SPACE: Self = Self(win::ERROR_DISK_FULL);
    pub(crate) const TIMED_OUT: Self = Self(win::ERROR_TIMEOUT);
    /// Another process has a file's lock.
    pub(crate) const WOULD_BLOCK: Self = Self(win::ERROR_LOCK_VIOLATION);
    pub(crate) const DAMAGED: Self = Self(win::ERROR_INVALID_DATA);
    pub(super) const NO_MEMORY: Self = Self(win::ERROR_NOT_ENOUGH_MEMORY);
    pub(super) const NAME_TOO_LONG: Self = Self(win::ERROR_FILENAME_EXCED_RANGE);
    pub(super) const INVALID_NAME: Self = Self(win::ERROR_INVALID_NAME);
    // None of our calls gives these.
    pub(crate) const INTERRUPTED: Self = Self(win::ERROR_RETRY);
    pub(crate) const NO_READER: Self = Self(win::ERROR_PIPE_LISTENING);
    pub(crate) const DESCRIPTOR_LOST: Self = Self(win::ERROR_INVALID_TARGET_HANDLE);

    pub(super) fn last() -> Self {
        // SAFETY: no arguments.
        Self(unsafe { GetLastError() })
    }
}

impl fmt::Display for OsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut room, flags) = ([0; 256], FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS);
        // SAFETY: the pointer and the length are the array's, and the flags ask for no other.
        let length = unsafe {
            FormatMessageW(flags, ptr::null(), self.0, 0, room.as_mut_ptr(), room.len() as u32, ptr::null())
        };
        let text = Buffer::<768>::of_utf16(&room[..length as usize]);
        write!(f, "{} (os error {})", text.as_str().trim_end().trim_end_matches('.'), self.0)
    }
}

impl From<OsError> for io::Error {
    fn from(error: OsError) -> Self {
        Self::from_raw_os_error(error.0 as i32)
    }
}

/// Turns the 0 of a failed call into its error.
pub(super) fn check<T: PartialEq + Default>(result: T) -> OsResult<T> {
    if result == T::default() { Err(OsError::last()) } else { Ok(result) }
}

/// Puts the thread's last error back when dropped: a traced function may return between a failed call and the look at it.
pub(crate) struct KeepErrno(OsError);

impl KeepErrno {
    pub(crate) fn new() -> Self {
        Self(OsError::last())
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        // SAFETY: no arguments are pointers.
        unsafe { SetLastError(self.0.0) };
    }
}
