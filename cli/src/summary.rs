//! The short report that follows `record`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use flightline_analysis::Selection;
use flightline_analysis::model::overhead;
use flightline_analysis::model::samples::Estimate;
use flightline_analysis::report::account::{Grouping, account, self_time};
use flightline_analysis::text::printable;

use crate::input::TraceArgs;
use crate::reports::account::SortedAccount;
use crate::reports::hotspots::{MutedTime, count_samples};
use crate::reports::{advice, info, inside};
use crate::table::Screen;
use crate::terminal::{warn, with_progress};

const FILES: usize = 8;
const FUNCTIONS: usize = 10;
/// Only people read this report, and a name can take a kilobyte.
const WIDTH_IN_A_LOG: usize = 180;

/// Writes what the traces hold, and the functions with the most self time. The `missing` ones make it incomplete.
pub(crate) fn print(traces: BTreeSet<PathBuf>, missing: &[PathBuf], out: &mut dyn Write) -> Result<()> {
    const NO_TRACE: &str = "a program began to record to it, but has written no trace";
    let here = std::env::current_dir().unwrap_or_default();
    let shown = |path: &Path| path.strip_prefix(&here).unwrap_or(path).to_owned();
    missing.iter().for_each(|path| warn(format_args!("{}: {NO_TRACE}", shown(path).display())));
    if traces.is_empty() {
        return Ok(());
    }
    let mut trace = TraceArgs { traces: traces.iter().cloned().collect(), map: None }.open_as_one_run()?;
    missing.iter().for_each(|path| trace.leave_out(path.clone(), NO_TRACE.to_owned()));
    let mut names: Vec<_> = traces.iter().take(FILES).map(|path| shown(path).display().to_string()).collect();
    if traces.len() > FILES {
        names.push(format!("and {} more", traces.len() - FILES));
    }
    writeln!(out, "{:<8}  {}", "files", printable(&names.join(" ")))?;
    let screen = Screen { width: Screen::plain().width.or(Some(WIDTH_IN_A_LOG)), ..Screen::plain() };
    let selection = Selection::all(&trace);
    let rows = with_progress("accounting", |bar| account(&trace, &selection, Grouping::Function, bar))?;
    let overhead = overhead::estimate(&trace)?;
    info::write_overview(out, screen, &trace, &trace.tally(), overhead)?;
    info::write_incidents(out, screen, &trace)?;
    if !rows.is_empty() {
        writeln!(out)?;
    }
    let self_ns = self_time(&rows);
    let sorted = SortedAccount::new(&trace, selection.window, rows, Default::default(), Some(FUNCTIONS))?;
    sorted.write_tables(out, screen)?;
    let hotspots = count_samples(&trace, &selection, None)?;
    let on_cpu = Estimate { samples: hotspots.sampling.samples, ns: hotspots.ns };
    MutedTime(hotspots).write(out, screen, FUNCTIONS)?;
    inside::note_waiting(&trace, "that of all functions", self_ns, on_cpu);
    sorted.note_hidden_time();
    inside::note_what_is_missing(&trace);
    advice::note_omissions(&trace, &sorted.omissions());
    advice::warn_of_overhead(&trace, overhead);
    let folders = || traces.iter().filter_map(|path| path.parent()).collect::<BTreeSet<_>>();
    let inputs = if traces.len() > FILES { folders() } else { traces.iter().map(PathBuf::as_path).collect() };
    let words: Vec<_> = inputs.into_iter().map(|path| shell_word(&shown(path))).collect();
    Ok(writeln!(out, "\nTo open the timeline: flightline view {}", printable(&words.join(" ")))?)
}

/// What a shell and then our command take for `path`.
fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let start = if text.is_empty() || text.starts_with('-') { "./" } else { "" };
    shlex::try_quote(&format!("{start}{text}")).unwrap_or_default().into_owned()
}
