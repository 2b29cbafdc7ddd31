//! Stream mode: moving what the rings hold into the file, pass by pass.

use std::time::Duration;

use flightline_format::event::{Ending, GapCause, Origin};
use flightline_format::{Event, block};
use flightline_ring::{Damaged, Piece, Position, Tail, Totals, Track, WORD};

use super::claim;
use super::destination::{Destination, Replace};
use super::disk::{Disk, Numbered};
use super::file::TraceFile;
use super::off_cpu::Stretches;
use super::path::TracePath;
use super::recording::Recording;
use super::roster::{Member, Roster};
use crate::engine::mailbox::{Failure, MAILBOX, Report, Written};
use crate::engine::settings::Starter;
use crate::engine::sys::Errno;
use crate::engine::sys::memory::Pages;
use crate::engine::{persist, ringless};

/// Under a disk budget, no block is larger than this part of it.
const BLOCKS_IN_BUDGET: u64 = 32;

/// How far the stream has got in one thread.
pub(super) struct Following {
    track: Track<Pages<u32>>,
    position: Position,
    /// The serial number of the file that the track is in.
    file: u32,
    stretches_written: u64,
}

pub(super) struct Stream {
    file: TraceFile,
    name: Numbered,
    /// The size that older parts have been deleted to make room for.
    part_size: u64,
    /// The current part holds time off the CPU, which a thread adds even while it records nothing.
    part_has_stretches: bool,
    disk: Disk,
    /// The totals of the parts before this one.
    earlier: Totals,
    ringless: [u64; 2],
    /// The age at which the file is next told the time.
    clock_due: Duration,
    /// Room for one chunk. It is taken out while records in it are being written.
    scratch: Option<Pages<u8>>,
}

fn open_part(recording: &Recording, name: &mut Numbered) -> Result<Destination, Failure> {
    let smallest = flightline_ring::TraceBuilder::<Destination>::MIN_BUFFER;
    let block_size = recording
        .settings
        .max_size
        .map_or(block::MAX_SIZE, |size| (size / BLOCKS_IN_BUDGET).min(block::MAX_SIZE as u64) as usize);
    let replace =
        if recording.settings.starter == Starter::Program { Replace::AsAsked } else { Replace::OthersOnly };
    let mut is_taken = false;
    let next_path = || {
        if std::mem::replace(&mut is_taken, true) {
            if name.number == 0 {
                claim::release(recording, name.attempt);
            }
            name.attempt += 1;
        }
        if name.number == 0 {
            name.attempt = claim::first_free(recording, name.attempt);
        }
        TracePath::of(recording, name.attempt, name.number)
    };
    Destination::open_first_free(recording, next_path, replace, block_size.max(smallest))
}

/// Writes the first block of a part, and only then leads `recover` to it. Finding an empty file, that would
/// repeat all that the rings still hold of the part before.
fn establish(file: &mut TraceFile) {
    file.blocks.flush();
    if file.blocks.output.is_regular() {
        persist::link_stream(&file.blocks.output.path().full);
    }
}

impl Stream {
    pub(super) fn new(recording: &mut Recording) -> Result<Self, Failure> {
        let scratch =
            Pages::zeroed(recording.settings.geometry.chunk_words * WORD).map_err(Failure::Resources)?;
        let mut name = Numbered { attempt: 0, number: 0 };
        let destination = open_part(recording, &mut name)?;
        let limit = recording.settings.max_size.filter(|_| destination.is_regular());
        let disk = Disk::new(limit).map_err(Failure::Resources)?;
        recording.calibrate();
        let mut file = TraceFile::begin(recording, destination, Origin::Stream, 0)?;
        // From now on the file is a trace, however the process ends. A pipe could keep the program waiting.
        if !file.blocks.output.is_pipe() {
            establish(&mut file);
            file.check().inspect_err(|_| file.abandon())?;
        }
        let (earlier, clock_due) = (Totals::default(), Duration::ZERO);
        Ok(Self {
            file,
            name,
            part_size: 0,
            part_has_stretches: false,
            disk,
            earlier,
            ringless: [0; 2],
            clock_due,
            scratch: Some(scratch),
        })
    }

    /// Writes all that the rings hold, and says whether that was a lot.
    pub(super) fn pass(
        &mut self,
        recording: &Recording,
        roster: &mut Roster,
        is_awaited: bool,
    ) -> Result<bool, Failure> {
        let mut moved = 0;
        for member in roster.members.iter_mut() {
            member.look();
            moved += self.drain(recording, member, member.has_ended)?;
        }
        self.write_process_events(recording);
        if recording.age() >= self.clock_due {
            self.clock_due = recording.age() + recording.age().min(Duration::from_secs(10));
            self.file.tell_time(recording);
        }
        self.file.update_map(is_awaited);
        self.file.blocks.flush();
        self.file.check()?;
        roster.members.retain(|member| {
            if member.has_ended {
                member.forget();
            }
            !member.has_ended
        });
        Ok(moved >= recording.settings.geometry.chunk_words * WORD)
    }

    fn write_process_events(&mut self, recording: &Recording) {
        self.file.tell_names();
        self.file.tell_settings(recording);
        let [calls, events] = ringless::totals();
        let [old_calls, old_events] = std::mem::replace(&mut self.ringless, [calls, events]);
        if (calls, events) != (old_calls, old_events) {
            let (calls, events, at) =
                (calls - old_calls, events - old_events, recording.file_ticks(recording.now()));
            self.file.put(&Event::Gap { cause: GapCause::NoResources, calls, events, from: at, to: at });
        }
    }

    /// Writes what `member`'s ring holds now, and gives its size. If that is the `last`, it ends the thread.
    fn drain(&mut self, recording: &Recording, member: &mut Member, last: bool) -> Result<usize, Failure> {
        // The stretches of this pass may have records before them that are not published yet, and so may any
        // while an entry is held back.
        let settled_stretches = member
            .stretches
            .as_ref()
            .filter(|_| !member.state.ring().holds_calls())
            .map_or(0, Stretches::count);
        // In this order, so that the losses are not later than the records, and the switches not earlier.
        let (losses, end) = (member.state.ring().losses(), member.state.ring().end());
        member.read_switches(recording);
        if last || member.following.as_ref().is_none_or(|following| following.position != end) {
            member.cover_unwatched_time(recording);
        }
        let new_name = (last || member.has_settled()).then(|| member.new_name(recording)).flatten();
        let ring = member.state.ring();
        let following = match &mut member.following {
            Some(following) => following,
            empty => {
                let stack = Pages::zeroed(ring.geometry().max_depth + 1).map_err(Failure::Resources)?;
                let track = Track::new(ring.identity(), stack, persist::is_on());
                empty.insert(Following {
                    track,
                    position: Position::START,
                    file: self.file.serial,
                    stretches_written: 0,
                })
            }
        };
        let stretches = member.stretches.as_ref();
        let unwritten =
            |written, since| stretches.into_iter().flat_map(move |it| it.ended(written..it.count(), since));
        let mut taken = 0;
        let mut off_cpu = unwritten(following.stretches_written, following.track.ticks())
            .inspect(|_| taken += 1)
            .peekable();

        let mut tail = Tail::new(ring, following.position);
        let mut scratch = self.scratch.take().ok_or(Failure::Resources(Errno(libc::ENOMEM)))?;
        let mut moved = 0;
        while let Some(mut piece) = tail.next(end, &mut scratch) {
            moved += piece.bytes.len();
            // The records are safe in the copy, unless they must outlive the process.
            if !persist::is_on() {
                tail.release(tail.position());
                MAILBOX.note_progress();
            }
            while !piece.bytes.is_empty() {
                self.write_block(recording, following, &mut piece, &mut off_cpu)?;
                if persist::is_on() {
                    self.file.blocks.flush();
                    tail.release(piece.position);
                }
            }
        }
        self.scratch = Some(scratch);
        following.position = tail.position();
        tail.release(following.position);

        let peeked = u64::from(off_cpu.peek().is_some());
        drop(off_cpu);
        following.stretches_written += taken - peeked;
        let all_stretches = stretches.map_or(0, Stretches::count);
        let settled = if last { all_stretches } else { settled_stretches.max(following.stretches_written) };
        if settled > following.stretches_written {
            self.rotate_if_full(recording)?;
            self.part_has_stretches = true;
        }
        self.enter_file(following);
        let (track, file) = (&mut following.track, &mut self.file);
        track.write_losses(&losses, &mut file.blocks);
        if let Some(name) = new_name {
            track.rename(name, &mut file.blocks);
        }
        if last {
            file.tell_names();
            track.write_held_calls(ring, end, &mut file.blocks);
        }
        if let Some(stretches) = stretches {
            file.tell_off_cpu();
            let unfinished = stretches.unfinished(recording.now()).filter(|_| last && !member.has_ended);
            let ended = stretches.ended(following.stretches_written..settled, track.ticks());
            track.write_off_cpu(ended.chain(unfinished), &mut file.blocks);
            following.stretches_written = settled;
        }
        Ok(moved)
    }

    /// Makes sure that a thread which was last written to an earlier part begins again in this one.
    fn enter_file(&self, following: &mut Following) {
        if std::mem::replace(&mut following.file, self.file.serial) != self.file.serial {
            following.track.next_file();
        }
    }

    fn write_block(
        &mut self,
        recording: &Recording,
        following: &mut Following,
        piece: &mut Piece<'_>,
        off_cpu: &mut std::iter::Peekable<impl Iterator<Item = flightline_ring::OffCpu>>,
    ) -> Result<(), Failure> {
        self.rotate_if_full(recording)?;
        self.enter_file(following);
        self.file.tell_names();
        let written = following.track.write_block(piece, off_cpu, &mut self.file.blocks);
        // Only a stray write of the program's can have done that.
        written.map_err(|Damaged| {
            Failure::Output(self.file.blocks.output.path().shown(), Errno(libc::EUCLEAN))
        })?;
        self.file.check()
    }

    fn rotate_if_full(&mut self, recording: &Recording) -> Result<(), Failure> {
        let Some(part_size) = self.disk.part_size() else { return Ok(()) };
        if std::mem::replace(&mut self.part_size, part_size) < part_size {
            self.disk.make_room(recording, part_size, 0);
        }
        // A part that is full of names alone would only be followed by another.
        let has_content = self.file.blocks.totals.events != 0 || self.part_has_stretches;
        if !has_content || self.file.final_size() + self.file.blocks.capacity() as u64 <= part_size {
            return Ok(());
        }
        self.part_has_stretches = false;
        self.earlier.add(&self.file.finish(recording, Ending::Rotation, 0)?.totals);
        self.disk.add(recording, self.name);
        self.disk.make_room(recording, part_size, 0);
        self.name.number += 1;
        self.file = TraceFile::begin(
            recording,
            open_part(recording, &mut self.name)?,
            Origin::Stream,
            self.name.number,
        )?;
        self.file.tell_names();
        establish(&mut self.file);
        self.file.update_map(true);
        Ok(())
    }

    pub(super) fn finish(
        &mut self,
        recording: &Recording,
        roster: &mut Roster,
        ending: Ending,
        signal: u8,
    ) -> Report {
        for member in roster.members.iter_mut() {
            self.drain(recording, member, true)?;
        }
        self.write_process_events(recording);
        // Names that came after the last event may have passed the budget.
        self.disk.part_size();
        let Written { path, totals } = self.file.finish(recording, ending, signal)?;
        self.earlier.add(&totals);
        self.disk.add(recording, self.name);
        self.disk.make_room(recording, 0, 1);
        Ok(Written { path, totals: self.earlier })
    }

    pub(super) fn abandon(&mut self) {
        self.file.abandon();
    }
}
