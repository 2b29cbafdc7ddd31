//! Reads the copies of functions, and the line table, from DWARF.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gimli::{AttributeValue, UnitOffset};
use rustc_hash::FxHashMap;

use super::Problem;
use super::program::{FileId, Location};
use super::split::SplitFiles;
use crate::symbols::demangle;
use crate::symbols::elf::{self, Dwarf, Reader, Unit};

type Entry<'a, 'data> = gimli::DebuggingInformationEntry<'a, 'a, Reader<'data>>;

/// A copy refers to its abstract function, and that perhaps to a declaration. A longer chain is a loop.
const MAX_REFERENCES: usize = 8;

/// What DWARF says of a function. With line tables only, that is just its name.
pub(super) struct Declaration {
    pub(super) name: String,
    pub(super) path: Option<String>,
    /// The path of a generic function has the types of this instantiation, and fits no other.
    pub(super) has_concrete_path: bool,
    pub(super) location: Option<Location>,
}

impl Declaration {
    pub(super) fn new(name: String, symbol: Option<&str>, location: Option<Location>) -> Self {
        // Rust's older mangling has parameters in place of types, but for the code that drops a value.
        let has_concrete_path = symbol.is_some_and(|it| it.starts_with("_R") || it.contains("drop_in_place"));
        Self { name, path: symbol.map(demangle), has_concrete_path, location }
    }
}

/// A copy of a function: inlined if it has a parent, and otherwise out of line.
pub(super) struct Scope {
    pub(super) declaration: Rc<Declaration>,
    /// The index of an earlier scope.
    pub(super) parent: Option<usize>,
    pub(super) call_site: Option<Location>,
    pub(super) ranges: Vec<Range<u64>>,
}

#[derive(Default)]
pub(super) struct Description {
    pub(super) scopes: Vec<Scope>,
    /// Each address at which the source location changes, sorted.
    pub(super) lines: Vec<(u64, Option<Location>)>,
    pub(super) files: Vec<PathBuf>,
}

/// Whether `path` belongs to the prebuilt standard library.
pub(super) fn is_standard_library(path: &Path) -> bool {
    path.starts_with("/rustc") || path.starts_with("/rust/deps")
}

/// Reads the `dwarf` of the binary at `path`. `is_code` tells real addresses from those that the linker gave to
/// functions it discarded.
pub(super) fn read(
    path: &Path,
    dwarf: &Dwarf<'_>,
    is_code: impl Fn(u64) -> bool,
) -> Result<Description, Problem> {
    let (whole, skeletons): (Vec<_>, Vec<_>) = elf::units(dwarf)
        .collect::<gimli::Result<Vec<_>>>()?
        .into_iter()
        .partition(|unit| unit.dwo_id.is_none());
    if skeletons.is_empty() && !describes_the_program(&whole) {
        return Err(Problem::NoDebugInfo);
    }
    let split_files = SplitFiles::read(path, dwarf, &skeletons)?;
    let split: Vec<_> =
        skeletons.iter().map(|skeleton| split_files.unit(dwarf, skeleton)).collect::<Result<_, _>>()?;

    let mut description = Description::default();
    let mut file_ids = FxHashMap::default();
    let mut sources = Vec::new();
    let entries =
        whole.iter().map(|unit| (dwarf, unit)).chain(split.iter().map(|(dwarf, unit)| (dwarf, unit)));
    for (in_binary, (sections, unit)) in whole.iter().chain(&skeletons).zip(entries) {
        let files = read_files(dwarf, in_binary, &mut file_ids, &mut description.files)?;
        let source = Source { dwarf: sections, unit, files };
        source.read_lines(in_binary, &is_code, &mut description.lines)?;
        sources.push(source);
    }
    // Where one sequence ends and another starts, the end goes first.
    description.lines.sort_by_key(|&(address, location)| (address, location.is_some()));

    let mut reader =
        ScopeReader { sources: &sources, whole: whole.len(), declarations: FxHashMap::default() };
    for index in 0..sources.len() {
        reader.read_scopes(index, &is_code, &mut description.scopes)?;
    }
    Ok(description)
}

/// The standard library brings its own DWARF, even to a program that was built without.
fn describes_the_program(units: &[Unit<'_>]) -> bool {
    // rustc names a unit `src/lib.rs/@/crate.hash-cgu.0`.
    let rust_source = |unit: &Unit<'_>| {
        let name = unit.name?.to_string_lossy();
        Some(elf::compile_folder(unit).join(name.split_once("/@/")?.0))
    };
    let sources: Vec<_> = units.iter().filter_map(rust_source).collect();
    if sources.is_empty() { !units.is_empty() } else { !sources.iter().all(|it| is_standard_library(it)) }
}

/// The ids of a unit's files, by the unit's numbers for them. Those start at 0 from DWARF 5 on, and before at 1.
fn read_files<'data>(
    dwarf: &Dwarf<'data>,
    unit: &Unit<'data>,
    ids: &mut FxHashMap<PathBuf, FileId>,
    paths: &mut Vec<PathBuf>,
) -> gimli::Result<Vec<Option<FileId>>> {
    let Some(header) = unit.line_program.as_ref().map(|program| program.header()) else {
        return Ok(Vec::new());
    };
    let mut files = if header.version() < 5 { vec![None] } else { Vec::new() };
    for file in header.file_names() {
        let path = elf::source_path(dwarf, unit, header, file)?;
        files.push(Some(*ids.entry(path).or_insert_with_key(|path| {
            paths.push(path.clone());
            FileId(paths.len() as u32 - 1)
        })));
    }
    Ok(files)
}

/// A unit, with all that its entries refer to.
struct Source<'a, 'data> {
    dwarf: &'a Dwarf<'data>,
    unit: &'a Unit<'data>,
    files: Vec<Option<FileId>>,
}

impl<'data> Source<'_, 'data> {
    fn file(&self, number: u64) -> Option<FileId> {
        *self.files.get(usize::try_from(number).ok()?)?
    }

    fn text_attribute(
        &self,
        entry: &Entry<'_, 'data>,
        attribute: gimli::DwAt,
    ) -> gimli::Result<Option<Reader<'data>>> {
        entry.attr_value(attribute)?.map(|text| self.dwarf.attr_string(self.unit, text)).transpose()
    }

    fn file_attribute(
        &self,
        entry: &Entry<'_, 'data>,
        attribute: gimli::DwAt,
    ) -> gimli::Result<Option<FileId>> {
        Ok(match entry.attr_value(attribute)? {
            Some(AttributeValue::FileIndex(number)) => self.file(number),
            _ => None,
        })
    }

    /// The line table is always `in_binary`: in the unit itself, or in its skeleton.
    fn read_lines(
        &self,
        in_binary: &Unit<'_>,
        is_code: impl Fn(u64) -> bool,
        lines: &mut Vec<(u64, Option<Location>)>,
    ) -> gimli::Result<()> {
        let Some(program) = in_binary.line_program.clone() else { return Ok(()) };
        let mut rows = program.rows();
        let mut sequence_is_code = None;
        while let Some((_, row)) = rows.next_row()? {
            if *sequence_is_code.get_or_insert_with(|| is_code(row.address())) {
                let location = row.line().filter(|_| !row.end_sequence()).and_then(|line| {
                    Some(Location { file: self.file(row.file_index())?, line: line.get() as u32 })
                });
                lines.push((row.address(), location));
            }
            if row.end_sequence() {
                sequence_is_code = None;
            }
        }
        Ok(())
    }
}

/// Units go by their index in `sources`.
struct ScopeReader<'a, 'data> {
    sources: &'a [Source<'a, 'data>],
    /// This many come first, in the order of the binary's section. The others are split.
    whole: usize,
    declarations: FxHashMap<(usize, UnitOffset), Rc<Declaration>>,
}

impl<'data> ScopeReader<'_, 'data> {
    fn read_scopes(
        &mut self,
        unit: usize,
        is_code: impl Fn(u64) -> bool,
        scopes: &mut Vec<Scope>,
    ) -> gimli::Result<()> {
        let source = &self.sources[unit];
        let mut entries = source.unit.entries();
        let mut depth = 0;
        // The functions around the current entry. An abstract or a discarded one has no scope.
        let mut open: Vec<(isize, Option<usize>)> = Vec::new();
        while let Some((step, entry)) = entries.next_dfs()? {
            depth += step;
            while open.pop_if(|&mut (opened_at, _)| opened_at >= depth).is_some() {}
            let parent = match (entry.tag(), open.last()) {
                (gimli::DW_TAG_subprogram, _) => None,
                (gimli::DW_TAG_inlined_subroutine, Some(&(_, Some(parent)))) => Some(parent),
                _ => continue,
            };
            let mut ranges = Vec::new();
            let mut listed = source.dwarf.die_ranges(source.unit, entry)?;
            while let Some(range) = listed.next()? {
                ranges.extend(is_code(range.begin).then_some(range.begin..range.end));
            }
            if parent.is_none() && ranges.is_empty() {
                open.push((depth, None));
                continue;
            }
            let origin = self.referent(unit, entry)?.filter(|_| parent.is_some());
            let declaration = self.declaration(origin.unwrap_or((unit, entry.offset())))?;
            let call_site = source
                .file_attribute(entry, gimli::DW_AT_call_file)?
                .zip(line_attribute(entry, gimli::DW_AT_call_line)?)
                .map(|(file, line)| Location { file, line });
            open.push((depth, Some(scopes.len())));
            scopes.push(Scope { declaration, parent, call_site, ranges });
        }
        Ok(())
    }

    /// Gathers a function's attributes from the entry at `start` and those that it refers to.
    fn declaration(&mut self, start: (usize, UnitOffset)) -> gimli::Result<Rc<Declaration>> {
        if let Some(known) = self.declarations.get(&start) {
            return Ok(known.clone());
        }
        let (mut name, mut symbol, mut file, mut line) = (None, None, None, None);
        let mut next = Some(start);
        for _ in 0..MAX_REFERENCES {
            let Some((unit, offset)) = next else { break };
            let source = &self.sources[unit];
            let entry = source.unit.entry(offset)?;
            name = name.or(source.text_attribute(&entry, gimli::DW_AT_name)?);
            symbol = symbol.or(source.text_attribute(&entry, gimli::DW_AT_linkage_name)?);
            file = file.or(source.file_attribute(&entry, gimli::DW_AT_decl_file)?);
            line = line.or(line_attribute(&entry, gimli::DW_AT_decl_line)?);
            next = self.referent(unit, &entry)?;
        }
        let declaration = Rc::new(Declaration::new(
            name.map(|name| name.to_string_lossy().into_owned()).unwrap_or_default(),
            symbol.map(|symbol| symbol.to_string_lossy()).as_deref(),
            file.zip(line).map(|(file, line)| Location { file, line }),
        ));
        self.declarations.insert(start, declaration.clone());
        Ok(declaration)
    }

    /// The entry that says more of the same function. After link-time optimisation it may be in another unit.
    fn referent(&self, unit: usize, entry: &Entry<'_, 'data>) -> gimli::Result<Option<(usize, UnitOffset)>> {
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin)?;
        Ok(match origin.or(entry.attr_value(gimli::DW_AT_specification)?) {
            Some(AttributeValue::UnitRef(offset)) => Some((unit, offset)),
            Some(AttributeValue::DebugInfoRef(offset)) => {
                // A split unit is alone in its section.
                let unit = if unit >= self.whole {
                    Some(unit)
                } else {
                    let whole = &self.sources[..self.whole];
                    whole.partition_point(|it| it.unit.header.offset() <= offset.into()).checked_sub(1)
                };
                unit.and_then(|unit| Some((unit, offset.to_unit_offset(&self.sources[unit].unit.header)?)))
            }
            _ => None,
        })
    }
}

/// Line 0 stands for no line.
fn line_attribute(entry: &Entry<'_, '_>, attribute: gimli::DwAt) -> gimli::Result<Option<u32>> {
    let line = entry.attr_value(attribute)?.and_then(|line| line.udata_value());
    Ok(line.and_then(|line| u32::try_from(line).ok()).filter(|&line| line != 0))
}
