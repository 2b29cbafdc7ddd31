//! Where in the source each function is declared.

use gimli::{AttributeValue, UnitOffset, constants};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::elf::{self, DebugInfo, Dwarf, Reader, Unit};

/// A file and a line.
pub type Location = (String, u32);

type Entry<'unit, 'data> = gimli::DebuggingInformationEntry<'unit, 'unit, Reader<'data>>;

/// From a function's code to its abstract instance, and from there to its declaration in a type.
const MAX_REFERENCES: usize = 3;

/// The location of each function that begins at one of `addresses`, as far as the file's DWARF tells and can be read.
///
/// A build with only line tables has no declarations. It gives the line of the function's first instruction.
pub fn locate(file: &object::File<'_>, addresses: &[u64]) -> FxHashMap<u64, Location> {
    let Ok(debug_info) = DebugInfo::load(file) else { return FxHashMap::default() };
    let dwarf = debug_info.dwarf();
    let units: Vec<_> = elf::units(&dwarf).map_while(Result::ok).collect();
    let source = Source { dwarf: &dwarf, units: &units };
    let mut search = Search { wanted: addresses.iter().copied().collect(), found: FxHashMap::default() };
    for unit in &units {
        _ = source.search_entries(unit, &mut search);
    }
    for unit in &units {
        _ = source.search_rows(unit, &mut search);
    }
    search.found
}

struct Search {
    wanted: FxHashSet<u64>,
    found: FxHashMap<u64, Location>,
}

impl Search {
    /// The first location that is offered for an address stands.
    fn offer(&mut self, address: u64, location: impl FnOnce() -> Option<Location>) {
        if self.wanted.contains(&address)
            && let Some(location) = location()
        {
            self.wanted.remove(&address);
            self.found.insert(address, location);
        }
    }
}

struct Source<'a, 'data> {
    dwarf: &'a Dwarf<'data>,
    /// In the order of their offsets.
    units: &'a [Unit<'data>],
}

impl<'a, 'data> Source<'a, 'data> {
    /// A function comes before what was inlined into it, and an outer inlined call before an inner one. So where
    /// there is no declaration, this finds a line of the function itself.
    fn search_entries(&self, unit: &'a Unit<'data>, search: &mut Search) -> gimli::Result<()> {
        let mut entries = unit.entries();
        while let Some((_, entry)) = entries.next_dfs()? {
            let is_function = entry.tag() == constants::DW_TAG_subprogram;
            if is_function || entry.tag() == constants::DW_TAG_inlined_subroutine {
                // The ranges of an inlined call are in order, and a function's first holds its entry.
                let Ok(Some(range)) = self.dwarf.die_ranges(unit, entry).and_then(|mut ranges| ranges.next())
                else {
                    continue;
                };
                search.offer(range.begin, || {
                    if is_function {
                        self.declaration(unit, entry.offset())
                    } else {
                        self.call_site(unit, entry)
                    }
                });
            }
        }
        Ok(())
    }

    fn search_rows(&self, unit: &Unit<'data>, search: &mut Search) -> gimli::Result<()> {
        let program = unit.line_program.clone().filter(|_| !search.wanted.is_empty());
        let Some(mut rows) = program.map(|program| program.rows()) else { return Ok(()) };
        while let Some((_, row)) = rows.next_row()? {
            if let Some(line) = row.line().filter(|_| !row.end_sequence()) {
                search.offer(row.address(), || Some((self.path(unit, row.file_index())?, line.get() as u32)));
            }
        }
        Ok(())
    }

    /// An entry leaves out the file or the line if it is that of the entry which it refers to.
    fn declaration(&self, mut unit: &'a Unit<'data>, mut offset: UnitOffset) -> Option<Location> {
        let (mut file, mut line) = (None, None);
        for _ in 0..MAX_REFERENCES {
            let entry = unit.entry(offset).ok()?;
            file = file.or_else(|| self.path(unit, number(&entry, constants::DW_AT_decl_file)?));
            line = line.or_else(|| number(&entry, constants::DW_AT_decl_line));
            let references = [constants::DW_AT_abstract_origin, constants::DW_AT_specification];
            let reference = references.into_iter().find_map(|name| entry.attr_value(name).ok()?);
            let Some(next) = reference.and_then(|reference| self.follow(unit, reference)) else { break };
            (unit, offset) = next;
        }
        Some((file?, line? as u32))
    }

    fn call_site(&self, unit: &Unit<'data>, entry: &Entry<'_, 'data>) -> Option<Location> {
        let file = self.path(unit, number(entry, constants::DW_AT_call_file)?)?;
        Some((file, number(entry, constants::DW_AT_call_line)? as u32))
    }

    fn follow(
        &self,
        unit: &'a Unit<'data>,
        reference: AttributeValue<Reader<'data>>,
    ) -> Option<(&'a Unit<'data>, UnitOffset)> {
        if let AttributeValue::UnitRef(offset) = reference {
            return Some((unit, offset));
        }
        let AttributeValue::DebugInfoRef(offset) = reference else { return None };
        let after = self.units.partition_point(|unit| unit.header.offset() <= offset.into());
        let unit = self.units.get(after.checked_sub(1)?)?;
        Some((unit, offset.to_unit_offset(&unit.header)?))
    }

    fn path(&self, unit: &Unit<'data>, file: u64) -> Option<String> {
        let header = unit.line_program.as_ref()?.header();
        Some(elf::source_path(self.dwarf, unit, header, header.file(file)?).ok()?.display().to_string())
    }
}

fn number(entry: &Entry<'_, '_>, name: gimli::DwAt) -> Option<u64> {
    entry.attr_value_raw(name).ok()??.udata_value()
}
