//! The arguments that say which traces to read and which part of them.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use flightline_analysis::symbols::SymbolMap;
use flightline_analysis::{Progress, Selection, Thread, Trace, Window};
use flightline_format::glob_matches;

use crate::terminal::{note, warn, with_progress};
use crate::units;

/// A mistake in the command line that its parser cannot see. It gives exit status 2.
#[derive(Debug)]
pub(crate) struct UsageError(pub(crate) String);

impl std::fmt::Display for UsageError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}

/// The traces, and where their names come from.
#[derive(clap::Args, Debug)]
pub(crate) struct TraceArgs {
    /// XRay or Flightline traces, plain or gzipped; several are merged on one time axis
    #[arg(value_name = "TRACE", required = true)]
    pub(crate) traces: Vec<PathBuf>,

    /// Take the names for a clang trace from its binary, or from a YAML or Flightline map
    #[arg(short, long, value_name = "BINARY")]
    pub(crate) map: Option<PathBuf>,
}

impl TraceArgs {
    /// Opens the traces with a progress bar, and prints their warnings.
    pub(crate) fn open(&self) -> Result<Trace> {
        self.open_telling(&|_, _| {})
    }

    /// As [`Self::open`], and also tells `listener` of the progress.
    pub(crate) fn open_telling(&self, listener: Progress<'_>) -> Result<Trace> {
        let symbols = self.map.as_deref().map(SymbolMap::open).transpose()?;
        let trace = with_progress("reading", |bar| {
            Trace::open(&self.traces, &|done, total| {
                bar(done, total);
                listener(done, total);
            })
        })?;
        Ok(name_and_warn(trace, self.map.as_deref().zip(symbols.as_ref())))
    }
}

fn name_and_warn(mut trace: Trace, map: Option<(&Path, &SymbolMap)>) -> Trace {
    trace.warnings().iter().for_each(warn);
    let unnamed = trace.functions().iter().filter(|function| !function.named).count();
    match map {
        _ if unnamed == 0 => {}
        Some((path, symbols)) => {
            let named = trace.name_functions(|id| symbols.get(id).cloned());
            let path = path.display();
            if let Some(warning) = symbols.warning() {
                warn(format_args!("{path}: {warning}"));
            }
            if named < unnamed {
                warn(format_args!(
                    "{path} lacks {} of the trace's {unnamed} function ids: they are of shared objects, or \
                     this is another binary",
                    unnamed - named
                ));
            }
        }
        None if console::user_attended_stderr()
            && !trace.files().iter().all(|f| f.header.is_flightline()) =>
        {
            note("clang's traces hold no function names: pass the program with -m");
        }
        None => {}
    }
    trace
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
            bail!(UsageError("--since is later than --until".to_owned()));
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
        let picks = |wanted: &String, thread: &Thread| {
            wanted.trim().parse() == Ok(thread.tid) || glob_matches(wanted, &thread.name)
        };
        if let Some(wanted) =
            self.threads.iter().find(|wanted| !trace.threads().iter().any(|t| picks(wanted, t)))
        {
            let known: Vec<String> = trace.threads().iter().take(8).map(thread_label).collect();
            let known = match trace.threads().len() - known.len() {
                _ if known.is_empty() => "none".to_owned(),
                0 => known.join(", "),
                more => format!("{} and {more} more, which `flightline info` lists", known.join(", ")),
            };
            bail!("no thread matches `{wanted}`; the trace has {known}");
        }
        selection.threads.retain(|&id| self.threads.iter().any(|wanted| picks(wanted, trace.thread(id))));
        Ok(selection)
    }
}

/// A thread's id, and its name if it has one.
pub(crate) fn thread_label(thread: &Thread) -> String {
    if thread.name.is_empty() { thread.tid.to_string() } else { format!("{} ({})", thread.tid, thread.name) }
}
