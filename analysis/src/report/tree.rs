//! The call tree: calls summed by their path from a root.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::scratch::ByDepth;
use super::summing::{Summing, sum_up};
use super::{Uncounted, counted, membership, weight};
use crate::walk::{Call, Entry};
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
    pub uncounted: Uncounted,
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
    let growers = sum_up(trace, selection, false, progress, || Grower::new(trace, selection.window, scope))?;
    Ok(growers.into_iter().reduce(Grower::merged).map_or_else(Vec::new, |grower| grower.into_nodes(trace)))
}

/// The parent of all roots, which also stands for the calls outside them.
const TOP: u32 = 0;
/// Stands for a call below the greatest depth.
const TOO_DEEP: u32 = u32::MAX;

/// A node while it grows, in ticks. A parent's index is below its children's.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))] // One cache line, so that a call's callees and its exit share one miss.
struct Branch {
    parent: u32,
    function: FunctionId,
    count: u64,
    total: u64,
    own: u64,
    near: Near,
}

/// A branch's first children, so that most entries need no hash table.
#[derive(Clone, Copy, Debug)]
struct Near {
    functions: [FunctionId; NEAR],
    indexes: [u32; NEAR],
}

const NEAR: usize = 4;
const NO_FUNCTION: FunctionId = FunctionId(u32::MAX);

/// Grows the tree of the calls that it is shown.
#[derive(Debug)]
pub(crate) struct Grower {
    window: Window,
    is_root: Option<Vec<bool>>,
    levels: u32,
    branches: Vec<Branch>,
    /// Those that their parents have no room for.
    children: FxHashMap<(u32, FunctionId), u32>,
    uncounted: FxHashMap<u32, Uncounted>,
    /// The branch of each open call.
    path: ByDepth<u32>,
    /// The depth at which calls are too deep, while a root is open.
    too_deep: u32,
}

impl Grower {
    pub(crate) fn new(trace: &Trace, window: Window, scope: Scope<'_>) -> Self {
        Self {
            window,
            is_root: scope.from.map(|functions| membership(trace, functions)),
            levels: scope.depth.map_or(u32::MAX, |depth| depth.saturating_add(1)),
            branches: vec![Branch::new(TOP, NO_FUNCTION)],
            children: FxHashMap::default(),
            uncounted: FxHashMap::default(),
            path: ByDepth::default(),
            too_deep: 0,
        }
    }

    #[inline(always)]
    fn child(&mut self, parent: u32, function: FunctionId) -> u32 {
        let near = &self.branches[parent as usize].near;
        // Which child it is cannot be predicted, so all are compared, without a branch.
        let near = near.functions.iter().zip(near.indexes);
        match near.fold(TOP, |found, (&known, index)| found | (index * u32::from(known == function))) {
            TOP => self.other_child(parent, function),
            child => child,
        }
    }

    #[inline(never)]
    fn other_child(&mut self, parent: u32, function: FunctionId) -> u32 {
        let new = self.branches.len() as u32;
        let near = &mut self.branches[parent as usize].near;
        if let Some(free) = near.functions.iter().position(|&known| known == NO_FUNCTION) {
            (near.functions[free], near.indexes[free]) = (function, new);
        } else if let Some(&known) = self.children.get(&(parent, function)) {
            return known;
        } else {
            self.children.insert((parent, function), new);
        }
        self.branches.push(Branch::new(parent, function));
        new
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
        for (theirs, uncounted) in other.uncounted {
            self.uncounted.entry(ours[theirs as usize]).or_default().add(uncounted);
        }
        self
    }

    pub(crate) fn into_nodes(self, trace: &Trace) -> Vec<Node> {
        let Self { branches, uncounted, children, .. } = self;
        drop(children);
        // A call that is not whole has no total, but it should still stand where its callees' time puts it.
        let mut costs = vec![0u64; branches.len()];
        let mut kept = vec![false; branches.len()];
        for (index, branch) in branches.iter().enumerate().skip(1).rev() {
            costs[index] = costs[index].max(branch.total);
            kept[index] |= branch.count > 0 || branch.total > 0 || uncounted.contains_key(&(index as u32));
            costs[branch.parent as usize] = costs[branch.parent as usize].saturating_add(costs[index]);
            kept[branch.parent as usize] |= kept[index];
        }
        let mut order: Vec<_> = (0u32..)
            .zip(&branches)
            .filter(|&(index, _)| index != TOP && kept[index as usize])
            .map(|(index, branch)| (branch.parent, Reverse(costs[index as usize]), branch.function, index))
            .collect();
        drop((costs, kept));
        order.sort_unstable();
        let mut first_child = vec![u32::MAX; branches.len()];
        for (at, &(parent, ..)) in order.iter().enumerate().rev() {
            first_child[parent as usize] = at as u32;
        }

        let mut nodes = Vec::with_capacity(order.len());
        // For each open parent, where in `order` its next child stands.
        let mut path = vec![(TOP, 0)];
        while let Some((parent, at)) = path.pop() {
            let Some(&(.., index)) = order.get(at as usize).filter(|child| child.0 == parent) else {
                continue;
            };
            let branch = &branches[index as usize];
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
    fn new(parent: u32, function: FunctionId) -> Self {
        let near = Near { functions: [NO_FUNCTION; NEAR], indexes: [TOP; NEAR] };
        Self { parent, function, count: 0, total: 0, own: 0, near }
    }

    #[inline(always)]
    fn add(&mut self, count: u64, total: u64, own: u64) {
        self.count += count;
        self.total = self.total.saturating_add(total);
        self.own = self.own.saturating_add(own);
    }
}

impl Summing for Grower {
    #[inline(always)]
    fn enter<const PLAIN: bool>(&mut self, entry: &Entry) {
        // Above depth 0 there is nothing, which reads as the top.
        let branch = match self.path.get(entry.depth.wrapping_sub(1)) {
            TOP if self.is_root.as_ref().is_some_and(|is_root| !is_root[entry.function.index()]) => TOP,
            TOP => {
                self.too_deep = entry.depth.saturating_add(self.levels);
                self.child(TOP, entry.function)
            }
            _ if entry.depth >= self.too_deep => TOO_DEEP,
            parent => self.child(parent, entry.function),
        };
        self.path.set(entry.depth, branch);
    }

    #[inline(always)]
    fn exit<const PLAIN: bool>(&mut self, call: &Call) {
        let index = self.path.get(call.depth);
        if index == TOP || index == TOO_DEEP {
            return;
        }
        let window = if PLAIN { Window::ALL } else { self.window };
        if counted(call, window) {
            self.branches[index as usize].add(weight(call), call.ticks, call.self_ticks);
        } else if window.touches(call.start, call.end) {
            self.uncounted.entry(index).or_default().add(Uncounted::of(call, window));
        }
    }
}
