//! What a frame or a call waited for: the calls at the far end of its critical path, with their arguments.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::history::History;
use super::log::{At, LinkLog};
use super::path::{How, Path, critical_path};
use super::{CallPlace, Subject};
use crate::model::tasks::TaskKey;
use crate::trace::{Error, FunctionId, Selection, Thread, ThreadId, Trace, Window};
use crate::util::Progress;
use crate::util::value::{Values, value_json};
use crate::walk::{self, Call, Detail, Entry, Event, Visitor};

/// So many calls are listed one by one, if each has a hundredth of the subject's time.
const LISTED: usize = 10;
/// Arguments are looked for in so many calls around one that has none.
const CALLERS: usize = 8;

/// One call that was waited for, or the time in which the path leaves the trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wait {
    /// The call, or one of its polls.
    pub call: Option<CallPlace>,
    /// For how long it was on the path.
    pub duration_ns: u64,
    /// What it did for most of that.
    pub how: How,
    /// Its arguments.
    pub arguments: Values,
    /// If it has none, the nearest call around it that has, with those.
    pub within: Option<(FunctionId, Values)>,
    callers: Vec<CallPlace>,
}

/// The calls of one function that are on a path, but are not listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MoreWaits {
    /// The function.
    pub function: FunctionId,
    /// Their number.
    pub count: u64,
    /// Their time on the path.
    pub duration_ns: u64,
}

/// The waits of one frame or call.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Waits {
    /// For how long its tasks were ready but not polled, if it has any and wakes were recorded.
    pub queued_ns: Option<u64>,
    /// The longest first.
    pub waited_for: Vec<Wait>,
    /// The same.
    pub more: Vec<MoreWaits>,
    /// So much happened during it that its path was not followed.
    pub is_too_long: bool,
}

/// What all polls of a task have in common, or else one call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum WorkKey {
    Task(TaskKey),
    Call(ThreadId, u32, u64),
}

impl WorkKey {
    fn of(trace: &Trace, CallPlace { thread, depth, start, task, .. }: CallPlace) -> Self {
        task.map_or(Self::Call(thread, depth, start), |task| {
            Self::Task((trace.thread(thread).recording, task))
        })
    }
}

impl Waits {
    /// All but the arguments.
    pub(crate) fn along(history: &History<'_>, subject: &Subject, path: &Path) -> Self {
        let mut times = FxHashMap::<Option<WorkKey>, (Option<At>, FxHashMap<How, u64>)>::default();
        for step in path.steps.iter().filter(|step| !matches!(step.how, How::Own | How::Queued)) {
            let key = history.call_of(step).map(|call| WorkKey::of(history.trace, call));
            *times.entry(key).or_insert((step.piece, FxHashMap::default())).1.entry(step.how).or_default() +=
                step.end - step.start;
        }
        let wait = |(piece, times): (Option<At>, FxHashMap<How, u64>)| Wait {
            call: piece.map(|at| history.piece(at).place()),
            duration_ns: times.values().sum(),
            how: times.into_iter().max_by_key(|&(how, ns)| (ns, how)).map_or(How::Unknown, |(how, _)| how),
            arguments: Values::new(),
            within: None,
            callers: history
                .around(piece)
                .skip(1)
                .take(CALLERS)
                .map(|at| history.piece(at).place())
                .collect(),
        };
        let mut waited_for = Vec::from_iter(times.into_values().map(wait));
        waited_for.sort_unstable_by_key(|wait| (Reverse(wait.duration_ns), wait.call));
        let listed =
            waited_for.partition_point(|wait| wait.duration_ns > subject.duration() / 100).min(LISTED);
        let mut more = FxHashMap::default();
        for (call, ns) in waited_for.drain(listed..).filter_map(|wait| Some((wait.call?, wait.duration_ns))) {
            let sum = more.entry(call.function).or_insert(MoreWaits {
                function: call.function,
                count: 0,
                duration_ns: 0,
            });
            (sum.count, sum.duration_ns) = (sum.count + 1, sum.duration_ns + ns);
        }
        let mut more =
            Vec::from_iter(more.into_values().filter(|it| it.duration_ns > subject.duration() / 100));
        more.sort_unstable_by_key(|it| (Reverse(it.duration_ns), it.function));
        let has_wakes = history.trace.recording_of(subject.thread).has_wakes && !subject.tasks.is_empty();
        Self {
            queued_ns: has_wakes.then(|| history.queued_ns(subject)),
            waited_for,
            more,
            is_too_long: false,
        }
    }
}

/// The waits of each of `subjects`, unless its recording has no links. They may be on any of its threads.
pub(crate) fn explain_all(
    trace: &Trace,
    subjects: &[Subject],
    progress: Progress<'_>,
) -> Result<Vec<Option<Waits>>, Error> {
    let (mut found, mut order) = (vec![None; subjects.len()], Vec::from_iter(0..subjects.len()));
    let recording_of = |&index: &usize| trace.thread(subjects[index].thread).recording;
    order.sort_by_key(|index| (recording_of(index), subjects[*index].start));
    for indexes in order.chunk_by(|a, b| recording_of(a) == recording_of(b)) {
        let recording = recording_of(&indexes[0]);
        let threads = Vec::from_iter(trace.threads().iter().filter(|thread| thread.recording == recording));
        if !trace.recordings[recording as usize].has_wakes
            && threads.iter().all(|it| it.tally.flow_events == 0)
        {
            continue;
        }
        let until = |indexes: &[usize]| Selection {
            threads: threads.iter().map(|thread| thread.id).collect(),
            window: Window {
                since: 0,
                until: indexes.iter().map(|&it| subjects[it].window().until).max().unwrap_or(0),
            },
        };
        // Those that do not fit in one log get two.
        let mut batches = vec![indexes];
        while let Some(batch) = batches.pop() {
            let subjects = Vec::from_iter(batch.iter().map(|&index| subjects[index].clone()));
            let mut log = LinkLog::new(trace, subjects.iter().map(Subject::window).collect(), &subjects);
            walk::threads(trace, &until(batch), progress, &mut log)?;
            match (log.is_full(), batch) {
                (true, &[index]) => found[index] = Some(Waits { is_too_long: true, ..Waits::default() }),
                (true, _) => batches.extend(<[_; 2]>::from(batch.split_at(batch.len() / 2))),
                (false, _) => {
                    let history = History::new(trace, recording, log);
                    for (&index, subject) in batch.iter().zip(&subjects) {
                        found[index] =
                            Some(Waits::along(&history, subject, &critical_path(&history, subject)));
                    }
                }
            }
        }
        let waits = |index: &usize| found[*index].iter().flat_map(|waits: &Waits| &waits.waited_for);
        let calls = indexes.iter().flat_map(waits).flat_map(|wait| wait.call.iter().chain(&wait.callers));
        let wanted = calls.map(|&call| (WorkKey::of(trace, call), Values::new())).collect();
        let mut finder = ArgumentFinder { wanted, thread: (ThreadId(0), recording), innermost: None };
        if !finder.wanted.is_empty() {
            walk::threads(trace, &until(indexes), progress, &mut finder)?;
        }
        for &index in indexes {
            found[index]
                .iter_mut()
                .flat_map(|waits| &mut waits.waited_for)
                .for_each(|wait| finder.fill(trace, wait));
        }
    }
    Ok(found)
}

/// A task has its arguments in its first poll, which may be long before.
struct ArgumentFinder {
    wanted: FxHashMap<WorkKey, Values>,
    thread: (ThreadId, u32),
    /// The call that was entered last.
    innermost: Option<WorkKey>,
}

impl ArgumentFinder {
    fn fill(&self, trace: &Trace, wait: &mut Wait) {
        let arguments = |&call: &CallPlace| {
            self.wanted.get(&WorkKey::of(trace, call)).filter(|it| !it.is_empty()).cloned()
        };
        match wait.call.as_ref().and_then(arguments) {
            Some(own) => wait.arguments = own,
            None => {
                wait.within = wait.callers.iter().find_map(|call| Some((call.function, arguments(call)?)))
            }
        }
    }
}

impl Visitor for ArgumentFinder {
    fn begin_thread(&mut self, thread: &Thread) {
        self.thread.0 = thread.id;
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.innermost = Some(WorkKey::Call(self.thread.0, entry.depth, entry.time));
    }

    #[inline(always)]
    fn exit(&mut self, _: &Call) {
        self.innermost = None;
    }

    fn event(&mut self, _: u64, event: &Event<'_>) {
        if let &Event::Detail(Detail::Poll(poll)) = event {
            self.innermost = Some(WorkKey::Task((self.thread.1, poll.task)));
        } else if let &Event::Detail(Detail::Argument { name, value }) = event
            && let Some(values) = self.innermost.and_then(|key| self.wanted.get_mut(&key))
        {
            values.insert(name.to_owned(), value_json(value));
        }
    }
}
