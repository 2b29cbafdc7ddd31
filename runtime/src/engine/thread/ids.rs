//! The ids of a recording's rings, and of its threads in its files. All accesses are relaxed: they guard no data.

use std::sync::atomic::Ordering::Relaxed;

use crate::engine::platform::sync::{AtomicU32, AtomicU64};

static RINGS: AtomicU32 = AtomicU32::new(0);
/// A bit for each kernel thread id that a ring has had. The kernel's ids end at 2^22.
static USED_TIDS: [AtomicU64; 1 << 16] = [const { AtomicU64::new(0) }; 1 << 16];

/// Forgets the last recording's threads. The ids of rings go on, since a late thread may still be making one.
pub(crate) fn reset() {
    if RINGS.load(Relaxed) != 0 {
        USED_TIDS.iter().filter(|bits| bits.load(Relaxed) != 0).for_each(|bits| bits.store(0, Relaxed));
    }
}

/// The id of a new ring for thread `os_tid`, and the thread's id in the file.
pub(super) fn for_new_ring(os_tid: u32) -> (u32, u32) {
    const FIRST_MADE_UP_TID: u32 = 1 << 23;
    let id = RINGS.fetch_add(1, Relaxed) + 1;
    let bit = 1 << (os_tid % 64);
    let is_new =
        USED_TIDS.get(os_tid as usize / 64).is_some_and(|bits| bits.fetch_or(bit, Relaxed) & bit == 0);
    (id, if is_new { os_tid } else { FIRST_MADE_UP_TID + id % (1 << 31) })
}
