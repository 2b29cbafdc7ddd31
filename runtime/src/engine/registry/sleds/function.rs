//! One function that has sleds.

use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use flightline_format::Text;

use super::module::Shared;
use crate::engine::platform::sleds::code::Writable;
use crate::engine::platform::sleds::room::with_room;
use crate::engine::platform::sleds::sled::{self, Kind, Sled, Targets};
use crate::engine::platform::sync::{AtomicBool, AtomicU32};
use crate::engine::platform::text::Buffer;
use crate::engine::registry::catalog::{Definition, FUNCTIONS};
use crate::engine::registry::{TracedFunction, intern_function};
use crate::value::TEXT_LIMIT;

/// What a program has asked for through the calls of clang's runtime.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Choice {
    None,
    Patched,
    Unpatched,
}

impl Choice {
    pub(crate) fn from_code(code: u8) -> Self {
        [Self::None, Self::Patched, Self::Unpatched][usize::from(code)]
    }
}

pub(crate) struct SledFunction {
    pub(crate) sleds: &'static [Sled],
    shared: Arc<Shared>,
    /// Where the call of its entry sled returns, or 0 while it is not armed.
    entry_end: usize,
    /// Its definition's, once it has been called.
    id: AtomicU32,
    /// Its word has been worked out at some time. SeqCst: see `policy::word::invalidate`.
    is_listed: AtomicBool,
    /// SeqCst, as the other things are that its word follows from.
    choice: AtomicU8,
    /// It has returned while a guard's call was open inside it, which ended that call early.
    pub(crate) returns_guards: AtomicBool,
    /// Only `policy::patching` changes these two, under the modules' lock.
    pub(crate) passes_filter: AtomicBool,
    pub(crate) patched: AtomicU8,
}

impl SledFunction {
    /// The bit of `patched` that says that all of its entry and exits are on.
    pub(crate) const ENTRY: u8 = 1;

    pub(super) fn new(sleds: &'static [Sled], shared: Arc<Shared>, choice: Choice) -> Self {
        Self {
            sleds,
            shared,
            entry_end: 0,
            id: AtomicU32::new(0),
            is_listed: AtomicBool::new(false),
            choice: AtomicU8::new(choice as u8),
            returns_guards: AtomicBool::new(false),
            passes_filter: AtomicBool::new(false),
            patched: AtomicU8::new(0),
        }
    }

    pub(crate) fn address(&self) -> usize {
        self.sleds[0].function()
    }

    fn address_in_file(&self) -> u64 {
        self.address().wrapping_sub(self.shared.bias) as u64
    }

    pub(super) fn is_left_out(&self) -> bool {
        self.shared.names().is_some_and(|names| names.leaves_out(self.address_in_file()))
    }

    /// Says whether all of its sleds could be armed. If not, none is ever switched on.
    pub(super) fn arm(&mut self, code: &Writable<'_>, targets: Targets) -> bool {
        let is_entry = |sled: &&Sled| matches!(sled.kind(), Some(Kind::Entry | Kind::EntryWithArgument));
        let mut entries = self.sleds.iter().filter(is_entry).map(|entry| entry.address() + sled::SIZE);
        if let (Some(end), None) = (entries.next(), entries.next())
            && self.sleds.iter().all(|sled| sled.arm(code, targets))
        {
            self.entry_end = end;
        }
        self.is_armed()
    }

    pub(crate) fn is_armed(&self) -> bool {
        self.entry_end != 0
    }

    /// Its id, if it has got one.
    pub(crate) fn id(&self) -> Option<u32> {
        // Acquire: as in `definition`.
        Some(self.id.load(Acquire)).filter(|&id| id != 0)
    }

    pub(crate) fn is_listed(&self) -> bool {
        self.is_listed.load(SeqCst)
    }

    pub(crate) fn choice(&self) -> Choice {
        Choice::from_code(self.choice.load(SeqCst))
    }

    pub(crate) fn choose(&self, choice: Choice) {
        self.choice.store(choice as u8, SeqCst);
    }

    /// Gives `take` its name, its file and its line. Without a symbol, it is named by its place.
    pub(crate) fn describe<T>(&self, take: impl FnOnce(Text<'_>, &str, u32) -> T) -> T {
        let (address, file_name) = (self.address_in_file(), &self.shared.file_name);
        match self.shared.names().and_then(|names| names.find(address)) {
            Some(found) => take(Text::limited(found.name, TEXT_LIMIT), found.file, found.line),
            None => take(Buffer::<288>::formatted(format_args!("{file_name}+{address:#x}")).as_text(), "", 0),
        }
    }
}

impl TracedFunction for SledFunction {
    fn word(&self) -> &AtomicU32 {
        // No sled reads the word of a function that is not armed.
        static UNARMED: AtomicU32 = AtomicU32::new(0);
        self.shared.word_at(self.entry_end).unwrap_or(&UNARMED)
    }

    fn add_to_list(&'static self) {
        self.is_listed.store(true, SeqCst);
    }

    fn is_wanted(&self) -> bool {
        self.choice() != Choice::Unpatched && !self.returns_guards.load(SeqCst)
    }

    /// A thread can be held up just past the entry sled, until that and the exits are off and the policy wants them again.
    fn is_ready(&self) -> bool {
        // Acquire: the exits were switched on before the bit was set.
        self.patched.load(Acquire) & Self::ENTRY != 0
    }

    fn definition(&'static self) -> Option<&'static Definition> {
        self.id().and_then(|id| FUNCTIONS.get(id)).or_else(|| {
            let definition = with_room(|| self.describe(intern_function))??;
            // Relaxed: the budget only ever misses it for a moment.
            definition.has_sleds.store(true, Relaxed);
            // Release: whoever reads the id must find the definition complete.
            self.id.store(definition.id(), Release);
            Some(definition)
        })
    }
}
