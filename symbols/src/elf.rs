//! The symbols and the DWARF of an ELF file.

use std::borrow::Cow;
use std::path::PathBuf;

use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, SymbolKind};

/// No honest DWARF section shrinks further. A header that claims more would allocate by its claim.
const MAX_COMPRESSION_RATIO: u64 = 1032;

/// The bytes of a DWARF section.
pub type Reader<'data> = gimli::EndianSlice<'data, gimli::RunTimeEndian>;
/// All DWARF sections.
pub type Dwarf<'data> = gimli::Dwarf<Reader<'data>>;
/// One compilation unit.
pub type Unit<'data> = gimli::Unit<Reader<'data>>;

/// A section's contents, decompressed where need be. They are empty if the file lacks it.
pub fn section<'data>(file: &object::File<'data>, name: &str) -> Result<Cow<'data, [u8]>, object::Error> {
    let Some(section) = file.section_by_name(name) else { return Ok(Cow::default()) };
    let stored = section.compressed_data()?;
    if stored.uncompressed_size / MAX_COMPRESSION_RATIO > stored.data.len() as u64 {
        return Ok(Cow::default());
    }
    stored.decompress()
}

/// A file's DWARF sections.
pub struct DebugInfo<'data> {
    sections: gimli::DwarfSections<Cow<'data, [u8]>>,
    endian: gimli::RunTimeEndian,
}

impl<'data> DebugInfo<'data> {
    /// Decompresses those that need it.
    pub fn load(file: &object::File<'data>) -> Result<Self, object::Error> {
        let sections = gimli::DwarfSections::load(|id| section(file, id.name()))?;
        let endian =
            if file.is_little_endian() { gimli::RunTimeEndian::Little } else { gimli::RunTimeEndian::Big };
        Ok(Self { sections, endian })
    }

    /// A reader of them.
    pub fn dwarf(&self) -> Dwarf<'_> {
        let mut dwarf = self.sections.borrow(|section| Reader::new(section, self.endian));
        // After link-time optimisation, all units share one long list.
        dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::Duplicates);
        dwarf
    }
}

/// Every compilation unit.
pub fn units<'data>(dwarf: &Dwarf<'data>) -> impl Iterator<Item = gimli::Result<Unit<'data>>> {
    let mut headers = dwarf.units();
    std::iter::from_fn(move || headers.next().transpose()).map(|header| dwarf.unit(header?))
}

/// The folder that a unit was compiled in.
pub fn compile_folder(unit: &Unit<'_>) -> PathBuf {
    unit.comp_dir.map(|folder| folder.to_string_lossy().into_owned()).unwrap_or_default().into()
}

/// The whole path of a file in a unit's line table.
pub fn source_path<'data>(
    dwarf: &Dwarf<'data>,
    unit: &Unit<'data>,
    header: &gimli::LineProgramHeader<Reader<'data>>,
    file: &gimli::FileEntry<Reader<'data>>,
) -> gimli::Result<PathBuf> {
    let mut path = compile_folder(unit);
    // Folder 0 is the unit's own.
    let folder = file.directory(header).filter(|_| file.directory_index() != 0);
    for part in folder.into_iter().chain([file.path_name()]) {
        path.push(&*dwarf.attr_string(unit, part)?.to_string_lossy());
    }
    // They are parts of a path of Linux.
    Ok(if cfg!(windows) { path.to_string_lossy().replace('\\', "/").into() } else { path })
}

/// A function in the symbol table.
pub struct FunctionSymbol<'data> {
    /// Where it begins.
    pub address: u64,
    /// In bytes.
    pub size: u64,
    /// As the linker knows it.
    pub name: Cow<'data, str>,
}

/// The symbol table. A stripped file still names what it exports.
pub(crate) fn symbols<'data, 'file>(
    file: &'file object::File<'data>,
) -> object::SymbolIterator<'data, 'file> {
    if file.symbol_table().is_some() { file.symbols() } else { file.dynamic_symbols() }
}

/// The functions that the file defines.
pub fn function_symbols<'data>(file: &object::File<'data>) -> Vec<FunctionSymbol<'data>> {
    symbols(file)
        .filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined())
        .filter_map(|symbol| {
            let name = String::from_utf8_lossy(symbol.name_bytes().ok().filter(|name| !name.is_empty())?);
            Some(FunctionSymbol { address: symbol.address(), size: symbol.size(), name })
        })
        .collect()
}

/// The address that the loader will put in a word, if the relocation only adds the load address.
pub fn relative_target(relocation: &object::Relocation) -> Option<u64> {
    use object::elf::{R_AARCH64_RELATIVE, R_X86_64_RELATIVE};
    let relative =
        matches!(relocation.flags(), RelocationFlags::Elf { r_type: R_X86_64_RELATIVE | R_AARCH64_RELATIVE });
    relative.then_some(relocation.addend() as u64)
}
