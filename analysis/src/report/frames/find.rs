//! The walks that find the frames of one name.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::model::frames::{Frame, GuardPairs, MarkPairs};
use crate::trace::{Error, Selection, Thread, ThreadId, Trace, Window};
use crate::util::Progress;
use crate::walk::{self, Event, Visitor};

/// Gives `sink` the whole frames in the window, of guards and of marks.
pub(super) struct FrameFinder<'a, F> {
    name: &'a str,
    window: Window,
    sink: F,
    /// The thread, and its recording.
    thread: (ThreadId, u32),
    marks: MarkPairs,
    pub(super) broken: u64,
    /// If it is set, the XOR of the hashes of the guards' beginnings and ends. The two of one guard cancel out, so it is 0
    /// unless some guard was seen to begin and not to end, or the reverse.
    pub(super) unpaired_hash: Option<u64>,
}

impl<'a, F: FnMut(Frame)> FrameFinder<'a, F> {
    pub(super) fn new(name: &'a str, window: Window, sink: F) -> Self {
        let (thread, marks) = Default::default();
        Self { name, window, sink, thread, marks, broken: 0, unpaired_hash: None }
    }

    fn hash_guard(&mut self, time: u64, id: u64) {
        if let Some(unpaired_hash) = self.unpaired_hash.as_mut().filter(|_| time <= self.window.until) {
            *unpaired_hash ^= BuildHasherDefault::<DefaultHasher>::new().hash_one((self.thread.1, id));
        }
    }

    fn found(&mut self, frame: Frame, is_broken: bool) {
        if self.window.holds(frame.start, frame.end) {
            if is_broken { self.broken += 1 } else { (self.sink)(frame) }
        }
    }
}

impl<F: FnMut(Frame)> Visitor for FrameFinder<'_, F> {
    fn begin_thread(&mut self, thread: &Thread) {
        (self.thread, self.marks) = ((thread.id, thread.recording), MarkPairs::default());
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        match *event {
            Event::Mark { text: name, .. }
            | Event::FrameBegin { name, .. }
            | Event::FrameEnd { name, .. }
                if name != self.name => {}
            Event::Mark { .. } => {
                if let Some((frame, is_broken)) = self.marks.mark(self.thread.0, 0, time, 1) {
                    self.found(frame, is_broken);
                }
            }
            Event::FrameBegin { id, .. } => self.hash_guard(time, id),
            Event::FrameEnd { id, duration, clipped, .. } => {
                self.hash_guard(time, id);
                self.found(Frame::of_guard(self.thread.0, id, time, duration, clipped), false);
            }
            Event::Interval(interval) => self.marks.interval(interval),
            Event::Data(_) | Event::Detail(_) | Event::TaskEnd { .. } | Event::OrphanExit { .. } => {}
        }
    }
}

/// The frames called `name` that began in the selection, and are known to be open at its end.
pub(super) fn open_frames(
    trace: &Trace,
    selection: &Selection,
    name: &str,
    progress: Progress<'_>,
) -> Result<Vec<Frame>, Error> {
    let window = selection.window;
    let guards = GuardPairs::new(trace, window.until);
    let mut finder = OpenFrameFinder { name, until: window.until, thread: ThreadId(0), guards };
    // A guard can be dropped on any thread. In turns, the two ends of a frame are seen close together.
    let everywhere = Selection { window, ..Selection::all(trace) };
    walk::interleaved(trace, &everywhere, progress, &mut finder, |_, _| Ok::<_, Error>(()))?;
    let frames = finder.guards.unended().into_iter().map(|(_, frame)| frame);
    Ok(frames
        .filter(|it| it.is_open && window.contains(it.start) && selection.has_thread(it.thread))
        .collect())
}

struct OpenFrameFinder<'a> {
    name: &'a str,
    until: u64,
    thread: ThreadId,
    guards: GuardPairs<'a>,
}

impl Visitor for OpenFrameFinder<'_> {
    fn begin_thread(&mut self, thread: &Thread) {
        self.thread = thread.id;
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        self.guards.event(self.thread, time, event, |name| name == self.name && time <= self.until);
    }
}
