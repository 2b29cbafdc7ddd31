//! Flight mode: keeping the rings of ended threads for a while, and writing snapshots.

use flightline_format::event::{Ending, GapCause, Origin};
use flightline_format::{Event, Text, block};
use flightline_ring::{Damaged, Losses, Position, Track, WORD, capture};

use super::disk::{Disk, Numbered};
use super::file::{Destination, Replace, TraceFile};
use super::path::TracePath;
use super::roster::{Member, Roster};
use super::run::Run;
use super::{map, report};
use crate::engine::mailbox::{Failure, MAILBOX, Report};
use crate::engine::sys::memory::Pages;
use crate::engine::sys::text::say;
use crate::engine::sys::{self, SysResult};
use crate::engine::{session, trigger};

/// The ended threads whose rings are kept, and how many full rings' worth of memory they may hold together.
const ENDED_THREADS: usize = 256;
const ENDED_RINGS: usize = 4;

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
    pub(super) fn new(run: &Run) -> Result<Self, Failure> {
        // To find out at the crash that there is nowhere to write would be too late.
        let first = TracePath::of(run, 0, 1);
        sys::file::can_create(&first.full).map_err(|error| Failure::Output(first.shown(), error))?;
        Self::allocate(run).map_err(Failure::Resources)
    }

    fn allocate(run: &Run) -> SysResult<Self> {
        let geometry = run.settings.geometry;
        Ok(Self {
            window: Pages::zeroed(geometry.window_bytes())?,
            stacks: Pages::zeroed(2 * (geometry.max_depth + 1))?,
            last: Numbered { attempt: 0, number: 0 },
            disk: Disk::new(run.settings.max_size)?,
            forgotten: Losses::default(),
        })
    }

    /// Writes the snapshots that are due, and says whether threads are ending fast.
    pub(super) fn pass(&mut self, run: &Run, roster: &mut Roster) -> bool {
        self.write_due(run, roster);
        if let Some(path) = MAILBOX.take_snapshot_path() {
            let reason = Reason { ending: Ending::Request, signal: 0, fired: None };
            let destination =
                Destination::open(run, TracePath::given(path), Replace::AsAsked, block::MAX_SIZE);
            MAILBOX.post_report(destination.and_then(|it| self.write(run, roster, it, reason, usize::MAX)));
        }
        self.forget_oldest(run, roster)
    }

    fn write_due(&mut self, run: &Run, roster: &mut Roster) {
        if let Some(fired) = trigger::take_fired() {
            // The thread that fired may have made its first event since the pass began.
            roster.admit(run);
            let reason = Reason { ending: Ending::Trigger, signal: 0, fired: Some(&fired) };
            report::snapshot(run, &self.write_numbered(run, roster, reason), reason);
            trigger::thaw();
        }
        if let Some(signal) = MAILBOX.take_snapshot_signal() {
            let reason = Reason { ending: Ending::SnapshotSignal, signal, fired: None };
            report::snapshot(run, &self.write_numbered(run, roster, reason), reason);
        }
    }

    fn forget_oldest(&mut self, run: &Run, roster: &mut Roster) -> bool {
        let (mut threads, mut bytes) = (0, 0);
        for member in roster.members.iter_mut() {
            member.look();
            member.read_switches(run);
            if member.has_ended {
                (threads, bytes) = (threads + 1, bytes + member.state.ring().used_bytes());
            }
        }
        let (before, most_bytes) = (threads, ENDED_RINGS * run.settings.geometry.words() * WORD);
        if threads > ENDED_THREADS || bytes > most_bytes {
            roster
                .members
                .sort_unstable_by_key(|member| (member.ended_ns, member.state.ring().identity().id));
        }
        roster.members.retain(|member| {
            if !member.has_ended || (threads <= ENDED_THREADS && bytes <= most_bytes) {
                return true;
            }
            (threads, bytes) = (threads - 1, bytes - member.state.ring().used_bytes());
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

    pub(super) fn finish(&mut self, run: &Run, roster: &mut Roster, ending: Ending, signal: u8) -> Report {
        self.write_due(run, roster);
        self.write_numbered(run, roster, Reason { ending, signal, fired: None })
    }

    fn write_numbered(&mut self, run: &Run, roster: &mut Roster, reason: Reason<'_>) -> Report {
        let number = self.last.number + 1;
        // Under a disk budget, each thread that needs it gets an equal share of what the names leave.
        let room = run.settings.max_size.map(|size| size.saturating_sub(3 * map::size()) as usize / 8 * 7);
        let needs = |share: usize| -> usize {
            let need =
                |member: &Member| member.state.ring().used_bytes().min(share).min(self.window.len()) + 512;
            roster.members.iter().map(need).sum()
        };
        let mut share = self.window.len();
        while room.is_some_and(|room| needs(share) > room) && share > WORD {
            share = share / 8 * 7;
        }
        let wanted = needs(share) as u64 + 3 * map::size();
        self.disk.make_room(run, wanted, 0);
        // The numbers go on where an earlier recording of this process has left off.
        let mut skipped = 0;
        let destination = Destination::open_first_free(
            run,
            &mut skipped,
            |skipped| TracePath::of(run, 0, number + skipped),
            Replace::OthersOnly,
            block::MAX_SIZE,
        )?;
        self.last.number = number + skipped;
        let report = self.write(run, roster, destination, reason, share);
        self.disk.add(run, self.last);
        self.disk.make_room(run, 0, 1);
        report
    }

    /// Writes a snapshot with at most `share` bytes of each thread.
    fn write(
        &mut self,
        run: &Run,
        roster: &mut Roster,
        to: Destination,
        reason: Reason<'_>,
        share: usize,
    ) -> Report {
        let mut file = TraceFile::begin(run, to, Origin::Snapshot, self.last.number)?;
        if let Some(fired) = reason.fired {
            let rule = run.settings.triggers.get(fired.rule).map_or("", |rule| &rule.rule.text);
            file.put(&Event::Trigger {
                at: run.file_ticks(fired.at),
                duration: fired.duration,
                os_tid: fired.os_tid,
                rule: Text::limited(rule, 1024),
                name: Text::new(fired.name.as_str()).flagged(fired.name.overflowed()),
            });
        }
        let epoch = reason.fired.map_or(0, |_| trigger::freeze_epoch());
        for member in roster.members.iter_mut() {
            if self.write_thread(run, member, &mut file, epoch, share).is_err() {
                let (tid, at) = (member.state.os_tid, run.file_ticks(run.now()));
                say(format_args!(
                    "a snapshot lacks thread {tid}, whose ring was overwritten faster than it could be read"
                ));
                file.put(&Event::Gap { cause: GapCause::RingFull, calls: 0, events: 0, from: at, to: at });
            }
            MAILBOX.note_progress();
        }
        let [calls, events] = session::homeless();
        for (cause, calls, events) in
            self.forgotten.by_cause().chain([(GapCause::NoResources, calls, events)])
        {
            if calls != 0 || events != 0 {
                let at = run.file_ticks(run.now());
                file.put(&Event::Gap { cause, calls, events, from: at, to: at });
            }
        }
        file.finish(run, reason.ending, reason.signal)
    }

    fn write_thread(
        &mut self,
        run: &Run,
        member: &mut Member,
        file: &mut TraceFile,
        epoch: u64,
        share: usize,
    ) -> Result<(), Damaged> {
        let (open, stack) = self.stacks.split_at_mut(run.settings.geometry.max_depth + 1);
        let losses = member.state.ring().losses();
        let window =
            capture(member.state.ring(), epoch, Position::START, &mut self.window, open).ok_or(Damaged)?;
        member.read_switches(run);
        member.new_name(run);
        let (ring, mut piece) = (member.state.ring(), window.piece);
        let mut track = Track::new(ring.identity(), stack, false);
        track.start_at(&piece, window.open);
        track.skip(piece.bytes.len().saturating_sub(share), &mut piece)?;
        file.tell_names();

        let since = track.ticks();
        let stretches = member.stretches.iter().flat_map(|it| it.ended(0..it.count(), since));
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
                track.write_off_cpu(off_cpu.chain(stretches.unfinished(run.now())), &mut file.blocks);
            }
        }
        Ok(())
    }
}
