//! The file of a loaded object: its sections say where the sleds are, and what their functions are called.

use std::ffi::{CStr, CString, OsStr};
use std::fs::File;
use std::ops::{Deref, Range};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use super::code::Code;
use super::sled::Sled;
use crate::engine::platform::elf::{Plain, values_in};
use crate::engine::platform::loaded::{self, Object};
use crate::engine::platform::memory::{Mapping, page_size};
use crate::engine::platform::{OsError, OsResult};

const SLED_MAP: &str = "xray_instr_map";

/// What the loader said of an object. It may have been unloaded since.
pub(crate) struct Listed {
    pub(crate) is_executable: bool,
    pub(crate) is_ours: bool,
    path: CString,
    bias: usize,
    segments: Vec<libc::Elf64_Phdr>,
    /// Its notes, with the build id among them, and where the file has each.
    notes: Vec<(u64, Vec<u8>)>,
}

/// All objects that are loaded.
pub(crate) fn list() -> Vec<Listed> {
    let mut all = Vec::new();
    loaded::each_object(|object| {
        all.push(Listed {
            is_executable: object.is_executable,
            is_ours: object.is_ours(),
            path: object.path.to_owned(),
            bias: object.bias,
            segments: object.segments.to_vec(),
            notes: object.notes().map(|(segment, notes)| (segment.p_offset, notes.to_vec())).collect(),
        });
    });
    all
}

/// The executable's function `name`, if it exports one.
pub(crate) fn exported(name: &CStr) -> Option<usize> {
    // SAFETY: the name ends in a zero.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.addr();
    if address == 0 {
        // SAFETY: no arguments. The program must not take our failure for its own.
        unsafe { libc::dlerror() };
    }
    let mut is_the_executables = false;
    loaded::each_object(|object| is_the_executables |= object.is_executable && object.holds(address));
    is_the_executables.then_some(address)
}

fn read<T: Plain>(file: &File, offset: u64, count: usize) -> Option<Vec<T>> {
    const LARGEST_TABLE: usize = 64 << 20;
    let mut bytes = vec![0; count.checked_mul(size_of::<T>()).filter(|&size| size <= LARGEST_TABLE)?];
    file.read_exact_at(&mut bytes, offset).ok()?;
    Some(values_in(&bytes).collect())
}

impl Listed {
    fn object(&self) -> Object<'_> {
        Object {
            is_executable: self.is_executable,
            path: &self.path,
            bias: self.bias,
            segments: &self.segments,
        }
    }

    pub(crate) fn holds(&self, address: usize) -> bool {
        self.object().holds(address)
    }

    /// An address by which [`Listed::holds`] knows it.
    pub(crate) fn start(&self) -> usize {
        self.object()
            .segments_of(libc::PT_LOAD)
            .next()
            .map_or(0, |first| self.object().addresses_of(first).start)
    }

    pub(crate) fn bias(&self) -> usize {
        self.bias
    }

    pub(crate) fn file_name(&self) -> &[u8] {
        let name = self.path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        if self.is_executable { crate::engine::platform::process::program_name() } else { name }
    }

    /// Keeps it loaded for good, and says whether it was still loaded.
    pub(crate) fn pin(&self) -> bool {
        type Dlopen = unsafe extern "C" fn(*const libc::c_char, libc::c_int) -> *mut libc::c_void;
        // Looked up, because the linker warns of each static executable that names it.
        // SAFETY: the name ends in a zero.
        let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"dlopen".as_ptr()) };
        // SAFETY: that is the function's type, and null is `None`.
        let dlopen = unsafe { std::mem::transmute::<*mut libc::c_void, Option<Dlopen>>(address) };
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
        // SAFETY: the path ends in a zero, and with these flags nothing is loaded.
        dlopen.is_some_and(|dlopen| !unsafe { dlopen(self.path.as_ptr(), flags) }.is_null())
    }

    /// Opens its file, unless that is gone or is another by now.
    pub(crate) fn open(&self) -> Option<Image<'_>> {
        if !self.is_executable {
            return self.open_at(&self.path);
        }
        // The first is the loader, if that was run by hand.
        self.open_at(c"/proc/self/exe").or_else(|| {
            // SAFETY: no arguments are pointers.
            let path = unsafe { libc::getauxval(libc::AT_EXECFN) } as *const libc::c_char;
            // SAFETY: it is a string that the kernel or the loader left on the first stack.
            self.open_at((!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?)
        })
    }

    fn open_at(&self, path: &CStr) -> Option<Image<'_>> {
        let file = File::open(OsStr::from_bytes(path.to_bytes())).ok()?;
        let header = read::<libc::Elf64_Ehdr>(&file, 0, 1)?[0];
        let segments = read::<libc::Elf64_Phdr>(&file, header.e_phoff, header.e_phnum.into())?;
        let place = |segment: &libc::Elf64_Phdr| [segment.p_offset, segment.p_vaddr, segment.p_memsz];
        let is_same = segments.iter().map(place).eq(self.segments.iter().map(place))
            && self
                .notes
                .iter()
                .all(|(offset, notes)| read(&file, *offset, notes.len()).as_ref() == Some(notes));
        let sections =
            read::<libc::Elf64_Shdr>(&file, header.e_shoff, header.e_shnum.into()).filter(|_| is_same)?;
        let names = sections.get(usize::from(header.e_shstrndx))?;
        let section_names = read(&file, names.sh_offset, names.sh_size as usize)?;
        Some(Image { listed: self, file, sections, section_names })
    }
}

/// The open file of a [`Listed`] object.
pub(crate) struct Image<'a> {
    listed: &'a Listed,
    file: File,
    sections: Vec<libc::Elf64_Shdr>,
    section_names: Vec<u8>,
}

impl Image<'_> {
    fn section(&self, name: &str) -> Option<&libc::Elf64_Shdr> {
        self.sections.iter().find(|section| {
            let found = self.section_names.get(section.sh_name as usize..).unwrap_or_default();
            CStr::from_bytes_until_nul(found).is_ok_and(|found| found.to_bytes() == name.as_bytes())
        })
    }

    fn sled_map(&self) -> Option<Range<usize>> {
        let (section, object) = (self.section(SLED_MAP)?, self.listed.object());
        let start = object.bias.wrapping_add(section.sh_addr as usize);
        let map = start..start.checked_add(section.sh_size as usize)?;
        let holds_map = |segment: Range<usize>| segment.contains(&map.start) && map.end <= segment.end;
        let mut segments = object.segments_of(libc::PT_LOAD).map(|segment| object.addresses_of(segment));
        (!map.is_empty() && segments.any(holds_map)).then_some(map)
    }

    pub(crate) fn has_sleds(&self) -> bool {
        self.sled_map().is_some()
    }

    /// Its sleds, and the code that they are in.
    ///
    /// # Safety
    ///
    /// The object stays loaded for as long as either is used.
    pub(crate) unsafe fn sleds(&self) -> Option<(&'static [Sled], Code)> {
        let (map, object) = (self.sled_map()?, self.listed.object());
        let code = object.segments_of(libc::PT_LOAD).filter(|segment| segment.p_flags & libc::PF_X != 0);
        let code = code.map(|segment| (object.addresses_of(segment), segment.p_flags & libc::PF_W != 0));
        // SAFETY: the map is within a loaded segment and never written, a `Sled` is any bytes, and the caller vouches for the rest.
        Some(unsafe {
            (std::slice::from_raw_parts(map.start as _, map.len() / size_of::<Sled>()), Code::new(code))
        })
    }

    /// The content of the section `name`.
    pub(crate) fn map_section(&self, name: &str) -> Option<Mapped> {
        self.section(name)
            .and_then(|section| self.map(section.sh_offset as usize, section.sh_size as usize).ok())
    }

    #[cfg(flightline_standalone)]
    pub(crate) fn map_whole(&self) -> Option<Mapped> {
        self.map(0, self.file.metadata().ok()?.len() as usize).ok()
    }

    fn map(&self, offset: usize, size: usize) -> OsResult<Mapped> {
        // A page past the end of the file would be a SIGBUS.
        if self.file.metadata().map_or(0, |it| it.len()) < offset.saturating_add(size) as u64 {
            return Err(OsError::DAMAGED);
        }
        let skipped = offset % page_size();
        let source = (self.file.as_raw_fd(), offset - skipped);
        let mapping = Mapping::placed(0, skipped + size, libc::PROT_READ, libc::MAP_PRIVATE, source)?;
        Ok(Mapped { mapping, part: skipped..skipped + size })
    }
}

/// A part of an object's file, which is read from the disk only as it is touched.
pub(crate) struct Mapped {
    mapping: Mapping,
    part: Range<usize>,
}

impl Deref for Mapped {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the part is mapped. Whoever writes to the file of a loaded object changes its running code as well.
        unsafe { std::slice::from_raw_parts(self.mapping.start().add(self.part.start), self.part.len()) }
    }
}
