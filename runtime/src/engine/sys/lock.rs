//! A lock that, unlike std's, a forked child can take from a thread that it did not inherit.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::{signal, thread};

const FREE: u32 = 0;
const HELD: u32 = 1;
/// Held, and another thread may be asleep waiting for it.
const WANTED: u32 = 2;

pub(crate) struct Lock<T> {
    /// Each change from `FREE` acquires, and each change to it releases.
    state: AtomicU32,
    value: UnsafeCell<T>,
}

// SAFETY: the state gives the value to one thread at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self { state: AtomicU32::new(FREE), value: UnsafeCell::new(value) }
    }

    pub(crate) fn try_lock(&self) -> Option<Locked<'_, T>> {
        self.state.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok().then(|| Locked(self))
    }

    pub(crate) fn lock(&self) -> Locked<'_, T> {
        self.try_lock().unwrap_or_else(|| {
            while self.state.swap(WANTED, Acquire) != FREE {
                thread::wait(&self.state, WANTED, Duration::from_secs(1));
            }
            Locked(self)
        })
    }

    /// Runs `work` under the lock, out of reach of a handler that might want it too, or never return.
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        signal::undisturbed(|| work(&mut self.lock()))
    }

    /// Unlocks it and puts `value` in it, without dropping the old one, which may be half-written.
    ///
    /// # Safety
    ///
    /// No thread of this process holds the lock: it was just forked.
    pub(crate) unsafe fn reset(&self, value: T) {
        // SAFETY: nobody else has access.
        unsafe { self.value.get().write(value) };
        self.state.store(FREE, Release);
    }
}

pub(crate) struct Locked<'a, T>(&'a Lock<T>);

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
        if self.0.state.swap(FREE, Release) == WANTED {
            thread::wake_one(&self.0.state);
        }
    }
}
