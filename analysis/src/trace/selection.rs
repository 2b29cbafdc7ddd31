//! The part of a trace that a report or an export covers.

use flightline_format::glob_matches;

use crate::trace::{Thread, ThreadId, Trace};

/// The kernel keeps this many bytes of a thread's name.
const THREAD_NAME_BYTES: usize = 15;

impl Thread {
    /// Whether `pattern` is its id, or a name or a glob that fits it. The pattern may go on where the kernel has cut
    /// the name off.
    pub fn matches(&self, pattern: &str) -> bool {
        // The cut may have gone through a character.
        let kept = self.name.trim_end_matches(char::REPLACEMENT_CHARACTER);
        let goes_past_cut = |(at, next): (usize, char)| {
            let is_cut_here =
                kept.len() <= THREAD_NAME_BYTES && kept.len() + next.len_utf8() > THREAD_NAME_BYTES;
            // With a star just before the cut, `*-7` would fit every long name.
            is_cut_here && !pattern[..at].ends_with('*') && glob_matches(&pattern[..at], kept)
        };
        pattern.trim().parse() == Ok(self.tid)
            || glob_matches(pattern, &self.name)
            || pattern.char_indices().any(goes_past_cut)
    }
}

/// A range of time, with both of its ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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

    /// The same window, with all threads of each recording that it has any of.
    pub(crate) fn with_whole_recordings(&self, trace: &Trace) -> Self {
        let recording_of = |&thread: &ThreadId| trace.thread(thread).recording;
        let recordings = self.threads.chunk_by(|a, b| recording_of(a) == recording_of(b));
        let threads = recordings.flat_map(|some| trace.threads_of(recording_of(&some[0])));
        Self { threads: threads.map(|thread| thread.id).collect(), window: self.window }
    }

    pub(crate) fn has_thread(&self, thread: ThreadId) -> bool {
        self.threads.binary_search(&thread).is_ok()
    }
}
