//! The `xray_instr_map` section (`XRaySledEntry` in compiler-rt's `xray_interface_internal.h`).
//!
//! An entry is four words: the sled's address, the function's address, then the sled's kind, a flag, the
//! entry's version and padding. The kind plays no part in numbering, so any kind is accepted.

use object::{Endian, Object, ObjectKind, ObjectSection};
use rustc_hash::FxHashMap;

use crate::{Error, elf};

/// Its name.
pub const SECTION: &str = "xray_instr_map";

/// From this version on, an entry's addresses are offsets from their own fields.
const RELATIVE_VERSION: u8 = 2;

/// One entry of the map.
pub struct Sled {
    /// Where its bytes are.
    pub address: u64,
    /// Where its function begins.
    pub function: u64,
    /// As in `XRayEntryType`.
    pub kind: u8,
}

/// The address of each function, in order of id. The id rises whenever the address changes.
pub fn function_addresses(file: &object::File<'_>) -> Result<Vec<u64>, Error> {
    let mut addresses: Vec<u64> = read(file)?.iter().map(|sled| sled.function).collect();
    addresses.dedup();
    Ok(addresses)
}

/// Every sled of the file.
pub fn read(file: &object::File<'_>) -> Result<Vec<Sled>, Error> {
    let section = file.section_by_name(SECTION).ok_or(Error::NoSleds)?;
    if file.kind() == ObjectKind::Relocatable {
        return Err(Error::NotLinked);
    }
    let sleds = section.data()?;
    if sleds.is_empty() && section.size() > 0 {
        return Err(Error::DebugFile);
    }
    let word_size = if file.is_64() { 8 } else { 4 };
    let sled_size = 4 * word_size;
    if sleds.len() % sled_size != 0 {
        return Err(Error::CutSled { size: sleds.len() });
    }
    // Before version 2, a position-independent program leaves the addresses to the loader.
    let relocated: FxHashMap<u64, u64> = (file.dynamic_relocations().into_iter().flatten())
        .filter(|(at, _)| at.wrapping_sub(section.address()) < section.size())
        .filter_map(|(at, relocation)| Some((at, elf::relative_target(&relocation)?)))
        .collect();

    let decode = |(index, sled): (usize, &[u8])| {
        let [address, function] = [0, word_size].map(|offset| {
            let field = section.address().wrapping_add((index * sled_size + offset) as u64);
            let stored = read_word(&sled[offset..offset + word_size], file.endianness());
            let address = if sled[2 * word_size + 2] >= RELATIVE_VERSION {
                field.wrapping_add(stored)
            } else {
                relocated.get(&field).copied().unwrap_or(stored)
            };
            if file.is_64() { address } else { u64::from(address as u32) }
        });
        Sled { address, function, kind: sled[2 * word_size] }
    };
    Ok(sleds.chunks_exact(sled_size).enumerate().map(decode).collect())
}

fn read_word(bytes: &[u8], endian: object::Endianness) -> u64 {
    let push = |word: u64, &byte: &u8| word << 8 | u64::from(byte);
    if endian.is_big_endian() { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) }
}
