//! What traced code runs: the two ends of a call, marks, frames, counters and tasks.

pub(crate) mod hot;
pub(crate) mod registered;
pub(crate) mod slow;
mod task;

use flightline_format::event::TaskOutcome;

use self::hot::Call;
use crate::details::Details;
use crate::engine::policy::word;
use crate::engine::registry::Probe;

impl Probe {
    /// Whether a call may be recorded.
    #[inline(always)]
    pub fn is_live(&'static self) -> bool {
        word::is_live(self)
    }

    /// Begins a call.
    #[inline(always)]
    pub fn enter(&'static self) -> Call {
        hot::enter(self)
    }

    /// Begins a call that has details.
    #[inline]
    pub(crate) fn enter_with(&'static self, details: Details<'_>) -> Call {
        hot::enter_with(self, details)
    }

    /// The id of an asynchronous call that is about to be polled.
    #[inline]
    pub(crate) fn begin_task(&'static self) -> u64 {
        task::begin(self)
    }

    /// Ends an asynchronous call, and with `end_poll` its last poll.
    #[inline(always)]
    pub(crate) fn end_task(&'static self, task: u64, outcome: TaskOutcome, end_poll: impl FnOnce()) {
        task::end(self, task, outcome, end_poll);
    }
}
