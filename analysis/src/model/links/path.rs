//! The critical path of a frame or a call: at each of its moments, the work that it could not go on without.
//!
//! The waker is seldom the cause. So the path runs back from the subject's end, into the work that woke it, and on through
//! whatever that had waited for in turn. Each piece of work explains only the time for which the one before waited for it.

use serde::Serialize;

use super::history::{History, Hop};
use super::joins::Join;
use super::log::{At, Point, Wake};
use super::{CallPlace, Subject};
use crate::trace::{ThreadId, Window};

/// A thread that is back at traced work within this time has not been idle.
const IDLE_NS: u64 = 1_000_000;

/// What a part of a path is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum How {
    /// The subject itself ran.
    Own,
    /// The subject was ready, and no traced call held its thread.
    Queued,
    /// The call ran, and its result was waited for.
    Running,
    /// The call held a thread that other work was waiting for.
    HoldingThread,
    /// The call awaited a timer, I/O, or work that is not traced.
    Awaiting,
    /// The path leaves the trace.
    Unknown,
}

/// A part of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) how: How,
    pub(super) piece: Option<At>,
}

/// The steps, without a hole from the subject's start to its end, and the links between them. Both are in order.
#[derive(Debug, Default)]
pub(crate) struct Path {
    pub(crate) steps: Vec<Step>,
    pub(crate) hops: Vec<Hop>,
}

impl History<'_> {
    /// The call that a step names.
    pub(crate) fn call_of(&self, step: &Step) -> Option<CallPlace> {
        step.piece.map(|at| self.piece(at).place())
    }
}

/// Some work, whose time the path goes back through.
#[derive(Clone, Copy, Debug)]
enum Strand {
    Task(u64),
    /// An outermost call.
    Call(At),
    Follow(At),
    /// All of the subject's thread.
    Thread,
}

/// A strand that has to explain the time back to `floor`.
#[derive(Clone, Copy, Debug)]
struct Visit {
    strand: Strand,
    floor: u64,
    /// The work was due by then, so what held its thread before it began has held it up.
    was_due: bool,
}

struct Tracer<'a> {
    history: &'a History<'a>,
    subject: &'a Subject,
    /// All after this is explained.
    now: u64,
    visits: Vec<Visit>,
    path: Path,
}

pub(crate) fn critical_path(history: &History<'_>, subject: &Subject) -> Path {
    let strand = subject.tasks.last().map_or(Strand::Thread, |&task| Strand::Task(task));
    let visits = vec![Visit { strand, floor: subject.start, was_due: true }];
    let mut tracer = Tracer { history, subject, now: subject.end, visits, path: Path::default() };
    // Only a wrong file leads round in a circle without going back in time.
    let mut idle_turns = 0;
    while let Some(&visit) = tracer.visits.last() {
        let before = tracer.now;
        if before <= visit.floor || idle_turns > 1000 {
            tracer.give_up(visit);
        } else {
            tracer.turn(visit);
        }
        idle_turns = if tracer.now == before && before > visit.floor { idle_turns + 1 } else { 0 };
    }
    let Path { steps, mut hops } = tracer.path;
    hops.reverse();
    Path { steps: steps.into_iter().rev().flat_map(|step| where_seen(step, &history.blind)).collect(), hops }
}

/// `step`, with its parts in the `blind` times made unknown.
fn where_seen(step: Step, blind: &[Window]) -> Vec<Step> {
    let (mut parts, mut start) = (Vec::new(), step.start);
    let later = &blind[blind.partition_point(|it| it.until <= step.start)..];
    for hole in later.iter().take_while(|it| it.since < step.end && step.how != How::Own) {
        let (since, until) = (hole.since.max(start), hole.until.min(step.end));
        parts.extend([
            Step { start, end: since, ..step },
            Step { start: since, end: until, how: How::Unknown, piece: None },
        ]);
        start = until;
    }
    parts.push(Step { start, ..step });
    parts.retain(|part| part.start < part.end);
    parts
}

impl Tracer<'_> {
    fn is_own(&self) -> bool {
        self.visits.len() == 1
            && match self.visits[0].strand {
                Strand::Task(task) => self.subject.tasks.contains(&task),
                Strand::Thread => true,
                Strand::Call(_) | Strand::Follow(_) => false,
            }
    }

    fn floor(&self) -> u64 {
        self.visits.last().map_or(self.subject.start, |visit| visit.floor)
    }

    /// Explains the time back to `start`, as far as it is the present visit's to explain.
    fn step(&mut self, start: u64, how: How, piece: Option<At>) {
        let start = start.max(self.floor());
        if start < self.now {
            match self.path.steps.last_mut().filter(|last| (last.how, last.piece) == (how, piece)) {
                Some(last) => last.start = start,
                None => self.path.steps.push(Step { start, end: self.now, how, piece }),
            }
            self.now = start;
        }
    }

    fn running(&mut self, start: u64, piece: Option<At>) {
        let how = if self.is_own() { How::Own } else { piece.map_or(How::Unknown, |_| How::Running) };
        self.step(start, how, piece);
    }

    fn give_up(&mut self, visit: Visit) {
        self.step(visit.floor, How::Unknown, None);
        self.visits.pop();
    }

    /// Has `strand` explain the time back to `floor`.
    fn visit(&mut self, strand: Strand, floor: u64, was_due: bool) {
        self.visits.push(Visit { strand, floor: floor.max(self.floor()), was_due });
    }

    /// Has `strand` take the present visit over.
    fn go_on_with(&mut self, strand: Strand) {
        self.visits.last_mut().into_iter().for_each(|visit| visit.strand = strand);
    }

    fn turn(&mut self, visit: Visit) {
        let history = self.history;
        match visit.strand {
            Strand::Task(task) => self.turn_of_task(task, visit),
            Strand::Thread => self.run(self.subject.thread, None, visit.floor),
            Strand::Call(at) => match history.piece(at) {
                call if self.now > call.start => self.run(call.thread, Some(at), call.start),
                call => {
                    self.before_beginning((call.thread, None), call.follow, Visit { was_due: true, ..visit })
                }
            },
            Strand::Follow(at) => match history.follow(at).at {
                Point { thread, time, inside, .. } if self.now > time => self.run(thread, inside, time),
                Point { thread, inside, .. } => self.before_beginning((thread, inside), Some(at), visit),
            },
        }
    }

    /// One step back through the running time of `parent`, or of a whole thread, which goes back to `start`.
    fn run(&mut self, thread: ThreadId, parent: Option<At>, start: u64) {
        let (history, mut inside, mut start) = (self.history, parent, start.max(self.floor()));
        loop {
            // An outermost call has nobody to give its time to.
            let least = if inside.is_none() && !self.is_own() { 0 } else { self.subject.long_ns() };
            let earlier = history
                .children_before(thread, inside, self.now)
                .take_while(|&at| history.piece(at).end > start);
            match earlier.map(|at| (at, history.piece(at))).find(|(_, child)| child.length() >= least) {
                Some((at, child)) if child.end >= self.now => {
                    (inside, start) = (Some(at), start.max(child.start))
                }
                Some((_, child)) => break start = child.end,
                None => break,
            }
        }
        let began = history
            .around(inside)
            .last()
            .filter(|_| !self.is_own())
            .map_or(self.subject.start, |at| history.piece(at).start);
        let Some(Join { waited, follow, stolen }) =
            history.latest_join(thread, Window { since: start, until: self.now }, began)
        else {
            return self.running(start, inside);
        };
        if let Some(stolen) = stolen {
            self.running(history.piece(stolen).end, inside);
            self.held_by(stolen, waited.until);
        }
        self.running(waited.until, inside);
        self.visit(Strand::Follow(follow), waited.since.max(start), true);
    }

    fn turn_of_task(&mut self, task: u64, visit: Visit) {
        let history = self.history;
        let (before, next) = (history.poll_before(task, self.now), history.poll_from(task, self.now));
        match (before.map(|at| history.piece(at)), next) {
            (Some(poll), _) if poll.end >= self.now => return self.run(poll.thread, before, poll.start),
            (Some(poll), None) if !poll.is_pending => return self.running(poll.end, before),
            (None, Some(first)) if history.piece(first).poll.is_some_and(|poll| poll.first) => {
                return self.before_first_poll(task, first, visit);
            }
            _ => {}
        }
        let suspended = before.map_or(visit.floor, |at| history.piece(at).end);
        let Some(wake) = history.wake_after(task, before, self.now) else {
            return self.step(suspended, How::Unknown, None);
        };
        let (ready, unnamed) =
            (wake.at.time.max(suspended), if self.is_own() { How::Queued } else { How::Unknown });
        if let Some(poll) = next.map(|at| history.piece(at)) {
            self.while_held((poll.thread, None), ready, unnamed);
        }
        self.step(ready, unnamed, None);
        let poll = history.wait_began(wake);
        let waits_since = poll.map_or(0, |at| history.piece(at).end).max(visit.floor);
        if waits_since < wake.at.time {
            self.running(wake.at.time, before);
            self.wait(wake, poll, waits_since);
        }
    }

    /// Explains the wait that `wake` has ended, which began after `poll`.
    fn wait(&mut self, wake: &Wake, poll: Option<At>, since: u64) {
        let history = self.history;
        self.path.hops.extend(history.hop_of_wake(wake));
        if let Some(strand) = self.strand_at(wake.at) {
            return self.visit(strand, since, false);
        }
        let held = poll.and_then(|it| history.kept_from_serving(wake, it, self.subject.long_ns()));
        let is_holder = |at| {
            held.is_some()
                && !history.surely_reports_ends(wake)
                && history.piece(at).length() >= self.subject.long_ns()
        };
        if let Some(ended) =
            history.ended_just_before(wake).filter(|&at| history.piece(at).end > since && !is_holder(at))
        {
            let piece = history.piece(ended);
            self.visit(piece.poll.map_or(Strand::Call(ended), |poll| Strand::Task(poll.task)), since, true);
            return self.running(piece.end, Some(ended));
        }
        let awaiting = poll.or_else(|| history.poll_from(wake.task, 0));
        if let Some((holder, held_since)) = held {
            let backlog = history.children_before(history.piece(holder).thread, None, self.now);
            for at in backlog.take_while(|&at| at != holder) {
                self.step(history.piece(at).end, How::Unknown, None);
                self.held_by(at, history.piece(at).start);
            }
            self.held_by(holder, held_since.max(since));
        }
        self.step(since, awaiting.map_or(How::Unknown, |_| How::Awaiting), awaiting);
    }

    /// The work that was under way at a point, if any is traced.
    fn strand_at(&self, point: Point) -> Option<Strand> {
        let task = self.history.task_around(point.inside).map(Strand::Task);
        task.or(point.follow.map(Strand::Follow))
            .or_else(|| self.history.around(point.inside).last().map(Strand::Call))
    }

    fn before_first_poll(&mut self, task: u64, first: At, visit: Visit) {
        let (history, poll) = (self.history, self.history.piece(first));
        let chained = self.subject.tasks.windows(2).find(|pair| pair[1] == task).map(|pair| pair[0]);
        if let Some(earlier) = chained.or_else(|| history.task_around(poll.parent)) {
            return self.go_on_with(Strand::Task(earlier));
        }
        // A worker that goes from job to job is one task of its executor.
        let is_just_before =
            |&at: &At| history.piece(at).end > visit.floor.max(poll.start.saturating_sub(IDLE_NS));
        match history.predecessor(first).filter(is_just_before).and_then(|at| history.piece(at).poll) {
            Some(earlier) => self.go_on_with(Strand::Task(earlier.task)),
            None => self.before_beginning((poll.thread, None), poll.follow, visit),
        }
    }

    /// Goes on before some work that began in `place`, perhaps to `follow` a flow: through its queue, to its origin.
    fn before_beginning(&mut self, place: (ThreadId, Option<At>), follow: Option<At>, visit: Visit) {
        let origin = follow.and_then(|at| self.history.origin(at));
        if visit.was_due || origin.is_some() {
            self.while_held(place, origin.map_or(0, |origin| origin.time), How::Unknown);
        }
        self.path.hops.extend(follow.and_then(|at| self.history.hop_of_follow(at)));
        match origin
            .filter(|origin| origin.time > visit.floor)
            .and_then(|it| Some((it.time, self.strand_at(it)?)))
        {
            Some((time, strand)) => {
                self.step(time, How::Unknown, None);
                self.go_on_with(strand);
            }
            None => self.give_up(visit),
        }
    }

    /// Names what held a thread, in `parent` or outside all calls, from the time `since` while work waited for it. What
    /// the thread did before it was idle has held nothing up. The time between is `unnamed`.
    fn while_held(&mut self, (thread, parent): (ThreadId, Option<At>), since: u64, unnamed: How) {
        let (history, since) = (self.history, since.max(self.floor()));
        let (mut idle, mut reached) = (0, self.now);
        for at in
            history.children_before(thread, parent, self.now).take_while(|&at| history.piece(at).end > since)
        {
            let (start, end) = (history.piece(at).start.max(since), history.piece(at).end.min(reached));
            (idle, reached) = (idle + (reached - end), start);
            if idle <= IDLE_NS.max(end.saturating_sub(start) / 2) {
                self.step(end, unnamed, None);
                self.held_by(at, start);
                idle = 0;
            }
        }
    }

    /// Puts the time back to `start` down to `piece`, which held a thread.
    fn held_by(&mut self, piece: At, start: u64) {
        self.step(start, How::HoldingThread, Some(self.holder_in(piece, start, self.now)));
    }

    /// The innermost call in `piece` that has most of the time from `start` to `end`. In a poll, only a poll will do.
    fn holder_in(&self, mut piece: At, start: u64, end: u64) -> At {
        let history = self.history;
        let middle = start.midpoint(end);
        loop {
            let outer = history.piece(piece);
            let has_most = |&at: &At| {
                let inner = history.piece(at);
                let time = inner.end.min(end).saturating_sub(inner.start.max(start));
                time > end.saturating_sub(start) / 2 && (inner.poll.is_some() || outer.poll.is_none())
            };
            match history.children_before(outer.thread, Some(piece), middle).next().filter(has_most) {
                Some(inner) => piece = inner,
                None => return piece,
            }
        }
    }
}
