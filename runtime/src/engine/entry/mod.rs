//! What traced code runs: the two ends of a call, marks, frames, counters, tasks, their wakes, flows and allocations.

pub(crate) mod allocations;
pub(crate) mod frame;
pub(crate) mod hot;
pub(crate) mod links;
pub(crate) mod registered;
#[cfg(flightline_sleds)]
pub(crate) mod sleds;
pub(crate) mod slow;
pub(crate) mod task;
pub(crate) mod waker;

use self::hot::Call;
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
}
