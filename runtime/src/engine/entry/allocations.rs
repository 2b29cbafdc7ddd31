//! What a counting allocator runs.

use flightline_ring::Tally;

use super::hot::out_of_line;
use crate::engine::recording::heap;
use crate::engine::recording::losses::Lost;
use crate::engine::thread;

#[inline(always)]
pub(crate) fn counts_allocations() -> bool {
    let is_wanted = heap::is_wanted();
    if is_wanted {
        out_of_line();
    }
    is_wanted
}

/// Notes an allocation of `size` bytes, which takes the place of one of `freed` bytes.
#[inline(always)]
pub(crate) fn allocated(size: usize, freed: usize) {
    record(Some(Tally { count: 1, bytes: size as u64 }), (size as i64).wrapping_sub(freed as i64));
}

#[inline(always)]
pub(crate) fn freed(size: usize) {
    record(None, (size as i64).wrapping_neg());
}

// The same two, for the allocator that `cargo flightline` adds.

#[cfg(flightline_sleds)]
#[unsafe(no_mangle)]
extern "C" fn flightline_record_allocation(size: usize, freed: usize) {
    allocated(size, freed);
}

#[cfg(flightline_sleds)]
#[unsafe(no_mangle)]
extern "C" fn flightline_record_free(size: usize) {
    freed(size);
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
    #[cfg(flightline_sleds)]
    if let Some(host) = heap::host() {
        let size = made.map_or(0, |made| made.bytes as usize);
        let freed = size.wrapping_sub(growth as usize);
        host.inspect(|host| if made.is_some() { (host.allocated)(size, freed) } else { (host.freed)(freed) });
        return;
    }
    heap::note_allocator();
    thread::with_recorder_for_allocator(|recorder| {
        made.into_iter().for_each(|made| recorder.producer.allocations(made));
        recorder.heap.add(growth);
        if !recorder.heap.has_room_for(0) {
            recorder.heap.share();
            let now = recorder.now();
            if recorder.heap.is_due(now) {
                recorder.record_bytes_in_use(now);
            }
        }
    });
}

/// Ends the counter of bytes in use with this thread's last change to it.
pub(crate) fn record_last_bytes_in_use() {
    if heap::is_counted() {
        thread::with_recorder(Lost::Nothing, |recorder| recorder.record_bytes_in_use(recorder.now()));
    }
}
