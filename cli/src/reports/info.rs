//! `flightline info`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use flightline_analysis::model::overhead::{self, Overhead};
use flightline_analysis::model::samples::missing_text;
use flightline_analysis::text::{gap_cause, printable};
use flightline_analysis::{End, FileInfo, Loss, MissingParts, Selection, Tally, Thread, Trace, report};
use flightline_format::Mode;
use flightline_format::event::Ending;
use serde::Serialize;
use serde_json::{Value, json};

use super::{ReportArgs, advice};
use crate::output::{self, Format};
use crate::table::{Column, Screen, Table, spaces};
use crate::terminal::with_progress;
use crate::units;

pub(crate) const EXAMPLES: &str = "\
Examples:
  flightline info app.xray
  flightline info app.*.xray --format json";

const CSV_COLUMNS: &str =
    "pid,tid,name,events,dropped_calls,dropped_events,stalls,stalled_ns,start_ns,end_ns,not_covered_ns";

/// The table lists only the busiest threads beyond this.
const SHOWN_THREADS: usize = 100;
/// Of each file, the table lists the functions that were muted first.
const SHOWN_MUTED: usize = 5;
const LABEL_WIDTH: usize = 8;

pub(crate) fn run(args: ReportArgs) -> Result<()> {
    let trace = args.input.open()?;
    let selection = args.options.selection.resolve(&trace)?;
    let tallies = with_progress("counting", |bar| report::tallies(&trace, &selection, bar))?;
    let mut total = Tally::default();
    tallies.iter().for_each(|tally| total.add(tally));
    // Threads that a file does not hold can have losses too.
    let total = if selection == Selection::all(&trace) { trace.tally() } else { total };
    let threads = selection.threads.iter().zip(tallies);
    let threads: Vec<_> =
        threads.map(|(&id, tally)| ThreadLine::new(&trace, trace.thread(id), tally)).collect();
    let overhead = overhead::estimate(&trace)?;
    output::to_stdout(|out| match args.options.format {
        Format::Csv => output::csv(out, CSV_COLUMNS, &threads),
        Format::Json => {
            let files = trace.files().iter().map(|file| file_json(&trace, file)).collect();
            let warnings = trace.warnings().iter().map(ToString::to_string).collect();
            let (complete, duration_ns) = (trace.is_complete(), trace.duration());
            output::json(
                out,
                &Report { tally: total, complete, duration_ns, threads, files, warnings, overhead },
            )
        }
        Format::Table => {
            let screen = Screen::stdout();
            trace.files().iter().try_for_each(|file| write_file(out, screen, &trace, file))?;
            write_overview(out, screen, &trace, &total, overhead)?;
            write_threads(out, screen, threads)
        }
    })?;
    advice::warn_of_overhead(&trace, overhead);
    Ok(())
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    tally: Tally,
    complete: bool,
    duration_ns: u64,
    threads: Vec<ThreadLine<'a>>,
    files: Vec<Value>,
    warnings: Vec<String>,
    overhead: Option<Overhead>,
}

#[derive(Serialize)]
struct ThreadLine<'a> {
    pid: u32,
    tid: u32,
    name: &'a str,
    #[serde(flatten)]
    tally: Tally,
    start_ns: u64,
    end_ns: u64,
    not_covered_ns: u64,
}

impl<'a> ThreadLine<'a> {
    fn new(trace: &Trace, thread: &'a Thread, tally: Tally) -> Self {
        let Thread { pid, tid, ref name, start: start_ns, end: end_ns, .. } = *thread;
        Self { pid, tid, name, tally, start_ns, end_ns, not_covered_ns: trace.time_not_covered(thread) }
    }
}

fn file_json(trace: &Trace, file: &FileInfo) -> Value {
    let process = file.process.as_ref();
    let losses =
        file.losses.iter().map(|l| json!({"cause": l.cause.name(), "calls": l.calls, "events": l.events}));
    let settings = file.settings.iter().map(|s| json!({"name": s.name, "value": s.value, "time_ns": s.at}));
    let triggers = file.triggers.iter().map(
        |t| json!({"rule": t.rule, "name": t.name, "tid": t.tid, "time_ns": t.at, "duration_ns": t.duration}),
    );
    let mutings = file.mutings.iter().map(|muting| {
        json!({"name": trace.function(muting.function).name, "muted": muting.muted, "time_ns": muting.at})
    });
    let unsampled = file
        .sampling
        .missing
        .iter()
        .map(|(cause, samples)| json!({"cause": cause.name(), "samples": samples}));
    json!({
        "path": file.path.to_string_lossy(),
        "bytes": file.size,
        "mode": if file.header.mode == Mode::Fdr { "fdr" } else { "basic" },
        "version": file.header.version,
        "frequency": file.header.frequency,
        "complete": file.is_complete(),
        "program": process.map(|process| &process.program),
        "host": process.map(|process| &process.host).filter(|host| !host.is_empty()),
        "build_id": process.map(|process| &process.build_id).filter(|id| !id.is_empty()),
        "origin": process.map(|process| process.origin.name()),
        "clock": process.map(|process| process.clock.name()),
        "part": process.map(|process| process.part),
        "ending": file.end.map(|end| end.ending.name()),
        "signal": file.end.map(|end| end.signal).filter(|&signal| signal != 0),
        "losses": losses.collect::<Value>(),
        "settings": settings.collect::<Value>(),
        "triggers": triggers.collect::<Value>(),
        "samples": file.sampling.samples,
        "lost_samples": file.sampling.lost(),
        "unsampled": unsampled.collect::<Value>(),
        "mutings": mutings.collect::<Value>(),
    })
}

pub(crate) fn fact(out: &mut dyn Write, screen: Screen, label: &str, text: &str) -> io::Result<()> {
    writeln!(out, "{}  {}", screen.bold().apply_to(format_args!("{label:<LABEL_WIDTH$}")), printable(text))
}

fn write_file(out: &mut dyn Write, screen: Screen, trace: &Trace, file: &FileInfo) -> io::Result<()> {
    let mut fact = |label: &str, text: String| fact(out, screen, label, &text);
    let header = file.header;
    let mode = if header.mode == Mode::Fdr { "FDR" } else { "basic mode" };
    fact("file", format!("{} ({})", file.path.display(), units::size(file.size)))?;
    let rate = units::count(header.frequency);
    fact("format", format!("XRay {mode} version {}, {rate} ticks a second", header.version))?;
    if let Some(process) = &file.process {
        let (program, pid, origin, clock) =
            (&process.program, process.pid, process.origin.name(), process.clock.name());
        let part = if process.part > 0 { format!(", part {}", process.part) } else { String::new() };
        fact("program", format!("{program}, pid {pid} ({origin}{part}, {clock} clock)"))?;
        if !process.host.is_empty() {
            fact("host", process.host.clone())?;
        }
        if !process.build_id.is_empty() {
            fact("build id", process.build_id.clone())?;
        }
    }
    for setting in file.chosen_settings() {
        let since =
            if setting.at > 0 { format!(", from {}", units::duration(setting.at)) } else { String::new() };
        fact("setting", format!("{}={}{since}", setting.name, setting.value))?;
    }
    let mut muted = BTreeMap::new();
    for muting in file.mutings.iter().filter(|muting| muting.muted) {
        muted.entry(muting.function).or_insert(muting.at);
    }
    let mut muted =
        Vec::from_iter(muted.into_iter().map(|(function, at)| (at, &*trace.function(function).name)));
    muted.sort_unstable();
    let (shown, rest) = muted.split_at(SHOWN_MUTED.min(muted.len()));
    let line = |&(at, name): &(u64, &str)| {
        [spaces(LABEL_WIDTH + 2).to_owned(), name.to_owned(), format!(", first at {}", units::duration(at))]
    };
    for line in screen.fit_names(&Vec::from_iter(shown.iter().map(line))) {
        fact("muted", line.trim_start().to_owned())?;
    }
    if !rest.is_empty() {
        let more = units::counted(rest.len() as u64, "more function");
        fact("muted", format!("{more}, which --format json lists"))?;
    }
    if file.sampling.samples > 0 {
        fact("samples", units::count(file.sampling.samples))?;
    }
    file.sampling
        .missing
        .iter()
        .try_for_each(|(&cause, &samples)| fact("samples", missing_text(cause, samples)))?;
    trigger_texts(file).try_for_each(|text| fact("trigger", text))?;
    if header.is_flightline() {
        fact("ending", file.end.map_or_else(|| "unknown: there is no end record".to_owned(), ending_text))?;
    }
    writeln!(out)
}

fn trigger_texts(file: &FileInfo) -> impl Iterator<Item = String> {
    file.triggers.iter().map(|trigger| {
        let (took, at) = (units::duration(trigger.duration), units::moment(trigger.at));
        let (rule, name, tid) = (&trigger.rule, &trigger.name, trigger.tid);
        format!("{rule}: {name} took {took} on thread {tid}, until {at}")
    })
}

/// Writes, of the first few files that have one, the trigger that fired or the signal that was fatal.
pub(crate) fn write_incidents(out: &mut dyn Write, screen: Screen, trace: &Trace) -> io::Result<()> {
    const SHOWN: usize = 10;
    let incidents = trace.files().iter().flat_map(|file| {
        let is_death = |end: &End| [Ending::FatalSignal, Ending::Recovery].contains(&end.ending);
        let death = file.end.filter(is_death).map(|end| ("ending", ending_text(end)));
        trigger_texts(file).map(|text| ("trigger", text)).chain(death).map(move |incident| (file, incident))
    });
    incidents.take(SHOWN).try_for_each(|(file, (label, text))| {
        fact(out, screen, label, &format!("{text} ({})", file.path.file_name().unwrap_or_default().display()))
    })
}

fn ending_text(end: End) -> String {
    let signal = match flightline_format::signal::name(end.signal) {
        Some(name) => format!("SIG{name}"),
        None => format!("signal {}", end.signal),
    };
    match end.ending {
        Ending::Exit => "the process exited".to_owned(),
        Ending::Stop => "it was stopped, by stop() or `flightline control`".to_owned(),
        Ending::FatalSignal => format!("the process was ended by {signal}"),
        Ending::Rotation => "the trace goes on in the next part".to_owned(),
        Ending::Request => "a snapshot was asked for, by snapshot() or `flightline control`".to_owned(),
        Ending::SnapshotSignal => format!("{signal} asked for a snapshot"),
        Ending::Trigger => "a trigger fired".to_owned(),
        Ending::Recovery => "recovered after the process was killed or the file cut".to_owned(),
        Ending::Other => "of a kind that this version does not know".to_owned(),
    }
}

/// Writes the size of the trace, whether it is whole, what was lost, and what tracing cost.
pub(crate) fn write_overview(
    out: &mut dyn Write,
    screen: Screen,
    trace: &Trace,
    total: &Tally,
    overhead: Option<Overhead>,
) -> io::Result<()> {
    let mut fact = |label: &str, text: &str| fact(out, screen, label, text);
    let functions = units::counted(trace.functions().iter().filter(|f| f.called).count() as u64, "function");
    let (threads, duration) =
        (units::counted(trace.threads().len() as u64, "thread"), units::duration(trace.duration()));
    fact("trace", &format!("{duration}, {threads}, {functions}"))?;
    fact("events", &units::count(total.events))?;
    let missing_parts = trace.missing_parts();
    let complete = match (trace.is_complete(), missing_parts.is_empty()) {
        (true, true) if trace.losses().is_empty() => "yes",
        (true, true) => "yes, but for what was dropped",
        (true, false) => "each file is, but the stream is not",
        (false, _) => "no: see the warnings",
    };
    fact("complete", complete)?;
    for &MissingParts { process, first, last } in &missing_parts {
        let parts = match last {
            Some(last) if last == first => format!("part {first}"),
            Some(last) => format!("parts {first} to {last}"),
            None => format!("the parts from {first} on"),
        };
        fact("missing", &format!("{parts} of the stream of {}, pid {}", process.program, process.pid))?;
    }
    let not_covered = || trace.threads().iter().map(|thread| trace.time_not_covered(thread));
    if let Some(most @ 1..) = not_covered().max() {
        let threads = units::counted(not_covered().filter(|&time| time > 0).count() as u64, "thread");
        fact(
            "covered",
            &format!("not throughout: of {threads}, up to {} is not in the trace", units::duration(most)),
        )?;
    }
    let why_unknown = if !trace.is_intact() {
        Some("not all of the trace could be read")
    } else if trace.files().iter().any(FileInfo::is_mended) {
        Some("the trace was recovered, and may lack its last records")
    } else {
        (!missing_parts.is_empty()).then_some("parts are missing")
    };
    let losses = trace.losses();
    if losses.is_empty() && why_unknown.is_none() && trace.is_flightline() {
        fact("dropped", "nothing")?;
    }
    let is_exact = why_unknown.is_none() && trace.is_complete();
    for &loss in &losses {
        let why = gap_cause(loss.cause);
        fact("dropped", &format!("{}: {why}", loss_text(loss, is_exact)))?;
    }
    if let Some(why) = why_unknown {
        let how_much = if losses.is_empty() { "not known" } else { "not known whether that is all" };
        fact("dropped", &format!("{how_much}: {why}"))?;
    }
    if total.stalls > 0 {
        let (stalls, time) = (units::counted(total.stalls, "wait"), units::duration(total.stalled));
        fact("stalls", &format!("{stalls} for room in a ring, {time} in all"))?;
    }
    overhead.map_or(Ok(()), |overhead| fact("overhead", &advice::overhead_text(trace, overhead)))
}

/// How much was lost. A count of 0 is shown only if the counts are exact.
fn loss_text(Loss { calls, events, unknown_amount, .. }: Loss, is_exact: bool) -> String {
    // `convert` writes a gap without counts where damage took records.
    let is_unknown = unknown_amount || (calls, events) == (0, 0);
    let counts = [(calls, "call"), (events, "other event")].into_iter();
    let shown = counts.filter(|&(count, _)| count > 0 || is_exact && !is_unknown);
    let texts = shown.map(|(count, noun)| units::counted(count, noun));
    texts.chain(is_unknown.then(|| "an unknown amount".to_owned())).collect::<Vec<_>>().join(" and ")
}

fn write_threads(out: &mut dyn Write, screen: Screen, mut threads: Vec<ThreadLine<'_>>) -> io::Result<()> {
    let hidden = threads.len().saturating_sub(SHOWN_THREADS);
    if hidden > 0 {
        threads.sort_by_key(|thread| std::cmp::Reverse(thread.tally.events));
    }
    let number = Column::number;
    let mut table = Table::new([
        number("pid").optional(1),
        number("tid"),
        number("events"),
        number("dropped"),
        number("stalled").optional(2),
        number("from").optional(3),
        number("to").optional(3),
        Column::text("thread"),
    ]);
    for thread in threads.iter().take(SHOWN_THREADS) {
        let Tally { events, dropped_calls, stalls, stalled, .. } = thread.tally;
        table.row([
            &thread.pid.to_string(),
            &thread.tid.to_string(),
            &units::count(events),
            &if dropped_calls > 0 { units::count(dropped_calls) } else { String::new() },
            &if stalls > 0 { units::duration(stalled) } else { String::new() },
            &units::duration(thread.start_ns),
            &units::duration(thread.end_ns),
            thread.name,
        ]);
    }
    if !threads.is_empty() {
        writeln!(out)?;
    }
    table.write(out, screen)?;
    if hidden > 0 {
        writeln!(out, "and {}, which --format csv lists", units::counted(hidden as u64, "quieter thread"))?;
    }
    Ok(())
}
