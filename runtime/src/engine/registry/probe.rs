//! The statics of the functions that were compiled in, and the list of those that have been called.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::catalog::{Definition, FUNCTIONS};
use super::{TracedFunction, UNRESOLVED, intern_function, names};
use crate::engine::platform::sync::{AtomicBool, AtomicPtr, AtomicU32};
use crate::engine::platform::text::Buffer;
use crate::value::TEXT_LIMIT;

/// The probes that have been called, linked through `next`. SeqCst: see `policy::word::invalidate`.
static LISTED: AtomicPtr<Probe> = AtomicPtr::new(ptr::null_mut());

pub(super) fn listed_words() -> impl Iterator<Item = &'static AtomicU32> {
    // SAFETY: the list holds only statics.
    let link = |link: &AtomicPtr<Probe>| unsafe { link.load(SeqCst).as_ref() };
    std::iter::successors(link(&LISTED), move |probe| link(&probe.next)).map(|probe| &probe.word)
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
    is_listed: AtomicBool,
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
            is_listed: AtomicBool::new(false),
        }
    }

    /// The function that holds the item whose `type_name` is `path`.
    pub const fn of_item(path: fn() -> &'static str, file: &'static str, line: u32) -> Self {
        Self { name_is_item_path: true, ..Self::new(path, file, line) }
    }
}

impl TracedFunction for Probe {
    #[inline(always)]
    fn word(&self) -> &AtomicU32 {
        &self.word
    }

    fn add_to_list(&'static self) {
        // Relaxed: the flag only picks the one thread that links it, and that thread resolves it afterwards.
        if !self.is_listed.swap(true, Relaxed) {
            let _ = LISTED.fetch_update(SeqCst, SeqCst, |first| {
                self.next.store(first, Relaxed);
                Some(ptr::from_ref(self).cast_mut())
            });
        }
    }

    #[inline(never)]
    fn definition(&'static self) -> Option<&'static Definition> {
        if let Some(definition) = FUNCTIONS.get(self.id.load(Acquire)) {
            return Some(definition);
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
        let definition = intern_function(name.as_text(), self.file, self.line)?;
        // Release: whoever reads the id must find the definition complete.
        self.id.store(definition.id(), Release);
        Some(definition)
    }
}
