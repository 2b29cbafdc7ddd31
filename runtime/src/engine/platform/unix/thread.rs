//! Threads: who they are, whether they live, and how they sleep.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use super::memory::PageBox;
pub(crate) use super::particular::{OsThread, current_cpu, is_main, own_name};
use super::{OsError, OsResult, memory, particular, signal, time};

pub(crate) fn id() -> u32 {
    OsThread::current().id()
}

/// Lets another thread have this core, if one is waiting for it.
#[cfg(flightline_sleds)]
pub(crate) fn yield_core() {
    // SAFETY: no arguments.
    unsafe { libc::sched_yield() };
}

/// The nanoseconds for which all threads have run, those that have ended too.
pub(crate) fn cpu_time_of_all_ns() -> u64 {
    time::clock_ns(libc::CLOCK_PROCESS_CPUTIME_ID)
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
    /// The new thread's argument.
    type Start<J> = (&'static CStr, J);

    extern "C" fn main<J: FnOnce()>(start: *mut c_void) -> *mut c_void {
        #[cfg(flightline_sleds)]
        IS_OURS.set(true);
        // SAFETY: `spawn` gave it to this thread alone.
        let (name, job) = unsafe { PageBox::<Start<J>>::take_raw(start.cast()) };
        particular::set_own_name(name);
        job();
        ptr::null_mut()
    }

    let start = PageBox::<Start<J>>::new((name, job))?.into_raw();
    let (mut thread, mut attributes) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // The thread inherits the mask, so there is no moment at which it could take a signal.
    // SAFETY: the attributes are set up before they are used. `main` has the signature that is asked for, and
    // takes `start` over.
    let error = signal::with_all_blocked(|| unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setstacksize(
            attributes.as_mut_ptr(),
            stack_size.next_multiple_of(memory::page_size()),
        );
        let error = libc::pthread_create(thread.as_mut_ptr(), attributes.as_ptr(), main::<J>, start.cast());
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        error
    });
    if error != 0 {
        // SAFETY: no thread took it over.
        drop(unsafe { PageBox::take_raw(start) });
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
#[cfg(linux_features)]
pub(crate) fn signal_all_others(signal: i32) {
    if super::seccomp::is_newly_filtered() {
        return;
    }
    let (pid, own) = (super::process::id(), id());
    super::directory::list_directory(c"/proc/self/task", |name| {
        if let Some(tid) =
            name.to_str().ok().and_then(|name| name.parse::<u32>().ok()).filter(|&tid| tid != own)
        {
            // SAFETY: no arguments are pointers.
            unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, signal) };
        }
    });
}

/// POSIX has no call for it.
#[cfg(not(linux_features))]
pub(crate) fn pin_to(_core: usize) -> bool {
    false
}

/// Pins the calling thread to `core`, and says whether the kernel allows that.
#[cfg(linux_features)]
pub(crate) fn pin_to(core: usize) -> bool {
    // It would panic past the end of its set.
    core < 8 * size_of::<libc::cpu_set_t>()
        && core_affinity::set_for_current(core_affinity::CoreId { id: core })
}
