//! The call tree: calls summed by their path from a root.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::counting::{Uncounted, count_of, function_mask, is_counted};
use crate::model::samples::SampledStacks;
use crate::trace::{FunctionId, GroupBy, Trace, Window};
use crate::util::hot_loop::ByDepth;
use crate::walk::{Allocated, Call, Data, Entry, Event, Visitor};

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

/// What happened in the self time of some calls, whole or not.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inside {
    /// Their samples.
    pub sampled: SampledStacks,
    /// Their allocations.
    pub allocated: Allocated,
}

/// A call tree, flat.
#[derive(Debug, Default)]
pub struct Tree {
    /// Each node is followed by its children.
    pub nodes: Vec<Node>,
    /// By index, of the nodes that have any samples or allocations.
    pub inside: FxHashMap<usize, Inside>,
    /// The same for the time outside all roots.
    pub outside: Inside,
    /// The nodes that have calls which are only linked to their parent, and did not run inside it.
    pub linked: FxHashSet<usize>,
}

/// Which part of the tree to build.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scope<'a> {
    /// The roots are the outermost calls of these functions, instead of the outermost calls of each thread.
    pub from: Option<&'a [FunctionId]>,
    /// The greatest [`Node::depth`].
    pub depth: Option<u32>,
}

/// The order of a node's children.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    CostliestFirst,
    ById,
}

/// The parent of all roots, which also stands for the calls outside them.
const TOP: u32 = 0;
/// Stands for a call below the greatest depth.
const TOO_DEEP: u32 = u32::MAX;

/// A node while it is built, in ticks. A parent's index is below its children's.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))] // One cache line, so that a call's callees and its exit share one miss.
struct PathTotals {
    parent: u32,
    function: FunctionId,
    count: u64,
    total: u64,
    self_ticks: u64,
    inline: InlineChildren,
}

/// A node's first children, so that most entries need no hash table.
#[derive(Clone, Copy, Debug)]
struct InlineChildren {
    functions: [FunctionId; INLINE],
    indexes: [u32; INLINE],
}

const INLINE: usize = 4;
const NO_FUNCTION: FunctionId = FunctionId(u32::MAX);

/// Builds the tree of the calls that it is shown. Without `HAS_WINDOW` it converts no ticks.
#[derive(Debug)]
pub(crate) struct CallTreeBuilder<const HAS_WINDOW: bool = false> {
    window: Window,
    is_root: Option<Vec<bool>>,
    levels: u32,
    paths: Vec<PathTotals>,
    /// By parent and function, the children that are not inline.
    children: FxHashMap<(u32, FunctionId), u32>,
    uncounted: FxHashMap<u32, Uncounted>,
    /// For a flame graph, the self time of calls that are not whole. A window does not cut at whole ticks.
    uncounted_ns: FxHashMap<u32, u64>,
    inside: FxHashMap<u32, Inside>,
    linked: FxHashSet<u32>,
    /// The node of each open call.
    open: ByDepth<u32>,
    /// The depth at which calls are too deep, while a root is open.
    too_deep: u32,
    /// A call is in its caller's node if both are of one crate, so that the tree shows where calls cross crates.
    joins_nested: bool,
    /// With `joins_nested`, the total of each open call's node at its entry. A whole call sets the total to that plus
    /// its own duration, which replaces what the calls inside it have added.
    totals_before: ByDepth<u64>,
}

impl<const HAS_WINDOW: bool> CallTreeBuilder<HAS_WINDOW> {
    pub(crate) fn new(trace: &Trace, window: Window, scope: Scope<'_>) -> Self {
        Self {
            window,
            is_root: scope.from.map(|functions| function_mask(trace, functions)),
            levels: scope.depth.map_or(u32::MAX, |depth| depth.saturating_add(1)),
            paths: vec![PathTotals::new(TOP, NO_FUNCTION)],
            children: FxHashMap::default(),
            uncounted: FxHashMap::default(),
            uncounted_ns: FxHashMap::default(),
            inside: FxHashMap::default(),
            linked: FxHashSet::default(),
            open: ByDepth::default(),
            too_deep: 0,
            joins_nested: trace.grouped_by() == Some(GroupBy::Crate),
            totals_before: ByDepth::default(),
        }
    }

    /// For calls that are shown to it as those of groups, though the trace is not grouped.
    pub(crate) fn expect_groups(&mut self, by: GroupBy) {
        self.joins_nested = by == GroupBy::Crate;
    }

    /// Whether the open call at `depth` is in its caller's node.
    #[inline(always)]
    fn is_joined(&self, depth: u32) -> bool {
        self.joins_nested && self.open.get(depth.wrapping_sub(1)) == self.open.get(depth)
    }

    #[inline(always)]
    fn child(&mut self, parent: u32, function: FunctionId) -> u32 {
        let inline = &self.paths[parent as usize].inline;
        // Which child it is cannot be predicted, so all are compared, without a branch.
        let inline = inline.functions.iter().zip(inline.indexes);
        match inline.fold(TOP, |found, (&known, index)| found | (index * u32::from(known == function))) {
            TOP => self.other_child(parent, function),
            child => child,
        }
    }

    #[inline(never)]
    fn other_child(&mut self, parent: u32, function: FunctionId) -> u32 {
        let new = self.paths.len() as u32;
        let inline = &mut self.paths[parent as usize].inline;
        if let Some(free) = inline.functions.iter().position(|&known| known == NO_FUNCTION) {
            (inline.functions[free], inline.indexes[free]) = (function, new);
        } else if let Some(&known) = self.children.get(&(parent, function)) {
            return known;
        } else {
            self.children.insert((parent, function), new);
        }
        self.paths.push(PathTotals::new(parent, function));
        new
    }

    /// Notes that the open call at `depth` did not run inside its parent.
    pub(crate) fn note_linked(&mut self, depth: u32) {
        let (index, parent) = (self.open.get(depth), self.open.get(depth.wrapping_sub(1)));
        self.linked.extend((index != TOO_DEEP && parent != TOP).then_some(index));
    }

    /// The number of paths so far.
    pub(crate) fn path_count(&self) -> usize {
        self.paths.len() - 1
    }

    /// Adds the self time of `call`, whole or not, to the node of the open call at `depth`: itself or a caller.
    #[inline(always)]
    pub(crate) fn add_self_time(&mut self, depth: u32, call: &Call) {
        let (index, is_own) = (self.open.get(depth), u64::from(depth == call.depth));
        let whole = u64::from(call.is_whole());
        let ticks = if self.is_joined(depth) { 0 } else { is_own * call.ticks };
        self.paths[index as usize].add(is_own * whole, ticks, whole * call.self_ticks);
        if !call.is_whole() {
            let ns = self.uncounted_ns.entry(index).or_default();
            *ns = ns.saturating_add(call.self_time);
        }
    }

    pub(crate) fn merged(mut self, other: Self) -> Self {
        let mut ours = vec![TOP];
        for theirs in &other.paths[1..] {
            let index = self.child(ours[theirs.parent as usize], theirs.function);
            self.paths[index as usize].add(theirs.count, theirs.total, theirs.self_ticks);
            ours.push(index);
        }
        for (theirs, uncounted) in other.uncounted {
            self.uncounted.entry(ours[theirs as usize]).or_default().add(uncounted);
        }
        for (theirs, more) in other.uncounted_ns {
            let ns = self.uncounted_ns.entry(ours[theirs as usize]).or_default();
            *ns = ns.saturating_add(more);
        }
        self.linked.extend(other.linked.into_iter().map(|theirs| ours[theirs as usize]));
        for (theirs, more) in other.inside {
            let inside = self.inside.entry(ours[theirs as usize]).or_default();
            inside.sampled.merge(&more.sampled);
            inside.allocated.add(more.allocated);
        }
        self
    }

    /// That of the innermost of `depth` open calls, if it has a node.
    pub(crate) fn inside(&mut self, depth: u32) -> Option<&mut Inside> {
        let index = self.open.get(depth.wrapping_sub(1));
        (index != TOO_DEEP).then(|| self.inside.entry(index).or_default())
    }

    pub(crate) fn into_tree(self, trace: &Trace, siblings: Order) -> Tree {
        let Self { paths, uncounted, uncounted_ns, children, mut inside, linked, .. } = self;
        drop(children);
        // A call that is not whole has no total, but it should still stand where its callees' time puts it.
        let mut costs = vec![0u64; paths.len()];
        let mut kept = vec![false; paths.len()];
        for (index, path) in paths.iter().enumerate().skip(1).rev() {
            costs[index] = costs[index].max(path.total);
            let has_uncounted =
                uncounted.contains_key(&(index as u32)) || uncounted_ns.contains_key(&(index as u32));
            kept[index] |= path.count > 0 || path.total > 0 || path.self_ticks > 0 || has_uncounted;
            costs[path.parent as usize] = costs[path.parent as usize].saturating_add(costs[index]);
            kept[path.parent as usize] |= kept[index];
        }
        if siblings == Order::ById {
            costs.fill(0);
        }
        // The children of each node stand together in `order`, from its place in `starts` up to the next node's.
        let children = || (0u32..).zip(&paths).filter(|&(index, _)| index != TOP && kept[index as usize]);
        let mut starts = vec![0u32; paths.len() + 1];
        children().for_each(|(_, path)| starts[path.parent as usize] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let mut order = vec![(Reverse(0), NO_FUNCTION, TOP); starts[paths.len()] as usize];
        for (index, path) in children() {
            starts[path.parent as usize] -= 1;
            order[starts[path.parent as usize] as usize] =
                (Reverse(costs[index as usize]), path.function, index);
        }
        drop((costs, kept));
        let children_of = |index: u32| starts[index as usize] as usize..starts[index as usize + 1] as usize;
        (0..paths.len() as u32).for_each(|index| order[children_of(index)].sort_unstable());

        let (mut nodes, mut of_nodes) = (Vec::with_capacity(order.len()), FxHashMap::default());
        let mut linked_nodes = FxHashSet::default();
        // For each open parent, where in `order` its other children stand.
        let mut pending = vec![children_of(TOP)];
        while let Some(mut siblings) = pending.pop() {
            let Some((.., index)) = siblings.next().map(|at| order[at]) else { continue };
            let path = &paths[index as usize];
            of_nodes.extend(inside.remove(&index).map(|inside| (nodes.len(), inside)));
            linked_nodes.extend(linked.contains(&index).then_some(nodes.len()));
            nodes.push(Node {
                function: path.function,
                depth: pending.len() as u32,
                count: path.count,
                total_ns: trace.ns(path.total),
                self_ns: trace.ns(path.self_ticks).saturating_add(*uncounted_ns.get(&index).unwrap_or(&0)),
                uncounted: uncounted.get(&index).copied().unwrap_or_default(),
            });
            pending.extend([siblings, children_of(index)]);
        }
        Tree {
            nodes,
            inside: of_nodes,
            outside: inside.remove(&TOP).unwrap_or_default(),
            linked: linked_nodes,
        }
    }
}

impl PathTotals {
    fn new(parent: u32, function: FunctionId) -> Self {
        let inline = InlineChildren { functions: [NO_FUNCTION; INLINE], indexes: [TOP; INLINE] };
        Self { parent, function, count: 0, total: 0, self_ticks: 0, inline }
    }

    #[inline(always)]
    fn add(&mut self, count: u64, total: u64, self_ticks: u64) {
        self.count += count;
        self.total = self.total.saturating_add(total);
        self.self_ticks = self.self_ticks.saturating_add(self_ticks);
    }
}

impl<const HAS_WINDOW: bool> Visitor for CallTreeBuilder<HAS_WINDOW> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        // Above depth 0 there is nothing, which reads as the top.
        let path = match self.open.get(entry.depth.wrapping_sub(1)) {
            TOP if self.is_root.as_ref().is_some_and(|is_root| !is_root[entry.function.index()]) => TOP,
            TOP => {
                self.too_deep = entry.depth.saturating_add(self.levels);
                self.child(TOP, entry.function)
            }
            TOO_DEEP => TOO_DEEP,
            parent if self.joins_nested && self.paths[parent as usize].function == entry.function => {
                self.too_deep = self.too_deep.saturating_add(1);
                parent
            }
            _ if entry.depth >= self.too_deep => TOO_DEEP,
            parent => self.child(parent, entry.function),
        };
        self.open.set(entry.depth, path);
        if self.joins_nested && path != TOO_DEEP {
            self.totals_before.set(entry.depth, self.paths[path as usize].total);
        }
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        let index = self.open.get(call.depth);
        if index == TOP || index == TOO_DEEP {
            return;
        }
        let window = if HAS_WINDOW { self.window } else { Window::ALL };
        if self.is_joined(call.depth) {
            self.too_deep -= 1;
        }
        if is_counted(call, window) {
            if self.joins_nested {
                self.paths[index as usize].total = self.totals_before.get(call.depth);
            }
            self.paths[index as usize].add(count_of(call), call.ticks, call.self_ticks);
        } else if window.touches(call.start, call.end) {
            self.uncounted.entry(index).or_default().add(Uncounted::of(call, window));
        }
    }

    /// No event changes the shape of the tree, and the walk has taken gaps out of self time.
    fn event(&mut self, time: u64, event: &Event<'_>) {
        if HAS_WINDOW && !self.window.contains(time) {
            return;
        }
        if let Event::Data(Data::Sample(sample)) = event {
            self.inside(sample.depth).into_iter().for_each(|inside| inside.sampled.add(sample));
        } else if let &Event::Data(Data::Allocations { depth, made }) = event {
            self.inside(depth).into_iter().for_each(|inside| inside.allocated.add(made));
        }
    }
}
