//! Measures what ran in some frames.

use std::collections::BTreeMap;

use flightline_format::event::PerfCounter;
use rustc_hash::FxHashMap;

use super::arguments::{ArgumentLog, FirstCalls};
use super::awaits::{Awaited, TaskLog};
use super::{Frame, OtherThreads};
use crate::model::off_cpu::{OffCpuClock, OffCpuTime, TimeSplit};
use crate::trace::{FunctionId, Thread, Trace};
use crate::walk::{Call, CallEnd, Data, Detail, Entry, Event, GapTime, Interval, Visitor};

/// Nanoseconds by the innermost open function. `None` stands for time outside all traced calls.
pub(super) type SelfTimes = FxHashMap<Option<FunctionId>, u64>;

/// What ran in one frame.
#[derive(Clone, Debug, Default)]
pub(crate) struct Profile {
    pub(super) duration: u64,
    /// On the threads that it began and ended on.
    pub(super) own_threads: SelfTimes,
    pub(super) elsewhere: SelfTimes,
    /// For each function in `elsewhere`, its threads, and its time on the one where that is greatest.
    pub(super) places: FxHashMap<FunctionId, (u64, OtherThreads)>,
    pub(crate) awaited: Option<Awaited>,
    pub(super) first_calls: FirstCalls,
    /// The rest is known only for a frame that began and ended on one thread.
    pub(super) split: Option<TimeSplit>,
    pub(super) counters: BTreeMap<PerfCounter, u64>,
}

impl Profile {
    fn new(frame: &Frame) -> Self {
        Self { duration: frame.duration, ..Self::default() }
    }

    fn merge(&mut self, mut other: Self, calls: FirstCalls) {
        add_times(&mut self.own_threads, other.own_threads);
        add_times(&mut self.elsewhere, other.elsewhere);
        other.places.into_iter().for_each(|(function, place)| self.add_place(function, place));
        if calls.around.is_some() || calls.first.is_some() {
            self.first_calls = calls;
        }
        self.split = self.split.or(other.split);
        self.counters.append(&mut other.counters);
    }

    /// The frame's time outside all traced calls. A task that is suspended is still in its call.
    pub(super) fn untraced(&self) -> u64 {
        // It may have been seen on two threads at once.
        let most = self.awaited.as_ref().map_or(self.duration, |awaited| awaited.outside);
        self.own_threads.get(&None).map_or(0, |&time| time.min(most))
    }

    fn add_place(&mut self, function: FunctionId, (time, place): (u64, OtherThreads)) {
        let merge = |(most, known): &mut (u64, OtherThreads)| {
            known.more_threads += place.more_threads + 1;
            if (time, known.thread) > (*most, place.thread) {
                (*most, known.thread) = (time, place.thread);
            }
        };
        self.places.entry(function).and_modify(merge).or_insert((time, place));
    }
}

/// What one thread did in one frame.
#[derive(Debug, Default)]
struct ThreadTimes {
    times: SelfTimes,
    off_cpu: [OffCpuTime; 2],
    counters: [BTreeMap<PerfCounter, u64>; 2],
    /// The frame's beginning and end are on this thread.
    has_boundary: [bool; 2],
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

    thread: Option<&'a Thread>,
    stack: Vec<FunctionId>,
    /// When each call of the stack began.
    starts: Vec<u64>,
    gaps: GapTime,
    /// Time up to here has been attributed.
    now: u64,
    next_boundary: usize,
    active: Vec<usize>,
    /// Time since the last boundary, by slot: 0 is outside all calls, and the rest are functions.
    pending: Vec<u64>,
    pending_slots: Vec<usize>,
    thread_times: FxHashMap<usize, ThreadTimes>,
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
            thread: None,
            stack: Vec::new(),
            starts: Vec::new(),
            gaps: GapTime::default(),
            now: 0,
            next_boundary: 0,
            active: Vec::new(),
            pending: vec![0; trace.functions().len() + 1],
            pending_slots: Vec::new(),
            thread_times: FxHashMap::default(),
            off_clock: OffCpuClock::default(),
            sampled: Vec::new(),
        }
    }

    /// The profiles of the frames, in their order, from profilers that were shown different threads.
    pub(crate) fn finish(profilers: Vec<Self>) -> Vec<Profile> {
        let Some(&Self { trace, frames, .. }) = profilers.first() else { return Vec::new() };
        let mut profiles: Vec<_> = frames.iter().map(Profile::new).collect();
        let mut logs = Vec::new();
        for Self { profiles: found, arguments, tasks, .. } in profilers {
            for ((profile, found), calls) in profiles.iter_mut().zip(found).zip(arguments.first_calls) {
                profile.merge(found, calls);
            }
            logs.push(tasks);
        }
        let (tasks, has_tasks) = (TaskLog::merged(logs.into_iter()), trace.tally().task_events > 0);
        for (profile, frame) in profiles.iter_mut().zip(frames) {
            profile.awaited = tasks.awaited(trace.thread(frame.thread).recording, frame);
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
    }

    #[inline(always)]
    fn attribute(&mut self, time: u64, is_known: bool) {
        if time > self.now && is_known && !self.active.is_empty() {
            let slot = self.stack.last().map_or(0, |function| function.index() + 1);
            if self.pending[slot] == 0 {
                self.pending_slots.push(slot);
            }
            self.pending[slot] += time - self.now;
        }
        self.now = self.now.max(time);
    }

    #[cold]
    fn pass_boundary(&mut self, time: u64, boundary: usize, frame: usize) {
        for slot in self.pending_slots.drain(..) {
            let function = slot.checked_sub(1).map(|index| FunctionId(index as u32));
            let time = std::mem::take(&mut self.pending[slot]);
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
        for &index in self.by_guard.get(&id).into_iter().flatten() {
            let frame = &self.frames[index];
            // The end of an open frame lies past the window.
            let has_boundary = boundary == BEGIN || !frame.is_open;
            if has_boundary && self.trace.thread(frame.thread).recording == thread.recording {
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
        slots
            .zip(taken)
            .for_each(|(slot, time)| self.pending[slot] = self.pending[slot].saturating_sub(time));
    }

    fn interval(&mut self, interval: Interval) {
        let Interval { kind, from, to } = interval;
        if kind.off_cpu().is_some() {
            self.advance(from, true);
            self.off_clock.add(interval);
        } else if kind.dropped().is_some() {
            self.take_back(from, to);
            self.advance(from, true);
            self.advance(to, false);
        }
        if kind.is_loss() {
            self.arguments.interrupt(0);
        }
    }
}

fn add_times(times: &mut SelfTimes, more: SelfTimes) {
    for (function, time) in more {
        let total = times.entry(function).or_default();
        *total = total.saturating_add(time);
    }
}

impl Visitor for Profiler<'_> {
    fn begin_thread(&mut self, thread: &Thread) {
        self.thread = Some(self.trace.thread(thread.id));
        (self.now, self.next_boundary, self.gaps) = (thread.start, 0, GapTime::default());
        self.off_clock = OffCpuClock::new(self.trace, thread.id);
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
            Event::Data(Data::Typed { .. } | Data::Counter { .. })
            | Event::Detail(_)
            | Event::TaskEnd { .. }
            | Event::OrphanExit { .. } => {}
        }
        self.log_tasks(time, event, moment);
    }

    fn end_thread(&mut self, thread: &Thread) {
        self.advance(thread.end, true);
        self.advance(u64::MAX, false);
        for (frame, mut seen) in self.thread_times.drain() {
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
            if seen.has_boundary.contains(&true) {
                add_times(&mut profile.own_threads, seen.times);
            } else {
                // Another thread that is outside all traced calls says nothing about this frame.
                seen.times.remove(&None);
                for (function, &time) in seen.times.iter().filter_map(|(&key, time)| Some((key?, time))) {
                    profile.add_place(function, (time, OtherThreads { thread: thread.id, more_threads: 0 }));
                }
                add_times(&mut profile.elsewhere, seen.times);
            }
        }
    }
}
