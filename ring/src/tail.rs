//! Following a ring that is not overwritten: the reading end of a stream.

use std::sync::atomic::Ordering::{Relaxed, Release};

use flightline_format::{Header, Record};

use crate::layout::{Field, Position, Ring};
use crate::{Damaged, WORD};

/// Whole records, copied out of a ring.
#[derive(Clone, Copy, Debug)]
pub struct Piece<'a> {
    /// The records, each padded to whole words.
    pub bytes: &'a [u8],
    /// Where the first one stood.
    pub position: Position,
    /// The running time at the start of that chunk.
    pub chunk_ticks: u64,
    /// The CPU on which that chunk was begun.
    pub cpu: u16,
}

impl<'a> Piece<'a> {
    pub(crate) fn advance(&mut self, bytes: usize) -> Result<(), Damaged> {
        self.bytes = self.bytes.get(bytes..).ok_or(Damaged)?;
        self.position = self.position.after_bytes(bytes);
        Ok(())
    }

    /// Its records, up to any that is damaged, each with the number of words before it.
    pub fn records(&self) -> impl Iterator<Item = (usize, Record<'a>)> + use<'a> {
        let (bytes, mut words) = (self.bytes, 0);
        std::iter::from_fn(move || {
            let (record, size) = Record::decode(bytes.get(words * WORD..)?, Header::FDR_VERSION).ok()?;
            let before = words;
            words += size.div_ceil(WORD);
            Some((before, record))
        })
    }
}

/// The running time after `record`, if it was `ticks` before.
#[inline]
pub fn time_after(record: &Record<'_>, ticks: u64) -> u64 {
    match *record {
        Record::Function(call) => ticks.saturating_add(call.delta.into()),
        Record::Custom { delta, .. } | Record::Typed { delta, .. } => {
            ticks.saturating_add_signed(delta.into())
        }
        Record::TscWrap { ticks } => ticks,
        _ => ticks,
    }
}

/// The only consumer of a ring whose producer drops or waits when it is full.
pub struct Tail<'a> {
    ring: Ring<'a>,
    position: Position,
}

impl<'a> Tail<'a> {
    /// Reads `ring` from `position`, which must not be before [`Ring::consumed`].
    pub fn new(ring: Ring<'a>, position: Position) -> Self {
        Self { ring, position }
    }

    /// Copies the next records before `end`, a [`Ring::end`], into `scratch`, which must hold a chunk.
    pub fn next<'s>(&mut self, end: Position, scratch: &'s mut [u8]) -> Option<Piece<'s>> {
        while self.position < end {
            let (number, offset) = (self.position.chunk(), self.position.offset());
            let chunk = self.ring.find(number)?;
            // Reading `end` acquired a later chunk's number, after which this one's length is final.
            let length = if number == end.chunk() { end.offset() } else { chunk.published() };
            if length <= offset {
                self.position = Position::new(number + 1, 0);
                continue;
            }
            let bytes = scratch.get_mut(..(length - offset) * WORD)?;
            chunk.copy(offset, bytes);
            let position = self.position;
            self.position = if number == end.chunk() { end } else { Position::new(number + 1, 0) };
            return Some(Piece {
                bytes,
                position,
                chunk_ticks: chunk.ticks.load(Relaxed),
                cpu: chunk.cpu.load(Relaxed) as u16,
            });
        }
        None
    }

    /// The place after the records that were copied.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Lets the producer reuse the chunks before `position`, which must not be after [`Tail::position`].
    pub fn release(&self, position: Position) {
        // Release: our reads of those chunks must come before the producer's next writes to them.
        self.ring.field(Field::Consumed).store(position.min(self.position).0, Release);
    }
}
