//! The files of a stream: one, or under a disk budget one part after another.

use flightline_format::block;
use flightline_format::event::{Ending, Origin};
use flightline_ring::{Target, Totals, TraceBuilder, persisted};

use super::claim;
use super::context::Context;
use super::disk_budget::{DiskBudget, FileNumber};
use super::file::TraceFile;
use super::output::OutputFile;
use super::path::TracePath;
use crate::engine::platform::OsError;
use crate::engine::recording::mailbox::MAILBOX;
use crate::engine::recording::outcome::{Failure, SaveResult, SavedFile};
use crate::engine::recording::persist;
use crate::engine::recording::status::STATUS;

/// Under a disk budget, no block is larger than this part of it.
const BLOCKS_IN_BUDGET: u64 = 32;

pub(super) struct Parts {
    /// The one that is being written.
    pub(super) file: TraceFile,
    name: FileNumber,
    /// The size that older parts have been deleted to make room for.
    part_size: u64,
    disk: DiskBudget,
    /// The totals of the parts before this one.
    earlier: Totals,
}

fn open_part(context: &Context, name: &mut FileNumber) -> Result<OutputFile, Failure> {
    let smallest = TraceBuilder::<OutputFile>::MIN_BUFFER;
    let block_size = context
        .settings
        .max_size
        .map_or(block::MAX_SIZE, |size| (size / BLOCKS_IN_BUDGET).min(block::MAX_SIZE as u64) as usize);
    let replace = context.settings.started_by.what_a_stream_replaces();
    let mut is_taken = false;
    let next_path = || {
        if std::mem::replace(&mut is_taken, true) {
            if name.number == 0 {
                claim::release(context, name.attempt);
            }
            name.attempt += 1;
        }
        if name.number == 0 {
            name.attempt = claim::first_free(context, name.attempt);
        }
        TracePath::of(context, name.attempt, name.number)
    };
    OutputFile::open_first_free(context, next_path, replace, block_size.max(smallest))
        .inspect(|output| STATUS.lock().file = Some(output.path.full.clone()))
}

/// Writes the first block of a part, and only then points the link for `recover` at it. With an empty file, or with
/// no link, `recover` would repeat all that the rings still hold of the part before.
fn write_first_block(file: &mut TraceFile) {
    file.blocks.flush();
    if file.blocks.output.is_regular() {
        persist::set_link(persisted::STREAM, &file.blocks.output.path.full);
    }
}

impl Parts {
    pub(super) fn new(context: &mut Context) -> Result<Self, Failure> {
        let mut name = FileNumber { attempt: 0, number: 0 };
        let output = open_part(context, &mut name)?;
        let disk = DiskBudget::new(context.settings.max_size.filter(|_| output.is_regular()))
            .map_err(Failure::Resources)?;
        context.time.calibrate();
        let mut file = TraceFile::begin(context, output, Origin::Stream, 0)?;
        // From now on the file is a trace, however the process ends. A pipe could keep the program waiting.
        if !file.blocks.output.is_pipe() {
            write_first_block(&mut file);
            file.blocks.output.check().inspect_err(|_| file.abandon())?;
        }
        Ok(Self { file, name, part_size: 0, disk, earlier: Totals::default() })
    }

    fn rotate_if_full(&mut self, context: &Context) -> Result<(), Failure> {
        let Some(part_size) = self.disk.part_size() else { return Ok(()) };
        if std::mem::replace(&mut self.part_size, part_size) < part_size {
            self.disk.make_room(context, part_size, 0);
        }
        let blocks = &self.file.blocks;
        // A part that is full of names alone would only be followed by another.
        let has_content = blocks.totals.events != 0 || blocks.kernel_events != 0;
        if !has_content || self.file.final_size() + blocks.output.block_size as u64 <= part_size {
            return Ok(());
        }
        self.finish_part(context, Ending::Rotation, 0)?;
        self.disk.make_room(context, part_size, 0);
        self.name.number += 1;
        self.file =
            TraceFile::begin(context, open_part(context, &mut self.name)?, Origin::Stream, self.name.number)?;
        self.file.add_new_names();
        write_first_block(&mut self.file);
        self.file.update_map(true);
        Ok(())
    }

    /// The events in all parts so far, and the calls that were dropped.
    pub(super) fn totals(&self) -> [u64; 2] {
        let mut all = self.earlier;
        all.add(&self.file.blocks.totals);
        [all.events, all.all_dropped_calls()]
    }

    /// Gives the part's path, with the totals of all parts.
    fn finish_part(&mut self, context: &Context, ending: Ending, signal: u8) -> SaveResult {
        let SavedFile { path, totals } = self.file.finish(context, ending, signal)?;
        self.earlier.add(&totals);
        self.disk.add(context, self.name);
        Ok(SavedFile { path, totals: self.earlier })
    }

    pub(super) fn finish(&mut self, context: &Context, ending: Ending, signal: u8) -> SaveResult {
        // Names that came after the last event may have passed the budget.
        self.disk.part_size();
        self.finish_part(context, ending, signal).inspect(|_| self.disk.make_room(context, 0, 1))
    }
}

/// The parts as what a track writes to.
pub(super) struct PartsTarget<'a>(pub(super) &'a mut Parts, pub(super) &'a Context);

impl Target for PartsTarget<'_> {
    type Output = OutputFile;
    type Error = Failure;

    fn file(&mut self) -> &mut TraceBuilder<OutputFile> {
        &mut self.0.file.blocks
    }

    fn before_block(&mut self) -> Result<(), Failure> {
        // The ring has just got some room back.
        MAILBOX.note_progress();
        self.file().output.check()?;
        self.0.rotate_if_full(self.1).map(|()| self.0.file.add_new_names())
    }

    /// Only a stray write of the program's can have done that.
    fn damaged(&self) -> Failure {
        Failure::Output(self.0.file.blocks.output.path.shown(), OsError::DAMAGED)
    }
}
