//! When a filter or the budget kept a function from being recorded, and so which functions are partial.

use std::collections::BTreeMap;

use flightline_format::event::Origin;
use flightline_format::{filter, glob_matches};
use rustc_hash::FxHashMap;

use super::{FileInfo, Function, FunctionId, Trace, Window};

/// The filters and mutings of some files, in the times that those files cover.
#[derive(Debug, Default)]
pub(crate) struct Unrecorded<'a> {
    /// When each filter was in force. `None` is one that the files do not tell.
    filters: BTreeMap<Option<&'a str>, Vec<Window>>,
    mutings: FxHashMap<FunctionId, Vec<Window>>,
}

impl<'a> Unrecorded<'a> {
    pub(crate) fn of(files: &'a [FileInfo]) -> Self {
        let mut found = Self::default();
        for files in files.chunk_by(|a, b| a.recording == b.recording) {
            let mut covered = 0;
            for file in files {
                // A file without events has no times of its own.
                let since = if file.tally.events == 0 { covered } else { file.start };
                covered = covered.max(file.last).max(file.end.map_or(0, |end| end.at));
                found.add_filters(file, Window { since, until: covered });
                found.add_mutings(file, covered);
            }
        }
        found
    }

    fn add_filters(&mut self, file: &'a FileInfo, Window { since, until }: Window) {
        let mut changes: Vec<_> = file
            .settings
            .iter()
            .filter(|it| [filter::SETTING, filter::LOST_SETTING].contains(&&*it.name))
            .collect();
        changes.sort_by_key(|setting| setting.at);
        // A stream speaks for its recording from the start, also for a time in which a filter let no event through.
        let is_from_start =
            file.process.as_ref().is_some_and(|it| (it.origin, it.part) == (Origin::Stream, 0));
        let mut add =
            |filter, since, until| self.filters.entry(filter).or_default().push(Window { since, until });
        let (mut in_force, mut from) = (changes.is_empty().then_some("*"), since);
        for change in changes {
            let is_lost = change.name == filter::LOST_SETTING;
            if change.at > since || is_from_start && in_force.is_some() {
                add(in_force, from, change.at);
                if is_lost {
                    add(None, from, change.at);
                }
            }
            if !is_lost {
                (in_force, from) = (Some(&*change.value), change.at.max(since));
            }
        }
        add(in_force, from, until.max(from));
    }

    fn add_mutings(&mut self, file: &FileInfo, until: u64) {
        // A snapshot has only each function's latest muting.
        let has_all = file.process.as_ref().is_some_and(|process| process.origin != Origin::Snapshot);
        let mut muted_since = FxHashMap::default();
        let mut add =
            |function, since, until| self.mutings.entry(function).or_default().push(Window { since, until });
        for muting in &file.mutings {
            if muting.muted {
                muted_since.entry(muting.function).or_insert(if has_all { muting.at } else { 0 });
            } else if let Some(since) = muted_since.remove(&muting.function) {
                add(muting.function, since, muting.at);
            }
        }
        muted_since.into_iter().for_each(|(function, since)| add(function, since, until.max(since)));
    }

    /// Whether a call of the ungrouped `function` in `window` may have been left out.
    pub(crate) fn may_miss(&self, trace: &Trace, function: FunctionId, window: Window) -> bool {
        let touches = |times: &Vec<Window>| times.iter().any(|time| window.touches(time.since, time.until));
        let leaves_out =
            |filter| records(filter, &trace.ungrouped_functions()[function.index()]) != Some(true);
        self.mutings.get(&function).is_some_and(touches)
            || self.filters.iter().any(|(&filter, times)| touches(times) && leaves_out(filter))
    }
}

/// Whether `filter` records `function`, if that can be told.
fn records(filter: Option<&str>, function: &Function) -> Option<bool> {
    // It is cut before a whole character.
    let may_be_cut = |filter: &str| filter.len() + size_of::<char>() > filter::MAX_BYTES;
    let filter = filter.filter(|&filter| filter == "*" || function.named && !may_be_cut(filter))?;
    let verdict = |(pattern, records)| (glob_matches(pattern, &function.name), records);
    Some(filter::is_recorded(filter::globs(filter).map(verdict)))
}

/// Sets [`Function::partial`]. A function that was left out throughout is like one that is not traced.
pub(super) fn flag_partial(trace: &mut Trace) {
    // For each function, whether it may have been recorded at some time, and whether left out.
    let mut states: Vec<_> = trace.functions.iter().map(|function| (function.called, false)).collect();
    for files in trace.files.chunk_by(|a, b| a.recording == b.recording) {
        let filters: Vec<_> = Unrecorded::of(files).filters.into_keys().collect();
        // A file names each function that was called, whether or not it was recorded.
        for function in trace.recordings[files[0].recording as usize].functions.values() {
            let (recorded, left_out) = &mut states[function.index()];
            for &filter in &filters {
                match records(filter, trace.function(function)) {
                    Some(true) => *recorded = true,
                    Some(false) => *left_out = true,
                    None if filters.len() > 1 => (*recorded, *left_out) = (true, true),
                    None => {}
                }
            }
        }
    }
    for (function, (recorded, left_out)) in trace.functions.iter_mut().zip(states) {
        function.partial = function.muted || recorded && left_out;
    }
}
