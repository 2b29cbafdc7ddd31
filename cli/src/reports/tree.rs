//! `flightline tree`.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use flightline_analysis::inlining::{Binary, CallSite, Edge, Inlined, Overlay};
use flightline_analysis::model::counting::Uncounted;
use flightline_analysis::model::omissions::Omissions;
use flightline_analysis::model::samples::{FEWEST_SAMPLES, Sampled};
use flightline_analysis::report::linked_tree::linked_tree;
use flightline_analysis::report::tree::{Scope, Tree, costliest, tree};
use flightline_analysis::{FunctionId, match_names};
use serde::Serialize;

use super::{ReportOptions, advice, find_origins, find_partial_callees, inside, remarks, time_cell};
use crate::input::{GroupArgs, TraceArgs, UsageError};
use crate::output::{self, Format};
use crate::table::{Column, Note, Screen, Subject, Table, spaces, usual_rows};
use crate::terminal::{note, warn, with_progress};
use crate::units;

const EXAMPLES: &str = "\
Examples:
  flightline tree app.xray --depth 3
  flightline tree app.xray --from load --group crate
  flightline tree app.xray --from Scene::draw --depth 2 --inlining target/release/app
  flightline tree --from Scene::draw --inlining target/release/app     from the binary alone";

const CSV_COLUMNS: &str = "depth,name,count,total_ns,self_ns,clipped,abandoned,open,partial,inlined,note,partial_callees,sampled,linked";

/// Deeper levels are numbered instead, or a deep recursion would print mostly spaces.
const MAX_INDENT: u32 = 40;

#[derive(clap::Args, Debug)]
#[command(after_help = EXAMPLES, mut_arg("traces", |arg| arg.required(false).required_unless_present("inlining")))]
pub(crate) struct Args {
    /// Start at this function: its full name, a unique suffix or a glob
    #[arg(long, value_name = "FUNCTION")]
    from: Option<String>,

    /// Go no more than this many calls below the roots
    #[arg(long, value_name = "N")]
    depth: Option<u32>,

    /// Say which calls were inlined, from this binary's debug information
    #[arg(long, value_name = "BINARY", conflicts_with = "group")]
    inlining: Option<PathBuf>,

    /// Put work that was handed over, by flow() or as a span's child, under the call that handed it over
    #[arg(long, conflicts_with = "inlining")]
    linked: bool,

    #[command(flatten)]
    group: GroupArgs,

    #[command(flatten)]
    input: TraceArgs,

    #[command(flatten)]
    options: ReportOptions,
}

/// A node without its children. The figures are `None` where there is no trace.
#[derive(Default, Serialize)]
struct Line<'a> {
    #[serde(skip)]
    function: Option<FunctionId>,
    name: &'a str,
    depth: u32,
    count: Option<u64>,
    total_ns: Option<u64>,
    self_ns: Option<u64>,
    #[serde(flatten, skip_serializing_if = "Uncounted::is_empty")]
    uncounted: Uncounted,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    partial_callees: Option<&'a BTreeSet<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sampled: Option<Sampled>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    linked: bool,
    inlined: Inlined,
    #[serde(skip_serializing_if = "Option::is_none")]
    call_sites: Option<&'a [CallSite]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'a str>,
    #[serde(skip)]
    edge: Option<&'a Edge>,
}

impl<'a> Line<'a> {
    fn new(name: &'a str, depth: u32, edge: Option<&'a Edge>) -> Self {
        Self {
            name,
            depth,
            inlined: edge.map_or(Inlined::Unknown, |edge| edge.inlined),
            call_sites: edge.map(|edge| &edge.call_sites[..]),
            note: edge.and_then(|edge| edge.note.as_deref()),
            edge,
            ..Self::default()
        }
    }
}

pub(crate) fn run(args: Args) -> Result<()> {
    let binary = args.inlining.as_deref().map(Binary::open).transpose()?;
    match &binary {
        Some(binary) if args.input.traces.is_empty() => of_binary(&args, binary),
        _ => of_trace(&args, binary.as_ref()),
    }
}

fn of_trace(args: &Args, binary: Option<&Binary>) -> Result<()> {
    let (mut trace, selection) = args.options.select(args.input.open()?)?;
    // This comes first, since it also explains why `--from` matches nothing.
    let has_calls = advice::has_calls(&trace);
    if !has_calls {
        advice::note_no_calls(&trace);
    }
    let from =
        args.from.as_deref().map(|pattern| args.group.apply_around(&mut trace, pattern)).transpose()?;
    if from.is_none() {
        args.group.apply(&mut trace);
    }
    let scope = Scope { from: from.as_deref(), depth: args.depth };
    let origins = args.linked.then(|| find_origins(&trace)).transpose()?;
    let Tree { nodes, inside, linked, .. } = with_progress("summing", |bar| match &origins {
        Some(origins) => linked_tree(&trace, &selection, scope, origins, bar),
        None => tree(&trace, &selection, scope, bar),
    })?;
    if has_calls && nodes.is_empty() {
        match &args.from {
            Some(from) => advice::note_not_found(&trace, format_args!("there is no call of `{from}`")),
            None => advice::note_no_calls(&trace),
        }
    }
    binary.iter().flat_map(|binary| binary.check_build_ids(&trace)).for_each(warn);
    let (edges, edge_of) =
        binary.map(|binary| Overlay::new(binary, &trace, &nodes).edges()).unwrap_or_default();
    let partial_callees = find_partial_callees(&trace)?;
    let callees_of = |index| (index, partial_callees.of(FunctionId(index), selection.window));
    let callees: BTreeMap<_, _> = (0..trace.functions().len() as u32)
        .map(callees_of)
        .filter(|(_, callees)| !callees.is_empty())
        .collect();
    let shown =
        costliest(&nodes, if args.options.format == Format::Table { usual_rows() } else { usize::MAX });
    let has_estimates = Cell::new(false);
    let lines = shown.iter().map(|&index| {
        let node = &nodes[index];
        let (function, edge) = (trace.function(node.function), edge_of.get(index).copied().flatten());
        Line {
            function: Some(node.function),
            count: Some(node.count),
            total_ns: Some(node.total_ns),
            self_ns: Some(node.self_ns),
            uncounted: node.uncounted,
            partial: function.partial,
            linked: linked.contains(&index),
            partial_callees: callees.get(&node.function.0),
            sampled: inside.get(&index).and_then(|inside| {
                // The samples of a call that is not counted are in no exact figure.
                let mut sampled =
                    inside.sampled.read(&trace, node.uncounted.is_empty().then_some(node.self_ns))?;
                sampled
                    .callees
                    .retain(|callee| args.depth.is_none_or(|most| node.depth + callee.depth < most));
                has_estimates.set(has_estimates.get() || !sampled.callees.is_empty());
                Some(sampled)
            }),
            ..Line::new(&function.name, node.depth, edge.map(|edge| &edges[edge]))
        }
    });
    let omissions = partial_callees.omissions(selection.window);
    print(args.options.format, lines, Some(&omissions))?;
    if shown.len() < nodes.len() {
        note(format_args!(
            "these are the {} costliest of {} paths; a pipe gets them all, and --from, --depth and --group make them fewer",
            shown.len(),
            units::count(nodes.len() as u64)
        ));
    }
    if has_estimates.get() && args.options.format == Format::Table {
        note(format_args!(
            "rows with ≈ are sampled, and lie within the self time of the traced call above them; their own self \
             time includes the callees that have fewer than {FEWEST_SAMPLES} samples"
        ));
    }
    if !nodes.is_empty() {
        advice::note_omissions(&trace, &omissions);
        inside::note_what_is_missing(&trace);
        if !args.linked && binary.is_none() && trace.tally().flow_events > 0 {
            note("some work was handed to other threads or tasks; --linked puts it under its origin");
        }
    }
    let has_only_roots = !nodes.is_empty() && nodes.iter().all(|node| node.depth == 0);
    if let Some(from) =
        args.from.as_ref().filter(|_| binary.is_some() && has_only_roots && args.depth != Some(0))
    {
        note(format_args!(
            "`{from}` calls nothing that is in the trace; leave out the trace to see its untraced callees, from \
             the binary alone"
        ));
    }
    Ok(())
}

fn of_binary(args: &Args, binary: &Binary) -> Result<()> {
    let from = args.from.as_deref().context(UsageError("without a trace, --inlining needs --from"))?;
    let (names, depth) = (binary.names(), args.depth.map(|depth| depth as usize));
    let nodes: Vec<_> =
        match_names(&names, from)?.into_iter().flat_map(|at| binary.tree(names[at], depth)).collect();
    let lines = nodes.iter().map(|node| Line::new(&node.name, node.depth, Some(&node.edge)));
    Ok(print(args.options.format, lines, None)?)
}

fn print<'a>(
    format: Format,
    lines: impl Iterator<Item = Line<'a>>,
    omissions: Option<&Omissions<'_>>,
) -> io::Result<()> {
    output::to_stdout(|out| match format {
        Format::Table => write_table(out, lines, Screen::stdout()),
        Format::Json => write_json(out, lines, omissions),
        Format::Csv => output::csv(out, CSV_COLUMNS, lines),
    })
}

/// Nests the lines by hand, since a tree can be too deep for recursion.
fn write_json<'a>(
    out: &mut impl Write,
    lines: impl Iterator<Item = Line<'a>>,
    omissions: Option<&Omissions<'_>>,
) -> io::Result<()> {
    let (mut open, mut object) = (0, Vec::new());
    match omissions {
        Some(omissions) => begin_object(out, &mut object, omissions)?,
        None => out.write_all(b"{")?,
    }
    out.write_all(br#""roots":["#)?;
    for line in lines {
        if open > line.depth {
            (line.depth..open).try_for_each(|_| out.write_all(b"]}"))?;
            out.write_all(b",")?;
        }
        begin_object(out, &mut object, &line)?;
        out.write_all(br#""children":["#)?;
        open = line.depth + 1;
    }
    (0..=open).try_for_each(|_| out.write_all(b"]}"))?;
    writeln!(out)
}

/// Writes an object with `fields`, and leaves it open for one more.
fn begin_object(out: &mut impl Write, buffer: &mut Vec<u8>, fields: &impl Serialize) -> io::Result<()> {
    buffer.clear();
    output::json_value(buffer, fields)?;
    buffer.pop();
    buffer.push(b',');
    out.write_all(buffer)
}

fn write_table<'a>(
    out: &mut dyn Write,
    lines: impl Iterator<Item = Line<'a>>,
    screen: Screen,
) -> io::Result<()> {
    let number = Column::number;
    let mut table = Table::new([
        number("total"),
        number("self").optional(1),
        number("calls"),
        number("inlined"),
        Column::name("function"),
    ]);
    // The indent takes at most a quarter of a screen.
    let deepest = screen.width.map_or(MAX_INDENT, |width| (width / 8).min(MAX_INDENT as usize) as u32);
    let indent_for = |depth: u32| {
        let indent = spaces(2 * depth.min(deepest) as usize);
        if depth > deepest { Cow::from(format!("{indent}[{depth}] ")) } else { indent.into() }
    };
    for line in lines {
        let indent = indent_for(line.depth);
        let time =
            |ns: Option<u64>| ns.zip(line.count).map(|(ns, count)| time_cell(ns, count)).unwrap_or_default();
        let note = Note {
            partial_callees: line.partial_callees,
            detail: if line.linked {
                "linked".to_owned()
            } else {
                line.edge.map(Edge::detail).unwrap_or_default()
            },
            ..remarks(line.uncounted, line.partial)
        };
        table.row_about(
            &Subject { function: line.function, indent: &indent, note },
            [
                &time(line.total_ns),
                &time(line.self_ns),
                &line.count.map(units::count).unwrap_or_default(),
                &line
                    .edge
                    .filter(|_| line.depth > 0)
                    .map(|edge| edge.inlined.to_string())
                    .unwrap_or_default(),
                line.name,
            ],
        );
        for callee in line.sampled.iter().flat_map(|sampled| &sampled.callees) {
            let note = Note { detail: inside::samples_text(callee), ..Note::default() };
            table.row_about(
                &Subject { function: None, indent: &indent_for(line.depth + 1 + callee.depth), note },
                [&units::estimate(callee.total_ns), &units::estimate(callee.self_ns), "", "", &callee.name],
            );
        }
    }
    table.write(out, screen)
}
