//! What an ELF file tells the dynamic loader, and what it has to do with clang's runtime.

use std::fs::File;
use std::path::Path;

use object::elf::{DF_1_PIE, DT_FLAGS_1, DT_NEEDED, DT_RPATH, DT_RUNPATH, DT_SONAME};
use object::read::elf::{Dyn, ElfFile, FileHeader, ProgramHeader};
use object::{Architecture, Object, ObjectKind, ObjectSymbol, ReadCache, ReadRef};

/// The dynamic section of a program or a shared library.
#[derive(Clone, Debug)]
pub(super) struct Linkage {
    pub(super) architecture: Architecture,
    /// False for a program, and for a library that has clang's runtime in it and so plays the program's part.
    pub(super) is_library: bool,
    /// It has sleds and was built with `-fxray-shared`, so it takes a number when it is loaded.
    pub(super) registers: bool,
    pub(super) calls_dlopen: bool,
    pub(super) interpreter: Option<String>,
    pub(super) soname: Option<String>,
    pub(super) needed: Vec<String>,
    pub(super) rpath: Option<String>,
    pub(super) runpath: Option<String>,
}

impl Linkage {
    /// Reads only the parts of the file that it needs. A pipe or a device is never opened.
    pub(super) fn read(path: &Path) -> Option<Self> {
        let file = ReadCache::new(path.is_file().then(|| File::open(path))?.ok()?);
        Self::of(&object::File::parse(&file).ok()?)
    }

    /// `None` if the file has no dynamic section, or a damaged one.
    pub(super) fn of<'data, R: ReadRef<'data>>(file: &object::File<'data, R>) -> Option<Self> {
        match file {
            object::File::Elf32(file) => Self::of_elf(file),
            object::File::Elf64(file) => Self::of_elf(file),
            _ => None,
        }
    }

    fn of_elf<'data, Elf: FileHeader, R: ReadRef<'data>>(file: &ElfFile<'data, Elf, R>) -> Option<Self> {
        let (endian, data, sections) = (file.endian(), file.data(), file.elf_section_table());
        let (entries, strings) = sections.dynamic(endian, data).ok()??;
        let strings = sections.strings(endian, data, strings).ok()?;
        let owned = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let tagged = |tag| entries.iter().filter(move |entry| entry.tag32(endian) == Some(tag));
        let texts = |tag| -> Option<Vec<String>> {
            tagged(tag).map(|entry| strings.get(entry.val32(endian)?).ok().map(owned)).collect()
        };
        let imports = |name| file.dynamic_symbols().any(|it| it.is_undefined() && it.name() == Ok(name));
        let mut segments = file.elf_program_headers().iter();
        let interpreter = segments.find_map(|segment| segment.interpreter(endian, data).ok()?).map(owned);
        let soname = texts(DT_SONAME)?.pop();
        let is_pie = tagged(DT_FLAGS_1).any(|entry| entry.d_val(endian).into() & u64::from(DF_1_PIE) != 0);
        // libc has an interpreter too, so that it can be run.
        let is_shared =
            file.kind() == ObjectKind::Dynamic && !is_pie && (interpreter.is_none() || soname.is_some());
        let has_sleds = file.section_by_name(flightline_symbols::sleds::SECTION).is_some();
        let has_runtime = || {
            let mut symbols = file.dynamic_symbols().chain(file.symbols());
            symbols.any(|symbol| symbol.is_definition() && symbol.name() == Ok("__xray_patch"))
        };
        Some(Self {
            architecture: file.architecture(),
            is_library: is_shared && !(has_sleds && has_runtime()),
            registers: has_sleds && imports("__xray_register_dso"),
            calls_dlopen: imports("dlopen"),
            interpreter,
            soname,
            needed: texts(DT_NEEDED)?,
            rpath: texts(DT_RPATH)?.pop(),
            runpath: texts(DT_RUNPATH)?.pop(),
        })
    }
}
