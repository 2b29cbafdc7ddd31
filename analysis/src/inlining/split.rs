//! Split DWARF. The binary keeps a skeleton of each unit, with its addresses and lines. The rest is in a `.dwo` file
//! for each unit, or in one `.dwp` package for all.

use std::path::{Path, PathBuf};

use gimli::{DwarfPackageSections, DwarfSections, DwoId, RunTimeEndian, SectionId};
use rustc_hash::FxHashMap;

use super::Problem;
use crate::symbols::elf::{self, Dwarf, Reader, Unit};

/// The split files that could be found.
pub(super) struct SplitFiles {
    package: Option<DwarfPackageSections<Vec<u8>>>,
    /// Those that the package lacks, by the unit that names each. A file that a later build wrote holds another.
    loose: FxHashMap<DwoId, DwarfSections<Vec<u8>>>,
    endian: RunTimeEndian,
}

impl SplitFiles {
    /// Reads what the `skeletons` of the binary at `path` need.
    pub(super) fn read<'data>(
        path: &Path,
        dwarf: &Dwarf<'data>,
        skeletons: &[Unit<'data>],
    ) -> Result<Self, Problem> {
        let endian = gimli::Reader::endian(gimli::Section::reader(&dwarf.debug_info));
        let mut files = Self { package: None, loose: FxHashMap::default(), endian };
        if skeletons.is_empty() {
            return Ok(files);
        }
        let path = path.canonicalize()?;
        let mut package = path.clone().into_os_string();
        package.push(".dwp");
        if let Some(bytes) = elf::read_companion(package.as_ref()) {
            let file = object::File::parse(&bytes[..])?;
            files.package = Some(DwarfPackageSections::load(|id| split_section(&file, id))?);
        }
        let reader = |bytes| Reader::new(Vec::as_slice(bytes), endian);
        let package =
            files.package.as_ref().map(|it| it.borrow(reader, Reader::new(&[], endian))).transpose()?;
        let is_packaged = |DwoId(id)| package.as_ref().is_some_and(|it| it.cu_index.find(id).is_some());
        for skeleton in skeletons.iter().filter(|skeleton| !skeleton.dwo_id.is_some_and(is_packaged)) {
            let built = dwo_path(dwarf, skeleton)?;
            // The build may have been moved, with Cargo's folders or without.
            let name = built.file_name().unwrap_or_default();
            let places = [built.clone(), path.with_file_name(name), path.with_file_name("deps").join(name)];
            if let Some((id, bytes)) =
                skeleton.dwo_id.zip(places.iter().find_map(|it| elf::read_companion(it)))
            {
                let file = object::File::parse(&bytes[..])?;
                files.loose.insert(id, DwarfSections::load(|id| split_section(&file, id))?);
            }
        }
        Ok(files)
    }

    /// The unit that `skeleton` stands for, with the sections that it refers to.
    pub(super) fn unit<'data>(
        &'data self,
        binary: &Dwarf<'data>,
        skeleton: &Unit<'data>,
    ) -> Result<(Dwarf<'data>, Unit<'data>), Problem> {
        let reader = |bytes: &'data Vec<u8>| Reader::new(bytes, self.endian);
        let found = match (
            skeleton.dwo_id.and_then(|id| self.loose.get(&id)),
            self.package.as_ref().zip(skeleton.dwo_id),
        ) {
            (Some(sections), _) => {
                let mut dwarf = sections.borrow(reader);
                dwarf.make_dwo(binary);
                Some(dwarf)
            }
            (None, Some((package, id))) => {
                package.borrow(reader, Reader::new(&[], self.endian))?.find_cu(id, binary)?
            }
            (None, None) => None,
        };
        if let Some(dwarf) = found {
            let units = elf::units(&dwarf).collect::<gimli::Result<Vec<_>>>()?;
            if let Some(mut unit) = units.into_iter().find(|unit| unit.dwo_id == skeleton.dwo_id) {
                unit.copy_relocated_attributes(skeleton);
                return Ok((dwarf, unit));
            }
        }
        Err(Problem::SplitFileMissing(dwo_path(binary, skeleton)?))
    }
}

fn split_section(file: &object::File<'_>, id: SectionId) -> Result<Vec<u8>, Problem> {
    Ok(id.dwo_name().map(|name| elf::section(file, name)).transpose()?.unwrap_or_default().into_owned())
}

/// Where the compiler wrote the rest of the unit.
fn dwo_path<'data>(dwarf: &Dwarf<'data>, skeleton: &Unit<'data>) -> gimli::Result<PathBuf> {
    let name = skeleton.dwo_name()?.map(|name| dwarf.attr_string(skeleton, name)).transpose()?;
    Ok(elf::compile_folder(skeleton).join(&*name.map(|name| name.to_string_lossy()).unwrap_or_default()))
}
