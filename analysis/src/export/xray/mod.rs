//! One Flightline trace, with its name map, from any traces: in order, paired, and whole.

mod blocks;
mod threads;

use std::hash::BuildHasher;
use std::io::Write;

use flightline_format::block::{ANCHOR_TICKS, PROCESS_TID};
use flightline_format::event::{ClockSource, Ending, Origin};
use flightline_format::{CallKind, Event, Header, Text, map};
use rustc_hash::{FxBuildHasher, FxHashMap};

use self::blocks::{Blocks, MAX_BLOCK_SIZE};
use self::threads::Rewriter;
use super::{Export, ExportResult, Notice};
use crate::trace::clock::{NS_PER_SECOND, rescale};
use crate::trace::{Loss, Process, Selection, Trace, Window};

pub(super) fn write(
    export: Export<'_>,
    origin: Origin,
    out: &mut dyn Write,
    map_out: &mut dyn Write,
) -> ExportResult {
    let trace = export.trace;
    let (ids, ticks) = (function_ids(trace), FileClock { frequency: trace.frequency });
    let holds = |flag: fn(&Header) -> bool| trace.files().iter().all(|file| flag(&file.header));
    let (constant, nonstop) = (holds(|it| it.constant_tsc), holds(|it| it.nonstop_tsc));
    let header = Header::flightline(ticks.frequency, constant, nonstop, MAX_BLOCK_SIZE);
    let mut processes = trace.files().iter().filter_map(|file| Some(file.process.as_ref()?.pid));
    let pid = processes.next().or(trace.threads().first().map(|thread| thread.pid)).unwrap_or(0);

    let mut blocks = Blocks::new(header, out);
    blocks.switch(pid, PROCESS_TID, true);
    write_process(export, origin, &mut blocks);
    write_names(trace, &ids, &mut blocks);
    write_history(trace, &ids, ticks, &mut blocks);

    let mut rewriter = Rewriter::new(blocks, &ids, ticks);
    let orphans = Notice::of_orphan_exits(export.walk(&mut rewriter)?.orphan_exits);
    let Rewriter { mut blocks, has_calls, mut losses, reserved_events, .. } = rewriter;

    blocks.switch(pid, PROCESS_TID, false);
    let mut names: FxHashMap<u32, &str> =
        ids.iter().copied().zip(trace.functions().iter().map(|it| &*it.name)).collect();
    if !has_calls {
        let id = names.keys().max().map_or(1, |largest| largest + 1);
        names.insert(id, map::NO_CALLS);
        blocks.event(
            ANCHOR_TICKS,
            Event::Function { id, line: 0, name: Text::new(map::NO_CALLS), file: Text::default() },
        );
        blocks.call(CallKind::Enter, id, ANCHOR_TICKS);
    }
    let mut dropped_calls = losses.values().fold(0, |sum: u64, loss| sum.saturating_add(loss.0));
    if *export.selection == Selection::all(trace) {
        // What no thread's gaps account for was lost by threads that the files do not hold.
        for loss in trace.files().iter().flat_map(|file| &file.losses) {
            let written = losses.entry(loss.cause).or_default();
            let (calls, events) =
                (loss.calls.saturating_sub(written.0), loss.events.saturating_sub(written.1));
            *written = (written.0.saturating_sub(loss.calls), written.1.saturating_sub(loss.events));
            if calls > 0 || events > 0 {
                let (cause, from, to) = (loss.cause, ANCHOR_TICKS, ANCHOR_TICKS);
                blocks.event(ANCHOR_TICKS, Event::Gap { cause, calls, events, from, to });
                dropped_calls = dropped_calls.saturating_add(calls);
            }
        }
    }
    // What is missing may belong to any selection.
    for Loss { cause, .. } in trace.losses().into_iter().filter(|loss| loss.unknown_amount) {
        let (from, to) = (ANCHOR_TICKS, ANCHOR_TICKS);
        blocks.event(ANCHOR_TICKS, Event::Gap { cause, calls: 0, events: 0, from, to });
    }
    if let [recording] = &trace.recordings[..] {
        // Without any, a reader would take the file to have all threads throughout.
        for &Window { since, until } in [Window::default()].iter().chain(&recording.has_all_threads) {
            let (from, to) = (ticks.at(since), ticks.at(until));
            blocks.event(ANCHOR_TICKS, Event::Covered { from, to, has_ended: false, ends_others_work: true });
        }
    }
    let (ending, signal) = ending(trace, origin);
    let at = ticks.at(trace.duration().min(export.selection.window.until));
    blocks.event(ANCHOR_TICKS, Event::End { ending, signal, at, events: blocks.events, dropped_calls });
    blocks.finish()?;

    let mut bytes = Vec::new();
    map::encode(
        names.keys().copied().max().unwrap_or(0),
        |id| names.get(&id).unwrap_or(&map::UNUSED),
        &mut bytes,
    );
    map_out.write_all(&bytes)?;
    map_out.flush()?;
    let reserved = (reserved_events > 0).then_some(Notice::ReservedEvents { events: reserved_events });
    Ok(orphans.into_iter().chain(reserved).collect())
}

/// Places the trace's times on the new file's clock, whose first tick is the trace's start.
#[derive(Clone, Copy)]
struct FileClock {
    frequency: u64,
}

impl FileClock {
    #[inline]
    fn length(self, ns: u64) -> u64 {
        rescale(ns, NS_PER_SECOND, self.frequency)
    }

    #[inline]
    fn at(self, time: u64) -> u64 {
        self.length(time).saturating_add(ANCHOR_TICKS)
    }
}

/// The id of each function in the new file. It keeps its own where it can, so that `-m BINARY` still applies.
fn function_ids(trace: &Trace) -> Vec<u32> {
    let mut first_with_id = FxHashMap::default();
    for (index, function) in trace.functions().iter().enumerate() {
        // Those of clang's shared objects start at 2^24, which would make the map huge.
        if (1..=map::MAX_ID).contains(&function.xray_id) {
            first_with_id.entry(function.xray_id).or_insert(index);
        }
    }
    let mut largest = first_with_id.keys().copied().max().unwrap_or(0);
    let ids = trace.functions().iter().enumerate().map(|(index, function)| {
        let keeps_id = first_with_id.get(&function.xray_id) == Some(&index);
        largest += u32::from(!keeps_id);
        if keeps_id { function.xray_id } else { largest }
    });
    ids.collect()
}

fn write_process(Export { trace, selection, .. }: Export<'_>, origin: Origin, blocks: &mut Blocks<'_>) {
    let processes: Vec<_> = trace.files().iter().filter_map(|file| file.process.as_ref()).collect();
    let shared = |text: fn(&Process) -> &str| {
        let first = processes.first().map_or("", |process| text(process));
        Text::new(if processes.iter().all(|process| text(process) == first) { first } else { "" })
    };
    // The ticks have a new origin, so this is a new recording, and the same one only from the same source.
    let sources: Vec<_> = trace
        .files()
        .iter()
        .map(|file| (file.size, file.process.as_ref().map(|it| (it.recording, it.part))))
        .collect();
    let recording =
        FxBuildHasher.hash_one((sources, &selection.threads, selection.window.since, selection.window.until));
    let process = Event::Process {
        origin,
        clock: processes.first().map_or(ClockSource::Other, |process| process.clock),
        recording,
        part: 0,
        program: shared(|process| &process.program),
        build_id: shared(|process| &process.build_id),
        boot_id: shared(|process| &process.boot_id),
        host: Some(shared(|process| &process.host)),
    };
    blocks.event(ANCHOR_TICKS, process);
    let (monotonic_ns, wall_ns) = (trace.monotonic_start.unwrap_or(0), trace.wall_clock_start.unwrap_or(0));
    blocks.event(ANCHOR_TICKS, Event::Clock { ticks: ANCHOR_TICKS, monotonic_ns, wall_ns });
}

fn write_names(trace: &Trace, ids: &[u32], blocks: &mut Blocks<'_>) {
    for (function, &id) in trace.functions().iter().zip(ids) {
        if function.named || id != function.xray_id {
            let (name, file) =
                (Text::new(&function.name), Text::new(function.file.as_deref().unwrap_or_default()));
            blocks.event(ANCHOR_TICKS, Event::Function { id, line: function.line.unwrap_or(0), name, file });
        }
    }
    for (id, site) in (1..).zip(&trace.sites) {
        blocks.event(ANCHOR_TICKS, Event::Site { id, line: site.line, file: Text::new(&site.file) });
    }
    for (id, sampled) in (1..).zip(&trace.sampled.all) {
        let name = Text::new(if sampled.named { &sampled.name } else { "" });
        blocks.event(ANCHOR_TICKS, Event::Symbol { id, name, module: Text::new(&sampled.module) });
    }
}

/// What left calls out, and what set off a snapshot.
fn write_history(trace: &Trace, ids: &[u32], ticks: FileClock, blocks: &mut Blocks<'_>) {
    for file in trace.files() {
        let settings = (file.settings.iter()).map(|it| Event::Setting {
            at: ticks.at(it.at),
            name: Text::new(&it.name),
            value: Text::new(&it.value),
        });
        let mutings = file.mutings.iter().map(|it| Event::Muted {
            function: ids[it.function.index()],
            muted: it.muted,
            at: ticks.at(it.at),
        });
        let triggers = file.triggers.iter().map(|it| Event::Trigger {
            at: ticks.at(it.at),
            duration: ticks.length(it.duration),
            os_tid: it.tid,
            rule: Text::new(&it.rule),
            name: Text::new(&it.name),
        });
        settings.chain(mutings).chain(triggers).for_each(|event| blocks.event(ANCHOR_TICKS, event));
    }
}

/// Why the source ended, and by which signal. A source that was not whole stays known as such.
fn ending(trace: &Trace, origin: Origin) -> (Ending, u8) {
    match trace.files().last().and_then(|file| file.end) {
        _ if origin == Origin::Recovered || !trace.is_intact() => (Ending::Recovery, 0),
        Some(end) => (end.ending, end.signal),
        None => (Ending::Exit, 0),
    }
}
