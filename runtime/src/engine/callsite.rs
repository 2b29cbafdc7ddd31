//! The word that each traced function checks, and how it gets its value.
//!
//! | Word | Meaning |
//! |---|---|
//! | 0 | off |
//! | 1 | unresolved: the next call works out what it should be |
//! | `id << 4` | on: the low half of the entry's record, ready made |
//! | `id << 4 \| 1`, with flags | on, by way of the slow path |
//!
//! Whatever changes the answer, be it `start`, a filter or the budget, only sets every word to unresolved.

use std::panic::Location;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

use flightline_format::Text;

use super::catalog::{Entry, FUNCTIONS, SITES};
use super::hot::{self, Call};
use super::sys::KeepErrno;
use super::sys::text::Buffer;
use super::{Details, Outcome, filter, names, persist, record, session, trigger};
use crate::value::TEXT_LIMIT;

pub(super) const OFF: u32 = 0;
pub(super) const SLOW: u32 = 1;
pub(super) const UNRESOLVED: u32 = SLOW;
/// A trigger needs the call's duration.
pub(super) const TIMED: u32 = 1 << 1;
/// The call goes to ITT.
pub(super) const MIRRORED: u32 = 1 << 2;
/// The call goes nowhere else.
pub(super) const UNRECORDED: u32 = 1 << 3;
pub(super) const ID_SHIFT: u32 = 4;

/// The callsites that have been reached, linked through `next`.
static REACHED: AtomicPtr<Callsite> = AtomicPtr::new(ptr::null_mut());
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Makes every function work out its word again.
pub(super) fn invalidate() {
    // SeqCst, here and in `resolve`: a word that is worked out from the old state is either stored before the
    // store below, or its thread then sees the new generation and starts over.
    GENERATION.fetch_add(1, SeqCst);
    // SAFETY: the list holds only statics.
    let link = |link: &AtomicPtr<Callsite>| unsafe { link.load(SeqCst).as_ref() };
    let callsites = std::iter::successors(link(&REACHED), |callsite| link(&callsite.next));
    for word in callsites.map(|callsite| &callsite.word).chain(FUNCTIONS.entries().map(|entry| &entry.word)) {
        word.store(UNRESOLVED, SeqCst);
    }
}

/// A function as the engine sees it, whether it was compiled in or registered.
pub(super) trait Traced: Sync + 'static {
    fn word(&self) -> &AtomicU32;

    /// Makes sure that [`invalidate`] finds the word.
    fn enlist(&'static self);

    /// Its entry in the catalog, unless that is full.
    fn entry(&'static self) -> Option<&'static Entry>;

    /// The word, worked out if need be. It stays unresolved only if the function can get no id.
    fn resolve(&'static self) -> u32 {
        let known = self.word().load(Acquire);
        if known != UNRESOLVED {
            return known;
        }
        let _errno = KeepErrno::new();
        self.enlist();
        loop {
            let generation = GENERATION.load(SeqCst);
            let word = decide(|| self.entry());
            self.word().store(word, SeqCst);
            if GENERATION.load(SeqCst) == generation {
                return word;
            }
        }
    }
}

fn decide(entry: impl FnOnce() -> Option<&'static Entry>) -> u32 {
    #[cfg(feature = "itt")]
    let mirrored = crate::neighbours::itt::wants_calls();
    #[cfg(not(feature = "itt"))]
    let mirrored = false;
    let recording = session::is_enabled();
    if !recording && !mirrored {
        return OFF;
    }
    let Some(entry) = entry() else { return UNRESOLVED };
    if !filter::records(entry.name()) {
        return OFF;
    }
    let timed = recording && trigger::watch(entry);
    let recorded = recording && !entry.is_muted();
    let flags = [(timed, TIMED), (mirrored, MIRRORED), (!recorded, UNRECORDED)];
    match flags.into_iter().filter(|&(set, _)| set).fold(0, |flags, (_, flag)| flags | flag) {
        _ if !recorded && !mirrored => OFF,
        0 => entry.id() << ID_SHIFT,
        flags => entry.id() << ID_SHIFT | flags | SLOW,
    }
}

fn intern_function(name: Text<'_>, file: &str, line: u32) -> Option<&'static Entry> {
    FUNCTIONS.intern(name, Text::limited(file, TEXT_LIMIT), line, persist::append)
}

/// The static that `#[traced]` and `span!` declare for each function.
#[doc(hidden)]
#[repr(C)]
pub struct Callsite {
    word: AtomicU32,
    id: AtomicU32,
    next: AtomicPtr<Callsite>,
    name: fn() -> &'static str,
    file: &'static str,
    line: u32,
    name_is_item_path: bool,
    enlisted: AtomicBool,
}

impl Callsite {
    /// A function that is shown as `name`.
    pub const fn new(name: fn() -> &'static str, file: &'static str, line: u32) -> Self {
        Self {
            word: AtomicU32::new(UNRESOLVED),
            id: AtomicU32::new(0),
            next: AtomicPtr::new(ptr::null_mut()),
            name,
            file,
            line,
            name_is_item_path: false,
            enlisted: AtomicBool::new(false),
        }
    }

    /// The function that holds the item whose `type_name` is `path`.
    pub const fn of_item(path: fn() -> &'static str, file: &'static str, line: u32) -> Self {
        Self { name_is_item_path: true, ..Self::new(path, file, line) }
    }

    /// Whether a call may be recorded.
    #[inline(always)]
    pub fn is_live(&'static self) -> bool {
        is_live(self)
    }

    /// Begins a call.
    #[inline(always)]
    pub fn enter(&'static self) -> Call {
        hot::enter(self)
    }

    /// Begins a call that has details.
    #[inline]
    pub(crate) fn enter_with(&'static self, details: Details<'_>) -> Call {
        hot::enter_with(self, details)
    }

    /// Ends an asynchronous call.
    #[inline]
    pub(crate) fn end_task(&'static self, task: u64, outcome: Outcome) {
        hot::end_task(self, task, outcome);
    }
}

#[inline(always)]
fn is_live(function: &'static impl Traced) -> bool {
    // Relaxed: a stale word only means one call more or less at the moment of a change.
    match function.word().load(Relaxed) {
        OFF => false,
        UNRESOLVED => resolve_first(function) != OFF,
        _ => true,
    }
}

#[cold]
#[inline(never)]
fn resolve_first(function: &'static dyn Traced) -> u32 {
    function.resolve()
}

impl Traced for Callsite {
    #[inline(always)]
    fn word(&self) -> &AtomicU32 {
        &self.word
    }

    fn enlist(&'static self) {
        // Relaxed: the flag only picks the one thread that links it, and that thread resolves it afterwards.
        if !self.enlisted.swap(true, Relaxed) {
            let _ = REACHED.fetch_update(SeqCst, SeqCst, |first| {
                self.next.store(first, Relaxed);
                Some(ptr::from_ref(self).cast_mut())
            });
        }
    }

    #[inline(never)]
    fn entry(&'static self) -> Option<&'static Entry> {
        if let Some(entry) = FUNCTIONS.get(self.id.load(Acquire)) {
            return Some(entry);
        }
        let mut name = Buffer::<{ TEXT_LIMIT + 1 }>::new();
        if self.name_is_item_path {
            names::push_function_name((self.name)(), &mut name);
        } else {
            name.push((self.name)().as_bytes());
        }
        let entry =
            intern_function(Text::new(name.as_str()).flagged(name.overflowed()), self.file, self.line)?;
        // Release: whoever reads the id must find the entry complete.
        self.id.store(entry.id(), Release);
        Some(entry)
    }
}

impl Traced for Entry {
    #[inline(always)]
    fn word(&self) -> &AtomicU32 {
        &self.word
    }

    fn enlist(&'static self) {}

    fn entry(&'static self) -> Option<&'static Entry> {
        Some(self)
    }
}

/// A function that was registered at run time, or `None` if the catalog was full.
#[derive(Clone, Copy)]
pub(crate) struct FunctionId(Option<&'static Entry>);

impl FunctionId {
    pub(crate) fn register(name: &str, file: &str, line: u32) -> Self {
        let _errno = KeepErrno::new();
        Self(intern_function(Text::limited(name, TEXT_LIMIT), file, line))
    }

    #[inline]
    pub(crate) fn is_live(self) -> bool {
        self.0.map_or_else(session::is_enabled, is_live)
    }

    #[inline]
    pub(crate) fn enter(self) -> Call {
        self.0.map_or_else(record::enter_nameless, hot::enter)
    }

    #[inline]
    pub(crate) fn enter_from(self, site: SiteId) -> Call {
        if self.is_live() { self.enter_with(Details { site, ..Details::default() }) } else { Call::none() }
    }

    #[inline]
    pub(crate) fn enter_with(self, details: Details<'_>) -> Call {
        self.0.map_or_else(record::enter_nameless, |entry| hot::enter_with(entry, details))
    }

    #[cfg(feature = "tracing")]
    pub(crate) fn end_task(self, task: u64, outcome: Outcome) {
        if let Some(entry) = self.0 {
            hot::end_task(entry, task, outcome);
        }
    }

    fn number(self) -> u32 {
        self.0.map_or(0, Entry::id)
    }
}

impl PartialEq for FunctionId {
    fn eq(&self, other: &Self) -> bool {
        self.number() == other.number()
    }
}

impl Eq for FunctionId {}

impl std::hash::Hash for FunctionId {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.number().hash(state);
    }
}

impl std::fmt::Debug for FunctionId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.map_or("", Entry::name).fmt(f)
    }
}

/// A call site's id, or 0 if there is none or the catalog was full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SiteId(u32);

impl SiteId {
    #[inline(always)]
    pub(crate) fn get(self) -> Option<u32> {
        (self.0 != 0).then_some(self.0)
    }

    pub(crate) fn register(file: &str, line: u32) -> Self {
        let _errno = KeepErrno::new();
        Self(
            SITES
                .intern(Text::default(), Text::limited(file, TEXT_LIMIT), line, persist::append)
                .map_or(0, Entry::id),
        )
    }

    /// The site of `location`. A small cache by address spares most calls the hashing of a file's name.
    pub(crate) fn of(location: &'static Location<'static>) -> Self {
        const ID_BITS: u32 = 21;
        static RECENT: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; 1024];
        let address = ptr::from_ref(location).addr() as u64 / align_of::<Location<'_>>() as u64;
        // The slot stands for the low bits of the address, so that the rest fit beside the id.
        let (slot, tag) = (&RECENT[address as usize % RECENT.len()], address / RECENT.len() as u64);
        // Acquire and release: the site's entry is complete before any record can carry its id.
        let cached = slot.load(Acquire);
        if cached >> ID_BITS == tag && cached != 0 {
            return Self(cached as u32 & ((1 << ID_BITS) - 1));
        }
        let site = Self::register(location.file(), location.line());
        slot.store(tag << ID_BITS | u64::from(site.0), Release);
        site
    }
}
