//! `FLIGHTLINE_COUNTERS=allocations`: whether the allocator counts, and the bytes that are in use.
//!
//! All accesses are relaxed: the numbers guard no data.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use flightline_format::{Event, Text, Value};

const OFF: u8 = 0;
/// Counting is asked for, and no allocator has yet shown that it counts.
const AWAITED: u8 = 1;
const ON: u8 = 2;
/// This is a library whose calls the executable's runtime records, and so must its allocations.
#[cfg(flightline_sleds)]
const BY_HOST: u8 = 3;

/// What an allocator looks at. The one that `cargo flightline` adds is in another crate, and knows it by its symbol.
#[cfg_attr(flightline_sleds, unsafe(export_name = "flightline_counts_allocations"))]
static COUNTING: AtomicU8 = AtomicU8::new(OFF);

/// All that threads have [shared](Unshared::share). A forked child has its parent's heap, and so goes on with it.
static IN_USE: CachePadded<AtomicI64> = CachePadded::new(AtomicI64::new(0));
/// The recording began before the program's first allocation.
static IS_FROM_START: AtomicBool = AtomicBool::new(false);

pub(crate) fn begin(is_wanted: bool, is_from_start: bool) {
    IN_USE.store(0, Relaxed);
    IS_FROM_START.store(is_from_start, Relaxed);
    COUNTING.store(if is_wanted { AWAITED } else { OFF }, Relaxed);
}

/// What the executable's runtime exports for an allocator.
#[cfg(flightline_sleds)]
pub(crate) struct Host {
    pub(crate) counting: &'static AtomicU8,
    pub(crate) allocated: extern "C" fn(usize, usize),
    pub(crate) freed: extern "C" fn(usize),
}

#[cfg(flightline_sleds)]
static HOST: std::sync::OnceLock<Host> = std::sync::OnceLock::new();

/// For a library's constructor. If the host `is_about_to_count` or does, it gets all allocations from now on.
#[cfg(flightline_sleds)]
pub(crate) fn hand_to(host: Host, is_about_to_count: bool) {
    if (is_about_to_count || host.counting.load(Relaxed) != OFF) && HOST.set(host).is_ok() {
        COUNTING.store(BY_HOST, Relaxed);
    }
}

/// `None` unless allocations go to a host. That is given while it counts them.
#[cfg(flightline_sleds)]
pub(crate) fn host() -> Option<Option<&'static Host>> {
    (COUNTING.load(Relaxed) == BY_HOST).then(|| HOST.get().filter(|host| host.counting.load(Relaxed) != OFF))
}

/// Spares the allocator its calls, once the recording is over.
pub(crate) fn end() {
    COUNTING.store(OFF, Relaxed);
}

#[inline(always)]
pub(crate) fn is_wanted() -> bool {
    COUNTING.load(Relaxed) != OFF
}

/// Whether an allocator is known to count. Without one, a trace must not say that no call has allocated.
#[inline(always)]
pub(crate) fn is_counted() -> bool {
    COUNTING.load(Relaxed) == ON
}

pub(crate) fn note_allocator() {
    if !is_counted() {
        let _ = COUNTING.compare_exchange(AWAITED, ON, Relaxed, Relaxed);
    }
}

/// One thread's part in the counter of bytes in use.
pub(crate) struct Unshared {
    /// What it has allocated, less what it has freed, and has not yet added to the total.
    bytes: i64,
    /// What it has added to the total since it last recorded that, and the time at which it did.
    unrecorded: i64,
    recorded_at: u64,
    recording: u32,
}

impl Unshared {
    /// A thread shares its bytes in steps of this size, since all threads compete for the total's cache line.
    const STEP: u64 = 128 << 10;
    /// It records less than a leap only after a pause, or a buffer that comes and goes in each call would fill its ring.
    const LEAP: u64 = 4 << 20;
    const PAUSE: Duration = Duration::from_millis(1);

    pub(crate) fn new(recording: u32) -> Self {
        Self { bytes: 0, unrecorded: 0, recorded_at: 0, recording }
    }

    /// Whether it is less than a step with `growth` added.
    #[inline(always)]
    pub(crate) fn has_room_for(&self, growth: i64) -> bool {
        self.bytes.wrapping_add(growth).unsigned_abs() < Self::STEP
    }

    #[inline(always)]
    pub(crate) fn add(&mut self, growth: i64) {
        self.bytes = self.bytes.wrapping_add(growth);
    }

    /// Adds the bytes to the total.
    pub(crate) fn share(&mut self) {
        let bytes = std::mem::take(&mut self.bytes);
        if bytes != 0 && self.recording == super::number() {
            IN_USE.fetch_add(bytes, Relaxed);
            self.unrecorded = self.unrecorded.wrapping_add(bytes);
        }
    }

    /// Whether what it has shared is worth an event at the time `now`.
    pub(crate) fn is_due(&self, now: u64) -> bool {
        self.unrecorded.unsigned_abs() >= Self::LEAP
            || now.wrapping_sub(self.recorded_at) >= super::rate().ticks(Self::PAUSE)
    }

    /// The counter's value, to be recorded `now`, unless this thread has not changed it.
    pub(crate) fn take_counter(&mut self, now: u64) -> Option<Event<'static>> {
        self.share();
        if std::mem::take(&mut self.unrecorded) == 0 {
            return None;
        }
        self.recorded_at = now;
        let total = IN_USE.load(Relaxed);
        // A thread may free what another has yet to share.
        let (name, total) = if IS_FROM_START.load(Relaxed) {
            ("bytes in use", total.max(0))
        } else {
            ("change of bytes in use", total)
        };
        Some(Event::Counter { name: Text::new(name), value: Value::Signed(total) })
    }
}

impl Drop for Unshared {
    fn drop(&mut self) {
        self.share();
    }
}
