//! The longest calls of a function, with their arguments, stacks and callees.
//!
//! One walk picks them and a second describes them, so that no other call's arguments or stack is copied.

mod describe;
mod pick;

use flightline_format::event::TaskOutcome;

use self::describe::Describer;
use self::pick::{CallKey, Pick, pick};
pub use crate::model::call_tree::Inside;
use crate::model::counting::{Uncounted, function_mask};
use crate::model::links::{Subject, Waits, explain_all};
use crate::model::off_cpu::TimeSplit;
use crate::model::tasks::polling_threads;
use crate::trace::{Error, FunctionId, Selection, SiteId, ThreadId, Trace, Window};
use crate::util::Progress;
use crate::util::value::Values;
use crate::walk;

/// One call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SlowCall {
    /// Its thread; for an asynchronous call, that of its first poll.
    pub thread: ThreadId,
    /// When it began.
    pub start_ns: u64,
    /// Its wall time, or as much of it as was seen.
    pub duration_ns: u64,
    /// Whether it is clipped or open, so that its times are only lower bounds.
    pub uncounted: Uncounted,
    /// Its time outside callees and gaps.
    pub self_ns: u64,
    /// Its samples and allocations there.
    pub inside: Inside,
    /// Whether its recording counted allocations.
    pub has_allocations: bool,
    /// Its direct callees, the most costly first. For an asynchronous call, those of all its polls.
    pub callees: Vec<Callee>,
    /// Its own time in gaps, where calls were dropped.
    pub gap_ns: u64,
    /// The parts of its time on a thread, if context switches were recorded.
    pub split: Option<TimeSplit>,
    /// The open functions, from the outermost to its own.
    pub stack: Vec<FunctionId>,
    /// Where it was called from.
    pub site: Option<SiteId>,
    /// Its arguments.
    pub arguments: Values,
    /// Its properties.
    pub properties: Values,
    /// More, if it is asynchronous.
    pub task: Option<SlowTask>,
    /// What it waited for, if its recording has links.
    pub waits: Option<Waits>,
}

/// The calls that one call made of one function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Callee {
    /// The function.
    pub function: FunctionId,
    /// The whole calls. An asynchronous one counts if it was first polled here.
    pub count: u64,
    /// The caller's time in them, with what was seen of those that are not whole.
    pub total_ns: u64,
    /// The calls that are not whole.
    pub uncounted: Uncounted,
    /// The samples and the allocations in them, and in their own callees.
    pub inside: Inside,
}

/// What only an asynchronous call has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlowTask {
    /// The sum of its polls.
    pub busy_ns: u64,
    /// Their number.
    pub polls: u64,
    /// How it ended, if it did.
    pub outcome: Option<TaskOutcome>,
}

/// The `limit` longest whole calls of `functions`, longest first. Among them stand up to `limit` clipped or open
/// calls that are known to be as long: in a snapshot, the call that one looks for is often still running.
pub fn slowest(
    trace: &Trace,
    selection: &Selection,
    functions: &[FunctionId],
    limit: usize,
    progress: Progress<'_>,
) -> Result<Vec<SlowCall>, Error> {
    let wanted = &function_mask(trace, functions);
    let picks = pick(trace, selection, wanted, limit, progress)?;
    let mut threads: Vec<ThreadId> = picks.iter().map(|pick| pick.thread).collect();
    if picks.iter().any(|pick| pick.task.is_some()) {
        threads.extend(polling_threads(trace));
    }
    threads.sort_unstable();
    threads.dedup();
    // The two ends of a call and its duration are rounded apart.
    let ends = picks.iter().map(|pick| pick.start.0.saturating_add(pick.duration).saturating_add(1));
    let window = Window { since: 0, until: ends.max().unwrap_or(0) };
    let mut describer = Describer::new(trace, wanted, &picks, selection.window.until);
    walk::threads(trace, &Selection { threads, window }, progress, &mut describer)?;
    let subject = |pick: &Pick| Subject {
        thread: pick.thread,
        start: pick.start.0,
        end: pick.start.0.saturating_add(pick.duration),
        tasks: if let CallKey::Task((_, task)) = pick.key { vec![task] } else { Vec::new() },
    };
    let waits = explain_all(trace, &Vec::from_iter(picks.iter().map(subject)), progress)?;
    Ok(describer.finish().into_iter().zip(waits).map(|(call, waits)| SlowCall { waits, ..call }).collect())
}
