//! Frames and tasks, whose two ends may be on different threads.
//!
//! Threads are walked one after another, so either end may come first. One end waits for the other, and a stretch
//! is drawn, and forgotten, as soon as it has both.

use std::collections::BTreeMap;

use flightline_format::event::TaskOutcome;

use super::{Canvas, Owner, Stretch};
use crate::export::Export;
use crate::export::fields::{field, missing_ends};
use crate::walk::{Entry, Event, Poll};
use crate::{FunctionId, Trace, Window};

/// What is known of a frame or a task.
#[derive(Default)]
struct Ends {
    pid: u32,
    start: Option<u64>,
    end: Option<u64>,
}

#[derive(Default)]
struct Frame {
    ends: Ends,
    name: String,
}

struct Task {
    ends: Ends,
    function: FunctionId,
    outcome: Option<TaskOutcome>,
}

pub(super) struct Pairs<'a> {
    trace: &'a Trace,
    window: Window,
    /// No thread is left out, so that what has no end is still going on.
    sees_every_end: bool,
    recording: u32,
    pid: u32,
    /// A poll is announced straight after its entry.
    last_entered: FunctionId,
    /// By recording and id. A frame's end tells its start, so it is drawn at once and leaves `None`.
    frames: BTreeMap<(u32, u64), Option<Frame>>,
    tasks: BTreeMap<(u32, u64), Task>,
}

impl<'a> Pairs<'a> {
    pub(super) fn new(Export { trace, selection, .. }: Export<'a>) -> Self {
        Self {
            trace,
            window: selection.window,
            sees_every_end: selection.threads.len() == trace.threads().len(),
            recording: 0,
            pid: 0,
            last_entered: FunctionId(0),
            frames: BTreeMap::new(),
            tasks: BTreeMap::new(),
        }
    }

    pub(super) fn begin_thread(&mut self, recording: u32, pid: u32) {
        (self.recording, self.pid) = (recording, pid);
    }

    #[inline(always)]
    pub(super) fn enter(&mut self, entry: &Entry) {
        self.last_entered = entry.function;
    }

    pub(super) fn event(&mut self, time: u64, event: &Event<'_>, canvas: &mut impl Canvas) {
        let (recording, pid) = (self.recording, self.pid);
        match *event {
            Event::FrameBegin { id, name } => {
                let has_ended = self.frames.remove(&(recording, id)).is_some();
                if !has_ended {
                    let ends = Ends { pid, start: Some(time), end: None };
                    self.frames.insert((recording, id), Some(Frame { ends, name: name.to_owned() }));
                }
            }
            Event::FrameEnd { id, name, duration } => {
                let begun = self.frames.remove(&(recording, id)).flatten();
                if begun.is_none() {
                    self.frames.insert((recording, id), None);
                }
                let start = begun.and_then(|frame| frame.ends.start).or(time.checked_sub(duration));
                self.draw_frame(name, &Ends { pid, start, end: Some(time) }, canvas);
            }
            Event::Poll(Poll { task, first: true }) => {
                self.update_task(task, self.last_entered, canvas, |task| task.ends.start = Some(time));
            }
            Event::TaskEnd { task, function, outcome } => {
                let end = |task: &mut Task| (task.ends.end, task.outcome) = (Some(time), Some(outcome));
                self.update_task(task, function, canvas, end);
            }
            _ => {}
        }
    }

    fn update_task(
        &mut self,
        id: u64,
        function: FunctionId,
        canvas: &mut impl Canvas,
        update: impl FnOnce(&mut Task),
    ) {
        let ends = Ends { pid: self.pid, ..Ends::default() };
        let mut task =
            self.tasks.remove(&(self.recording, id)).unwrap_or(Task { ends, function, outcome: None });
        update(&mut task);
        if task.ends.start.is_some() && task.ends.end.is_some() {
            self.draw_task(id, &task, canvas);
        } else {
            self.tasks.insert((self.recording, id), task);
        }
    }

    /// Draws those that have only one end.
    pub(super) fn finish(&self, canvas: &mut impl Canvas) {
        self.frames.values().flatten().for_each(|frame| self.draw_frame(&frame.name, &frame.ends, canvas));
        self.tasks.iter().for_each(|(&(_, id), task)| self.draw_task(id, task, canvas));
    }

    fn draw_frame(&self, name: &str, ends: &Ends, canvas: &mut impl Canvas) {
        if let Some(stretch) = self.stretch("frame", name, ends, 0) {
            canvas.stretch(&stretch);
        }
    }

    fn draw_task(&self, id: u64, task: &Task, canvas: &mut impl Canvas) {
        let name = &self.trace.function(task.function).name;
        // A task may be dropped without ever being polled, so one without a first poll has no length.
        if let Some(mut stretch) = self.stretch("task", name, &task.ends, task.ends.end.unwrap_or(0)) {
            stretch.fields.push(field("task", id));
            stretch.fields.extend(task.outcome.map(|outcome| field("outcome", outcome.name())));
            canvas.stretch(&stretch);
        }
    }

    /// The part in the window, if any. `earliest` stands in for a start that was not seen.
    fn stretch<'n>(
        &self,
        category: &'static str,
        name: &'n str,
        ends: &Ends,
        earliest: u64,
    ) -> Option<Stretch<'n>> {
        let Window { since, until } = self.window;
        let start = ends.start.unwrap_or(earliest);
        let end =
            ends.end.unwrap_or(if self.sees_every_end { self.trace.duration() } else { start }).max(start);
        let missing = missing_ends(ends.start.is_none() || start < since, ends.end.is_none() || end > until);
        self.window.touches(start, end).then(|| Stretch {
            owner: Owner::Process(ends.pid),
            track: name,
            category,
            name,
            start: start.max(since),
            end: end.min(until),
            fields: missing.map(|reason| field("incomplete", reason)).into_iter().collect(),
        })
    }
}
