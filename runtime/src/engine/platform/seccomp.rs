//! Finding out which system calls a seccomp filter would kill the process for.
//!
//! A filter cannot be read, so a child process makes the calls first. That happens only if there is a filter.

use std::sync::atomic::Ordering::Relaxed;

use super::file::{Access, File};
use super::sync::{AtomicBool, AtomicU32};
use super::text::Buffer;
use super::{OsError, OsResult, check, signal, socket};

/// A call that a recording can do without.
#[derive(Clone, Copy)]
pub(crate) enum Optional {
    CloseRange,
    Fallocate,
    Getrusage,
    PerfEventOpen,
    SchedSetaffinity,
}

/// In the order of [`Optional`].
const OPTIONAL: [libc::c_long; 5] = [
    libc::SYS_close_range,
    libc::SYS_fallocate,
    libc::SYS_getrusage,
    libc::SYS_perf_event_open,
    libc::SYS_sched_setaffinity,
];

/// The calls that every recording may make, and that a program can well run without.
const NEEDED: &[(&str, libc::c_long)] = &[
    ("faccessat2", libc::SYS_faccessat2),
    ("flock", libc::SYS_flock),
    ("ftruncate", libc::SYS_ftruncate),
    ("getdents64", libc::SYS_getdents64),
    ("madvise", libc::SYS_madvise),
    ("mkdirat", libc::SYS_mkdirat),
    ("pread64", libc::SYS_pread64),
    ("pwrite64", libc::SYS_pwrite64),
    ("renameat", libc::SYS_renameat),
    ("rt_sigpending", libc::SYS_rt_sigpending),
    ("rt_sigtimedwait", libc::SYS_rt_sigtimedwait),
    #[cfg(flightline_sleds)]
    ("sched_yield", libc::SYS_sched_yield),
    ("sigaltstack", libc::SYS_sigaltstack),
    ("statx", libc::SYS_statx),
    ("symlinkat", libc::SYS_symlinkat),
    ("tgkill", libc::SYS_tgkill),
    ("unlinkat", libc::SYS_unlinkat),
];

// Relaxed: they are set before the recording's threads are started.
/// A bit for each [`Optional`] call that is not known to be safe.
static UNSAFE_CALLS: AtomicU32 = AtomicU32::new(0);
static WAS_FILTERED: AtomicBool = AtomicBool::new(false);
static SOCKET_FILTERS: AtomicU32 = AtomicU32::new(0);

fn is_filtered() -> bool {
    // SAFETY: no arguments are pointers.
    unsafe { libc::prctl(libc::PR_GET_SECCOMP) > 0 }
}

/// Whether a child of this thread lives through `calls`.
fn survives(calls: impl Iterator<Item = libc::c_long>) -> OsResult<bool> {
    signal::with_all_blocked(|| {
        // With no signal at its end, the child is hidden from the program's `wait` and from its `SIGCHLD` handler.
        // SAFETY: the child has a copy of the memory, and makes only system calls.
        let child = check(unsafe { libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0) })?;
        if child == 0 {
            // Without a timeout, `ppoll` would wait for ever before it looks at its first argument.
            let third = |number| libc::c_long::from(number == libc::SYS_ppoll);
            // SAFETY: each call fails for its first or third argument, which is no descriptor, process or address.
            unsafe {
                libc::prctl(libc::PR_SET_DUMPABLE, 0, 0, 0, 0);
                calls.for_each(|number| _ = libc::syscall(number, -2, 0, third(number), 0, 0, 0));
                libc::_exit(0);
            }
        }
        let mut status = 0;
        // SAFETY: the pointer is to an integer.
        check(unsafe { libc::waitpid(child as i32, &mut status, libc::__WALL) })?;
        Ok(status == 0)
    })
}

/// Tries the calls of a recording against the calling thread's filter. The error names a needed one that kills.
pub(crate) fn try_calls() -> Result<(), &'static str> {
    let is_filtered = is_filtered();
    WAS_FILTERED.store(is_filtered, Relaxed);
    UNSAFE_CALLS.store(0, Relaxed);
    if !is_filtered || survives(NEEDED.iter().map(|&(_, number)| number).chain(OPTIONAL)) == Ok(true) {
        return Ok(());
    }
    let survives = |number| survives([number].into_iter());
    for (index, _) in OPTIONAL.into_iter().enumerate().filter(|&(_, number)| survives(number) != Ok(true)) {
        UNSAFE_CALLS.fetch_or(1 << index, Relaxed);
    }
    try_each(NEEDED)
}

fn try_each(calls: &[(&'static str, libc::c_long)]) -> Result<(), &'static str> {
    let kills = |&&(_, number): &&(_, _)| survives([number].into_iter()) == Ok(false);
    calls.iter().find(kills).map_or(Ok(()), |&(name, _)| Err(name))
}

/// As [`try_calls`], for those that only `flightline control` needs.
pub(crate) fn try_socket_calls() -> Result<(), &'static str> {
    SOCKET_FILTERS.store(filter_count(), Relaxed);
    let is_safe = !is_filtered() || survives(socket::CALLS.iter().map(|&(_, number)| number)) == Ok(true);
    if is_safe { Ok(()) } else { try_each(socket::CALLS) }
}

/// Fails as a filter that does not kill would make `call` fail, unless it is safe to make.
pub(crate) fn permit(call: Optional) -> OsResult<()> {
    if UNSAFE_CALLS.load(Relaxed) >> call as u32 & 1 == 0 { Ok(()) } else { Err(OsError(libc::EPERM)) }
}

/// Whether the calling thread has a filter, although there was none for [`try_calls`].
pub(crate) fn is_newly_filtered() -> bool {
    !WAS_FILTERED.load(Relaxed) && is_filtered()
}

/// Whether the calling thread has more filters than [`try_socket_calls`] was tried against.
pub(crate) fn has_filter_untried_for_sockets() -> bool {
    filter_count() > SOCKET_FILTERS.load(Relaxed)
}

fn open_status() -> OsResult<File> {
    File::open(&Buffer::<32>::of("/proc/thread-self/status"), Access::Read)
}

fn count_in(status: &File) -> Option<u32> {
    let mut room = [0; 4096];
    let length = status.descriptor.read_at(&mut room, 0).ok()?;
    let count =
        |line: &[u8]| str::from_utf8(line.strip_prefix(b"Seccomp_filters:")?).ok()?.trim().parse().ok();
    room[..length].split(|&byte| byte == b'\n').find_map(count)
}

/// How many filters the calling thread has, or the greatest number if it has some that cannot be counted. It rises when
/// the program puts all of its threads under another.
pub(crate) fn filter_count() -> u32 {
    if is_filtered() {
        open_status().ok().and_then(|status| count_in(&status)).unwrap_or(u32::MAX)
    } else {
        0
    }
}

/// Counts one thread's filters by reading a file that is open already, which a sandbox is the least likely to forbid.
pub(crate) struct FilterWatch(OsResult<File>);

impl FilterWatch {
    pub(crate) fn of_this_thread() -> Self {
        Self(open_status())
    }

    pub(crate) fn has_filter_untried_for_sockets(&self) -> bool {
        self.0.as_ref().ok().and_then(count_in).unwrap_or_else(filter_count) > SOCKET_FILTERS.load(Relaxed)
    }
}
