//! What `--fail-above` found, and what it could not judge.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use flightline_analysis::name::{few_names, in_message};
use flightline_analysis::report::diff::{Change, Correction, Diff, Estimate};

use super::by::By;
use super::table::share;
use crate::terminal::{error, note, warn};

const NAMES_SHOWN: usize = 3;
const ERRORS_SHOWN: usize = 10;

pub(super) struct Verdict<'a> {
    percent: f64,
    /// The largest change comes first.
    above: Vec<(&'a str, Estimate)>,
    names: HashSet<&'a str>,
}

impl<'a> Verdict<'a> {
    /// Fails if the traces at `paths` cannot bear one.
    pub(super) fn new(diff: &Diff<'a>, percent: f64, paths: [&PathBuf; 2]) -> Result<Self> {
        let above = diff.above_limit(percent).map_err(|(side, unfit)| {
            anyhow!("--fail-above cannot judge {}: {unfit}", paths[side].display())
        })?;
        Ok(Self { percent, names: above.iter().map(|&(name, _)| name).collect(), above })
    }

    pub(super) fn is_above(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    pub(super) fn is_failure(&self) -> bool {
        !self.above.is_empty()
    }

    /// Prints it to standard error.
    pub(super) fn print(&self, diff: &Diff<'_>, by: By) {
        self.print_doubts(diff, by);
        let (percent, (measure, _)) = (self.percent, by.words());
        let (shown, rest) = self.above.split_at(ERRORS_SHOWN.min(self.above.len()));
        for &(name, Estimate { correction, growth, noise, base }) in shown {
            let (name, amount, share) = (in_message(name), by.amount(growth), share(growth, base));
            let noise =
                noise.map(|it| format!(" and beyond the noise of {}", by.amount(it))).unwrap_or_default();
            let correction = match correction {
                Correction::None => "",
                Correction::SlowCalls => ", with slow calls evened out",
                Correction::SlowCallsAndRuns => ", with slow calls and runs evened out",
            };
            error(format_args!(
                "the {measure} of {name} grew by {amount}: {share} of A, above the limit of {percent}%{noise}{correction}"
            ));
        }
        if !rest.is_empty() {
            error(format_args!(
                "{} more grew above the limit: see `above_limit` in --format json",
                rest.len()
            ));
        }
    }

    fn print_doubts(&self, diff: &Diff<'_>, by: By) {
        let names_of = |holds: &dyn Fn(&Change<'_>) -> bool| {
            let names: Vec<_> = diff.judged().filter(|it| holds(it)).map(|change| change.name).collect();
            (!names.is_empty()).then(|| few_names(names, NAMES_SHOWN))
        };
        let is_unjudged_wait = |change: &Change<'_>| {
            let [before, after] = change.waiting_ns.map(|ns| ns.unwrap_or(0) as f64);
            change.rows[1].as_ref().is_some_and(|row| row.tasks.is_some())
                && matches!(by, By::SelfTime | By::Total | By::Running)
                && (after - before) * 100.0 > self.percent * before.max(diff.self_ns[0] as f64)
        };
        if let Some(names) = names_of(&is_unjudged_wait) {
            warn(format_args!(
                "calls of {names} wait longer in B, which this measure leaves out: --by wall judges that"
            ));
        }
        if let Some(names) = names_of(&|change| change.is_partial()) {
            warn(format_args!(
                "the filter was not the same throughout, so only the recorded calls of {names} are judged"
            ));
        }
        let is_past = |change: &Change<'_>| change.measured().is_some_and(|it| it.is_past(self.percent));
        if let Some(names) = names_of(&|change| is_past(change) && !self.is_above(change.name)) {
            warn(format_args!(
                "the growth of {names} is past the limit but within the noise: more runs would tell"
            ));
        }
        if diff.runs == [1, 1] {
            note(
                "with one run a side, noise cannot be told from change: give a directory of five runs for each",
            );
        } else if let Some(names) = names_of(&|it| self.is_above(it.name) && it.is_beyond_noise().is_none()) {
            note(format_args!("{names} ran in one run a side, so noise cannot be told from change there"));
        }
    }
}
