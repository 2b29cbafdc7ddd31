//! Turns a thread's records into calls and events, for a [`Visitor`].
//!
//! [`threads`] and [`interleaved`] walk whole threads. Under them, a `Walker` moves a `Cursor` by any number of
//! records; a clone of the cursor is a checkpoint from which the walk can go on later.

mod decode;
mod drive;
#[cfg(test)]
mod follow_tests;
mod interval;
mod sample;
mod stack;
#[cfg(test)]
mod tests;
mod visitor;

use flightline_format::{FunctionRecord, Mode, Record};

use self::decode::{DecodeState, Decoder, WalkError};
pub use self::drive::{interleaved, threads};
pub(crate) use self::drive::{leaves_a_core_idle, parallel, parallel_ungrouped};
pub(crate) use self::interval::GapTime;
pub use self::interval::{Interval, IntervalKind, IntervalNames};
pub use self::sample::Sample;
use self::stack::{OpenCounts, Stack};
pub use self::visitor::{Allocated, Call, CallEnd, Data, Detail, Entry, Event, Link, Poll, Visitor};
use crate::trace::layout::{BasicRecord, Block, Seam, claimed_size};
use crate::trace::source::{Buffer, PIECE};
use crate::trace::{Error, MAX_PAYLOAD, Thread, ThreadId, Trace};

/// A place in a thread, with the calls that are open there. A clone takes about 130 bytes, and 48 for each call.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Cursor {
    pub(crate) thread: ThreadId,
    block: usize,
    /// The bytes of the block that are done.
    within: u64,
    /// How many of [`Thread::bytes`] lie behind it.
    pub(crate) bytes_done: u64,
    follows_argument: bool,
    /// The number of the thread's spans that it has entered.
    spans: usize,
    stack: Stack,
    state: DecodeState,
}

impl Cursor {
    /// The start of a thread.
    pub(crate) fn new(thread: ThreadId) -> Self {
        let (stack, state) = Default::default();
        Self { thread, block: 0, within: 0, bytes_done: 0, follows_argument: false, spans: 0, stack, state }
    }

    /// The number of open calls.
    pub(crate) fn depth(&self) -> usize {
        self.stack.calls.len()
    }

    /// No entry or exit behind it is later than this, and none ahead of it is earlier.
    pub(crate) fn time(&self, trace: &Trace) -> u64 {
        trace.recording_of(self.thread).clock.time(self.stack.time.now)
    }

    /// The open calls, outermost first. A visitor that starts here gets their exits, but not their entries.
    pub(crate) fn open_calls(&self, trace: &Trace) -> impl ExactSizeIterator<Item = Entry> {
        let clock = &trace.recording_of(self.thread).clock;
        self.stack.calls.iter().enumerate().map(|(depth, call)| call.entry(depth, clock))
    }

    /// Shows a visitor that starts here the entries of the open calls, and which of them are polls.
    pub(crate) fn enter_open_calls(&self, trace: &Trace, visitor: &mut impl Visitor) {
        for (entry, call) in self.open_calls(trace).zip(self.stack.calls.iter()) {
            visitor.enter(&entry);
            if let Some(poll) = call.poll() {
                visitor.event(entry.time, &Event::Detail(Detail::Poll(poll)));
            }
        }
    }
}

/// Moves cursors. It holds a buffer, so keep one for each thread of the program.
#[derive(Debug)]
pub(crate) struct Walker<'a> {
    trace: &'a Trace,
    buffer: Buffer,
    buffered_file: u32,
    open_counts: OpenCounts,
    /// In a trace that is grouped, calls are still those of single functions.
    ignores_groups: bool,
}

impl<'a> Walker<'a> {
    /// A walker for any threads of `trace`.
    pub(crate) fn new(trace: &'a Trace) -> Self {
        let (buffer, open_counts) = Default::default();
        Self { trace, buffer, buffered_file: 0, open_counts, ignores_groups: false }
    }

    /// Feeds `visitor` the next `records` records, and returns whether more may follow. At the thread's end it
    /// closes the open calls. It calls only `enter`, `exit` and `event`.
    pub(crate) fn advance<V: Visitor>(
        &mut self,
        cursor: &mut Cursor,
        mut records: usize,
        visitor: &mut V,
    ) -> Result<bool, Error> {
        let thread = self.trace.thread(cursor.thread);
        self.open_counts.forget_from(0);
        if cursor.spans == 0 {
            self.cross_uncovered(cursor, thread, visitor);
        }
        while let Some(&block) = thread.blocks.get(cursor.block) {
            if block.start + cursor.within == block.end {
                self.leave_block(cursor, thread, visitor);
            } else if records == 0 {
                return Ok(true);
            } else {
                if std::mem::replace(&mut self.buffered_file, block.file) != block.file {
                    self.buffer.clear();
                }
                records -= self.read_piece(cursor, thread, block, records, visitor)?;
            }
        }
        Ok(false)
    }

    /// Closes the open calls as [`CallEnd::Open`], for a walk that stops early.
    pub(crate) fn stop(&self, mut cursor: Cursor, visitor: &mut impl Visitor) {
        cursor.stack.close(0, CallEnd::Open, &self.trace.recording_of(cursor.thread).clock, visitor);
    }

    fn leave_block(&self, cursor: &mut Cursor, thread: &Thread, visitor: &mut dyn Visitor) {
        (cursor.block, cursor.within) = (cursor.block + 1, 0);
        match thread.blocks.get(cursor.block).map_or(Seam::Uncovered, |next| next.seam) {
            Seam::Nothing => return,
            Seam::NextPart => return cursor.stack.rejoined = Some(0),
            Seam::Damage => {
                // The lost records may have ended any open call, and begun another of the same function.
                let clock = &self.trace.recording_of(thread.id).clock;
                cursor.stack.close(0, CallEnd::Abandoned, clock, visitor);
                let (kind, time) = (IntervalKind::Damage, clock.time(cursor.stack.time.now));
                visitor.event(time, &Event::Interval(Interval { kind, from: time, to: time }));
            }
            Seam::Uncovered => self.cross_uncovered(cursor, thread, visitor),
        }
        (cursor.stack.clipped, cursor.stack.abandoned, cursor.stack.rejoined) = (0, 0, None);
    }

    /// Leaves the span that the cursor is in and enters the next, as far as there are those.
    fn cross_uncovered(&self, cursor: &mut Cursor, thread: &Thread, visitor: &mut dyn Visitor) {
        let (recording, stack) = (self.trace.recording_of(thread.id), &mut cursor.stack);
        let left = cursor.spans.checked_sub(1).and_then(|index| thread.spans.get(index));
        let entered = thread.spans.get(cursor.spans);
        cursor.spans += 1;
        cursor.state.covered_from = entered.map_or(0, |span| span.from);
        stack.time.now = stack.time.now.max(left.map_or(0, |span| span.to));
        stack.close(0, CallEnd::Open, &recording.clock, visitor);
        let from = recording.clock.time(stack.time.now);
        let to = match entered {
            Some(span) => recording.clock.time(span.from),
            None if left.is_some_and(|span| !span.has_ended) => recording.end,
            None => from,
        };
        let between = left.is_some() && entered.is_some();
        if between || from < to {
            let kind = IntervalKind::Uncovered { between };
            visitor.event(from, &Event::Interval(Interval { kind, from, to: to.max(from) }));
        }
    }

    /// Takes at most `records` records from one piece of the block, and gives their number.
    fn read_piece<V: Visitor>(
        &mut self,
        cursor: &mut Cursor,
        thread: &Thread,
        block: Block,
        records: usize,
        visitor: &mut V,
    ) -> Result<usize, Error> {
        let (part, recording) = (&self.trace.parts[block.file as usize], self.trace.recording_of(thread.id));
        let (source, header, offset) = (&part.source, part.source.header, block.start + cursor.within);
        let wanted = records.saturating_mul(Record::METADATA_SIZE).clamp(4096, PIECE);
        let first_size = match header.mode {
            Mode::Basic => BasicRecord::SIZE,
            Mode::Fdr => {
                claimed_size(self.buffer.get(source, offset, block.end, Record::METADATA_SIZE, wanted)?)
            }
        };
        if first_size as u64 > block.end - offset || first_size > Record::METADATA_SIZE + MAX_PAYLOAD {
            return Err(source.changed(offset));
        }
        let piece = self.buffer.get(source, offset, block.end, first_size, wanted)?;
        let functions =
            if self.ignores_groups { recording.ungrouped_functions() } else { &recording.functions };
        let (mut bytes, mut left) = (piece, records);
        while left > 0 {
            if header.mode == Mode::Fdr {
                let count = cursor.stack.plain_calls(bytes, left, (functions, &recording.clock), visitor);
                cursor.follows_argument &= count == 0;
                (bytes, left) = (&bytes[count * FunctionRecord::SIZE..], left - count);
            }
            let size = if header.mode == Mode::Fdr { claimed_size(bytes) } else { BasicRecord::SIZE };
            if left == 0 || size > bytes.len() {
                break;
            }
            let (stack, state, open_counts) = (&mut cursor.stack, &mut cursor.state, &mut self.open_counts);
            let mut decoder =
                Decoder { trace: self.trace, part, recording, functions, stack, state, open_counts, visitor };
            let taken = match bytes.first_chunk().filter(|_| header.mode == Mode::Basic) {
                Some(bytes) => match BasicRecord::decode(bytes, header.version) {
                    Ok(record) if (record.pid, record.tid) != (thread.pid, thread.xray_tid) => Ok(()),
                    Ok(record) => decoder.basic(record.item),
                    Err(_) => Err(WalkError::Changed),
                },
                None => Record::decode(bytes, header.version).map_err(|_| WalkError::Changed).and_then(
                    |(record, _)| {
                        let is_argument = matches!(record, Record::CallArgument { .. });
                        decoder.fdr(record, std::mem::replace(&mut cursor.follows_argument, is_argument))
                    },
                ),
            };
            let offset = offset + (piece.len() - bytes.len()) as u64;
            taken.map_err(|error| match error {
                WalkError::Changed => source.changed(offset),
                WalkError::TooDeep => Error::TooDeep { path: source.path.clone(), offset },
            })?;
            (bytes, left) = (&bytes[size..], left - 1);
        }
        let size = (piece.len() - bytes.len()) as u64;
        cursor.within += size;
        cursor.bytes_done += size;
        Ok(records - left)
    }
}
