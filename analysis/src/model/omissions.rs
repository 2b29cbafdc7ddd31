//! The calls that settings left out of a trace. Their time is in the self time of their callers.

use std::collections::BTreeSet;

use flightline_format::setting::nanoseconds;
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::trace::unrecorded::Unrecorded;
use crate::trace::{Error, FunctionId, Selection, Trace, Window};
use crate::util::Progress;
use crate::util::hot_loop::ByDepth;
use crate::walk::{self, Entry, Event, Visitor};

/// The settings that leave out calls of any function. Of several recordings, the strictest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Limits {
    /// Shorter calls were left out.
    pub min_duration_ns: Option<u64>,
    /// Calls inside this many were left out.
    pub max_depth: Option<u64>,
}

impl Limits {
    /// Those that `trace` records.
    pub fn of(trace: &Trace) -> Self {
        let values = |name: &'static str| {
            let settings = trace.files().iter().flat_map(|file| &file.settings);
            settings.filter(move |setting| setting.name == name).map(|setting| &setting.value)
        };
        Self {
            min_duration_ns: values("FLIGHTLINE_MIN_DURATION").filter_map(|it| nanoseconds(it).ok()).max(),
            max_depth: values("FLIGHTLINE_MAX_DEPTH").filter_map(|it| it.parse().ok()).min(),
        }
    }
}

/// What no single row of a report can say.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Omissions<'a> {
    /// The partial functions that no traced function is seen to call. Any self time may include theirs.
    pub unknown_callers_of: BTreeSet<&'a str>,
    /// The limits on all functions.
    #[serde(flatten)]
    pub limits: Limits,
}

/// Which functions are seen to call partial ones.
#[derive(Debug)]
pub struct PartialCallees<'a> {
    trace: &'a Trace,
    unrecorded: Unrecorded<'a>,
    /// Pairs of a caller and a partial callee. The callee is never a group, whose other functions may be whole.
    calls: BTreeSet<(FunctionId, FunctionId)>,
}

impl<'a> PartialCallees<'a> {
    /// Walks all of `trace` if it has a partial function: the calls that show who calls it may lie outside a selection.
    pub fn find(trace: &'a Trace, progress: Progress<'_>) -> Result<Self, Error> {
        let is_partial: &Vec<bool> =
            &trace.ungrouped_functions().iter().map(|it| it.partial && it.called).collect();
        let mut calls = BTreeSet::new();
        if is_partial.contains(&true) {
            let new = || CallerFinder { is_partial, open: ByDepth::default(), calls: FxHashSet::default() };
            let finders = walk::parallel_ungrouped(trace, &Selection::all(trace), progress, new)?;
            let found = finders.into_iter().flat_map(|finder| finder.calls);
            calls.extend(found.map(|(caller, callee)| (trace.group_of(caller), callee)));
        }
        Ok(Self { trace, unrecorded: Unrecorded::of(trace.files()), calls })
    }

    /// The names of the callees whose missing calls may be in the self time that `caller` has in `window`.
    pub fn of(&self, caller: FunctionId, window: Window) -> BTreeSet<&'a str> {
        let calls = self.calls.range((caller, FunctionId(0))..=(caller, FunctionId(u32::MAX)));
        self.missing_in(window, calls.map(|&(_, callee)| callee))
    }

    /// What bears on every self time in `window`.
    pub fn omissions(&self, window: Window) -> Omissions<'a> {
        let placed: FxHashSet<_> = self.calls.iter().map(|&(_, callee)| callee).collect();
        let functions = (0..).map(FunctionId).zip(self.trace.ungrouped_functions());
        let unplaced = functions.filter(|(id, it)| it.partial && !placed.contains(id)).map(|(id, _)| id);
        Omissions { unknown_callers_of: self.missing_in(window, unplaced), limits: Limits::of(self.trace) }
    }

    fn missing_in(&self, window: Window, functions: impl Iterator<Item = FunctionId>) -> BTreeSet<&'a str> {
        let missing = functions.filter(|&function| self.unrecorded.may_miss(self.trace, function, window));
        missing.map(|function| &*self.trace.function(self.trace.group_of(function)).name).collect()
    }
}

struct CallerFinder<'a> {
    is_partial: &'a [bool],
    open: ByDepth<FunctionId>,
    calls: FxHashSet<(FunctionId, FunctionId)>,
}

impl Visitor for CallerFinder<'_> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.open.set(entry.depth, entry.function);
        if self.is_partial[entry.function.index()] && entry.depth > 0 {
            self.calls.insert((self.open.get(entry.depth - 1), entry.function));
        }
    }

    /// Only entries tell who calls whom.
    fn event(&mut self, _: u64, _: &Event<'_>) {}
}
