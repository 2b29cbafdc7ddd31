//! What is on screen: for each lane, about one group a column.
//!
//! The trees answer for as long as their leaves are finer than a column. A coarser leaf is replaced by its
//! items, read again from the file. Each leaf is a fixed share of its segment's time, so few segments can be
//! both on screen and that wide.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::group::{Group, ItemGroup, ItemId, SampleGroup, join};
use super::group_tree::GroupTree;
use super::lane::{LaneKey, shortened};
use super::segment_items::SegmentItems;
use super::{QueryError, Timeline};
use crate::trace::{FunctionId, ThreadId, Window};
use crate::util::cores;

const MAX_COLUMNS: u64 = 4096;
const MAX_LANES: usize = 512;
/// The most columns times lanes. It bounds the size of a reply.
const MAX_CELLS: u64 = 400_000;
/// No screen has room for more of a mark's text.
pub(super) const MAX_LABEL_CHARS: usize = 300;

/// A row that the page can ask for. Threads and series are indexes into the lists of [`super::Summary`].
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub(super) enum Lane {
    Calls {
        thread: u32,
        depth: u32,
    },
    Tasks {
        process: u32,
        row: u32,
    },
    Marks {
        thread: u32,
    },
    OffCpu {
        thread: u32,
    },
    Gaps {
        thread: u32,
    },
    /// Of one process, or of all.
    Frames {
        series: usize,
        process: Option<u32>,
    },
    Counter {
        series: usize,
    },
}

/// Some lanes, from one time to another, at some width.
#[derive(Clone, Debug, Deserialize)]
pub struct Viewport {
    pub(super) from: u64,
    pub(super) to: u64,
    pub(super) columns: u64,
    pub(super) lanes: Vec<Lane>,
    /// The text of a search, or nothing.
    #[serde(default)]
    pub(super) search: String,
}

/// The groups of each lane, as flat lists of numbers. Their times count from the viewport's start.
#[derive(Debug, Serialize)]
pub struct ViewportGroups {
    pub(super) labels: Vec<Label>,
    pub(super) lanes: Vec<Numbers>,
    /// For each lane, spans of only what the search has found.
    pub(super) found: Vec<Vec<i64>>,
}

#[derive(Debug, Serialize)]
pub(super) struct Label {
    pub(super) name: String,
    partial: bool,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub(super) enum Numbers {
    /// Start, length, label, count, busy, longest, id and flags of each span.
    Spans(Vec<i64>),
    /// Start, length, min, max and last of each group of samples.
    Samples(Vec<f64>),
}

/// The texts of marks that [`super::lane::Names`] had no room for.
type Spilled = FxHashMap<ItemId, String>;

/// Where one kind of group is kept: in the index, and in a segment that was read again.
type LanesOf<'a, G> = (&'a FxHashMap<LaneKey, GroupTree<G>>, fn(&SegmentItems, LaneKey) -> &[G]);

/// The leaves of one segment that are too coarse, each by its lane and its place there.
#[derive(Default)]
struct CoarseLeaves {
    widest: u64,
    leaves: Vec<(usize, usize)>,
}

impl Timeline {
    /// What to draw for `viewport`.
    pub fn groups_in(&self, viewport: &Viewport) -> Result<ViewportGroups, QueryError> {
        let &Viewport { from, to, columns, ref lanes, ref search } = viewport;
        if from >= to || !(1..=MAX_COLUMNS).contains(&columns) {
            return Err(QueryError::Invalid("a viewport needs a length, and from 1 to 4,096 columns"));
        } else if lanes.len() > MAX_LANES || columns * lanes.len() as u64 > MAX_CELLS {
            return Err(QueryError::Invalid(
                "a viewport holds at most 512 lanes, and 400,000 columns in all",
            ));
        }
        let (window, width) = (Window { since: from, until: to }, (to - from).div_ceil(columns));
        let keys = lanes.iter().map(|&lane| self.keys_of(lane)).collect::<Option<Vec<_>>>();
        let keys = keys.ok_or(QueryError::Invalid("the trace has no such series"))?;
        let all_keys = keys.concat();
        let budget = self.limits.records_per_viewport;
        let (spans, spilled) =
            self.resolve((&self.spans, SegmentItems::spans), &all_keys, window, width, budget)?;
        let (samples, _) =
            self.resolve((&self.samples, SegmentItems::samples), &all_keys, window, width, budget / 4)?;

        let found = match search.is_empty() {
            true => vec![Vec::new(); all_keys.len()],
            false => self.found(search, &all_keys, window, width)?,
        };

        let mut labels = Labels { timeline: self, spilled, indexes: FxHashMap::default(), list: Vec::new() };
        let signed = |value: u64| i64::try_from(value).unwrap_or(i64::MAX);
        let mut write = |numbers: &mut Vec<i64>, key: LaneKey, spans: &[ItemGroup]| {
            numbers.reserve(spans.len() * 8);
            for span @ &ItemGroup { extent, busy, longest, id, flags, .. } in spans {
                let (label, count) = (labels.index(key, span), extent.count.into());
                numbers.push(signed(extent.start) - signed(from));
                numbers.extend(
                    [extent.length(), label, count, busy, longest, id.into(), flags.into()].map(signed),
                );
            }
        };
        let mut resolved = all_keys.iter().zip(spans).zip(samples).zip(found);
        let numbers = lanes.iter().zip(&keys).map(|(lane, keys)| {
            let (mut of_spans, mut of_samples, mut of_found) = (Vec::new(), Vec::new(), Vec::new());
            for (((&key, spans), samples), found) in resolved.by_ref().take(keys.len()) {
                write(&mut of_spans, key, &spans);
                write(&mut of_found, key, &found);
                for SampleGroup { extent, min, max, last, .. } in samples {
                    let start = (signed(extent.start) - signed(from)) as f64;
                    of_samples.extend([start, extent.length() as f64, min, max, last]);
                }
            }
            let is_counter = matches!(lane, Lane::Counter { .. });
            (if is_counter { Numbers::Samples(of_samples) } else { Numbers::Spans(of_spans) }, of_found)
        });
        let (lanes, found) = numbers.unzip();
        Ok(ViewportGroups { lanes, found, labels: labels.list })
    }

    fn keys_of(&self, lane: Lane) -> Option<Vec<LaneKey>> {
        let intervals = |thread: u32, hatched: bool| {
            let lanes = self.threads.get(thread as usize).into_iter().flat_map(|index| &index.interval_lanes);
            let lanes = lanes.filter(|lane| lane.is_hatched() == hatched);
            lanes.map(|&lane| LaneKey::Intervals(ThreadId(thread), lane)).collect()
        };
        Some(match lane {
            Lane::Calls { thread, depth } => vec![LaneKey::Calls { thread: ThreadId(thread), depth }],
            Lane::Tasks { process, row } => vec![LaneKey::Tasks { process, row }],
            Lane::Marks { thread } => vec![LaneKey::Marks(ThreadId(thread))],
            Lane::OffCpu { thread } => intervals(thread, false),
            Lane::Gaps { thread } => intervals(thread, true),
            Lane::Frames { series, process: Some(process) } => {
                vec![self.frames.get(series)?.key.in_process(process)]
            }
            Lane::Frames { series, process: None } => {
                self.lanes_of(self.frames.get(series)?.key).map(|it| it.0).collect()
            }
            Lane::Counter { series } => vec![*self.counters.get(series)?],
        })
    }

    /// The groups of each lane, reading about `budget` records at the most.
    fn resolve<G: Group>(
        &self,
        (trees, in_segment): LanesOf<'_, G>,
        keys: &[LaneKey],
        window: Window,
        width: u64,
        budget: usize,
    ) -> Result<(Vec<Vec<G>>, Spilled), QueryError> {
        let (mut coarse, mut nodes) = (FxHashMap::<u32, CoarseLeaves>::default(), Vec::new());
        let mut lanes = vec![Vec::new(); keys.len()];
        let is_coarse = |group: &G| {
            (group.extent().count > 1 && group.extent().length() >= width) || group.spilled().is_some()
        };
        for (lane, (key, groups)) in keys.iter().zip(&mut lanes).enumerate() {
            let Some(tree) = trees.get(key) else { continue };
            nodes.clear();
            nodes.extend(tree.before(window.since).filter(|_| G::LASTS));
            tree.visit(window, |extent| extent.length() < width, |group| nodes.push(*group));
            // Joined at once, because touching fresh memory for every node took half of the time.
            for chunk in nodes.split_inclusive(is_coarse) {
                let leaf = chunk.last().filter(|last| is_coarse(last));
                join(&chunk[..chunk.len() - usize::from(leaf.is_some())], width, |group| groups.push(group));
                if let Some(leaf) = leaf {
                    let segment = coarse.entry(leaf.segment()).or_default();
                    segment.widest = segment.widest.max(leaf.extent().length());
                    segment.leaves.push((lane, groups.len()));
                    groups.push(*leaf);
                }
            }
        }

        // Leaves that the budget leaves unread are drawn a few columns wide, so the widest are read first.
        let mut coarse: Vec<_> = coarse.into_iter().collect();
        coarse.sort_unstable_by_key(|(number, segment)| (Reverse(segment.widest), *number));
        let mut spent = 0;
        coarse.retain(|&(number, _)| {
            let before = spent;
            spent += self.segment(number).map_or(0, |segment| segment.cost);
            before < budget
        });
        let new_worker = || (self.reader(), Vec::new(), Spilled::default());
        let wanted = coarse.len() / 8;
        let workers = cores::run_jobs(&coarse, wanted, new_worker, |worker, (number, segment)| {
            let (reader, finer, spilled) = worker;
            let read = reader.read(*number)?;
            for &(lane, place) in &segment.leaves {
                let items = lanes[lane][place].extent().items(in_segment(read, keys[lane]));
                let skipped = items.partition_point(|item| item.extent().end < window.since);
                let skipped = skipped.saturating_sub(G::LASTS.into());
                let mut groups = Vec::new();
                join(&items[skipped..], width, |group| {
                    groups.extend((group.extent().start <= window.until).then_some(group))
                });
                let texts = groups.iter().filter_map(|group| read.spilled.get_key_value(&group.spilled()?));
                spilled.extend(texts.map(|(&id, text)| (id, shortened(text, MAX_LABEL_CHARS))));
                finer.push(((lane, place), groups));
            }
            Ok::<_, QueryError>(())
        })?;
        let (mut finer, mut spilled) = (Vec::new(), Spilled::default());
        for (_, groups, texts) in workers {
            finer.extend(groups);
            spilled.extend(texts);
        }

        finer.sort_unstable_by_key(|(leaf, _)| *leaf);
        for of_lane in finer.chunk_by(|((a, _), _), ((b, _), _)| a == b) {
            let (groups, mut done) = (&mut lanes[of_lane[0].0.0], 0);
            nodes.clear();
            for &((_, place), ref items) in of_lane {
                nodes.extend(groups[done..place].iter().chain(items));
                done = place + 1;
            }
            nodes.extend(&groups[done..]);
            // Several threads can write to one series.
            if !nodes.is_sorted_by_key(|group| group.extent().end) {
                nodes.sort_by_key(|group| group.extent().end);
            }
            groups.clear();
            join(&nodes, width, |group| groups.push(group));
        }
        Ok((lanes, spilled))
    }

    /// The name of the item with this label in a lane. Only calls, tasks and marks need the label.
    pub(super) fn item_name(&self, key: LaneKey, label: u32) -> Option<Arc<str>> {
        match key {
            LaneKey::Calls { .. } | LaneKey::Tasks { .. } => {
                self.trace.functions().get(label as usize).map(|it| it.name.as_str().into())
            }
            LaneKey::Marks(_) => self.names.marks.get(label),
            LaneKey::Intervals(_, lane) => Some(lane.texts().0.into()),
            LaneKey::MarkedFrames { name, .. } => self.names.marks.get(name),
            LaneKey::GuardedFrames { name, .. } | LaneKey::Counter { name, .. } => {
                self.names.series.get(name)
            }
            LaneKey::PerfCounter(_, counter) => Some(counter.name().into()),
        }
    }
}

/// The names that one reply uses.
struct Labels<'a> {
    timeline: &'a Timeline,
    spilled: Spilled,
    /// By lane and label. A function has the same name in every lane, so its key has none.
    indexes: FxHashMap<(Option<LaneKey>, u32), u64>,
    list: Vec<Label>,
}

impl Labels<'_> {
    fn index(&mut self, key: LaneKey, span: &ItemGroup) -> u64 {
        let (next, is_call) = (self.list.len() as u64, key.holds_functions());
        if let Some(name) = span.spilled().and_then(|id| self.spilled.remove(&id)) {
            self.list.push(Label { name, partial: false });
            return next;
        }
        *self.indexes.entry(((!is_call).then_some(key), span.label)).or_insert_with(|| {
            let name = self.timeline.item_name(key, span.label).unwrap_or_else(|| "…".into());
            let name = shortened(&name, if is_call { usize::MAX } else { MAX_LABEL_CHARS });
            let partial = is_call && self.timeline.trace.function(FunctionId(span.label)).partial;
            self.list.push(Label { name, partial });
            next
        })
    }
}
