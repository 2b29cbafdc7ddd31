//! Finds the frames whose guards are still held where the trace or the window ends.

use flightline_format::event::Origin;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Frame;
use crate::walk::{self, Event, Visitor};
use crate::{Error, Progress, Selection, Thread, ThreadId, Trace};

/// The open frames called `name` that began in the selection. One whose end may have been lost is not among them.
pub(super) fn open_frames(
    trace: &Trace,
    selection: &Selection,
    name: &str,
    progress: Progress<'_>,
) -> Result<Vec<Frame>, Error> {
    let mut pairer = Pairer {
        name,
        until: selection.window.until,
        thread: (ThreadId(0), 0),
        unpaired: FxHashMap::default(),
        receivers: FxHashSet::default(),
        whole_since: vec![0; trace.recordings.len()],
    };
    // A guard can be dropped on any thread. In turns, the two edges of a frame are seen close together.
    let everywhere = Selection { window: selection.window, ..Selection::all(trace) };
    walk::interleaved(trace, &everywhere, progress, &mut pairer, |_, _| Ok::<_, Error>(()))?;
    let Pairer { unpaired, receivers, mut whole_since, until, .. } = pairer;

    let mut last_heard = vec![0; trace.recordings.len()];
    for file in trace.files() {
        let recording = file.recording as usize;
        last_heard[recording] = file.last.min(until).max(last_heard[recording]);
        if file.damaged {
            whole_since[recording] = whole_since[recording].max(file.last);
        } else if file.process.as_ref().is_some_and(|process| process.origin != Origin::Stream) {
            // Each ring reaches back to a time of its own, and what it overwrote may have ended a frame.
            let threads = receivers.iter().map(|&thread| trace.thread(thread));
            let starts = threads.filter(|thread| thread.recording == file.recording).map(|it| it.start);
            whole_since[recording] = starts.fold(whole_since[recording], u64::max);
        }
    }
    let open = unpaired.into_iter().filter_map(|((recording, id), (thread, start))| {
        let (start, end) = (start?, last_heard[recording as usize]);
        let is_selected =
            selection.window.contains(start) && selection.threads.binary_search(&thread).is_ok();
        let duration = end.checked_sub(start)?;
        (is_selected && start >= whole_since[recording as usize]).then_some(Frame {
            start,
            end,
            duration,
            thread,
            id: Some(id),
            is_open: true,
        })
    });
    Ok(open.collect())
}

struct Pairer<'a> {
    name: &'a str,
    until: u64,
    /// The thread, and its recording.
    thread: (ThreadId, u32),
    /// By recording and id, the thread of the one edge that was seen, and its time if it is the beginning.
    unpaired: FxHashMap<(u32, u64), (ThreadId, Option<u64>)>,
    /// The threads that ended a frame which another began.
    receivers: FxHashSet<ThreadId>,
    /// For each recording, the time after which no event is lost.
    whole_since: Vec<u64>,
}

impl Pairer<'_> {
    fn pair(&mut self, id: u64, start: Option<u64>) {
        let (thread, recording) = self.thread;
        match self.unpaired.remove(&(recording, id)) {
            None => _ = self.unpaired.insert((recording, id), (thread, start)),
            Some((other, _)) if other == thread => {}
            Some((other, _)) => _ = self.receivers.insert(if start.is_some() { other } else { thread }),
        }
    }

    fn lose(&mut self, from: u64, to: u64) {
        let whole_since = &mut self.whole_since[self.thread.1 as usize];
        if from <= self.until {
            *whole_since = to.saturating_add(1).max(*whole_since);
        }
    }
}

impl Visitor for Pairer<'_> {
    fn begin_thread(&mut self, thread: &Thread) {
        self.thread = (thread.id, thread.recording);
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        match *event {
            Event::Gap { events: 1.., from, to, .. } => self.lose(from, to),
            Event::Damage => self.lose(time, time),
            _ if time > self.until => {}
            Event::FrameBegin { id, name } if name == self.name => self.pair(id, Some(time)),
            Event::FrameEnd { id, name, .. } if name == self.name => self.pair(id, None),
            _ => {}
        }
    }
}
