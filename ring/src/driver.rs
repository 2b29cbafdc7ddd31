//! Takes one ring to a file. A pass of a stream, a snapshot and a recovery differ only in the [`Batch`] they bring.

use std::ops::DerefMut;

use crate::{Damaged, KernelStream, Losses, Output, Piece, Position, Ring, Tail, TraceBuilder, Track};

/// Where the records of a [`Batch`] come from.
pub enum Records<'a> {
    /// From the ring, as far as the track has not had them, through this room for one chunk. The producer then gets
    /// their place back.
    Unread(&'a mut [u8]),
    /// From a [`Capture`](crate::Capture).
    Captured(Piece<'a>),
}

/// What to write of one ring.
pub struct Batch<'a> {
    /// The ring.
    pub ring: Ring<'a>,
    /// Its losses, read before `end`, so that none is later than the records.
    pub losses: Losses,
    /// The place after the last record.
    pub end: Position,
    /// The records.
    pub records: Records<'a>,
    /// The thread's name, if that has changed.
    pub new_name: Option<[u8; 16]>,
    /// No record before this time is still to come, so kernel events up to it need not wait for a later one.
    pub complete_until: u64,
    /// Nothing follows in this track, so what the producer has not published is written too: its open tally, and the
    /// entries that it holds back, as open calls.
    pub is_last: bool,
}

/// The file, or the series of files, that a track goes to.
pub trait Target {
    /// Where the blocks go.
    type Output: Output;
    /// What stops the writing.
    type Error;

    /// The current file.
    fn file(&mut self) -> &mut TraceBuilder<Self::Output>;

    /// Called before each block of records or of kernel events. It may begin the next file.
    fn before_block(&mut self) -> Result<(), Self::Error>;

    /// The error for a ring that is [`Damaged`].
    fn damaged(&self) -> Self::Error;
}

impl<O: Output> Target for TraceBuilder<O> {
    type Output = O;
    type Error = Damaged;

    fn file(&mut self) -> &mut Self {
        self
    }

    fn before_block(&mut self) -> Result<(), Damaged> {
        Ok(())
    }

    fn damaged(&self) -> Damaged {
        Damaged
    }
}

impl<S: DerefMut<Target = [u32]>> Track<S> {
    /// Writes `batch` to `target`, with the `kernel`'s events merged in by time.
    pub fn write<T: Target>(
        &mut self,
        batch: Batch<'_>,
        kernel: &mut impl KernelStream,
        target: &mut T,
    ) -> Result<(), T::Error> {
        match batch.records {
            Records::Captured(piece) => self.write_piece(piece, kernel, target, |_, _| ())?,
            Records::Unread(room) => self.write_unread(batch.ring, batch.end, room, kernel, target)?,
        }
        let file = target.file();
        self.write_losses(&batch.losses, file);
        if let Some(name) = batch.new_name {
            self.rename(name, file);
        }
        if batch.is_last {
            batch.ring.open_tally(batch.end).inspect(|tally| self.write_last(&tally.event(), file));
            self.write_held_calls(batch.ring, batch.end, kernel, file);
        }
        while kernel.next_start() < batch.complete_until {
            target.before_block()?;
            self.write_kernel_block(kernel, batch.complete_until, target.file());
        }
        Ok(())
    }

    fn write_unread<T: Target>(
        &mut self,
        ring: Ring<'_>,
        end: Position,
        room: &mut [u8],
        kernel: &mut impl KernelStream,
        target: &mut T,
    ) -> Result<(), T::Error> {
        let (mut tail, is_persisted) =
            (Tail::new(ring, self.position.max(ring.consumed())), self.is_persisted);
        while let Some(piece) = tail.next(end, room) {
            // The records are safe in the copy, unless they must outlive the process.
            if !is_persisted {
                tail.release(tail.position());
            }
            self.write_piece(piece, kernel, target, |file, written_to| {
                if is_persisted {
                    file.flush();
                    tail.release(written_to);
                }
            })?;
        }
        self.position = tail.position();
        tail.release(self.position);
        Ok(())
    }

    /// Writes at least one block, which gives a thread without records its name and its open calls.
    fn write_piece<T: Target>(
        &mut self,
        mut piece: Piece<'_>,
        kernel: &mut impl KernelStream,
        target: &mut T,
        after_block: impl Fn(&mut TraceBuilder<T::Output>, Position),
    ) -> Result<(), T::Error> {
        loop {
            target.before_block()?;
            self.write_block(&mut piece, kernel, target.file()).map_err(|Damaged| target.damaged())?;
            after_block(target.file(), piece.position);
            if piece.bytes.is_empty() {
                return Ok(());
            }
        }
    }
}
