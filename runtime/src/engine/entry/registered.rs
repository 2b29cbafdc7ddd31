//! The handles of functions and call sites that are registered at run time.

use std::panic::Location;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Release};

use flightline_format::Text;

use super::hot::{self, Call};
use super::slow;
use crate::details::Details;
use crate::engine::platform::KeepErrno;
use crate::engine::platform::sync::AtomicU64;
use crate::engine::policy::word::is_live;
use crate::engine::recording;
use crate::engine::registry::catalog::Definition;
use crate::engine::registry::{intern_function, intern_site};
use crate::value::TEXT_LIMIT;

/// A function that was registered at run time, or `None` if the catalog was full.
#[derive(Clone, Copy)]
pub(crate) struct FunctionId(Option<&'static Definition>);

impl FunctionId {
    pub(crate) fn register(name: &str, file: &str, line: u32) -> Self {
        let _errno = KeepErrno::new();
        Self(intern_function(Text::limited(name, TEXT_LIMIT), file, line))
    }

    #[inline]
    pub(crate) fn is_live(self) -> bool {
        self.0.map_or_else(recording::is_enabled, is_live)
    }

    #[inline]
    pub(crate) fn enter(self) -> Call {
        self.0.map_or_else(slow::enter_nameless, hot::enter)
    }

    #[inline]
    pub(crate) fn enter_with(self, details: Details<'_>) -> Call {
        self.0.map_or_else(slow::enter_nameless, |entry| hot::enter_with(entry, details))
    }

    #[cfg(feature = "tracing")]
    #[inline]
    pub(crate) fn begin_task(self) -> u64 {
        self.0.map_or_else(super::task::new_id, super::task::begin)
    }

    /// Ends a task, within `last_poll` if there is one.
    #[cfg(feature = "tracing")]
    #[inline]
    pub(crate) fn end_task(self, task: u64, last_poll: Option<hot::OwnCall>) {
        if let Some(entry) = self.0 {
            super::task::end(entry, task, flightline_format::event::TaskOutcome::Completed, || {
                drop(last_poll)
            });
        }
    }

    fn number(self) -> u32 {
        self.0.map_or(0, Definition::id)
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
        self.0.map_or("", Definition::name).fmt(f)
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
        Self(intern_site(file, line).map_or(0, Definition::id))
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
