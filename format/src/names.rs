//! The names of a program's functions, as `cargo flightline` leaves them in an executable for the runtime to look up.
//!
//! ```text
//! magic | count: u64 | entries, by address | text
//! ```
//!
//! An entry has an address (u64), the offset and the length of the name and of the file in the text (u32 each), a
//! line (u32) and flags (u32). The table never leaves its executable, so it is no stable format: a runtime that does not
//! know the magic has no names.

use std::collections::HashMap;

use crate::field::Field;

/// The section that holds the table. It is not loaded, and `strip` leaves it.
pub const SECTION: &str = ".flightline_names";

const MAGIC: &[u8; 8] = b"FLNAMES1";
const ENTRY_SIZE: usize = 32;
const IS_LEFT_OUT: u32 = 1;

/// One function that has sleds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Name<'a> {
    /// Where it begins, before the loader moves it.
    pub address: u64,
    /// Demangled.
    pub name: &'a str,
    /// Empty if the build does not say.
    pub file: &'a str,
    /// 0 if the build does not say.
    pub line: u32,
    /// It is Flightline's own, or `#[traced]` already records it.
    pub is_left_out: bool,
}

/// The table of `names`. Unlike the rest of this crate, it allocates.
pub fn encode(mut names: Vec<Name<'_>>) -> Vec<u8> {
    names.sort_by_key(|name| name.address);
    let (mut table, mut text, mut offsets) = (MAGIC.to_vec(), String::new(), HashMap::new());
    (names.len() as u64).put(&mut table);
    for name in names {
        name.address.put(&mut table);
        for part in [name.name, name.file] {
            let offset = *offsets.entry(part).or_insert_with(|| {
                text.push_str(part);
                text.len() - part.len()
            });
            [offset as u32, part.len() as u32].iter().for_each(|field| field.put(&mut table));
        }
        [name.line, if name.is_left_out { IS_LEFT_OUT } else { 0 }]
            .iter()
            .for_each(|field| field.put(&mut table));
    }
    table.extend(text.bytes());
    table
}

/// A table that is read in place.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    entries: &'a [[u8; ENTRY_SIZE]],
    text: &'a [u8],
}

impl<'a> Table<'a> {
    /// `None` if `bytes` are no table of this version.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let (count, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        let size = usize::try_from(u64::from_le_bytes(*count)).ok()?.checked_mul(ENTRY_SIZE)?;
        let (entries, text) = rest.split_at_checked(size)?;
        Some(Self { entries: entries.as_chunks().0, text })
    }

    fn entry(&self, address: u64) -> Option<[u32; 6]> {
        let key = |entry: &[u8; ENTRY_SIZE]| u64::from_le_bytes(entry.as_chunks().0[0]);
        let entry = &self.entries[self.entries.binary_search_by_key(&address, key).ok()?];
        Some(std::array::from_fn(|field| u32::from_le_bytes(entry.as_chunks().0[2 + field])))
    }

    /// As [`Name::is_left_out`], without touching the text.
    pub fn leaves_out(&self, address: u64) -> bool {
        self.entry(address).is_some_and(|[.., flags]| flags & IS_LEFT_OUT != 0)
    }

    /// The function that begins at `address`.
    pub fn find(&self, address: u64) -> Option<Name<'a>> {
        let [name, name_len, file, file_len, line, flags] = self.entry(address)?;
        let text =
            |at: u32, len: u32| str::from_utf8(self.text.get(at as usize..)?.get(..len as usize)?).ok();
        let (name, file) = (text(name, name_len)?, text(file, file_len)?);
        Some(Name { address, name, file, line, is_left_out: flags & IS_LEFT_OUT != 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_gives_back_what_went_in_and_a_cut_one_no_wrong_name() {
        let names = [
            (48, "app::größe", "src/a.rs", 7, false),
            (16, "app::main", "src/a.rs", 1, true),
            (32, "f", "", 0, false),
        ]
        .map(|(address, name, file, line, is_left_out)| Name {
            address,
            name,
            file,
            line,
            is_left_out,
        });
        let bytes = encode(names.to_vec());
        let table = Table::new(&bytes).unwrap();
        assert_eq!(names.map(|name| table.find(name.address)), names.map(Some));
        assert_eq!([16, 17, 32].map(|address| table.leaves_out(address)), [true, false, false]);
        assert_eq!(table.find(17), None);
        for table in (0..bytes.len()).filter_map(|end| Table::new(&bytes[..end])) {
            assert!(names.iter().all(|name| table.find(name.address).is_none_or(|found| found == *name)));
        }
    }
}
