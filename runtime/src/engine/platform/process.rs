//! The process: its id, its environment and the binary that holds this code.

use std::ffi::{CStr, CString, OsStr, OsString, c_void};
use std::os::unix::ffi::OsStrExt;

use super::clock::{self, clock_ns};
use super::file;
use super::text::Buffer;

pub(crate) fn id() -> u32 {
    // SAFETY: no arguments.
    unsafe { libc::getpid() as u32 }
}

/// An environment variable. A set-uid program has none. It allocates only for one that is set.
pub(crate) fn variable(name: &CStr) -> Option<OsString> {
    // SAFETY: no arguments are pointers.
    if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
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
        /// Adds what one loaded object says, and counts it. The loader lists the executable first.
        extern "C" fn visit(object: *mut libc::dl_phdr_info, _size: usize, found: *mut c_void) -> i32 {
            // SAFETY: the loader passes a description of a loaded object, and the pointer that `find` gave it.
            let (object, (passed, binary)) = unsafe { (&*object, &mut *found.cast::<(usize, Binary)>()) };
            // SAFETY: the description gives the address and the number of the object's program headers.
            let segments = unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
            let of_type = |kind| segments.iter().filter(move |segment| segment.p_type == kind);
            let range = |segment: &libc::Elf64_Phdr| {
                let start = object.dlpi_addr.wrapping_add(segment.p_vaddr) as usize;
                start..start + segment.p_memsz as usize
            };
            binary.thread_local_bytes += of_type(libc::PT_TLS)
                .map(|segment| (segment.p_memsz + segment.p_align) as usize)
                .sum::<usize>();
            if of_type(libc::PT_LOAD).any(|segment| range(segment).contains(&(visit as *const () as usize))) {
                let build_id = of_type(libc::PT_NOTE).find_map(|segment| {
                    let range = range(segment);
                    // SAFETY: notes are loaded with their object, which is ours, and never written.
                    let notes = unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) };
                    find_build_id(notes, segment.p_align.max(4) as usize)
                });
                binary.build_id =
                    build_id.unwrap_or_default().iter().take(64).map(|byte| format!("{byte:02x}")).collect();
                binary.is_executable = *passed == 0;
            }
            *passed += 1;
            0
        }

        let mut found = (0usize, Self::default());
        // SAFETY: `visit` takes the pointer for what it is.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
        found.1
    }
}

fn find_build_id(mut notes: &[u8], alignment: usize) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let field = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (name_size, size, kind) = (field(0)?, field(4)?, field(8)?);
        let start = (12 + name_size).next_multiple_of(alignment);
        if kind == NT_GNU_BUILD_ID && notes.get(12..12 + name_size) == Some(b"GNU\0") {
            return notes.get(start..start + size);
        }
        notes = notes.get((start + size).next_multiple_of(alignment)..)?;
    }
}
