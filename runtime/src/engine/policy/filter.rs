//! Which functions are recorded.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use flightline_format::glob_matches;

use crate::Result;
use crate::config::{rules, values};
use crate::engine::platform::clock;
use crate::engine::platform::published::Published;
use crate::engine::platform::stderr::say;
use crate::engine::platform::sync::{AtomicBool, AtomicU64};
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
    /// Each glob, and whether it has matched any function. Relaxed: the flags guard no data.
    globs: Vec<(rules::Glob, AtomicBool)>,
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
        Ok(Self {
            changes: vec![change],
            globs: globs.into_iter().map(|glob| (glob, AtomicBool::new(false))).collect(),
        })
    }

    /// Makes this the filter, with a note of those that were in force before it in this recording.
    pub(super) fn publish(mut self) {
        if let Some(Self { changes, .. }) = FILTER.read().as_deref().filter(|_| recording::is_enabled()) {
            self.changes
                .splice(..0, changes[changes.len().saturating_sub(KEPT_CHANGES - 1)..].iter().cloned());
        }
        FILTER.replace(Some(self));
    }

    fn records(&self, name: &str) -> bool {
        let mut records = self.globs.first().is_none_or(|(first, _)| !first.records);
        for (glob, matched) in self.globs.iter().filter(|(glob, _)| glob_matches(&glob.pattern, name)) {
            matched.store(true, Relaxed);
            records = glob.records;
        }
        records
    }
}

pub(crate) fn records(name: &str) -> bool {
    FILTER.read().is_none_or(|filter| filter.records(name))
}

/// Says which globs were of no use, since a mistyped one gives an empty trace.
pub(crate) fn report_unmatched() {
    let Some(filter) = FILTER.read() else { return };
    let mut unmatched = filter.globs.iter().filter(|(_, matched)| !matched.load(Relaxed));
    if let Some((glob, _)) = unmatched.next() {
        let others = unmatched.count();
        let example = FUNCTIONS
            .perhaps_meant_by(&glob.pattern)
            .or(FUNCTIONS.definitions().next().map(Definition::name));
        say(format_args!(
            "FLIGHTLINE_FILTER: \"{}\"{} matched nothing; a glob must match a called function's whole name, such as {}",
            Escaped(glob.pattern.as_bytes()),
            if others == 0 { "" } else { " and later globs" },
            Escaped(example.unwrap_or("app::Scene::draw").as_bytes()),
        ));
    }
}
