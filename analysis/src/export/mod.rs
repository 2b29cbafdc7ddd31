//! A trace, or part of one, in the formats of other tools. `docs/exports.md` describes what each holds.
//!
//! Every export streams. All see the trace cut to the selection's window. Chrome's and
//! Perfetto's formats share `tracks`; folded stacks, the flame graph and pprof's format share `stacks`.

mod chrome;
mod ctf;
mod fields;
mod output;
mod parquet;
mod perfetto;
mod pprof;
mod stacks;
mod svg;
#[cfg(test)]
mod tests;
mod tracks;
mod xray;

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use flightline_format::event::Origin;

pub use self::ctf::CtfFile;
pub use self::parquet::Dataset;
use self::stacks::WeightedStacks;
pub use crate::model::flame::Weight;
use crate::model::window::WindowCutter;
use crate::trace::{Error, Selection, Trace};
use crate::util::Progress;
use crate::walk::{self, Visitor};

/// Where ids start for threads whose own cannot be used. Linux gives none so large.
const FIRST_SPARE_TID: u32 = 1 << 23;

/// Part of a trace, to be written in any format. Writers need no buffer, and the first failed write ends the work.
#[derive(Clone, Copy)]
pub struct Export<'a> {
    /// The trace.
    pub trace: &'a Trace,
    /// Its threads and window. Calls are cut to the window.
    pub selection: &'a Selection,
    /// Gets the progress.
    pub progress: Progress<'a>,
}

/// The notices of a finished export.
pub type ExportResult = Result<Vec<Notice>, ExportError>;

/// Why an export is incomplete.
#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    /// The trace could not be read to its end.
    #[error(transparent)]
    Read(#[from] Error),
    /// The output could not be written.
    #[error("cannot write the export")]
    Write(#[from] io::Error),
    /// What did not fit in memory could not be kept.
    #[error("cannot use a temporary file ({} says where)", crate::util::system::TEMPORARY_FOLDER)]
    Spool(#[source] io::Error),
}

impl Export<'_> {
    /// Trace Event JSON, with only the `max_calls` longest calls if that is given.
    pub fn chrome(self, max_calls: Option<u64>, out: &mut dyn Write) -> ExportResult {
        chrome::write(self, max_calls, out)
    }

    /// Perfetto's protobuf, with only the `max_calls` longest calls if that is given.
    pub fn perfetto(self, max_calls: Option<u64>, out: &mut dyn Write) -> ExportResult {
        perfetto::write(self, max_calls, out)
    }

    /// One line for each stack, with its own `weight`. Time is in nanoseconds.
    pub fn folded(self, weight: Weight, out: &mut dyn Write) -> ExportResult {
        let stacks = WeightedStacks::collect(self, weight)?;
        stacks.write_folded(out)?;
        Ok(stacks.notices)
    }

    /// A flame graph.
    pub fn svg(self, weight: Weight, out: &mut dyn Write) -> ExportResult {
        let stacks = WeightedStacks::collect(self, weight)?;
        svg::write(&stacks, out)?;
        Ok(stacks.notices)
    }

    /// A profile for Go's `pprof`, compressed as that format asks.
    pub fn pprof(self, out: &mut dyn Write) -> ExportResult {
        gzipped(out, |out| pprof::write(self, out))
    }

    /// A CTF 1.8 trace, whose files `create` opens one after another.
    pub fn ctf<W: Write>(self, create: impl FnMut(CtfFile) -> io::Result<W>) -> ExportResult {
        ctf::write(self, create)
    }

    /// A file in each table of `dataset` for each recording. It has what lies wholly in the window.
    pub fn parquet(self, dataset: &impl Dataset) -> ExportResult {
        parquet::write(self, dataset)
    }

    /// A Flightline trace that `llvm-xray` accepts, and its name map.
    pub fn xray(self, origin: Origin, out: &mut dyn Write, map: &mut dyn Write) -> ExportResult {
        xray::write(self, origin, out, map)
    }

    /// Walks the selection, cut to its window. The cutter knows what it could not pass on.
    fn walk<'v, V: Visitor>(self, visitor: &'v mut V) -> Result<WindowCutter<'v, V>, Error> {
        let Self { trace, selection, progress } = self;
        let mut cutter = WindowCutter::new(trace, selection.window, visitor);
        let window =
            if trace.tally().frames > 0 { trace.reaching_ends(selection.window) } else { selection.window };
        walk::threads(trace, &Selection { window, ..selection.clone() }, progress, &mut cutter)?;
        Ok(cutter)
    }
}

/// Compresses what `export` writes. It favours speed: traces repeat themselves enough.
pub fn gzipped(out: &mut dyn Write, export: impl FnOnce(&mut dyn Write) -> ExportResult) -> ExportResult {
    let mut encoder = GzEncoder::new(out, Compression::new(2));
    let notices = export(&mut encoder)?;
    encoder.finish()?;
    Ok(notices)
}

/// Something that an export left out, or that may stop another tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum Notice {
    #[error(
        "the JSON takes {} MiB, and Chrome's trace viewer loads about {} MiB: use -f perfetto or \
         `flightline view`, or export less with --since and --until, --thread or --max-events",
        bytes >> 20,
        chrome::LOADABLE_SIZE >> 20
    )]
    TooLargeForChrome { bytes: u64 },
    #[error("kept the {kept} longest calls, and left out {left_out} of at most {longest} ns each")]
    ShortCallsLeftOut { kept: u64, left_out: u64, longest: u64 },
    #[error(
        "left out {calls} calls that are more than {} deep, since Perfetto would draw their callers wrongly; \
         `flightline view` shows them",
        tracks::MAX_DEPTH
    )]
    DeepCallsLeftOut { calls: u64 },
    #[error("{calls} calls were dropped while recording, and their time is in no stack")]
    Gaps { calls: u64 },
    #[error("{calls} calls deeper than {} count as their callers' self time", stacks::MAX_DEPTH)]
    DeepCallsMerged { calls: u64 },
    #[error("left out {0} allocations that were made outside all traced calls; -f pprof has them")]
    AllocationsOutsideCalls(u64),
    #[error("left out {exits} exits whose entries are not in the trace, as after a ring wraps")]
    OrphanExits { exits: u64 },
    #[error("left out {events} typed events whose types, from 0xf100 to 0xf1ff, are reserved")]
    ReservedEvents { events: u64 },
    #[error("left out {events} of XRay's typed events, which are in no table; `flightline dump` shows them")]
    TypedEvents { events: u64 },
}

impl Notice {
    fn of_orphan_exits(exits: u64) -> Option<Self> {
        (exits > 0).then_some(Self::OrphanExits { exits })
    }
}
