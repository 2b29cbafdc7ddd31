//! Who calls a function, and from which line.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::model::counting::{Uncounted, count_of, function_mask, is_counted};
use crate::model::links::{OriginTracker, Origins};
use crate::trace::{Error, FunctionId, Selection, SiteId, Thread, Trace, Window};
use crate::util::Progress;
use crate::walk::{self, Call, Detail, Entry, Event, Visitor};

/// Where calls came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CallOrigin {
    /// The nearest traced function around them, if there is one.
    pub caller: Option<FunctionId>,
    /// Their call site, if it was recorded.
    pub site: Option<SiteId>,
}

/// The calls from one origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    /// The origin.
    pub origin: CallOrigin,
    /// The whole calls.
    pub count: u64,
    /// Their time, without calls that lie in another of them.
    pub total_ns: u64,
    /// The calls that are in neither figure.
    pub uncounted: Uncounted,
}

/// The origins of the calls of `functions`, the most costly first. With `origins`, the caller of linked work is the call
/// that handed it over.
pub fn callers(
    trace: &Trace,
    selection: &Selection,
    functions: &[FunctionId],
    origins: Option<&Origins>,
    progress: Progress<'_>,
) -> Result<Vec<Caller>, Error> {
    let wanted = &function_mask(trace, functions);
    let links = || origins.map(|origins| (origins, OriginTracker::new(origins)));
    let new = || CallerFinder { window: selection.window, wanted, links: links(), ..CallerFinder::default() };
    let mut merged: FxHashMap<CallOrigin, Totals> = FxHashMap::default();
    let finders = walk::parallel(trace, selection, progress, new)?;
    for (origin, found) in finders.into_iter().flat_map(|finder| finder.origins) {
        let totals = merged.entry(origin).or_default();
        totals.count += found.count;
        totals.ticks = totals.ticks.saturating_add(found.ticks);
        totals.uncounted.add(found.uncounted);
    }
    let caller = |(origin, Totals { count, ticks, uncounted })| Caller {
        origin,
        count,
        total_ns: trace.ns(ticks),
        uncounted,
    };
    let mut callers: Vec<Caller> = merged.into_iter().map(caller).collect();
    callers.sort_unstable_by_key(|caller| (Reverse(caller.total_ns), caller.origin));
    Ok(callers)
}

#[derive(Default)]
struct Totals {
    count: u64,
    ticks: u64,
    uncounted: Uncounted,
}

#[derive(Default)]
struct CallerFinder<'a> {
    window: Window,
    wanted: &'a [bool],
    stack: Vec<FunctionId>,
    /// For each open call of a wanted function, its origin and that origin's time before it.
    open: Vec<(CallOrigin, u64)>,
    origins: FxHashMap<CallOrigin, Totals>,
    links: Option<(&'a Origins, OriginTracker<'a>)>,
}

impl CallerFinder<'_> {
    /// That of the innermost call.
    fn caller(&self) -> Option<FunctionId> {
        let linked = self.links.as_ref().and_then(|(origins, tracker)| origins.innermost(tracker.origin()?));
        linked.or_else(|| self.stack.iter().nth_back(1).copied())
    }

    fn begin(&mut self, origin: CallOrigin) {
        self.open.push((origin, self.origins.get(&origin).map_or(0, |totals| totals.ticks)));
    }
}

impl Visitor for CallerFinder<'_> {
    fn begin_thread(&mut self, thread: &Thread) {
        self.links.iter_mut().for_each(|(_, tracker)| tracker.begin_thread(thread));
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.links.iter_mut().for_each(|(_, tracker)| tracker.enter(entry));
        self.stack.push(entry.function);
        if self.wanted[entry.function.index()] {
            self.begin(CallOrigin { caller: self.caller(), site: None });
        }
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        self.links.iter_mut().for_each(|(_, tracker)| tracker.exit(call));
        self.stack.pop();
        let Some((origin, before)) = self.open.pop_if(|_| self.wanted[call.function.index()]) else { return };
        if is_counted(call, self.window) {
            let totals = self.origins.entry(origin).or_default();
            totals.count += count_of(call);
            totals.ticks = before.saturating_add(call.ticks);
        } else if self.window.touches(call.start, call.end) {
            self.origins.entry(origin).or_default().uncounted.add(Uncounted::of(call, self.window));
        }
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        self.links.iter_mut().for_each(|(_, tracker)| tracker.event(time, event));
        let site = match *event {
            Event::Detail(Detail::Caller(site)) => Some(site),
            // Only now is it known whether a poll is linked.
            Event::Detail(Detail::Poll(_)) => None,
            Event::Detail(Detail::Argument { .. } | Detail::Property { .. })
            | Event::Mark { .. }
            | Event::Data(_)
            | Event::FrameBegin { .. }
            | Event::FrameEnd { .. }
            | Event::TaskEnd { .. }
            | Event::Interval(_)
            | Event::OrphanExit { .. } => return,
        };
        if self.stack.last().is_some_and(|function| self.wanted[function.index()])
            && let Some((origin, _)) = self.open.pop()
        {
            self.begin(CallOrigin { caller: self.caller(), site: site.or(origin.site) });
        }
    }
}
