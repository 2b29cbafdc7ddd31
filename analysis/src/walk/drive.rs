//! Walks of whole threads: one after another, or on several cores.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Cursor, Visitor, Walker};
use crate::trace::{Error, Selection, ThreadId, Trace};
use crate::util::{Progress, cores};

/// Records between two looks at the progress, the window and [`Visitor::is_done`].
const STRIDE: usize = 1 << 14;

/// Fewer bytes than this take less time to walk than a worker takes to start and be merged.
const BYTES_PER_WORKER: u64 = 4 << 20;

/// Walks the selected threads in order.
///
/// The window only saves work: a thread is left some way past its end, with the calls still open closed as open.
/// The visitor gets all that comes before, and decides what to make of calls that the window cuts.
pub fn threads<V: Visitor>(
    trace: &Trace,
    selection: &Selection,
    progress: Progress<'_>,
    visitor: &mut V,
) -> Result<(), Error> {
    let (job, mut walker) = (Job::new(trace, selection, progress), Walker::new(trace));
    selection.threads.iter().try_for_each(|&thread| job.walk(&mut walker, thread, visitor))
}

/// As [`threads`], but on several cores. Each worker gets a visitor from `new_visitor` and takes threads in no
/// set order. Gives the visitors, of which there is at least one.
pub(crate) fn parallel<V: Visitor + Send>(
    trace: &Trace,
    selection: &Selection,
    progress: Progress<'_>,
    new_visitor: impl Fn() -> V + Sync,
) -> Result<Vec<V>, Error> {
    Job::new(trace, selection, progress).share(selection, || (Walker::new(trace), new_visitor()))
}

/// As [`parallel`], but the visitors get the calls of [`Trace::ungrouped_functions`].
pub(crate) fn parallel_ungrouped<V: Visitor + Send>(
    trace: &Trace,
    selection: &Selection,
    progress: Progress<'_>,
    new_visitor: impl Fn() -> V + Sync,
) -> Result<Vec<V>, Error> {
    let new_worker = || (Walker { ignores_groups: true, ..Walker::new(trace) }, new_visitor());
    Job::new(trace, selection, progress).share(selection, new_worker)
}

/// Whether [`parallel`] would leave a core with nothing to do for long, because one thread is most of the work.
pub(crate) fn leaves_a_core_idle(trace: &Trace, selection: &Selection) -> bool {
    let sizes = || selection.threads.iter().map(|&thread| trace.thread(thread).bytes);
    let largest = sizes().max().unwrap_or(0);
    largest >= BYTES_PER_WORKER && largest.saturating_mul(cores::count() as u64 - 1) >= sizes().sum()
}

/// Walks the selected threads in turns, so that none gets far ahead of the others.
///
/// Each turn opens with `begin_thread`, and `end_thread` is never called. After each, `settle` is given a time
/// before which no entry or exit is still to come; the last is `u64::MAX`.
pub fn interleaved<V: Visitor, E: From<Error>>(
    trace: &Trace,
    selection: &Selection,
    progress: Progress<'_>,
    visitor: &mut V,
    mut settle: impl FnMut(&mut V, u64) -> Result<(), E>,
) -> Result<(), E> {
    /// The records of one turn. A visitor that sorts by time holds this many for each thread.
    const TURN: usize = 256;
    let (job, mut walker) = (Job::new(trace, selection, progress), Walker::new(trace));
    let mut cursors: Vec<Cursor> = selection.threads.iter().map(|&thread| Cursor::new(thread)).collect();
    let mut queue: BinaryHeap<_> =
        selection.threads.iter().enumerate().map(|(at, &id)| Reverse((trace.thread(id).start, at))).collect();
    while let Some(Reverse((_, at))) = queue.pop() {
        let cursor = &mut cursors[at];
        visitor.begin_thread(trace.thread(cursor.thread));
        if job.step(&mut walker, cursor, TURN, visitor)? {
            queue.push(Reverse((cursor.time(trace), at)));
        } else {
            walker.stop(std::mem::replace(cursor, Cursor::new(cursor.thread)), visitor);
        }
        settle(visitor, queue.peek().map_or(u64::MAX, |&Reverse((time, _))| time))?;
    }
    Ok(())
}

struct Job<'a> {
    trace: &'a Trace,
    until: u64,
    progress: Progress<'a>,
    done: AtomicU64,
    total: u64,
}

impl<'a> Job<'a> {
    fn new(trace: &'a Trace, selection: &Selection, progress: Progress<'a>) -> Self {
        let total = selection.threads.iter().map(|&thread| trace.thread(thread).bytes).sum();
        Self { trace, until: selection.window.until, progress, done: AtomicU64::new(0), total }
    }

    /// Shares the threads out among workers, the largest first.
    fn share<V: Visitor + Send>(
        &self,
        selection: &Selection,
        new_worker: impl Fn() -> (Walker<'a>, V) + Sync,
    ) -> Result<Vec<V>, Error> {
        let mut queue = selection.threads.clone();
        queue.sort_by_key(|&thread| Reverse(self.trace.thread(thread).bytes));
        let wanted = (self.total / BYTES_PER_WORKER) as usize;
        let workers = cores::run_jobs(&queue, wanted, new_worker, |(walker, visitor), &thread| {
            self.walk(walker, thread, visitor)
        })?;
        Ok(workers.into_iter().map(|(_, visitor)| visitor).collect())
    }

    fn walk<V: Visitor>(&self, walker: &mut Walker<'_>, id: ThreadId, visitor: &mut V) -> Result<(), Error> {
        let (thread, mut cursor) = (self.trace.thread(id), Cursor::new(id));
        visitor.begin_thread(thread);
        while self.step(walker, &mut cursor, STRIDE, visitor)? {}
        walker.stop(cursor, visitor);
        visitor.end_thread(thread);
        Ok(())
    }

    /// Advances the cursor, and returns whether to go on with its thread.
    fn step<V: Visitor>(
        &self,
        walker: &mut Walker<'_>,
        cursor: &mut Cursor,
        records: usize,
        visitor: &mut V,
    ) -> Result<bool, Error> {
        let before = cursor.bytes_done;
        let more = walker.advance(cursor, records, visitor)?
            && cursor.time(self.trace) <= self.until
            && !visitor.is_done();
        let step = if more { cursor.bytes_done } else { self.trace.thread(cursor.thread).bytes } - before;
        // The counter is only shown.
        (self.progress)(self.done.fetch_add(step, Relaxed) + step, self.total);
        Ok(more)
    }
}
