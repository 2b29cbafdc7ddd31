//! Perfetto's own format: track events in one sequence, with each function's name and location interned.

mod plain_slices;
mod proto;
mod samples;

use std::collections::BTreeSet;
use std::io::Write;

use prost::Message;
use rustc_hash::FxHashMap;

use self::plain_slices::PlainSlices;
use self::proto::{DebugAnnotation, InternedData, TracePacket, TrackDescriptor, TrackEvent};
use super::fields::{CounterValue, Field, Scalar};
use super::output::Output;
use super::tracks::{self, ArrowEnd, CallSlice, Owner, TrackFormat, TrackSlice};
use super::{Export, ExportResult};
use crate::trace::{FunctionId, Trace};
use crate::walk::Sample;

pub(super) fn write(export: Export<'_>, max_calls: Option<u64>, out: &mut dyn Write) -> ExportResult {
    let mut perfetto = Perfetto {
        trace: export.trace,
        out: Output::new(out),
        is_interned: vec![false; export.trace.functions().len()],
        tracks: 0,
        processes: FxHashMap::default(),
        counters: FxHashMap::default(),
        lanes: FxHashMap::default(),
        threads: FxHashMap::default(),
        thread: 0,
        ids_of_thread: (0, 0),
        stacks: samples::Stacks::default(),
        open: Vec::new(),
        plain: PlainSlices::new(export.trace.functions().len()),
    };
    perfetto
        .packet(TracePacket { sequence_flags: proto::INCREMENTAL_STATE_CLEARED, ..TracePacket::default() });
    let notices = tracks::draw(export, max_calls, &mut perfetto)?;
    perfetto.out.finish()?;
    Ok(notices)
}

/// A track's UUID. They count from 1.
type Track = u64;

struct Perfetto<'a> {
    trace: &'a Trace,
    out: Output<&'a mut dyn Write>,
    is_interned: Vec<bool>,
    tracks: u64,
    processes: FxHashMap<u32, Track>,
    /// By parent and name.
    counters: FxHashMap<(Track, String), Track>,
    /// Slices on one track must nest, so those that overlap get tracks of one name, which Perfetto shows as
    /// one. Each is here with the time from which it is free.
    lanes: FxHashMap<(Track, String), BTreeSet<(u64, Track)>>,
    /// By tid.
    threads: FxHashMap<u32, Track>,
    thread: Track,
    /// Its pid and its tid.
    ids_of_thread: (u32, u32),
    stacks: samples::Stacks<'a>,
    /// The depth and the end of each call that has begun.
    open: Vec<(u32, u64)>,
    plain: PlainSlices,
}

impl Perfetto<'_> {
    fn packet(&mut self, mut packet: TracePacket) {
        packet.trusted_packet_sequence_id = proto::SEQUENCE;
        // prost fills a slice faster than it extends a vector.
        let (start, length) = (self.out.bytes.len(), packet.encoded_len());
        self.out.bytes.resize(start + 1 + prost::length_delimiter_len(length) + length, proto::PACKET_KEY);
        let mut room = &mut self.out.bytes[start + 1..];
        prost::encoding::encode_varint(length as u64, &mut room);
        packet.encode_raw(&mut room);
        self.out.write_if_full();
    }

    #[inline]
    fn event(&mut self, time: u64, event: TrackEvent) {
        self.packet(TracePacket { timestamp: Some(proto::timestamp(time)), ..event.into_packet() });
    }

    fn end_slice(&mut self, time: u64, track_uuid: Track) {
        self.event(time, TrackEvent { kind: proto::SLICE_END, track_uuid, ..TrackEvent::default() });
    }

    fn end_calls_from(&mut self, depth: u32) {
        while let Some((_, end)) = self.open.pop_if(|&mut (open_depth, _)| open_depth >= depth) {
            self.plain.end(end, &mut self.out.bytes);
        }
        self.out.write_if_full();
    }

    fn add_track(&mut self, descriptor: TrackDescriptor) -> Track {
        self.tracks += 1;
        let track_descriptor = Some(Box::new(TrackDescriptor { uuid: self.tracks, ..descriptor }));
        self.packet(TracePacket { track_descriptor, ..TracePacket::default() });
        self.tracks
    }

    fn add_child(
        &mut self,
        (parent, name): &(Track, String),
        counter: Option<proto::CounterDescriptor>,
    ) -> Track {
        let (parent_uuid, name) = (Some(*parent), Some(name.clone()));
        self.add_track(TrackDescriptor { parent_uuid, name, counter, ..TrackDescriptor::default() })
    }

    fn track_of(&self, owner: Owner) -> Track {
        match owner {
            Owner::Process(pid) => self.processes[&pid],
            Owner::Thread => self.thread,
        }
    }

    /// Gives the id of the function's name, and that of its location if it has one.
    #[inline]
    fn intern(&mut self, id: FunctionId) -> (u64, Option<u64>) {
        let (function, iid) = (self.trace.function(id), u64::from(id.0) + 1);
        if !std::mem::replace(&mut self.is_interned[id.index()], true) {
            let location =
                |file_name| Box::new(proto::SourceLocation { iid, file_name, line_number: function.line });
            let interned_data = Some(Box::new(InternedData {
                event_name: Some(Box::new(proto::EventName { iid, name: function.name.clone() })),
                source_location: function.file.clone().map(location),
                ..InternedData::default()
            }));
            let sequence_flags = proto::NEEDS_INCREMENTAL_STATE;
            self.packet(TracePacket { interned_data, sequence_flags, ..TracePacket::default() });
        }
        (iid, function.file.is_some().then_some(iid))
    }
}

impl TrackFormat for Perfetto<'_> {
    fn process(&mut self, pid: u32, name: &str) {
        let process = Some(proto::ProcessDescriptor { pid, process_name: name.to_owned() });
        let track = self.add_track(TrackDescriptor { process, ..TrackDescriptor::default() });
        self.processes.insert(pid, track);
    }

    fn begin_thread(&mut self, pid: u32, tid: u32, name: &str) {
        self.ids_of_thread = (pid, tid);
        let thread = Some(proto::ThreadDescriptor { pid, tid, thread_name: name.to_owned() });
        self.thread = self.add_track(TrackDescriptor { thread, ..TrackDescriptor::default() });
        self.threads.insert(tid, self.thread);
        self.plain.begin_track(self.thread);
    }

    fn call(&mut self, slice: &CallSlice) {
        self.end_calls_from(slice.depth);
        self.open.push((slice.depth, slice.end));
        if slice.fields.is_empty() && self.plain.begin_again(slice.function, slice.start, &mut self.out.bytes)
        {
            return;
        }
        let (name_iid, source_location_iid) = self.intern(slice.function);
        let event = TrackEvent {
            kind: proto::SLICE_BEGIN,
            track_uuid: self.thread,
            name_iid: Some(name_iid),
            source_location_iid,
            debug_annotations: annotations(&slice.fields),
            ..TrackEvent::default()
        };
        if slice.fields.is_empty() {
            self.plain.begin_first(slice.function, event, slice.start, &mut self.out.bytes);
        } else {
            self.event(slice.start, event);
        }
    }

    fn instant(&mut self, time: u64, category: &'static str, name: &str, fields: &[Field]) {
        self.event(time, named_event(proto::INSTANT, self.thread, category, name, fields));
    }

    fn counter(&mut self, time: u64, owner: Owner, name: &str, sample: CounterValue) {
        let key = (self.track_of(owner), name.to_owned());
        let known = self.counters.get(&key).copied();
        let track_uuid = known.unwrap_or_else(|| self.add_child(&key, Some(proto::CounterDescriptor {})));
        self.counters.insert(key, track_uuid);
        let mut event = TrackEvent { kind: proto::COUNTER, track_uuid, ..TrackEvent::default() };
        match sample {
            CounterValue::Integer(value) => event.counter_value = Some(value),
            CounterValue::Float(value) => event.double_counter_value = Some(value),
        }
        self.event(time, event);
    }

    fn track_slice(&mut self, slice: &TrackSlice<'_>) {
        let key = (self.track_of(slice.owner), slice.track.to_owned());
        let mut lanes = self.lanes.remove(&key).unwrap_or_default();
        let free = lanes.range(..=(slice.start, Track::MAX)).next_back().copied();
        let track =
            free.and_then(|lane| lanes.take(&lane)).map_or_else(|| self.add_child(&key, None), |lane| lane.1);
        lanes.insert((slice.end, track));
        self.lanes.insert(key, lanes);
        self.event(
            slice.start,
            named_event(proto::SLICE_BEGIN, track, slice.category, slice.name, &slice.fields),
        );
        self.end_slice(slice.end, track);
    }

    fn sample(&mut self, time: u64, open: &[FunctionId], sample: &Sample<'_>) {
        let ((pid, tid), mut new) = (self.ids_of_thread, Box::<InternedData>::default());
        let callstack_iid = self.stacks.intern(self.trace, open, sample, &mut new);
        let is_in_kernel = self.trace.sampled(sample.stack[0]).is_kernel();
        let cpu_mode = if is_in_kernel { proto::MODE_KERNEL } else { proto::MODE_USER };
        self.packet(TracePacket {
            timestamp: Some(proto::timestamp(time)),
            perf_sample: Some(Box::new(proto::PerfSample { pid, tid, callstack_iid, cpu_mode })),
            interned_data: (!new.callstacks.is_empty()).then_some(new),
            sequence_flags: proto::NEEDS_INCREMENTAL_STATE,
            ..TracePacket::default()
        });
    }

    fn end_thread(&mut self) {
        self.end_calls_from(0);
    }

    fn arrow(&mut self, id: u64, category: &'static str, [from, to]: [ArrowEnd; 2]) {
        let instant =
            |end: ArrowEnd| named_event(proto::INSTANT, self.threads[&end.tid], category, end.name, &[]);
        let (first, last) = (instant(from), instant(to));
        self.event(from.time, TrackEvent { flow_id: Some(id), ..first });
        self.event(to.time, TrackEvent { terminating_flow_id: Some(id), ..last });
    }

    fn has_failed(&self) -> bool {
        self.out.has_failed()
    }
}

/// Marks and the like may all differ, so their names are not interned.
fn named_event(kind: i32, track_uuid: Track, category: &str, name: &str, fields: &[Field]) -> TrackEvent {
    TrackEvent {
        kind,
        track_uuid,
        category: Some(category.to_owned()),
        name: Some(name.to_owned()),
        debug_annotations: annotations(fields),
        ..TrackEvent::default()
    }
}

/// Most calls have no fields, and collecting none is not free.
fn annotations(fields: &[Field]) -> Vec<DebugAnnotation> {
    if fields.is_empty() { Vec::new() } else { fields.iter().map(annotation).collect() }
}

fn annotation((key, value): &Field) -> DebugAnnotation {
    let mut annotation = DebugAnnotation { name: Some(key.to_string()), ..DebugAnnotation::default() };
    match value {
        Scalar::Integer(value) => annotation.int_value = Some(*value),
        Scalar::Float(value) => annotation.double_value = Some(*value),
        Scalar::Bool(value) => annotation.bool_value = Some(*value),
        Scalar::Text(text) => annotation.string_value = Some(text.to_string()),
    }
    annotation
}
