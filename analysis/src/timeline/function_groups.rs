//! Tables by crate or by generic. The index keeps every function apart, so calls are regrouped as they are read again.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;

use super::functions::FunctionRow;
use super::tasks::{is_in, wall_time};
use super::{QueryError, Timeline};
use crate::model::account::{AccountBuilder, AccountMerger, Grouping};
use crate::trace::{Function, FunctionId, GroupBy, Groups, Selection, Thread, Window};
use crate::util::cores;
use crate::walk::{Call, Entry, Event, Visitor, Walker};

const TOO_LARGE: &str =
    "the trace holds too many events to group here: select a range, or use `flightline account --group`";

/// Each kind of groups, once the page has asked for it.
#[derive(Default)]
pub(super) struct KnownGroups {
    by_crate: OnceLock<Groups>,
    by_generic: OnceLock<Groups>,
}

/// What the rows of a table are: groups, or else functions.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    timeline: &'a Timeline,
    groups: Option<&'a Groups>,
}

/// Shows `inner` each call as one of its row.
pub(super) struct Regrouped<'a, V> {
    rows: Rows<'a>,
    /// For each group, how its slowest call ranks and whose that is. A click on the row leads there.
    slowest: Vec<((bool, u64), FunctionId)>,
    inner: V,
}

impl<'a, V> Regrouped<'a, V> {
    /// The same, around what `change` makes of the inner visitor.
    pub(super) fn map<W>(self, change: impl FnOnce(V) -> W) -> Regrouped<'a, W> {
        Regrouped { rows: self.rows, slowest: self.slowest, inner: change(self.inner) }
    }
}

impl<V: Visitor> Visitor for Regrouped<'_, V> {
    fn begin_thread(&mut self, thread: &Thread) {
        self.inner.begin_thread(thread);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry) {
        self.inner.enter(&Entry { function: self.rows.of(entry.function), ..*entry });
    }

    #[inline(always)]
    fn exit(&mut self, call: &Call) {
        let function = self.rows.of(call.function);
        if let Some(slowest) = self.slowest.get_mut(function.index()) {
            *slowest = ((call.is_whole(), call.duration), call.function).max(*slowest);
        }
        self.inner.exit(&Call { function, ..*call });
    }

    fn event(&mut self, time: u64, event: &Event<'_>) {
        // The other kinds that name a function would have to be regrouped, and no table needs them.
        if let Event::Data(_) = event {
            self.inner.event(time, event);
        }
    }
}

impl<'a> Rows<'a> {
    #[inline(always)]
    fn of(self, function: FunctionId) -> FunctionId {
        self.groups.map_or(function, |groups| groups.of[function.index()])
    }

    pub(super) fn get(self, row: FunctionId) -> &'a Function {
        &self.groups.map_or(self.timeline.trace.functions(), |groups| &groups.groups)[row.index()]
    }

    pub(super) fn regroup<V>(self, inner: V) -> Regrouped<'a, V> {
        let count = self.groups.map_or(0, |groups| groups.groups.len());
        Regrouped { rows: self, slowest: vec![Default::default(); count], inner }
    }

    /// The table of what the `workers` have added up, and of the tasks in `selection`.
    pub(super) fn table(
        self,
        workers: Vec<Regrouped<'a, AccountBuilder<'a>>>,
        selection: &Selection,
    ) -> Vec<FunctionRow> {
        let Timeline { trace, tasks, hidden_time, .. } = self.timeline;
        let (mut merger, mut slowest) =
            (AccountMerger::new(trace, Grouping::Function), self.regroup(()).slowest);
        for worker in workers {
            merger.add(worker.inner);
            slowest.iter_mut().zip(worker.slowest).for_each(|(ours, theirs)| *ours = theirs.max(*ours));
        }
        for task in tasks.kept.iter().filter(|task| is_in(task, selection)) {
            let function = self.of(task.function);
            let mut regrouped = *task;
            regrouped.function = function;
            merger.add_task(None, &regrouped, selection.window);
            if let Some(slowest) = slowest.get_mut(function.index()) {
                let is_whole = task.uncounted(selection.window).is_empty();
                *slowest = ((is_whole, wall_time(task)), task.function).max(*slowest);
            }
        }
        // For each row, whether it has tasks, whether some of those are not kept, and whether it hides time.
        let mut marks = vec![[false; 3]; trace.functions().len()];
        for (&function, stats) in &tasks.functions {
            let [has_tasks, lacks_tasks, _] = &mut marks[self.of(function).index()];
            (*has_tasks, *lacks_tasks) = (true, *lacks_tasks || stats.left_out > 0);
        }
        hidden_time.by_caller.keys().for_each(|&caller| marks[self.of(caller).index()][2] = true);
        let rows = merger.into_rows().into_iter().map(|row| {
            let max = row.tasks.map_or(0, |tasks| tasks.wall_max_ns).max(row.max_ns);
            let function = slowest.get(row.function.index()).map_or(row.function, |&(_, function)| function);
            let mut shown =
                FunctionRow::new(self.timeline, function, [row.count, max, row.total_ns, row.self_ns]);
            shown.allocated = row.allocated;
            let [has_tasks, lacks_tasks, hides_time] = marks[row.function.index()];
            (shown.tasks, shown.is_count_least) = (has_tasks, lacks_tasks);
            if self.groups.is_some() {
                let group = self.get(row.function);
                (shown.name, shown.partial) = (group.name.clone(), group.partial);
                shown.partial_callees = hides_time.then(|| "partial functions that it calls".to_owned());
            }
            shown
        });
        FunctionRow::top_rows(rows.collect())
    }
}

impl Timeline {
    pub(super) fn rows_by(&self, by: Option<GroupBy>) -> Rows<'_> {
        let groups = by.map(|by| {
            let known = match by {
                GroupBy::Crate => &self.groups.by_crate,
                GroupBy::Generic => &self.groups.by_generic,
            };
            known.get_or_init(|| Groups::new(self.trace.functions(), by))
        });
        Rows { timeline: self, groups }
    }

    /// The table of the whole trace by groups. Like that of [`super::Summary`], it has only whole calls.
    pub fn groups(&self, by: GroupBy, cancelled: &AtomicBool) -> Result<Vec<FunctionRow>, QueryError> {
        let (trace, rows, all) = (&self.trace, self.rows_by(Some(by)), Selection::all(&self.trace));
        self.check_cost(self.cost_of(&all), TOO_LARGE)?;
        let new_worker = || (Walker::new(trace), rows.regroup(AccountBuilder::new(trace, Window::ALL)));
        let workers =
            cores::run_jobs(&all.threads, all.threads.len(), new_worker, |(walker, totals), &thread| {
                self.replay(walker, thread, Window::ALL, cancelled, totals)
            })?;
        Ok(rows.table(workers.into_iter().map(|(_, totals)| totals).collect(), &all))
    }
}
