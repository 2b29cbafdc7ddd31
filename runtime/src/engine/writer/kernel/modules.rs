//! From an address to its function, through the symbol table of the executable or the library that it is in.
//!
//! Addresses are looked up as soon as they are sampled, while their library is still loaded and its file still there.

use std::ops::Range;

use flightline_format::path::debug_files;

use super::symbols::{NAME_LIMIT, Names};
use crate::engine::platform::elf::{ElfFile, FunctionSymbol, Symbols};
use crate::engine::platform::file::Status;
use crate::engine::platform::maps::{self, CodeMapping};
use crate::engine::platform::memory::{PageBox, PageVec};
use crate::engine::platform::text::PathBuffer;
use crate::engine::platform::{OsResult, clock};

/// The kernel tells of the libraries that a sampled thread loads. For those of other threads, the list is read again
/// when a thread runs in no known module, and now and then. Each may take one part in so many of the time.
const SHARE_FOR_UNKNOWN: u64 = 20;
const SHARE_FOR_ROUTINE: u64 = 2000;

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

struct Module {
    addresses: Range<u64>,
    /// The address at which its file would begin.
    origin: u64,
    inode: u64,
    path: PageBox<PathBuffer>,
    /// It is made at the first sample, and is `None` if no file has the module's symbols.
    index: Option<Option<Index>>,
    /// The symbol for all of its code that has none, or 0 until that is sampled.
    nameless: u32,
}

impl Module {
    fn file_name(&self) -> &[u8] {
        let path = self.path.bytes();
        let name = path.strip_suffix(b" (deleted)").unwrap_or(path).rsplit(|&byte| byte == b'/').next();
        match name.unwrap_or_default() {
            [b'[', word @ .., b']'] => word,
            _ if self.inode == 0 => b"generated code",
            name => name,
        }
    }

    /// Opens its file, unless that is gone or is another by now. The executable is never gone.
    fn open(&self) -> Option<(ElfFile, PathBuffer)> {
        // An overlay file system may show other high bits to `stat`.
        let is_it = |file: &ElfFile| file.status().inode() as u32 == self.inode as u32;
        let paths = [b"/proc/thread-self/exe", self.path.bytes()].into_iter().filter(|_| self.inode != 0);
        paths.map(PathBuffer::of).find_map(|path| Some((ElfFile::open(&path).filter(is_it)?, path)))
    }

    /// The separate debug file of `stripped`, if one of the same build is installed.
    fn open_debug_file(&self, stripped: &ElfFile) -> Option<(ElfFile, PathBuffer)> {
        let (build_id, link, path) = (stripped.build_id(), stripped.debug_link(), self.path.bytes());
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

    fn find(&mut self, address: u64, names: &mut Names) -> Found {
        let mut index = self.index.take().unwrap_or_else(|| self.read_index());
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
    fn is_rewritten(&self) -> bool {
        let Some(Some(index)) = &self.index else { return false };
        Status::of(&self.path).is_ok_and(|status| version(status) != index.version)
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

/// All that have code, by address.
pub(super) struct Modules {
    all: PageVec<Module>,
    /// When the kernel's list was last read, and how long that took.
    listed_ns: u64,
    listing_took_ns: u64,
}

impl Modules {
    pub(super) fn new() -> OsResult<Self> {
        Ok(Self { all: PageVec::new()?, listed_ns: 0, listing_took_ns: 0 })
    }

    /// Takes in a mapping that a thread has just made.
    pub(super) fn note_new(&mut self, mapping: &CodeMapping<'_>) {
        self.all.retain(|module| module.inode != mapping.inode || !module.is_rewritten());
        self.note(mapping);
    }

    fn note(&mut self, &CodeMapping { ref addresses, offset, inode, path }: &CodeMapping<'_>) {
        let origin = if inode == 0 { 0 } else { addresses.start.wrapping_sub(offset) };
        let touches = |module: &Module| {
            module.addresses.start <= addresses.end && addresses.start <= module.addresses.end
        };
        // A change of protection cuts a mapping into pieces.
        let is_same = |module: &Module| {
            (module.inode, module.origin) == (inode, origin) && (inode != 0 || touches(module))
        };
        let known = self.all.iter().find(|module| is_same(module)).map(|module| module.addresses.clone());
        let all = known
            .as_ref()
            .map_or(addresses.clone(), |it| it.start.min(addresses.start)..it.end.max(addresses.end));
        if known.as_ref() == Some(&all) {
            return;
        }
        let mut kept = false;
        self.all.retain(|module| {
            let grows = is_same(module) && !std::mem::replace(&mut kept, true);
            if grows {
                module.addresses = all.clone();
            }
            grows || module.addresses.end <= all.start || all.end <= module.addresses.start
        });
        if let (false, Ok(path)) = (kept, PageBox::new(PathBuffer::of(path))) {
            drop(self.all.push(Module { addresses: all, origin, inode, path, index: None, nameless: 0 }));
        }
        self.all.sort_unstable_by_key(|module| module.addresses.start);
    }

    /// Reads the kernel's list, unless that would take more than one part in `share` of the time.
    fn list_if_affordable(&mut self, share: u64) {
        let began = clock::monotonic_ns();
        if began >= self.listed_ns + share * self.listing_took_ns {
            maps::each_code_mapping(|mapping| self.note(&mapping));
            // A writer that had to wait for a core must not put off the next reading for long.
            self.listed_ns = clock::monotonic_ns();
            self.listing_took_ns = (self.listed_ns - began).min(2 * self.listing_took_ns + 100_000);
        }
    }

    pub(super) fn find(&mut self, address: u64, names: &mut Names) -> Option<Found> {
        let last = self.all.partition_point(|module| module.addresses.start <= address).checked_sub(1)?;
        Some(&mut self.all[last])
            .filter(|it| it.addresses.contains(&address))
            .map(|it| it.find(address, names))
    }

    /// The symbol of an address at which a thread has run, and which so must be in some module.
    pub(super) fn running_at(&mut self, address: u64, names: &mut Names) -> Option<u32> {
        self.list_if_affordable(SHARE_FOR_ROUTINE);
        let found = self.find(address, names).or_else(|| {
            self.list_if_affordable(SHARE_FOR_UNKNOWN);
            self.find(address, names)
        });
        found.map(|found| found.id)
    }
}
