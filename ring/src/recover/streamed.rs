//! How far the stream of a killed process had got in each ring.

use std::collections::HashMap;
use std::io::{BufReader, Read};
use std::sync::atomic::Ordering::Relaxed;

use flightline_format::block::{self, ANCHOR_TICKS, PROCESS_TID};
use flightline_format::event::OFF_CPU_SETTING;
use flightline_format::{Event, Header, Record};

use crate::layout::Chunk;
use crate::{Position, Resume, Ring, Totals, loss, time_after};

/// What the file holds of one thread.
#[derive(Clone, Copy, Default)]
pub(super) struct StreamedThread {
    pub(super) resume: Resume,
    pub(super) position: Option<Position>,
    /// The running time there, in the file's ticks.
    ticks: u64,
    /// Its last block has no position: the writer was closing the thread, and has written its held calls.
    pub(super) is_closed: bool,
    /// The end of its last interval off the CPU, in the file's ticks.
    pub(super) off_cpu_until: u64,
}

/// The part of a stream's file that can be carried on.
#[derive(Default)]
pub struct Streamed {
    /// Its bytes, header included, or 0 if there is none.
    pub size: u64,
    /// As its header has it.
    pub(super) frequency: u64,
    /// The functions that it names.
    pub(super) names: Vec<(u32, String)>,
    pub(super) totals: Totals,
    is_later_part: bool,
    /// It says that time off the CPU is recorded.
    pub(super) has_off_cpu: bool,
    /// By the thread's id in the file.
    pub(super) threads: HashMap<u32, StreamedThread>,
}

/// One whole block.
#[derive(Default)]
struct Block {
    tid: u32,
    totals: Totals,
    names: Vec<(u32, String)>,
    position: Option<Position>,
    ticks: u64,
    is_later_part: bool,
    declares_off_cpu: bool,
    off_cpu_until: u64,
}

/// Sums up a block of `recording`. One that ends the file, or is damaged, gives `None`.
fn summarize(mut bytes: &[u8], recording: u64) -> Option<Block> {
    let mut block = Block { tid: PROCESS_TID, ..Block::default() };
    while !bytes.is_empty() {
        let (record, size) = Record::decode(bytes, Header::FDR_VERSION).ok()?;
        bytes = &bytes[size..];
        block.ticks = time_after(&record, block.ticks);
        match record {
            Record::NewBuffer { tid } => block.tid = tid,
            Record::NewCpu { ticks, .. } => block.ticks = ticks,
            Record::Function(call) => {
                block.totals.events += 1;
                block.totals.calls += u64::from(call.kind.is_entry());
            }
            Record::Custom { .. } => block.totals.events += 1,
            Record::Typed { event_type, payload, .. } => {
                // One damaged payload is no reason to give up all that follows it.
                let Ok(Some(event)) = Event::decode(event_type, payload) else { continue };
                block.totals.count(&event);
                match event {
                    Event::End { .. } => return None,
                    // A later recording may have taken the path over.
                    Event::Process { recording: of, .. } if of != recording => return None,
                    Event::Process { part, .. } => block.is_later_part = part != 0,
                    Event::Function { id, name, .. } => block.names.push((id, name.as_str().to_owned())),
                    Event::RingPosition { position, .. } => block.position = Some(Position(position)),
                    Event::OffCpu { to, .. } => block.off_cpu_until = to,
                    Event::Setting { name, value, .. } => {
                        block.declares_off_cpu |= (name.as_str(), value.as_str()) == OFF_CPU_SETTING;
                    }
                    _ => {}
                }
            }
            _ => {}
        }
    }
    Some(block)
}

fn next_block<'a>(file: &mut impl Read, room: &'a mut [u8]) -> Option<&'a [u8]> {
    let mut head = [0; Record::METADATA_SIZE];
    file.read_exact(&mut head).ok()?;
    let (Record::BufferExtents { size }, _) = Record::decode(&head, Header::FDR_VERSION).ok()? else {
        return None;
    };
    let block = room.get_mut(..usize::try_from(size).ok()?)?;
    file.read_exact(block).ok().map(|()| &*block)
}

impl Streamed {
    /// Reads `file` up to its last block that leaves every thread at a known place in its ring.
    pub(super) fn read(file: impl Read, recording: u64) -> Self {
        let (mut file, mut room) = (BufReader::new(file), vec![0; block::MAX_SIZE]);
        let (mut streamed, mut header) = (Self::default(), [0; Header::SIZE]);
        let header = file.read_exact(&mut header).ok().and_then(|()| Header::decode(&header).ok());
        let Some(header) = header.filter(Header::is_flightline) else { return streamed };
        let (mut size, mut pending) = (Header::SIZE as u64, Vec::new());
        while let Some(bytes) = next_block(&mut file, &mut room) {
            let Some(block) = summarize(bytes, recording) else { break };
            size += (Record::METADATA_SIZE + bytes.len()) as u64;
            let is_resume_point = block.tid == PROCESS_TID || block.position.is_some();
            pending.push(block);
            if is_resume_point {
                pending.drain(..).for_each(|block| streamed.add(block));
                (streamed.size, streamed.frequency) = (size, header.frequency);
            }
        }
        streamed
    }

    /// Whether it goes as far as what `ring` still holds. It does unless the file was cut or damaged afterwards.
    pub(super) fn reaches(&self, ring: Ring<'_>, origin: u64) -> bool {
        let StreamedThread { position, ticks, .. } =
            self.threads.get(&ring.identity().tid).copied().unwrap_or_default();
        let Some(position) = position else {
            return self.is_later_part || ring.consumed().chunk() == Position::START.chunk();
        };
        // A chunk begins at the time of the last record before it. Relaxed: nothing else has this memory.
        let begins_here = |next: Chunk<'_>| {
            next.ticks.load(Relaxed).saturating_sub(origin) <= ticks.saturating_sub(ANCHOR_TICKS)
        };
        ring.consumed() <= position
            || ring.find(position.chunk()).is_some()
            || ring.find(position.chunk() + 1).is_some_and(begins_here)
    }

    fn add(&mut self, block: Block) {
        self.totals.add(&block.totals);
        self.names.extend(block.names);
        self.has_off_cpu |= block.declares_off_cpu;
        self.is_later_part |= block.is_later_part;
        let thread = self.threads.entry(block.tid).or_default();
        thread.off_cpu_until = thread.off_cpu_until.max(block.off_cpu_until);
        thread.resume.blocks = thread.resume.blocks.saturating_add(1);
        thread.is_closed = block.position.is_none();
        (thread.position, thread.ticks) = (block.position.or(thread.position), block.ticks);
        let Totals { dropped_calls, dropped_events, .. } = block.totals;
        for cause in loss::CAUSES {
            thread.resume.losses.add(cause, dropped_calls[cause as usize], dropped_events[cause as usize]);
        }
    }
}
