//! A traced thread's ring: getting one, using it, and handing it to the writer.
//!
//! No destructor is registered. The ring stays usable through every thread-local destructor, and the writer frees
//! it once the kernel says that the thread is gone.

mod held;

use std::cell::{Cell, UnsafeCell};
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, compiler_fence};

use flightline_format::Event;
use flightline_ring::{Host, Identity, LeaveOut, Producer, Reading, Ring, Token, WhenFull};

pub(super) use self::held::Held;
use self::held::{ARRIVALS, ARRIVALS_WAITING};
use super::clock::{self, Ticker};
use super::counters::Counters;
use super::mailbox::MAILBOX;
use super::session::{self, SETTINGS};
use super::settings::Settings;
use super::sys::memory::{PageBox, Pages};
use super::sys::signal::AlternateStack;
use super::sys::{self, KeepErrno, SysResult};
use super::{persist, signals, trigger};
use crate::config::rules::MAX_TRIGGERS;

/// A state's mapping is two pages: the state and room for the details of held calls, and then its [`Gate`].
const PAGE: usize = 4096;
const HELD_BYTES: usize = PAGE - size_of::<ThreadState>();
const ROOM: usize = HELD_BYTES + PAGE;
/// In the middle of its page: a load waits for a recent store that is a multiple of 4 KiB away, such as the cursor's.
const GATE_OFFSET: usize = PAGE + PAGE / 2;

/// The most rings that may wait for a writer that is stalled. Past it, memory would grow with each new thread.
const MAX_ARRIVALS: usize = 2048;

/// What the producer knows of its surroundings.
pub(super) struct Surroundings {
    /// No trigger and no counter needs to see a mark.
    pub(super) marks_are_plain: bool,
    ticker: Ticker,
    session: u32,
    /// The backlog of chunks at which the writer is woken.
    wake_at: u64,
}

impl Host for Surroundings {
    fn now(&self) -> u64 {
        self.ticker.now()
    }

    #[inline(always)]
    fn counter(&self) -> Reading {
        clock::counter()
    }

    #[inline(always)]
    fn prefetch(&self, address: *const AtomicU64) {
        sys::memory::prefetch_for_write(address.addr());
    }

    fn cpu(&self) -> u16 {
        sys::thread::current_cpu()
    }

    fn chunk_filled(&self, backlog: u64) {
        if backlog >= self.wake_at {
            MAILBOX.wake_if_asleep();
        }
    }

    fn wait(&self) -> bool {
        MAILBOX.wait_for_room(self.session)
    }

    fn freeze_epoch(&self) -> u64 {
        trigger::freeze_epoch()
    }
}

/// What only the thread itself touches.
#[repr(C)]
pub(super) struct Recorder {
    pub(super) producer: Producer<'static, Surroundings>,
    /// The task and the token of the latest poll, if that was the task's first.
    pub(super) first_poll_of: (u64, Token),
    pub(super) has_triggers: bool,
    pub(super) triggers: [trigger::Watch; MAX_TRIGGERS],
    /// Those of the state that holds this recorder.
    counters: *const Counters,
    alternate_stack: Option<AlternateStack>,
}

impl Recorder {
    #[inline]
    pub(super) fn now(&self) -> u64 {
        self.producer.host().now()
    }

    pub(super) fn session(&self) -> u32 {
        self.producer.host().session
    }

    pub(super) fn sample_counters(&mut self, now: u64) {
        // SAFETY: a recorder is only used inside its state, which `attach` pointed this to.
        unsafe { &*self.counters }.sample(|counter, total| {
            self.producer.event(&Event::PerfSample { counter, total }, now);
        });
    }
}

/// A page that reads as zeros in a forked child, even after a raw `clone` that runs no handler of ours.
struct Gate {
    /// The producer's limit for the hot path, or 0 to send the thread down the slow one.
    limit: AtomicUsize,
    /// The recording that the ring belongs to.
    session: AtomicU32,
}

/// One thread's part in one recording.
#[repr(C)]
pub(super) struct ThreadState {
    recorder: UnsafeCell<Recorder>,
    /// It borrows `memory`, as the producer does.
    ring: Ring<'static>,
    memory: Pages<AtomicU64>,
    pub(super) counters: Counters,
    /// The thread has moved on to another ring.
    left: AtomicBool,
    next_arrival: AtomicPtr<ThreadState>,
    pub(super) os_tid: u32,
    /// The counter just before its first event.
    pub(super) began: u64,
    /// The thread's CPU time at its first event, if there is a budget.
    pub(super) cpu_ns_at_start: u64,
}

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
    // Relaxed: other threads only ever store 0, and a few records after that do no harm.
    local.borrow(
        state,
        #[inline(always)]
        |recorder| work(&mut recorder.producer, state.gate().limit.load(Relaxed)),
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
            session::count_homeless(lost);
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
            _ => self.attach().inspect_err(|_| session::count_homeless(lost)).ok(),
        };
        compiler_fence(SeqCst);
        self.attaching.set(false);
        state
    }

    /// Leaves any ring of an earlier recording, and gets one in the current recording.
    fn attach(&self) -> Result<&'static ThreadState, ()> {
        let session = session::current_in_this_process();
        if session == 0 || self.patience.replace(self.patience.get().saturating_sub(1)) != 0 {
            return Err(());
        }
        let settings = SETTINGS.read().ok_or(())?;
        while ARRIVALS_WAITING.load(Relaxed) >= MAX_ARRIVALS {
            if settings.when_full != WhenFull::Wait || !MAILBOX.wait_for_room(session) {
                return Err(());
            }
        }
        let state = ThreadState::new(&settings, session).map_err(|_| self.patience.set(4096))?.into_raw();
        // SAFETY: it was just made, and only the writer frees it, after `left` or the thread's end.
        let new: &'static ThreadState = unsafe { state.as_ref() };
        let inherited = self.leave();
        self.own.set(new);
        self.borrow(new, |recorder| {
            recorder.counters = &new.counters;
            recorder.alternate_stack = inherited.or_else(AlternateStack::install_if_missing);
            Held(state).postpone();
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
        state.gate().session.store(0, Relaxed);
        state.gate().limit.store(0, Relaxed);
    }
    ARRIVALS.store(ptr::null_mut(), Relaxed);
    ARRIVALS_WAITING.store(0, Relaxed);
}

impl ThreadState {
    #[inline(never)]
    fn new(settings: &Settings, session: u32) -> SysResult<PageBox<Self>> {
        let os_tid = sys::thread::id();
        let mut name = sys::thread::own_name();
        if os_tid == sys::process::id() {
            name = *b"main\0\0\0\0\0\0\0\0\0\0\0\0";
        }
        let (id, tid) = session::new_ring(os_tid);
        let geometry = settings.geometry;
        let memory = match persist::ring_memory(id, geometry.words()) {
            Some(memory) => memory,
            None => Pages::zeroed(geometry.words()).inspect(Pages::wipe_on_fork)?,
        };
        // SAFETY: the mapping never moves, and is dropped with the ring and the producer, which borrow it.
        let words: &'static [AtomicU64] = unsafe { &*ptr::from_ref(&*memory) };
        let ring = Ring::create(words, geometry, Identity { id, tid, os_tid, name });
        let counters = Counters::open(&settings.counters);
        let host = Surroundings {
            marks_are_plain: settings.triggers.is_empty() && settings.counters.sampled.is_empty(),
            ticker: settings.ticker,
            session,
            wake_at: (geometry.chunks as u64 / 8).clamp(1, 4),
        };
        let leave_out = LeaveOut {
            shorter_than: session::rate().ticks(settings.min_duration),
            deeper_than: settings.max_depth,
        };
        let state = PageBox::new_with_room(ROOM, |room| Self {
            recorder: UnsafeCell::new(Recorder {
                // SAFETY: the room is ours alone, and lives as long as the producer.
                producer: Producer::new(ring, host, settings.when_full, leave_out, unsafe {
                    std::slice::from_raw_parts_mut(room, HELD_BYTES)
                }),
                first_poll_of: (0, 0),
                has_triggers: !settings.triggers.is_empty(),
                triggers: std::array::from_fn(|index| {
                    settings.triggers.get(index).map(trigger::Watch::new).unwrap_or_default()
                }),
                counters: ptr::null(),
                alternate_stack: None,
            }),
            ring,
            memory,
            counters,
            left: AtomicBool::new(false),
            next_arrival: AtomicPtr::new(ptr::null_mut()),
            os_tid,
            began: settings.ticker.now(),
            cpu_ns_at_start: settings.budget.map_or(0, |_| sys::thread::cpu_time_ns(os_tid)),
        })?;
        state.gate().session.store(session, Relaxed);
        state.wipe_on_fork(PAGE, PAGE);
        Ok(state)
    }

    /// It is not a field, because a value of two aligned pages would not fit on a signal handler's stack.
    #[inline(always)]
    fn gate(&self) -> &Gate {
        // SAFETY: a state only exists in its mapping, whose second page holds nothing else. Zeros are a `Gate`.
        unsafe { &*ptr::with_exposed_provenance(ptr::from_ref(self).addr() + GATE_OFFSET) }
    }

    pub(super) fn session(&self) -> u32 {
        self.gate().session.load(Relaxed)
    }

    #[inline]
    fn is_current(&self) -> bool {
        self.session() == session::current() && self.session() != 0
    }

    /// Opens the hot path as far as the producer allows, after the slow path has used it.
    #[inline]
    fn set_limit(&self, recorder: &Recorder) {
        let open = recorder.producer.host().ticker.is_counter() && signals::install_fault_handlers_when_due();
        let limit = if open { recorder.producer.limit() } else { 0 };
        if limit != self.gate().limit.load(Relaxed) {
            // SeqCst, with `close` and the end of the recording: either that store of 0 comes after this one, or
            // this thread sees that the recording is over.
            self.gate().limit.store(limit, SeqCst);
            if !self.is_current() {
                self.close();
            }
        }
    }

    /// Sends the thread down the slow path, where it finds that the recording is over.
    pub(super) fn close(&self) {
        self.gate().limit.store(0, SeqCst);
    }
}
