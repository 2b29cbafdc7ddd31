//! What can go wrong in reading: errors stop it, warnings come with what was readable.

use std::path::PathBuf;
use std::{fmt, io};

use flightline_format::event::EXTENSION_VERSION;
use flightline_format::{DecodeError, map};

use super::signature::{Compression, Packing};
use super::{MAX_DEPTH, MAX_PAYLOAD};

/// Why a trace cannot be read.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum Error {
    #[error("cannot read {path}")]
    Io { path: PathBuf, source: io::Error },
    #[error(
        "cannot unpack {path} into a temporary file ({} says where)",
        crate::util::system::TEMPORARY_FOLDER
    )]
    Spool { path: PathBuf, source: io::Error },
    #[error("cannot unpack {path}, which begins as {compression} does")]
    Unpack { path: PathBuf, compression: Compression, source: io::Error },
    #[error(
        "{path} is {}{}, not a trace: unpack it first, with `{}`",
        packing.kind,
        outer.map(|outer| format!(" inside {outer}")).unwrap_or_default(),
        packing.command
    )]
    Packed { path: PathBuf, packing: Packing, outer: Option<Compression> },
    #[error("{path} is empty: nothing was written to it")]
    Empty { path: PathBuf },
    #[error(
        "{path} is an ELF binary, not a trace: the trace is the plain argument, and a binary goes after -m, \
         with one -m for each"
    )]
    Binary { path: PathBuf },
    #[error("{path} is a name map, not a trace: the trace has the same name without `{}`", map::SUFFIX)]
    NameMap { path: PathBuf },
    #[error("{path} holds a trace that is cut short, and then another: read each from a file of its own")]
    RunTogether { path: PathBuf },
    #[error("{path} is not an XRay trace: {reason}")]
    NotATrace { path: PathBuf, reason: String },
    #[error(
        "{path} holds Flightline events of version {version}, and this program reads up to version \
         {EXTENSION_VERSION}: upgrade it"
    )]
    TooNew { path: PathBuf, version: u16 },
    #[error("{path} changed while it was being read, at byte {offset}")]
    Changed { path: PathBuf, offset: u64 },
    #[error(
        "{path} was deleted or replaced while it was being read; a higher `ulimit -n` keeps more files open"
    )]
    Gone { path: PathBuf },
    #[error("cannot follow {path}: {reason}")]
    NotFollowed { path: PathBuf, reason: &'static str },
    #[error("{path}: calls nest deeper than the limit of {MAX_DEPTH}, at byte {offset}")]
    TooDeep { path: PathBuf, offset: u64 },
}

/// Something that the reader of a report should know about one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// The file.
    pub path: PathBuf,
    /// Where in it, counted after unpacking.
    pub offset: Option<u64>,
    /// What.
    pub problem: Problem,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.path.display())?;
        if let Some(offset) = self.offset {
            write!(f, "at byte {offset}: ")?;
        }
        self.problem.fmt(f)
    }
}

/// The subject of a [`Warning`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum Problem {
    #[error("the file is cut short; what comes before was read")]
    Cut,
    #[error("the file has no end record: it is cut short, still being written, or its program was killed")]
    NoEnd,
    #[error("an unknown amount is missing, so counts and times may be too low; `flightline info` says why")]
    UnknownLoss,
    #[error("the {0} stream is cut short or damaged ({1}); what comes before was read")]
    Unpack(Compression, String),
    #[error("damaged ({cause}); {skipped} bytes were skipped")]
    Damaged { cause: Damage, skipped: u64 },
    #[error("damaged in {0} more places")]
    MoreDamage(u64),
    #[error("damaged: the end record counts {claimed} events, but the file holds {found}")]
    WrongTotal { claimed: u64, found: u64 },
    #[error("a thread's clock steps back; calls that span such a step may seem longer than they were")]
    TimeStepsBack,
    #[error("the header gives no clock frequency, so one tick is shown as one nanosecond")]
    NoFrequency,
    #[error("the trace is empty: it holds no events")]
    NoEvents,
    #[error("named more than once, and read once")]
    Repeated,
    #[error("holds the same calls as {0}, so they count twice: it seems to be a copy")]
    Copy(PathBuf),
    #[error("left out, though it may be a trace: {0}")]
    LeftOut(String),
    #[error("shares no clock with the other files, so it is placed at the start")]
    Unaligned,
    /// One that is only to be shown, such as what an earlier scan has found.
    #[error("{0}")]
    Worded(String),
}

/// What is wrong with bytes that were skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum Damage {
    #[error("{0}")]
    Record(DecodeError),
    #[error("a block ends inside a record, as clang's runtime leaves it after a typed event")]
    ShortBlock,
    #[error("no block starts here")]
    NoBlock,
    #[error("zeros stand where records should")]
    Zeros,
    #[error("a record is out of place")]
    Misplaced,
    #[error("an event claims more than the limit of {MAX_PAYLOAD} bytes")]
    HugePayload,
}
