//! The account and the call tree of a selection, which the page calls a range.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use super::function_groups::Rows;
use super::functions::FunctionRow;
use super::group::Extent;
use super::segment::Segment;
use super::{QueryError, Timeline};
use crate::model::account::AccountBuilder;
use crate::model::call_tree::{CallTreeBuilder, Order};
use crate::model::flame::{Bar, FlameBuilder, FlameGraph, Weight};
use crate::model::window::WindowCutter;
use crate::trace::{GroupBy, Selection, ThreadId, Window};
use crate::util::cores;
use crate::walk::{Call, CallEnd, Entry, Event, Visitor, Walker};

/// Past this many distinct stacks for one worker, the flame graph is given up, and only the table is made.
const MAX_STACKS: usize = 500_000;
const MAX_FLAME_NODES: usize = 5000;
/// The roots, and 256 levels below them.
const FLAME_LEVELS: u32 = 257;

const TOO_LARGE: &str =
    "this range holds too many events to add up here: select less, or use `flightline account`";

/// The functions and the flame graph of a selection.
#[derive(Debug, Serialize)]
pub struct SelectionReport {
    pub(super) functions: Vec<FunctionRow>,
    /// Parents come before their children, and the first stands for all threads.
    pub(super) flame: Option<Vec<FlameNode>>,
    /// What the flame graph leaves out.
    omissions: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct FlameNode {
    pub(super) name: String,
    pub(super) depth: u32,
    pub(super) offset: u64,
    pub(super) total: u64,
    count: u64,
    /// It is an estimate from so many.
    pub(super) samples: Option<u64>,
}

impl Timeline {
    /// Adds up `selection`. A call that it cuts, or that is clipped or open, adds the time that it was seen
    /// to run there, but is not counted and is never the slowest.
    pub fn report(
        &self,
        selection: &Selection,
        cancelled: &AtomicBool,
    ) -> Result<SelectionReport, QueryError> {
        self.report_by(selection, None, Weight::default(), cancelled)
    }

    /// As [`Self::report`], with a row and a bar for each group if there is something to group `by`.
    pub fn report_by(
        &self,
        selection: &Selection,
        by: Option<GroupBy>,
        weight: Weight,
        cancelled: &AtomicBool,
    ) -> Result<SelectionReport, QueryError> {
        let (trace, threads, window) = (&self.trace, &selection.threads, selection.window);
        self.check_cost(self.cost_of(selection), TOO_LARGE)?;
        let rows = self.rows_by(by);
        let new_worker = || {
            let (account, mut flame) =
                (AccountBuilder::new(trace, Window::ALL), FlameBuilder::new(trace, FLAME_LEVELS));
            by.into_iter().for_each(|by| flame.tree.expect_groups(by));
            (Walker::new(trace), rows.regroup(SelectionTotals { account, flame: Some(flame) }))
        };
        let workers = cores::run_jobs(threads, threads.len(), new_worker, |(walker, totals), &thread| {
            self.replay(walker, thread, window, cancelled, &mut WindowCutter::new(trace, window, totals))
        })?;
        let (mut trees, mut is_deep) = (Vec::new(), false);
        let mut take_flame = |SelectionTotals { account, flame }| {
            is_deep |= flame.as_ref().is_some_and(|flame| flame.too_deep > 0);
            trees.push(flame.map(|flame| flame.tree));
            account
        };
        let accounts = workers.into_iter().map(|(_, totals)| totals.map(&mut take_flame)).collect();
        let trees: Option<Vec<_>> = trees.into_iter().collect();
        let tree = trees.and_then(|all| all.into_iter().reduce(CallTreeBuilder::merged));
        let graph = tree.map(|tree| {
            FlameGraph::weighted(trace, tree.into_tree(trace, Order::CostliestFirst), weight, by)
        });
        Ok(SelectionReport {
            functions: rows.table(accounts, selection),
            omissions: graph.iter().flat_map(|graph| omissions(graph, is_deep)).collect(),
            flame: graph.map(|graph| widest_bars(rows, &graph)),
        })
    }

    /// About how many calls touch `selection`, and no fewer than do.
    pub fn calls_in(&self, selection: &Selection) -> u64 {
        let is_inside = |extent: &Extent| selection.window.holds(extent.start, extent.end);
        let mut calls = 0;
        for tree in selection.threads.iter().flat_map(|&thread| self.rows_of(thread)) {
            tree.visit(selection.window, is_inside, |group| calls += u64::from(group.extent.count));
        }
        calls
    }

    /// The segments that hold a thread's records in `window`, and the calls that are open there.
    fn covering(&self, thread: ThreadId, window: Window) -> &[Segment] {
        let alive = self.alive(thread);
        if window.touches(alive.since, alive.until) { self.segments_around(thread, window) } else { &[] }
    }

    /// As [`Self::covering`], but a thread that was not alive in `window` gives its nearest segment.
    pub(super) fn segments_around(&self, thread: ThreadId, window: Window) -> &[Segment] {
        let segments = self.segments_of(thread);
        let first_from = |time| segments.partition_point(|segment| segment.cursor.time(&self.trace) < time);
        let mut first = first_from(window.since);
        if first > 0 && self.trace.has_samples() {
            // Samples do not move a cursor's time, so those of a long call may fill several segments that share one.
            first = first_from(segments[first - 1].cursor.time(&self.trace));
        }
        let end = segments.partition_point(|segment| segment.cursor.time(&self.trace) <= window.until);
        &segments[first.saturating_sub(1)..end]
    }

    /// The records that [`Self::replay`] would read for every thread of `selection`.
    pub(super) fn cost_of(&self, selection: &Selection) -> usize {
        let segments = selection.threads.iter().flat_map(|&thread| self.covering(thread, selection.window));
        segments.map(|segment| segment.cost).sum()
    }

    /// Shows `visitor` a thread from a little before `window` to a little after it.
    pub(super) fn replay(
        &self,
        walker: &mut Walker<'_>,
        thread: ThreadId,
        window: Window,
        cancelled: &AtomicBool,
        visitor: &mut impl Visitor,
    ) -> Result<(), QueryError> {
        let segments = self.covering(thread, window);
        let Some(mut cursor) = segments.first().map(|segment| segment.cursor.clone()) else { return Ok(()) };
        visitor.begin_thread(self.trace.thread(thread));
        cursor.enter_open_calls(&self.trace, visitor);
        for segment in segments {
            // The flag publishes nothing but itself.
            if cancelled.load(Relaxed) {
                return Err(QueryError::Cancelled);
            }
            walker.advance(&mut cursor, segment.records, visitor)?;
        }
        walker.stop(cursor, visitor);
        visitor.end_thread(self.trace.thread(thread));
        Ok(())
    }
}

/// Adds up the calls of a selection, which are already cut to it. Of a poll it takes only the time.
struct SelectionTotals<'a> {
    account: AccountBuilder<'a>,
    /// `None` once there are too many stacks.
    flame: Option<FlameBuilder>,
}

impl Visitor for SelectionTotals<'_> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.account.enter(entry);
        self.flame.take_if(|flame| flame.tree.path_count() > MAX_STACKS);
        self.flame.iter_mut().for_each(|flame| flame.enter(entry));
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        // An abandoned call ended at some unknown time, so not even a part of it is known.
        if call.is_whole() || call.ending == CallEnd::Abandoned || call.ticks == 0 {
            self.account.exit(call);
        } else {
            self.account.add_time(call);
        }
        self.flame.iter_mut().for_each(|flame| flame.exit(call));
    }

    /// The table's figures come from calls alone, and gaps are already out of their self time.
    fn event(&mut self, time: u64, event: &Event<'_>) {
        self.flame.iter_mut().for_each(|flame| flame.event(time, event));
    }
}

fn omissions(graph: &FlameGraph, is_deep: bool) -> impl Iterator<Item = String> + use<> {
    let stacks = graph.widths.len();
    let narrow = (stacks > MAX_FLAME_NODES)
        .then(|| format!("Only the widest {MAX_FLAME_NODES} of {stacks} boxes are drawn."));
    narrow.into_iter().chain(is_deep.then(|| format!("Stacks are cut off after {FLAME_LEVELS} calls.")))
}

fn widest_bars(rows: Rows<'_>, graph: &FlameGraph) -> Vec<FlameNode> {
    let too_narrow = match graph.widths.len() > MAX_FLAME_NODES {
        true => *graph.widths.clone().select_nth_unstable_by(MAX_FLAME_NODES, |a, b| b.cmp(a)).1,
        false => 0,
    };
    let all = FlameNode {
        name: "all".to_owned(),
        depth: 0,
        offset: 0,
        total: graph.total,
        count: 0,
        samples: None,
    };
    let bars =
        graph.bars().filter(|bar| bar.width > too_narrow).map(|Bar { node, sampled, offset, width }| {
            let (name, samples) = (
                sampled.map_or(&rows.get(node.function).name, |it| &it.name).clone(),
                sampled.map(|it| it.samples),
            );
            FlameNode { name, depth: node.depth + 1, offset, total: width, count: node.count, samples }
        });
    [all].into_iter().chain(bars).collect()
}
