//! Answers for the edges of a trace's call tree.
//!
//! An edge joins two traced functions, and any number of untraced ones may lie between them: iterator adapters,
//! closures, helpers. So the search starts in every copy of the caller and passes through all that is untraced.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::Reference;
use super::edge::{Calls, Change, Edge, Inlined};
use super::matching::{self, Traced};
use super::names;
use super::program::{Location, Program};

/// A binary together with the functions of a trace, which go by their index in [`super::Binary::traced`].
pub struct Graph<'a> {
    program: &'a Program,
    /// For each of the binary's functions, the traced function that it is.
    assigned: Vec<Option<usize>>,
    functions: Vec<Found<'a>>,
}

/// What the binary holds of one traced function.
#[derive(Default)]
struct Found<'a> {
    name: &'a str,
    copies: Vec<usize>,
    /// The copies, out of line, of the closures written in it.
    closures: Vec<usize>,
    reach: OnceCell<Reach>,
}

/// All that a caller leads to before the next traced function.
#[derive(Default)]
struct Reach {
    callees: FxHashMap<usize, Callee>,
    /// The caller's own code calls through a pointer.
    calls_pointer: bool,
    /// It does, or an untraced function that it calls does.
    leads_to_pointer: bool,
}

#[derive(Default)]
struct Callee {
    calls: Calls,
    /// An untraced function, really called, that holds an inlined copy.
    inlined_into: Option<usize>,
    /// The caller's own code takes its address.
    address_taken: bool,
}

/// An instance that the search has come to.
#[derive(Clone, Copy, Default)]
struct Visit {
    instance: usize,
    /// The really called function that holds it, unless that is the caller.
    helper: Option<usize>,
    /// It is there for the runtime's sake.
    in_runtime: bool,
    /// The last line of the user's on the way, which says more than one in a library.
    site: Option<Location>,
}

impl<'a> Graph<'a> {
    pub(super) fn new(program: &'a Program, traced: &[Traced<'a>]) -> Self {
        let assigned = matching::assign(program, traced);
        let mut functions: Vec<_> =
            traced.iter().map(|it| Found { name: it.name, ..Found::default() }).collect();
        let enclosing = |path: &String| names::enclosing(&names::plain(path)).to_owned();
        let by_path: FxHashMap<String, usize> = (program.functions.iter().zip(&assigned))
            .filter_map(|(function, &id)| {
                Some((enclosing(function.path.as_ref().filter(|_| id.is_some())?), id?))
            })
            .collect();
        for (index, instance) in program.instances.iter().enumerate() {
            let function = program.function_of(index);
            if let Some(id) = assigned[instance.function] {
                functions[id].copies.push(index);
            } else if instance.address.is_some()
                && function.short.starts_with('{')
                && let Some(&id) = function.path.as_ref().and_then(|path| by_path.get(&enclosing(path)))
            {
                functions[id].closures.push(index);
            }
        }
        Self { program, assigned, functions }
    }

    /// Whether the binary has code for the function. It has none for a `span!`, so the caller of an edge is
    /// the nearest ancestor for which this holds.
    pub fn knows(&self, function: usize) -> bool {
        !self.functions[function].copies.is_empty()
    }

    /// The answer for an edge that the trace has.
    pub fn edge(&self, caller: usize, callee: usize) -> Edge {
        let reach = self.functions[caller].reach.get_or_init(|| self.search(&self.functions[caller]));
        let nothing = Callee::default();
        let found = reach.callees.get(&callee).unwrap_or(&nothing);
        let (inlined, note) = self.decide(&self.functions[caller], &self.functions[callee], reach, found);
        found.calls.edge(self.program, inlined, note)
    }

    /// The edges that both traces have and whose answers differ, sorted by name. An edge is a caller and a callee.
    pub fn changes(
        &self,
        edges: impl IntoIterator<Item = (usize, usize)>,
        after: &Graph<'_>,
        edges_after: impl IntoIterator<Item = (usize, usize)>,
    ) -> Vec<Change> {
        let later: FxHashMap<_, _> = edges_after.into_iter().map(|edge| (after.names(edge), edge)).collect();
        let edges: BTreeSet<_> = edges.into_iter().map(|edge| (self.names(edge), edge)).collect();
        (edges.into_iter())
            .filter_map(|(names, (caller, callee))| {
                let &(later_caller, later_callee) = later.get(&names)?;
                let before = self.edge(caller, callee).inlined;
                let after = after.edge(later_caller, later_callee).inlined;
                (before != after).then(|| Change {
                    caller: names.0.into(),
                    callee: names.1.into(),
                    before,
                    after,
                })
            })
            .collect()
    }

    fn names(&self, (caller, callee): (usize, usize)) -> (&'a str, &'a str) {
        (self.functions[caller].name, self.functions[callee].name)
    }

    fn decide(
        &self,
        caller: &Found<'_>,
        callee: &Found<'_>,
        reach: &Reach,
        found: &Callee,
    ) -> (Inlined, Option<String>) {
        let program = self.program;
        let noted = |inlined, note: &str| (inlined, Some(note.to_owned()));
        let entry_points = || callee.copies.iter().filter_map(|&copy| program.instances[copy].address);
        let may_be_pointed_to = entry_points().any(|address| program.address_taken.contains(&address));
        let is_described =
            |found: &Found<'_>| found.copies.iter().all(|&copy| program.function_of(copy).extent.is_some());
        let elsewhere = found.inlined_into.map(|helper| {
            format!(
                "inlined into {}, which is not traced and is really called",
                program.function_of(helper).name()
            )
        });

        match found.calls.answer() {
            _ if callee.copies.is_empty() => {
                noted(Inlined::Unknown, "not in the binary: a span, of another binary, or optimised away")
            }
            Inlined::Yes if found.address_taken && reach.calls_pointer => {
                noted(Inlined::Partly, "also called through a pointer")
            }
            Inlined::Yes if may_be_pointed_to && reach.calls_pointer => {
                noted(Inlined::Unknown, "may also be called through a pointer")
            }
            Inlined::Yes if !program.has_code && entry_points().next().is_some() => {
                noted(Inlined::Unknown, "may also be called: the file's code cannot be read")
            }
            Inlined::Yes => (Inlined::Yes, elsewhere),
            Inlined::Partly => (Inlined::Partly, elsewhere),
            _ if !is_described(caller) => noted(
                Inlined::Unknown,
                "the caller has no debug information: build its crate with `debug = 1` in Cargo.toml",
            ),
            Inlined::No if elsewhere.is_some() => (Inlined::Partly, elsewhere),
            Inlined::No => (Inlined::No, None),
            Inlined::Unknown if elsewhere.is_some() => (Inlined::Unknown, elsewhere),
            Inlined::Unknown if may_be_pointed_to && reach.leads_to_pointer => {
                noted(Inlined::No, "called through a pointer")
            }
            Inlined::Unknown
                if (program.holds_runtime || reach.leads_to_pointer) && self.is_never_inlined(callee) =>
            {
                noted(Inlined::No, "not inlined anywhere")
            }
            Inlined::Unknown if caller.copies.is_empty() => {
                noted(Inlined::Unknown, "the caller is not in the binary")
            }
            Inlined::Unknown => noted(Inlined::Unknown, "the caller's code shows neither a copy nor a call"),
        }
    }

    fn is_never_inlined(&self, function: &Found<'_>) -> bool {
        let program = self.program;
        let short = &program.function_of(function.copies[0]).short;
        let mut doubtful = program.functions.iter().zip(&self.assigned).filter(|(_, id)| id.is_none());
        function.copies.iter().all(|&copy| program.instances[copy].address.is_some())
            && !doubtful
                .any(|(other, _)| other.path.is_none() && other.extent.is_none() && other.short == *short)
    }

    fn search(&self, caller: &Found<'_>) -> Reach {
        let program = self.program;
        let traced = |instance: usize| self.assigned[program.instances[instance].function];
        let mut reach = Reach::default();
        let starts = caller.copies.iter().chain(&caller.closures).copied();
        let mut visited: FxHashSet<usize> = starts.clone().collect();
        let mut pending: Vec<Visit> = starts.map(|instance| Visit { instance, ..Visit::default() }).collect();
        while let Some(Visit { instance, helper, in_runtime, site }) = pending.pop() {
            let function = program.function_of(instance);
            let is_users = program.is_users(function);
            let in_runtime = function.is_runtime || in_runtime && !is_users;
            let site_of = |own: Option<Location>| if is_users { own } else { site.or(own) };
            for &instance in &program.instances[instance].inlined {
                let site = site_of(program.instances[instance].call_site);
                match (traced(instance).map(|id| reach.callees.entry(id).or_default()), helper) {
                    (Some(callee), None) => callee.calls.inlined.push(site),
                    (Some(callee), Some(_)) => callee.inlined_into = helper,
                    (None, _) => pending.push(Visit { instance, helper, in_runtime, site }),
                }
            }
            for &(reference, location) in &program.instances[instance].references {
                let site = site_of(location);
                match reference {
                    Reference::PointerCall => {
                        reach.calls_pointer |= !in_runtime && helper.is_none();
                        reach.leads_to_pointer |= !in_runtime;
                    }
                    Reference::Address(address) => {
                        for id in program.entry_points[&address].iter().filter_map(|&target| traced(target)) {
                            reach.callees.entry(id).or_default().address_taken |= helper.is_none();
                        }
                    }
                    Reference::Call(address) => {
                        for instance in
                            program.entry_points[&address].iter().flat_map(|&it| program.called(it))
                        {
                            if let Some(id) = traced(instance) {
                                reach.callees.entry(id).or_default().calls.real.push(site);
                            } else if visited.insert(instance) {
                                pending.push(Visit { instance, helper: Some(instance), in_runtime, site });
                            }
                        }
                    }
                }
            }
        }
        reach
    }
}
