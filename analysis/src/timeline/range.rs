//! A range of time: the account and the call tree of what lies in it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;

use super::functions::{FunctionRow, TIME_ONLY};
use super::segment::Segment;
use super::{QueryError, Timeline};
use crate::report::account::{Accountant, Grouping, Ledger};
use crate::report::summing::Summing;
use crate::report::tree::{Grower, Node, Scope};
use crate::time::NS_PER_SECOND;
use crate::walk::{Call, CallEnd, Entry, Event, Visitor, Walker};
use crate::{Selection, ThreadId, Trace, Window, cores};

/// Past this many distinct stacks for one worker, the flame graph is given up, and only the table is made.
const MAX_STACKS: usize = 500_000;
const MAX_FLAME_NODES: usize = 5000;
const MAX_FLAME_DEPTH: u32 = 256;

/// The functions and the flame graph of a range.
#[derive(Debug, Serialize)]
pub struct RangeReport {
    pub(super) functions: Vec<FunctionRow>,
    /// Parents come before their children, and the first stands for all threads.
    pub(super) flame: Option<Vec<FlameNode>>,
}

#[derive(Debug, Serialize)]
pub(super) struct FlameNode {
    pub(super) name: String,
    pub(super) depth: u32,
    pub(super) offset: u64,
    pub(super) total: u64,
    count: u64,
}

impl Timeline {
    /// Adds up `selection`. A call that it cuts, or that is clipped or open, adds the time that it was seen
    /// to run there, but is not counted and is never the slowest.
    pub fn range(&self, selection: &Selection, cancelled: &AtomicBool) -> Result<RangeReport, QueryError> {
        let (trace, threads, window) = (&self.trace, &selection.threads, selection.window);
        self.allow(self.cost_of(selection), || {
            "this range holds too many events to add up here: select less, or use `flightline account`"
                .to_owned()
        })?;
        let new_worker = || (Walker::new(trace), Cropper::new(trace, window));
        let workers = cores::share_out(threads, threads.len(), new_worker, |(walker, cropper), &thread| {
            self.replay(walker, thread, window, cancelled, cropper)
        })?;
        let (mut ledger, mut growers) = (Ledger::new(trace, Grouping::Function), Vec::new());
        for (_, cropper) in workers {
            ledger.add(cropper.accountant);
            growers.push(cropper.grower);
        }
        let rows = ledger.into_rows().into_iter();
        let rows = rows.map(|row| {
            FunctionRow::new(trace, row.function, [row.count, row.max_ns, row.total_ns, row.self_ns])
        });
        let tree = growers
            .into_iter()
            .collect::<Option<Vec<_>>>()
            .and_then(|all| all.into_iter().reduce(Grower::merged));
        Ok(RangeReport {
            functions: FunctionRow::leaders(rows.collect()),
            flame: tree.map(|tree| flame(trace, &tree.into_nodes(trace))),
        })
    }

    /// About how many calls touch `selection`, and no fewer than do.
    pub fn calls_in(&self, selection: &Selection) -> u64 {
        let (window, mut calls) = (selection.window, 0);
        for &thread in &selection.threads {
            for forest in self.rows_of(thread) {
                forest.visit(
                    window,
                    |extent| window.holds(extent.start, extent.end),
                    |run| calls += u64::from(run.extent.count),
                );
            }
        }
        calls
    }

    /// The segments that hold a thread's records in `window`, and the calls that are open there.
    fn covering(&self, thread: ThreadId, window: Window) -> &[Segment] {
        let (segments, alive) = (self.segments_of(thread), self.alive(thread));
        if !window.touches(alive.since, alive.until) {
            return &[];
        }
        let first = segments.partition_point(|segment| segment.cursor.time(&self.trace) < window.since);
        let end = segments.partition_point(|segment| segment.cursor.time(&self.trace) <= window.until);
        &segments[first.saturating_sub(1)..end]
    }

    /// The records that [`Self::replay`] would read for every thread of `selection`.
    pub(super) fn cost_of(&self, selection: &Selection) -> usize {
        selection
            .threads
            .iter()
            .flat_map(|&thread| self.covering(thread, selection.window))
            .map(|segment| segment.cost)
            .sum()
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

/// Hands on the calls that touch a window, cut to it.
struct Cropper {
    window: Window,
    frequency: u64,
    accountant: Accountant,
    grower: Option<Grower>,
    /// For each open call, its start and the time in the window so far that is not its own.
    open: Vec<(u64, u64)>,
}

impl Cropper {
    fn new(trace: &Trace, window: Window) -> Self {
        let grower = Grower::new(trace, window, Scope { from: None, depth: Some(MAX_FLAME_DEPTH) });
        let accountant = Accountant::new(trace, window);
        Self { window, frequency: trace.frequency(), accountant, grower: Some(grower), open: Vec::new() }
    }

    fn crop(&self, start: u64, end: u64) -> u64 {
        end.min(self.window.until).saturating_sub(start.max(self.window.since))
    }

    #[cold]
    fn cropped(&self, call: &Call, elsewhere: u64) -> Call {
        let ticks = |ns: u64| {
            u64::try_from(u128::from(ns) * u128::from(self.frequency) / u128::from(NS_PER_SECOND))
                .unwrap_or(u64::MAX)
        };
        let (start, length) = (call.start.max(self.window.since), self.crop(call.start, call.end));
        Call {
            start,
            end: start + length,
            ticks: ticks(length),
            self_ticks: ticks(length.saturating_sub(elsewhere)),
            clipped: false,
            ending: CallEnd::Exit,
            poll: TIME_ONLY,
            ..*call
        }
    }
}

impl Visitor for Cropper {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.open.push((entry.time, 0));
        self.accountant.enter::<false>(entry);
        self.grower.take_if(|grower| grower.path_count() > MAX_STACKS);
        self.grower.iter_mut().for_each(|grower| grower.enter::<false>(entry));
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        let ((_, elsewhere), length) = (self.open.pop().unwrap_or_default(), self.crop(call.start, call.end));
        self.open.last_mut().into_iter().for_each(|(_, caller)| *caller = caller.saturating_add(length));
        // An abandoned call ended at some unknown time, so not even a part of it is known.
        let is_cut = length > 0
            && call.ending != CallEnd::Abandoned
            && !(call.is_whole() && self.window.holds(call.start, call.end));
        let call = if is_cut { self.cropped(call, elsewhere) } else { Call { poll: None, ..*call } };
        self.accountant.exit::<false>(&call);
        self.grower.iter_mut().for_each(|grower| grower.exit::<false>(&call));
    }

    fn event(&mut self, _: u64, event: &Event<'_>) {
        let Event::Gap { from, mut to, .. } = *event else { return };
        for index in (0..self.open.len()).rev() {
            let (start, elsewhere) = self.open[index];
            self.open[index].1 = elsewhere.saturating_add(self.crop(from.max(start), to));
            to = to.min(start);
            if to <= from {
                break;
            }
        }
    }
}

/// Lays out the widest nodes of a tree. One without a total of its own is as wide as its children.
fn flame(trace: &Trace, nodes: &[Node]) -> Vec<FlameNode> {
    let (mut widths, mut below) = (vec![0; nodes.len()], vec![0u64; MAX_FLAME_DEPTH as usize + 2]);
    for (node, width) in nodes.iter().zip(&mut widths).rev() {
        let depth = node.depth as usize;
        *width = node.total_ns.max(std::mem::take(&mut below[depth + 1]));
        below[depth] = below[depth].saturating_add(*width);
    }
    let too_narrow = match widths.len() > MAX_FLAME_NODES {
        true => *widths.clone().select_nth_unstable_by(MAX_FLAME_NODES, |a, b| b.cmp(a)).1,
        false => 0,
    };
    let mut flame =
        vec![FlameNode { name: "all".to_owned(), depth: 0, offset: 0, total: below[0], count: 0 }];
    let mut offsets = vec![0u64; below.len()];
    for (node, &total) in nodes.iter().zip(&widths).filter(|(_, width)| **width > too_narrow) {
        let (depth, name) = (node.depth as usize, trace.function(node.function).name.clone());
        let offset = offsets[depth];
        (offsets[depth], offsets[depth + 1]) = (offset.saturating_add(total), offset);
        flame.push(FlameNode { name, depth: node.depth + 1, offset, total, count: node.count });
    }
    flame
}
