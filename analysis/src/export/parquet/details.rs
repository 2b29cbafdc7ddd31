//! The arguments and the properties of calls, as texts.

use crate::util::value::value_text;
use crate::walk::Detail;

/// Values by name. A name that is set again has the later value.
#[derive(Default)]
pub(super) struct Entries {
    entries: Vec<(String, String)>,
    /// How many there were when each name last stood once.
    settled: usize,
}

impl Entries {
    pub(super) fn set(&mut self, name: &str, value: String) {
        self.entries.push((name.to_owned(), value));
        // A long call may set one property millions of times.
        if self.entries.len() > 2 * self.settled + 16 {
            self.settle();
        }
    }

    /// Each name once, in order.
    #[inline]
    pub(super) fn settle(&mut self) -> &[(String, String)] {
        if self.entries.len() > self.settled.max(1) {
            self.entries.reverse();
            self.entries.sort_by(|a, b| a.0.cmp(&b.0));
            self.entries.dedup_by(|earlier, latest| earlier.0 == latest.0);
            self.settled = self.entries.len();
        }
        &self.entries
    }
}

#[derive(Default)]
pub(super) struct Details {
    pub(super) arguments: Entries,
    pub(super) properties: Entries,
}

impl Details {
    pub(super) fn add(&mut self, detail: Detail<'_>) {
        match detail {
            Detail::Argument { name, value } => self.arguments.set(name, value_text(value)),
            Detail::Property { name, value } => self.properties.set(name, value_text(value)),
            Detail::Caller(_) | Detail::Poll(_) => {}
        }
    }
}
