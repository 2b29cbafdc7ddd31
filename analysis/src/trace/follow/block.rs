//! What must be known of a block in order to let it go: the calls that it leaves open, and what it says for good.

use flightline_format::block::PROCESS_TID;
use flightline_format::event::Payload;
use flightline_format::event::{Ending, event_type};
use flightline_format::{Event, Header, Record};

use crate::trace::MAX_DEPTH;
use crate::trace::clock::RunningTime;
use crate::trace::history::FROM_THE_WRITER;
use crate::trace::layout::words;

/// The calls that a thread has open between two of its blocks.
#[derive(Clone, Debug, Default)]
pub(super) struct OpenCalls {
    /// Their ids in the file, outermost first.
    pub(super) functions: Vec<u32>,
    /// How many of the entries that follow are clipped.
    pub(super) clipped_to_come: u32,
}

/// What an event speaks of, if it holds beyond its block.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Subject {
    /// The type of the event that names something, and the id of that. It never changes.
    Name(u16, u32),
    Muting(u32),
    Setting(String),
    /// The name of the block's thread.
    Thread,
}

#[derive(Default)]
pub(super) struct Summary<'a> {
    /// The earliest tick of anything that its thread did, and the tick of its last record.
    pub(super) first_tick: Option<u64>,
    pub(super) last_tick: u64,
    /// Each with its whole record.
    pub(super) lasting: Vec<(Subject, &'a [u8])>,
    pub(super) ending: Option<Ending>,
}

/// The thread of a block that opens with its `BufferExtents`.
pub(super) fn thread_of(block: &[u8]) -> Option<u32> {
    let (record, _) = Record::decode(block.get(Record::METADATA_SIZE..)?, Header::FDR_VERSION).ok()?;
    if let Record::NewBuffer { tid } = record { Some(tid) } else { None }
}

impl OpenCalls {
    /// Follows the entries and exits at the start of `bytes`, and gives their number and their ticks. Our own streams
    /// nest them properly, so this need not pair them as the walk does.
    fn follow(&mut self, bytes: &[u8]) -> (usize, u64) {
        let count = words(bytes).take_while(|word| word & 1 == 0).count();
        let (before, mut ticks) = (self.functions.len(), 0);
        self.functions.resize(before + count, 0);
        let mut depth = before;
        for word in words(bytes).take(count) {
            // The two kinds of entry have bits 1 and 2 alike. Nothing branches on that, since it cannot be predicted.
            let is_exit = (word >> 1 ^ word >> 2) as usize & 1;
            self.functions[depth] = word as u32 >> 4;
            depth = (depth + 1).saturating_sub(2 * is_exit);
            ticks += word >> 32;
        }
        self.functions.truncate(depth);
        self.clipped_to_come = self.clipped_to_come.saturating_sub(count as u32);
        (count, ticks)
    }
}

impl<'a> Summary<'a> {
    /// Reads a block, and moves `open` past it. `None` means that it is damaged.
    pub(super) fn of(block: &'a [u8], open: &mut OpenCalls) -> Option<Self> {
        let (mut summary, mut time, mut rest) = (Self::default(), RunningTime::default(), block);
        let is_of_thread = thread_of(block)? != PROCESS_TID;
        while !rest.is_empty() {
            let (record, size) = Record::decode(rest, Header::FDR_VERSION).ok()?;
            let mut bytes = &rest[..size];
            match record {
                Record::Function(call) if is_of_thread => {
                    let (count, ticks) = open.follow(rest);
                    time.call(call.delta.into());
                    summary.note(time.now);
                    time.call(ticks - u64::from(call.delta));
                    bytes = &rest[..count * size];
                }
                Record::NewCpu { ticks, .. } | Record::TscWrap { ticks } => time.set(ticks),
                Record::Custom { delta, .. } => summary.note(time.event(delta)),
                Record::Typed { delta, event_type, payload } => {
                    let now = time.event(delta);
                    if is_of_thread && !FROM_THE_WRITER.contains(&event_type) {
                        summary.note(now);
                    }
                    if NOTED.contains(&event_type) {
                        summary.take(Event::decode(event_type, payload).ok()??, bytes, open);
                    }
                }
                Record::Function(_)
                | Record::CallArgument { .. }
                | Record::CustomAt { .. }
                | Record::NewBuffer { .. }
                | Record::EndOfBuffer
                | Record::WallTime { .. }
                | Record::BufferExtents { .. }
                | Record::Pid { .. } => {}
            }
            rest = &rest[bytes.len()..];
        }
        summary.last_tick = if is_of_thread { time.now } else { 0 };
        (open.functions.len() <= MAX_DEPTH).then_some(summary)
    }

    fn note(&mut self, tick: u64) {
        self.first_tick = Some(self.first_tick.map_or(tick, |first| first.min(tick)));
    }

    #[expect(clippy::wildcard_enum_match_arm, reason = "`NOTED` lists those that are decoded")]
    fn take(&mut self, event: Event<'_>, record: &'a [u8], open: &mut OpenCalls) {
        let subject = match event {
            Event::Function { id, .. } | Event::Site { id, .. } | Event::Symbol { id, .. } => {
                Subject::Name(event.event_type(), id)
            }
            Event::Muted { function, .. } => Subject::Muting(function),
            Event::Setting { name, .. } => Subject::Setting(name.as_str().to_owned()),
            Event::Thread { .. } => Subject::Thread,
            Event::Clipped { count } => return open.clipped_to_come = count,
            Event::Sample { at, .. } => return self.note(at),
            Event::End { ending, .. } => return self.ending = Some(ending),
            _ => return,
        };
        self.lasting.push((subject, record));
    }
}

/// The events that matter outside their block. A new one that names something, or sets something for good, belongs here.
const NOTED: [u16; 9] = [
    event_type::Function,
    event_type::Site,
    event_type::Symbol,
    event_type::Muted,
    event_type::Setting,
    event_type::Thread,
    event_type::Clipped,
    event_type::Sample,
    event_type::End,
];
