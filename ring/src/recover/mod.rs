//! Making a trace of what a killed process has left: its names, its rings, and perhaps the start of its stream.

mod process;
mod streamed;

use std::collections::BTreeMap;
use std::fmt;

use flightline_format::block::{self, ANCHOR_TICKS, PROCESS_TID};
use flightline_format::event::{Ending, GapCause, OffCpuState, UnsampledCause};
use flightline_format::{Event, Record, Text, map};

pub use self::process::Process;
pub use self::streamed::Streamed;
use crate::sync::AtomicU64;
use crate::{
    Batch, Damaged, KernelEvent, LayoutError, Output, Position, Records, Ring, Totals, TraceBuilder, Track,
    WORD, capture,
};

/// What is wrong with a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RingProblem {
    /// None of it can be read.
    Layout(LayoutError),
    /// It can be read only up to some record.
    Damaged,
    /// All of it was written, but some events will not decode.
    DamagedEvents,
}

impl fmt::Display for RingProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Layout(error) => write!(f, "{error}; the rest of that thread is missing"),
            Self::Damaged => write!(f, "it is damaged; the rest of that thread is missing"),
            Self::DamagedEvents => write!(f, "some of its events are damaged"),
        }
    }
}

impl From<Damaged> for RingProblem {
    fn from(Damaged: Damaged) -> Self {
        Self::Damaged
    }
}

/// A trace that is being recovered. Its output has the header already, and the stream as far as that is carried on.
pub struct Recovery<O: Output> {
    blocks: TraceBuilder<O>,
    streamed: Streamed,
    origin: u64,
    /// The time of the last record so far.
    latest: u64,
    /// Each function that is named or called, with its name if that is known.
    functions: BTreeMap<u32, Option<String>>,
    is_partial: bool,
    was_sampled: bool,
}

/// A finished [`Recovery`].
pub struct Recovered<O> {
    /// Where the trace went.
    pub output: O,
    /// What it holds.
    pub totals: Totals,
    /// Its name map.
    pub map: Vec<u8>,
    /// The functions whose names are lost, and that go by their ids.
    pub unnamed: usize,
    /// An unknown amount is missing.
    pub is_partial: bool,
}

impl<O: Output<Buffer = Vec<u8>>> Recovery<O> {
    /// Writes what `process` says of itself.
    pub fn new(process: &Process, mut streamed: Streamed, output: O) -> Self {
        let origin = process.origin.unwrap_or(0);
        let mut blocks = TraceBuilder::new(vec![0; block::MAX_SIZE], output, process.pid, origin);
        blocks.resume(streamed.totals, streamed.threads.get(&PROCESS_TID).map_or(0, |it| it.resume.blocks));
        let mut functions: BTreeMap<_, _> =
            streamed.names.drain(..).map(|(id, name)| (id, Some(name))).collect();
        if streamed.size == 0 {
            blocks.process_event(&process.description());
        }
        for event in process.events() {
            match event {
                Event::Function { id, name, .. } => _ = functions.insert(id, Some(name.as_str().to_owned())),
                Event::Site { .. } => {}
                Event::Clock { .. } | Event::Setting { .. } | Event::Muted { .. }
                    if streamed.size == 0 && process.origin.is_some() => {}
                _ => continue,
            }
            blocks.process_event(&event);
        }
        Self {
            blocks,
            streamed,
            origin,
            latest: origin,
            functions,
            is_partial: process.is_partial,
            was_sampled: process.was_sampled(),
        }
    }

    /// Notes that something is missing, of which nobody knows how much.
    pub fn mark_partial(&mut self) {
        self.is_partial = true;
    }

    /// Writes what the ring with these `bytes` holds and the stream does not.
    pub fn add_ring(&mut self, bytes: Vec<u8>) -> Result<(), RingProblem> {
        self.write_ring(bytes)
            .inspect_err(|&problem| self.is_partial |= problem != RingProblem::DamagedEvents)
    }

    /// Closes the trace.
    pub fn finish(mut self) -> Recovered<O> {
        self.functions.retain(|id, _| (1..=map::MAX_ID).contains(id));
        let mut unnamed = 0;
        for (&id, name) in self.functions.iter_mut().filter(|(_, name)| name.is_none()) {
            let name = Text::new(name.insert(format!("#{id}")));
            self.blocks.process_event(&Event::Function { id, line: 0, name, file: Text::default() });
            unnamed += 1;
        }
        if self.is_partial {
            let at = self.blocks.file_ticks(self.latest);
            self.blocks.process_event(&Event::Gap {
                cause: GapCause::Unsaved,
                calls: 0,
                events: 0,
                from: at,
                to: at,
            });
        }
        let mut count = self.functions.last_key_value().map_or(0, |(&id, _)| id);
        if self.blocks.finish(Ending::Recovery, 0, self.latest, count + 1) {
            count += 1;
            self.functions.insert(count, Some(map::NO_CALLS.to_owned()));
        }
        let mut bytes = Vec::new();
        map::encode(
            count,
            |id| self.functions.get(&id).and_then(Option::as_deref).unwrap_or(map::UNUSED),
            &mut bytes,
        );
        let TraceBuilder { output, totals, .. } = self.blocks;
        Recovered { output, totals, map: bytes, unnamed, is_partial: self.is_partial }
    }

    fn write_ring(&mut self, bytes: Vec<u8>) -> Result<(), RingProblem> {
        let (streamed, origin, blocks) = (&self.streamed, self.origin, &mut self.blocks);
        let words = words_in(&bytes);
        let ring = match Ring::open(&words) {
            // The process was killed while it made the ring.
            Err(LayoutError::NotARing) if bytes.iter().take(WORD).all(|&byte| byte == 0) => return Ok(()),
            ring => ring.map_err(RingProblem::Layout)?,
        };
        drop(bytes);
        if ring.end() == Position::START && ring.losses() == Default::default() && !ring.holds_calls() {
            return Ok(());
        }
        let progress = streamed.threads.get(&ring.identity().tid).copied().unwrap_or_default();
        // What was released but is not in this file is in an earlier part.
        let from =
            progress.position.unwrap_or(if streamed.size == 0 { Position::START } else { ring.consumed() });
        let geometry = ring.geometry();
        let (mut room, mut open) = (vec![0; geometry.capture_bytes()], vec![0; geometry.max_depth + 1]);
        let captured = capture(ring, 0, from, &mut room, &mut open).ok_or(Damaged)?;
        // The ring has given its start to a stream that is not here.
        self.is_partial |= streamed.size == 0
            && ring.consumed() > Position::START
            && captured.piece.position > Position::START;
        let called = captured.piece.records().filter_map(|(_, record)| function_in(record));
        for id in called.chain(captured.open.iter().copied()) {
            self.functions.entry(id).or_default();
        }
        let track_after = |bytes: usize| {
            let (stack, mut piece) = (vec![0; geometry.max_depth + 1], captured.piece);
            let mut track = Track::at_start_of(&captured, ring.identity(), stack);
            track.skip(bytes, &mut piece).map(|()| (track, piece))
        };
        let (mut track, piece) =
            track_after((from.0.saturating_sub(captured.piece.position.0) as usize).saturating_mul(WORD))?;
        track.resume(progress.resume);
        let has_damaged_events = piece.records().any(|(_, record)| is_undecodable(record));

        // Context switches are not persisted. Without an interval, the rest of the thread would be taken for running.
        let watched_until = origin.saturating_add(progress.off_cpu_until.saturating_sub(ANCHOR_TICKS));
        let from = track.ticks().max(watched_until);
        let to = track_after(captured.piece.bytes.len()).map_or(0, |(at_end, _)| at_end.ticks());
        let unknown = KernelEvent::OffCpu { state: OffCpuState::Unknown, from, to };
        let unwatched = (streamed.has_off_cpu && from < to).then_some(unknown);
        let (cause, from) = (UnsampledCause::NotPersisted, track.ticks());
        let unsampled =
            (self.was_sampled && from < to).then_some(KernelEvent::Unsampled { cause, samples: 0, from, to });
        let missing = Vec::from_iter(unsampled.into_iter().chain(unwatched));
        let batch = Batch {
            ring,
            losses: ring.losses(),
            end: captured.end,
            records: Records::Captured(piece),
            new_name: None,
            complete_until: 0,
            is_last: !progress.is_closed,
        };
        track.write(batch, &mut missing.as_slice(), blocks)?;
        ring.each_held_call(captured.end, track.depth(), |id, _| _ = self.functions.entry(id).or_default());
        self.latest = self.latest.max(track.ticks());
        if has_damaged_events { Err(RingProblem::DamagedEvents) } else { Ok(()) }
    }
}

fn words_in(bytes: &[u8]) -> Vec<AtomicU64> {
    bytes.as_chunks::<WORD>().0.iter().map(|&word| AtomicU64::new(u64::from_le_bytes(word))).collect()
}

/// The function that `record` needs the name of.
fn function_in(record: Record<'_>) -> Option<u32> {
    match record {
        Record::Function(call) => Some(call.function),
        Record::Typed { event_type, payload, .. } => match Event::decode(event_type, payload) {
            Ok(Some(Event::TaskEnd { function, .. })) => Some(function),
            _ => None,
        },
        _ => None,
    }
}

fn is_undecodable(record: Record<'_>) -> bool {
    matches!(record, Record::Typed { event_type, payload, .. } if Event::decode(event_type, payload).is_err())
}
