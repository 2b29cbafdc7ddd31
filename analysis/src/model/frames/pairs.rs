//! Pairs the two ends of frames: one mark with the next, and a guard's beginning with its end.

use std::collections::{BTreeMap, BTreeSet};

use super::Frame;
use crate::trace::{Coverage, ThreadId, Trace};
use crate::walk::{Event, Interval};

/// Makes frames of one thread's marks. It keeps the last mark of each name, which the caller gives as a number.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct MarkPairs(Vec<LastMark>);

#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
struct LastMark {
    name: u32,
    time: u64,
    is_before_loss: bool,
}

impl MarkPairs {
    /// The frame that this mark ends, and whether it is broken, because marks may be missing in it. A new name is
    /// kept only while there are fewer than `max_names`.
    pub(crate) fn mark(
        &mut self,
        thread: ThreadId,
        name: u32,
        end: u64,
        max_names: usize,
    ) -> Option<(Frame, bool)> {
        let mark = LastMark { name, time: end, is_before_loss: false };
        let Some(last) = self.0.iter_mut().find(|last| last.name == name) else {
            self.0.extend((self.0.len() < max_names).then_some(mark));
            return None;
        };
        let LastMark { time: start, is_before_loss, .. } = std::mem::replace(last, mark);
        let frame = Frame {
            start,
            end,
            duration: end.saturating_sub(start),
            thread,
            id: None,
            is_open: false,
            is_clipped: false,
        };
        Some((frame, is_before_loss || end < start))
    }

    pub(crate) fn interval(&mut self, interval: Interval) {
        if interval.kind.may_hide_events() {
            self.0.iter_mut().for_each(|last| last.is_before_loss = true);
        }
    }
}

/// Finds the guards that have no end. A guard can be dropped on any thread, so either boundary may be given first. It
/// is kept until the other comes.
pub(crate) struct GuardPairs<'a> {
    trace: &'a Trace,
    /// The end of the window.
    until: u64,
    /// By recording and id, the one boundary that was seen.
    unpaired: BTreeMap<(u32, u64), Boundary>,
    /// The threads that ended a frame which another began.
    ending_threads: BTreeSet<ThreadId>,
    /// For each recording, the time after which no event is lost.
    lossless_since: Vec<u64>,
}

/// The thread of a boundary and, if it is a beginning, its name and time.
type Boundary = (ThreadId, Option<(String, u64)>);

impl<'a> GuardPairs<'a> {
    pub(crate) fn new(trace: &'a Trace, until: u64) -> Self {
        let (unpaired, ending_threads) = Default::default();
        Self { trace, until, unpaired, ending_threads, lossless_since: vec![0; trace.recordings.len()] }
    }

    /// Takes any event of `thread`, and returns the frame that it ends, with its name. Of guards, it takes only
    /// those whose name `is_wanted`.
    pub(crate) fn event<'e>(
        &mut self,
        thread: ThreadId,
        time: u64,
        event: &Event<'e>,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Option<(&'e str, Frame)> {
        match *event {
            Event::FrameBegin { id, name } if is_wanted(name) => self.boundary(thread, id, name, Some(time)),
            Event::FrameEnd { id, name, duration, clipped } if is_wanted(name) => {
                self.boundary(thread, id, name, None);
                return Some((name, Frame::of_guard(thread, id, time, duration, clipped)));
            }
            Event::Interval(Interval { kind, from, to })
                if kind.may_hide_events() && !kind.is_uncovered() && from <= self.until =>
            {
                let since = &mut self.lossless_since[self.trace.thread(thread).recording as usize];
                *since = to.saturating_add(1).max(*since);
            }
            Event::Mark { .. }
            | Event::Data(_)
            | Event::FrameBegin { .. }
            | Event::FrameEnd { .. }
            | Event::Detail(_)
            | Event::TaskEnd { .. }
            | Event::Interval(_)
            | Event::OrphanExit { .. } => {}
        }
        None
    }

    /// Takes a guard's beginning at `start`, or else its end.
    fn boundary(&mut self, thread: ThreadId, id: u64, name: &str, start: Option<u64>) {
        let key = (self.trace.thread(thread).recording, id);
        match self.unpaired.remove(&key) {
            None => _ = self.unpaired.insert(key, (thread, start.map(|start| (name.to_owned(), start)))),
            Some((other, _)) if other == thread => {}
            Some((other, _)) => _ = self.ending_threads.insert(if start.is_some() { other } else { thread }),
        }
    }

    /// The frames that have only a beginning, with their names. One is open for as long as the trace covers every
    /// thread that could have ended it. If its end may have been lost, it is not known to be open, and has no length.
    pub(crate) fn unended(&mut self) -> Vec<(String, Frame)> {
        let trace = self.trace;
        for file in
            trace.files().iter().filter(|file| file.damaged || !file.is_complete() && file.is_intact())
        {
            let since = &mut self.lossless_since[file.recording as usize];
            *since = file.last.max(*since);
        }
        let coverage = Coverage::of_shared_work(trace, |thread| self.ending_threads.contains(&thread.id));
        let unended = |((recording, id), (thread, beginning)): ((u32, u64), Boundary)| {
            let (name, start) = beginning?;
            let own = trace.covered(trace.thread(thread)).find(|window| window.contains(start));
            let until = coverage[recording as usize].until(start).min(own.map(|window| window.until));
            let until = until.filter(|_| start >= self.lossless_since[recording as usize]);
            let (is_open, end) = (until.is_some(), until.map_or(start, |until| until.min(self.until)));
            let duration = end.checked_sub(start)?;
            Some((name, Frame { start, end, duration, thread, id: Some(id), is_open, is_clipped: false }))
        };
        std::mem::take(&mut self.unpaired).into_iter().filter_map(unended).collect()
    }
}
