//! What a counting allocator runs.

use flightline_ring::Tally;

use crate::engine::recording::heap;
use crate::engine::recording::losses::Lost;
use crate::engine::thread;

/// Notes an allocation of `size` bytes, which takes the place of one of `freed` bytes.
#[inline(always)]
pub(crate) fn allocated(size: usize, freed: usize) {
    if heap::is_wanted() {
        record_allocation(size, freed);
    }
}

#[inline(always)]
pub(crate) fn freed(size: usize) {
    if heap::is_wanted() {
        record_free(size);
    }
}

// An allocator must not unwind, and with `extern "C"` these cannot.

#[cfg_attr(flightline_sleds, unsafe(export_name = "flightline_record_allocation"))]
#[inline(never)]
extern "C" fn record_allocation(size: usize, freed: usize) {
    record(Some(Tally { count: 1, bytes: size as u64 }), (size as i64).wrapping_sub(freed as i64));
}

#[cfg_attr(flightline_sleds, unsafe(export_name = "flightline_record_free"))]
#[inline(never)]
extern "C" fn record_free(size: usize) {
    record(None, (size as i64).wrapping_neg());
}

#[inline(always)]
fn record(made: Option<Tally>, growth: i64) {
    let recorded = thread::with_hot_recorder(|recorder, limit| {
        if !heap::is_counted() || !recorder.heap.has_room_for(growth) {
            return None;
        }
        if let Some(made) = made {
            // SAFETY: `with_hot_recorder` gives the producer's current limit, or 0.
            unsafe { recorder.producer.try_allocations(limit, made) }?;
        }
        recorder.heap.add(growth);
        Some(())
    });
    if recorded.is_none() {
        record_slowly(made, growth);
    }
}

#[cold]
#[inline(never)]
fn record_slowly(made: Option<Tally>, growth: i64) {
    heap::note_allocator();
    thread::with_recorder_for_allocator(|recorder| {
        made.into_iter().for_each(|made| recorder.producer.allocations(made));
        recorder.heap.add(growth);
        if !recorder.heap.has_room_for(0) {
            recorder.record_bytes_in_use(recorder.now());
        }
    });
}

/// Ends the counter of bytes in use with this thread's last change to it.
pub(crate) fn record_last_bytes_in_use() {
    if heap::is_counted() {
        thread::with_recorder(Lost::Nothing, |recorder| recorder.record_bytes_in_use(recorder.now()));
    }
}
