//! What was behind a wake that no traced call made.
//!
//! An executor wakes a task's waiter just after the task has ended, and untraced code sends a reply just after the traced
//! call that made it. But an executor also serves its timers just after whatever happened to end. The two are told apart by
//! the wake's site: one that reports ends nearly always follows one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::history::History;
use super::log::{At, Piece, Point, Wake};
use crate::trace::FunctionId;
use crate::util::histogram::Histogram;

/// A wake follows an end if it comes within this time. One from a site that hardly does anything else may come later,
/// since its thread can lose the CPU in between.
const PROMPT_NS: u64 = 200_000;
const LATE_NS: u64 = 10_000_000;

/// An executor gets round to its timers within this time of being free.
const SERVED_NS: u64 = 2_000_000;

/// The wakes that one site makes outside calls.
#[derive(Clone, Copy, Default)]
struct SiteHabit {
    /// Those that are the first to follow an end promptly, and all.
    prompt: u32,
    all: u32,
    /// All, where those that come in a row count once: a signal may wake many waiters. The first of them often takes
    /// the CPU from the thread that is waking the rest.
    bursts: u32,
    /// The latest, and what had ended before it.
    latest: Option<(u64, Option<At>)>,
}

impl SiteHabit {
    fn is_sure(&self) -> bool {
        self.all >= 5 && self.prompt * 10 >= self.all * 8
    }
}

/// What the wakes of a log have in common.
#[derive(Default)]
pub(super) struct WakeHabits {
    sites: FxHashMap<u32, SiteHabit>,
    /// Each end, with the sites that have promptly followed it.
    followed: FxHashSet<(At, u32)>,
    /// The times at which an executor passed on a timer or I/O, in order.
    served: Vec<u64>,
    /// For how long each function waits for those when all goes well.
    usual_waits: FxHashMap<FunctionId, u64>,
}

impl WakeHabits {
    pub(super) fn of(history: &History<'_>) -> Self {
        let (mut habits, outside) =
            (Self::default(), || history.log.wakes.iter().filter(|it| it.at.inside.is_none()));
        // For each end, the latest wake of the sites that have followed it. A signal to many waiters takes its time.
        let mut signalled = FxHashMap::<At, u64>::default();
        for wake in outside() {
            let (end, habit) = (history.latest_end(wake), habits.sites.entry(wake.site).or_default());
            let is_prompt = end.is_some_and(|(piece, gap)| {
                let pause = signalled.get(&piece).map_or(gap, |&latest| wake.at.time - latest);
                // Timers that are due together must not all count as following one end.
                let is_first = pause <= PROMPT_NS && habits.followed.insert((piece, wake.site));
                if gap <= LATE_NS && habits.followed.contains(&(piece, wake.site)) {
                    signalled.insert(piece, wake.at.time);
                }
                is_first
            });
            let now = (wake.at.time, end.map(|(piece, _)| piece));
            let goes_on = habit
                .latest
                .replace(now)
                .is_some_and(|it| it.1.is_some() && it.1 == now.1 && now.0 - it.0 <= LATE_NS);
            habit.prompt += u32::from(is_prompt);
            habit.all += 1;
            habit.bursts += u32::from(!goes_on);
        }
        let mut waits = FxHashMap::<FunctionId, Histogram>::default();
        for wake in outside().filter(|wake| history.polls_there(wake)) {
            if habits.reported_end(history, wake).is_none() {
                habits.served.push(wake.at.time);
                if let Some(poll) = history.wait_began(wake).map(|at| history.piece(at)) {
                    waits.entry(poll.function).or_default().record(wake.at.time.saturating_sub(poll.end));
                }
            }
        }
        Self {
            usual_waits: waits
                .into_iter()
                .map(|(function, waits)| (function, waits.percentile(10)))
                .collect(),
            ..habits
        }
    }

    fn reported_end(&self, history: &History<'_>, wake: &Wake) -> Option<At> {
        let ((piece, gap), habit @ &SiteHabit { prompt, all, bursts, .. }) =
            (history.latest_end(wake)?, self.sites.get(&wake.site)?);
        let is_signal = prompt * 10 >= bursts * 9 && self.followed.contains(&(piece, wake.site));
        let longest = if !history.polls_there(wake) {
            PROMPT_NS.max(history.piece(piece).length() / 10)
        } else if habit.is_sure() || is_signal {
            LATE_NS
        } else {
            Some(PROMPT_NS).filter(|_| prompt * 2 > all)?
        };
        (gap <= longest).then_some(piece)
    }
}

impl History<'_> {
    fn polls_there(&self, wake: &Wake) -> bool {
        self.trace.thread(wake.at.thread).tally.task_events > 0
    }

    /// The outermost call or the task that was the last thing on the wake's thread, if it has ended, and how long ago.
    fn latest_end(&self, wake: &Wake) -> Option<(At, u64)> {
        let latest = self.children_before(wake.at.thread, None, wake.at.time).next()?;
        let piece = Some(self.piece(latest)).filter(|piece| !piece.is_pending)?;
        Some((latest, wake.at.time.checked_sub(piece.end)?))
    }

    /// The piece whose end a wake outside all calls reports. If there is none, it comes from a timer, I/O or untraced work.
    pub(super) fn ended_just_before(&self, wake: &Wake) -> Option<At> {
        self.habits.reported_end(self, wake)
    }

    /// Whether the wake's site surely reports ends, and is not just an executor that gets round to its timers.
    pub(super) fn surely_reports_ends(&self, wake: &Wake) -> bool {
        self.habits.sites.get(&wake.site).is_some_and(SiteHabit::is_sure)
    }

    /// For such a wake from outside, of a wait that began after `poll`: the piece of at least `long_ns` that kept the
    /// executor from serving it, and since when. Nothing says when it was due, so all of this must hold: the wait was
    /// longer than is usual for its function, no thread served any wake meanwhile, and this one came as the piece ended
    /// or after its backlog. A function that is usually woken at once only yields, and that wake is its own thread's to
    /// make, whatever others serve.
    pub(super) fn kept_from_serving(&self, wake: &Wake, poll: At, long_ns: u64) -> Option<(At, u64)> {
        let (poll, served) = (self.piece(poll), &self.habits.served);
        let usual = *self.habits.usual_waits.get(&poll.function).filter(|_| self.polls_there(wake))?;
        let (due, has_yielded) =
            (poll.end.saturating_add(usual), usual <= PROMPT_NS && poll.thread == wake.at.thread);
        let recording = self.trace.thread(wake.at.thread).recording;
        let executors =
            self.trace.threads().iter().filter(|it| it.recording == recording && it.tally.task_events > 0);
        let just_ended = executors.flat_map(|thread| {
            let earlier = self.children_before(thread.id, None, wake.at.time);
            earlier.take_while(|&at| self.piece(at).end.saturating_add(SERVED_NS) >= wake.at.time)
        });
        let ended = just_ended.chain(self.before_backlog(wake, due));
        let held = ended.filter(|&at| self.piece(at).end <= wake.at.time).filter_map(|at| {
            let piece = self.piece(at);
            let is_its_own =
                has_yielded && piece.thread == poll.thread && wake.at.time - piece.end <= PROMPT_NS;
            let last_served = served[..served.partition_point(|&time| time < piece.end)]
                .last()
                .copied()
                .filter(|_| !is_its_own);
            let since = due.max(piece.start).max(last_served.unwrap_or(0));
            // With timers served through most of it, the quiet at its end is chance.
            let is_quiet = since <= due.max(piece.start).saturating_add(piece.length() / 4);
            (piece.end.checked_sub(since)? >= long_ns && is_quiet).then_some((at, since))
        });
        held.max_by_key(|&(at, since)| self.piece(at).end - since)
    }

    /// An executor polls the tasks that are ready before it turns to its timers. These are the pieces that ended after
    /// `due`, and since which the wake's thread has only done that: it has hardly been idle, and no earlier round of wakes
    /// was served. The wake may also have become due in the backlog, so that must be short beside the piece.
    fn before_backlog(&self, wake: &Wake, due: u64) -> impl Iterator<Item = At> {
        let (Point { thread, time, .. }, served) = (wake.at, &self.habits.served);
        let earlier = &served[..served.partition_point(|&it| it.saturating_add(SERVED_NS) < time)];
        let since = earlier.last().map_or(due, |&it| it.max(due));
        let (mut idle, mut reached) = (0, time);
        let without_pause = self.children_before(thread, None, time).take_while(move |&at| {
            let &Piece { start, end, .. } = self.piece(at);
            (idle, reached) = (idle + reached.saturating_sub(end), start);
            end > since && idle <= SERVED_NS
        });
        without_pause
            .filter(move |&at| time.saturating_sub(self.piece(at).end) <= self.piece(at).length() / 4)
    }
}
