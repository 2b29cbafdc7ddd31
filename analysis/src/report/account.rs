//! Runs `model::account` over a selection.

use std::sync::mpsc::sync_channel;

use crate::model::account::{AccountBuilder, AccountMerger, CallTicks};
pub use crate::model::account::{Grouping, Row};
use crate::model::tasks::each_task;
use crate::trace::{Error, Selection, Trace, Window};
use crate::util::{Progress, cores};
use crate::walk;

/// While this many batches wait for the helper, the walk adds up its own.
const BATCHES_IN_FLIGHT: usize = 8;

/// The rows of the functions that ran in the selection, by thread and function.
pub fn account<'a>(
    trace: &'a Trace,
    selection: &Selection,
    grouping: Grouping,
    progress: Progress<'_>,
) -> Result<Vec<Row<'a>>, Error> {
    let (by_thread, window) = (grouping == Grouping::FunctionAndThread, selection.window);
    let mut merger = AccountMerger::new(trace, grouping);
    let window_or_off_cpu = window != Window::ALL || trace.has_off_cpu();
    let add_calls = if window_or_off_cpu { add_calls::<true> } else { add_calls::<false> };
    add_calls(trace, selection, by_thread, progress, &mut merger)?;
    each_task(trace, selection, progress, |task| {
        if task.polls > 0 {
            merger.add_task(by_thread.then_some(task.thread), task, window);
        }
    })?;
    Ok(merger.into_rows())
}

fn add_calls<const WINDOW_OR_OFF_CPU: bool>(
    trace: &Trace,
    selection: &Selection,
    by_thread: bool,
    progress: Progress<'_>,
    merger: &mut AccountMerger<'_>,
) -> Result<(), Error> {
    let new = || AccountBuilder::<WINDOW_OR_OFF_CPU>::new(trace, selection.window);
    std::thread::scope(|scope| {
        // One thread's records can only be walked in order, but another core can fill the histograms.
        let (sender, batches) = sync_channel::<Vec<CallTicks>>(BATCHES_IN_FLIGHT);
        let help = move || {
            let mut helper = new();
            batches.iter().for_each(|batch| helper.add_batch(&batch));
            helper
        };
        let wants_help = !by_thread && walk::leaves_a_core_idle(trace, selection);
        let helper = wants_help.then(|| std::thread::Builder::new().spawn_scoped(scope, help).ok()).flatten();
        let sender = helper.is_some().then_some(sender);
        let builders = walk::parallel(trace, selection, progress, move || {
            let mut builder = new();
            (builder.by_thread, builder.helper) = (by_thread, sender.clone());
            builder
        })?;
        // The helper ends when the last builder, with its sender, is dropped.
        builders.into_iter().for_each(|builder| merger.add(builder));
        helper.into_iter().for_each(|helper| merger.add(cores::join(helper)));
        Ok(())
    })
}

/// The self time of all `rows`.
pub fn self_time(rows: &[Row<'_>]) -> u64 {
    rows.iter().fold(0, |sum, row| sum.saturating_add(row.self_ns))
}
