//! Both ends of every link in a trace, in one walk whose memory follows the tasks that are waiting.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use super::LinkKind;
use crate::trace::{Error, Selection, Thread, ThreadId, Trace};
use crate::walk::{self, Data, Detail, Event, Link, Visitor};

/// Nothing says that a flow will not be followed again, or that a task that was woken is gone. So at least this many of the
/// latest are remembered.
const REMEMBERED: usize = 1 << 18;

/// A thread, and a time.
type Moment = (ThreadId, u64);

/// From a wake to the poll that it led to, or from a flow to where it is followed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrow {
    pub(crate) kind: LinkKind,
    pub(crate) from: Moment,
    pub(crate) to: Moment,
    /// The tick of `to`.
    pub(crate) tick: u64,
    /// The task that was woken, or the flow or the task that is followed.
    pub(crate) id: u64,
}

/// Of two at one time, the earlier kind may have led to the later.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Happening {
    Wake,
    Flow,
    Poll,
    Follow,
    TaskEnd,
}

/// A map that forgets its older half when it is full.
#[derive(Default)]
struct Recent([FxHashMap<(u32, u64), Moment>; 2]);

impl Recent {
    fn insert(&mut self, key: (u32, u64), moment: Moment) {
        if self.0[0].len() == REMEMBERED {
            self.0.swap(0, 1);
            self.0[0].clear();
        }
        self.0[0].insert(key, moment);
    }

    fn get(&self, key: (u32, u64)) -> Option<Moment> {
        self.0.iter().find_map(|map| map.get(&key).copied())
    }

    fn remove(&mut self, key: (u32, u64)) -> Option<Moment> {
        self.0.iter_mut().filter_map(|map| map.remove(&key)).last()
    }
}

/// A time, what happened then to which task or flow and on which thread, and the same time as a tick.
type Step = (u64, Happening, u64, ThreadId, u64);

/// What threads have done that others have yet to catch up with.
#[derive(Default)]
struct Unsettled {
    thread: ThreadId,
    queue: BinaryHeap<Reverse<Step>>,
}

impl Visitor for Unsettled {
    fn begin_thread(&mut self, thread: &Thread) {
        self.thread = thread.id;
    }

    /// What is in no record is no part of a link.
    fn event(&mut self, _: u64, _: &Event<'_>) {}

    fn event_at(&mut self, tick: u64, time: u64, event: &Event<'_>) {
        let (happening, id) = match *event {
            Event::Data(Data::Link(Link::Wake { task, .. })) => (Happening::Wake, task),
            Event::Data(Data::Link(Link::Flow { id })) => (Happening::Flow, id),
            Event::Data(Data::Link(Link::Follow { id })) => (Happening::Follow, id),
            Event::Detail(Detail::Poll(poll)) => (Happening::Poll, poll.task),
            Event::TaskEnd { task, .. } => (Happening::TaskEnd, task),
            Event::Data(_)
            | Event::Detail(_)
            | Event::Mark { .. }
            | Event::FrameBegin { .. }
            | Event::FrameEnd { .. }
            | Event::Interval(_)
            | Event::OrphanExit { .. } => return,
        };
        self.queue.push(Reverse((time, happening, id, self.thread, tick)));
    }
}

/// Gives `sink` each link that has both ends in `selection`. Of several wakes before one poll, that is the first.
pub(crate) fn each_arrow(
    trace: &Trace,
    selection: &Selection,
    mut sink: impl FnMut(Arrow),
) -> Result<(), Error> {
    let (mut woken, mut origins, has_flows) =
        (Recent::default(), Recent::default(), trace.tally().flow_events > 0);
    let is_selected =
        |(thread, time): Moment| selection.has_thread(thread) && selection.window.contains(time);
    // A poll on a thread that is left out uses its wake up all the same.
    let all = selection.with_whole_recordings(trace);
    walk::interleaved(trace, &all, &|_, _| {}, &mut Unsettled::default(), |unsettled, settled| {
        while let Some(&Reverse((time, happening, id, thread, tick))) =
            unsettled.queue.peek().filter(|it| it.0.0 < settled)
        {
            unsettled.queue.pop();
            let (key, here) = ((trace.thread(thread).recording, id), (thread, time));
            if happening == Happening::Flow || happening == Happening::Poll && has_flows {
                origins.insert(key, here);
            }
            let link = match happening {
                Happening::Wake if woken.get(key).is_none() => {
                    woken.insert(key, here);
                    None
                }
                Happening::Poll => woken.remove(key).map(|from| (LinkKind::Wake, from)),
                Happening::Follow => origins.get(key).map(|from| (LinkKind::Flow, from)),
                Happening::TaskEnd => woken.remove(key).and(None),
                Happening::Wake | Happening::Flow => None,
            };
            if let Some((kind, from)) = link.filter(|&(_, from)| is_selected(from) && is_selected(here)) {
                sink(Arrow { kind, from, to: here, tick, id });
            }
        }
        Ok::<_, Error>(())
    })
}
