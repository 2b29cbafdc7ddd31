//! Turns one ring's records into one thread's blocks: for a stream, a snapshot and a recovery alike.
//!
//! It follows the running time and the stack, so that a block or a file can begin between any two records.

use std::iter::Peekable;
use std::ops::DerefMut;

use flightline_format::event::{FIRST_TYPE, GapCause, OffCpuState, event_type};
use flightline_format::{CallKind, Event, FunctionRecord, Header, Record, Sink, Text};

use crate::builder::{Output, TraceBuilder};
use crate::layout::{Identity, Position, Ring};
use crate::loss::{self, Losses};
use crate::tail::{Piece, time_after};
use crate::{MAX_RECORD, WORD};

const EXIT: u8 = (CallKind::Exit as u8) << 1;
const ENTER_WITH_ARGUMENTS: u8 = (CallKind::EnterWithArguments as u8) << 1;

/// A bit for the [`kind_bits`] of each function record that a producer writes.
const CALL_KINDS: u32 = 1 | 1 << EXIT | 1 << ENTER_WITH_ARGUMENTS;

/// What the first byte of a record says of its kind. It is odd for a metadata record.
fn kind_bits(first_byte: u8) -> u8 {
    first_byte & 0xf
}

/// A ring holds something that no producer writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damaged;

/// A stretch in which a thread did not run, in ring time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OffCpu {
    /// Why.
    pub state: OffCpuState,
    /// Its start.
    pub from: u64,
    /// Its end.
    pub to: u64,
}

/// What a file already holds of a thread.
#[derive(Clone, Copy, Debug, Default)]
pub struct Resume {
    /// The number of its blocks.
    pub blocks: u32,
    /// The sums of its gaps.
    pub losses: Losses,
}

/// One thread's way into a file. `S` holds its stack, and must be longer than the ring's greatest depth.
pub struct Track<S> {
    identity: Identity,
    stack: S,
    depth: usize,
    /// The running time, as the ring counts it.
    ticks: u64,
    cpu: u16,
    /// Its blocks in the current file.
    blocks: u32,
    /// The losses that are in a file already, and the end of the latest gap.
    reported: Losses,
    /// Each block ends with a `RingPosition`.
    marks_position: bool,
    position: Position,
}

impl<S: DerefMut<Target = [u32]>> Track<S> {
    /// A thread that has no blocks yet. If it `marks_position`, each of them says how much of the ring is written.
    pub fn new(identity: Identity, stack: S, marks_position: bool) -> Self {
        Self {
            identity,
            stack,
            depth: 0,
            ticks: 0,
            cpu: 0,
            blocks: 0,
            reported: Losses::default(),
            marks_position,
            position: Position::START,
        }
    }

    /// Starts in the middle of a ring, at `piece`, with the calls of the functions `open` open.
    pub fn start_at(&mut self, piece: &Piece<'_>, open: &[u32]) {
        self.depth = open.len().min(self.stack.len() - 1);
        self.stack[..self.depth].copy_from_slice(&open[..self.depth]);
        (self.ticks, self.cpu, self.position) = (piece.chunk_ticks, piece.cpu, piece.position);
    }

    /// Goes on in a file that already holds some of the thread.
    pub fn resume(&mut self, resume: Resume) {
        (self.blocks, self.reported) = (resume.blocks, resume.losses);
    }

    /// Goes on in a new file, where the open calls will be clipped.
    pub fn next_file(&mut self) {
        self.blocks = 0;
    }

    /// The running time, as the ring counts it.
    pub fn ticks(&self) -> u64 {
        self.ticks
    }

    /// The number of open calls.
    pub fn depth(&self) -> usize {
        self.depth
    }

    /// Passes over the first `bytes` of `piece`, and on to the end of the record that they end in.
    pub fn skip(&mut self, bytes: usize, piece: &mut Piece<'_>) -> Result<(), Damaged> {
        let left = piece.bytes.len().checked_sub(bytes).ok_or(Damaged)?;
        while !piece.bytes.is_empty() {
            let (record, size) = Record::decode(piece.bytes, Header::FDR_VERSION).map_err(|_| Damaged)?;
            match record {
                Record::CallArgument { .. } => {}
                _ if piece.bytes.len() <= left => break,
                Record::Function(_) => _ = self.follow_calls(&piece.bytes[..size], u64::MAX)?,
                _ => self.follow_metadata(&record)?,
            }
            piece.advance(size.next_multiple_of(WORD))?;
        }
        Ok(())
    }

    /// Writes one block with the first records of `piece`, and takes them off it. Each of the `off_cpu` stretches
    /// that begins before one of those records goes before it.
    pub fn write_block(
        &mut self,
        piece: &mut Piece<'_>,
        off_cpu: &mut Peekable<impl Iterator<Item = OffCpu>>,
        file: &mut TraceBuilder<impl Output>,
    ) -> Result<(), Damaged> {
        if self.ticks == 0 {
            self.ticks = piece.chunk_ticks;
        }
        self.cpu = piece.cpu;
        self.open_block(file);
        let result = self.fill_block(piece, off_cpu, file);
        self.position = piece.position;
        self.close_block(file);
        result
    }

    fn fill_block(
        &mut self,
        piece: &mut Piece<'_>,
        off_cpu: &mut Peekable<impl Iterator<Item = OffCpu>>,
        file: &mut TraceBuilder<impl Output>,
    ) -> Result<(), Damaged> {
        let (mut first, mut argument_is_due) = (true, false);
        let mut next_off_cpu = start_of_next(off_cpu);
        while !piece.bytes.is_empty() {
            let (record, size) = Record::decode(piece.bytes, Header::FDR_VERSION).map_err(|_| Damaged)?;
            let is_argument = matches!(record, Record::CallArgument { .. });
            if is_argument != std::mem::take(&mut argument_is_due) {
                return Err(Damaged);
            }
            // A call argument must stay in its entry's block.
            if file.room() == 0 && !first && !is_argument {
                break;
            }
            first = false;
            let time = time_after(&record, self.ticks);
            if time > self.ticks.max(next_off_cpu) {
                off_cpu.next().into_iter().for_each(|stretch| put_off_cpu(stretch, file));
                next_off_cpu = start_of_next(off_cpu);
                continue;
            }
            let taken = if let Record::Function(_) = record {
                let until = next_off_cpu.max(time);
                let most = piece.bytes.len().min(file.room().max(WORD));
                let depth = self.depth;
                let count = self.follow_calls(&piece.bytes[..most], until)?;
                file.put(&piece.bytes[..count * WORD]);
                argument_is_due = kind_bits(piece.bytes[(count - 1) * WORD]) == ENTER_WITH_ARGUMENTS;
                file.totals.events += count as u64;
                file.totals.calls += ((count + self.depth - depth) / 2) as u64;
                count * WORD
            } else if size <= MAX_RECORD {
                self.put_metadata(&record, &piece.bytes[..size], file)?;
                size.next_multiple_of(WORD)
            } else {
                return Err(Damaged);
            };
            piece.advance(taken)?;
        }
        Ok(())
    }

    /// Follows the function records at the start of `bytes` up to the time `until`, and counts them. There
    /// must be at least one.
    #[inline]
    fn follow_calls(&mut self, bytes: &[u8], until: u64) -> Result<usize, Damaged> {
        let (mut ticks, mut depth, mut count) = (self.ticks, self.depth, 0);
        let stack = &mut *self.stack;
        for &word in bytes.as_chunks().0 {
            let word = u64::from_le_bytes(word);
            let time = ticks.wrapping_add(word >> 32);
            let kind = kind_bits(word as u8);
            if CALL_KINDS >> kind & 1 == 0 || time > until {
                break;
            }
            // Without a branch on entry or exit, which real programs make unpredictable. An exit writes its
            // function to the slot above the top, where it does no harm.
            *stack.get_mut(depth).ok_or(Damaged)? = word as u32 >> 4;
            depth = depth.wrapping_add(1).wrapping_sub(2 * usize::from(kind == EXIT));
            (ticks, count) = (time, count + 1);
        }
        if count == 0 || depth >= stack.len() {
            return Err(Damaged);
        }
        (self.ticks, self.depth) = (ticks, depth);
        Ok(count)
    }

    /// Follows a metadata record.
    #[inline]
    fn follow_metadata(&mut self, record: &Record<'_>) -> Result<(), Damaged> {
        let is_written_by_producers = matches!(
            record,
            Record::Typed { event_type: FIRST_TYPE.., .. }
                | Record::TscWrap { .. }
                | Record::Custom { .. }
                | Record::CallArgument { .. }
        );
        let time = time_after(record, self.ticks);
        if time < self.ticks || !is_written_by_producers {
            return Err(Damaged);
        }
        self.ticks = time;
        Ok(())
    }

    /// Copies a metadata record, or rewrites it if it holds ring times.
    #[inline]
    fn put_metadata(
        &mut self,
        record: &Record<'_>,
        bytes: &[u8],
        file: &mut TraceBuilder<impl Output>,
    ) -> Result<(), Damaged> {
        self.follow_metadata(record)?;
        let is_counted = match *record {
            Record::TscWrap { ticks } => {
                Record::TscWrap { ticks: file.file_ticks(ticks) }.encode(file);
                return Ok(());
            }
            Record::Typed {
                event_type: event_type @ (event_type::Gap | event_type::Stall), payload, ..
            } => {
                return self.put_gap_or_stall(event_type, payload, file);
            }
            Record::Typed { event_type, .. } => Event::type_is_counted(event_type),
            _ => matches!(record, Record::Custom { .. }),
        };
        file.totals.events += u64::from(is_counted);
        file.put(bytes);
        Ok(())
    }

    #[cold]
    fn put_gap_or_stall(
        &mut self,
        event_type: u16,
        payload: &[u8],
        file: &mut TraceBuilder<impl Output>,
    ) -> Result<(), Damaged> {
        match Event::decode(event_type, payload) {
            Ok(Some(Event::Gap { cause, calls, events, from, to })) => {
                self.put_gap(cause, [calls, events], (from, to), file);
            }
            Ok(Some(Event::Stall { from, to })) => {
                file.put_event(&Event::Stall { from: file.file_ticks(from), to: file.file_ticks(to) });
            }
            _ => return Err(Damaged),
        }
        Ok(())
    }

    /// Writes what the running `totals` and the `span` add to what is reported already.
    fn put_gap(
        &mut self,
        cause: GapCause,
        totals: [u64; 2],
        span: (u64, u64),
        file: &mut TraceBuilder<impl Output>,
    ) {
        let Some(index) = loss::index_of(cause) else { return };
        let [calls, events] =
            [0, 1].map(|which| totals[which].saturating_sub(self.reported.totals[index][which]));
        self.reported.add(cause, calls, events);
        let from = span.0.max(self.reported.to);
        let to = span.1.max(from);
        self.reported.to = to;
        if calls != 0 || events != 0 || to > from {
            let (from, to) = (file.file_ticks(from), file.file_ticks(to));
            file.put_event(&Event::Gap { cause, calls, events, from, to });
        }
    }

    /// Writes the `losses` that no record has reported. Read them before the [`Ring::end`] that was written up to,
    /// or they may be of a later time.
    pub fn write_losses(&mut self, losses: &Losses, file: &mut TraceBuilder<impl Output>) {
        for (index, cause) in loss::CAUSES.into_iter().enumerate() {
            let (totals, reported) = (losses.totals[index], self.reported.totals[index]);
            if totals[0] > reported[0] || totals[1] > reported[1] {
                let span = if cause == GapCause::RingFull {
                    (losses.from, losses.to)
                } else {
                    (self.ticks, self.ticks)
                };
                self.open_block(file);
                self.put_gap(cause, totals, span, file);
                self.close_block(file);
            }
        }
    }

    /// Writes `stretches` that no later record has come for.
    pub fn write_off_cpu(
        &mut self,
        stretches: impl Iterator<Item = OffCpu>,
        file: &mut TraceBuilder<impl Output>,
    ) {
        let mut stretches = stretches.peekable();
        while stretches.peek().is_some() {
            self.open_block(file);
            while let Some(stretch) = stretches.next_if(|_| file.room() != 0) {
                put_off_cpu(stretch, file);
            }
            self.close_block(file);
        }
    }

    /// Writes the entries that `ring`'s producer holds back, as calls that stay open. It ends the track, which
    /// must have been written up to `end`.
    pub fn write_held_calls(&mut self, ring: Ring<'_>, end: Position, file: &mut TraceBuilder<impl Output>) {
        let mut opened = false;
        ring.each_held_call(end, self.depth, |function, entered| {
            self.ticks = self.ticks.max(entered);
            if !opened || file.room() == 0 {
                self.open_block(file);
                opened = true;
            }
            Record::TscWrap { ticks: file.file_ticks(self.ticks) }.encode(file);
            put_entry(function, file);
        });
    }

    /// Gives the thread a new name.
    pub fn rename(&mut self, name: [u8; 16], file: &mut TraceBuilder<impl Output>) {
        self.identity.name = name;
        if self.blocks != 0 {
            self.open_block(file);
            self.put_name(file);
            self.close_block(file);
        }
    }

    fn put_name(&self, file: &mut TraceBuilder<impl Output>) {
        file.put_event(&Event::Thread {
            os_tid: self.identity.os_tid,
            name: Text::new(self.identity.name()),
        });
    }

    /// Opens a block. The thread's first one in a file begins with its name and its open calls.
    fn open_block(&mut self, file: &mut TraceBuilder<impl Output>) {
        self.blocks += 1;
        file.open_block(self.identity.tid, self.blocks, self.cpu, file.file_ticks(self.ticks));
        if self.blocks > 1 {
            return;
        }
        self.put_name(file);
        if self.depth != 0 {
            file.put_event(&Event::Clipped { count: self.depth as u32 });
        }
        for depth in 0..self.depth {
            if file.room() == 0 {
                self.open_block(file);
            }
            put_entry(self.stack[depth], file);
        }
        if file.room() == 0 {
            self.open_block(file);
        }
    }

    fn close_block(&self, file: &mut TraceBuilder<impl Output>) {
        if self.marks_position {
            file.put_event(&Event::RingPosition { ring: self.identity.id, position: self.position.0 });
        }
    }
}

fn start_of_next(stretches: &mut Peekable<impl Iterator<Item = OffCpu>>) -> u64 {
    stretches.peek().map_or(u64::MAX, |stretch| stretch.from)
}

fn put_entry(function: u32, file: &mut TraceBuilder<impl Output>) {
    Record::Function(FunctionRecord { kind: CallKind::Enter, function, delta: 0 }).encode(file);
    file.totals.events += 1;
    file.totals.calls += 1;
}

fn put_off_cpu(stretch: OffCpu, file: &mut TraceBuilder<impl Output>) {
    let (from, to) = (file.file_ticks(stretch.from), file.file_ticks(stretch.to));
    file.put_event(&Event::OffCpu { state: stretch.state, from, to });
}
