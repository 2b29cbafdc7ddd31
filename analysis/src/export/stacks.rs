//! The call tree that folded stacks, the flame graph and pprof's format are made of. Memory follows the number of
//! distinct stacks.

use std::borrow::Cow;
use std::io::{self, Write};

use super::output::Output;
use super::{Export, Notice};
use crate::model::call_tree::{Order, Tree};
use crate::model::flame::{Bar, FlameBuilder, FlameGraph, Weight};
use crate::model::window::WindowCutter;
use crate::trace::{Error, FunctionId};
use crate::util::text::printable;
use crate::walk::{Call, Entry, Event, Visitor};

/// Each line repeats its callers, so the output of a recursion grows with the square of its depth.
pub(super) const MAX_DEPTH: u32 = 2048;

/// All selected threads together. Functions of one name are one.
pub(super) struct Stacks {
    /// Sorted, and fit for one line of text. In the tree, a function's id is its index here.
    pub(super) names: Vec<String>,
    pub(super) tree: Tree,
    pub(super) notices: Vec<Notice>,
}

/// The same, laid out.
pub(super) struct WeightedStacks {
    names: Vec<String>,
    pub(super) weight: Weight,
    pub(super) graph: FlameGraph,
    pub(super) notices: Vec<Notice>,
}

impl Stacks {
    pub(super) fn collect(export: Export<'_>) -> Result<Self, Error> {
        let trace = export.trace;
        let mut printed: Vec<_> = trace.functions().iter().map(|it| printable(&it.name)).zip(0..).collect();
        printed.sort_unstable();
        let (mut names, mut ids) = (Vec::new(), vec![FunctionId(0); printed.len()]);
        for namesakes in printed.chunk_by(|a, b| a.0 == b.0) {
            namesakes.iter().for_each(|&(_, index)| ids[index] = FunctionId(names.len() as u32));
            names.push(namesakes[0].0.to_string());
        }
        let mut by_name = ByName { ids, flame: FlameBuilder::new(trace, MAX_DEPTH) };
        let WindowCutter { orphan_exits, dropped_calls, .. } = export.walk(&mut by_name)?;

        let (flame, orphans) = (by_name.flame, Notice::of_orphan_exits(orphan_exits));
        let gaps = (dropped_calls > 0).then_some(Notice::Gaps { calls: dropped_calls });
        let deep = (flame.too_deep > 0).then_some(Notice::DeepCallsMerged { calls: flame.too_deep });
        let tree = flame.tree.into_tree(trace, Order::ById);
        Ok(Self { names, tree, notices: [gaps, deep, orphans].into_iter().flatten().collect() })
    }
}

impl WeightedStacks {
    pub(super) fn collect(export: Export<'_>, weight: Weight) -> Result<Self, Error> {
        let Stacks { names, tree, mut notices } = Stacks::collect(export)?;
        if let (Weight::Allocations | Weight::AllocatedBytes, count @ 1..) =
            (weight, tree.outside.allocated.allocations)
        {
            notices.push(Notice::AllocationsOutsideCalls(count));
        }
        let graph = FlameGraph::weighted(export.trace, tree, weight, export.trace.grouped_by());
        Ok(Self { names, weight, graph, notices })
    }

    /// Its name, fit for one line of text.
    pub(super) fn name<'a>(&'a self, bar: &Bar<'a>) -> Cow<'a, str> {
        bar.sampled
            .map_or_else(|| self.names[bar.node.function.index()].as_str().into(), |it| printable(&it.name))
    }

    pub(super) fn write_folded(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut out = Output::new(out);
        // By depth, the length of the line up to the function there.
        let (mut line, mut lengths) = (String::new(), vec![0]);
        for bar @ Bar { node, sampled, .. } in self.graph.bars() {
            lengths.truncate(node.depth as usize + 1);
            line.truncate(lengths[node.depth as usize]);
            // The format has no escape for its separator, so a name gets the full-width semicolon instead.
            let name = self.name(&bar);
            line.push_str(&if name.contains(';') { name.replace(';', "；").into() } else { name });
            line.extend(sampled.map(|callee| format!(" [{} samples]", callee.samples)));
            if node.self_ns > 0 && !out.has_failed() {
                writeln!(out.bytes, "{line} {}", node.self_ns)?;
                out.write_if_full();
            }
            line.push(';');
            lengths.push(line.len());
        }
        out.finish().map(drop)
    }
}

/// Builds the graph with one id for each name.
struct ByName {
    ids: Vec<FunctionId>,
    flame: FlameBuilder,
}

impl Visitor for ByName {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.flame.enter(&Entry { function: self.ids[entry.function.index()], ..*entry });
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        self.flame.exit(call);
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        self.flame.event(time, event);
    }
}
