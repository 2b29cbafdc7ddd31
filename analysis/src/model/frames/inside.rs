//! The samples and the allocations in some frames.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Frame;
use super::ownership::{Piece, Pieces, ThreadTimes};
use crate::model::samples::{Estimate, Reading, Sampled, SampledStacks};
use crate::trace::{FunctionId, SymbolId, ThreadId, Trace, Window, united};
use crate::walk::{Allocated, Data};

/// Something that is counted in the self time of a function, or outside all traced calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Counted(Option<FunctionId>, Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind {
    /// The hash of their stack and their period, which is the same for every worker.
    Samples(u64),
    Allocations,
    AllocatedBytes,
}

/// The stack and the period for each hash.
pub(super) type KnownStacks = FxHashMap<u64, (Box<[SymbolId]>, u32)>;

/// Collects them for a profiler. They wait until its time has passed theirs, so that they move no exact figure.
#[derive(Debug)]
pub(super) struct InsideLog {
    /// When any of the frames is under way, in order.
    periods: Vec<Window>,
    waiting: VecDeque<(u64, Counted, u64)>,
    /// Since the last boundary of a frame; and since that, or the last beginning or end of a poll.
    pending: FxHashMap<Counted, u64>,
    piece: FxHashMap<Counted, u64>,
    pub(super) pieces: Pieces<Counted>,
    pub(super) stacks: KnownStacks,
    /// The times in which a thread lacks samples.
    pub(super) unsampled: Vec<(ThreadId, Window)>,
}

impl InsideLog {
    pub(super) fn new(frames: &[Frame]) -> Self {
        let periods = frames.iter().map(|frame| Window { since: frame.start, until: frame.end });
        let (waiting, pending, piece, pieces, stacks, unsampled) = Default::default();
        Self {
            periods: united(periods.collect(), u64::MAX),
            waiting,
            pending,
            piece,
            pieces,
            stacks,
            unsampled,
        }
    }

    fn touches(&self, from: u64, to: u64) -> bool {
        self.periods.get(self.periods.partition_point(|it| it.until < from)).is_some_and(|it| it.since <= to)
    }

    /// `innermost` is the function of the innermost open call.
    pub(super) fn take(
        &mut self,
        thread: ThreadId,
        innermost: Option<FunctionId>,
        time: u64,
        data: Data<'_>,
    ) {
        match data {
            Data::Unsampled { from, to, .. } if self.touches(from, to) => {
                self.unsampled.push((thread, Window { since: from, until: to }));
            }
            _ if !self.touches(time, time.saturating_add(1)) => {}
            Data::Sample(sample) => {
                let hash = FxBuildHasher.hash_one((sample.below, sample.period_ns));
                self.stacks.entry(hash).or_insert_with(|| (sample.below.into(), sample.period_ns));
                self.waiting.push_back((time, Counted(innermost, Kind::Samples(hash)), 1));
            }
            Data::Allocations { made, .. } => {
                // They are after the record whose time they have. A frame's beginning and its duration are rounded apart.
                let time = time.saturating_add(1);
                self.waiting.push_back((time, Counted(innermost, Kind::Allocations), made.allocations));
                self.waiting.push_back((
                    time,
                    Counted(innermost, Kind::AllocatedBytes),
                    made.allocated_bytes,
                ));
            }
            Data::Typed { .. }
            | Data::Counter { .. }
            | Data::PerfSample { .. }
            | Data::Unsampled { .. }
            | Data::Link(_) => {}
        }
    }

    #[inline(always)]
    pub(super) fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Counts what is before `time`. On a thread that `polls`, it also goes into a piece.
    #[cold]
    pub(super) fn settle(&mut self, time: u64, polls: bool) {
        // A tally has an earlier time than the samples that stand before it.
        self.waiting.make_contiguous().sort_by_key(|it| it.0);
        for (_, counted, amount) in self.waiting.drain(..self.waiting.partition_point(|it| it.0 < time)) {
            for sums in [&mut self.pending].into_iter().chain(polls.then_some(&mut self.piece)) {
                let sum = sums.entry(counted).or_default();
                *sum = sum.saturating_add(amount);
            }
        }
    }

    pub(super) fn end_piece(&mut self, thread: ThreadId, end: u64, is_in_poll: bool) {
        for (function, time) in self.piece.drain() {
            self.pieces.add(Piece { thread, end, is_in_poll, function, time });
        }
    }

    /// What was counted since the last boundary.
    pub(super) fn take_pending(&mut self) -> impl Iterator<Item = (Counted, u64)> {
        self.pending.drain()
    }
}

/// A function, or the time outside all traced calls. With a recording, it ran there only meanwhile.
pub(super) type Place = (Option<u32>, Option<FunctionId>);

/// What one frame holds of them.
#[derive(Clone, Debug, Default)]
pub(super) struct FrameInside {
    pub(super) sampled: FxHashMap<Place, SampledStacks>,
    /// Its own, by function, if they were counted and can be told from those of other work.
    pub(super) allocated: Option<FxHashMap<Option<FunctionId>, Allocated>>,
    /// One of its threads lacks samples.
    pub(super) is_unsampled: bool,
}

impl FrameInside {
    /// Sorts `all` into the frame's `own` part and the rest.
    pub(super) fn new(
        trace: &Trace,
        frame: &Frame,
        stacks: &KnownStacks,
        all: &ThreadTimes<Counted>,
        own: Option<&ThreadTimes<Counted>>,
    ) -> Self {
        let is_counted =
            own.is_some() && !frame.is_clipped && trace.recording_of(frame.thread).has_allocations;
        let mut inside = Self { allocated: is_counted.then(FxHashMap::default), ..Self::default() };
        for (key @ &(thread, Counted(function, kind)), &all) in all {
            let own = own.and_then(|own| own.get(key)).copied().unwrap_or(0);
            let made = match kind {
                Kind::Allocations => Allocated { allocations: own, allocated_bytes: 0 },
                Kind::AllocatedBytes => Allocated { allocations: 0, allocated_bytes: own },
                Kind::Samples(hash) => {
                    let (stack, period_ns) = &stacks[&hash];
                    let parts = [(None, own), (Some(trace.thread(thread).recording), all - own)];
                    for (recording, samples) in parts.into_iter().filter(|it| it.1 > 0) {
                        let estimate = Estimate { samples, ns: samples.saturating_mul((*period_ns).into()) };
                        inside.sampled.entry((recording, function)).or_default().add_stack(stack, estimate);
                    }
                    continue;
                }
            };
            inside.allocated.iter_mut().for_each(|by| by.entry(function).or_default().add(made));
        }
        inside
    }

    pub(super) fn all_allocated(&self) -> Option<Allocated> {
        let mut all = Allocated::default();
        self.allocated.as_ref()?.values().for_each(|&made| all.add(made));
        Some(all)
    }
}

/// The samples in one cause of a slow frame, or of several, beside those that usual frames have there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CauseSamples {
    pub(super) stacks: SampledStacks,
    /// The number of slow frames, if they are several.
    pub(super) frames: Option<u64>,
    pub(super) usual: Option<(SampledStacks, u64)>,
}

impl CauseSamples {
    /// None yet, of so many slow `frames`.
    pub(crate) fn of_frames(frames: u64) -> Self {
        Self { frames: Some(frames), ..Self::default() }
    }

    /// Adds those of the same cause in another slow frame.
    pub(crate) fn merge(&mut self, other: &Self) {
        self.stacks.merge(&other.stacks);
        self.usual = self.usual.take().or_else(|| other.usual.clone());
    }

    /// As [`SampledStacks::read`].
    pub fn read(&self, trace: &Trace, within_ns: Option<u64>) -> Option<Sampled> {
        let usual = self.usual.as_ref().map(|(stacks, frames)| (stacks, *frames));
        self.stacks.read_as(trace, Reading { by: trace.grouped_by(), within_ns, frames: self.frames, usual })
    }
}
