//! What is done to an executable or a shared library once it is linked.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flightline_format::{names, sled};
use flightline_symbols::{Error, sleds};
use object::elf::{FileHeader64, SHN_LORESERVE, SHT_PROGBITS, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSegment, ObjectSymbol, U16, U32, U64, pod};

use crate::terminal::warn;

/// Each copy of the runtime has one static with this in its symbol, in any version.
const CONSTRUCTOR: &str = "7ON_LOAD";

/// Gives the file the names of its functions, and makes its sleds cheaper while they are off.
pub(super) fn finish(path: &Path) -> Result<()> {
    let mut elf = fs::read(path)?;
    let table = match flightline_symbols::table(&elf) {
        // The section also tells the runtime that `main` is Rust's.
        Err(Error::NoSleds) => names::encode(Vec::new()),
        table => table?,
    };
    let file = object::File::parse(&*elf)?;
    warn_of_second_runtime(&file);
    for offset in offsets_of_sleds(&file) {
        if let Some(head) = elf.get_mut(offset..offset + 2).filter(|head| **head == sled::JUMP) {
            head.copy_from_slice(&sled::PREFIXES);
        }
    }
    add_section(&mut elf, names::SECTION, &table)?;
    // Without truncating it, which some file systems take as a cue to write it out at once.
    Ok(OpenOptions::new().write(true).open(path)?.write_all(&elf)?)
}

fn warn_of_second_runtime(file: &object::File<'_>) {
    let names = file.symbols().filter_map(|symbol| symbol.name().ok());
    if names.filter(|name| name.contains(CONSTRUCTOR) && name.contains("10flightline")).count() > 1 {
        warn(format_args!(
            "the program has a version of the crate flightline that knows no sleds, or two versions, \
             and each will write a trace of its own: depend on version {} alone",
            env!("CARGO_PKG_VERSION")
        ));
    }
}

/// Where in the file each sled is.
fn offsets_of_sleds(file: &object::File<'_>) -> Vec<usize> {
    let offset_of = |address: u64| {
        file.segments().find_map(|segment| {
            let (within, (start, size)) = (address.checked_sub(segment.address())?, segment.file_range());
            (within < size).then_some((start + within) as usize)
        })
    };
    sleds::read(file).unwrap_or_default().iter().filter_map(|sled| offset_of(sled.address)).collect()
}

/// Appends `contents`, and then longer copies of the sections' names and headers.
fn add_section(elf: &mut Vec<u8>, name: &str, contents: &[u8]) -> Result<()> {
    let mut header = *FileHeader64::<LE>::parse(&**elf)?;
    let mut sections = header.section_headers(LE, &**elf)?.to_vec();
    ensure!(sections.len() + 1 < SHN_LORESERVE.into(), "it has too many sections");
    let of_names = sections.get_mut(header.shstrndx(LE, &**elf)? as usize).context("it has no sections")?;
    let old_names = of_names.data(LE, &**elf)?.to_vec();
    let mut append = |bytes: &[u8]| {
        let offset = elf.len().next_multiple_of(8);
        elf.resize(offset, 0);
        elf.extend(bytes);
        (U64::new(LE, offset as u64), U64::new(LE, bytes.len() as u64))
    };
    let (sh_offset, sh_size) = append(contents);
    (of_names.sh_offset, of_names.sh_size) = append(&[&old_names, name.as_bytes(), b"\0"].concat());
    sections.push(SectionHeader64 {
        sh_name: U32::new(LE, old_names.len() as u32),
        sh_type: U32::new(LE, SHT_PROGBITS),
        sh_offset,
        sh_size,
        sh_addralign: U64::new(LE, 8),
        // The first section is all zeros.
        ..sections[0]
    });
    (header.e_shoff, _) = append(pod::bytes_of_slice(&sections));
    header.e_shnum = U16::new(LE, sections.len() as u16);
    elf[..size_of_val(&header)].copy_from_slice(pod::bytes_of(&header));
    Ok(())
}
