//! Finding out which functions a thread has been calling, and how long their calls take.

use flightline_format::{CallKind, Record};
use flightline_ring::{Geometry, Position, WORD, capture, time_after};

use crate::engine::platform::OsResult;
use crate::engine::platform::memory::{PageVec, Pages};
use crate::engine::thread::ThreadState;

/// A call that is left out takes the slow path, and costs as much as so many words.
const WORDS_PER_LEFT_OUT_CALL: u64 = 4;

/// What a thread has done since the latest check.
#[derive(Clone, Copy)]
pub(super) struct Work<'a> {
    pub(super) thread: &'a ThreadState,
    pub(super) words: u64,
    pub(super) left_out_calls: u64,
}

impl Work<'_> {
    pub(super) fn cost_in_words(self) -> u64 {
        self.words + WORDS_PER_LEFT_OUT_CALL * self.left_out_calls
    }
}

/// One function in a sample, and its history.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) calls: u64,
    pub(super) ticks: u64,
    pub(super) times_muted: u32,
}

pub(super) struct Tallies {
    pub(super) by_id: PageVec<Tally>,
    /// The functions of the latest sample.
    pub(super) sampled: PageVec<u32>,
}

impl Tallies {
    fn add(&mut self, function: u32, ticks: u64) {
        while self.by_id.len() <= function as usize {
            if self.by_id.push(Tally::default()).is_err() {
                return;
            }
        }
        let tally = &mut self.by_id[function as usize];
        if tally.calls != 0 || self.sampled.push(function).is_ok() {
            tally.calls += 1;
            tally.ticks += ticks;
        }
    }
}

pub(super) struct Sampler {
    pub(super) tallies: Tallies,
    records: Pages<u8>,
    open: Pages<u32>,
    entered: Pages<u64>,
}

impl Sampler {
    pub(super) fn new(geometry: Geometry) -> OsResult<Self> {
        Ok(Self {
            tallies: Tallies { by_id: PageVec::new()?, sampled: PageVec::new()? },
            records: Pages::zeroed((2 * geometry.chunk_words * WORD).max(256 << 10))?,
            open: Pages::zeroed(geometry.max_depth + 1)?,
            entered: Pages::zeroed(geometry.max_depth + 1)?,
        })
    }

    /// Tallies some of the calls of `work`, and gives the words that they stand for.
    pub(super) fn sample(&mut self, work: Work<'_>) -> u64 {
        self.tallies.sampled.retain(|_| false);
        if work.cost_in_words() > 2 * work.words {
            let (_, functions) = work.thread.left_out_calls(work.left_out_calls);
            // Nobody has timed them, so the hottest rank first.
            2 * functions.map(|function| self.tallies.add(function, 1)).count() as u64
        } else {
            self.sample_ring(work.thread, work.words)
        }
    }

    /// Tallies the whole calls in the last `words` of a thread's ring, and gives the words that it could read.
    fn sample_ring(&mut self, thread: &ThreadState, words: u64) -> u64 {
        let Some(captured) = capture(thread.ring(), 0, Position::START, &mut self.records, &mut self.open)
        else {
            return 0;
        };
        let available = (captured.piece.bytes.len() / WORD) as u64;
        let (mut ticks, mut depth) = (captured.piece.chunk_ticks, 0usize);
        let too_old = available.saturating_sub(words) as usize;
        for (offset, record) in captured.piece.records() {
            ticks = time_after(&record, ticks);
            let Record::Function(call) = record else { continue };
            if call.kind != CallKind::Exit {
                self.entered[depth] = ticks;
                depth += 1;
            } else if let Some(outer) = depth.checked_sub(1) {
                depth = outer;
                if offset >= too_old {
                    self.tallies.add(call.function, ticks.saturating_sub(self.entered[depth]));
                }
            }
        }
        available.min(words)
    }
}
