//! The newest blocks of the streams that are followed, and what is still needed of those that were let go.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

use flightline_format::Header;
use flightline_format::block::PROCESS_TID;
use flightline_format::event::Ending;
use rustc_hash::{FxHashMap, FxHashSet};

use super::block::{OpenCalls, Subject, Summary, thread_of};
use super::opening::RecordingId;
use super::search::PartFile;
use crate::trace::{Problem, Warning};

/// Past this many threads of a recording, the half that was heard of longest ago is forgotten.
const MAX_THREADS: usize = 1 << 15;
const MAX_LEFT_OUT: usize = 20;

/// The records of the latest event on each subject.
pub(super) type Standing = BTreeMap<Subject, Arc<[u8]>>;

/// One file of a recording.
pub(super) struct Part {
    pub(super) path: PathBuf,
    pub(super) number: u32,
    /// Its first block, which every tail of it has.
    pub(super) opening: Arc<[u8]>,
}

pub(super) struct Block {
    pub(super) recording: u64,
    pub(super) part: Arc<Part>,
    /// `None` for the part's opening.
    pub(super) bytes: Option<Arc<[u8]>>,
    pub(super) tid: u32,
    pub(super) open_before: OpenCalls,
    /// It is its thread's first in a later part, and so repeats those calls.
    pub(super) repeats_open_calls: bool,
    pub(super) first_tick: Option<u64>,
    /// The latest tick of any earlier block of its recording.
    pub(super) tick_before: u64,
    /// The mutings and the settings in it.
    pub(super) changes: Vec<(Subject, Arc<[u8]>)>,
    /// The memory that it takes.
    pub(super) cost: usize,
}

#[derive(Default)]
pub(super) struct ThreadState {
    pub(super) open: OpenCalls,
    /// The record that names it.
    pub(super) name: Vec<u8>,
    /// The part and the revision of its latest block.
    part: u32,
    revision: u64,
}

pub(super) struct FollowedRecording {
    pub(super) id: RecordingId,
    /// The latest, which has the best frequency.
    pub(super) header: Header,
    part: Arc<Part>,
    pub(super) threads: FxHashMap<u32, ThreadState>,
    /// The records that name functions, sites and symbols, and what those have named.
    pub(super) names: Vec<u8>,
    named: FxHashSet<Subject>,
    /// As it was before the oldest block that is kept.
    pub(super) standing: Standing,
    last_tick: u64,
    kept_blocks: usize,
    is_finished: bool,
}

pub(super) struct History {
    pub(super) kept_bytes: usize,
    /// In the order in which they were read.
    pub(super) blocks: VecDeque<Block>,
    bytes: usize,
    /// By the revision at which each was met.
    pub(super) recordings: BTreeMap<u64, FollowedRecording>,
    /// The latest files that could not be followed, with the reasons.
    pub(super) left_out: VecDeque<Warning>,
    pub(super) revision: u64,
    /// Some blocks have been let go.
    pub(super) is_cut: bool,
}

impl History {
    pub(super) fn new(kept_bytes: usize) -> Self {
        let (blocks, recordings, left_out) = Default::default();
        Self { kept_bytes, blocks, bytes: 0, recordings, left_out, revision: 0, is_cut: false }
    }

    fn key_of(&self, id: &RecordingId) -> Option<u64> {
        self.recordings.iter().rev().find(|(_, recording)| recording.id == *id).map(|(&key, _)| key)
    }

    pub(super) fn knows(&self, id: &RecordingId) -> bool {
        self.key_of(id).is_some()
    }

    pub(super) fn is_latest_finished(&self) -> Option<bool> {
        Some(self.recordings.get(&self.blocks.back()?.recording)?.is_finished)
    }

    pub(super) fn leave_out(&mut self, path: PathBuf, reason: String) {
        self.left_out.truncate(MAX_LEFT_OUT - 1);
        self.left_out.push_front(Warning { path, offset: None, problem: Problem::Worded(reason) });
        self.revision += 1;
    }

    /// Takes the next block of `file`, and gives the ending in it if it has one. `None` means that it is damaged.
    pub(super) fn add(&mut self, file: &PartFile, is_opening: bool, bytes: &[u8]) -> Option<Option<Ending>> {
        let (tid, shared, opening) = (thread_of(bytes)?, Arc::<[u8]>::from(bytes), &file.opening);
        self.revision += 1;
        let key = self.key_of(&opening.id).unwrap_or(self.revision);
        let new_part =
            || Arc::new(Part { path: file.path.clone(), number: opening.part, opening: Arc::clone(&shared) });
        let recording =
            self.recordings.entry(key).or_insert_with(|| FollowedRecording::new(file, new_part()));
        if is_opening {
            // What became of the open calls is in the parts that were missed.
            if opening.part != recording.part.number.wrapping_add(1) {
                recording.threads.clear();
                recording.last_tick = if opening.part == 0 { 0 } else { opening.clock.ticks };
            }
            recording.part = new_part();
        }
        let thread = recording.threads.entry(tid).or_default();
        let repeats_open_calls = std::mem::replace(&mut thread.part, opening.part) != opening.part;
        let open_before = std::mem::take(&mut thread.open);
        let mut open = if repeats_open_calls { OpenCalls::default() } else { open_before.clone() };
        let Some(summary) = Summary::of(bytes, &mut open) else {
            recording.threads.clear();
            return None;
        };
        open.functions.shrink_to_fit();
        (thread.open, thread.revision) = (open, self.revision);
        let mut changes = Vec::new();
        for (subject, record) in summary.lasting {
            match subject {
                Subject::Name(..) if recording.named.contains(&subject) => {}
                Subject::Name(..) => {
                    recording.named.insert(subject);
                    recording.names.extend(record);
                }
                Subject::Thread => record.clone_into(&mut thread.name),
                Subject::Muting(_) | Subject::Setting(_) => changes.push((subject, record.into())),
            }
        }
        let cost =
            bytes.len() + size_of::<Block>() + size_of_val(&open_before.functions[..]) + 128 * changes.len();
        self.blocks.push_back(Block {
            recording: key,
            part: Arc::clone(&recording.part),
            bytes: (!is_opening).then_some(shared),
            tid,
            open_before,
            repeats_open_calls,
            first_tick: summary.first_tick,
            tick_before: recording.last_tick,
            changes,
            cost,
        });
        self.bytes += cost;
        (recording.header, recording.last_tick) =
            (opening.header, recording.last_tick.max(summary.last_tick));
        recording.kept_blocks += 1;
        recording.is_finished = summary.ending.is_some_and(|ending| ending != Ending::Rotation);
        if recording.forget_oldest_threads() {
            let reason =
                "so many threads are in calls that those which were heard of longest ago are no longer shown";
            self.left_out.retain(|warning| warning.problem != Problem::Worded(reason.to_owned()));
            self.leave_out(file.path.clone(), reason.to_owned());
        }
        Some(summary.ending)
    }

    /// Lets go of the blocks that there is no room for, and of the recordings that have none left, unless one `is_read`.
    pub(super) fn forget_oldest(&mut self, is_read: impl Fn(&RecordingId) -> bool) {
        while self.bytes > self.kept_bytes
            && let Some(block) = self.blocks.pop_front()
            && let Some(recording) = self.recordings.get_mut(&block.recording)
        {
            recording.standing.extend(block.changes);
            recording.kept_blocks -= 1;
            (self.bytes, self.is_cut) = (self.bytes - block.cost, true);
        }
        self.recordings.retain(|_, recording| recording.kept_blocks > 0 || is_read(&recording.id));
    }
}

impl FollowedRecording {
    fn new(file: &PartFile, part: Arc<Part>) -> Self {
        let (id, header) = (file.opening.id.clone(), file.opening.header);
        let (threads, names, named, standing) = Default::default();
        Self {
            id,
            header,
            part,
            threads,
            names,
            named,
            standing,
            last_tick: 0,
            kept_blocks: 0,
            is_finished: false,
        }
    }

    /// A stream does not say when a thread has ended. One that is in a call may well go on, so it is forgotten only if
    /// there are too many such, which this then says.
    fn forget_oldest_threads(&mut self) -> bool {
        if self.threads.len() < MAX_THREADS {
            return false;
        }
        let mut revisions: Vec<_> = self.threads.values().map(|thread| thread.revision).collect();
        let middle = *revisions.select_nth_unstable(self.threads.len() / 2).1;
        let is_recent = |tid: u32, thread: &ThreadState| tid == PROCESS_TID || thread.revision >= middle;
        self.threads.retain(|&tid, thread| is_recent(tid, thread) || !thread.open.functions.is_empty());
        let are_too_many = self.threads.len() > MAX_THREADS / 4 * 3;
        self.threads.retain(|&tid, thread| !are_too_many || is_recent(tid, thread));
        are_too_many
    }
}
