//! Turns one ring's records into one thread's blocks.
//!
//! It follows the running time and the stack, so that a block or a file can begin between any two records.

use std::ops::DerefMut;

use flightline_format::event::{FIRST_TYPE, GapCause, event_type};
use flightline_format::{CallKind, Event, FunctionRecord, Header, Record, Sink, Text};

use crate::builder::{Output, TraceBuilder};
use crate::layout::{Identity, Position, Ring};
use crate::loss::{self, Losses};
use crate::tail::{Piece, time_after};
use crate::{Capture, KernelStream, MAX_RECORD, WORD};

const EXIT: u8 = (CallKind::Exit as u8) << 1;
const ENTER_WITH_ARGUMENTS: u8 = (CallKind::EnterWithArguments as u8) << 1;

/// A bit for the [`kind_bits`] of each function record that a producer writes.
const CALL_KINDS: u32 = 1 | 1 << EXIT | 1 << ENTER_WITH_ARGUMENTS;

/// What the first byte of a record says of its kind. It is odd for a metadata record.
fn kind_bits(first_byte: u8) -> u8 {
    first_byte & 0xf
}

/// The bytes of an event that are copied at once. Most need no more.
const STRIDE: usize = 48;

/// Whether a file has the same bytes for an event of this type as a ring has.
fn is_copied_as_it_is(event_type: u16) -> bool {
    event_type >= FIRST_TYPE
        && !matches!(event_type, event_type::Gap | event_type::Stall | event_type::Allocations)
}

/// A ring holds something that no producer writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damaged;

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
    /// The part of the stream that it was last written to, and its blocks there.
    part: u32,
    blocks: u32,
    /// The losses that are in a file already, and the end of the latest gap.
    reported: Losses,
    /// The ring outlives the process, so each block ends with a `RingPosition`.
    pub(crate) is_persisted: bool,
    pub(crate) position: Position,
}

impl<S: DerefMut<Target = [u32]>> Track<S> {
    /// A thread that has no blocks yet. If its ring `is_persisted`, each of them says how much of the ring is written.
    pub fn new(identity: Identity, stack: S, is_persisted: bool) -> Self {
        Self {
            identity,
            stack,
            depth: 0,
            ticks: 0,
            cpu: 0,
            part: 0,
            blocks: 0,
            reported: Losses::default(),
            is_persisted,
            position: Position::START,
        }
    }

    /// A thread that starts in the middle of its ring, where `capture` does.
    pub fn at_start_of(capture: &Capture<'_>, identity: Identity, mut stack: S) -> Self {
        let (Piece { chunk_ticks: ticks, cpu, position, .. }, open) = (capture.piece, capture.open);
        let depth = open.len().min(stack.len() - 1);
        stack[..depth].copy_from_slice(&open[..depth]);
        Self { depth, ticks, cpu, position, ..Self::new(identity, stack, false) }
    }

    /// Goes on in a file that already holds some of the thread.
    pub fn resume(&mut self, resume: Resume) {
        (self.blocks, self.reported) = (resume.blocks, resume.losses);
    }

    /// How far the ring has been written.
    pub fn position(&self) -> Position {
        self.position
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
                Record::Function(call) => self.follow_call(call)?,
                _ => self.follow_metadata(&record)?,
            }
            piece.advance(size.next_multiple_of(WORD))?;
        }
        Ok(())
    }

    /// Writes one block with the first records of `piece`, and takes them off it. Each of the `kernel`'s events
    /// that begins before one of those records goes before it.
    pub(crate) fn write_block(
        &mut self,
        piece: &mut Piece<'_>,
        kernel: &mut impl KernelStream,
        file: &mut TraceBuilder<impl Output>,
    ) -> Result<(), Damaged> {
        if self.ticks == 0 {
            self.ticks = piece.chunk_ticks;
        }
        self.cpu = piece.cpu;
        self.open_block(file);
        let result = self.fill_block(piece, kernel, file);
        self.position = piece.position;
        self.close_block(file);
        result
    }

    fn fill_block(
        &mut self,
        piece: &mut Piece<'_>,
        kernel: &mut impl KernelStream,
        file: &mut TraceBuilder<impl Output>,
    ) -> Result<(), Damaged> {
        let (mut first, mut argument_is_due) = (true, false);
        let mut next_kernel_event = kernel.next_start();
        while !piece.bytes.is_empty() {
            if !argument_is_due && let taken @ 1.. = self.copy_ordinary(piece.bytes, next_kernel_event, file)
            {
                first = false;
                piece.advance(taken)?;
                continue;
            }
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
            if time > self.ticks.max(next_kernel_event) {
                put_next(kernel, file);
                next_kernel_event = kernel.next_start();
                continue;
            }
            let taken = if let Record::Function(call) = record {
                self.follow_call(call)?;
                record.encode(file);
                argument_is_due = call.kind == CallKind::EnterWithArguments;
                file.totals.events += 1;
                file.totals.calls += u64::from(call.kind.is_entry());
                size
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

    /// The hot loop: copies calls, marks and the events that need no rewriting, up to the time `until`, and gives their size
    /// in the ring. It leaves anything else to its caller, damage too.
    #[inline(never)]
    fn copy_ordinary(&mut self, bytes: &[u8], until: u64, file: &mut TraceBuilder<impl Output>) -> usize {
        let (stack, room, out) = (&mut *self.stack, file.room(), file.unused());
        let (mut ticks, mut depth, mut rest, mut written) = (self.ticks, self.depth, bytes, 0);
        // Entries, exits, marks and the events that count; and those that are no entry or exit.
        let (mut events, mut others) = (0, 0);
        while written < room
            && let Some(&word) = rest.first_chunk::<WORD>()
        {
            let kind = kind_bits(word[0]);
            if CALL_KINDS >> kind & 1 == 1 {
                let time = ticks.wrapping_add(u64::from_le_bytes(word) >> 32);
                // Without a branch on entry or exit, which real programs make unpredictable. An exit writes its
                // function to the slot above the top, where it does no harm.
                let deeper = depth.wrapping_add(1).wrapping_sub(2 * usize::from(kind == EXIT));
                if time > until || deeper >= stack.len() {
                    break;
                }
                let size = if kind == ENTER_WITH_ARGUMENTS {
                    let Some(both) = rest.first_chunk::<{ WORD + Record::METADATA_SIZE }>() else { break };
                    let Ok((Record::CallArgument { .. }, _)) =
                        Record::decode(&both[WORD..], Header::FDR_VERSION)
                    else {
                        break;
                    };
                    out[written..][..both.len()].copy_from_slice(both);
                    both.len()
                } else {
                    out[written..][..WORD].copy_from_slice(&word);
                    WORD
                };
                stack[depth] = u64::from_le_bytes(word) as u32 >> 4;
                (ticks, depth, events, rest, written) =
                    (time, deeper, events + 1, &rest[size..], written + size);
                continue;
            }
            let (delta, is_counted, size) = match Record::decode(rest, Header::FDR_VERSION) {
                Ok((Record::Custom { delta, .. }, size)) => (delta, true, size),
                Ok((Record::Typed { delta, event_type, .. }, size)) if is_copied_as_it_is(event_type) => {
                    (delta, Event::type_is_counted(event_type), size)
                }
                _ => break,
            };
            // Whole strides, which need no call of `memcpy`. What is too much is written over, or left unused.
            let (time, strides) = (ticks.wrapping_add(delta as u64), size.next_multiple_of(STRIDE));
            if delta < 0 || time > until || size > MAX_RECORD || strides > rest.len() {
                break;
            }
            for at in (0..strides).step_by(STRIDE) {
                out[written + at..][..STRIDE].copy_from_slice(&rest[at..][..STRIDE]);
            }
            (events, others) = (events + usize::from(is_counted), others + usize::from(is_counted));
            (ticks, rest, written) = (time, &rest[size.next_multiple_of(WORD)..], written + size);
        }
        file.keep(written);
        file.totals.events += events as u64;
        file.totals.calls += ((events - others + depth - self.depth) / 2) as u64;
        (self.ticks, self.depth) = (ticks, depth);
        bytes.len() - rest.len()
    }

    /// Follows an entry or an exit.
    fn follow_call(&mut self, call: FunctionRecord) -> Result<(), Damaged> {
        let depth = match call.kind {
            CallKind::Enter | CallKind::EnterWithArguments => Some(self.depth + 1),
            CallKind::Exit => self.depth.checked_sub(1),
            CallKind::TailExit => None,
        };
        let depth = depth.filter(|&depth| depth < self.stack.len()).ok_or(Damaged)?;
        self.stack[self.depth] = call.function;
        (self.ticks, self.depth) = (self.ticks.wrapping_add(call.delta.into()), depth);
        Ok(())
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
            // Without its seal.
            Record::Typed { event_type: event_type::Allocations, .. } => {
                record.encode(file);
                return Ok(());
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

    /// Writes the `losses` that no record has reported.
    pub(crate) fn write_losses(&mut self, losses: &Losses, file: &mut TraceBuilder<impl Output>) {
        for ((cause, calls, events), reported) in losses.by_cause().zip(self.reported.totals) {
            if calls > reported[0] || events > reported[1] {
                let span = if cause == GapCause::RingFull {
                    (losses.from, losses.to)
                } else {
                    (self.ticks, self.ticks)
                };
                self.open_block(file);
                self.put_gap(cause, [calls, events], span, file);
                self.close_block(file);
            }
        }
    }

    /// Writes one block with the first of the `kernel`'s events that begin before the time `until`.
    pub(crate) fn write_kernel_block(
        &mut self,
        kernel: &mut impl KernelStream,
        until: u64,
        file: &mut TraceBuilder<impl Output>,
    ) {
        self.open_block(file);
        while file.room() != 0 && kernel.next_start() < until {
            put_next(kernel, file);
        }
        self.close_block(file);
    }

    /// Writes the entries that `ring`'s producer holds back, as calls that stay open. It ends the track, which
    /// must have been written up to `end`.
    pub(crate) fn write_held_calls(
        &mut self,
        ring: Ring<'_>,
        end: Position,
        kernel: &mut impl KernelStream,
        file: &mut TraceBuilder<impl Output>,
    ) {
        let mut opened = false;
        ring.each_held_call(end, self.depth, |function, entered| {
            loop {
                if !std::mem::replace(&mut opened, true) || file.room() == 0 {
                    self.open_block(file);
                }
                if entered <= self.ticks.max(kernel.next_start()) {
                    break;
                }
                put_next(kernel, file);
            }
            self.ticks = self.ticks.max(entered);
            Record::TscWrap { ticks: file.file_ticks(self.ticks) }.encode(file);
            put_entry(function, file);
        });
    }

    /// Adds an `event` after all of the thread's records.
    pub fn write_last(&mut self, event: &Event<'_>, file: &mut TraceBuilder<impl Output>) {
        self.open_block(file);
        file.put_event(event);
    }

    /// Gives the thread a new name.
    pub(crate) fn rename(&mut self, name: [u8; 16], file: &mut TraceBuilder<impl Output>) {
        self.identity.name = name;
        if self.blocks != 0 && self.part == file.part {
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
        self.blocks =
            if std::mem::replace(&mut self.part, file.part) == file.part { self.blocks + 1 } else { 1 };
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
        if self.is_persisted {
            file.put_event(&Event::RingPosition { ring: self.identity.id, position: self.position.0 });
        }
    }
}

fn put_next(kernel: &mut impl KernelStream, file: &mut TraceBuilder<impl Output>) {
    if let Some(event) = kernel.take_next(file.part) {
        file.put_event(&event.in_file(|ticks| file.file_ticks(ticks)));
        file.kernel_events += 1;
    }
}

fn put_entry(function: u32, file: &mut TraceBuilder<impl Output>) {
    Record::Function(FunctionRecord { kind: CallKind::Enter, function, delta: 0 }).encode(file);
    file.totals.events += 1;
    file.totals.calls += 1;
}
