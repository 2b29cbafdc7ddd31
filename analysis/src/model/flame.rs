//! Flame graphs: the call tree with every bar as wide as its self time and its children together.
//!
//! Unlike a report, a flame graph has the time that was seen of a clipped or open call. Time in a gap, and the self
//! time of an abandoned call, is in no bar. Sampled callees divide the self time of their traced caller, so no
//! traced bar is wider or narrower for them.

use rustc_hash::FxHashMap;

use super::call_tree::{CallTreeBuilder, Node, Scope, Tree};
use super::samples::{Reading, SampledCallee};
use crate::trace::{GroupBy, Trace, Window};
use crate::walk::{Call, CallEnd, Data, Entry, Event, Visitor};

/// What the width of a bar stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Weight {
    /// Time, with the sampled callees of traced calls.
    #[default]
    Time,
    /// Time, of traced calls only.
    TracedTime,
    /// The number of allocations.
    Allocations,
    /// Their bytes.
    AllocatedBytes,
}

/// Collects the calls that a [`super::window::WindowCutter`] has cut.
#[derive(Debug)]
pub(crate) struct FlameBuilder {
    pub(crate) tree: CallTreeBuilder,
    levels: u32,
    /// The calls below the last level. They count as self time of their caller on that level.
    pub(crate) too_deep: u64,
}

impl FlameBuilder {
    pub(crate) fn new(trace: &Trace, levels: u32) -> Self {
        Self { tree: CallTreeBuilder::new(trace, Window::ALL, Scope::default()), levels, too_deep: 0 }
    }

    #[inline(always)]
    pub(crate) fn enter(&mut self, entry: &Entry) {
        if entry.depth < self.levels { self.tree.enter(entry) } else { self.too_deep += 1 }
    }

    #[inline(always)]
    pub(crate) fn exit(&mut self, call: &Call) {
        if call.ending != CallEnd::Abandoned {
            self.tree.add_self_time(call.depth.min(self.levels - 1), call);
        }
    }

    pub(crate) fn event(&mut self, time: u64, event: &Event<'_>) {
        if let &Event::Data(Data::Allocations { depth, made }) = event {
            self.tree.event(time, &Event::Data(Data::Allocations { depth: depth.min(self.levels), made }));
        } else if matches!(event, Event::Data(Data::Sample(sample)) if sample.depth <= self.levels) {
            self.tree.event(time, event);
        }
    }
}

/// A call tree, laid out.
pub(crate) struct FlameGraph {
    /// Their self time is their weight.
    nodes: Vec<Node>,
    /// By index, the nodes that are estimates, and whose function means nothing.
    sampled: FxHashMap<usize, SampledCallee>,
    pub(crate) widths: Vec<u64>,
    /// The width of all roots.
    pub(crate) total: u64,
}

/// A node in its place.
#[derive(Clone, Copy)]
pub(crate) struct Bar<'a> {
    pub(crate) node: &'a Node,
    pub(crate) sampled: Option<&'a SampledCallee>,
    /// The weight to its left.
    pub(crate) offset: u64,
    pub(crate) width: u64,
}

impl FlameGraph {
    /// Sampled functions are grouped `by` what the traced ones are.
    pub(crate) fn weighted(trace: &Trace, tree: Tree, weight: Weight, by: Option<GroupBy>) -> Self {
        let (mut nodes, mut sampled) = (Vec::with_capacity(tree.nodes.len()), FxHashMap::default());
        for (index, mut node) in tree.nodes.into_iter().enumerate() {
            let (inside, mut callees) = (tree.inside.get(&index), Vec::new());
            let allocated = inside.map(|inside| inside.allocated).unwrap_or_default();
            match weight {
                Weight::Time => {
                    let reading = Reading { by, within_ns: Some(node.self_ns), ..Reading::default() };
                    callees =
                        inside.and_then(|it| it.sampled.read_as(trace, reading)).unwrap_or_default().callees;
                    node.self_ns -= callees.iter().map(|callee| callee.self_ns).sum::<u64>();
                }
                Weight::TracedTime => {}
                Weight::Allocations => node.self_ns = allocated.allocations,
                Weight::AllocatedBytes => node.self_ns = allocated.allocated_bytes,
            }
            nodes.push(node);
            for callee in callees {
                nodes.push(Node {
                    depth: node.depth + 1 + callee.depth,
                    count: 0,
                    self_ns: callee.self_ns,
                    ..node
                });
                sampled.insert(nodes.len() - 1, callee);
            }
        }
        Self { sampled, ..Self::new(nodes) }
    }

    pub(crate) fn new(nodes: Vec<Node>) -> Self {
        let mut widths = vec![0; nodes.len()];
        // By depth, the width of the nodes whose parent is still to come.
        let mut children = vec![0u64; nodes.iter().map(|node| node.depth as usize + 2).max().unwrap_or(1)];
        for (node, width) in nodes.iter().zip(&mut widths).rev() {
            let depth = node.depth as usize;
            *width = node.self_ns.saturating_add(std::mem::take(&mut children[depth + 1]));
            children[depth] = children[depth].saturating_add(*width);
        }
        Self { nodes, sampled: FxHashMap::default(), widths, total: children[0] }
    }

    /// Each bar is followed by its children, from left to right.
    pub(crate) fn bars(&self) -> impl Iterator<Item = Bar<'_>> {
        // By depth, the offset of the next bar.
        let mut offsets = vec![0u64];
        self.nodes.iter().zip(&self.widths).enumerate().map(move |(index, (node, &width))| {
            let offset = offsets[node.depth as usize];
            offsets.truncate(node.depth as usize);
            offsets.extend([offset.saturating_add(width), offset]);
            Bar { node, sampled: self.sampled.get(&index), offset, width }
        })
    }
}
