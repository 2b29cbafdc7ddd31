//! Names for the function ids of a trace that holds none: from a clang binary's `xray_instr_map`, from
//! `llvm-xray extract`'s YAML, or from the map written beside a Flightline trace.

pub(crate) mod debug_file;
pub(crate) mod elf;
mod init_order;
mod linkage;
mod linked;
mod naming;
mod program;
mod sleds;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flightline_format::Header;
pub(crate) use flightline_symbols::demangle;

use self::linkage::Linkage;
pub use self::naming::Remarks;
pub use self::program::Program;
use crate::trace::Symbol;
use crate::trace::signature::{ELF_MAGIC, Packing};

/// The largest YAML map, in bytes: room for a few million functions.
const MAX_YAML_SIZE: u64 = 1 << 30;

/// The functions of one program or shared library, by XRay function id.
#[derive(Clone, Debug, Default)]
pub struct SymbolMap {
    symbols: BTreeMap<u32, Symbol>,
    warning: Option<&'static str>,
    /// That of a binary which is linked dynamically.
    linkage: Option<Linkage>,
}

/// A file that cannot serve as a map.
#[derive(Debug, thiserror::Error)]
#[error("cannot take names from {}: {problem}", path.display())]
pub struct MapError {
    path: PathBuf,
    problem: MapProblem,
}

/// Why a file cannot serve as a map.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each variant has its message")]
pub enum MapProblem {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("the file is empty")]
    Empty,
    #[error("it is a trace, not a binary or a map (are the arguments swapped? -m takes the traced program)")]
    Trace,
    #[error(
        "it is {} (are the arguments swapped? if it holds a map, unpack it first, with `{}`)",
        .0.kind,
        .0.command
    )]
    Packed(Packing),
    #[error("it is neither an ELF binary nor a YAML map in UTF-8 from `llvm-xray extract --symbolize`")]
    Unrecognised,
    #[error("it is not an ELF binary, and at more than 1 GiB too large for a YAML map")]
    TooLarge,
    #[error("the ELF file is damaged: {0}")]
    Elf(#[from] object::Error),
    #[error("it is an object file, and function ids are settled only by linking: pass the linked program")]
    NotLinked,
    #[error(
        "it has no xray_instr_map section: build it with clang's -fxray-instrument \
         (a Flightline trace holds its own names and needs no -m)"
    )]
    NotInstrumented,
    #[error(
        "its xray_instr_map section has no contents, as in a separate debug file: pass the program itself"
    )]
    DebugFile,
    #[error("its xray_instr_map section is damaged: {size} bytes are not a whole number of sleds")]
    CutSled { size: usize },
    #[error("{} is already given as that library", .0.display())]
    SameLibrary(PathBuf),
    #[error("line {line} of the YAML map: {reason}")]
    Yaml { line: usize, reason: String },
}

impl From<flightline_symbols::Error> for MapProblem {
    fn from(error: flightline_symbols::Error) -> Self {
        use flightline_symbols::Error;
        match error {
            Error::Elf(error) => Self::Elf(error),
            Error::NoSleds => Self::NotInstrumented,
            Error::NotLinked => Self::NotLinked,
            Error::DebugFile => Self::DebugFile,
            Error::CutSled { size } => Self::CutSled { size },
        }
    }
}

impl SymbolMap {
    /// Reads the map at `path`, whose kind is told from its contents.
    pub fn open(path: &Path) -> Result<Self, MapError> {
        let parse = |bytes: Vec<u8>| {
            if bytes.starts_with(ELF_MAGIC) { sleds::parse(&bytes, Some(path)) } else { Self::parse(&bytes) }
        };
        read(path).and_then(parse).map_err(|problem| MapError { path: path.to_owned(), problem })
    }

    /// Reads a map of any kind from memory.
    pub fn parse(bytes: &[u8]) -> Result<Self, MapProblem> {
        if bytes.starts_with(ELF_MAGIC) {
            return sleds::parse(bytes, None);
        }
        refuse_by_start(bytes)?;
        yaml::parse(str::from_utf8(bytes).map_err(|_| MapProblem::Unrecognised)?)
    }

    /// The function with this id. One without a symbol is called `@(address)`.
    pub fn get(&self, id: u32) -> Option<&Symbol> {
        self.symbols.get(&id)
    }

    /// Why names are missing, if they are, and how to get them.
    pub fn warning(&self) -> Option<&'static str> {
        self.warning
    }
}

/// Reads the whole file, unless its start already shows that it is no map.
fn read(path: &Path) -> Result<Vec<u8>, MapProblem> {
    let mut file = File::open(path)?;
    let mut bytes = elf::read(&mut file)?;
    if bytes.starts_with(ELF_MAGIC) {
        return Ok(bytes);
    }
    refuse_by_start(&bytes)?;
    if file.metadata()?.len() > MAX_YAML_SIZE
        || file.take(MAX_YAML_SIZE).read_to_end(&mut bytes)? as u64 == MAX_YAML_SIZE
    {
        return Err(MapProblem::TooLarge);
    }
    Ok(bytes)
}

fn refuse_by_start(bytes: &[u8]) -> Result<(), MapProblem> {
    if let Some(packing) = Packing::of(bytes) {
        return Err(MapProblem::Packed(packing));
    }
    match bytes {
        [] => Err(MapProblem::Empty),
        _ if Header::decode(bytes).is_ok() => Err(MapProblem::Trace),
        _ if bytes.iter().take(Header::SIZE).any(|&byte| byte == 0) => Err(MapProblem::Unrecognised),
        _ => Ok(()),
    }
}

/// What `llvm-xray` calls a function that has an address but no symbol.
fn name_by_address(address: u64) -> String {
    format!("@({address:x})")
}
