//! Who calls a function, and from which line.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{Uncounted, counted, membership, weight};
use crate::walk::{self, Call, Entry, Event, Visitor};
use crate::{Error, FunctionId, Progress, Selection, SiteId, Trace, Window};

/// Where calls came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Origin {
    /// The nearest traced function around them, if there is one.
    pub caller: Option<FunctionId>,
    /// Their call site, if it was recorded.
    pub site: Option<SiteId>,
}

/// The calls from one origin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Caller {
    /// The origin.
    pub origin: Origin,
    /// The whole calls.
    pub count: u64,
    /// Their time, without calls that lie in another of them.
    pub total_ns: u64,
    /// The calls that are in neither figure.
    pub uncounted: Uncounted,
}

/// The origins of the calls of `functions`, the most costly first.
pub fn callers(
    trace: &Trace,
    selection: &Selection,
    functions: &[FunctionId],
    progress: Progress<'_>,
) -> Result<Vec<Caller>, Error> {
    let wanted = &membership(trace, functions);
    let window = selection.window;
    let new =
        || Finder { window, wanted, stack: Vec::new(), open: Vec::new(), origins: FxHashMap::default() };
    let mut merged: FxHashMap<Origin, Totals> = FxHashMap::default();
    for (origin, found) in
        walk::parallel(trace, selection, progress, new)?.into_iter().flat_map(|f| f.origins)
    {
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

struct Finder<'a> {
    window: Window,
    wanted: &'a [bool],
    stack: Vec<FunctionId>,
    /// For each open call of a wanted function, its origin and that origin's time before it.
    open: Vec<(Origin, u64)>,
    origins: FxHashMap<Origin, Totals>,
}

impl Finder<'_> {
    fn begin(&mut self, origin: Origin) {
        self.open.push((origin, self.origins.get(&origin).map_or(0, |totals| totals.ticks)));
    }
}

impl Visitor for Finder<'_> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        if self.wanted[entry.function.index()] {
            self.begin(Origin { caller: self.stack.last().copied(), site: None });
        }
        self.stack.push(entry.function);
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        self.stack.pop();
        let Some((origin, before)) = self.open.pop_if(|_| self.wanted[call.function.index()]) else { return };
        if counted(call, self.window) {
            let totals = self.origins.entry(origin).or_default();
            totals.count += weight(call);
            totals.ticks = before.saturating_add(call.ticks);
        } else if self.window.touches(call.start, call.end) {
            self.origins.entry(origin).or_default().uncounted.add(Uncounted::of(call, self.window));
        }
    }

    fn event(&mut self, _: u64, event: &Event<'_>) {
        if let Event::Caller(site) = *event
            && self.stack.last().is_some_and(|function| self.wanted[function.index()])
            && let Some((origin, _)) = self.open.pop()
        {
            self.begin(Origin { site: Some(site), ..origin });
        }
    }
}
