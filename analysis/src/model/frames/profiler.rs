//! Measures what ran in some frames.

use std::collections::BTreeMap;

use flightline_format::event::PerfCounter;
use rustc_hash::FxHashMap;

use super::Frame;
use super::arguments::ArgumentLog;
use super::awaits::TaskLog;
use super::inside::{FrameInside, InsideLog, KnownStacks};
use super::ownership::{Piece, Pieces};
use super::profile::Profile;
use crate::model::off_cpu::{OffCpuClock, OffCpuTime};
use crate::trace::{Coverage, FunctionId, Thread, Trace};
use crate::walk::{Call, CallEnd, Data, Detail, Entry, Event, GapTime, Interval, Visitor};

/// What one thread did in one frame.
#[derive(Debug, Default)]
struct Seen {
    /// Nanoseconds by the innermost open function. `None` stands for time outside all traced calls.
    times: FxHashMap<Option<FunctionId>, u64>,
    off_cpu: [OffCpuTime; 2],
    counters: [BTreeMap<PerfCounter, u64>; 2],
    /// The frame's beginning and end are on this thread.
    has_boundary: [bool; 2],
}

/// Time by the innermost open function. Slot 0 is outside all calls, and the rest are functions.
#[derive(Debug)]
struct Slots {
    times: Vec<u64>,
    used: Vec<usize>,
}

impl Slots {
    fn new(trace: &Trace) -> Self {
        Self { times: vec![0; trace.functions().len() + 1], used: Vec::new() }
    }

    #[inline(always)]
    fn add(&mut self, slot: usize, time: u64) {
        if self.times[slot] == 0 {
            self.used.push(slot);
        }
        self.times[slot] += time;
    }

    fn drain(&mut self) -> impl Iterator<Item = (Option<FunctionId>, u64)> {
        let function = |slot: usize| slot.checked_sub(1).map(|index| FunctionId(index as u32));
        self.used
            .drain(..)
            .map(move |slot| (function(slot), slot))
            .map(|(function, slot)| (function, std::mem::take(&mut self.times[slot])))
    }
}

const BEGIN: usize = 0;
const END: usize = 1;

/// Fills one [`Profile`] for each of `frames`. The walk of a thread may start at any point before them.
#[derive(Debug)]
pub(crate) struct Profiler<'a> {
    trace: &'a Trace,
    name: &'a str,
    frames: &'a [Frame],
    profiles: Vec<Profile>,
    /// Each frame's beginning and end, as time, boundary and frame, in order.
    boundaries: Vec<(u64, usize, usize)>,
    by_guard: FxHashMap<u64, Vec<usize>>,
    tasks: TaskLog,
    arguments: ArgumentLog,
    inside: InsideLog,

    thread: Option<&'a Thread>,
    stack: Vec<FunctionId>,
    /// When each call of the stack began.
    starts: Vec<u64>,
    gaps: GapTime,
    /// Time up to here has been attributed.
    now: u64,
    next_boundary: usize,
    active: Vec<usize>,
    /// The frames whose beginning is the latest event of any guard on this thread.
    just_begun: Vec<usize>,
    /// Time since the last boundary.
    pending: Slots,
    /// On a thread that polls: time since the last boundary, or the last beginning or end of a poll.
    piece: Option<Slots>,
    pieces: Pieces,
    thread_times: FxHashMap<usize, Seen>,
    off_clock: OffCpuClock,
    /// The frames and boundaries that the next counter samples belong to.
    sampled: Vec<(usize, usize)>,
}

impl<'a> Profiler<'a> {
    pub(crate) fn new(trace: &'a Trace, name: &'a str, frames: &'a [Frame]) -> Self {
        let mut boundaries = Vec::new();
        let mut by_guard: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
        for (index, frame) in frames.iter().enumerate() {
            boundaries.extend([(frame.start, BEGIN, index), (frame.end, END, index)]);
            frame.id.into_iter().for_each(|id| by_guard.entry(id).or_default().push(index));
        }
        boundaries.sort_unstable();
        Self {
            trace,
            name,
            frames,
            profiles: frames.iter().map(Profile::new).collect(),
            boundaries,
            by_guard,
            tasks: TaskLog::default(),
            arguments: ArgumentLog::new(frames.len()),
            inside: InsideLog::new(frames),
            thread: None,
            stack: Vec::new(),
            starts: Vec::new(),
            gaps: GapTime::default(),
            now: 0,
            next_boundary: 0,
            active: Vec::new(),
            just_begun: Vec::new(),
            pending: Slots::new(trace),
            piece: None,
            pieces: Pieces::default(),
            thread_times: FxHashMap::default(),
            off_clock: OffCpuClock::default(),
            sampled: Vec::new(),
        }
    }

    /// The profiles of the frames, in their order, from profilers that were shown different threads.
    pub(crate) fn finish(profilers: Vec<Self>) -> Vec<Profile> {
        let Some(&Self { trace, frames, .. }) = profilers.first() else { return Vec::new() };
        let mut profiles: Vec<_> = frames.iter().map(Profile::new).collect();
        let (mut logs, mut all_pieces) = (Vec::new(), Vec::new());
        let (mut counted_pieces, mut stacks, mut unsampled) =
            (Vec::new(), KnownStacks::default(), Vec::new());
        for Self { profiles: found, arguments, tasks, pieces, inside, .. } in profilers {
            for ((profile, found), calls) in profiles.iter_mut().zip(found).zip(arguments.first_calls) {
                profile.merge(found, calls);
            }
            logs.push(tasks);
            all_pieces.push(pieces);
            counted_pieces.push(inside.pieces);
            stacks.extend(inside.stacks);
            unsampled.extend(inside.unsampled);
        }
        let counted_pieces = Pieces::merged(counted_pieces.into_iter());
        let (tasks, pieces) = (TaskLog::merged(logs.into_iter()), Pieces::merged(all_pieces.into_iter()));
        let (has_tasks, coverage) =
            (trace.tally().task_events > 0, Coverage::of_shared_work(trace, |_| false));
        for (profile, frame) in profiles.iter_mut().zip(frames) {
            let recording = trace.thread(frame.thread).recording;
            // A poll in a time that is not covered would pass for awaiting.
            let is_covered = !frame.is_clipped && coverage[recording as usize].holds(frame.start, frame.end);
            profile.awaited = tasks.awaited(recording, frame).filter(|_| is_covered);
            let own_tasks = tasks.own_tasks(recording, frame);
            profile.tasks.extend(own_tasks.iter().flat_map(|tasks| &tasks.ids));
            let began_there =
                profile.has_beginning || frame.is_clipped && !trace.thread(frame.thread).shares_work();
            let threads = (&profile.threads[..], profile.threads.len() == 1 && began_there);
            let own = pieces.own_part(frame, &profile.times, threads, own_tasks.as_ref()).unwrap_or_default();
            let counted = std::mem::take(&mut profile.counted);
            // Between two of its untraced awaits, the thread has worked for the other frames.
            let own_counted = counted_pieces
                .own_part(frame, &counted, threads, own_tasks.as_ref())
                .filter(|_| own_tasks.is_some() || !profile.has_other_guards);
            profile.inside = FrameInside::new(trace, frame, &stacks, &counted, own_counted.as_ref());
            profile.inside.is_unsampled = (unsampled.iter()).any(|(thread, time)| {
                profile.threads.contains(thread) && time.touches(frame.start, frame.end)
            });
            profile.sort_times(trace, &own);
            let uncovered =
                trace.threads().iter().filter(|thread| !trace.covers(thread, frame.start, frame.end));
            profile.uncovered = uncovered.map(|thread| thread.id).collect();
            if has_tasks && profile.awaited.is_none() && !profile.first_calls.is_enclosed {
                // The guard's code may have been suspended at once, and the next call be another task's.
                profile.first_calls.first = None;
            }
        }
        profiles
    }

    /// Whether a measured frame with a guard may overlap `start..=end`. `end` is not before `self.now`.
    fn touches_a_guard(&self, start: u64, end: u64) -> bool {
        let (passed, ahead) = self.boundaries.split_at(self.next_boundary);
        let has_boundary = passed.last().is_some_and(|boundary| start <= boundary.0)
            || ahead.first().is_some_and(|boundary| boundary.0 <= end);
        !self.by_guard.is_empty() && (has_boundary || !self.active.is_empty())
    }

    #[inline(always)]
    fn log_tasks(&mut self, time: u64, event: &Event<'_>, (start, end): (u64, u64)) {
        if let Some(thread) = self.thread {
            self.tasks.event(thread, self.stack.len(), time, event, self.touches_a_guard(start, end));
        }
    }

    /// Attributes the time up to `time` to the innermost open call, or drops it unless `is_known`.
    #[inline(always)]
    fn advance(&mut self, time: u64, is_known: bool) {
        while let Some(&(at, boundary, frame)) =
            self.boundaries.get(self.next_boundary).filter(|boundary| boundary.0 <= time)
        {
            self.attribute(at, is_known);
            self.pass_boundary(at, boundary, frame);
        }
        self.attribute(time, is_known);
        if self.inside.is_waiting() {
            self.inside.settle(time.saturating_add(1), self.piece.is_some());
        }
    }

    #[inline(always)]
    fn attribute(&mut self, time: u64, is_known: bool) {
        if time > self.now && is_known && !self.active.is_empty() {
            let slot = self.stack.last().map_or(0, |function| function.index() + 1);
            self.pending.add(slot, time - self.now);
            if let Some(piece) = &mut self.piece {
                piece.add(slot, time - self.now);
            }
        }
        self.now = self.now.max(time);
    }

    fn end_piece(&mut self) {
        let (Some(piece), Some(thread)) = (&mut self.piece, self.thread) else { return };
        let (thread, end, is_in_poll) = (thread.id, self.now, self.tasks.is_in_poll());
        for (function, time) in piece.drain().filter_map(|(function, time)| Some((function?, time))) {
            self.pieces.add(Piece { thread, end, is_in_poll, function, time });
        }
        self.inside.end_piece(thread, end, is_in_poll);
    }

    #[cold]
    fn pass_boundary(&mut self, time: u64, boundary: usize, frame: usize) {
        self.inside.settle(time, self.piece.is_some());
        self.end_piece();
        let thread = self.thread.map(|thread| thread.id).unwrap_or_default();
        for (counted, amount) in self.inside.take_pending() {
            for &active in &self.active {
                let sum = self.profiles[active].counted.entry((thread, counted)).or_default();
                *sum = sum.saturating_add(amount);
            }
        }
        for (function, time) in self.pending.drain() {
            for &active in &self.active {
                *self.thread_times.entry(active).or_default().times.entry(function).or_default() += time;
            }
        }
        if self.thread.is_some_and(|thread| thread.id == self.frames[frame].thread) {
            self.thread_times.entry(frame).or_default().off_cpu[boundary] = self.off_clock.at(time);
        }
        if boundary == BEGIN {
            self.active.push(frame)
        } else {
            self.active.retain(|&active| active != frame)
        }
        self.next_boundary += 1;
    }

    /// Notes which of the measured frames a guard's beginning or end belongs to.
    fn guard_boundary(&mut self, id: u64, boundary: usize) {
        let Some(thread) = self.thread else { return };
        self.sampled.clear();
        self.arguments.interrupt(self.stack.len());
        for index in self.just_begun.drain(..).filter(|&index| self.frames[index].id != Some(id)) {
            self.profiles[index].has_other_guards = true;
        }
        for &index in self.by_guard.get(&id).into_iter().flatten() {
            let frame = &self.frames[index];
            // The end of an open frame lies past the window.
            let has_boundary = boundary == BEGIN || !frame.is_open;
            if has_boundary && self.trace.thread(frame.thread).recording == thread.recording {
                self.just_begun.extend((boundary == BEGIN).then_some(index));
                self.sampled.push((index, boundary));
                self.thread_times.entry(index).or_default().has_boundary[boundary] = true;
            }
        }
    }

    /// Notes which of the measured frames a mark begins or ends.
    fn mark_boundaries(&mut self, time: u64) {
        let boundaries = &self.boundaries[self.boundaries.partition_point(|boundary| boundary.0 < time)..];
        for &(_, boundary, index) in boundaries.iter().take_while(|boundary| boundary.0 == time) {
            let frame = &self.frames[index];
            if frame.id.is_none() && self.thread.is_some_and(|thread| thread.id == frame.thread) {
                self.sampled.push((index, boundary));
                self.thread_times.entry(index).or_default().has_boundary[boundary] = true;
            }
        }
    }

    /// Takes back what has been attributed of a gap, which can begin before calls that are open.
    fn take_back(&mut self, from: u64, to: u64) {
        let last_boundary = self.boundaries[..self.next_boundary].last().map_or(0, |boundary| boundary.0);
        let mut taken = vec![0; self.stack.len() + 1];
        let starts = [0].iter().chain(&self.starts).copied().collect::<Vec<_>>();
        self.gaps.subtract(from.max(last_boundary), to.min(self.now), starts.into_iter().zip(&mut taken));
        let slots = [0].into_iter().chain(self.stack.iter().map(|function| function.index() + 1));
        slots.zip(taken).for_each(|(slot, time)| {
            self.pending.times[slot] = self.pending.times[slot].saturating_sub(time)
        });
    }

    fn interval(&mut self, interval: Interval) {
        let Interval { kind, from, to } = interval;
        if kind.dropped().is_some() && from < self.now && !self.active.is_empty() {
            self.take_back(from, to);
        }
        if kind.off_cpu().is_some() || kind.dropped().is_some() {
            self.advance(from, true);
            self.off_clock.add(interval);
        }
        if kind.is_uncovered() || kind.dropped().is_some() {
            self.advance(to, false);
        }
        if kind.is_loss() {
            self.arguments.interrupt(0);
        }
    }
}

impl Visitor for Profiler<'_> {
    fn begin_thread(&mut self, thread: &Thread) {
        self.thread = Some(self.trace.thread(thread.id));
        (self.now, self.next_boundary, self.gaps) = (thread.start, 0, GapTime::default());
        self.off_clock = OffCpuClock::new(self.trace, thread.id);
        let polls = thread.tally.task_events > 0 && !self.by_guard.is_empty();
        self.piece = polls.then(|| self.piece.take().unwrap_or_else(|| Slots::new(self.trace)));
        self.sampled.clear();
        self.tasks.begin_thread();
        self.arguments.interrupt(0);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.advance(entry.time, !entry.clipped);
        self.stack.push(entry.function);
        self.starts.push(entry.time);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        self.advance(call.end, call.ending != CallEnd::Abandoned);
        self.stack.pop();
        self.starts.pop();
        self.arguments.exit(self.stack.len(), call);
        if let Some((poll, thread)) = call.poll.zip(self.thread) {
            self.end_piece();
            self.tasks.exit(thread, call, poll, self.touches_a_guard(call.start, call.end));
        }
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        // A frame's beginning and its duration are rounded apart.
        let moment = (time, time.saturating_add(1));
        match *event {
            Event::Mark { text, .. } => {
                self.sampled.clear();
                if text == self.name {
                    self.mark_boundaries(time);
                }
            }
            Event::FrameBegin { name, .. } | Event::FrameEnd { name, .. } if name != self.name => {
                return self.sampled.clear();
            }
            Event::FrameBegin { id, .. } => {
                self.guard_boundary(id, BEGIN);
                let depth = self.stack.len();
                self.sampled.iter().for_each(|&(frame, _)| self.arguments.begin_frame(frame, depth));
            }
            Event::FrameEnd { id, .. } => self.guard_boundary(id, END),
            Event::Detail(Detail::Poll(_)) => self.end_piece(),
            Event::Detail(Detail::Argument { name, value }) if !self.by_guard.is_empty() => {
                self.arguments.argument(&self.stack, name, value);
            }
            Event::Data(Data::PerfSample { counter, total }) => {
                for &(frame, boundary) in &self.sampled {
                    self.thread_times.entry(frame).or_default().counters[boundary].insert(counter, total);
                }
            }
            Event::Interval(interval) => {
                let is_gap = interval.kind.dropped().is_some();
                self.log_tasks(time, event, if is_gap { (interval.from, interval.to) } else { moment });
                return self.interval(interval);
            }
            Event::Data(data @ (Data::Sample(_) | Data::Unsampled { .. } | Data::Allocations { .. })) => {
                let thread = self.thread.map(|thread| thread.id).unwrap_or_default();
                return self.inside.take(thread, self.stack.last().copied(), time, data);
            }
            Event::Data(Data::Typed { .. } | Data::Counter { .. } | Data::Link(_))
            | Event::Detail(_)
            | Event::TaskEnd { .. }
            | Event::OrphanExit { .. } => {}
        }
        self.log_tasks(time, event, moment);
    }

    fn end_thread(&mut self, thread: &Thread) {
        self.advance(thread.end, true);
        self.advance(u64::MAX, false);
        self.inside.take_pending().for_each(drop);
        self.just_begun.clear();
        for (frame, seen) in self.thread_times.drain() {
            let profile = &mut self.profiles[frame];
            if seen.has_boundary == [true, true] {
                let ([before, after], [first, last]) = (seen.off_cpu, &seen.counters);
                let off_time = after.since(before, profile.duration);
                profile.split =
                    self.trace.recording_of(thread.id).has_off_cpu.then(|| off_time.split(profile.duration));
                let grown = |(counter, total): (&PerfCounter, &u64)| {
                    Some((*counter, total.checked_sub(*first.get(counter)?)?))
                };
                profile.counters = last.iter().filter_map(grown).collect();
            }
            // Another thread that is outside all traced calls says nothing about this frame.
            if seen.has_boundary.contains(&true) {
                profile.threads.push(thread.id);
                profile.has_beginning |= seen.has_boundary[BEGIN];
                profile.outside_calls += seen.times.get(&None).copied().unwrap_or(0);
            }
            let times =
                seen.times.into_iter().filter_map(|(function, time)| Some(((thread.id, function?), time)));
            profile.times.extend(times);
        }
    }
}
