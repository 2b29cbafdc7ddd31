//! What naming functions and explaining inlining both need from an ELF file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, SymbolKind};

use crate::trace::signature::{self, ELF_MAGIC};
use crate::util::text::hexadecimal;

/// No honest DWARF section shrinks further. A header that claims more would allocate by its claim.
const MAX_COMPRESSION_RATIO: u64 = 1032;

pub(crate) type Reader<'data> = gimli::EndianSlice<'data, gimli::RunTimeEndian>;
pub(crate) type Dwarf<'data> = gimli::Dwarf<Reader<'data>>;
pub(crate) type Unit<'data> = gimli::Unit<Reader<'data>>;

/// All of an ELF file. Of any other, only enough to tell what it is: a trace given by mistake may be very large.
pub(crate) fn read(file: &mut File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(signature::LENGTH as u64).read_to_end(&mut bytes)?;
    if bytes.starts_with(ELF_MAGIC) {
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// The ELF file at a place that a binary points to, if there is one. A pipe or a device is never opened.
pub(crate) fn read_companion(path: &Path) -> Option<Vec<u8>> {
    let mut file = path.is_file().then(|| File::open(path))?.ok()?;
    read(&mut file).ok().filter(|bytes| bytes.starts_with(ELF_MAGIC))
}

/// In hexadecimal, as a trace has it. It is empty if the linker gave none.
pub(crate) fn build_id(file: &object::File<'_>) -> String {
    hexadecimal(file.build_id().ok().flatten().unwrap_or_default())
}

/// A section's contents, decompressed where need be. They are empty if the file lacks it.
pub(crate) fn section<'data>(
    file: &object::File<'data>,
    name: &str,
) -> Result<Cow<'data, [u8]>, object::Error> {
    let Some(section) = file.section_by_name(name) else { return Ok(Cow::default()) };
    let stored = section.compressed_data()?;
    if stored.uncompressed_size / MAX_COMPRESSION_RATIO > stored.data.len() as u64 {
        return Ok(Cow::default());
    }
    stored.decompress()
}

/// A file's DWARF sections.
pub(crate) struct DebugInfo<'data> {
    sections: gimli::DwarfSections<Cow<'data, [u8]>>,
    endian: gimli::RunTimeEndian,
}

impl<'data> DebugInfo<'data> {
    pub(crate) fn load(file: &object::File<'data>) -> Result<Self, object::Error> {
        let sections = gimli::DwarfSections::load(|id| section(file, id.name()))?;
        let endian =
            if file.is_little_endian() { gimli::RunTimeEndian::Little } else { gimli::RunTimeEndian::Big };
        Ok(Self { sections, endian })
    }

    pub(crate) fn dwarf(&self) -> Dwarf<'_> {
        self.sections.borrow(|section| Reader::new(section, self.endian))
    }
}

pub(crate) fn units<'data>(dwarf: &Dwarf<'data>) -> impl Iterator<Item = gimli::Result<Unit<'data>>> {
    let mut headers = dwarf.units();
    std::iter::from_fn(move || headers.next().transpose()).map(|header| dwarf.unit(header?))
}

/// The folder that a unit was compiled in.
pub(crate) fn compile_folder(unit: &Unit<'_>) -> PathBuf {
    unit.comp_dir.map(|folder| folder.to_string_lossy().into_owned()).unwrap_or_default().into()
}

/// The whole path of a file in a unit's line table.
pub(crate) fn source_path<'data>(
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
    Ok(path)
}

/// A function in the symbol table.
pub(crate) struct FunctionSymbol<'data> {
    pub(crate) address: u64,
    pub(crate) size: u64,
    /// As the linker knows it.
    pub(crate) name: Cow<'data, str>,
}

/// The functions that the file defines. A stripped file still names those that it exports.
pub(crate) fn function_symbols<'data>(file: &object::File<'data>) -> Vec<FunctionSymbol<'data>> {
    let symbols = if file.symbol_table().is_some() { file.symbols() } else { file.dynamic_symbols() };
    symbols
        .filter(|symbol| symbol.kind() == SymbolKind::Text && !symbol.is_undefined())
        .filter_map(|symbol| {
            let name = String::from_utf8_lossy(symbol.name_bytes().ok().filter(|name| !name.is_empty())?);
            Some(FunctionSymbol { address: symbol.address(), size: symbol.size(), name })
        })
        .collect()
}

/// The address that the loader will put in a word, if the relocation only adds the load address.
pub(crate) fn relative_target(relocation: &object::Relocation) -> Option<u64> {
    use object::elf::{R_AARCH64_RELATIVE, R_X86_64_RELATIVE};
    let relative =
        matches!(relocation.flags(), RelocationFlags::Elf { r_type: R_X86_64_RELATIVE | R_AARCH64_RELATIVE });
    relative.then_some(relocation.addend() as u64)
}
