//! The decisions that differ between two builds.

use std::collections::{BTreeMap, BTreeSet};

use super::edge::{Change, Inlined};
use super::graph::Graph;
use super::overlay::Overlay;
use super::program::{Function, Program};
use super::tree::{Group, MAX_DEPTH, callees};

impl<'a> Overlay<'a> {
    /// The calls whose answers differ: first the edges that both traces have, then the other calls in the code of
    /// the functions that both have, with those of the standard library last.
    pub fn changes(&self, after: &Overlay<'a>) -> Vec<Change> {
        let (earlier, later) = (self.calls_by_name(), after.calls_by_name());
        let (before, after) = (&self.graph, &after.graph);
        let mut changes = Vec::new();
        for (names, edge) in &earlier {
            let Some(later_edge) = later.get(names) else { continue };
            let (before, after) =
                (before.edge(edge.0, edge.1).inlined, after.edge(later_edge.0, later_edge.1).inlined);
            if before != after {
                changes.push(Change { caller: names.0.into(), callee: names.1.into(), before, after });
            }
        }

        let (mut in_code, later_copies) = (BTreeSet::new(), after.copies_by_name());
        for (caller, copies) in before.copies_by_name() {
            let Some(later_copies) = later_copies.get(caller) else { continue };
            compare(
                [before, after],
                [&copies, later_copies],
                MAX_DEPTH,
                &mut |callee, is_users, [before, after]| {
                    if !(earlier.contains_key(&(caller, callee)) && later.contains_key(&(caller, callee))) {
                        let change = Change { caller: caller.into(), callee: callee.into(), before, after };
                        in_code.insert((!is_users, change));
                    }
                },
            );
        }
        changes.extend(in_code.into_iter().map(|(_, change)| change));
        changes
    }

    fn calls_by_name(&self) -> BTreeMap<(&'a str, &'a str), (usize, usize)> {
        self.calls
            .iter()
            .flatten()
            .map(|&call| ((self.graph.name(call.0), self.graph.name(call.1)), call))
            .collect()
    }
}

/// Walks what one function's `copies` inline in both builds, in step, so that a call is not blamed for having
/// moved with the function around it. `changed` gets a callee, whether it is the user's, and its two answers.
fn compare<'a>(
    graphs: [&Graph<'a>; 2],
    copies: [&[usize]; 2],
    depth: usize,
    changed: &mut impl FnMut(&'a str, bool, [Inlined; 2]),
) {
    let programs = graphs.map(|graph| graph.program);
    let [earlier, later] = [0, 1].map(|build| callees(programs[build], copies[build]));
    for group in &earlier {
        let Some(later_group) = counterpart(programs, group, &earlier, &later) else { continue };
        let groups = [group, later_group];
        let traced = [0, 1]
            .map(|build| graphs[build].traced(groups[build].copies[0]).map(|id| graphs[build].name(id)));
        let answers = groups.map(|group| group.calls.answer());
        if answers[0] != answers[1] {
            let functions = [0, 1].map(|build| function(programs[build], groups[build]));
            let path = functions.iter().find_map(|function| function.path.as_deref());
            let name = traced[0].or(traced[1]).or(path).unwrap_or(functions[0].name());
            changed(name, programs[0].is_users(functions[0]), answers);
        }
        // A function of both traces is compared as a caller in its own right.
        if depth > 0 && traced.contains(&None) {
            let [before, after] = [0, 1].map(|build| {
                let is_inlined = |&copy: &usize| programs[build].instances[copy].address.is_none();
                groups[build].copies.iter().copied().filter(is_inlined).collect::<Vec<_>>()
            });
            compare(graphs, [&before, &after], depth - 1, changed);
        }
    }
}

fn function<'a>(program: &'a Program, group: &Group<'_>) -> &'a Function {
    program.function_of(group.copies[0])
}

/// The one of the `later` callees that `group`, one of the `earlier`, has become.
fn counterpart<'g, 'a>(
    programs: [&Program; 2],
    group: &Group<'a>,
    earlier: &[Group<'a>],
    later: &'g [Group<'a>],
) -> Option<&'g Group<'a>> {
    let path = |build: usize, group: &Group<'_>| function(programs[build], group).path.as_deref();
    let has = |build: usize, groups: &'_ [Group<'_>], wanted: &str| {
        groups.iter().position(|group| path(build, group) == Some(wanted))
    };
    if let Some(at) = path(0, group).and_then(|own| has(1, later, own)) {
        return Some(&later[at]);
    }
    // With line tables only, a function loses its path when it is inlined everywhere.
    let place = |build: usize, group: &Group<'_>| {
        let function = function(programs[build], group);
        (&function.short, function.extent.map(|at| programs[build].file(at.file).file_name()))
    };
    let own = place(0, group);
    let mut namesakes = later.iter().filter(|other| {
        path(1, other).is_none_or(|other| path(0, group).is_none() && has(0, earlier, other).is_none())
            && place(1, other) == own
    });
    namesakes.next().filter(|_| namesakes.next().is_none())
}
