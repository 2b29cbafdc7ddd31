//! Cuts a walk to the selection's window, so that a format sees a trace that begins and ends there.

use flightline_format::{Event as Stored, Header, Record, Text};

use super::fields::MAX_FIELDS;
use super::{Export, Notice};
use crate::walk::{self, Call, CallEnd, Entry, Event, Poll, Visitor};
use crate::{Error, SiteId, Thread, Window};

/// A visitor of a window.
///
/// A call that began before the window enters at its start as clipped, with its caller, poll, arguments and
/// properties. One that outlasts it exits at its end as open. A cut call has no self time. Gaps, stalls and time
/// off the CPU are cut too, and may follow the last exit.
pub(super) trait Windowed: Visitor {
    /// A call begins before or after the window.
    fn enter_outside(&mut self, _entry: &Entry) {}

    /// Any other event, before or after the window.
    fn outside(&mut self, _time: u64, _event: &Event<'_>) {}
}

/// Walks the selection, and gives a notice if it held exits without entries, which no format can show.
pub(super) fn walk<V: Windowed>(export: Export<'_>, inner: &mut V) -> Result<Option<Notice>, Error> {
    let window = export.selection.window;
    let mut cutter =
        Cutter { inner, window, phase: Phase::Before, open: Vec::new(), early: Vec::new(), orphans: 0 };
    walk::threads(export.trace, export.selection, export.progress, &mut cutter)?;
    Ok((cutter.orphans > 0).then_some(Notice::OrphanExits { exits: cutter.orphans }))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Before,
    Inside,
    After,
}

/// What was said of an open call before the window.
enum Detail {
    Caller(SiteId),
    /// Never the first: the task began before the window.
    Poll(Poll),
    /// An argument or a property, as its record.
    Field(Vec<u8>),
}

struct Cutter<'a, V> {
    inner: &'a mut V,
    window: Window,
    phase: Phase,
    open: Vec<Entry>,
    /// With the depth of the call that each belongs to, in rising order.
    early: Vec<(u32, Detail)>,
    orphans: u64,
}

impl<V: Windowed> Cutter<'_, V> {
    /// Moves to `time`, and tells whether that is in the window.
    #[inline(always)]
    fn reach(&mut self, time: u64) -> bool {
        if self.phase != Phase::Inside || time > self.window.until {
            self.cross_edges(time);
        }
        self.phase == Phase::Inside
    }

    fn cross_edges(&mut self, time: u64) {
        let Window { since, until } = self.window;
        if self.phase == Phase::Before && time >= since {
            self.phase = Phase::Inside;
            let mut early = self.early.drain(..).peekable();
            for entry in &mut self.open {
                (entry.time, entry.clipped) = (since, true);
                self.inner.enter(entry);
                while let Some((_, detail)) = early.next_if(|&(depth, _)| depth == entry.depth) {
                    detail.replay(since, self.inner);
                }
            }
        }
        if self.phase == Phase::Inside && time > until {
            self.phase = Phase::After;
            while let Some(entry) = self.open.pop() {
                self.inner.exit(&cut_call(&entry, until, CallEnd::Open));
            }
        }
    }

    fn remember(&mut self, event: &Event<'_>) {
        let Some(&Entry { depth, .. }) = self.open.last() else { return };
        let encoded = |event: Stored<'_>| {
            let mut record = Vec::new();
            event.encode(0, &mut record);
            Detail::Field(record)
        };
        // One more than a format keeps, so that it can say that there were more.
        let is_full = self.early.iter().rev().nth(MAX_FIELDS).is_some_and(|&(other, _)| other == depth);
        let detail = match *event {
            _ if is_full => return,
            Event::Caller(site) => Detail::Caller(site),
            Event::Poll(poll) => Detail::Poll(Poll { first: false, ..poll }),
            Event::Argument { name, value } => encoded(Stored::Argument { name: Text::new(name), value }),
            Event::Property { key, value } => encoded(Stored::Property { key: Text::new(key), value }),
            _ => return,
        };
        self.early.push((depth, detail));
    }
}

impl Detail {
    fn replay(&self, time: u64, visitor: &mut impl Visitor) {
        let event = match self {
            Self::Caller(site) => Event::Caller(*site),
            Self::Poll(poll) => Event::Poll(*poll),
            Self::Field(record) => {
                let Ok((Record::Typed { event_type, payload, .. }, _)) =
                    Record::decode(record, Header::FDR_VERSION)
                else {
                    return;
                };
                match Stored::decode(event_type, payload) {
                    Ok(Some(Stored::Argument { name, value })) => {
                        Event::Argument { name: name.as_str(), value }
                    }
                    Ok(Some(Stored::Property { key, value })) => Event::Property { key: key.as_str(), value },
                    _ => return,
                }
            }
        };
        visitor.event(time, &event);
    }
}

fn cut_call(entry: &Entry, end: u64, ending: CallEnd) -> Call {
    let &Entry { function, depth, time: start, clipped } = entry;
    let (duration, self_time, ticks, self_ticks) = (end - start, 0, 0, 0);
    Call {
        function,
        depth,
        start,
        end,
        duration,
        self_time,
        ticks,
        self_ticks,
        clipped,
        ending,
        site: None,
        poll: None,
    }
}

impl<V: Windowed> Visitor for Cutter<'_, V> {
    fn begin_thread(&mut self, thread: &Thread) {
        self.phase = Phase::Before;
        self.inner.begin_thread(thread);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        let (mut entry, since) = (*entry, self.window.since);
        if self.reach(entry.time) {
            // A gap, or an old mark with a time of its own, may have opened the window ahead of the calls.
            (entry.time, entry.clipped) = (entry.time.max(since), entry.clipped || entry.time < since);
            self.inner.enter(&entry);
        } else {
            self.inner.enter_outside(&entry);
        }
        if self.phase != Phase::After {
            self.open.push(entry);
        }
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        let is_inside = self.reach(call.end);
        let Some(entry) = self.open.pop() else { return };
        if !is_inside {
            while self.early.pop_if(|&mut (depth, _)| depth == call.depth).is_some() {}
        } else if entry.time == call.start {
            self.inner.exit(call);
        } else {
            self.inner.exit(&cut_call(&entry, call.end.max(entry.time), call.ending));
        }
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        let Window { since, until } = self.window;
        let mut cut = *event;
        if let Event::Gap { from, to, .. } | Event::Stall { from, to } | Event::OffCpu { from, to, .. } =
            &mut cut
        {
            if self.window.touches(*from, *to) {
                (*from, *to) = ((*from).max(since), (*to).min(until));
                // It is told while the calls that it lies in are still open.
                let time = time.clamp(since, until);
                self.reach(time);
                self.inner.event(time, &cut);
            }
        } else if !self.window.contains(time) || !self.reach(time) {
            if self.phase == Phase::Before {
                self.remember(event);
            }
            self.inner.outside(time, event);
        } else if let Event::OrphanExit { .. } = event {
            self.orphans += 1;
        } else {
            self.inner.event(time, event);
        }
    }

    fn end_thread(&mut self, thread: &Thread) {
        self.inner.end_thread(thread);
    }

    fn is_done(&self) -> bool {
        self.inner.is_done()
    }
}
