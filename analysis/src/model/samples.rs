//! Estimates from samples: what ran below a traced call, in the time that it counts as its own.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use flightline_format::event::UnsampledCause;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::trace::{GroupBy, Sampling, SymbolId, Trace};
use crate::util::text::count;
use crate::walk::Sample;

/// Fewer samples than this name no function: their number would be uncertain by half.
pub const FEWEST_SAMPLES: u64 = 5;

/// Some samples, and the time on the CPU that they stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Estimate {
    /// Their number.
    pub samples: u64,
    /// The sum of their periods.
    pub ns: u64,
}

impl Estimate {
    pub(crate) fn of(sample: &Sample<'_>) -> Self {
        Self { samples: 1, ns: sample.period_ns.into() }
    }

    pub(crate) fn add(&mut self, other: Self) {
        (self.samples, self.ns) = (self.samples + other.samples, self.ns.saturating_add(other.ns));
    }
}

/// The samples of some calls, by what was [below](Sample::below) those.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SampledStacks(FxHashMap<Box<[SymbolId]>, Estimate>);

/// What [`SampledStacks`] say. Reports print it as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Sampled {
    /// All of the samples.
    pub samples: u64,
    /// Those in the traced function's own code.
    pub own_samples: u64,
    /// The functions below it that have enough samples. Each is followed by its callees, the costliest first.
    pub callees: Vec<SampledCallee>,
}

/// A function that no call was recorded of, on one path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SampledCallee {
    /// Its name, or its group's.
    pub name: String,
    /// The number of sampled functions between the traced call and it.
    pub depth: u32,
    /// Those in it and below it.
    pub samples: u64,
    /// The time that they stand for.
    pub total_ns: u64,
    /// The part of that which is in none of the callees that are listed.
    pub self_ns: u64,
    /// In a frame, what `total_ns` is in a usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual_ns: Option<u64>,
}

/// How to turn samples into a [`Sampled`].
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reading<'a> {
    pub(crate) by: Option<GroupBy>,
    /// The exact time that the samples lie in. By chance they may stand for more, and are then scaled down to it.
    pub(crate) within_ns: Option<u64>,
    /// The times are to be the mean of so many frames.
    pub(crate) frames: Option<u64>,
    /// The samples of so many usual frames.
    pub(crate) usual: Option<(&'a SampledStacks, u64)>,
}

/// One path of sampled functions.
#[derive(Default)]
struct Branch {
    found: Estimate,
    usual_ns: u64,
    children: BTreeMap<String, Branch>,
}

impl Branch {
    /// Has `count` count each of `stacks` in all branches on its path.
    fn add(
        &mut self,
        trace: &Trace,
        by: Option<GroupBy>,
        stacks: &SampledStacks,
        count: fn(&mut Self, Estimate),
    ) {
        for (stack, estimate) in stacks.iter() {
            let mut names: Vec<String> =
                stack.iter().rev().map(|&id| trace.sampled(id).name_by(by)).collect();
            if by == Some(GroupBy::Crate) {
                names.dedup();
            }
            let mut branch = &mut *self;
            count(branch, estimate);
            for name in names {
                branch = branch.children.entry(name).or_default();
                count(branch, estimate);
            }
        }
    }

    /// Lists its children, and gives their time. A stack has no more than 255 levels to recurse through.
    fn list(
        self,
        depth: u32,
        times: &impl Fn(&Self) -> (u64, Option<u64>),
        out: &mut Vec<SampledCallee>,
    ) -> u64 {
        let mut children =
            Vec::from_iter(self.children.into_iter().filter(|it| it.1.found.samples >= FEWEST_SAMPLES));
        children.sort_by_key(|(_, child)| {
            let (ns, usual_ns) = times(child);
            Reverse(i128::from(ns) - i128::from(usual_ns.unwrap_or(0)))
        });
        children.into_iter().fold(0, |sum, (name, child)| {
            let (index, samples, (total_ns, usual_ns)) = (out.len(), child.found.samples, times(&child));
            out.push(SampledCallee { name, depth, samples, total_ns, self_ns: 0, usual_ns });
            out[index].self_ns = total_ns.saturating_sub(child.list(depth + 1, times, out));
            total_ns.saturating_add(sum)
        })
    }
}

impl SampledStacks {
    pub(crate) fn add(&mut self, sample: &Sample<'_>) {
        self.add_stack(sample.below, Estimate::of(sample));
    }

    pub(crate) fn add_stack(&mut self, stack: &[SymbolId], estimate: Estimate) {
        match self.0.get_mut(stack) {
            Some(sum) => sum.add(estimate),
            None => _ = self.0.insert(stack.into(), estimate),
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(stack, estimate)| self.add_stack(stack, estimate));
    }

    /// Each stack has its innermost function first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[SymbolId], Estimate)> {
        self.0.iter().map(|(stack, &estimate)| (&**stack, estimate))
    }

    /// All of them together.
    pub fn total(&self) -> Estimate {
        let mut total = Estimate::default();
        self.0.values().for_each(|&estimate| total.add(estimate));
        total
    }

    /// What they say, unless there are none. They lie in an exact time of `within_ns`, if that is known.
    pub fn read(&self, trace: &Trace, within_ns: Option<u64>) -> Option<Sampled> {
        self.read_as(trace, Reading { by: trace.grouped_by(), within_ns, ..Reading::default() })
    }

    pub(crate) fn read_as(
        &self,
        trace: &Trace,
        Reading { by, within_ns, frames, usual }: Reading<'_>,
    ) -> Option<Sampled> {
        let mut root = Branch::default();
        root.add(trace, by, self, |branch, estimate| branch.found.add(estimate));
        if let Some((stacks, _)) = usual {
            root.add(trace, by, stacks, |branch, it| branch.usual_ns = branch.usual_ns.saturating_add(it.ns));
        }
        let Estimate { samples: samples @ 1.., ns: all_ns } = root.found else { return None };
        let shown_ns = (all_ns / frames.unwrap_or(1).max(1)).min(within_ns.unwrap_or(u64::MAX));
        let times = |branch: &Branch| {
            let ns = u128::from(branch.found.ns) * u128::from(shown_ns) / u128::from(all_ns.max(1));
            (ns as u64, usual.and_then(|(_, frames)| branch.usual_ns.checked_div(frames)))
        };
        let (own_samples, mut callees) = (self.0.get(&[][..]).map_or(0, |own| own.samples), Vec::new());
        root.list(0, &times, &mut callees);
        Some(Sampled { samples, own_samples, callees })
    }
}

/// Why `samples` are missing, or an unknown number if that is 0, and what to do about it.
pub fn missing_text(cause: UnsampledCause, samples: u64) -> String {
    let why = match cause {
        UnsampledCause::BufferFull => {
            "the writer fell behind (lower FLIGHTLINE_SAMPLE, or write to a faster output)"
        }
        UnsampledCause::Refused => {
            "the kernel refused to sample a thread (a run with FLIGHTLINE_SAMPLE=on says why)"
        }
        UnsampledCause::NotKept => {
            "a snapshot has only the latest (raise FLIGHTLINE_BUFFER or FLIGHTLINE_MAX_SIZE)"
        }
        UnsampledCause::Skipped => {
            "the kernel's timer skipped them, as it does while a virtual machine stands still"
        }
        UnsampledCause::TooCostly => {
            "a thread slept and woke so often that sampling slowed it down (FLIGHTLINE_SAMPLE=on samples it anyway)"
        }
        UnsampledCause::NotPersisted => {
            "these calls were recovered from persisted rings, which hold no samples"
        }
        UnsampledCause::Other => "of a cause that this version does not know",
    };
    match samples {
        0 => format!("samples are missing: {why}"),
        1 => format!("1 sample is missing: {why}"),
        _ => format!("about {} samples are missing: {why}", count(samples)),
    }
}

/// The same for each cause that has taken enough samples to matter: more than one in fifty, or nobody knows how many.
pub fn missing_samples(sampling: &Sampling) -> impl Iterator<Item = String> {
    let matters = |&(_, &lost): &(&UnsampledCause, &u64)| {
        lost == 0 || lost > (sampling.samples / 50).max(FEWEST_SAMPLES)
    };
    sampling.missing.iter().filter(matters).map(|(&cause, &samples)| missing_text(cause, samples))
}
