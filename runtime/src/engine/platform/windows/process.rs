//! The process: its id, its environment and the binary that holds this code.

use std::ffi::{CStr, OsStr, OsString};
use std::path::PathBuf;
use std::ptr;
use std::sync::OnceLock;

use windows_sys::Win32::Foundation::{FILETIME, HMODULE};
use windows_sys::Win32::System::Environment::GetEnvironmentVariableW;
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN,
    GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT, GetModuleHandleExW, GetModuleHandleW,
};
use windows_sys::Win32::System::SystemInformation::{ComputerNameDnsHostname, GetComputerNameExW};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetCurrentProcessId, GetProcessTimes};

use super::text::{self, Buffer};
use super::{check, thread, time};

pub(crate) fn id() -> u32 {
    // SAFETY: no arguments.
    unsafe { GetCurrentProcessId() }
}

/// An environment variable. It allocates only for one that is set.
pub(crate) fn variable(name: &CStr) -> Option<OsString> {
    let (name, mut room) = (name.to_str().ok()?, [0; 64]);
    let wide_name = text::to_utf16(name, &mut room[..63]);
    // SAFETY: a zero follows the name, and with no room the call only measures.
    let is_set = unsafe { GetEnvironmentVariableW(wide_name.as_ptr(), ptr::null_mut(), 0) } != 0;
    is_set.then(|| std::env::var_os(name))?
}

/// # Safety
///
/// As on other systems, no other thread may be using the environment.
pub(crate) unsafe fn set_variable(name: &CStr, value: &OsStr) {
    // SAFETY: it is always safe on Windows.
    unsafe { std::env::set_var(&*name.to_string_lossy(), value) };
}

/// The executable's name, without `.exe`. The first call, which `start` makes, allocates.
pub(crate) fn program_name() -> &'static [u8] {
    static NAME: OnceLock<String> = OnceLock::new();
    let find = || Some(std::env::current_exe().ok()?.file_stem()?.to_string_lossy().into_owned());
    NAME.get_or_init(|| find().unwrap_or_else(|| "program".to_owned())).as_bytes()
}

/// When the process began and ended, and its time in the kernel and outside.
pub(super) fn times() -> Option<[FILETIME; 4]> {
    let mut times = [FILETIME::default(); 4];
    let [began, ended, kernel, user] = times.each_mut();
    // SAFETY: each pointer is to a `FILETIME`.
    check(unsafe { GetProcessTimes(GetCurrentProcess(), began, ended, kernel, user) }).ok().map(|_| times)
}

/// The wall-clock time at which this process began.
pub(crate) fn started_ns() -> Option<u64> {
    times().map(|[began, ..]| time::unix_ns(began))
}

pub(crate) fn host_name() -> Buffer<72> {
    let mut room = [0; 256];
    let mut length = room.len() as u32;
    // SAFETY: the pointer and the length are the array's.
    let found = check(unsafe { GetComputerNameExW(ComputerNameDnsHostname, room.as_mut_ptr(), &mut length) });
    Buffer::of_utf16(found.map_or(&[], |_| &room[..length as usize]))
}

/// There are no time namespaces.
pub(crate) fn monotonic_offset_ns() -> i64 {
    0
}

/// The text of a path that the runtime has put together.
pub(crate) fn path_from(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// Prepares what needs the loader, and has `at_exit` called by the C runtime when the process exits.
pub(crate) fn set_up(at_exit: extern "C" fn()) {
    unsafe extern "C" {
        fn atexit(function: extern "C" fn()) -> i32;
    }
    thread::set_up(is_in_executable());
    // SAFETY: the C runtime calls it before this binary is unloaded.
    unsafe { atexit(at_exit) };
}

/// The binary that `address` is in, or null. Unless `flags` say otherwise, it stays loaded until the caller frees it.
pub(super) fn module_at(address: *const u16, flags: u32) -> HMODULE {
    let mut module = ptr::null_mut();
    // SAFETY: with this flag the address is only looked up, and the last pointer is to room for a handle.
    unsafe { GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | flags, address, &mut module) };
    module
}

pub(super) fn is_in_executable() -> bool {
    // SAFETY: no name means the executable.
    module_at(id as *const u16, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT)
        == unsafe { GetModuleHandleW(ptr::null()) }
}

/// Keeps this DLL from ever being unloaded.
pub(super) fn keep_library_loaded() {
    module_at(id as *const u16, GET_MODULE_HANDLE_EX_FLAG_PIN);
}
