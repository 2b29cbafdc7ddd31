//! All that one thread has for one recording, in one mapping.

use std::cell::UnsafeCell;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use flightline_format::Event;
use flightline_ring::{Host, Identity, LeaveOut, Producer, Ring, Token};

use super::counters::Counters;
use super::host::RingHost;
use super::ids;
use super::memory::{RingMemory, ThreadMemory};
use crate::config::rules::MAX_TRIGGERS;
use crate::engine::platform::memory::{Mapping, page_size};
use crate::engine::platform::stack::AlternateStack;
use crate::engine::platform::sync::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use crate::engine::platform::thread::OsThread;
use crate::engine::platform::{self, OsResult};
use crate::engine::recording;
use crate::engine::recording::heap::Unshared;
use crate::engine::recording::settings::Settings;

/// A state's mapping is two pages, of whatever size. The first ends with this many bytes for the state and for the
/// details of held calls, and the second has the [`HotPathGate`], which is so always at the same distance.
const STATE_ROOM: usize = 4096;
const HELD_BYTES: usize = STATE_ROOM - size_of::<ThreadState>();
/// Not a multiple of 4 KiB: a load waits for a recent store that is such a distance away, as the cursor's would be.
const GATE_OFFSET: usize = STATE_ROOM + 2048;

#[cfg(flightline_sleds)]
pub(super) const LIMIT_OFFSET: usize = GATE_OFFSET + std::mem::offset_of!(HotPathGate, limit);

/// Where the state is in its mapping.
const fn state_offset(page_size: usize) -> usize {
    page_size - STATE_ROOM
}

/// One thread's state for one trigger rule.
#[derive(Clone, Copy, Default)]
pub(crate) struct TriggerWatch {
    /// The limit in ticks, roughly and on the low side, so that a fast call touches nothing shared.
    pub(crate) rough_limit: u64,
    /// The time of the latest mark that the rule names.
    pub(crate) last_mark: u64,
}

/// What only the thread itself touches.
#[repr(C)]
pub(crate) struct Recorder {
    pub(crate) producer: Producer<'static, RingHost>,
    /// The task and the token of the latest poll, if that was the task's first.
    pub(crate) first_poll_of: (u64, Token),
    pub(crate) has_triggers: bool,
    /// When this thread last met a trigger, on `CLOCK_MONOTONIC`.
    pub(crate) trigger_met_ns: u64,
    pub(crate) triggers: [TriggerWatch; MAX_TRIGGERS],
    pub(crate) heap: Unshared,
    /// Those of the state that holds this recorder.
    pub(super) counters: *const Counters,
    pub(super) alternate_stack: Option<AlternateStack>,
}

impl Recorder {
    #[inline]
    pub(crate) fn now(&self) -> u64 {
        self.producer.host().now()
    }

    pub(crate) fn recording(&self) -> u32 {
        self.producer.host().recording
    }

    pub(crate) fn sample_counters(&mut self, now: u64) {
        // SAFETY: a recorder is only used inside its state, which `attach` pointed this to.
        unsafe { &*self.counters }.sample(|counter, total| {
            self.producer.event(&Event::PerfSample { counter, total }, now);
        });
        self.record_bytes_in_use(now);
    }

    pub(crate) fn record_bytes_in_use(&mut self, now: u64) {
        if let Some(counter) = self.heap.take_counter(now) {
            self.producer.event_outside_short_calls(&counter, now);
        }
    }
}

/// A page that reads as zeros in a forked child, even after a raw `clone` that runs no handler of ours.
struct HotPathGate {
    /// The producer's limit for the hot path, or 0 to send the thread down the slow one.
    limit: AtomicUsize,
    /// The recording that the ring belongs to.
    recording: AtomicU32,
}

/// One thread's part in one recording.
#[repr(C)]
pub(crate) struct ThreadState {
    pub(super) recorder: UnsafeCell<Recorder>,
    #[cfg(flightline_sleds)]
    pub(crate) sled_calls: super::sled_calls::SledCalls,
    /// It borrows `memory`, as the producer does.
    pub(super) ring: Ring<'static>,
    pub(super) memory: RingMemory,
    /// The one that holds this state.
    mapping: ManuallyDrop<Mapping>,
    pub(crate) counters: Counters,
    /// The thread has ended, or has moved on to another ring.
    pub(super) left: AtomicBool,
    /// It has ended a task, or a frame that another thread began. Relaxed: a reader needs it only once
    /// that record is overwritten, and later records publish it.
    pub(crate) ends_others_work: AtomicBool,
    pub(super) next_new: AtomicPtr<ThreadState>,
    pub(crate) os_thread: OsThread,
    pub(crate) is_main: bool,
    /// The counter just before its first event.
    pub(crate) began: u64,
    /// The thread's CPU time at its first event, if there is a budget.
    pub(crate) cpu_ns_at_start: u64,
}

impl ThreadState {
    #[inline(never)]
    pub(super) fn new(settings: &Settings, recording: u32) -> OsResult<NonNull<Self>> {
        let os_thread = OsThread::current();
        let (os_tid, is_main) = (os_thread.id(), platform::thread::is_main(&os_thread));
        let name = if is_main { *b"main\0\0\0\0\0\0\0\0\0\0\0\0" } else { platform::thread::own_name() };
        let (id, tid) = ids::for_new_ring(os_tid);
        let ThreadMemory { for_state: mapping, ring: memory } =
            super::spares::take(recording).map_or_else(|| ThreadMemory::new(settings, id), Ok)?;
        let place = mapping.start().wrapping_add(state_offset(page_size()));
        // `gate` makes its pointer from an address.
        place.expose_provenance();
        // SAFETY: the ring borrows only mappings, and is dropped with the memory that owns them.
        let ring: Ring<'static> = unsafe { &*ptr::from_ref(&memory) }
            .create_ring(settings.geometry, Identity { id, tid, os_tid, name });
        #[cfg(flightline_sleds)]
        let sled_calls = super::sled_calls::SledCalls::new(settings)?;
        let counters = Counters::open(settings, os_tid);
        let host = RingHost::new(settings, recording);
        let rate = recording::rate();
        let leave_out =
            LeaveOut { shorter_than: rate.ticks(settings.min_duration), deeper_than: settings.max_depth };
        // SAFETY: these bytes of the mapping are the producer's alone, and live as long as it does.
        let held = unsafe { std::slice::from_raw_parts_mut(place.add(size_of::<Self>()), HELD_BYTES) };
        let state = Self {
            recorder: UnsafeCell::new(Recorder {
                producer: Producer::new(ring, host, settings.when_full, leave_out, held),
                first_poll_of: (0, 0),
                has_triggers: !settings.triggers.is_empty(),
                trigger_met_ns: 0,
                triggers: std::array::from_fn(|index| {
                    let limit = settings.triggers.get(index).map_or(0, |rule| rate.ticks(rule.limit));
                    TriggerWatch { rough_limit: limit / 8 * 7, last_mark: 0 }
                }),
                heap: Unshared::new(recording),
                counters: ptr::null(),
                alternate_stack: None,
            }),
            #[cfg(flightline_sleds)]
            sled_calls,
            ring,
            memory,
            mapping: ManuallyDrop::new(mapping),
            counters,
            left: AtomicBool::new(false),
            ends_others_work: AtomicBool::new(false),
            next_new: AtomicPtr::new(ptr::null_mut()),
            is_main,
            began: recording::tick_source().now(),
            cpu_ns_at_start: settings.budget.map_or(0, |_| os_thread.cpu_time_ns()),
            os_thread,
        };
        // SAFETY: the place is in the new mapping, is aligned to 4 KiB, and has room for a state.
        unsafe {
            let place = NonNull::new_unchecked(place).cast::<Self>();
            place.write(state);
            place.as_ref().gate().recording.store(recording, Relaxed);
            Ok(place)
        }
    }

    /// # Safety
    ///
    /// `state` is from [`ThreadState::new`], and nobody uses it any more.
    pub(super) unsafe fn free(state: NonNull<Self>) {
        // SAFETY: the caller's promise. The mapping is taken out once, and outlives the drop of what it holds.
        unsafe {
            let _mapping = ManuallyDrop::take(&mut (*state.as_ptr()).mapping);
            state.drop_in_place();
        }
    }

    /// Frees all that only the thread itself needed, and says how many bytes the ring still takes.
    pub(super) fn shrink(&mut self) -> usize {
        self.counters.close();
        #[cfg(flightline_sleds)]
        self.sled_calls.shrink();
        self.recorder.get_mut().alternate_stack = None;
        self.recorder.get_mut().heap.share();
        // SAFETY: it is that memory's ring. The producer has the other copy, and `&mut self` shows that it is done.
        unsafe { self.memory.shrink(&mut self.ring) }
    }

    /// It is not a field, because a value of two aligned pages would not fit on a signal handler's stack.
    #[inline(always)]
    fn gate(&self) -> &HotPathGate {
        // SAFETY: a state only exists in its mapping, whose second page holds nothing else. Zeros are a `HotPathGate`.
        unsafe { &*ptr::with_exposed_provenance(ptr::from_ref(self).addr() + GATE_OFFSET) }
    }

    pub(crate) fn ring(&self) -> Ring<'_> {
        self.ring
    }

    pub(crate) fn recording(&self) -> u32 {
        self.gate().recording.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_current(&self) -> bool {
        self.recording() == recording::number() && self.recording() != 0
    }

    /// The producer's limit for the hot path, or 0.
    #[inline(always)]
    pub(super) fn limit(&self) -> usize {
        // Relaxed: other threads only ever store 0, and a few records after that do no harm.
        self.gate().limit.load(Relaxed)
    }

    /// Does in a forked child what the kernel does to the gate, in case that cannot.
    pub(super) fn invalidate_after_fork(&self) {
        // Relaxed: the child has one thread.
        self.gate().recording.store(0, Relaxed);
        self.gate().limit.store(0, Relaxed);
    }

    /// How many calls may have been left out of its ring, and some functions of the `latest` of them.
    pub(crate) fn left_out_calls(&self, _latest: u64) -> (u64, impl Iterator<Item = u32>) {
        #[cfg(flightline_sleds)]
        {
            let calls = self.sled_calls.left_out.as_ref();
            (calls.map_or(0, |it| it.count()), calls.into_iter().flat_map(move |it| it.sample(_latest)))
        }
        #[cfg(not(flightline_sleds))]
        (0, std::iter::empty())
    }

    /// The slow path may close any call, or refuse one.
    #[inline(always)]
    pub(super) fn forget_closed_sled_calls(&self, _recorder: &Recorder) {
        #[cfg(flightline_sleds)]
        self.sled_calls.forget_beyond(_recorder.producer.innermost_slot());
    }

    /// Opens the hot path as far as the producer allows, after the slow path has used it.
    #[inline]
    pub(super) fn set_limit(&self, recorder: &Recorder) {
        let open = recorder.producer.host().tick_source.is_counter() && recording::install_late_handlers();
        let limit = if open { recorder.producer.limit() } else { 0 };
        if limit != self.limit() {
            // SeqCst, with `close_hot_path` and the end of the recording: either that store of 0 comes after this one, or
            // this thread sees that the recording is over.
            self.gate().limit.store(limit, SeqCst);
            if !self.is_current() {
                self.close_hot_path();
            }
        }
    }

    /// Sends the thread down the slow path, where it finds that the recording is over.
    pub(crate) fn close_hot_path(&self) {
        self.gate().limit.store(0, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gate_is_alone_in_the_page_that_a_fork_wipes() {
        for page in [4 << 10, 16 << 10, 64 << 10] {
            let (state, gate) = (state_offset(page), state_offset(page) + GATE_OFFSET);
            assert!(state + size_of::<ThreadState>() + HELD_BYTES <= page);
            assert!(page <= gate && gate + size_of::<HotPathGate>() <= 2 * page);
        }
    }
}
