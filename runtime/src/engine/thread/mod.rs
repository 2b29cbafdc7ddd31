//! A traced thread's ring: getting one, using it, and handing it to the writer.
//!
//! No destructor is registered. The ring stays usable through every thread-local destructor, and the writer frees
//! it once the kernel says that the thread is gone.

#[cfg_attr(not(linux_features), path = "without_linux/counters.rs")]
pub(crate) mod counters;
mod handover;
mod host;
pub(crate) mod ids;
mod interrupted;
#[cfg(flightline_sleds)]
mod left_out;
mod memory;
#[cfg_attr(not(has_near_local), path = "without_linux/near.rs")]
pub(crate) mod near;
#[cfg(flightline_sleds)]
pub(crate) mod sled_calls;
pub(crate) mod spares;
mod state;

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::compiler_fence;

use flightline_ring::{Producer, WhenFull};

use self::handover::NEW_THREAD_COUNT;
pub(crate) use self::handover::ThreadHandle;
use self::host::RingHost;
use self::interrupted::Interrupted;
pub(crate) use self::state::{Recorder, ThreadState};
#[cfg(flightline_sleds)]
use crate::engine::platform::sleds::room::with_room;
use crate::engine::platform::stack::{self, AlternateStack};
use crate::engine::platform::{KeepErrno, fork, signal};
use crate::engine::recording::losses::{self, Lost, Shortage};
use crate::engine::recording::mailbox::MAILBOX;
use crate::engine::recording::{self, SETTINGS, persist};

/// The most rings that may wait for a writer that is stalled. Past it, memory would grow with each new thread.
const MAX_NEW_THREADS: usize = 2048;
/// The events to let pass after a thread is first refused the memory for a ring. Each refusal doubles them.
const FIRST_PAUSE: u32 = 1 << 16;
/// The most rings that one thread leaves behind on the guess that a handler has jumped out of a record.
/// Each is kept until the thread ends.
const MAX_ABANDONED_RINGS: u8 = 16;

/// Values of `Local::borrower`. Any other is a stack pointer, and so is even.
const NO_STATE: usize = 0;
const NOT_BORROWED: usize = 1;

#[repr(C)]
struct Local {
    /// While the thread's state is in use, the stack pointer of the code that uses it. That one store is the guard
    /// against a signal handler, and later tells whether the handler has jumped out of that code.
    borrower: Cell<usize>,
    /// The thread's state.
    state: Cell<*const ThreadState>,
    attaching: Cell<bool>,
    /// The events to let pass before asking again for memory, and how often it was refused.
    pause: Cell<u32>,
    refusals: Cell<u8>,
    abandoned_rings: Cell<u8>,
    is_left_out: Cell<bool>,
}

#[cfg(not(all(windows, target_env = "gnu")))]
thread_local! {
    static LOCAL: Local = const {
        Local {
            borrower: Cell::new(NO_STATE),
            state: Cell::new(ptr::null()),
            attaching: Cell::new(false),
            pause: Cell::new(0),
            refusals: Cell::new(0),
            abandoned_rings: Cell::new(0),
            is_left_out: Cell::new(false),
        }
    };
}

impl Local {
    /// Unlike `LOCAL.with`, this leaves no closure that the compiler could decline to inline.
    #[cfg(not(all(windows, target_env = "gnu")))]
    #[inline(always)]
    fn get() -> &'static Self {
        // SAFETY: `LOCAL` has no destructor, so it lasts as long as this thread, which a `&Local` cannot leave.
        unsafe { &*LOCAL.with(ptr::from_ref) }
    }

    #[cfg(all(windows, target_env = "gnu"))]
    #[inline(always)]
    fn get() -> &'static Self {
        use crate::engine::platform::thread_room;
        const { assert!(size_of::<Self>() <= size_of::<thread_room::Room>() && NO_STATE == 0) };
        // SAFETY: zeros are a new `Local`. The room lasts as long as this thread, which a `&Local` cannot leave.
        unsafe { &*thread_room::own().cast() }
    }

    /// The thread's state, if it has one that is not in use. The result must stay in the caller's stack frame.
    #[inline(always)]
    fn borrow(&'static self) -> Option<Borrowed> {
        // Nothing is stored if there is none: a handler may give it one at any moment.
        if self.borrower.get() & NOT_BORROWED == 0 {
            return None;
        }
        stack::store_stack_pointer(&self.borrower);
        // The fence, and the one in the drop, keep the use of the state between the two stores to `borrower`, as a
        // handler on this thread sees them.
        compiler_fence(SeqCst);
        // SAFETY: `state` is set unless `borrower` is `NO_STATE`. It is read only now, because until the store a handler
        // could move the thread to a new ring. A state is freed only after its thread has ended or has left it.
        Some(Borrowed { local: self, state: unsafe { &*self.state.get() } })
    }
}

/// The use of a thread's state, during which signal handlers keep out of it.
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
        self.local.borrower.set(NOT_BORROWED);
    }
}

/// Runs `work` on this thread's producer and its limit, if the thread has one that is not in use.
#[inline(always)]
pub(crate) fn with_producer<T>(
    work: impl FnOnce(&mut Producer<'static, RingHost>, usize) -> Option<T>,
) -> Option<T> {
    with_hot_recorder(
        #[inline(always)]
        |recorder, limit| work(&mut recorder.producer, limit),
    )
}

/// The same for the whole recorder.
#[inline(always)]
pub(crate) fn with_hot_recorder<T>(work: impl FnOnce(&mut Recorder, usize) -> Option<T>) -> Option<T> {
    let mut borrowed = Local::get().borrow()?;
    let limit = borrowed.state.limit();
    work(borrowed.recorder(), limit)
}

/// Runs `work` on this thread's recorder, for its allocator. Any thread allocates, so as for sleds
/// it gets no ring in a child that libc has not told us of. Nor does it start a forked child's recording.
pub(crate) fn with_recorder_for_allocator(work: impl FnOnce(&mut Recorder)) {
    let here = || (recording::number() != 0 && fork::owns_statics()).then(stack::stack_pointer);
    with_state(Lost::Event, here, |recorder, _| work(recorder));
}

/// Runs `work` on this thread's recorder, getting one if need be. If it cannot, it counts what is `lost`.
#[inline]
pub(crate) fn with_recorder<T>(lost: Lost, work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    with_state(lost, || Some(stack::stack_pointer()), |recorder, _| work(recorder))
}

/// The same for code whose stack pointer is `here`, far above the registers that a trampoline has saved.
///
/// Nobody has chosen to trace that code. So it gets no ring on a thread of ours, nor in a child that libc has not told us
/// of: after `vfork` the memory is still the parent's, and after `clone` our threads would keep the child alive.
#[cfg(flightline_sleds)]
pub(crate) fn with_sled_calls(
    lost: Lost,
    here: usize,
    work: impl FnOnce(&mut Recorder, &sled_calls::SledCalls),
) {
    let here = || (!crate::engine::platform::thread::is_ours() && fork::owns_statics()).then_some(here);
    with_state(lost, here, |recorder, state| work(recorder, &state.sled_calls));
}

/// `here` gives the stack pointer of code that may get a ring.
#[inline(always)]
fn with_state<T>(
    lost: Lost,
    here: impl Fn() -> Option<usize>,
    work: impl FnOnce(&mut Recorder, &ThreadState) -> T,
) -> Option<T> {
    let _errno = KeepErrno::new();
    let local = Local::get();
    let mut borrowed = loop {
        match local.borrow().filter(|borrowed| borrowed.state.is_current()) {
            Some(borrowed) => break borrowed,
            None => local.prepare_or_count(lost, here()?)?,
        }
    };
    let state = borrowed.state;
    let result = work(borrowed.recorder(), state);
    state.forget_closed_sled_calls(borrowed.recorder());
    state.set_limit(borrowed.recorder());
    Some(result)
}

/// Where the trampolines find what they need: `state` from a `Local`, which begins with `borrower`, and the rest from that.
#[cfg(flightline_sleds)]
pub(crate) struct HotOffsets {
    pub(crate) state: usize,
    pub(crate) limit: usize,
    pub(crate) innermost_sled_call: usize,
    pub(crate) exits_until_review: usize,
    pub(crate) producer: flightline_ring::HotFields,
}

#[cfg(flightline_sleds)]
pub(crate) const HOT_OFFSETS: HotOffsets = {
    use std::mem::offset_of;
    assert!(offset_of!(Local, borrower) == 0 && NOT_BORROWED == 1);
    assert!(offset_of!(ThreadState, recorder) == 0 && offset_of!(Recorder, producer) == 0);
    HotOffsets {
        state: offset_of!(Local, state),
        limit: state::LIMIT_OFFSET,
        innermost_sled_call: offset_of!(ThreadState, sled_calls.innermost),
        exits_until_review: offset_of!(ThreadState, sled_calls.exits_until_review),
        producer: Producer::<RingHost>::HOT_FIELDS,
    }
};

/// How far this thread's `Local` is from its thread pointer.
#[cfg(flightline_sleds)]
pub(crate) fn offset_of_local() -> usize {
    identity().wrapping_sub(crate::engine::platform::sleds::jumps::thread_pointer())
}

/// Tells this thread from all others that are alive.
pub(crate) fn identity() -> usize {
    ptr::from_ref(Local::get()).addr()
}

/// Notes that the end of a task, or of another thread's frame, may be among what this thread's ring overwrites.
#[cfg_attr(not(flightline_sleds), inline(always))]
#[cfg_attr(flightline_sleds, inline(never))]
pub(crate) fn note_others_work() {
    if let Some(borrowed) = Local::get().borrow() {
        borrowed.state.ends_others_work.store(true, Relaxed);
    }
}

/// What a thread needs before it can record.
#[derive(Clone, Copy)]
enum Need {
    Repair,
    NewRing,
}

impl Local {
    /// Gets the thread a state that it can use, for code whose stack pointer is `here`, or counts what is `lost`.
    #[cold]
    #[inline(never)]
    fn prepare_or_count(&'static self, lost: Lost, here: usize) -> Option<()> {
        let before = (self.borrower.get(), self.state.get());
        let need = self.need(before.0, lost, here)?;
        // A handler that jumped out of this would leave it half done for good.
        let prepared = signal::without_handlers(|| {
            // It can still be entered again through a fault, or through an allocator that libc calls.
            if self.attaching.replace(true) {
                return None;
            }
            compiler_fence(SeqCst);
            let prepared = match need {
                _ if before != (self.borrower.get(), self.state.get()) => Some(()),
                Need::Repair => self.repair(),
                Need::NewRing => self.attach(),
            };
            compiler_fence(SeqCst);
            self.attaching.set(false);
            prepared
        });
        if prepared.is_none() {
            losses::count(lost);
        }
        prepared
    }

    /// What to do about a state that `borrower` has, or that is missing or old. If nothing, it counts what is `lost`.
    fn need(&self, borrower: usize, lost: Lost, here: usize) -> Option<Need> {
        // SAFETY: a state that is in use is not freed while its thread lives.
        let in_use = (borrower > NOT_BORROWED).then(|| unsafe { &*self.state.get() });
        if let Some(state) = in_use.filter(|state| state.is_current()) {
            match Interrupted::code_at(borrower, here) {
                Interrupted::IsGone => return Some(Need::Repair),
                // A new ring does no harm if the guess is wrong.
                Interrupted::SeemsGone
                    if lost != Lost::Nothing && self.abandoned_rings.get() < MAX_ABANDONED_RINGS =>
                {
                    self.abandoned_rings.set(self.abandoned_rings.get() + 1);
                }
                Interrupted::SeemsGone | Interrupted::WillResume => {
                    state.ring.count_reentered((lost == Lost::Call).into(), (lost == Lost::Event).into());
                    return None;
                }
            }
        }
        if lost == Lost::Nothing || !recording::is_enabled() || self.is_left_out.get() {
            return None;
        }
        if self.pause.replace(self.pause.get().saturating_sub(1)) != 0 || !wait_for_writer() {
            losses::count(lost);
            return None;
        }
        Some(Need::NewRing)
    }

    /// Takes the state back from code that will never return.
    fn repair(&'static self) -> Option<()> {
        self.borrower.set(NOT_BORROWED);
        let mut borrowed = self.borrow()?;
        // That code may have opened a chunk, and left the limit of the one before.
        borrowed.state.close_hot_path();
        borrowed.recorder().producer.repair();
        borrowed.state.forget_closed_sled_calls(borrowed.recorder());
        Some(())
    }

    /// Leaves any ring that the thread has, and gets one in the current recording.
    fn attach(&'static self) -> Option<()> {
        let recording = Some(recording::number_after_any_fork()).filter(|&number| number != 0)?;
        if self.borrow().is_some_and(|attached_by_a_handler| attached_by_a_handler.state.is_current()) {
            return Some(());
        }
        let settings = SETTINGS.read()?;
        let Some(Ok(state)) = with_room(|| ThreadState::new(&settings, recording)) else {
            Shortage::Memory.note();
            self.pause.set(FIRST_PAUSE << self.refusals.replace((self.refusals.get() + 1).min(15)));
            return None;
        };
        let inherited = self.leave();
        self.state.set(state.as_ptr());
        compiler_fence(SeqCst);
        self.borrower.set(NOT_BORROWED);
        let mut borrowed = self.borrow()?;
        borrowed.recorder().counters = &borrowed.state.counters;
        borrowed.recorder().alternate_stack = inherited.or_else(AlternateStack::install_if_missing);
        ThreadHandle(state).hand_to_writer();
        // The writer also finds the threads that have ended. A persisted ring takes so much room that each is worth a look.
        if NEW_THREAD_COUNT.fetch_add(1, Relaxed) % 64 == 63 || persist::is_on() {
            MAILBOX.wake_if_asleep();
        }
        Some(())
    }

    /// Gives up the thread's ring, unless it is in use. The alternate stack must stay with the thread.
    fn leave(&'static self) -> Option<AlternateStack> {
        // Its drop would mark the state as free to borrow.
        let mut old = ManuallyDrop::new(self.borrow()?);
        let stack = old.recorder().alternate_stack.take();
        self.borrower.set(NO_STATE);
        compiler_fence(SeqCst);
        self.state.set(ptr::null());
        // Release: all that this thread did with the state comes before the writer frees it.
        old.state.left.store(true, Release);
        stack
    }
}

/// Without sleds, a handler is traced only if its author has asked for that, and has given it the stack.
#[cfg(not(flightline_sleds))]
fn with_room<T>(work: impl FnOnce() -> T) -> Option<T> {
    Some(work())
}

/// Whether another ring may wait for the writer, now or after waiting if the settings ask for that.
fn wait_for_writer() -> bool {
    while NEW_THREAD_COUNT.load(Relaxed) >= MAX_NEW_THREADS && fork::owns_statics() {
        let waits = SETTINGS.read().is_some_and(|settings| settings.when_full == WhenFull::Wait);
        if !waits || !recording::is_enabled() || !recording::wait_for_room(recording::number()) {
            Shortage::Writer.note();
            return false;
        }
    }
    true
}

/// Keeps a thread of ours out of every recording, although it runs the program's allocator.
pub(crate) fn leave_out() {
    Local::get().is_left_out.set(true);
}

/// Gives up this thread's ring, for a library that is about to be unloaded.
pub(crate) fn leave() {
    let _stays_with_the_thread = ManuallyDrop::new(Local::get().leave());
}

/// Makes sure that the one thread of a forked child no longer writes to the parent's ring.
pub(crate) fn leave_parents_ring() {
    // SAFETY: the child has no writer that could free the state.
    unsafe { Local::get().state.get().as_ref() }.inspect(|state| state.invalidate_after_fork());
    Local::get().pause.set(0);
}
