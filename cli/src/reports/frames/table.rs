//! The report on frames, for people.

use std::cmp::Reverse;
use std::io::{self, Write};

use flightline_analysis::model::frames::{Cause, Explanation, Frame, OtherThreads};
use flightline_analysis::model::samples::Sampled;
use flightline_analysis::report::frames::{FrameSource, Frames, SlowGroup};
use flightline_analysis::text::printable;
use flightline_analysis::{Thread, Trace};

use super::Report;
use crate::input::thread_label;
use crate::reports::waits::{QUEUED, WaitFields, arguments_text};
use crate::reports::{detail_label, inside, split_text, write_detail};
use crate::table::{Column, Screen, Table};
use crate::units;

const SHOWN_CAUSES: usize = 5;
const SHOWN_OTHER_WORK: usize = 3;

/// A frame that is no more than this above the median has mostly noise for causes.
const USUAL_PERCENT: u64 = 25;

/// With `hides_usual`, frames that are hardly slower than the median are left out, except for the slowest.
pub(super) fn write(
    out: &mut dyn Write,
    screen: Screen,
    trace: &Trace,
    report: &Report<'_>,
    frames: &Frames,
    hides_usual: bool,
) -> io::Result<()> {
    let count = units::counted(report.count, "frame");
    let title = format!("{count} from the {} `{}`", report.source, printable(report.name));
    writeln!(out, "{}\n", screen.bold().apply_to(screen.fit(&title)))?;
    if report.count > 0 {
        write_distribution(out, screen, report)?;
    }

    let usual = report.p50_ns.saturating_add(report.p50_ns.saturating_mul(USUAL_PERCENT) / 100);
    let is_shown = |duration: u64| !hides_usual || duration > usual || duration >= report.max_ns;
    let open = frames.open_durations.iter().filter(|&&duration| is_shown(duration)).count() as u64;
    if let Some(&longest) = frames.open_durations.first().filter(|_| open > 0) {
        let (open, longest) = (units::counted(open, "frame"), units::duration(longest));
        let line = format!(
            "Still open, and in no figure: {open}, of which the longest has taken at least {longest}."
        );
        writeln!(out, "{}{}", if report.count > 0 { "\n" } else { "" }, screen.fit(&line))?;
    }

    if frames.clipped > 0 {
        let line = format!(
            "Began before what the trace covers, and in no figure: {}.",
            units::counted(frames.clipped, "frame")
        );
        writeln!(out, "{}{}", if report.count > 0 && open == 0 { "\n" } else { "" }, screen.fit(&line))?;
    }
    if let Some(group) = frames.group.as_ref().filter(|group| group.count > 0) {
        write_group(out, screen, trace, group)?;
    }

    let whole = frames.slowest.iter().map(|slow| (Some(slow.index), &slow.frame, &slow.explanation));
    let mut all: Vec<_> = frames.open.iter().map(|(frame, why)| (None, frame, why)).chain(whole).collect();
    all.sort_by_key(|(_, frame, _)| Reverse(frame.duration));
    let shown = all.partition_point(|(_, frame, _)| is_shown(frame.duration));
    for &(index, frame, explanation) in &all[..shown] {
        let (duration, start) = (units::duration(frame.duration), units::moment(frame.start));
        let thread = printable(&thread_label(trace.thread(frame.thread))).into_owned();
        let place = format!("at {start} on thread {thread}");
        let title = match index {
            Some(index) if frame.is_clipped => {
                format!(
                    "{duration}  frame {index} until {} on thread {thread} (clipped)",
                    units::moment(frame.end)
                )
            }
            Some(index) => format!("{duration}  frame {index} {place}"),
            None => format!("at least {duration}  frame {place} (still open)"),
        };
        writeln!(out, "\n{}", screen.bold().apply_to(screen.fit(&title)))?;
        write_explanation(out, screen, trace, frames, frame, explanation)?;
    }
    if all[shown..].iter().any(|(index, ..)| index.is_some()) {
        let line = format!("No other frame is over {USUAL_PERCENT}% above the median; --top N shows more.");
        writeln!(out, "\n{}", screen.fit(&line))?;
    }
    Ok(())
}

fn write_distribution(out: &mut dyn Write, screen: Screen, report: &Report<'_>) -> io::Result<()> {
    let mut figures = Table::new(["min", "p50", "p90", "p99", "max"].map(Column::number));
    let times =
        [report.min_ns, report.p50_ns, report.p90_ns, report.p99_ns, report.max_ns].map(units::duration);
    figures.row(times.each_ref().map(String::as_str));
    figures.write(out, screen)?;
    writeln!(out)?;

    let most = report.histogram.iter().map(|bin| bin.count).max().unwrap_or(1);
    let room = screen.width.unwrap_or(usize::MAX).saturating_sub(28).clamp(4, 50) as u64;
    let mut histogram = Table::new([Column::number("up to"), Column::number("frames"), Column::text("")]);
    for bin in &report.histogram {
        let bar = "█".repeat((bin.count * room).div_ceil(most) as usize);
        histogram.row([&units::duration(bin.to_ns), &units::count(bin.count), &bar]);
    }
    histogram.write(out, screen)
}

fn write_group(out: &mut dyn Write, screen: Screen, trace: &Trace, group: &SlowGroup) -> io::Result<()> {
    let (mean, least) = (units::duration(group.mean_ns), units::duration(group.min_ns));
    let title = format!(
        "{mean}  on average in the slowest {}, from {least} up",
        units::counted(group.count, "frame")
    );
    writeln!(out, "\n{}", screen.bold().apply_to(screen.fit(&title)))?;
    let causes = group.causes.iter().map(|(cause, frames)| {
        (cause, format!("{}, in {frames} of {}", cause_text(trace, None, cause), group.measured))
    });
    let sampled = group.untraced_samples.read(trace, Some(group.mean_ns));
    write_causes(out, screen, trace, (group.untraced_excess_ns, "outside traced calls", sampled), causes)
}

/// Writes the greatest of a frame's own causes, and then of the work that ran meanwhile. Each comes with the text that
/// follows its name.
fn write_causes<'a>(
    out: &mut dyn Write,
    screen: Screen,
    trace: &Trace,
    (untraced_ns, untraced, sampled): (u64, &str, Option<Sampled>),
    causes: impl Iterator<Item = (&'a Cause, String)>,
) -> io::Result<()> {
    let (mut own, mut other) = (vec![(untraced_ns, "", untraced.to_owned(), sampled)], Vec::new());
    for (cause, text) in causes {
        let name = &*trace.function(cause.function).name;
        let sampled = cause.samples.read(trace, Some(cause.self_ns));
        if cause.elsewhere.is_none() { &mut own } else { &mut other }.push((
            cause.excess_ns,
            name,
            text,
            sampled,
        ));
    }
    own.sort_by_key(|(excess, ..)| Reverse(*excess));
    // Beside the greatest cause, a hundredth of it is noise.
    let (least, mut lines) = (own[0].0 / 100, Vec::new());
    for (excess, name, text, sampled) in own.into_iter().take(SHOWN_CAUSES).filter(|it| it.0 > least) {
        lines.push([detail_label(&format!("+{}", units::duration(excess))), name.to_owned(), text]);
        lines.extend(inside::sampled_lines(sampled.as_ref(), lines.len() == 1));
    }
    let least = other.first().map_or(0, |(excess, ..)| excess / 100).max(least);
    for (excess, name, text, sampled) in other.into_iter().take(SHOWN_OTHER_WORK).filter(|it| it.0 > least) {
        let before = format!("{}+{} ", detail_label("meanwhile"), units::duration(excess));
        lines.push([before, name.to_owned(), text]);
        lines.extend(inside::sampled_lines(sampled.as_ref(), false));
    }
    screen.fit_names(&lines).iter().try_for_each(|line| writeln!(out, "{line}"))
}

/// What follows the name of a cause. `home` is the frame's thread.
fn cause_text(trace: &Trace, home: Option<&Thread>, cause: &Cause) -> String {
    let function = trace.function(cause.function);
    let place = cause.elsewhere.map_or_else(String::new, |OtherThreads { thread, more_threads }| {
        let thread = trace.thread(thread);
        // The workers of a pool often share one name.
        let is_telling = !thread.name.is_empty() && home.is_some_and(|home| thread.name != home.name);
        let label = if is_telling { thread.name.clone() } else { thread_label(thread) };
        let more = if more_threads > 0 {
            format!(" and {} more", units::count(more_threads))
        } else {
            String::new()
        };
        let first_pid = home.or(trace.threads().first()).map(|thread| thread.pid);
        let is_elsewhere = first_pid != Some(thread.pid)
            || home.is_none() && trace.threads().last().map(|it| it.pid) != first_pid;
        let process = format!(" of process {} {}", thread.pid, trace.program_of(thread.recording));
        format!(" on thread {label}{more}{}", if is_elsewhere { process.trim_end() } else { "" })
    });
    let awaiting = match cause.awaiting_ns {
        0 => String::new(),
        ns => format!("awaiting {}, ", units::duration(ns)),
    };
    let partial = if function.partial { ", partial" } else { "" };
    let made = cause.allocated.filter(|made| made.allocations > 0);
    let made =
        made.map(|made| format!(", {}", units::roughly(made.allocations, "allocation"))).unwrap_or_default();
    format!("{place} ({awaiting}self {}{made}{partial})", units::duration(cause.self_ns))
}

fn write_explanation(
    out: &mut dyn Write,
    screen: Screen,
    trace: &Trace,
    frames: &Frames,
    frame: &Frame,
    explanation: &Explanation,
) -> io::Result<()> {
    for call in &explanation.calls {
        let text = trace.function(call.function).name.clone() + &arguments_text(&call.arguments);
        write_detail(out, screen, "call", &text)?;
    }
    let may_await = frames.source == FrameSource::Guards && trace.tally().task_events > 0;
    let untraced = match may_await && !explanation.knows_tasks && !frame.is_clipped {
        true => "outside traced calls; if it awaits, trace the async fn that holds its guard",
        false => "outside traced calls",
    };
    let home = Some(trace.thread(frame.thread));
    let causes = explanation.causes.iter().map(|cause| (cause, cause_text(trace, home, cause)));
    let sampled = explanation.untraced_samples.read(trace, Some(frame.duration));
    write_causes(out, screen, trace, (explanation.untraced_excess_ns, untraced, sampled), causes)?;
    if let Some(waits) = explanation.waits.as_ref().map(|waits| WaitFields::new(trace, waits)) {
        if let Some(ns) = waits.queued_ns.filter(|&ns| ns > frame.duration / 100) {
            write_detail(out, screen, "queued", &format!("{:>7}  {QUEUED}", units::duration(ns)))?;
        }
        screen.fit_names(&waits.lines()).iter().try_for_each(|line| writeln!(out, "{line}"))?;
    }
    if let Some(made) = explanation.allocated {
        let usually = |figure: String| format!(", usually {figure}");
        let (count, bytes) = frames
            .usual_allocated
            .map(|it| (units::count(it.allocations), units::size(it.allocated_bytes)))
            .unzip();
        let [count, bytes] = [count, bytes].map(|figure| figure.map(usually).unwrap_or_default());
        let (allocations, size) =
            (units::roughly(made.allocations, "allocation"), units::size(made.allocated_bytes));
        write_detail(out, screen, "made", &format!("{allocations}{count}; {size}{bytes}"))?;
    }
    if let Some(split) = explanation.split {
        write_detail(out, screen, "time", &split_text(split))?;
    }
    for (counter, &growth) in &explanation.counters {
        let usual =
            frames.usual_counters.get(counter).map(|&usual| format!(" (usually {})", units::count(usual)));
        write_detail(out, screen, &units::count(growth), &format!("{counter}{}", usual.unwrap_or_default()))?;
    }
    Ok(())
}
