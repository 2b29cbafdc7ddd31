//! Makes one history of a thread from the files that hold it: parts are joined, what overlaps is kept once, and what
//! lies between is not covered.

use flightline_format::event::event_type;
use flightline_format::{Event, Header, Record};

use super::clock::RunningTime;
use super::contents::{ScannedBlock, ThreadContents, span_of};
use super::coverage::{Inferred, Span};
use super::layout::{Block, Seam};
use super::source::Source;
use super::{Error, Part};

/// Blocks of one file that hold all that a thread recorded in a span.
pub(super) struct Excerpt {
    file: u32,
    blocks: Vec<ScannedBlock>,
    pub(super) span: Span,
    /// Its file is a part of a stream. Parts with nothing missing between them have the same number.
    pub(super) chain: Option<u32>,
}

impl Excerpt {
    /// What one file has of a thread: an excerpt for each `Covered` event, and one for any blocks after those.
    pub(super) fn all_of(
        mut thread: ThreadContents,
        file: u32,
        chain: Option<u32>,
        inferred: &Inferred,
    ) -> Vec<Self> {
        let (mut excerpts, mut taken) = (Vec::new(), 0);
        for (end, span) in std::mem::take(&mut thread.covered) {
            let Some(blocks) = thread.blocks.get(taken..end).filter(|blocks| !blocks.is_empty()) else {
                continue;
            };
            // Whatever the event says, its blocks cover the time of their own events.
            let (first, last) = span_of(blocks).unwrap_or((span.from, span.to));
            let span = Span { from: span.from.min(first), to: span.to.max(last), ..span };
            excerpts.push(Self { file, blocks: blocks.to_vec(), span, chain: None });
            taken = end;
        }
        thread.blocks.drain(..taken);
        thread.has_clipped_calls |= taken > 0;
        if !thread.blocks.is_empty() {
            excerpts.push(Self { file, span: inferred.span(&thread), blocks: thread.blocks, chain });
        }
        excerpts
    }

    /// Its blocks, with the damage between them.
    fn linked(&self) -> Vec<TimedBlock> {
        let (mut epoch, mut lost_tail, mut last) = (0, false, 0);
        let link = |block: &ScannedBlock| {
            let seam = if lost_tail || block.epoch != epoch { Seam::Damage } else { Seam::Nothing };
            let before = last;
            (epoch, lost_tail, last) =
                (block.epoch, block.lost_tail, block.span.map_or(last, |it| it.1.max(last)));
            TimedBlock {
                block: Block { start: block.start, end: block.end, file: self.file, seam },
                before,
                last,
            }
        };
        self.blocks.iter().map(link).collect()
    }

    /// The tick after which it has every record. If the thread began in it, that is the time of its first.
    fn meeting(&self) -> u64 {
        if self.span.from == 0 { span_of(&self.blocks).map_or(0, |(first, _)| first) } else { self.span.from }
    }
}

/// A block, with the ticks of the thread's last event before it and of its last event up to its end.
#[derive(Clone, Copy)]
struct TimedBlock {
    block: Block,
    before: u64,
    last: u64,
}

/// One thread's blocks in the order of time.
#[derive(Default)]
pub(super) struct History {
    blocks: Vec<TimedBlock>,
    pub(super) spans: Vec<Span>,
    /// The events that were in more than one file.
    pub(super) repeated: u64,
}

impl History {
    pub(super) fn of(mut excerpts: Vec<Excerpt>, parts: &[Part]) -> Result<Self, Error> {
        if excerpts.iter().any(|excerpt| excerpt.chain.is_none()) {
            excerpts.sort_by_cached_key(|excerpt| (excerpt.meeting(), excerpt.file));
        }
        let (mut history, mut chain) = (Self::default(), None);
        for excerpt in excerpts {
            let is_next_part =
                excerpt.chain.is_some() && std::mem::replace(&mut chain, excerpt.chain) == excerpt.chain;
            let (last, meeting, mut blocks) = (history.last_event(), excerpt.meeting(), excerpt.linked());
            let seam = match history.spans.last_mut() {
                Some(span) if is_next_part => {
                    *span = Span { from: span.from, to: span.to.max(excerpt.span.to), ..excerpt.span };
                    Seam::NextPart
                }
                Some(span) if meeting <= last || (last, excerpt.span.from) == (0, 0) => {
                    let is_later = excerpt.span.to >= span.to && span_of(&excerpt.blocks).is_some();
                    span.to = span.to.max(excerpt.span.to);
                    span.has_ended |= excerpt.span.has_ended;
                    history.splice(&mut blocks, is_later.then_some(meeting), parts)?;
                    Seam::Nothing
                }
                Some(span) => {
                    // A record may be made a moment before the copy that lacks it.
                    (span.to, span.has_ended) = (span.to.min(meeting), false);
                    history.spans.push(Span { from: meeting, ..excerpt.span });
                    Seam::Uncovered
                }
                None => {
                    history.spans.push(excerpt.span);
                    Seam::Nothing
                }
            };
            if let Some(first) =
                blocks.first_mut().filter(|it| it.block.seam == Seam::Nothing || seam == Seam::Uncovered)
            {
                first.block.seam = seam;
            }
            history.blocks.append(&mut blocks);
        }
        Ok(history)
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = Block> {
        self.blocks.iter().map(|it| it.block)
    }

    fn last_event(&self) -> u64 {
        self.blocks.last().map_or(0, |it| it.last)
    }

    /// Cuts the history after the tick `meeting`, and `blocks` before it. Without one, none of them is new.
    fn splice(
        &mut self,
        blocks: &mut Vec<TimedBlock>,
        meeting: Option<u64>,
        parts: &[Part],
    ) -> Result<(), Error> {
        let (at, offset) = match meeting {
            Some(meeting) => place_after(blocks, meeting, parts)?,
            None => (blocks.len(), 0),
        };
        let mut dropped: Vec<_> = blocks.drain(..at).map(|it| it.block).collect();
        if let Some((first, meeting)) = blocks.first_mut().zip(meeting) {
            dropped.push(Block { end: offset, ..first.block });
            (first.block.start, first.block.seam, first.before) = (offset, Seam::Nothing, meeting);
            let span_start = self.blocks.iter().rposition(|it| it.block.seam == Seam::Uncovered).unwrap_or(0);
            let (at, offset) = place_after(&self.blocks[span_start..], meeting, parts)?;
            let at = span_start + at;
            dropped.extend(self.blocks.drain(at + 1..).map(|it| it.block));
            let last = &mut self.blocks[at];
            dropped.push(Block { start: offset, ..last.block });
            (last.block.end, last.last) = (offset, meeting);
            blocks.iter_mut().for_each(|it| it.last = it.last.max(meeting));
        }
        for block in dropped {
            each_record(&parts[block.file as usize].source, block, |record, _| {
                self.repeated += u64::from(is_counted(record))
            })?;
        }
        Ok(())
    }
}

/// The block and the offset after the last record that the thread itself made up to `ticks`. There must be a block.
fn place_after(blocks: &[TimedBlock], ticks: u64, parts: &[Part]) -> Result<(usize, u64), Error> {
    // The place is in the first block that goes beyond, or in the last with an event before that.
    let beyond = blocks.partition_point(|it| it.last <= ticks).min(blocks.len() - 1);
    let first = blocks[..beyond].iter().rposition(|it| it.last > it.before).unwrap_or(beyond);
    let (mut place, mut time) = ((first, blocks[first].block.start), RunningTime::default());
    // A block that an earlier splice has cut begins with no time of its own.
    time.set(blocks[first].before);
    for (index, &TimedBlock { block, .. }) in blocks.iter().enumerate().take(beyond + 1).skip(first) {
        each_record(&parts[block.file as usize].source, block, |record, end| {
            match *record {
                Record::Function(call) => _ = time.call(call.delta.into()),
                Record::Typed { event_type, .. } if FROM_THE_WRITER.contains(&event_type) => return,
                Record::Custom { delta, .. } | Record::Typed { delta, .. } => _ = time.event(delta),
                Record::NewCpu { ticks, .. } | Record::TscWrap { ticks } => return time.set(ticks),
                Record::CallArgument { .. } => {}
                Record::CustomAt { .. }
                | Record::NewBuffer { .. }
                | Record::EndOfBuffer
                | Record::WallTime { .. }
                | Record::BufferExtents { .. }
                | Record::Pid { .. } => return,
            }
            if time.now <= ticks {
                place = (index, end);
            }
        })?;
    }
    Ok(place)
}

/// The events that the writer adds among a ring's records, and of which the later file knows more.
const FROM_THE_WRITER: [u16; 6] = [
    event_type::Anchor,
    event_type::Thread,
    event_type::OffCpu,
    event_type::Gap,
    event_type::RingPosition,
    event_type::Covered,
];

/// Gives `take` each record of a block that the scan has checked, with the offset after it.
fn each_record(source: &Source, block: Block, mut take: impl FnMut(&Record<'_>, u64)) -> Result<(), Error> {
    let mut bytes = vec![0; (block.end - block.start) as usize];
    source.read_at(&mut bytes, block.start)?;
    let mut rest = &bytes[..];
    while !rest.is_empty() {
        let offset = block.end - rest.len() as u64;
        let (record, size) = Record::decode(rest, Header::FDR_VERSION).map_err(|_| source.changed(offset))?;
        take(&record, offset + size as u64);
        rest = &rest[size..];
    }
    Ok(())
}

/// Whether `record` is among a file's `events`.
fn is_counted(record: &Record<'_>) -> bool {
    matches!(record, Record::Function(_) | Record::Custom { .. })
        || matches!(*record, Record::Typed { event_type, .. } if Event::type_is_counted(event_type))
}
