//! The shortest way to a thread's producer, which is open in an executable.

use std::mem::offset_of;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use flightline_ring::Producer;

use super::host::RingHost;
use super::{Local, NOT_BORROWED, ThreadState};
use crate::engine::platform::near;

/// How far each thread's `Local` is from its pointer, or 0. Relaxed: either value is right.
static DISTANCE: AtomicUsize = AtomicUsize::new(0);

/// # Safety
///
/// This code is in the executable.
pub(crate) unsafe fn open() {
    DISTANCE.store(near::distance_to(super::identity()), Relaxed);
}

/// As [`with_producer`](super::with_producer), but in a library it always declines. `work` must not unwind.
#[inline(always)]
pub(crate) fn with_producer<T>(
    work: impl FnOnce(&mut Producer<'static, RingHost>, usize) -> Option<T>,
) -> Option<T> {
    const { assert!(offset_of!(Local, borrower) == 0 && offset_of!(Local, state) == 8 && NOT_BORROWED == 1) };
    let distance = DISTANCE.load(Relaxed);
    // SAFETY: these are the steps of `Local::borrow`, `Borrowed::recorder` and its drop, on the same words.
    unsafe {
        let state = &*near::take_if_odd::<ThreadState>(distance)?;
        let result = work(&mut (*state.recorder.get()).producer, state.limit());
        near::give_back(distance);
        result
    }
}
