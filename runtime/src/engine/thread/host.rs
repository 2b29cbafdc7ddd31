//! What a ring's producer gets from the rest of the runtime.

use std::sync::atomic::AtomicU64;

use flightline_ring::{Halves, Host};

use crate::engine::platform::{self, clock};
use crate::engine::recording;
use crate::engine::recording::clock::TickSource;
use crate::engine::recording::mailbox::MAILBOX;
use crate::engine::recording::settings::Settings;

pub(crate) struct RingHost {
    /// No trigger and no counter needs to see a mark or a frame.
    pub(crate) marks_skip_slow_path: bool,
    pub(super) tick_source: TickSource,
    pub(super) recording: u32,
    /// The backlog of chunks at which the writer is woken.
    wake_at: u64,
    /// The writer is woken for each chunk, so that a new hot function is muted at once.
    has_budget: bool,
}

impl RingHost {
    pub(super) fn new(settings: &Settings, recording: u32) -> Self {
        Self {
            marks_skip_slow_path: settings.triggers.is_empty()
                && settings.counters.sampled.is_empty()
                && !settings.counters.allocations,
            tick_source: recording::tick_source(),
            recording,
            wake_at: (settings.geometry.chunks as u64 / 8).clamp(1, 4),
            has_budget: settings.budget.is_some(),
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
        if backlog >= self.wake_at || self.has_budget {
            MAILBOX.wake_if_asleep();
        }
        // With more busy threads than cores, the rings would be full before the writer had its turn to mute.
        #[cfg(flightline_sleds)]
        if backlog >= self.wake_at && self.has_budget {
            platform::thread::yield_core();
        }
    }

    fn chunk_opened_to_overwrite(&self) {
        if self.has_budget {
            MAILBOX.wake_if_asleep();
        }
    }

    fn wait(&self) -> bool {
        recording::wait_for_room(self.recording)
    }

    fn freeze_epoch(&self) -> u64 {
        recording::freeze_epoch()
    }

    fn wants_aftermath(&self) -> bool {
        recording::has_wakes()
    }
}
