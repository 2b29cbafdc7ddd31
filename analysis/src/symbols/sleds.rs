//! The `xray_instr_map` section (`XRaySledEntry` in compiler-rt's `xray_interface_internal.h`).
//!
//! An entry is four words: the sled's address, the function's address, then the sled's kind, a flag, the
//! entry's version and padding. The kind plays no part in numbering, so any kind is accepted.

use std::path::Path;

use object::{Endian, Object, ObjectKind, ObjectSection};
use rustc_hash::FxHashMap;

use super::elf::{self, DebugInfo, Dwarf};
use super::linkage::Linkage;
use super::{MapProblem, Symbol, SymbolMap, debug_file, demangle, name_by_address};

pub(super) const SECTION: &str = "xray_instr_map";

/// From this version on, an entry's addresses are offsets from their own fields.
const RELATIVE_VERSION: u8 = 2;

/// With the `path` that the bytes came from, a separate debug file is found too.
pub(super) fn parse(bytes: &[u8], path: Option<&Path>) -> Result<SymbolMap, MapProblem> {
    let binary = object::File::parse(bytes)?;
    let mut map = SymbolMap { linkage: Linkage::of(&binary), ..SymbolMap::default() };
    let addresses = match function_addresses(&binary) {
        // What it needs still bears on the numbers of other libraries.
        Err(MapProblem::NotInstrumented) if map.linkage.as_ref().is_some_and(|it| it.is_library) => {
            return Ok(map);
        }
        addresses => addresses?,
    };
    let separate = path.and_then(|path| debug_file::read(path, &binary));
    let file = separate.as_deref().map(object::File::parse).transpose()?.unwrap_or(binary);
    let mut names = FxHashMap::default();
    for symbol in elf::function_symbols(&file) {
        names.insert(symbol.address, symbol.name);
    }
    let mut locations = addresses.iter().map(|&address| (address, None)).collect();
    // Names matter more than lines, so DWARF that cannot be read only costs the lines.
    if let Ok(debug_info) = DebugInfo::load(&file) {
        _ = locate(&debug_info.dwarf(), &mut locations);
    }

    for (id, address) in (1..).zip(addresses) {
        let name = names.get(&address).map(|name| demangle(name)).unwrap_or_else(|| {
            if file.symbol_table().is_none() {
                map.warning =
                    Some("the binary is stripped, so functions go by address: pass an unstripped one");
            }
            name_by_address(address)
        });
        let (file, line) = locations[&address].clone().unzip();
        map.symbols.insert(id, Symbol { name, file, line });
    }
    Ok(map)
}

/// Fills in the file and line of each address. The line table's first row there is the function's opening line;
/// a symbolizer gives the last, which after a sled is often line 0.
fn locate(dwarf: &Dwarf<'_>, locations: &mut FxHashMap<u64, Option<(String, u32)>>) -> gimli::Result<()> {
    for unit in elf::units(dwarf) {
        let unit = unit?;
        let Some(mut rows) = unit.line_program.clone().map(|program| program.rows()) else { continue };
        while let Some((header, row)) = rows.next_row()? {
            if let Some(location @ None) = locations.get_mut(&row.address()).filter(|_| !row.end_sequence())
                && let Some((file, line)) = row.file(header).zip(row.line())
            {
                let path = elf::source_path(dwarf, &unit, header, file)?;
                *location = Some((path.display().to_string(), line.get() as u32));
            }
        }
    }
    Ok(())
}

/// The address of each function, in order of id. The id rises whenever the address changes.
fn function_addresses(file: &object::File<'_>) -> Result<Vec<u64>, MapProblem> {
    let section = file.section_by_name(SECTION).ok_or(MapProblem::NotInstrumented)?;
    if file.kind() == ObjectKind::Relocatable {
        return Err(MapProblem::NotLinked);
    }
    let sleds = section.data()?;
    if sleds.is_empty() && section.size() > 0 {
        return Err(MapProblem::DebugFile);
    }
    let word_size = if file.is_64() { 8 } else { 4 };
    let sled_size = 4 * word_size;
    if sleds.len() % sled_size != 0 {
        return Err(MapProblem::CutSled { size: sleds.len() });
    }
    // Before version 2, a position-independent program leaves the addresses to the loader.
    let relocated: FxHashMap<u64, u64> = (file.dynamic_relocations().into_iter().flatten())
        .filter(|(at, _)| at.wrapping_sub(section.address()) < section.size())
        .filter_map(|(at, relocation)| Some((at, elf::relative_target(&relocation)?)))
        .collect();

    let mut addresses: Vec<u64> = (sleds.chunks_exact(sled_size).enumerate())
        .map(|(index, sled)| {
            let field = section.address().wrapping_add((index * sled_size + word_size) as u64);
            let stored = read_word(&sled[word_size..2 * word_size], file.endianness());
            let address = if sled[2 * word_size + 2] >= RELATIVE_VERSION {
                field.wrapping_add(stored)
            } else {
                relocated.get(&field).copied().unwrap_or(stored)
            };
            if file.is_64() { address } else { u64::from(address as u32) }
        })
        .collect();
    addresses.dedup();
    Ok(addresses)
}

fn read_word(bytes: &[u8], endian: object::Endianness) -> u64 {
    let push = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
    if endian.is_big_endian() { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) }
}
