//! A thread's calls as events.
//!
//! speedscope makes a function of each name with the `args` that a call begins with. So those hold only the source
//! location. A call that has fields is a `B` and an `E` event, and has them on the `E`, from which Perfetto and
//! `chrome://tracing` add them to the call. Any other is one `X` event, which is half the size.

use super::json::{end_with, put_all, put_microseconds, put_name, separator};
use crate::export::fields::{Field, field};
use crate::export::tracks::CallSlice;
use crate::trace::{Function, FunctionId, Trace};

/// What all events of a function share.
struct FunctionJson {
    name: Vec<u8>,
    /// The name, the source location and the end of the event.
    tail: Vec<u8>,
}

impl FunctionJson {
    fn new(function: &Function) -> Self {
        let mut name = Vec::new();
        put_name(&mut name, &function.name);
        let file = function.file.clone().map(|file| field("file", file));
        let line = function.line.map(|line| field("line", u64::from(line)));
        let mut tail = name.clone();
        end_with(&mut tail, &Vec::from_iter(file.into_iter().chain(line)));
        Self { name, tail }
    }
}

#[derive(Clone, Copy)]
struct Span {
    function: FunctionId,
    depth: u32,
    start: u64,
    end: u64,
}

pub(super) struct CallEvents {
    functions: Vec<FunctionJson>,
    /// The JSON of the thread's events between the phase and the time.
    thread: String,
    /// Calls without fields that began at one time. Of a `B` and an `X` at the same time, Perfetto takes the `X`
    /// for the caller and speedscope the `B`. So calls that begin together are all `B`, if one of them must be.
    held: Vec<Span>,
    /// The calls whose `E` is still to come.
    open: Vec<(Span, Vec<Field>)>,
}

impl CallEvents {
    pub(super) fn new(trace: &Trace) -> Self {
        let functions = trace.functions().iter().map(FunctionJson::new).collect();
        Self { functions, thread: String::new(), held: Vec::new(), open: Vec::new() }
    }

    pub(super) fn begin_thread(&mut self, pid: u32, tid: u32) {
        self.thread = format!(r#"","pid":{pid},"tid":{tid},"ts":"#);
    }

    #[inline]
    pub(super) fn add(&mut self, slice: &CallSlice, json: &mut Vec<u8>) {
        let &CallSlice { function, depth, start, end, ref fields } = slice;
        let span = Span { function, depth, start, end };
        if self.held.last().is_some_and(|held| held.start != start) {
            self.release_held(false, json);
        }
        if fields.is_empty() {
            self.held.push(span);
        } else if start < end {
            self.release_held(true, json);
            self.begin(span, fields.clone(), json);
        } else {
            // speedscope would take an `E` of the same time before its `B`, and never end the call.
            self.held.push(span);
            self.put_head("i", start, json);
            json.extend_from_slice(&self.functions[function.index()].name);
            put_all(json, [r#","cat":"fields","s":"t""#]);
            end_with(json, fields);
        }
    }

    pub(super) fn end_thread(&mut self, json: &mut Vec<u8>) {
        self.release_held(false, json);
        self.end_from(0, json);
    }

    #[inline]
    fn release_held(&mut self, has_paired_callee: bool, json: &mut Vec<u8>) {
        for index in 0..self.held.len() {
            let span = self.held[index];
            self.end_from(span.depth, json);
            let has_paired_caller = self.open.last().is_some_and(|(caller, _)| caller.start == span.start);
            if (has_paired_callee || has_paired_caller) && span.start < span.end {
                self.begin(span, Vec::new(), json);
            } else {
                self.put_head("X", span.start, json);
                json.extend_from_slice(br#","dur":"#);
                put_microseconds(json, span.end - span.start);
                json.extend_from_slice(&self.functions[span.function.index()].tail);
            }
        }
        self.held.clear();
    }

    fn begin(&mut self, span: Span, fields: Vec<Field>, json: &mut Vec<u8>) {
        self.end_from(span.depth, json);
        self.put_head("B", span.start, json);
        json.extend_from_slice(&self.functions[span.function.index()].tail);
        self.open.push((span, fields));
    }

    /// Ends the open calls of this depth and deeper.
    #[inline]
    fn end_from(&mut self, depth: u32, json: &mut Vec<u8>) {
        while let Some((span, fields)) = self.open.pop_if(|(span, _)| span.depth >= depth) {
            self.put_head("E", span.end, json);
            json.extend_from_slice(&self.functions[span.function.index()].name);
            end_with(json, &fields);
        }
    }

    #[inline]
    fn put_head(&self, phase: &str, time: u64, json: &mut Vec<u8>) {
        put_all(json, [separator(json), r#"{"ph":""#, phase, &self.thread]);
        put_microseconds(json, time);
    }
}
