//! What changed between two runs. Functions are matched by name, since ids differ from run to run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::account::Row;

/// One name in both runs.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Change<'a> {
    /// The name.
    pub name: &'a str,
    /// Its row in the first run, if it ran.
    pub before: Option<Row<'a>>,
    /// Its row in the second run, if it ran.
    pub after: Option<Row<'a>>,
}

impl Change<'_> {
    /// How much its self time grew.
    pub fn growth_ns(&self) -> i128 {
        let self_ns = |row: &Option<Row<'_>>| row.as_ref().map_or(0, |row| i128::from(row.self_ns));
        self_ns(&self.after) - self_ns(&self.before)
    }
}

/// Pairs two accounts that are grouped by name. The largest change in self time comes first.
pub fn diff<'a>(before: Vec<Row<'a>>, after: Vec<Row<'a>>) -> Vec<Change<'a>> {
    let mut changes: BTreeMap<&str, Change<'_>> = before
        .into_iter()
        .map(|row| (row.name, Change { name: row.name, before: Some(row), after: None }))
        .collect();
    for row in after {
        let name = row.name;
        changes.entry(name).or_insert(Change { name, before: None, after: None }).after = Some(row);
    }
    let mut changes: Vec<_> = changes.into_values().collect();
    changes.sort_by_key(|change| Reverse(change.growth_ns().abs()));
    changes
}
