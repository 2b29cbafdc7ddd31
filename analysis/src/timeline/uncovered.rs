//! The times for which the trace cannot speak, for what the page draws of several threads together.

use std::collections::BTreeSet;

use super::Timeline;
use super::lane::LaneKey;
use crate::trace::{ThreadId, Window, united};

/// A start and an end, each apart from the others, in order.
pub(super) type Periods = Vec<(u64, u64)>;

impl Timeline {
    /// When any of `threads` is not covered.
    pub(super) fn uncovered(&self, threads: impl IntoIterator<Item = ThreadId>) -> Periods {
        let mut periods = Vec::new();
        for thread in threads {
            let (mut reached, end) = (0, self.trace.recording_of(thread).end);
            for window in self.trace.covered(self.trace.thread(thread)) {
                periods.push(Window { since: reached, until: window.since });
                reached = window.until;
            }
            periods.push(Window { since: reached, until: end });
        }
        periods.retain(|period| period.since < period.until);
        united(periods, u64::MAX).into_iter().map(|period| (period.since, period.until)).collect()
    }

    /// When a counter may have changed without a sample in the trace.
    pub(super) fn uncovered_of_counter(&self, key: LaneKey) -> Periods {
        let segments = self.samples[&key].leaves().iter().filter_map(|leaf| self.segment(leaf.segment));
        self.uncovered(segments.map(|segment| segment.cursor.thread).collect::<BTreeSet<_>>())
    }
}
