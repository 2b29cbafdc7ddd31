//! Reads the whole blocks of one recording's files, one part after another.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use flightline_format::event::Ending;
use flightline_format::{Header, Record, block};

use super::LONGEST_SILENCE;
use super::history::History;
use super::opening::{Opening, RecordingId};
use super::search::PartFile;
use crate::util::system::read_at;

/// How much is read at a time.
const PIECE: usize = 8 * block::MAX_SIZE;
/// The most parts that wait to be read. Each takes a descriptor.
const MAX_WAITING_PARTS: usize = 16;
/// A writer opens the next part at once, unless it has failed.
const TIME_TO_ROTATE: Duration = Duration::from_secs(1);

pub(super) struct Stream {
    pub(super) id: RecordingId,
    /// The first is being read, from `offset` on.
    parts: VecDeque<PartFile>,
    offset: u64,
    /// The number after that of the latest part.
    next_part: u32,
    grew_at: Instant,
    /// The file had not been written for this long when it was opened, and has not since.
    age_at_opening: Duration,
    size_at_opening: u64,
    /// No further part will come.
    has_ended: bool,
}

/// What came of a read.
enum Outcome {
    More,
    CaughtUp,
    /// The part has this end record, or else is gone.
    Over(Option<Ending>),
}

fn size_of(part: &PartFile) -> u64 {
    part.file.metadata().map_or(0, |file| file.len())
}

impl Stream {
    pub(super) fn new(part: PartFile) -> Self {
        let age = part.file.metadata().ok().and_then(|file| file.modified().ok()?.elapsed().ok());
        Self {
            id: part.opening.id.clone(),
            offset: Header::SIZE as u64,
            next_part: part.opening.part.saturating_add(1),
            grew_at: Instant::now(),
            age_at_opening: age.unwrap_or_default(),
            size_at_opening: size_of(&part),
            has_ended: false,
            parts: VecDeque::from([part]),
        }
    }

    /// Adds a later part, and passes over those that `kept_bytes` would have no room for.
    pub(super) fn add(&mut self, part: PartFile, kept_bytes: usize) {
        if part.opening.part < self.next_part {
            return;
        }
        (self.next_part, self.age_at_opening) = (part.opening.part.saturating_add(1), Duration::ZERO);
        self.parts.push_back(part);
        while self.parts.len() > MAX_WAITING_PARTS
            || self.parts.iter().skip(1).map(size_of).sum::<u64>() > kept_bytes as u64
        {
            self.leave_part();
        }
    }

    fn leave_part(&mut self) {
        self.parts.pop_front();
        self.offset = Header::SIZE as u64;
    }

    pub(super) fn expects_part(&self) -> bool {
        self.parts.is_empty() && self.grew_at.elapsed() < TIME_TO_ROTATE
    }

    pub(super) fn is_silent(&self) -> bool {
        self.grew_at.elapsed() + self.age_at_opening >= LONGEST_SILENCE
    }

    pub(super) fn is_over(&self) -> bool {
        self.parts.is_empty() && (self.has_ended || self.is_silent())
    }

    /// Gives `history` a bounded amount of what is new, and says whether there may be more.
    pub(super) fn read(&mut self, history: &mut History) -> bool {
        match self.read_part(history) {
            Outcome::More => true,
            // A part is finished before the next is made, so one that is not has been cut short.
            Outcome::CaughtUp if self.parts.len() <= 1 => false,
            Outcome::CaughtUp | Outcome::Over(Some(Ending::Rotation)) => {
                self.leave_part();
                !self.parts.is_empty()
            }
            Outcome::Over(_) => {
                self.leave_part();
                self.has_ended = true;
                !self.parts.is_empty()
            }
        }
    }

    fn read_part(&mut self, history: &mut History) -> Outcome {
        let Some(part) = self.parts.front_mut() else { return Outcome::CaughtUp };
        let size = size_of(part);
        let mut piece = vec![0; size.saturating_sub(self.offset).min(PIECE as u64) as usize];
        let count = read_at(&part.file, &mut piece, self.offset).unwrap_or(0);
        // Afterwards, since a program that starts anew writes over its file at any moment.
        let Some(opening) =
            Opening::read(&part.file).filter(|opening| opening.is_of_same_part(&part.opening))
        else {
            return Outcome::Over(None);
        };
        part.opening = opening;
        let mut rest = &piece[..count];
        while rest.len() >= Record::METADATA_SIZE {
            let length = match Record::decode(rest, Header::FDR_VERSION) {
                Ok((Record::BufferExtents { size }, head)) if size <= (PIECE - head) as u64 => {
                    head + size as usize
                }
                _ => return give_up(history, part, self.offset),
            };
            let Some(block) = rest.split_off(..length) else { break };
            let Some(ending) = history.add(part, self.offset == Header::SIZE as u64, block) else {
                return give_up(history, part, self.offset);
            };
            (self.offset, self.grew_at) = (self.offset + length as u64, Instant::now());
            if self.offset > self.size_at_opening {
                self.age_at_opening = Duration::ZERO;
            }
            if ending.is_some() {
                return Outcome::Over(ending);
            }
        }
        if count == PIECE { Outcome::More } else { Outcome::CaughtUp }
    }
}

/// The calls that are open after damage are not known, and only a later part repeats them.
fn give_up(history: &mut History, part: &PartFile, offset: u64) -> Outcome {
    history.leave_out(part.path.clone(), format!("damaged at byte {offset}, and not followed past that"));
    Outcome::Over(Some(Ending::Rotation))
}
