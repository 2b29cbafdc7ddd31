//! A frame's causes as `flightline frames` gives them, from only the segments that it touches.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use serde::Serialize;

use super::cause_items::Wanted;
use super::group::ItemId;
use super::{QueryError, Timeline};
use crate::model::frames::{Baseline, Frame, Profiler};
use crate::model::off_cpu::TimeSplit;
use crate::model::samples::Sampled;
use crate::trace::{Selection, Window};
use crate::util::cores;
use crate::walk::{Allocated, Walker};

/// What was unusual in one frame.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Causes {
    /// How many frames of its series began before it, unless it is open.
    pub(super) index: Option<u64>,
    /// The calls whose arguments tell which request it was.
    calls: Vec<FrameCall>,
    pub(super) causes: Vec<Cause>,
    off_cpu: Option<TimeSplit>,
    counters: BTreeMap<&'static str, u64>,
    allocated: Option<Allocated>,
    usual_allocated: Option<Allocated>,
}

#[derive(Debug, Serialize)]
struct FrameCall {
    name: String,
    /// Each value is in JSON, as the command prints it. As a number it could pass 2^53.
    arguments: Vec<(String, String)>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cause {
    pub(super) function: Option<u32>,
    name: String,
    partial: bool,
    pub(super) excess: u64,
    #[serde(rename = "self")]
    self_time: u64,
    awaiting: u64,
    /// The thread that it ran on longest, if that was not for the frame but only meanwhile.
    thread: Option<u32>,
    more_threads: u64,
    sampled: Option<Sampled>,
    /// The task or the call to go to.
    pub(super) item: Option<ItemId>,
}

impl Timeline {
    /// The causes of the frame with this id.
    pub fn causes(&self, id: ItemId, cancelled: &AtomicBool) -> Result<Causes, QueryError> {
        let (series, frame) = self.frame(&mut self.reader(), id)?;
        let series = &self.frames[series];
        let name = self.item_name(series.key, 0).unwrap_or_default();
        let selection_of = |frame: &Frame| Selection {
            window: Window { since: frame.start, until: frame.end },
            ..Selection::all(&self.trace)
        };
        let too_long = "this frame holds too many events to explain here: use `flightline frames`";
        let profile = |(walker, profiles): &mut (Walker<'_>, Vec<_>), frame: &Frame| {
            let Selection { threads, window } = selection_of(frame);
            let mut profiler = Profiler::new(&self.trace, &name, std::slice::from_ref(frame));
            threads
                .iter()
                .try_for_each(|&thread| self.replay(walker, thread, window, cancelled, &mut profiler))?;
            profiles.extend(Profiler::finish(vec![profiler]));
            Ok::<_, QueryError>(())
        };
        let profiles = |frames: &[Frame]| {
            let new_worker = || (Walker::new(&self.trace), Vec::new());
            let workers = cores::run_jobs(frames, frames.len() / 4, new_worker, profile);
            workers.map(|workers| workers.into_iter().flat_map(|(_, profiles)| profiles).collect::<Vec<_>>())
        };

        self.check_cost(self.cost_of(&selection_of(&frame)), too_long)?;
        let baseline = match series.baseline.get() {
            Some(baseline) => baseline,
            None => {
                let (wanted, mut spent) = (series.stats.sample(), 0);
                let affordable = wanted.iter().copied().take_while(|frame| {
                    spent += self.cost_of(&selection_of(frame));
                    spent <= self.limits.records_per_query
                });
                let sample = profiles(&affordable.collect::<Vec<_>>())?;
                if sample.len() < wanted.len().min(5) {
                    return Err(QueryError::TooMuch(too_long.to_owned()));
                }
                series.baseline.get_or_init(|| Baseline::of(&sample))
            }
        };
        let profile = &profiles(&[frame])?[0];
        let explanation = baseline.explain(profile);
        let wanted = explanation.causes.iter().map(|cause| Wanted {
            function: cause.function,
            elsewhere: cause.elsewhere.map(|place| place.thread),
        });
        let items = self.cause_items(&frame, &profile.tasks, &wanted.collect::<Vec<_>>(), cancelled)?;
        let causes = explanation.causes.iter().zip(items).map(|(cause, item)| {
            let function = self.trace.function(cause.function);
            Cause {
                function: Some(cause.function.0),
                name: function.name.clone(),
                partial: function.partial,
                excess: cause.excess_ns,
                self_time: cause.self_ns,
                awaiting: cause.awaiting_ns,
                thread: cause.elsewhere.map(|place| place.thread.0),
                more_threads: cause.elsewhere.map_or(0, |place| place.more_threads),
                sampled: cause.samples.read(&self.trace, Some(cause.self_ns)),
                item,
            }
        });
        let excess = explanation.untraced_excess_ns;
        let sampled = explanation.untraced_samples.read(&self.trace, Some(frame.duration));
        let untraced =
            Cause { name: "(outside traced calls)".to_owned(), excess, sampled, ..Cause::default() };
        let mut causes: Vec<Cause> = causes.chain((excess > 0).then_some(untraced)).collect();
        causes.sort_by_key(|cause| (cause.thread.is_some(), std::cmp::Reverse(cause.excess)));
        let index = (!frame.is_open).then(|| self.frames_before(series.key, &frame)).transpose()?;
        let calls = explanation.calls.iter().map(|call| FrameCall {
            name: self.trace.function(call.function).name.clone(),
            arguments: call.arguments.iter().map(|(name, value)| (name.clone(), value.to_string())).collect(),
        });
        let calls = calls.collect();
        Ok(Causes {
            index,
            calls,
            causes,
            off_cpu: explanation.split,
            counters: explanation.counters,
            allocated: explanation.allocated,
            usual_allocated: baseline.allocated,
        })
    }
}
