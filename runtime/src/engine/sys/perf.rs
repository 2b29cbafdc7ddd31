//! What the kernel knows about a thread: `perf_event_open`, and `getrusage`.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::memory::{Mapping, Pages, page_size};
use super::{Errno, SysResult, check, file};

/// `struct perf_event_attr` of `linux/perf_event.h`, up to `clockid`.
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
    unused: [u32; 11],
    clockid: i32,
}

const _: () = assert!(size_of::<Attributes>() == 96);

const PINNED: u64 = 1 << 2;
/// `exclude_kernel` and `exclude_hv`, which is what an unprivileged process may ask for.
const USER_MODE_ONLY: u64 = 1 << 5 | 1 << 6;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const USE_CLOCKID: u64 = 1 << 25;
const CONTEXT_SWITCH: u64 = 1 << 26;

/// Opens an event on the calling thread.
fn open(attributes: Attributes) -> SysResult<i32> {
    const CLOSE_ON_EXEC: u64 = 8;
    let attributes = Attributes { size: size_of::<Attributes>() as u32, ..attributes };
    // SAFETY: the pointer is to attributes of the size that they state.
    check(unsafe { libc::syscall(libc::SYS_perf_event_open, &attributes, 0, -1, -1, CLOSE_ON_EXEC) })
        .map(|fd| fd as i32)
}

fn close(fd: i32) {
    // SAFETY: the callers know that the descriptor is ours.
    unsafe { libc::close(fd) };
}

/// The page faults and the context switches of the calling thread. They need no descriptor and no privilege.
pub(crate) fn faults_and_switches() -> (u64, u64) {
    // SAFETY: it holds only integers.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is to an `rusage`.
    unsafe { libc::getrusage(libc::RUSAGE_THREAD, &mut usage) };
    ((usage.ru_minflt + usage.ru_majflt) as u64, (usage.ru_nvcsw + usage.ru_nivcsw) as u64)
}

/// One of the CPU's counters, for the thread that opened it.
pub(crate) struct HardwareCounter {
    fd: i32,
    /// The kernel's id for the event. All events share one inode, so only this tells ours from a reused number.
    id: u64,
}

impl HardwareCounter {
    pub(crate) const CYCLES: u64 = 0;
    pub(crate) const INSTRUCTIONS: u64 = 1;
    pub(crate) const CACHE_MISSES: u64 = 3;

    pub(crate) fn open(config: u64) -> SysResult<Self> {
        // Pinned: a counter that shared its register with others would silently count only part of the time.
        let fd = file::move_out_of_the_way(open(Attributes {
            config,
            flags: USER_MODE_ONLY | PINNED,
            ..Default::default()
        })?);
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the pointer is to an `rlimit`.
        unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
        // Half of the descriptors are always left to the program.
        let id = if (fd as u64) < limit.rlim_cur / 2 { Self::id_of(fd) } else { Err(Errno(libc::EMFILE)) };
        id.map(|id| Self { fd, id }).inspect_err(|_| close(fd))
    }

    fn id_of(fd: i32) -> SysResult<u64> {
        const PERF_EVENT_IOC_ID: u64 = 0x8008_2407;
        let mut id = 0u64;
        // SAFETY: the request writes one `u64`, and is refused by anything but an event.
        check(unsafe { libc::ioctl(fd, PERF_EVENT_IOC_ID as _, &mut id) }).map(|_| id)
    }

    fn is_ours(&self) -> bool {
        Self::id_of(self.fd) == Ok(self.id)
    }

    pub(crate) fn read(&self) -> SysResult<u64> {
        if !self.is_ours() {
            return Err(Errno(libc::EBADF));
        }
        let mut total = 0u64;
        // SAFETY: the pointer is to eight bytes.
        let count = check(unsafe { libc::read(self.fd, (&raw mut total).cast(), 8) })?;
        // A pinned event that has lost its register reads as empty.
        if count == 8 { Ok(total) } else { Err(Errno(libc::EBUSY)) }
    }

    /// Closes it. Reading it afterwards, or closing it again, does no harm.
    pub(crate) fn close(&self) {
        if self.is_ours() {
            close(self.fd);
        }
    }
}

/// A record of [`SwitchLog`], at a time on `CLOCK_MONOTONIC`.
pub(crate) enum Switch {
    In(u64),
    Out {
        at: u64,
        preempted: bool,
    },
    /// The log was full until this time.
    Lost(u64),
}

/// The kernel's log of one thread's context switches.
pub(crate) struct SwitchLog(Pages<AtomicU64>);

impl SwitchLog {
    /// Room for 4,096 records: 100,000 switches a second, at the rate at which the writer reads them.
    const BYTES: usize = 64 << 10;
    const HEAD_WORD: usize = 128;
    const TAIL_WORD: usize = 129;

    /// Starts the log of the calling thread.
    pub(crate) fn open() -> SysResult<Self> {
        const SOFTWARE: u32 = 1;
        const DUMMY: u64 = 9;
        const SAMPLE_TIME: u64 = 1 << 2;
        let fd = open(Attributes {
            kind: SOFTWARE,
            config: DUMMY,
            sample_type: SAMPLE_TIME,
            flags: USER_MODE_ONLY | SAMPLE_ID_ALL | USE_CLOCKID | CONTEXT_SWITCH,
            clockid: libc::CLOCK_MONOTONIC,
            ..Default::default()
        })?;
        let mapping = Mapping::shared(fd, page_size() + Self::BYTES);
        // The mapping keeps the event alive, so a thousand threads cost the program no descriptor.
        close(fd);
        mapping.map(|mapping| Self(Pages::words_of(mapping)))
    }

    /// Gives `take` the records since the last call. Only one thread may call it.
    pub(crate) fn read(&self, mut take: impl FnMut(Switch)) {
        const LOST: u32 = 2;
        const SWITCH: u32 = 14;
        const OUT: u64 = 1 << (32 + 13);
        const PREEMPTED: u64 = 1 << (32 + 14);
        let data = &self.0[page_size() / 8..];
        let word = |offset: u64| data[(offset / 8) as usize % data.len()].load(Relaxed);
        // Acquire and release: the kernel's protocol. It publishes records with the head, and reuses their room
        // once it sees the tail pass them.
        let (head, mut tail) = (self.0[Self::HEAD_WORD].load(Acquire), self.0[Self::TAIL_WORD].load(Relaxed));
        while tail < head {
            let header = word(tail);
            let size = (header >> 48).max(8);
            let at = word(tail + size - 8);
            match header as u32 {
                SWITCH if header & OUT == 0 => take(Switch::In(at)),
                SWITCH => take(Switch::Out { at, preempted: header & PREEMPTED != 0 }),
                LOST => take(Switch::Lost(at)),
                _ => {}
            }
            tail += size;
        }
        self.0[Self::TAIL_WORD].store(tail, Release);
    }
}
