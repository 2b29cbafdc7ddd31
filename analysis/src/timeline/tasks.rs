//! The index of tasks. A task belongs to no one thread, so it is in no segment, and is kept here.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::group::{Extent, ItemGroup, ItemId};
use super::segment_items::MAX_ROWS;
use crate::model::tasks::{Task, TaskKey, each_task};
use crate::trace::{Error, FunctionId, Selection, Trace, Window};
use crate::util::histogram::Histogram;

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(super) struct TaskIndex {
    /// The longest tasks, and the slowest of each function, in the order of their starts.
    pub(super) kept: Vec<Task>,
    /// The row of each among the tasks of its process. Those from [`MAX_ROWS`] on are not drawn.
    pub(super) rows: Vec<u32>,
    /// Indexes into `kept`, in the order of the tasks' keys.
    by_key: Vec<u32>,
    pub(super) functions: FxHashMap<FunctionId, TaskStats>,
    /// The greatest wall time of a task that is not kept.
    pub(super) longest_left_out: u64,
}

/// The figures of all tasks of one function, kept or not.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(super) struct TaskStats {
    /// Of the whole tasks, from first poll to end.
    pub(super) walls: Histogram,
    pub(super) left_out: u64,
    slowest: Task,
}

pub(super) fn wall_time(task: &Task) -> u64 {
    task.end.saturating_sub(task.start)
}

fn is_whole(task: &Task) -> bool {
    task.uncounted(Window::ALL).is_empty()
}

impl TaskIndex {
    /// Keeps about `limit` tasks. `process_of` tells which of them share their rows.
    pub(super) fn new(trace: &Trace, limit: usize, process_of: impl Fn(&Task) -> u32) -> Result<Self, Error> {
        let mut index = Self::default();
        each_task(trace, &Selection::all(trace), &|_, _| {}, |task| {
            if task.polls > 0 {
                index.add(task, limit);
            }
        })?;
        index.keep_longest(limit);
        index.kept.sort_unstable_by_key(|task| (task.start, Reverse(task.end), task.key));
        index.kept.shrink_to_fit();
        index.by_key = (0..index.kept.len() as u32).collect();
        index.by_key.sort_unstable_by_key(|&at| index.kept[at as usize].key);
        let mut packers = FxHashMap::<u32, RowPacker>::default();
        index.rows =
            index.kept.iter().map(|it| packers.entry(process_of(it)).or_default().place(it)).collect();
        Ok(index)
    }

    fn add(&mut self, task: &Task, limit: usize) {
        let rank = |task: &Task| (task.polls > 0, is_whole(task), wall_time(task), Reverse(task.start));
        let stats = self.functions.entry(task.function).or_default();
        if is_whole(task) {
            stats.walls.record(wall_time(task));
        }
        if rank(task) > rank(&stats.slowest) {
            stats.slowest = *task;
        }
        self.kept.push(*task);
        if self.kept.len() > 2 * (limit + self.functions.len()) {
            self.keep_longest(limit);
        }
    }

    fn keep_longest(&mut self, limit: usize) {
        if self.kept.len() <= limit {
            return;
        }
        self.kept.select_nth_unstable_by_key(limit, |task| (Reverse(wall_time(task)), task.key));
        for task in self.kept.split_off(limit) {
            let stats = self.functions.entry(task.function).or_default();
            if stats.slowest.key == task.key {
                self.kept.push(task);
            } else {
                stats.left_out += 1;
                self.longest_left_out = self.longest_left_out.max(wall_time(&task));
            }
        }
    }

    pub(super) fn get(&self, id: ItemId) -> Option<&Task> {
        self.kept.get(id.ordinal as usize).filter(|_| id.segment == ItemId::TASKS)
    }

    /// The task with this key, as an item.
    pub(super) fn find(&self, key: TaskKey) -> Option<ItemGroup> {
        let at = self.by_key.binary_search_by_key(&key, |&at| self.kept[at as usize].key).ok()?;
        Some(self.span(self.by_key[at]))
    }

    pub(super) fn span(&self, ordinal: u32) -> ItemGroup {
        let task = &self.kept[ordinal as usize];
        let (uncounted, wall) = (task.uncounted(Window::ALL), wall_time(task));
        ItemGroup {
            extent: Extent { start: task.start, end: task.start + wall, count: 1, first: 0 },
            busy: wall,
            longest: wall,
            id: ItemId { segment: ItemId::TASKS, ordinal },
            label: task.function.0,
            flags: ItemGroup::flags_of(uncounted.clipped > 0, uncounted.open > 0, uncounted.abandoned > 0),
        }
    }

    /// The tasks of `function` that touch the window, and that a selected thread polled first.
    pub(super) fn of(&self, function: FunctionId, selection: &Selection) -> impl Iterator<Item = ItemGroup> {
        let is_wanted = move |task: &Task| task.function == function && is_in(task, selection);
        (0..).zip(&self.kept).filter(move |(_, task)| is_wanted(task)).map(|(ordinal, _)| self.span(ordinal))
    }

    /// How many tasks are in no lane.
    pub(super) fn not_drawn(&self) -> u64 {
        let too_deep = self.rows.iter().filter(|&&row| row >= MAX_ROWS).count() as u64;
        too_deep + self.functions.values().map(|stats| stats.left_out).sum::<u64>()
    }
}

pub(super) fn is_in(task: &Task, selection: &Selection) -> bool {
    selection.window.touches(task.start, task.end) && selection.has_thread(task.thread)
}

/// Gives each task, in the order of their starts, the first row that is free.
#[derive(Default)]
struct RowPacker {
    /// Each row that is taken, after the time until which it is.
    taken: BinaryHeap<Reverse<(u64, u32)>>,
    free: BinaryHeap<Reverse<u32>>,
}

impl RowPacker {
    fn place(&mut self, task: &Task) -> u32 {
        while let Some(&Reverse((_, row))) = self.taken.peek().filter(|taken| taken.0.0 <= task.start) {
            self.taken.pop();
            self.free.push(Reverse(row));
        }
        let row = self.free.pop().map_or(self.taken.len() as u32, |Reverse(row)| row);
        self.taken.push(Reverse((task.end, row)));
        row
    }
}
