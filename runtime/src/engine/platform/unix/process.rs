//! The process: its id, its environment and the binary that holds this code.

use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

pub(crate) use super::particular::{is_privileged, started_ns};
use super::text::Buffer;
use super::{file, particular};

pub(crate) fn id() -> u32 {
    // SAFETY: no arguments.
    unsafe { libc::getpid() as u32 }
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
    let name = particular::program_name();
    // SAFETY: it points into `argv[0]`, which ends in a zero and is never freed.
    let name = if name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() };
    if name.is_empty() { b"program" } else { name }
}

/// The kernel's id for this boot, in hexadecimal, if it gives one.
#[cfg(linux_features)]
pub(crate) fn boot_id() -> Buffer<40> {
    let (mut room, mut id) = ([0; 40], Buffer::new());
    let path = Buffer::<40>::of("/proc/sys/kernel/random/boot_id");
    file::read_start(&path, &mut room)
        .split(|byte| !byte.is_ascii_hexdigit())
        .for_each(|digits| id.push(digits));
    id
}

#[cfg(not(linux_features))]
pub(crate) fn host_name() -> Buffer<72> {
    let mut room = [0u8; 256];
    // SAFETY: the pointer is to the array, whose last zero is left as it is.
    unsafe { libc::gethostname(room.as_mut_ptr().cast(), room.len() - 1) };
    Buffer::of(CStr::from_bytes_until_nul(&room).unwrap_or_default().to_bytes())
}

/// The name of the machine, or of the container. It is read from a file, because a seccomp filter may forbid `uname`.
#[cfg(linux_features)]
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

/// The text of a path that the runtime has put together.
pub(crate) fn path_from(bytes: &[u8]) -> std::path::PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Prepares what needs the loader, and has `at_exit` called when the process exits.
#[cfg(not(linux_features))]
pub(crate) fn set_up(at_exit: extern "C" fn()) {
    super::waiting::find_system_calls();
    // SAFETY: libc calls it before this binary is unloaded.
    unsafe { libc::atexit(at_exit) };
}

/// What the loader knows of the binary that holds this code.
#[cfg(not(linux_features))]
pub(super) fn own_image() -> Option<libc::Dl_info> {
    let mut image = std::mem::MaybeUninit::uninit();
    // SAFETY: the second pointer is to room for the result, which a call that succeeds has filled.
    unsafe { (libc::dladdr(own_image as *const _, image.as_mut_ptr()) != 0).then(|| image.assume_init()) }
}

/// Keeps this shared library from ever being unloaded.
#[cfg(not(linux_features))]
pub(crate) fn keep_library_loaded() {
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    // SAFETY: the path is the loader's own, and nothing is loaded.
    own_image().inspect(|image| _ = unsafe { libc::dlopen(image.dli_fname, flags) });
}
