//! `flightline diff`.

mod by;
mod table;
mod verdict;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail};
use flightline_analysis::Trace;
use flightline_analysis::inlining::{self, Binary};
use flightline_analysis::report::account::Row;
use flightline_analysis::report::diff::{Change, Diff, Runs, Spread, without_off_cpu};
use serde::Serialize;

use self::by::By;
use self::verdict::Verdict;
use super::inside::HOW_TO_COUNT;
use super::{ReportOptions, advice, row_noun};
use crate::files::is_standard_stream;
use crate::input::{self, GroupArgs, Listing, UsageError};
use crate::output::{self, Format};
use crate::table::{Screen, usual_rows};
use crate::terminal::{warn, with_progress};

const EXAMPLES: &str = "\
Examples:
  flightline diff main.xray branch.xray --top 20
  flightline diff main.xray branch.xray --group generic
  flightline diff main-runs/ branch-runs/ --fail-above 5%
  flightline diff main-runs/ branch-runs/ --by wall --fail-above 20%
  flightline diff main.xray branch.xray --inlining old/app new/app
  flightline diff old.xray new.xray -m old/app -m new/app";

const CSV_COLUMNS: &str = "name,before.self_ns,after.self_ns,before.total_ns,after.total_ns,before.count,after.count,\
    before.p50_ns,after.p50_ns,before.p99_ns,after.p99_ns,before.max_ns,after.max_ns,before.partial,after.partial,\
    growth,noise,beyond_noise,above_limit,before_spread.typical,after_spread.typical,before_spread.min,\
    after_spread.min,before_spread.max,after_spread.max,before_spread.runs,after_spread.runs,before_waiting_ns,\
    after_waiting_ns";

const LIMIT_PASSED: u8 = 3;

#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The earlier build: a trace, a directory of repeated runs, or - for standard input
    #[arg(value_name = "A")]
    before: PathBuf,

    /// The later build
    #[arg(value_name = "B")]
    after: PathBuf,

    /// What to compare, and what a change is a share of
    #[arg(long, value_enum, default_value_t, value_name = "MEASURE", ignore_case = true)]
    by: By,

    /// Exit with status 3 if one function grew by more than this share and beyond the noise, and with 1 if a trace is
    /// cut or lossy
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,

    /// Only the N largest changes [default: all, or 100 in a table on a terminal]
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    /// Take the names for clang traces from this binary or map; two programs are for A and for B, each followed by
    /// its shared libraries
    #[arg(short, long, value_name = "BINARY")]
    map: Vec<PathBuf>,

    /// Also list the calls whose inlining differs between the binaries of A and B
    #[arg(long, value_name = "BINARY", num_args = 1..=2, conflicts_with = "group")]
    inlining: Vec<PathBuf>,

    #[command(flatten)]
    group: GroupArgs,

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
    functions: Vec<Line<'a>>,
    before_self_ns: u64,
    after_self_ns: u64,
    by: By,
    before_runs: usize,
    after_runs: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    inlining: Option<&'a [inlining::Change]>,
}

#[derive(Serialize)]
struct Line<'a> {
    name: &'a str,
    before: &'a Option<Row<'a>>,
    after: &'a Option<Row<'a>>,
    before_spread: Option<Spread>,
    after_spread: Option<Spread>,
    growth: Option<i64>,
    noise: Option<u64>,
    beyond_noise: Option<bool>,
    above_limit: Option<bool>,
    before_waiting_ns: Option<u64>,
    after_waiting_ns: Option<u64>,
}

impl<'a> Line<'a> {
    fn new(change: &'a Change<'a>, verdict: Option<&Verdict<'_>>) -> Self {
        Self {
            name: change.name,
            before: &change.rows[0],
            after: &change.rows[1],
            before_spread: change.spreads[0],
            after_spread: change.spreads[1],
            growth: change.measured().map(|it| it.growth.round() as i64),
            noise: change.measured().and_then(|it| it.noise).map(|noise| noise.round() as u64),
            beyond_noise: change.is_beyond_noise(),
            above_limit: verdict.map(|verdict| verdict.is_above(change.name)),
            before_waiting_ns: change.waiting_ns[0],
            after_waiting_ns: change.waiting_ns[1],
        }
    }
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    if is_standard_stream(&args.before) && is_standard_stream(&args.after) {
        bail!(UsageError("standard input can be A or B, but not both"));
    } else if !matches!(args.inlining.len(), 0 | 2) {
        bail!(UsageError("--inlining needs two binaries: that of A and that of B"));
    } else if !args.inlining.is_empty() && args.options.format == Format::Csv {
        bail!(UsageError("--inlining needs --format table or json"));
    }
    let (measure, paths) = (args.by.measure(), [&args.before, &args.after]);
    let programs = input::open_programs(&args.map)?;
    if programs.len() > 2 {
        bail!(UsageError("-m takes one program for both traces, or one for each"));
    }
    let open = |path: &PathBuf, program| {
        let listing = Listing::of(std::slice::from_ref(path))?;
        let (mut trace, selection) = args.options.select(input::read(&listing, program, &|_, _| {})?)?;
        if let Some(file) = without_off_cpu(&trace).filter(|_| args.by == By::Running) {
            bail!(
                "--by running needs traces recorded with FLIGHTLINE_COUNTERS=off-cpu, and {} is not",
                file.display()
            );
        }
        if let Some(file) = trace.without_allocations().filter(|_| args.by == By::Allocations) {
            bail!(
                "--by allocations has nothing to compare: {} has no allocation counts; {HOW_TO_COUNT}",
                file.display()
            );
        }
        if trace.functions().iter().any(|function| !function.named) {
            warn(format_args!(
                "{}: functions without names are matched by id, which a rebuild changes",
                path.display()
            ));
        }
        args.group.apply(&mut trace);
        anyhow::Ok((trace, selection))
    };
    let opened = [open(paths[0], programs.first())?, open(paths[1], programs.last())?];
    let traces = opened.each_ref().map(|(trace, _)| trace);
    let runs = [0, 1].map(|side| sort_into_runs(paths[side], traces[side]));
    let is_repeated = runs.iter().any(|runs| runs.count() > 1);
    let account = |side: usize| {
        with_progress("accounting", |bar| runs[side].account(&opened[side].1, is_repeated, bar))
    };
    let (before, after) = (account(0)?, account(1)?);
    let diff = Diff::new([&before, &after], measure);
    let verdict = args.fail_above.map(|percent| Verdict::new(&diff, percent, paths)).transpose()?;
    advice::warn_of_unlike_builds(traces);
    advice::warn_of_muting(&diff.muted, args.group.by().is_some(), verdict.is_some());
    let mut changes = Vec::from_iter(&diff.changes);
    if args.options.format == Format::Table {
        let rows = [0, 1].map(|side| Vec::from_iter(changes.iter().filter_map(|it| it.rows[side].clone())));
        advice::note_short_calls(&[(traces[0], &rows[0]), (traces[1], &rows[1])]);
        // The largest groups nearly always have a muted member, so groups keep their places.
        if args.group.by().is_none() {
            changes.sort_by_key(|change| diff.muted.contains(change.name));
        }
    }
    changes
        .truncate(args.top.or((args.options.format == Format::Table).then(usual_rows)).unwrap_or(usize::MAX));
    let mut inlining = None;
    if let [a, b] = &args.inlining[..] {
        let binaries = [Binary::open(a)?, Binary::open(b)?];
        let builds = [0, 1].map(|side| (traces[side], &opened[side].1, &binaries[side]));
        builds.iter().flat_map(|(trace, _, binary)| binary.check_build_ids(trace)).for_each(warn);
        inlining = Some(with_progress("summing", |bar| diff.inlining(builds, bar))?);
    }
    let report = Report {
        functions: changes.iter().map(|change| Line::new(change, verdict.as_ref())).collect(),
        before_self_ns: diff.self_ns[0],
        after_self_ns: diff.self_ns[1],
        by: args.by,
        before_runs: diff.runs[0],
        after_runs: diff.runs[1],
        inlining: inlining.as_deref(),
    };
    let printed = output::to_stdout(|out| match args.options.format {
        Format::Table => {
            let titles = (args.by, row_noun(traces[0]));
            table::write_changes(out, Screen::stdout(), &diff, &changes, titles, verdict.as_ref())?;
            report.inlining.map_or(Ok(()), |it| table::write_inlining(out, Screen::stdout(), it, args.top))
        }
        Format::Json => output::json(out, &report),
        Format::Csv => output::csv(out, CSV_COLUMNS, &report.functions),
    });
    // The verdict stands even if nobody reads the report to its end.
    if let Some(verdict) = verdict {
        verdict.print(&diff, args.by);
        if verdict.is_failure() {
            return Ok(ExitCode::from(LIMIT_PASSED));
        }
    }
    printed?;
    Ok(ExitCode::SUCCESS)
}

/// The runs in the `trace` that was read from `path`, with a warning if they may be no repeats of each other.
fn sort_into_runs<'a>(path: &Path, trace: &'a Trace) -> Runs<'a> {
    let runs =
        if !is_standard_stream(path) && path.is_dir() { Runs::repeated(trace) } else { Runs::single(trace) };
    if let Some([a, b]) = runs.simultaneous().map(|pair| pair.map(Path::display)) {
        warn(format_args!(
            "{a} and {b} count as repeated runs, but overlap in time; if they are processes of one run, give each \
             kind of process a directory of its own"
        ));
    }
    if let Some([a, b]) = runs.of_unlike_builds().map(|pair| pair.map(Path::display)) {
        warn(format_args!("{a} and {b} count as repeated runs, but their build ids differ"));
    }
    runs
}
