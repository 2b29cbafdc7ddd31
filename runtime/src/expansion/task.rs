//! One asynchronous call: each poll is a call on the thread that ran it, and a task id links them.

use std::mem;
use std::pin::Pin;
use std::task::{self, Context};

use crate::engine::{Call, Callsite, Details, Outcome, Poll, new_task_id};
use crate::value::Value;

/// What is known about one asynchronous call. Dropping it before the call has ended records a cancellation.
pub struct Task {
    callsite: &'static Callsite,
    /// Zero until a poll is recorded, and again once the end is.
    id: u64,
    stage: Stage,
}

enum Stage {
    Unpolled,
    /// The first poll has been entered ahead of time, by [`Task::begin`].
    Entered(FirstPoll),
    Polled,
}

struct FirstPoll(Call);

// SAFETY: a `Call` must end on the thread that entered it. Generated code awaits a begun task at once, with no
// suspension in between, and that poll takes the guard out. So no future that could move holds one.
unsafe impl Send for FirstPoll {}

impl Task {
    /// A call that records nothing until it is polled.
    #[inline]
    pub fn new(callsite: &'static Callsite) -> Self {
        Self { callsite, id: 0, stage: Stage::Unpolled }
    }

    /// Enters the first poll now, while the `arguments` have not yet moved into the body. The caller must await
    /// [`Task::run`] next.
    #[inline]
    pub fn begin(callsite: &'static Callsite, arguments: &[(&str, Value<'_>)]) -> Self {
        let id = new_task_id();
        let poll = Some(Poll { task: id, first: true });
        let call = callsite.enter_with(Details { caller: None, poll, arguments });
        Self { callsite, id, stage: Stage::Entered(FirstPoll(call)) }
    }

    /// A future that behaves as `body` does.
    #[inline]
    pub fn run<F: Future>(self, body: F) -> Running<F> {
        Running { body, task: self }
    }

    #[inline]
    fn enter_poll(&mut self) -> Call {
        let first = match mem::replace(&mut self.stage, Stage::Polled) {
            Stage::Entered(FirstPoll(call)) => return call,
            Stage::Unpolled => true,
            Stage::Polled => false,
        };
        if !self.callsite.is_live() {
            return Call::none();
        }
        if self.id == 0 {
            self.id = new_task_id();
        }
        let poll = Some(Poll { task: self.id, first });
        self.callsite.enter_with(Details { caller: None, poll, arguments: &[] })
    }

    #[inline]
    fn end(&mut self, outcome: Outcome) {
        if self.id != 0 {
            self.callsite.end_task(mem::take(&mut self.id), outcome);
        }
    }
}

impl Drop for Task {
    #[inline]
    fn drop(&mut self) {
        self.end(Outcome::Cancelled);
    }
}

/// The body of a traced `async fn`.
pub struct Running<F> {
    body: F,
    /// Dropped after `body`, so that a cancelled call ends after its destructors have run.
    task: Task,
}

/// Ends its task as panicked, unless it is forgotten.
struct Unwinding<'a>(&'a mut Task);

impl Drop for Unwinding<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.end(Outcome::Panicked);
    }
}

impl<F: Future> Future for Running<F> {
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> task::Poll<F::Output> {
        // SAFETY: `body` is pinned again below, and `task` is never treated as pinned.
        let Self { body, task } = unsafe { self.get_unchecked_mut() };
        // SAFETY: `body` stays where `self` was pinned: nothing else reaches the field, `Running` has no `Drop` of
        // its own, and it is `Unpin` only if `F` is.
        let body = unsafe { Pin::new_unchecked(body) };

        let _call = task.enter_poll();
        let unwinding = Unwinding(task);
        let progress = body.poll(context);
        mem::forget(unwinding);
        if progress.is_ready() {
            task.end(Outcome::Completed);
        }
        progress
    }
}
