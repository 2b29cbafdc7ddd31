//! The call tree of a selection.

use crate::model::call_tree::{CallTreeBuilder, Order};
pub use crate::model::call_tree::{Node, Scope};
use crate::trace::{Error, Selection, Trace, Window};
use crate::util::Progress;
use crate::walk;

/// The tree of all selected threads, flat: each node is followed by its children, the most costly first.
pub fn tree(
    trace: &Trace,
    selection: &Selection,
    scope: Scope<'_>,
    progress: Progress<'_>,
) -> Result<Vec<Node>, Error> {
    let build = if selection.window == Window::ALL { build::<false> } else { build::<true> };
    build(trace, selection, scope, progress)
}

fn build<const HAS_WINDOW: bool>(
    trace: &Trace,
    selection: &Selection,
    scope: Scope<'_>,
    progress: Progress<'_>,
) -> Result<Vec<Node>, Error> {
    let new = || CallTreeBuilder::<HAS_WINDOW>::new(trace, selection.window, scope);
    let tree = walk::parallel(trace, selection, progress, new)?.into_iter().reduce(CallTreeBuilder::merged);
    Ok(tree.map_or_else(Vec::new, |tree| tree.into_nodes(trace, Order::CostliestFirst)))
}
