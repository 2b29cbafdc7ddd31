//! The first pass over an FDR file: finds the blocks, checks every record, and gets past damage.

use std::ops::Range;

use flightline_format::block::PROCESS_TID;
use flightline_format::{DecodeError, Header, Record};

use super::contents::{Contents, ScannedBlock};
use super::error::Damage;
use super::info::ClockSample;
use super::layout::claimed_size;
use super::open_block::{OpenBlock, Stop};
use super::scans::ScanProgress;
use super::source::{Buffer, PIECE, Source};
use super::{Error, MAX_PAYLOAD, Problem};

const METADATA: usize = Record::METADATA_SIZE;
/// The highest kind of metadata record.
const LAST_KIND: u8 = 9;
/// BufferExtents, NewBuffer, WallTime, Pid and NewCPUId.
const MAX_PREAMBLE: usize = 5 * METADATA;

pub(super) struct Scanner<'a> {
    source: &'a Source,
    progress: ScanProgress<'a>,
    buffer: Buffer,
    offset: u64,
    /// Where the latest BufferExtents says that its records end. Versions 1 and 2 have none to go by.
    extent_end: Option<u64>,
    open: Option<OpenBlock>,
    has_short_blocks: bool,
    contents: Contents,
}

/// The records that open a block, after its BufferExtents.
struct Preamble {
    pid: u32,
    tid: u32,
    wall_time: u64,
}

impl Preamble {
    fn decode(bytes: &[u8], version: u16) -> Option<Self> {
        let record = |index: usize| Some(Record::decode(bytes.get(index * METADATA..)?, version).ok()?.0);
        let Record::NewBuffer { tid } = record(0)? else { return None };
        let Record::WallTime { seconds, microseconds } = record(1)? else { return None };
        let wall_time = seconds.saturating_mul(1_000_000).saturating_add(microseconds.into());
        match (record(2)?, record(3)) {
            (Record::Pid { pid }, Some(Record::NewCpu { .. })) => Some(Self { pid, tid, wall_time }),
            (Record::NewCpu { .. }, _) => Some(Self { pid: 0, tid, wall_time }),
            _ => None,
        }
    }
}

impl<'a> Scanner<'a> {
    pub(super) fn new(source: &'a Source, offset: u64, progress: ScanProgress<'a>) -> Self {
        let (buffer, contents) = Default::default();
        Self {
            source,
            progress,
            buffer,
            offset,
            extent_end: None,
            open: None,
            has_short_blocks: false,
            contents,
        }
    }

    /// Where the first block in `range` seems to begin, if a scanner needs nothing from before to read it.
    pub(super) fn find_extent(source: &'a Source, range: Range<u64>) -> Result<Option<u64>, Error> {
        let mut scanner = Self::new(source, range.start, &|_| {});
        scanner.seek_block_before(range.end)?;
        let start = scanner.offset;
        if scanner.has_more_before(range.end) {
            scanner.next_block()?;
        }
        Ok(scanner.extent_end.is_some_and(|end| end > scanner.offset).then_some(start))
    }

    /// Whether the rest of the file is another trace, or cannot be read.
    pub(super) fn has_ended_early(&self) -> bool {
        self.contents.too_new().is_some() || self.contents.next_trace.is_some()
    }

    pub(super) fn has_more_before(&self, end: u64) -> bool {
        self.offset < end && !self.has_ended_early()
    }

    /// Moves past `part`, if that comes next and `other` has found all that this scanner would find in it.
    pub(super) fn append_if_sound(&mut self, part: Range<u64>, mut other: Self) {
        let is_sound = (self.offset..other.offset) == part
            && !(self.has_ended_early() || other.has_ended_early() || other.contents.has_skipped_bytes());
        if is_sound {
            self.close(false);
            other.close(false);
            self.contents.append(other.contents);
            self.offset = part.end;
        }
    }

    pub(super) fn finish(mut self) -> Contents {
        self.close(false);
        if self.has_short_blocks {
            // clang's runtime loses 16 bytes of a block for each typed event, which shows only if that splits a record.
            let blocks = self.contents.threads.iter_mut().flat_map(|thread| &mut thread.blocks);
            blocks.for_each(|block| block.lost_tail |= block.has_foreign_events);
        }
        self.contents
    }

    /// Reads one block, or gets past what is none.
    pub(super) fn next_block(&mut self) -> Result<(), Error> {
        (self.progress)(self.offset);
        let (source, version) = (self.source, self.source.header.version);
        let bytes = self.buffer.get(source, self.offset, source.size, MAX_PREAMBLE, PIECE)?;
        let in_extent = version < 3 || self.extent_end.is_some_and(|end| self.offset < end);
        let stop = if let Ok((Record::BufferExtents { size }, _)) = Record::decode(bytes, version) {
            self.offset += METADATA as u64;
            self.extent_end = (version >= 3).then(|| self.offset.saturating_add(size));
            if size > 0 && self.offset == source.size { Stop::Cut } else { Stop::Boundary }
        } else if let Some(preamble) = Preamble::decode(bytes, version).filter(|_| in_extent) {
            self.close(false);
            self.begin(&preamble);
            self.records()?
        } else if bytes.len() < MAX_PREAMBLE && matches!(bytes[0], 0x01 | 0x0f) {
            self.close(false);
            Stop::Cut
        } else if bytes[0] == 0x01 || !in_extent || self.open.is_none() {
            let all_zeros = bytes.iter().take(METADATA).all(|&byte| byte == 0);
            let start = self.offset;
            // Zeros are filler between clang's blocks, but Flightline writes none.
            let may_be_filler = all_zeros && (version < 3 || !in_extent) && !source.header.is_flightline();
            if !(self.seek_block()? && may_be_filler || self.next_trace_is_at(start)) {
                let start = self.take_back_suspects().unwrap_or(start);
                self.report(start, if all_zeros { Damage::Zeros } else { Damage::NoBlock }, true);
            }
            self.close(false);
            return Ok(());
        } else {
            // An extent without a preamble continues the previous block.
            self.records()?
        };
        let start = self.offset;
        match stop {
            Stop::Boundary => {}
            Stop::Padding => {
                self.close(false);
                self.seek_block()?;
            }
            Stop::Cut => {
                self.close(true);
                self.contents.damage(start, Problem::Cut);
                self.offset = source.size;
            }
            Stop::Damage(cause) => {
                self.has_short_blocks |= cause == Damage::ShortBlock;
                // A short block lacks bytes, but has no wrong ones.
                let taken_back = (cause != Damage::ShortBlock).then(|| self.take_back_suspects()).flatten();
                let start = taken_back.unwrap_or(start);
                self.close(true);
                let extent_end = self.extent_end;
                self.seek_block()?;
                self.report(start, cause, extent_end != Some(self.offset));
            }
        }
        Ok(())
    }

    fn report(&mut self, start: u64, cause: Damage, of_any_thread: bool) {
        self.contents.epoch = self.contents.epoch.wrapping_add(of_any_thread.into());
        self.contents.damage(start, Problem::Damaged { cause, skipped: self.offset - start });
    }

    /// Moves to the next block or trace, or to the end of the file, and returns whether it passed nothing but filler.
    fn seek_block(&mut self) -> Result<bool, Error> {
        self.seek_block_before(self.source.size)
    }

    /// The same, but it gives up once it has come to `end`.
    fn seek_block_before(&mut self, end: u64) -> Result<bool, Error> {
        let (source, version) = (self.source, self.source.header.version);
        let (first_byte, lead) = if version == 1 { (0x01, 0) } else { (0x0f, METADATA) };
        let (start, mut only_filler) = (self.offset, true);
        self.extent_end = None;
        while self.offset < end {
            let bytes = self.buffer.get(source, self.offset, source.size, 2 * MAX_PREAMBLE, PIECE)?;
            let is_last_piece = self.offset + bytes.len() as u64 == source.size;
            let searched = if is_last_piece { bytes.len() } else { bytes.len() - MAX_PREAMBLE };
            let found = (0..searched).find(|&at| {
                bytes[at] == first_byte
                    && bytes.get(at + lead..).and_then(|rest| Preamble::decode(rest, version)).is_some()
            });
            let passed = found.unwrap_or(searched);
            only_filler &= bytes[..passed].iter().all(|&byte| byte == 0 || byte == 0x0f);
            self.offset += passed as u64;
            if found.is_some() {
                self.step_back_to_header(start)?;
                break;
            }
            (self.progress)(self.offset);
        }
        Ok(only_filler)
    }

    /// Ends the scan if the block that was sought from `start` is the first of another trace.
    fn step_back_to_header(&mut self, start: u64) -> Result<(), Error> {
        let Some(offset) = self.offset.checked_sub(Header::SIZE as u64).filter(|&offset| offset >= start)
        else {
            return Ok(());
        };
        let mut bytes = [0; Header::SIZE];
        self.source.read_at(&mut bytes, offset)?;
        // A header of clang's has no signature, and damage could pass for one that differs from the first.
        let kind = |header: &Header| (header.mode, header.version, header.frequency);
        if let Ok(header) = Header::decode(&bytes)
            && (header.is_flightline() || kind(&header) == kind(&self.source.header))
        {
            (self.offset, self.contents.next_trace) = (offset, Some((offset, header)));
        }
        Ok(())
    }

    fn next_trace_is_at(&self, offset: u64) -> bool {
        self.contents.next_trace.is_some_and(|(start, _)| start == offset)
    }

    fn begin(&mut self, preamble: &Preamble) {
        let block = ScannedBlock {
            start: self.offset,
            end: self.offset,
            wall_time: preamble.wall_time,
            epoch: self.contents.epoch,
            ..ScannedBlock::default()
        };
        let of_process = preamble.tid == PROCESS_TID && self.source.header.is_flightline();
        self.open = Some(OpenBlock::new(self.contents.thread(preamble.pid, preamble.tid), of_process, block));
    }

    fn take_back_suspects(&mut self) -> Option<u64> {
        self.open.as_mut()?.take_back_suspects(&mut self.contents.called)
    }

    fn close(&mut self, lost_tail: bool) {
        let Some(open) = self.open.take().filter(|open| !open.of_process) else { return };
        let thread = &mut self.contents.threads[open.thread];
        thread.tally.events += open.events;
        thread.blocks.push(ScannedBlock { lost_tail, ..open.block });
        if let (false, Some((ticks, _))) = (self.source.header.is_flightline(), open.block.span) {
            // clang takes WallTime from CLOCK_MONOTONIC, just before a block's first event.
            let monotonic_ns = open.block.wall_time.saturating_mul(1000);
            self.contents.clock.get_or_insert(ClockSample { ticks, monotonic_ns, wall_ns: 0 });
        }
    }

    /// Reads records into the open block for as long as they belong to it.
    fn records(&mut self) -> Result<Stop, Error> {
        let (source, header) = (self.source, self.source.header);
        let Some(open) = &mut self.open else { return Ok(Stop::Damage(Damage::NoBlock)) };
        let claimed_end = self.extent_end.unwrap_or(source.size);
        let end = claimed_end.min(source.size);
        let mut needed = METADATA;
        while self.offset < end {
            let piece = self.buffer.get(source, self.offset, source.size, needed, PIECE)?;
            let mut bytes = &piece[..piece.len().min((end - self.offset).try_into().unwrap_or(usize::MAX))];
            while !bytes.is_empty() {
                needed = claimed_size(bytes);
                if needed > METADATA + MAX_PAYLOAD {
                    return Ok(Stop::Damage(Damage::HugePayload));
                } else if bytes[0] & 1 == 1 && bytes[0] >> 1 > LAST_KIND {
                    return Ok(Stop::Damage(Damage::Record(DecodeError::UnknownRecordKind(bytes[0] >> 1))));
                } else if needed as u64 > end - self.offset {
                    let is_cut = end == source.size && self.extent_end != Some(end);
                    return Ok(if is_cut { Stop::Cut } else { Stop::Damage(Damage::ShortBlock) });
                } else if needed > bytes.len() {
                    break;
                }
                let checked = Record::decode(bytes, header.version)
                    .map_err(|error| Stop::Damage(Damage::Record(error)))
                    .and_then(|(record, _)| open.take(record, self.offset, &header, &mut self.contents));
                if let Err(stop) = checked {
                    return Ok(stop);
                }
                let size = needed + open.known_calls(&bytes[needed..], &self.contents.called.small);
                bytes = &bytes[size..];
                self.offset += size as u64;
                open.block.end = self.offset;
                needed = METADATA;
            }
            (self.progress)(self.offset);
        }
        Ok(if claimed_end > end { Stop::Cut } else { Stop::Boundary })
    }
}
