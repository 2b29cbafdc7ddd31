//! Sharing a value with readers that may be signal handlers.

use std::ops::Deref;
use std::ptr;
use std::sync::atomic::Ordering::{Release, SeqCst};

use super::sync::{AtomicPtr, AtomicUsize};

/// A value that is read without ever waiting, and is seldom replaced.
pub(crate) struct Published<T> {
    value: AtomicPtr<T>,
    readers: AtomicUsize,
}

impl<T: Send + Sync> Published<T> {
    pub(crate) const fn new() -> Self {
        Self { value: AtomicPtr::new(ptr::null_mut()), readers: AtomicUsize::new(0) }
    }

    pub(crate) fn read(&self) -> Option<ReadGuard<'_, T>> {
        // SeqCst, here and in `replace`: either that sees this reader, or this sees the new value.
        self.readers.fetch_add(1, SeqCst);
        let guard = ReadGuard { value: self.value.load(SeqCst), readers: &self.readers };
        (!guard.value.is_null()).then_some(guard)
    }

    /// Replaces the value. If anyone is reading at that moment, the old one is leaked rather than waited for.
    pub(crate) fn replace(&self, value: Option<T>) {
        let old =
            self.value.swap(value.map_or(ptr::null_mut(), |value| Box::into_raw(Box::new(value))), SeqCst);
        if !old.is_null() && self.readers.load(SeqCst) == 0 {
            // SAFETY: it came from a box, the swap gave it to us alone, and every reader that had it is done.
            drop(unsafe { Box::from_raw(old) });
        }
    }
}

/// Keeps a [`Published`] value alive.
pub(crate) struct ReadGuard<'a, T> {
    value: *const T,
    readers: &'a AtomicUsize,
}

impl<T> Drop for ReadGuard<'_, T> {
    fn drop(&mut self) {
        // Release: our reads come before the drop by whoever then sees no readers.
        self.readers.fetch_sub(1, Release);
    }
}

// SAFETY: it is a shared reference, and a count that any thread may lower.
unsafe impl<T: Sync> Send for ReadGuard<'_, T> {}

impl<T> Deref for ReadGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: `read` gives out no null pointer, and no value is freed while the count includes us.
        unsafe { &*self.value }
    }
}
