//! The writing end of a ring.
//!
//! Most records take the `try_` methods of `hot`, which only store. Everything else takes the slow path: `calls`,
//! `events` and `allocations` decide what to write, and `chunks` finds the room for it.
//!
//! The slow path may *hold* a call: keep it on the stack with its time and details, without writing its entry.
//! That is how a minimum duration is applied, and how a full ring drops only whole calls. A held entry is written
//! late, with its true time, as soon as anything inside the call is.

mod allocations;
mod calls;
mod chunks;
mod events;
mod hot;
mod repair;
pub(crate) mod words;

use std::sync::atomic::Ordering::Relaxed;

pub use calls::{Exit, Keep};
use flightline_format::event::GapCause;
pub use hot::{Draft, HotFields};

use crate::layout::Ring;
use crate::sync::AtomicU64;

/// What a producer does when it has used every chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    /// Reuse the oldest chunk. Read such a ring with [`capture`](crate::capture).
    Overwrite,
    /// Drop whole calls, and count them. Room is kept for the exit of every entry in the ring.
    Drop,
    /// Wait for the [`Tail`](crate::Tail), and record the stall.
    Wait,
}

/// A reading of the counter, in the halves that `rdtsc` gives. The hot path then never has to join them.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Halves {
    /// Bits 0 to 31.
    pub low: u32,
    /// Bits 32 to 63.
    pub high: u32,
}

impl Halves {
    /// The halves of `counter`.
    #[inline(always)]
    pub fn new(counter: u64) -> Self {
        Self { low: counter as u32, high: (counter >> 32) as u32 }
    }

    /// The whole.
    #[inline(always)]
    pub fn get(self) -> u64 {
        u64::from(self.high) << 32 | u64::from(self.low)
    }
}

/// What a producer needs from its surroundings.
pub trait Host {
    /// The counter, as it is given to the producer's methods.
    fn now(&self) -> u64;
    /// The same for the hot path, which reads it only under a limit other than 0.
    fn counter(&self) -> Halves {
        Halves::new(self.now())
    }
    /// A hint that the hot path will soon write some way beyond `cursor`. In a stream that memory was last in the
    /// consumer's cache, and waiting for it cost between 5 and 25% of a call.
    fn prefetch_beyond(&self, _cursor: *const AtomicU64) {}
    /// The CPU that this thread runs on.
    fn cpu(&self) -> u16;
    /// A chunk is full, and `backlog` full chunks are now waiting for the consumer.
    fn chunk_filled(&self, backlog: u64);
    /// The same in a ring that overwrites, where nothing waits.
    fn chunk_opened_to_overwrite(&self) {}
    /// Waits a little for the consumer. `false` means that it will never come.
    fn wait(&self) -> bool;
    /// Nonzero while a snapshot wants the recent past kept from being overwritten. Each has its own value.
    ///
    /// The load must acquire the store that ends an epoch, and that store must follow the snapshot's reads.
    fn freeze_epoch(&self) -> u64;
    /// Whether that snapshot also wants what comes next. The ring then freezes once a quarter of it is new.
    fn wants_aftermath(&self) -> bool {
        false
    }
}

/// Stands for one open call: the record word of its function in the low half, and in the high half a number that
/// other calls of that function are most unlikely to have: a serial, or the address of its entry. Zero is no call.
pub type Token = u64;

/// What a producer leaves out on request, without counting it as lost.
#[derive(Clone, Copy, Debug, Default)]
pub struct LeaveOut {
    /// Calls shorter than this many ticks.
    pub shorter_than: u64,
    /// Calls inside this many others.
    pub deeper_than: Option<usize>,
}

/// An interval of lost records that is not in the ring yet.
#[derive(Clone, Copy)]
struct Gap {
    cause: GapCause,
    from: u64,
    to: u64,
}

/// The only writer of a ring.
#[repr(C)]
pub struct Producer<'a, H> {
    /// The next word to write: within the current chunk, or just past it. Only an open tally lies between what is
    /// published and this.
    cursor: *const AtomicU64,
    /// The stack slot of the innermost open call: within `ring.stack`.
    top: *const AtomicU64,
    /// The highest slot that `top` may reach: within `ring.stack`.
    top_limit: *const AtomicU64,
    /// The counter at the latest record.
    last: Halves,
    /// The current chunk's `end`.
    published: &'a AtomicU64,

    ring: Ring<'a>,
    host: H,
    when_full: WhenFull,
    /// Calls shorter than this many ticks are left out.
    min_ticks: u64,
    /// Calls past `top_limit` are lost, rather than left out on request.
    depth_limit_is_loss: bool,
    chunk: &'a [AtomicU64],
    chunk_number: u64,
    /// The chunks that have memory, and the most that can get some.
    chunks: usize,
    most_chunks: usize,
    /// What is added to the counter to give ring time, which never goes back.
    skew: u64,
    /// The latest ring time that the slow path has seen.
    latest: u64,
    /// The innermost calls, whose entries are not written.
    held_calls: usize,
    held_bytes: usize,
    serial: u32,
    gap: Option<Gap>,
    stall: Option<(u64, u64)>,
    /// The epoch and the newest chunk of the latest freeze.
    frozen: (u64, u64),
    /// The latest epoch that it has seen, and the chunk that it was filling then.
    noticed: (u64, u64),
    /// The consumer went away while this thread waited for it.
    closed: bool,
    /// The details of the held calls, as records padded to whole words.
    held: &'a mut [u8],
}

impl<'a, H: Host> Producer<'a, H> {
    /// A backward step of more than this many ticks is a reset of the counter, not skew between cores.
    const RESET_TICKS: u64 = 1 << 20;

    /// The producer of a new `ring`, which must have no other. `held` is room for the details of held calls.
    pub fn new(
        ring: Ring<'a>,
        host: H,
        when_full: WhenFull,
        leave_out: LeaveOut,
        held: &'a mut [u8],
    ) -> Self {
        let depth_limit = leave_out.deeper_than.filter(|&depth| depth <= ring.geometry.max_depth);
        let first = ring.chunk(0);
        let now = host.now();
        let mut producer = Self {
            cursor: first.words.as_ptr(),
            top: ring.stack.as_ptr(),
            top_limit: ring.stack.as_ptr().wrapping_add(depth_limit.unwrap_or(ring.geometry.max_depth)),
            last: Halves::new(now),
            published: first.end,
            ring,
            host,
            when_full,
            min_ticks: leave_out.shorter_than,
            depth_limit_is_loss: depth_limit.is_none(),
            chunk: first.words,
            chunk_number: 0,
            chunks: ring.own_chunks(),
            most_chunks: ring.geometry.chunks,
            skew: 0,
            latest: now,
            held_calls: 0,
            held_bytes: 0,
            // A guard may outlive its recording, so it should not match the first calls of the next.
            serial: now as u32 | 1,
            gap: None,
            stall: None,
            frozen: (0, 0),
            noticed: (0, 0),
            closed: false,
            held,
        };
        producer.open_chunk(0);
        producer
    }

    /// Its surroundings.
    pub fn host(&self) -> &H {
        &self.host
    }

    /// The address of the innermost open call's place on the stack. A call inside it gets the next word.
    pub fn innermost_slot(&self) -> usize {
        self.top.addr()
    }

    /// The token of the open call that has `slot`.
    pub fn token_in(&self, slot: usize) -> Token {
        self.token_at(self.depth_of(slot) - 1)
    }

    fn depth(&self) -> usize {
        self.depth_of(self.top.addr())
    }

    fn depth_of(&self, slot: usize) -> usize {
        (slot - self.ring.stack.as_ptr().addr()) / size_of::<AtomicU64>()
    }

    fn set_depth(&mut self, depth: usize) {
        assert!(depth < self.ring.stack.len());
        self.top = self.ring.stack.as_ptr().wrapping_add(depth);
    }

    /// The open calls whose entries are in the ring.
    fn written_depth(&self) -> usize {
        self.depth() - self.held_calls
    }

    /// The token of the open call at `depth`, from 0. Relaxed: this thread stored it.
    fn token_at(&self, depth: usize) -> Token {
        self.ring.stack[depth + 1].load(Relaxed)
    }

    /// The ring time of the latest record.
    fn running_time(&self) -> u64 {
        self.last.get().wrapping_add(self.skew)
    }

    /// Turns a reading of the counter into ring time.
    fn time(&mut self, counter: u64) -> u64 {
        let floor = self.latest.max(self.running_time());
        let time = counter.wrapping_add(self.skew);
        let step_back = floor.saturating_sub(time);
        // Time stands still through a small step. After a reset it goes on from where it was.
        if step_back > Self::RESET_TICKS {
            self.skew = self.skew.wrapping_add(step_back);
            self.last = Halves::new(self.last.get().wrapping_sub(step_back));
        }
        self.latest = time.max(floor);
        self.latest
    }
}
