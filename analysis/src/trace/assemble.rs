//! Makes one trace of scanned files: groups parts into recordings, and joins their names and threads.

use std::collections::BTreeMap;
use std::mem::take;

use flightline_format::Mode;
use flightline_format::block::PROCESS_TID;
use flightline_format::event::{ALLOCATIONS_SETTING, Ending, OFF_CPU_SETTING, Origin, WAKES_SETTING};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::axis::{RecordingTimes, align};
use super::clock::Clock;
use super::contents::{Contents, IdSet, ThreadContents};
use super::coverage::{Inferred, united};
use super::error::Error;
use super::excerpt::Excerpt;
use super::history::History;
use super::info::ClockSample;
use super::layout::IdMap;
use super::source::Source;
use super::{
    End, FileInfo, Function, FunctionId, Muting, Part, Problem, Recording, Setting, Site, SiteId, Symbol,
    SymbolId, Tally, Thread, ThreadId, Trace, Trigger, Warning,
};

/// A file after the first pass.
pub(super) struct Scanned {
    pub(super) source: Source,
    pub(super) contents: Contents,
    /// The ticks of its first and last event.
    pub(super) span: Option<(u64, u64)>,
    /// It is what is left of a stream, and has all that any thread recorded after this tick.
    pub(super) cut_at: Option<u64>,
}

impl Scanned {
    pub(super) fn new(mut source: Source, mut contents: Contents) -> Self {
        let header = source.header;
        if header.mode == Mode::Fdr && !header.is_flightline() {
            // clang writes its buffers in the order of their addresses, which is not that of time once it wraps.
            for thread in &mut contents.threads {
                thread.blocks.sort_by_key(|block| (block.wall_time, block.span.map(|(first, _)| first)));
            }
        }
        let span = contents
            .threads
            .iter()
            .filter_map(ThreadContents::span)
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        if let Some(problem) = source.problem.take() {
            contents.damage(source.size, problem);
        }
        let found = contents.threads.iter().map(|thread| thread.tally.events).sum();
        match contents.end {
            _ if contents.damaged_places > 0 => {}
            None if header.is_flightline() => contents.problems.push((Some(source.size), Problem::NoEnd)),
            Some(End { events: claimed, .. }) if claimed != found => {
                contents.damage(source.size, Problem::WrongTotal { claimed, found });
            }
            _ => {}
        }
        if contents.losses.iter().any(|loss| loss.unknown_amount) {
            contents.problems.push((None, Problem::UnknownLoss));
        }
        if header.frequency == 0 {
            contents.problems.push((None, Problem::NoFrequency));
        }
        Self { source, contents, span, cut_at: None }
    }

    fn recording(&self) -> Option<(u32, u64, String)> {
        self.contents
            .process
            .as_ref()
            .map(|process| (process.pid, process.recording, process.boot_id.clone()))
    }

    fn part(&self) -> Option<u32> {
        self.contents.process.as_ref().map(|process| process.part)
    }
}

pub(super) fn assemble(files: Vec<Scanned>, origin: Option<ClockSample>) -> Result<Trace, Error> {
    let mut recordings: Vec<Vec<Scanned>> = Vec::new();
    let mut indexes = FxHashMap::default();
    for file in files {
        let next = recordings.len();
        match file.recording().map_or(next, |recording| *indexes.entry(recording).or_insert(next)) {
            index if index == next => recordings.push(vec![file]),
            index => recordings[index].push(file),
        }
    }
    recordings.iter_mut().for_each(|recording| recording.sort_by_key(Scanned::part));
    let timings: Vec<_> = recordings.iter().map(|recording| RecordingTimes::of(recording)).collect();
    let functions = (recordings.len() > 1).then(FxHashMap::default);
    let mut assembler = Assembler { functions, ..Assembler::default() };
    let clocks = align(&mut assembler.trace, &timings, origin);
    for (mut recording, (clock, aligned)) in recordings.into_iter().zip(clocks) {
        if !aligned {
            recording[0].contents.problems.push((None, Problem::Unaligned));
        }
        assembler.add_recording(recording, clock)?;
    }
    let mut trace = assembler.trace;
    trace.duration = trace.files.iter().map(|file| file.last).max().unwrap_or(0);
    trace.threads.sort_by_key(|thread| (thread.recording, thread.pid, thread.start));
    for (index, thread) in trace.threads.iter_mut().enumerate() {
        thread.id = ThreadId(index as u32);
    }
    super::unrecorded::flag_partial(&mut trace);
    trace.sampled.match_with(&trace.functions);
    trace.warnings.extend(super::copies::find(&trace));
    if trace.tally().events == 0 {
        let empty =
            |file: &FileInfo| Warning { path: file.path.clone(), offset: None, problem: Problem::NoEvents };
        trace.warnings.extend(trace.files.iter().map(empty));
    }
    Ok(trace)
}

/// What makes functions of two recordings the same.
#[derive(PartialEq, Eq, Hash)]
enum FunctionKey {
    /// The symbol, and how many functions of its recording have the same and rank before it.
    Named(Symbol, u32),
    Unnamed(u32),
}

/// By id, the ranks of [`FunctionKey::Named`] that are not 0.
fn ranks_of(symbols: &BTreeMap<u32, Symbol>, called: &IdSet) -> FxHashMap<u32, u32> {
    let mut namesakes = FxHashMap::with_capacity_and_hasher(symbols.len(), FxBuildHasher);
    // Two threads that race to name a function leave an id that is never called, and that may be the lower one.
    let (used, unused): (Vec<_>, Vec<_>) = symbols.iter().partition(|&(&id, _)| called.contains(id));
    let rank = |(&id, symbol)| (id, *namesakes.entry(symbol).and_modify(|count| *count += 1).or_insert(0));
    used.into_iter().chain(unused).map(rank).filter(|&(_, rank)| rank != 0).collect()
}

#[derive(Default)]
struct Assembler {
    trace: Trace,
    /// `None` if there is only one recording, whose functions need no matching.
    functions: Option<FxHashMap<FunctionKey, FunctionId>>,
    sites: FxHashMap<Site, SiteId>,
}

impl Assembler {
    fn add_recording(&mut self, mut files: Vec<Scanned>, clock: Clock) -> Result<(), Error> {
        let wall_clock_start = RecordingTimes::of(&files).wall_clock_start();
        let (functions, sites) = (self.add_functions(&mut files), self.add_sites(&mut files));
        let mut recording = Recording {
            clock,
            functions,
            ungrouped: None,
            sites,
            symbols: self.add_symbols(&mut files),
            wall_clock_start,
            end: 0,
            has_all_threads: Vec::new(),
            has_off_cpu: false,
            has_allocations: false,
            has_wakes: false,
        };
        let mut threads = BTreeMap::new();
        let (mut chain, mut next_part, mut covered_from) = (0, None, None);
        // What holds for all threads up to the end of each chain of parts.
        let mut chain_ends = FxHashMap::default();
        for file in files {
            if next_part.is_none() || next_part != file.part() {
                (chain, covered_from) =
                    (chain + 1, if file.part() == Some(0) { Some(0) } else { file.cut_at });
            }
            let goes_on = file.contents.end.is_some_and(|end| end.ending == Ending::Rotation);
            let is_part = goes_on || next_part.is_some() && next_part == file.part();
            next_part = file.part().filter(|_| goes_on && file.contents.damaged_places == 0);
            next_part = next_part.and_then(|part| part.checked_add(1));
            let inferred = Inferred::of(&file, covered_from);
            let (until, is_last) = chain_ends.entry(chain).or_insert((0, false));
            (*until, *is_last) = (inferred.until.max(*until), inferred.is_last);
            self.add_file(file, &inferred, is_part.then_some(chain), &mut recording, &mut threads);
        }
        for (index, mut excerpts) in threads.into_values() {
            // A thread that was silent through the later parts is not in them.
            for at in 0..excerpts.len() {
                let ends_chain =
                    |&chain: &u32| excerpts.get(at + 1).is_none_or(|next| next.chain != Some(chain));
                if let Some(&(until, is_last)) =
                    excerpts[at].chain.filter(ends_chain).and_then(|it| chain_ends.get(&it))
                {
                    let span = &mut excerpts[at].span;
                    (span.to, span.has_ended) = (span.to.max(until), is_last);
                }
            }
            let (history, thread) =
                (History::of(excerpts, &self.trace.parts)?, &mut self.trace.threads[index]);
            thread.blocks = history.blocks().collect();
            thread.bytes = thread.blocks.iter().map(|block| block.end - block.start).sum();
            thread.tally.events = thread.tally.events.saturating_sub(history.repeated);
            self.trace.repeated_events += history.repeated;
            recording.end = history.spans.last().map_or(0, |span| clock.time(span.to)).max(recording.end);
            thread.spans = history.spans;
        }
        recording.has_all_threads = united(take(&mut recording.has_all_threads), recording.end);
        self.trace.recordings.push(recording);
        Ok(())
    }

    fn add_functions(&mut self, files: &mut [Scanned]) -> IdMap {
        let mut symbols: BTreeMap<u32, Symbol> =
            files.iter_mut().flat_map(|file| take(&mut file.contents.symbols)).collect();
        let mut called = IdSet::default();
        files.iter().flat_map(|file| file.contents.called.iter()).for_each(|id| _ = called.insert(id));
        let muted = files.iter().flat_map(|file| &file.contents.mutings).map(|muting| muting.function.0);
        let mut ids: Vec<u32> = called.iter().chain(symbols.keys().copied()).chain(muted).collect();
        ids.sort();
        ids.dedup();
        let ranks = if self.functions.is_some() { ranks_of(&symbols, &called) } else { FxHashMap::default() };
        let (mut map, functions) = (IdMap::default(), &mut self.trace.functions);
        for id in ids {
            let (symbol, new) = (symbols.remove(&id), FunctionId(functions.len() as u32));
            let function = self.functions.as_mut().map_or(new, |known| {
                let rank = ranks.get(&id).copied().unwrap_or(0);
                let key = symbol.clone().map_or(FunctionKey::Unnamed(id), |it| FunctionKey::Named(it, rank));
                *known.entry(key).or_insert(new)
            });
            if function == new {
                functions.push(Function::new(id, symbol));
            }
            functions[function.index()].called |= called.contains(id);
            map.insert(id, function);
        }
        map
    }

    fn add_sites(&mut self, files: &mut [Scanned]) -> FxHashMap<u32, SiteId> {
        let sites = files.iter_mut().flat_map(|file| take(&mut file.contents.sites));
        let add = |(id, site): (u32, Site)| {
            let site = self.sites.entry(site).or_insert_with_key(|site| {
                self.trace.sites.push(site.clone());
                SiteId(self.trace.sites.len() as u32 - 1)
            });
            (id, *site)
        };
        sites.map(add).collect()
    }

    fn add_symbols(&mut self, files: &mut [Scanned]) -> FxHashMap<u32, SymbolId> {
        let sampled = &mut self.trace.sampled;
        if files.iter().any(|file| file.contents.sampling.samples > 0) {
            sampled.add("", String::new());
        }
        let symbols: BTreeMap<_, _> =
            files.iter_mut().flat_map(|file| take(&mut file.contents.sampled)).collect();
        symbols.into_iter().map(|(id, (name, module))| (id, sampled.add(&name, module))).collect()
    }

    /// `threads` has the index and the excerpts of each thread of the recording, by its pid and both of its ids.
    fn add_file(
        &mut self,
        Scanned { source, mut contents, span, .. }: Scanned,
        inferred: &Inferred,
        chain: Option<u32>,
        recording: &mut Recording,
        threads: &mut BTreeMap<(u32, u32, u32), (usize, Vec<Excerpt>)>,
    ) {
        let (clock, trace) = (&recording.clock, &mut self.trace);
        let (file, number) = (trace.files.len() as u32, trace.recordings.len() as u32);
        let times =
            |span: Option<(u64, u64)>| span.map(|(first, last)| (clock.time(first), clock.time(last)));
        let (start, last) = times(span).unwrap_or_default();
        recording.end = recording.end.max(last);
        let mut total = Tally::default();
        let before =
            trace.files.last().filter(|file| file.recording == number).and_then(|it| it.process.as_ref());
        let repeats_losses = (contents.process.as_ref()).is_some_and(|it| {
            it.origin == Origin::Snapshot || before.is_some_and(|before| before.part == it.part)
        });
        recording.has_all_threads.extend(inferred.has_all_threads.iter().map(|span| span.window(clock)));
        for mut found in take(&mut contents.threads) {
            let tally = Tally { stalled: clock.length(found.tally.stalled), ..found.tally };
            total.add(&tally);
            if found.xray_tid == PROCESS_TID && source.header.is_flightline() || found.blocks.is_empty() {
                continue;
            }
            let (pid, xray_tid, tid) = (found.pid, found.xray_tid, found.os_tid.unwrap_or(found.xray_tid));
            let (index, excerpts) = threads.entry((pid, xray_tid, tid)).or_insert_with(|| {
                trace.threads.push(Thread {
                    recording: number,
                    pid,
                    tid,
                    xray_tid,
                    start,
                    end: start,
                    ..Thread::default()
                });
                (trace.threads.len() - 1, Vec::new())
            });
            let thread = &mut trace.threads[*index];
            if let Some((start, end)) = times(found.span()) {
                let is_first = thread.tally.events == 0;
                thread.start = if is_first { start } else { thread.start.min(start) };
                thread.end = if is_first { end } else { thread.end.max(end) };
            }
            thread.tally.add_file(&tally, repeats_losses);
            thread.ends_others_work |= found.ends_others_work;
            if !found.name.is_empty() {
                thread.name = take(&mut found.name);
            }
            excerpts.extend(Excerpt::all_of(found, file, chain, inferred));
        }

        let has = |wanted| contents.settings.iter().any(|it| (&*it.name, &*it.value) == wanted);
        recording.has_off_cpu |= total.off_cpu_events > 0 || has(OFF_CPU_SETTING);
        recording.has_allocations |= contents.has_allocations || has(ALLOCATIONS_SETTING);
        recording.has_wakes |= has(WAKES_SETTING);
        let mutings = contents.mutings.iter().filter_map(|muting| {
            let function = recording.functions.get(muting.function.0)?;
            trace.functions[function.index()].muted |= muting.muted;
            Some(Muting { function, muted: muting.muted, at: clock.time(muting.at) })
        });
        let setting = |setting: Setting| Setting { at: clock.time(setting.at), ..setting };
        let trigger = |t: Trigger| Trigger { at: clock.time(t.at), duration: clock.length(t.duration), ..t };
        trace.files.push(FileInfo {
            path: source.path.clone(),
            size: source.size,
            header: source.header,
            recording: number,
            process: contents.process,
            start,
            last,
            end: contents.end.map(|end| End { at: clock.time(end.at), ..end }),
            damaged: contents.damaged_places > 0,
            tally: total,
            repeats_losses,
            losses: contents.losses,
            settings: contents.settings.into_iter().map(setting).collect(),
            triggers: contents.triggers.into_iter().map(trigger).collect(),
            mutings: mutings.collect(),
            sampling: contents.sampling,
        });
        let warning = |(offset, problem)| Warning { path: source.path.clone(), offset, problem };
        trace.warnings.extend(contents.problems.into_iter().map(warning));
        trace.parts.push(Part { source, has_named_arguments: contents.has_named_arguments });
    }
}
