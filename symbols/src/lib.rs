//! Names and source lines for the functions of an ELF file that have XRay sleds.
//!
//! This is an internal crate of [Flightline](https://docs.rs/flightline). It also runs inside traced C programs, where a
//! panic would end the program.

#![forbid(unsafe_code)]

mod demangle;
pub mod elf;
mod left_out;
pub mod lines;
pub mod sleds;
mod v0;

use std::fmt;

use flightline_format::names::{self, Name};
use rustc_hash::FxHashMap;

pub use self::demangle::demangle;
use self::demangle::{with_plain_owner, without_linker_suffix};
use self::left_out::LeftOut;
pub use self::left_out::OWN_CRATES;

/// Why a file's sleds cannot be read.
#[derive(Debug)]
pub enum Error {
    /// It is no sound ELF file.
    Elf(object::Error),
    /// It has no map of sleds.
    NoSleds,
    /// It is an object file.
    NotLinked,
    /// Its map has no contents, as in a separate debug file.
    DebugFile,
    /// Its map ends inside an entry.
    CutSled {
        /// The map's, in bytes.
        size: usize,
    },
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Self {
        Self::Elf(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let section = sleds::SECTION;
        match self {
            Self::Elf(error) => write!(out, "the ELF file is damaged: {error}"),
            Self::NoSleds => write!(out, "it has no {section} section"),
            Self::NotLinked => write!(out, "it is an object file that has not been linked"),
            Self::DebugFile => write!(out, "its {section} section has no contents"),
            Self::CutSled { size } => write!(out, "its {section} section of {size} bytes ends inside a sled"),
        }
    }
}

impl std::error::Error for Error {}

/// What reports call the function with this `symbol`, whether it has sleds or is only sampled.
pub fn function_name(symbol: &str) -> String {
    with_plain_owner(demangle(without_linker_suffix(symbol)))
}

/// The [table](names) of the functions in `elf` that have sleds and a symbol.
pub fn table(elf: &[u8]) -> Result<Vec<u8>, Error> {
    let file = object::File::parse(elf)?;
    let mut addresses = sleds::function_addresses(&file)?;
    addresses.sort_unstable();
    addresses.dedup();
    let symbols: FxHashMap<_, _> =
        elf::function_symbols(&file).into_iter().map(|symbol| (symbol.address, symbol.name)).collect();
    let (locations, mut left_out) = (lines::locate(&file, &addresses), LeftOut::of(&file));
    let functions: Vec<_> = (addresses.into_iter())
        .filter_map(|address| {
            let symbol = without_linker_suffix(symbols.get(&address)?);
            let name = demangle(symbol);
            Some((address, left_out.contains(symbol, &name), with_plain_owner(name)))
        })
        .collect();
    let names = functions.iter().map(|&(address, is_left_out, ref name)| {
        let (file, line) = locations.get(&address).map_or(("", 0), |(file, line)| (file, *line));
        Name { address, name, file, line, is_left_out }
    });
    Ok(names::encode(names.collect()))
}
