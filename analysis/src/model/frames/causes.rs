//! Compares a frame with the usual one.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::FrameCall;
use super::profile::{Profile, SelfTimes};
use crate::model::off_cpu::TimeSplit;
use crate::trace::{FunctionId, ThreadId};

/// A frame has at most this many causes.
const MAX_CAUSES: usize = 10;

/// A function that took more of a frame than it usually does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cause {
    /// The function.
    pub function: FunctionId,
    /// Its self time in the frame.
    pub self_ns: u64,
    /// For how long the frame awaited it, and no traced function under it.
    pub awaiting_ns: u64,
    /// How much of the two is more than usual.
    pub excess_ns: u64,
    /// Where it ran, if most of the excess is not on the threads that the frame began and ended on.
    pub elsewhere: Option<OtherThreads>,
}

/// The other threads that a function ran on during a frame.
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
    /// The greatest causes, greatest first.
    pub causes: Vec<Cause>,
    /// The call that made its guard and its first call with arguments, as far as they are known and have any.
    pub calls: Vec<FrameCall>,
    /// How much more than usual it spent outside all traced calls.
    pub untraced_excess_ns: u64,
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
    /// Nanoseconds a frame, on the frame's own threads.
    own_threads: SelfTimes,
    /// On other threads, the share of the frame's duration in [`WHOLE`]ths. A thread that is always busy or
    /// always waiting fills a long frame as it does a short one, and is not to blame for it.
    elsewhere: SelfTimes,
    awaiting: FxHashMap<FunctionId, u64>,
    untraced: u64,
    pub(crate) counters: BTreeMap<&'static str, u64>,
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
        let own =
            sample.iter().flat_map(|profile| &profile.own_threads).map(|(&function, &time)| (function, time));
        let elsewhere = sample.iter().flat_map(|profile| {
            profile
                .elsewhere
                .iter()
                .map(|(&function, &time)| (function, scaled(time, WHOLE, profile.duration)))
        });
        let awaited = sample.iter().filter_map(|profile| profile.awaited.as_ref());
        let awaiting = awaited.flat_map(|awaited| awaited.by_function.clone());
        Self {
            awaiting: medians(awaiting, sample.len()),
            untraced: median(sample.iter().map(Profile::untraced).collect(), 1),
            own_threads: medians(own, sample.len()),
            elsewhere: medians(elsewhere, sample.len()),
            counters: medians(sample.iter().flat_map(named_counters), 0).into_iter().collect(),
        }
    }

    pub(crate) fn explain(&self, profile: &Profile) -> Explanation {
        let time = |times: &SelfTimes, key| times.get(&key).copied().unwrap_or(0);
        let awaited = profile.awaited.as_ref();
        let cause = |function: FunctionId| {
            let key = Some(function);
            let self_ns = time(&profile.own_threads, key).saturating_add(time(&profile.elsewhere, key));
            let usual_elsewhere = scaled(time(&self.elsewhere, key), profile.duration, WHOLE);
            let more_self =
                self_ns.saturating_sub(time(&self.own_threads, key)).saturating_sub(usual_elsewhere);
            let awaiting_ns =
                awaited.and_then(|awaited| awaited.by_function.get(&function)).map_or(0, |&ns| ns);
            let more_awaiting = awaiting_ns.saturating_sub(self.awaiting.get(&function).map_or(0, |&ns| ns));
            // Other tasks of the function may run while the frame's own waits, and that time must not count twice.
            let most = if awaiting_ns > 0 { profile.duration } else { u64::MAX };
            let excess_ns = more_self.saturating_add(more_awaiting).min(most);
            let more_elsewhere = time(&profile.elsewhere, key).saturating_sub(usual_elsewhere);
            let place = profile.places.get(&function).filter(|_| more_elsewhere > excess_ns / 2);
            Cause { function, self_ns, awaiting_ns, excess_ns, elsewhere: place.map(|&(_, place)| place) }
        };
        let ran = profile.own_threads.keys().chain(profile.elsewhere.keys()).flatten();
        let functions =
            ran.chain(awaited.into_iter().flat_map(|awaited| awaited.by_function.keys())).copied();
        let mut causes: Vec<Cause> = functions.map(cause).filter(|cause| cause.excess_ns > 0).collect();
        causes.sort_unstable_by_key(|cause| (Reverse(cause.excess_ns), cause.function));
        causes.dedup();
        causes.truncate(MAX_CAUSES);
        let stayed = awaited.is_none_or(|awaited| !awaited.has_moved);
        Explanation {
            causes,
            calls: profile.first_calls.around.iter().chain(&profile.first_calls.first).cloned().collect(),
            untraced_excess_ns: profile.untraced().saturating_sub(self.untraced),
            knows_tasks: awaited.is_some(),
            split: profile.split.filter(|_| stayed),
            counters: named_counters(profile).filter(|_| stayed).collect(),
        }
    }
}

fn named_counters(profile: &Profile) -> impl Iterator<Item = (&'static str, u64)> {
    profile.counters.iter().map(|(counter, &growth)| (counter.name(), growth))
}
