//! Whether a thread switches too often to be sampled by default.
//!
//! The kernel sets the sampling timer at each switch to a thread, and clears it at each away. In a virtual machine
//! that can take many times as long as the switch itself.

use std::time::Duration;

use crate::engine::recording;

/// More than this many switches to the thread within the window are too many: 5,000 a second.
const MOST: u32 = 500;
const WINDOW: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct SwitchRate {
    switches: u32,
    since: u64,
    pub(super) is_too_high: bool,
}

impl SwitchRate {
    pub(super) fn add_switch(&mut self, at: u64) {
        if self.switches == 0 {
            self.since = at;
        }
        self.switches += 1;
        if self.switches > MOST {
            self.is_too_high |= at - self.since < recording::rate().ticks(WINDOW);
            self.switches = 0;
        }
    }
}
