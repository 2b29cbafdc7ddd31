//! `flightline frames`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use flightline_analysis::report::frames::{self, Cause, Frames, SlowFrame, Source};
use flightline_analysis::report::{Bin, TimeSplit};
use flightline_analysis::text::printable;
use flightline_analysis::{Function, Progress, Selection, Trace};
use serde::Serialize;

use super::{ReportArgs, off_cpu_ns, split_text, write_detail};
use crate::input::thread_label;
use crate::output::{self, Format};
use crate::table::{Column, Screen, Table};
use crate::terminal::{note, warn, with_progress};
use crate::units;

const EXAMPLES: &str = "\
Examples:
  flightline frames app.xray
  flightline frames app.xray --name request --top 3 --since 10s

A frame is the life of a frame(\"name\") guard, or the time between two mark(\"name\") on one thread.";

const CSV_COLUMNS: &str = "index,pid,tid,start_ns,duration_ns,untraced_excess_ns,off_cpu_ns,running_ns,preempted_ns,\
    blocked_ns,unknown_ns,counters,causes";

const DEFAULT_NAME: &str = "frame";
const BINS: u32 = 12;
const SHOWN_CAUSES: usize = 5;

#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The name of the frame guards or marks [default: frame, or else the only name of guards]
    #[arg(long)]
    name: Option<String>,

    /// How many of the slowest frames to explain
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,

    #[command(flatten)]
    report: ReportArgs,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let (trace, selection) = args.report.open()?;
    let (name, frames) = with_progress("measuring", |bar| find(&trace, &selection, &args, bar))?;
    if args.name.is_none() && name != DEFAULT_NAME {
        note(format_args!("there are no frames called `{DEFAULT_NAME}`, so these are of `{name}`"));
    }
    if frames.broken > 0 {
        let broken = units::counted(frames.broken, "frame");
        warn(format_args!("left out: {broken} in which events were lost, perhaps marks among them"));
    }
    let report = Report::new(&trace, &name, &frames);
    output::to_stdout(|out| match args.report.options.format {
        Format::Table => write_tables(out, Screen::stdout(), &trace, &report, &frames),
        Format::Json => output::json(out, &report),
        Format::Csv => output::csv(out, CSV_COLUMNS, &report.slowest),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn find(
    trace: &Trace,
    selection: &Selection,
    args: &Args,
    progress: Progress<'_>,
) -> Result<(String, Frames)> {
    let name = args.name.as_deref().unwrap_or(DEFAULT_NAME);
    let found = frames::frames(trace, selection, name, args.top, progress)?;
    if found.durations.count() + found.broken > 0 {
        return Ok((name.to_owned(), found));
    }
    let names = frames::names(trace, &Selection::all(trace), progress)?;
    let guards: Vec<_> = names.iter().filter(|(source, ..)| *source == Source::Guards).collect();
    if names.iter().any(|(_, known, _)| known == name) {
        // The name is right, and the selection holds no whole frame.
        Ok((name.to_owned(), found))
    } else if let (None, [(_, only, _)]) = (&args.name, &guards[..]) {
        Ok((only.clone(), frames::frames(trace, selection, only, args.top, progress)?))
    } else if names.is_empty() {
        bail!(
            "the trace has no frames: call mark(\"{name}\") once a frame, or hold a frame(\"{name}\") guard"
        )
    } else {
        let known: Vec<_> =
            names.iter().take(8).map(|(_, name, count)| format!("`{name}` ({count})")).collect();
        bail!("the trace has no frames called `{name}`; --name can be {}", known.join(", "))
    }
}

#[derive(Serialize)]
struct Report<'a> {
    name: &'a str,
    source: &'static str,
    count: u64,
    broken: u64,
    min_ns: u64,
    p50_ns: u64,
    p90_ns: u64,
    p99_ns: u64,
    max_ns: u64,
    histogram: Vec<Bin>,
    usual_counters: &'a BTreeMap<&'static str, u64>,
    slowest: Vec<Line<'a>>,
}

#[derive(Serialize)]
struct Line<'a> {
    index: u64,
    pid: u32,
    tid: u32,
    start_ns: u64,
    duration_ns: u64,
    causes: Vec<CauseFields<'a>>,
    untraced_excess_ns: u64,
    off_cpu_ns: Option<u64>,
    #[serde(flatten)]
    split: Option<TimeSplit>,
    counters: &'a BTreeMap<&'static str, u64>,
}

#[derive(Serialize)]
struct CauseFields<'a> {
    name: &'a str,
    excess_ns: u64,
    self_ns: u64,
    awaiting_ns: u64,
    partial: bool,
}

impl<'a> Report<'a> {
    fn new(trace: &'a Trace, name: &'a str, frames: &'a Frames) -> Self {
        let line = |SlowFrame { index, frame, explanation }: &'a SlowFrame| {
            let causes = explanation.causes.iter().map(|cause| {
                let Cause { function, self_ns, awaiting_ns, excess_ns } = *cause;
                let Function { name, muted, .. } = trace.function(function);
                CauseFields { name, excess_ns, self_ns, awaiting_ns, partial: *muted }
            });
            Line {
                index: *index,
                pid: trace.thread(frame.thread).pid,
                tid: trace.thread(frame.thread).tid,
                start_ns: frame.start,
                duration_ns: frame.duration,
                causes: causes.collect(),
                untraced_excess_ns: explanation.untraced_excess_ns,
                off_cpu_ns: off_cpu_ns(explanation.split),
                split: explanation.split,
                counters: &explanation.counters,
            }
        };
        let durations = &frames.durations;
        Self {
            name,
            source: if frames.source == Source::Guards { "guards" } else { "marks" },
            count: durations.count(),
            broken: frames.broken,
            min_ns: durations.min(),
            p50_ns: durations.percentile(50),
            p90_ns: durations.percentile(90),
            p99_ns: durations.percentile(99),
            max_ns: durations.max(),
            histogram: durations.bins(BINS),
            usual_counters: &frames.usual_counters,
            slowest: frames.slowest.iter().map(line).collect(),
        }
    }
}

fn write_tables(
    out: &mut dyn Write,
    screen: Screen,
    trace: &Trace,
    report: &Report<'_>,
    frames: &Frames,
) -> io::Result<()> {
    let title = format!(
        "{} from the {} `{}`",
        units::counted(report.count, "frame"),
        report.source,
        printable(report.name)
    );
    writeln!(out, "{}\n", screen.bold().apply_to(screen.fit(&title)))?;
    if report.count == 0 {
        return Ok(());
    }
    let mut figures = Table::new(["min", "p50", "p90", "p99", "max"].map(Column::number));
    let times =
        [report.min_ns, report.p50_ns, report.p90_ns, report.p99_ns, report.max_ns].map(units::duration);
    figures.row(times.each_ref().map(String::as_str));
    figures.write(out, screen)?;
    writeln!(out)?;

    let most = report.histogram.iter().map(|bin| bin.count).max().unwrap_or(1);
    let room = screen.width.unwrap_or(usize::MAX).saturating_sub(28).clamp(4, 50) as u64;
    let mut histogram = Table::new([Column::number("up to"), Column::number("frames"), Column::text("")]);
    for bin in &report.histogram {
        let bar = "█".repeat((bin.count * room).div_ceil(most) as usize);
        histogram.row([&units::duration(bin.to_ns), &units::count(bin.count), &bar]);
    }
    histogram.write(out, screen)?;

    let may_await = frames.source == Source::Guards && trace.tally().task_events > 0;
    for (line, slow) in report.slowest.iter().zip(&frames.slowest) {
        let (duration, start) = (units::duration(line.duration_ns), units::moment(line.start_ns));
        let thread = thread_label(trace.thread(slow.frame.thread));
        let title = format!("{duration}  frame {} at {start} on thread {}", line.index, printable(&thread));
        writeln!(out, "\n{}", screen.bold().apply_to(screen.fit(&title)))?;
        let untraced = match may_await && !slow.explanation.knows_tasks {
            true => "outside traced calls; if it awaits, trace the async fn that holds its guard",
            false => "outside traced calls",
        };
        write_explanation(out, screen, line, untraced, report.usual_counters)?;
    }
    Ok(())
}

fn write_explanation(
    out: &mut dyn Write,
    screen: Screen,
    line: &Line<'_>,
    untraced: &str,
    usual_counters: &BTreeMap<&'static str, u64>,
) -> io::Result<()> {
    let mut causes: Vec<(u64, String)> = vec![(line.untraced_excess_ns, untraced.to_owned())];
    causes.extend(line.causes.iter().map(|cause| {
        let partial = if cause.partial { ", partial" } else { "" };
        let awaiting = match cause.awaiting_ns {
            0 => String::new(),
            ns => format!("awaiting {}, ", units::duration(ns)),
        };
        (
            cause.excess_ns,
            format!("{} ({awaiting}self {}{partial})", cause.name, units::duration(cause.self_ns)),
        )
    }));
    causes.sort_by_key(|(excess, _)| std::cmp::Reverse(*excess));
    // Beside the greatest cause, a hundredth of it is noise.
    let least = causes[0].0 / 100;
    for (excess, cause) in causes.iter().take(SHOWN_CAUSES).filter(|(excess, _)| *excess > least) {
        write_detail(out, screen, &format!("+{}", units::duration(*excess)), cause)?;
    }
    if let Some(split) = line.split {
        write_detail(out, screen, "time", &split_text(split))?;
    }
    for (counter, &growth) in line.counters {
        let usual = usual_counters.get(counter).map(|&usual| format!(" (usually {})", units::count(usual)));
        write_detail(out, screen, &units::count(growth), &format!("{counter}{}", usual.unwrap_or_default()))?;
    }
    Ok(())
}
