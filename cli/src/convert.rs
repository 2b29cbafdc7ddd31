//! `flightline convert`: the trace, or a window of it, for another tool.

mod dataset;
mod destination;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use flightline_analysis::export::{self, Export, ExportResult, Notice, gzipped};
use flightline_analysis::text::printable;
use flightline_analysis::{Selection, Trace};
use flightline_format::event::Origin;

use self::dataset::Folder;
use self::destination::Destination;
use crate::files;
use crate::input::{GroupArgs, SelectionArgs, TraceArgs, UsageError};
use crate::output::to_stdout;
use crate::reports::inside;
use crate::terminal::{warn, with_progress};

const EXAMPLES: &str = "Examples:
  flightline convert -f perfetto -o app.pftrace app.xray
  flightline convert -f chrome -o slow.json.gz --since 1.2s --until 1.3s app.xray
  flightline convert -f svg -o flame.svg --thread main app.xray
  flightline convert -f svg -o crates.svg --group crate app.xray
  flightline convert -f svg -o heap.svg --weight allocations app.xray
  flightline convert -f pprof -o app.pb.gz app.xray
  flightline convert -f parquet -o fleet/ traces/
  flightline convert -f xray -o mended.xray -m ./server xray-log.server.a1B2c3";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    input: TraceArgs,

    /// The format to write
    #[arg(short, long, ignore_case = true)]
    format: Format,

    /// The file to write, gzipped if its name ends in .gz; `-` is standard output; for ctf and parquet, a folder
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// Keep only the N longest calls, for chrome and perfetto; marks, frames and counters all stay
    #[arg(long, value_name = "N")]
    max_events: Option<u64>,

    /// What the stacks of folded and svg are weighted by [default: time]
    #[arg(long, value_name = "BY", ignore_case = true)]
    weight: Option<Weight>,

    #[command(flatten)]
    group: GroupArgs,

    #[command(flatten)]
    selection: SelectionArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// Trace Event JSON, for chrome://tracing and others
    Chrome,
    /// Perfetto's protobuf, for ui.perfetto.dev
    Perfetto,
    /// CTF 1.8 with LTTng-UST's function events, and a symbol file
    Ctf,
    /// One line for each stack, with its self time in nanoseconds
    Folded,
    /// A flame graph
    Svg,
    /// A profile for Go's pprof, with samples, exact times and allocations
    Pprof,
    /// Tables for DuckDB, Spark and the like, added to those that are in the folder
    Parquet,
    /// A trace that llvm-xray accepts, with its names in OUT.map
    Xray,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Weight {
    /// Time, with the sampled functions below each traced call
    Time,
    /// Time, without any estimate
    TracedTime,
    /// The number of allocations
    Allocations,
    /// Their bytes
    AllocatedBytes,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let Args { input, format, output, max_events, weight, group, selection } = args;
    if max_events.is_some() && !matches!(format, Format::Chrome | Format::Perfetto) {
        bail!(UsageError("--max-events is for -f chrome and -f perfetto"));
    } else if group.by().is_some() && !matches!(format, Format::Folded | Format::Svg | Format::Pprof) {
        bail!(UsageError("--group is for -f folded and -f svg, and for -f pprof"));
    } else if weight.is_some() && !matches!(format, Format::Folded | Format::Svg) {
        bail!(UsageError("--weight is for -f folded and -f svg"));
    }
    let weight = match weight.unwrap_or(Weight::Time) {
        Weight::Time => export::Weight::Time,
        Weight::TracedTime => export::Weight::TracedTime,
        Weight::Allocations => export::Weight::Allocations,
        Weight::AllocatedBytes => export::Weight::AllocatedBytes,
    };
    let (listing, maps) = (input.list()?, input.map_paths());
    let destination = Destination::new(&output, listing.inputs().chain(&maps));
    destination.check(format)?;
    // A dataset keeps recordings apart.
    let mut trace = if format == Format::Parquet {
        input.read_listed(&listing)
    } else {
        input.open_listed(&listing, &|_, _| {})
    }?;
    if matches!(weight, export::Weight::Allocations | export::Weight::AllocatedBytes)
        && !trace.has_allocations()
    {
        bail!("this trace has no allocations to weight by; {}", inside::HOW_TO_COUNT);
    } else if matches!(format, Format::Folded | Format::Svg | Format::Pprof) {
        inside::note_what_is_missing(&trace);
    }
    group.apply(&mut trace);
    let mut dataset = None;
    convert(&trace, &selection.resolve(&trace)?, &destination, |export| match format {
        Format::Chrome => to_file(&destination, |out| export.chrome(max_events, out)),
        Format::Perfetto => to_file(&destination, |out| export.perfetto(max_events, out)),
        Format::Folded => to_file(&destination, |out| export.folded(weight, out)),
        Format::Svg => to_file(&destination, |out| export.svg(weight, out)),
        // It is compressed, whatever its name.
        Format::Pprof => Ok(export.pprof(&mut destination.create()?)?),
        Format::Xray => to_xray(export, Origin::Converted, &destination),
        Format::Parquet => {
            Ok(export.parquet(dataset.insert(Folder::open(&output).context("cannot make the folder")?))?)
        }
        Format::Ctf => {
            destination.prepare_folder()?;
            Ok(export.ctf(|file| destination.create_in_folder(file))?)
        }
    })?;
    if let Some(folder) = dataset {
        to_stdout(|out| writeln!(out, "{}", printable(&folder.into_summary())))?;
    }
    Ok(())
}

/// Writes all that is readable of `trace` to `output` as a whole, recovered trace, with its map.
pub(crate) fn mend(trace: &Trace, output: &Path) -> Result<()> {
    let destination = Destination::new(output, trace.files().iter().map(|file| &file.path));
    destination.check(Format::Xray)?;
    convert(trace, &Selection::all(trace), &destination, |export| {
        to_xray(export, Origin::Recovered, &destination)
    })
}

fn convert(
    trace: &Trace,
    selection: &Selection,
    destination: &Destination<'_>,
    write: impl FnOnce(Export<'_>) -> Result<Vec<Notice>>,
) -> Result<()> {
    let notices = with_progress("writing", |progress| write(Export { trace, selection, progress }))
        .with_context(|| destination.to_string())?;
    notices.iter().for_each(warn);
    Ok(())
}

fn to_file(
    destination: &Destination<'_>,
    write: impl FnOnce(&mut dyn Write) -> ExportResult,
) -> Result<Vec<Notice>> {
    let mut out = destination.create()?;
    Ok(if files::is_gzipped(destination.path) { gzipped(&mut out, write) } else { write(&mut out) }?)
}

fn to_xray(export: Export<'_>, origin: Origin, destination: &Destination<'_>) -> Result<Vec<Notice>> {
    let mut map = Vec::new();
    let notices = to_file(destination, |out| export.xray(origin, out, &mut map))?;
    files::write_map(destination.path, &map)?;
    Ok(notices)
}
