//! The one walk that makes the index.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use super::Timeline;
use super::forest::Forest;
use super::frames::FrameSeries;
use super::functions::Tallier;
use super::gather::Gatherer;
use super::lane::{LaneKey, Names};
use super::run::{Run, Samples, Span, join};
use super::segment::{Carried, Segment};
use crate::report::Coverage;
use crate::walk::{Cursor, Walker};
use crate::{Error, Progress, Thread, ThreadId, Trace, Window, cores};

/// Most records have this size.
const RECORD_SIZE: u64 = 8;

/// What bounds memory and work.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    /// The records of a segment, unless there would be more than `segments`, or its stack is deep.
    pub(super) segment_records: usize,
    pub(super) segments: u64,
    /// Of all lanes. At 64 bytes each with the nodes above it, they are most of the memory.
    pub(super) leaves: u64,
    pub(super) mark_texts: usize,
    /// About 15 ms of one core.
    pub(super) records_per_viewport: usize,
    /// A few seconds of one core.
    pub(super) records_per_question: usize,
}

impl Limits {
    pub(super) const USUAL: Self = Self {
        segment_records: 8192,
        segments: 1 << 16,
        leaves: 4_000_000,
        mark_texts: 1 << 16,
        records_per_viewport: 1_500_000,
        records_per_question: 250_000_000,
    };
}

/// clang's files can hold several processes in one recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Process {
    pub(super) recording: u32,
    pub(super) pid: u32,
}

#[derive(Default)]
pub(super) struct ThreadIndex {
    pub(super) process: u32,
    pub(super) first_segment: u32,
    pub(super) segments: Vec<Segment>,
    /// Calls that lie too deep for a lane.
    pub(super) too_deep: u64,
    /// Frames and samples that are in no lane.
    pub(super) left_out: u64,
}

impl Timeline {
    /// Indexes `trace`. Its threads are shared out among the cores, each as a whole.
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
        // Each thread gets as many numbers as it could need, so that workers can number segments on their
        // own.
        let (mut threads, mut first_segment) = (Vec::new(), 0);
        for thread in trace.threads() {
            let process = processes.partition_point(|&process| process < process_of(thread)) as u32;
            threads.push(ThreadIndex { process, first_segment, ..ThreadIndex::default() });
            first_segment += (thread.bytes / RECORD_SIZE / segment_records as u64) as u32 + 1;
        }

        let names = Names::new(limits.mark_texts);
        let plan = Plan { trace: &trace, limits, segment_records, bytes, done: AtomicU64::new(0), progress };
        let mut queue: Vec<&Thread> = trace.threads().iter().collect();
        queue.sort_by_key(|thread| Reverse(thread.bytes));
        let new_worker = || Worker::new(&plan, &names);
        let workers = cores::share_out(&queue, queue.len(), new_worker, |worker, thread| {
            worker.index(thread, &threads[thread.id.index()])
        })?;

        let (mut spans, mut samples, mut talliers) = (Leaves::default(), Leaves::default(), Vec::new());
        let mut frames = BTreeMap::<LaneKey, FrameSeries>::new();
        for worker in workers {
            worker.threads.into_iter().for_each(|(id, index)| threads[id.index()] = index);
            spans.merge(worker.spans);
            samples.merge(worker.samples);
            talliers.push(worker.tallier);
            for (key, series) in worker.frames {
                frames.entry(key).or_insert_with(|| FrameSeries::new(key)).merge(series);
            }
        }
        let (spans, samples) = (spans.into_forests(), samples.into_forests());
        let (functions, counters) = (Tallier::finish(&trace, talliers), samples.keys().copied().collect());
        let frames = frames.into_values().filter(FrameSeries::is_worth_showing).collect();
        let coverage = Coverage::of(&trace);
        let mut timeline = Self {
            trace,
            limits,
            coverage,
            names,
            processes,
            threads,
            spans,
            samples,
            frames,
            counters,
            functions,
        };
        timeline.sort_series();
        Ok(timeline)
    }

    /// By name, because the ids of names depend on which worker came first, and a link must outlive the
    /// server.
    fn sort_series(&mut self) {
        let (mut frames, mut counters) =
            (std::mem::take(&mut self.frames), std::mem::take(&mut self.counters));
        let order = |key: LaneKey| {
            (self.owner_of(key), matches!(key, LaneKey::MarkedFrames { .. }), self.name_in(key, 0))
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

    /// The leaves that a segment of this size may have: its share, but not so many that they sum up nothing.
    fn quota(&self, bytes: u64) -> usize {
        let share = u128::from(bytes) * u128::from(self.limits.leaves) / u128::from(self.bytes.max(1));
        (share as usize).min((bytes / RECORD_SIZE / 8) as usize + 256).max(1)
    }
}

struct Worker<'a> {
    plan: &'a Plan<'a>,
    walker: Walker<'a>,
    gatherer: Gatherer<'a>,
    tallier: Tallier,
    threads: Vec<(ThreadId, ThreadIndex)>,
    spans: Leaves<Span>,
    samples: Leaves<Samples>,
    frames: FxHashMap<LaneKey, FrameSeries>,
}

impl<'a> Worker<'a> {
    fn new(plan: &'a Plan<'a>, names: &'a Names) -> Self {
        Self {
            plan,
            walker: Walker::new(plan.trace),
            gatherer: Gatherer::new(names),
            tallier: Tallier::new(plan.trace),
            threads: Vec::new(),
            spans: Leaves::default(),
            samples: Leaves::default(),
            frames: FxHashMap::default(),
        }
    }

    fn index(&mut self, thread: &Thread, planned: &ThreadIndex) -> Result<(), Error> {
        let mut index = ThreadIndex { segments: Vec::new(), ..*planned };
        let (mut cursor, mut carried, mut more) = (Cursor::new(thread.id), Carried::default(), true);
        while more {
            let (number, start) = (index.first_segment + index.segments.len() as u32, cursor.clone());
            self.gatherer.begin(number, &cursor, index.process, &carried);
            let mut records = 0;
            while more && records < self.plan.records_for(cursor.depth().max(self.gatherer.lane_count())) {
                let visitor = &mut (&mut self.gatherer, &mut self.tallier);
                more = self.walker.advance(&mut cursor, self.plan.segment_records, visitor)?;
                records += self.plan.segment_records;
            }
            self.gatherer.end();
            let bytes = cursor.bytes_done() - start.bytes_done();
            let ends = self.keep_items(self.plan.quota(bytes));
            index.too_deep += self.gatherer.too_deep.len() as u64;
            index.left_out += self.gatherer.left_out;
            index.segments.push(Segment {
                number,
                cost: (bytes / RECORD_SIZE) as usize + start.depth(),
                ends: ends.unwrap_or_else(|| Window {
                    since: start.time(self.plan.trace),
                    until: start.time(self.plan.trace),
                }),
                cursor: start,
                carried: std::mem::replace(&mut carried, self.gatherer.carried.clone()),
                records,
                shallowest: self.gatherer.shallowest,
                keys: self.gatherer.keys.take(),
            });
            // The counter is only shown.
            (self.plan.progress)(self.plan.done.fetch_add(bytes, Relaxed) + bytes, self.plan.bytes);
        }
        index.segments.shrink_to_fit();
        self.threads.push((thread.id, index));
        Ok(())
    }

    /// Joins the segment's items into about `quota` leaves, and tells when they end, if there are any.
    fn keep_items(&mut self, quota: usize) -> Option<Window> {
        let gatherer = &self.gatherer;
        self.tallier.add_durations(gatherer);
        for &(key, _, frame) in &gatherer.frames {
            self.frames.entry(key).or_insert_with(|| FrameSeries::new(key)).add(frame);
        }
        let spans =
            gatherer.span_lanes().map(|(_, lane)| lane).chain([&gatherer.too_deep[..]]).filter_map(ends);
        let all = spans.chain(gatherer.sample_lanes().filter_map(|(_, lane)| ends(lane)));
        let ends = all.reduce(|a, b| Window { since: a.since.min(b.since), until: a.until.max(b.until) })?;

        let leaves_at = |grain| {
            let mut count = 0;
            gatherer.span_lanes().for_each(|(_, lane)| join(lane, grain, |_| count += 1));
            gatherer.sample_lanes().for_each(|(_, lane)| join(lane, grain, |_| count += 1));
            count
        };
        let length = ends.until - ends.since;
        let mut grain =
            if gatherer.next.ordinal as usize <= quota { 1 } else { (length / quota as u64).max(1) };
        // With columns longer than the segment, a few leaves are left in each lane, whatever the quota.
        while let Some(count) = Some(leaves_at(grain)).filter(|&count| count > quota && grain < length) {
            grain = ((grain as f64 * (count as f64 / quota as f64) * 1.25) as u64).saturating_add(1);
        }
        gatherer.span_lanes().for_each(|(key, lane)| self.spans.add(key, lane, grain));
        gatherer.sample_lanes().for_each(|(key, lane)| self.samples.add(key, lane, grain));
        Some(ends)
    }
}

fn ends<R: Run>(lane: &[R]) -> Option<Window> {
    Some(Window { since: lane.first()?.extent().end, until: lane.last()?.extent().end })
}

struct Leaves<R>(FxHashMap<LaneKey, Vec<R>>);

impl<R> Default for Leaves<R> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<R: Run> Leaves<R> {
    fn add(&mut self, key: LaneKey, items: &[R], grain: u64) {
        let leaves = self.0.entry(key).or_default();
        join(items, grain, |leaf| {
            // Doubling could take twice the memory that the limit allows.
            if leaves.len() == leaves.capacity() {
                leaves.reserve_exact(leaves.len() / 4 + 1);
            }
            leaves.push(leaf);
        });
    }

    fn merge(&mut self, other: Self) {
        for (key, mut leaves) in other.0 {
            let ours = self.0.entry(key).or_default();
            if ours.is_empty() { *ours = leaves } else { ours.append(&mut leaves) }
        }
    }

    fn into_forests(self) -> FxHashMap<LaneKey, Forest<R>> {
        let forest = |(key, mut leaves): (LaneKey, Vec<R>)| {
            // Several threads can write to one series, and a file can state a time that is out of order.
            leaves.sort_unstable_by_key(|leaf| (leaf.extent().end, leaf.segment(), leaf.extent().first));
            (key, Forest::new(leaves))
        };
        self.0.into_iter().map(forest).collect()
    }
}
