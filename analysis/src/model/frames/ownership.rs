//! Tells a frame's own time from other work that ran meanwhile. Its samples and allocations go by the same rules.
//!
//! | The frame | Its own time |
//! |---|---|
//! | Its tasks are known | Their polls. If no task holds its guard, also the time between those tasks. |
//! | It lies between two marks | All time of their thread |
//! | Its guard stays on one thread | That thread's time outside all polls |
//! | It moves to another thread | None, since nothing says when it was handed over |

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::Frame;
use super::awaits::OwnTasks;
use crate::trace::{FunctionId, ThreadId};

/// A worker keeps this many pieces, in about 130 MB. Past that, no frame's polls are told apart.
const MAX_PIECES: usize = 1 << 22;

/// The self time of a function on a thread that polls, since the last beginning or end of any poll or frame. With
/// another kind of `function`, its `time` is an amount of that kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Piece<Of = FunctionId> {
    pub(super) thread: ThreadId,
    pub(super) end: u64,
    pub(super) is_in_poll: bool,
    pub(super) function: Of,
    pub(super) time: u64,
}

/// The pieces of time in some frames.
#[derive(Debug)]
pub(super) struct Pieces<Of = FunctionId> {
    all: Vec<Piece<Of>>,
    is_full: bool,
}

impl<Of> Default for Pieces<Of> {
    fn default() -> Self {
        Self { all: Vec::new(), is_full: false }
    }
}

/// Nanoseconds by thread and function.
pub(super) type ThreadTimes<Of = FunctionId> = FxHashMap<(ThreadId, Of), u64>;

impl<Of: Copy + Ord + Hash> Pieces<Of> {
    pub(super) fn add(&mut self, piece: Piece<Of>) {
        self.is_full |= self.all.len() == MAX_PIECES;
        self.all.extend((!self.is_full).then_some(piece));
    }

    pub(super) fn merged(logs: impl Iterator<Item = Self>) -> Self {
        let mut merged = Self::default();
        for log in logs {
            merged.all.extend(log.all);
            merged.is_full |= log.is_full;
        }
        merged.all.sort_unstable();
        merged
    }

    fn between(&self, thread: ThreadId, start: u64, end: u64) -> impl Iterator<Item = &Piece<Of>> {
        let after = |time| self.all.partition_point(|piece| (piece.thread, piece.end) <= (thread, time));
        self.all[after(start)..after(end.max(start))].iter()
    }

    /// The part of `all` that is the `frame`'s own, if any can be told to be. It began and ended on `threads`, and `stays` on one.
    pub(super) fn own_part(
        &self,
        frame: &Frame,
        all: &ThreadTimes<Of>,
        (threads, stays): (&[ThreadId], bool),
        tasks: Option<&OwnTasks>,
    ) -> Option<ThreadTimes<Of>> {
        let mut own = all.clone();
        let has_threads =
            tasks.map_or(stays, |tasks| tasks.lives.is_some() && (stays || !tasks.polls.is_empty()));
        own.retain(|(thread, _), _| has_threads && threads.contains(thread));
        if frame.id.is_none() {
            return Some(own);
        }
        let polls = tasks.map_or(&[][..], |tasks| &tasks.polls);
        if self.is_full || !has_threads && polls.is_empty() {
            return None;
        }
        // While one of its tasks is pending, a thread works for others.
        let lives = tasks.and_then(|tasks| tasks.lives.as_deref()).unwrap_or_default();
        let is_in_a_life =
            |time| lives.get(lives.partition_point(|it| it.1 < time)).is_some_and(|it| it.0 < time);
        for piece in threads.iter().flat_map(|&thread| self.between(thread, frame.start, frame.end)) {
            if let Some(time) = own
                .get_mut(&(piece.thread, piece.function))
                .filter(|_| piece.is_in_poll || is_in_a_life(piece.end))
            {
                *time = time.saturating_sub(piece.time);
            }
        }
        for &(thread, start, end) in polls {
            for piece in self.between(thread, start.max(frame.start), end.min(frame.end)) {
                let key = (thread, piece.function);
                let time = own.entry(key).or_default();
                // A gap may have taken some of it back.
                *time = time.saturating_add(piece.time).min(all.get(&key).copied().unwrap_or(0));
            }
        }
        Some(own)
    }
}
