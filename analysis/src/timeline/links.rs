//! The links of a selected item, and the critical path of a frame or a task, from only the segments around it.

use std::sync::atomic::AtomicBool;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::group::ItemId;
use super::item::{Details, Item, TextPairs};
use super::{QueryError, Timeline};
use crate::model::frames::Profiler;
use crate::model::links::{
    CallPlace, End, History, Hop, How, LinkKind, LinkLog, Subject, Waits, critical_path,
};
use crate::trace::{Selection, ThreadId, Window};
use crate::walk::{Visitor, Walker};

/// The other end of a call's link is looked for this far before and after it, or as far as it is long.
const REACH_NS: u64 = 100_000_000;
/// The page gets so many links, and so many steps of a path: the longest.
const MAX_LINKS: usize = 200;
const MAX_STEPS: usize = 300;

const TOO_MUCH: &str = "too much happened during this to follow its links";

/// What links an item to other work.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Links {
    /// In order of their beginnings.
    links: Vec<Link>,
    more_links: usize,
    path: Vec<Step>,
    queued: Option<u64>,
    waited_for: Vec<WaitedFor>,
}

#[derive(Debug, Serialize)]
struct Link {
    kind: LinkKind,
    from: LinkEnd,
    to: LinkEnd,
    /// Which of the ends is in the item, unless it is a link of its path.
    leaves: bool,
    arrives: bool,
}

#[derive(Debug, Serialize)]
struct LinkEnd {
    thread: u32,
    time: u64,
    depth: Option<u32>,
    item: Option<ItemId>,
}

#[derive(Debug, Serialize)]
struct Step {
    start: u64,
    end: u64,
    how: How,
    name: Option<String>,
    item: Option<ItemId>,
}

#[derive(Debug, Serialize)]
struct WaitedFor {
    name: Option<String>,
    duration: u64,
    how: How,
    arguments: TextPairs,
    item: Option<ItemId>,
}

/// Each call's id takes reading a segment, so it is looked up once.
struct Ids<'a>(&'a Timeline, FxHashMap<CallPlace, Option<ItemId>>);

impl Ids<'_> {
    fn of(&mut self, call: Option<CallPlace>) -> Result<Option<ItemId>, QueryError> {
        let Some(call) = call else { return Ok(None) };
        if let Some(&known) = self.1.get(&call) {
            return Ok(known);
        }
        let id = self.0.id_of(call.function, call.thread, call.depth, call.start)?;
        Ok(*self.1.entry(call).or_insert(id))
    }

    fn end(&mut self, End { thread, time, call }: End) -> Result<LinkEnd, QueryError> {
        Ok(LinkEnd { thread: thread.0, time, depth: call.map(|call| call.depth), item: self.of(call)? })
    }
}

impl Timeline {
    /// The links of the call, the task or the frame with this id.
    pub fn links(&self, id: ItemId, cancelled: &AtomicBool) -> Result<Links, QueryError> {
        let Item { thread, start, end, details, .. } = self.item(id)?;
        let mut subject = Subject { thread: ThreadId(thread), start, end, tasks: Vec::new() };
        let reach = REACH_NS.max(subject.duration());
        let mut window = Window { since: start.saturating_sub(reach), until: end.saturating_add(reach) };
        match details {
            Details::Frame { .. } => {
                (subject, window) =
                    self.subject_of_frame(id, cancelled).map(|it| (it.clone(), it.window()))?
            }
            Details::Task { .. } => subject.tasks.push(self.task_lead(&mut self.reader(), id)?.key.1),
            Details::Call(_) => {}
            Details::Mark | Details::Interval { .. } => return Ok(Links::default()),
        }
        let history = self.history(&subject, window, cancelled)?;
        let (path, mut ids) = (critical_path(&history, &subject), Ids(self, FxHashMap::default()));
        let Waits { queued_ns, waited_for, .. } = Waits::along(&history, &subject, &path);

        let mut times = Vec::from_iter(subject.tasks.iter().flat_map(|&task| history.times_of(task)));
        times.extend(times.is_empty().then_some((subject.thread, Window { since: start, until: end })));
        let is_inside = |end: End| {
            let earlier = &times[..times.partition_point(|(_, time)| time.since <= end.time)];
            earlier.last().is_some_and(|&(thread, time)| thread == end.thread && time.contains(end.time))
        };
        let mut hops: Vec<Hop> = match details {
            Details::Frame { .. } => path.hops.clone(),
            Details::Call(_) | Details::Task { .. } | Details::Mark | Details::Interval { .. } => {
                history.hops().filter(|hop| is_inside(hop.from) || is_inside(hop.to)).collect()
            }
        };
        hops.sort_by_key(|hop| hop.from.time);
        let more_links = hops.drain(..hops.len().saturating_sub(MAX_LINKS)).len();
        let mut link = |Hop { kind, from, to }| {
            Ok(Link {
                kind,
                from: ids.end(from)?,
                to: ids.end(to)?,
                leaves: is_inside(from),
                arrives: is_inside(to),
            })
        };
        let links = hops.into_iter().map(&mut link).collect::<Result<_, QueryError>>()?;

        let name_of =
            |call: Option<CallPlace>| call.map(|call| self.trace.function(call.function).name.clone());
        let mut steps = if waited_for.is_empty() && queued_ns.is_none() { Vec::new() } else { path.steps };
        steps.sort_by_key(|step| std::cmp::Reverse(step.end - step.start));
        steps.truncate(MAX_STEPS);
        let mut found = Links { links, more_links, queued: queued_ns, ..Links::default() };
        for step in steps {
            let call = history.call_of(&step);
            found.path.push(Step {
                start: step.start,
                end: step.end,
                how: step.how,
                name: name_of(call),
                item: ids.of(call)?,
            });
        }
        for wait in waited_for {
            let item = ids.of(wait.call)?;
            let arguments = item.map(|item| {
                self.arguments_of(item, wait.call.is_some_and(|it| it.task.is_some()), cancelled)
            });
            let arguments = arguments.transpose()?.unwrap_or_default();
            found.waited_for.push(WaitedFor {
                name: name_of(wait.call),
                duration: wait.duration_ns,
                how: wait.how,
                arguments,
                item,
            });
        }
        Ok(found)
    }

    fn arguments_of(
        &self,
        call: ItemId,
        is_poll: bool,
        cancelled: &AtomicBool,
    ) -> Result<TextPairs, QueryError> {
        Ok(match self.item(call)?.details {
            _ if is_poll => self.task(call, cancelled)?.arguments,
            Details::Call(details) => details.arguments,
            Details::Task { .. } | Details::Frame { .. } | Details::Mark | Details::Interval { .. } => {
                Vec::new()
            }
        })
    }

    fn subject_of_frame(&self, id: ItemId, cancelled: &AtomicBool) -> Result<Subject, QueryError> {
        let (series, frame) = self.frame(&mut self.reader(), id)?;
        let name = self.item_name(self.frames[series].key, 0).unwrap_or_default();
        let mut profiler = Profiler::new(&self.trace, &name, std::slice::from_ref(&frame));
        self.replay_recording(
            frame.thread,
            Window { since: frame.start, until: frame.end },
            cancelled,
            &mut profiler,
        )?;
        Ok(Subject::of_frame(&frame, &Profiler::finish(vec![profiler])[0].tasks))
    }

    /// That of `window`, or if that holds too much, of the least time that the subject's path needs.
    fn history(
        &self,
        subject: &Subject,
        window: Window,
        cancelled: &AtomicBool,
    ) -> Result<History<'_>, QueryError> {
        for window in [window, subject.window()] {
            let mut log = LinkLog::new(&self.trace, vec![window], std::slice::from_ref(subject));
            match self.replay_recording(subject.thread, window, cancelled, &mut log) {
                Ok(()) if !log.is_full() => {
                    return Ok(History::new(&self.trace, self.trace.thread(subject.thread).recording, log));
                }
                Ok(()) | Err(QueryError::TooMuch(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Err(QueryError::TooMuch(TOO_MUCH.to_owned()))
    }

    /// Shows `visitor` each thread of the recording that `thread` is in.
    fn replay_recording(
        &self,
        thread: ThreadId,
        window: Window,
        cancelled: &AtomicBool,
        visitor: &mut impl Visitor,
    ) -> Result<(), QueryError> {
        let (recording, mut walker) = (self.trace.thread(thread).recording, Walker::new(&self.trace));
        let threads =
            self.trace.threads().iter().filter(|it| it.recording == recording).map(|it| it.id).collect();
        let selection = Selection { threads, window };
        self.check_cost(self.cost_of(&selection), TOO_MUCH)?;
        selection
            .threads
            .iter()
            .try_for_each(|&thread| self.replay(&mut walker, thread, window, cancelled, visitor))
    }
}
