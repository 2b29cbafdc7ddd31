//! `flightline slowest`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::{Result, anyhow};
use flightline_analysis::model::counting::Uncounted;
use flightline_analysis::model::off_cpu::TimeSplit;
use flightline_analysis::model::omissions::{Omissions, PartialCallees};
use flightline_analysis::model::samples::Sampled;
use flightline_analysis::name::few_names;
use flightline_analysis::report::frames;
use flightline_analysis::report::slowest::{Callee, SlowCall, slowest};
use flightline_analysis::value::Values;
use flightline_analysis::walk::Allocated;
use flightline_analysis::{NameError, Selection, Trace, Window};
use flightline_format::event::TaskOutcome;
use serde::Serialize;

use super::waits::{QUEUED, WaitFields};
use super::{
    ReportArgs, advice, detail_label, find_partial_callees, inside, off_cpu_ns, remarks, split_text,
    write_detail,
};
use crate::input::thread_label;
use crate::output::{self, Format};
use crate::table::{INCLUDES_PARTIAL, Screen};
use crate::terminal::{note, with_progress};
use crate::units;

const EXAMPLES: &str = "\
Examples:
  flightline slowest app.xray --of handle_request
  flightline slowest app.xray --of 'app::db::*' --top 3 --format json";

const CSV_COLUMNS: &str = "name,pid,tid,start_ns,duration_ns,self_ns,at_least_ns,clipped,open,off_cpu_ns,running_ns,preempted_ns,blocked_ns,\
    unknown_ns,busy_ns,polls,outcome,file,line,args,properties,stack,callees,gap_ns,between_polls_ns,partial,\
    partial_callees,allocations,allocated_bytes,sampled,waiting_ns,queued_ns,waited_for,more_waited_for";

/// The table shows this many of the callers, from the innermost out.
const SHOWN_CALLERS: usize = 12;
const SHOWN_CALLEES: usize = 8;

#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The function: its full name, a unique suffix or a glob
    #[arg(long, value_name = "FUNCTION")]
    of: String,

    /// How many calls to show
    #[arg(long, value_name = "N", default_value_t = 10)]
    top: usize,

    #[command(flatten)]
    report: ReportArgs,
}

#[derive(Serialize)]
struct Report<'a> {
    calls: Vec<Line<'a>>,
    uncounted: Vec<Line<'a>>,
    #[serde(flatten)]
    omissions: &'a Omissions<'a>,
}

#[derive(Serialize)]
struct Line<'a> {
    name: &'a str,
    pid: u32,
    tid: u32,
    start_ns: u64,
    duration_ns: Option<u64>,
    self_ns: Option<u64>,
    #[serde(flatten)]
    bound: Option<BoundFields>,
    off_cpu_ns: Option<u64>,
    #[serde(flatten)]
    split: Option<TimeSplit>,
    #[serde(flatten)]
    task: Option<TaskFields>,
    file: Option<&'a str>,
    line: Option<u32>,
    args: &'a Values,
    properties: &'a Values,
    stack: Vec<&'a str>,
    callees: Vec<CalleeFields<'a>>,
    gap_ns: Option<u64>,
    partial: bool,
    partial_callees: BTreeSet<&'a str>,
    #[serde(flatten)]
    allocated: Option<Allocated>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sampled: Option<Sampled>,
    #[serde(flatten)]
    waits: Option<WaitFields<'a>>,
}

#[derive(Serialize)]
struct CalleeFields<'a> {
    name: &'a str,
    count: u64,
    total_ns: u64,
    #[serde(flatten)]
    uncounted: Uncounted,
    partial: bool,
    #[serde(flatten)]
    allocated: Option<Allocated>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sampled: Option<Sampled>,
}

/// What stands in for the duration of a call that is not whole.
#[derive(Serialize)]
struct BoundFields {
    at_least_ns: u64,
    clipped: bool,
    open: bool,
}

#[derive(Serialize)]
struct TaskFields {
    busy_ns: u64,
    polls: u64,
    outcome: &'static str,
    between_polls_ns: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting_ns: Option<u64>,
}

impl<'a> Line<'a> {
    fn new(trace: &'a Trace, partial_callees: &PartialCallees<'a>, call: &'a SlowCall) -> Self {
        let (thread, site) = (trace.thread(call.thread), call.site.map(|site| trace.site(site)));
        let stack: Vec<&str> = call.stack.iter().map(|&function| &*trace.function(function).name).collect();
        let is_whole = call.uncounted.is_empty();
        let queued_ns = call.waits.as_ref().and_then(|waits| waits.queued_ns).filter(|_| is_whole);
        let callee = |&Callee { function, count, total_ns, uncounted, ref inside }| {
            let (function, allocated) =
                (trace.function(function), call.has_allocations.then_some(inside.allocated));
            let sampled = inside.sampled.read(trace, uncounted.is_empty().then_some(total_ns));
            CalleeFields {
                name: &function.name,
                count,
                total_ns,
                uncounted,
                partial: function.partial,
                allocated,
                sampled,
            }
        };
        let (function, time) = (
            call.stack.last(),
            Window { since: call.start_ns, until: call.start_ns.saturating_add(call.duration_ns) },
        );
        Self {
            name: stack.last().copied().unwrap_or_default(),
            pid: thread.pid,
            tid: thread.tid,
            start_ns: call.start_ns,
            duration_ns: is_whole.then_some(call.duration_ns),
            self_ns: is_whole.then_some(call.self_ns),
            bound: (!is_whole).then_some(BoundFields {
                at_least_ns: call.duration_ns,
                clipped: call.uncounted.clipped > 0,
                open: call.uncounted.open > 0,
            }),
            off_cpu_ns: off_cpu_ns(call.split).filter(|_| is_whole),
            split: call.split.filter(|_| is_whole),
            task: call.task.map(|t| TaskFields {
                busy_ns: t.busy_ns,
                polls: t.polls,
                outcome: t.outcome.map_or("pending", TaskOutcome::name),
                between_polls_ns: is_whole.then(|| call.duration_ns.saturating_sub(t.busy_ns)),
                waiting_ns: queued_ns
                    .map(|queued| call.duration_ns.saturating_sub(t.busy_ns).saturating_sub(queued)),
            }),
            file: site.map(|site| &*site.file),
            line: site.map(|site| site.line),
            args: &call.arguments,
            properties: &call.properties,
            stack,
            callees: call.callees.iter().map(callee).collect(),
            gap_ns: is_whole.then_some(call.gap_ns),
            partial: function.is_some_and(|&function| trace.function(function).partial),
            partial_callees: function.map(|&function| partial_callees.of(function, time)).unwrap_or_default(),
            allocated: call.has_allocations.then_some(call.inside.allocated),
            sampled: call.inside.sampled.read(trace, is_whole.then_some(call.self_ns)),
            waits: call.waits.as_ref().map(|waits| WaitFields::new(trace, waits)),
        }
    }
}

pub(crate) fn run(args: Args) -> Result<()> {
    let (trace, selection) = args.report.open()?;
    let functions = trace.find_functions(&args.of).map_err(|error| point_to_frames(&trace, error))?;
    let calls = with_progress("searching", |bar| slowest(&trace, &selection, &functions, args.top, bar))?;
    if calls.is_empty() && args.top > 0 {
        advice::note_not_found(&trace, format_args!("no call of `{}` can be timed", args.of));
    }
    let partial = functions.iter().map(|&function| trace.function(function)).filter(|it| it.partial);
    let partial: BTreeSet<&str> = partial.map(|function| &*function.name).collect();
    if !partial.is_empty() {
        let estimate = if trace.has_samples() {
            "; `flightline hotspots --of` estimates the time in all calls"
        } else {
            ""
        };
        note(format_args!(
            "not every call of {} was recorded, so this list is partial and may lack the slowest{estimate}",
            few_names(partial, 3)
        ));
    }
    let partial_callees = find_partial_callees(&trace)?;
    let omissions = &partial_callees.omissions(selection.window);
    advice::note_omissions(&trace, omissions);
    inside::note_what_is_missing(&trace);
    if let Some(first) = calls.first().filter(|call| call.split.is_none() && call.uncounted.is_empty()) {
        inside::note_waiting(&trace, "that of the slowest call", first.self_ns, first.inside.sampled.total());
    }
    let lines = calls.iter().map(|call| Line::new(&trace, &partial_callees, call));
    Ok(output::to_stdout(|out| match args.report.options.format {
        Format::Table => {
            let (screen, has_losses) = (Screen::stdout(), !trace.is_complete() || !trace.losses().is_empty());
            let lines: Vec<_> = lines.collect();
            let titles = screen.fit_names(&Vec::from_iter(calls.iter().zip(&lines).map(title)));
            calls.iter().zip(&lines).zip(titles).try_for_each(|((call, line), title)| {
                writeln!(out, "{}", screen.bold().apply_to(title))?;
                write_call(out, screen, &trace, call, line, has_losses)
            })
        }
        Format::Json => {
            let (calls, uncounted) = lines.partition(|line| line.bound.is_none());
            output::json(out, &Report { calls, uncounted, omissions })
        }
        Format::Csv => output::csv(out, CSV_COLUMNS, lines),
    })?)
}

/// A trigger names frames as it names functions, so one is easily taken for the other.
fn point_to_frames(trace: &Trace, error: NameError) -> anyhow::Error {
    let NameError::Unknown { pattern, .. } = &error else { return error.into() };
    let names = with_progress("searching", |bar| frames::names(trace, &Selection::all(trace), bar));
    if !names.is_ok_and(|names| names.iter().any(|(_, name, _)| name == pattern)) {
        return error.into();
    }
    let is_word = pattern.chars().all(|c| c.is_alphanumeric() || "_-.:/".contains(c));
    let word = if is_word { pattern.clone() } else { format!("'{}'", pattern.replace('\'', r"'\''")) };
    anyhow!(
        "no function matches `{pattern}`, but frames have that name: try `flightline frames --name {word}`"
    )
}

fn title((call, line): (&SlowCall, &Line<'_>)) -> [String; 3] {
    let (lead, why) = match line.bound {
        None => ("", ""),
        Some(BoundFields { open: true, .. }) => ("at least ", " (still open)"),
        Some(BoundFields { open: false, .. }) => ("at least ", " (began earlier)"),
    };
    [format!("{lead}{}  ", units::duration(call.duration_ns)), line.name.to_owned(), why.to_owned()]
}

fn write_call(
    out: &mut dyn Write,
    screen: Screen,
    trace: &Trace,
    call: &SlowCall,
    line: &Line<'_>,
    has_losses: bool,
) -> io::Result<()> {
    let mut detail = |label: &str, text: &str| write_detail(out, screen, label, text);
    detail(
        "at",
        &format!("{} on thread {}", units::moment(call.start_ns), thread_label(trace.thread(call.thread))),
    )?;
    if let Some(task) = &line.task {
        let (busy, polls) = (units::duration(task.busy_ns), units::counted(task.polls, "poll"));
        detail("busy", &format!("{busy} in {polls}, {}", task.outcome))?;
    }
    if let Some(split) = line.split {
        detail("time", &split_text(split))?;
    }
    for (label, values) in [("argument", line.args), ("property", line.properties)] {
        values.iter().try_for_each(|(name, value)| detail(label, &format!("{name} = {value}")))?;
    }
    if let Some((file, number)) = line.file.zip(line.line) {
        detail("site", &format!("{file}:{number}"))?;
    }
    if let Some(own) = line.allocated {
        let mut all = own;
        line.callees.iter().filter_map(|callee| callee.allocated).for_each(|made| all.add(made));
        let more = if all == own {
            String::new()
        } else {
            format!("; with its callees, {}", inside::allocated_text(all))
        };
        detail(
            "made",
            &format!(
                "{}{}{more}",
                if line.bound.is_some() { "at least " } else { "" },
                inside::allocated_text(own)
            ),
        )?;
    }
    let mut lines = Vec::new();
    if line.self_ns.is_none() {
        lines.extend(inside::sampled_lines(line.sampled.as_ref(), true));
    }
    for Part { label, ns, lead, text, remarks, sampled } in parts_of(line, has_losses) {
        let figures = format!("{:>7} {:>6}  {lead}", units::duration(ns), units::share(ns, call.duration_ns));
        lines.push([detail_label(label) + &figures, text, remarks]);
        lines.extend(inside::sampled_lines(sampled, ns > call.duration_ns / 2));
    }
    lines.extend(line.waits.iter().flat_map(WaitFields::lines));
    let mut named =
        |name: &str, after: &str| lines.push([detail_label("in"), name.to_owned(), after.to_owned()]);
    let callers = &line.stack[..line.stack.len().saturating_sub(1)];
    let mut recursions = callers.chunk_by(|a, b| a == b).rev();
    for calls in recursions.by_ref().take(SHOWN_CALLERS) {
        let times = if calls.len() > 1 {
            format!(" ({} deep)", units::count(calls.len() as u64))
        } else {
            String::new()
        };
        named(calls[0], &times);
    }
    match recursions.map(<[_]>::len).sum::<usize>() {
        0 => {}
        rest => named(&units::counted(rest as u64, "more call"), ""),
    }
    screen.fit_names(&lines).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    writeln!(out)
}

/// One of the times that add up to a call's duration.
struct Part<'a> {
    label: &'static str,
    ns: u64,
    /// These three are printed in a row, and only `text` is shortened.
    lead: &'static str,
    text: String,
    remarks: String,
    sampled: Option<&'a Sampled>,
}

fn parts_of<'a>(line: &'a Line<'_>, has_losses: bool) -> Vec<Part<'a>> {
    let part = |label, ns, text| Part { label, ns, lead: "", text, remarks: String::new(), sampled: None };
    let mut parts = Vec::new();
    if let Some(ns) = line.task.as_ref().and_then(|task| task.between_polls_ns) {
        let lost = if has_losses || line.partial { ", or in polls that were not recorded" } else { "" };
        match line.task.as_ref().and_then(|task| task.waiting_ns) {
            Some(waiting_ns) => parts.extend([
                part("waiting", waiting_ns, format!("to be woken{lost}")),
                part("queued", ns - waiting_ns, QUEUED.to_owned()),
            ]),
            None => parts.push(part("waiting", ns, format!("between polls{lost}"))),
        }
    }
    let lead = if line.partial_callees.is_empty() { "" } else { INCLUDES_PARTIAL };
    let name = line.partial_callees.first().copied().unwrap_or_default();
    let remarks_on_self = match line.partial_callees.len() {
        0 | 1 => String::new(),
        count => format!(" and {} more", count - 1),
    };
    parts.extend(line.self_ns.map(|ns| Part {
        lead,
        remarks: remarks_on_self,
        sampled: line.sampled.as_ref(),
        ..part("self", ns, name.to_owned())
    }));
    let (shown, rest) = line.callees.split_at(line.callees.len().min(SHOWN_CALLEES));
    for callee in shown {
        let made = callee.allocated.filter(|made| made.allocations > 0).map(inside::allocated_text);
        let notes = [
            units::counted(callee.count, "call"),
            made.unwrap_or_default(),
            remarks(callee.uncounted, callee.partial).in_words(),
        ];
        let notes: Vec<_> = notes.into_iter().filter(|note| !note.is_empty()).collect();
        let remarks = format!(" ({})", notes.join(", "));
        parts.push(Part {
            remarks,
            sampled: callee.sampled.as_ref(),
            ..part("callee", callee.total_ns, callee.name.to_owned())
        });
    }
    if !rest.is_empty() {
        let ns = rest.iter().fold(0u64, |sum, callee| sum.saturating_add(callee.total_ns));
        parts.push(part("callee", ns, units::counted(rest.len() as u64, "more function")));
    }
    let gap_ns = line.gap_ns.filter(|&ns| ns > 0);
    parts.extend(gap_ns.map(|ns| part("gap", ns, "in which calls were dropped".to_owned())));
    parts
}
