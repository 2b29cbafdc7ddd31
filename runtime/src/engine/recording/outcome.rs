//! What comes of a recording or a snapshot, in forms that need no allocation until the program asks for them.

use std::{fmt, io};

use flightline_ring::Totals;

use crate::config::values;
use crate::engine::platform::stderr::say;
use crate::engine::platform::text::{Escaped, PathBuffer};
use crate::engine::platform::{OsError, process};
use crate::{Error, Summary};

/// Why a recording or a snapshot failed.
#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "the writer cannot box it")]
pub(crate) enum Failure {
    Output(PathBuffer, OsError),
    Resources(OsError),
    /// The writer cannot be pinned to this core.
    Pinning(usize),
    /// The calling thread has less than so many bytes of stack left.
    #[cfg(windows)]
    SmallStack(usize),
}

/// What an error means when it comes from an output of ours, if the system's words would mislead.
fn explain(error: OsError) -> Option<&'static str> {
    Some(match error {
        OsError::TIMED_OUT => "it has not taken the data in time",
        OsError::NO_READER => "nothing has opened it for reading",
        OsError::DESCRIPTOR_LOST => {
            "the program closed or reused its descriptor, and it cannot be opened again"
        }
        OsError::WOULD_BLOCK => "another recording is writing to it",
        _ => return None,
    })
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Output(path, error) => {
                write!(f, "cannot write {}: ", Escaped(path.bytes()))?;
                match explain(*error) {
                    Some(words) => f.write_str(words),
                    None => error.fmt(f),
                }
            }
            Self::Resources(error) => {
                write!(f, "cannot get the memory or the thread to record with: {error}")
            }
            Self::Pinning(core) => write!(f, "cannot pin the writer to core {core}"),
            #[cfg(windows)]
            Self::SmallStack(bytes) => {
                write!(f, "the thread that starts it needs {} KiB of free stack", bytes >> 10)
            }
        }
    }
}

impl Failure {
    /// Says that the recording has ended for this reason.
    pub(crate) fn report(&self) {
        say(format_args!("{self}; recording is off from here, and the program goes on"));
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Output(path, error) => {
                let plain = io::Error::from(error);
                let source = explain(error).map(|words| io::Error::new(plain.kind(), words)).unwrap_or(plain);
                Self::Output { path: process::path_from(path.bytes()), source }
            }
            Failure::Resources(error) => Self::Resources(error.into()),
            Failure::Pinning(core) => values::WRITER_CPU.refuse(core),
            #[cfg(windows)]
            Failure::SmallStack(_) => Self::Resources(io::Error::other(failure.to_string())),
        }
    }
}

/// A finished file.
#[derive(Clone)]
pub(crate) struct SavedFile {
    pub(crate) path: PathBuffer,
    pub(crate) totals: Totals,
}

impl From<SavedFile> for Summary {
    fn from(SavedFile { path, totals }: SavedFile) -> Self {
        Self {
            path: process::path_from(path.bytes()),
            events: totals.events,
            dropped_calls: totals.all_dropped_calls(),
        }
    }
}

pub(crate) type SaveResult = Result<SavedFile, Failure>;
