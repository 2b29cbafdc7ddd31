//! Where on screen the matches of a search are. A group knows only its longest item, so the segments that hold a
//! match are read again.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::group::{Extent, ItemGroup, ItemId, join};
use super::lane::LaneKey;
use super::search::contains;
use super::segment::{KeySet, Segment, SegmentKey};
use super::segment_items::{SPILLED, SegmentItems};
use super::{QueryError, Timeline};
use crate::trace::{FunctionId, ThreadId, Window};
use crate::util::cores;

/// A search may read this many times as much as the view itself.
const VIEWPORTS_PER_SEARCH: usize = 10;

/// The functions and marks that match.
struct Matching {
    text: String,
    functions: Vec<bool>,
    marks: FxHashSet<u32>,
}

impl Matching {
    fn holds(&self, lane: LaneKey, span: &ItemGroup, items: &SegmentItems) -> bool {
        if lane.holds_functions() {
            return self.functions[span.label as usize];
        }
        self.marks.contains(&span.label)
            || items.spilled.get(&span.id).is_some_and(|it| contains(it, &self.text))
    }
}

impl Timeline {
    /// For each of `keys`, groups of only those calls, tasks and marks that have `text` in their names.
    pub(super) fn found(
        &self,
        text: &str,
        keys: &[LaneKey],
        window: Window,
        width: u64,
    ) -> Result<Vec<Vec<ItemGroup>>, QueryError> {
        let text = text.to_lowercase();
        let functions = self.functions_with(&text);
        let marks = self.names.marks.all().filter(|(_, name)| contains(name, &text)).map(|it| it.0).collect();
        let matching = Matching { text, functions, marks };
        let (mut of_calls, mut of_marks) = (KeySet::default(), KeySet::default());
        let functions = (0..).zip(&matching.functions).filter(|(_, is_match)| **is_match);
        functions.for_each(|(id, _)| of_calls.insert(SegmentKey::Function(FunctionId(id))));
        matching.marks.iter().chain([&SPILLED]).for_each(|&label| of_marks.insert(SegmentKey::Mark(label)));

        let mut found = vec![Vec::new(); keys.len()];
        let mut by_thread = FxHashMap::<ThreadId, Vec<usize>>::default();
        for (lane, &key) in keys.iter().enumerate() {
            if let LaneKey::Calls { thread, .. } | LaneKey::Marks(thread) = key {
                by_thread.entry(thread).or_default().push(lane);
            } else if let Some(tasks) = self.spans.get(&key).filter(|_| key.holds_functions()) {
                let is_match = |task: &ItemGroup| matching.functions[task.label as usize];
                tasks.visit(window, |_| false, |task| found[lane].extend(is_match(task).then_some(*task)));
            }
        }
        // An item that ends later than this is wider than a column, and is drawn by its own name.
        let ends = Window { until: window.until.saturating_add(width), ..window };
        let mut segments: Vec<&Segment> = by_thread.keys().flat_map(|&it| self.segments_of(it)).collect();
        segments.retain(|it| {
            ends.touches(it.ends.since, it.ends.until)
                && (it.may_hold_any(&of_calls) || it.may_hold_any(&of_marks))
        });
        segments.sort_unstable_by_key(|it| (Reverse(it.ends.until - it.ends.since), it.number));
        let (budget, mut spent) = (self.limits.records_per_viewport.saturating_mul(VIEWPORTS_PER_SEARCH), 0);
        let affordable = segments.iter().take_while(|segment| {
            spent += segment.cost;
            spent - segment.cost < budget
        });
        let (read, unread) = segments.split_at(affordable.count());

        let new_worker = || (self.reader(), Vec::new());
        let workers = cores::run_jobs(read, read.len() / 8, new_worker, |(reader, groups), segment| {
            let items = reader.read(segment.number)?;
            for &lane in &by_thread[&segment.cursor.thread] {
                let is_match =
                    |it: &&ItemGroup| it.extent.touches(window) && matching.holds(keys[lane], it, items);
                let matches: Vec<_> = items.spans(keys[lane]).iter().filter(is_match).copied().collect();
                join(&matches, width, |group| groups.push((lane, group)));
            }
            Ok::<_, QueryError>(())
        })?;
        workers.into_iter().flat_map(|(_, groups)| groups).for_each(|(lane, group)| found[lane].push(group));

        // The narrowest segments are left. Each tells when it has a match, but not in which row, so it lights the
        // rows where its thread's other matches are, or else all.
        for lanes in by_thread.values_mut() {
            let has_calls = lanes.iter().any(|&it| keys[it].holds_functions() && !found[it].is_empty());
            lanes.retain(|&it| !has_calls || !keys[it].holds_functions() || !found[it].is_empty());
        }
        for segment in unread {
            let (calls, marks) = (segment.may_hold_any(&of_calls), segment.may_hold_any(&of_marks));
            for &lane in &by_thread[&segment.cursor.thread] {
                let has_match = if keys[lane].holds_functions() { calls } else { marks };
                found[lane].extend(has_match.then(|| stand_in(segment)));
            }
        }
        let joined = |mut groups: Vec<ItemGroup>| {
            groups.sort_unstable_by_key(|group| (group.extent.end, group.id));
            let mut joined = Vec::new();
            join(&groups, width, |group| joined.push(group));
            joined
        };
        Ok(found.into_iter().map(joined).collect())
    }
}

/// Stands for the matches in a segment that was not read.
fn stand_in(segment: &Segment) -> ItemGroup {
    let extent = Extent { start: segment.ends.since, end: segment.ends.until, count: 1, first: 0 };
    let id = ItemId { segment: segment.number, ordinal: 0 };
    ItemGroup { extent, busy: 0, longest: 0, id, label: 0, flags: ItemGroup::UNREAD }
}
