//! Time on the CPU by function, traced or not, from samples.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::model::samples::Estimate;
use crate::trace::{Error, GroupBy, NameError, Sampling, Selection, SymbolId, Trace, Window, match_names};
use crate::util::Progress;
use crate::walk::{self, Call, Data, Entry, Event, Sample, Visitor};

/// One function, or one group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Hotspot {
    /// Its name.
    pub name: String,
    /// The samples in its own code.
    pub samples: u64,
    /// The time that they stand for.
    pub self_ns: u64,
    /// The samples in which it was running, was open as a traced call, or is known to be a caller.
    pub total_samples: u64,
    /// The time that those stand for.
    pub total_ns: u64,
    /// The executable or the library that it is in, if a sample names it.
    pub module: Option<String>,
    /// The trace names it as a traced function.
    pub traced: bool,
    /// As [`crate::Function::partial`].
    pub partial: bool,
}

/// The samples of a selection.
#[derive(Clone, Debug, Default)]
pub struct Hotspots {
    /// How many there are. Those that are missing may have been in any function.
    pub sampling: Sampling,
    /// The time that they stand for.
    pub ns: u64,
    /// The functions that have any, those with the most of their own first.
    pub functions: Vec<Hotspot>,
}

/// The functions whose calls a report is about, by name, since one may be traced at one time and muted at another.
#[derive(Clone, Debug)]
pub struct Wanted(FxHashSet<String>);

impl Wanted {
    /// The members of the group that `pattern` names, or else the traced functions that it picks, or else the sampled ones.
    pub fn find(trace: &Trace, pattern: &str, by: Option<GroupBy>) -> Result<Self, NameError> {
        let traced =
            trace.functions().iter().filter(|it| by.is_some_and(|by| by.name_for(&it.name) == pattern));
        let sampled = trace.sampled.all.iter().filter(|it| by.is_some() && it.name_by(by) == pattern);
        let members =
            FxHashSet::from_iter(traced.map(|it| it.name.clone()).chain(sampled.map(|it| it.name.clone())));
        if !members.is_empty() {
            return Ok(Self(members));
        }
        let mut names: Vec<&str> = trace.functions().iter().map(|it| &*it.name).collect();
        let found = match match_names(&names, pattern) {
            Err(NameError::Unknown { .. }) => {
                names.extend(trace.sampled.all.iter().map(|it| &*it.name));
                match_names(&names, pattern)
            }
            found => found,
        };
        Ok(Self(found?.into_iter().map(|index| names[index].to_owned()).collect()))
    }
}

/// The row of a function, and whether it is wanted.
#[derive(Clone, Copy)]
struct Member {
    row: usize,
    is_wanted: bool,
}

/// One row for each name.
struct Rows {
    rows: Vec<Hotspot>,
    traced: Vec<Member>,
    sampled: Vec<Member>,
}

impl Rows {
    fn new(trace: &Trace, wanted: Option<&Wanted>, by: Option<GroupBy>) -> Self {
        let (mut rows, mut indexes) = (Vec::<Hotspot>::new(), FxHashMap::default());
        let mut add = |own_name: &str, name: String, describe: &dyn Fn(&mut Hotspot)| {
            let row = *indexes.entry(name).or_insert_with_key(|name| {
                rows.push(Hotspot { name: name.clone(), ..Hotspot::default() });
                rows.len() - 1
            });
            describe(&mut rows[row]);
            Member { row, is_wanted: wanted.is_some_and(|wanted| wanted.0.contains(own_name)) }
        };
        let traced = trace.functions().iter().map(|it| {
            let name = by.map_or_else(|| it.name.clone(), |by| by.name_for(&it.name));
            add(&it.name, name, &|row| (row.traced, row.partial) = (true, row.partial || it.partial))
        });
        let traced = traced.collect();
        let sampled = trace.sampled.all.iter().map(|it| {
            let module = || Some(it.module.clone()).filter(|module| !module.is_empty());
            add(&it.name, it.name_by(by), &|row| row.module = row.module.take().or_else(module))
        });
        let sampled = sampled.collect();
        Self { rows, traced, sampled }
    }
}

/// The hotspots of `selection` in a trace that is not grouped: of all its samples, or of those in `wanted` functions.
pub fn hotspots(
    trace: &Trace,
    selection: &Selection,
    wanted: Option<&Wanted>,
    by: Option<GroupBy>,
    progress: Progress<'_>,
) -> Result<Hotspots, Error> {
    let rows = Rows::new(trace, wanted, by);
    let new = || Counter {
        rows: &rows,
        window: selection.window,
        has_scope: wanted.is_some(),
        stack: Vec::new(),
        scope: None,
        open: Vec::new(),
        open_calls: vec![0; rows.rows.len()],
        sums: vec![Sums::default(); rows.rows.len()],
        sampling: Sampling::default(),
    };
    let (mut report, mut functions) = (Hotspots::default(), rows.rows.clone());
    for counter in walk::parallel(trace, selection, progress, new)? {
        report.sampling.add(&counter.sampling);
        for (row, Sums { own, total, .. }) in functions.iter_mut().zip(counter.sums) {
            (row.samples, row.self_ns) = (row.samples + own.samples, row.self_ns.saturating_add(own.ns));
            row.total_samples += total.samples;
            row.total_ns = row.total_ns.saturating_add(total.ns);
            report.ns = report.ns.saturating_add(own.ns);
        }
    }
    functions.retain(|row| row.total_samples > 0);
    functions.sort_by_cached_key(|row| (Reverse((row.self_ns, row.total_ns)), row.name.clone()));
    Ok(Hotspots { functions, ..report })
}

#[derive(Clone, Copy, Default)]
struct Sums {
    own: Estimate,
    total: Estimate,
    /// The number of the latest sample in `total`, which a recursion must not add twice.
    latest: u64,
}

struct Counter<'a> {
    rows: &'a Rows,
    window: Window,
    has_scope: bool,
    /// The row of each open call, and the depth of the outermost that is wanted.
    stack: Vec<usize>,
    scope: Option<u32>,
    /// The rows that have open calls in the scope, each once, and how many each row has.
    open: Vec<usize>,
    open_calls: Vec<u32>,
    sums: Vec<Sums>,
    sampling: Sampling,
}

impl Counter<'_> {
    fn is_in_scope(&self) -> bool {
        !self.has_scope || self.scope.is_some()
    }

    fn add(&mut self, sample: &Sample<'_>) {
        let member = |symbol: &SymbolId| self.rows.sampled[symbol.0 as usize];
        let inside = match sample.stack.iter().rposition(|symbol| member(symbol).is_wanted) {
            Some(outermost) => &sample.stack[..=outermost],
            None if !self.has_scope => sample.stack,
            None if self.scope.is_some() => sample.below,
            None => return,
        };
        // In the code of the innermost call, the symbol may be that of a function which it was inlined into.
        let own = sample.below.first().map(|symbol| member(symbol).row).or(self.stack.last().copied());
        let callers = inside.iter().skip(1).map(|symbol| member(symbol).row);
        self.sampling.samples += 1;
        own.into_iter().for_each(|row| self.sums[row].own.add(Estimate::of(sample)));
        for row in own.into_iter().chain(callers).chain(self.open.iter().copied()) {
            let sums = &mut self.sums[row];
            if std::mem::replace(&mut sums.latest, self.sampling.samples) != sums.latest {
                sums.total.add(Estimate::of(sample));
            }
        }
    }
}

impl Visitor for Counter<'_> {
    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        let Member { row, is_wanted } = self.rows.traced[entry.function.index()];
        self.stack.push(row);
        self.scope = self.scope.or(is_wanted.then_some(entry.depth));
        if self.is_in_scope() {
            self.open.extend((self.open_calls[row] == 0).then_some(row));
            self.open_calls[row] += 1;
        }
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        if let Some(row) = self.stack.pop().filter(|_| self.is_in_scope()) {
            self.open_calls[row] -= 1;
            self.open.pop_if(|_| self.open_calls[row] == 0);
        }
        self.scope.take_if(|depth| *depth == call.depth);
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        if let Event::Data(Data::Sample(sample)) = event
            && self.window.contains(time)
        {
            self.add(sample);
        } else if let &Event::Data(Data::Unsampled { cause, samples, from, to }) = event
            && self.window.touches(from, to)
        {
            self.sampling.add_missing(cause, samples);
        }
    }
}
