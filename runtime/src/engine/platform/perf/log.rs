//! The kernel's log of one thread: its context switches, its samples, and the code that it maps.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Attributes, USER_MODE_ONLY, Unavailable, close, open};
use crate::engine::platform::OsError;
use crate::engine::platform::maps::CodeMapping;
use crate::engine::platform::memory::{Pages, page_size};

/// The most addresses that the kernel gives of one stack.
pub(crate) const MAX_STACK: usize = 64;

/// No record is longer: that of a mapping ends in a path.
const MAX_RECORD_WORDS: usize = 528;

/// A function that has no frame has its return address on top of the stack, where frame pointers do not lead.
const READS_TOP_OF_STACK: bool = cfg!(target_arch = "x86_64");

/// The kinds of record.
const LOST: u32 = 2;
const EXIT: u32 = 4;
const THROTTLE: u32 = 5;
const UNTHROTTLE: u32 = 6;
const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;
const SWITCH: u32 = 14;

/// What happened.
pub(crate) enum Logged<'a> {
    SwitchIn,
    SwitchOut {
        preempted: bool,
    },
    /// No switch follows the thread's end.
    Ended,
    /// The log was full until now, and lacks so many records of all kinds.
    Lost(u64),
    /// The timer has fired too often, and stands still until the next record.
    Throttled,
    Unthrottled,
    Sample(Stack<'a>),
    /// The thread has mapped code. This is the last chance for [`ThreadLog::take_next_mapping`] to say which.
    Mapped,
}

/// Where a thread was, in user mode.
#[derive(Clone, Copy)]
pub(crate) struct Stack<'a> {
    pub(crate) running: u64,
    /// The word on top of the stack, if that is aligned as a call leaves it. A function with a frame of its own
    /// has the other alignment, or a saved register there.
    pub(crate) top: Option<u64>,
    /// The return addresses that frame pointers lead to. In code without those, they may be anything.
    pub(crate) callers: &'a [u64],
}

impl<'a> Stack<'a> {
    /// `words` are those of a sample, after its time.
    fn decode(words: &'a [u64]) -> Option<Self> {
        let (&count, rest) = words.split_first()?;
        // The first says that what follows is in user mode.
        let ([_, running, callers @ ..], rest) = rest.split_at_checked(count as usize)? else { return None };
        let top = match *rest {
            [_, stack_pointer, 8, top, 8] if stack_pointer % 16 == 8 => Some(top),
            _ => None,
        };
        Some(Self { running: *running, top, callers })
    }
}

/// `words` are those of an `MMAP2` record, after its header.
fn decode_mapping(words: &[u64]) -> Option<CodeMapping<'_>> {
    let &[_, start, length, offset, _, inode, _, _, ref path @ .., _time] = words else { return None };
    // SAFETY: the bytes are those of the words.
    let path = unsafe { std::slice::from_raw_parts(path.as_ptr().cast::<u8>(), size_of_val(path)) };
    let path = path.split(|&byte| byte == 0).next()?;
    Some(CodeMapping { addresses: Range { start, end: start.checked_add(length)? }, offset, inode, path })
}

/// A record's time and meaning.
fn decode(header: u64, body: &[u64]) -> Option<(u64, Logged<'_>)> {
    const OUT: u64 = 1 << (32 + 13);
    const PREEMPTED: u64 = 1 << (32 + 14);
    Some(match (header as u32, body) {
        (SWITCH, &[time]) if header & OUT == 0 => (time, Logged::SwitchIn),
        (SWITCH, &[time]) => (time, Logged::SwitchOut { preempted: header & PREEMPTED != 0 }),
        (LOST, &[_, count, time]) => (time, Logged::Lost(count)),
        (EXIT, &[.., time]) => (time, Logged::Ended),
        (THROTTLE, &[.., time]) => (time, Logged::Throttled),
        (UNTHROTTLE, &[.., time]) => (time, Logged::Unthrottled),
        // A sample without an address is one that nothing can be said of.
        (SAMPLE, &[time, ref rest @ ..]) => (
            time,
            Logged::Sample(Stack::decode(rest).unwrap_or(Stack { running: 0, top: None, callers: &[] })),
        ),
        (MMAP2, &[.., time]) => (time, Logged::Mapped),
        _ => return None,
    })
}

pub(crate) struct ThreadLog {
    words: Pages<AtomicU64>,
    /// The records follow a page of the kernel's own fields.
    page_words: usize,
    /// The place up to which its mappings have been taken. They are wanted ahead of the other records.
    mappings_taken: Cell<u64>,
}

impl ThreadLog {
    /// Room for 4,096 switches: 100,000 a second, at the rate at which the writer reads them.
    const LEAST_BYTES: usize = 64 << 10;
    const HEAD_WORD: usize = 128;
    const TAIL_WORD: usize = 129;

    /// Starts the log of thread `tid`, with a sample after each `period_ns` on the CPU if that is given.
    pub(crate) fn open(tid: u32, period_ns: Option<u32>) -> Result<Self, Unavailable> {
        const SOFTWARE: u32 = 1;
        const CPU_CLOCK: u64 = 0;
        const DUMMY: u64 = 9;
        const TIME: u64 = 1 << 2;
        const CALLCHAIN: u64 = 1 << 5;
        const USER_REGISTERS_AND_STACK: u64 = 1 << 12 | 1 << 13;
        const STACK_POINTER: u64 = 1 << 7;
        const MAPPINGS: u64 = 1 << 8 | 1 << 23;
        const SAMPLE_ID_ALL: u64 = 1 << 18;
        // Newer kernels refuse stacks without this to a process without privilege, even for samples in user mode.
        const EXCLUDE_CALLCHAIN_KERNEL: u64 = 1 << 21;
        const USE_CLOCKID: u64 = 1 << 25;
        const CONTEXT_SWITCH: u64 = 1 << 26;
        let mut attributes = Attributes {
            kind: SOFTWARE,
            config: DUMMY,
            sample_type: TIME,
            flags: USER_MODE_ONLY | SAMPLE_ID_ALL | USE_CLOCKID | CONTEXT_SWITCH,
            clockid: libc::CLOCK_MONOTONIC,
            ..Default::default()
        };
        let mut bytes = Self::LEAST_BYTES;
        if let Some(period_ns) = period_ns {
            (attributes.config, attributes.sample_period) = (CPU_CLOCK, period_ns.into());
            attributes.sample_type |= CALLCHAIN;
            attributes.sample_max_stack = MAX_STACK as u16;
            attributes.flags |= MAPPINGS | EXCLUDE_CALLCHAIN_KERNEL;
            if READS_TOP_OF_STACK {
                attributes.sample_type |= USER_REGISTERS_AND_STACK;
                (attributes.sample_regs_user, attributes.sample_stack_user) = (STACK_POINTER, 8);
            }
            // Room for 50 ms of samples with stacks of half the greatest depth.
            bytes = bytes.max((50_000_000 / period_ns as usize * 4 * MAX_STACK).next_power_of_two());
        }
        let fd = open(attributes, tid)?;
        let words = Pages::shared(fd, (page_size() + bytes) / 8);
        // The mapping keeps the event alive, so a thousand threads take no descriptor.
        close(fd);
        // That is how the kernel says that the user has no more locked memory.
        words.map(|words| Self { words, page_words: page_size() / 8, mappings_taken: Cell::new(0) }).map_err(
            |error| {
                if error == OsError(libc::EPERM) { Unavailable::NoLockedMemory } else { error.into() }
            },
        )
    }

    /// Acquire, and release for the tail: the kernel's protocol. It publishes records with the head, and reuses their
    /// room once it sees the tail pass them.
    fn head(&self) -> u64 {
        self.words[Self::HEAD_WORD].load(Acquire) / 8
    }

    fn tail(&self) -> u64 {
        self.words[Self::TAIL_WORD].load(Relaxed) / 8
    }

    fn data(&self) -> &[AtomicU64] {
        &self.words[self.page_words..]
    }

    /// Gives `take` the records since the last call, each with its time on `CLOCK_MONOTONIC` as that reads outside any
    /// time namespace. `true` means that the log was too full to be sure of the next.
    pub(crate) fn read(&self, mut take: impl FnMut(u64, Logged<'_>)) -> bool {
        let mut was_full = false;
        // What was written before a loss must be read now, or it would later pass for a sign that there was none.
        for _ in 0..4 {
            let (first, end) = (self.tail(), self.head());
            self.each_record(first..end, |header, body| {
                decode(header, body).into_iter().for_each(|(time, logged)| take(time, logged));
            });
            self.words[Self::TAIL_WORD].store(8 * end, Release);
            // The kernel may have gone on writing while `take` was at work.
            if (self.head() - first) as usize + MAX_RECORD_WORDS <= self.data().len() {
                break;
            }
            was_full = true;
        }
        was_full
    }

    /// The time of the first mapping that is not taken.
    pub(crate) fn next_mapping_time(&self) -> Option<u64> {
        self.next_mapping().map(|record| self.word(record.end - 1))
    }

    pub(crate) fn take_next_mapping(&self, mut take: impl FnMut(&CodeMapping<'_>)) {
        let Some(record) = self.next_mapping() else { return };
        self.mappings_taken.set(record.end);
        self.each_record(record, |_, body| decode_mapping(body).iter().for_each(&mut take));
    }

    fn next_mapping(&self) -> Option<Range<u64>> {
        let places = self.mappings_taken.get().max(self.tail())..self.head();
        let found = self.records(places.clone()).find(|record| self.word(record.start) as u32 == MMAP2);
        self.mappings_taken.set(found.as_ref().map_or(places.end, |record| record.start));
        found
    }

    /// Relaxed: the place is between the tail and the head, which order it.
    fn word(&self, place: u64) -> u64 {
        let data = self.data();
        data[place as usize % data.len()].load(Relaxed)
    }

    /// The places of each record's words.
    fn records(&self, places: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let record =
            move |start| (start < places.end).then(|| start..start + ((self.word(start) >> 48) / 8).max(1));
        std::iter::successors(record(places.start), move |before| record(before.end))
    }

    /// Gives `take` each record's header, and its other words.
    fn each_record(&self, places: Range<u64>, mut take: impl FnMut(u64, &[u64])) {
        if places.is_empty() {
            return;
        }
        let mut room = [0; MAX_RECORD_WORDS];
        for Range { start, end } in self.records(places) {
            let body = &mut room[..((end - start - 1) as usize).min(MAX_RECORD_WORDS)];
            (start + 1..).zip(&mut *body).for_each(|(place, slot)| *slot = self.word(place));
            take(self.word(start), body);
        }
    }
}
