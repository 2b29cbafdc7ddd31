//! The stack that each piece of linked work came from, so that a report can put it there.

use rustc_hash::{FxHashMap, FxHashSet};

use super::scopes::Scopes;
use crate::trace::{Error, FunctionId, Selection, Thread, Trace};
use crate::util::Progress;
use crate::walk::{self, Call, Data, Detail, Entry, Event, Link, Poll, Visitor};

/// So many flows, and so many tasks that follow one, are kept in about 150 MB. Work on any more stays where it ran.
const MOST: usize = 1 << 21;

/// A flow that follows another, and so on, is traced back this far. A chain that is longer begins anew.
const MAX_CHAIN: usize = 32;

/// A recording, and a flow or a task in it.
type Key = (u32, u64);

/// A stack, as the number of its innermost function in [`Origins`]. 0 is the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct OriginId(u32);

/// What a task goes on following in its later polls.
#[derive(Clone, Copy, Debug)]
struct Inherited {
    id: u64,
    /// The guard is in the task's own code and links its callees. Otherwise the task itself is linked.
    is_inside: bool,
    since: u64,
}

/// Where all linked work of a trace came from.
#[derive(Debug, Default)]
pub struct Origins {
    /// For each stack but the empty one: the one that it adds to, and its function.
    stacks: Vec<(OriginId, FunctionId)>,
    ids: FxHashMap<(OriginId, FunctionId), OriginId>,
    /// For each flow or task that is followed: the one that it followed itself, and the calls since that.
    flows: FxHashMap<Key, (Option<u64>, OriginId)>,
    tasks: FxHashMap<Key, Inherited>,
    /// When a task dropped a guard that it had held across an await.
    released: FxHashMap<Key, u64>,
    /// Some links had no room.
    pub is_partial: bool,
}

impl Origins {
    /// Walks the whole trace, since an origin may be on any thread and at any earlier time.
    pub fn find(trace: &Trace, progress: Progress<'_>) -> Result<Self, Error> {
        // A later poll may be walked before the first, so one walk finds what tasks follow, and a second the stacks.
        let (all, nothing) = (Selection::all(trace), Self::default());
        let mut first = Finder::new(&nothing, FxHashSet::default());
        walk::threads(trace, &all, progress, &mut first)?;
        let mut second = Finder::new(&first.found, first.followed);
        second.finds_stacks = true;
        walk::threads(trace, &all, progress, &mut second)?;
        let Self { stacks, ids, flows, .. } = second.found;
        let mut origins = Self { stacks, ids, ..first.found };
        let resolved = flows.keys().map(|&key| (key, (None, origins.whole_stack(&flows, key)))).collect();
        Ok(Self { flows: resolved, ..origins })
    }

    fn whole_stack(&mut self, flows: &FxHashMap<Key, (Option<u64>, OriginId)>, key: Key) -> OriginId {
        let chain = std::iter::successors(flows.get(&key), |(outer, _)| flows.get(&(key.0, (*outer)?)));
        let parts = Vec::from_iter(chain.take(MAX_CHAIN).map(|&(_, calls)| calls));
        let Some((&outermost, inner)) = parts.split_last() else { return OriginId::default() };
        let functions = Vec::from_iter(inner.iter().rev().flat_map(|&calls| self.functions(calls)));
        functions.into_iter().fold(outermost, |stack, function| self.extended(stack, function))
    }

    fn extended(&mut self, stack: OriginId, function: FunctionId) -> OriginId {
        *self.ids.entry((stack, function)).or_insert_with(|| {
            self.stacks.push((stack, function));
            OriginId(self.stacks.len() as u32)
        })
    }

    fn inwards_out(&self, stack: OriginId) -> impl Iterator<Item = FunctionId> {
        let top = |stack: OriginId| self.stacks.get((stack.0 as usize).wrapping_sub(1));
        std::iter::successors(top(stack), move |&&(outer, _)| top(outer)).map(|&(_, function)| function)
    }

    /// Its functions, outermost first.
    pub(crate) fn functions(&self, stack: OriginId) -> Vec<FunctionId> {
        let mut functions = Vec::from_iter(self.inwards_out(stack));
        functions.reverse();
        functions
    }

    pub(crate) fn innermost(&self, stack: OriginId) -> Option<FunctionId> {
        self.inwards_out(stack).next()
    }
}

#[derive(Debug)]
struct OpenCall {
    function: FunctionId,
    poll: Option<Poll>,
    has_ended_task: bool,
    /// What it follows, if it is the outermost call that does.
    follows: Option<u64>,
    /// The guard that it holds across the await of a traced future.
    holds: Option<u64>,
}

/// Says, for a walk that tells it everything, which calls are directly linked to an origin.
#[derive(Debug)]
pub(crate) struct OriginTracker<'a> {
    origins: &'a Origins,
    recording: u32,
    stack: Vec<OpenCall>,
    scopes: Scopes<u64>,
}

impl<'a> OriginTracker<'a> {
    pub(crate) fn new(origins: &'a Origins) -> Self {
        Self { origins, recording: 0, stack: Vec::new(), scopes: Scopes::default() }
    }

    pub(crate) fn begin_thread(&mut self, thread: &Thread) {
        self.recording = thread.recording;
        self.scopes.clear();
    }

    pub(crate) fn enter(&mut self, entry: &Entry) {
        let follows = self.scopes.directly_around(self.stack.len() as u32);
        self.stack.push(OpenCall {
            function: entry.function,
            poll: None,
            has_ended_task: false,
            follows,
            holds: None,
        });
    }

    /// Gives what the call's task is to go on following.
    fn close(&mut self, time: u64) -> Option<(u64, Inherited)> {
        let call = self.stack.pop()?;
        let pending = call.poll.filter(|_| !call.has_ended_task);
        let linked = call.follows.filter(|_| pending.is_some_and(|poll| poll.first));
        let inherit = |id: Option<u64>, is_inside| id.map(|id| Inherited { id, is_inside, since: time });
        let mut inherited = inherit(linked, false).or(inherit(call.holds, true));
        while let Some((id, is_inside)) =
            self.scopes.end_with_call(self.stack.len() as u32, pending.is_some())
        {
            match self.stack.last_mut().filter(|_| !is_inside) {
                Some(outer) => outer.holds = Some(id),
                None => inherited = inherited.or(inherit(is_inside.then_some(id), true)),
            }
        }
        Some((pending?.task, inherited?))
    }

    pub(crate) fn exit(&mut self, call: &Call) {
        self.close(call.end);
    }

    pub(crate) fn event(&mut self, time: u64, event: &Event<'_>) {
        let depth = self.stack.len() as u32;
        if let &Event::Data(Data::Link(Link::Follow { id })) = event {
            self.scopes.begin(id, depth, id);
        } else if let &Event::Data(Data::Link(Link::Unfollow { id })) = event {
            self.scopes.end(id);
        } else if let (&Event::TaskEnd { task, .. }, Some(call)) = (event, self.stack.last_mut()) {
            call.has_ended_task |= call.poll.is_some_and(|poll| poll.task == task);
        } else if let (&Event::Detail(Detail::Poll(poll)), Some(call)) = (event, self.stack.last_mut()) {
            call.poll = Some(poll);
            let key = (self.recording, poll.task);
            let inherited = self.origins.tasks.get(&key).filter(|it| !poll.first && it.since <= time);
            // A task that began elsewhere is not the work of a guard that it happens to be polled under.
            call.follows =
                call.follows.filter(|_| poll.first).or(inherited.filter(|it| !it.is_inside).map(|it| it.id));
            let is_held = self.origins.released.get(&key).is_none_or(|&released| time <= released);
            if let Some(&Inherited { id, .. }) = inherited.filter(|it| it.is_inside && is_held) {
                self.scopes.begin(id, depth, id);
            }
        }
    }

    /// The stack that the innermost call is directly linked to. It is certain once the call's details have come.
    pub(crate) fn origin(&self) -> Option<OriginId> {
        let &(_, stack) = self.origins.flows.get(&(self.recording, self.stack.last()?.follows?))?;
        Some(stack).filter(|&stack| stack != OriginId::default())
    }
}

struct Finder<'a> {
    tracker: OriginTracker<'a>,
    found: Origins,
    followed: FxHashSet<Key>,
    finds_stacks: bool,
}

impl<'a> Finder<'a> {
    fn new(known: &'a Origins, followed: FxHashSet<Key>) -> Self {
        Self { tracker: OriginTracker::new(known), found: Origins::default(), followed, finds_stacks: false }
    }

    /// Notes the open calls as the origin `id`, if anything follows that.
    fn note_origin(&mut self, id: u64) {
        let (key, stack) = ((self.tracker.recording, id), &self.tracker.stack);
        if self.finds_stacks && self.followed.contains(&key) && !self.found.flows.contains_key(&key) {
            let linked = stack.iter().rposition(|call| call.follows.is_some());
            let (outer, calls) = match self.tracker.scopes.directly_around(stack.len() as u32) {
                Some(outer) => (Some(outer), &[][..]),
                None => (linked.and_then(|at| stack[at].follows), &stack[linked.unwrap_or(0)..]),
            };
            let calls = calls
                .iter()
                .fold(OriginId::default(), |stack, call| self.found.extended(stack, call.function));
            self.found.flows.insert(key, (outer, calls));
        }
    }
}

impl Visitor for Finder<'_> {
    fn begin_thread(&mut self, thread: &Thread) {
        self.tracker.begin_thread(thread);
    }

    fn enter(&mut self, entry: &Entry) {
        self.tracker.enter(entry);
    }

    fn exit(&mut self, call: &Call) {
        if let Some((task, inherited)) = self.tracker.close(call.end).filter(|_| !self.finds_stacks) {
            self.found.is_partial |= self.found.tasks.len() == MOST;
            if self.found.tasks.len() < MOST {
                self.found.tasks.entry((self.tracker.recording, task)).or_insert(inherited);
            }
        }
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        let recording = self.tracker.recording;
        if let &Event::Data(Data::Link(Link::Unfollow { id })) = event
            && !self.finds_stacks
            && self.tracker.scopes.current() != Some(id)
            && let Some(poll) = self.tracker.stack.last().and_then(|call| call.poll)
            && self.found.released.len() < MOST
        {
            self.found.released.insert((recording, poll.task), time);
        }
        self.tracker.event(time, event);
        if let &Event::Data(Data::Link(Link::Follow { id })) = event {
            self.found.is_partial |= self.followed.len() == MOST && !self.followed.contains(&(recording, id));
            self.followed.extend((self.followed.len() < MOST).then_some((recording, id)));
        } else if let &(Event::Data(Data::Link(Link::Flow { id }))
        | Event::Detail(Detail::Poll(Poll { task: id, .. }))) = event
        {
            self.note_origin(id);
        }
    }
}
