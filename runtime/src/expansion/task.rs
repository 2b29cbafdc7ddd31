//! One asynchronous call: each poll is a call on the thread that ran it, and a task id links them.
//!
//! In a debug build each variable takes stack of its own, once for each future in a chain. So no function here takes
//! or gives the body by value, and the one that polls the body does little else.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::pin::Pin;
use std::ptr::{self, NonNull};
use std::task::{Context, Poll};

use flightline_format::event::TaskOutcome as Outcome;

use super::entry::Entry;
use crate::details::Details;
use crate::engine::{self, Call, Loan, Probe};

/// The future of a traced `async fn`.
///
/// Each type between a future and the one it awaits counts towards the user's `recursion_limit`, so `body` is a
/// direct field of this one.
pub struct Traced<F, const BODY_ENTERS: bool> {
    /// The function's body.
    pub body: F,
    /// Dropped last, so that a cancelled call ends after the body's destructors have run.
    pub task: Task<BODY_ENTERS>,
}

impl<F: Future, const BODY_ENTERS: bool> Future for Traced<F, BODY_ENTERS> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        // SAFETY: nothing is moved out of it, and only `body` is treated as pinned.
        let Self { body, task } = unsafe { self.get_unchecked_mut() };
        // SAFETY: `body` stays where `self` was pinned until it is dropped: `Traced` has no `Drop` of its own, and it
        // is `Unpin` only if `F` is.
        task.poll(unsafe { Pin::new_unchecked(body) }, context)
    }
}

/// The same for a function that stays an `async fn`, and holds both parts in variables.
pub struct Borrowed<'a, F, const BODY_ENTERS: bool> {
    body: Pin<&'a mut F>,
    task: &'a mut Task<BODY_ENTERS>,
}

impl<F: Future, const BODY_ENTERS: bool> Future for Borrowed<'_, F, BODY_ENTERS> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let Self { body, task } = self.get_mut();
        task.poll(body.as_mut(), context)
    }
}

/// What links the polls of one call. Dropping it before the call has ended records a cancellation.
///
/// With `BODY_ENTERS`, the body begins by calling `enter_first_poll`.
pub struct Task<const BODY_ENTERS: bool> {
    probe: &'static Probe,
    /// With wakes, the handle of its waker. Or one of the two values below, since a flag would make each future eight bytes larger.
    id: u64,
}

/// No poll has been recorded yet, or the end has.
const NO_ID: u64 = 0;
const UNPOLLED: u64 = u64::MAX;

impl<const BODY_ENTERS: bool> Task<BODY_ENTERS> {
    /// A call of `probe`'s function.
    #[inline]
    pub fn new(probe: &'static Probe) -> Self {
        Self { probe, id: UNPOLLED }
    }

    /// A future that polls `body` as this task.
    #[inline]
    pub fn run<'a, F: Future>(&'a mut self, body: Pin<&'a mut F>) -> Borrowed<'a, F, BODY_ENTERS> {
        Borrowed { body, task: self }
    }

    #[inline(always)]
    fn poll<F: Future>(&mut self, body: Pin<&mut F>, context: &mut Context<'_>) -> Poll<F::Output> {
        let mut polling = Polling::new(self);
        // SAFETY: `polling` is next touched once the body has returned or unwound, and is dropped in this variable.
        // The context serves this one poll.
        let progress = body.poll(unsafe { polling.enter(context) });
        // A call between here and the return would make a debug build keep a second copy of the output.
        polling.outcome = if matches!(progress, Poll::Ready(_)) { Some(Outcome::Completed) } else { None };
        progress
    }

    /// Ends the task if it has an `outcome`, and in any case then the `poll`.
    #[inline(always)]
    fn leave(&mut self, outcome: Option<Outcome>, poll: Call) {
        let end_poll = move || drop(poll);
        let Some(outcome) = outcome else { return end_poll() };
        match mem::replace(&mut self.id, NO_ID) {
            NO_ID | UNPOLLED => end_poll(),
            // SAFETY: the id was just taken, and a poll's loan has ended.
            id => unsafe { engine::end_future(self.probe, id, outcome, end_poll) },
        }
        // It still is. But this lets the compiler leave out the test in a `drop` that follows.
        self.id = NO_ID;
    }
}

impl<const BODY_ENTERS: bool> Drop for Task<BODY_ENTERS> {
    #[inline]
    fn drop(&mut self) {
        self.leave(Some(Outcome::Cancelled), Call::none());
    }
}

/// The guard of one poll.
struct Polling<'a, const BODY_ENTERS: bool> {
    task: &'a mut Task<BODY_ENTERS>,
    /// `drop` takes it out. A second check after that would keep `drop` from being inlined.
    call: ManuallyDrop<Call>,
    /// The same. It has one if wakes are recorded.
    loan: ManuallyDrop<Option<Loan>>,
    /// How the task ends with this poll, if it does.
    outcome: Option<Outcome>,
    is_offered: bool,
    /// What was offered before this, which is something only in a signal handler.
    interrupted: Offer,
}

/// A first poll whose entry is left to the future's body, since only there are its parameters bound.
type Offer = Option<NonNull<Polling<'static, true>>>;

thread_local! {
    /// Set from the start of such a poll until its body's first statement. A pointer in the body would grow each future.
    static OFFERED: Cell<Offer> = const { Cell::new(None) };
}

impl<'a, const BODY_ENTERS: bool> Polling<'a, BODY_ENTERS> {
    #[inline]
    fn new(task: &'a mut Task<BODY_ENTERS>) -> Self {
        let (call, outcome) = (ManuallyDrop::new(Call::none()), Some(Outcome::Panicked));
        Self { task, call, loan: ManuallyDrop::new(None), outcome, is_offered: false, interrupted: None }
    }

    /// Records the entry, or offers that to the body. It gives what to poll that with.
    ///
    /// # Safety
    ///
    /// `self` must not be touched while the body is polled, and must then be dropped where it is, while `context`
    /// is still borrowed. The result must not be used after that poll.
    #[inline]
    unsafe fn enter<'c, 'w>(&mut self, mut context: &'c mut Context<'w>) -> &'c mut Context<'w> {
        let Task { probe, ref mut id } = *self.task;
        let is_first = *id == UNPOLLED;
        if is_first {
            *id = NO_ID;
        }
        if !probe.is_live() {
            return context;
        }
        if *id == NO_ID {
            *id = engine::begin_future(probe);
        }
        let mut task = *id;
        if engine::is_relay(task) {
            // SAFETY: the task has it from `begin_future`, and the rest is the caller's promise.
            unsafe {
                task = engine::task_of(task);
                self.loan = ManuallyDrop::new(Loan::new(id, context.waker()));
                context = self.loan.as_ref().map_or(context, |loan| loan.context());
            }
        }
        if BODY_ENTERS && is_first {
            (self.is_offered, self.interrupted) = (true, OFFERED.get());
            OFFERED.set(Some(NonNull::from(self).cast()));
        } else {
            self.call = ManuallyDrop::new(engine::enter_poll(probe, task, is_first));
        }
        context
    }
}

impl<const BODY_ENTERS: bool> Drop for Polling<'_, BODY_ENTERS> {
    #[inline]
    fn drop(&mut self) {
        if BODY_ENTERS && self.is_offered {
            OFFERED.set(self.interrupted);
        }
        // SAFETY: neither is used again.
        let (call, loan) = unsafe { (ptr::read(&self.call), ManuallyDrop::take(&mut self.loan)) };
        let (task, outcome) = (&mut *self.task, self.outcome);
        // All is read before this call, and nothing is left to clean up after it. Either would keep `drop` from being inlined.
        #[allow(clippy::drop_non_drop, reason = "only an engine that is inert has nothing to drop")]
        drop(loan);
        task.leave(outcome, ManuallyDrop::into_inner(call));
    }
}

/// Enters the first poll of the future whose body calls this. `describe` runs only if it is recorded.
#[inline]
pub fn enter_first_poll(describe: impl Fn(Entry) -> Call) {
    if let Some(mut offered) = OFFERED.take() {
        // SAFETY: it is in `OFFERED` only while a `Task::poll` further up this stack leaves it alone, and taking it
        // out has made this the only pointer in use.
        let Polling { task, call, .. } = unsafe { offered.as_mut() };
        // SAFETY: a task that is being polled has not given its handle up.
        let id = unsafe { engine::task_of(task.id) };
        **call = Entry { probe: task.probe, details: Details::of_poll(id, true, &[]) }.enter(describe);
    }
}
