//! Lays what a binary says about inlining over a trace's tree.

use std::collections::BTreeSet;

use flightline_analysis::Trace;
use flightline_analysis::inlining::{Binary, Graph, Traced};
use flightline_analysis::report::tree::Node;

use crate::terminal::warn;

/// A trace's functions in a binary.
pub(super) struct Overlay<'a> {
    pub(super) graph: Graph<'a>,
    /// The graph's index for each function that has calls.
    indexes: Vec<Option<usize>>,
}

impl<'a> Overlay<'a> {
    /// Warns if the trace was written by another binary.
    pub(super) fn new(binary: &'a Binary, trace: &'a Trace) -> Self {
        let processes = trace.files().iter().filter_map(|file| file.process.as_ref());
        let build_ids: BTreeSet<&str> = processes.map(|process| &*process.build_id).collect();
        build_ids.into_iter().filter_map(|id| binary.check_build_id(id)).for_each(warn);
        let mut traced = Vec::new();
        let indexes = trace.functions().iter().map(|function| {
            function.called.then(|| {
                traced.push(Traced {
                    name: &function.name,
                    file: function.file.as_deref(),
                    line: function.line,
                });
                traced.len() - 1
            })
        });
        let indexes = indexes.collect();
        Self { graph: binary.traced(&traced), indexes }
    }

    /// For each node, the graph's indexes of its caller and itself. A span has no code of its own, so the caller
    /// is the nearest ancestor that has.
    pub(super) fn edges(&self, nodes: &[Node]) -> Vec<Option<(usize, usize)>> {
        let mut callers: Vec<Option<usize>> = Vec::new();
        let edge = |node: &Node| {
            callers.truncate(node.depth as usize);
            let (caller, callee) = (callers.last().copied().flatten(), self.indexes[node.function.index()]);
            // With no such ancestor, the graph is asked about the parent, and says why it cannot tell.
            let has_code = |function: &usize| self.graph.knows(*function);
            callers.push(callee.filter(has_code).or(caller.filter(has_code)).or(callee));
            caller.zip(callee)
        };
        nodes.iter().map(edge).collect()
    }
}
