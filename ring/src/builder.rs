//! Gathers the blocks of one file, and hands them on whole.

use std::ops::DerefMut;

use flightline_format::block::{self, ANCHOR_TICKS, PROCESS_TID, Preamble};
use flightline_format::event::{Ending, GapCause};
use flightline_format::map::NO_CALLS;
use flightline_format::{CallKind, Event, FunctionRecord, Record, Sink, Text};

/// Where a file's blocks go. It keeps its own errors.
pub trait Output {
    /// The memory in which blocks are built.
    type Buffer: DerefMut<Target = [u8]>;

    /// Appends whole `blocks`.
    fn write_blocks(&mut self, blocks: &[u8]);
}

impl Output for Vec<u8> {
    type Buffer = Vec<u8>;

    fn write_blocks(&mut self, blocks: &[u8]) {
        self.extend_from_slice(blocks);
    }
}

/// What a file holds and lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// As the `End` event counts them.
    pub events: u64,
    /// Entries.
    pub calls: u64,
    /// Dropped calls, by the code of their `GapCause`.
    pub dropped_calls: [u64; GapCause::ALL.len() + 1],
    /// Other dropped events, by the code of their `GapCause`.
    pub dropped_events: [u64; GapCause::ALL.len() + 1],
    /// How often a thread waited for room.
    pub stalls: u64,
}

impl Totals {
    /// The dropped calls of all causes.
    pub fn all_dropped_calls(&self) -> u64 {
        self.dropped_calls.iter().fold(0, |sum, &calls| sum.saturating_add(calls))
    }

    /// Counts `event`.
    pub fn count(&mut self, event: &Event<'_>) {
        self.events += u64::from(event.is_counted());
        match *event {
            Event::Gap { cause, calls, events, .. } => self.count_loss(cause, calls, events),
            Event::Stall { .. } => self.stalls += 1,
            _ => {}
        }
    }

    fn count_loss(&mut self, cause: GapCause, calls: u64, events: u64) {
        let cause = cause as usize;
        self.dropped_calls[cause] = self.dropped_calls[cause].saturating_add(calls);
        self.dropped_events[cause] = self.dropped_events[cause].saturating_add(events);
    }

    /// Adds the totals of another file.
    pub fn add(&mut self, other: &Self) {
        self.events += other.events;
        self.calls += other.calls;
        self.stalls += other.stalls;
        for &cause in GapCause::ALL {
            self.count_loss(cause, other.dropped_calls[cause as usize], other.dropped_events[cause as usize]);
        }
    }
}

/// Builds the blocks of one file in a buffer, and writes them to `O` as it fills. The header is `O`'s job.
pub struct TraceBuilder<O: Output> {
    buffer: O::Buffer,
    used: usize,
    /// Where the open block starts, and its thread.
    open: Option<(usize, u32)>,
    pid: u32,
    origin: u64,
    process_blocks: u32,
    /// Its number among the parts of a stream. Each thread begins anew in each part.
    pub part: u32,
    /// What the blocks so far hold.
    pub totals: Totals,
    /// The kernel's events in them, which the totals do not count.
    pub kernel_events: u64,
    /// Where they go.
    pub output: O,
}

impl<O: Output> TraceBuilder<O> {
    /// What is kept free for a preamble, one largest record and what must stay with it.
    const SLACK: usize = 5 << 10;

    /// The smallest buffer.
    pub const MIN_BUFFER: usize = 8 << 10;

    /// A file of process `pid`, in which the ring time `origin` becomes the time of the anchors.
    pub fn new(buffer: O::Buffer, output: O, pid: u32, origin: u64) -> Self {
        assert!(buffer.len() >= Self::MIN_BUFFER);
        Self {
            buffer,
            used: 0,
            open: None,
            pid,
            origin,
            process_blocks: 0,
            part: 0,
            totals: Totals::default(),
            kernel_events: 0,
            output,
        }
    }

    /// Goes on with a file that holds `totals`, and `process_blocks` blocks of the process.
    pub fn resume(&mut self, totals: Totals, process_blocks: u32) {
        (self.totals, self.process_blocks) = (totals, process_blocks);
    }

    /// A ring time as a time in the file.
    pub fn file_ticks(&self, ring_ticks: u64) -> u64 {
        ring_ticks.saturating_sub(self.origin).saturating_add(ANCHOR_TICKS)
    }

    /// The bytes that are not written yet.
    pub fn buffered(&self) -> usize {
        self.used
    }

    /// Adds an event of the whole process, whose times are already the file's.
    pub fn process_event(&mut self, event: &Event<'_>) {
        if self.room() == 0 || self.open.is_none_or(|(_, tid)| tid != PROCESS_TID) {
            self.process_blocks += 1;
            self.open_block(PROCESS_TID, self.process_blocks, 0, ANCHOR_TICKS);
        }
        self.put_event(event);
    }

    /// Closes the file at ring time `at`, and writes what is left.
    ///
    /// If the file has no calls, function `spare_id` stands in for them, and the result is `true`: the map must
    /// then name it [`NO_CALLS`].
    pub fn finish(&mut self, ending: Ending, signal: u8, at: u64, spare_id: u32) -> bool {
        let stands_in = self.totals.calls == 0;
        if stands_in {
            let (name, file) = (Text::new(NO_CALLS), Text::default());
            self.process_event(&Event::Function { id: spare_id, line: 0, name, file });
            Record::Function(FunctionRecord { kind: CallKind::Enter, function: spare_id, delta: 0 })
                .encode(self);
        }
        let (events, dropped_calls) = (self.totals.events, self.totals.all_dropped_calls());
        self.process_event(&Event::End { ending, signal, at: self.file_ticks(at), events, dropped_calls });
        self.flush();
        stands_in
    }

    /// Writes the blocks so far.
    pub fn flush(&mut self) {
        self.seal();
        if self.used != 0 {
            self.output.write_blocks(&self.buffer[..self.used]);
            self.used = 0;
        }
    }

    /// The bytes that may be added to the open block. While it is not zero, any one record may be.
    pub(crate) fn room(&self) -> usize {
        (self.buffer.len() - Self::SLACK).saturating_sub(self.used)
    }

    /// The buffer after the blocks so far. It is longer than [`Self::room`] by more than any record.
    pub(crate) fn unused(&mut self) -> &mut [u8] {
        &mut self.buffer[self.used..]
    }

    /// Adds the first `bytes` of that to the open block.
    pub(crate) fn keep(&mut self, bytes: usize) {
        self.used += bytes;
    }

    /// Opens block number `sequence`, from 1, of thread `tid`, with room for at least one record.
    pub(crate) fn open_block(&mut self, tid: u32, sequence: u32, cpu: u16, file_ticks: u64) {
        if self.room() < 256 {
            self.flush();
        }
        self.seal();
        self.open = Some((self.used, tid));
        Preamble { pid: self.pid, tid, sequence, cpu, ticks: file_ticks, first: sequence == 1 }.encode(self);
    }

    pub(crate) fn put_event(&mut self, event: &Event<'_>) {
        self.totals.count(event);
        event.encode(0, self);
    }

    fn seal(&mut self) {
        if let Some((start, _)) = self.open.take() {
            block::seal(&mut self.buffer[start..self.used]);
        }
    }
}

impl<O: Output> Sink for TraceBuilder<O> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.buffer[self.used..][..bytes.len()].copy_from_slice(bytes);
        self.used += bytes.len();
    }
}
