//! The name map: a small ELF file from which `llvm-xray -m` takes function names.
//!
//! ```text
//! ELF header | xray_instr_map | .symtab | .strtab | .shstrtab | section headers
//! ```

use crate::Sink;
use crate::field::Field;

/// What is appended to a trace's path to name its map.
pub const SUFFIX: &str = ".map";

/// The name of an id that no function of the trace has.
pub const UNUSED: &str = "(unused)";

/// The name of the stand-in that keeps `llvm-xray stack` from refusing a file without calls.
pub const NO_CALLS: &str = "(no calls)";

/// The highest id that the runtime gives out. A map has an entry for each id up to its trace's highest.
///
/// Our fuzzers have a lower one, or they would spend their time on filling tables of this length.
pub const MAX_ID: u32 = if cfg!(flightline_fuzzing) { 1 << 8 } else { 1 << 20 };

const ELF_HEADER_SIZE: u64 = 64;
const SECTION_HEADER_SIZE: u16 = 64;
const SLED_SIZE: u64 = 32;
const SYMBOL_SIZE: u64 = 24;
const SECTION_NAMES: &str = "\0xray_instr_map\0.symtab\0.strtab\0.shstrtab\0";
const FUNCTION_SIZE: u64 = 16;

/// An address of its own for each function. Zero would not be symbolized.
fn address(id: u32) -> u64 {
    0x1000 + FUNCTION_SIZE * u64::from(id)
}

/// `llvm-xray` copies names into JSON, CSV, DOT, folded stacks and the terminal without escaping them.
fn harmless(byte: u8) -> u8 {
    match byte {
        b'"' => b'\'',
        b'\\' => b'/',
        b';' => b',',
        0..=0x1f | 0x7f => b' ',
        other => other,
    }
}

/// The bytes of a map of `count` functions whose names have `name_bytes` together, or a few more.
pub fn size(count: u32, name_bytes: u64) -> u64 {
    let fixed =
        ELF_HEADER_SIZE + SYMBOL_SIZE + SECTION_NAMES.len() as u64 + 8 + 5 * u64::from(SECTION_HEADER_SIZE);
    fixed + u64::from(count) * (SLED_SIZE + SYMBOL_SIZE + 1) + name_bytes
}

/// Appends a map of the functions with ids 1 to `count`. `name_of` must give the same answer each time.
pub fn encode<'a>(count: u32, name_of: impl Fn(u32) -> &'a str, out: &mut impl Sink) {
    let ids = 1..=count;
    let sleds = SLED_SIZE * u64::from(count);
    let symbols = SYMBOL_SIZE * (u64::from(count) + 1);
    let strings = 1 + ids.clone().map(|id| name_of(id).len() as u64 + 1).sum::<u64>();
    let content_end = ELF_HEADER_SIZE + sleds + symbols + strings + SECTION_NAMES.len() as u64;
    let section_table = content_end.next_multiple_of(8);

    put_elf_header(section_table, out);
    for id in ids.clone() {
        address(id).put(out);
        address(id).put(out);
        out.put(&[0; 16]); // An entry sled of version 0, whose addresses are absolute.
    }
    out.put(&[0; SYMBOL_SIZE as usize]);
    let mut name_offset = 1u32;
    for id in ids.clone() {
        name_offset.put(out);
        out.put(&[0x12, 0, 1, 0]); // A global function in section 1: an absolute symbol would give no name.
        address(id).put(out);
        FUNCTION_SIZE.put(out);
        name_offset = name_offset.wrapping_add(name_of(id).len() as u32 + 1);
    }
    out.put(&[0]);
    for id in ids {
        for piece in name_of(id).as_bytes().chunks(64) {
            let mut changed = [0; 64];
            changed.iter_mut().zip(piece).for_each(|(place, &byte)| *place = harmless(byte));
            out.put(&changed[..piece.len()]);
        }
        out.put(&[0]);
    }
    out.put(SECTION_NAMES.as_bytes());
    out.put(&[0; 8][..(section_table - content_end) as usize]);

    out.put(&[0; SECTION_HEADER_SIZE as usize]);
    let mut offset = ELF_HEADER_SIZE;
    // Name offset, type, size, linked section, first global symbol, entry size.
    let sections: [(u32, u32, u64, u32, u32, u64); 4] = [
        (1, 1, sleds, 0, 0, 0),
        (16, 2, symbols, 3, 1, SYMBOL_SIZE),
        (24, 3, strings, 0, 0, 0),
        (32, 3, SECTION_NAMES.len() as u64, 0, 0, 0),
    ];
    for (name, section_type, size, link, info, entry_size) in sections {
        [name, section_type].iter().for_each(|field| field.put(out));
        // Symbols count only in a section that would be loaded.
        let flags = if section_type == 1 { 2 } else { 0 };
        [flags, 0, offset, size].iter().for_each(|field| field.put(out));
        [link, info].iter().for_each(|field| field.put(out));
        [1, entry_size].iter().for_each(|field| field.put(out));
        offset += size;
    }
}

fn put_elf_header(section_table: u64, out: &mut impl Sink) {
    out.put(b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0");
    // An x86-64 executable, whatever the machine: it holds no code, and every llvm-xray reads that kind.
    [2u16, 62].iter().for_each(|field| field.put(out));
    1u32.put(out);
    [0, 0, section_table].iter().for_each(|field| field.put(out));
    0u32.put(out);
    [ELF_HEADER_SIZE as u16, 0, 0, SECTION_HEADER_SIZE, 5, 4].iter().for_each(|field| field.put(out));
}
