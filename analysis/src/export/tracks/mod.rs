//! A trace as timeline viewers draw it: calls on threads, instants, counters, and slices on side tracks.

mod calls;
mod long_calls;

use flightline_format::Value;
use rustc_hash::{FxHashMap, FxHashSet};

use self::calls::{CallQueue, Lookahead};
pub(super) use self::calls::{CallSlice, MAX_DEPTH};
use super::fields::{CounterValue, Field, detail_field, field, incomplete_field, with_ellipsis};
use super::{Export, ExportError, ExportResult, FIRST_SPARE_TID, Notice};
use crate::model::counting::Uncounted;
use crate::model::frames::{Frame, GuardPairs};
use crate::model::links::{Arrow, LinkKind, each_arrow};
use crate::model::tasks::{Task, each_task};
use crate::trace::{FunctionId, Selection, Thread, ThreadId, Trace, Window};
use crate::util::text::hexadecimal;
use crate::walk::{Call, Data, Entry, Event, Interval, IntervalNames, Sample, Visitor};

/// A format for a timeline viewer. All but the slices of a process belong to the thread that began last.
pub(super) trait TrackFormat {
    fn process(&mut self, pid: u32, name: &str);
    /// `tid` is unique in the export, and fits a positive `i32`.
    fn begin_thread(&mut self, pid: u32, tid: u32, name: &str);
    /// In order of entry, so a caller comes before its callees.
    fn call(&mut self, slice: &CallSlice);
    fn instant(&mut self, time: u64, category: &'static str, name: &str, fields: &[Field]);
    fn counter(&mut self, time: u64, owner: Owner, name: &str, sample: CounterValue);
    fn track_slice(&mut self, slice: &TrackSlice<'_>);
    /// A sample in the `open` calls, outermost first. A format that has no place for samples leaves them out.
    fn sample(&mut self, _time: u64, _open: &[FunctionId], _sample: &Sample<'_>) {}
    fn end_thread(&mut self) {}
    /// After all threads: an arrow between two instants. `id` counts from 1.
    fn arrow(&mut self, id: u64, category: &'static str, ends: [ArrowEnd; 2]);
    fn has_failed(&self) -> bool;
}

/// An instant that an arrow begins or ends at.
#[derive(Clone, Copy)]
pub(super) struct ArrowEnd {
    pub(super) name: &'static str,
    pub(super) pid: u32,
    pub(super) tid: u32,
    pub(super) time: u64,
}

/// What a side track is shown under.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Owner {
    Process(u32),
    /// The thread that began last.
    Thread,
}

/// A frame, a task, a trigger or an interval. It may overlap others on its track.
pub(super) struct TrackSlice<'a> {
    pub(super) owner: Owner,
    pub(super) track: &'a str,
    pub(super) category: &'static str,
    pub(super) name: &'a str,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) fields: Vec<Field>,
}

/// Writes the selection. A walk that looks ahead finds the ends of long calls, and the longest calls. A second
/// writes all but the tasks, which have a walk of their own.
pub(super) fn draw<C: TrackFormat>(
    export: Export<'_>,
    max_calls: Option<u64>,
    format: &mut C,
) -> ExportResult {
    // The second walk takes about nine tenths of the time.
    let mut lookahead = Lookahead::new(export.trace, max_calls);
    let progress = &|done, total| (export.progress)(done, 10 * total);
    Export { progress, ..export }.walk(&mut lookahead)?;
    let (calls, left_out) = lookahead.finish().map_err(ExportError::Spool)?;

    let Export { trace, selection, .. } = export;
    let (window, (thread, pids, tids, ids)) = (selection.window, Default::default());
    let guards = GuardPairs::new(trace, window.until);
    let mut writer =
        TrackWriter { trace, window, format, calls, open: Vec::new(), guards, thread, pids, tids, ids };
    let progress = &|done, total| (export.progress)(total + 9 * done, 10 * total);
    let orphans = Export { progress, ..export }.walk(&mut writer)?.orphan_exits;
    if let Some(error) = writer.calls.failure {
        return Err(ExportError::Spool(error));
    }
    if !writer.format.has_failed() {
        writer.unended_frames(selection);
        each_task(trace, selection, &|_, _| {}, |task| writer.task(task))?;
        writer.triggers();
        if trace.has_links() {
            let mut ids = 1..;
            each_arrow(trace, selection, |arrow| writer.arrow(ids.next().unwrap_or_default(), arrow))?;
        }
    }
    Ok(left_out.into_iter().chain(Notice::of_orphan_exits(orphans)).collect())
}

/// The oldest traces have no process id, and viewers keep 0 for the kernel.
fn shown_pid(thread: &Thread) -> u32 {
    if i32::try_from(thread.pid).is_ok_and(|pid| pid > 0) { thread.pid } else { FIRST_SPARE_TID - 1 }
}

struct TrackWriter<'a, C> {
    trace: &'a Trace,
    window: Window,
    format: &'a mut C,
    calls: CallQueue<'a>,
    open: Vec<FunctionId>,
    guards: GuardPairs<'a>,
    thread: ThreadId,
    pids: FxHashSet<u32>,
    tids: FxHashSet<u32>,
    /// The pid and the tid that each thread has in the export.
    ids: FxHashMap<ThreadId, (u32, u32)>,
}

impl<C: TrackFormat> TrackWriter<'_, C> {
    fn process_of(&self, thread: ThreadId) -> Owner {
        Owner::Process(shown_pid(self.trace.thread(thread)))
    }

    /// Writes the part of `slice` that lies in the window.
    fn cut_slice(&mut self, slice: TrackSlice<'_>) {
        if let Some((start, end)) = self.window.cut(slice.start, slice.end) {
            self.format.track_slice(&TrackSlice { start, end, ..slice });
        }
    }

    fn frame(&mut self, name: &str, Frame { start, end, thread, is_clipped, .. }: Frame, has_end: bool) {
        let uncounted =
            Uncounted::new((!is_clipped).then_some(start), has_end.then_some(end), false, self.window);
        let fields = Vec::from_iter(incomplete_field(uncounted));
        let owner = self.process_of(thread);
        self.cut_slice(TrackSlice { owner, track: name, category: "frame", name, start, end, fields });
    }

    fn unended_frames(&mut self, selection: &Selection) {
        // A thread that is left out may have ended the frame at any time.
        let has_all_threads = selection.threads.len() == self.trace.threads().len();
        for (name, frame) in self.guards.unended() {
            let end = if has_all_threads { frame.end } else { frame.start };
            self.frame(&name, Frame { end, duration: end - frame.start, ..frame }, false);
        }
    }

    fn task(&mut self, task: &Task) {
        let (name, uncounted) = (&*self.trace.function(task.function).name, task.uncounted(self.window));
        // A poll of unknown length spoils the busy time, which is not drawn.
        let missing = incomplete_field(Uncounted { abandoned: 0, ..uncounted });
        let outcome = task.outcome.map(|outcome| field("outcome", outcome.name()));
        let fields = missing.into_iter().chain([field("task", task.key.1)]).chain(outcome).collect();
        let (owner, start, end) = (self.process_of(task.thread), task.start, task.end);
        self.cut_slice(TrackSlice { owner, track: name, category: "task", name, start, end, fields });
    }

    fn arrow(&mut self, id: u64, Arrow { kind, from, to, .. }: Arrow) {
        let (category, names) = match kind {
            LinkKind::Wake => ("wake", ["wake", "woken"]),
            LinkKind::Flow => ("flow", ["flow", "follow"]),
        };
        let end =
            |name, (thread, time)| self.ids.get(&thread).map(|&(pid, tid)| ArrowEnd { name, pid, tid, time });
        if let Some(ends) = end(names[0], from).zip(end(names[1], to)) {
            self.format.arrow(id, category, ends.into());
        }
    }

    fn triggers(&mut self) {
        for file in self.trace.files() {
            let Some(process) = file.process.as_ref().filter(|it| self.pids.contains(&it.pid)) else {
                continue;
            };
            for trigger in &file.triggers {
                let (start, end) = (trigger.at.saturating_sub(trigger.duration), trigger.at);
                let fields =
                    vec![field("slow", trigger.name.clone()), field("duration_ns", trigger.duration)];
                let (owner, name) = (Owner::Process(process.pid), &*trigger.rule);
                let (track, category) = ("triggers", "trigger");
                self.cut_slice(TrackSlice { owner, track, category, name, start, end, fields });
            }
        }
    }

    fn interval(&mut self, Interval { kind, from: start, to: end }: Interval) {
        let IntervalNames { track, category, .. } = kind.names();
        let name = if kind.is_loss() { category } else { kind.reason() };
        let mut fields = Vec::from_iter(kind.is_loss().then(|| field("cause", kind.reason())));
        if let Some((calls, events)) = kind.dropped() {
            fields.extend([field("calls", calls), field("events", events)]);
        }
        let owner = Owner::Thread;
        self.format.track_slice(&TrackSlice { owner, track, category, name, start, end, fields });
    }

    fn counter(&mut self, time: u64, owner: Owner, name: &str, value: Value<'_>) {
        match CounterValue::new(value) {
            Some(sample) => self.format.counter(time, owner, name, sample),
            None => self.format.instant(time, "counter", name, &[field("value", value)]),
        }
    }
}

impl<C: TrackFormat> Visitor for TrackWriter<'_, C> {
    fn begin_thread(&mut self, thread: &Thread) {
        self.thread = thread.id;
        let pid = shown_pid(thread);
        if self.pids.insert(pid) {
            self.format.process(pid, self.trace.program_of(thread.recording));
        }
        // Threads that share an id would share a stack.
        let is_usable = (1..FIRST_SPARE_TID).contains(&thread.tid) && self.tids.insert(thread.tid);
        let tid = if is_usable { thread.tid } else { FIRST_SPARE_TID + thread.id.0 };
        let name = if is_usable { &thread.name } else { &format!("{} (id {})", thread.name, thread.tid) };
        self.ids.insert(thread.id, (pid, tid));
        self.format.begin_thread(pid, tid, name.trim_start());
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.calls.enter(entry, self.format);
        self.open.push(entry.function);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        self.calls.exit(call);
        self.open.pop();
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        match *event {
            Event::Mark { text, payload, cut } => {
                let bytes = (text.as_bytes() != payload).then(|| field("bytes", hexadecimal(payload)));
                self.format.instant(time, "mark", &with_ellipsis(text, cut), bytes.as_slice());
            }
            Event::Data(Data::Typed { event_type, payload }) => {
                let text = str::from_utf8(payload).map(|text| field("text", text.to_owned()));
                let content = text.unwrap_or_else(|_| field("bytes", hexadecimal(payload)));
                self.format.instant(time, "typed", &format!("typed event {event_type}"), &[content]);
            }
            Event::Detail(detail) => {
                if !self.calls.describe(detail) {
                    let (name, value) = detail_field(self.trace, detail);
                    self.format.instant(time, "property", &name, &[field("value", value)]);
                }
            }
            Event::Data(Data::Counter { name, value }) => {
                self.counter(time, self.process_of(self.thread), name, value)
            }
            Event::Data(Data::PerfSample { counter, total }) => {
                self.counter(time, Owner::Thread, counter.name(), Value::Unsigned(total));
            }
            Event::Data(Data::Sample(sample)) => self.format.sample(time, &self.open, &sample),
            Event::Data(Data::Unsampled { cause, samples, from: start, to: end }) => {
                let fields = Vec::from_iter((samples > 0).then(|| field("samples", samples)));
                let (owner, track, category, name) =
                    (Owner::Thread, "not sampled", "unsampled", cause.name());
                self.format.track_slice(&TrackSlice { owner, track, category, name, start, end, fields });
            }
            Event::Interval(interval) => self.interval(interval),
            // A frame can reach into the window from outside, so `uncut_event` takes it.
            Event::FrameBegin { .. }
            | Event::FrameEnd { .. }
            | Event::TaskEnd { .. }
            | Event::Data(Data::Allocations { .. } | Data::Link(_))
            | Event::OrphanExit { .. } => {}
        }
    }

    fn end_thread(&mut self, _: &Thread) {
        self.calls.draw(self.format);
        self.format.end_thread();
    }

    fn is_done(&self) -> bool {
        self.format.has_failed() || self.calls.failure.is_some()
    }

    fn uncut_event(&mut self, time: u64, event: &Event<'_>) {
        if let Some((name, frame)) = self.guards.event(self.thread, time, event, |_| true) {
            self.frame(name, frame, true);
        }
    }
}
