//! Two ways to share data that, unlike std's locks, are usable in a signal handler and after `fork`.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::time::Duration;

use super::sys;

/// A value that is read without ever waiting, and is seldom replaced.
pub(super) struct Published<T> {
    value: AtomicPtr<T>,
    readers: AtomicUsize,
}

impl<T: Send + Sync> Published<T> {
    pub(super) const fn new() -> Self {
        Self { value: AtomicPtr::new(ptr::null_mut()), readers: AtomicUsize::new(0) }
    }

    pub(super) fn read(&self) -> Option<Reading<'_, T>> {
        // SeqCst, here and in `replace`: either that sees this reader, or this sees the new value.
        self.readers.fetch_add(1, SeqCst);
        let count = Counted(&self.readers);
        NonNull::new(self.value.load(SeqCst)).map(|value| Reading { value, _count: count })
    }

    /// Replaces the value. If anyone is reading at that moment, the old one is leaked rather than waited for.
    pub(super) fn replace(&self, value: Option<T>) {
        let old =
            self.value.swap(value.map_or(ptr::null_mut(), |value| Box::into_raw(Box::new(value))), SeqCst);
        if !old.is_null() && self.readers.load(SeqCst) == 0 {
            // SAFETY: it came from a box, the swap gave it to us alone, and every reader that had it is done.
            drop(unsafe { Box::from_raw(old) });
        }
    }
}

struct Counted<'a>(&'a AtomicUsize);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        // Release: our reads come before the drop by whoever then sees no readers.
        self.0.fetch_sub(1, Release);
    }
}

/// Keeps a [`Published`] value alive.
pub(super) struct Reading<'a, T> {
    value: NonNull<T>,
    _count: Counted<'a>,
}

// SAFETY: it is a shared reference, and a count that any thread may lower.
unsafe impl<T: Sync> Send for Reading<'_, T> {}

impl<T> Deref for Reading<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: no value is freed while the count includes us.
        unsafe { self.value.as_ref() }
    }
}

/// A lock that a forked child can take from a thread that it did not inherit.
pub(super) struct Lock<T> {
    locked: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the flag gives the value to one thread at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub(super) const fn new(value: T) -> Self {
        Self { locked: AtomicBool::new(false), value: UnsafeCell::new(value) }
    }

    pub(super) fn try_lock(&self) -> Option<Locked<'_, T>> {
        // Acquire: pairs with the release in the drop of the last holder.
        self.locked.compare_exchange(false, true, Acquire, Relaxed).is_ok().then(|| Locked(self))
    }

    pub(super) fn lock(&self) -> Locked<'_, T> {
        loop {
            if let Some(locked) = self.try_lock() {
                return locked;
            }
            sys::thread::sleep(Duration::from_micros(50));
        }
    }

    /// Unlocks it and puts `value` in it, without dropping the old one, which may be half-written.
    ///
    /// # Safety
    ///
    /// No thread of this process holds the lock: it was just forked.
    pub(super) unsafe fn reset(&self, value: T) {
        // SAFETY: nobody else has access.
        unsafe { self.value.get().write(value) };
        self.locked.store(false, Release);
    }
}

pub(super) struct Locked<'a, T>(&'a Lock<T>);

impl<T> Deref for Locked<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: we hold the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Locked<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: we hold the lock.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Locked<'_, T> {
    fn drop(&mut self) {
        self.0.locked.store(false, Release);
    }
}
