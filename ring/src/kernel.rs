//! The side stream: what the kernel has recorded of a thread, which goes into the file among its ring's records.

use flightline_format::Event;
use flightline_format::event::OffCpuState;

/// Something that the kernel saw a thread do, in ring time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are those of the `Event` of the same name")]
pub enum KernelEvent {
    OffCpu { state: OffCpuState, from: u64, to: u64 },
}

impl KernelEvent {
    /// The time by which it is merged with the records.
    pub(crate) fn start(self) -> u64 {
        match self {
            Self::OffCpu { from, .. } => from,
        }
    }

    pub(crate) fn in_file(self, file_ticks: impl Fn(u64) -> u64) -> Event<'static> {
        match self {
            Self::OffCpu { state, from, to } => {
                Event::OffCpu { state, from: file_ticks(from), to: file_ticks(to) }
            }
        }
    }
}

/// One thread's [`KernelEvent`]s that are not in the file yet, earliest first.
pub trait KernelStream {
    /// The next one.
    fn peek(&self) -> Option<KernelEvent>;

    /// Moves past it.
    fn advance(&mut self);
}

impl KernelStream for &[KernelEvent] {
    fn peek(&self) -> Option<KernelEvent> {
        self.first().copied()
    }

    fn advance(&mut self) {
        self.split_off_first();
    }
}
