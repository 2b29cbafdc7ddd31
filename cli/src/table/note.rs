//! The last column of a table of functions: what a row's figures leave out.

use std::collections::BTreeSet;

use flightline_analysis::name::few_names;

/// Stands before the partial callees of a function.
pub(crate) const INCLUDES_PARTIAL: &str = "self includes partial ";

/// Where room is short, marks stand for the remarks that most rows of a whole program's table have.
pub(super) const MARKS: [(&str, &str); 2] = [("*", "partial"), ("†", "self includes partial callees")];

/// What a row says beside its figures.
#[derive(Debug, Default)]
pub(crate) struct Note<'a> {
    /// Such as `+1 clipped, +2 open`.
    pub(crate) uncounted: String,
    pub(crate) is_partial: bool,
    /// Those whose time may be in the row's self time.
    pub(crate) partial_callees: Option<&'a BTreeSet<&'a str>>,
    pub(crate) detail: String,
}

impl Note<'_> {
    pub(super) fn is_empty(&self) -> bool {
        self.marks() == [false; 2] && self.uncounted.is_empty() && self.detail.is_empty()
    }

    /// Which of the [`MARKS`] it has.
    pub(super) fn marks(&self) -> [bool; 2] {
        [self.is_partial, self.partial_callees.is_some_and(|callees| !callees.is_empty())]
    }

    pub(crate) fn in_words(&self) -> String {
        let callees = self.partial_callees.filter(|callees| !callees.is_empty());
        let callees = callees.map(|it| INCLUDES_PARTIAL.to_owned() + &few_names(it.iter().copied(), 1));
        let partial = if self.is_partial { "partial" } else { "" };
        joined(
            &[&joined(&[&self.uncounted, partial, &callees.unwrap_or_default()], ", "), &self.detail],
            "; ",
        )
    }

    pub(super) fn with_marks(&self) -> String {
        let marks: String = MARKS.iter().zip(self.marks()).filter(|it| it.1).map(|(it, _)| it.0).collect();
        joined(&[&marks, &joined(&[&self.uncounted, &self.detail], "; ")], " ")
    }
}

fn joined(parts: &[&str], separator: &str) -> String {
    parts.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}
