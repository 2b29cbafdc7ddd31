//! Makes one history of a thread from the files that hold it: parts are joined, what overlaps is kept once, and what
//! lies between is not covered.

use flightline_format::event::event_type;
use flightline_format::{Event, Header, Record};

use super::clock::RunningTime;
use super::contents::{ScannedBlock, span_of};
use super::coverage::Span;
use super::excerpt::Excerpt;
use super::layout::{Block, Seam};
use super::source::Source;
use super::{Error, Part};

/// A block, with the ticks of the thread's last event before it and of its last event up to its end.
#[derive(Clone, Copy)]
struct TimedBlock {
    block: Block,
    before: u64,
    last: u64,
}

fn timed(excerpt: &Excerpt) -> Vec<TimedBlock> {
    let mut last = 0;
    let timed = |&ScannedBlock { start, end, span, .. }: &ScannedBlock| {
        let before = last;
        last = span.map_or(last, |span| span.1.max(last));
        TimedBlock { block: Block { start, end, file: excerpt.file, seam: Seam::Nothing }, before, last }
    };
    excerpt.blocks.iter().map(timed).collect()
}

/// One thread's blocks in the order of time.
#[derive(Default)]
pub(super) struct History {
    blocks: Vec<TimedBlock>,
    /// The first block after the last damage, or time that is not covered.
    run_start: usize,
    pub(super) spans: Vec<Span>,
    /// The events that were in more than one file.
    pub(super) repeated: u64,
}

impl History {
    pub(super) fn of(mut excerpts: Vec<Excerpt>, parts: &[Part]) -> Result<Self, Error> {
        let has_several_files = excerpts.windows(2).any(|pair| pair[0].file != pair[1].file);
        if has_several_files && excerpts.iter().any(|excerpt| excerpt.chain.is_none()) {
            excerpts.sort_by_cached_key(|excerpt| (excerpt.meeting(), excerpt.file));
        }
        // The file and the chain of the excerpt that the history ends with.
        let (mut history, mut before) = (Self::default(), None);
        for excerpt in excerpts {
            let Excerpt { file, chain, span: new, follows_damage, .. } = excerpt;
            let is_next_part = chain.is_some() && before.is_some_and(|(_, before)| before == chain);
            let goes_on = is_next_part || follows_damage && before.is_some_and(|(before, _)| before == file);
            let (last, mut blocks) = (history.last_event(), timed(&excerpt));
            let meeting = if (last, new.from) == (0, 0) { 0 } else { excerpt.meeting() };
            let seam = match history.spans.last_mut() {
                Some(span) if goes_on => {
                    *span = Span { from: span.from, to: span.to.max(new.to), ..new };
                    if follows_damage { Seam::Damage } else { Seam::NextPart }
                }
                Some(span) if meeting <= last => {
                    let is_later =
                        new.to >= span.to && (excerpt.is_stated || span_of(&excerpt.blocks).is_some());
                    (span.to, span.has_ended) = (span.to.max(new.to), span.has_ended || new.has_ended);
                    history.splice(&mut blocks, is_later.then_some(meeting), parts)?;
                    Seam::Nothing
                }
                Some(span) => {
                    // A record may be made a moment before the copy that lacks it.
                    (span.to, span.has_ended) = (span.to.min(meeting), false);
                    history.spans.push(Span { from: meeting, ..new });
                    Seam::Uncovered
                }
                None => {
                    history.spans.push(new);
                    Seam::Nothing
                }
            };
            if let Some(first) = blocks.first_mut() {
                (first.block.seam, before) = (seam, Some((file, chain)));
                if matches!(seam, Seam::Damage | Seam::Uncovered) {
                    history.run_start = history.blocks.len();
                }
            }
            blocks.iter_mut().for_each(|it| it.last = it.last.max(history.last_event()));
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
            (first.block.start, first.before) = (offset, meeting);
            let (at, offset) = place_after(&self.blocks[self.run_start..], meeting, parts)?;
            let at = self.run_start + at;
            dropped.extend(self.blocks.drain(at + 1..).map(|it| it.block));
            let last = &mut self.blocks[at];
            dropped.push(Block { start: offset, ..last.block });
            (last.block.end, last.last) = (offset, meeting);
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
                Record::Typed { delta, event_type, .. } if FROM_THE_WRITER.contains(&event_type) => {
                    time.event(delta);
                    return;
                }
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
pub(super) const FROM_THE_WRITER: [u16; 9] = [
    event_type::Anchor,
    event_type::Thread,
    event_type::OffCpu,
    event_type::Symbol,
    event_type::Sample,
    event_type::Unsampled,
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
