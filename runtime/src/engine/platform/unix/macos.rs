//! What POSIX leaves to each system, on macOS. `linux.rs` has the same names.
//!
//! This is the part of the engine that has only been compiled. `docs/systems.md` lists what it counts on.

use std::ffi::CStr;
use std::mem::MaybeUninit;

pub(super) use libc::{__error as errno_location, CLOCK_UPTIME_RAW as MONOTONIC_CLOCK, EBADMSG as DAMAGED};

use super::binary::Binary;
use super::{OsError, OsResult, process, text};

/// A `sigset_t`, with a bit for each signal.
pub(super) type SignalBits = u32;

pub(super) fn describe_error(code: i32, text: &mut [u8]) {
    // SAFETY: the pointer and the length are a slice's.
    unsafe { libc::strerror_r(code, text.as_mut_ptr().cast(), text.len()) };
}

/// What the kernel says of this process, or of its thread with the id in `argument`.
///
/// # Safety
///
/// `T` is the struct that `flavour` fills.
unsafe fn ask_kernel<T>(flavour: i32, argument: u64) -> OsResult<T> {
    let (mut answer, size) = (MaybeUninit::<T>::uninit(), size_of::<T>() as i32);
    // SAFETY: the pointer and the size are the answer's, and a call that gives that size has filled it.
    unsafe {
        let filled =
            libc::proc_pidinfo(process::id() as i32, flavour, argument, answer.as_mut_ptr().cast(), size);
        if filled == size { Ok(answer.assume_init()) } else { Err(OsError::last()) }
    }
}

/// A thread of this process, by the id that no other thread has until the next boot.
pub(crate) struct OsThread(u64);

impl OsThread {
    pub(crate) fn current() -> Self {
        let mut id = 0;
        // SAFETY: no thread means the calling one, and the pointer is to an integer.
        unsafe { libc::pthread_threadid_np(0, &mut id) };
        Self(id)
    }

    pub(crate) fn id(&self) -> u32 {
        self.0 as u32
    }

    fn facts(&self) -> OsResult<libc::proc_threadinfo> {
        const PROC_PIDTHREADID64INFO: i32 = 15;
        // SAFETY: that is its struct.
        unsafe { ask_kernel(PROC_PIDTHREADID64INFO, self.0) }
    }

    pub(crate) fn name(&self) -> Option<[u8; 16]> {
        self.facts().ok().map(|facts| text::thread_name(&facts.pth_name.map(|byte| byte as u8)))
    }

    /// Whether it has run its last instruction, its destructors included.
    pub(crate) fn is_gone(&self) -> bool {
        // The error is the same if the kernel does not find the process.
        self.facts().err() == Some(OsError(libc::ESRCH)) && Self::current().facts().is_ok()
    }

    /// The nanoseconds for which it has run, or 0 if it has ended.
    pub(crate) fn cpu_time_ns(&self) -> u64 {
        self.facts().map_or(0, |facts| (facts.pth_user_time + facts.pth_system_time).max(1))
    }
}

/// Whether the calling thread is the process's first.
pub(crate) fn is_main(_own: &OsThread) -> bool {
    // SAFETY: no arguments.
    unsafe { libc::pthread_main_np() == 1 }
}

pub(crate) fn own_name() -> [u8; 16] {
    OsThread::current().name().unwrap_or_default()
}

pub(super) fn set_own_name(name: &CStr) {
    // SAFETY: the name ends in a zero.
    unsafe { libc::pthread_setname_np(name.as_ptr()) };
}

/// Not every version says.
pub(crate) fn current_cpu() -> u16 {
    0
}

/// Whether the program is set-uid or set-gid.
pub(crate) fn is_privileged() -> bool {
    // SAFETY: no arguments.
    unsafe { libc::issetugid() != 0 }
}

pub(super) fn program_name() -> *const libc::c_char {
    // SAFETY: no arguments.
    unsafe { libc::getprogname() }
}

/// The wall-clock time at which this process began.
pub(crate) fn started_ns() -> Option<u64> {
    // SAFETY: that is its struct.
    let facts: libc::proc_bsdinfo = unsafe { ask_kernel(libc::PROC_PIDTBSDINFO, 0) }.ok()?;
    Some(facts.pbi_start_tvsec * 1_000_000_000 + facts.pbi_start_tvusec * 1000)
}

pub(super) fn find_binary() -> Binary {
    const MH_EXECUTE: u32 = 2;
    // SAFETY: an image begins with its Mach-O header, whose fourth word is the kind of file.
    let kind = process::own_image().map(|image| unsafe { image.dli_fbase.cast::<u32>().add(3).read() });
    Binary { is_executable: kind == Some(MH_EXECUTE), ..Binary::default() }
}

/// The signal would go to any thread of the program.
pub(super) fn raise_no_sigpipe_for(fd: i32) {
    const F_SETNOSIGPIPE: i32 = 73;
    // SAFETY: no arguments are pointers.
    unsafe { libc::fcntl(fd, F_SETNOSIGPIPE, 1) };
}

/// It is needed only for a small alternate stack, and Rust's has 128 KiB here.
pub(super) fn stack_pointer_in(_context: &libc::ucontext_t) -> Option<usize> {
    None
}
