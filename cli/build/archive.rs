//! Packs the runtime's object file into an archive that can be linked into any program.
//!
//! rustc's own archive will not do. It defines `rust_eh_personality`, as every Rust program does, and its copies of
//! `floor`, `fmod` and the like would replace those of a C program's libm.

use std::mem::offset_of;
use std::ops::Range;

use anyhow::{Context, Result};
use object::elf::{SHF_EXCLUDE, STB_WEAK, STV_HIDDEN};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol};

type Symbol = object::elf::Sym64<LittleEndian>;
type SectionHeader = object::elf::SectionHeader64<LittleEndian>;

const PUBLIC_PREFIXES: [&str; 4] = ["flightline_", "__xray_", "_ZN6__xray", "__wrap_"];

/// It stays visible, but out of the index: a program with a runtime of its own must not take ours for the sake of it.
const INTERPOSED: &str = "_Unwind_SetIP";

/// A function that each version of `std` has in a version of its own, and a name of the same length for ours.
const PERSONALITY: [&[u8; 19]; 2] = [b"rust_eh_personality", b"_flightline_eh_rust"];

const MAGIC: &[u8] = b"!<arch>\n";
const HEADER_SIZE: usize = 60;

pub(crate) fn of(mut object: Vec<u8>) -> Result<Vec<u8>> {
    rename_personality(&mut object)?;
    exclude_debug_information(&mut object)?;
    let names = hide_private_symbols(&mut object)?;

    // The index has a count, the offset of each symbol's member, and the names.
    let text: Vec<u8> = names.iter().flat_map(|name| name.bytes().chain([0])).collect();
    let index_size = (4 + 4 * names.len() + text.len()).next_multiple_of(2);
    let offset = (MAGIC.len() + HEADER_SIZE + index_size) as u32;
    let index =
        [&(names.len() as u32).to_be_bytes(), &offset.to_be_bytes().repeat(names.len())[..], &text].concat();
    Ok([MAGIC, &member("/", &index), &member("flightline.o/", &object)].concat())
}

fn member(name: &str, contents: &[u8]) -> Vec<u8> {
    let (size, mode) = (contents.len().next_multiple_of(2), 644);
    let mut member = format!("{name:<16}{:<12}{:<6}{:<6}{mode:<8}{size:<10}`\n", 0, 0, 0).into_bytes();
    member.extend(contents);
    member.resize(HEADER_SIZE + size, 0);
    member
}

fn section_range(object: &[u8], name: &str) -> Result<Range<usize>> {
    let range = object::File::parse(object)?.section_by_name(name).and_then(|section| section.file_range());
    let (start, size) = range.with_context(|| format!("the runtime's object has no {name}"))?;
    Ok(start as usize..(start + size) as usize)
}

/// Gives the public names. The other global symbols, such as those of `#[used]` statics, become weak and hidden.
fn hide_private_symbols(object: &mut [u8]) -> Result<Vec<String>> {
    let (mut public, mut private) = (Vec::new(), Vec::new());
    for symbol in object::File::parse(&*object)?.symbols().filter(|it| it.is_global() && !it.is_undefined()) {
        match symbol.name()? {
            name if PUBLIC_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) => {
                public.push(name.to_owned())
            }
            INTERPOSED => {}
            _ => private.push(symbol.index().0),
        }
    }
    let table = section_range(object, ".symtab")?;
    for index in private {
        let symbol = &mut object[table.start + index * size_of::<Symbol>()..];
        symbol[offset_of!(Symbol, st_info)] = STB_WEAK << 4 | symbol[offset_of!(Symbol, st_info)] & 0xf;
        symbol[offset_of!(Symbol, st_other)] = STV_HIDDEN;
    }
    Ok(public)
}

/// Also renames `DW.ref.rust_eh_personality` and its section group, through which unwinding finds the function.
fn rename_personality(object: &mut [u8]) -> Result<()> {
    let ([old, new], strings) = (PERSONALITY, section_range(object, ".strtab")?);
    for name in object[strings].split_mut(|&byte| byte == 0).filter(|name| name.ends_with(old)) {
        name.last_chunk_mut().into_iter().for_each(|end| *end = *new);
    }
    Ok(())
}

/// That of `std` is there whatever the profile says. It would add megabytes to a program, and time to its start.
fn exclude_debug_information(object: &mut [u8]) -> Result<()> {
    let file = ElfFile64::<LittleEndian>::parse(&*object)?;
    let headers = file.elf_header().e_shoff.get(LittleEndian) as usize;
    let debug =
        file.sections().filter(|section| section.name().is_ok_and(|name| name.starts_with(".debug_")));
    for index in debug.map(|section| section.index().0).collect::<Vec<_>>() {
        let flags = headers + index * size_of::<SectionHeader>() + offset_of!(SectionHeader, sh_flags);
        object[flags..].iter_mut().zip(SHF_EXCLUDE.to_le_bytes()).for_each(|(byte, flag)| *byte |= flag);
    }
    Ok(())
}
