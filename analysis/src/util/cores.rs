//! Runs jobs on several cores.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Each worker has its own state, so this bounds memory on large machines.
const MAX_WORKERS: usize = 8;

pub(crate) fn count() -> usize {
    // Cached, because the query reads several files.
    static CORES: OnceLock<usize> = OnceLock::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

pub(crate) fn most_workers() -> usize {
    count().min(MAX_WORKERS)
}

/// Does `jobs` on up to `wanted` workers, and gives the state of each. The calling thread is always one of them.
/// The first failure ends the work.
pub(crate) fn run_jobs<Job: Sync, State: Send, Failure: Send>(
    jobs: &[Job],
    wanted: usize,
    new_state: impl Fn() -> State + Sync,
    work: impl Fn(&mut State, &Job) -> Result<(), Failure> + Sync,
) -> Result<Vec<State>, Failure> {
    // The counter orders nothing: the jobs are read-only, and joining the workers publishes their results.
    let next = AtomicUsize::new(0);
    let worker = || {
        let mut state = new_state();
        while let Some(job) = jobs.get(next.fetch_add(1, Relaxed)) {
            work(&mut state, job).inspect_err(|_| next.store(jobs.len(), Relaxed))?;
        }
        Ok(state)
    };
    let workers = wanted.min(jobs.len()).min(most_workers());
    std::thread::scope(|scope| {
        // A worker that cannot be started leaves its share to the others.
        let others: Vec<_> =
            (1..workers).flat_map(|_| std::thread::Builder::new().spawn_scoped(scope, worker)).collect();
        let own = worker();
        std::iter::once(own).chain(others.into_iter().map(join)).collect()
    })
}

/// The result of a worker, whose panic becomes the caller's.
pub(crate) fn join<T>(worker: std::thread::ScopedJoinHandle<'_, T>) -> T {
    worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
