//! Reads the copies of functions, and the line table, from DWARF.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use gimli::{AttributeValue, UnitOffset};
use rustc_hash::FxHashMap;

use super::Problem;
use super::program::{FileId, Location};
use crate::symbols::demangle;
use crate::symbols::elf::{Reader, compile_folder, source_path};

type Unit<'data> = gimli::Unit<Reader<'data>>;
type Entry<'a, 'data> = gimli::DebuggingInformationEntry<'a, 'a, Reader<'data>>;

/// A copy refers to its abstract function, and that perhaps to a declaration. A longer chain is a loop.
const MAX_REFERENCES: usize = 8;
const RUNTIME_CRATES: [&str; 3] = ["flightline", "flightline_ring", "flightline_format"];

/// What DWARF says of a function. With line tables only, that is just its name.
#[derive(Default)]
pub(super) struct Declaration {
    pub(super) name: String,
    pub(super) path: Option<String>,
    pub(super) location: Option<Location>,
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
    /// Where the sources of Flightline's runtime were.
    pub(super) runtime_folders: Vec<PathBuf>,
}

/// Whether `path` belongs to the prebuilt standard library.
pub(super) fn is_standard_library(path: &Path) -> bool {
    path.starts_with("/rustc") || path.starts_with("/rust/deps")
}

/// `is_code` tells real addresses from those that the linker gave to functions it discarded.
pub(super) fn read(
    dwarf: &gimli::Dwarf<Reader<'_>>,
    is_code: impl Fn(u64) -> bool,
) -> Result<Description, Problem> {
    let mut units = Vec::new();
    let mut any_split = false;
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        any_split |= unit.dwo_id.is_some();
        units.extend(unit.dwo_id.is_none().then_some(unit));
    }
    // The standard library brings its own DWARF, even to a program that was built without.
    let is_rust = |unit: &&Unit<'_>| unit.name.is_some_and(|name| name.to_string_lossy().contains("/@/"));
    let rust_units: Vec<_> = units.iter().filter(is_rust).collect();
    let only_standard =
        !rust_units.is_empty() && rust_units.iter().all(|unit| is_standard_library(&source_of(unit)));
    if units.is_empty() || only_standard {
        return Err(if any_split { Problem::SplitDebugInfo } else { Problem::NoDebugInfo });
    }

    let mut description = Description::default();
    description.runtime_folders.extend(rust_units.into_iter().filter_map(runtime_folder));
    description.runtime_folders.dedup();
    let mut file_ids = FxHashMap::default();
    let mut files = Vec::new();
    for unit in &units {
        files.push(read_files(dwarf, unit, &mut file_ids, &mut description.files)?);
    }
    let mut reader = ScopeReader { dwarf, units: &units, files, declarations: FxHashMap::default() };
    for index in 0..units.len() {
        reader.read_lines(index, &is_code, &mut description.lines)?;
        reader.read_scopes(index, &is_code, &mut description.scopes)?;
    }
    // Where one sequence ends and another starts, the end goes first.
    description.lines.sort_by_key(|&(address, location)| (address, location.is_some()));
    Ok(description)
}

fn source_of(unit: &Unit<'_>) -> PathBuf {
    compile_folder(unit).join(&*unit.name.map(|name| name.to_string_lossy()).unwrap_or_default())
}

/// rustc names a unit `src/lib.rs/@/crate.hash-cgu.0`.
fn runtime_folder(unit: &Unit<'_>) -> Option<PathBuf> {
    let source = source_of(unit);
    let (root, codegen_unit) = source.to_str()?.split_once("/@/")?;
    let is_runtime = RUNTIME_CRATES.contains(&codegen_unit.split('.').next()?);
    Path::new(root).parent().filter(|_| is_runtime).map(Path::to_owned)
}

/// The ids of a unit's files, by the unit's numbers for them. Those start at 0 from DWARF 5 on, and before at 1.
fn read_files<'data>(
    dwarf: &gimli::Dwarf<Reader<'data>>,
    unit: &Unit<'data>,
    ids: &mut FxHashMap<PathBuf, FileId>,
    paths: &mut Vec<PathBuf>,
) -> gimli::Result<Vec<Option<FileId>>> {
    let Some(header) = unit.line_program.as_ref().map(|program| program.header()) else {
        return Ok(Vec::new());
    };
    let mut files = if header.version() < 5 { vec![None] } else { Vec::new() };
    for file in header.file_names() {
        let path = source_path(dwarf, unit, header, file)?;
        files.push(Some(*ids.entry(path).or_insert_with_key(|path| {
            paths.push(path.clone());
            FileId(paths.len() as u32 - 1)
        })));
    }
    Ok(files)
}

struct ScopeReader<'a, 'data> {
    dwarf: &'a gimli::Dwarf<Reader<'data>>,
    units: &'a [Unit<'data>],
    files: Vec<Vec<Option<FileId>>>,
    declarations: FxHashMap<(usize, UnitOffset), Rc<Declaration>>,
}

impl<'data> ScopeReader<'_, 'data> {
    fn file(&self, unit: usize, number: u64) -> Option<FileId> {
        *self.files[unit].get(usize::try_from(number).ok()?)?
    }

    fn read_lines(
        &self,
        unit: usize,
        is_code: impl Fn(u64) -> bool,
        lines: &mut Vec<(u64, Option<Location>)>,
    ) -> gimli::Result<()> {
        let Some(program) = self.units[unit].line_program.clone() else { return Ok(()) };
        let mut rows = program.rows();
        let mut sequence_is_code = None;
        while let Some((_, row)) = rows.next_row()? {
            if *sequence_is_code.get_or_insert_with(|| is_code(row.address())) {
                let location = row.line().filter(|_| !row.end_sequence()).and_then(|line| {
                    Some(Location { file: self.file(unit, row.file_index())?, line: line.get() as u32 })
                });
                lines.push((row.address(), location));
            }
            if row.end_sequence() {
                sequence_is_code = None;
            }
        }
        Ok(())
    }

    fn read_scopes(
        &mut self,
        unit: usize,
        is_code: impl Fn(u64) -> bool,
        scopes: &mut Vec<Scope>,
    ) -> gimli::Result<()> {
        let units = self.units;
        let mut entries = units[unit].entries();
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
            let mut listed = self.dwarf.die_ranges(&units[unit], entry)?;
            while let Some(range) = listed.next()? {
                ranges.extend(is_code(range.begin).then_some(range.begin..range.end));
            }
            if parent.is_none() && ranges.is_empty() {
                open.push((depth, None));
                continue;
            }
            let origin = self.referent(unit, entry)?.filter(|_| parent.is_some());
            let declaration = self.declaration(origin.unwrap_or((unit, entry.offset())))?;
            let call_site = self
                .file_attribute(unit, entry, gimli::DW_AT_call_file)?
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
            let entry = self.units[unit].entry(offset)?;
            name = name.or(self.text_attribute(unit, &entry, gimli::DW_AT_name)?);
            symbol = symbol.or(self.text_attribute(unit, &entry, gimli::DW_AT_linkage_name)?);
            file = file.or(self.file_attribute(unit, &entry, gimli::DW_AT_decl_file)?);
            line = line.or(line_attribute(&entry, gimli::DW_AT_decl_line)?);
            next = self.referent(unit, &entry)?;
        }
        let declaration = Rc::new(Declaration {
            name: name.map(|name| name.to_string_lossy().into_owned()).unwrap_or_default(),
            path: symbol.map(|symbol| demangle(&symbol.to_string_lossy())),
            location: file.zip(line).map(|(file, line)| Location { file, line }),
        });
        self.declarations.insert(start, declaration.clone());
        Ok(declaration)
    }

    /// The entry that says more of the same function. After link-time optimisation it may be in another unit.
    fn referent(&self, unit: usize, entry: &Entry<'_, 'data>) -> gimli::Result<Option<(usize, UnitOffset)>> {
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin)?;
        Ok(match origin.or(entry.attr_value(gimli::DW_AT_specification)?) {
            Some(AttributeValue::UnitRef(offset)) => Some((unit, offset)),
            Some(AttributeValue::DebugInfoRef(offset)) => self
                .units
                .partition_point(|unit| unit.header.offset() <= offset.into())
                .checked_sub(1)
                .and_then(|unit| Some((unit, offset.to_unit_offset(&self.units[unit].header)?))),
            _ => None,
        })
    }

    fn text_attribute(
        &self,
        unit: usize,
        entry: &Entry<'_, 'data>,
        attribute: gimli::DwAt,
    ) -> gimli::Result<Option<Reader<'data>>> {
        entry.attr_value(attribute)?.map(|text| self.dwarf.attr_string(&self.units[unit], text)).transpose()
    }

    fn file_attribute(
        &self,
        unit: usize,
        entry: &Entry<'_, 'data>,
        attribute: gimli::DwAt,
    ) -> gimli::Result<Option<FileId>> {
        Ok(match entry.attr_value(attribute)? {
            Some(AttributeValue::FileIndex(number)) => self.file(unit, number),
            _ => None,
        })
    }
}

/// Line 0 stands for no line.
fn line_attribute(entry: &Entry<'_, '_>, attribute: gimli::DwAt) -> gimli::Result<Option<u32>> {
    let line = entry.attr_value(attribute)?.and_then(|line| line.udata_value());
    Ok(line.and_then(|line| u32::try_from(line).ok()).filter(|&line| line != 0))
}
