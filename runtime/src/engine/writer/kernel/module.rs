//! From an address to its function, through the symbol table of the executable or the library that it is in.
//!
//! Addresses are looked up as soon as they are sampled, while their library is still loaded and its file still there.

use std::ops::Range;

use flightline_format::path::debug_files;

use super::symbols::{GENERATED, NAME_LIMIT, Names};
use crate::engine::platform::elf::{ElfFile, FunctionSymbol, Symbols};
use crate::engine::platform::file::Status;
use crate::engine::platform::maps::CodeMapping;
use crate::engine::platform::memory::{PageBox, PageVec};
use crate::engine::platform::text::PathBuffer;
use crate::engine::recording::mailbox::MAILBOX;

/// The function that an address is in.
#[derive(Clone, Copy)]
pub(super) struct Found {
    pub(super) id: u32,
    /// The address is in a function that has a symbol, and is not its last byte.
    pub(super) has_more_code: bool,
}

struct Function {
    symbol: FunctionSymbol,
    /// 0 until it is sampled.
    id: u32,
}

/// Tells a file from another of its path, and from itself once it is rewritten.
type Version = [u64; 3];

fn version(status: Status) -> Version {
    [status.inode(), status.size(), status.modified_ns()]
}

/// The functions of a module, by address.
struct Index {
    functions: PageVec<Function>,
    /// What turns an address of the process into one of theirs.
    shift: u64,
    /// The file that has their names. It is opened for each, so that the writer holds no descriptor for a library.
    source: PageBox<PathBuffer>,
    source_version: Version,
    /// That of the module's own file.
    version: Version,
}

pub(super) struct Module {
    pub(super) addresses: Range<u64>,
    /// The times at which it is known to have been there.
    pub(super) times: Range<u64>,
    /// The latest time at which a thread's log says that its file was mapped, or 0.
    pub(super) logged_at: u64,
    /// The address at which its file would begin.
    origin: u64,
    inode: u64,
    /// `None` for generated code.
    path: Option<PageBox<PathBuffer>>,
    /// It is made at the first sample, and is `None` if no file has the module's symbols.
    index: Option<Option<Index>>,
    /// The symbol for all of its code that has none, or 0 until that is sampled.
    nameless: u32,
}

impl Module {
    pub(super) fn new(mapping: &CodeMapping<'_>, since: u64) -> Option<Self> {
        let (path, nameless) = match mapping.is_generated() {
            true => (None, GENERATED),
            false => (Some(PageBox::new(PathBuffer::of(mapping.path)).ok()?), 0),
        };
        let (addresses, origin, inode) = (mapping.addresses.clone(), mapping.origin(), mapping.inode);
        Some(Self {
            addresses,
            times: since..u64::MAX,
            logged_at: 0,
            origin,
            inode,
            path,
            index: None,
            nameless,
        })
    }

    pub(super) fn is_generated(&self) -> bool {
        self.path.is_none()
    }

    /// Whether `mapping` is a part of it. A change of protection cuts a mapping into pieces.
    pub(super) fn has(&self, mapping: &CodeMapping<'_>) -> bool {
        match mapping.is_generated() {
            true => self.is_generated(),
            false => !self.is_generated() && (self.inode, self.origin) == (mapping.inode, mapping.origin()),
        }
    }

    fn path(&self) -> &[u8] {
        self.path.as_ref().map_or(&[], |path| path.bytes())
    }

    fn file_name(&self) -> &[u8] {
        let path = self.path();
        let name = path.strip_suffix(b" (deleted)").unwrap_or(path).rsplit(|&byte| byte == b'/').next();
        match name.unwrap_or_default() {
            [b'[', word @ .., b']'] => word,
            name => name,
        }
    }

    /// Opens its file, unless that is gone or is another by now. The executable is never gone.
    fn open(&self) -> Option<(ElfFile, PathBuffer)> {
        // An overlay file system may show other high bits to `stat`.
        let is_it = |file: &ElfFile| file.status().inode() as u32 == self.inode as u32;
        let open = |path: &[u8]| {
            let path = Some(PathBuffer::of(path)).filter(|_| self.inode != 0)?;
            Some((ElfFile::open(&path).filter(is_it)?, path))
        };
        match (open(b"/proc/thread-self/exe"), open(self.path())) {
            // Two file systems may have the same number for an inode.
            (Some(executable), Some(own)) if version(executable.0.status()) != version(own.0.status()) => {
                Some(own)
            }
            (executable, own) => executable.or(own),
        }
    }

    /// The separate debug file of `stripped`, if one of the same build is installed.
    fn open_debug_file(&self, stripped: &ElfFile) -> Option<(ElfFile, PathBuffer)> {
        let (build_id, link, path) = (stripped.build_id(), stripped.debug_link(), self.path());
        let folder = &path[..path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)];
        let belongs = |file: &ElfFile| file.has_all_symbols() && file.build_id().bytes() == build_id.bytes();
        debug_files(folder, build_id.bytes(), link.bytes()).filter(|_| !build_id.bytes().is_empty()).find_map(
            |pieces| {
                let mut path = PathBuffer::new();
                pieces.into_iter().for_each(|piece| path.push(piece));
                Some((ElfFile::open(&path).filter(belongs)?, path))
            },
        )
    }

    fn read_index(&self) -> Option<Index> {
        let own = self.open()?;
        let offsets =
            self.addresses.start.wrapping_sub(self.origin)..self.addresses.end.wrapping_sub(self.origin);
        let shift = own.0.address_less_offset(offsets)?.wrapping_sub(self.origin);
        let own_version = version(own.0.status());
        let (file, path) =
            if own.0.has_all_symbols() { own } else { self.open_debug_file(&own.0).unwrap_or(own) };
        let mut functions = PageVec::new().ok()?;
        let which = if file.has_all_symbols() { Symbols::All } else { Symbols::Exported };
        file.each_function(which, |symbol| drop(functions.push(Function { symbol, id: 0 })));
        functions.sort_unstable_by_key(|function| function.symbol.address);
        let (source, source_version) = (PageBox::new(path).ok()?, version(file.status()));
        Some(Index { functions, shift, source, source_version, version: own_version })
    }

    pub(super) fn find(&mut self, address: u64, names: &mut Names) -> Found {
        let mut index = self.index.take().unwrap_or_else(|| MAILBOX.compute(|| self.read_index()));
        let found =
            index.as_mut().and_then(|index| index.find(address, |name| names.add(name, self.file_name())));
        self.index = Some(index);
        found.unwrap_or_else(|| {
            if self.nameless == 0 {
                self.nameless = names.add(b"", self.file_name());
            }
            Found { id: self.nameless, has_more_code: false }
        })
    }

    /// Whether somebody has written over its file since its symbols were read.
    pub(super) fn is_rewritten(&self) -> bool {
        let (Some(path), Some(Some(index))) = (&self.path, &self.index) else { return false };
        Status::of(path).is_ok_and(|status| version(status) != index.version)
    }
}

impl Index {
    /// `add` gives a name its id.
    fn find(&mut self, address: u64, add: impl FnOnce(&[u8]) -> u32) -> Option<Found> {
        let address = address.wrapping_add(self.shift);
        let last = self.functions.partition_point(|it| it.symbol.address <= address).checked_sub(1)?;
        let FunctionSymbol { address: start, size, .. } = self.functions[last].symbol;
        let left = size.checked_sub(address - start).filter(|&left| left != 0)?;
        if self.functions[last].id == 0 {
            let file =
                ElfFile::open(&self.source).filter(|file| version(file.status()) == self.source_version)?;
            let mut room = [0; NAME_LIMIT];
            // Of several names for one function, such as `__libc_malloc` and `malloc`, the plainest is the known one.
            let aliases =
                self.functions[..=last].iter().rev().take_while(|it| it.symbol.address == start).take(16);
            let plainest = aliases.map(|it| it.symbol.name_at).min_by_key(|&name_at| {
                let name = file.text(name_at, &mut room);
                (name.iter().take_while(|&&byte| byte == b'_').count(), name.len(), name_at)
            })?;
            self.functions[last].id = add(file.text(plainest, &mut room));
        }
        Some(Found { id: self.functions[last].id, has_more_code: left > 1 })
    }
}
