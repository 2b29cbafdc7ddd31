//! The totals of threads, within a window.

use crate::trace::{Error, Selection, Tally, Thread, Trace, Window};
use crate::util::Progress;
use crate::walk::{self, Call, CallEnd, Data, Entry, Event, Visitor};

/// The events, losses and stalls of each selected thread. A gap or stall counts if it touches the window.
pub fn tallies(trace: &Trace, selection: &Selection, progress: Progress<'_>) -> Result<Vec<Tally>, Error> {
    if selection.window == Window::ALL {
        return Ok(selection.threads.iter().map(|&thread| trace.thread(thread).tally).collect());
    }
    let mut counter =
        WindowTally { window: selection.window, current: Tally::default(), finished: Vec::new() };
    walk::threads(trace, selection, progress, &mut counter)?;
    Ok(counter.finished)
}

struct WindowTally {
    window: Window,
    current: Tally,
    finished: Vec<Tally>,
}

impl Visitor for WindowTally {
    fn enter(&mut self, entry: &Entry) {
        self.current.events += u64::from(self.window.contains(entry.time));
    }

    fn exit(&mut self, call: &Call) {
        self.current.events += u64::from(call.ending != CallEnd::Open && self.window.contains(call.end));
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        match *event {
            Event::Mark { .. }
            | Event::Data(Data::Counter { .. })
            | Event::FrameBegin { .. }
            | Event::FrameEnd { .. }
            | Event::OrphanExit { .. } => self.current.events += u64::from(self.window.contains(time)),
            Event::Interval(it) if self.window.touches(it.from, it.to) => self.current.add(&it.tally()),
            Event::Data(
                Data::Typed { .. }
                | Data::PerfSample { .. }
                | Data::Sample(_)
                | Data::Unsampled { .. }
                | Data::Allocations { .. }
                | Data::Link(_),
            )
            | Event::Detail(_)
            | Event::TaskEnd { .. }
            | Event::Interval(_) => {}
        }
    }

    fn end_thread(&mut self, _: &Thread) {
        self.finished.push(std::mem::take(&mut self.current));
    }
}
