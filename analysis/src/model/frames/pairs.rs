//! Pairs the two ends of frames: one mark with the next, and a guard's beginning with its end.

use std::collections::{BTreeMap, BTreeSet};

use flightline_format::event::Origin;

use super::Frame;
use crate::trace::{ThreadId, Trace};
use crate::walk::{Event, Interval};

/// Makes frames of one thread's marks. It keeps the last mark of each name, which the caller gives as a number.
#[derive(Clone, Debug, Default)]
pub(crate) struct MarkPairs(Vec<LastMark>);

#[derive(Clone, Copy, Debug)]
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
        let frame =
            Frame { start, end, duration: end.saturating_sub(start), thread, id: None, is_open: false };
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
    /// By name, the threads that ended a frame which another began.
    ending_threads: BTreeMap<String, BTreeSet<ThreadId>>,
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
            Event::FrameEnd { id, name, duration } if is_wanted(name) => {
                self.boundary(thread, id, name, None);
                return Some((name, Frame::of_guard(thread, id, time, duration)));
            }
            Event::Interval(Interval { kind, from, to }) if kind.may_hide_events() && from <= self.until => {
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
            Some((other, _)) => {
                let ended_on = if start.is_some() { other } else { thread };
                self.ending_threads.entry(name.to_owned()).or_default().insert(ended_on);
            }
        }
    }

    /// The frames that have only a beginning, with their names. If the end of one may have been lost, it is not
    /// known to be open, and has no length.
    pub(crate) fn unended(&mut self) -> Vec<(String, Frame)> {
        let mut has_rings = vec![false; self.lossless_since.len()];
        for file in self.trace.files() {
            let recording = file.recording as usize;
            if file.damaged {
                self.lossless_since[recording] = self.lossless_since[recording].max(file.last);
            } else {
                has_rings[recording] |= file.process.as_ref().is_some_and(|it| it.origin != Origin::Stream);
            }
        }
        let frames = std::mem::take(&mut self.unpaired).into_iter().filter_map(
            |((recording, id), (thread, beginning))| {
                let (name, start) = beginning?;
                // Each ring reaches back to a time of its own, and what it overwrote may have ended the frame.
                let mut threads =
                    self.ending_threads.get(&name).into_iter().flatten().map(|&it| self.trace.thread(it));
                let is_overwritten = has_rings[recording as usize]
                    && threads.any(|it| it.recording == recording && it.start > start);
                let is_open = !is_overwritten && start >= self.lossless_since[recording as usize];
                let end = if is_open { self.trace.recording_of(thread).end.min(self.until) } else { start };
                Some((
                    name,
                    Frame { start, end, duration: end.checked_sub(start)?, thread, id: Some(id), is_open },
                ))
            },
        );
        frames.collect()
    }
}
