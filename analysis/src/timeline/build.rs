//! The one walk that makes the index.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use super::Timeline;
use super::frames::{FrameSeries, find_open_frames};
use super::functions::{FunctionStatsBuilder, HiddenTime};
use super::group::{Group, ItemGroup, SampleGroup};
use super::lane::{IntervalLane, LaneKey, Names};
use super::leaves::{Leaves, NewLeaves, likely_columns, trees};
use super::segment::{CarriedState, Segment};
use super::segment_items::{MAX_ROWS, SegmentItems};
use super::tasks::TaskIndex;
use crate::model::frames::{Frame, FrameStats};
use crate::model::off_cpu::OffCpuClock;
use crate::model::overhead;
use crate::trace::{Error, Thread, ThreadId, Trace, Window};
use crate::util::{Progress, cores};
use crate::walk::{Cursor, Walker};

/// Most records have this size.
const RECORD_SIZE: u64 = 8;

/// What bounds memory and work.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct Limits {
    /// The records of a segment, unless there would be more than `segments`, or its stack is deep.
    pub(super) segment_records: usize,
    pub(super) segments: u64,
    /// The leaves of all lanes. At 64 bytes each with the nodes above it, they are most of the memory.
    pub(super) leaves: u64,
    pub(super) mark_texts: usize,
    /// The tasks that are kept, at about 150 bytes each.
    pub(super) tasks: usize,
    /// About 15 ms of one core.
    pub(super) records_per_viewport: usize,
    /// A few seconds of one core.
    pub(super) records_per_query: usize,
}

impl Limits {
    pub(super) const USUAL: Self = Self {
        segment_records: 8192,
        segments: 1 << 16,
        leaves: 4_000_000,
        mark_texts: 1 << 16,
        tasks: 500_000,
        records_per_viewport: 1_500_000,
        records_per_query: 250_000_000,
    };
}

/// clang's files can hold several processes in one recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(super) struct Process {
    pub(super) recording: u32,
    pub(super) pid: u32,
}

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(super) struct ThreadIndex {
    pub(super) process: u32,
    pub(super) first_segment: u32,
    pub(super) segments: Vec<Segment>,
    /// The kinds of interval that the thread has.
    pub(super) interval_lanes: BTreeSet<IntervalLane>,
    /// Calls that lie too deep for a lane.
    pub(super) too_deep: u64,
    /// Frames and samples that are in no lane.
    pub(super) left_out: u64,
}

impl Timeline {
    /// Indexes `trace`. Each thread is indexed by one core.
    pub fn new(trace: Trace, progress: Progress<'_>) -> Result<Self, Error> {
        Self::with_limits(trace, Limits::USUAL, progress)
    }

    pub(super) fn with_limits(trace: Trace, limits: Limits, progress: Progress<'_>) -> Result<Self, Error> {
        let bytes: u64 = trace.threads().iter().map(|thread| thread.bytes).sum();
        let segment_records = limits.segment_records.max((bytes / RECORD_SIZE / limits.segments) as usize);
        let process_of = |thread: &Thread| Process { recording: thread.recording, pid: thread.pid };
        let mut processes: Vec<Process> = trace.threads().iter().map(process_of).collect();
        processes.sort_unstable();
        processes.dedup();
        // Each thread gets as many numbers as it could need, so workers can number segments on their own.
        let (mut threads, mut first_segment) = (Vec::new(), 0);
        for thread in trace.threads() {
            let process = processes.partition_point(|&process| process < process_of(thread)) as u32;
            threads.push(ThreadIndex { process, first_segment, ..ThreadIndex::default() });
            first_segment += (thread.bytes / RECORD_SIZE / segment_records as u64) as u32 + 1;
        }

        let names = Arc::new(Names::new(limits.mark_texts));
        let plan = Plan { trace: &trace, limits, segment_records, bytes, done: AtomicU64::new(0), progress };
        let mut queue: Vec<&Thread> = trace.threads().iter().collect();
        queue.sort_by_key(|thread| Reverse(thread.bytes));
        let new_worker = || Worker::new(&plan, &names);
        let mut workers = cores::run_jobs(&queue, queue.len(), new_worker, |worker, thread| {
            worker.index(thread, &threads[thread.id.index()])
        })?;

        let mut spans = trees(workers.iter_mut().map(|worker| take(&mut worker.spans)));
        let samples = trees(workers.iter_mut().map(|worker| take(&mut worker.samples)));
        let (mut frames, mut builders) = (BTreeMap::<LaneKey, FrameStats>::new(), Vec::new());
        let (mut guard_hash, mut open_frames) = (0, Vec::<(LaneKey, Frame)>::new());
        for worker in workers {
            guard_hash ^= worker.guard_hash;
            worker.threads.into_iter().for_each(|(id, index)| threads[id.index()] = index);
            worker.frames.into_iter().for_each(|(key, stats)| frames.entry(key).or_default().merge(stats));
            builders.push(worker.functions);
        }
        let functions = FunctionStatsBuilder::finish(&trace, builders);
        let (hidden_time, overhead) = (HiddenTime::find(&trace)?, overhead::estimate(&trace)?);
        // Guards and tasks move between threads, so each takes a walk of its own, in which the threads keep pace.
        for (name, frame) in if guard_hash == 0 { Vec::new() } else { find_open_frames(&trace)? } {
            let thread = &mut threads[frame.thread.index()];
            match names.series.id(&name) {
                Some(name) => {
                    open_frames.push((LaneKey::GuardedFrames { process: thread.process, name }, frame))
                }
                None => thread.left_out += 1,
            }
        }
        open_frames.sort_unstable_by_key(|&(_, frame)| (Reverse(frame.duration), frame));
        open_frames.iter().for_each(|(key, _)| _ = frames.entry(key.series()).or_default());
        let tasks = TaskIndex::new(&trace, limits.tasks, |task| threads[task.thread.index()].process)?;
        spans.extend(trees([task_leaves(&tasks, &threads)].into_iter()));

        let frames = frames.into_iter().filter_map(|(key, stats)| FrameSeries::new(key, stats)).collect();
        let counters = samples.keys().copied().collect();
        let mut timeline = Self {
            trace,
            limits,
            names,
            processes,
            threads,
            spans,
            samples,
            frames,
            open_frames,
            tasks,
            counters,
            functions,
            groups: Default::default(),
            search_texts: Default::default(),
            hidden_time,
            overhead,
        };
        timeline.sort_series();
        Ok(timeline)
    }

    /// By name: the ids of names depend on which worker came first, and a link must outlive the server.
    fn sort_series(&mut self) {
        let (mut frames, mut counters) = (take(&mut self.frames), take(&mut self.counters));
        let order = |key: LaneKey| {
            (self.owner_of(key), matches!(key, LaneKey::MarkedFrames { .. }), self.item_name(key, 0))
        };
        frames.sort_by_cached_key(|series| order(series.key));
        counters.sort_by_cached_key(|&key| order(key));
        (self.frames, self.counters) = (frames, counters);
    }
}

/// What all workers share.
struct Plan<'a> {
    trace: &'a Trace,
    limits: Limits,
    segment_records: usize,
    bytes: u64,
    done: AtomicU64,
    progress: Progress<'a>,
}

impl Plan<'_> {
    /// A segment costs memory for each open call and each lane, so one with many of them must be long.
    fn records_for(&self, rows: usize) -> usize {
        let per_row = (self.bytes / RECORD_SIZE / self.limits.leaves) as usize;
        self.segment_records
            .max(rows.saturating_mul(per_row.max(self.limits.segment_records / 128)).min(1 << 26))
    }

    /// The leaves that a segment of this size may have: its share of all, but at most about one for eight records.
    fn quota(&self, bytes: u64) -> usize {
        let share = u128::from(bytes) * u128::from(self.limits.leaves) / u128::from(self.bytes.max(1));
        (share as usize).min((bytes / RECORD_SIZE / 8) as usize + 256).max(1)
    }
}

struct Worker<'a> {
    plan: &'a Plan<'a>,
    walker: Walker<'a>,
    items: SegmentItems,
    functions: FunctionStatsBuilder<'a>,
    threads: Vec<(ThreadId, ThreadIndex)>,
    spans: Leaves<ItemGroup>,
    samples: Leaves<SampleGroup>,
    new_spans: NewLeaves<ItemGroup>,
    new_samples: NewLeaves<SampleGroup>,
    frames: FxHashMap<LaneKey, FrameStats>,
    guard_hash: u64,
}

impl<'a> Worker<'a> {
    fn new(plan: &'a Plan<'a>, names: &Arc<Names>) -> Self {
        let (walker, functions) = (Walker::new(plan.trace), FunctionStatsBuilder::new(plan.trace));
        let (threads, spans, samples, frames) = Default::default();
        Self {
            plan,
            walker,
            items: SegmentItems::new(names),
            functions,
            threads,
            spans,
            samples,
            new_spans: NewLeaves::new(),
            new_samples: NewLeaves::new(),
            frames,
            guard_hash: 0,
        }
    }

    fn index(&mut self, thread: &Thread, planned: &ThreadIndex) -> Result<(), Error> {
        let mut index = ThreadIndex { segments: Vec::new(), interval_lanes: BTreeSet::new(), ..*planned };
        let off_clock = OffCpuClock::new(self.plan.trace, thread.id);
        let mut carried = CarriedState { off_clock, ..CarriedState::default() };
        let (mut cursor, mut more) = (Cursor::new(thread.id), true);
        while more {
            let (number, start) = (index.first_segment + index.segments.len() as u32, cursor.clone());
            self.items.begin(number, &cursor, index.process, &carried);
            let mut records = 0;
            while more && records < self.plan.records_for(cursor.depth().max(self.items.lane_count())) {
                let visitor = &mut (&mut self.items, &mut self.functions);
                more = self.walker.advance(&mut cursor, self.plan.segment_records, visitor)?;
                records += self.plan.segment_records;
            }
            self.items.end();
            let bytes = cursor.bytes_done - start.bytes_done;
            let (began, ends) = (start.time(self.plan.trace), self.keep_items(self.plan.quota(bytes)));
            index.interval_lanes.extend(self.items.intervals.iter().map(|&(_, kind)| IntervalLane::of(kind)));
            index.too_deep += self.items.too_deep.len() as u64;
            self.guard_hash ^= self.items.guard_hash;
            index.left_out += self.items.left_out;
            index.segments.push(Segment {
                number,
                cost: (bytes / RECORD_SIZE) as usize + start.depth(),
                ends: ends.unwrap_or(Window { since: began, until: began }),
                cursor: start,
                carried: std::mem::replace(&mut carried, self.items.carried.clone()),
                records,
                shallowest: self.items.shallowest,
                keys: self.items.keys.take(),
            });
            // The counter is only shown.
            (self.plan.progress)(self.plan.done.fetch_add(bytes, Relaxed) + bytes, self.plan.bytes);
        }
        index.segments.shrink_to_fit();
        self.threads.push((thread.id, index));
        Ok(())
    }

    /// Joins the segment's items into about `quota` leaves, and returns when they end, if there are any.
    fn keep_items(&mut self, quota: usize) -> Option<Window> {
        let items = &self.items;
        self.functions.add_durations(items);
        for &(key, _, frame) in &items.frames {
            self.frames.entry(key.series()).or_default().add(frame);
        }
        let spans = items.span_lanes().map(|(_, lane)| lane).chain([&items.too_deep[..]]).filter_map(ends);
        let all = spans.chain(items.sample_lanes().filter_map(|(_, lane)| ends(lane)));
        let ends = all.reduce(|a, b| Window { since: a.since.min(b.since), until: a.until.max(b.until) })?;

        let length = ends.until - ends.since;
        let finest = if items.next.ordinal as usize <= quota { 1 } else { (length / quota as u64).max(1) };
        let counts = items.span_lanes().map(|(_, lane)| lane.len());
        let counts = counts.chain(items.sample_lanes().map(|(_, lane)| lane.len()));
        let mut width =
            if finest == 1 { 1 } else { (length / likely_columns(counts.collect(), quota)).max(finest) };
        let mut join_at = |width| {
            self.new_spans.join(items.span_lanes(), width)
                + self.new_samples.join(items.sample_lanes(), width)
        };
        let mut count = join_at(width);
        // The items are crowded into a few of the columns.
        if count < quota / 3 && width > finest {
            width = (width / (quota / count.max(1)) as u64).max(finest);
            count = join_at(width);
        }
        // With columns longer than the segment, a few leaves are left in each lane, whatever the quota.
        while count > quota && width < length {
            width = ((width as f64 * (count as f64 / quota as f64) * 1.25) as u64).saturating_add(1);
            count = join_at(width);
        }
        self.new_spans.add_to(&mut self.spans);
        self.new_samples.add_to(&mut self.samples);
        Some(ends)
    }
}

fn ends<G: Group>(lane: &[G]) -> Option<Window> {
    Some(Window { since: lane.first()?.extent().end, until: lane.last()?.extent().end })
}

fn task_leaves(tasks: &TaskIndex, threads: &[ThreadIndex]) -> Leaves<ItemGroup> {
    let mut leaves = Leaves::<ItemGroup>::default();
    for ((ordinal, task), &row) in (0..).zip(&tasks.kept).zip(&tasks.rows).filter(|(_, row)| **row < MAX_ROWS)
    {
        let process = threads[task.thread.index()].process;
        leaves.entry(LaneKey::Tasks { process, row }).or_default().push(tasks.span(ordinal));
    }
    leaves
}
