//! How a thread's state reaches the writer, and who frees it.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use flightline_ring::Ring;

use super::state::ThreadState;
use crate::engine::sys;

/// The states that no writer has taken yet, linked through `next_arrival`.
pub(super) static ARRIVALS: AtomicPtr<ThreadState> = AtomicPtr::new(ptr::null_mut());
/// About how many they are. Relaxed: it guards no data.
pub(super) static ARRIVALS_WAITING: AtomicUsize = AtomicUsize::new(0);

/// The duty to free a state. Dropping it does so if the thread is done with it, and else hands the duty on.
pub(in crate::engine) struct Custody(pub(super) NonNull<ThreadState>);

// SAFETY: all that it gives access to is atomic or never changes, and the recorder is dropped only once its thread
// is done with it.
unsafe impl Send for Custody {}

impl Custody {
    /// Leaves it for the next look at the arrivals.
    pub(in crate::engine) fn postpone(self) {
        Self::push(std::mem::ManuallyDrop::new(self).0);
    }

    fn push(state: NonNull<ThreadState>) {
        // SAFETY: the caller had the duty to free it, so it is alive until the swap succeeds.
        let next = &unsafe { state.as_ref() }.next_arrival;
        // SeqCst: a writer that ends the recording and then takes the list either gets this state, or its thread
        // sees the end in `set_limit`. As a release, it publishes the state.
        let _ = ARRIVALS.fetch_update(SeqCst, Relaxed, |first| {
            next.store(first, Relaxed);
            Some(state.as_ptr())
        });
    }

    /// Takes the states that have arrived, newest first.
    pub(in crate::engine) fn take_arrivals() -> impl Iterator<Item = Self> {
        ARRIVALS_WAITING.store(0, Relaxed);
        let mut next = NonNull::new(ARRIVALS.swap(ptr::null_mut(), SeqCst));
        std::iter::from_fn(move || {
            let custody = Self(next?);
            next = NonNull::new(custody.next_arrival.load(Relaxed));
            Some(custody)
        })
    }

    /// The ring. It must not be used after this is dropped.
    pub(in crate::engine) fn ring(&self) -> Ring<'_> {
        self.ring
    }

    /// Whether the thread will never touch the ring again.
    pub(in crate::engine) fn is_done(&self) -> bool {
        // Acquire: pairs with `Local::leave`. For a thread that is gone, the kernel's own locks do the same.
        self.left.load(Acquire) || sys::thread::is_gone(self.os_tid)
    }

    /// If the thread is done, frees all that only it needed, and says how many bytes its ring still takes.
    pub(in crate::engine) fn shrink(&mut self) -> Option<usize> {
        // SAFETY: once the thread is done, only this has the state.
        self.is_done().then(|| unsafe { self.0.as_mut() }.shrink())
    }
}

impl std::ops::Deref for Custody {
    type Target = ThreadState;

    fn deref(&self) -> &ThreadState {
        // SAFETY: only our own drop frees it.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Custody {
    fn drop(&mut self) {
        if self.is_done() {
            // SAFETY: neither its thread nor a writer has it any more.
            unsafe { ThreadState::free(self.0) };
        } else {
            self.close();
            self.memory.discard();
            self.counters.close();
            self.counters.switches.with(Option::take);
            Self::push(self.0);
        }
    }
}
