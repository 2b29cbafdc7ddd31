//! The index behind the browser's timeline, and the answers to all that the page asks.
//!
//! One walk cuts each thread into *segments* of a few thousand records, each of which can be read again on
//! its own. A segment's *items* (calls, marks, frames, stretches and samples) are sorted into *lanes*, one
//! for each row on screen, where neighbours are joined into *runs* until the segment's share of a fixed
//! amount of memory is met. Those runs are the leaves of one forest for each lane. What the leaves cannot
//! tell is read from the file, a bounded number of segments at a time.

mod build;
mod distribution;
mod forest;
mod frames;
mod functions;
mod gather;
mod item;
mod lane;
mod range;
mod run;
mod search;
mod segment;
mod step;
mod summary;
#[cfg(test)]
mod tests;
mod viewport;

use rustc_hash::FxHashMap;

use self::build::{Limits, Process, ThreadIndex};
use self::forest::Forest;
pub use self::frames::Causes;
use self::frames::FrameSeries;
use self::functions::FunctionTotals;
use self::gather::Gatherer;
pub use self::item::Item;
use self::lane::{LaneKey, Names};
pub use self::range::RangeReport;
pub use self::run::ItemId;
use self::run::{Samples, Span};
pub use self::search::Matches;
use self::segment::Segment;
pub use self::step::Step;
pub use self::summary::Summary;
pub use self::viewport::{Picture, Viewport};
use crate::report::Coverage;
use crate::walk::Walker;
use crate::{Error, ThreadId, Trace};

/// A trace with its index.
pub struct Timeline {
    trace: Trace,
    limits: Limits,
    coverage: Coverage,
    names: Names,
    processes: Vec<Process>,
    threads: Vec<ThreadIndex>,
    spans: FxHashMap<LaneKey, Forest<Span>>,
    samples: FxHashMap<LaneKey, Forest<Samples>>,
    frames: Vec<FrameSeries>,
    counters: Vec<LaneKey>,
    functions: Vec<FunctionTotals>,
}

/// Why a question gets no answer.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    /// It makes no sense for this trace.
    #[error("{0}")]
    Invalid(&'static str),
    /// The answer would take more work than one question may.
    #[error("{0}")]
    TooMuch(String),
    /// Whoever asked has stopped waiting.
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

    fn reader(&self) -> Reader<'_> {
        Reader { timeline: self, walker: Walker::new(&self.trace), gatherer: Gatherer::new(&self.names) }
    }
}

/// Reads segments again.
struct Reader<'a> {
    timeline: &'a Timeline,
    walker: Walker<'a>,
    gatherer: Gatherer<'a>,
}

impl<'a> Reader<'a> {
    fn gather(&mut self, number: u32) -> Result<&Gatherer<'a>, QueryError> {
        self.gather_beside(number, &mut ())
    }

    /// `other` hears of each record before the gatherer does.
    fn gather_beside(
        &mut self,
        number: u32,
        other: &mut impl gather::Beside,
    ) -> Result<&Gatherer<'a>, QueryError> {
        let segment = self.timeline.segment(number).ok_or(NO_SUCH_ITEM)?;
        let process = self.timeline.threads[segment.cursor.thread().index()].process;
        self.gatherer.begin(number, &segment.cursor, process, &segment.carried);
        self.walker.advance(
            &mut segment.cursor.clone(),
            segment.records,
            &mut (&mut self.gatherer, other),
        )?;
        self.gatherer.end();
        Ok(&self.gatherer)
    }
}
