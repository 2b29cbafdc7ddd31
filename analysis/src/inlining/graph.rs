//! Answers for the edges of a trace's call tree.
//!
//! An edge joins two traced functions, and any number of untraced ones may lie between them: iterator adapters,
//! closures, helpers. So the search starts in every copy of the caller and passes through all that is untraced.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::Reference;
use super::edge::{Calls, Edge, Inlined};
use super::matching;
use super::names;
use super::program::{Location, Program};
use crate::trace::Function;
use crate::util::text::first_few;

/// A binary together with the functions of a trace, which go by their index in the trace.
pub(super) struct Graph<'a> {
    pub(super) program: &'a Program,
    /// For each of the binary's functions, the traced function that it is.
    assigned: Vec<Option<usize>>,
    functions: Vec<Found<'a>>,
    /// All that a call through a pointer to an untraced function may lead to.
    behind_pointers: OnceCell<Reach>,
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

/// The copy, out of line, of an untraced function between caller and callee, or `None` for the caller's own code.
type Via = Option<usize>;

/// All that a caller leads to before the next traced function.
#[derive(Default)]
struct Reach {
    callees: FxHashMap<usize, Callee>,
    /// Whose code calls through a pointer.
    pointer_callers: FxHashSet<Via>,
}

#[derive(Default)]
struct Callee {
    calls: Calls,
    /// Whose code has an inlined copy.
    inlined_into: FxHashSet<Via>,
    /// Whose code takes its address.
    address_taken_by: FxHashSet<Via>,
}

/// An instance that the search has come to.
#[derive(Clone, Copy, Default)]
struct Visit {
    instance: usize,
    via: Via,
    /// It is there for the runtime's sake.
    in_runtime: bool,
    /// The last line of the user's on the way, which says more than one in a library.
    site: Option<Location>,
}

impl<'a> Graph<'a> {
    pub(super) fn new(program: &'a Program, traced: &'a [Function]) -> Self {
        let assigned = matching::assign(program, traced);
        let mut functions: Vec<_> =
            traced.iter().map(|it| Found { name: &it.name, ..Found::default() }).collect();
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
                && function.is_closure()
                && let Some(&id) = function.path.as_ref().and_then(|path| by_path.get(&enclosing(path)))
            {
                functions[id].closures.push(index);
            }
        }
        Self { program, assigned, functions, behind_pointers: OnceCell::new() }
    }

    /// Whether the binary has code for the function. It has none for a `span!`, so the caller of an edge is
    /// the nearest ancestor for which this holds.
    pub(super) fn knows(&self, function: usize) -> bool {
        !self.functions[function].copies.is_empty()
    }

    /// The answer for an edge that the trace has.
    pub(super) fn edge(&self, caller: usize, callee: usize) -> Edge {
        let found = &self.functions[caller];
        let reach = found.reach.get_or_init(|| {
            let starts = found.copies.iter().chain(&found.closures);
            self.search(starts.map(|&instance| Visit { instance, ..Visit::default() }).collect())
        });
        let is_described = found.copies.iter().all(|&copy| self.program.described_as(copy).extent.is_some());
        match reach.callees.get(&callee).filter(|seen| seen.calls.answer() != Inlined::Unknown) {
            _ if !self.knows(callee) => {
                Edge::unknown("not in the binary: a span, of another binary, or optimised away")
            }
            // Without it, the caller's own inlined copies are not seen.
            seen if !is_described && seen.is_none_or(|seen| !seen.inlined_into.contains(&None)) => {
                Edge::unknown(
                    "the caller has no debug information: build its crate with `debug = 1` in Cargo.toml",
                )
            }
            Some(seen) => self.by_calls_seen(callee, reach, seen),
            None => self.by_elimination(caller, callee, reach),
        }
    }

    pub(super) fn name(&self, function: usize) -> &'a str {
        self.functions[function].name
    }

    /// The copies of the traced functions of each name.
    pub(super) fn copies_by_name(&self) -> BTreeMap<&'a str, Vec<usize>> {
        let mut copies: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.functions.iter().for_each(|found| copies.entry(found.name).or_default().extend(&found.copies));
        copies
    }

    /// The caller's code leads to the callee.
    fn by_calls_seen(&self, callee: usize, reach: &Reach, seen: &Callee) -> Edge {
        let calls_pointer = |vias: &FxHashSet<Via>| !vias.is_disjoint(&reach.pointer_callers);
        let may_call_pointer = reach.pointer_callers.contains(&None)
            || calls_pointer(&seen.inlined_into)
            || !seen.address_taken_by.is_empty() && !reach.pointer_callers.is_empty();
        let (inlined, note) = match seen.calls.answer() {
            Inlined::Yes if calls_pointer(&seen.address_taken_by) => {
                (Inlined::Partly, Some("also called through a pointer".to_owned()))
            }
            Inlined::Yes if may_call_pointer && self.is_pointed_to(callee) => {
                (Inlined::Unknown, Some("may also be called through a pointer".to_owned()))
            }
            Inlined::Yes if !self.program.has_code && self.entry_points(callee).next().is_some() => {
                (Inlined::Unknown, Some("may also be called: the file's code cannot be read".to_owned()))
            }
            answer @ (Inlined::Yes | Inlined::No | Inlined::Partly | Inlined::Unknown) => {
                (answer, self.untraced_names(seen).map(|names| format!("inlined into untraced {names}")))
            }
        };
        seen.calls.edge(self.program, inlined, note)
    }

    /// The caller's code shows no way to the callee, yet the trace has one. There is an answer if all the ways that
    /// remain give the same.
    fn by_elimination(&self, caller: usize, callee: usize, reach: &Reach) -> Edge {
        let program = self.program;
        let real = |note: &str| Calls::default().edge(program, Inlined::No, Some(note.to_owned()));
        // Without tracing, the call may have been optimised away, whatever other callers do.
        let is_made = program.holds_runtime || reach.pointer_callers.contains(&None);
        if !reach.pointer_callers.is_empty() {
            let nothing = Callee::default();
            let seen = self.behind_pointers().callees.get(&callee).unwrap_or(&nothing);
            match (seen.calls.answer(), self.is_pointed_to(callee)) {
                (Inlined::Yes, false) => {
                    let note = self
                        .untraced_names(seen)
                        .map(|it| format!("inlined into untraced {it}, behind a pointer"));
                    return seen.calls.edge(program, Inlined::Yes, note);
                }
                (Inlined::Yes | Inlined::Partly, _) => {
                    return Edge::unknown(
                        "reached through a pointer, behind which it is both inlined and called",
                    );
                }
                (_, true) => return real("called through a pointer"),
                (Inlined::No, _) if is_made => {
                    return real("called by an untraced function behind a pointer");
                }
                _ => {}
            }
        }
        if is_made && self.is_never_inlined(&self.functions[callee]) {
            real("not inlined anywhere")
        } else if self.knows(caller) {
            Edge::unknown("the caller's code shows neither a copy nor a call")
        } else {
            Edge::unknown("the caller is not in the binary")
        }
    }

    fn behind_pointers(&self) -> &Reach {
        self.behind_pointers.get_or_init(|| {
            let program = self.program;
            let mut addresses: Vec<_> = program.address_taken.iter().collect();
            addresses.sort_unstable();
            let targets = addresses.into_iter().flat_map(|address| &program.entry_points[address]);
            let untraced = targets.filter(|&&target| self.traced(target).is_none());
            let start = |&instance: &usize| Visit { instance, via: Some(instance), ..Visit::default() };
            self.search(untraced.map(start).collect())
        })
    }

    pub(super) fn traced(&self, instance: usize) -> Option<usize> {
        self.assigned[self.program.instances[instance].function]
    }

    fn entry_points(&self, function: usize) -> impl Iterator<Item = u64> {
        self.functions[function].copies.iter().filter_map(|&copy| self.program.instances[copy].address)
    }

    fn is_pointed_to(&self, function: usize) -> bool {
        self.entry_points(function).any(|address| self.program.address_taken.contains(&address))
    }

    /// The untraced functions that hold inlined copies, if any do: `app::helper and 2 more`.
    fn untraced_names(&self, callee: &Callee) -> Option<String> {
        let names: BTreeSet<&str> =
            callee.inlined_into.iter().flatten().map(|&it| self.program.function_of(it).name()).collect();
        (!names.is_empty()).then(|| first_few(names.iter(), 1))
    }

    fn is_never_inlined(&self, function: &Found<'_>) -> bool {
        let program = self.program;
        let short = &program.function_of(function.copies[0]).short;
        let mut doubtful = program.functions.iter().zip(&self.assigned).filter(|(_, id)| id.is_none());
        function.copies.iter().all(|&copy| program.instances[copy].address.is_some())
            && !doubtful
                .any(|(other, _)| other.path.is_none() && other.extent.is_none() && other.short == *short)
    }

    fn search(&self, mut pending: Vec<Visit>) -> Reach {
        let program = self.program;
        let mut reach = Reach::default();
        let mut visited: FxHashSet<usize> = pending.iter().map(|start| start.instance).collect();
        while let Some(Visit { instance, via, in_runtime, site }) = pending.pop() {
            let function = program.function_of(instance);
            let is_users = program.is_users(function);
            let in_runtime = function.is_runtime || in_runtime && !is_users;
            let site_of = |own: Option<Location>| if is_users { own } else { site.or(own) };
            for &instance in &program.instances[instance].inlined {
                let site = site_of(program.instances[instance].call_site);
                if let Some(id) = self.traced(instance) {
                    let callee = reach.callees.entry(id).or_default();
                    callee.calls.inlined.push(site);
                    callee.inlined_into.insert(via);
                } else {
                    pending.push(Visit { instance, via, in_runtime, site });
                }
            }
            for &(reference, location) in &program.instances[instance].references {
                let site = site_of(location);
                match reference {
                    Reference::PointerCall => reach.pointer_callers.extend((!in_runtime).then_some(via)),
                    Reference::Address(address) => {
                        for id in program.entry_points[&address].iter().filter_map(|&it| self.traced(it)) {
                            reach.callees.entry(id).or_default().address_taken_by.insert(via);
                        }
                    }
                    Reference::Call(address) => {
                        for instance in
                            program.entry_points[&address].iter().flat_map(|&it| program.called(it))
                        {
                            if let Some(id) = self.traced(instance) {
                                reach.callees.entry(id).or_default().calls.real.push(site);
                            } else if visited.insert(instance) {
                                pending.push(Visit { instance, via: Some(instance), in_runtime, site });
                            }
                        }
                    }
                }
            }
        }
        reach
    }
}
