//! The function symbols of an ELF file.
//!
//! The file is read and not mapped: one that somebody cuts short meanwhile would end the program with `SIGBUS`. No
//! crate reads ELF that way without the allocator.

use std::ops::Range;

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};

use super::file::{Access, File, Status};
use super::loaded::find_build_id;
use super::text::Buffer;

const SYMBOL_TABLE: u32 = 2;
const NOTES: u32 = 7;
const DYNAMIC_SYMBOL_TABLE: u32 = 11;

/// A struct of ELF's, of which any bytes are a value.
///
/// # Safety
///
/// That must be so.
pub(super) unsafe trait Plain: Copy {}
// SAFETY: an integer.
unsafe impl Plain for u8 {}
// SAFETY: it has only integers, as have the next three.
unsafe impl Plain for Elf64_Ehdr {}
// SAFETY: see above.
unsafe impl Plain for Elf64_Phdr {}
// SAFETY: see above.
unsafe impl Plain for Elf64_Shdr {}
// SAFETY: see above.
unsafe impl Plain for Elf64_Sym {}

/// The whole values in `bytes`.
pub(super) fn values_in<T: Plain>(bytes: &[u8]) -> impl Iterator<Item = T> {
    // SAFETY: each piece has the size of a `T`, and is one by `Plain`.
    bytes.chunks_exact(size_of::<T>()).map(|piece| unsafe { piece.as_ptr().cast::<T>().read_unaligned() })
}

/// A function in a symbol table.
#[derive(Clone, Copy)]
pub(crate) struct FunctionSymbol {
    pub(crate) address: u64,
    pub(crate) size: u64,
    /// Where its name is in the file.
    pub(crate) name_at: u64,
}

/// Which of a file's two tables to read.
#[derive(Clone, Copy)]
pub(crate) enum Symbols {
    All,
    /// A stripped file still names what it exports.
    Exported,
}

pub(crate) struct ElfFile {
    file: File,
    header: Elf64_Ehdr,
}

impl ElfFile {
    pub(crate) fn open<const N: usize>(path: &Buffer<N>) -> Option<Self> {
        // To open a device may have effects of its own.
        Status::of(path).ok().filter(Status::is_regular)?;
        let (file, mut bytes) = (File::open(path, Access::Read).ok()?, [0; size_of::<Elf64_Ehdr>()]);
        let count = file.descriptor.read_at(&mut bytes, 0).ok()?;
        let header = values_in(&bytes[..count]).next().filter(|_| bytes.starts_with(b"\x7fELF\x02"))?;
        Some(Self { file, header })
    }

    /// As it was when the file was opened.
    pub(crate) fn status(&self) -> Status {
        self.file.status
    }

    /// As many of the bytes from `offset` on as there are, and as fit in `room`.
    fn read<'a>(&self, offset: u64, room: &'a mut [u8]) -> &'a [u8] {
        let count = self.file.descriptor.read_at(room, offset).unwrap_or(0);
        &room[..count]
    }

    /// The text at `offset`, as far as it fits in `room`.
    pub(crate) fn text<'a>(&self, offset: u64, room: &'a mut [u8]) -> &'a [u8] {
        self.read(offset, room).split(|&byte| byte == 0).next().unwrap_or_default()
    }

    fn table<T: Plain>(&self, offset: u64, count: u16) -> impl Iterator<Item = T> {
        (0..u64::from(count)).map_while(move |index| {
            let mut room = [0; size_of::<Elf64_Shdr>()];
            values_in(self.read(offset.checked_add(index * size_of::<T>() as u64)?, &mut room)).next()
        })
    }

    fn sections(&self) -> impl Iterator<Item = Elf64_Shdr> {
        self.table(self.header.e_shoff, self.header.e_shnum)
    }

    /// What turns an offset into an address of the symbol table, for the code that is at `offsets` in the file.
    pub(crate) fn address_less_offset(&self, offsets: Range<u64>) -> Option<u64> {
        let mut segments = self.table::<Elf64_Phdr>(self.header.e_phoff, self.header.e_phnum);
        let code = segments.find(|it| {
            let overlaps =
                it.p_offset < offsets.end && offsets.start < it.p_offset.saturating_add(it.p_filesz);
            it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_X != 0 && overlaps
        })?;
        Some(code.p_vaddr.wrapping_sub(code.p_offset))
    }

    /// In hexadecimal, or empty.
    pub(crate) fn build_id(&self) -> Buffer<129> {
        let (mut id, mut room) = (Buffer::new(), [0; 512]);
        for notes in self.sections().filter(|section| section.sh_type == NOTES) {
            let size = room.len().min(notes.sh_size as usize);
            let alignment = notes.sh_addralign.clamp(4, 8) as usize;
            if let Some(bytes) = find_build_id(self.read(notes.sh_offset, &mut room[..size]), alignment) {
                bytes.iter().for_each(|byte| write!(id, "{byte:02x}"));
                break;
            }
        }
        id
    }

    /// The name of the file that its symbols were moved to, or nothing.
    pub(crate) fn debug_link(&self) -> Buffer<256> {
        let mut room = [0; 256];
        let link = self.sections().nth(self.header.e_shstrndx.into()).and_then(|names| {
            let name_at = |section: &Elf64_Shdr| names.sh_offset.wrapping_add(section.sh_name.into());
            self.sections().find(|section| self.text(name_at(section), &mut [0; 16]) == b".gnu_debuglink")
        });
        Buffer::of(link.map_or(&[][..], |link| self.text(link.sh_offset, &mut room)))
    }

    fn symbol_table(&self, which: Symbols) -> Option<Elf64_Shdr> {
        let kind = match which {
            Symbols::All => SYMBOL_TABLE,
            Symbols::Exported => DYNAMIC_SYMBOL_TABLE,
        };
        self.sections().find(|section| section.sh_type == kind)
    }

    pub(crate) fn has_all_symbols(&self) -> bool {
        self.symbol_table(Symbols::All).is_some()
    }

    /// Gives `take` each function that the file defines.
    pub(crate) fn each_function(&self, which: Symbols, mut take: impl FnMut(FunctionSymbol)) {
        const FUNCTION: u8 = 2;
        let Some(table) = self.symbol_table(which) else { return };
        let Some(names) = self.sections().nth(table.sh_link as usize) else { return };
        let mut room = [0; 1024 * size_of::<Elf64_Sym>()];
        let end = table.sh_offset.saturating_add(table.sh_size).min(self.file.status.size());
        for offset in (table.sh_offset..end).step_by(room.len()) {
            let size = room.len().min((end - offset) as usize);
            for symbol in values_in::<Elf64_Sym>(self.read(offset, &mut room[..size])) {
                if symbol.st_info & 0xf == FUNCTION && symbol.st_shndx != 0 && symbol.st_size != 0 {
                    let name_at = names.sh_offset.wrapping_add(symbol.st_name.into());
                    take(FunctionSymbol { address: symbol.st_value, size: symbol.st_size, name_at });
                }
            }
        }
    }
}
