//! What POSIX leaves to each system, on Linux. `macos.rs` has the same names.

use std::ffi::CStr;

pub(super) use libc::{
    __errno_location as errno_location, CLOCK_MONOTONIC as MONOTONIC_CLOCK, EUCLEAN as DAMAGED,
};

use super::binary::Binary;
use super::text::Buffer;
use super::time::clock_ns;
use super::{OsError, check, clock, file, loaded, process};

/// The start of a `sigset_t`, with a bit for each signal.
pub(super) type SignalBits = u64;

pub(super) fn describe_error(code: i32, text: &mut [u8]) {
    // The `libc` crate has no `LC_ALL_MASK` for musl.
    const EVERY_CATEGORY: i32 = (1 << libc::LC_ALL) - 1;
    // In any locale but "C", which is a static of libc's, glibc allocates to look for a translation.
    // SAFETY: the name ends in a zero, the length is the buffer's, and the thread gets its locale back.
    unsafe {
        let own = libc::uselocale(libc::newlocale(EVERY_CATEGORY, c"C".as_ptr(), std::ptr::null_mut()));
        libc::strerror_r(code, text.as_mut_ptr().cast(), text.len());
        libc::uselocale(own);
    }
}

/// A thread of this process, as the kernel knows it.
pub(crate) struct OsThread(u32);

impl OsThread {
    pub(crate) fn current() -> Self {
        // SAFETY: no arguments.
        Self(unsafe { libc::syscall(libc::SYS_gettid) as u32 })
    }

    pub(crate) fn id(&self) -> u32 {
        self.0
    }

    pub(crate) fn name(&self) -> Option<[u8; 16]> {
        let (mut room, mut name) = ([0; 16], [0; 16]);
        let path = Buffer::<48>::formatted(format_args!("/proc/self/task/{}/comm", self.0));
        let read = file::read_start(&path, &mut room).strip_suffix(b"\n")?;
        name[..read.len()].copy_from_slice(read);
        Some(name)
    }

    /// Whether it has run its last instruction, its destructors included.
    pub(crate) fn is_gone(&self) -> bool {
        // SAFETY: no arguments are pointers, and signal 0 is not sent.
        check(unsafe { libc::syscall(libc::SYS_tgkill, process::id(), self.0, 0) })
            == Err(OsError(libc::ESRCH))
    }

    /// The nanoseconds for which it has run, or 0 if it has ended.
    pub(crate) fn cpu_time_ns(&self) -> u64 {
        // The kernel's MAKE_THREAD_CPUCLOCK(tid, CPUCLOCK_SCHED).
        clock_ns(!(self.0 as i32) << 3 | 6)
    }
}

/// Whether the calling thread is the process's first.
pub(crate) fn is_main(own: &OsThread) -> bool {
    own.0 == process::id()
}

/// The kernel's name for the calling thread.
pub(crate) fn own_name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name
}

pub(super) fn set_own_name(name: &CStr) {
    // SAFETY: the name ends in a zero.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

pub(crate) fn current_cpu() -> u16 {
    // SAFETY: no arguments.
    unsafe { libc::sched_getcpu() }.max(0) as u16
}

/// Whether the program is set-uid or set-gid, or its file has given it capabilities.
pub(crate) fn is_privileged() -> bool {
    // SAFETY: no arguments are pointers.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

pub(super) fn program_name() -> *const libc::c_char {
    unsafe extern "C" {
        static program_invocation_short_name: *const libc::c_char;
    }
    // SAFETY: libc sets it before any constructor runs.
    unsafe { program_invocation_short_name }
}

/// The wall-clock time at which this process began, rounded down to the kernel's tick.
pub(crate) fn started_ns() -> Option<u64> {
    let mut room = [0; 1024];
    let status = file::read_start(&Buffer::<24>::of("/proc/self/stat"), &mut room);
    let after_name = str::from_utf8(status.rsplit(|&byte| byte == b')').next()?).ok()?;
    let hundredths_since_boot: u64 = after_name.split_whitespace().nth(19)?.parse().ok()?;
    let age = clock_ns(libc::CLOCK_BOOTTIME).saturating_sub(hundredths_since_boot * 10_000_000);
    clock::wall_ns().checked_sub(age)
}

pub(super) fn find_binary() -> Binary {
    let mut binary = Binary::default();
    loaded::each_object(|object| {
        let thread_locals = object.segments_of(libc::PT_TLS).map(|segment| segment.p_memsz + segment.p_align);
        binary.thread_local_bytes += thread_locals.sum::<u64>() as usize;
        if object.is_ours() {
            let build_id = object.build_id().unwrap_or_default();
            binary.build_id = build_id.iter().take(64).map(|byte| format!("{byte:02x}")).collect();
            binary.is_executable = object.is_executable;
        }
    });
    binary
}

/// The signal goes to the thread that writes, and ours block it.
pub(super) fn raise_no_sigpipe_for(_fd: i32) {}

/// The stack pointer of the code that a signal has interrupted.
pub(super) fn stack_pointer_in(context: &libc::ucontext_t) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    let pointer = context.uc_mcontext.gregs[libc::REG_RSP as usize];
    #[cfg(target_arch = "aarch64")]
    let pointer = context.uc_mcontext.sp;
    Some(pointer as usize)
}
