//! Only Linux has counters and samples for a thread.

use flightline_format::event::PerfCounter;

use crate::engine::recording::settings::Settings;

pub(crate) struct Counters;

impl Counters {
    pub(crate) fn open(_settings: &Settings, _tid: u32) -> Self {
        Self
    }

    pub(crate) fn sample(&self, _take: impl FnMut(PerfCounter, u64)) {}
    pub(crate) fn close(&self) {}
    pub(crate) fn drop_log(&self) {}
}
