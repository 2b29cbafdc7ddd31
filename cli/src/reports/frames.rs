//! `flightline frames`.

mod table;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use flightline_analysis::histogram::Bin;
use flightline_analysis::model::frames::{Cause, Explanation, Frame};
use flightline_analysis::model::off_cpu::TimeSplit;
use flightline_analysis::model::samples::Sampled;
use flightline_analysis::report::frames::{self, FrameSource, Frames, SlowGroup, Wanted};
use flightline_analysis::value::Values;
use flightline_analysis::walk::Allocated;
use flightline_analysis::{Function, Progress, Selection, Trace};
use serde::Serialize;

use super::waits::{self, WaitFields};
use super::{ReportArgs, ThreadFields, inside, off_cpu_ns};
use crate::output::{self, Format};
use crate::table::Screen;
use crate::terminal::{note, warn, with_progress};
use crate::units;

const EXAMPLES: &str = "\
Examples:
  flightline frames app.xray
  flightline frames app.xray --name request --top 3 --since 10s
  flightline frames app.xray --slowest 1%

A frame is the life of a frame(\"name\") guard, or the time between two mark(\"name\") on one thread.";

const CSV_COLUMNS: &str = "index,pid,tid,start_ns,duration_ns,untraced_excess_ns,off_cpu_ns,running_ns,preempted_ns,\
    blocked_ns,unknown_ns,counters,causes,calls,at_least_ns,clipped,allocations,allocated_bytes,untraced_sampled,\
    queued_ns,waited_for,more_waited_for";

const DEFAULT_NAME: &str = "frame";
const BINS: u32 = 12;
const DEFAULT_TOP: usize = 10;

#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The name of the frame guards or marks [default: frame, or else the only name of guards]
    #[arg(long)]
    name: Option<String>,

    /// How many of the slowest frames to explain [default: 10, and in the table only the notably slow]
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    /// Also explain this share of the frames, the slowest, as a group: 1%
    #[arg(long, value_name = "PERCENT", value_parser = parse_share)]
    slowest: Option<f64>,

    #[command(flatten)]
    report: ReportArgs,
}

fn parse_share(text: &str) -> Result<f64, &'static str> {
    let (number, unit) = flightline_format::setting::quantity(text.trim());
    let percent =
        number.parse::<f64>().ok().filter(|&percent| unit == "%" && percent > 0.0 && percent <= 100.0);
    percent.map(|percent| percent / 100.0).ok_or("expected a share above 0% and up to 100%, such as 1%")
}

pub(crate) fn run(args: Args) -> Result<()> {
    let (trace, selection) = args.report.open()?;
    let (name, frames) = with_progress("measuring", |bar| find(&trace, &selection, &args, bar))?;
    if args.name.is_none() && name != DEFAULT_NAME {
        note(format_args!("there are no frames called `{DEFAULT_NAME}`, so these are of `{name}`"));
    }
    if frames.broken > 0 {
        let broken = units::counted(frames.broken, "frame");
        warn(format_args!(
            "left out: {broken} in which events were lost or are not covered, perhaps marks among them"
        ));
    }
    if frames.has_marks_of_several_threads {
        note(format_args!(
            "several threads mark `{name}`, and each frame lasts until the same thread's next mark; for a request, or work \
             that moves between threads, hold a flightline::frame guard instead"
        ));
    }
    inside::note_what_is_missing(&trace);
    let is_awaiting = |cause: &Cause| cause.awaiting_ns > cause.self_ns;
    if args.report.options.format == Format::Table
        && frames.slowest.iter().any(|it| it.explanation.causes.first().is_some_and(is_awaiting))
    {
        waits::note_how_to_record(&trace);
    }
    let report = Report::new(&trace, &name, &frames);
    Ok(output::to_stdout(|out| match args.report.options.format {
        Format::Table => table::write(out, Screen::stdout(), &trace, &report, &frames, args.top.is_none()),
        Format::Json => output::json(out, &report),
        Format::Csv => output::csv(out, CSV_COLUMNS, report.slowest.iter().chain(&report.open)),
    })?)
}

fn find(
    trace: &Trace,
    selection: &Selection,
    args: &Args,
    progress: Progress<'_>,
) -> Result<(String, Frames)> {
    let name = args.name.as_deref().unwrap_or(DEFAULT_NAME);
    let wanted = Wanted { top: args.top.unwrap_or(DEFAULT_TOP), share: args.slowest };
    let found = frames::frames(trace, selection, name, wanted, progress)?;
    if found.durations.count() + found.broken + found.clipped > 0 || !found.open_durations.is_empty() {
        return Ok((name.to_owned(), found));
    }
    let names = frames::names(trace, &Selection::all(trace), progress)?;
    let guards: Vec<_> = names.iter().filter(|(source, ..)| *source == FrameSource::Guards).collect();
    if names.iter().any(|(_, known, _)| known == name) {
        // The name is right, and the selection holds no whole frame.
        Ok((name.to_owned(), found))
    } else if let (None, [(_, only, _)]) = (&args.name, &guards[..]) {
        Ok((only.clone(), frames::frames(trace, selection, only, wanted, progress)?))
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
    clipped: u64,
    min_ns: u64,
    p50_ns: u64,
    p90_ns: u64,
    p99_ns: u64,
    max_ns: u64,
    histogram: Vec<Bin>,
    usual_counters: &'a BTreeMap<&'static str, u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usual: Option<Allocated>,
    slowest: Vec<Line<'a>>,
    open_count: usize,
    open: Vec<Line<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<GroupFields<'a>>,
}

#[derive(Serialize)]
struct GroupFields<'a> {
    count: u64,
    min_ns: u64,
    mean_ns: u64,
    measured: u64,
    causes: Vec<CauseFields<'a>>,
    untraced_excess_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    untraced_sampled: Option<Sampled>,
}

#[derive(Serialize)]
struct Line<'a> {
    index: Option<u64>,
    pid: u32,
    tid: u32,
    start_ns: u64,
    duration_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_least_ns: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    clipped: bool,
    calls: Vec<CallFields<'a>>,
    causes: Vec<CauseFields<'a>>,
    untraced_excess_ns: u64,
    off_cpu_ns: Option<u64>,
    #[serde(flatten)]
    split: Option<TimeSplit>,
    counters: &'a BTreeMap<&'static str, u64>,
    #[serde(flatten)]
    allocated: Option<Allocated>,
    #[serde(skip_serializing_if = "Option::is_none")]
    untraced_sampled: Option<Sampled>,
    #[serde(flatten)]
    waits: Option<WaitFields<'a>>,
}

#[derive(Serialize)]
struct CauseFields<'a> {
    name: &'a str,
    excess_ns: u64,
    self_ns: u64,
    awaiting_ns: u64,
    partial: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    meanwhile: bool,
    #[serde(flatten)]
    thread: Option<ThreadFields<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    more_threads: Option<u64>,
    /// In a group.
    #[serde(skip_serializing_if = "Option::is_none")]
    frames: Option<u64>,
    #[serde(flatten)]
    allocated: Option<Allocated>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sampled: Option<Sampled>,
}

impl<'a> CauseFields<'a> {
    fn new(trace: &'a Trace, cause: &Cause, frames: Option<u64>) -> Self {
        let Cause { function, self_ns, awaiting_ns, excess_ns, elsewhere, allocated, ref samples } = *cause;
        let Function { name, partial, .. } = trace.function(function);
        let thread = elsewhere.map(|place| ThreadFields::new(trace.thread(place.thread)));
        let (meanwhile, more_threads) = (elsewhere.is_some(), elsewhere.map(|place| place.more_threads));
        Self {
            name,
            excess_ns,
            self_ns,
            awaiting_ns,
            partial: *partial,
            meanwhile,
            thread,
            more_threads,
            frames,
            allocated,
            sampled: samples.read(trace, Some(self_ns)),
        }
    }
}

impl<'a> GroupFields<'a> {
    fn new(trace: &'a Trace, group: &SlowGroup) -> Self {
        let &SlowGroup { count, min_ns, mean_ns, measured, untraced_excess_ns, .. } = group;
        let causes = group.causes.iter().map(|(cause, frames)| CauseFields::new(trace, cause, Some(*frames)));
        let untraced_sampled = group.untraced_samples.read(trace, Some(mean_ns));
        Self {
            count,
            min_ns,
            mean_ns,
            measured,
            causes: causes.collect(),
            untraced_excess_ns,
            untraced_sampled,
        }
    }
}

#[derive(Serialize)]
struct CallFields<'a> {
    name: &'a str,
    args: &'a Values,
}

impl<'a> Line<'a> {
    fn new(trace: &'a Trace, index: Option<u64>, frame: &Frame, explanation: &'a Explanation) -> Self {
        let causes = explanation.causes.iter().map(|cause| CauseFields::new(trace, cause, None));
        let calls = explanation
            .calls
            .iter()
            .map(|call| CallFields { name: &trace.function(call.function).name, args: &call.arguments });
        Self {
            index,
            pid: trace.thread(frame.thread).pid,
            tid: trace.thread(frame.thread).tid,
            start_ns: frame.start,
            duration_ns: (!frame.is_open).then_some(frame.duration),
            at_least_ns: frame.is_open.then_some(frame.duration),
            clipped: frame.is_clipped,
            calls: calls.collect(),
            causes: causes.collect(),
            untraced_excess_ns: explanation.untraced_excess_ns,
            off_cpu_ns: off_cpu_ns(explanation.split),
            split: explanation.split,
            counters: &explanation.counters,
            allocated: explanation.allocated,
            untraced_sampled: explanation.untraced_samples.read(trace, Some(frame.duration)),
            waits: explanation.waits.as_ref().map(|waits| WaitFields::new(trace, waits)),
        }
    }
}

impl<'a> Report<'a> {
    fn new(trace: &'a Trace, name: &'a str, frames: &'a Frames) -> Self {
        let durations = &frames.durations;
        Self {
            name,
            source: if frames.source == FrameSource::Guards { "guards" } else { "marks" },
            count: durations.count(),
            broken: frames.broken,
            clipped: frames.clipped,
            min_ns: durations.min(),
            p50_ns: durations.percentile(50),
            p90_ns: durations.percentile(90),
            p99_ns: durations.percentile(99),
            max_ns: durations.max(),
            histogram: durations.bins(BINS),
            usual_counters: &frames.usual_counters,
            usual: frames.usual_allocated,
            slowest: frames
                .slowest
                .iter()
                .map(|it| Line::new(trace, Some(it.index), &it.frame, &it.explanation))
                .collect(),
            open_count: frames.open_durations.len(),
            open: frames.open.iter().map(|(frame, why)| Line::new(trace, None, frame, why)).collect(),
            group: frames.group.as_ref().map(|group| GroupFields::new(trace, group)),
        }
    }
}
