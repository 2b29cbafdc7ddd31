//! Measures what ran in some frames.

use std::collections::BTreeMap;

use flightline_format::event::PerfCounter;
use rustc_hash::FxHashMap;

use super::arguments::{ArgumentLog, Opening};
use super::awaits::{Awaited, TaskLog};
use super::{Elsewhere, Frame};
use crate::report::TimeSplit;
use crate::report::off_cpu::{Coverage, OffClock, OffTime};
use crate::walk::{Call, CallEnd, Entry, Event, Visitor};
use crate::{FunctionId, Thread, Trace};

/// Nanoseconds by the innermost open function. `None` stands for time outside all traced calls.
pub(super) type SelfTimes = FxHashMap<Option<FunctionId>, u64>;

/// What ran in one frame.
#[derive(Clone, Debug, Default)]
pub(crate) struct Profile {
    pub(super) duration: u64,
    /// On the threads that it began and ended on.
    pub(super) own: SelfTimes,
    pub(super) elsewhere: SelfTimes,
    /// For each function in `elsewhere`, its threads, and its time on the one where that is greatest.
    pub(super) places: FxHashMap<FunctionId, (u64, Elsewhere)>,
    pub(super) awaited: Option<Awaited>,
    pub(super) opening: Opening,
    /// The rest is known only for a frame that began and ended on one thread.
    pub(super) split: Option<TimeSplit>,
    pub(super) counters: BTreeMap<PerfCounter, u64>,
}

impl Profile {
    /// The frame's time outside all traced calls. A task that is suspended is still in its call.
    pub(super) fn untraced(&self) -> u64 {
        // It may have been seen on two threads at once.
        let most = self.awaited.as_ref().map_or(self.duration, |awaited| awaited.outside);
        self.own.get(&None).map_or(0, |&time| time.min(most))
    }

    fn add_place(&mut self, function: FunctionId, (time, place): (u64, Elsewhere)) {
        let merge = |(most, known): &mut (u64, Elsewhere)| {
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
struct Share {
    times: SelfTimes,
    off_cpu: [OffTime; 2],
    counters: [BTreeMap<PerfCounter, u64>; 2],
    /// The frame's beginning and end are on this thread.
    has_edge: [bool; 2],
}

const BEGIN: usize = 0;
const END: usize = 1;

/// Fills one [`Profile`] for each of some frames. A thread may be shown from any point before them.
#[derive(Debug)]
pub(crate) struct Profiler<'a> {
    trace: &'a Trace,
    name: &'a str,
    frames: &'a [Frame],
    profiles: Vec<Profile>,
    coverage: Coverage,
    /// Each frame's beginning and end, as time, edge and frame, in order.
    edges: Vec<(u64, usize, usize)>,
    by_guard: FxHashMap<u64, Vec<usize>>,
    tasks: TaskLog,
    arguments: ArgumentLog,

    thread: Option<&'a Thread>,
    stack: Vec<FunctionId>,
    /// Time up to here has been given out.
    now: u64,
    next_edge: usize,
    active: Vec<usize>,
    /// Time since the last edge, by slot: 0 is outside all calls, and the rest are functions.
    pending: Vec<u64>,
    pending_slots: Vec<usize>,
    shares: FxHashMap<usize, Share>,
    off_clock: OffClock,
    /// The frames and edges that the next counter samples belong to.
    sampled: Vec<(usize, usize)>,
}

impl<'a> Profiler<'a> {
    pub(crate) fn new(trace: &'a Trace, name: &'a str, frames: &'a [Frame]) -> Self {
        let mut edges = Vec::new();
        let mut by_guard: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
        for (index, frame) in frames.iter().enumerate() {
            edges.extend([(frame.start, BEGIN, index), (frame.end, END, index)]);
            frame.id.into_iter().for_each(|id| by_guard.entry(id).or_default().push(index));
        }
        edges.sort_unstable();
        Self {
            trace,
            name,
            frames,
            profiles: frames.iter().map(|f| Profile { duration: f.duration, ..Profile::default() }).collect(),
            coverage: Coverage::of(trace),
            edges,
            by_guard,
            tasks: TaskLog::default(),
            arguments: ArgumentLog::new(frames.len()),
            thread: None,
            stack: Vec::new(),
            now: 0,
            next_edge: 0,
            active: Vec::new(),
            pending: vec![0; trace.functions().len() + 1],
            pending_slots: Vec::new(),
            shares: FxHashMap::default(),
            off_clock: OffClock::default(),
            sampled: Vec::new(),
        }
    }

    /// The profiles of the frames, in their order, from profilers that were shown different threads.
    pub(crate) fn finish(profilers: Vec<Self>) -> Vec<Profile> {
        let Some(&Self { trace, frames, .. }) = profilers.first() else { return Vec::new() };
        let merge = |mut profiles: Vec<Profile>, others: Vec<Profile>| {
            for (profile, mut other) in profiles.iter_mut().zip(others) {
                add_times(&mut profile.own, other.own);
                add_times(&mut profile.elsewhere, other.elsewhere);
                other.places.into_iter().for_each(|(function, place)| profile.add_place(function, place));
                if other.opening.around.is_some() || other.opening.first.is_some() {
                    profile.opening = other.opening;
                }
                profile.split = profile.split.or(other.split);
                profile.counters.append(&mut other.counters);
            }
            profiles
        };
        let split = |Self { mut profiles, arguments, tasks, .. }| {
            profiles.iter_mut().zip(arguments.openings).for_each(|(it, opening)| it.opening = opening);
            (profiles, tasks)
        };
        let (profiles, logs): (Vec<_>, Vec<_>) = profilers.into_iter().map(split).unzip();
        let has_tasks = trace.tally().task_events > 0;
        let mut profiles = profiles.into_iter().reduce(merge).unwrap_or_default();
        let tasks = TaskLog::merged(logs.into_iter());
        for (profile, frame) in profiles.iter_mut().zip(frames) {
            profile.awaited = tasks.awaited(trace.thread(frame.thread).recording, frame);
            if has_tasks && profile.awaited.is_none() && !profile.opening.is_enclosed {
                // The guard's code may have been suspended at once, and the next call be another task's.
                profile.opening.first = None;
            }
        }
        profiles
    }

    /// Whether a frame that has a guard may touch this stretch, which reaches up to the present or past it.
    fn touches_a_guard(&self, start: u64, end: u64) -> bool {
        let (passed, ahead) = self.edges.split_at(self.next_edge);
        let has_edge = passed.last().is_some_and(|edge| start <= edge.0)
            || ahead.first().is_some_and(|edge| edge.0 <= end);
        !self.by_guard.is_empty() && (has_edge || !self.active.is_empty())
    }

    fn log_event(&mut self, time: u64, event: &Event<'_>) {
        let (start, end) = match *event {
            Event::FrameBegin { name, .. } | Event::FrameEnd { name, .. } if name != self.name => return,
            Event::Gap { from, to, .. } => (from, to),
            // A frame's beginning and its duration are rounded apart.
            _ => (time, time.saturating_add(1)),
        };
        if let Some(thread) = self.thread {
            self.tasks.event(thread, self.stack.len(), time, event, self.touches_a_guard(start, end));
        }
    }

    /// Gives the time up to `time` to the innermost open call if `is_known`, and else to nobody.
    #[inline(always)]
    fn advance(&mut self, time: u64, is_known: bool) {
        while let Some(&(at, edge, frame)) = self.edges.get(self.next_edge).filter(|edge| edge.0 <= time) {
            self.give(at, is_known);
            self.pass_edge(at, edge, frame);
        }
        self.give(time, is_known);
    }

    #[inline(always)]
    fn give(&mut self, time: u64, is_known: bool) {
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
    fn pass_edge(&mut self, time: u64, edge: usize, frame: usize) {
        for slot in self.pending_slots.drain(..) {
            let function = slot.checked_sub(1).map(|index| FunctionId(index as u32));
            let time = std::mem::take(&mut self.pending[slot]);
            for &active in &self.active {
                *self.shares.entry(active).or_default().times.entry(function).or_default() += time;
            }
        }
        if self.thread.is_some_and(|thread| thread.id == self.frames[frame].thread) {
            self.shares.entry(frame).or_default().off_cpu[edge] = self.off_clock.at(time);
        }
        if edge == BEGIN {
            self.active.push(frame)
        } else {
            self.active.retain(|&active| active != frame)
        }
        self.next_edge += 1;
    }

    /// Notes which edges a mark or a guard's event is.
    fn find_edges(&mut self, time: u64, event: &Event<'_>) {
        let Some(thread) = self.thread else { return };
        self.sampled.clear();
        let mut guard = |id: u64, edge: usize| {
            let frames = self.by_guard.get(&id).into_iter().flatten().copied();
            let is_ours =
                |&frame: &usize| self.trace.thread(self.frames[frame].thread).recording == thread.recording;
            // The end of an open frame lies past the window.
            let has_edge = |&frame: &usize| edge == BEGIN || !self.frames[frame].is_open;
            self.sampled.extend(frames.filter(is_ours).filter(has_edge).map(|frame| (frame, edge)));
        };
        match *event {
            Event::FrameBegin { id, .. } => guard(id, BEGIN),
            Event::FrameEnd { id, .. } => guard(id, END),
            Event::Mark { text, .. } if text == self.name => {
                let edges = self.edges[self.edges.partition_point(|edge| edge.0 < time)..].iter();
                let edges = edges.take_while(|edge| edge.0 == time).map(|&(_, edge, frame)| (frame, edge));
                let is_ours = |frame: &Frame| frame.thread == thread.id && frame.id.is_none();
                self.sampled.extend(edges.filter(|&(frame, _)| is_ours(&self.frames[frame])));
            }
            _ => {}
        }
        for &(frame, edge) in &self.sampled {
            self.shares.entry(frame).or_default().has_edge[edge] = true;
        }
        if matches!(*event, Event::FrameBegin { name, .. } | Event::FrameEnd { name, .. } if name == self.name)
        {
            self.arguments.interrupt(self.stack.len());
            for &(frame, _) in self.sampled.iter().filter(|&&(_, edge)| edge == BEGIN) {
                self.arguments.begin_frame(frame, self.stack.len());
            }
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
        (self.now, self.next_edge, self.off_clock) = (thread.start, 0, self.coverage.clock(thread));
        self.sampled.clear();
        self.tasks.begin_thread();
        self.arguments.interrupt(0);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.advance(entry.time, !entry.clipped);
        self.stack.push(entry.function);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        self.advance(call.end, call.ending != CallEnd::Abandoned);
        self.stack.pop();
        self.arguments.exit(self.stack.len(), call);
        if let Some((poll, thread)) = call.poll.zip(self.thread) {
            self.tasks.exit(thread, call, poll, self.touches_a_guard(call.start, call.end));
        }
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        self.log_event(time, event);
        match *event {
            Event::Mark { .. } | Event::FrameBegin { .. } | Event::FrameEnd { .. } => {
                self.find_edges(time, event)
            }
            Event::Argument { name, value } if !self.by_guard.is_empty() => {
                self.arguments.argument(&self.stack, name, value)
            }
            Event::Damage => self.arguments.interrupt(0),
            Event::PerfSample { counter, total } => {
                for &(frame, edge) in &self.sampled {
                    self.shares.entry(frame).or_default().counters[edge].insert(counter, total);
                }
            }
            Event::OffCpu { state, from, to } => {
                self.advance(from, true);
                self.off_clock.add(state, from, to);
            }
            Event::Gap { from, to, .. } => {
                self.advance(from, true);
                self.advance(to, false);
                self.arguments.interrupt(0);
            }
            _ => {}
        }
    }

    fn end_thread(&mut self, thread: &Thread) {
        self.advance(thread.end, true);
        self.advance(u64::MAX, false);
        for (frame, mut share) in self.shares.drain() {
            let profile = &mut self.profiles[frame];
            if share.has_edge == [true, true] {
                let ([before, after], [first, last]) = (share.off_cpu, &share.counters);
                let off_time = after.since(before, profile.duration);
                profile.split = self.coverage.has(thread).then(|| off_time.split(profile.duration));
                let grown = |(counter, total): (&PerfCounter, &u64)| {
                    Some((*counter, total.checked_sub(*first.get(counter)?)?))
                };
                profile.counters = last.iter().filter_map(grown).collect();
            }
            if share.has_edge.contains(&true) {
                add_times(&mut profile.own, share.times);
            } else {
                // Another thread that is outside all traced calls tells nothing about this frame.
                share.times.remove(&None);
                for (function, &time) in share.times.iter().filter_map(|(&key, time)| Some((key?, time))) {
                    profile.add_place(function, (time, Elsewhere { thread: thread.id, more_threads: 0 }));
                }
                add_times(&mut profile.elsewhere, share.times);
            }
        }
    }
}
