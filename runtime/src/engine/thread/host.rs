//! What a ring's producer gets from the rest of the runtime.

use std::sync::atomic::AtomicU64;

use flightline_ring::{Halves, Host};

use crate::engine::platform::{self, clock};
use crate::engine::recording;
use crate::engine::recording::clock::TickSource;
use crate::engine::recording::mailbox::MAILBOX;
use crate::engine::recording::settings::Settings;

pub(crate) struct RingHost {
    /// No trigger and no counter needs to see a mark.
    pub(crate) marks_skip_slow_path: bool,
    pub(super) tick_source: TickSource,
    pub(super) recording: u32,
    /// The backlog of chunks at which the writer is woken.
    wake_at: u64,
}

impl RingHost {
    pub(super) fn new(settings: &Settings, recording: u32) -> Self {
        Self {
            marks_skip_slow_path: settings.triggers.is_empty() && settings.counters.sampled.is_empty(),
            tick_source: recording::tick_source(),
            recording,
            wake_at: (settings.geometry.chunks as u64 / 8).clamp(1, 4),
        }
    }
}

impl Host for RingHost {
    fn now(&self) -> u64 {
        self.tick_source.now()
    }

    #[inline(always)]
    fn counter(&self) -> Halves {
        clock::counter()
    }

    #[inline(always)]
    fn prefetch_beyond(&self, cursor: *const AtomicU64) {
        platform::memory::prefetch_for_write::<1024>(cursor.addr());
    }

    fn cpu(&self) -> u16 {
        platform::thread::current_cpu()
    }

    fn chunk_filled(&self, backlog: u64) {
        if backlog >= self.wake_at {
            MAILBOX.wake_if_asleep();
        }
    }

    fn wait(&self) -> bool {
        recording::wait_for_room(self.recording)
    }

    fn freeze_epoch(&self) -> u64 {
        recording::freeze_epoch()
    }
}
