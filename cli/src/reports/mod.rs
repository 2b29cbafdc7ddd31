//! The commands that print reports, each as a table, JSON or CSV.

pub(crate) mod account;
pub(crate) mod advice;
pub(crate) mod callers;
pub(crate) mod diff;
pub(crate) mod dump;
pub(crate) mod frames;
pub(crate) mod hotspots;
pub(crate) mod info;
pub(crate) mod inside;
pub(crate) mod slowest;
pub(crate) mod tree;
mod waits;

use std::io::{self, Write};

use anyhow::Result;
use flightline_analysis::model::counting::Uncounted;
use flightline_analysis::model::links::Origins;
use flightline_analysis::model::off_cpu::TimeSplit;
use flightline_analysis::model::omissions::PartialCallees;
use flightline_analysis::text::printable;
use flightline_analysis::{GroupBy, Selection, Thread, Trace};

use crate::input::{SelectionArgs, TraceArgs};
use crate::output::Format;
use crate::table::{Note, Screen};
use crate::terminal::{note, warn, with_progress};
use crate::units;

/// Stands in a table for a figure that is not known.
const UNKNOWN: &str = "-";

/// The arguments that reports share.
#[derive(clap::Args, Debug)]
pub(crate) struct ReportArgs {
    #[command(flatten)]
    input: TraceArgs,

    #[command(flatten)]
    options: ReportOptions,
}

/// What a report covers, and its form.
#[derive(clap::Args, Debug)]
struct ReportOptions {
    /// The form of the output
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,

    #[command(flatten)]
    selection: SelectionArgs,
}

impl ReportOptions {
    /// Readies `trace` for a report on calls, whose figures lack whatever was dropped.
    fn select(&self, trace: Trace) -> Result<(Trace, Selection)> {
        let selection = self.selection.resolve(&trace)?;
        for file in trace.files().iter().filter(|file| file.tally.dropped_calls > 0) {
            let calls = units::counted(file.tally.dropped_calls, "call");
            warn(format_args!(
                "{}: the recorder dropped {calls}, which no figure includes; `flightline info` says why",
                file.path.display()
            ));
        }
        Ok((trace, selection))
    }
}

impl ReportArgs {
    fn open(&self) -> Result<(Trace, Selection)> {
        self.options.select(self.input.open()?)
    }
}

/// A thread, in JSON.
#[derive(serde::Serialize)]
struct ThreadFields<'a> {
    pid: u32,
    tid: u32,
    thread: &'a str,
}

impl<'a> ThreadFields<'a> {
    fn new(thread: &'a Thread) -> Self {
        Self { pid: thread.pid, tid: thread.tid, thread: &thread.name }
    }
}

/// A time of whole calls, which is not known if there are none.
fn time_cell(ns: u64, count: u64) -> String {
    if ns == 0 && count == 0 { UNKNOWN.to_owned() } else { units::duration(ns) }
}

/// What a row of a table is about.
fn row_noun(trace: &Trace) -> &'static str {
    if trace.grouped_by() == Some(GroupBy::Crate) { "crate" } else { "function" }
}

/// What a row's figures leave out, such as `+1 clipped, +2 open, partial`.
fn remarks(uncounted: Uncounted, is_partial: bool) -> Note<'static> {
    if uncounted.is_empty() {
        return Note { is_partial, ..Note::default() };
    }
    let kinds =
        [(uncounted.clipped, "clipped"), (uncounted.abandoned, "abandoned"), (uncounted.open, "open")];
    let kinds = kinds.into_iter().filter(|(count, _)| *count > 0);
    let remarks: Vec<_> = kinds.map(|(count, kind)| format!("+{} {kind}", units::count(count))).collect();
    Note { uncounted: remarks.join(", "), is_partial, ..Note::default() }
}

/// For `--linked`.
fn find_origins(trace: &Trace) -> Result<Origins> {
    if trace.tally().flow_events == 0 {
        note(
            "the trace has no links, which come from flightline::flow() and from the parents of `tracing`'s spans",
        );
    }
    let origins = with_progress("following links", |bar| Origins::find(trace, bar))?;
    if origins.is_partial {
        warn("the trace has over two million links, so some linked work stays where it ran");
    }
    Ok(origins)
}

pub(crate) fn find_partial_callees(trace: &Trace) -> Result<PartialCallees<'_>> {
    Ok(with_progress("finding callers", |bar| PartialCallees::find(trace, bar))?)
}

/// The parts of some wall time in words.
fn split_text(split: TimeSplit) -> String {
    let parts =
        [("running", split.running_ns), ("preempted", split.preempted_ns), ("blocked", split.blocked_ns)];
    let parts = parts.into_iter().chain((split.unknown_ns > 0).then_some(("unknown", split.unknown_ns)));
    parts.map(|(state, ns)| format!("{state} {}", units::duration(ns))).collect::<Vec<_>>().join(", ")
}

/// `None` if context switches were not recorded.
fn off_cpu_ns(split: Option<TimeSplit>) -> Option<u64> {
    split.map(|split| split.preempted_ns + split.blocked_ns)
}

/// What stands before the text of an indented line.
fn detail_label(label: &str) -> String {
    format!("  {label:>9}  ")
}

/// Writes an indented line of a report that is a list, not a table.
fn write_detail(out: &mut dyn Write, screen: Screen, label: &str, text: &str) -> io::Result<()> {
    writeln!(out, "{}", screen.fit(&(detail_label(label) + &printable(text))))
}
