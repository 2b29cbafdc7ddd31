//! The call tree: calls summed by their path from a root.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Partial, counted, membership, weight};
use crate::walk::{self, Call, Entry, Visitor};
use crate::{Error, FunctionId, Progress, Selection, Trace, Window};

/// The calls that share one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    /// The last function of the path.
    pub function: FunctionId,
    /// The number of calls between a root and it. Roots have 0.
    pub depth: u32,
    /// The whole calls. An asynchronous call counts where it was first polled.
    pub count: u64,
    /// The sum of their durations.
    pub total_ns: u64,
    /// Their time outside callees and gaps.
    pub self_ns: u64,
    /// The calls that are in none of these figures, though their whole callees are in the children's.
    pub uncounted: Partial,
}

/// Which part of the tree to build.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scope<'a> {
    /// The roots are the outermost calls of these functions, instead of the outermost calls of each thread.
    pub from: Option<&'a [FunctionId]>,
    /// The greatest [`Node::depth`].
    pub depth: Option<u32>,
}

/// The tree of all selected threads, flat: each node is followed by its children, the most costly first.
pub fn tree(
    trace: &Trace,
    selection: &Selection,
    scope: Scope<'_>,
    progress: Progress<'_>,
) -> Result<Vec<Node>, Error> {
    let growers = walk::parallel(trace, selection, progress, || Grower::new(trace, selection.window, scope))?;
    Ok(growers.into_iter().reduce(Grower::merged).map_or_else(Vec::new, |grower| grower.into_nodes(trace)))
}

/// The parent of all roots, which is no call's node.
const TOP: u32 = 0;
/// Stands for a call below the greatest depth.
const TOO_DEEP: u32 = u32::MAX;

/// A node while it grows, in ticks. A parent's index is below its children's.
#[derive(Clone, Copy, Debug)]
struct Branch {
    parent: u32,
    function: FunctionId,
    count: u64,
    total: u64,
    own: u64,
}

/// Grows the tree of the calls that it is shown.
#[derive(Debug)]
pub(crate) struct Grower {
    window: Window,
    is_root: Option<Vec<bool>>,
    max_depth: usize,
    branches: Vec<Branch>,
    children: FxHashMap<(u32, FunctionId), u32>,
    uncounted: FxHashMap<u32, Partial>,
    /// The branches of the open calls, from the open root on.
    path: Vec<u32>,
}

impl Grower {
    pub(crate) fn new(trace: &Trace, window: Window, scope: Scope<'_>) -> Self {
        Self {
            window,
            is_root: scope.from.map(|functions| membership(trace, functions)),
            max_depth: scope.depth.map_or(usize::MAX, |depth| depth as usize),
            branches: vec![Branch { parent: TOP, function: FunctionId(0), count: 0, total: 0, own: 0 }],
            children: FxHashMap::default(),
            uncounted: FxHashMap::default(),
            path: Vec::new(),
        }
    }

    #[inline(always)]
    fn child(&mut self, parent: u32, function: FunctionId) -> u32 {
        match self.children.get(&(parent, function)) {
            Some(&child) => child,
            None => self.add_child(parent, function),
        }
    }

    #[cold]
    fn add_child(&mut self, parent: u32, function: FunctionId) -> u32 {
        let child = self.branches.len() as u32;
        self.branches.push(Branch { parent, function, count: 0, total: 0, own: 0 });
        self.children.insert((parent, function), child);
        child
    }

    /// The number of paths so far.
    pub(crate) fn path_count(&self) -> usize {
        self.branches.len() - 1
    }

    pub(crate) fn merged(mut self, other: Self) -> Self {
        let mut ours = vec![TOP];
        for theirs in &other.branches[1..] {
            let index = self.child(ours[theirs.parent as usize], theirs.function);
            self.branches[index as usize].add(theirs.count, theirs.total, theirs.own);
            ours.push(index);
        }
        for (theirs, partial) in other.uncounted {
            self.uncounted.entry(ours[theirs as usize]).or_default().add(partial);
        }
        self
    }

    pub(crate) fn into_nodes(self, trace: &Trace) -> Vec<Node> {
        let Self { branches, uncounted, .. } = self;
        // A call that is not whole has no total, but it should still stand where its callees' time puts it.
        let mut costs = vec![0u64; branches.len()];
        let mut kept = vec![false; branches.len()];
        for (index, branch) in branches.iter().enumerate().skip(1).rev() {
            costs[index] = costs[index].max(branch.total);
            kept[index] |= branch.count > 0 || branch.total > 0 || uncounted.contains_key(&(index as u32));
            costs[branch.parent as usize] = costs[branch.parent as usize].saturating_add(costs[index]);
            kept[branch.parent as usize] |= kept[index];
        }
        let mut order: Vec<u32> = (1..branches.len() as u32).filter(|&index| kept[index as usize]).collect();
        order.sort_unstable_by_key(|&index| {
            let branch = &branches[index as usize];
            (branch.parent, Reverse(costs[index as usize]), branch.function)
        });
        let parent_at = |at: usize| order.get(at).map(|&index| branches[index as usize].parent);
        let mut first_child = vec![usize::MAX; branches.len()];
        for (at, &index) in order.iter().enumerate().rev() {
            first_child[branches[index as usize].parent as usize] = at;
        }

        let mut nodes = Vec::with_capacity(order.len());
        // For each open parent, where in `order` its next child stands.
        let mut path = vec![(TOP, 0)];
        while let Some((parent, at)) = path.pop() {
            if parent_at(at) != Some(parent) {
                continue;
            }
            let (index, branch) = (order[at], branches[order[at] as usize]);
            nodes.push(Node {
                function: branch.function,
                depth: path.len() as u32,
                count: branch.count,
                total_ns: trace.ns(branch.total),
                self_ns: trace.ns(branch.own),
                uncounted: uncounted.get(&index).copied().unwrap_or_default(),
            });
            path.extend([(parent, at + 1), (index, first_child[index as usize])]);
        }
        nodes
    }
}

impl Branch {
    #[inline(always)]
    fn add(&mut self, count: u64, total: u64, own: u64) {
        self.count += count;
        self.total = self.total.saturating_add(total);
        self.own = self.own.saturating_add(own);
    }
}

impl Visitor for Grower {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        let branch = match self.path.last() {
            None if self.is_root.as_ref().is_some_and(|is_root| !is_root[entry.function.index()]) => return,
            _ if self.path.len() > self.max_depth => TOO_DEEP,
            parent => self.child(parent.copied().unwrap_or(TOP), entry.function),
        };
        self.path.push(branch);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        let Some(index) = self.path.pop().filter(|&index| index != TOO_DEEP) else { return };
        if counted(call, self.window) {
            self.branches[index as usize].add(weight(call), call.ticks, call.self_ticks);
        } else if self.window.touches(call.start, call.end) {
            self.uncounted.entry(index).or_default().add(Partial::of(call, self.window));
        }
    }
}
