//! The side stream: what the kernel has recorded of a thread, which goes into the file among its ring's records.

use flightline_format::event::{OffCpuState, UnsampledCause};
use flightline_format::{Event, Ids, Text};

/// Something that the kernel saw a thread do, in ring time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are those of the `Event` of the same name")]
pub enum KernelEvent<'a> {
    OffCpu {
        state: OffCpuState,
        from: u64,
        to: u64,
    },
    Sample {
        at: u64,
        period_ns: u32,
        unbroken: u8,
        symbols: Ids<'a>,
    },
    Unsampled {
        cause: UnsampledCause,
        samples: u64,
        from: u64,
        to: u64,
    },
    /// It comes just before the sample at `at`, which needs it.
    Symbol {
        at: u64,
        id: u32,
        name: Text<'a>,
        module: Text<'a>,
    },
}

impl<'a> KernelEvent<'a> {
    /// The time by which it is merged with the records.
    pub fn start(self) -> u64 {
        match self {
            Self::OffCpu { from, .. } | Self::Unsampled { from, .. } => from,
            Self::Sample { at, .. } | Self::Symbol { at, .. } => at,
        }
    }

    /// The bytes that it takes in a file.
    pub fn encoded_size(self) -> usize {
        self.in_file(|ticks| ticks).encoded_size()
    }

    pub(crate) fn in_file(self, file_ticks: impl Fn(u64) -> u64) -> Event<'a> {
        match self {
            Self::OffCpu { state, from, to } => {
                Event::OffCpu { state, from: file_ticks(from), to: file_ticks(to) }
            }
            Self::Sample { at, period_ns, unbroken, symbols } => {
                Event::Sample { at: file_ticks(at), period_ns, unbroken, symbols }
            }
            Self::Unsampled { cause, samples, from, to } => {
                Event::Unsampled { cause, samples, from: file_ticks(from), to: file_ticks(to) }
            }
            Self::Symbol { id, name, module, .. } => Event::Symbol { id, name, module },
        }
    }
}

/// One thread's [`KernelEvent`]s that are not in the file yet, earliest first.
pub trait KernelStream {
    /// The [start](KernelEvent::start) of the next one, or the greatest time if there is none.
    fn next_start(&self) -> u64;

    /// Gives the next one, for the file that is number `part` of its stream.
    fn take_next(&mut self, part: u32) -> Option<KernelEvent<'_>>;
}

impl KernelStream for &[KernelEvent<'_>] {
    fn next_start(&self) -> u64 {
        self.first().map_or(u64::MAX, |event| event.start())
    }

    fn take_next(&mut self, _: u32) -> Option<KernelEvent<'_>> {
        self.split_off_first().copied()
    }
}

impl<S: KernelStream> KernelStream for Option<S> {
    fn next_start(&self) -> u64 {
        self.as_ref().map_or(u64::MAX, S::next_start)
    }

    fn take_next(&mut self, part: u32) -> Option<KernelEvent<'_>> {
        self.as_mut()?.take_next(part)
    }
}

/// Two streams as one.
impl<A: KernelStream, B: KernelStream> KernelStream for (A, B) {
    fn next_start(&self) -> u64 {
        self.0.next_start().min(self.1.next_start())
    }

    fn take_next(&mut self, part: u32) -> Option<KernelEvent<'_>> {
        if self.0.next_start() <= self.1.next_start() {
            self.0.take_next(part)
        } else {
            self.1.take_next(part)
        }
    }
}
