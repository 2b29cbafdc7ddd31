//! The names of threads. Windows 10 has the calls since 1607, but at first not for a program to import.

use std::ffi::{CStr, c_void};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};

use super::text::{self, Buffer};

type Get = unsafe extern "system" fn(*mut c_void, *mut *mut u16) -> i32;
type Set = unsafe extern "system" fn(*mut c_void, *const u16) -> i32;

// 0, or the system's functions. Relaxed: they are set when the binary is loaded, before any thread of ours.
static GET: AtomicUsize = AtomicUsize::new(0);
static SET: AtomicUsize = AtomicUsize::new(0);

pub(super) fn find_calls() {
    for (slot, name) in [(&GET, c"GetThreadDescription"), (&SET, c"SetThreadDescription")] {
        // SAFETY: both names end in a zero, and that DLL is never unloaded.
        let found = unsafe {
            GetProcAddress(GetModuleHandleA(c"kernelbase.dll".as_ptr().cast()), name.as_ptr().cast())
        };
        slot.store(found.map_or(0, |function| function as usize), Relaxed);
    }
}

/// For a crash. Reading a name takes the lock of the process's heap, which the thread that has crashed may hold.
pub(super) fn stop_reading() {
    GET.store(0, Relaxed);
}

/// `None` if it has no name. Wine forgets it when the thread ends.
pub(super) fn get(thread: *mut c_void) -> Option<[u8; 16]> {
    let mut name = ptr::null_mut();
    // SAFETY: it is 0 or a function of that type. If the call succeeds, it gives a string that ends in a zero, which is
    // ours to free.
    unsafe {
        (std::mem::transmute::<usize, Option<Get>>(GET.load(Relaxed))?(thread, &mut name) >= 0)
            .then_some(())?;
        let length = (0..).take_while(|&at| *name.add(at) != 0).count();
        let text = Buffer::<64>::of_utf16(std::slice::from_raw_parts(name, length));
        LocalFree(name.cast());
        (length != 0).then(|| text::thread_name(text.bytes()))
    }
}

pub(super) fn set(thread: &OwnedHandle, name: &CStr) {
    let mut room = [0; 32];
    let name = text::to_utf16(name.to_str().unwrap_or_default(), &mut room[..31]);
    // SAFETY: it is 0 or a function of that type. The handle is open, and a zero follows the name.
    unsafe {
        std::mem::transmute::<usize, Option<Set>>(SET.load(Relaxed))
            .map(|set| set(thread.as_raw_handle(), name.as_ptr()))
    };
}
