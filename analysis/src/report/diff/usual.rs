//! How much of a function's time would be left if its slowest calls were like the others.
//!
//! A preemption adds milliseconds to whichever call it hits, which can be more than all the other calls together.

use rustc_hash::FxHashMap;

use crate::model::counting::is_counted;
use crate::trace::{Error, FunctionId, Selection, Trace, Window};
use crate::util::Progress;
use crate::util::histogram::Histogram;
use crate::walk::{self, Call, Event, Visitor};

/// The mean of a function's fastest three quarters of calls, over the mean of all.
#[derive(Clone, Copy, Debug)]
pub(super) struct UsualShare {
    pub(super) of_self: f64,
    pub(super) of_total: f64,
}

/// The shares of the functions that have whole calls or polls in the selection, by name.
pub(super) fn usual_shares<'a>(
    trace: &'a Trace,
    selection: &Selection,
    progress: Progress<'_>,
) -> Result<FxHashMap<&'a str, UsualShare>, Error> {
    let new = || CallTimes { window: selection.window, functions: FxHashMap::default() };
    let mut by_name: FxHashMap<&str, [Histogram; 2]> = FxHashMap::default();
    for (id, times) in
        walk::parallel(trace, selection, progress, new)?.into_iter().flat_map(|it| it.functions)
    {
        let merged = by_name.entry(&trace.function(id).name).or_default();
        merged.iter_mut().zip(&times).for_each(|(merged, more)| merged.merge(more));
    }
    let shares = |[own, total]: [Histogram; 2]| UsualShare { of_self: share(&own), of_total: share(&total) };
    Ok(by_name.into_iter().map(|(name, times)| (name, shares(times))).collect())
}

fn share(times: &Histogram) -> f64 {
    let mean_of_fastest = |calls: u64| {
        let (mut left, mut sum) = (calls, 0.0);
        for (ticks, count) in times.iter() {
            sum += ticks as f64 * count.min(left) as f64;
            left = left.saturating_sub(count);
        }
        sum / calls as f64
    };
    let calls = times.count();
    if times.max() == 0 { 1.0 } else { mean_of_fastest(calls - calls / 4) / mean_of_fastest(calls) }
}

struct CallTimes {
    window: Window,
    /// The self ticks, and the ticks.
    functions: FxHashMap<FunctionId, [Histogram; 2]>,
}

impl Visitor for CallTimes {
    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        if is_counted(call, self.window) {
            let [own, total] = self.functions.entry(call.function).or_default();
            own.record(call.self_ticks);
            total.record(call.ticks);
        }
    }

    fn event(&mut self, _: u64, _: &Event<'_>) {}
}
