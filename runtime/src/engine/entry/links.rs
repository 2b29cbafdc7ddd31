//! The events that link one piece of work to another: wakes and flows.

use std::task::Waker;

use flightline_format::Event;

use super::{hot, task};
use crate::engine::platform::stack;
use crate::engine::{recording, thread};

/// A waker may outlive the recording that it was made for.
#[inline(always)]
pub(super) fn wake(task: u64) {
    if recording::has_wakes() && recording::is_enabled() {
        // The depth of the stack tells a timer's wakes from those of a task that has ended, at no cost. In a thread that
        // libc has started, the thread-locals lie at its top.
        hot::event(|| Event::Wake {
            task,
            site: thread::identity().wrapping_sub(stack::stack_pointer()) as u32,
        });
    }
}

/// It is a detail of whatever call is open, so that it keeps none that a minimum duration leaves out.
pub(super) fn note_waker(task: u64, waker: &Waker) {
    if recording::is_enabled() {
        hot::detail(|| Event::Waker { task, waker: waker.data().addr() as u64 });
    }
}

/// Gives the id of a new flow.
#[inline(never)]
pub(crate) fn begin_flow() -> u64 {
    let id = task::new_id();
    hot::event(|| Event::Flow { id });
    id
}

/// `id` is that of a flow or a task.
#[inline(never)]
pub(crate) fn follow(id: u64) {
    hot::event(|| Event::Follow { id });
}

#[inline(never)]
pub(crate) fn unfollow(id: u64) {
    hot::event(|| Event::Unfollow { id });
}
