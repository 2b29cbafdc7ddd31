//! A traced thread's ring: getting one, using it, and handing it to the writer.
//!
//! No destructor is registered. The ring stays usable through every thread-local destructor, and the writer frees
//! it once the kernel says that the thread is gone.

mod custody;
mod state;
mod surroundings;

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;

use flightline_ring::{Producer, WhenFull};

pub(super) use self::custody::Custody;
use self::custody::{ARRIVALS, ARRIVALS_WAITING};
pub(super) use self::state::Recorder;
use self::state::ThreadState;
use self::surroundings::Surroundings;
use super::current::{self, SETTINGS};
use super::mailbox::MAILBOX;
use super::sys::KeepErrno;
use super::sys::signal::AlternateStack;

/// The most rings that may wait for a writer that is stalled. Past it, memory would grow with each new thread.
const MAX_ARRIVALS: usize = 2048;

struct Local {
    /// The thread's state, except while it is in use. That one store is the guard against a signal handler.
    free: Cell<*const ThreadState>,
    /// The thread's state.
    own: Cell<*const ThreadState>,
    attaching: Cell<bool>,
    /// The events to let pass before asking again for memory that was refused.
    patience: Cell<u32>,
}

thread_local! {
    static LOCAL: Local = const {
        Local {
            free: Cell::new(ptr::null()),
            own: Cell::new(ptr::null()),
            attaching: Cell::new(false),
            patience: Cell::new(0),
        }
    };
}

impl Local {
    /// Unlike `LOCAL.with`, this leaves no closure that the compiler could decline to inline.
    #[inline(always)]
    fn get() -> &'static Self {
        // SAFETY: `LOCAL` has no destructor, so it lasts as long as this thread, which a `&Local` cannot leave.
        unsafe { &*LOCAL.with(ptr::from_ref) }
    }

    /// Runs `work` on `state`, which was in `free`, while signal handlers find `free` empty.
    #[inline(always)]
    fn borrow<T>(&self, state: &ThreadState, work: impl FnOnce(&mut Recorder) -> T) -> T {
        self.free.set(ptr::null());
        // The fences keep the use of the recorder between the two stores, as a handler on this thread sees them.
        compiler_fence(SeqCst);
        // SAFETY: only its own thread uses a recorder, and only here, where `free` keeps out a second use.
        let result = work(unsafe { &mut *state.recorder.get() });
        compiler_fence(SeqCst);
        // Not `state`: a handler may have moved the thread to a new ring just before `free` was emptied.
        self.free.set(self.own.get());
        result
    }
}

/// Runs `work` on this thread's producer and its limit, if the thread has one that is not in use.
#[inline(always)]
pub(super) fn quickly<T>(
    work: impl FnOnce(&mut Producer<'static, Surroundings>, usize) -> Option<T>,
) -> Option<T> {
    let local = Local::get();
    // SAFETY: a state is freed only after its thread has ended or has taken it out of `LOCAL`.
    let state = unsafe { local.free.get().as_ref() }?;
    local.borrow(
        state,
        #[inline(always)]
        |recorder| work(&mut recorder.producer, state.limit()),
    )
}

/// What is lost if a record cannot be made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lost {
    Call,
    Event,
    /// An exit, which is of no use without the ring that has its entry.
    Nothing,
}

/// Runs `work` on this thread's recorder, getting one if need be. If it cannot, it counts what is `lost`.
#[inline]
pub(super) fn record<T>(lost: Lost, work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    let _errno = KeepErrno::new();
    let local = Local::get();
    // SAFETY: as in `quickly`.
    let current = unsafe { local.free.get().as_ref() }.filter(|state| state.is_current());
    let state = match current {
        Some(state) => state,
        None if lost == Lost::Nothing => return None,
        None => local.attach_or_count(lost)?,
    };
    Some(local.borrow(state, |recorder| {
        let result = work(recorder);
        state.set_limit(recorder);
        result
    }))
}

impl Local {
    #[cold]
    fn attach_or_count(&self, lost: Lost) -> Option<&'static ThreadState> {
        let (calls, events) = (u64::from(lost == Lost::Call), u64::from(lost == Lost::Event));
        if self.attaching.replace(true) {
            current::count_ringless(lost);
            return None;
        }
        compiler_fence(SeqCst);
        // SAFETY: as in `quickly`.
        let state = match unsafe { self.own.get().as_ref() } {
            Some(in_use) if self.free.get().is_null() => {
                in_use.ring.count_reentered(calls, events);
                None
            }
            Some(attached_by_a_handler) if attached_by_a_handler.is_current() => Some(attached_by_a_handler),
            _ => self.attach().inspect_err(|_| current::count_ringless(lost)).ok(),
        };
        compiler_fence(SeqCst);
        self.attaching.set(false);
        state
    }

    /// Leaves any ring of an earlier recording, and gets one in the current recording.
    fn attach(&self) -> Result<&'static ThreadState, ()> {
        let recording = current::recording_in_this_process();
        if recording == 0 || self.patience.replace(self.patience.get().saturating_sub(1)) != 0 {
            return Err(());
        }
        let settings = SETTINGS.read().ok_or(())?;
        while ARRIVALS_WAITING.load(Relaxed) >= MAX_ARRIVALS {
            if settings.when_full != WhenFull::Wait || !MAILBOX.wait_for_room(recording) {
                return Err(());
            }
        }
        let state = ThreadState::new(&settings, recording).map_err(|_| self.patience.set(4096))?.into_raw();
        // SAFETY: it was just made, and only the writer frees it, after `left` or the thread's end.
        let new: &'static ThreadState = unsafe { state.as_ref() };
        let inherited = self.leave();
        self.own.set(new);
        self.borrow(new, |recorder| {
            recorder.counters = &new.counters;
            recorder.alternate_stack = inherited.or_else(AlternateStack::install_if_missing);
            Custody(state).postpone();
        });
        if ARRIVALS_WAITING.fetch_add(1, Relaxed) % 64 == 63 {
            MAILBOX.wake_if_asleep();
        }
        Ok(new)
    }

    /// Gives up the thread's ring, unless it is in use. The alternate stack must stay with the thread.
    fn leave(&self) -> Option<AlternateStack> {
        // SAFETY: as in `quickly`.
        let old = unsafe { self.free.get().as_ref() }?;
        let stack = self.borrow(old, |recorder| recorder.alternate_stack.take());
        self.free.set(ptr::null());
        self.own.set(ptr::null());
        compiler_fence(SeqCst);
        // Release: all that this thread did with the state comes before the writer frees it.
        old.left.store(true, Release);
        stack
    }
}

/// Gives up this thread's ring, for a library that is about to be unloaded.
pub(super) fn leave() {
    std::mem::forget(Local::get().leave());
}

/// Makes sure that the one thread of a forked child no longer writes to the parent's ring.
pub(super) fn after_fork() {
    // SAFETY: as in `quickly`.
    if let Some(state) = unsafe { Local::get().own.get().as_ref() } {
        state.disown();
    }
    ARRIVALS.store(ptr::null_mut(), Relaxed);
    ARRIVALS_WAITING.store(0, Relaxed);
}
