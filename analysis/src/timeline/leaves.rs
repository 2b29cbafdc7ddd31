//! The leaves of the lanes' trees, on their way from a segment's items.

use rustc_hash::FxHashMap;

use super::group::{Group, join};
use super::group_tree::GroupTree;
use super::lane::LaneKey;

pub(super) type Leaves<G> = FxHashMap<LaneKey, Vec<G>>;

/// The columns at which lanes with these `counts` of items are likely to give somewhat fewer leaves than `quota`.
pub(super) fn likely_columns(mut counts: Vec<usize>, quota: usize) -> u64 {
    // A long item is a leaf of its own, and splits its column's group.
    let mut left = quota * 3 / 5;
    counts.sort_unstable();
    for (index, &count) in counts.iter().enumerate() {
        match left / (counts.len() - index) {
            share if share < count => return share.max(1) as u64,
            _ => left -= count,
        }
    }
    quota as u64
}

/// One segment's leaves, which may yet prove too many.
pub(super) struct NewLeaves<G> {
    leaves: Vec<G>,
    /// Each with the end of its leaves.
    lanes: Vec<(LaneKey, usize)>,
}

impl<G: Group> NewLeaves<G> {
    pub(super) fn new() -> Self {
        Self { leaves: Vec::new(), lanes: Vec::new() }
    }

    /// Makes them anew for columns of this `width`, and counts them.
    pub(super) fn join<'a>(&mut self, lanes: impl Iterator<Item = (LaneKey, &'a [G])>, width: u64) -> usize
    where
        G: 'a,
    {
        self.leaves.clear();
        self.lanes.clear();
        for (key, items) in lanes {
            join(items, width, |leaf| self.leaves.push(leaf));
            self.lanes.push((key, self.leaves.len()));
        }
        self.leaves.len()
    }

    pub(super) fn add_to(&self, all: &mut Leaves<G>) {
        let mut start = 0;
        for &(key, end) in &self.lanes {
            let (leaves, new) = (all.entry(key).or_default(), &self.leaves[start..end]);
            // Doubling could take twice the memory that the limit allows.
            if leaves.len() + new.len() > leaves.capacity() {
                leaves.reserve_exact(leaves.len() / 4 + new.len());
            }
            leaves.extend_from_slice(new);
            start = end;
        }
    }
}

/// One tree for each lane, from the leaves of all workers.
pub(super) fn trees<G: Group>(
    of_workers: impl Iterator<Item = Leaves<G>>,
) -> FxHashMap<LaneKey, GroupTree<G>> {
    let mut all = Leaves::<G>::default();
    for (key, mut leaves) in of_workers.flatten() {
        let ours = all.entry(key).or_default();
        if ours.is_empty() { *ours = leaves } else { ours.append(&mut leaves) }
    }
    let tree = |(key, mut leaves): (LaneKey, Vec<G>)| {
        // Several threads can write to one series, and a file can state a time that is out of order.
        leaves.sort_unstable_by_key(|leaf| (leaf.extent().end, leaf.segment(), leaf.extent().first));
        (key, GroupTree::new(leaves))
    };
    all.into_iter().map(tree).collect()
}
