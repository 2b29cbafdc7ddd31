//! How far the trace has been read, for the page and for a log.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::terminal::note;

/// About what share of the time the first pass takes.
const READING_SHARE: f64 = 0.2;
const BETWEEN_LINES: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(super) enum Phase {
    Reading,
    Indexing,
}

pub(super) struct Loading {
    /// A terminal gets a bar instead.
    prints_lines: bool,
    state: Mutex<State>,
}

struct State {
    share: f64,
    last_line: Instant,
    last_percent: Option<u8>,
}

impl Loading {
    pub(super) fn new() -> Self {
        let state = State { share: 0.0, last_line: Instant::now(), last_percent: None };
        Self { prints_lines: !console::user_attended_stderr(), state: Mutex::new(state) }
    }

    /// From 0 to 1.
    pub(super) fn share(&self) -> f64 {
        self.state.lock().unwrap_or_else(PoisonError::into_inner).share
    }

    pub(super) fn advance(&self, phase: Phase, done: u64, total: u64) {
        let of_phase = done as f64 / total.max(1) as f64;
        let share = match phase {
            Phase::Reading => of_phase * READING_SHARE,
            Phase::Indexing => READING_SHARE + of_phase * (1.0 - READING_SHARE),
        };
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.share = state.share.max(share);
        let percent = (state.share * 100.0) as u8;
        if self.prints_lines
            && state.last_percent != Some(percent)
            && state.last_line.elapsed() >= BETWEEN_LINES
        {
            (state.last_line, state.last_percent) = (Instant::now(), Some(percent));
            note(format_args!("reading the trace: {percent}%"));
        }
    }
}
