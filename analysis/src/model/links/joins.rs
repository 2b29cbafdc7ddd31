//! Where a thread has blocked until work that it had handed over was done.
//!
//! Such a wait has no record. It shows as a time in which the thread recorded nothing, and which ends just after that work.

use super::history::{History, with_key};
use super::log::At;
use crate::trace::{ThreadId, Window};

/// A thread runs within this time of being woken, or on a busy machine within some part of the time that it slept.
const WAKE_UP_NS: u64 = 300_000;

pub(super) struct Join {
    /// From when the thread fell silent until the last of its work was done.
    pub(super) waited: Window,
    /// That work.
    pub(super) follow: At,
    /// Other work that a thread of the pool had taken on meanwhile, and had to finish before it could say so.
    pub(super) stolen: Option<At>,
}

impl History<'_> {
    /// The latest wait of `thread` for work that it has handed over since `began`, of those that touch `within`.
    pub(super) fn latest_join(&self, thread: ThreadId, within: Window, began: u64) -> Option<Join> {
        let silences = &self.log.silences[with_key(&self.log.silences, thread, |it| it.0)];
        let helpers = &self.helpers[with_key(&self.helpers, thread, |it| it.0)];
        let earlier = silences[..silences.partition_point(|it| it.1.since < within.until)].iter().rev();
        earlier.map(|it| it.1).take_while(|silence| silence.until > within.since).find_map(
            |Window { since, until }| {
                let latest = until.min(within.until);
                let is_just_before = |end: u64, part: u64| {
                    end <= latest && until - end <= WAKE_UP_NS.max((until - since) / part)
                };
                let mut own = helpers[..helpers.partition_point(|it| it.1 <= latest)]
                    .iter()
                    .rev()
                    .take_while(|it| it.1 > since.max(within.since))
                    .filter(|it| self.handed_over(it.2).is_some_and(|time| (began..=since).contains(&time)))
                    .peekable();
                let &&(_, done, follow) = own.peek()?;
                let join = Join { waited: Window { since, until: done }, follow, stolen: None };
                if is_just_before(done, 10) {
                    return Some(join);
                }
                let mut last_calls =
                    own.filter_map(|it| self.children_before(self.follow(it.2).at.thread, None, done).next());
                let stolen = last_calls
                    .find(|&at| self.piece(at).end > done && is_just_before(self.piece(at).end, 100))?;
                Some(Join { stolen: Some(stolen), ..join })
            },
        )
    }

    /// The earliest time at which the work that is followed there can have been handed over.
    fn handed_over(&self, follow: At) -> Option<u64> {
        let origin = self.origin(follow)?;
        let is_flow = self.flows.contains_key(&self.follow(follow).id);
        Some(origin.inside.filter(|_| !is_flow).map_or(origin.time, |poll| self.piece(poll).start))
    }
}
