//! The files that were given for one program: its own map, and those of its shared libraries.

use std::path::PathBuf;

use super::linked::Binary;
use super::{MapError, MapProblem, SymbolMap};

/// One map, with the object number that the user gave it, if any.
#[derive(Clone, Debug)]
pub(super) struct MapFile {
    pub(super) path: PathBuf,
    pub(super) number: Option<u8>,
    pub(super) symbols: SymbolMap,
}

impl MapFile {
    pub(super) fn open(number: Option<u8>, path: PathBuf) -> Result<Self, MapError> {
        Ok(Self { symbols: SymbolMap::open(&path)?, path, number })
    }

    pub(super) fn binary(&self) -> Option<Binary> {
        Some(Binary { path: self.path.clone(), linkage: self.symbols.linkage.clone()? })
    }

    fn is_program(&self) -> bool {
        let is_library = self.symbols.linkage.as_ref().is_some_and(|linkage| linkage.is_library);
        self.number.map_or(!is_library, |number| number == 0)
    }

    /// Whether both claim one number, or the loader would take one for the other.
    fn competes_with(&self, other: &Self) -> bool {
        let name = |file: &Self| {
            let soname = file.symbols.linkage.as_ref().and_then(|linkage| linkage.soname.clone());
            soname.map(Into::into).or(file.path.file_name().map(ToOwned::to_owned))
        };
        let is_same_file = self.path.canonicalize().ok() == other.path.canonicalize().ok();
        !is_same_file && self.number == other.number && (self.number.is_some() || name(self) == name(other))
    }
}

/// The source of names for the traces of one program.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub(super) main: Option<MapFile>,
    pub(super) libraries: Vec<MapFile>,
}

impl Program {
    /// Reads maps, each perhaps with its object number, and groups them: a library belongs to the program before it,
    /// or to the first.
    pub fn open_all(maps: impl IntoIterator<Item = (Option<u8>, PathBuf)>) -> Result<Vec<Self>, MapError> {
        let mut programs: Vec<Self> = Vec::new();
        for (number, path) in maps {
            let file = MapFile::open(number, path)?;
            if programs.last().is_none_or(|last| last.main.is_some() && file.is_program()) {
                programs.push(Self::default());
            }
            let last = programs.len() - 1;
            programs[last].add(file)?;
        }
        programs.iter().try_for_each(Self::check_for_sleds)?;
        Ok(programs)
    }

    fn add(&mut self, file: MapFile) -> Result<(), MapError> {
        if file.is_program() {
            self.main = Some(file);
        } else if let Some(rival) = self.libraries.iter().find(|library| library.competes_with(&file)) {
            return Err(MapError { path: file.path, problem: MapProblem::SameLibrary(rival.path.clone()) });
        } else {
            self.libraries.push(file);
        }
        Ok(())
    }

    /// A library without sleds serves only to settle the numbers of a program's other libraries.
    fn check_for_sleds(&self) -> Result<(), MapError> {
        let is_useless = |file: &&MapFile| {
            let is_bare_library = file.symbols.symbols.is_empty() && file.symbols.linkage.is_some();
            is_bare_library && (file.number.is_some() || self.main.is_none())
        };
        match self.main.iter().chain(&self.libraries).find(is_useless) {
            Some(file) => Err(MapError { path: file.path.clone(), problem: MapProblem::NotInstrumented }),
            None => Ok(()),
        }
    }
}
