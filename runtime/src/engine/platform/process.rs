//! The process: its id, its environment and the binary that holds this code.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use super::clock::{self, clock_ns};
use super::text::Buffer;
use super::{file, loaded};

pub(crate) fn id() -> u32 {
    // SAFETY: no arguments.
    unsafe { libc::getpid() as u32 }
}

/// Whether the program is set-uid or set-gid, or its file has given it capabilities.
pub(crate) fn is_privileged() -> bool {
    // SAFETY: no arguments are pointers.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// An environment variable. A set-uid program has none. It allocates only for one that is set.
pub(crate) fn variable(name: &CStr) -> Option<OsString> {
    if is_privileged() {
        return None;
    }
    // SAFETY: the name ends in a zero. Whoever changes the environment promises that nobody reads it meanwhile.
    let value = unsafe { libc::getenv(name.as_ptr()) };
    // SAFETY: `getenv` gives a string that ends in a zero, which is copied at once.
    (!value.is_null()).then(|| OsStr::from_bytes(unsafe { CStr::from_ptr(value) }.to_bytes()).to_owned())
}

/// # Safety
///
/// No other thread may be using the environment.
pub(crate) unsafe fn set_variable(name: &CStr, value: &OsStr) {
    if let Ok(value) = CString::new(value.as_bytes()) {
        // SAFETY: both strings end in a zero, and the caller vouches for the other threads.
        unsafe { libc::setenv(name.as_ptr(), value.as_ptr(), 1) };
    }
}

/// The last part of the path that the program was started by.
pub(crate) fn program_name() -> &'static [u8] {
    unsafe extern "C" {
        static program_invocation_short_name: *const libc::c_char;
    }
    // SAFETY: libc sets it before any constructor runs.
    let name = unsafe { program_invocation_short_name };
    // SAFETY: it points into `argv[0]`, which ends in a zero and is never freed.
    let name = if name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() };
    if name.is_empty() { b"program" } else { name }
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

/// The kernel's id for this boot, in hexadecimal.
pub(crate) fn boot_id() -> Buffer<40> {
    let (mut room, mut id) = ([0; 40], Buffer::new());
    let path = Buffer::<40>::of("/proc/sys/kernel/random/boot_id");
    file::read_start(&path, &mut room)
        .split(|byte| !byte.is_ascii_hexdigit())
        .for_each(|digits| id.push(digits));
    id
}

/// The name of the machine, or of the container. It is read from a file, because a seccomp filter may forbid `uname`.
pub(crate) fn host_name() -> Buffer<72> {
    let mut room = [0; 72];
    Buffer::of(file::read_start(&Buffer::<32>::of("/proc/sys/kernel/hostname"), &mut room).trim_ascii_end())
}

/// How far this process's time namespace puts `CLOCK_MONOTONIC` ahead of the kernel's own.
pub(crate) fn monotonic_offset_ns() -> i64 {
    let mut room = [0; 128];
    let offsets = file::read_start(&Buffer::<32>::of("/proc/self/timens_offsets"), &mut room);
    let offset = || {
        let mut numbers = str::from_utf8(offsets).ok()?.strip_prefix("monotonic")?.split_whitespace();
        let mut next = || numbers.next()?.parse::<i64>().ok();
        next()?.checked_mul(1_000_000_000)?.checked_add(next()?)
    };
    offset().unwrap_or(0)
}

/// The executable or shared library that holds this copy of the runtime.
#[derive(Default)]
pub(crate) struct Binary {
    pub(crate) is_executable: bool,
    /// In hexadecimal.
    pub(crate) build_id: String,
    /// The thread-locals of all that is loaded. glibc takes their room out of each thread's stack.
    pub(crate) thread_local_bytes: usize,
}

impl Binary {
    /// It allocates, and takes the loader's lock.
    pub(crate) fn find() -> Self {
        let mut binary = Self::default();
        loaded::each_object(|object| {
            let thread_locals =
                object.segments_of(libc::PT_TLS).map(|segment| segment.p_memsz + segment.p_align);
            binary.thread_local_bytes += thread_locals.sum::<u64>() as usize;
            if object.is_ours() {
                let build_id = object.build_id().unwrap_or_default();
                binary.build_id = build_id.iter().take(64).map(|byte| format!("{byte:02x}")).collect();
                binary.is_executable = object.is_executable;
            }
        });
        binary
    }
}
