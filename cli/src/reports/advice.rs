//! Notes and warnings on what a report's figures do not show by themselves.

use std::collections::BTreeSet;

use flightline_analysis::model::omissions::{Limits, Omissions};
use flightline_analysis::model::overhead::{Overhead, ways_to_record_less};
use flightline_analysis::name::few_names;
use flightline_analysis::report::account::{Row, self_time};
use flightline_analysis::{FileInfo, Trace};
use flightline_format::event::{DEBUG_BUILD_SETTING, Ending};
use rustc_hash::FxHashMap;

use crate::terminal::{note, warn};
use crate::units;

/// About what tracing adds to a call.
const TRACING_NS: u64 = 50;
/// Fewer calls than this are too few for the budget or a filter to save anything.
const MANY_CALLS: u64 = 1000;
/// The share of all self time from which a function misleads.
const NOTABLE_PERCENT: u64 = 5;

/// Finishing a trace can take this long by itself.
const ENDING_NS: u64 = 50_000_000;

const NAMES_SHOWN: usize = 3;

/// Explains a report without rows.
pub(super) fn note_no_calls(trace: &Trace) {
    if has_calls(trace) {
        note_not_found(trace, format_args!("there is no call"));
    } else {
        note(format_args!("the trace holds no calls{}", limiting_settings(trace)));
    }
}

/// Says `what` the selection lacks.
pub(super) fn note_not_found(trace: &Trace, what: std::fmt::Arguments<'_>) {
    note(format_args!("{what} in the selected threads and time{}", limiting_settings(trace)));
}

/// A clause on the settings that have left calls out, if there are any.
fn limiting_settings(trace: &Trace) -> String {
    let limits = ["FLIGHTLINE_FILTER", "FLIGHTLINE_MIN_DURATION", "FLIGHTLINE_MAX_DEPTH"];
    let settings: BTreeSet<String> = (trace.files().iter().flat_map(|file| &file.settings))
        .filter(|setting| limits.contains(&&*setting.name) && !setting.value.is_empty())
        .map(|setting| format!("{}='{}'", setting.name, setting.value))
        .collect();
    if settings.is_empty() {
        return String::new();
    }
    format!("; it was recorded with {}, which may have left them out", Vec::from_iter(settings).join(" and "))
}

pub(super) fn has_calls(trace: &Trace) -> bool {
    trace.functions().iter().any(|function| function.called)
}

fn has_muted(trace: &Trace) -> bool {
    trace.ungrouped_functions().iter().any(|function| function.muted)
}

/// The estimate of what tracing cost, in words.
pub(super) fn overhead_text(trace: &Trace, overhead: Overhead) -> String {
    let (all, each) = (units::duration(overhead.estimated_ns), units::duration(overhead.call_ns));
    let more = if overhead.omits_calls { ", and more for the calls that were left out" } else { "" };
    let muting = if has_muted(trace) { "; without the budget's muting it would be more" } else { "" };
    format!(
        "an estimated {all} at {each} a call, {} of the threads' time{more}{muting}",
        units::percent(overhead.share)
    )
}

/// Warns if tracing took so much time that the figures mislead.
pub(crate) fn warn_of_overhead(trace: &Trace, overhead: Option<Overhead>) {
    if let Some(warning) = overhead.and_then(|overhead| overhead.warning(trace)) {
        warn(warning);
    }
}

/// Says which calls were left out, and whose self time holds them.
pub(crate) fn note_omissions(trace: &Trace, omissions: &Omissions<'_>) {
    let mut partial = trace.ungrouped_functions().iter().filter(|function| function.partial);
    let filtered: BTreeSet<&str> = partial.clone().filter(|it| !it.muted).map(|it| &*it.name).collect();
    if !filtered.is_empty() {
        note(format_args!(
            "the filter was not the same throughout, so calls of {} may be missing",
            few_names(filtered, NAMES_SHOWN)
        ));
    }
    // A group can have members of both kinds.
    let is_grouped = trace.grouped_by().is_some();
    if partial.any(|function| is_grouped || !omissions.unknown_callers_of.contains(&*function.name)) {
        note(
            "a partial function has calls that were not recorded, whose time counts as their callers' self time; a \
             caller is flagged only if the trace shows it calling that function",
        );
    }
    if !omissions.unknown_callers_of.is_empty() {
        note(format_args!(
            "the callers of partial {} are not known, since the trace shows none: any function's self time may \
             include the missing calls",
            few_names(omissions.unknown_callers_of.iter().copied(), NAMES_SHOWN)
        ));
    }
    note_limits(omissions.limits);
}

/// Says if open calls have had more time than all whole ones, as after `process::exit` or Ctrl-C.
pub(super) fn note_open_calls(trace: &Trace, rows: &[Row<'_>]) {
    let open_ns = rows.iter().fold(0u64, |sum, row| sum.saturating_add(row.open_self_ns));
    let Some(most) = rows.iter().filter(|row| row.open_self_ns > 0).max_by_key(|row| row.open_self_ns) else {
        return;
    };
    let after_last_event = |file: &FileInfo| {
        let end = file.end.filter(|end| [Ending::Exit, Ending::FatalSignal].contains(&end.ending))?;
        end.at.checked_sub(file.last).filter(|&ns| ns > ENDING_NS)
    };
    let unseen_ns = trace.files().iter().filter_map(after_last_event).max().unwrap_or(0);
    if unseen_ns > open_ns.max(self_time(rows)) {
        note(format_args!(
            "the figures leave out the {} from the last event to the end of the process; `flightline tree` shows \
             the calls that were still open",
            units::duration(unseen_ns)
        ));
    } else if open_ns > self_time(rows) {
        note(format_args!(
            "the figures leave out at least {} of self time in calls that were still open at the end, {} of it in \
             {}; `flightline view` and the flame graph show those",
            units::duration(open_ns),
            units::duration(most.open_self_ns),
            few_names([most.name], 1)
        ));
    }
}

/// Says how to see more, if most of the self time is that of callers of muted functions.
pub(super) fn note_time_behind_muting(trace: &Trace, unsure_ns: u64, all_ns: u64) {
    if unsure_ns > all_ns / 2 {
        let estimates =
            if trace.has_samples() { "`flightline hotspots` estimates whose it is; " } else { "" };
        note(format_args!(
            "{} of the self time is in functions that call muted ones, and may belong to those; {estimates}to see \
             them, record with FLIGHTLINE_BUDGET=none, and with a FLIGHTLINE_FILTER if that is too slow",
            units::share(unsure_ns, all_ns)
        ));
    }
}

/// A muted function is missing from the stacks of the calls that it makes.
pub(super) fn note_muted_callers(trace: &Trace) {
    if has_muted(trace) {
        note("a caller is the nearest recorded call, and functions that the budget muted may lie between");
    }
}

/// Says what a minimum duration or a maximum depth does to every row.
pub(super) fn note_limits(Limits { min_duration_ns, max_depth }: Limits) {
    let short =
        min_duration_ns.map(|ns| format!("shorter than {} (FLIGHTLINE_MIN_DURATION)", units::duration(ns)));
    let deep = max_depth.map(|depth| format!("more than {depth} deep (FLIGHTLINE_MAX_DEPTH)"));
    for calls in short.into_iter().chain(deep) {
        note(format_args!(
            "calls {calls} were left out: no count or percentile has them, and their time is in their callers' self time"
        ));
    }
}

/// Names the functions of these accounts whose time is largely the cost of tracing them.
pub(super) fn note_short_calls(accounts: &[(&Trace, &[Row<'_>])]) {
    let mut names = BTreeSet::new();
    // The cost and the remedies are those of our runtime, not clang's.
    for (trace, rows) in accounts.iter().filter(|(trace, _)| trace.is_flightline()) {
        let mut short: FxHashMap<&str, (u64, u64)> = FxHashMap::default();
        for row in rows.iter().filter(|row| row.p50_ns <= TRACING_NS && !trace.function(row.function).muted) {
            let (count, ns) = short.entry(row.name).or_default();
            *count += row.count;
            // A few long calls among many short ones are real work.
            *ns = ns.saturating_add(row.self_ns.min(row.count.saturating_mul(TRACING_NS)));
        }
        let notable = self_time(rows) / 100 * NOTABLE_PERCENT;
        short.retain(|_, &mut (count, ns)| count >= MANY_CALLS && ns >= notable);
        names.extend(short.into_keys());
    }
    if !names.is_empty() {
        note(format_args!(
            "most calls of {} are about as short as the cost of tracing one, so much of their time, and some of \
             their callers', is that cost; leave them out with {}",
            few_names(names, NAMES_SHOWN),
            ways_to_record_less(accounts[0].0)
        ));
    }
}

/// Says what the `muted` functions or groups do to a comparison, which has a limit if it `is_judged`.
pub(super) fn warn_of_muting(muted: &BTreeSet<&str>, is_grouped: bool, is_judged: bool) {
    if muted.is_empty() {
        return;
    }
    let (own, callers) =
        if is_judged { (" and are not judged by --fail-above", ", which is still judged") } else { ("", "") };
    let members = if is_grouped { "functions of " } else { "" };
    warn(format_args!(
        "the budget muted {members}{}, whose figures depend on when that happened{own}. The time of muted calls moves into \
         their callers' self time{callers}. To compare like with like, record both runs with the \
         FLIGHTLINE_FILTER that `flightline account` suggests, or with FLIGHTLINE_BUDGET=none",
        few_names(muted.iter().copied(), NAMES_SHOWN)
    ));
}

/// Warns if only one of the traces A and B is from a debug build.
pub(super) fn warn_of_unlike_builds(traces: [&Trace; 2]) {
    let is_debug = traces.map(|trace| {
        let mut settings = trace.files().iter().flat_map(|file| &file.settings);
        settings.any(|setting| (&*setting.name, &*setting.value) == DEBUG_BUILD_SETTING)
    });
    let (debug, other) = match is_debug {
        [true, false] => ("A", "B"),
        [false, true] => ("B", "A"),
        _ => return,
    };
    warn(format_args!(
        "{debug} is from a debug build, and {other} is not, so their times are hardly comparable"
    ));
}
