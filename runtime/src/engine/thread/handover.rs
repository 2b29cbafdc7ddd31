//! How a thread's state reaches the writer, and who frees it.

use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use super::state::ThreadState;
use crate::engine::platform::fork::per_process;
use crate::engine::platform::sync::{AtomicPtr, AtomicUsize};

per_process! {
    /// The states that no writer has taken yet, linked through `next_new`.
    static NEW_THREADS: AtomicPtr<ThreadState> = AtomicPtr::new(ptr::null_mut());
    /// About how many they are. Relaxed: it guards no data.
    pub(super) static NEW_THREAD_COUNT: AtomicUsize = AtomicUsize::new(0);
}

/// Owns a state that its thread may still be using. Dropping it frees the state if the thread is done with it, and
/// else leaves it for the next writer.
pub(crate) struct ThreadHandle(pub(super) NonNull<ThreadState>);

// SAFETY: all that it gives access to is atomic or never changes, and the recorder is dropped only once its thread
// is done with it.
unsafe impl Send for ThreadHandle {}

impl ThreadHandle {
    /// Leaves it for the next [`ThreadHandle::take_new`].
    pub(crate) fn hand_to_writer(self) {
        Self::push(std::mem::ManuallyDrop::new(self).0);
    }

    fn push(state: NonNull<ThreadState>) {
        // SAFETY: the caller owned it, so it is alive until the swap succeeds.
        let next = &unsafe { state.as_ref() }.next_new;
        // SeqCst: a writer that ends the recording and then takes the list either gets this state, or its thread
        // sees the end in `set_limit`. As a release, it publishes the state.
        let _ = NEW_THREADS.fetch_update(SeqCst, Relaxed, |first| {
            next.store(first, Relaxed);
            Some(state.as_ptr())
        });
    }

    /// Takes the states that were handed over, newest first.
    pub(crate) fn take_new() -> impl Iterator<Item = Self> {
        NEW_THREAD_COUNT.store(0, Relaxed);
        let mut next = NonNull::new(NEW_THREADS.swap(ptr::null_mut(), SeqCst));
        std::iter::from_fn(move || {
            let handle = Self(next?);
            next = NonNull::new(handle.next_new.load(Relaxed));
            Some(handle)
        })
    }

    /// Whether the thread will never touch the ring again.
    pub(crate) fn is_done(&self) -> bool {
        // Acquire: pairs with `Local::leave`. For a thread that is gone, the kernel's own locks do the same.
        let is_done = self.left.load(Acquire) || self.os_thread.is_gone();
        if is_done {
            // A new thread may get the same id. Relaxed: only the handle's owner reads it.
            self.left.store(true, Relaxed);
        }
        is_done
    }

    /// If the thread is done, frees all that only it needed, and says how many bytes its ring still takes.
    pub(crate) fn shrink(&mut self) -> Option<usize> {
        // SAFETY: once the thread is done, only this has the state.
        self.is_done().then(|| unsafe { self.0.as_mut() }.shrink())
    }
}

impl std::ops::Deref for ThreadHandle {
    type Target = ThreadState;

    fn deref(&self) -> &ThreadState {
        // SAFETY: only our own drop frees it.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for ThreadHandle {
    fn drop(&mut self) {
        if self.is_done() {
            // SAFETY: neither its thread nor a writer has it any more.
            unsafe { ThreadState::free(self.0) };
        } else {
            self.close_hot_path();
            self.memory.discard();
            self.counters.close();
            self.counters.drop_log();
            Self::push(self.0);
        }
    }
}
