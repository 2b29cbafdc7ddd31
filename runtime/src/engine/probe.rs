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

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

use flightline_format::Text;

use super::catalog::{Entry, FUNCTIONS};
use super::hot::{self, Call};
use super::sys::KeepErrno;
use super::sys::text::Buffer;
use super::{Details, Outcome, current, filter, names, persist, task, trigger};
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

/// The probes that have been reached, linked through `next`.
static REACHED: AtomicPtr<Probe> = AtomicPtr::new(ptr::null_mut());
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Makes every function work out its word again.
pub(super) fn invalidate() {
    // SeqCst, here and in `resolve`: a word that is worked out from the old state is either stored before the
    // store below, or its thread then sees the new generation and starts over.
    GENERATION.fetch_add(1, SeqCst);
    // SAFETY: the list holds only statics.
    let link = |link: &AtomicPtr<Probe>| unsafe { link.load(SeqCst).as_ref() };
    let probes = std::iter::successors(link(&REACHED), |probe| link(&probe.next));
    for word in probes.map(|probe| &probe.word).chain(FUNCTIONS.entries().map(|entry| &entry.word)) {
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
    let is_enabled = current::is_enabled();
    if !is_enabled && !mirrored {
        return OFF;
    }
    let Some(entry) = entry() else { return UNRESOLVED };
    if !filter::records(entry.name()) {
        return OFF;
    }
    let timed = is_enabled && trigger::watch(entry);
    let recorded = is_enabled && !entry.is_muted();
    let flags = [(timed, TIMED), (mirrored, MIRRORED), (!recorded, UNRECORDED)];
    match flags.into_iter().filter(|&(set, _)| set).fold(0, |flags, (_, flag)| flags | flag) {
        _ if !recorded && !mirrored => OFF,
        0 => entry.id() << ID_SHIFT,
        flags => entry.id() << ID_SHIFT | flags | SLOW,
    }
}

pub(super) fn intern_function(name: Text<'_>, file: &str, line: u32) -> Option<&'static Entry> {
    FUNCTIONS.intern(name, Text::limited(file, TEXT_LIMIT), line, persist::append)
}

/// The static that `#[traced]` and `span!` declare for each function.
#[doc(hidden)]
#[repr(C)]
pub struct Probe {
    word: AtomicU32,
    id: AtomicU32,
    next: AtomicPtr<Probe>,
    name: fn() -> &'static str,
    file: &'static str,
    line: u32,
    name_is_item_path: bool,
    enlisted: AtomicBool,
}

impl Probe {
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

    /// The id of an asynchronous call that is about to be polled.
    #[inline]
    pub(crate) fn begin_task(&'static self) -> u64 {
        task::begin(self)
    }

    /// Shows an asynchronous call that has ended to the triggers.
    #[inline]
    pub(crate) fn judge_task(&'static self, task: u64) {
        task::judge(self, task);
    }

    /// Ends an asynchronous call.
    #[inline]
    pub(crate) fn end_task(&'static self, task: u64, outcome: Outcome) {
        hot::end_task(self, task, outcome);
    }
}

#[inline(always)]
pub(super) fn is_live(function: &'static impl Traced) -> bool {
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

impl Traced for Probe {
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
        if FUNCTIONS.shortage().is_some() {
            return None;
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
