//! What changed between two runs. Functions are matched by name, since ids differ from run to run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::account::{Row, self_time};
use super::tree::{Scope, tree};
use crate::inlining::{self, Binary, Overlay};
use crate::trace::{Error, Selection, Trace};
use crate::util::Progress;

/// One name in both runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Change<'a> {
    /// The name.
    pub name: &'a str,
    /// Its row in the first run, if it ran.
    pub before: Option<&'a Row<'a>>,
    /// Its row in the second run, if it ran.
    pub after: Option<&'a Row<'a>>,
}

impl Change<'_> {
    /// How much its self time grew.
    pub fn growth_ns(&self) -> i128 {
        let self_ns = |row: Option<&Row<'_>>| row.map_or(0, |row| i128::from(row.self_ns));
        self_ns(self.after) - self_ns(self.before)
    }
}

/// Two runs, compared.
#[derive(Debug)]
pub struct Diff<'a> {
    /// The largest change in self time comes first.
    pub changes: Vec<Change<'a>>,
    /// All self time in each run.
    pub self_ns: [u64; 2],
    /// The functions that the budget muted in either run. Their figures depend on when that happened.
    pub muted: BTreeSet<&'a str>,
    accounts: [&'a [Row<'a>]; 2],
}

/// The run with this index has no whole call, so no limit can be checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NoWholeCalls(pub usize);

impl<'a> Diff<'a> {
    /// Pairs the accounts of two traces, which are grouped by name.
    pub fn new(traces: [&'a Trace; 2], accounts: [&'a [Row<'a>]; 2]) -> Self {
        let [before, after] =
            accounts.map(|rows| BTreeMap::from_iter(rows.iter().map(|row| (row.name, row))));
        let names: BTreeSet<&str> = before.keys().chain(after.keys()).copied().collect();
        let change =
            |name| Change { name, before: before.get(name).copied(), after: after.get(name).copied() };
        let mut changes: Vec<_> = names.into_iter().map(change).collect();
        changes.sort_by_key(|change| Reverse(change.growth_ns().abs()));
        // The rows would not do: a function that was muted throughout has none.
        let muted = traces.iter().flat_map(|trace| trace.functions()).filter(|function| function.muted);
        Self {
            changes,
            self_ns: accounts.map(self_time),
            muted: muted.map(|it| &*it.name).collect(),
            accounts,
        }
    }

    /// The verdict: the unmuted functions whose self time grew by more than `percent` of all in the first run.
    pub fn above_limit(&self, percent: f64) -> Result<Vec<Change<'a>>, NoWholeCalls> {
        if let Some(run) = self.accounts.iter().position(|rows| rows.iter().all(|row| row.count == 0)) {
            return Err(NoWholeCalls(run));
        }
        let judged = self.changes.iter().copied().filter(|change| !self.muted.contains(change.name));
        Ok(judged
            .filter(|change| change.growth_ns() as f64 * 100.0 > self.self_ns[0] as f64 * percent)
            .collect())
    }

    /// The calls that the two runs' binaries inline differently. Those whose caller changed most come first.
    pub fn inlining(
        &self,
        runs: [(&Trace, &Selection, &Binary); 2],
        progress: Progress<'_>,
    ) -> Result<Vec<inlining::Change>, Error> {
        let [before, after] = runs.map(|(trace, selection, binary)| {
            tree(trace, selection, Scope::default(), progress)
                .map(|nodes| Overlay::new(binary, trace, &nodes))
        });
        let mut changes = before?.changes(&after?);
        let sizes: HashMap<_, _> = self.changes.iter().map(|it| (it.name, it.growth_ns().abs())).collect();
        changes.sort_by_key(|change| Reverse(sizes.get(&*change.caller).copied()));
        Ok(changes)
    }
}
