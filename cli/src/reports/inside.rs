//! Samples and allocations in words, for the reports that go on below a call.

use flightline_analysis::model::samples::{
    Estimate, FEWEST_SAMPLES, Sampled, SampledCallee, missing_samples,
};
use flightline_analysis::walk::Allocated;
use flightline_analysis::{FileInfo, Trace};
use flightline_format::event::{SAMPLE_SETTING, UnsampledCause};

use super::detail_label;
use crate::table::spaces;
use crate::terminal::note;
use crate::units;

/// A list shows this many of the sampled functions below one call.
const SHOWN_CALLEES: usize = 6;

/// What a trace without allocations needs.
pub(crate) const HOW_TO_COUNT: &str =
    "record with FLIGHTLINE_COUNTERS=allocations, under `cargo flightline` or with flightline::Allocator";

/// Such as `12 samples`, or `12 samples, usually ≈ 1.2 ms`.
pub(super) fn samples_text(callee: &SampledCallee) -> String {
    let usual = callee.usual_ns.map(|ns| match ns {
        0 => ", usually none".to_owned(),
        ns => format!(", usually {}", units::estimate(ns)),
    });
    units::counted(callee.samples, "sample") + &usual.unwrap_or_default()
}

/// The lines that go under a time in a list, each with a function's name in the middle. If there are too few samples
/// to name any, and that `is_worth_saying`, they say so.
pub(super) fn sampled_lines(sampled: Option<&Sampled>, is_worth_saying: bool) -> Vec<[String; 3]> {
    let Some(Sampled { samples, own_samples, callees }) = sampled else { return Vec::new() };
    let remark = |text: String| [detail_label("sampled"), String::new(), text];
    if callees.is_empty() {
        let text = match (*own_samples >= FEWEST_SAMPLES, units::counted(*samples, "sample")) {
            (true, all) => format!(
                "{} of {all} are in traced functions, which `flightline hotspots` names",
                units::count(*own_samples)
            ),
            (false, all) => format!("{all}, too few to name a function"),
        };
        return Vec::from_iter(is_worth_saying.then(|| remark(text)));
    }
    // A function that only passes its time on would take the place of one that has it.
    let passes_on = |at: usize| {
        callees.get(at + 1).is_some_and(|next| next.depth > callees[at].depth)
            && callees[at].self_ns * 10 < callees[at].total_ns
    };
    let mut ranked: Vec<usize> = (0..callees.len()).collect();
    let excess = |callee: &SampledCallee| callee.total_ns.saturating_sub(callee.usual_ns.unwrap_or(0));
    ranked
        .sort_by_key(|&at| (callees[at].depth > 0 && passes_on(at), std::cmp::Reverse(excess(&callees[at]))));
    if callees.len() > SHOWN_CALLEES {
        ranked.retain(|&at| callees[at].depth == 0 || !passes_on(at));
    }
    ranked.truncate(SHOWN_CALLEES);
    ranked.sort_unstable();
    // The depths of the shown functions around each.
    let mut around: Vec<u32> = Vec::new();
    let mut lines = Vec::new();
    for (at, callee) in callees.iter().enumerate() {
        around.retain(|&depth| depth < callee.depth);
        if ranked.contains(&at) {
            let skips_callers = callee.depth > around.last().map_or(0, |depth| depth + 1);
            let figure = format!(
                "{}{:>9}  {}{}",
                detail_label("sampled"),
                units::estimate(callee.total_ns),
                spaces(2 * around.len()),
                if skips_callers { "… " } else { "" }
            );
            lines.push([figure, callee.name.clone(), format!(" ({})", samples_text(callee))]);
            around.push(callee.depth);
        }
    }
    if let more @ 1.. = callees.len() - ranked.len() {
        lines.push(remark(format!(
            "and {}, which --format json lists",
            units::counted(more as u64, "more function")
        )));
    }
    lines
}

/// Such as `1.2 million allocations of 45.0 MiB`.
pub(super) fn allocated_text(Allocated { allocations, allocated_bytes }: Allocated) -> String {
    let bytes =
        if allocations == 0 { String::new() } else { format!(" of {}", units::size(allocated_bytes)) };
    units::roughly(allocations, "allocation") + &bytes
}

pub(super) fn was_sampled(file: &FileInfo) -> bool {
    file.sampling.samples > 0 || file.settings.iter().any(|it| it.name == SAMPLE_SETTING)
}

pub(super) fn note_unsampled_files(trace: &Trace) {
    if let Some(file) = trace.files().iter().find(|file| !was_sampled(file)).filter(|_| trace.has_samples()) {
        note(format_args!(
            "{} was recorded without samples, so its time is in no estimate",
            file.path.display()
        ));
    }
}

/// Says so if the samples show that `whose` self time was mostly not spent on a CPU.
pub(crate) fn note_waiting(trace: &Trace, whose: &str, self_ns: u64, on_cpu: Estimate) {
    let sampling = trace.sampling();
    // Any other missing samples may be all of the difference.
    let is_sampled_throughout = trace.files().iter().all(was_sampled)
        && sampling.missing.keys().all(|&cause| cause == UnsampledCause::Skipped);
    if !is_sampled_throughout || on_cpu.samples < FEWEST_SAMPLES {
        return;
    }
    let skipped_ns = sampling.lost().saturating_mul(on_cpu.ns / on_cpu.samples);
    if on_cpu.ns.saturating_add(skipped_ns) < self_ns / 2 {
        let counter =
            if trace.has_off_cpu() { "" } else { ", and FLIGHTLINE_COUNTERS=off-cpu records the waits" };
        note(format_args!(
            "self time includes waiting: {whose} is {}, and the samples show {} on a CPU; `flightline hotspots` ranks by \
             time on the CPU{counter}",
            units::duration(self_ns),
            units::estimate(on_cpu.ns)
        ));
    }
}

/// Says what the estimates and the allocations of a report lack.
pub(crate) fn note_what_is_missing(trace: &Trace) {
    missing_samples(&trace.sampling()).for_each(note);
    note_unsampled_files(trace);
    if !trace.has_allocations() {
        return;
    }
    if let Some(path) = trace.without_allocations() {
        note(format_args!(
            "{} has no counts of allocations, so its calls seem to have made none",
            path.display()
        ));
    }
    if trace.tally().dropped_events > 0 {
        note(
            "the recorder dropped events, which may have held allocations, so those are at least as many as shown",
        );
    }
}
