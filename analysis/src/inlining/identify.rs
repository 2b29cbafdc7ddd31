//! Decides which of DWARF's scopes are copies of the same function, and where that is written.
//!
//! With line tables only, a scope has just the last segment of a name. Symbols and the lines of its instructions
//! tell the rest.

use std::cmp::Reverse;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::dwarf::{Declaration, Description, Scope, is_standard_library};
use super::names;
use super::program::{Extent, FileId, Function, Instance, Location};
use super::runtime::Runtime;
use crate::symbols::{demangle, elf};

/// Line tables name a function by its last segment, and omit one that inlines nothing. Symbols fill that in.
pub(super) fn add_symbols(file: &object::File<'_>, scopes: &mut Vec<Scope>) {
    let mut by_address: FxHashMap<u64, usize> = (scopes.iter().enumerate())
        .filter(|(_, scope)| scope.parent.is_none())
        .map(|(index, scope)| (scope.ranges[0].start, index))
        .collect();
    for symbol in elf::function_symbols(file) {
        let path = demangle(&symbol.name);
        let name = names::short(&path);
        let mut size = symbol.size;
        if let Some(&index) = by_address.get(&symbol.address) {
            let known = &scopes[index].declaration;
            // A shim's symbol is `call_once{{vtable.shim}}`, and a closure's has no number.
            let is_same = name.starts_with('{') || name.split('{').next() == Some(&names::short(&known.name));
            if known.path.is_none() && is_same {
                let named = Declaration::new(known.name.clone(), Some(&symbol.name), known.location);
                scopes[index].declaration = Rc::new(named);
                continue;
            } else if known.path.as_ref() == Some(&path) {
                continue;
            }
            // Another name for code that is already described: identical functions were merged.
            size = 0;
        }
        by_address.entry(symbol.address).or_insert(scopes.len());
        let declaration = Rc::new(Declaration::new(name, Some(&symbol.name), None));
        let range = symbol.address..symbol.address.saturating_add(size);
        scopes.push(Scope { declaration, parent: None, call_site: None, ranges: vec![range] });
    }
}

/// Each address at which the innermost scope changes, sorted.
pub(super) struct Owners(Vec<(u64, Option<usize>)>);

impl Owners {
    pub(super) fn new(scopes: &[Scope]) -> Self {
        let mut ranges: Vec<(u64, Reverse<u64>, usize)> = (scopes.iter().enumerate())
            .flat_map(|(index, scope)| scope.ranges.iter().map(move |at| (at.start, Reverse(at.end), index)))
            .filter(|&(start, Reverse(end), _)| start < end)
            .collect();
        ranges.sort_unstable();
        let mut changes = Vec::new();
        let mut open: Vec<(u64, usize)> = Vec::new();
        for (start, Reverse(end), scope) in ranges.into_iter().chain([(u64::MAX, Reverse(u64::MAX), 0)]) {
            while let Some((closed_at, _)) = open.pop_if(|&mut (end, _)| end <= start) {
                changes.push((closed_at, open.last().map(|&(_, scope)| scope)));
            }
            changes.push((start, Some(scope)));
            open.push((open.last().map_or(end, |&(outer_end, _)| end.min(outer_end)), scope));
        }
        changes.pop();
        Self(changes)
    }

    pub(super) fn at(&self, address: u64) -> Option<usize> {
        in_effect(&self.0, address)
    }
}

/// The value of the last of the sorted `changes` at or before `address`.
pub(super) fn in_effect<T: Copy>(changes: &[(u64, Option<T>)], address: u64) -> Option<T> {
    changes[..changes.partition_point(|&(from, _)| from <= address)].last()?.1
}

/// The extent of each scope's function.
fn extents(description: &Description, owners: &Owners) -> Vec<Option<Extent>> {
    let scopes = &description.scopes;
    let mut seen: Vec<Vec<Location>> = vec![Vec::new(); scopes.len()];
    let of_instructions = description.lines.iter().enumerate().map(|(index, &(address, location))| {
        // A row without instructions gives the opening line of the function that starts there.
        let is_empty = description.lines.get(index + 1).is_some_and(|&(next, _)| next == address);
        let mut owner = owners.at(address);
        while let Some(parent) = owner.filter(|_| is_empty).and_then(|scope| scopes[scope].parent) {
            owner = Some(parent);
        }
        (owner.filter(|&scope| !is_empty || scopes[scope].ranges[0].start == address), location)
    });
    let of_calls = scopes.iter().map(|scope| (scope.parent, scope.call_site));
    for (scope, location) in of_instructions.chain(of_calls) {
        if let Some(scope) = scope.filter(|&scope| scopes[scope].declaration.location.is_none()) {
            seen[scope].extend(location);
        }
    }
    // `#[traced(caller)]` moves the body into a closure, and leaves the function no line of its own.
    for index in 0..scopes.len() {
        if let Some(function) =
            written_in(scopes, index).filter(|&it| scopes[it].declaration.location.is_none())
        {
            let lines = seen[index].clone();
            seen[function].extend(lines);
        }
    }
    (scopes.iter().zip(seen))
        .map(|(scope, mut seen)| {
            seen.extend(scope.declaration.location);
            seen.sort_unstable();
            // Macros bring in lines of other files.
            let own = seen.chunk_by(|a, b| a.file == b.file).max_by_key(|lines| lines.len())?;
            let (first, last) = (own[0].line, own[own.len() - 1].line);
            let second = own.iter().map(|at| at.line).find(|&line| line > first).unwrap_or(first);
            Some(Extent { file: own[0].file, first, second, last })
        })
        .collect()
}

/// The scope of `f`, if the scope at `index` is a closure that `f` calls by way of `call<app::f::{closure_env#0}>`.
fn written_in(scopes: &[Scope], index: usize) -> Option<usize> {
    let closure = scopes[index].declaration.name.strip_prefix("{closure#")?.split_once('}')?.0;
    let between = &scopes[scopes[index].parent?];
    let function = between.parent?;
    let argument =
        format!("::{}::{{closure_env#{closure}}}", names::short(&scopes[function].declaration.name));
    between.declaration.name.contains(&argument).then_some(function)
}

/// The function of each scope. An inlined copy without a path takes that of the namesake whose lines it lies in.
fn functions(description: &Description, owners: &Owners, runtime: &Runtime) -> Vec<Function> {
    let scopes = &description.scopes;
    let mut functions: Vec<Function> = (scopes.iter().zip(extents(description, owners)))
        .map(|(Scope { declaration, .. }, extent)| Function {
            path: declaration.path.clone(),
            short: names::short(&declaration.name),
            extent,
            is_runtime: runtime.owns(
                declaration.path.as_ref().unwrap_or(&declaration.name),
                extent.map(|at| &*description.files[at.file.0 as usize]),
            ),
        })
        .collect();
    let mut with_paths: FxHashMap<(&str, FileId), Vec<(Extent, usize)>> = FxHashMap::default();
    for (index, function) in functions.iter().enumerate() {
        if let Some(extent) = function.extent.filter(|_| function.path.is_some()) {
            let namesakes = with_paths.entry((&function.short, extent.file)).or_default();
            if namesakes.last().is_none_or(|&(_, last)| functions[last] != *function) {
                namesakes.push((extent, index));
            }
        }
    }
    let namesake = |function: &Function| {
        let own = function.extent.filter(|_| function.path.is_none())?;
        (with_paths.get(&(&*function.short, own.file))?.iter())
            .filter(|(other, _)| (other.first..=other.last).contains(&own.last))
            .min_by_key(|(other, _)| other.last)
            .map(|&(_, other)| other)
    };
    let namesakes: Vec<_> = functions.iter().map(namesake).collect();
    for (index, other) in namesakes.into_iter().enumerate() {
        let Some(other) = other else { continue };
        let mut function = Function { is_runtime: functions[index].is_runtime, ..functions[other].clone() };
        if scopes[other].declaration.has_concrete_path && scopes[index].declaration.name.contains('<') {
            // The other's types are not this copy's. In the standard library, even its `Self` may not be.
            if function.extent.is_some_and(|at| is_standard_library(&description.files[at.file.0 as usize])) {
                continue;
            }
            function.path = function.path.as_deref().map(names::plain);
        }
        functions[index] = function;
    }
    functions
}

/// The distinct functions, and an instance at the index of each scope.
pub(super) fn identify(
    description: &Description,
    owners: &Owners,
    runtime: &Runtime,
) -> (Vec<Function>, Vec<Instance>) {
    let candidates = functions(description, owners, runtime);
    let mut ids: FxHashMap<&Function, usize> = FxHashMap::default();
    let mut functions = Vec::new();
    let mut instances: Vec<Instance> = Vec::with_capacity(candidates.len());
    for (index, (scope, candidate)) in description.scopes.iter().zip(&candidates).enumerate() {
        let function = *ids.entry(candidate).or_insert_with_key(|&function| {
            functions.push(function.clone());
            functions.len() - 1
        });
        if let Some(parent) = scope.parent {
            instances[parent].inlined.push(index);
        }
        instances.push(Instance {
            function,
            address: scope.parent.is_none().then(|| scope.ranges[0].start),
            call_site: scope.call_site,
            inlined: Vec::new(),
            references: Vec::new(),
        });
    }
    (functions, instances)
}
