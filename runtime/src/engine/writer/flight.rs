//! Flight mode: keeping the rings of ended threads for a while, and writing snapshots.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flightline_format::event::{Ending, GapCause, Origin};
use flightline_format::{Event, Text, block};
use flightline_ring::{Batch, Damaged, Losses, Position, Records, Track, WORD, capture};

use super::context::Context;
use super::disk_budget::{self, DiskBudget, FileNumber};
use super::file::TraceFile;
use super::kernel::symbols::Symbols;
use super::output::OutputFile;
use super::path::TracePath;
use super::threads::{OtherThreads, WatchedThread, WatchedThreads};
use super::{claim, messages};
use crate::engine::platform::memory::Pages;
use crate::engine::platform::stderr::say;
use crate::engine::platform::{self, OsResult};
use crate::engine::policy::trigger;
use crate::engine::recording::mailbox::{MAILBOX, SnapshotRequest};
use crate::engine::recording::outcome::{Failure, SaveResult};
use crate::engine::recording::settings::Replace;
use crate::engine::recording::status::STATUS;
use crate::engine::recording::{self, losses};

/// The ended threads whose rings are kept, and how many full rings' worth of memory they may hold together.
const ENDED_THREADS: usize = 256;
const ENDED_RINGS: usize = 4;

/// What a thread takes in a file apart from its records, or a little more.
const THREAD_BYTES: usize = 720;

/// One cause holds up many requests, and only those that have been woken can be explained. So with wakes, a trigger's
/// snapshot waits this long for the others. A ring that fills fast meanwhile freezes by itself.
const AFTERMATH: Duration = Duration::from_millis(20);

/// Why a snapshot is taken.
#[derive(Clone, Copy)]
pub(super) struct Reason<'a> {
    pub(super) ending: Ending,
    pub(super) signal: u8,
    pub(super) fired: Option<&'a trigger::FiredTrigger>,
}

pub(super) struct Flight {
    /// Room for one ring's capture, and twice for one stack.
    scratch: Pages<u8>,
    stacks: Pages<u32>,
    last: FileNumber,
    disk: DiskBudget,
    /// The losses of the threads that are no longer kept.
    forgotten: Losses,
    /// When the last of those was found to have ended that may have ended others' work, on `CLOCK_MONOTONIC`.
    forgotten_ns: Option<u64>,
}

impl Flight {
    pub(super) fn new(context: &Context) -> Result<Self, Failure> {
        // To find out at the crash that there is nowhere to write would be too late.
        let attempt = claim::first_free(context, 0);
        let first = TracePath::of(context, attempt, 1);
        platform::file::can_create(&first.full).map_err(|error| Failure::Output(first.shown(), error))?;
        Self::allocate(context, attempt).map_err(Failure::Resources)
    }

    fn allocate(context: &Context, attempt: u32) -> OsResult<Self> {
        let geometry = context.settings.geometry;
        Ok(Self {
            scratch: Pages::zeroed(geometry.capture_bytes())?,
            stacks: Pages::zeroed(2 * (geometry.max_depth + 1))?,
            last: FileNumber { attempt, number: 0 },
            disk: DiskBudget::new(context.settings.max_size)?,
            forgotten: Losses::default(),
            forgotten_ns: None,
        })
    }

    /// Writes the snapshots that are due, and says whether threads are ending fast.
    pub(super) fn pass(&mut self, context: &Context, threads: &mut WatchedThreads) -> bool {
        self.write_due(context, threads);
        if let Some(request) = MAILBOX.take_snapshot_request() {
            let reason = Reason { ending: Ending::Request, signal: 0, fired: None };
            MAILBOX.post_result(match request {
                SnapshotRequest::Numbered => self.write_numbered(context, threads, reason),
                SnapshotRequest::To(path, most) => {
                    OutputFile::open(context, TracePath::given(path), Replace::AsAsked, block::MAX_SIZE)
                        .and_then(|output| self.write(context, threads, output, reason, most))
                }
            });
        }
        self.forget_oldest(context, threads)
    }

    /// Writes the snapshots that a trigger or a signal has asked for.
    pub(super) fn write_due(&mut self, context: &Context, threads: &mut WatchedThreads) {
        if let Some(fired) = trigger::take_fired() {
            if recording::has_wakes() {
                platform::sync::sleep(AFTERMATH);
            }
            // The thread that fired may have made its first event since the pass began.
            threads.take_new(context);
            let reason = Reason { ending: Ending::Trigger, signal: 0, fired: Some(&fired) };
            messages::snapshot(context, &self.write_numbered(context, threads, reason), reason);
            trigger::thaw();
        }
        if let Some(signal) = MAILBOX.take_snapshot_signal() {
            let reason = Reason { ending: Ending::SnapshotSignal, signal, fired: None };
            messages::snapshot(context, &self.write_numbered(context, threads, reason), reason);
        }
    }

    fn forget_oldest(&mut self, context: &Context, threads: &mut WatchedThreads) -> bool {
        let (mut ended, mut bytes) = (0, 0);
        for index in 0..threads.all.len() {
            let (thread, others) = threads.single_out(index);
            thread.check_for_end();
            thread.read_kernel_log(context, others);
            if thread.has_ended() {
                (ended, bytes) = (ended + 1, bytes + thread.shrink());
            }
        }
        let (before, most_bytes) = (ended, ENDED_RINGS * context.settings.geometry.words() * WORD);
        if ended > ENDED_THREADS || bytes > most_bytes {
            threads.all.sort_unstable_by_key(|thread| (thread.ended_ns, thread.state.ring().identity().id));
        }
        threads.all.retain(|thread| {
            if !thread.has_ended() || (ended <= ENDED_THREADS && bytes <= most_bytes) {
                return true;
            }
            (ended, bytes) = (ended - 1, bytes - thread.shrink());
            for (cause, calls, events) in thread.state.ring().losses().by_cause() {
                self.forgotten.add(cause, calls, events);
            }
            self.forgotten_ns = self.forgotten_ns.max(thread.ended_with_others_work());
            thread.remove_ring_file();
            false
        });
        before - ended >= 32
    }

    pub(super) fn write_numbered(
        &mut self,
        context: &Context,
        threads: &mut WatchedThreads,
        reason: Reason<'_>,
    ) -> SaveResult {
        let most = self.disk.snapshot_size();
        if let Some(most) = most {
            let need = |thread: &WatchedThread| {
                let kernel_bytes = thread.kernel_log.bytes_within(context, most as usize, 0).total();
                thread.state.ring().used_bytes().min(self.scratch.len()) + kernel_bytes + THREAD_BYTES
            };
            let wanted = disk_budget::overhead() + threads.all.iter().map(need).sum::<usize>() as u64;
            self.disk.make_room(context, wanted.min(most), 0);
        }
        // The numbers go on where an earlier recording of this process has left off.
        let mut next = self.last;
        let next_path = || {
            next.number += 1;
            TracePath::of(context, next.attempt, next.number)
        };
        let replace = context.settings.started_by.what_a_snapshot_replaces();
        let output = OutputFile::open_first_free(context, next_path, replace, block::MAX_SIZE)?;
        self.last = next;
        let path = output.path.full.clone();
        let result =
            self.write(context, threads, output, reason, most).inspect(|_| STATUS.lock().file = Some(path));
        self.disk.add(context, self.last);
        self.disk.make_room(context, 0, 1);
        result
    }

    /// Writes a snapshot, which with its map takes at `most` so many bytes.
    fn write(
        &mut self,
        context: &Context,
        threads: &mut WatchedThreads,
        to: OutputFile,
        reason: Reason<'_>,
        most: Option<u64>,
    ) -> SaveResult {
        if most.is_some() {
            // Each thread gets an equal share of what is left, so those that need less than that go first.
            threads.all.sort_unstable_by_key(|thread| {
                (thread.state.ring().used_bytes(), thread.state.ring().identity().id)
            });
        }
        let mut file = TraceFile::begin(context, to, Origin::Snapshot, self.last.number)?;
        context.symbols.borrow_mut().iter_mut().for_each(Symbols::begin_snapshot);
        if let Some(fired) = reason.fired {
            let rule = context.settings.triggers.get(fired.rule).map_or("", |rule| &rule.text);
            file.blocks.process_event(&Event::Trigger {
                at: context.time.file_ticks(fired.at),
                duration: fired.duration,
                os_tid: fired.os_tid,
                rule: Text::limited(rule, 1024),
                name: fired.name.as_text(),
            });
        }
        let epoch = reason.fired.map_or(0, |_| recording::freeze_epoch());
        file.add_new_settings(context);
        let (count, mut left_out_ns) = (threads.all.len(), self.forgotten_ns);
        for index in 0..count {
            let (thread, others) = threads.single_out(index);
            let left = most.map_or(usize::MAX, |most| most.saturating_sub(file.final_size()) as usize);
            let share = left / (count - index);
            if thread.has_ended() && share < THREAD_BYTES {
                left_out_ns = left_out_ns.max(thread.ended_with_others_work());
                continue;
            }
            if self.write_thread(context, thread, others, &mut file, epoch, share).is_err() {
                let tid = thread.state.os_thread.id();
                say(format_args!(
                    "a snapshot lacks thread {tid}, whose ring was overwritten faster than it could be read"
                ));
                file.blocks.process_event(&context.gap(GapCause::RingFull, 0, 0));
            }
            MAILBOX.note_progress();
        }
        let from = left_out_ns.map_or(0, |ns| context.time.file_ticks(context.time.ticks_at(ns)));
        let to = context.time.file_ticks(threads.listed_at.min(context.closed_at));
        file.blocks.process_event(&Event::Covered { from, to, has_ended: false, ends_others_work: true });
        let [calls, events] = losses::totals();
        for (cause, calls, events) in
            self.forgotten.by_cause().chain([(GapCause::NoResources, calls, events)])
        {
            if calls != 0 || events != 0 {
                file.blocks.process_event(&context.gap(cause, calls, events));
            }
        }
        threads.gap_for_missing(context).inspect(|gap| file.blocks.process_event(gap));
        file.finish(context, reason.ending, reason.signal)
    }

    fn write_thread(
        &mut self,
        context: &Context,
        thread: &mut WatchedThread,
        others: OtherThreads<'_>,
        file: &mut TraceFile,
        epoch: u64,
        share: usize,
    ) -> Result<(), Damaged> {
        let (open, stack) = self.stacks.split_at_mut(context.settings.geometry.max_depth + 1);
        let (losses, began) = (thread.state.ring().losses(), context.time.now());
        let captured = MAILBOX
            .compute(|| capture(thread.state.ring(), epoch, Position::START, &mut self.scratch, open))
            .ok_or(Damaged)?;
        thread.read_kernel_log(context, others);
        thread.cover_with_kernel_log(context, others, true);
        thread.new_name();
        let (ring, mut piece) = (thread.state.ring(), captured.piece);
        // What follows the capture is known only if the thread has recorded nothing since.
        let is_up_to_date = ring.end() == captured.end;
        let now = (is_up_to_date && !thread.has_ended()).then(|| context.time.now());
        let mut track = Track::at_start_of(&captured, ring.identity(), stack);
        // The kernel's events get up to half of the share, and the blocks' own records a little.
        let kernel_bytes = thread.kernel_log.bytes_within(context, share / 2, track.ticks());
        let room = (share - share / 256).saturating_sub(THREAD_BYTES + kernel_bytes.total());
        // Each call that is open at the start takes a word too.
        while let excess @ 1.. =
            (piece.bytes.len() + track.depth() * WORD).saturating_sub(room).min(piece.bytes.len())
        {
            MAILBOX.compute(|| track.skip(excess, &mut piece))?;
        }
        let from = if piece.position == Position::START { 0 } else { file.blocks.file_ticks(track.ticks()) };
        file.add_new_names();
        file.note_off_cpu_recorded(&thread.kernel_log);
        let (records, complete_until) = (Records::Captured(piece), now.map_or(0, |_| u64::MAX));
        let batch =
            Batch { ring, losses, end: captured.end, records, new_name: None, complete_until, is_last: true };
        let mut symbols = context.symbols.borrow_mut();
        let mut kernel = thread.kernel_log.latest_events(symbols.as_mut(), kernel_bytes, track.ticks(), now);
        track.write(batch, &mut kernel, &mut file.blocks)?;
        // Once the rings are closed, a thread is silent whatever it does.
        let silent_until = now.map_or(0, |_| began.min(context.closed_at));
        let covered = Event::Covered {
            from,
            to: file.blocks.file_ticks(track.ticks().max(silent_until)),
            has_ended: is_up_to_date && thread.has_ended(),
            ends_others_work: thread.state.ends_others_work.load(Relaxed),
        };
        track.write_last(&covered, &mut file.blocks);
        Ok(())
    }
}
