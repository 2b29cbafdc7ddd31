//! A traced thread's ring: getting one, using it, and handing it to the writer.
//!
//! No destructor is registered. The ring stays usable through every thread-local destructor, and the writer frees
//! it once the kernel says that the thread is gone.

mod custody;
mod state;
mod surroundings;

use std::cell::Cell;
use std::mem::ManuallyDrop;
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

    /// The thread's state, if it has one that is not in use.
    #[inline(always)]
    fn borrow(&'static self) -> Option<Borrowed> {
        // Nothing is stored if it is empty: a handler may fill it at any moment.
        if self.free.get().is_null() {
            return None;
        }
        self.free.set(ptr::null());
        // The fence, and the one in the drop, keep the use of the state between the two stores to `free`, as a
        // handler on this thread sees them.
        compiler_fence(SeqCst);
        // SAFETY: `own` is set whenever `free` is. It is read only now, because until `free` was empty a handler
        // could move the thread to a new ring. A state is freed only after its thread has ended or has left it.
        Some(Borrowed { local: self, state: unsafe { &*self.own.get() } })
    }
}

/// The use of a thread's state, during which signal handlers find `free` empty.
struct Borrowed {
    local: &'static Local,
    state: &'static ThreadState,
}

impl Borrowed {
    #[inline(always)]
    fn recorder(&mut self) -> &mut Recorder {
        // SAFETY: only its own thread uses a recorder, and only through the one `Borrowed` that there is at a time.
        unsafe { &mut *self.state.recorder.get() }
    }
}

impl Drop for Borrowed {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(SeqCst);
        self.local.free.set(self.state);
    }
}

/// Runs `work` on this thread's producer and its limit, if the thread has one that is not in use.
#[inline(always)]
pub(super) fn quickly<T>(
    work: impl FnOnce(&mut Producer<'static, Surroundings>, usize) -> Option<T>,
) -> Option<T> {
    let mut borrowed = Local::get().borrow()?;
    let limit = borrowed.state.limit();
    work(&mut borrowed.recorder().producer, limit)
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
    let mut borrowed = match local.borrow().filter(|borrowed| borrowed.state.is_current()) {
        Some(borrowed) => borrowed,
        None if lost == Lost::Nothing => return None,
        None => local.attach_or_count(lost)?,
    };
    let state = borrowed.state;
    let result = work(borrowed.recorder());
    state.set_limit(borrowed.recorder());
    Some(result)
}

impl Local {
    #[cold]
    fn attach_or_count(&'static self, lost: Lost) -> Option<Borrowed> {
        let (calls, events) = (u64::from(lost == Lost::Call), u64::from(lost == Lost::Event));
        if self.attaching.replace(true) {
            current::count_ringless(lost);
            return None;
        }
        compiler_fence(SeqCst);
        // SAFETY: the thread leaves its state only here, and `attaching` keeps handlers out.
        let borrowed = match unsafe { self.own.get().as_ref() } {
            Some(in_use) if self.free.get().is_null() => {
                in_use.ring.count_reentered(calls, events);
                None
            }
            Some(attached_by_a_handler) if attached_by_a_handler.is_current() => self.borrow(),
            _ => self.attach().inspect_err(|_| current::count_ringless(lost)).ok(),
        };
        compiler_fence(SeqCst);
        self.attaching.set(false);
        borrowed
    }

    /// Leaves any ring of an earlier recording, and gets one in the current recording.
    fn attach(&'static self) -> Result<Borrowed, ()> {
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
        // `free` is empty, as it was before the thread's first ring and is after `leave`.
        let mut borrowed = Borrowed { local: self, state: new };
        borrowed.recorder().counters = &new.counters;
        borrowed.recorder().alternate_stack = inherited.or_else(AlternateStack::install_if_missing);
        Custody(state).postpone();
        if ARRIVALS_WAITING.fetch_add(1, Relaxed) % 64 == 63 {
            MAILBOX.wake_if_asleep();
        }
        Ok(borrowed)
    }

    /// Gives up the thread's ring, unless it is in use. The alternate stack must stay with the thread.
    fn leave(&'static self) -> Option<AlternateStack> {
        // It is never given back.
        let mut old = ManuallyDrop::new(self.borrow()?);
        let stack = old.recorder().alternate_stack.take();
        self.own.set(ptr::null());
        compiler_fence(SeqCst);
        // Release: all that this thread did with the state comes before the writer frees it.
        old.state.left.store(true, Release);
        stack
    }
}

/// Gives up this thread's ring, for a library that is about to be unloaded.
pub(super) fn leave() {
    std::mem::forget(Local::get().leave());
}

/// Makes sure that the one thread of a forked child no longer writes to the parent's ring.
pub(super) fn after_fork() {
    // SAFETY: the child has no writer that could free the state.
    if let Some(state) = unsafe { Local::get().own.get().as_ref() } {
        state.disown();
    }
    ARRIVALS.store(ptr::null_mut(), Relaxed);
    ARRIVALS_WAITING.store(0, Relaxed);
}
