//! From the arguments to the files that are read: directories, `-`, and the maps that a glob takes in.

use std::io::{self, ErrorKind, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use flightline_analysis::text::first_few;
use flightline_analysis::{Error, STANDARD_INPUT, peek_header};
use flightline_format::{Header, map};
use flightline_ring::persisted;

use super::UsageError;
use super::file_names::is_named_as_trace;
use crate::files::{entries, is_ring, is_standard_stream};
use crate::terminal::{note, warn};

/// How many of a directory's other entries a message names.
const NAMES_SHOWN: usize = 5;

/// What the arguments stand for.
#[derive(Debug, Default)]
pub(crate) struct Listing {
    pub(crate) traces: Vec<PathBuf>,
    /// The files of directories that may be traces but cannot be read, with the reasons.
    pub(super) unreadable: Vec<(PathBuf, String)>,
    /// The maps that were named as arguments.
    maps: Vec<PathBuf>,
}

impl Listing {
    /// Says what it passes over, apart from maps, and fails if no trace is left.
    pub(crate) fn of(arguments: &[PathBuf]) -> Result<Self> {
        let (mut listing, mut without_traces) = (Self::default(), Vec::new());
        #[cfg(windows)]
        let arguments =
            &Vec::from_iter(arguments.iter().flat_map(|argument| super::wildcards::expand(argument)));
        for argument in arguments {
            if is_standard_stream(argument) {
                if io::stdin().is_terminal() {
                    bail!(UsageError("`-` reads standard input, which is a terminal: pipe a trace in"));
                }
                listing.traces.push(STANDARD_INPUT.into());
            } else if argument.is_dir() {
                let mut directory = Directory::read(argument)?;
                if directory.traces.is_empty() {
                    without_traces.push(directory.why_no_traces());
                } else {
                    directory.note_skipped_entries();
                }
                listing.traces.append(&mut directory.traces);
                listing.unreadable.append(&mut directory.unreadable);
            // Looking into a pipe would take its first bytes away.
            } else if argument.is_file() && peek_header(argument).is_err_and(|error| is_map(argument, &error))
            {
                listing.maps.push(argument.clone());
            } else {
                listing.traces.push(argument.clone());
            }
        }
        let failure = without_traces.pop_if(|_| listing.traces.is_empty());
        without_traces.into_iter().for_each(warn);
        match (failure, listing.maps.first()) {
            (Some(failure), _) => bail!(failure),
            (None, Some(map)) if listing.traces.is_empty() => bail!(Error::NameMap { path: map.clone() }),
            _ => Ok(listing),
        }
    }

    /// The files that an output must not overwrite.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.traces.iter().chain(&self.maps)
    }
}

/// Whether the file that was refused with `error` is one of our maps. A kill can leave one empty or unfinished, and
/// then it is known only by the trace beside it.
fn is_map(path: &Path, error: &Error) -> bool {
    let has_suffix = path.as_os_str().as_encoded_bytes().ends_with(map::SUFFIX.as_bytes());
    matches!(error, Error::NameMap { .. }) || has_suffix && path.with_extension("").is_file()
}

/// The entries of one directory, by kind and in the order of their names.
#[derive(Default)]
struct Directory {
    path: PathBuf,
    traces: Vec<PathBuf>,
    unreadable: Vec<(PathBuf, String)>,
    /// The names of the rest. Those of subdirectories end in a slash.
    others: Vec<String>,
    has_rings: bool,
}

impl Directory {
    fn read(path: &Path) -> Result<Self> {
        let entries = entries(path)?;
        let has_rings = entries.iter().any(|entry| is_ring(entry));
        let mut directory = Self { path: path.to_owned(), has_rings, ..Self::default() };
        entries.into_iter().for_each(|entry| directory.add(entry));
        Ok(directory)
    }

    fn add(&mut self, path: PathBuf) {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if path.is_dir() {
            let holds_rings =
                || entries(&path).is_ok_and(|entries| entries.iter().any(|entry| is_ring(entry)));
            if name.starts_with(persisted::DIRECTORY_PREFIX) && holds_rings() {
                self.has_rings = true;
            } else {
                self.others.push(name + "/");
            }
            return;
        }
        // The link that rings have to their stream leads to a trace that lacks what they hold.
        let is_stream_link = name == persisted::STREAM && self.has_rings;
        // A hidden file is often a copy in the making, and a pipe might never answer.
        if name.starts_with('.') || is_stream_link || path.metadata().is_ok_and(|it| !it.is_file()) {
            return self.others.push(name);
        }
        match peek_header(&path) {
            Ok(header) if is_named_as_trace(&name) || is_plausible(&header) => self.traces.push(path),
            Err(error) if is_map(&path, &error) => {}
            Err(error) if may_be_trace(&name, &error) => {
                self.unreadable.push((path, format!("{:#}", anyhow::Error::new(error))));
            }
            _ => self.others.push(name),
        }
    }

    fn note_skipped_entries(&self) {
        if self.has_rings {
            warn(self.rings_advice());
        }
        if !self.others.is_empty() {
            note(format_args!(
                "read only the traces in {}, and not {}",
                self.path.display(),
                self.other_names()
            ));
        }
    }

    fn why_no_traces(&self) -> String {
        let path = self.path.display();
        match self.unreadable.first() {
            _ if self.has_rings => self.rings_advice(),
            Some((_, reason)) => format!("the directory {path} holds no trace that can be read: {reason}"),
            None if self.others.is_empty() => format!("the directory {path} holds no traces"),
            None if self.others.iter().any(|name| name.ends_with('/')) => format!(
                "the directory {path} holds no traces, only {}; subdirectories are read only when they are named",
                self.other_names()
            ),
            None => format!("the directory {path} holds no traces, only {}", self.other_names()),
        }
    }

    fn rings_advice(&self) -> String {
        let path = self.path.display();
        format!("{path} holds persisted rings, which only `flightline recover {path} -o OUT` reads")
    }

    fn other_names(&self) -> String {
        first_few(self.others.iter(), NAMES_SHOWN)
    }
}

/// A header of clang's has no signature, and any file that begins with a small number passes for one. But its
/// runtime always sets both flags, and gives a real clock's frequency.
fn is_plausible(header: &Header) -> bool {
    let is_clock_rate = (1_000_000..=100_000_000_000).contains(&header.frequency);
    header.is_flightline() || header.constant_tsc && header.nonstop_tsc && is_clock_rate
}

fn may_be_trace(name: &str, error: &Error) -> bool {
    is_named_as_trace(name)
        || matches!(error, Error::Io { source, .. } if source.kind() != ErrorKind::NotFound)
}
