//! Chrome's Trace Event Format, in its object form, with one event on each line.

mod json;
mod speedscope;

use std::io::Write;

use self::json::{end_with, put_all, put_fields, put_microseconds, put_name, put_text, separator};
use super::fields::{CounterValue, Field, field};
use super::output::Output;
use super::tracks::{self, ArrowEnd, CallSlice, Owner, TrackFormat, TrackSlice};
use super::{Export, ExportResult, Notice};
use crate::trace::{Function, Trace};

/// `chrome://tracing` reads a trace into one string, and fails at about this size.
pub(super) const LOADABLE_SIZE: u64 = 256 << 20;

pub(super) fn write(export: Export<'_>, max_calls: Option<u64>, out: &mut dyn Write) -> ExportResult {
    let mut chrome = Chrome::new(export.trace, out);
    chrome.out.put(r#"{"displayTimeUnit":"ns","traceEvents":["#);
    let mut notices = tracks::draw(export, max_calls, &mut chrome)?;
    let mut out = chrome.out;
    out.put("\n],\"otherData\":{\"notices\":");
    put_text(&mut out.bytes, &notices.iter().map(Notice::to_string).collect::<Vec<_>>().join("; "));
    out.put("}");
    // That takes up to half as much again.
    if chrome.has_calls_with_fields && out.size() <= LOADABLE_SIZE / 3 * 2 {
        speedscope::write(export, max_calls, &mut out)?;
    }
    out.put("}\n");
    let bytes = out.finish()?;
    notices.extend((bytes > LOADABLE_SIZE).then_some(Notice::TooLargeForChrome { bytes }));
    Ok(notices)
}

struct Chrome<'a> {
    out: Output<&'a mut dyn Write>,
    /// For each function, its calls' JSON from the name to the source location, with `args` still open.
    functions: Vec<Vec<u8>>,
    /// The JSON of the thread's calls up to the time.
    call_head: String,
    has_calls_with_fields: bool,
    pid: u32,
    tid: u32,
    /// The format has no tracks under a thread, so their names say whose they are.
    thread_suffix: String,
    track_slices: u64,
}

impl<'a> Chrome<'a> {
    fn new(trace: &Trace, out: &'a mut dyn Write) -> Self {
        Self {
            out: Output::new(out),
            functions: trace.functions().iter().map(function_json).collect(),
            call_head: String::new(),
            has_calls_with_fields: false,
            pid: 0,
            tid: 0,
            thread_suffix: String::new(),
            track_slices: 0,
        }
    }

    /// Begins an event, and leaves it open for more members.
    fn begin(&mut self, phase: &str, owner: Owner, name: &str, time: u64) -> &mut Vec<u8> {
        self.out.write_if_full();
        let (pid, tid) = match owner {
            Owner::Process(pid) if pid != self.pid => (pid, pid),
            Owner::Process(_) | Owner::Thread => (self.pid, self.tid),
        };
        let json = &mut self.out.bytes;
        let (mut pid_digits, mut tid_digits) = (itoa::Buffer::new(), itoa::Buffer::new());
        let (pid, tid) = (pid_digits.format(pid), tid_digits.format(tid));
        put_all(
            json,
            [separator(json), r#"{"ph":""#, phase, r#"","pid":"#, pid, r#","tid":"#, tid, r#","ts":"#],
        );
        put_microseconds(json, time);
        if phase == "M" {
            put_all(json, [r#","name":""#, name, "\""])
        } else {
            put_name(json, name)
        }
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
        self.call_head = format!(r#"{{"ph":"X","pid":{pid},"tid":{tid},"ts":"#);
        self.thread_suffix = format!(" ({} {tid})", if name.is_empty() { "thread" } else { name });
        self.metadata(Owner::Thread, "thread_name", name);
    }

    #[inline]
    fn call(&mut self, slice: &CallSlice) {
        self.out.write_if_full();
        self.has_calls_with_fields |= !slice.fields.is_empty();
        let json = &mut self.out.bytes;
        put_all(json, [separator(json), &self.call_head]);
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

    /// A flow needs a slice at each end, so those are slices without a length.
    fn arrow(&mut self, id: u64, category: &'static str, ends: [ArrowEnd; 2]) {
        for (ArrowEnd { name, pid, tid, time }, direction) in ends.into_iter().zip(["flow_out", "flow_in"]) {
            (self.pid, self.tid) = (pid, tid);
            let json = self.begin("X", Owner::Thread, name, time);
            _ = write!(json, r#","dur":0,"cat":"{category}","bind_id":"{id:#x}","{direction}":true}}"#);
        }
    }

    fn has_failed(&self) -> bool {
        self.out.has_failed()
    }
}

fn function_json(function: &Function) -> Vec<u8> {
    let mut json = Vec::new();
    put_name(&mut json, &function.name);
    json.extend_from_slice(br#","args":{"#);
    let file = function.file.clone().map(|file| field("file", file));
    let line = function.line.map(|line| field("line", u64::from(line)));
    put_fields(&mut json, &Vec::from_iter(file.into_iter().chain(line)));
    json
}
