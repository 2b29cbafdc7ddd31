//! The call tree of a selection.

use std::cmp::Reverse;

use crate::model::call_tree::{CallTreeBuilder, Order};
pub use crate::model::call_tree::{Node, Scope, Tree};
use crate::model::flame::FlameGraph;
use crate::trace::{Error, Selection, Trace, Window};
use crate::util::Progress;
use crate::walk;

/// The tree of all selected threads, with the most costly of a node's children first.
pub fn tree(
    trace: &Trace,
    selection: &Selection,
    scope: Scope<'_>,
    progress: Progress<'_>,
) -> Result<Tree, Error> {
    let build = if selection.window == Window::ALL { build::<false> } else { build::<true> };
    build(trace, selection, scope, progress)
}

/// The indexes of up to `most` of a tree's `nodes`, in order: those with the most time in and below them.
///
/// They make a tree too, since no node has more than its parent.
pub fn costliest(nodes: &[Node], most: usize) -> Vec<usize> {
    let mut indexes: Vec<usize> = (0..nodes.len()).collect();
    if most < nodes.len() {
        let costs = FlameGraph::new(nodes.to_vec()).widths;
        indexes.select_nth_unstable_by_key(most, |&index| (Reverse(costs[index]), index));
        indexes.truncate(most);
        indexes.sort_unstable();
    }
    indexes
}

fn build<const HAS_WINDOW: bool>(
    trace: &Trace,
    selection: &Selection,
    scope: Scope<'_>,
    progress: Progress<'_>,
) -> Result<Tree, Error> {
    let new = || CallTreeBuilder::<HAS_WINDOW>::new(trace, selection.window, scope);
    let tree = walk::parallel(trace, selection, progress, new)?.into_iter().reduce(CallTreeBuilder::merged);
    Ok(tree.map(|tree| tree.into_tree(trace, Order::CostliestFirst)).unwrap_or_default())
}
