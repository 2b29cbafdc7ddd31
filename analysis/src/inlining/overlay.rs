//! Lays what a binary says about inlining over a trace's call tree.

use rustc_hash::FxHashMap;

use super::graph::Graph;
use super::{Binary, Edge};
use crate::model::call_tree::Node;
use crate::trace::Trace;

/// A trace's call tree in a binary.
pub struct Overlay<'a> {
    pub(super) graph: Graph<'a>,
    /// For each node, the indexes of its caller and of its own function.
    pub(super) calls: Vec<Option<(usize, usize)>>,
}

impl<'a> Overlay<'a> {
    /// Finds the functions of `nodes`, a tree of `trace`, in `binary`.
    pub fn new(binary: &'a Binary, trace: &'a Trace, nodes: &[Node]) -> Self {
        let graph = Graph::new(&binary.program, trace.functions());
        let mut callers: Vec<usize> = Vec::new();
        let call = |node: &Node| {
            callers.truncate(node.depth as usize);
            let (caller, callee) = (callers.last().copied(), node.function.index());
            // A span has no code of its own, so the caller is the nearest ancestor that has. With no such ancestor,
            // the graph is asked about the parent, and says why it cannot tell.
            callers
                .push(caller.filter(|&caller| graph.knows(caller) && !graph.knows(callee)).unwrap_or(callee));
            caller.map(|caller| (caller, callee))
        };
        Self { calls: nodes.iter().map(call).collect(), graph }
    }

    /// The distinct answers, and for each node but the roots the index of its own.
    pub fn edges(&self) -> (Vec<Edge>, Vec<Option<usize>>) {
        let (mut edges, mut known) = (Vec::new(), FxHashMap::default());
        let mut index_of = |(caller, callee)| {
            *known.entry((caller, callee)).or_insert_with(|| {
                edges.push(self.graph.edge(caller, callee));
                edges.len() - 1
            })
        };
        let indexes = self.calls.iter().map(|call| call.map(&mut index_of)).collect();
        (edges, indexes)
    }
}
