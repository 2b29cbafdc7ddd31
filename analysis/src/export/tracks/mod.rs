//! A trace as timeline viewers draw it: calls on threads, instants, counters, and stretches on side tracks.

mod calls;
mod long_calls;
mod pairs;

use flightline_format::Value;
use rustc_hash::FxHashSet;

pub(super) use self::calls::Slice;
use self::calls::{Calls, Survey};
use self::pairs::Pairs;
use super::fields::{Field, Sample, Scalar, field, with_ellipsis};
use super::window::{self, Windowed};
use super::{Export, ExportError, FIRST_SPARE_TID, Outcome};
use crate::text::hexadecimal;
use crate::walk::{Call, Entry, Event, Visitor};
use crate::{Thread, Trace};

/// A format for a timeline viewer. All but stretches belong to the thread that began last.
pub(super) trait Canvas {
    fn process(&mut self, pid: u32, name: &str);
    /// `tid` is unique in the export, and fits a positive `i32`.
    fn begin_thread(&mut self, pid: u32, tid: u32, name: &str);
    /// In order of entry, so a caller comes before its callees.
    fn call(&mut self, slice: &Slice);
    fn instant(&mut self, time: u64, category: &'static str, name: &str, fields: &[Field]);
    fn counter(&mut self, time: u64, owner: Owner, name: &str, sample: Sample);
    fn stretch(&mut self, stretch: &Stretch<'_>);
    fn end_thread(&mut self);
    fn has_failed(&self) -> bool;
}

/// What a side track is shown under.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    Process(u32),
    /// The thread that began last.
    Thread,
}

/// Something that lasts, and may overlap others of its kind.
pub(super) struct Stretch<'a> {
    pub(super) owner: Owner,
    pub(super) track: &'a str,
    pub(super) category: &'static str,
    pub(super) name: &'a str,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) fields: Vec<Field>,
}

/// Draws the selection in two passes. The first finds the ends of long calls, and which calls are the longest.
pub(super) fn draw<C: Canvas>(export: Export<'_>, max_calls: Option<u64>, canvas: &mut C) -> Outcome {
    // The second pass takes about nine tenths of the time.
    let mut survey = Survey::new(export.trace, max_calls);
    window::walk(
        Export { progress: &|done, total| (export.progress)(done, 10 * total), ..export },
        &mut survey,
    )?;
    let (calls, left_out) = survey.finish().map_err(ExportError::Spool)?;

    let trace = export.trace;
    let pairs = Pairs::new(export);
    let mut painter = Painter {
        trace,
        canvas,
        calls,
        pairs,
        pid: 0,
        pids: FxHashSet::default(),
        tids: FxHashSet::default(),
    };
    let progress = |done, total| (export.progress)(total + 9 * done, 10 * total);
    let orphans = window::walk(Export { progress: &progress, ..export }, &mut painter)?;
    if let Some(error) = painter.calls.failure {
        return Err(ExportError::Spool(error));
    }
    painter.pairs.finish(painter.canvas);
    painter.draw_triggers(export);
    Ok(left_out.into_iter().chain(orphans).collect())
}

/// The oldest traces have no process id, and viewers keep 0 for the kernel.
fn shown_pid(thread: &Thread) -> u32 {
    if i32::try_from(thread.pid).is_ok_and(|pid| pid > 0) { thread.pid } else { FIRST_SPARE_TID - 1 }
}

struct Painter<'a, C> {
    trace: &'a Trace,
    canvas: &'a mut C,
    calls: Calls<'a>,
    pairs: Pairs<'a>,
    pid: u32,
    pids: FxHashSet<u32>,
    tids: FxHashSet<u32>,
}

impl<C: Canvas> Painter<'_, C> {
    fn draw_triggers(&mut self, export: Export<'_>) {
        let window = export.selection.window;
        for file in self.trace.files() {
            let Some(process) = file.process.as_ref().filter(|process| self.pids.contains(&process.pid))
            else {
                continue;
            };
            for trigger in &file.triggers {
                let (start, end) = (trigger.at.saturating_sub(trigger.duration), trigger.at);
                if window.touches(start, end) {
                    self.canvas.stretch(&Stretch {
                        owner: Owner::Process(process.pid),
                        track: "triggers",
                        category: "trigger",
                        name: &trigger.rule,
                        start: start.max(window.since),
                        end: end.min(window.until),
                        fields: vec![
                            field("slow", trigger.name.clone()),
                            field("duration_ns", trigger.duration),
                        ],
                    });
                }
            }
        }
    }

    fn under_thread(
        &mut self,
        (track, category): (&str, &'static str),
        name: &str,
        (start, end): (u64, u64),
        fields: Vec<Field>,
    ) {
        self.canvas.stretch(&Stretch { owner: Owner::Thread, track, category, name, start, end, fields });
    }

    fn counter(&mut self, time: u64, owner: Owner, name: &str, value: Value<'_>) {
        match Sample::new(value) {
            Some(sample) => self.canvas.counter(time, owner, name, sample),
            None => self.canvas.instant(time, "counter", name, &[field("value", value)]),
        }
    }
}

impl<C: Canvas> Visitor for Painter<'_, C> {
    fn begin_thread(&mut self, thread: &Thread) {
        self.pid = shown_pid(thread);
        if self.pids.insert(self.pid) {
            self.canvas.process(self.pid, self.trace.program_of(thread.recording));
        }
        // Threads that share an id would share a stack.
        let is_usable = (1..FIRST_SPARE_TID).contains(&thread.tid) && self.tids.insert(thread.tid);
        let tid = if is_usable { thread.tid } else { FIRST_SPARE_TID + thread.id.0 };
        let name = if is_usable { &thread.name } else { &format!("{} (id {})", thread.name, thread.tid) };
        self.canvas.begin_thread(self.pid, tid, name.trim_start());
        self.pairs.begin_thread(thread.recording, self.pid);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.calls.enter(entry, self.canvas);
        self.pairs.enter(entry);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        self.calls.exit(call);
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        if self.calls.describe(event) {
            return self.pairs.event(time, event, self.canvas);
        }
        match *event {
            Event::Mark { text, payload, cut } => {
                let bytes = (text.as_bytes() != payload).then(|| field("bytes", hexadecimal(payload)));
                self.canvas.instant(time, "mark", &with_ellipsis(text, cut), bytes.as_slice());
            }
            Event::Typed { event_type, payload } => {
                let text = str::from_utf8(payload).map(|text| field("text", text.to_owned()));
                let content = text.unwrap_or_else(|_| field("bytes", hexadecimal(payload)));
                self.canvas.instant(time, "typed", &format!("typed event {event_type}"), &[content]);
            }
            Event::Property { key, value } => {
                self.canvas.instant(time, "property", key, &[("value".into(), Scalar::from(value))]);
            }
            Event::Counter { name, value } => self.counter(time, Owner::Process(self.pid), name, value),
            Event::PerfSample { counter, total } => {
                self.counter(time, Owner::Thread, counter.name(), Value::Unsigned(total));
            }
            Event::Gap { cause, calls, events, from, to } => {
                let fields =
                    vec![field("cause", cause.name()), field("calls", calls), field("events", events)];
                self.under_thread(("gaps", "gap"), "gap", (from, to), fields);
            }
            Event::Damage => {
                self.under_thread(("gaps", "gap"), "gap", (time, time), vec![field("cause", "damage")])
            }
            Event::Stall { from, to } => {
                self.under_thread(("stalls", "stall"), "stall", (from, to), Vec::new())
            }
            Event::OffCpu { state, from, to } => {
                self.under_thread(("off CPU", "off-cpu"), state.name(), (from, to), Vec::new());
            }
            _ => self.pairs.event(time, event, self.canvas),
        }
    }

    fn end_thread(&mut self, _: &Thread) {
        self.calls.draw(self.canvas);
        self.canvas.end_thread();
    }

    fn is_done(&self) -> bool {
        self.canvas.has_failed() || self.calls.failure.is_some()
    }
}

impl<C: Canvas> Windowed for Painter<'_, C> {
    fn enter_outside(&mut self, entry: &Entry) {
        self.pairs.enter(entry);
    }

    fn outside(&mut self, time: u64, event: &Event<'_>) {
        self.pairs.event(time, event, self.canvas);
    }
}
