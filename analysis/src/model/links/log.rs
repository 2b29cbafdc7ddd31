//! Collects what a critical path may need of some stretches of time: the links, the polls, the outermost calls and the long ones.

use super::scopes::Scopes;
use super::{CallPlace, Subject};
use crate::trace::{FunctionId, Thread, ThreadId, Trace, Window, united};
use crate::util::name::crate_of;
use crate::walk::{Call, Data, Detail, Entry, Event, Link, Poll, Visitor};

/// A log holds this many things, in about 150 MB once it is sorted.
const MOST: usize = 1 << 20;

/// With sleds, these crates are in the trace too. Their calls run other people's work, or wait for it.
const MACHINERY: [&str; 17] = [
    "alloc",
    "async_executor",
    "async_io",
    "async_task",
    "blocking",
    "core",
    "crossbeam_channel",
    "crossbeam_deque",
    "futures_executor",
    "mio",
    "parking",
    "parking_lot",
    "parking_lot_core",
    "polling",
    "rayon_core",
    "std",
    "tokio",
];

/// An index into a list of the log.
pub(super) type At = u32;

/// A call or a poll.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub(super) function: FunctionId,
    pub(super) thread: ThreadId,
    pub(super) depth: u32,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) poll: Option<Poll>,
    pub(super) parent: Option<At>,
    /// The innermost flow that was being followed when it began.
    pub(super) follow: Option<At>,
    /// It is a poll that leaves its task pending.
    pub(super) is_pending: bool,
    /// It is an executor: tasks are polled in it, and it is in no poll itself.
    pub(super) is_host: bool,
}

impl Piece {
    pub(super) fn place(&self) -> CallPlace {
        let Self { function, thread, depth, start, poll, .. } = *self;
        CallPlace { function, thread, depth, start, task: poll.map(|poll| poll.task) }
    }

    pub(super) fn length(&self) -> u64 {
        self.end - self.start
    }
}

/// A moment of a thread.
#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    pub(super) thread: ThreadId,
    pub(super) time: u64,
    /// The innermost call, and the innermost flow that was being followed.
    pub(super) inside: Option<At>,
    pub(super) follow: Option<At>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Wake {
    pub(super) task: u64,
    pub(super) site: u32,
    pub(super) at: Point,
}

/// The time in which a thread followed a flow or a task.
#[derive(Clone, Copy, Debug)]
pub(super) struct Follow {
    pub(super) id: u64,
    pub(super) at: Point,
    pub(super) end: u64,
}

#[derive(Debug)]
struct OpenCall {
    function: FunctionId,
    start: u64,
    poll: Option<Poll>,
    has_ended_task: bool,
    follow: Option<At>,
    /// The number of calls around it, less those of the [`MACHINERY`], with itself unless it is one of those.
    level: u32,
    /// Once it is in the log: itself, or for machinery the nearest call around it.
    kept: Option<Option<At>>,
}

/// It is for the threads of one recording, whose walks may start at any point before the windows.
#[derive(Debug, Default)]
pub(crate) struct LinkLog {
    pub(super) pieces: Vec<Piece>,
    pub(super) wakes: Vec<Wake>,
    pub(super) flows: Vec<(u64, Point)>,
    pub(super) follows: Vec<Follow>,
    /// A task, and the waker that it was first polled with.
    pub(super) wakers: Vec<(u64, u64)>,
    /// The long times in which a thread recorded nothing, when it may have handed work over.
    pub(super) silences: Vec<(ThreadId, Window)>,
    pub(super) losses: Vec<Window>,
    size: usize,

    windows: Vec<Window>,
    long_ns: u64,
    is_machinery: Vec<bool>,
    thread: ThreadId,
    has_flows: bool,
    /// Something is followed in the trace. That may be a span, which begins no flow.
    has_followers: bool,
    latest: u64,
    stack: Vec<OpenCall>,
    /// So many of the open calls are hosts.
    hosts: usize,
    open_polls: u32,
    scopes: Scopes<Option<At>>,
}

impl LinkLog {
    pub(crate) fn new(trace: &Trace, windows: Vec<Window>, subjects: &[Subject]) -> Self {
        let is_machinery = |name: &str| crate_of(name).is_some_and(|it| MACHINERY.contains(&it));
        Self {
            windows: united(windows, u64::MAX),
            long_ns: subjects.iter().map(Subject::long_ns).min().unwrap_or(0).max(1),
            has_followers: trace.tally().flow_events > 0,
            is_machinery: trace.functions().iter().map(|function| is_machinery(&function.name)).collect(),
            ..Self::default()
        }
    }

    /// It has had no room for something, and is of no use.
    pub(crate) fn is_full(&self) -> bool {
        self.size > MOST
    }

    #[inline(always)]
    fn wants(&self, from: u64, to: u64) -> bool {
        let window = self.windows.get(self.windows.partition_point(|it| it.until < from));
        window.is_some_and(|it| it.since <= to) && !self.is_full()
    }

    /// Puts all open calls in the log, and gives the innermost.
    fn keep_stack(&mut self) -> Option<At> {
        let known = self.stack.iter().rposition(|call| call.kept.is_some());
        let mut parent = known.and_then(|at| self.stack[at].kept).flatten();
        for (depth, call) in (0..).zip(&mut self.stack).skip(known.map_or(0, |at| at + 1)) {
            let OpenCall { function, start, poll, follow, .. } = *call;
            if poll.is_some() || !self.is_machinery[function.index()] {
                let (thread, end, is_pending, is_host) = (self.thread, start, false, false);
                self.pieces.push(Piece {
                    function,
                    thread,
                    depth,
                    start,
                    end,
                    poll,
                    parent,
                    follow,
                    is_pending,
                    is_host,
                });
                (parent, self.size) = (Some(self.pieces.len() as At - 1), self.size + 1);
            }
            call.kept = Some(parent);
        }
        parent
    }

    fn point(&mut self, time: u64) -> Point {
        self.size += 1;
        Point {
            thread: self.thread,
            time,
            inside: self.keep_stack(),
            follow: self.scopes.current().flatten(),
        }
    }

    #[inline(always)]
    fn reach(&mut self, time: u64) {
        let since = std::mem::replace(&mut self.latest, time);
        let may_join = self.has_flows || self.open_polls > 0 && self.has_followers;
        if may_join && time.saturating_sub(since) >= self.long_ns && self.wants(since, time) {
            self.silences.push((self.thread, Window { since, until: time }));
            self.size += 1;
        }
    }

    fn end_follow(&mut self, follow: Option<Option<At>>, time: u64) {
        follow.flatten().into_iter().for_each(|at| self.follows[at as usize].end = time);
    }

    fn link(&mut self, time: u64, link: Link) {
        self.reach(time);
        let is_wanted = self.wants(time, time);
        match link {
            Link::Wake { task, site } if is_wanted => {
                let at = self.point(time);
                self.wakes.push(Wake { task, site, at });
            }
            Link::Waker { task, waker } if is_wanted => self.wakers.push((task, waker)),
            Link::Flow { id } if is_wanted => {
                let at = self.point(time);
                self.flows.push((id, at));
                self.has_flows = true;
            }
            Link::Follow { id } => {
                let follow = is_wanted.then(|| Follow { id, at: self.point(time), end: u64::MAX });
                self.follows.extend(follow);
                let ended = self.scopes.begin(
                    id,
                    self.stack.len() as u32,
                    follow.map(|_| self.follows.len() as At - 1),
                );
                self.end_follow(ended, time);
            }
            Link::Unfollow { id } => {
                let ended = self.scopes.end(id);
                self.end_follow(ended, time);
            }
            Link::Wake { .. } | Link::Waker { .. } | Link::Flow { .. } => {}
        }
    }
}

impl Visitor for LinkLog {
    fn begin_thread(&mut self, thread: &Thread) {
        (self.thread, self.has_flows, self.hosts, self.open_polls) = (thread.id, false, 0, 0);
        self.scopes.clear();
    }

    #[inline(always)]
    fn enter(&mut self, &Entry { function, time: start, .. }: &Entry) {
        self.reach(start);
        let level =
            self.stack.last().map_or(0, |call| call.level) + u32::from(!self.is_machinery[function.index()]);
        let follow = self.scopes.current().flatten();
        self.stack.push(OpenCall {
            function,
            start,
            poll: None,
            has_ended_task: false,
            follow,
            level,
            kept: None,
        });
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        self.reach(call.end);
        let Some(open) = self.stack.last() else { return };
        let (depth, is_pending) = (self.stack.len() - 1, open.poll.is_some() && !open.has_ended_task);
        let is_own = open.poll.is_some() || !self.is_machinery[call.function.index()];
        let hosts_level = self.hosts.checked_sub(1).map_or(0, |at| self.stack[at].level);
        let is_outermost =
            open.level == hosts_level + 1 || self.scopes.directly_around(depth as u32).is_some();
        let is_notable = open.poll.is_some() || is_outermost || call.duration >= self.long_ns;
        if is_own && (open.kept.is_some() || is_notable && self.wants(call.start, call.end)) {
            let at = self.keep_stack().unwrap_or_default() as usize;
            self.pieces[at] =
                Piece { end: call.end, is_pending, is_host: depth < self.hosts, ..self.pieces[at] };
        }
        self.open_polls -= u32::from(self.stack.pop().is_some_and(|open| open.poll.is_some()));
        self.hosts = self.hosts.min(depth);
        while let Some((follow, _)) = self.scopes.end_with_call(depth as u32, is_pending) {
            self.end_follow(Some(follow), call.end);
        }
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        match *event {
            Event::Data(Data::Link(link)) => self.link(time, link),
            Event::Detail(Detail::Poll(poll)) => {
                if let Some(call) =
                    self.stack.last_mut().filter(|call| call.poll.is_none() && call.kept.is_none())
                {
                    (call.poll, self.open_polls) = (Some(poll), self.open_polls + 1);
                    self.hosts = if self.open_polls == 1 { self.stack.len() - 1 } else { self.hosts };
                }
            }
            Event::TaskEnd { task, .. } => {
                let poll =
                    self.stack.last_mut().filter(|call| call.poll.is_some_and(|poll| poll.task == task));
                poll.into_iter().for_each(|call| call.has_ended_task = true);
            }
            Event::Interval(interval) => {
                let is_lost = interval.kind.is_loss() && !interval.kind.is_uncovered();
                if is_lost && self.wants(interval.from, interval.to) {
                    self.losses.push(Window { since: interval.from, until: interval.to });
                    self.size += 1;
                }
            }
            Event::Mark { .. } | Event::FrameBegin { .. } | Event::FrameEnd { .. } => self.reach(time),
            Event::Data(_) | Event::Detail(_) | Event::OrphanExit { .. } => {}
        }
    }

    fn is_done(&self) -> bool {
        self.is_full()
    }
}
