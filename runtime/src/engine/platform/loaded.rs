//! The executable and the shared libraries that are loaded.

use std::ffi::{CStr, c_void};
use std::ops::Range;

/// One of them, for as long as the loader keeps it from being unloaded.
#[derive(Clone, Copy)]
pub(crate) struct Object<'a> {
    pub(crate) is_executable: bool,
    /// Empty for the executable.
    #[cfg_attr(not(flightline_sleds), allow(dead_code, reason = "only sleds are looked up in files"))]
    pub(super) path: &'a CStr,
    /// What the loader has added to the addresses in its file.
    pub(super) bias: usize,
    pub(super) segments: &'a [libc::Elf64_Phdr],
}

/// Gives `visit` each object, the executable first. It takes the loader's lock, and so is not for signal handlers.
pub(crate) fn each_object(mut visit: impl FnMut(Object<'_>)) {
    type Visit<'a> = (bool, &'a mut dyn FnMut(Object<'_>));

    extern "C" fn pass_on(object: *mut libc::dl_phdr_info, _size: usize, visit: *mut c_void) -> i32 {
        // SAFETY: the loader passes a description of a loaded object, and the pointer that `each_object` gave it.
        let (object, (is_first, visit)) = unsafe { (&*object, &mut *visit.cast::<Visit<'_>>()) };
        // SAFETY: a name ends in a zero.
        let path = if object.dlpi_name.is_null() { c"" } else { unsafe { CStr::from_ptr(object.dlpi_name) } };
        visit(Object {
            // glibc lists only the caller's namespace, and one from `dlmopen` begins with a library.
            is_executable: std::mem::take(is_first) && (path.is_empty() || cfg!(not(target_env = "gnu"))),
            path,
            bias: object.dlpi_addr as usize,
            // SAFETY: the description gives the address and the number of the object's program headers.
            segments: unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) },
        });
        0
    }

    let mut visit: Visit<'_> = (true, &mut visit);
    // SAFETY: `pass_on` takes the pointer for what it is.
    unsafe { libc::dl_iterate_phdr(Some(pass_on), (&raw mut visit).cast()) };
}

impl<'a> Object<'a> {
    pub(super) fn segments_of(self, kind: u32) -> impl Iterator<Item = &'a libc::Elf64_Phdr> {
        self.segments.iter().filter(move |segment| segment.p_type == kind)
    }

    pub(super) fn addresses_of(self, segment: &libc::Elf64_Phdr) -> Range<usize> {
        let start = self.bias.wrapping_add(segment.p_vaddr as usize);
        start..start + segment.p_memsz as usize
    }

    pub(crate) fn holds(self, address: usize) -> bool {
        self.segments_of(libc::PT_LOAD).any(|segment| self.addresses_of(segment).contains(&address))
    }

    /// Whether this copy of the runtime is in it.
    pub(crate) fn is_ours(self) -> bool {
        self.holds(find_build_id as *const () as usize)
    }

    /// Its segments of notes, each with its header.
    pub(super) fn notes(self) -> impl Iterator<Item = (&'a libc::Elf64_Phdr, &'a [u8])> {
        self.segments_of(libc::PT_NOTE).filter_map(move |segment| {
            let range = Some(self.addresses_of(segment)).filter(|range| self.holds(range.start))?;
            // SAFETY: these notes are loaded with their object, and never written.
            Some((segment, unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) }))
        })
    }

    pub(super) fn build_id(self) -> Option<&'a [u8]> {
        self.notes().find_map(|(segment, notes)| find_build_id(notes, segment.p_align.max(4) as usize))
    }
}

pub(super) fn find_build_id(mut notes: &[u8], alignment: usize) -> Option<&[u8]> {
    const NT_GNU_BUILD_ID: usize = 3;
    loop {
        let field = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (name_size, size, kind) = (field(0)?, field(4)?, field(8)?);
        let start = (12 + name_size).next_multiple_of(alignment);
        if kind == NT_GNU_BUILD_ID && notes.get(12..12 + name_size) == Some(b"GNU\0") {
            return notes.get(start..start + size);
        }
        notes = notes.get((start + size).next_multiple_of(alignment)..)?;
    }
}
