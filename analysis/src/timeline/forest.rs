//! One lane's runs, under an implicit forest of ever coarser summaries.

use super::run::{Extent, Run};
use crate::trace::Window;

/// Eight adds a seventh to the memory, and a query looks at no more than eight nodes a column and level.
const FAN_OUT: usize = 8;

/// Level 0 holds the leaves. Node `i` of each further level sums up nodes `FAN_OUT * i..` of the one before.
pub(super) struct Forest<R> {
    levels: Vec<Box<[R]>>,
}

impl<R: Run> Forest<R> {
    /// `leaves` are in the order of their ends.
    pub(super) fn new(leaves: Vec<R>) -> Self {
        let mut levels = vec![leaves.into_boxed_slice()];
        while let Some(top) = levels.last().filter(|top| top.len() > FAN_OUT) {
            levels.push(top.chunks(FAN_OUT).filter_map(sum).collect());
        }
        Self { levels }
    }

    pub(super) fn leaves(&self) -> &[R] {
        &self.levels[0]
    }

    /// One run for the whole lane.
    pub(super) fn total(&self) -> Option<R> {
        sum(&self.levels[self.levels.len() - 1])
    }

    /// The last leaf that ends before `time`.
    pub(super) fn before(&self, time: u64) -> Option<&R> {
        self.leaves()[..self.leaves().partition_point(|leaf| leaf.extent().end < time)].last()
    }

    /// Gives, in order, nodes that hold each item in the window once: the coarsest that will do, or leaves.
    pub(super) fn visit(&self, window: Window, will_do: impl Fn(&Extent) -> bool, mut emit: impl FnMut(&R)) {
        self.descend(self.levels.len() - 1, 0, window, &will_do, &mut emit);
    }

    /// As [`Self::visit`], with the coarsest nodes that lie wholly in the window, and the leaves at its ends.
    pub(super) fn visit_within(&self, window: Window, emit: impl FnMut(&R)) {
        self.visit(window, |extent| window.holds(extent.start, extent.end), emit);
    }

    fn descend(
        &self,
        level: usize,
        first: usize,
        window: Window,
        will_do: &impl Fn(&Extent) -> bool,
        emit: &mut impl FnMut(&R),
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

fn sum<R: Run>(runs: &[R]) -> Option<R> {
    let (&(mut total), rest) = runs.split_first()?;
    rest.iter().for_each(|run| total.absorb(run));
    Some(total)
}
