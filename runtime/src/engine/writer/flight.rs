//! Flight mode: keeping the rings of ended threads for a while, and writing snapshots.

use flightline_format::event::{Ending, GapCause, Origin};
use flightline_format::{Event, Text, block};
use flightline_ring::{Damaged, Losses, Position, Track, WORD, capture};

use super::destination::{Destination, Replace};
use super::disk::{self, Disk, Numbered};
use super::file::TraceFile;
use super::path::TracePath;
use super::recording::Recording;
use super::roster::{Member, Roster};
use super::{claim, off_cpu, report};
use crate::engine::mailbox::{Failure, MAILBOX, Report};
use crate::engine::sys::memory::Pages;
use crate::engine::sys::stderr::say;
use crate::engine::sys::{self, SysResult};
use crate::engine::{ringless, trigger};

/// The ended threads whose rings are kept, and how many full rings' worth of memory they may hold together.
const ENDED_THREADS: usize = 256;
const ENDED_RINGS: usize = 4;

/// What a thread takes in a file apart from its records, or a little more.
const THREAD_BYTES: usize = 512;

/// Why a snapshot is taken.
#[derive(Clone, Copy)]
pub(super) struct Reason<'a> {
    pub(super) ending: Ending,
    pub(super) signal: u8,
    pub(super) fired: Option<&'a trigger::Fired>,
}

pub(super) struct Flight {
    /// Room for one ring's window, and twice for one stack.
    window: Pages<u8>,
    stacks: Pages<u32>,
    last: Numbered,
    disk: Disk,
    /// The losses of the threads that are no longer kept.
    forgotten: Losses,
}

impl Flight {
    pub(super) fn new(recording: &Recording) -> Result<Self, Failure> {
        // To find out at the crash that there is nowhere to write would be too late.
        let attempt = claim::first_free(recording, 0);
        let first = TracePath::of(recording, attempt, 1);
        sys::file::can_create(&first.full).map_err(|error| Failure::Output(first.shown(), error))?;
        Self::allocate(recording, attempt).map_err(Failure::Resources)
    }

    fn allocate(recording: &Recording, attempt: u32) -> SysResult<Self> {
        let geometry = recording.settings.geometry;
        Ok(Self {
            window: Pages::zeroed(geometry.window_bytes())?,
            stacks: Pages::zeroed(2 * (geometry.max_depth + 1))?,
            last: Numbered { attempt, number: 0 },
            disk: Disk::new(recording.settings.max_size)?,
            forgotten: Losses::default(),
        })
    }

    /// Writes the snapshots that are due, and says whether threads are ending fast.
    pub(super) fn pass(&mut self, recording: &Recording, roster: &mut Roster) -> bool {
        self.write_due(recording, roster);
        if let Some(path) = MAILBOX.take_snapshot_path() {
            let reason = Reason { ending: Ending::Request, signal: 0, fired: None };
            let destination =
                Destination::open(recording, TracePath::given(path), Replace::AsAsked, block::MAX_SIZE);
            MAILBOX.post_report(destination.and_then(|it| self.write(recording, roster, it, reason, None)));
        }
        self.forget_oldest(recording, roster)
    }

    fn write_due(&mut self, recording: &Recording, roster: &mut Roster) {
        if let Some(fired) = trigger::take_fired() {
            // The thread that fired may have made its first event since the pass began.
            roster.admit(recording);
            let reason = Reason { ending: Ending::Trigger, signal: 0, fired: Some(&fired) };
            report::snapshot(recording, &self.write_numbered(recording, roster, reason), reason);
            trigger::thaw();
        }
        if let Some(signal) = MAILBOX.take_snapshot_signal() {
            let reason = Reason { ending: Ending::SnapshotSignal, signal, fired: None };
            report::snapshot(recording, &self.write_numbered(recording, roster, reason), reason);
        }
    }

    fn forget_oldest(&mut self, recording: &Recording, roster: &mut Roster) -> bool {
        let (mut threads, mut bytes) = (0, 0);
        for member in roster.members.iter_mut() {
            member.look();
            member.read_switches(recording);
            if member.has_ended {
                (threads, bytes) = (threads + 1, bytes + member.shrink());
            }
        }
        let (before, most_bytes) = (threads, ENDED_RINGS * recording.settings.geometry.words() * WORD);
        if threads > ENDED_THREADS || bytes > most_bytes {
            roster
                .members
                .sort_unstable_by_key(|member| (member.ended_ns, member.state.ring().identity().id));
        }
        roster.members.retain(|member| {
            if !member.has_ended || (threads <= ENDED_THREADS && bytes <= most_bytes) {
                return true;
            }
            (threads, bytes) = (threads - 1, bytes - member.shrink());
            member
                .state
                .ring()
                .losses()
                .by_cause()
                .for_each(|(cause, calls, events)| self.forgotten.add(cause, calls, events));
            member.forget();
            false
        });
        before - threads >= 32
    }

    pub(super) fn finish(
        &mut self,
        recording: &Recording,
        roster: &mut Roster,
        ending: Ending,
        signal: u8,
    ) -> Report {
        self.write_due(recording, roster);
        self.write_numbered(recording, roster, Reason { ending, signal, fired: None })
    }

    fn write_numbered(&mut self, recording: &Recording, roster: &mut Roster, reason: Reason<'_>) -> Report {
        let most = self.disk.snapshot_size();
        if let Some(most) = most {
            let need =
                |member: &Member| member.state.ring().used_bytes().min(self.window.len()) + THREAD_BYTES;
            let wanted = disk::overhead() + roster.members.iter().map(need).sum::<usize>() as u64;
            self.disk.make_room(recording, wanted.min(most), 0);
            // Each thread gets an equal share of what is left, so those that need less than that go first.
            roster.members.sort_unstable_by_key(|member| {
                (member.state.ring().used_bytes(), member.state.ring().identity().id)
            });
        }
        // The numbers go on where an earlier recording of this process has left off.
        let mut next = self.last;
        let next_path = || {
            next.number += 1;
            TracePath::of(recording, next.attempt, next.number)
        };
        let destination =
            Destination::open_first_free(recording, next_path, Replace::OthersOnly, block::MAX_SIZE)?;
        self.last = next;
        let report = self.write(recording, roster, destination, reason, most);
        self.disk.add(recording, self.last);
        self.disk.make_room(recording, 0, 1);
        report
    }

    /// Writes a snapshot, which with its map takes at `most` so many bytes.
    fn write(
        &mut self,
        recording: &Recording,
        roster: &mut Roster,
        to: Destination,
        reason: Reason<'_>,
        most: Option<u64>,
    ) -> Report {
        let mut file = TraceFile::begin(recording, to, Origin::Snapshot, self.last.number)?;
        if let Some(fired) = reason.fired {
            let rule = recording.settings.triggers.get(fired.rule).map_or("", |rule| &rule.rule.text);
            file.put(&Event::Trigger {
                at: recording.file_ticks(fired.at),
                duration: fired.duration,
                os_tid: fired.os_tid,
                rule: Text::limited(rule, 1024),
                name: Text::new(fired.name.as_str()).flagged(fired.name.overflowed()),
            });
        }
        let epoch = reason.fired.map_or(0, |_| trigger::freeze_epoch());
        file.tell_settings(recording);
        let threads = roster.members.len();
        for (index, member) in roster.members.iter_mut().enumerate() {
            let left = most.map_or(usize::MAX, |most| most.saturating_sub(file.final_size()) as usize);
            let share = left / (threads - index);
            if member.has_ended && share < THREAD_BYTES {
                continue;
            }
            if self.write_thread(recording, member, &mut file, epoch, share).is_err() {
                let (tid, at) = (member.state.os_tid, recording.file_ticks(recording.now()));
                say(format_args!(
                    "a snapshot lacks thread {tid}, whose ring was overwritten faster than it could be read"
                ));
                file.put(&Event::Gap { cause: GapCause::RingFull, calls: 0, events: 0, from: at, to: at });
            }
            MAILBOX.note_progress();
        }
        let [calls, events] = ringless::totals();
        for (cause, calls, events) in
            self.forgotten.by_cause().chain([(GapCause::NoResources, calls, events)])
        {
            if calls != 0 || events != 0 {
                let at = recording.file_ticks(recording.now());
                file.put(&Event::Gap { cause, calls, events, from: at, to: at });
            }
        }
        file.finish(recording, reason.ending, reason.signal)
    }

    fn write_thread(
        &mut self,
        recording: &Recording,
        member: &mut Member,
        file: &mut TraceFile,
        epoch: u64,
        share: usize,
    ) -> Result<(), Damaged> {
        let (open, stack) = self.stacks.split_at_mut(recording.settings.geometry.max_depth + 1);
        let losses = member.state.ring().losses();
        let window = MAILBOX
            .compute(|| capture(member.state.ring(), epoch, Position::START, &mut self.window, open))
            .ok_or(Damaged)?;
        member.read_switches(recording);
        member.cover_unwatched_time(recording);
        member.new_name(recording);
        let (ring, mut piece) = (member.state.ring(), window.piece);
        let mut track = Track::new(ring.identity(), stack, false);
        track.start_at(&piece, window.open);
        // The stretches off the CPU get up to half of the share, and the blocks' own records a little.
        let stretch_count = member
            .stretches
            .as_ref()
            .map_or(0, |it| it.kept().min((share / 2 / off_cpu::EVENT_BYTES) as u64));
        let room = (share - share / 256)
            .saturating_sub(THREAD_BYTES + stretch_count as usize * off_cpu::EVENT_BYTES);
        // Each call that is open at the start takes a word too.
        while let excess @ 1.. =
            (piece.bytes.len() + track.depth() * WORD).saturating_sub(room).min(piece.bytes.len())
        {
            MAILBOX.compute(|| track.skip(excess, &mut piece))?;
        }
        file.tell_names();

        let since = track.ticks();
        let stretches = member.stretches.iter().flat_map(|it| it.latest(stretch_count, since));
        let mut off_cpu = stretches.filter(|stretch| stretch.to > since).peekable();
        track.write_block(&mut piece, &mut off_cpu, &mut file.blocks)?;
        while !piece.bytes.is_empty() {
            track.write_block(&mut piece, &mut off_cpu, &mut file.blocks)?;
        }
        track.write_losses(&losses, &mut file.blocks);
        track.write_held_calls(ring, window.end, &mut file.blocks);
        if let Some(stretches) = &member.stretches {
            file.tell_off_cpu();
            // What follows the window is known only if the thread has recorded nothing since.
            if ring.end() == window.end && !member.has_ended {
                track.write_off_cpu(off_cpu.chain(stretches.unfinished(recording.now())), &mut file.blocks);
            }
        }
        Ok(())
    }
}
