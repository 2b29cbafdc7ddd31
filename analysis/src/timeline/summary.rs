//! What the page needs to know of the whole trace.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Serialize;

use super::Timeline;
use super::frames::FrameSeries;
use super::functions::{FunctionRow, FunctionStats};
use super::group::{ItemGroup, ItemId};
use super::group_tree::GroupTree;
use super::lane::LaneKey;
use super::uncovered::Periods;
use crate::trace::{FunctionId, Thread, ThreadId, Window};

/// The overview has this many parts.
const PARTS: usize = 2048;
/// The page is sent this many of a series' open frames.
const MAX_OPEN_FRAMES: usize = 200;

/// The trace's processes, threads and series, by whose indexes the page asks for lanes.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// Differs between traces in which an item's id could mean different things.
    identity: String,
    files: Vec<String>,
    /// When it begins and ends. Only a trace that is followed begins after 0.
    start: u64,
    duration: u64,
    events: u64,
    /// clang's runtime does not count what it loses.
    dropped_calls: Option<u64>,
    has_samples: bool,
    has_allocations: bool,
    has_links: bool,
    pub(super) warnings: Vec<String>,
    notes: Vec<String>,
    processes: Vec<ProcessSummary>,
    pub(super) threads: Vec<ThreadSummary>,
    counters: Vec<CounterSummary>,
    frames: Vec<FramesSummary>,
    activity: Vec<f32>,
    /// When any thread is not covered.
    uncovered: Periods,
    functions: Vec<FunctionRow>,
}

#[derive(Debug, Serialize)]
struct ProcessSummary {
    pid: u32,
    name: String,
    /// How many rows its tasks take.
    #[serde(rename = "taskRows")]
    task_rows: usize,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ThreadSummary {
    process: u32,
    tid: u32,
    name: String,
    pub(super) depth: usize,
    pub(super) too_deep: u64,
    from: u64,
    to: u64,
    calls: u64,
    marks: bool,
    off_cpu: bool,
    gaps: bool,
}

#[derive(Debug, Serialize)]
struct CounterSummary {
    name: String,
    process: u32,
    thread: Option<u32>,
    min: f64,
    max: f64,
    /// The end of its thread or its process.
    to: u64,
    uncovered: Periods,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct FramesSummary {
    name: String,
    processes: BTreeSet<u32>,
    guards: bool,
    /// Several are usually under way at once.
    overlap: bool,
    count: u64,
    p50: u64,
    max: u64,
    /// The id and the duration of the longest that has ended, which may be clipped.
    slowest: Option<(ItemId, u64)>,
    /// The longest of the open frames, and how many of those there are.
    open: Vec<OpenFrame>,
    open_total: usize,
}

#[derive(Debug, Serialize)]
struct OpenFrame {
    id: ItemId,
    thread: u32,
    start: u64,
    duration: u64,
    flags: u8,
}

impl Timeline {
    /// Describes the trace.
    pub fn summary(&self) -> Summary {
        let (trace, tally) = (&self.trace, self.trace.tally());
        let duration =
            trace.threads().iter().map(|thread| self.alive(thread.id).until).fold(trace.duration(), u64::max);
        let name = |key| self.item_name(key, 0).unwrap_or_default().to_string();
        let processes = (0..).zip(&self.processes).map(|(index, process)| ProcessSummary {
            task_rows: (0..)
                .take_while(|&row| self.spans.contains_key(&LaneKey::Tasks { process: index, row }))
                .count(),
            pid: process.pid,
            name: trace.program_of(process.recording).to_owned(),
        });
        let mut ends = vec![0; self.processes.len()];
        for (thread, index) in trace.threads().iter().zip(&self.threads) {
            let end = &mut ends[index.process as usize];
            *end = self.alive(thread.id).until.max(*end);
        }
        let counters = self.counters.iter().map(|&key| {
            let ((process, thread), all) = (self.owner_of(key), self.samples[&key].total());
            let (min, max) = all.map_or((0.0, 0.0), |all| (all.min, all.max));
            let to = thread.map_or(ends[process as usize], |thread| self.alive(thread).until);
            CounterSummary {
                name: name(key),
                process,
                thread: thread.map(|thread| thread.0),
                min,
                max,
                to,
                uncovered: self.uncovered_of_counter(key),
            }
        });
        Summary {
            identity: self.identity(),
            files: trace.files().iter().map(|file| file.path.display().to_string()).collect(),
            start: trace.start(),
            duration,
            events: tally.events,
            dropped_calls: (tally.dropped_calls > 0 || trace.is_flightline()).then_some(tally.dropped_calls),
            has_samples: trace.has_samples(),
            has_allocations: trace.has_allocations(),
            has_links: trace.has_links(),
            warnings: self.warnings(),
            notes: self.notes_of_recording(),
            processes: processes.collect(),
            threads: trace.threads().iter().map(|thread| self.thread_summary(thread)).collect(),
            counters: counters.collect(),
            frames: self.frames_summaries(),
            uncovered: self.uncovered(trace.threads().iter().map(|thread| thread.id)),
            activity: self.activity(trace.start(), duration),
            functions: FunctionRow::top_rows(self.function_rows(|_| true)),
        }
    }

    /// It leaves out the paths, so that a link outlives a move of the files.
    fn identity(&self) -> String {
        let mut hasher = DefaultHasher::new();
        env!("CARGO_PKG_VERSION").hash(&mut hasher);
        for file in self.trace.files() {
            let process = file.process.as_ref().map(|it| (it.pid, it.recording, it.part));
            (process, file.size, file.start, file.last, file.tally.events).hash(&mut hasher);
        }
        self.trace
            .threads()
            .iter()
            .for_each(|it| (it.pid, it.tid, it.start, it.end, it.bytes).hash(&mut hasher));
        format!("{:012x}", hasher.finish() >> 16)
    }

    fn frames_summaries(&self) -> Vec<FramesSummary> {
        let summaries = self.frames.iter().map(|FrameSeries { key, stats, .. }| FramesSummary {
            name: self.item_name(*key, 0).unwrap_or_default().to_string(),
            processes: self.lanes_of(*key).map(|(lane, _)| self.owner_of(lane).0).collect(),
            guards: matches!(key, LaneKey::GuardedFrames { .. }),
            overlap: self
                .lanes_of(*key)
                .filter_map(|(_, tree)| tree.total())
                .any(|all| all.busy / 5 * 4 > all.extent.length()),
            count: stats.durations.count(),
            p50: stats.durations.percentile(50),
            max: stats.durations.max(),
            slowest: self.slowest_frame(*key).map(|slowest| (slowest.id, slowest.longest)),
            open: Vec::new(),
            open_total: 0,
        });
        let mut summaries: Vec<_> = summaries.collect();
        for (lane, span, thread) in (0..).map_while(|ordinal| self.open_frame(ordinal)) {
            let Some(series) = self.frames.iter().position(|series| series.key == lane.series()) else {
                continue;
            };
            let (summary, ItemGroup { id, extent, longest, flags, .. }) = (&mut summaries[series], span);
            summary.processes.insert(self.owner_of(lane).0);
            summary.open_total += 1;
            summary.overlap |= summary.open_total > 2;
            if summary.open.len() < MAX_OPEN_FRAMES {
                summary.open.push(OpenFrame {
                    id,
                    thread: thread.0,
                    start: extent.start,
                    duration: longest,
                    flags,
                });
            }
        }
        summaries
    }

    /// The rows of the functions that were called.
    pub(super) fn function_rows(&self, is_wanted: impl Fn(FunctionId) -> bool) -> Vec<FunctionRow> {
        let called =
            (0..).map(FunctionId).zip(&self.functions).filter(|(_, totals)| totals.slowest.is_some());
        let (wanted, has_allocations) =
            (called.filter(|&(id, _)| is_wanted(id)), self.trace.has_allocations());
        let row = |(id, stats): (FunctionId, &FunctionStats)| {
            let (calls, tasks) = (stats.durations.count() - stats.polls, self.tasks.functions.get(&id));
            let (count, max) = match tasks {
                Some(tasks) => (calls + tasks.walls.count(), tasks.walls.max()),
                None => (calls, stats.durations.max()),
            };
            let mut row = FunctionRow::new(self, id, [count, max, stats.total, stats.self_time]);
            row.tasks = tasks.is_some();
            row.allocated = has_allocations.then(|| stats.allocated.unwrap_or_default());
            row
        };
        wanted.map(row).collect()
    }

    /// The process, and the thread if it is one thread's.
    pub(super) fn owner_of(&self, key: LaneKey) -> (u32, Option<ThreadId>) {
        match key {
            LaneKey::GuardedFrames { process, .. }
            | LaneKey::MarkedFrames { process, .. }
            | LaneKey::Tasks { process, .. }
            | LaneKey::Counter { process, .. } => (process, None),
            LaneKey::Calls { thread, .. }
            | LaneKey::Marks(thread)
            | LaneKey::Intervals(thread, _)
            | LaneKey::PerfCounter(thread, _) => (self.threads[thread.index()].process, Some(thread)),
        }
    }

    /// From a thread's first record to the end of its last item.
    pub(super) fn alive(&self, id: ThreadId) -> Window {
        let (thread, last) = (self.trace.thread(id), self.segments_of(id).last());
        Window { since: thread.start, until: last.map_or(0, |segment| segment.ends.until).max(thread.end) }
    }

    pub(super) fn rows_of(&self, thread: ThreadId) -> impl Iterator<Item = &GroupTree<ItemGroup>> {
        (0..).map_while(move |depth| self.spans.get(&LaneKey::Calls { thread, depth }))
    }

    fn thread_summary(&self, thread: &Thread) -> ThreadSummary {
        let (index, alive) = (&self.threads[thread.id.index()], self.alive(thread.id));

        let rows = self.rows_of(thread.id).filter_map(GroupTree::total);
        ThreadSummary {
            process: index.process,
            tid: thread.tid,
            name: thread.name.clone(),
            depth: self.rows_of(thread.id).count(),
            too_deep: index.too_deep,
            from: alive.since,
            to: alive.until,
            calls: rows.map(|all| u64::from(all.extent.count)).sum(),
            marks: self.spans.contains_key(&LaneKey::Marks(thread.id)),
            off_cpu: self.trace.recording_of(thread.id).has_off_cpu,
            gaps: index.interval_lanes.iter().any(|lane| lane.is_hatched()),
        }
    }

    /// The calls in each part of the trace. Those of a group are spread evenly over it.
    fn activity(&self, start: u64, end: u64) -> Vec<f32> {
        let mut parts = vec![0.0; PARTS];
        let length = end.saturating_sub(start).max(1) as f64;
        let part_of =
            |time: u64| ((time.saturating_sub(start) as f64 / length * PARTS as f64) as usize).min(PARTS - 1);
        let mut spread = |&ItemGroup { extent, .. }: &ItemGroup| {
            let first = part_of(if extent.count == 1 { extent.end } else { extent.start });
            let covered = &mut parts[first..=part_of(extent.end)];
            let share = extent.count as f32 / covered.len() as f32;
            covered.iter_mut().for_each(|calls| *calls += share);
        };
        for tree in self.trace.threads().iter().flat_map(|thread| self.rows_of(thread.id)) {
            tree.visit(Window::ALL, |extent| part_of(extent.start) == part_of(extent.end), &mut spread);
        }
        parts
    }
}
