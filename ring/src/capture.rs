//! Copying the recent past out of a ring that may be overwritten meanwhile: the reading end of a snapshot.
//!
//! No chunk stores the calls that are open at its start, only how many they are. Those that end within the
//! capture are named by their exits. The others stay on the producer's stack all through the capture, so a copy of
//! the stack that is taken at any moment inside the capture names them.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use flightline_format::{CallKind, Record};

use crate::WORD;
use crate::layout::{Chunk, Field, Position, Ring};
use crate::sync::fence;
use crate::tail::Piece;

/// A reader copies faster than a thread records, so it is lapped only if it loses its CPU.
const ATTEMPTS: usize = if cfg!(loom_ring) { 1 } else { 16 };

/// An unbroken run of a ring's newest records.
#[derive(Clone, Copy, Debug)]
pub struct Capture<'a> {
    /// The records, from the start of a chunk.
    pub piece: Piece<'a>,
    /// The functions of the calls that are open at the start, outermost first.
    pub open: &'a [u32],
    /// The place after the last record.
    pub end: Position,
}

/// Copies the newest chunks of `ring` that fit in `scratch`, or those that it froze for the snapshot `epoch`.
///
/// `scratch` must hold a chunk, and `stack` the ring's greatest depth. Chunks before `earliest`'s are not taken.
/// `None` means that the producer lapped every attempt, or that the ring is damaged.
pub fn capture<'s>(
    ring: Ring<'_>,
    epoch: u64,
    earliest: Position,
    scratch: &'s mut [u8],
    stack: &'s mut [u32],
) -> Option<Capture<'s>> {
    let copied = (0..ATTEMPTS).find_map(|_| attempt(ring, epoch, earliest, scratch, stack))?;
    let (bytes, open) = (&scratch[copied.start..], stack.get_mut(..copied.head.depth)?);
    let Head { number, ticks, cpu, .. } = copied.head;
    let piece = Piece { bytes, position: Position::new(number, 0), chunk_ticks: ticks, cpu };
    let (mut depth, mut lowest) = (open.len(), open.len());
    for (_, record) in piece.records() {
        match record {
            Record::Function(call) if call.kind == CallKind::Exit => {
                depth = depth.checked_sub(1)?;
                if depth < lowest {
                    lowest = depth;
                    open[depth] = call.function;
                }
            }
            Record::Function(_) => depth += 1,
            _ => {}
        }
    }
    Some(Capture { piece, open, end: copied.end })
}

#[derive(Clone, Copy)]
struct Head {
    number: u64,
    words: usize,
    ticks: u64,
    depth: usize,
    cpu: u16,
}

struct Copied {
    /// Where the records start in the scratch space. They run to its end.
    start: usize,
    /// That of the oldest chunk.
    head: Head,
    end: Position,
}

fn attempt(
    ring: Ring<'_>,
    epoch: u64,
    earliest: Position,
    scratch: &mut [u8],
    stack: &mut [u32],
) -> Option<Copied> {
    // Acquire: the frozen stack and number were stored before the epoch, and stay until the epoch ends.
    let frozen = epoch != 0 && ring.field(Field::FrozenEpoch).load(Acquire) == epoch;
    let at_stack_copy = if frozen { ring.field(Field::FrozenNewest).load(Relaxed) } else { ring.newest() };
    let slots = if frozen { ring.frozen_stack } else { &ring.stack[1..] };
    // No call that outlasts the capture is deeper than the stack was at the start of a chunk in it.
    let depth = ring.find(at_stack_copy)?.depth.load(Relaxed) as usize;
    for (function, slot) in stack.iter_mut().zip(slots).take(depth) {
        // Acquire: if the slot has a new call, the old one's exit is among the records that are copied below.
        *function = slot.load(Acquire) as u32 >> 4;
    }
    let newest = if frozen { at_stack_copy } else { ring.newest() };
    let oldest = newest.saturating_sub(ring.geometry.captured_chunks as u64 - 1).max(earliest.chunk());
    let mut copied: Option<Copied> = None;
    // Newest first: the producer eats the history from its old end.
    for number in (oldest..=newest).rev() {
        let room = &mut scratch[..];
        let room_end = copied.as_ref().map_or(room.len(), |copied| copied.start);
        let Some(head) =
            ring.find(number).and_then(|chunk| copy_to_end(chunk, number, &mut room[..room_end]))
        else {
            break;
        };
        let end = copied.map_or(Position::new(number, head.words), |copied| copied.end);
        copied = Some(Copied { start: room_end - head.words * WORD, head, end });
    }
    copied.filter(|copied| copied.head.number <= at_stack_copy)
}

/// Copies chunk `number` to the end of `room`, unless it does not fit or is overwritten meanwhile.
fn copy_to_end(chunk: Chunk<'_>, number: u64, room: &mut [u8]) -> Option<Head> {
    let head = Head {
        number,
        words: chunk.published(),
        ticks: chunk.ticks.load(Relaxed),
        depth: chunk.depth.load(Relaxed) as usize,
        cpu: chunk.cpu.load(Relaxed) as u16,
    };
    let start = room.len().checked_sub(head.words * WORD)?;
    chunk.copy(0, &mut room[start..]);
    // The reader's half of a seqlock: see `Producer::open_chunk`.
    fence(Acquire);
    (chunk.stamp.load(Relaxed) == number).then_some(head)
}

impl Ring<'_> {
    /// Whether a call is open whose entry is not in the ring. If not, and this is read before [`Ring::end`], no
    /// entry beyond that end is written late.
    pub fn holds_calls(&self) -> bool {
        // Acquire: the entries of the calls that were held are published before the depths are cleared.
        self.field(Field::Depths).load(Acquire) != 0
    }

    /// Calls `visit` with the function and the entry time of each open call whose entry is not in the ring,
    /// outermost first, provided that the ring ends at `end`, where `written` calls are open.
    pub fn each_held_call(&self, end: Position, written: usize, mut visit: impl FnMut(u32, u64)) {
        // Acquire, throughout: each load must see no older a state than the one before it. See `Producer::enter`.
        let depths = || {
            let depths = self.field(Field::Depths).load(Acquire);
            if (depths >> 32) as usize == written {
                (depths as u32 as usize).min(self.geometry.max_depth)
            } else {
                0
            }
        };
        let token = |depth: usize| self.stack[depth + 1].load(Acquire);
        let mut parent = None;
        for depth in written..depths() {
            let (call, entered) = (token(depth), self.held(depth)[0].load(Acquire));
            // Tokens are unique, so an unchanged one means that the call was open throughout.
            let unchanged =
                depths() > depth && token(depth) == call && parent.is_none_or(|it| token(depth - 1) == it);
            if !unchanged || self.end() != end {
                return;
            }
            visit(call as u32 >> 4, entered);
            parent = Some(call);
        }
    }
}
