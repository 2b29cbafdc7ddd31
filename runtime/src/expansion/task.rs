//! One asynchronous call: each poll is a call on the thread that ran it, and a task id links them.

use std::mem;
use std::pin::Pin;
use std::task::{self, Context};

use crate::engine::{Call, Details, Outcome, Probe};
use crate::value::Value;

/// The future of a traced `async fn`.
///
/// `start` owns the function's parameters. The first poll calls it, to record arguments and make the body.
#[inline]
pub fn task<S, F>(probe: &'static Probe, start: S) -> Traced<S, F>
where
    S: FnOnce(&mut FirstPoll) -> F,
    F: Future,
{
    Traced::Unpolled { start: Some(start), probe }
}

/// See [`task()`].
///
/// Each type between a future and the one it awaits counts towards the user's `recursion_limit`, so `body` is a
/// direct field of this one.
#[allow(missing_docs, reason = "only this module builds or matches it")]
pub enum Traced<S, F> {
    Unpolled { start: Option<S>, probe: &'static Probe },
    // `task` is dropped last, so that a cancelled call ends after the body's destructors have run.
    Polled { body: F, task: Task },
}

/// What links the polls of one call. Dropping it before the call has ended records a cancellation.
pub struct Task {
    probe: &'static Probe,
    /// Zero until a poll is recorded, and again once the end is.
    id: u64,
}

impl Task {
    #[inline]
    fn enter(&mut self, first: bool, arguments: &[(&str, Value<'_>)]) -> Call {
        if self.id == 0 {
            self.id = self.probe.begin_task();
        }
        self.probe.enter_with(Details::of_poll(self.id, first, arguments))
    }

    /// Ends the task, and then `last_poll`.
    #[inline]
    fn end(&mut self, outcome: Outcome, last_poll: Option<Call>) {
        if self.id != 0 {
            let id = mem::take(&mut self.id);
            self.probe.end_task(id, outcome);
            drop(last_poll);
            self.probe.judge_task(id);
        }
    }
}

impl Drop for Task {
    #[inline]
    fn drop(&mut self) {
        self.end(Outcome::Cancelled, None);
    }
}

/// The first poll of a task, before it is entered.
pub struct FirstPoll {
    task: Task,
    call: Option<Call>,
}

impl FirstPoll {
    /// Whether the poll is to be recorded. If not, the arguments are not read.
    #[inline]
    pub fn is_live(&self) -> bool {
        self.task.probe.is_live()
    }

    /// Records the entry, with the function's arguments.
    #[inline]
    pub fn enter(&mut self, arguments: &[(&str, Value<'_>)]) {
        self.call = Some(self.task.enter(true, arguments));
    }
}

/// Ends its task as panicked, unless it is forgotten.
struct Unwinding<'a>(&'a mut Task);

impl Drop for Unwinding<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.end(Outcome::Panicked, None);
    }
}

impl<S, F> Future for Traced<S, F>
where
    S: FnOnce(&mut FirstPoll) -> F,
    F: Future,
{
    type Output = F::Output;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> task::Poll<F::Output> {
        // SAFETY: only `body` is ever treated as pinned, and `this` is overwritten only while it has none.
        let this = unsafe { self.get_unchecked_mut() };
        let call = match this {
            Self::Polled { task, .. } => task.probe.is_live().then(|| task.enter(false, &[])),
            Self::Unpolled { start, probe } => {
                let mut first = FirstPoll { task: Task { probe, id: 0 }, call: None };
                let start = start.take().expect("only the first poll takes it");
                *this = Self::Polled { body: start(&mut first), task: first.task };
                first.call
            }
        };
        let Self::Polled { body, task } = this else { unreachable!("the first poll has made the body") };
        // SAFETY: `body` stays where `self` was pinned until it is dropped: this function never moves it, `Traced`
        // has no `Drop` of its own, and it is `Unpin` only if `F` is.
        let body = unsafe { Pin::new_unchecked(body) };

        let unwinding = Unwinding(task);
        let progress = body.poll(context);
        mem::forget(unwinding);
        if progress.is_ready() {
            task.end(Outcome::Completed, call);
        }
        progress
    }
}
