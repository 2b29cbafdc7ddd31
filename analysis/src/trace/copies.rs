//! Notices a trace that is given along with its copy: its compressed form, or what `convert` or `recover` made of it.

use super::{Problem, Thread, Trace, Warning};

/// How far rewriting a trace may move its times, in nanoseconds.
const ROUNDING: u64 = 1000;

/// One warning for each recording that has a thread of another one.
pub(super) fn find(trace: &Trace) -> Vec<Warning> {
    if trace.recordings.len() < 2 {
        return Vec::new();
    }
    let identity = |thread: &Thread| (thread.pid, thread.tid, thread.tally.events);
    let mut threads: Vec<&Thread> = trace.threads.iter().filter(|thread| thread.tally.events > 0).collect();
    threads.sort_by_key(|thread| (identity(thread), thread.start));
    let are_copies = |a: &Thread, b: &Thread| {
        a.recording != b.recording
            && identity(a) == identity(b)
            && a.start.abs_diff(b.start).max(a.end.abs_diff(b.end)) <= ROUNDING
    };
    let pairs = threads.windows(2).filter(|pair| are_copies(pair[0], pair[1]));
    let mut pairs: Vec<_> = pairs.map(|pair| (pair[0], pair[1])).collect();
    let later = |(a, b): &(&Thread, &Thread)| a.recording.max(b.recording);
    pairs.sort_by_key(later);
    pairs.dedup_by_key(|pair| later(pair));
    let path = |thread: &Thread| trace.files[thread.blocks[0].file as usize].path.clone();
    let warning = |(a, b)| Warning { path: path(b), offset: None, problem: Problem::Copy(path(a)) };
    pairs.into_iter().map(warning).collect()
}
