//! `flightline diff`.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use flightline_analysis::inlining::{self, Binary};
use flightline_analysis::report::account::{Grouping, Row, account};
use flightline_analysis::report::diff::{Change, Diff, NoWholeCalls};
use serde::Serialize;

use super::{ReportOptions, UNKNOWN, advice, time_cell};
use crate::files::is_standard_stream;
use crate::input::{self, Listing, UsageError};
use crate::output::{self, Format};
use crate::table::{Column, Screen, Table};
use crate::terminal::{self, warn, with_progress};
use crate::units;

const EXAMPLES: &str = "\
Examples:
  flightline diff main.xray branch.xray --top 20
  flightline diff main.xray branch.xray --fail-above 10%
  flightline diff main.xray branch.xray --inlining old/app new/app
  flightline diff old.xray new.xray -m old/app -m new/app";

const CSV_COLUMNS: &str = "name,before.self_ns,after.self_ns,before.total_ns,after.total_ns,before.count,after.count,\
    before.p50_ns,after.p50_ns,before.p99_ns,after.p99_ns,before.max_ns,after.max_ns,before.partial,after.partial";

const LIMIT_PASSED: u8 = 3;

/// The rows of the table on inlining, unless `--top` says otherwise.
const INLINING_ROWS: usize = 10;

#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The earlier run: a trace, a directory of them, or - for standard input
    #[arg(value_name = "A")]
    before: PathBuf,

    /// The later run
    #[arg(value_name = "B")]
    after: PathBuf,

    /// Exit with status 3 if one function's self time grew by more than this share of all self time in A
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,

    /// Only the N largest changes
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    /// Take the names for clang traces from this binary or map; two programs are for A and for B, each followed by
    /// its shared libraries
    #[arg(short, long, value_name = "BINARY")]
    map: Vec<PathBuf>,

    /// Also list the calls whose inlining differs between the binaries of A and B
    #[arg(long, value_name = "BINARY", num_args = 1..=2)]
    inlining: Vec<PathBuf>,

    #[command(flatten)]
    options: ReportOptions,
}

fn parse_percent(text: &str) -> Result<f64, String> {
    // Without its sign, 0.1 could mean a tenth or a thousandth.
    let number = text.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    number
        .filter(|number| number.is_finite() && *number >= 0.0)
        .ok_or_else(|| "expected a percentage, such as 10%".into())
}

#[derive(Serialize)]
struct Report<'a> {
    functions: &'a [Change<'a>],
    before_self_ns: u64,
    after_self_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    inlining: Option<Vec<inlining::Change>>,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    if is_standard_stream(&args.before) && is_standard_stream(&args.after) {
        bail!(UsageError("standard input can be A or B, but not both"));
    } else if !matches!(args.inlining.len(), 0 | 2) {
        bail!(UsageError("--inlining needs two binaries: that of A and that of B"));
    } else if !args.inlining.is_empty() && args.options.format == Format::Csv {
        bail!(UsageError("--inlining needs --format table or json"));
    }
    let programs = input::open_programs(&args.map)?;
    if programs.len() > 2 {
        bail!(UsageError("-m takes one program for both traces, or one for each"));
    }
    let open = |path: &PathBuf, program| {
        let listing = Listing::of(std::slice::from_ref(path))?;
        let (trace, selection) = args.options.select(input::open(&listing, program, &|_, _| {})?)?;
        if trace.functions().iter().any(|function| !function.named) {
            warn(format_args!(
                "{}: functions without names are matched by id, which a rebuild changes",
                path.display()
            ));
        }
        anyhow::Ok((trace, selection))
    };
    let runs = [open(&args.before, programs.first())?, open(&args.after, programs.last())?];
    let [before, after] = runs.each_ref().map(|(trace, selection)| {
        with_progress("accounting", |bar| account(trace, selection, Grouping::Name, bar))
    });
    let (before, after) = (before?, after?);
    let traces = runs.each_ref().map(|(trace, _)| trace);
    let diff = Diff::new(traces, [&before, &after]);
    let verdict = args.fail_above.map(|percent| diff.above_limit(percent).map(|above| (percent, above)));
    let verdict = verdict.transpose().map_err(|NoWholeCalls(run)| {
        let path = [&args.before, &args.after][run].display();
        anyhow!("{path} holds no whole calls, so --fail-above has nothing to judge")
    })?;
    advice::warn_of_unlike_builds(traces);
    advice::warn_of_muting(&diff.muted, args.fail_above.is_some());
    let mut changes = diff.changes.clone();
    if args.options.format == Format::Table {
        advice::note_short_calls(&[(traces[0], &before), (traces[1], &after)]);
        changes.sort_by_key(|change| diff.muted.contains(change.name));
    }
    changes.truncate(args.top.unwrap_or(usize::MAX));
    let mut inlining = None;
    if let [a, b] = &args.inlining[..] {
        let binaries = [Binary::open(a)?, Binary::open(b)?];
        let runs = [0, 1].map(|run| (traces[run], &runs[run].1, &binaries[run]));
        runs.iter().flat_map(|(trace, _, binary)| binary.check_build_ids(trace)).for_each(warn);
        inlining = Some(with_progress("summing", |bar| diff.inlining(runs, bar))?);
    }
    let [before_self_ns, after_self_ns] = diff.self_ns;
    let report = Report { functions: &changes, before_self_ns, after_self_ns, inlining };
    let printed = output::to_stdout(|out| match args.options.format {
        Format::Table => write_tables(out, Screen::stdout(), &report, &diff.muted, args.top),
        Format::Json => output::json(out, &report),
        Format::Csv => output::csv(out, CSV_COLUMNS, report.functions),
    });
    // The verdict stands even if nobody reads the report to its end.
    if let Some((percent, above)) = verdict.filter(|(_, above)| !above.is_empty()) {
        for change in above {
            let (name, growth) = (change.name, change.growth_ns() as u64);
            let (time, share) = (units::duration(growth), units::share(growth, before_self_ns));
            terminal::error(format_args!(
                "the self time of {name} grew by {time}: {share} of A, above the limit of {percent}%"
            ));
        }
        return Ok(ExitCode::from(LIMIT_PASSED));
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}

fn signed(growth: i128, magnitude: impl Fn(u64) -> String) -> String {
    format!("{}{}", ["-", "", "+"][(growth.signum() + 1) as usize], magnitude(growth.unsigned_abs() as u64))
}

fn write_tables(
    out: &mut dyn Write,
    screen: Screen,
    report: &Report<'_>,
    muted: &BTreeSet<&str>,
    top: Option<usize>,
) -> io::Result<()> {
    let (number, text) = (Column::number, Column::text);
    let mut table = Table::new([
        number("change"),
        number("of A"),
        number("self A").optional(1),
        number("self B").optional(1),
        number("calls A").optional(2),
        number("calls B").optional(2),
        number("p50 A").optional(3),
        number("p50 B").optional(3),
        text("function"),
        text("note"),
    ]);
    let of_all = |growth| signed(growth, |ns| units::share(ns, report.before_self_ns));
    for change in report.functions {
        let rows = [change.before, change.after];
        let both =
            |cell: fn(&Row<'_>) -> String| rows.map(|row| row.map_or_else(|| UNKNOWN.to_owned(), cell));
        let [self_a, self_b] = &both(|row| time_cell(row.self_ns, row.count));
        let [calls_a, calls_b] = &both(|row| units::count(row.count));
        let [p50_a, p50_b] = &both(|row| time_cell(row.p50_ns, row.count));
        let note = match rows {
            _ if muted.contains(change.name) => "partial",
            [None, _] => "new",
            [_, None] => "gone",
            _ => "",
        };
        let (growth, share) = (&signed(change.growth_ns(), units::duration), &of_all(change.growth_ns()));
        table.row([growth, share, self_a, self_b, calls_a, calls_b, p50_a, p50_b, change.name, note]);
    }
    table.write(out, screen)?;
    let (before, after) = (units::duration(report.before_self_ns), units::duration(report.after_self_ns));
    let growth = of_all(i128::from(report.after_self_ns) - i128::from(report.before_self_ns));
    writeln!(out, "\nAll self time: {before} in A, {after} in B ({growth})")?;

    let Some(changes) = &report.inlining else { return Ok(()) };
    writeln!(out, "\nInlining differs for {}", units::counted(changes.len() as u64, "call"))?;
    let mut table = Table::new([number("in A"), number("in B"), text("caller"), text("callee")]);
    let (shown, rest) = changes.split_at(top.unwrap_or(INLINING_ROWS).min(changes.len()));
    for change in shown {
        table.row([&change.before.to_string(), &change.after.to_string(), &change.caller, &change.callee]);
    }
    table.write(out, screen)?;
    if !rest.is_empty() {
        writeln!(out, "and {} more, which --format json lists", units::count(rest.len() as u64))?;
    }
    Ok(())
}
