//! Containers for the hot loops of visitors. Pushing to and popping from a `Vec` would make each call wait for
//! the length that the previous one stored.

/// A value for each open call, found by the depth that the walk supplies.
#[derive(Debug, Default)]
pub(crate) struct ByDepth<T>(Vec<T>);

impl<T: Copy + Default> ByDepth<T> {
    #[inline(always)]
    pub(crate) fn set(&mut self, depth: u32, value: T) {
        match self.0.get_mut(depth as usize) {
            Some(slot) => *slot = value,
            None => self.grow(depth, value),
        }
    }

    #[cold]
    fn grow(&mut self, depth: u32, value: T) {
        self.0.resize(depth as usize, T::default());
        self.0.push(value);
    }

    #[inline(always)]
    pub(crate) fn get(&self, depth: u32) -> T {
        self.0.get(depth as usize).copied().unwrap_or_default()
    }
}

/// Updates on their way to a table that outgrows the cache. Made together, their misses overlap.
#[derive(Debug)]
pub(crate) struct Batch<T> {
    items: Box<[T]>,
    count: usize,
}

impl<T: Copy> Batch<T> {
    pub(crate) fn new(filler: T) -> Self {
        Self { items: vec![filler; 16384].into(), count: 0 }
    }

    /// Adds an item, and returns whether the batch must now be taken.
    #[inline(always)]
    pub(crate) fn fill(&mut self, item: T) -> bool {
        self.items[self.count] = item;
        self.count += 1;
        self.count == self.items.len()
    }

    pub(crate) fn take(&mut self) -> &[T] {
        &self.items[..std::mem::take(&mut self.count)]
    }
}
