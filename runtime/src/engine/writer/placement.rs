//! Keeps a stream's writer off the cores of the threads that keep it busy.
//!
//! A kernel that spares idle cores, as some do in virtual machines, wakes the writer on the core of the very thread that
//! it serves, pass after pass. That thread then pays for the writing.

use std::time::Duration;

use crate::engine::platform::cores::{Affinity, Cores};

/// A thread that has written so many words since the last pass is busy.
const BUSY_WORDS: u64 = 4096;
const BETWEEN_MOVES: Duration = Duration::from_millis(5);
/// After so long without a busy thread, the writer may use every core again.
const QUIET: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Placement {
    affinity: Affinity,
    /// The cores of this pass's busy threads, if it has any.
    busy: Option<Cores>,
    /// Ages of the recording.
    last_busy: Duration,
    next_move: Duration,
}

impl Placement {
    pub(super) fn note_thread(&mut self, core: u16, words: u64) {
        if words >= BUSY_WORDS {
            self.busy.get_or_insert_default().add(core);
        }
    }

    /// Ends a pass, at this `age` of the recording.
    pub(super) fn review(&mut self, age: Duration) {
        let busy = self.busy.take().inspect(|_| self.last_busy = age);
        let is_due = match &busy {
            Some(cores) => cores.has_calling_thread(),
            None => self.affinity.avoids_any() && age >= self.last_busy + QUIET,
        };
        if is_due && age >= self.next_move {
            self.next_move = age + BETWEEN_MOVES;
            self.affinity.avoid(&busy.unwrap_or_default());
        }
    }
}
