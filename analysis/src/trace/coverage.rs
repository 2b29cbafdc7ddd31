//! Coverage: the times for which a trace can speak for each thread.
//!
//! Each ring of a snapshot reaches back to a time of its own, and is frozen or copied at another. Outside those
//! times the thread may have done anything, so no lower bound and no wait reaches there.

use flightline_format::block::PROCESS_TID;
use flightline_format::event::{Ending, Origin};

use super::assemble::Scanned;
use super::clock::Clock;
use super::contents::ThreadContents;
use super::{Thread, Trace, Window};

/// A time for which the trace has all that a thread recorded, in its recording's ticks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Span {
    /// 0 if the thread recorded nothing before.
    pub(crate) from: u64,
    /// Calls that are open at its end lasted at least until then.
    pub(crate) to: u64,
    /// The thread recorded nothing after it.
    pub(crate) has_ended: bool,
}

impl Span {
    /// With the times before a thread's beginning and after its end, in which it did nothing either.
    pub(super) fn window(self, clock: &Clock) -> Window {
        let since = if self.from == 0 { 0 } else { clock.time(self.from) };
        Window { since, until: if self.has_ended { u64::MAX } else { clock.time(self.to) } }
    }
}

const ALWAYS: Span = Span { from: 0, to: 0, has_ended: true };

/// What follows for the threads of a file that has no `Covered` event for them: streams, clang's files, recovered
/// rings, and the snapshots of version 0.1.0.
pub(super) struct Inferred {
    /// All threads are covered until this tick.
    pub(super) until: u64,
    /// Nothing is known to follow the file.
    pub(super) is_last: bool,
    /// The times in which no thread that the file lacks can have ended a task, or the frame of another.
    pub(super) has_all_threads: Vec<Span>,
    /// A thread with this many bytes of records may have had earlier ones.
    may_lack_start: u64,
    /// Any other is covered from this tick on.
    from: u64,
}

impl Inferred {
    /// A part of a stream may have all that comes before it from the tick `covered_from` on, which is 0 for the start.
    pub(super) fn of(Scanned { source, contents, span, .. }: &Scanned, covered_from: Option<u64>) -> Self {
        let last = span.map_or(0, |(_, last)| last).max(contents.last_task_end);
        let Some(process) = contents.process.as_ref().filter(|_| source.header.is_flightline()) else {
            return Self {
                until: if contents.damaged_places > 0 { 0 } else { last },
                is_last: true,
                has_all_threads: vec![ALWAYS],
                may_lack_start: u64::MAX,
                from: 0,
            };
        };
        let ending = contents.end.map(|end| end.ending);
        // A stream's writer adds a sample once it has read all threads, and one at each end of a part.
        let samples = contents.clock_ticks.get(1..).unwrap_or_default();
        let fired =
            |thread: &&ThreadContents| contents.triggers.iter().any(|it| Some(it.tid) == thread.os_tid);
        let (until, is_last) = match ending {
            _ if contents.damaged_places > 0 && ending.is_some() => (0, true),
            // The rings were closed before any was read.
            Some(Ending::Exit | Ending::Stop | Ending::FatalSignal | Ending::Recovery) => (last, true),
            // No thread freezes before the one that fires.
            Some(Ending::Trigger) => (
                contents.threads.iter().filter(fired).filter_map(|it| Some(it.span()?.1)).min().unwrap_or(0),
                false,
            ),
            // The first sample is from before any ring was copied.
            Some(Ending::Request | Ending::SnapshotSignal | Ending::Other) => {
                (contents.clock.map_or(0, |it| it.ticks), false)
            }
            Some(Ending::Rotation) => (samples.iter().rev().nth(1).copied().unwrap_or(0), false),
            None => {
                (samples.last().copied().filter(|_| process.origin == Origin::Stream).unwrap_or(0), false)
            }
        };
        let is_of_rings = matches!(process.origin, Origin::Snapshot | Origin::Recovered)
            || matches!(ending, Some(Ending::Trigger | Ending::Request | Ending::SnapshotSignal));
        // The rings are of one size, so one that has wrapped holds nearly as much as any.
        let wrapped = contents.threads.iter().map(ring_bytes).max().unwrap_or(0) / 3;
        let may_lack_start = match (is_of_rings, covered_from.is_some()) {
            (true, _) => wrapped,
            (false, true) => u64::MAX,
            (false, false) => 0,
        };
        let stated =
            contents.threads.iter().filter(|it| it.xray_tid == PROCESS_TID).flat_map(|it| &it.covered);
        let mut has_all_threads: Vec<_> = stated.map(|&(_, span)| span).collect();
        match ending {
            _ if process.origin == Origin::Stream => has_all_threads.push(ALWAYS),
            // Its threads stand one after another, so the cut may have taken any of them whole.
            None => has_all_threads.clear(),
            Some(_) if has_all_threads.is_empty() => {
                has_all_threads.push(Span { from: 0, to: until, has_ended: is_last })
            }
            Some(_) => {}
        }
        Self {
            until: until.min(last),
            is_last,
            has_all_threads,
            may_lack_start,
            from: covered_from.unwrap_or(0),
        }
    }

    /// The span of all of `thread`'s blocks.
    pub(super) fn span(&self, thread: &ThreadContents) -> Span {
        let idle = self.until.max(self.from);
        let (first, last) = thread.span().unwrap_or((idle, idle));
        let lacks_start = thread.has_clipped_calls || ring_bytes(thread) >= self.may_lack_start;
        Span {
            from: if lacks_start { first } else { self.from.min(first) },
            to: last.max(self.until),
            has_ended: self.is_last,
        }
    }
}

/// About the bytes that a thread's records took in its ring.
fn ring_bytes(thread: &ThreadContents) -> u64 {
    const OFF_CPU_BYTES: u64 = 33;
    let bytes: u64 = thread.blocks.iter().map(|block| block.end - block.start).sum();
    bytes.saturating_sub(thread.tally.off_cpu_events * OFF_CPU_BYTES)
}

/// The times up to `end` that lie in any of `windows`, in order.
pub(crate) fn united(mut windows: Vec<Window>, end: u64) -> Vec<Window> {
    windows.iter_mut().for_each(|window| window.until = window.until.min(end));
    windows.retain(|window| window.since <= window.until);
    windows.sort_unstable_by_key(|window| window.since);
    windows.dedup_by(|next, kept| {
        let overlaps = next.since <= kept.until;
        kept.until = if overlaps { kept.until.max(next.until) } else { kept.until };
        overlaps
    });
    windows
}

impl Trace {
    /// The times for which the trace speaks for `thread`, in order.
    pub(crate) fn covered<'a>(&'a self, thread: &'a Thread) -> impl Iterator<Item = Window> {
        thread.spans.iter().map(|span| span.window(&self.recordings[thread.recording as usize].clock))
    }

    /// For how much of its recording the trace does not speak for `thread`.
    pub fn time_not_covered(&self, thread: &Thread) -> u64 {
        let recording = self.recording_of(thread.id);
        let all = Window { since: recording.clock.time(0), until: recording.end };
        let covered = self.covered(thread).filter_map(|window| all.cut(window.since, window.until));
        covered.fold(all.until.saturating_sub(all.since), |left, (from, to)| {
            left.saturating_sub(to.saturating_sub(from))
        })
    }

    /// Whether the trace has all that `thread` did from `start` to `end`.
    pub(crate) fn covers(&self, thread: &Thread, start: u64, end: u64) -> bool {
        self.covered(thread).any(|window| window.holds(start, end))
    }
}

/// The times for which the trace has all that each of some threads did.
#[derive(Clone, Debug)]
pub(crate) struct Coverage(Vec<Window>);

impl Coverage {
    /// For the threads of each recording that may poll or end any task, or end any frame, and those that `is_added`.
    pub(crate) fn of_shared_work(trace: &Trace, is_added: impl Fn(&Thread) -> bool) -> Vec<Self> {
        let mut all: Vec<_> = trace.recordings.iter().map(|it| Self(it.has_all_threads.clone())).collect();
        for thread in trace.threads().iter().filter(|it| it.shares_work() || is_added(it)) {
            all[thread.recording as usize].narrow(trace.covered(thread));
        }
        all
    }

    fn narrow(&mut self, windows: impl Iterator<Item = Window>) {
        let mut both = Vec::new();
        for window in windows {
            let first = self.0.partition_point(|known| known.until < window.since);
            let cut = self.0[first..].iter().map_while(|known| window.cut(known.since, known.until));
            both.extend(cut.map(|(since, until)| Window { since, until }));
        }
        self.0 = both;
    }

    /// The times that it lacks.
    pub(crate) fn holes(&self) -> impl Iterator<Item = Window> {
        let starts = [0].into_iter().chain(self.0.iter().map(|window| window.until));
        let ends = self.0.iter().map(|window| window.since).chain([u64::MAX]);
        starts.zip(ends).filter(|(since, until)| since < until).map(|(since, until)| Window { since, until })
    }

    /// For how long it lasts from `time` on, if it holds that time.
    pub(crate) fn until(&self, time: u64) -> Option<u64> {
        let window = self.0.get(self.0.partition_point(|window| window.until < time))?;
        window.contains(time).then_some(window.until)
    }

    pub(crate) fn holds(&self, start: u64, end: u64) -> bool {
        self.until(start).is_some_and(|until| end <= until)
    }
}
