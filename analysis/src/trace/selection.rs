//! The part of a trace that a report or an export covers.

use crate::trace::{ThreadId, Trace};

/// A range of time, with both of its ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// The first nanosecond.
    pub since: u64,
    /// The last nanosecond.
    pub until: u64,
}

impl Window {
    /// All of time.
    pub const ALL: Self = Self { since: 0, until: u64::MAX };

    /// Whether the moment lies in the window.
    #[inline]
    pub fn contains(self, time: u64) -> bool {
        self.since <= time && time <= self.until
    }

    /// Whether all of `start..=end` lies in the window.
    #[inline]
    pub(crate) fn holds(self, start: u64, end: u64) -> bool {
        self.since <= start && end <= self.until
    }

    /// Whether any of `start..=end` lies in the window.
    #[inline]
    pub(crate) fn touches(self, start: u64, end: u64) -> bool {
        self.since <= end && start <= self.until
    }

    /// The part of `start..=end` that lies in the window, if there is one.
    #[inline]
    pub(crate) fn cut(self, start: u64, end: u64) -> Option<(u64, u64)> {
        self.touches(start, end).then(|| (start.max(self.since), end.min(self.until)))
    }
}

/// Some threads, in a window.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    /// The threads, in rising order.
    pub threads: Vec<ThreadId>,
    /// The window.
    pub window: Window,
}

impl Selection {
    /// The whole trace.
    pub fn all(trace: &Trace) -> Self {
        Self { threads: trace.threads().iter().map(|thread| thread.id).collect(), window: Window::ALL }
    }

    pub(crate) fn has_thread(&self, thread: ThreadId) -> bool {
        self.threads.binary_search(&thread).is_ok()
    }
}
