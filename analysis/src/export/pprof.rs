//! A profile for Go's `pprof` (`proto/profile.proto` of github.com/google/pprof).
//!
//! Exact time, samples and allocations are types of value of their own, so no figure mixes an estimate with a measurement.

use std::io::Write;

use prost::Message;
use rustc_hash::FxHashMap;

use super::stacks::Stacks;
use super::{Export, ExportResult};
use crate::model::call_tree::Inside;
use crate::model::samples::Estimate;
use crate::trace::Trace;
use crate::util::text::printable;
use crate::walk::Allocated;

/// A file is one of these. Several in a row read as one with all of their lists, which spares holding them all.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_nanos: u64,
    #[prost(uint64, tag = "10")]
    duration_nanos: u64,
    #[prost(uint64, tag = "14")]
    default_sample_type: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint64, tag = "1")]
    kind: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// The innermost is first.
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "5")]
    filename: u64,
    /// Without it, pprof looks for a binary.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
}

/// The types of value, with their units.
const TYPES: [(&str, &str); 5] = [
    ("samples", "count"),
    ("cpu", "nanoseconds"),
    ("traced", "nanoseconds"),
    ("alloc_objects", "count"),
    ("alloc_space", "bytes"),
];

/// Stands for the caller of allocations that are in no traced call.
const OUTSIDE: &str = "(outside traced calls)";

struct Writer<'a, W> {
    trace: &'a Trace,
    out: W,
    /// Which of the [`TYPES`] the trace has.
    has: [bool; TYPES.len()],
    /// All but the samples.
    tables: Profile,
    locations: FxHashMap<String, u64>,
}

impl<W: Write> Writer<'_, W> {
    fn string(&mut self, text: &str) -> u64 {
        self.tables.string_table.push(text.to_owned());
        self.tables.string_table.len() as u64 - 1
    }

    fn location(&mut self, name: &str) -> u64 {
        if let Some(&id) = self.locations.get(name) {
            return id;
        }
        let id = self.locations.len() as u64 + 1;
        self.locations.insert(name.to_owned(), id);
        let name = self.string(name);
        self.tables.function.push(Function { id, name });
        self.tables.location.push(Location { id, mapping_id: 1, line: vec![Line { function_id: id }] });
        id
    }

    fn sample(&mut self, location_id: Vec<u64>, values: [u64; TYPES.len()]) -> std::io::Result<()> {
        let values = values.into_iter().zip(self.has).filter(|&(_, is_there)| is_there);
        let value: Vec<i64> = values.map(|(value, _)| value.try_into().unwrap_or(i64::MAX)).collect();
        if value.iter().all(|&value| value == 0) {
            return Ok(());
        }
        self.out.write_all(
            &Profile { sample: vec![Sample { location_id, value }], ..Profile::default() }.encode_to_vec(),
        )
    }

    /// Writes what the calls with the `path`, outermost first, did themselves.
    fn calls(&mut self, path: &[u64], self_ns: u64, inside: Option<&Inside>) -> std::io::Result<()> {
        let callers = || path.iter().rev().copied();
        let Allocated { allocations, allocated_bytes } = inside.map(|it| it.allocated).unwrap_or_default();
        let own = if path.is_empty() && allocations > 0 {
            vec![self.location(OUTSIDE)]
        } else {
            callers().collect()
        };
        self.sample(own, [0, 0, self_ns, allocations, allocated_bytes])?;
        let mut stacks = Vec::from_iter(inside.into_iter().flat_map(|inside| inside.sampled.iter()));
        stacks.sort_unstable_by_key(|&(stack, _)| stack);
        for (stack, Estimate { samples, ns }) in stacks {
            let trace = self.trace;
            let below = stack
                .iter()
                .map(|&id| self.location(&printable(&trace.sampled(id).name_by(trace.grouped_by()))));
            let locations = below.chain(callers()).collect();
            self.sample(locations, [samples, ns, 0, 0, 0])?;
        }
        Ok(())
    }
}

pub(super) fn write(export: Export<'_>, out: &mut dyn Write) -> ExportResult {
    let (Stacks { names, tree, notices }, trace) = (Stacks::collect(export)?, export.trace);
    let (has_samples, has_allocations) = (trace.has_samples(), trace.has_allocations());
    let has = [has_samples, has_samples, true, has_allocations, has_allocations];
    let (out, (tables, locations)) = (std::io::BufWriter::new(out), Default::default());
    let mut writer = Writer { trace, out, has, tables, locations };
    writer.string("");
    for (name, unit) in TYPES.into_iter().zip(has).filter_map(|(it, is_there)| is_there.then_some(it)) {
        let (kind, unit) = (writer.string(name), writer.string(unit));
        writer.tables.sample_type.push(ValueType { kind, unit });
    }
    writer.tables.default_sample_type = writer.string(TYPES[if has_samples { 1 } else { 2 }].0);
    let filename = writer.string(&printable(trace.program_of(0)));
    writer.tables.mapping.push(Mapping { id: 1, filename, has_functions: true });
    let (since, until) = (export.selection.window.since, export.selection.window.until.min(trace.duration()));
    writer.tables.time_nanos = trace.wall_clock_start.map_or(0, |start| start.saturating_add(since));
    writer.tables.duration_nanos = until.saturating_sub(since);

    let mut path = Vec::new();
    writer.calls(&path, 0, Some(&tree.outside))?;
    for (index, node) in tree.nodes.iter().enumerate() {
        path.truncate(node.depth as usize);
        path.push(writer.location(&names[node.function.index()]));
        writer.calls(&path, node.self_ns, tree.inside.get(&index))?;
    }
    writer.out.write_all(&writer.tables.encode_to_vec())?;
    writer.out.flush()?;
    Ok(notices)
}
