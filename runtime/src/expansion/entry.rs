//! Entering a call that has a site or arguments.
//!
//! The attribute reads them in a closure. It is `Fn`, so that an expression in `args` can neither move nor change
//! a parameter, and its `?` or `return` cannot leave the traced function.

use std::panic::Location;

use crate::details::Details;
use crate::engine::{self, Call, Probe, SiteId};
use crate::value::{Recordable, Value};

/// A call that is about to be recorded.
#[derive(Clone, Copy)]
pub struct Entry {
    pub(super) probe: &'static Probe,
    pub(super) details: Details<'static>,
}

impl Entry {
    /// Records the entry, with those of `arguments` that have a value.
    #[inline(always)]
    pub fn record<const COUNT: usize>(
        self,
        caller: Option<&'static Location<'static>>,
        arguments: [(&str, Option<Value<'_>>); COUNT],
    ) -> Call {
        let details = Details { site: caller.map(SiteId::of).unwrap_or_default(), ..self.details };
        if const { matches!(engine::INLINE_ARGUMENTS, Some(most) if COUNT <= most) }
            && let Some(call) =
                engine::try_enter_inline(self.probe, Details { arguments: &[], ..details }, &arguments)
        {
            return call;
        }
        // Made from the arguments and then closed up, so that it costs nothing where all are known to be present.
        let mut present = arguments.map(|(name, value)| (name, value.unwrap_or(Value::FILLER)));
        let mut count = 0;
        for index in 0..COUNT {
            if arguments[index].1.is_some() {
                present[count] = present[index];
                count += 1;
            }
        }
        engine::enter_with(self.probe, Details { arguments: &present[..count], ..details })
    }

    #[inline(always)]
    pub(super) fn enter(self, describe: impl Fn(Self) -> Call) -> Call {
        // A probe is also live for ITT alone, which takes no details.
        if cfg!(has_itt) && !engine::is_enabled() { self.record(None, []) } else { describe(self) }
    }
}

/// Reads one argument.
#[inline]
pub fn value<T: Recordable + ?Sized>(argument: &T) -> Option<Value<'_>> {
    argument.to_value()
}

/// Enters a call of a plain function. `describe` runs only if it is recorded.
#[inline(always)]
pub fn enter_with(probe: &'static Probe, describe: impl Fn(Entry) -> Call) -> Call {
    if probe.is_live() { enter_described(probe, describe) } else { Call::none() }
}

/// Each function has its own, which holds the encoding of its arguments and so must stay out of its way.
#[cfg_attr(any(debug_assertions, flightline_sleds), inline(always))]
#[cfg_attr(not(any(debug_assertions, flightline_sleds)), inline(never))]
fn enter_described(probe: &'static Probe, describe: impl Fn(Entry) -> Call) -> Call {
    Entry { probe, details: Details::default() }.enter(describe)
}
