//! The arguments that say which traces to read and which part of them.

mod file_names;
mod grouping;
mod listing;
mod names;
#[cfg(windows)]
mod wildcards;

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use flightline_analysis::symbols::Program;
use flightline_analysis::text::first_few;
use flightline_analysis::{Error, Progress, Scans, Selection, Thread, Trace, Window};

use self::file_names::numbered_files;
pub(crate) use self::grouping::GroupArgs;
pub(crate) use self::listing::Listing;
pub(crate) use self::names::open_programs;
use crate::terminal::{note, warn, with_progress};
use crate::units;

const THREADS_SHOWN: usize = 8;

/// A mistake in the command line that its parser cannot see. It gives exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct UsageError(pub(crate) &'static str);

pub(crate) fn parse_pid(text: &str) -> Result<u32, &'static str> {
    text.trim().parse().ok().filter(|&pid| pid != 0).ok_or("expected the id of one process, such as 4711")
}

/// The traces, and where their names come from.
#[derive(clap::Args, Debug)]
pub(crate) struct TraceArgs {
    /// Traces (plain, gzip or zstd), directories of them, or - for standard input; all are merged on one time axis
    #[arg(value_name = "TRACE", required = true)]
    pub(crate) traces: Vec<PathBuf>,

    /// Take the names for a clang trace from its binary, or from a YAML or Flightline map; repeat it for shared
    /// libraries, with N=LIBRARY for one whose object number is N
    #[arg(short, long, value_name = "BINARY")]
    pub(crate) map: Option<Vec<PathBuf>>,
}

impl TraceArgs {
    /// Opens the traces with a progress bar, and prints their warnings.
    pub(crate) fn open(&self) -> Result<Trace> {
        self.open_listed(&self.list()?, &|_, _| {})
    }

    /// Finds the files that the arguments stand for.
    pub(crate) fn list(&self) -> Result<Listing> {
        Listing::of(&self.traces)
    }

    /// The files that `-m` names.
    pub(crate) fn map_paths(&self) -> Vec<PathBuf> {
        self.map.iter().flatten().map(|argument| names::split_number(argument).1).collect()
    }

    /// As [`Self::open`], for files that were listed earlier, and also reports the progress to `listener`.
    pub(crate) fn open_listed(&self, listing: &Listing, listener: Progress<'_>) -> Result<Trace> {
        self.open_scanned(listing, None, listener)
    }

    /// As [`Self::open`], for files that are known to belong together, even if one ended before the next began.
    pub(crate) fn open_as_one_run(&self) -> Result<Trace> {
        self.read_listed(&self.list()?)
    }

    /// The same, for files that were listed earlier.
    pub(crate) fn read_listed(&self, listing: &Listing) -> Result<Trace> {
        read(listing, self.program()?.as_ref(), &|_, _| {})
    }

    /// As [`Self::open_listed`], with what earlier `scans` of the same files have found.
    pub(crate) fn open_scanned(
        &self,
        listing: &Listing,
        scans: Option<&mut Scans>,
        listener: Progress<'_>,
    ) -> Result<Trace> {
        let trace = read_with(listing, self.program()?.as_ref(), scans, listener)?;
        note_separate_runs(&trace);
        Ok(trace)
    }

    fn program(&self) -> Result<Option<Program>> {
        let mut programs = open_programs(self.map.as_deref().unwrap_or_default())?;
        if programs.len() > 1 {
            bail!(UsageError(
                "-m takes one program and its shared libraries; a library's YAML map needs its object number, as \
                 in -m 1=lib.yaml"
            ));
        }
        Ok(programs.pop())
    }
}

/// Opens the listed traces with the names of `program`, and prints their warnings.
pub(crate) fn read(listing: &Listing, program: Option<&Program>, listener: Progress<'_>) -> Result<Trace> {
    read_with(listing, program, None, listener)
}

fn read_with(
    listing: &Listing,
    program: Option<&Program>,
    scans: Option<&mut Scans>,
    listener: Progress<'_>,
) -> Result<Trace> {
    let mut trace = with_progress("reading", |bar| {
        Trace::open_with(&listing.traces, scans, &|done, total| {
            bar(done, total);
            listener(done, total);
        })
    })
    .map_err(explain_missing)?;
    for (path, reason) in &listing.unreadable {
        trace.leave_out(path.clone(), reason.clone());
    }
    trace.warnings().iter().for_each(warn);
    names::name_functions(&mut trace, program);
    Ok(trace)
}

/// Adds the likely reason to the error for a trace that is not there.
fn explain_missing(error: Error) -> anyhow::Error {
    let Error::Io { path, source } = &error else { return error.into() };
    if source.kind() != ErrorKind::NotFound {
        return error.into();
    }
    let hint = match &numbered_files(path)[..] {
        [] => {
            return anyhow!(
                "{error}: {source}; a program records only with FLIGHTLINE=1 or FLIGHTLINE=flight set"
            );
        }
        [only] => format!("try {}", only.display()),
        [first, .., last] => format!("try those from {} to {}", first.display(), last.display()),
    };
    anyhow!("{error}: {source}; snapshots and parts are numbered: {hint}")
}

/// A glob easily takes in a file that an earlier run left behind.
fn note_separate_runs(trace: &Trace) {
    let files: Vec<_> = trace.files().iter().filter(|file| file.tally.events > 0).collect();
    let mut recordings: Vec<_> = files.chunk_by(|a, b| a.recording == b.recording).collect();
    recordings.sort_by_key(|parts| parts[0].start);
    let Some(mut latest) = recordings.first().map(|parts| parts[0]) else { return };
    for parts in recordings {
        if parts[0].recording != latest.recording && parts[0].start > latest.last {
            return note(format_args!(
                "these files are of several recordings that do not overlap in time, and are merged: {} ends {} \
                 before {} begins, so it may be left from an earlier run",
                latest.path.display(),
                units::duration(parts[0].start - latest.last),
                parts[0].path.display()
            ));
        }
        latest = parts.iter().copied().fold(latest, |a, b| if b.last > a.last { b } else { a });
    }
}

/// The part of the trace to look at.
#[derive(clap::Args, Debug, Default)]
#[command(next_help_heading = "Selection")]
pub(crate) struct SelectionArgs {
    /// Leave out what is earlier than this time from the trace's start, such as 1.5s or 250ms
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    since: Option<u64>,

    /// Leave out what is later than this time from the trace's start
    #[arg(long, value_name = "TIME", value_parser = units::parse_time)]
    until: Option<u64>,

    /// Only the threads with this id or name, or whose name matches this glob; may be repeated
    #[arg(long = "thread", value_name = "THREAD")]
    threads: Vec<String>,
}

impl SelectionArgs {
    /// Fails if a `--thread` matches nothing, or the window ends before it begins.
    pub(crate) fn resolve(&self, trace: &Trace) -> Result<Selection> {
        let window = Window { since: self.since.unwrap_or(0), until: self.until.unwrap_or(u64::MAX) };
        if window.since > window.until {
            bail!(UsageError("--since is later than --until"));
        } else if window.since > trace.duration() {
            warn(format_args!(
                "--since is past the end of the trace, at {}",
                units::duration(trace.duration())
            ));
        }
        let mut selection = Selection { window, ..Selection::all(trace) };
        if self.threads.is_empty() {
            return Ok(selection);
        }
        if let Some(wanted) =
            self.threads.iter().find(|wanted| !trace.threads().iter().any(|it| it.matches(wanted)))
        {
            let known = first_few(trace.threads().iter().map(thread_label), THREADS_SHOWN);
            let known = if known.is_empty() { "none" } else { &known };
            let more =
                if trace.threads().len() > THREADS_SHOWN { ", which `flightline info` lists" } else { "" };
            bail!("no thread matches `{wanted}`; the trace has {known}{more}");
        }
        selection.threads.retain(|&id| self.threads.iter().any(|wanted| trace.thread(id).matches(wanted)));
        Ok(selection)
    }
}

/// A thread's id, and its name if it has one.
pub(crate) fn thread_label(thread: &Thread) -> String {
    if thread.name.is_empty() { thread.tid.to_string() } else { format!("{} ({})", thread.tid, thread.name) }
}
