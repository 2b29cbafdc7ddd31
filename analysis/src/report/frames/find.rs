//! Finds the frames of one name.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::Frame;
use crate::walk::{Event, Visitor};
use crate::{Thread, ThreadId, Window};

/// Gives `sink` the frames in the window, of guards and of marks.
pub(super) struct Finder<'a, F> {
    name: &'a str,
    window: Window,
    sink: F,
    thread: ThreadId,
    recording: u32,
    last_mark: Option<u64>,
    /// Since the last mark, events have been lost.
    has_loss: bool,
    pub(super) broken: u64,
    /// The hashes of the guards' edges, of which the two of one guard cancel out.
    edges: u64,
}

impl<'a, F: FnMut(Frame)> Finder<'a, F> {
    pub(super) fn new(name: &'a str, window: Window, sink: F) -> Self {
        Self {
            name,
            window,
            sink,
            thread: ThreadId(0),
            recording: 0,
            last_mark: None,
            has_loss: false,
            broken: 0,
            edges: 0,
        }
    }

    /// Whether some guard was seen to begin and not to end, or the reverse.
    pub(super) fn has_unpaired_edges(&self) -> bool {
        self.edges != 0
    }

    fn see_edge(&mut self, time: u64, id: u64) {
        if time <= self.window.until {
            self.edges ^= BuildHasherDefault::<DefaultHasher>::new().hash_one((self.recording, id));
        }
    }
}

impl<F: FnMut(Frame)> Visitor for Finder<'_, F> {
    fn begin_thread(&mut self, thread: &Thread) {
        (self.thread, self.recording, self.last_mark) = (thread.id, thread.recording, None);
    }

    fn event(&mut self, end: u64, event: &Event<'_>) {
        match *event {
            Event::Mark { text, .. } if text == self.name => {
                let has_loss = std::mem::take(&mut self.has_loss);
                match self.last_mark.replace(end).filter(|&start| self.window.holds(start, end)) {
                    Some(start) if has_loss || end < start => self.broken += 1,
                    Some(start) => {
                        (self.sink)(Frame {
                            start,
                            end,
                            duration: end - start,
                            thread: self.thread,
                            id: None,
                            is_open: false,
                        });
                    }
                    None => {}
                }
            }
            Event::FrameBegin { id, name } if name == self.name => self.see_edge(end, id),
            Event::FrameEnd { id, name, duration } if name == self.name => {
                self.see_edge(end, id);
                let start = end.saturating_sub(duration);
                if self.window.holds(start, end) {
                    (self.sink)(Frame {
                        start,
                        end,
                        duration,
                        thread: self.thread,
                        id: Some(id),
                        is_open: false,
                    });
                }
            }
            Event::Gap { events: 1.., .. } | Event::Damage => self.has_loss = true,
            _ => {}
        }
    }
}
