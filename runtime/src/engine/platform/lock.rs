//! A lock that the loom models can follow, and that can keep signal handlers out. A static one must be per process.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::signal;
use super::sync::{self, AtomicU32};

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
                sync::wait(&self.state, WANTED, Duration::from_secs(1));
            }
            Locked(self)
        })
    }

    /// Runs `work` under the lock, out of reach of a handler that might want it too, or never return.
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        signal::without_handlers(|| work(&mut self.lock()))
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
            sync::wake_one(&self.0.state);
        }
    }
}
