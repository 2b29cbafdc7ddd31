//! Frames, and their causes as `flightline frames` gives them, from only the segments that they touch.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use serde::Serialize;

use super::group::{Extent, ItemId};
use super::lane::{LaneKey, Names};
use super::{NO_SUCH_ITEM, QueryError, Timeline};
use crate::model::frames::{Baseline, Frame, FrameStats, Profiler};
use crate::model::off_cpu::TimeSplit;
use crate::trace::{Selection, Window};
use crate::util::cores;
use crate::walk::Walker;

/// The frames of one name in one process.
pub(super) struct FrameSeries {
    pub(super) key: LaneKey,
    pub(super) stats: FrameStats,
    baseline: OnceLock<Baseline>,
}

impl FrameSeries {
    /// `None` for a mark that comes only a few times, which is hardly meant to make frames.
    pub(super) fn new(key: LaneKey, stats: FrameStats) -> Option<Self> {
        let is_any_mark = matches!(key, LaneKey::MarkedFrames { name, .. } if name != Names::FRAME);
        (!is_any_mark || stats.durations.count() >= 10).then(|| Self {
            key,
            stats,
            baseline: OnceLock::new(),
        })
    }
}

/// What was unusual in one frame.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Causes {
    /// How many frames of its series began before it.
    pub(super) index: u64,
    pub(super) causes: Vec<Cause>,
    off_cpu: Option<TimeSplit>,
    counters: BTreeMap<&'static str, u64>,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cause {
    pub(super) function: Option<u32>,
    name: String,
    partial: bool,
    pub(super) excess: u64,
    awaiting: u64,
    /// The other thread that it ran on longest, if it is a cause for what it did elsewhere.
    thread: Option<u32>,
    more_threads: u64,
}

impl Timeline {
    /// The causes of the frame with this id.
    pub fn causes(&self, id: ItemId, cancelled: &AtomicBool) -> Result<Causes, QueryError> {
        let mut reader = self.reader();
        let found = reader.read(id.segment)?.frames.iter().find(|(_, known, _)| *known == id);
        let &(key, _, frame) = found.ok_or(NO_SUCH_ITEM)?;
        let series = self.frames.iter().find(|series| series.key == key).ok_or(NO_SUCH_ITEM)?;
        let name = self.item_name(key, 0).unwrap_or_default();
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
        let explanation = baseline.explain(&profiles(&[frame])?[0]);
        let causes = explanation.causes.iter().map(|cause| {
            let function = self.trace.function(cause.function);
            Cause {
                function: Some(cause.function.0),
                name: function.name.clone(),
                partial: function.partial,
                excess: cause.excess_ns,
                awaiting: cause.awaiting_ns,
                thread: cause.elsewhere.map(|place| place.thread.0),
                more_threads: cause.elsewhere.map_or(0, |place| place.more_threads),
            }
        });
        let excess = explanation.untraced_excess_ns;
        let untraced = Cause { name: "(outside traced calls)".to_owned(), excess, ..Cause::default() };
        let mut causes: Vec<Cause> = causes.chain((excess > 0).then_some(untraced)).collect();
        causes.sort_by_key(|cause| (cause.thread.is_some(), std::cmp::Reverse(cause.excess)));
        let index = self.frames_before(key, &frame)?;
        Ok(Causes { index, causes, off_cpu: explanation.split, counters: explanation.counters })
    }

    fn frames_before(&self, key: LaneKey, frame: &Frame) -> Result<u64, QueryError> {
        let (mut count, mut unclear) = (0, BTreeMap::<u32, Vec<Extent>>::new());
        let is_over = |extent: &Extent| extent.end < frame.start;
        self.spans[&key].visit(Window { since: 0, until: frame.start }, is_over, |group| {
            match group.extent {
                extent if is_over(&extent) || (extent.count == 1 && extent.start < frame.start) => {
                    count += u64::from(extent.count)
                }
                extent => unclear.entry(group.id.segment).or_default().push(extent),
            }
        });
        let cost =
            unclear.keys().filter_map(|&number| self.segment(number)).map(|segment| segment.cost).sum();
        self.check_cost(cost, "too many frames overlap this one")?;
        let mut reader = self.reader();
        for (segment, leaves) in unclear {
            let lane = reader.read(segment)?.spans(key);
            let frames = leaves.iter().flat_map(|leaf| leaf.items(lane));
            let is_earlier = |other: &Extent| (other.start, other.end) < (frame.start, frame.end);
            count += frames.filter(|other| is_earlier(&other.extent)).count() as u64;
        }
        Ok(count)
    }
}
