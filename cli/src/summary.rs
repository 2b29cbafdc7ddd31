//! The short report that follows `record`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use flightline_analysis::Selection;
use flightline_analysis::report::account::{Grouping, account};

use crate::input::TraceArgs;
use crate::reports::{account::Sheet, info};
use crate::table::Screen;
use crate::terminal::with_progress;

const FUNCTIONS: usize = 10;

/// Writes what the traces hold, and the functions with the most self time.
pub(crate) fn print(traces: &[PathBuf], out: &mut dyn Write) -> Result<()> {
    let trace = TraceArgs { traces: traces.to_vec(), map: None }.open_as_one_run()?;
    let selection = Selection::all(&trace);
    let rows = with_progress("accounting", |bar| account(&trace, &selection, Grouping::Function, bar))?;
    info::write_overview(out, Screen::plain(), &trace, &trace.tally())?;
    if !rows.is_empty() {
        writeln!(out)?;
    }
    Ok(Sheet::new(&trace, rows, Default::default(), Some(FUNCTIONS)).write_tables(out, Screen::plain())?)
}
