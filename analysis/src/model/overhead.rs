//! An estimate of what tracing cost the program: its events, times what one costs.
//!
//! The runtime measures what a typical call costs. Calls in a tight loop cost less, and the trace shows that: a
//! record cannot cost more than the time from one record to the next.

use flightline_format::Mode;
use flightline_format::event::{CALL_COST_SETTING, DEBUG_BUILD_SETTING};
use flightline_format::setting::nanoseconds;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::model::omissions::Limits;
use crate::trace::{Error, FileInfo, FunctionId, Selection, Thread, Trace, Window};
use crate::walk::{self, Call, Entry, Event, Visitor};

/// What a call is taken to cost if its file does not say. `docs/performance.md` has the measurements.
const OPTIMISED_NS: u64 = 50;
const DEBUG_BUILD_NS: u64 = 150;
const CLANG_FDR_NS: u64 = 150;
const CLANG_BASIC_NS: u64 = 1000;

/// The records of a recording that are looked at, and the fewest that tell anything.
const SAMPLE: u64 = 1 << 16;
const FEWEST_EVENTS: u64 = 2000;

/// From this share of a thread's time on, tracing distorts its figures.
const DISTORTING_SHARE: f64 = 0.1;
/// A thread on which tracing took less than this share of the longest thread's time is too brief to matter.
const NOTABLE_SHARE: f64 = 0.01;

/// Where the cost of a call comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// The runtime measured the machine's clock.
    Measured,
    /// The trace's records follow each other so closely that a call can have cost no more.
    Trace,
    /// It is the usual cost for the runtime that wrote the file.
    Assumed,
}

/// What tracing cost the traced threads, in all of a trace. Every figure is an estimate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, serde::Deserialize)]
pub struct Overhead {
    /// The time, summed over the threads, with their waits for room in a ring.
    pub estimated_ns: u64,
    /// The cost of one call, in the recording with the most events.
    pub call_ns: u64,
    /// Where that comes from.
    pub basis: Basis,
    /// `estimated_ns` as a fraction of the threads' covered times from first event to last.
    pub share: f64,
    /// The greatest such fraction of one thread, among those that matter.
    pub max_thread_share: f64,
    /// That is so much that the figures mislead.
    pub distorts: bool,
    /// A minimum duration or a maximum depth left out calls, which cost time too and are not in the estimate.
    pub omits_calls: bool,
}

impl Overhead {
    /// What to tell the user, if tracing took so much of `trace`'s time that the figures mislead.
    pub fn warning(&self, trace: &Trace) -> Option<String> {
        let remedy = if trace.is_flightline() {
            &format!("record less with {}", ways_to_record_less(trace))
        } else {
            "instrument less with a higher -fxray-instruction-threshold"
        };
        self.distorts.then(|| {
            format!(
                "tracing took an estimated {:.0}% of a thread's time, which distorts the figures: functions that \
                 make many short calls look slower than they are; {remedy}",
                100.0 * self.max_thread_share
            )
        })
    }
}

/// The settings with which Flightline's runtime would have recorded less than `trace` holds.
pub fn ways_to_record_less(trace: &Trace) -> &'static str {
    let mut settings = trace.files().iter().flat_map(|file| &file.settings);
    if settings.any(|setting| setting.name == "FLIGHTLINE_BUDGET") {
        "a lower FLIGHTLINE_BUDGET or with FLIGHTLINE_FILTER"
    } else {
        "FLIGHTLINE_BUDGET=2% or FLIGHTLINE_FILTER"
    }
}

/// The estimate, if `trace` has any event.
pub fn estimate(trace: &Trace) -> Result<Option<Overhead>, Error> {
    let (mut estimated_ns, mut all_time, mut longest, mut busy_threads) = (0u64, 0u64, 0, Vec::new());
    let mut busiest = (0, None);
    let files: Vec<&[FileInfo]> = trace.files().chunk_by(|a, b| a.recording == b.recording).collect();
    for threads in trace.threads().chunk_by(|a, b| a.recording == b.recording) {
        let (call_ns, basis) = call_cost(trace, files[threads[0].recording as usize], threads)?;
        for thread @ &Thread { tally, start, end, .. } in threads {
            // A call is two events.
            let events = tally.events.saturating_add(tally.dropped_calls.saturating_mul(2));
            let events = events.saturating_add(tally.dropped_events);
            let covered = trace.covered(thread).filter_map(|window| window.cut(start, end));
            let time =
                covered.fold(0u64, |sum, (since, until)| sum.saturating_add(until.saturating_sub(since)));
            let cost = (events.saturating_mul(call_ns) / 2).saturating_add(tally.stalled).min(time);
            (estimated_ns, all_time) = (estimated_ns.saturating_add(cost), all_time.saturating_add(time));
            longest = longest.max(time);
            busy_threads.extend((events >= FEWEST_EVENTS).then_some((cost, time)));
        }
        let events: u64 = threads.iter().map(|thread| thread.tally.events).sum();
        if events > busiest.0 {
            busiest = (events, Some((call_ns, basis)));
        }
    }
    let notable = busy_threads.into_iter().filter(|&(cost, _)| fraction(cost, longest) >= NOTABLE_SHARE);
    let max_thread_share = notable.map(|(cost, time)| fraction(cost, time)).fold(0.0, f64::max);
    let limits = Limits::of(trace);
    Ok(busiest.1.map(|(call_ns, basis)| Overhead {
        estimated_ns,
        call_ns,
        basis,
        share: fraction(estimated_ns, all_time),
        max_thread_share,
        distorts: max_thread_share >= DISTORTING_SHARE,
        omits_calls: limits.min_duration_ns.is_some() || limits.max_depth.is_some(),
    }))
}

fn fraction(part: u64, whole: u64) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// What a call cost in the recording that has these files and threads.
fn call_cost(trace: &Trace, files: &[FileInfo], threads: &[Thread]) -> Result<(u64, Basis), Error> {
    let settings = || files.iter().flat_map(|file| &file.settings).map(|it| (&*it.name, &*it.value));
    let measured =
        settings().filter(|&(name, _)| name == CALL_COST_SETTING).find_map(|(_, it)| nanoseconds(it).ok());
    let (typical, basis) = match measured {
        Some(ns) => (ns, Basis::Measured),
        None if files[0].header.mode == Mode::Basic => (CLANG_BASIC_NS, Basis::Assumed),
        None if !files[0].header.is_flightline() => (CLANG_FDR_NS, Basis::Assumed),
        None if settings().any(|setting| setting == DEBUG_BUILD_SETTING) => (DEBUG_BUILD_NS, Basis::Assumed),
        None => (OPTIMISED_NS, Basis::Assumed),
    };
    let busiest = threads.iter().max_by_key(|thread| thread.tally.events);
    let Some(thread) = busiest.filter(|thread| thread.tally.events >= FEWEST_EVENTS) else {
        return Ok((typical, basis));
    };
    let selection = Selection { threads: vec![thread.id], window: Window::ALL };
    let new_steps = || Steps { longest: typical, ..Steps::default() };
    // Groups would blur the shortest steps with longer ones.
    let walked = walk::parallel_ungrouped(trace, &selection, &|_, _| {}, new_steps)?;
    Ok(walked
        .into_iter()
        .find_map(Steps::call_ns)
        .filter(|&ns| ns < typical)
        .map_or((typical, basis), |ns| (ns, Basis::Trace)))
}

/// An entry of a function or, with `true`, an exit.
type Place = (FunctionId, bool);

/// Adds up the times from one entry or exit to the next, for each pair of places. Only a mean is finer than the clock.
#[derive(Default)]
struct Steps {
    /// A longer step counts as this long, so that one interruption does not spoil a mean.
    longest: u64,
    previous: Option<(Place, u64)>,
    /// The number of steps, and their time.
    sums: FxHashMap<(Place, Place), (u64, u64)>,
    count: u64,
}

impl Steps {
    fn add(&mut self, place: Place, time: u64) {
        if let Some((from, then)) = self.previous.replace((place, time)) {
            let (count, sum) = self.sums.entry((from, place)).or_default();
            (*count, *sum) = (*count + 1, sum.saturating_add(time.saturating_sub(then).min(self.longest)));
            self.count += 1;
        }
    }

    /// Twice the step at the lower quartile. So short a step holds little but the writing of a record.
    fn call_ns(self) -> Option<u64> {
        let mut costs: Vec<_> =
            self.sums.into_values().map(|(count, sum)| (sum.saturating_mul(2) / count, count)).collect();
        costs.sort_unstable();
        let mut passed = 0;
        let reaches_quartile = |&(_, count): &(u64, u64)| {
            passed += count;
            passed > self.count / 4
        };
        costs.into_iter().find(reaches_quartile).map(|(ns, _)| ns)
    }
}

impl Visitor for Steps {
    fn enter(&mut self, entry: &Entry) {
        if !entry.clipped {
            self.add((entry.function, false), entry.time);
        }
    }

    fn exit(&mut self, call: &Call) {
        if call.is_whole() {
            self.add((call.function, true), call.end);
        }
    }

    /// Whatever else is recorded makes its step longer, as it should.
    fn event(&mut self, _: u64, _: &Event<'_>) {}

    fn is_done(&self) -> bool {
        self.count >= SAMPLE
    }
}
