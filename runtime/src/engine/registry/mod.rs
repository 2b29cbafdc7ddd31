//! The functions and the call sites that are known, with their ids and names.

pub(crate) mod catalog;
mod names;
mod probe;
#[cfg(flightline_sleds)]
pub(crate) mod sleds;

use flightline_format::Text;

use self::catalog::{Definition, FUNCTIONS, SITES};
pub use self::probe::Probe;
use crate::engine::platform::sync::AtomicU32;
use crate::engine::recording::persist;
use crate::value::TEXT_LIMIT;

/// The value with which a function's word begins. `policy::word` has the others.
pub(crate) const UNRESOLVED: u32 = 1;

/// A function, whether it was compiled in or registered at run time.
pub(crate) trait TracedFunction: Sync + 'static {
    /// The word that each of its calls checks.
    fn word(&self) -> &AtomicU32;

    /// The word's value. Relaxed: a stale one only means one call more or less at the moment of a change.
    #[inline(always)]
    fn peek(&self) -> u32 {
        #[cfg(flightline_sleds)]
        return crate::engine::platform::sleds::opaque::load(self.word());
        #[cfg(not(flightline_sleds))]
        self.word().load(std::sync::atomic::Ordering::Relaxed)
    }

    /// Makes sure that its word is among [`all_words`], or among those of the sleds.
    fn add_to_list(&'static self) {}

    /// `false` if it is not to be recorded, whatever the filter says.
    fn is_wanted(&self) -> bool {
        true
    }

    /// `false` if the end of a call that begins now might not be seen.
    fn is_ready(&self) -> bool {
        true
    }

    /// Its id and name, unless the catalog is full.
    fn definition(&'static self) -> Option<&'static Definition>;
}

impl TracedFunction for Definition {
    #[inline(always)]
    fn word(&self) -> &AtomicU32 {
        &self.word
    }

    fn definition(&'static self) -> Option<&'static Definition> {
        Some(self)
    }
}

pub(crate) fn all_words() -> impl Iterator<Item = &'static AtomicU32> {
    probe::listed_words().chain(FUNCTIONS.definitions().map(|function| &function.word))
}

pub(crate) fn intern_function(name: Text<'_>, file: &str, line: u32) -> Option<&'static Definition> {
    FUNCTIONS.intern(name, Text::limited(file, TEXT_LIMIT), line, persist::append)
}

pub(crate) fn intern_site(file: &str, line: u32) -> Option<&'static Definition> {
    SITES.intern(Text::default(), Text::limited(file, TEXT_LIMIT), line, persist::append)
}
