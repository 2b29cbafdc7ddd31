//! One lane's groups, under an implicit tree of ever coarser summaries.

use super::group::{Extent, Group};
use crate::trace::Window;

/// Eight adds a seventh to the memory, and a query looks at no more than eight nodes a column and level.
const FAN_OUT: usize = 8;

/// Level 0 holds the leaves. Node `i` of each further level sums up nodes `FAN_OUT * i..` of the one before.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct GroupTree<G> {
    levels: Vec<Box<[G]>>,
}

impl<G: Group> GroupTree<G> {
    /// `leaves` are in the order of their ends.
    pub(super) fn new(leaves: Vec<G>) -> Self {
        let mut levels = vec![leaves.into_boxed_slice()];
        while let Some(top) = levels.last().filter(|top| top.len() > FAN_OUT) {
            levels.push(top.chunks(FAN_OUT).filter_map(sum).collect());
        }
        Self { levels }
    }

    pub(super) fn leaves(&self) -> &[G] {
        &self.levels[0]
    }

    /// One group for the whole lane.
    pub(super) fn total(&self) -> Option<G> {
        sum(&self.levels[self.levels.len() - 1])
    }

    /// The last leaf that ends before `time`.
    pub(super) fn before(&self, time: u64) -> Option<&G> {
        self.leaves()[..self.leaves().partition_point(|leaf| leaf.extent().end < time)].last()
    }

    /// Gives, in order, nodes that hold each item in the window once: the coarsest that will do, or leaves.
    pub(super) fn visit(&self, window: Window, will_do: impl Fn(&Extent) -> bool, mut emit: impl FnMut(&G)) {
        self.descend(self.levels.len() - 1, 0, window, &will_do, &mut emit);
    }

    fn descend(
        &self,
        level: usize,
        first: usize,
        window: Window,
        will_do: &impl Fn(&Extent) -> bool,
        emit: &mut impl FnMut(&G),
    ) {
        for (index, node) in (first..).zip(self.levels[level][first..].iter().take(FAN_OUT)) {
            if !node.extent().touches(window) {
                continue;
            }
            if level == 0 || will_do(node.extent()) {
                emit(node);
            } else {
                self.descend(level - 1, index * FAN_OUT, window, will_do, emit);
            }
        }
    }
}

fn sum<G: Group>(groups: &[G]) -> Option<G> {
    let (&(mut total), rest) = groups.split_first()?;
    rest.iter().for_each(|group| total.absorb(group));
    Some(total)
}
