//! Which functions are recorded.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::word;
use crate::Result;
use crate::config::{rules, values};
use crate::engine::platform::clock;
use crate::engine::platform::published::Published;
use crate::engine::platform::stderr::say;
use crate::engine::platform::sync::AtomicU64;
use crate::engine::platform::text::Escaped;
use crate::engine::recording;
use crate::engine::registry::catalog::{Definition, FUNCTIONS};

pub(crate) static FILTER: Published<Filter> = Published::new();

/// How many of the latest changes of filter are kept for a file that has yet to be written.
const KEPT_CHANGES: usize = 256;

/// One setting of the filter.
#[derive(Clone)]
pub(crate) struct Change {
    pub(crate) text: Arc<str>,
    /// Rises from one to the next.
    pub(crate) serial: u64,
    /// When it was made, on `CLOCK_MONOTONIC`.
    pub(crate) set_ns: u64,
}

pub(crate) struct Filter {
    /// The recording's earlier filters, and then this one.
    pub(crate) changes: Vec<Change>,
    globs: Vec<rules::Glob>,
}

impl Filter {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        let globs = values::FILTER.parse(text, rules::filter)?;
        let change = Change {
            text: text.trim().into(),
            serial: SERIALS.fetch_add(1, Relaxed),
            set_ns: clock::monotonic_ns(),
        };
        Ok(Self { changes: vec![change], globs })
    }

    /// Makes this the filter, with a note of those that were in force before it in this recording.
    pub(crate) fn publish(mut self) {
        if let Some(Self { changes, .. }) = FILTER.read().as_deref().filter(|_| recording::is_enabled()) {
            self.changes
                .splice(..0, changes[changes.len().saturating_sub(KEPT_CHANGES - 1)..].iter().cloned());
        }
        FILTER.replace(Some(self));
        word::invalidate();
    }
}

pub(crate) fn records(name: &str) -> bool {
    let Some(filter) = FILTER.read() else { return true };
    let by_default = filter.globs.first().is_none_or(|first| !first.records);
    // The last match wins, but every glob is tried, so that each notes whether it has matched.
    filter.globs.iter().filter(|glob| glob.pattern.matches(name)).fold(by_default, |_, glob| glob.records)
}

/// Says which globs were of no use, since a mistyped one gives an empty trace.
pub(crate) fn report_unmatched() {
    let Some(filter) = FILTER.read() else { return };
    let mut unmatched =
        filter.globs.iter().map(|glob| &glob.pattern).filter(|pattern| !pattern.has_matched());
    if let Some(pattern) = unmatched.next() {
        let others = unmatched.count();
        let example = FUNCTIONS
            .perhaps_meant_by(&pattern.text)
            .or(FUNCTIONS.definitions().next().map(Definition::name));
        say(format_args!(
            "FLIGHTLINE_FILTER: \"{}\"{} matched nothing; a glob must match a called function's whole name, such as {}",
            Escaped(pattern.text.as_bytes()),
            if others == 0 { "" } else { " and later globs" },
            Escaped(example.unwrap_or("app::Scene::draw").as_bytes()),
        ));
    }
}
