//! Makes files of the newest blocks, and a trace of those.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use flightline_format::block::{ANCHOR_TICKS, PROCESS_TID, Preamble, seal};
use flightline_format::{CallKind, Event, FunctionRecord, Record};

use super::block::OpenCalls;
use super::history::{Block, FollowedRecording, History, Standing};
use super::opening::RecordingId;
use crate::trace::assemble::{Scanned, assemble};
use crate::trace::info::ClockSample;
use crate::trace::source::Source;
use crate::trace::{Error, Problem, Trace, Warning, scans};

/// The newest records of some streams. It shares their memory, and keeps them for as long as it lives.
pub struct Tail {
    files: Vec<TailFile>,
    origin: Option<ClockSample>,
    left_out: Vec<Warning>,
    /// The memory that its records take.
    pub bytes: usize,
    /// The follower still has earlier records.
    pub has_earlier: bool,
    /// There were yet earlier ones, which the follower has let go.
    pub is_cut: bool,
}

struct TailFile {
    source: Source,
    /// Its recording lacks its start.
    lacks_start: bool,
    /// It is the first file of such a recording, and has all after this tick.
    cut_at: Option<u64>,
    is_growing: bool,
}

impl Tail {
    pub(super) fn of(
        history: &History,
        most: usize,
        origin: Option<ClockSample>,
        is_growing: impl Fn(&RecordingId) -> bool,
    ) -> Self {
        let (mut first, mut bytes) = (history.blocks.len(), 0);
        while first > 0 && bytes < most {
            first -= 1;
            bytes += history.blocks[first].cost;
        }
        let mut shown = BTreeMap::<u64, (Standing, Vec<&Block>)>::new();
        for block in history.blocks.range(first..) {
            let standing = || history.recordings[&block.recording].standing.clone();
            shown.entry(block.recording).or_insert_with(|| (standing(), Vec::new())).1.push(block);
        }
        for block in history.blocks.range(..first).filter(|block| !block.changes.is_empty()) {
            shown
                .entry(block.recording)
                .and_modify(|(standing, _)| standing.extend(block.changes.iter().cloned()));
        }
        let files = shown.iter().flat_map(|(key, (standing, blocks))| {
            let recording = &history.recordings[key];
            files_of(recording, standing, blocks, is_growing(&recording.id))
        });
        let left_out = history.left_out.iter().cloned().collect();
        Self {
            files: files.collect(),
            origin,
            left_out,
            bytes,
            has_earlier: first > 0,
            is_cut: history.is_cut,
        }
    }

    pub(super) fn of_snapshot(
        name: PathBuf,
        bytes: Vec<u8>,
        origin: Option<ClockSample>,
    ) -> Result<Self, Error> {
        let (size, source) = (bytes.len(), Source::in_memory(name, bytes)?);
        let files = vec![TailFile { source, lacks_start: false, cut_at: None, is_growing: false }];
        Ok(Self { files, origin, left_out: Vec::new(), bytes: size, has_earlier: false, is_cut: false })
    }

    /// Reads the records. Times count from the start of the first recording that the follower has met.
    pub fn into_trace(self) -> Result<Trace, Error> {
        let mut trace =
            assemble(self.files.into_iter().map(TailFile::scan).collect::<Result<_, _>>()?, self.origin)?;
        trace.warnings.extend(self.left_out);
        Ok(trace)
    }
}

impl TailFile {
    fn scan(Self { source, lacks_start, cut_at, is_growing }: Self) -> Result<Scanned, Error> {
        let mut contents = scans::scan(&source, &|_| {})?;
        if let Some(version) = contents.too_new() {
            return Err(Error::TooNew { path: source.path, version });
        }
        if lacks_start {
            // Part 0 would speak for the recording from its start, and an end record counts what was let go.
            contents.process.iter_mut().for_each(|process| process.part = process.part.saturating_add(1));
            let events = contents.threads.iter().map(|thread| thread.tally.events).sum();
            contents.end.iter_mut().for_each(|end| end.events = events);
        }
        let mut scanned = Scanned::new(source, contents);
        scanned.contents.problems.retain(|(_, problem)| !(is_growing && *problem == Problem::NoEnd));
        Ok(Scanned { cut_at, ..scanned })
    }
}

/// One file for each part that `blocks` are of.
fn files_of(
    recording: &FollowedRecording,
    standing: &Standing,
    blocks: &[&Block],
    is_growing: bool,
) -> Vec<TailFile> {
    let (lacks_start, header) = (blocks[0].bytes.is_some() || blocks[0].part.number != 0, recording.header);
    let mut cut_at = lacks_start.then_some(blocks[0].tick_before.max(ANCHOR_TICKS));
    let file = |of_part: &[&Block]| {
        let (part, cut_at) = (&of_part[0].part, cut_at.take());
        let lead = cut_at.map(|cut_at| lead_in(recording, standing, blocks, cut_at).into());
        let opening = [header.encode().into(), Arc::clone(&part.opening)].into_iter().chain(lead);
        let pieces = opening.chain(of_part.iter().filter_map(|block| block.bytes.clone()));
        TailFile {
            source: Source::of_pieces(part.path.clone(), header, pieces),
            lacks_start,
            cut_at,
            is_growing,
        }
    };
    blocks.chunk_by(|a, b| a.part.number == b.part.number).map(file).collect()
}

/// The blocks that stand for all before `blocks`: the names, the settings, and each thread's open calls as clipped ones.
fn lead_in(recording: &FollowedRecording, standing: &Standing, blocks: &[&Block], cut_at: u64) -> Vec<u8> {
    let mut lead = Vec::new();
    let mut add_block = |tid, ticks, fill: &dyn Fn(&mut Vec<u8>)| {
        let start = lead.len();
        Preamble { pid: recording.id.0, tid, sequence: 0, cpu: 0, ticks, first: false }.encode(&mut lead);
        fill(&mut lead);
        seal(&mut lead[start..]);
    };
    add_block(PROCESS_TID, ANCHOR_TICKS, &|out| {
        out.extend(&recording.names);
        standing.values().for_each(|record| out.extend(&**record));
    });
    // A thread that has no block here is still in the calls that it was last seen in.
    let none = OpenCalls::default();
    let idle = recording.threads.iter().filter(|(_, thread)| !thread.open.functions.is_empty());
    let mut threads: BTreeMap<u32, (&OpenCalls, u64)> =
        idle.map(|(&tid, thread)| (tid, (&thread.open, cut_at))).collect();
    for block in blocks.iter().rev().filter(|block| block.tid != PROCESS_TID) {
        // Only across the beginning of a part does the walk take repeated calls for the same ones.
        let is_repeated_here = block.repeats_open_calls && block.part.number == blocks[0].part.number;
        let (open, first) = threads.entry(block.tid).or_insert((&none, cut_at));
        (*open, *first) = (
            if is_repeated_here { &none } else { &block.open_before },
            block.first_tick.map_or(*first, |tick| tick.min(*first)),
        );
    }
    for (tid, (open, ticks)) in threads {
        add_block(tid, ticks, &|out| {
            out.extend(recording.threads.get(&tid).map_or(&[][..], |thread| &thread.name));
            if let count @ 1.. = open.functions.len() as u32 + open.clipped_to_come {
                Event::Clipped { count }.encode(0, out);
            }
            let entry =
                |&function| Record::Function(FunctionRecord { kind: CallKind::Enter, function, delta: 0 });
            open.functions.iter().for_each(|function| entry(function).encode(out));
        });
    }
    lead
}
