//! What the first pass learns about one file. Times are still the file's own ticks.

mod append;

use std::collections::BTreeMap;

use flightline_format::block::PROCESS_TID;
use flightline_format::event::{EXTENSION_VERSION, GapCause};
use flightline_format::{Event, Header, Text};
use rustc_hash::{FxHashMap, FxHashSet};

use super::coverage::Span;
use super::info::{ClockSample, End, FileInfo, Loss, Muting, Process, Sampling, Setting, Trigger};
use super::layout::IdMap;
use crate::trace::{FunctionId, Problem, Site, Symbol};

/// Damage is reported place by place up to this count, and then in one line.
const MAX_DAMAGE_WARNINGS: u64 = 10;

/// Totals of a thread, or of several. `info` prints them as JSON.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Tally {
    /// Entries, exits, marks, counter samples, and beginnings and ends of frames.
    pub events: u64,
    /// Marks.
    #[serde(skip)]
    pub marks: u64,
    /// Beginnings and ends of frames.
    #[serde(skip)]
    pub frames: u64,
    /// Polls, and ends of tasks.
    #[serde(skip)]
    pub task_events: u64,
    /// Wakes.
    #[serde(skip)]
    pub wakes: u64,
    /// Beginnings of flows, and followings of them.
    #[serde(skip)]
    pub flow_events: u64,
    /// Intervals off the CPU.
    #[serde(skip)]
    pub off_cpu_events: u64,
    /// Calls in gaps.
    pub dropped_calls: u64,
    /// Other events in gaps.
    pub dropped_events: u64,
    /// Waits for room in the ring.
    pub stalls: u64,
    /// The time that those waits took.
    #[serde(rename = "stalled_ns")]
    pub stalled: u64,
}

impl Tally {
    /// The totals of one recording's files. An event that several hold counts for each, and a loss once.
    pub(crate) fn of_recording(files: &[FileInfo]) -> Self {
        let mut total = Self::default();
        files.iter().for_each(|file| total.add_file(&file.tally, file.repeats_losses));
        total
    }

    /// Adds the totals of a later file of the same recording, which perhaps `repeats_losses` that are known.
    pub(super) fn add_file(&mut self, other: &Self, repeats_losses: bool) {
        let known = *self;
        self.add(other);
        if repeats_losses {
            self.dropped_calls = known.dropped_calls.max(other.dropped_calls);
            self.dropped_events = known.dropped_events.max(other.dropped_events);
            (self.stalls, self.stalled) = (known.stalls, known.stalled).max((other.stalls, other.stalled));
        }
    }

    /// Adds the totals of `other`.
    pub fn add(&mut self, other: &Self) {
        self.events += other.events;
        self.marks += other.marks;
        self.frames += other.frames;
        self.task_events += other.task_events;
        self.wakes += other.wakes;
        self.flow_events += other.flow_events;
        self.off_cpu_events += other.off_cpu_events;
        self.dropped_calls = self.dropped_calls.saturating_add(other.dropped_calls);
        self.dropped_events = self.dropped_events.saturating_add(other.dropped_events);
        self.stalls += other.stalls;
        self.stalled = self.stalled.saturating_add(other.stalled);
    }
}

#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Contents {
    pub(super) threads: Vec<ThreadContents>,
    thread_index: FxHashMap<(u32, u32), usize>,
    pub(super) called: IdSet,
    pub(super) symbols: BTreeMap<u32, Symbol>,
    pub(super) sites: BTreeMap<u32, Site>,
    /// The name and the module of each symbol of its samples.
    pub(super) sampled: BTreeMap<u32, (String, String)>,
    pub(super) sampling: Sampling,
    pub(super) has_allocations: bool,
    pub(super) process: Option<Process>,
    /// It names a second process or part, whose header was not found.
    pub(super) has_other_process: bool,
    /// Where another trace begins, and its header, as in the output of `cat`.
    pub(super) next_trace: Option<(u64, Header)>,
    pub(super) clock: Option<ClockSample>,
    /// The ticks of all samples of the clocks.
    pub(super) clock_ticks: Vec<u64>,
    /// The ticks of its last `TaskEnd`, the one event that has a time of its own and is in no block's span.
    pub(super) last_task_end: u64,
    pub(super) end: Option<End>,
    pub(super) settings: Vec<Setting>,
    pub(super) triggers: Vec<Trigger>,
    /// With the file's own function ids.
    pub(super) mutings: Vec<Muting>,
    pub(super) losses: Vec<Loss>,
    pub(super) has_named_arguments: bool,
    /// The version of its Flightline events.
    version: Option<u16>,
    #[serde(with = "super::scans::problems")]
    pub(super) problems: Vec<(Option<u64>, Problem)>,
    pub(super) damaged_places: u64,
    /// Counts the damaged places that may have taken records of any thread.
    pub(super) epoch: u32,
    stepped_back: bool,
}

#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct ThreadContents {
    pub(super) pid: u32,
    pub(super) xray_tid: u32,
    pub(super) os_tid: Option<u32>,
    pub(super) name: String,
    pub(super) blocks: Vec<ScannedBlock>,
    /// What its `Covered` events say, each with the number of blocks up to it.
    pub(super) covered: Vec<(usize, Span)>,
    pub(super) ends_others_work: bool,
    pub(super) has_clipped_calls: bool,
    #[serde(with = "super::scans::WholeTally")]
    pub(super) tally: Tally,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct ScannedBlock {
    pub(super) start: u64,
    pub(super) end: u64,
    /// The WallTime record, in microseconds.
    pub(super) wall_time: u64,
    /// The ticks of its first and last event, if it has any.
    pub(super) span: Option<(u64, u64)>,
    pub(super) epoch: u32,
    /// Damage took its last records.
    pub(super) lost_tail: bool,
    /// It holds a typed event that is not Flightline's.
    pub(super) has_foreign_events: bool,
}

impl ThreadContents {
    /// The ticks of its first and last event.
    pub(super) fn span(&self) -> Option<(u64, u64)> {
        span_of(&self.blocks)
    }
}

/// The ticks of the first and last event in `blocks`.
pub(super) fn span_of(blocks: &[ScannedBlock]) -> Option<(u64, u64)> {
    blocks.iter().filter_map(|block| block.span).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

impl ScannedBlock {
    #[inline]
    pub(super) fn reach(&mut self, ticks: u64) {
        let (first, last) = self.span.unwrap_or((ticks, ticks));
        self.span = Some((first.min(ticks), last.max(ticks)));
    }
}

impl Contents {
    /// The index of a thread, which is added if it is new.
    pub(super) fn thread(&mut self, pid: u32, xray_tid: u32) -> usize {
        *self.thread_index.entry((pid, xray_tid)).or_insert_with(|| {
            let blocks = Vec::with_capacity(1);
            self.threads.push(ThreadContents { pid, xray_tid, blocks, ..ThreadContents::default() });
            self.threads.len() - 1
        })
    }

    /// The version of its events, if that is one that cannot be read.
    pub(super) fn too_new(&self) -> Option<u16> {
        self.version.filter(|&version| version > EXTENSION_VERSION)
    }

    pub(super) fn damage(&mut self, offset: u64, problem: Problem) {
        self.damaged_places += 1;
        if self.damaged_places <= MAX_DAMAGE_WARNINGS {
            self.problems.push((Some(offset), problem));
        } else if let Some((_, Problem::MoreDamage(count))) =
            self.problems.iter_mut().find(|(_, problem)| matches!(problem, Problem::MoreDamage(_)))
        {
            *count += 1;
        } else {
            self.problems.push((None, Problem::MoreDamage(1)));
        }
    }

    pub(super) fn step_back(&mut self, offset: u64) {
        if !std::mem::replace(&mut self.stepped_back, true) {
            self.problems.push((Some(offset), Problem::TimeStepsBack));
        }
    }

    pub(super) fn has_skipped_bytes(&self) -> bool {
        self.problems.iter().any(|(_, problem)| matches!(problem, Problem::Damaged { .. }))
    }

    fn set_process(&mut self, process: Process) {
        let identity = |process: &Process| (process.pid, process.recording, process.part);
        self.has_other_process |= self.process.as_ref().is_some_and(|it| identity(it) != identity(&process));
        self.process = Some(process);
    }

    /// Takes note of one of Flightline's events, in the thread with this index.
    pub(super) fn note(&mut self, thread: usize, event: Event<'_>) {
        let owned = |text: Text<'_>| text.as_str().to_owned();
        let thread = &mut self.threads[thread];
        let tally = &mut thread.tally;
        match event {
            // Only the first anchor counts, so that damage to a later one does not get the whole file refused.
            Event::Anchor { version } => _ = self.version.get_or_insert(version),
            Event::Process { origin, clock, recording, part, program, build_id, boot_id, host } => {
                let (program, build_id, boot_id) = (owned(program), owned(build_id), owned(boot_id));
                let (pid, host) = (thread.pid, owned(host.unwrap_or_default()));
                self.set_process(Process {
                    pid,
                    origin,
                    clock,
                    recording,
                    part,
                    program,
                    build_id,
                    boot_id,
                    host,
                });
            }
            Event::Thread { os_tid, name } => (thread.os_tid, thread.name) = (Some(os_tid), owned(name)),
            Event::Function { id, line, name, file } => {
                let file = Some(owned(file)).filter(|file| !file.is_empty());
                self.symbols.insert(id, Symbol { name: owned(name), file, line: (line > 0).then_some(line) });
            }
            Event::Site { id, line, file } => {
                self.sites.insert(id, Site { file: owned(file), line });
            }
            Event::Clock { ticks, monotonic_ns, wall_ns } => {
                self.clock.get_or_insert(ClockSample { ticks, monotonic_ns, wall_ns });
                self.clock_ticks.push(ticks);
            }
            Event::Covered { from, to, has_ended, ends_others_work } => {
                thread.covered.push((thread.blocks.len() + 1, Span { from, to: to.max(from), has_ended }));
                thread.ends_others_work |= ends_others_work;
            }
            Event::Gap { cause, calls, events, .. } => {
                tally.add(&Tally { dropped_calls: calls, dropped_events: events, ..Tally::default() });
                let unknown_amount =
                    cause == GapCause::Unsaved || thread.xray_tid == PROCESS_TID && (calls, events) == (0, 0);
                Loss { cause, calls, events, unknown_amount }.add_to(&mut self.losses);
            }
            Event::Stall { from, to } => {
                tally.add(&Tally { stalls: 1, stalled: to.saturating_sub(from), ..Tally::default() });
            }
            Event::Argument { .. } => self.has_named_arguments = true,
            Event::Poll { .. } => tally.task_events += 1,
            Event::TaskEnd { function, .. } => {
                tally.task_events += 1;
                self.called.insert(function);
            }
            Event::OffCpu { .. } => tally.off_cpu_events += 1,
            Event::FrameBegin { .. } | Event::FrameEnd { .. } => tally.frames += 1,
            Event::Muted { function, muted, at } => {
                self.mutings.push(Muting { function: FunctionId(function), muted, at });
            }
            Event::Setting { at, name, value } => {
                self.settings.push(Setting { at, name: owned(name), value: owned(value) });
            }
            Event::Trigger { at, duration, os_tid, rule, name } => {
                let (rule, name) = (owned(rule), owned(name));
                self.triggers.push(Trigger { at, duration, tid: os_tid, rule, name });
            }
            Event::End { ending, signal, at, events, dropped_calls } => {
                self.end = Some(End { ending, signal, at, events, dropped_calls });
            }
            Event::Symbol { id, name, module } => _ = self.sampled.insert(id, (owned(name), owned(module))),
            Event::Sample { .. } => self.sampling.samples += 1,
            Event::Unsampled { cause, samples, .. } => self.sampling.add_missing(cause, samples),
            Event::Allocations { .. } => self.has_allocations = true,
            Event::Clipped { .. } => thread.has_clipped_calls = true,
            Event::Wake { .. } => tally.wakes += 1,
            Event::Flow { .. } | Event::Follow { .. } => tally.flow_events += 1,
            Event::Abandoned { .. }
            | Event::Waker { .. }
            | Event::Unfollow { .. }
            | Event::MarkNote { .. }
            | Event::Caller { .. }
            | Event::Property { .. }
            | Event::Counter { .. }
            | Event::PerfSample { .. }
            | Event::RingPosition { .. } => {}
        }
    }
}

/// The function ids that a file uses.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct IdSet {
    /// Never holds id 0, so that a word of zeros is not taken for a known call.
    pub(super) small: Vec<bool>,
    pub(super) other: FxHashSet<u32>,
}

impl IdSet {
    /// Adds `id`, and returns whether it is new.
    #[inline]
    pub(super) fn insert(&mut self, id: u32) -> bool {
        if id == 0 || id >= IdMap::LARGE {
            return self.other.insert(id);
        }
        if self.small.len() <= id as usize {
            self.small.resize(id as usize + 1, false);
        }
        !std::mem::replace(&mut self.small[id as usize], true)
    }

    pub(super) fn remove(&mut self, id: u32) {
        self.other.remove(&id);
        self.small.get_mut(id as usize).into_iter().for_each(|used| *used = false);
    }

    pub(super) fn contains(&self, id: u32) -> bool {
        self.small.get(id as usize) == Some(&true) || self.other.contains(&id)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = u32> {
        let small = (0..).zip(&self.small).filter_map(|(id, &used)| used.then_some(id));
        small.chain(self.other.iter().copied())
    }
}
