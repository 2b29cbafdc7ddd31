//! Opening a trace: one pass over each file, and then one time axis and one set of names for all of them.

mod assemble;
mod axis;
pub(crate) mod clock;
mod contents;
mod copies;
mod coverage;
mod error;
mod excerpt;
mod follow;
mod groups;
mod history;
mod info;
pub(crate) mod layout;
mod names;
mod open_block;
mod sampled;
mod scan_basic;
mod scan_fdr;
mod scan_parts;
mod scans;
mod selection;
pub(crate) mod signature;
pub(crate) mod source;
mod stream;
pub(crate) mod unrecorded;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use flightline_format::event::{Ending, Origin};
use rustc_hash::{FxHashMap, FxHashSet};

use self::clock::{Clock, exact_ns};
pub use self::contents::Tally;
pub(crate) use self::coverage::{Coverage, united};
pub use self::error::{Error, Problem, Warning};
pub use self::follow::{Follower, Pulse, Tail};
pub use self::groups::GroupBy;
pub(crate) use self::groups::Groups;
use self::groups::Members;
pub use self::info::{
    End, FileInfo, Loss, MissingParts, Muting, Process, Sampling, Setting, Thread, ThreadId, Trigger,
};
use self::layout::IdMap;
pub use self::names::{Function, FunctionId, NameError, Site, SiteId, Symbol, match_names};
use self::sampled::SampledFunctions;
pub use self::sampled::{SampledFunction, SymbolId};
pub use self::scans::Scans;
pub use self::selection::{Selection, Window};
use self::source::{Opener, Source};
pub use self::stream::{STANDARD_INPUT, peek_header};
use crate::util::Progress;

/// The largest payload of an event. One that claims more is taken for damage.
pub(crate) const MAX_PAYLOAD: usize = 16 << 20;

/// The most calls that a thread can have open.
pub(crate) const MAX_DEPTH: usize = 1 << 20;

/// One or more trace files, open and on one time axis.
#[derive(Debug, Default)]
pub struct Trace {
    files: Vec<FileInfo>,
    pub(crate) parts: Vec<Part>,
    pub(crate) recordings: Vec<Recording>,
    threads: Vec<Thread>,
    functions: Vec<Function>,
    members: Option<Members>,
    pub(crate) sites: Vec<Site>,
    pub(crate) sampled: SampledFunctions,
    warnings: Vec<Warning>,
    duration: u64,
    /// The events that more than one file holds, counted for each further file.
    repeated_events: u64,
    /// How many of [`crate::walk::Call::ticks`] make a second: the fastest clock's, so that no duration loses precision.
    pub(crate) frequency: u64,
    /// Time 0 in nanoseconds since 1970, if a file records it.
    pub(crate) wall_clock_start: Option<u64>,
    /// Time 0 on `CLOCK_MONOTONIC`, if a file records it and all are of one boot.
    pub(crate) monotonic_start: Option<u64>,
}

/// What the walk needs of a file. A file is one part of its recording.
#[derive(Debug)]
pub(crate) struct Part {
    pub(crate) source: Source,
    /// Its CallArg records only repeat named arguments.
    pub(crate) has_named_arguments: bool,
}

/// What the files of one recording share.
#[derive(Debug)]
pub(crate) struct Recording {
    pub(crate) clock: Clock,
    pub(crate) functions: IdMap,
    /// What `functions` was before the trace was grouped.
    ungrouped: Option<IdMap>,
    pub(crate) sites: FxHashMap<u32, SiteId>,
    pub(crate) symbols: FxHashMap<u32, SymbolId>,
    /// Its first event in nanoseconds since 1970, if a file records that.
    pub(crate) wall_clock_start: Option<u64>,
    /// The last time that is covered on any thread.
    pub(crate) end: u64,
    /// The times in which no thread that the files lack can have ended a task, or the frame of another. In order.
    pub(crate) has_all_threads: Vec<Window>,
    /// It recorded context switches, so its threads were running wherever no interval says otherwise.
    pub(crate) has_off_cpu: bool,
    /// It counted allocations, so a call that has none in the files made none.
    pub(crate) has_allocations: bool,
    /// It recorded each wake of a traced future.
    pub(crate) has_wakes: bool,
}

impl Recording {
    /// From the ids of its files to [`Trace::ungrouped_functions`].
    pub(crate) fn ungrouped_functions(&self) -> &IdMap {
        self.ungrouped.as_ref().unwrap_or(&self.functions)
    }
}

impl Trace {
    /// Reads the files, plain or compressed, in any order. One may be [`STANDARD_INPUT`]. Damage gives
    /// [`Trace::warnings`], not an error.
    pub fn open(paths: &[impl AsRef<Path>], progress: Progress<'_>) -> Result<Self, Error> {
        Self::open_with(paths, None, progress)
    }

    /// The same, but it takes from `scans` what it can, and adds the rest to them.
    pub fn open_with(
        paths: &[impl AsRef<Path>],
        scans: Option<&mut Scans>,
        progress: Progress<'_>,
    ) -> Result<Self, Error> {
        let (mut sources, mut repeated, mut seen) = (Vec::new(), Vec::new(), FxHashSet::default());
        let mut opener = Opener::new();
        for path in paths.iter().map(AsRef::as_ref) {
            if !seen.insert(path.canonicalize().unwrap_or_else(|_| path.to_owned())) {
                repeated.push(Warning { path: path.to_owned(), offset: None, problem: Problem::Repeated });
            } else {
                sources.push(opener.open(path)?);
            }
        }
        let mut trace = Self::read(sources, scans, progress)?;
        trace.warnings.append(&mut repeated);
        Ok(trace)
    }

    /// Reads files that are in memory, and not compressed.
    pub fn from_bytes(files: impl IntoIterator<Item = Vec<u8>>) -> Result<Self, Error> {
        let sources = files
            .into_iter()
            .enumerate()
            .map(|(index, bytes)| Source::in_memory(PathBuf::from(format!("trace {index}")), bytes));
        Self::read(sources.collect::<Result<_, _>>()?, None, &|_, _| {})
    }

    fn read(
        sources: Vec<Source>,
        mut scans: Option<&mut Scans>,
        progress: Progress<'_>,
    ) -> Result<Self, Error> {
        let total = sources.iter().map(|source| source.size).sum();
        let (mut scanned, mut done) = (Vec::new(), 0);
        let mut waiting = VecDeque::from(sources);
        while let Some(mut source) = waiting.pop_front() {
            let progress = |offset| progress(done + offset, total);
            let contents = match &mut scans {
                Some(scans) => scans.next(&source, &progress)?,
                None => scans::scan(&source, &progress)?,
            };
            if let Some(version) = contents.too_new() {
                return Err(Error::TooNew { path: source.path, version });
            } else if contents.has_other_process {
                return Err(Error::RunTogether { path: source.path });
            } else if let Some((offset, header)) = contents.next_trace {
                waiting.push_front(source.split_off(offset, header));
            }
            done += source.size;
            scanned.push(assemble::Scanned::new(source, contents));
        }
        assemble::assemble(scanned, None)
    }

    /// The files, with the parts of each recording together and in order.
    pub fn files(&self) -> &[FileInfo] {
        &self.files
    }

    /// The name of the program that made a recording, or nothing.
    pub fn program_of(&self, recording: u32) -> &str {
        let first = self.files.get(self.files.partition_point(|file| file.recording < recording));
        first.and_then(|file| file.process.as_ref()).map_or("", |process| &process.program)
    }

    /// The threads, by recording and then by their first event.
    pub fn threads(&self) -> &[Thread] {
        &self.threads
    }

    /// Those of one recording.
    pub(crate) fn threads_of(&self, recording: u32) -> &[Thread] {
        let later = &self.threads[self.threads.partition_point(|thread| thread.recording < recording)..];
        &later[..later.partition_point(|thread| thread.recording == recording)]
    }

    /// One thread.
    #[inline]
    pub fn thread(&self, id: ThreadId) -> &Thread {
        &self.threads[id.index()]
    }

    #[inline]
    pub(crate) fn recording_of(&self, thread: ThreadId) -> &Recording {
        &self.recordings[self.thread(thread).recording as usize]
    }

    /// Whether any recording has context switches.
    pub fn has_off_cpu(&self) -> bool {
        self.recordings.iter().any(|recording| recording.has_off_cpu)
    }

    /// Whether any recording has wakes, or any flow.
    pub fn has_links(&self) -> bool {
        self.recordings.iter().any(|recording| recording.has_wakes) || self.tally().flow_events > 0
    }

    /// Whether any recording has counted allocations.
    pub fn has_allocations(&self) -> bool {
        self.recordings.iter().any(|recording| recording.has_allocations)
    }

    /// A file whose recording has not.
    pub fn without_allocations(&self) -> Option<&Path> {
        Some(&self.files.iter().find(|file| !self.recordings[file.recording as usize].has_allocations)?.path)
    }

    /// Whether any file holds a sample.
    pub fn has_samples(&self) -> bool {
        self.files.iter().any(|file| file.sampling.samples > 0)
    }

    /// The samples of all files. Those that several hold count for each.
    pub fn sampling(&self) -> Sampling {
        let mut all = Sampling::default();
        self.files.iter().for_each(|file| all.add(&file.sampling));
        all
    }

    /// One function that samples name.
    pub fn sampled(&self, id: SymbolId) -> &SampledFunction {
        &self.sampled.all[id.0 as usize]
    }

    /// Every function that is named or called, or their groups after [`Self::group`].
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// One function.
    #[inline]
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.index()]
    }

    /// One call site.
    pub fn site(&self, id: SiteId) -> &Site {
        &self.sites[id.0 as usize]
    }

    /// Damage, and whatever else to warn of. Walking adds none.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Notes that a file which may belong to the trace could not be read. The trace is then not complete.
    pub fn leave_out(&mut self, path: PathBuf, reason: String) {
        self.warnings.push(Warning { path, offset: None, problem: Problem::LeftOut(reason) });
    }

    /// The time of the first event. It is 0, unless a [`Follower`] has made the trace.
    pub fn start(&self) -> u64 {
        self.files.iter().filter(|file| file.tally.events > 0).map(|file| file.start).min().unwrap_or(0)
    }

    /// The time of the last event. Gaps and the ends of open calls may lie later.
    pub fn duration(&self) -> u64 {
        self.duration
    }

    /// The totals of all files. Events that several hold count once.
    pub fn tally(&self) -> Tally {
        let mut total = Tally::default();
        self.files
            .chunk_by(|a, b| a.recording == b.recording)
            .for_each(|files| total.add(&Tally::of_recording(files)));
        Tally { events: total.events.saturating_sub(self.repeated_events), ..total }
    }

    /// Whether every file is complete, and none was left out.
    pub fn is_complete(&self) -> bool {
        self.is_intact() && self.files.iter().all(FileInfo::is_complete)
    }

    /// Whether every file could be read, from its header to its end record.
    pub fn is_intact(&self) -> bool {
        self.files.iter().all(FileInfo::is_intact)
            && !self.warnings.iter().any(|warning| matches!(warning.problem, Problem::LeftOut(_)))
    }

    /// Whether no record is missing, so that what has no end in the trace had none.
    pub(crate) fn is_lossless(&self) -> bool {
        self.files.iter().all(|file| !file.damaged && file.losses.is_empty())
    }

    /// `window`, stretched as far as a walk must go to tell what lasted through it from what lost its end.
    pub(crate) fn reaching_ends(&self, window: Window) -> Window {
        if self.is_lossless() { window } else { Window { until: u64::MAX, ..window } }
    }

    /// The gaps of all files, summed by cause.
    pub fn losses(&self) -> Vec<Loss> {
        let mut losses = Vec::new();
        for files in self.files.chunk_by(|a, b| a.recording == b.recording) {
            let mut own = Vec::new();
            for file in files {
                let add = if file.repeats_losses { u64::max } else { u64::saturating_add };
                file.losses.iter().for_each(|loss| loss.merge_into(&mut own, add));
            }
            own.into_iter().for_each(|loss| loss.add_to(&mut losses));
        }
        losses.sort_by_key(|loss| loss.cause);
        losses
    }

    /// The parts that rotated streams must have had before, between and after those that were given.
    pub fn missing_parts(&self) -> Vec<MissingParts<'_>> {
        let mut missing = Vec::new();
        for files in self.files.chunk_by(|a, b| a.recording == b.recording) {
            let (mut first, mut unfinished) = (0, None);
            for file in files {
                let Some(process) = file.process.as_ref().filter(|it| it.origin == Origin::Stream) else {
                    continue;
                };
                if process.part > first {
                    missing.push(MissingParts { process, first, last: Some(process.part - 1) });
                }
                first = process.part.saturating_add(1);
                unfinished = file.end.filter(|end| end.ending == Ending::Rotation).map(|_| process);
            }
            missing.extend(unfinished.map(|process| MissingParts { process, first, last: None }));
        }
        missing
    }

    /// Whether Flightline wrote every file. Those of clang's runtime count no losses and hold no names.
    pub fn is_flightline(&self) -> bool {
        self.files.iter().all(|file| file.header.is_flightline())
    }

    /// A sum of [`crate::walk::Call::ticks`], to the nearest nanosecond.
    pub(crate) fn ns(&self, ticks: u64) -> u64 {
        exact_ns(ticks, self.frequency)
    }

    /// Names the functions that the files leave unnamed, by their XRay ids.
    pub(crate) fn name_functions(&mut self, mut symbol_of: impl FnMut(u32) -> Option<Symbol>) {
        for function in self.functions.iter_mut().filter(|function| !function.named) {
            if let Some(Symbol { name, file, line }) = symbol_of(function.xray_id) {
                *function = Function { name, named: true, file, line, ..*function };
            }
        }
    }

    /// The functions that `pattern` picks, as [`match_names`] does.
    pub fn find_functions(&self, pattern: &str) -> Result<Vec<FunctionId>, NameError> {
        let names: Vec<&str> = self.functions.iter().map(|function| function.name.as_str()).collect();
        Ok(match_names(&names, pattern)?.into_iter().map(|index| FunctionId(index as u32)).collect())
    }
}
