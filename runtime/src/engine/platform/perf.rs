//! What the kernel knows about a thread: `perf_event_open`, and `getrusage`.

pub(crate) mod log;

use std::fmt;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::seccomp::{self, Optional};
use super::{OsError, OsResult, check, file};

/// `struct perf_event_attr` of `linux/perf_event.h`, up to `sample_max_stack`.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sample_period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    unused: [u64; 4],
    sample_regs_user: u64,
    sample_stack_user: u32,
    clockid: i32,
    sample_regs_intr: u64,
    aux_watermark: u32,
    sample_max_stack: u16,
    reserved: u16,
}

const _: () = assert!(size_of::<Attributes>() == 112);

const PINNED: u64 = 1 << 2;
/// `exclude_kernel` and `exclude_hv`, which is what an unprivileged process may ask for.
const USER_MODE_ONLY: u64 = 1 << 5 | 1 << 6;

/// Why a counter cannot be read.
#[derive(Clone, Copy)]
pub(crate) enum Unavailable {
    Refused(OsError),
    NoLockedMemory,
    /// The thread has run without being counted, so the count falls short.
    Incomplete,
}

impl From<OsError> for Unavailable {
    fn from(error: OsError) -> Self {
        Self::Refused(error)
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoLockedMemory => "each thread needs at least 68 KiB of locked memory: raise `ulimit -l` or kernel.perf_event_mlock_kb",
            Self::Incomplete => {
                "a thread has run on a core that does not count it, so its totals end there: on a hybrid CPU, keep \
                 the program on the performance cores with taskset"
            }
            Self::Refused(OsError(libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP)) => "this CPU or virtual machine does not offer it",
            Self::Refused(OsError(libc::EACCES | libc::EPERM)) => {
                "it needs kernel.perf_event_paranoid at 2 or less, and no seccomp filter against perf_event_open or \
                 getrusage (under systemd, add them to SystemCallFilter; under Docker, add the capability PERFMON)"
            }
            Self::Refused(OsError(libc::ENOSYS)) => "it needs perf_event_open, which an emulator or a sandbox may lack: run the program outside",
            Self::Refused(OsError(libc::EOVERFLOW)) => "it needs kernel.perf_event_max_stack at 64 or more",
            Self::Refused(OsError(libc::EMFILE)) => "it would take more than half of the descriptors that `ulimit -n` allows",
            Self::Refused(OsError(libc::EBUSY)) => "something else has taken the CPU's counters",
            Self::Refused(OsError(libc::EBADF)) => "the program closed its descriptor",
            Self::Refused(_) => "the kernel refused it",
        })?;
        if let Self::Refused(error) = self { write!(f, ": {error}") } else { Ok(()) }
    }
}

/// The seccomp filters that our threads had when they began. Relaxed: it is set before any event is opened.
static KNOWN_FILTERS: AtomicU32 = AtomicU32::new(0);

/// Notes the calling thread's seccomp filters as those that were probed.
pub(crate) fn note_filters() {
    KNOWN_FILTERS.store(seccomp::filter_count(), Relaxed);
}

/// Opens an event on thread `tid` of this process.
fn open(attributes: Attributes, tid: u32) -> OsResult<i32> {
    const CLOSE_ON_EXEC: u64 = 8;
    seccomp::permit(Optional::PerfEventOpen)?;
    if seccomp::filter_count() != KNOWN_FILTERS.load(Relaxed) {
        return Err(OsError(libc::EPERM));
    }
    let attributes = Attributes { size: size_of::<Attributes>() as u32, ..attributes };
    // SAFETY: the pointer is to attributes of the size that they state.
    check(unsafe { libc::syscall(libc::SYS_perf_event_open, &attributes, tid, -1, -1, CLOSE_ON_EXEC) })
        .map(|fd| fd as i32)
}

fn close(fd: i32) {
    // SAFETY: the callers know that the descriptor is ours.
    unsafe { libc::close(fd) };
}

/// The page faults and the context switches of the calling thread. They need no descriptor and no privilege.
pub(crate) fn faults_and_switches() -> OsResult<(u64, u64)> {
    seccomp::permit(Optional::Getrusage)?;
    // SAFETY: it holds only integers.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to an `rusage`.
    check(unsafe { libc::getrusage(libc::RUSAGE_THREAD, &mut usage) })?;
    Ok(((usage.ru_minflt + usage.ru_majflt) as u64, (usage.ru_nvcsw + usage.ru_nivcsw) as u64))
}

/// One of the CPU's counters, for one thread. Only the thread that opened it may use it: the descriptor is in its table.
pub(crate) struct HardwareCounter {
    fd: i32,
    /// The kernel's id for the event. All events share one inode, so only this tells ours from a reused number.
    id: u64,
}

impl HardwareCounter {
    pub(crate) const CYCLES: u64 = 0;
    pub(crate) const INSTRUCTIONS: u64 = 1;
    pub(crate) const CACHE_MISSES: u64 = 3;

    pub(crate) fn open(config: u64, tid: u32) -> OsResult<Self> {
        const WITH_TIME_ENABLED_AND_RUNNING: u64 = 3;
        // Pinned: a counter that shared its register with others would count only part of the time.
        let (flags, read_format) = (USER_MODE_ONLY | PINNED, WITH_TIME_ENABLED_AND_RUNNING);
        let attributes = Attributes { config, flags, read_format, ..Default::default() };
        let fd = file::move_out_of_the_way(open(attributes, tid)?);
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the pointer is to an `rlimit`.
        unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
        // Half of the descriptors in its table are always left to the program.
        let takes_too_many = file::shares_descriptors() && fd as u64 >= limit.rlim_cur / 2;
        let id = if takes_too_many { Err(OsError(libc::EMFILE)) } else { Self::id_of(fd) };
        id.map(|id| Self { fd, id }).inspect_err(|_| close(fd))
    }

    fn id_of(fd: i32) -> OsResult<u64> {
        const PERF_EVENT_IOC_ID: u64 = 0x8008_2407;
        let mut id = 0u64;
        // SAFETY: the request writes one `u64`, and is refused by anything but an event.
        check(unsafe { libc::ioctl(fd, PERF_EVENT_IOC_ID as _, &mut id) }).map(|_| id)
    }

    fn is_ours(&self) -> bool {
        Self::id_of(self.fd) == Ok(self.id)
    }

    /// The count so far.
    pub(crate) fn read(&self) -> Result<u64, Unavailable> {
        if !self.is_ours() {
            return Err(OsError::DESCRIPTOR_LOST.into());
        }
        let mut values = [0u64; 3];
        // SAFETY: the pointer and the length are the array's.
        let count = check(unsafe { libc::read(self.fd, values.as_mut_ptr().cast(), size_of_val(&values)) })?;
        let [total, enabled_ns, running_ns] = values;
        match count {
            // A pinned event that has lost its register reads as empty.
            0 => Err(OsError(libc::EBUSY).into()),
            _ if running_ns < enabled_ns => Err(Unavailable::Incomplete),
            _ => Ok(total),
        }
    }

    /// Closes it. Reading it afterwards, or closing it again, does no harm.
    pub(crate) fn close(&self) {
        if self.is_ours() {
            close(self.fd);
        }
    }
}
