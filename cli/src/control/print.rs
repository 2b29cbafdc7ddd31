//! How processes stand, in words, JSON and CSV.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;

use super::client::Status;
use crate::output::{self, Format};
use crate::reports::info::fact;
use crate::table::{Column, Screen, Table};
use crate::terminal::note;
use crate::units;

const CSV_COLUMNS: &str = "pid,program,mode,filter,file,age_ns,threads,events,dropped_calls,failure,saved.path,saved.events,saved.dropped_calls,unmatched";

pub(super) fn list(all: &[Status], format: Format) -> Result<()> {
    if all.is_empty() && format == Format::Table {
        note("no process that this user may control is running: start one with FLIGHTLINE_CONTROL=1");
        return Ok(());
    }
    Ok(output::to_stdout(|out| match format {
        Format::Json => output::json(out, &json!({ "processes": all })),
        Format::Csv => output::csv(out, CSV_COLUMNS, all),
        Format::Table => {
            let mut table = Table::new([
                Column::number("pid"),
                Column::text("program"),
                Column::text("mode"),
                Column::text("file"),
            ]);
            for Status { pid, program, mode, file, .. } in all {
                let file = file.as_ref().map(|path| path.display().to_string()).unwrap_or_default();
                table.row([&pid.to_string(), program, mode, &file]);
            }
            table.write(out, Screen::stdout())
        }
    })?)
}

/// Those of one process: one for each copy of the runtime in it.
pub(super) fn statuses(all: &[Status], format: Format) -> Result<()> {
    Ok(output::to_stdout(|out| match format {
        Format::Json => all.iter().try_for_each(|status| output::json(out, status)),
        Format::Csv => output::csv(out, CSV_COLUMNS, all),
        Format::Table => all.iter().try_for_each(|status| write_facts(out, status)),
    })?)
}

fn totals(events: u64, dropped_calls: u64) -> String {
    let dropped = if dropped_calls == 0 {
        String::new()
    } else {
        format!("; {} dropped", units::counted(dropped_calls, "call"))
    };
    format!("{}{dropped}", units::counted(events, "event"))
}

fn write_facts(out: &mut dyn Write, status: &Status) -> io::Result<()> {
    let mut fact = |label: &str, text: &str| fact(out, Screen::stdout(), label, text);
    fact("program", &format!("{}, pid {}", status.program, status.pid))?;
    let so_far = status.age_ns.zip(status.threads).map(|(age, threads)| {
        format!(", for {}, {}", units::duration(age), units::counted(threads, "thread"))
    });
    fact("mode", &format!("{}{}", status.mode, so_far.unwrap_or_default()))?;
    status.filter.iter().try_for_each(|filter| fact("filter", filter))?;
    status.unmatched.iter().try_for_each(|list| {
        fact("no match", &format!("{list} (so far; a glob must fit a whole name, so try a * in front)"))
    })?;
    status.failure.iter().try_for_each(|failure| fact("failed", failure))?;
    match (&status.saved, &status.file, status.events.zip(status.dropped_calls)) {
        (Some(saved), ..) => fact(
            "saved",
            &format!("{} ({})", saved.path.display(), totals(saved.events, saved.dropped_calls)),
        ),
        (None, Some(file), Some((events, dropped))) => {
            fact("writing", &format!("{} ({} so far)", file.display(), totals(events, dropped)))
        }
        (None, Some(file), None) => fact("latest", &file.display().to_string()),
        (None, None, _) => Ok(()),
    }
}
