//! `xray-fdr` and `xray-basic`: the states that each goes through.

use std::ffi::c_char;
use std::sync::{Mutex, MutexGuard, PoisonError};

use flightline::__private::xray::LogMode;
use flightline_format::Header;

use super::handlers;
use super::recorder::{self, Ended};
use crate::text::bytes_of;

// `XRayLogInitStatus` and `XRayLogFlushStatus`. They are not enums, because a program's own mode may give any number.
pub(super) const UNINITIALIZED: u32 = 0;
const INITIALIZED: u32 = 2;
const FINALIZED: u32 = 4;
pub(super) const NOT_FLUSHING: u32 = 0;
pub(super) const FLUSHED: u32 = 2;

enum Fdr {
    Uninitialized,
    Initialized,
    Finalized(Ended),
}

static FDR: Mutex<Fdr> = Mutex::new(Fdr::Uninitialized);

fn fdr() -> MutexGuard<'static, Fdr> {
    FDR.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Fdr {
    fn status(&self) -> u32 {
        match self {
            Self::Uninitialized => UNINITIALIZED,
            Self::Initialized => INITIALIZED,
            Self::Finalized(_) => FINALIZED,
        }
    }
}

/// # Safety
///
/// `configuration` must be null or have `size` bytes, or end in a zero if `size` is 0.
unsafe fn begin(mode: LogMode, configuration: *const c_char, size: usize) -> bool {
    // SAFETY: the caller vouches for it.
    let bytes = unsafe { bytes_of(configuration, if size == 0 { isize::MAX as usize } else { size }) };
    let is_begun = recorder::begin(mode, &String::from_utf8_lossy(bytes));
    if is_begun {
        handlers::remove_all();
    }
    is_begun
}

pub(super) unsafe extern "C" fn init_fdr(
    _: usize,
    _: usize,
    configuration: *const c_char,
    size: usize,
) -> u32 {
    if configuration.is_null() {
        return UNINITIALIZED;
    }
    let mut fdr = fdr();
    // SAFETY: that is what `xray_log_interface.h` asks of the program.
    if matches!(*fdr, Fdr::Uninitialized) && unsafe { begin(LogMode::Fdr, configuration, size) } {
        *fdr = Fdr::Initialized;
    }
    fdr.status()
}

/// The file is written here already, since the recording ends here.
pub(super) extern "C" fn finalize_fdr() -> u32 {
    let mut fdr = fdr();
    if matches!(*fdr, Fdr::Initialized) {
        *fdr = Fdr::Finalized(recorder::end(LogMode::Fdr));
    }
    fdr.status()
}

pub(super) extern "C" fn flush_fdr() -> u32 {
    let mut fdr = fdr();
    let status = match &*fdr {
        Fdr::Uninitialized | Fdr::Initialized => return NOT_FLUSHING,
        Fdr::Finalized(Ended::InFile(_) | Ended::InMemory(_)) => FLUSHED,
        Fdr::Finalized(Ended::Elsewhere) => flush_stream(),
        Fdr::Finalized(Ended::Lost) => NOT_FLUSHING,
    };
    *fdr = Fdr::Uninitialized;
    status
}

/// Gives `process` the header and then the blocks of a log that is finalized and not yet flushed, if there is one.
pub(super) fn process_fdr_buffers(process: impl FnMut(&[u8])) -> u32 {
    let bytes = match &*fdr() {
        Fdr::Uninitialized | Fdr::Initialized | Fdr::Finalized(Ended::Elsewhere) => return FLUSHED,
        Fdr::Finalized(Ended::InMemory(bytes)) => Some(bytes.clone()),
        Fdr::Finalized(Ended::InFile(path)) => path.is_file().then(|| std::fs::read(path).ok()).flatten(),
        Fdr::Finalized(Ended::Lost) => None,
    };
    let parts = bytes.as_ref().and_then(|bytes| bytes.split_at_checked(Header::SIZE));
    parts.map_or(NOT_FLUSHING, |(header, blocks)| {
        [header, blocks].into_iter().for_each(process);
        FLUSHED
    })
}

pub(super) unsafe extern "C" fn init_basic(
    _: usize,
    _: usize,
    configuration: *const c_char,
    size: usize,
) -> u32 {
    // SAFETY: that is what `xray_log_interface.h` asks of the program.
    if unsafe { begin(LogMode::Basic, configuration, size) } { INITIALIZED } else { UNINITIALIZED }
}

/// Clang's basic mode goes on logging to the same file after this, for as long as functions are patched.
pub(super) extern "C" fn finalize_basic() -> u32 {
    FINALIZED
}

pub(super) extern "C" fn flush_stream() -> u32 {
    if flightline::flush().is_ok() { FLUSHED } else { NOT_FLUSHING }
}
