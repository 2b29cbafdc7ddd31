//! Threads: who they are, whether they live, and how they sleep.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use super::memory::PageBox;
use super::text::Buffer;
use super::{Errno, SysResult, check, file, process, signal, timespec};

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
    check(unsafe { libc::syscall(libc::SYS_tgkill, process::id(), tid, 0) }) == Err(Errno(libc::ESRCH))
}

/// The nanoseconds for which thread `tid` of this process has run.
pub(crate) fn cpu_time_ns(tid: u32) -> u64 {
    // The kernel's MAKE_THREAD_CPUCLOCK(tid, CPUCLOCK_SCHED).
    super::clock_ns(!(tid as i32) << 3 | 6)
}

pub(crate) fn current_cpu() -> u16 {
    // SAFETY: no arguments.
    unsafe { libc::sched_getcpu() }.max(0) as u16
}

/// Sleeps until `word` is woken or `timeout` is over, unless it no longer holds `expected`.
pub(crate) fn wait(word: &AtomicU32, expected: u32, timeout: Duration) {
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: both pointers are to live values of the right types.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, expected, &timespec(timeout)) };
}

pub(crate) fn wake_all(word: &AtomicU32) {
    // SAFETY: the pointer is to a live word.
    unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG, i32::MAX)
    };
}

/// Unlike `nanosleep`, this is no point at which `pthread_cancel` takes effect.
pub(crate) fn sleep(duration: Duration) {
    wait(&AtomicU32::new(0), 0, duration);
}

/// What a thread of ours does.
pub(crate) trait Job: Send {
    fn run(&mut self);
}

/// A thread of ours. `std::thread` would allocate through the program's allocator.
pub(crate) struct Handle(libc::pthread_t);

// SAFETY: a `pthread_t` may be used from any thread. With musl it is a pointer.
unsafe impl Send for Handle {}

/// Runs `job` on a new thread that takes no signals. Not for signal handlers.
pub(crate) fn spawn<J: Job>(job: PageBox<J>, cpu: Option<usize>) -> SysResult<Handle> {
    extern "C" fn main<J: Job>(job: *mut c_void) -> *mut c_void {
        // SAFETY: the name ends in a zero.
        unsafe { libc::prctl(libc::PR_SET_NAME, c"flightline".as_ptr()) };
        if let Some(job) = NonNull::new(job.cast::<J>()) {
            // SAFETY: `spawn` gave this thread the box.
            unsafe { PageBox::from_raw(job, 0) }.run();
        }
        ptr::null_mut()
    }

    let (job, mut thread) = (job.into_raw(), MaybeUninit::uninit());
    // The thread inherits the mask, so there is no moment at which it could take a signal.
    let error = signal::with_all_blocked(|| {
        // SAFETY: `main` has the signature that is asked for, and takes the box back.
        unsafe { libc::pthread_create(thread.as_mut_ptr(), ptr::null(), main::<J>, job.as_ptr().cast()) }
    });
    if error != 0 {
        // SAFETY: no thread took the box.
        drop(unsafe { PageBox::from_raw(job, 0) });
        return Err(Errno(error));
    }
    // SAFETY: the call succeeded, so it stored the handle.
    let handle = Handle(unsafe { thread.assume_init() });
    if let Some(set) = cpu.and_then(cpu_set_of) {
        // SAFETY: the thread has not been joined, and the size is the set's.
        unsafe { libc::pthread_setaffinity_np(handle.0, size_of_val(&set), &set) };
    }
    Ok(handle)
}

impl Handle {
    pub(crate) fn join(self) {
        // SAFETY: taking `self` makes this the only join.
        unsafe { libc::pthread_join(self.0, ptr::null_mut()) };
    }
}

fn cpu_set_of(cpu: usize) -> Option<libc::cpu_set_t> {
    // SAFETY: a set of all zeros is empty.
    let mut set: libc::cpu_set_t = unsafe { std::mem::zeroed() };
    // SAFETY: the index is within the set.
    (cpu < 8 * size_of_val(&set)).then(|| unsafe { libc::CPU_SET(cpu, &mut set) })?;
    Some(set)
}

/// Whether a thread of this process can be pinned to `cpu`. That may be one outside the caller's own set.
pub(crate) fn can_pin_to(cpu: usize) -> bool {
    let (Some(wanted), Some(mut own)) = (cpu_set_of(cpu), cpu_set_of(0)) else { return false };
    let size = size_of_val(&own);
    // SAFETY: the size is that of both sets. The caller's own set is put back.
    unsafe {
        libc::sched_getaffinity(0, size, &mut own) == 0
            && (libc::CPU_ISSET(cpu, &own)
                || (libc::sched_setaffinity(0, size, &wanted) == 0
                    && libc::sched_setaffinity(0, size, &own) == 0))
    }
}
