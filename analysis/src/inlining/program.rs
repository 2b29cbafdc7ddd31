//! A binary as functions, their copies, and the calls that each copy makes.

use std::ops::Range;
use std::path::{Path, PathBuf};

use object::{Object, ObjectKind, ObjectSection, SectionFlags};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Problem;
use super::code::{Code, Reference};
use super::dwarf::{self, Description};
use super::identify::{Owners, add_symbols, identify, in_effect};
use super::runtime::Runtime;
use crate::symbols::debug_file;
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

    /// An asynchronous block or body counts as one.
    pub(super) fn is_closure(&self) -> bool {
        self.short.starts_with('{')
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
    /// The blocks that `#[traced]` made of the bodies of asynchronous functions.
    polled: FxHashSet<usize>,
}

impl Program {
    /// `bytes` are those of the file at `path`, from which its other files are found.
    pub(super) fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Problem> {
        let file = object::File::parse(bytes)?;
        if file.kind() == ObjectKind::Relocatable {
            return Err(Problem::NotLinked);
        }
        let description = describe(path, &file)?;
        let paths = description.scopes.iter().filter_map(|scope| scope.declaration.path.as_deref());
        let (owners, runtime) = (Owners::new(&description.scopes), Runtime::find(&description.files, paths));
        let (functions, mut instances) = identify(&description, &owners, &runtime);

        let mut entry_points: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
        for (index, instance) in instances.iter().enumerate() {
            if let Some(address) = instance.address {
                entry_points.entry(address).or_default().push(index);
            }
        }
        let code = Code::new(&file, entry_points.keys().copied().collect());
        let has_code = code.is_some();
        let address_taken = code.map(|code| add_references(code, &description, &owners, &mut instances));
        let mut program = Self {
            functions,
            instances,
            entry_points,
            address_taken: address_taken.unwrap_or_default(),
            has_code,
            holds_runtime: runtime.is_present(),
            build_id: elf::build_id(&file),
            files: description.files,
            polled: FxHashSet::default(),
        };
        let of_runtime = (0..program.instances.len()).filter(|&it| program.function_of(it).is_runtime);
        let polled = of_runtime.flat_map(|it| program.polled_by(it));
        program.polled = polled.map(|it| program.instances[it].function).collect();
        Ok(program)
    }

    pub(super) fn file(&self, id: FileId) -> &Path {
        &self.files[id.0 as usize]
    }

    pub(super) fn function_of(&self, instance: usize) -> &Function {
        &self.functions[self.instances[instance].function]
    }

    /// The function that DWARF gives the code of `instance` to: its own, unless identical functions were merged.
    pub(super) fn described_as(&self, instance: usize) -> &Function {
        self.function_of(self.instances[instance].address.map_or(instance, |it| self.entry_points[&it][0]))
    }

    /// Whether the function with this index is what runs when an `async fn` is polled.
    pub(super) fn is_asynchronous_body(&self, function: usize) -> bool {
        self.polled.contains(&function) || self.functions[function].short.starts_with("{async_fn#")
    }

    /// What a real call of `target` is a call of: that, or if it is the runtime's, whatever that polls.
    pub(super) fn called(&self, target: usize) -> Vec<usize> {
        if self.function_of(target).is_runtime { self.polled_by(target) } else { vec![target] }
    }

    /// The bodies of traced asynchronous functions that an instance of the runtime polls, inlined or not.
    fn polled_by(&self, instance: usize) -> Vec<usize> {
        let (mut bodies, mut pending) = (Vec::new(), vec![instance]);
        while let Some(instance) = pending.pop() {
            let Instance { inlined, references, .. } = &self.instances[instance];
            let called = references.iter().filter_map(|(reference, _)| match reference {
                Reference::Call(address) => Some(&self.entry_points[address][0]),
                Reference::Address(_) | Reference::PointerCall => None,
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

/// What DWARF and the symbols say of the binary, be they in it or in a debug file.
fn describe(path: &Path, binary: &object::File<'_>) -> Result<Description, Problem> {
    let bytes = debug_file::read(path, binary);
    let separate = bytes.as_deref().map(object::File::parse).transpose()?;
    let file = separate.as_ref().unwrap_or(binary);
    if let Ok(Some((name, _))) = binary.gnu_debuglink()
        && !file.has_debug_symbols()
    {
        return Err(Problem::DebugFileMissing(String::from_utf8_lossy(name).into_owned()));
    } else if file.section_by_name(".gnu_debugaltlink").is_some() {
        return Err(Problem::Supplemented);
    }
    let executable = executable_ranges(binary);
    let is_code = |address| executable.iter().any(|range| range.contains(&address));
    let mut description = dwarf::read(path, &DebugInfo::load(file)?.dwarf(), is_code)?;
    add_symbols(if file.symbol_table().is_some() { file } else { binary }, &mut description.scopes);
    Ok(description)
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
