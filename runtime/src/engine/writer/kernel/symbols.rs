//! The symbols of a recording's samples: their ids and names, and which of them a file has.

use flightline_format::Text;
use flightline_format::event::KERNEL_MODULE;
use flightline_ring::KernelEvent;

use super::mappings::Mappings;
use super::module::Found;
use super::modules::Modules;
use super::samples::MAX_SYMBOLS;
use crate::engine::platform::OsResult;
use crate::engine::platform::memory::PageVec;
use crate::engine::platform::perf::log::Stack;
use crate::engine::platform::text::{Buffer, Escaped};

/// The first ids: an address of which nothing is known, any in the kernel, and any in code that no file holds.
const UNKNOWN: u32 = 1;
pub(super) const KERNEL: u32 = 2;
pub(super) const GENERATED: u32 = 3;

/// A record of a symbol must fit in what a block keeps free.
pub(super) const NAME_LIMIT: usize = 3072;
const MODULE_LIMIT: usize = 256;
/// Only a program that keeps loading libraries can reach it. Its later functions are unknown.
const MAX_TEXT: usize = 64 << 20;

/// Where some text is in [`Names::text`].
#[derive(Clone, Copy)]
struct Span {
    start: u32,
    len: u16,
    is_cut: bool,
}

struct Entry {
    name: Span,
    module: Span,
    /// The latest snapshot and part that has it.
    written_in: Option<(u32, u32)>,
    /// The latest measuring that has counted it.
    measured_in: u32,
}

/// Symbol `id` is entry number `id - 1`.
pub(super) struct Names {
    entries: PageVec<Entry>,
    text: PageVec<u8>,
}

impl Names {
    /// Gives the id of a new symbol.
    pub(super) fn add(&mut self, name: &[u8], module: &[u8]) -> u32 {
        let mut add = || {
            let (name, module) = (self.keep::<NAME_LIMIT>(name)?, self.keep::<MODULE_LIMIT>(module)?);
            self.entries.push(Entry { name, module, written_in: None, measured_in: 0 }).ok()?;
            Some(self.entries.len() as u32)
        };
        add().unwrap_or(UNKNOWN)
    }

    fn keep<const LIMIT: usize>(&mut self, bytes: &[u8]) -> Option<Span> {
        let (escaped, start) =
            (Buffer::<LIMIT>::formatted(format_args!("{}", Escaped(bytes))), self.text.len());
        let text = Some(escaped.as_str()).filter(|_| start < MAX_TEXT)?;
        text.bytes().try_for_each(|byte| self.text.push(byte)).ok()?;
        Some(Span { start: start as u32, len: text.len() as u16, is_cut: escaped.overflowed() })
    }

    fn text(&self, Span { start, len, is_cut }: Span) -> Text<'_> {
        Text::new(str::from_utf8(&self.text[start as usize..][..len.into()]).unwrap_or_default())
            .flagged(is_cut)
    }
}

pub(in crate::engine::writer) struct Symbols {
    modules: Modules,
    names: Names,
    snapshot: u32,
    measuring: u32,
}

impl Symbols {
    pub(in crate::engine::writer) fn new() -> OsResult<Self> {
        let mut names = Names { entries: PageVec::new()?, text: PageVec::new()? };
        // These fit in the first pages.
        names.add(b"", b"");
        names.add(b"", KERNEL_MODULE.as_bytes());
        names.add(b"", b"generated code");
        Ok(Self { modules: Modules::new()?, names, snapshot: 0, measuring: 0 })
    }

    /// Takes in those that threads have logged, at least up to the time `until`.
    pub(super) fn take_in_mappings(&mut self, until: u64, mappings: &impl Mappings) {
        self.modules.take_in_logged(until, mappings);
    }

    /// Fills the start of `ids` with the functions of `stack`, innermost first. Gives their number, and how many of the
    /// first are certain to have called each other.
    pub(super) fn of_stack(
        &mut self,
        stack: Stack<'_>,
        at: u64,
        mappings: &impl Mappings,
        ids: &mut [[u8; 4]; MAX_SYMBOLS],
    ) -> (usize, u8) {
        let Self { modules, names, .. } = self;
        ids[0] = modules.running_at(stack.running, at, mappings, names).unwrap_or(UNKNOWN).to_le_bytes();
        // The call is the instruction before a return address. A pointer to a function is no return address.
        let mut caller = |address: u64| modules.find(address.wrapping_sub(1), at, names);
        let direct = stack.top.and_then(&mut caller).filter(|found| found.has_more_code);
        let unbroken = 1 + u8::from(direct.is_some());
        let callers = direct.into_iter().chain(stack.callers.iter().map_while(|&address| caller(address)));
        let count =
            ids[1..].iter_mut().zip(callers).map(|(slot, Found { id, .. })| *slot = id.to_le_bytes()).count();
        (1 + count, unbroken)
    }

    /// From now on, no symbol is in the file.
    pub(in crate::engine::writer) fn begin_snapshot(&mut self) {
        self.snapshot += 1;
    }

    /// Notes that `part` has symbol `id`, and says whether that is news.
    pub(super) fn note_written(&mut self, id: u32, part: u32) -> bool {
        let file = (self.snapshot, part);
        self.names.entries[id as usize - 1].written_in.replace(file) != Some(file)
    }

    /// The event that names symbol `id`, for a sample at the time `at`.
    pub(super) fn event(&self, id: u32, at: u64) -> KernelEvent<'_> {
        let Entry { name, module, .. } = self.names.entries[id as usize - 1];
        KernelEvent::Symbol { at, id, name: self.names.text(name), module: self.names.text(module) }
    }

    pub(super) fn begin_measuring(&mut self) {
        self.measuring += 1;
    }

    /// The bytes of symbol `id` in a file, or 0 if this measuring has had it.
    pub(super) fn measure_once(&mut self, id: u32) -> usize {
        let before = std::mem::replace(&mut self.names.entries[id as usize - 1].measured_in, self.measuring);
        if before == self.measuring { 0 } else { self.event(id, 0).encoded_size() }
    }
}
