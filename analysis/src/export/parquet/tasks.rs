//! The table of tasks: asynchronous calls from their first poll to their end.

use rustc_hash::FxHashMap;

use super::details::Details;
use super::schema::TableKind;
use super::{Conversion, Dataset};
use crate::export::ExportError;
use crate::model::tasks::each_task_with;
use crate::trace::{Selection, Thread, ThreadId, Window};
use crate::walk::{Call, Detail, Entry, Event, Visitor};

/// What the polls of the live tasks have said. Threads come in turns.
#[derive(Default)]
struct TaskDetails {
    thread: ThreadId,
    /// For each open call, the task that it is a poll of.
    stack: Vec<Option<u64>>,
    other_stacks: FxHashMap<ThreadId, Vec<Option<u64>>>,
    /// With their self time in ticks.
    tasks: FxHashMap<u64, (Details, u64)>,
}

impl Visitor for TaskDetails {
    fn begin_thread(&mut self, thread: &Thread) {
        self.other_stacks.insert(self.thread, std::mem::take(&mut self.stack));
        (self.thread, self.stack) = (thread.id, self.other_stacks.remove(&thread.id).unwrap_or_default());
    }

    fn enter(&mut self, _: &Entry) {
        self.stack.push(None);
    }

    fn exit(&mut self, call: &Call) {
        if let Some(Some(task)) = self.stack.pop() {
            let (_, self_ticks) = self.tasks.entry(task).or_default();
            *self_ticks = self_ticks.saturating_add(call.self_ticks);
        }
    }

    fn event(&mut self, _: u64, event: &Event<'_>) {
        match (event, self.stack.last_mut()) {
            (Event::Detail(Detail::Poll(poll)), Some(innermost)) => *innermost = Some(poll.task),
            (Event::Detail(detail), Some(Some(task))) => self.tasks.entry(*task).or_default().0.add(*detail),
            _ => {}
        }
    }
}

/// Gives the file, and how many tasks in the window are not whole, or not wholly in it.
pub(super) fn write<D: Dataset>(conversion: &Conversion<'_, D>) -> Result<(D::File, u64), ExportError> {
    let Conversion { trace, selection, names, .. } = conversion;
    let (mut table, mut uncounted) = (conversion.table(TableKind::Tasks)?, 0);
    // Each task must come up, or its details would be kept.
    let all = Selection { window: Window::ALL, ..selection.with_whole_recordings(trace) };
    each_task_with(trace, &all, &|_, _| {}, &mut TaskDetails::default(), |task, known| {
        let (mut details, self_ticks) = known.tasks.remove(&task.key.1).unwrap_or_default();
        if !selection.has_thread(task.thread) || !selection.window.touches(task.start, task.end) {
            return;
        }
        let Some(outcome) = task.outcome.filter(|_| task.uncounted(selection.window).is_empty()) else {
            uncounted += 1;
            return;
        };
        let thread = trace.thread(task.thread);
        table.row(|row| {
            row.number(u64::from(thread.pid)).number(u64::from(thread.tid)).number(task.key.1);
            row.name(&names.functions[task.function.index()]).number(conversion.unix_ns(task.start));
            row.number(task.end.saturating_sub(task.start))
                .number(trace.ns(task.busy_ticks))
                .number(trace.ns(self_ticks));
            row.number(task.polls).text(outcome.name()).flag(trace.function(task.function).partial);
            row.map(details.arguments.settle()).map(details.properties.settle());
        });
    })?;
    Ok((table.finish()?, uncounted))
}
