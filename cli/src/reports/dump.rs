//! `flightline dump`.

mod held;
mod line;

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use flightline_analysis::text::hexadecimal;
use flightline_analysis::value::value_json;
use flightline_analysis::walk::{self, Call, CallEnd, Data, Detail, Entry, Event, Interval, Link, Visitor};
use flightline_analysis::{Thread, ThreadId, Trace, Window};
use serde_json::Value;

use self::held::HeldLines;
use self::line::{Fields, Line};
use super::ReportArgs;
use crate::output::{self, Format};
use crate::terminal::with_progress;

pub(crate) const EXAMPLES: &str = "\
Examples:
  flightline dump app.xray --since 1.2s --until 1.21s --thread main
  flightline dump app.xray --format json | jq 'select(.kind == \"mark\")'";

const CSV_COLUMNS: &str = "kind,name,pid,tid,time_ns,depth,duration_ns,value,clipped,abandoned,cut,tail,id,task,\
    first,outcome,line,calls,events,from_ns,to_ns,type,payload,period_ns,callers,samples,bytes";

pub(crate) fn run(args: ReportArgs) -> Result<()> {
    let (trace, selection) = args.open()?;
    let (format, window) = (args.options.format, selection.window);
    let (thread, depths, depth, tid, text, held) = Default::default();
    let mut dumper = Dumper { trace: &trace, format, window, thread, depths, depth, tid, text, held };
    output::to_stdout(|out| {
        if format == Format::Csv {
            writeln!(out, "{CSV_COLUMNS}")?;
        }
        with_progress("dumping", |bar| {
            // The lines themselves show progress on a terminal, and a bar would tear them.
            let bar = if console::user_attended() { &|_, _| {} } else { bar };
            walk::interleaved(&trace, &selection, bar, &mut dumper, |dumper, time| {
                anyhow::Ok(dumper.held.write(time, out)?)
            })
        })
    })
}

struct Dumper<'a> {
    trace: &'a Trace,
    format: Format,
    window: Window,
    thread: Option<&'a Thread>,
    /// The number of open calls, of this thread and of those that wait for their turn.
    depth: u32,
    depths: HashMap<ThreadId, u32>,
    /// The table's column for this thread, and room for one of its lines.
    tid: String,
    text: String,
    held: HeldLines,
}

impl Dumper<'_> {
    fn add(&mut self, time: u64, kind: &'static str, name: &str, fields: Fields<'_>) {
        let Some(thread) = self.thread else { return };
        // What a thread notes before its first event has no time of its own.
        let time = time.max(thread.start);
        if !self.window.contains(time) {
            return;
        }
        let line = Line { kind, name, thread, time, depth: self.depth, fields };
        self.held.add(time, |bytes| {
            let written = match self.format {
                Format::Table => {
                    self.text.clear();
                    line.write_text(&mut self.text, &self.tid);
                    bytes.write_all(self.text.as_bytes())
                }
                Format::Json => output::json(bytes, &line),
                Format::Csv => output::csv_row(bytes, CSV_COLUMNS, &line),
            };
            written.expect("writing to memory cannot fail");
        });
    }
}

impl Visitor for Dumper<'_> {
    fn begin_thread(&mut self, thread: &Thread) {
        if let Some(previous) = self.thread.replace(self.trace.thread(thread.id)).filter(|_| self.depth > 0) {
            self.depths.insert(previous.id, self.depth);
        }
        self.depth = self.depths.remove(&thread.id).unwrap_or(0);
        self.tid = format!(" {:>7}  ", thread.tid);
    }

    fn enter(&mut self, entry: &Entry) {
        let name = &self.trace.function(entry.function).name;
        self.add(entry.time, "enter", name, &[("clipped", entry.clipped.into())]);
        self.depth = entry.depth + 1;
    }

    fn exit(&mut self, call: &Call) {
        self.depth = call.depth;
        let fields = [
            ("duration_ns", call.is_whole().then_some(call.duration).into()),
            ("clipped", call.clipped.into()),
            ("abandoned", (call.ending == CallEnd::Abandoned).into()),
            ("tail", (call.ending == CallEnd::TailExit).into()),
        ];
        if call.ending != CallEnd::Open {
            self.add(call.end, "exit", &self.trace.function(call.function).name, &fields);
        }
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        let trace = self.trace;
        let mut add = |kind, name: &str, fields: Fields<'_>| self.add(time, kind, name, fields);

        let value_fields = |value| {
            let cut = matches!(value, flightline_format::Value::Text(text) if text.is_cut());
            [("value", value_json(value)), ("cut", cut.into())]
        };
        match *event {
            Event::Mark { text, payload, cut } => {
                let bytes =
                    if text.as_bytes() == payload { Value::Null } else { hexadecimal(payload).into() };
                add("mark", text, &[("cut", cut.into()), ("payload", bytes)]);
            }
            Event::Data(Data::Typed { event_type, payload }) => {
                let fields = [("type", event_type.into()), ("payload", hexadecimal(payload).into())];
                add("typed", &String::from_utf8_lossy(payload), &fields);
            }
            Event::Data(Data::Counter { name, value }) => {
                add("counter", name, &[("value", value_json(value))])
            }
            Event::Detail(Detail::Argument { name, value }) => add("argument", name, &value_fields(value)),
            Event::Detail(Detail::Property { name, value }) => add("property", name, &value_fields(value)),
            Event::FrameBegin { id, name } => add("frame_begin", name, &[("id", id.into())]),
            Event::FrameEnd { id, name, duration, .. } => {
                add("frame_end", name, &[("duration_ns", duration.into()), ("id", id.into())]);
            }
            Event::Detail(Detail::Caller(site)) => {
                add("site", &trace.site(site).file, &[("line", trace.site(site).line.into())])
            }
            Event::Detail(Detail::Poll(poll)) => {
                add("poll", "", &[("task", poll.task.into()), ("first", poll.first.into())])
            }
            Event::TaskEnd { task, function, outcome } => {
                let fields = [("task", task.into()), ("outcome", outcome.name().into())];
                add("task_end", &trace.function(function).name, &fields);
            }
            // Nothing happens where a thread's records begin or end.
            Event::Interval(Interval { kind, .. }) if kind.is_uncovered() && !kind.is_break() => {}
            Event::Interval(Interval { kind, from, to }) => {
                let (names, (calls, events)) = (kind.names(), kind.dropped().unzip());
                let (from, to) = (!kind.is_break() || kind.is_uncovered()).then_some((from, to)).unzip();
                let fields = [("calls", calls), ("events", events), ("from_ns", from), ("to_ns", to)];
                add(names.record, names.cause.unwrap_or(""), &fields.map(|(key, value)| (key, value.into())));
            }
            Event::Data(Data::PerfSample { counter, total }) => {
                add("perf_counter", counter.name(), &[("value", total.into())])
            }
            Event::Data(Data::Sample(sample)) => {
                let name = |&id| trace.sampled(id).name.as_str();
                let callers =
                    (sample.stack.len() > 1).then(|| Value::from_iter(sample.stack[1..].iter().map(name)));
                add(
                    "sample",
                    name(&sample.stack[0]),
                    &[("period_ns", sample.period_ns.into()), ("callers", callers.into())],
                );
            }
            Event::Data(Data::Unsampled { cause, samples, from, to }) => {
                let samples = (samples > 0).then_some(samples);
                add(
                    "unsampled",
                    cause.name(),
                    &[("samples", samples.into()), ("from_ns", from.into()), ("to_ns", to.into())],
                );
            }
            Event::Data(Data::Allocations { made, .. }) => {
                add(
                    "allocations",
                    "",
                    &[("value", made.allocations.into()), ("bytes", made.allocated_bytes.into())],
                );
            }
            Event::Data(Data::Link(link)) => match link {
                Link::Wake { task, .. } => add("wake", "", &[("task", task.into())]),
                Link::Waker { task, waker } => {
                    add("waker", "", &[("task", task.into()), ("id", waker.into())])
                }
                Link::Flow { id } => add("flow", "", &[("id", id.into())]),
                Link::Follow { id } => add("follow", "", &[("id", id.into())]),
                Link::Unfollow { id } => add("unfollow", "", &[("id", id.into())]),
            },
            Event::OrphanExit { function } => {
                add("exit", &trace.function(function).name, &[("clipped", true.into())])
            }
        }
    }
}
