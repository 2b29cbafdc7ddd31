//! `flightline hotspots`.

use std::io::{self, Write};

use anyhow::{Result, bail};
use flightline_analysis::model::samples::{FEWEST_SAMPLES, missing_samples};
use flightline_analysis::report::hotspots::{Hotspot, Hotspots, Wanted, hotspots};
use flightline_analysis::{GroupBy, Selection, Trace};
use serde::Serialize;

use super::{ReportArgs, inside};
use crate::input::GroupArgs;
use crate::output::{self, Format};
use crate::table::{Column, Screen, Table, usual_rows};
use crate::terminal::{note, with_progress};
use crate::units;

const EXAMPLES: &str = "\
Examples:
  flightline hotspots app.xray --top 20
  flightline hotspots app.xray --of Scene::draw
  flightline hotspots app.xray --group crate --since 2s

It needs samples: record with FLIGHTLINE_SAMPLE=on, as a program with sleds does by default.";

const CSV_COLUMNS: &str = "name,samples,self_ns,total_samples,total_ns,module,traced,partial";

#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Only inside the calls of this function: its full name, a unique suffix or a glob
    #[arg(long, value_name = "FUNCTION")]
    of: Option<String>,

    /// Only the first N functions [default: all, or 100 in a table on a terminal]
    #[arg(long, value_name = "N")]
    top: Option<usize>,

    #[command(flatten)]
    group: GroupArgs,

    #[command(flatten)]
    report: ReportArgs,
}

#[derive(Serialize)]
struct Report<'a> {
    samples: u64,
    lost_samples: u64,
    functions: &'a [Hotspot],
}

pub(crate) fn run(args: Args) -> Result<()> {
    let trace = args.report.input.open()?;
    let selection = args.report.options.selection.resolve(&trace)?;
    if !trace.files().iter().any(inside::was_sampled) {
        bail!("the trace has no samples: record it with FLIGHTLINE_SAMPLE=on");
    }
    let wanted =
        args.of.as_deref().map(|pattern| Wanted::find(&trace, pattern, args.group.by())).transpose()?;
    let mut found =
        with_progress("counting", |bar| hotspots(&trace, &selection, wanted.as_ref(), args.group.by(), bar))?;
    let (samples, format) = (found.sampling.samples, args.report.options.format);
    if samples < FEWEST_SAMPLES {
        found.functions.clear();
    }
    let top = args.top.or((format == Format::Table).then(usual_rows)).unwrap_or(usize::MAX);
    let functions = &found.functions[..top.min(found.functions.len())];
    output::to_stdout(|out| match format {
        Format::Table => write_table(out, Screen::stdout(), &found, top),
        Format::Json => {
            output::json(out, &Report { samples, lost_samples: found.sampling.lost(), functions })
        }
        Format::Csv => output::csv(out, CSV_COLUMNS, functions),
    })?;
    if samples < FEWEST_SAMPLES {
        note(format_args!(
            "with {}, there are too few to name a function: record for longer, or with a higher FLIGHTLINE_SAMPLE",
            units::counted(samples, "sample")
        ));
    }
    missing_samples(&found.sampling).for_each(note);
    inside::note_unsampled_files(&trace);
    Ok(())
}

/// Writes the `top` functions that have enough samples of their own.
fn write_table(out: &mut dyn Write, screen: Screen, found: &Hotspots, top: usize) -> io::Result<()> {
    let (samples, time) = (units::counted(found.sampling.samples, "sample"), units::estimate(found.ns));
    writeln!(
        out,
        "{}",
        screen.bold().apply_to(screen.fit(&format!("{time} on the CPU, estimated from {samples}")))
    )?;
    let is_telling = |row: &&Hotspot| row.samples >= FEWEST_SAMPLES;
    let shown = Vec::from_iter(found.functions.iter().filter(is_telling).take(top));
    if !shown.is_empty() {
        writeln!(out)?;
    }
    table_of(shown.iter().copied(), found.ns).write(out, screen)?;
    let rest = found.functions.iter().filter(|row| row.samples > 0).count() - shown.len();
    if rest > 0 {
        let ns = shown.iter().fold(found.ns, |rest, row| rest.saturating_sub(row.self_ns));
        let why = if shown.len() < top {
            format!(" and fewer than {FEWEST_SAMPLES} samples each")
        } else {
            String::new()
        };
        writeln!(
            out,
            "and {}, with {} of the time{why}",
            units::counted(rest as u64, "more function"),
            units::share(ns, found.ns)
        )?;
    }
    Ok(())
}

/// Each of `rows` with its share of `all_ns`.
fn table_of<'a>(rows: impl Iterator<Item = &'a Hotspot>, all_ns: u64) -> Table {
    let number = Column::number;
    let mut table = Table::new([
        number("self"),
        number("share").optional(2),
        number("samples"),
        number("total").optional(3),
        number("of samples").optional(3),
        Column::name("function"),
        Column::text("in").optional(4),
    ]);
    for row in rows {
        table.row([
            &units::estimate(row.self_ns),
            &units::share(row.self_ns, all_ns),
            &units::count(row.samples),
            &units::estimate(row.total_ns),
            &units::count(row.total_samples),
            &row.name,
            row.module.as_deref().filter(|module| row.name != format!("[{module}]")).unwrap_or_default(),
        ]);
    }
    table
}

/// It spares a trace without samples the walk.
pub(crate) fn count_samples(trace: &Trace, selection: &Selection, by: Option<GroupBy>) -> Result<Hotspots> {
    if !trace.has_samples() {
        return Ok(Hotspots::default());
    }
    Ok(with_progress("counting", |bar| hotspots(trace, selection, None, by, bar))?)
}

/// What samples say of the functions whose calls an account lacks.
pub(crate) struct MutedTime(pub(crate) Hotspots);

impl MutedTime {
    /// `trace` is not grouped yet.
    pub(crate) fn find(trace: &Trace, selection: &Selection, by: Option<GroupBy>) -> Result<Self> {
        let has_partial = trace.functions().iter().any(|function| function.partial);
        Ok(Self(if has_partial { count_samples(trace, selection, by)? } else { Hotspots::default() }))
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &Hotspot> {
        self.0.functions.iter().filter(|row| row.partial && row.total_samples >= FEWEST_SAMPLES)
    }

    /// Writes the `top` rows, if there are any.
    pub(crate) fn write(&self, out: &mut dyn Write, screen: Screen, top: usize) -> io::Result<()> {
        if self.rows().take(top).next().is_none() {
            return Ok(());
        }
        let samples = units::counted(self.0.sampling.samples, "sample");
        let title = format!("Partial functions on the CPU, in all of their calls, estimated from {samples}");
        writeln!(out, "\n{}", screen.wrap(&title))?;
        table_of(self.rows().take(top), self.0.ns).write(out, screen)
    }
}
