//! What a call can record beside its entry.

use flightline_format::Event;

use crate::engine::SiteId;
use crate::value::Value;

/// What `Probe::enter_with` records with an entry.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Details<'a> {
    /// Where the call came from.
    pub(crate) site: SiteId,
    /// The call is a poll of an asynchronous call.
    pub(crate) poll: Option<Poll>,
    /// Arguments, by name.
    pub(crate) arguments: &'a [(&'a str, Value<'a>)],
}

/// One poll of an asynchronous call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Poll {
    /// From `begin_task`.
    pub(crate) task: u64,
    /// The task was not polled before.
    pub(crate) first: bool,
}

impl<'a> Details<'a> {
    #[inline(always)]
    pub(crate) fn of_poll(task: u64, first: bool, arguments: &'a [(&'a str, Value<'a>)]) -> Self {
        Self { poll: Some(Poll { task, first }), arguments, ..Self::default() }
    }

    /// The argument that also goes into XRay's own record, where `llvm-xray` finds it.
    #[inline(always)]
    pub(crate) fn first_integer(&self) -> Option<u64> {
        self.arguments.iter().find_map(|(_, value)| value.as_integer())
    }

    /// Gives `put` the events that follow the entry.
    #[inline(always)]
    pub(crate) fn describe(&self, mut put: impl FnMut(&Event<'_>)) {
        if let Some(site) = self.site.get() {
            put(&Event::Caller { site });
        }
        if let Some(Poll { task, first }) = self.poll {
            put(&Event::Poll { task, first });
        }
        for &(name, value) in self.arguments {
            put(&value.as_argument(name));
        }
    }
}
