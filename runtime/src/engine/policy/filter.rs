//! Which functions are recorded.

use std::sync::Arc;

use flightline_format::filter::is_recorded;

use super::word;
use crate::Result;
use crate::config::{rules, values};
use crate::engine::platform::clock;
use crate::engine::platform::published::Published;
use crate::engine::platform::stderr::say;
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
    /// Counts the recording's filters, from 1.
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
        let globs = values::FILTER.parse(text, rules::filter)?;
        let change = Change { text: text.trim().into(), serial: 1, set_ns: clock::monotonic_ns() };
        Ok(Self { changes: vec![change], globs })
    }

    /// Makes this the filter, with a note of those that were in force before it in this recording.
    pub(crate) fn publish(mut self) {
        if recording::is_enabled() {
            // Having had no filter is noted too. A reader takes the time before a file's first filter for unknown.
            let no_filter = || vec![Change { text: "*".into(), serial: 1, set_ns: 0 }];
            let earlier = FILTER.read().map_or_else(no_filter, |filter| filter.changes.clone());
            self.changes[0].serial += earlier.last().map_or(0, |change| change.serial);
            let forgotten = earlier.len().saturating_sub(KEPT_CHANGES - 1);
            self.changes.splice(..0, earlier.into_iter().skip(forgotten));
        }
        FILTER.replace(Some(self));
        #[cfg(flightline_sleds)]
        super::patching::apply_filter();
        word::invalidate();
    }

    fn records(&self, name: &str) -> bool {
        // Every glob is tried, so that each notes whether it has matched.
        let verdicts = self.globs.iter().map(|glob| (glob.pattern.matches(name), glob.records));
        let mut is_named = false;
        let records = is_recorded(verdicts.inspect(|&(matches, _)| is_named |= matches));
        if !records && !is_named {
            self.globs.iter().for_each(|glob| glob.note_missed(name));
        }
        records
    }

    /// The globs that have been of no use so far.
    pub(crate) fn unmatched(&self) -> impl Iterator<Item = &str> {
        let patterns = || self.globs.iter().map(|glob| &glob.pattern);
        // `app::*,<app::*` is how to name a crate, whether or not it has a trait's method.
        let is_for_traits_of_matched = move |text: &str| {
            patterns().any(|other| other.has_matched() && text.strip_prefix('<') == Some(&other.text))
        };
        let texts = patterns().filter(|pattern| !pattern.has_matched()).map(|pattern| &*pattern.text);
        texts.filter(move |text| !is_for_traits_of_matched(text))
    }
}

pub(crate) fn records(name: &str) -> bool {
    FILTER.read().is_none_or(|filter| filter.records(name))
}

/// Says if a glob such as `app::*` has left out the crate's methods of traits, which no report could tell.
pub(crate) fn report_missed_methods() {
    let Some(filter) = FILTER.read() else { return };
    if let Some(glob) = filter.globs.iter().find(|glob| glob.misses_methods()) {
        let glob = Escaped(glob.pattern.text.as_bytes());
        say(format_args!(
            "FLIGHTLINE_FILTER: \"{glob}\" left out methods of traits, whose names begin with \"<\"; add \"<{glob}\" \
             to record them"
        ));
    }
}

/// Says which globs were of no use, since a mistyped one gives an empty trace.
pub(crate) fn report_unmatched() {
    let Some(filter) = FILTER.read() else { return };
    let mut unmatched = filter.unmatched();
    if let Some(glob) = unmatched.next() {
        let others = unmatched.count();
        let example =
            FUNCTIONS.perhaps_meant_by(glob).or(FUNCTIONS.definitions().next().map(Definition::name));
        #[cfg(flightline_sleds)]
        let main = super::patching::name_of_main();
        #[cfg(flightline_sleds)]
        let example = example.or(main.as_ref().map(|name| name.as_str()));
        say(format_args!(
            "FLIGHTLINE_FILTER: \"{}\"{} matched nothing; a glob must match a called function's whole name, such as {}",
            Escaped(glob.as_bytes()),
            if others == 0 { "" } else { " and later globs" },
            Escaped(example.unwrap_or("app::Scene::draw").as_bytes()),
        ));
    }
}
