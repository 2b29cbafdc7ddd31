//! `flightline account`.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::{self, Write};

use anyhow::{Result, bail};
use flightline_analysis::model::omissions::{Omissions, PartialCallees};
use flightline_analysis::model::overhead::{self, Overhead};
use flightline_analysis::report::account::{Grouping, Row, account, self_time};
use flightline_analysis::report::hotspots::Hotspot;
use flightline_analysis::report::permanent_filter;
use flightline_analysis::text::printable;
use flightline_analysis::{Trace, Window};
use serde::Serialize;

use super::hotspots::MutedTime;
use super::{ReportArgs, ThreadFields, advice, find_partial_callees, inside, remarks, row_noun, time_cell};
use crate::input::{GroupArgs, thread_label};
use crate::output::{self, Format};
use crate::table::{Column, Note, Screen, Subject, Table, usual_rows};
use crate::terminal::{note, with_progress};
use crate::units;

const EXAMPLES: &str = "\
Examples:
  flightline account app.xray --top 20
  flightline account app.xray --group crate
  flightline account app.xray --sort p99 --since 2s --until 3s
  flightline account server.xray --sort wall
  flightline account app.xray --per-thread --thread 'worker*' --format csv
  flightline account xray-log.app.* -m ./app";

const CSV_COLUMNS: &str = "id,name,file,line,count,sum_ns,total_ns,self_ns,min_ns,p50_ns,p90_ns,p99_ns,max_ns,\
    clipped,abandoned,open,partial,running_ns,preempted_ns,blocked_ns,unknown_ns,polls,cancelled,panicked,busy_ns,\
    wall_ns,wall_p50_ns,wall_p99_ns,wall_max_ns,pid,tid,thread,partial_callees,allocations,allocated_bytes";

/// A longer filter would bury the report.
const LONGEST_FILTER_SHOWN: usize = 400;

#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The figure to sort by, largest first
    #[arg(long, value_enum, default_value_t, value_name = "KEY", ignore_case = true)]
    sort: Sort,

    /// Only the first N functions; with --per-thread, of each thread [default: all, or 100 in a table on a terminal]
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    /// Keep the threads apart
    #[arg(long)]
    per_thread: bool,

    #[command(flatten)]
    group: GroupArgs,

    #[command(flatten)]
    report: ReportArgs,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(crate) enum Sort {
    #[default]
    #[value(name = "self")]
    SelfTime,
    Total,
    Sum,
    Wall,
    /// The part of total that was on the CPU, callees included; `hotspots` ranks by a function's own
    Running,
    Count,
    Allocations,
    AllocatedBytes,
    Min,
    P50,
    P90,
    P99,
    Max,
    Name,
}

impl Sort {
    fn key(self, row: &Row<'_>) -> u64 {
        match self {
            Self::SelfTime => row.self_ns,
            Self::Total => row.total_ns,
            Self::Sum => row.sum_ns,
            Self::Wall => row.tasks.map_or(row.total_ns, |tasks| tasks.wall_ns),
            Self::Running => row.split.map_or(0, |split| split.running_ns),
            Self::Count => row.count,
            Self::Allocations => row.allocated.unwrap_or_default().allocations,
            Self::AllocatedBytes => row.allocated.unwrap_or_default().allocated_bytes,
            Self::Min => row.min_ns,
            Self::P50 => row.p50_ns,
            Self::P90 => row.p90_ns,
            Self::P99 => row.p99_ns,
            Self::Max => row.max_ns,
            Self::Name => 0,
        }
    }

    /// The title of the column that shows why the rows have this order.
    fn column(self) -> &'static str {
        match self {
            Self::SelfTime => "self",
            Self::Total | Self::Sum | Self::Wall => "total",
            Self::Running => "running",
            Self::Count => "calls",
            Self::Allocations => "allocations",
            Self::AllocatedBytes => "allocated",
            Self::Min => "min",
            Self::P50 => "p50",
            Self::P90 => "p90",
            Self::P99 => "p99",
            Self::Max => "max",
            Self::Name => "function",
        }
    }
}

pub(crate) fn run(args: Args) -> Result<()> {
    let (mut trace, selection) = args.report.open()?;
    let muted = MutedTime::find(&trace, &selection, args.group.by())?;
    args.group.apply(&mut trace);
    if matches!(args.sort, Sort::Allocations | Sort::AllocatedBytes) && !trace.has_allocations() {
        bail!("this trace has no allocations to sort by; {}", inside::HOW_TO_COUNT);
    } else if matches!(args.sort, Sort::Running) && !trace.has_off_cpu() {
        bail!(
            "--sort running needs the time off the CPU, which this trace does not have; record with \
             FLIGHTLINE_COUNTERS=off-cpu"
        );
    }
    let grouping = if args.per_thread { Grouping::FunctionAndThread } else { Grouping::Function };
    let rows = with_progress("accounting", |bar| account(&trace, &selection, grouping, bar))?;
    let format = args.report.options.format;
    let top = args.top.or((format == Format::Table).then(usual_rows));
    let sorted = SortedAccount::new(&trace, selection.window, rows, args.sort, top)?;
    let (omissions, overhead) = (&sorted.omissions(), overhead::estimate(&trace)?);
    output::to_stdout(|out| match format {
        Format::Table => {
            let screen = Screen::stdout();
            sorted.write_tables(out, screen)?;
            muted.write(out, screen, top.unwrap_or(usize::MAX))?;
            let cost =
                overhead.filter(|_| !sorted.rows.is_empty()).map(|it| advice::overhead_text(&trace, it));
            cost.map_or(Ok(()), |cost| writeln!(out, "\n{}", screen.wrap(&format!("Tracing cost {cost}"))))
        }
        Format::Csv => output::csv(out, CSV_COLUMNS, sorted.lines()),
        Format::Json => {
            let (dropped_calls, suggested_filter) = (trace.tally().dropped_calls, permanent_filter(&trace));
            output::json(
                out,
                &Report {
                    functions: sorted.lines().collect(),
                    dropped_calls,
                    suggested_filter,
                    omissions,
                    overhead,
                    estimates: muted.rows().collect(),
                },
            )
        }
    })?;
    if let Some(hint) = filter_hint(&trace).filter(|_| format != Format::Table) {
        note(hint);
    }
    if sorted.rows.is_empty() {
        advice::note_no_calls(&trace);
        return Ok(());
    }
    advice::note_omissions(&trace, omissions);
    inside::note_what_is_missing(&trace);
    advice::warn_of_overhead(&trace, overhead);
    if format == Format::Table {
        advice::note_short_calls(&[(&trace, &sorted.rows)]);
        sorted.note_hidden_time();
    }
    Ok(())
}

#[derive(Serialize)]
struct Report<'a> {
    functions: Vec<Line<'a>>,
    dropped_calls: u64,
    suggested_filter: Option<String>,
    #[serde(flatten)]
    omissions: &'a Omissions<'a>,
    overhead: Option<Overhead>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    estimates: Vec<&'a Hotspot>,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    row: &'a Row<'a>,
    #[serde(flatten)]
    thread: Option<ThreadFields<'a>>,
    partial_callees: BTreeSet<&'a str>,
}

/// An account in the order in which it is shown.
pub(crate) struct SortedAccount<'a> {
    trace: &'a Trace,
    rows: Vec<Row<'a>>,
    sort: Sort,
    top: usize,
    window: Window,
    partial_callees: PartialCallees<'a>,
}

impl<'a> SortedAccount<'a> {
    pub(crate) fn new(
        trace: &'a Trace,
        window: Window,
        mut rows: Vec<Row<'a>>,
        sort: Sort,
        top: Option<usize>,
    ) -> Result<Self> {
        rows.sort_by_cached_key(|row| (row.thread, Reverse(sort.key(row)), row.name));
        Ok(Self {
            trace,
            rows,
            sort,
            top: top.unwrap_or(usize::MAX),
            window,
            partial_callees: find_partial_callees(trace)?,
        })
    }

    pub(crate) fn omissions(&self) -> Omissions<'a> {
        self.partial_callees.omissions(self.window)
    }

    /// Says so if the table cannot tell where most of the time went.
    pub(crate) fn note_hidden_time(&self) {
        advice::note_open_calls(self.trace, &self.rows);
        let functions = self.trace.functions().iter();
        let muted: BTreeSet<&str> = functions.filter(|it| it.muted).map(|it| &*it.name).collect();
        let unsure = self.rows.iter().filter(|row| !self.partial_callees_of(row).is_disjoint(&muted));
        let unsure_ns = unsure.fold(0u64, |sum, row| sum.saturating_add(row.self_ns));
        advice::note_time_behind_muting(self.trace, unsure_ns, self_time(&self.rows));
    }

    fn partial_callees_of(&self, row: &Row<'_>) -> BTreeSet<&'a str> {
        self.partial_callees.of(row.function, self.window)
    }

    fn groups(&self) -> impl Iterator<Item = &[Row<'a>]> {
        self.rows.chunk_by(|a, b| a.thread == b.thread)
    }

    fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        self.groups().flat_map(|rows| rows.iter().take(self.top)).map(|row| Line {
            row,
            thread: row.thread.map(|id| ThreadFields::new(self.trace.thread(id))),
            partial_callees: self.partial_callees_of(row),
        })
    }

    pub(crate) fn write_tables(&self, out: &mut dyn Write, screen: Screen) -> io::Result<()> {
        for (index, rows) in self.groups().enumerate() {
            if let Some(thread) = rows[0].thread.map(|id| self.trace.thread(id)) {
                let title = format!("thread {} of process {}", printable(&thread_label(thread)), thread.pid);
                writeln!(out, "{}{}", if index > 0 { "\n" } else { "" }, screen.bold().apply_to(title))?;
            }
            let (shown, rest) = rows.split_at(self.top.min(rows.len()));
            time_table(self, shown, self_time(rows)).write(out, screen)?;
            if !rest.is_empty() {
                let (count, share) = (rest.len() as u64, units::share(self_time(rest), self_time(rows)));
                writeln!(
                    out,
                    "and {}, with {share} of the self time",
                    units::counted(count, &format!("more {}", row_noun(self.trace)))
                )?;
            }
            if shown.iter().any(|row| row.tasks.is_some()) {
                writeln!(
                    out,
                    "\nAsynchronous calls: busy in their polls, and wall time from first poll to end"
                )?;
                task_table(shown).write(out, screen)?;
            }
        }
        match filter_hint(self.trace) {
            // A filter is for copying, so it stays on one line.
            Some(hint) if hint.ends_with('\'') => {
                writeln!(out, "\n{}", screen.alert().apply_to(printable(&hint)))
            }
            Some(hint) => writeln!(out, "\n{}", screen.alert().apply_to(screen.wrap(&hint))),
            None => Ok(()),
        }
    }
}

fn time_table(account: &SortedAccount<'_>, rows: &[Row<'_>], all_self_ns: u64) -> Table {
    let number = Column::number;
    let columns = [
        number("self"),
        number("share").optional(3),
        number("total"),
        number("running").optional(1),
        number("preempted").optional(2),
        number("blocked").optional(1),
        number("unknown").optional(2),
        number("calls"),
        number("allocations").optional(1),
        number("allocated").optional(3),
        number("min").optional(7),
        number("p50").optional(4),
        number("p90").optional(8),
        number("p99").optional(6),
        number("max").optional(5),
        Column::name(row_noun(account.trace)),
    ];
    let mut table = Table::new(columns.map(|column| column.kept_if(account.sort.column())));
    let has_unknown = rows.iter().any(|row| row.split.is_some_and(|split| split.unknown_ns > 0));
    for row in rows {
        let time = |ns| time_cell(ns, row.count);
        let split = row.split.map(|s| [s.running_ns, s.preempted_ns, s.blocked_ns, s.unknown_ns].map(time));
        let [running, preempted, blocked, unknown] = &split.unwrap_or_default();
        let callees = account.partial_callees_of(row);
        let note = Note { partial_callees: Some(&callees), ..remarks(row.uncounted, row.partial) };
        table.row_about(
            &Subject { function: Some(row.function), indent: "", note },
            [
                &time(row.self_ns),
                &units::share(row.self_ns, all_self_ns),
                &time(row.total_ns),
                running,
                preempted,
                blocked,
                if has_unknown { unknown } else { "" },
                &units::count(row.count),
                &row.allocated.map(|it| units::count(it.allocations)).unwrap_or_default(),
                &row.allocated.map(|it| units::size(it.allocated_bytes)).unwrap_or_default(),
                &time(row.min_ns),
                &time(row.p50_ns),
                &time(row.p90_ns),
                &time(row.p99_ns),
                &time(row.max_ns),
                row.name,
            ],
        );
    }
    table
}

fn task_table(rows: &[Row<'_>]) -> Table {
    let number = Column::number;
    let mut table = Table::new([
        number("busy"),
        number("wall"),
        number("calls"),
        number("cancelled"),
        number("panicked").optional(1),
        number("polls").optional(2),
        number("wall p50").optional(3),
        number("wall p99").optional(5),
        number("wall max").optional(4),
        Column::name("function"),
    ]);
    for (row, tasks) in rows.iter().filter_map(|row| Some((row, row.tasks?))) {
        let time = |ns| time_cell(ns, row.count);
        table.row_about(
            &Subject { function: Some(row.function), ..Subject::default() },
            [
                &time(tasks.busy_ns),
                &time(tasks.wall_ns),
                &units::count(row.count),
                &units::count(tasks.cancelled),
                &if tasks.panicked > 0 { units::count(tasks.panicked) } else { String::new() },
                &units::count(tasks.polls),
                &time(tasks.wall_p50_ns),
                &time(tasks.wall_p99_ns),
                &time(tasks.wall_max_ns),
                row.name,
            ],
        );
    }
    table
}

fn filter_hint(trace: &Trace) -> Option<String> {
    let quoted = permanent_filter(trace)?.replace('\'', r"'\''");
    let muted = trace.ungrouped_functions().iter().filter(|function| function.muted).count();
    let them = if muted == 1 { "it" } else { "them" };
    let remedy = if quoted.len() <= LONGEST_FILTER_SHOWN {
        format!("To leave {them} out for good: FLIGHTLINE_FILTER='{quoted}'")
    } else {
        "The filter that leaves them out for good is `suggested_filter` in `flightline account --format json`.".into()
    };
    let count = units::counted(muted as u64, "function");
    Some(format!("The budget muted {count}, whose figures are partial. {remedy}"))
}
