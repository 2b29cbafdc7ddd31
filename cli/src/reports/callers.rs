//! `flightline callers`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::Result;
use flightline_analysis::FunctionId;
use flightline_analysis::model::counting::Uncounted;
use flightline_analysis::model::omissions::Limits;
use flightline_analysis::report::callers::callers;
use serde::Serialize;

use super::{ReportArgs, advice, find_origins, remarks, time_cell};
use crate::input::GroupArgs;
use crate::output::{self, Format};
use crate::table::{Column, Screen, Subject, Table, usual_rows};
use crate::terminal::with_progress;
use crate::units;

const EXAMPLES: &str = "\
Examples:
  flightline callers app.xray --of Scene::draw
  flightline callers app.xray --of grow_one --group crate
  flightline callers app.xray --of 'app::db::*' --format json

Lines are known for functions with #[traced(caller)], and for calls made with enter_from.";

#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The function: its full name, a unique suffix or a glob
    #[arg(long, value_name = "FUNCTION")]
    of: String,

    /// Take the call that handed work over, by flow() or as a span's parent, for that work's caller
    #[arg(long)]
    linked: bool,

    #[command(flatten)]
    group: GroupArgs,

    #[command(flatten)]
    report: ReportArgs,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(skip)]
    function: Option<FunctionId>,
    name: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    count: u64,
    total_ns: u64,
    #[serde(flatten)]
    uncounted: Uncounted,
    partial: bool,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let (mut trace, selection) = args.report.open()?;
    let functions = args.group.apply_around(&mut trace, &args.of)?;
    let origins = args.linked.then(|| find_origins(&trace)).transpose()?;
    let callers =
        with_progress("searching", |bar| callers(&trace, &selection, &functions, origins.as_ref(), bar))?;
    if callers.is_empty() {
        advice::note_not_found(&trace, format_args!("there is no call of `{}`", args.of));
    }
    advice::note_limits(Limits::of(&trace));
    advice::note_muted_callers(&trace);
    let is_partial = functions.iter().any(|&function| trace.function(function).partial);
    let lines = callers.iter().map(|found| {
        let caller = found.origin.caller.map(|function| trace.function(function));
        let site = found.origin.site.map(|site| trace.site(site));
        Line {
            function: found.origin.caller,
            name: caller.map_or("(no traced caller)", |caller| &caller.name),
            file: site.map(|site| &*site.file),
            line: site.map(|site| site.line),
            count: found.count,
            total_ns: found.total_ns,
            uncounted: found.uncounted,
            partial: is_partial || caller.is_some_and(|caller| caller.partial),
        }
    });
    let lines: Vec<Line<'_>> = lines.collect();
    Ok(output::to_stdout(|out| match args.report.options.format {
        Format::Table => write_table(out, &lines),
        Format::Json => output::json(out, &BTreeMap::from([("callers", &lines)])),
        Format::Csv => {
            output::csv(out, "name,file,line,count,total_ns,clipped,abandoned,open,partial", &lines)
        }
    })?)
}

fn write_table(out: &mut dyn Write, lines: &[Line<'_>]) -> io::Result<()> {
    let all = lines.iter().fold(0u64, |sum, line| sum.saturating_add(line.total_ns));
    let (number, text) = (Column::number, Column::text);
    let mut table = Table::new([
        number("total"),
        number("share").optional(1),
        number("calls"),
        Column::name("caller"),
        text("site"),
    ]);
    let (shown, rest) = lines.split_at(usual_rows().min(lines.len()));
    for line in shown {
        let note = remarks(line.uncounted, line.partial);
        table.row_about(
            &Subject { function: line.function, indent: "", note },
            [
                &time_cell(line.total_ns, line.count),
                &units::share(line.total_ns, all),
                &units::count(line.count),
                line.name,
                &line.file.zip(line.line).map(|(file, line)| format!("{file}:{line}")).unwrap_or_default(),
            ],
        );
    }
    table.write(out, Screen::stdout())?;
    if !rest.is_empty() {
        writeln!(out, "and {}; a pipe gets them all", units::counted(rest.len() as u64, "more caller"))?;
    }
    Ok(())
}
