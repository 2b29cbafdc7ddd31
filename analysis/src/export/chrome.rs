//! Chrome's Trace Event Format, in its object form, with one event on each line.

use std::io::Write;

use super::fields::{CounterValue, Field, Scalar};
use super::output::Output;
use super::tracks::{self, CallSlice, Owner, TrackFormat, TrackSlice};
use super::{Export, ExportResult, Notice};
use crate::trace::{Function, Trace};

/// `chrome://tracing` reads a trace into one string, and fails at about this size.
pub(super) const LOADABLE_SIZE: u64 = 256 << 20;

/// JavaScript rounds integers beyond this.
const LARGEST_EXACT_INTEGER: u64 = 1 << 53;

pub(super) fn write(export: Export<'_>, max_calls: Option<u64>, out: &mut dyn Write) -> ExportResult {
    let mut chrome = Chrome::new(export.trace, out);
    chrome.out.put(r#"{"displayTimeUnit":"ns","traceEvents":["#);
    let mut notices = tracks::draw(export, max_calls, &mut chrome)?;
    let mut out = chrome.out;
    out.put("\n],\"otherData\":{\"notices\":");
    put_text(&mut out.bytes, &notices.iter().map(Notice::to_string).collect::<Vec<_>>().join("; "));
    out.put("}}\n");
    let bytes = out.finish()?;
    notices.extend((bytes > LOADABLE_SIZE).then_some(Notice::TooLargeForChrome { bytes }));
    Ok(notices)
}

struct Chrome<'a> {
    out: Output<&'a mut dyn Write>,
    /// What goes before the next event.
    separator: &'static str,
    /// For each function, its calls' JSON from the name to the source location, with `args` still open.
    functions: Vec<Vec<u8>>,
    pid: u32,
    tid: u32,
    /// The JSON of the thread's calls up to the time.
    call_head: Vec<u8>,
    /// The format has no tracks under a thread, so their names say whose they are.
    thread_suffix: String,
    track_slices: u64,
}

impl<'a> Chrome<'a> {
    fn new(trace: &Trace, out: &'a mut dyn Write) -> Self {
        Self {
            out: Output::new(out),
            separator: "\n",
            functions: trace.functions().iter().map(function_json).collect(),
            pid: 0,
            tid: 0,
            call_head: Vec::new(),
            thread_suffix: String::new(),
            track_slices: 0,
        }
    }

    /// Begins an event, and leaves it open for more members.
    fn begin(&mut self, phase: &str, owner: Owner, name: &str, time: u64) -> &mut Vec<u8> {
        self.out.write_if_full();
        let separator = std::mem::replace(&mut self.separator, ",\n");
        let (pid, tid) = match owner {
            Owner::Process(pid) if pid != self.pid => (pid, pid),
            Owner::Process(_) | Owner::Thread => (self.pid, self.tid),
        };
        let json = &mut self.out.bytes;
        let (mut pid_digits, mut tid_digits) = (itoa::Buffer::new(), itoa::Buffer::new());
        let (pid, tid) = (pid_digits.format(pid), tid_digits.format(tid));
        put_all(json, [separator, r#"{"ph":""#, phase, r#"","pid":"#, pid, r#","tid":"#, tid, r#","ts":"#]);
        put_microseconds(json, time);
        json.extend_from_slice(br#","name":"#);
        put_text(json, name);
        json
    }

    fn metadata(&mut self, owner: Owner, kind: &str, name: &str) {
        if !name.is_empty() {
            end_with(self.begin("M", owner, kind, 0), &[("name".into(), name.to_owned().into())]);
        }
    }

    fn owned_name(&self, owner: Owner, name: &str) -> String {
        format!("{name}{}", if owner == Owner::Thread { &self.thread_suffix } else { "" })
    }
}

impl TrackFormat for Chrome<'_> {
    fn process(&mut self, pid: u32, name: &str) {
        self.metadata(Owner::Process(pid), "process_name", name);
    }

    fn begin_thread(&mut self, pid: u32, tid: u32, name: &str) {
        (self.pid, self.tid) = (pid, tid);
        self.call_head = format!(r#"{{"ph":"X","pid":{pid},"tid":{tid},"ts":"#).into_bytes();
        self.thread_suffix = format!(" ({} {tid})", if name.is_empty() { "thread" } else { name });
        self.metadata(Owner::Thread, "thread_name", name);
    }

    #[inline]
    fn call(&mut self, slice: &CallSlice) {
        self.out.write_if_full();
        self.out.put(std::mem::replace(&mut self.separator, ",\n"));
        let json = &mut self.out.bytes;
        json.extend_from_slice(&self.call_head);
        put_microseconds(json, slice.start);
        json.extend_from_slice(br#","dur":"#);
        put_microseconds(json, slice.end - slice.start);
        json.extend_from_slice(&self.functions[slice.function.index()]);
        put_fields(json, &slice.fields);
        json.extend_from_slice(b"}}");
    }

    fn instant(&mut self, time: u64, category: &'static str, name: &str, fields: &[Field]) {
        let json = self.begin("i", Owner::Thread, name, time);
        put_all(json, [r#","cat":""#, category, r#"","s":"t""#]);
        end_with(json, fields);
    }

    fn counter(&mut self, time: u64, owner: Owner, name: &str, sample: CounterValue) {
        let json = self.begin("C", owner, &self.owned_name(owner, name), time);
        _ = match sample {
            CounterValue::Integer(value) => write!(json, r#","args":{{"value":{value}}}}}"#),
            CounterValue::Float(value) => write!(json, r#","args":{{"value":{value:?}}}}}"#),
        };
    }

    fn track_slice(&mut self, slice: &TrackSlice<'_>) {
        self.track_slices += 1;
        let (id, category) = (self.track_slices, slice.category);
        let name = self.owned_name(slice.owner, slice.name);
        for (phase, time, fields) in [("b", slice.start, &slice.fields[..]), ("e", slice.end, &[])] {
            let json = self.begin(phase, slice.owner, &name, time);
            _ = write!(json, r#","cat":"{category}","id":"{id:#x}""#);
            end_with(json, fields);
        }
    }

    fn has_failed(&self) -> bool {
        self.out.has_failed()
    }
}

fn function_json(function: &Function) -> Vec<u8> {
    let mut json = br#","name":"#.to_vec();
    put_text(&mut json, &function.name);
    json.extend_from_slice(br#","args":{"#);
    let file = function.file.clone().map(|file| ("file".into(), file.into()));
    let line = function.line.map(|line| ("line".into(), u64::from(line).into()));
    put_fields(&mut json, &file.into_iter().chain(line).collect::<Vec<Field>>());
    json
}

fn end_with(json: &mut Vec<u8>, fields: &[Field]) {
    json.extend_from_slice(br#","args":{"#);
    put_fields(json, fields);
    json.extend_from_slice(b"}}");
}

/// Adds members to an open object.
#[inline]
fn put_fields(json: &mut Vec<u8>, fields: &[Field]) {
    for (key, value) in fields {
        if json.last() != Some(&b'{') {
            json.push(b',');
        }
        put_text(json, key);
        json.push(b':');
        match value {
            Scalar::Text(text) => put_text(json, text),
            Scalar::Integer(integer) if integer.unsigned_abs() > LARGEST_EXACT_INTEGER => {
                put_text(json, &integer.to_string());
            }
            Scalar::Float(float) => _ = write!(json, "{float:?}"),
            Scalar::Integer(integer) => put_all(json, [itoa::Buffer::new().format(*integer)]),
            Scalar::Bool(truth) => _ = write!(json, "{truth}"),
        }
    }
}

/// Several times as fast as `write!`.
fn put_all<const N: usize>(json: &mut Vec<u8>, pieces: [&str; N]) {
    pieces.into_iter().for_each(|piece| json.extend_from_slice(piece.as_bytes()));
}

fn put_text(json: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(json, text).expect("a string can be written to memory");
}

/// Written from integers, so that every nanosecond is kept.
#[inline]
fn put_microseconds(json: &mut Vec<u8>, ns: u64) {
    json.extend_from_slice(itoa::Buffer::new().format(ns / 1000).as_bytes());
    let digit = |place: u64| b'0' + (ns % 1000 / place % 10) as u8;
    json.extend_from_slice(&[b'.', digit(100), digit(10), digit(1)]);
}
