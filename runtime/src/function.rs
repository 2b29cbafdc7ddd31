//! Functions and call sites that are known only at run time.

use crate::details::Details;
use crate::engine::{self, Call};

/// A function that is known only at run time, such as one of an interpreter's guest program.
///
/// ```
/// use flightline::{Function, Site};
///
/// let fib = Function::register("fib", "fib.lua", 1);
/// assert_eq!(fib, Function::register("fib", "fib.lua", 1));
/// let _call = fib.enter_from(Site::register("fib.lua", 7));
/// flightline::annotate("n", 20);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function(pub(crate) engine::FunctionId);

impl Function {
    /// The handle for this name and source position: the same one each time.
    ///
    /// It works whether or not recording is on, and the handle is good for the life of the process. A process
    /// can have about a million functions; calls of any more are counted as dropped. A name or file past 1,024
    /// bytes is cut and flagged.
    #[inline]
    #[must_use]
    pub fn register(name: &str, file: &str, line: u32) -> Self {
        Self(engine::FunctionId::register(name, file, line))
    }

    /// Begins a call, which ends when the guard is dropped.
    #[inline]
    pub fn enter(self) -> Call {
        self.0.enter()
    }

    /// Begins a call that came from `site`.
    #[inline]
    pub fn enter_from(self, site: Site) -> Call {
        let details = Details { site: site.0, ..Details::default() };
        if self.0.is_live() { self.0.enter_with(details) } else { Call::none() }
    }
}

/// A call site that is known only at run time. See [`Function`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site(engine::SiteId);

impl Site {
    /// The handle for this source position: the same one each time, with the limits of [`Function::register`].
    #[inline]
    #[must_use]
    pub fn register(file: &str, line: u32) -> Self {
        Self(engine::SiteId::register(file, line))
    }
}
