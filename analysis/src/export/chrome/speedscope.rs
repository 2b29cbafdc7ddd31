//! The calls once more, in speedscope's own format, which it prefers to the events of the same file.
//!
//! Of those it would make a function for each name with each value of `args`.

use std::io::Write;

use super::json::{put_all, put_text, separator};
use crate::export::fields::{CounterValue, Field};
use crate::export::output::Output;
use crate::export::tracks::{self, ArrowEnd, CallSlice, Owner, TrackFormat, TrackSlice};
use crate::export::{Export, ExportError};
use crate::trace::FunctionId;

/// Adds the members of a speedscope file to the open object in `out`.
pub(super) fn write(
    export: Export<'_>,
    max_calls: Option<u64>,
    out: &mut Output<&mut dyn Write>,
) -> Result<(), ExportError> {
    out.put(",\n\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\"shared\":{\"frames\":[");
    for function in export.trace.functions() {
        out.write_if_full();
        let json = &mut out.bytes;
        put_all(json, [separator(json), r#"{"name":"#]);
        put_text(json, &function.name);
        if let Some((file, line)) = function.file.as_ref().zip(function.line) {
            _ = write!(json, r#","line":{line},"file":"#);
            put_text(json, file);
        }
        json.push(b'}');
    }
    out.put("\n]},\"profiles\":[");
    let mut profiles = Profiles { out, thread: String::new(), has_calls: false, open: Vec::new(), now: 0 };
    tracks::draw(Export { progress: &|_, _| {}, ..export }, max_calls, &mut profiles)?;
    out.put("\n]");
    Ok(())
}

/// Writes a profile for each thread that has calls.
struct Profiles<'a, 'b> {
    out: &'a mut Output<&'b mut dyn Write>,
    thread: String,
    has_calls: bool,
    /// The function, the depth and the end of each open call.
    open: Vec<(FunctionId, u32, u64)>,
    now: u64,
}

impl Profiles<'_, '_> {
    fn put(&mut self, kind: &str, function: FunctionId, time: u64) {
        self.now = self.now.max(time);
        let (json, mut frame, mut at) = (&mut self.out.bytes, itoa::Buffer::new(), itoa::Buffer::new());
        let (frame, at) = (frame.format(function.0), at.format(self.now));
        put_all(json, [separator(json), r#"{"type":""#, kind, r#"","frame":"#, frame, r#","at":"#, at, "}"]);
    }

    /// Closes the open calls of this depth and deeper.
    fn close_from(&mut self, depth: u32) {
        while let Some((function, _, end)) = self.open.pop_if(|open| open.1 >= depth) {
            self.put("C", function, end);
        }
    }
}

impl TrackFormat for Profiles<'_, '_> {
    fn process(&mut self, _: u32, _: &str) {}

    fn begin_thread(&mut self, pid: u32, tid: u32, name: &str) {
        (self.thread, self.now) = (format!("{name} (pid {pid}, tid {tid})"), 0);
    }

    fn call(&mut self, &CallSlice { function, depth, start, end, .. }: &CallSlice) {
        self.out.write_if_full();
        if !std::mem::replace(&mut self.has_calls, true) {
            let json = &mut self.out.bytes;
            put_all(json, [separator(json), r#"{"type":"evented","unit":"nanoseconds","name":"#]);
            put_text(json, self.thread.trim_start());
            _ = write!(json, r#","startValue":{start},"events":["#);
        }
        self.close_from(depth);
        self.put("O", function, start);
        self.open.push((function, depth, end));
    }

    fn instant(&mut self, _: u64, _: &'static str, _: &str, _: &[Field]) {}

    fn counter(&mut self, _: u64, _: Owner, _: &str, _: CounterValue) {}

    fn track_slice(&mut self, _: &TrackSlice<'_>) {}

    fn end_thread(&mut self) {
        self.close_from(0);
        if std::mem::take(&mut self.has_calls) {
            _ = write!(self.out.bytes, "\n],\"endValue\":{}}}", self.now);
        }
    }

    fn arrow(&mut self, _: u64, _: &'static str, _: [ArrowEnd; 2]) {}

    fn has_failed(&self) -> bool {
        self.out.has_failed()
    }
}
