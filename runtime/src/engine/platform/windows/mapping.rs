//! Ranges of addresses, from `VirtualAlloc`.

use std::ptr::{self, NonNull};

use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, MEM_RESET, PAGE_READWRITE, VirtualAlloc, VirtualFree,
};

use super::{OsError, OsResult};

pub(crate) fn page_size() -> usize {
    4096
}

/// Windows sets none.
pub(crate) fn address_space_limit() -> Option<usize> {
    None
}

/// A range of addresses that is ours until this is dropped.
pub(crate) struct Mapping {
    pub(super) start: NonNull<u8>,
    pub(super) bytes: usize,
}

// SAFETY: a mapping belongs to no thread, and this type only gives out its address.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Zeroed pages, which take memory only once they are written. All count against the system's limit on commitments.
    pub(crate) fn anonymous(bytes: usize) -> OsResult<Self> {
        // SAFETY: the system picks an address that is not in use.
        let start = unsafe { VirtualAlloc(ptr::null(), bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) };
        NonNull::new(start.cast()).map(|start| Self { start, bytes }).ok_or_else(OsError::last)
    }

    pub(crate) fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    /// There is no fork.
    pub(crate) fn wipe_on_fork_from(&self, _offset: usize) {}

    /// Gives the memory back but keeps the addresses. It must hold only atomics.
    pub(super) fn discard(&self) {
        // SAFETY: the range is ours and stays committed. To its users, any page of atomics may be set to zero.
        unsafe { VirtualAlloc(self.start().cast(), self.bytes, MEM_RESET, PAGE_READWRITE) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the range is ours, and whatever borrowed it is gone.
        unsafe { VirtualFree(self.start().cast(), 0, MEM_RELEASE) };
    }
}
