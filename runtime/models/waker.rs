//! A future's relay, and the clones of its waker. Each wake must reach the executor once, each clone of the executor's
//! waker must be dropped once, and each relay must be freed once, after its last use.

use std::cell::{Cell, RefCell};
use std::ptr;
use std::rc::Rc;
use std::task::{RawWaker, RawWakerVTable, Waker};

use crate::engine::entry::waker::{Loan, give_up, new_relay};
use crate::engine::platform::sync::{model, spawn};

/// Its counts are hidden from loom, so that they order nothing. Loom runs all threads on one of the system's.
#[derive(Default)]
struct Executor {
    /// Each clone has its own data, so loom can follow its uses. But then no two pass `will_wake`.
    has_distinct_clones: bool,
    wakes: Cell<usize>,
    wakers: Cell<usize>,
    data: RefCell<Vec<Rc<Data>>>,
}

struct Data {
    executor: *const Executor,
    is_live: loom::cell::Cell<bool>,
}

static VTABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake_by_ref, release);

fn parts<'a>(data: *const ()) -> (&'a Executor, &'a Data) {
    // SAFETY: the executor keeps all data, and outlives the threads of its model.
    let (executor, data) = unsafe { (&*(*data.cast::<Data>()).executor, &*data.cast::<Data>()) };
    assert!(executor.wakers.get() > 0 && data.is_live.get(), "a waker is used after it is dropped");
    (executor, data)
}

fn clone(data: *const ()) -> RawWaker {
    let (executor, _) = parts(data);
    executor.wakers.set(executor.wakers.get() + 1);
    RawWaker::new(if executor.has_distinct_clones { executor.new_data() } else { data }, &VTABLE)
}

fn wake(data: *const ()) {
    wake_by_ref(data);
    release(data);
}

fn wake_by_ref(data: *const ()) {
    let (executor, _) = parts(data);
    executor.wakes.set(executor.wakes.get() + 1);
}

fn release(data: *const ()) {
    let (executor, data) = parts(data);
    executor.wakers.set(executor.wakers.get() - 1);
    if executor.has_distinct_clones {
        data.is_live.set(false);
    }
}

impl Executor {
    fn new(has_distinct_clones: bool) -> Self {
        Self { has_distinct_clones, ..Self::default() }
    }

    fn new_data(&self) -> *const () {
        let data = Rc::new(Data { executor: self, is_live: loom::cell::Cell::new(true) });
        self.data.borrow_mut().push(data.clone());
        Rc::as_ptr(&data).cast()
    }

    fn waker(&self) -> Waker {
        self.wakers.set(self.wakers.get() + 1);
        // SAFETY: each model ends with `check`, which finds no waker left.
        unsafe { Waker::new(self.new_data(), &VTABLE) }
    }

    /// Drops what must be the last `waker`.
    fn check(&self, waker: Waker, wakes: usize) {
        drop(waker);
        assert_eq!((self.wakes.get(), self.wakers.get()), (wakes, 0));
    }
}

/// Uses a relay as a traced future does.
struct Task(u64);

impl Task {
    fn new() -> Self {
        Self(new_relay(1))
    }

    fn poll<T>(&mut self, outer: &Waker, body: impl FnOnce(&Waker) -> T) -> T {
        // SAFETY: the handle is a relay's, and the loan ends with this call.
        let loan = unsafe { Loan::new(&mut self.0, outer) }.unwrap();
        // SAFETY: it serves this one poll.
        body(unsafe { loan.context() }.waker())
    }

    fn end(self) {
        // SAFETY: no loan outlasts `poll`, and this uses the handle up.
        assert_eq!(unsafe { give_up(self.0) }, 1);
    }
}

/// Runs a model with both kinds of executor.
macro_rules! models {
    ($preemptions:expr, $body:expr) => {
        model($preemptions, || $body(false));
        model($preemptions, || $body(true));
    };
}

#[test]
fn a_wake_during_the_next_poll_arrives_once() {
    models!(3, |distinct| {
        let (executor, mut task) = (Executor::new(distinct), Task::new());
        let outer = executor.waker();
        let first = task.poll(&outer, Waker::clone);
        let other = spawn(|| first.wake());
        let second = task.poll(&outer, |lent| {
            lent.wake_by_ref();
            lent.clone()
        });
        second.wake();
        task.end();
        other.join().unwrap();
        executor.check(outer, 3);
    });
}

#[test]
fn a_clone_wakes_the_executor_of_the_poll_that_made_it() {
    models!(3, |distinct| {
        let (old, new, mut task) = (Executor::new(distinct), Executor::new(distinct), Task::new());
        let (old_waker, new_waker) = (old.waker(), new.waker());
        let first = task.poll(&old_waker, Waker::clone);
        let other = spawn(|| first.wake());
        let second = task.poll(&new_waker, Waker::clone);
        second.wake_by_ref();
        second.wake();
        task.end();
        other.join().unwrap();
        old.check(old_waker, 1);
        new.check(new_waker, 2);
    });
}

#[test]
fn a_kept_clone_matches_the_next_poll_while_another_is_dropped() {
    model(3, || {
        let (executor, mut task) = (Executor::new(false), Task::new());
        let outer = executor.waker();
        let (kept, dropped) = task.poll(&outer, |lent| (lent.clone(), lent.clone()));
        let other = spawn(|| drop(dropped));
        assert!(task.poll(&outer, |lent| kept.will_wake(lent)));
        drop(kept);
        other.join().unwrap();
        // A future that kept the executor's waker would keep its own task alive.
        executor.check(outer, 0);
        task.end();
    });
}

#[test]
fn clones_may_outlive_their_future() {
    models!(3, |distinct| {
        let (executor, mut task) = (Executor::new(distinct), Task::new());
        let outer = executor.waker();
        let (woken, dropped) = task.poll(&outer, |lent| (lent.clone(), lent.clone()));
        let others = [
            spawn(|| woken.wake()),
            spawn(move || {
                dropped.wake_by_ref();
                drop(dropped);
            }),
        ];
        task.end();
        others.into_iter().for_each(|other| other.join().unwrap());
        executor.check(outer, 2);
    });
}

#[test]
fn a_wake_may_come_before_its_poll_ends() {
    models!(3, |distinct| {
        let (executor, mut task) = (Executor::new(distinct), Task::new());
        let outer = executor.waker();
        let other = task.poll(&outer, |lent| {
            let clone = lent.clone();
            spawn(|| clone.wake())
        });
        task.end();
        other.join().unwrap();
        executor.check(outer, 1);
    });
}

#[test]
fn two_threads_may_clone_the_lent_waker_at_once() {
    models!(3, |distinct| {
        let (executor, mut task) = (Executor::new(distinct), Task::new());
        let outer = executor.waker();
        let theirs = task.poll(&outer, |lent| {
            // SAFETY: the thread is joined within the poll.
            let shared = unsafe { &*ptr::from_ref(lent) };
            let other = spawn(move || {
                shared.wake_by_ref();
                shared.clone()
            });
            let ours = lent.clone();
            ours.wake();
            other.join().unwrap()
        });
        task.end();
        theirs.wake();
        executor.check(outer, 3);
    });
}

#[test]
fn a_nested_future_wakes_the_executor_without_its_parent() {
    models!(2, |distinct| {
        let (executor, mut parent, mut child) = (Executor::new(distinct), Task::new(), Task::new());
        let outer = executor.waker();
        let (childs, parents) = parent.poll(&outer, |lent| (child.poll(lent, Waker::clone), lent.clone()));
        let others = [spawn(|| childs.wake()), spawn(|| parents.wake())];
        let last = parent.poll(&outer, |lent| child.poll(lent, Waker::clone));
        child.end();
        parent.end();
        last.wake();
        others.into_iter().for_each(|other| other.join().unwrap());
        executor.check(outer, 3);
    });
}
