//! A [`LinkLog`], sorted for the questions that a path asks.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::cause::WakeHabits;
use super::log::{At, Follow, LinkLog, Piece, Point, Wake};
use super::{CallPlace, LinkKind, Subject};
use crate::trace::{Coverage, ThreadId, Trace, Window, united};

/// No future is nested deeper than this, but in a wrong file.
const MAX_NESTING: usize = 256;

pub(crate) struct History<'a> {
    pub(super) trace: &'a Trace,
    /// Its hosts are in no other list, and are nobody's parent.
    pub(super) log: LinkLog,
    /// The pieces by thread, parent and start.
    siblings: Vec<At>,
    /// The polls by task and start.
    polls: Vec<At>,
    /// Each wake under its task and under every task around that, by task and time.
    wakes: Vec<(u64, At)>,
    /// The tasks that have ended, by their waker and then by their end.
    ended: Vec<(u64, At)>,
    wakers: FxHashMap<u64, u64>,
    pub(super) flows: FxHashMap<u64, Point>,
    /// When each follow may have given its result, by the thread of its origin and that time. That is at its end, or after
    /// its last call: the thread that is told may run before the guard is dropped.
    pub(super) helpers: Vec<(ThreadId, u64, At)>,
    pub(super) habits: WakeHabits,
    /// The times in which a link or a poll may be missing, in order.
    pub(super) blind: Vec<Window>,
}

/// One end of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct End {
    pub(crate) thread: ThreadId,
    pub(crate) time: u64,
    pub(crate) call: Option<CallPlace>,
}

/// A link, with the calls at its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hop {
    pub(crate) kind: LinkKind,
    pub(crate) from: End,
    pub(crate) to: End,
}

/// The part of `sorted` that has this `key`.
pub(super) fn with_key<T, K: Ord>(sorted: &[T], key: K, key_of: impl Fn(&T) -> K) -> Range<usize> {
    sorted.partition_point(|it| key_of(it) < key)..sorted.partition_point(|it| key_of(it) <= key)
}

impl<'a> History<'a> {
    pub(crate) fn new(trace: &'a Trace, recording: u32, mut log: LinkLog) -> Self {
        // Only hosts are around a host.
        let is_host = Vec::from_iter(log.pieces.iter().map(|piece| piece.is_host));
        let points =
            log.wakes.iter_mut().map(|it| &mut it.at).chain(log.follows.iter_mut().map(|it| &mut it.at));
        let insides = points.chain(log.flows.iter_mut().map(|it| &mut it.1)).map(|point| &mut point.inside);
        for inside in insides.chain(log.pieces.iter_mut().map(|piece| &mut piece.parent)) {
            inside.take_if(|at| is_host[*at as usize]);
        }
        for piece in log.pieces.iter().filter(|piece| !piece.is_host) {
            piece
                .follow
                .into_iter()
                .for_each(|at| log.follows[at as usize].end = log.follows[at as usize].end.max(piece.end));
        }
        let pieces = &log.pieces;
        let mut siblings = Vec::from_iter((0..pieces.len() as At).filter(|&at| !is_host[at as usize]));
        siblings.sort_by_key(|&at| {
            (pieces[at as usize].thread, pieces[at as usize].parent, pieces[at as usize].start)
        });
        let mut polls =
            Vec::from_iter((0..pieces.len() as At).filter(|&at| pieces[at as usize].poll.is_some()));
        polls.sort_by_key(|&at| (pieces[at as usize].place().task, pieces[at as usize].start));
        let has_links = |thread: &crate::trace::Thread| thread.tally.wakes + thread.tally.flow_events > 0;
        let holes = Coverage::of_shared_work(trace, has_links)[recording as usize].holes().collect();
        let mut history = Self {
            trace,
            siblings,
            polls,
            wakes: Vec::new(),
            ended: Vec::new(),
            wakers: log.wakers.drain(..).collect(),
            flows: log.flows.iter().copied().collect(),
            helpers: Vec::new(),
            habits: WakeHabits::default(),
            blind: united([holes, std::mem::take(&mut log.losses)].concat(), u64::MAX),
            log,
        };
        history.index_links();
        history.habits = WakeHabits::of(&history);
        history
    }

    fn index_links(&mut self) {
        self.log.wakes.sort_by_key(|wake| wake.at.time);
        self.log.silences.sort_by_key(|(thread, silence)| (*thread, silence.since));
        let mut wakes = Vec::new();
        for (at, wake) in (0..).zip(&self.log.wakes) {
            let poll =
                self.poll_before(wake.task, wake.at.time.saturating_add(1)).or(self.poll_from(wake.task, 0));
            wakes.extend(self.around(poll).filter_map(|piece| Some((self.piece(piece).poll?.task, at))));
        }
        wakes.sort_unstable();
        let last_polls = self.polls.iter().copied().filter(|&at| !self.piece(at).is_pending);
        let mut ended = Vec::from_iter(last_polls.filter_map(|at| Some((self.waker_of(at)?, at))));
        ended.sort_unstable_by_key(|&(waker, at)| (waker, self.piece(at).end));
        let mut helpers = Vec::new();
        for (at, &Follow { at: point, end, .. }) in (0..).zip(&self.log.follows) {
            if let Some(origin) = self.origin(at).filter(|origin| origin.thread != point.thread) {
                let last_call =
                    self.children_before(point.thread, point.inside, end).map(|it| self.piece(it)).next();
                let times = last_call.filter(|call| call.start >= point.time).map(|call| call.end);
                helpers.extend(times.into_iter().chain([end]).map(|time| (origin.thread, time, at)));
            }
        }
        helpers.sort_unstable();
        (self.wakes, self.ended, self.helpers) = (wakes, ended, helpers);
    }

    pub(super) fn piece(&self, at: At) -> &Piece {
        &self.log.pieces[at as usize]
    }

    pub(super) fn follow(&self, at: At) -> &Follow {
        &self.log.follows[at as usize]
    }

    /// `piece`, and the pieces around it from the innermost out.
    pub(super) fn around(&self, piece: Option<At>) -> impl Iterator<Item = At> {
        std::iter::successors(piece, |&at| self.piece(at).parent).take(MAX_NESTING)
    }

    /// The task of the innermost poll among those.
    pub(super) fn task_around(&self, piece: Option<At>) -> Option<u64> {
        self.around(piece).find_map(|at| Some(self.piece(at).poll?.task))
    }

    /// The pieces directly in `parent`, or the outermost of `thread`, that begin before `time`. The latest comes first.
    pub(super) fn children_before(
        &self,
        thread: ThreadId,
        parent: Option<At>,
        time: u64,
    ) -> impl Iterator<Item = At> {
        let all = &self.siblings[with_key(&self.siblings, (thread, parent), |&at| {
            (self.piece(at).thread, self.piece(at).parent)
        })];
        all[..all.partition_point(|&at| self.piece(at).start < time)].iter().rev().copied()
    }

    pub(super) fn polls_of(&self, task: u64) -> &[At] {
        &self.polls[with_key(&self.polls, Some(task), |&at| self.piece(at).place().task)]
    }

    /// The polls of `task` that begin before `time`.
    pub(super) fn polls_before(&self, task: u64, time: u64) -> &[At] {
        let polls = self.polls_of(task);
        &polls[..polls.partition_point(|&at| self.piece(at).start < time)]
    }

    pub(super) fn poll_before(&self, task: u64, time: u64) -> Option<At> {
        self.polls_before(task, time).last().copied()
    }

    /// Its first poll that does not.
    pub(super) fn poll_from(&self, task: u64, time: u64) -> Option<At> {
        self.polls_of(task).get(self.polls_before(task, time).len()).copied()
    }

    /// The first wake of `task`, or of a future in it, since the `poll` began and up to `until`.
    pub(super) fn wake_after(&self, task: u64, poll: Option<At>, until: u64) -> Option<&Wake> {
        let (wakes, since) =
            (&self.wakes[with_key(&self.wakes, task, |it| it.0)], poll.map_or(0, |at| self.piece(at).start));
        let wake = |&(_, at): &(u64, At)| &self.log.wakes[at as usize];
        wakes
            .get(wakes.partition_point(|it| wake(it).at.time < since))
            .map(wake)
            .filter(|it| it.at.time <= until)
    }

    /// The poll after which the wait that `wake` ends began. Those for the sake of a future beside it do not end a wait.
    pub(super) fn wait_began(&self, wake: &Wake) -> Option<At> {
        let polls = self.polls_before(wake.task, wake.at.time.saturating_add(1));
        let was_due = |&index: &usize| {
            let (poll, before) = (self.piece(polls[index]), index.checked_sub(1).map(|index| polls[index]));
            poll.poll.is_some_and(|it| it.first) || self.wake_after(wake.task, before, poll.start).is_some()
        };
        (0..polls.len()).rev().find(was_due).map(|index| polls[index])
    }

    fn waker_of(&self, poll: At) -> Option<u64> {
        self.wakers.get(&self.piece(poll).poll?.task).copied()
    }

    /// The last poll of the future that had the same task of the executor before the one whose `first` poll this is.
    pub(super) fn predecessor(&self, first: At) -> Option<At> {
        let ended = &self.ended[with_key(&self.ended, self.waker_of(first)?, |it| it.0)];
        let earlier = &ended[..ended.partition_point(|it| self.piece(it.1).end <= self.piece(first).start)];
        earlier.iter().rev().map(|it| it.1).find(|&at| at != first)
    }

    /// Where the flow began that is followed there. For a task, that is the end of its latest poll.
    pub(super) fn origin(&self, follow: At) -> Option<Point> {
        let &Follow { id, at: Point { time, .. }, .. } = self.follow(follow);
        self.flows.get(&id).copied().filter(|origin| origin.time <= time).or_else(|| {
            let at = self.poll_before(id, time)?;
            let &Piece { thread, end, follow, .. } = self.piece(at);
            Some(Point { thread, time: end.min(time), inside: Some(at), follow })
        })
    }

    /// The time in `subject` for which its tasks were ready, but not polled.
    pub(crate) fn queued_ns(&self, subject: &Subject) -> u64 {
        let mut queued = 0;
        for &task in &subject.tasks {
            let polls = self.polls_of(task);
            for index in 0..=polls.len() {
                let (before, next) =
                    (index.checked_sub(1).map(|it| polls[it]), polls.get(index).map(|&it| self.piece(it)));
                let is_waiting = before
                    .map_or(next.is_some_and(|it| it.poll.is_some_and(|poll| !poll.first)), |it| {
                        self.piece(it).is_pending
                    });
                let until = next.map_or(subject.end, |poll| poll.start.min(subject.end));
                if let Some(wake) = self.wake_after(task, before, until).filter(|_| is_waiting) {
                    let ready =
                        wake.at.time.max(before.map_or(0, |at| self.piece(at).end)).max(subject.start);
                    let is_seen = !self.blind.iter().any(|blind| blind.since < until && ready < blind.until);
                    queued += if is_seen { until.saturating_sub(ready) } else { 0 };
                }
            }
        }
        queued
    }

    fn end_at(&self, Point { thread, time, inside, .. }: Point) -> End {
        End { thread, time, call: inside.map(|at| self.piece(at).place()) }
    }

    fn start_of(&self, at: At) -> End {
        End { thread: self.piece(at).thread, time: self.piece(at).start, call: Some(self.piece(at).place()) }
    }

    /// From a wake, or the call whose end it follows, to the poll that it led to.
    pub(super) fn hop_of_wake(&self, wake: &Wake) -> Option<Hop> {
        let from =
            self.end_at(Point { inside: wake.at.inside.or_else(|| self.ended_just_before(wake)), ..wake.at });
        Some(Hop { kind: LinkKind::Wake, from, to: self.start_of(self.poll_from(wake.task, wake.at.time)?) })
    }

    /// From a flow to the first call that follows it.
    pub(super) fn hop_of_follow(&self, at: At) -> Option<Hop> {
        let &Follow { at: point, end, .. } = self.follow(at);
        let inside = self
            .children_before(point.thread, point.inside, end)
            .take_while(|&it| self.piece(it).start >= point.time);
        let to = inside.last().map_or_else(|| self.end_at(point), |first| self.start_of(first));
        Some(Hop { kind: LinkKind::Flow, from: self.end_at(self.origin(at)?), to })
    }

    /// All links.
    pub(crate) fn hops(&self) -> impl Iterator<Item = Hop> {
        let follows = (0..self.log.follows.len() as At).filter_map(|at| self.hop_of_follow(at));
        self.log.wakes.iter().filter_map(|wake| self.hop_of_wake(wake)).chain(follows)
    }

    /// The thread, the start and the end of each poll of `task`.
    pub(crate) fn times_of(&self, task: u64) -> impl Iterator<Item = (ThreadId, Window)> {
        self.polls_of(task)
            .iter()
            .map(|&at| self.piece(at))
            .map(|it| (it.thread, Window { since: it.start, until: it.end }))
    }
}
