//! The waker that a traced future passes down, so that each wake is recorded before it goes on to the executor.
//!
//! A future has one `Relay`, so its waker stays the same from poll to poll, as `will_wake` tells it: some libraries
//! wake a waker that they replace, and would spin otherwise. The relay owns a clone of the executor's waker only
//! while somebody has a clone of ours. If the future itself kept one, it would keep its own task alive.

use std::alloc::Layout;
#[cfg(not(loom_engine))]
use std::alloc::{GlobalAlloc, System};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::task::{Context, RawWaker, RawWakerVTable, Waker};

use super::links;
#[cfg(loom_engine)]
use crate::engine::platform::sync::System;
use crate::engine::platform::sync::{self, AtomicUsize};

/// The bits of a relay's state. Its future is alive.
const OWNED: usize = 1;
/// The future is being polled, and no clone has been made in this poll or is left from before. `borrowed` is valid.
const BORROWED: usize = 2;
/// A first clone is storing `target`.
const FILLING: usize = 4;
/// The rest counts the holders of `target`: the clones, and the poll unless that is `BORROWED`.
const HOLDER: usize = 8;

struct Relay {
    state: AtomicUsize,
    task: u64,
    /// The executor's waker, while there are holders.
    target: UnsafeCell<MaybeUninit<Waker>>,
    /// The executor's waker, as the poll was given it. Only the future writes this and the fields below.
    borrowed: UnsafeCell<*const Waker>,
    /// What the future's body is polled with. Here it takes no stack of a program that records no wakes.
    lent: UnsafeCell<MaybeUninit<Waker>>,
    context: UnsafeCell<MaybeUninit<Context<'static>>>,
    was_polled: UnsafeCell<bool>,
}

static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake_by_ref, release);

/// The relay of a future, which it keeps in the place of its id. Ids are far below this bit.
const IS_RELAY: u64 = 1 << 63;

#[inline(always)]
pub(crate) fn is_relay(handle: u64) -> bool {
    handle & IS_RELAY != 0
}

fn relay_of(handle: u64) -> *const Relay {
    ptr::with_exposed_provenance((handle << 1) as usize)
}

/// A handle for `task`: that of a new relay, or without the memory for one its id.
///
/// The memory is not the global allocator's, whose counts are the program's.
#[inline(never)]
pub(crate) fn new_relay(task: u64) -> u64 {
    // SAFETY: the layout has a size.
    let Some(place) = NonNull::new(unsafe { System.alloc(Layout::new::<Relay>()) }) else { return task };
    let relay = Relay {
        state: AtomicUsize::new(OWNED),
        task,
        target: MaybeUninit::uninit().into(),
        borrowed: ptr::null::<Waker>().into(),
        lent: MaybeUninit::uninit().into(),
        context: MaybeUninit::uninit().into(),
        was_polled: false.into(),
    };
    // SAFETY: it is new, and has the layout of a relay.
    unsafe { place.cast().write(relay) };
    IS_RELAY | place.as_ptr().expose_provenance() as u64 >> 1
}

/// The id of the task that has this handle.
///
/// # Safety
///
/// It is an id, or the handle of a relay that has not been given up.
#[inline(always)]
pub(crate) unsafe fn task_of(handle: u64) -> u64 {
    // SAFETY: the caller's promise.
    if is_relay(handle) { unsafe { (*relay_of(handle)).task } } else { handle }
}

/// Lets go of a future's relay, and gives its task's id.
///
/// # Safety
///
/// It is the handle of a relay that has no [`Loan`], and is not used again.
#[inline(never)]
pub(crate) unsafe fn give_up(handle: u64) -> u64 {
    let relay = relay_of(handle);
    // SAFETY: the caller's promise. AcqRel, here and for the last holder: all uses come before the freeing.
    unsafe {
        let task = (*relay).task;
        if (*relay).state.fetch_sub(OWNED, AcqRel) == OWNED {
            free(relay);
        }
        task
    }
}

/// # Safety
///
/// Nothing else refers to it, and it has no holders.
unsafe fn free(relay: *const Relay) {
    // SAFETY: `new_relay` allocated it so.
    unsafe { System.dealloc(relay.cast_mut().cast(), Layout::new::<Relay>()) }
}

/// A relay during one poll of its future.
pub(crate) struct Loan {
    relay: NonNull<Relay>,
}

impl Loan {
    /// Readies the relay with this `handle` to pass wakes on to `outer`, or makes a new one if it serves another waker.
    ///
    /// # Safety
    ///
    /// It is the handle of a relay that has no loan and has not been given up. The loan is dropped while `outer`
    /// is still borrowed, and before the relay is given up.
    #[inline(always)]
    pub(crate) unsafe fn new(handle: &mut u64, outer: &Waker) -> Option<Self> {
        // SAFETY: the caller's promise.
        *handle = unsafe { Self::lend(*handle, outer) };
        NonNull::new(relay_of(*handle).cast_mut()).filter(|_| is_relay(*handle)).map(|relay| Self { relay })
    }

    /// It gives the future's handle from now on. If it were given the handle's address, the compiler would have to keep
    /// every future in memory, with wakes or without.
    ///
    /// # Safety
    ///
    /// As for `new`.
    #[inline(never)]
    unsafe fn lend(handle: u64, outer: &Waker) -> u64 {
        let (relay, is_nested) = (relay_of(handle), ptr::eq(outer.vtable(), &VTABLE));
        // A wake goes straight to the executor, so that it is recorded once, for the future that awaits it.
        // SAFETY: `outer` is one of ours, and is borrowed.
        let target = if is_nested { unsafe { target_of(outer.data().cast()) } } else { outer };
        // SAFETY: the caller's promise, which holds for the new relay too. Only the future writes the last four fields.
        // Nothing can panic once the old relay is given up.
        unsafe {
            if !(*relay).serves(target) {
                let handle = new_relay(give_up(handle));
                return if is_relay(handle) { Self::lend(handle, outer) } else { handle };
            }
            let lent = (*(*relay).lent.get()).write(Waker::new(relay.cast(), &VTABLE));
            (*(*relay).context.get()).write(Context::from_waker(lent));
            if !(*relay).was_polled.get().replace(true) && !is_nested {
                links::note_waker((*relay).task, outer);
            }
        }
        handle
    }

    /// What to poll the body with.
    ///
    /// # Safety
    ///
    /// The result is used for one poll, which ends before the loan is dropped.
    #[inline(always)]
    pub(crate) unsafe fn context<'a, 'b>(&self) -> &'a mut Context<'b> {
        // SAFETY: `new` has written it, and nothing else refers to it.
        unsafe { &mut *self.relay.as_ref().context.get().cast() }
    }
}

impl Drop for Loan {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: this is its loan.
        unsafe { end_loan(self.relay.as_ptr()) }
    }
}

/// # Safety
///
/// The relay's loan is being dropped.
#[inline(never)]
unsafe fn end_loan(relay: *const Relay) {
    // SAFETY: the future still owns the relay. No borrow of the lent waker is left, so nothing else can end
    // `BORROWED`, and if that is over the poll is a holder. Relaxed: whatever ended it was done within the poll.
    unsafe {
        if (*relay).state.load(Relaxed) & BORROWED != 0 {
            (*relay).state.store(OWNED, Relaxed);
        } else {
            release(relay.cast());
        }
    }
}

impl Relay {
    /// Begins a poll that was given `target`, unless there are clones that wake another.
    ///
    /// # Safety
    ///
    /// Only the future calls it, between polls.
    unsafe fn serves(&self, target: &Waker) -> bool {
        let one_more = |state: usize| (state >= HOLDER).then_some(state + HOLDER);
        // Acquire: `target` was stored before the first holder, and the last one has taken it before it let go.
        if self.state.fetch_update(Acquire, Acquire, one_more).is_err() {
            // SAFETY: without holders, only the future can reach the relay. So a relaxed store will do, too.
            unsafe { self.borrowed.get().write(target) };
            self.state.store(OWNED | BORROWED, Relaxed);
            return true;
        }
        // SAFETY: the poll is now a holder, until it lets go.
        unsafe {
            let is_same = (*self.target.get()).assume_init_ref().will_wake(target);
            if !is_same {
                release(ptr::from_ref(self).cast());
            }
            is_same
        }
    }
}

/// The executor's waker.
///
/// # Safety
///
/// The caller has borrowed a waker of `relay`, and uses the result only for as long.
unsafe fn target_of<'a>(relay: *const Relay) -> &'a Waker {
    // SAFETY: while it is `BORROWED` there is no clone, so the waker is the lent one, and the poll outlasts the borrow.
    // Otherwise that waker is a holder, or the poll is. Acquire: pairs with the end of `clone`'s filling.
    unsafe {
        if (*relay).state.load(Acquire) & BORROWED != 0 {
            &**(*relay).borrowed.get()
        } else {
            (*(*relay).target.get()).assume_init_ref()
        }
    }
}

// For each of these four, `data` is that of a waker of ours.

unsafe fn clone(data: *const ()) -> RawWaker {
    let relay = data.cast::<Relay>();
    // SAFETY: the waker is borrowed, which keeps the relay alive. The one thread that sets `FILLING` is alone with `target`.
    unsafe {
        let state = &(*relay).state;
        // Acquire: as in `target_of`.
        if state.load(Acquire) & BORROWED != 0 {
            // This may panic, and so comes before any change.
            let target = target_of(relay).clone();
            // Relaxed: the store below publishes the result.
            if state.compare_exchange(OWNED | BORROWED, OWNED | BORROWED | FILLING, Relaxed, Relaxed).is_ok()
            {
                (*(*relay).target.get()).write(target);
                // Release: whoever sees holders sees `target`. They are the poll and this clone.
                state.store(OWNED + 2 * HOLDER, Release);
                return RawWaker::new(data, &VTABLE);
            }
            // Another thread has the lent waker too, and is a few instructions from done.
            while state.load(Acquire) & BORROWED != 0 {
                sync::yield_now();
            }
        }
        // Relaxed: as for an `Arc`, since the borrowed waker already keeps `target` alive.
        state.fetch_add(HOLDER, Relaxed);
    }
    RawWaker::new(data, &VTABLE)
}

unsafe fn wake(data: *const ()) {
    let relay = data.cast::<Relay>();
    // SAFETY: the waker is a holder, which this uses up on either path.
    unsafe {
        let (task, target) = ((*relay).task, (*relay).target.get().read());
        // Here for both paths, so that the wake's site does not depend on how many holders there are.
        links::wake(task);
        let without_us = |state: usize| (state / HOLDER == 1).then(|| state - HOLDER);
        // The last holder hands over the executor's own waker, which spares that a count. AcqRel: as in `release`.
        let Ok(before) = (*relay).state.fetch_update(AcqRel, Relaxed, without_us) else {
            // It lets go after the wake, even if that panics.
            let _holder = Waker::new(data, &VTABLE);
            return target.assume_init_ref().wake_by_ref();
        };
        if before & OWNED == 0 {
            free(relay);
        }
        target.assume_init().wake();
    }
}

unsafe fn wake_by_ref(data: *const ()) {
    let relay = data.cast::<Relay>();
    // SAFETY: the waker is borrowed.
    let (task, target) = unsafe { ((*relay).task, target_of(relay)) };
    links::wake(task);
    target.wake_by_ref();
}

unsafe fn release(data: *const ()) {
    let relay = data.cast::<Relay>();
    // SAFETY: the caller is a holder. `target` is copied first, since the relay may be reused or freed as soon as the
    // count falls. Only the last holder takes its copy for a waker. AcqRel: every holder's use comes before that.
    unsafe {
        let target = (*relay).target.get().read();
        let before = (*relay).state.fetch_sub(HOLDER, AcqRel);
        if before / HOLDER == 1 {
            if before & OWNED == 0 {
                free(relay);
            }
            drop(target.assume_init());
        }
    }
}
