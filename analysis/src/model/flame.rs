//! Flame graphs: the call tree with every bar as wide as its self time and its children together.
//!
//! Unlike a report, a flame graph has the time that was seen of a clipped or open call. Time in a gap, and the self
//! time of an abandoned call, is in no bar.

use super::call_tree::Node;
use crate::model::call_tree::{CallTreeBuilder, Scope};
use crate::trace::{Trace, Window};
use crate::walk::{Call, CallEnd, Entry, Visitor};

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
}

/// A call tree, laid out.
pub(crate) struct FlameGraph {
    nodes: Vec<Node>,
    pub(crate) widths: Vec<u64>,
    /// The width of all roots.
    pub(crate) total: u64,
}

/// A node in its place.
#[derive(Clone, Copy)]
pub(crate) struct Bar<'a> {
    pub(crate) node: &'a Node,
    /// The time to its left.
    pub(crate) offset: u64,
    pub(crate) width: u64,
}

impl FlameGraph {
    pub(crate) fn new(nodes: Vec<Node>) -> Self {
        let mut widths = vec![0; nodes.len()];
        // By depth, the width of the nodes whose parent is still to come.
        let mut children = vec![0u64; nodes.iter().map(|node| node.depth as usize + 2).max().unwrap_or(1)];
        for (node, width) in nodes.iter().zip(&mut widths).rev() {
            let depth = node.depth as usize;
            *width = node.self_ns.saturating_add(std::mem::take(&mut children[depth + 1]));
            children[depth] = children[depth].saturating_add(*width);
        }
        Self { nodes, widths, total: children[0] }
    }

    /// Each bar is followed by its children, from left to right.
    pub(crate) fn bars(&self) -> impl Iterator<Item = Bar<'_>> {
        // By depth, the offset of the next bar.
        let mut offsets = vec![0u64];
        self.nodes.iter().zip(&self.widths).map(move |(node, &width)| {
            let offset = offsets[node.depth as usize];
            offsets.truncate(node.depth as usize);
            offsets.extend([offset.saturating_add(width), offset]);
            Bar { node, offset, width }
        })
    }
}
