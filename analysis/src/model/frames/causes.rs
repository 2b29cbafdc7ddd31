//! Compares a frame with the usual one.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::FrameCall;
use super::inside::{CauseSamples, Place};
use super::profile::{OtherWork, Profile};
use crate::model::links::Waits;
use crate::model::off_cpu::TimeSplit;
use crate::model::samples::SampledStacks;
use crate::trace::{FunctionId, ThreadId};
use crate::walk::Allocated;

/// A frame has at most this many causes. Other work keeps so many of the places, if it needs them.
const MAX_CAUSES: usize = 10;
const PLACES_FOR_OTHER_WORK: usize = 3;

/// A function that took more of a frame than it usually does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The function.
    pub function: FunctionId,
    /// Its self time in the frame.
    pub self_ns: u64,
    /// For how long the frame awaited it, and no traced function under it.
    pub awaiting_ns: u64,
    /// How much of the two is more than usual.
    pub excess_ns: u64,
    /// Where it ran, if that was not for the frame but only meanwhile. It may or may not have held the frame up.
    pub elsewhere: Option<OtherThreads>,
    /// The samples in its self time.
    pub samples: CauseSamples,
    /// What it allocated itself for the frame, if that is known.
    pub allocated: Option<Allocated>,
}

/// The threads of one process that a function ran on during a frame, but not for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OtherThreads {
    /// The one where it ran longest.
    pub thread: ThreadId,
    /// How many more there are.
    pub more_threads: u64,
}

/// What was unusual in one frame.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Explanation {
    /// The greatest causes in its own time, greatest first, and then those in other work.
    pub causes: Vec<Cause>,
    /// The call that made its guard and its first call with arguments, as far as they are known and have any.
    pub calls: Vec<FrameCall>,
    /// How much more than usual it spent outside all traced calls.
    pub untraced_excess_ns: u64,
    /// The samples in its time outside them.
    pub untraced_samples: CauseSamples,
    /// All that was allocated for it, if that is known.
    pub allocated: Option<Allocated>,
    /// What it waited for, if a report has followed its links.
    pub waits: Option<Waits>,
    /// The trace tells which asynchronous calls the frame awaited.
    pub knows_tasks: bool,
    /// The parts of its time, if context switches were recorded and it stayed on one thread.
    pub split: Option<TimeSplit>,
    /// How much each kernel counter grew in it, if it stayed on one thread.
    pub counters: BTreeMap<&'static str, u64>,
}

/// The medians of a sample of frames.
#[derive(Clone, Debug)]
pub(crate) struct Baseline {
    /// Nanoseconds a frame.
    own: FxHashMap<FunctionId, u64>,
    /// The frames themselves, for what ran meanwhile.
    sample: Vec<Profile>,
    awaiting: FxHashMap<FunctionId, u64>,
    untraced: u64,
    pub(crate) counters: BTreeMap<&'static str, u64>,
    pub(crate) allocated: Option<Allocated>,
    /// A frame has too few samples for a median. These are all of those in so many frames, none slower than the median.
    sampled: (FxHashMap<Place, SampledStacks>, u64),
}

const WHOLE: u64 = 1 << 32;

fn scaled(value: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(value) * u128::from(numerator))
        .div_ceil(denominator.max(1).into())
        .try_into()
        .unwrap_or(u64::MAX)
}

/// The lower median for each key, where a key that has fewer than `count` values also has zeros.
fn medians<K: Hash + Eq>(values: impl Iterator<Item = (K, u64)>, count: usize) -> FxHashMap<K, u64> {
    let mut lists: FxHashMap<K, Vec<u64>> = FxHashMap::default();
    values.for_each(|(key, value)| lists.entry(key).or_default().push(value));
    lists.into_iter().map(|(key, list)| (key, median(list, count))).collect()
}

/// The lower median of `list`, filled up to `count` values with zeros. One of the two must not be empty.
fn median(mut list: Vec<u64>, count: usize) -> u64 {
    list.resize(list.len().max(count), 0);
    list.sort_unstable();
    list[(list.len() - 1) / 2]
}

impl Baseline {
    pub(crate) fn of(sample: &[Profile]) -> Self {
        // A lone frame, as in a triggered snapshot, has nothing to be compared with: all of it needs explaining.
        let sample = if sample.len() > 1 { sample } else { &[] };
        let own = sample.iter().flat_map(|profile| profile.own.clone());
        let awaited = sample.iter().filter_map(|profile| profile.awaited.as_ref());
        let awaiting = awaited.flat_map(|awaited| awaited.by_function.clone());
        let allocated = Vec::from_iter(sample.iter().filter_map(|profile| profile.inside.all_allocated()));
        let usual = |figure: fn(&Allocated) -> u64| median(allocated.iter().map(figure).collect(), 0);
        Self {
            allocated: (allocated.len() > 1).then(|| Allocated {
                allocations: usual(|it| it.allocations),
                allocated_bytes: usual(|it| it.allocated_bytes),
            }),
            sampled: usual_samples(sample),
            awaiting: medians(awaiting, sample.len()),
            untraced: median(sample.iter().map(Profile::untraced).collect(), 1),
            own: medians(own, sample.len()),
            sample: sample.to_vec(),
            counters: medians(sample.iter().flat_map(named_counters), 0).into_iter().collect(),
        }
    }

    /// How much of `duration` the work with this `key` usually fills. A thread that is always busy or always waiting
    /// fills a long frame as it does a short one. Only frames in which `thread` is covered can tell.
    fn usual_meanwhile(&self, key: (u32, FunctionId), thread: ThreadId, duration: u64) -> u64 {
        let covered = self.sample.iter().filter(|usual| usual.uncovered.binary_search(&thread).is_err());
        let share = |usual: &Profile| {
            usual.meanwhile.get(&key).map_or(0, |it| scaled(it.time, WHOLE, usual.duration))
        };
        let shares: Vec<u64> = covered.map(share).collect();
        if shares.len() > 1 { scaled(median(shares, 0), duration, WHOLE) } else { 0 }
    }

    /// What runs meanwhile has no usual time to be compared with, only a usual share.
    fn samples_at(&self, profile: &Profile, place: Place) -> CauseSamples {
        let Some(stacks) = profile.inside.sampled.get(&place).cloned() else {
            return CauseSamples::default();
        };
        let (usual, frames) = (self.sampled.0.get(&place).cloned().unwrap_or_default(), self.sampled.1);
        CauseSamples {
            stacks,
            frames: None,
            usual: (place.0.is_none() && frames > 0).then_some((usual, frames)),
        }
    }

    pub(crate) fn explain(&self, profile: &Profile) -> Explanation {
        let time = |times: &FxHashMap<FunctionId, u64>, function| times.get(&function).copied().unwrap_or(0);
        let awaited = profile.awaited.as_ref();
        let own = |&function: &FunctionId| {
            let (self_ns, awaiting_ns) =
                (time(&profile.own, function), awaited.map_or(0, |it| time(&it.by_function, function)));
            let more_self = self_ns.saturating_sub(time(&self.own, function));
            let more_awaiting = awaiting_ns.saturating_sub(time(&self.awaiting, function));
            // Joined tasks of one function run and wait at the same time.
            let excess_ns = more_self.saturating_add(more_awaiting).min(profile.duration);
            let samples = self.samples_at(profile, (None, Some(function)));
            let allocated = profile.inside.allocated.as_ref();
            let allocated = allocated.map(|by| by.get(&Some(function)).copied().unwrap_or_default());
            Cause { function, self_ns, awaiting_ns, excess_ns, elsewhere: None, samples, allocated }
        };
        let other = |(&key, work): (&(u32, FunctionId), &OtherWork)| {
            let excess_ns =
                work.time.saturating_sub(self.usual_meanwhile(key, work.place.thread, profile.duration));
            Cause {
                function: key.1,
                self_ns: work.time,
                awaiting_ns: 0,
                excess_ns,
                elsewhere: Some(work.place),
                samples: self.samples_at(profile, (Some(key.0), Some(key.1))),
                allocated: None,
            }
        };
        let functions = profile.own.keys().chain(awaited.into_iter().flat_map(|it| it.by_function.keys()));
        let (mut causes, others) =
            (greatest_first(functions.map(own)), greatest_first(profile.meanwhile.iter().map(other)));
        causes.truncate(MAX_CAUSES - others.len().min(PLACES_FOR_OTHER_WORK));
        causes.extend(others);
        causes.truncate(MAX_CAUSES);
        let stayed = awaited.is_none_or(|awaited| !awaited.has_moved);
        Explanation {
            causes,
            calls: profile.first_calls.around.iter().chain(&profile.first_calls.first).cloned().collect(),
            untraced_excess_ns: profile.untraced().saturating_sub(self.untraced),
            untraced_samples: self.samples_at(profile, (None, None)),
            allocated: profile.inside.all_allocated(),
            waits: None,
            knows_tasks: awaited.is_some(),
            split: profile.split.filter(|_| stayed),
            counters: named_counters(profile).filter(|_| stayed).collect(),
        }
    }
}

fn usual_samples(sample: &[Profile]) -> (FxHashMap<Place, SampledStacks>, u64) {
    let longest = median(sample.iter().map(|profile| profile.duration).collect(), 1);
    let (mut sums, mut frames) = (FxHashMap::<Place, SampledStacks>::default(), 0);
    for profile in sample.iter().filter(|it| it.duration <= longest && !it.inside.is_unsampled) {
        profile
            .inside
            .sampled
            .iter()
            .for_each(|(&place, stacks)| sums.entry(place).or_default().merge(stacks));
        frames += 1;
    }
    (sums, frames)
}

fn greatest_first(causes: impl Iterator<Item = Cause>) -> Vec<Cause> {
    let mut causes: Vec<Cause> = causes.filter(|cause| cause.excess_ns > 0).collect();
    causes.sort_unstable_by_key(|it| {
        (Reverse(it.excess_ns), it.function, it.elsewhere.map(|place| place.thread))
    });
    causes.dedup();
    causes
}

fn named_counters(profile: &Profile) -> impl Iterator<Item = (&'static str, u64)> {
    profile.counters.iter().map(|(counter, &growth)| (counter.name(), growth))
}
