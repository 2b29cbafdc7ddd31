//! The frames of each name, over all processes, as `flightline frames` counts them.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::group::{Extent, ItemGroup, ItemId};
use super::group_tree::GroupTree;
use super::lane::{LaneKey, Names};
use super::{NO_SUCH_ITEM, QueryError, SegmentReader, Timeline};
use crate::model::frames::{Baseline, Frame, FrameStats, GuardPairs};
use crate::trace::{Error, Selection, Thread, ThreadId, Trace, Window};
use crate::walk::{self, Event, Visitor};

/// The frames of one name.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct FrameSeries {
    /// As [`LaneKey::series`] gives it.
    pub(super) key: LaneKey,
    pub(super) stats: FrameStats,
    #[serde(skip)]
    pub(super) baseline: OnceLock<Baseline>,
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

/// The frames whose guards are known to be held where the trace ends, with their names.
pub(super) fn find_open_frames(trace: &Trace) -> Result<Vec<(String, Frame)>, Error> {
    struct Finder<'a>(ThreadId, GuardPairs<'a>);

    impl Visitor for Finder<'_> {
        fn begin_thread(&mut self, thread: &Thread) {
            self.0 = thread.id;
        }

        fn event(&mut self, time: u64, event: &Event<'_>) {
            self.1.event(self.0, time, event, |_| true);
        }
    }

    let mut finder = Finder(ThreadId(0), GuardPairs::new(trace, u64::MAX));
    walk::interleaved(trace, &Selection::all(trace), &|_, _| {}, &mut finder, |_, _| Ok::<_, Error>(()))?;
    Ok(finder.1.unended().into_iter().filter(|(_, frame)| frame.is_open).collect())
}

impl Timeline {
    /// The frame with this id, and the index of its series.
    pub(super) fn frame(
        &self,
        reader: &mut SegmentReader<'_>,
        id: ItemId,
    ) -> Result<(usize, Frame), QueryError> {
        let (key, frame) = if id.segment == ItemId::OPEN_FRAMES {
            *self.open_frames.get(id.ordinal as usize).ok_or(NO_SUCH_ITEM)?
        } else {
            let found = reader.read(id.segment)?.frames.iter().find(|(_, known, _)| *known == id);
            found.map(|&(key, _, frame)| (key, frame)).ok_or(NO_SUCH_ITEM)?
        };
        let series = self.frames.iter().position(|series| series.key == key.series()).ok_or(NO_SUCH_ITEM)?;
        Ok((series, frame))
    }

    /// One of [`Timeline::open_frames`], as an item of its lane.
    pub(super) fn open_frame(&self, ordinal: u32) -> Option<(LaneKey, ItemGroup, ThreadId)> {
        let &(lane, frame) = self.open_frames.get(ordinal as usize)?;
        let span = ItemGroup {
            extent: Extent { start: frame.start, end: frame.end, count: 1, first: 0 },
            busy: frame.duration,
            longest: frame.duration,
            id: ItemId { segment: ItemId::OPEN_FRAMES, ordinal },
            label: 0,
            flags: ItemGroup::flags_of(false, frame.is_open, false),
        };
        Some((lane, span, frame.thread))
    }

    /// The lane of a series in each process that has frames of it that have ended.
    pub(super) fn lanes_of(&self, series: LaneKey) -> impl Iterator<Item = (LaneKey, &GroupTree<ItemGroup>)> {
        let keys = (0..self.processes.len() as u32).map(move |process| series.in_process(process));
        keys.filter_map(|key| Some((key, self.spans.get(&key)?)))
    }

    /// A group that names the longest frame of a series.
    pub(super) fn slowest_frame(&self, series: LaneKey) -> Option<ItemGroup> {
        self.lanes_of(series).filter_map(|(_, tree)| tree.total()).max_by_key(ItemGroup::length_rank)
    }

    /// How many frames of `series` that have ended come before `frame`.
    pub(super) fn frames_before(&self, series: LaneKey, frame: &Frame) -> Result<u64, QueryError> {
        let (mut count, mut unclear) = (0, BTreeMap::<(u32, LaneKey), Vec<Extent>>::new());
        let is_over = |extent: &Extent| extent.end < frame.start;
        for (key, tree) in self.lanes_of(series) {
            tree.visit(Window { since: 0, until: frame.start }, is_over, |group| match group.extent {
                extent if is_over(&extent) || (extent.count == 1 && extent.start < frame.start) => {
                    count += u64::from(extent.count)
                }
                extent => unclear.entry((group.id.segment, key)).or_default().push(extent),
            });
        }
        let cost = unclear.keys().filter_map(|&(number, _)| self.segment(number)).map(|it| it.cost).sum();
        self.check_cost(cost, "too many frames overlap this one")?;
        let mut reader = self.reader();
        for ((segment, key), leaves) in unclear {
            let items = reader.read(segment)?;
            let is_earlier = |other: &&ItemGroup| {
                let at = items.frames.binary_search_by_key(&other.id, |&(_, id, _)| id);
                at.is_ok_and(|at| items.frames[at].2 < *frame)
            };
            count +=
                leaves.iter().flat_map(|leaf| leaf.items(items.spans(key))).filter(is_earlier).count() as u64;
        }
        Ok(count)
    }
}
