//! What a ring's producer gets from the rest of the runtime.

use std::sync::atomic::AtomicU64;

use flightline_ring::{Halves, Host};

use crate::engine::clock::{self, Ticker};
use crate::engine::mailbox::MAILBOX;
use crate::engine::settings::Settings;
use crate::engine::{current, sys, trigger};

pub(in crate::engine) struct Surroundings {
    /// No trigger and no counter needs to see a mark.
    pub(in crate::engine) marks_are_plain: bool,
    pub(super) ticker: Ticker,
    pub(super) recording: u32,
    /// The backlog of chunks at which the writer is woken.
    wake_at: u64,
}

impl Surroundings {
    pub(super) fn new(settings: &Settings, recording: u32) -> Self {
        Self {
            marks_are_plain: settings.triggers.is_empty() && settings.counters.sampled.is_empty(),
            ticker: current::ticker(),
            recording,
            wake_at: (settings.geometry.chunks as u64 / 8).clamp(1, 4),
        }
    }
}

impl Host for Surroundings {
    fn now(&self) -> u64 {
        self.ticker.now()
    }

    #[inline(always)]
    fn counter(&self) -> Halves {
        clock::counter()
    }

    #[inline(always)]
    fn prefetch_beyond(&self, cursor: *const AtomicU64) {
        sys::memory::prefetch_for_write::<1024>(cursor.addr());
    }

    fn cpu(&self) -> u16 {
        sys::thread::current_cpu()
    }

    fn chunk_filled(&self, backlog: u64) {
        if backlog >= self.wake_at {
            MAILBOX.wake_if_asleep();
        }
    }

    fn wait(&self) -> bool {
        MAILBOX.wait_for_room(self.recording)
    }

    fn freeze_epoch(&self) -> u64 {
        trigger::freeze_epoch()
    }
}
