//! An array that takes address space only as it is used, and whose elements never move.

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::memory::{Pages, Zeroable};
use super::sync::AtomicPtr;
use super::{OsError, OsResult};

const MOST_SEGMENTS: usize = 16;

/// Each segment after the first is as long as all before it together. Any thread may add one, without a lock.
pub(crate) struct Segments<T: Zeroable> {
    /// Null, or from [`Pages::into_raw`].
    starts: [AtomicPtr<T>; MOST_SEGMENTS],
    first_len: usize,
    len: usize,
    elements: PhantomData<T>,
}

impl<T: Zeroable> Segments<T> {
    /// An array of `len` zeroed elements, of which `first_len` are in the first segment.
    pub(crate) const fn new(first_len: usize, len: usize) -> Self {
        assert!(len <= first_len << (MOST_SEGMENTS - 1));
        let starts = [const { AtomicPtr::new(ptr::null_mut()) }; MOST_SEGMENTS];
        Self { starts, first_len, len, elements: PhantomData }
    }

    fn range_of(&self, segment: usize) -> Range<usize> {
        let end = self.first_len << segment;
        let start = if segment == 0 { 0 } else { end / 2 };
        start..end.min(self.len)
    }

    fn segment_of(&self, index: usize) -> Option<usize> {
        (index < self.len).then(|| (index / self.first_len).checked_ilog2().map_or(0, |log| log as usize + 1))
    }

    /// How many elements there are from `index` to the end of its segment.
    pub(crate) fn left_in_segment(&self, index: usize) -> usize {
        self.segment_of(index).map_or(0, |segment| self.range_of(segment).end - index)
    }

    /// The elements from `index` to the end of its segment, if that is mapped.
    pub(crate) fn from(&self, index: usize) -> Option<&[T]> {
        let segment = self.segment_of(index)?;
        // SeqCst, with the swap in `map`, so that a user's own SeqCst argument about an element covers its segment.
        let (start, range) = (NonNull::new(self.starts[segment].load(SeqCst))?, self.range_of(segment));
        // SAFETY: `map` put this many elements there, and they stay until the drop.
        Some(&unsafe { std::slice::from_raw_parts(start.as_ptr(), range.len()) }[index - range.start..])
    }

    /// As [`Segments::from`], but maps the segment if need be, and first shows it to `prepare`.
    pub(crate) fn map(&self, index: usize, prepare: impl FnOnce(&Pages<T>)) -> OsResult<&[T]> {
        if let (None, Some(segment)) = (self.from(index), self.segment_of(index)) {
            let len = self.range_of(segment).len();
            let new = Pages::zeroed(len).inspect(prepare)?.into_raw();
            if self.starts[segment].compare_exchange(ptr::null_mut(), new.as_ptr(), SeqCst, SeqCst).is_err() {
                // SAFETY: another thread was first, so nobody has seen ours.
                drop(unsafe { Pages::from_raw(new, len) });
            }
        }
        self.from(index).ok_or(OsError::NO_MEMORY)
    }

    /// The mapped segments, which must be dropped only by the drop of `self`.
    fn mapped(&self) -> impl Iterator<Item = std::mem::ManuallyDrop<Pages<T>>> {
        self.starts.iter().enumerate().filter_map(|(segment, start)| {
            // SAFETY: it came from `into_raw` with this length, and is not dropped by accident.
            let pages =
                unsafe { Pages::from_raw(NonNull::new(start.load(SeqCst))?, self.range_of(segment).len()) };
            Some(std::mem::ManuallyDrop::new(pages))
        })
    }
}

impl Segments<AtomicU64> {
    /// As [`Pages::discard`].
    pub(crate) fn discard(&self) {
        self.mapped().for_each(|pages| pages.discard());
    }
}

impl<T: Zeroable> Drop for Segments<T> {
    fn drop(&mut self) {
        self.mapped().map(std::mem::ManuallyDrop::into_inner).for_each(drop);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;

    #[test]
    fn each_element_has_a_place_of_its_own() {
        let array = Segments::<AtomicU64>::new(3, 100);
        assert!(array.from(0).is_none() && array.map(100, |_| ()).is_err());
        (0..100).for_each(|index| array.map(index, |_| ()).unwrap()[0].store(index as u64, Relaxed));
        assert!((0..100).all(|index| array.from(index).unwrap()[0].load(Relaxed) == index as u64));
        assert_eq!([0, 3, 7, 95, 96].map(|index| array.from(index).unwrap().len()), [3, 3, 5, 1, 4]);
    }
}
