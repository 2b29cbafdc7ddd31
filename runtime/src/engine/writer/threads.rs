//! The threads that the writer knows of, and finding out when they end.

use std::sync::atomic::Ordering::Relaxed;

use flightline_format::Event;
use flightline_format::event::GapCause;
use flightline_ring::{Position, Track};

use super::context::Context;
use super::kernel::KernelLog;
use crate::engine::platform::memory::{PageVec, Pages};
use crate::engine::platform::{OsResult, clock};
use crate::engine::policy::budget::Usage;
use crate::engine::recording::persist;
use crate::engine::thread::ThreadHandle;

/// The writer's side of one thread.
pub(super) struct WatchedThread {
    pub(super) state: ThreadHandle,
    pub(super) kernel_log: KernelLog,
    /// In stream mode: its way into the file, once it has been read from.
    pub(super) track: Option<Track<Pages<u32>>>,
    pub(super) usage: Usage,
    /// When it was found to have ended, on `CLOCK_MONOTONIC`.
    pub(super) ended_ns: Option<u64>,
    /// The bytes that its ring takes, once the thread has ended and the rest is freed.
    shrunk_to: Option<usize>,
    seen_end: Position,
    idle_passes: u32,
}

impl WatchedThread {
    pub(super) fn has_ended(&self) -> bool {
        self.ended_ns.is_some()
    }

    /// When it was found to have ended, if its records may hold the end of a task or of another thread's frame.
    pub(super) fn ended_with_others_work(&self) -> Option<u64> {
        self.ended_ns.filter(|_| self.state.ends_others_work.load(Relaxed))
    }

    /// Asks the kernel about a thread that has just fallen silent, and ever more seldom about one that stays so.
    pub(super) fn check_for_end(&mut self) {
        let (end, before) = (self.state.ring().end(), self.seen_end);
        (self.seen_end, self.idle_passes) =
            (end, if before == end { self.idle_passes.wrapping_add(1) } else { 0 });
        let is_due =
            before == Position(0) || self.idle_passes.is_power_of_two() || self.idle_passes % 16 == 15;
        if !self.has_ended() && is_due && self.state.is_done() {
            self.ended_ns = Some(clock::monotonic_ns());
        }
    }

    /// Whether the thread has been silent for just long enough to be worth a look at its name.
    pub(super) fn has_just_gone_idle(&self) -> bool {
        self.idle_passes == 4
    }

    pub(super) fn read_kernel_log(&mut self, context: &Context, others: OtherThreads<'_>) {
        self.kernel_log.read(context, others.kernel_logs());
        if self.has_ended() {
            self.kernel_log.close();
        }
    }

    /// Has the kernel's log cover the time of records that are about to be written, perhaps as the `last` in their file.
    pub(super) fn cover_with_kernel_log(&mut self, context: &Context, others: OtherThreads<'_>, last: bool) {
        let ended = self.ended_ns.map(|ended_ns| context.time.ticks_at(ended_ns));
        self.kernel_log.cover(
            context,
            others.kernel_logs(),
            ended.unwrap_or_else(|| context.time.now()),
            last,
        );
    }

    /// For a thread that has ended: frees all but its events, and gives the bytes that those take.
    pub(super) fn shrink(&mut self) -> usize {
        let shrink = || self.state.shrink().unwrap_or_else(|| self.state.ring().used_bytes());
        *self.shrunk_to.get_or_insert_with(shrink) + self.kernel_log.used_bytes()
    }

    /// Gives the thread's name if it has changed. A thread may record before it is named.
    pub(super) fn new_name(&self) -> Option<[u8; 16]> {
        let ring = self.state.ring();
        let name = (!self.has_ended() && !self.state.is_main).then(|| self.state.os_thread.name())??;
        (name != ring.identity().name).then(|| ring.rename(name)).map(|()| name)
    }

    pub(super) fn remove_ring_file(&self) {
        persist::remove_ring(self.state.ring().identity().id);
    }
}

/// All threads but the one that the writer is at.
#[derive(Clone, Copy)]
pub(super) struct OtherThreads<'a>([&'a [WatchedThread]; 2]);

impl<'a> OtherThreads<'a> {
    fn kernel_logs(self) -> impl Iterator<Item = &'a KernelLog> + Clone {
        self.0.into_iter().flatten().map(|thread| &thread.kernel_log)
    }
}

pub(super) struct WatchedThreads {
    recording_number: u32,
    pub(super) all: PageVec<WatchedThread>,
    /// Rings of earlier recordings, whose threads may still touch them. They are freed or handed on with this.
    leftovers: PageVec<ThreadHandle>,
    /// All threads that had begun by this time are among these.
    pub(super) listed_at: u64,
    /// There was no memory to take a thread in, at the latest try.
    lacks_a_thread: bool,
}

impl WatchedThreads {
    pub(super) fn new(recording_number: u32) -> OsResult<Self> {
        Ok(Self {
            recording_number,
            all: PageVec::new()?,
            leftovers: PageVec::new()?,
            listed_at: 0,
            lacks_a_thread: false,
        })
    }

    /// Takes in the threads that have made their first event.
    pub(super) fn take_new(&mut self, context: &Context) {
        let known = self.all.len();
        (self.listed_at, self.lacks_a_thread) = (context.time.now(), false);
        for state in ThreadHandle::take_new() {
            if state.recording() != self.recording_number {
                drop(self.leftovers.push(state));
                continue;
            }
            let thread = WatchedThread {
                kernel_log: KernelLog::new(&state, context),
                state,
                track: None,
                usage: Usage::default(),
                ended_ns: None,
                shrunk_to: None,
                seen_end: Position(0),
                idle_passes: 0,
            };
            if let Err(thread) = self.all.push(thread) {
                thread.state.hand_to_writer();
                self.lacks_a_thread = true;
            }
        }
        self.all[known..].reverse();
    }

    pub(super) fn single_out(&mut self, index: usize) -> (&mut WatchedThread, OtherThreads<'_>) {
        let (before, rest) = self.all.split_at_mut(index);
        let (thread, after) = rest.split_at_mut(1);
        (&mut thread[0], OtherThreads([before, after]))
    }

    /// For a file that is about to end: the gap of unknown size that stands for threads which are not among these.
    pub(super) fn gap_for_missing(&self, context: &Context) -> Option<Event<'static>> {
        self.lacks_a_thread.then(|| context.gap(GapCause::NoResources, 0, 0))
    }
}
