//! The Common Trace Format 1.8, with calls as the events that LTTng-UST's function tracing writes.

use std::io::{self, Write};
use std::path::PathBuf;

use flightline_format::Value;

use super::fields::{CounterValue, Scalar, detail_field, incompleteness, with_ellipsis};
use super::output::Output;
use super::{Export, ExportResult, Notice};
use crate::model::counting::Uncounted;
use crate::trace::clock::NS_PER_SECOND;
use crate::trace::{FunctionId, Selection, Thread, Trace, Window};
use crate::util::text::{hexadecimal, printable};
use crate::walk::{Call, Data, Entry, Event, Interval, Visitor};

const MAGIC: u32 = 0xc1fc_1fc1;
/// The packet's header and context, as `ctf.tsdl` declares them.
const PACKET_HEAD_SIZE: usize = 48;

/// A file of a CTF trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CtfFile {
    /// The declaration of the events.
    Metadata,
    /// The functions' names by address, as `nm` prints them.
    Symbols,
    /// The events of the thread with this index.
    Stream(u32),
}

impl CtfFile {
    /// Its place in the trace's folder. Readers take any other file at the top for a stream.
    pub fn path(self) -> PathBuf {
        match self {
            Self::Metadata => "metadata".into(),
            Self::Symbols => "symbols/functions.txt".into(),
            Self::Stream(index) => format!("thread_{index}").into(),
        }
    }

    /// The file at the top of a trace's folder that has this name.
    pub fn named(name: &str) -> Option<Self> {
        let stream = name.strip_prefix("thread_").and_then(|index| index.parse().ok()).map(Self::Stream);
        stream.or(Some(Self::Metadata)).filter(|file| file.path().as_os_str() == name)
    }
}

/// Declares the events' ids and their metadata from one table.
macro_rules! kinds {
    ($($kind:ident $name:literal $fields:literal)*) => {
        #[derive(Clone, Copy)]
        enum Kind { $($kind),* }
        const DECLARATIONS: &[(&str, &str)] = &[$(($name, $fields)),*];
    };
}

kinds! {
    Entry "lttng_ust_cyg_profile:func_entry" "address_t _addr; address_t _call_site;"
    Exit "lttng_ust_cyg_profile:func_exit" "address_t _addr; address_t _call_site;"
    Incomplete "flightline:incomplete" "string _reason;"
    Mark "flightline:mark" "string _text;"
    Typed "flightline:typed" "uint64_t _type; string _bytes;"
    Property "flightline:property" "string _key; string _value;"
    IntegerCounter "flightline:counter" "string _name; int64_t _value;"
    FloatCounter "flightline:float_counter" "string _name; float64_t _value;"
    FrameBegin "flightline:frame_begin" "string _name; uint64_t _frame;"
    FrameEnd "flightline:frame_end" "string _name; uint64_t _frame; uint64_t _duration_ns;"
    TaskEnd "flightline:task_end" "uint64_t _task; string _outcome;"
    Gap "flightline:gap" "string _cause; uint64_t _calls; uint64_t _events; uint64_t _from_ns; uint64_t _to_ns;"
    Wait "flightline:wait" "string _reason; uint64_t _from_ns; uint64_t _to_ns;"
}

/// One of the fields that an event declares.
enum FieldValue<'a> {
    Word(u64),
    Text(&'a str),
}

use self::FieldValue::{Text, Word};

pub(super) fn write<W: Write>(
    export: Export<'_>,
    mut create: impl FnMut(CtfFile) -> io::Result<W>,
) -> ExportResult {
    let trace = export.trace;
    let start = trace.wall_clock_start.unwrap_or(0);
    let mut out = Output::new(create(CtfFile::Metadata)?);
    out.put(
        include_str!("ctf.tsdl")
            .replace("$SECONDS", &(start / NS_PER_SECOND).to_string())
            .replace("$NANOSECONDS", &(start % NS_PER_SECOND).to_string()),
    );
    for (id, (name, fields)) in DECLARATIONS.iter().enumerate() {
        writeln!(
            out.bytes,
            r#"event {{ name = "{name}"; id = {id}; stream_id = 0; fields := struct {{ {fields} }}; }};"#
        )?;
    }
    out.finish()?;

    let mut out = Output::new(create(CtfFile::Symbols)?);
    for (id, function) in (0..).zip(trace.functions()) {
        writeln!(out.bytes, "{:016x} T {}", address(FunctionId(id)), printable(&function.name))?;
        out.write_if_full();
    }
    out.finish()?;

    let threads = || export.selection.threads.iter().map(|&id| trace.thread(id));
    let (total, mut done, mut orphans) = (threads().map(|thread| thread.bytes).sum(), 0, 0);
    for thread in threads() {
        let mut stream = Stream::new(trace, thread, create(CtfFile::Stream(thread.id.0))?);
        let selection = &Selection { threads: vec![thread.id], window: export.selection.window };
        let progress = &|bytes, _| (export.progress)(done + bytes, total);
        orphans += Export { trace, selection, progress }.walk(&mut stream)?.orphan_exits;
        stream.end_packet();
        stream.out.finish()?;
        done += thread.bytes;
    }
    Ok(Notice::of_orphan_exits(orphans).into_iter().collect())
}

/// Functions have no addresses in a trace, so each gets one by its index.
fn address(function: FunctionId) -> u64 {
    0x1000 + 16 * u64::from(function.0)
}

fn put_text(bytes: &mut Vec<u8>, text: &str) {
    // A string ends at its first NUL.
    let text = if text.contains('\0') { &text.replace('\0', "\\0") } else { text };
    bytes.extend_from_slice(text.as_bytes());
    bytes.push(0);
}

struct Stream<'a, W> {
    trace: &'a Trace,
    /// Holds the packet that is being filled.
    out: Output<W>,
    instance: u64,
    /// The same for each event.
    context: Vec<u8>,
    packet_start: u64,
    now: u64,
}

impl<'a, W: Write> Stream<'a, W> {
    fn new(trace: &'a Trace, thread: &Thread, out: W) -> Self {
        let mut context = [thread.pid.to_le_bytes(), thread.tid.to_le_bytes()].concat();
        put_text(&mut context, &thread.name);
        Self { trace, out: Output::new(out), instance: thread.id.0.into(), context, packet_start: 0, now: 0 }
    }

    #[inline]
    fn put(&mut self, kind: Kind, time: u64, fields: &[FieldValue<'_>]) {
        // Readers refuse a stream whose time goes back.
        self.now = self.now.max(time);
        if self.out.bytes.is_empty() {
            self.out.put([0; PACKET_HEAD_SIZE]);
            self.packet_start = self.now;
        }
        self.out.put([kind as u8]);
        self.out.put(self.now.to_le_bytes());
        self.out.put(&self.context);
        for field in fields {
            match field {
                Word(word) => self.out.put(word.to_le_bytes()),
                Text(text) => put_text(&mut self.out.bytes, text),
            }
        }
        if self.out.is_full() {
            self.end_packet();
        }
    }

    fn end_packet(&mut self) {
        let bits = 8 * self.out.bytes.len() as u64;
        // The stream's class, 0, is the upper half of the first word.
        let head =
            [MAGIC.into(), self.instance, self.packet_start, self.now, bits, bits].map(u64::to_le_bytes);
        if let Some(room) = self.out.bytes.get_mut(..PACKET_HEAD_SIZE) {
            room.copy_from_slice(head.as_flattened());
            self.out.write();
        }
    }

    fn property(&mut self, time: u64, key: &str, value: Scalar) {
        self.put(Kind::Property, time, &[Text(key), Text(&value.to_string())]);
    }

    fn counter(&mut self, time: u64, name: &str, value: Value<'_>) {
        match CounterValue::new(value) {
            Some(CounterValue::Integer(value)) => {
                self.put(Kind::IntegerCounter, time, &[Text(name), Word(value as u64)])
            }
            Some(CounterValue::Float(value)) => {
                self.put(Kind::FloatCounter, time, &[Text(name), Word(value.to_bits())])
            }
            None => self.property(time, name, Scalar::from(value)),
        }
    }
}

impl<W: Write> Visitor for Stream<'_, W> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.put(Kind::Entry, entry.time, &[Word(address(entry.function)), Word(0)]);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        if let Some(reason) = incompleteness(Uncounted::of(call, Window::ALL)) {
            self.put(Kind::Incomplete, call.end, &[Text(reason)]);
        }
        self.put(Kind::Exit, call.end, &[Word(address(call.function)), Word(0)]);
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        match *event {
            Event::Mark { text, cut, .. } => self.put(Kind::Mark, time, &[Text(&with_ellipsis(text, cut))]),
            Event::Data(Data::Typed { event_type, payload }) => {
                self.put(Kind::Typed, time, &[Word(event_type.into()), Text(&hexadecimal(payload))]);
            }
            Event::Data(Data::Counter { name, value }) => self.counter(time, name, value),
            // LTTng's events have no place for these.
            Event::Data(
                Data::Sample(_) | Data::Unsampled { .. } | Data::Allocations { .. } | Data::Link(_),
            ) => {}
            Event::Data(Data::PerfSample { counter, total }) => {
                self.counter(time, counter.name(), Value::Unsigned(total));
            }
            Event::FrameBegin { id, name } => self.put(Kind::FrameBegin, time, &[Text(name), Word(id)]),
            Event::FrameEnd { id, name, duration, .. } => {
                self.put(Kind::FrameEnd, time, &[Text(name), Word(id), Word(duration)]);
            }
            Event::Detail(detail) => {
                let (key, value) = detail_field(self.trace, detail);
                self.property(time, &key, value);
            }
            Event::TaskEnd { task, outcome, .. } => {
                self.put(Kind::TaskEnd, time, &[Word(task), Text(outcome.name())])
            }
            Event::Interval(Interval { kind, from, to }) if kind.is_loss() => {
                let (calls, events) = kind.dropped().unwrap_or_default();
                let fields = [Text(kind.reason()), Word(calls), Word(events), Word(from), Word(to)];
                self.put(Kind::Gap, time, &fields);
            }
            Event::Interval(it) => {
                self.put(Kind::Wait, time, &[Text(it.kind.reason()), Word(it.from), Word(it.to)])
            }
            Event::OrphanExit { .. } => {}
        }
    }

    fn is_done(&self) -> bool {
        self.out.has_failed()
    }
}
