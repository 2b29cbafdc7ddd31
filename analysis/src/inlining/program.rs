//! A binary as functions, their copies, and the calls that each copy makes.

use std::cmp::Reverse;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use object::{Object, ObjectKind, ObjectSection, SectionFlags};
use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Code, Reference};
use super::dwarf::{self, Declaration, Description, Scope};
use super::{Problem, names};
use crate::symbols::demangle;
use crate::symbols::elf::{self, DebugInfo};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct FileId(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Location {
    pub(super) file: FileId,
    pub(super) line: u32,
}

/// Where a function is written: its declared line, or with line tables only, the lines that have code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Extent {
    pub(super) file: FileId,
    pub(super) first: u32,
    /// The next line after `first`, or that again. `#[traced]` puts code on its own line, above the function's.
    pub(super) second: u32,
    pub(super) last: u32,
}

/// A function in the source, as far as the binary tells it from others.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Function {
    /// With line tables only, a function that is always inlined has none.
    pub(super) path: Option<String>,
    pub(super) short: String,
    pub(super) extent: Option<Extent>,
    /// It is part of Flightline, not of the program.
    pub(super) is_runtime: bool,
}

impl Function {
    pub(super) fn name(&self) -> &str {
        self.path.as_deref().unwrap_or(&self.short)
    }
}

/// One copy of a function's code.
pub(super) struct Instance {
    pub(super) function: usize,
    /// The entry point of a copy that is out of line. An inlined copy has none.
    pub(super) address: Option<u64>,
    pub(super) call_site: Option<Location>,
    /// The instances inlined directly into this one.
    pub(super) inlined: Vec<usize>,
    /// From its own instructions, not from those of what it inlines.
    pub(super) references: Vec<(Reference, Option<Location>)>,
}

pub(super) struct Program {
    pub(super) functions: Vec<Function>,
    pub(super) instances: Vec<Instance>,
    /// The instances at each entry point: several where identical functions were merged.
    pub(super) entry_points: FxHashMap<u64, Vec<usize>>,
    /// The entry points that a call through a pointer might reach.
    pub(super) address_taken: FxHashSet<u64>,
    /// The instructions could be read, so that real calls are known.
    pub(super) has_code: bool,
    /// Tracing is compiled in, so that no traced call can have been optimised away.
    pub(super) holds_runtime: bool,
    pub(super) build_id: String,
    files: Vec<PathBuf>,
}

impl Program {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Problem> {
        let file = object::File::parse(bytes)?;
        if file.kind() == ObjectKind::Relocatable {
            return Err(Problem::NotLinked);
        }
        let executable = executable_ranges(&file);
        let is_code = |address| executable.iter().any(|range| range.contains(&address));
        let mut description = dwarf::read(&DebugInfo::load(&file)?.dwarf(), is_code)?;
        add_symbols(&file, &mut description.scopes);
        let owners = Owners::new(&description.scopes);
        let (functions, mut instances) = identify(&description, &owners);

        let mut entry_points: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
        for (index, instance) in instances.iter().enumerate() {
            if let Some(address) = instance.address {
                entry_points.entry(address).or_default().push(index);
            }
        }
        let code = Code::new(&file, entry_points.keys().copied().collect());
        let has_code = code.is_some();
        let address_taken = code.map(|code| add_references(code, &description, &owners, &mut instances));
        let build_id = file.build_id().ok().flatten().unwrap_or_default();
        Ok(Self {
            holds_runtime: functions.iter().any(|function| function.is_runtime),
            functions,
            instances,
            entry_points,
            address_taken: address_taken.unwrap_or_default(),
            has_code,
            build_id: build_id.iter().map(|byte| format!("{byte:02x}")).collect(),
            files: description.files,
        })
    }

    pub(super) fn file(&self, id: FileId) -> &Path {
        &self.files[id.0 as usize]
    }

    pub(super) fn function_of(&self, instance: usize) -> &Function {
        &self.functions[self.instances[instance].function]
    }

    /// Every function but those of the runtime.
    pub(super) fn own_functions(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| !function.is_runtime)
    }

    /// What a real call of `target` is a call of: that, or if it is the runtime's, whatever that polls.
    pub(super) fn called(&self, target: usize) -> Vec<usize> {
        if self.function_of(target).is_runtime { self.polled_by(target) } else { vec![target] }
    }

    /// The bodies of traced asynchronous functions that an instance of the runtime polls, inlined or not.
    pub(super) fn polled_by(&self, instance: usize) -> Vec<usize> {
        let (mut bodies, mut pending) = (Vec::new(), vec![instance]);
        while let Some(instance) = pending.pop() {
            let Instance { inlined, references, .. } = &self.instances[instance];
            let called = references.iter().filter_map(|(reference, _)| match reference {
                Reference::Call(address) => Some(&self.entry_points[address][0]),
                _ => None,
            });
            bodies.extend(
                inlined.iter().chain(called).filter(|&&it| self.function_of(it).short.starts_with("{async_")),
            );
            pending.extend(inlined.iter().filter(|&&it| !self.is_users(self.function_of(it))));
        }
        bodies
    }

    /// Whether the function is the user's, and neither Flightline's nor the standard library's.
    pub(super) fn is_users(&self, function: &Function) -> bool {
        !function.is_runtime
            && function.extent.is_some_and(|at| !dwarf::is_standard_library(self.file(at.file)))
    }
}

fn executable_ranges(file: &object::File<'_>) -> Vec<Range<u64>> {
    let executable = u64::from(object::elf::SHF_EXECINSTR);
    file.sections()
        .filter(
            |section| matches!(section.flags(), SectionFlags::Elf { sh_flags } if sh_flags & executable != 0),
        )
        .map(|section| section.address()..section.address().saturating_add(section.size()))
        .collect()
}

/// Line tables name a function by its last segment, and omit one that inlines nothing. Symbols fill that in.
fn add_symbols(file: &object::File<'_>, scopes: &mut Vec<Scope>) {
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
            let is_same = name.starts_with('{') || names::short(&known.name) == name;
            if known.path.is_none() && is_same {
                let (name, location) = (known.name.clone(), known.location);
                scopes[index].declaration = Rc::new(Declaration { name, path: Some(path), location });
                continue;
            } else if known.path.as_ref() == Some(&path) {
                continue;
            }
            // Another name for code that is already described: identical functions were merged.
            size = 0;
        }
        by_address.entry(symbol.address).or_insert(scopes.len());
        let declaration = Rc::new(Declaration { name, path: Some(path), location: None });
        let range = symbol.address..symbol.address.saturating_add(size);
        scopes.push(Scope { declaration, parent: None, call_site: None, ranges: vec![range] });
    }
}

/// Each address at which the innermost scope changes, sorted.
struct Owners(Vec<(u64, Option<usize>)>);

impl Owners {
    fn new(scopes: &[Scope]) -> Self {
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

    fn at(&self, address: u64) -> Option<usize> {
        in_effect(&self.0, address)
    }
}

fn in_effect<T: Copy>(changes: &[(u64, Option<T>)], address: u64) -> Option<T> {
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

/// Decides which scopes are copies of the same function. An instance has the index of its scope.
fn identify(description: &Description, owners: &Owners) -> (Vec<Function>, Vec<Instance>) {
    let candidates: Vec<Function> = (description.scopes.iter().zip(extents(description, owners)))
        .map(|(scope, extent)| Function {
            path: scope.declaration.path.clone(),
            short: names::short(&scope.declaration.name),
            extent,
            is_runtime: is_runtime(description, &scope.declaration, extent),
        })
        .collect();
    let mut with_paths: FxHashMap<(&str, FileId), Vec<(Extent, &Function)>> = FxHashMap::default();
    for function in candidates.iter().filter(|function| function.path.is_some()) {
        if let Some(extent) = function.extent {
            let namesakes = with_paths.entry((&function.short, extent.file)).or_default();
            if namesakes.last().is_none_or(|&(_, last)| last != function) {
                namesakes.push((extent, function));
            }
        }
    }
    // An inlined copy without a path takes that of the namesake whose lines it lies in.
    let namesake = |function: &Function| {
        let own = function.extent.filter(|_| function.path.is_none())?;
        (with_paths.get(&(function.short.as_str(), own.file))?.iter())
            .filter(|(other, _)| (other.first..=other.last).contains(&own.last))
            .min_by_key(|(other, _)| other.last)
            .map(|&(_, other)| other)
    };

    let mut ids: FxHashMap<&Function, usize> = FxHashMap::default();
    let mut functions = Vec::new();
    let mut instances: Vec<Instance> = Vec::with_capacity(candidates.len());
    for (index, (scope, candidate)) in description.scopes.iter().zip(&candidates).enumerate() {
        let function = *ids.entry(namesake(candidate).unwrap_or(candidate)).or_insert_with_key(|&function| {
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

fn is_runtime(description: &Description, declaration: &Declaration, extent: Option<Extent>) -> bool {
    let name = declaration.path.as_ref().unwrap_or(&declaration.name);
    let owner = name.split_once("drop_in_place").map_or(&**name, |(_, dropped)| dropped);
    let owner = owner.trim_start_matches([':', '<']);
    let is_in =
        |folder: &PathBuf| extent.is_some_and(|at| description.files[at.file.0 as usize].starts_with(folder));
    ["flightline::", "flightline_ring::", "flightline_format::"]
        .iter()
        .any(|prefix| owner.starts_with(prefix))
        || description.runtime_folders.iter().any(is_in)
}

/// Gives each instance the references of its instructions, and returns the entry points whose address is taken.
fn add_references(
    code: Code<'_>,
    description: &Description,
    owners: &Owners,
    instances: &mut [Instance],
) -> FxHashSet<u64> {
    let mut address_taken = FxHashSet::default();
    let out_of_line = description.scopes.iter().filter(|scope| scope.parent.is_none());
    for range in out_of_line.flat_map(|scope| &scope.ranges) {
        for (at, reference) in code.references(range.start, range.end) {
            if let Reference::Address(function) = reference {
                address_taken.insert(function);
            }
            if let Some(owner) = owners.at(at) {
                instances[owner].references.push((reference, in_effect(&description.lines, at)));
            }
        }
    }
    address_taken.extend(code.pointed_to);
    address_taken
}
