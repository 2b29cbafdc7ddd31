//! The index behind the browser's timeline, and the answers to all that the page asks.
//!
//! One walk cuts each thread into *segments* of a few thousand records, each of which can be read again on
//! its own. A segment's *items* (calls, marks, frames, intervals and samples) are sorted into *lanes*, one
//! for each row on screen, where neighbours are joined into *groups* until the segment's share of a fixed
//! amount of memory is met. Those groups are the leaves of one tree for each lane. What the leaves cannot
//! tell is read from the file, a bounded number of segments at a time.

mod build;
mod cache;
mod call_samples;
mod cause_items;
mod causes;
mod found;
mod frames;
mod function_groups;
mod functions;
mod group;
mod group_tree;
mod item;
mod lane;
mod leaves;
mod links;
mod report;
mod search;
mod segment;
mod segment_items;
mod step;
mod summary;
mod task_details;
mod tasks;
#[cfg(test)]
mod tests;
mod uncovered;
mod viewport;
mod warnings;

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use self::build::{Limits, Process, ThreadIndex};
pub use self::cache::{Cache, CacheEntry, StoredIndex};
pub use self::causes::Causes;
use self::frames::FrameSeries;
use self::function_groups::KnownGroups;
pub use self::functions::FunctionRow;
use self::functions::{FunctionStats, HiddenTime};
pub use self::group::ItemId;
use self::group::{ItemGroup, SampleGroup};
use self::group_tree::GroupTree;
pub use self::item::Item;
use self::lane::{LaneKey, Names};
pub use self::links::Links;
pub use self::report::SelectionReport;
pub use self::search::Matches;
use self::segment::Segment;
use self::segment_items::{ItemVisitor, SegmentItems};
pub use self::step::Step;
pub use self::summary::Summary;
pub use self::task_details::TaskDetails;
use self::tasks::TaskIndex;
pub use self::viewport::{Viewport, ViewportGroups};
pub use crate::model::flame::Weight;
use crate::model::frames::Frame;
use crate::model::overhead::Overhead;
use crate::trace::{Error, ThreadId, Trace};
use crate::walk::Walker;

/// A trace with its index. The [`Cache`] keeps all that is serialised.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Timeline {
    #[serde(skip)]
    trace: Trace,
    limits: Limits,
    names: Arc<Names>,
    processes: Vec<Process>,
    threads: Vec<ThreadIndex>,
    spans: FxHashMap<LaneKey, GroupTree<ItemGroup>>,
    samples: FxHashMap<LaneKey, GroupTree<SampleGroup>>,
    frames: Vec<FrameSeries>,
    /// The frames that have no end, longest first. They are in no tree.
    open_frames: Vec<(LaneKey, Frame)>,
    tasks: TaskIndex,
    counters: Vec<LaneKey>,
    functions: Vec<FunctionStats>,
    #[serde(skip)]
    groups: KnownGroups,
    /// What the search looks in for each function, once there has been a search.
    #[serde(skip)]
    search_texts: OnceLock<Vec<String>>,
    hidden_time: HiddenTime,
    overhead: Option<Overhead>,
}

/// Why a query gets no answer.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    /// It makes no sense for this trace.
    #[error("{0}")]
    Invalid(&'static str),
    /// The answer would take more work than one query may.
    #[error("{0}")]
    TooMuch(String),
    /// The client has stopped waiting.
    #[error("cancelled")]
    Cancelled,
    /// The trace could not be read again.
    #[error(transparent)]
    Read(#[from] Error),
}

const NO_SUCH_ITEM: QueryError = QueryError::Invalid("this trace has no such item; the link is to another");

impl Timeline {
    /// The trace.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    fn segment(&self, number: u32) -> Option<&Segment> {
        let thread = self.threads[..self.threads.partition_point(|t| t.first_segment <= number)].last()?;
        thread.segments.get((number - thread.first_segment) as usize)
    }

    fn segments_of(&self, thread: ThreadId) -> &[Segment] {
        &self.threads[thread.index()].segments
    }

    /// The item with this id, its lane and its thread. If it is in a segment, `reader` is left with that.
    fn locate(
        &self,
        reader: &mut SegmentReader<'_>,
        id: ItemId,
        other: &mut impl ItemVisitor,
    ) -> Result<(LaneKey, ItemGroup, ThreadId), QueryError> {
        if let Some(task) = self.tasks.get(id) {
            let (process, row) =
                (self.threads[task.thread.index()].process, self.tasks.rows[id.ordinal as usize]);
            return Ok((LaneKey::Tasks { process, row }, self.tasks.span(id.ordinal), task.thread));
        } else if id.segment == ItemId::OPEN_FRAMES {
            return self.open_frame(id.ordinal).ok_or(NO_SUCH_ITEM);
        }
        let thread = self.segment(id.segment).ok_or(NO_SUCH_ITEM)?.cursor.thread;
        let found = reader.read_with(id.segment, other)?.items().find(|(_, span)| span.id == id);
        found.map(|(lane, &span)| (lane, span, thread)).ok_or(NO_SUCH_ITEM)
    }

    fn reader(&self) -> SegmentReader<'_> {
        let (walker, items) = (Walker::new(&self.trace), SegmentItems::new(&self.names));
        SegmentReader { timeline: self, walker, items }
    }
}

/// Reads segments again.
struct SegmentReader<'a> {
    timeline: &'a Timeline,
    walker: Walker<'a>,
    items: SegmentItems,
}

impl SegmentReader<'_> {
    fn read(&mut self, number: u32) -> Result<&SegmentItems, QueryError> {
        self.read_with(number, &mut ())
    }

    /// Also shows `other` each record, before it becomes an item.
    fn read_with(&mut self, number: u32, other: &mut impl ItemVisitor) -> Result<&SegmentItems, QueryError> {
        let segment = self.timeline.segment(number).ok_or(NO_SUCH_ITEM)?;
        let process = self.timeline.threads[segment.cursor.thread.index()].process;
        self.items.begin(number, &segment.cursor, process, &segment.carried);
        self.walker.advance(&mut segment.cursor.clone(), segment.records, &mut (&mut self.items, other))?;
        self.items.end();
        Ok(&self.items)
    }
}
