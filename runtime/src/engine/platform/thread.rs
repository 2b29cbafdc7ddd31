//! Threads: who they are, whether they live, and how they sleep.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use super::memory::Mapping;
use super::text::Buffer;
use super::{OsError, OsResult, check, clock, file, process, seccomp, signal};

pub(crate) fn id() -> u32 {
    // SAFETY: no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// The kernel's name for the calling thread.
pub(crate) fn own_name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name
}

/// The kernel's name for thread `tid` of this process.
pub(crate) fn name_of(tid: u32) -> Option<[u8; 16]> {
    let (mut room, mut name) = ([0; 16], [0; 16]);
    let path = Buffer::<48>::formatted(format_args!("/proc/self/task/{tid}/comm"));
    let read = file::read_start(&path, &mut room).strip_suffix(b"\n")?;
    name[..read.len()].copy_from_slice(read);
    Some(name)
}

/// Whether thread `tid` of this process has run its last instruction, its destructors included.
pub(crate) fn is_gone(tid: u32) -> bool {
    // SAFETY: no arguments are pointers, and signal 0 is not sent.
    check(unsafe { libc::syscall(libc::SYS_tgkill, process::id(), tid, 0) }) == Err(OsError(libc::ESRCH))
}

/// Lets another thread have this core, if one is waiting for it.
#[cfg(flightline_sleds)]
pub(crate) fn yield_core() {
    // SAFETY: no arguments.
    unsafe { libc::sched_yield() };
}

/// The nanoseconds for which all threads have run, those that have ended too.
pub(crate) fn cpu_time_of_all_ns() -> u64 {
    clock::clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// The nanoseconds for which thread `tid` of this process has run, or 0 if it has ended.
pub(crate) fn cpu_time_ns(tid: u32) -> u64 {
    // The kernel's MAKE_THREAD_CPUCLOCK(tid, CPUCLOCK_SCHED).
    clock::clock_ns(!(tid as i32) << 3 | 6)
}

pub(crate) fn current_cpu() -> u16 {
    // SAFETY: no arguments.
    unsafe { libc::sched_getcpu() }.max(0) as u16
}

/// A thread of ours. `std::thread` would allocate through the program's allocator.
pub(crate) struct Handle(libc::pthread_t);

// SAFETY: a `pthread_t` may be used from any thread. With musl it is a pointer.
unsafe impl Send for Handle {}

#[cfg(flightline_sleds)]
thread_local!(static IS_OURS: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

/// Whether [`spawn`] made this thread. It runs the program's code if that replaces a function of libc's.
#[cfg(flightline_sleds)]
pub(crate) fn is_ours() -> bool {
    IS_OURS.get()
}

/// Runs `job` on a new thread that takes no signals. Not for signal handlers.
pub(crate) fn spawn<J: FnOnce() + Send + 'static>(
    name: &'static CStr,
    stack_size: usize,
    job: J,
) -> OsResult<Handle> {
    /// The new thread's argument, which lies in the mapping that it owns.
    type Start<J> = (Mapping, &'static CStr, J);

    extern "C" fn main<J: FnOnce()>(start: *mut c_void) -> *mut c_void {
        #[cfg(flightline_sleds)]
        IS_OURS.set(true);
        // SAFETY: `spawn` wrote this there and gave it to this thread, which moves it out once.
        let (mapping, name, job) = unsafe { start.cast::<Start<J>>().read() };
        drop(mapping);
        // SAFETY: the name ends in a zero.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
        job();
        ptr::null_mut()
    }

    let mapping = Mapping::anonymous(size_of::<Start<J>>())?;
    let start = mapping.start().cast::<Start<J>>();
    // SAFETY: the mapping is new, large enough, and aligned to a page, which no job exceeds.
    unsafe { start.write((mapping, name, job)) };
    let (mut thread, mut attributes) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // The thread inherits the mask, so there is no moment at which it could take a signal.
    // SAFETY: the attributes are set up before they are used. `main` has the signature that is asked for, and
    // takes `start` over.
    let error = signal::with_all_blocked(|| unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), stack_size);
        let error = libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), main::<J>, start.cast());
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        error
    });
    if error != 0 {
        // SAFETY: no thread took it over.
        drop(unsafe { start.read() });
        return Err(OsError(error));
    }
    // SAFETY: the call succeeded, so it stored the handle.
    Ok(Handle(unsafe { thread.assume_init() }))
}

impl Handle {
    pub(crate) fn join(self) {
        // SAFETY: taking `self` makes this the only join.
        unsafe { libc::pthread_join(self.0, ptr::null_mut()) };
    }
}

/// Sends `signal` to every other thread of the process. It takes one of the program's descriptors for a moment.
pub(crate) fn signal_all_others(signal: i32) {
    if seccomp::is_newly_filtered() {
        return;
    }
    let (pid, own) = (process::id(), id());
    file::list_directory(c"/proc/self/task", |name| {
        if let Some(tid) =
            name.to_str().ok().and_then(|name| name.parse::<u32>().ok()).filter(|&tid| tid != own)
        {
            // SAFETY: no arguments are pointers.
            unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, signal) };
        }
    });
}

/// Pins the calling thread to `core`, and says whether the kernel allows that.
pub(crate) fn pin_to(core: usize) -> bool {
    // It would panic past the end of its set.
    core < 8 * size_of::<libc::cpu_set_t>()
        && core_affinity::set_for_current(core_affinity::CoreId { id: core })
}
