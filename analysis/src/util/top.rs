//! The greatest few of a stream.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Top<T: Ord> {
    limit: usize,
    kept: BinaryHeap<Reverse<T>>,
}

impl<T: Ord> Top<T> {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, kept: BinaryHeap::new() }
    }

    /// Keeps `item` if it is among the greatest so far. Returns the item that no longer fits.
    #[inline]
    pub(crate) fn offer(&mut self, mut item: T) -> Option<T> {
        if self.kept.len() < self.limit {
            self.kept.push(Reverse(item));
            return None;
        }
        if let Some(mut least) = self.kept.peek_mut().filter(|least| item > least.0) {
            std::mem::swap(&mut least.0, &mut item);
        }
        Some(item)
    }

    /// The items, greatest first.
    pub(crate) fn into_sorted(self) -> impl Iterator<Item = T> {
        self.kept.into_sorted_vec().into_iter().map(|Reverse(item)| item)
    }
}
