//! The tables that one walk over each thread fills: calls, frames, marks, counters, samples and losses.

use std::io;

use super::details::Details;
use super::schema::TableKind;
use super::table::{Row, Table};
use super::{Conversion, Dataset};
use crate::model::counting::{Uncounted, is_counted};
use crate::model::frames::{Frame, MarkPairs};
use crate::trace::{FunctionId, Tally, Thread, ThreadId};
use crate::util::value::{plotted, value_text};
use crate::walk::{Call, Data, Detail, Entry, Event, Interval, Sample, Visitor};

/// The marks with this text make frames.
const FRAME_MARK: &str = "frame";

/// Where a row of one table stands in its thread. That is the same in all files of a recording, unlike its nanoseconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pid: u32,
    tid: u32,
    tick: Option<u64>,
    /// How many rows before it have the same tick.
    tie: u64,
}

impl Place {
    pub(super) fn on(thread: &Thread) -> Self {
        Self { pid: thread.pid, tid: thread.tid, ..Self::default() }
    }

    /// Moves on to the next row, whether or not that is selected.
    #[inline(always)]
    pub(super) fn advance(&mut self, tick: u64) -> Self {
        self.tie = if self.tick.replace(tick) == Some(tick) { self.tie + 1 } else { 0 };
        *self
    }

    #[inline(always)]
    pub(super) fn fill<'r, 'a>(self, row: &'r mut Row<'a>) -> &'r mut Row<'a> {
        row.number(u64::from(self.pid)).number(u64::from(self.tid)).number(self.tick).number(self.tie)
    }
}

struct PlacedTable<D: Dataset> {
    kind: TableKind,
    table: Table<D::File>,
    place: Place,
}

/// A row of the losses.
#[derive(Default)]
struct Loss<'a> {
    tid: Option<u32>,
    kind: &'a str,
    cause: Option<&'a str>,
    times: Option<(u64, u64)>,
    dropped: Option<(u64, u64)>,
    samples: Option<u64>,
}

pub(super) struct EventTables<'a, D: Dataset> {
    conversion: &'a Conversion<'a, D>,
    calls: PlacedTable<D>,
    frames: PlacedTable<D>,
    marks: PlacedTable<D>,
    counters: PlacedTable<D>,
    samples: PlacedTable<D>,
    losses: PlacedTable<D>,
    thread: ThreadId,
    stack: Vec<FunctionId>,
    /// Of the open calls that have any, each with the number of calls up to it.
    details: Vec<(usize, Details)>,
    frame_marks: MarkPairs,
    /// The calls in the window that are not whole, or not wholly in it.
    pub(super) uncounted_calls: u64,
    pub(super) typed_events: u64,
}

impl<'a, D: Dataset> EventTables<'a, D> {
    pub(super) fn new(conversion: &'a Conversion<'a, D>) -> io::Result<Self> {
        let open =
            |kind| conversion.table(kind).map(|table| PlacedTable { kind, table, place: Place::default() });
        Ok(Self {
            conversion,
            calls: open(TableKind::Calls)?,
            frames: open(TableKind::Frames)?,
            marks: open(TableKind::Marks)?,
            counters: open(TableKind::Counters)?,
            samples: open(TableKind::Samples)?,
            losses: open(TableKind::Losses)?,
            thread: ThreadId::default(),
            stack: Vec::new(),
            details: Vec::new(),
            frame_marks: MarkPairs::default(),
            uncounted_calls: 0,
            typed_events: 0,
        })
    }

    pub(super) fn finish(mut self) -> io::Result<Vec<(TableKind, D::File)>> {
        let Conversion { trace, files, .. } = self.conversion;
        let (all, mut of_threads) = (Tally::of_recording(files), Tally::default());
        trace.threads_of(files[0].recording).iter().for_each(|thread| of_threads.add(&thread.tally));
        let dropped = (
            all.dropped_calls.saturating_sub(of_threads.dropped_calls),
            all.dropped_events.saturating_sub(of_threads.dropped_events),
        );
        if dropped != (0, 0) {
            self.loss(Loss { kind: "gap", dropped: Some(dropped), ..Loss::default() });
        }
        let all = [self.calls, self.frames, self.marks, self.counters, self.samples, self.losses];
        all.into_iter().map(|it| Ok((it.kind, it.table.finish()?))).collect()
    }

    fn loss(&mut self, Loss { tid, kind, cause, times, dropped, samples }: Loss<'_>) {
        let conversion = self.conversion;
        if times.is_none_or(|(from, to)| conversion.selection.window.touches(from, to)) {
            let pid = tid.map_or_else(|| conversion.pid(), |_| self.losses.place.pid.into());
            self.losses.table.row(|row| {
                row.number(pid).number(tid.map(u64::from)).text(kind).text(cause);
                row.number(times.and_then(|(from, _)| conversion.unix_ns(from)))
                    .number(times.map(|(from, to)| to - from));
                row.number(dropped.map(|(calls, _)| calls))
                    .number(dropped.map(|(_, events)| events))
                    .number(samples);
            });
        }
    }

    fn interval(&mut self, interval @ Interval { kind, from, to }: Interval) {
        self.frame_marks.interval(interval);
        if kind.is_loss() {
            let (names, tid) = (kind.names(), Some(self.losses.place.tid));
            let (times, dropped) = (Some((from, to)), kind.dropped());
            self.loss(Loss { tid, kind: names.record, cause: names.cause, times, dropped, samples: None });
        }
    }

    fn frame(&mut self, place: Place, name: &str, frame: Frame) {
        if self.conversion.selection.window.holds(frame.start, frame.end) {
            // A clipped frame began before the trace's own times do.
            let start = self.conversion.unix_ns(frame.end).map(|end| end.saturating_sub(frame.duration));
            self.frames.table.row(|row| {
                place
                    .fill(row)
                    .text(name)
                    .number(start)
                    .number(frame.duration)
                    .flag(frame.id.is_some())
                    .flag(frame.is_clipped);
            });
        }
    }

    fn mark(&mut self, tick: u64, time: u64, text: &str) {
        self.marks.add_moment(self.conversion, tick, time, |row| _ = row.text(text));
        if text == FRAME_MARK {
            let place = self.frames.place.advance(tick);
            if let Some((frame, false)) = self.frame_marks.mark(self.thread, 0, time, 1) {
                self.frame(place, text, frame);
            }
        }
    }

    fn counter(
        &mut self,
        tick: u64,
        time: u64,
        name: &str,
        value: flightline_format::Value<'_>,
        of_thread: bool,
    ) {
        self.counters.add_moment(self.conversion, tick, time, |row| {
            row.text(name).float(plotted(value)).text(&*value_text(value)).flag(of_thread);
        });
    }

    fn sample(&mut self, tick: u64, time: u64, sample: Sample<'_>) {
        let names = self.conversion.names;
        let [name, module] = &names.symbols[sample.stack[0].0 as usize];
        let traced_call = self.stack.last().map(|function| &names.functions[function.index()]);
        self.samples.add_moment(self.conversion, tick, time, |row| {
            row.number(u64::from(sample.period_ns)).name(name).name(module).name(traced_call);
            row.list(sample.stack, |symbol| &names.symbols[symbol.0 as usize][0]);
        });
    }

    fn detail(&mut self, detail: Detail<'_>) {
        let height = self.stack.len();
        if height > 0 && matches!(detail, Detail::Argument { .. } | Detail::Property { .. }) {
            let mut details = self.details.pop_if(|(of, _)| *of == height).unwrap_or_default().1;
            details.add(detail);
            self.details.push((height, details));
        }
    }
}

impl<D: Dataset> PlacedTable<D> {
    /// Adds a row that opens with its place and its time, if that is in the window.
    fn add_moment(
        &mut self,
        conversion: &Conversion<'_, D>,
        tick: u64,
        time: u64,
        fill: impl FnOnce(&mut Row<'_>),
    ) {
        let place = self.place.advance(tick);
        if conversion.selection.window.contains(time) {
            self.table.row(|row| fill(place.fill(row).number(conversion.unix_ns(time))));
        }
    }
}

impl<D: Dataset> Visitor for EventTables<'_, D> {
    fn begin_thread(&mut self, thread: &Thread) {
        (self.thread, self.frame_marks) = (thread.id, MarkPairs::default());
        for table in [
            &mut self.calls,
            &mut self.frames,
            &mut self.marks,
            &mut self.counters,
            &mut self.samples,
            &mut self.losses,
        ] {
            table.place = Place::on(thread);
        }
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.stack.push(entry.function);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        let (conversion, height) = (self.conversion, self.stack.len());
        let mut details = self.details.pop_if(|(of, _)| *of == height);
        self.stack.pop();
        let (place, window) = (self.calls.place.advance(call.end_tick), conversion.selection.window);
        if !is_counted(call, window) {
            self.uncounted_calls += u64::from(!Uncounted::of(call, window).is_empty());
            return;
        }
        let allocated = conversion.recording.has_allocations.then_some(call.allocated);
        let (arguments, properties) = details
            .as_mut()
            .map_or((&[][..], &[][..]), |(_, it)| (it.arguments.settle(), it.properties.settle()));
        self.calls.table.row(|row| {
            place.fill(row).name(&conversion.names.functions[call.function.index()]);
            row.number(conversion.unix_ns(call.start))
                .number(call.duration)
                .number(call.self_time)
                .number(u64::from(call.depth));
            row.number(call.poll.map(|poll| poll.task))
                .flag(conversion.trace.function(call.function).partial);
            row.number(allocated.map(|it| it.allocations)).number(allocated.map(|it| it.allocated_bytes));
            row.map(arguments).map(properties);
        });
    }

    /// Of what no record gives, only an interval has a row, and that needs no tick.
    fn event(&mut self, time: u64, event: &Event<'_>) {
        self.event_at(0, time, event);
    }

    fn event_at(&mut self, tick: u64, time: u64, event: &Event<'_>) {
        match *event {
            Event::Detail(detail) => self.detail(detail),
            Event::Mark { text, .. } => self.mark(tick, time, text),
            Event::FrameEnd { id, name, duration, clipped } => {
                let place = self.frames.place.advance(tick);
                self.frame(place, name, Frame::of_guard(self.thread, id, time, duration, clipped));
            }
            Event::Interval(interval) => self.interval(interval),
            Event::Data(Data::Counter { name, value }) => self.counter(tick, time, name, value, false),
            Event::Data(Data::PerfSample { counter, total }) => {
                self.counter(tick, time, counter.name(), flightline_format::Value::Unsigned(total), true);
            }
            Event::Data(Data::Sample(sample)) => self.sample(tick, time, sample),
            Event::Data(Data::Unsampled { cause, samples, from, to }) => self.loss(Loss {
                tid: Some(self.losses.place.tid),
                kind: "unsampled",
                cause: Some(cause.name()),
                times: Some((from, to)),
                dropped: None,
                samples: (samples > 0).then_some(samples),
            }),
            Event::Data(Data::Typed { .. }) => {
                self.typed_events += u64::from(self.conversion.selection.window.contains(time))
            }
            Event::OrphanExit { .. } => {
                self.uncounted_calls += u64::from(self.conversion.selection.window.contains(time))
            }
            Event::Data(Data::Allocations { .. } | Data::Link(_))
            | Event::FrameBegin { .. }
            | Event::TaskEnd { .. } => {}
        }
    }

    fn is_done(&self) -> bool {
        [&self.calls, &self.frames, &self.marks, &self.counters, &self.samples, &self.losses]
            .iter()
            .any(|it| it.table.has_failed())
    }
}
