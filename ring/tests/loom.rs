//! The shipped rings under loom, which tries the orders in which their atomic accesses can be seen:
//!
//! ```text
//! RUSTFLAGS="--cfg loom_ring" cargo test -p flightline-ring --features models --test loom --release
//! ```
//!
//! Loom never lets a load see a later store. So it cannot check that a consumer's reads come before the reuse of
//! a chunk, which rests on the argument in `Tail::release`.

#![cfg(loom_ring)]

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use flightline_format::event::GapCause;
use flightline_format::{CallKind, Record, Text};
use flightline_ring::sync::AtomicU64;
use flightline_ring::{
    Geometry, Host, Identity, Keep, LeaveOut, Piece, Position, Producer, Ring, Tail, Tally, Token, WORD,
    WhenFull, capture,
};
use loom::sync::Arc;
use loom::thread;

/// A ring's memory, and the runtime's word for the snapshot that is due.
struct Shared {
    memory: Vec<AtomicU64>,
    epoch: AtomicU64,
}

/// The traced thread's surroundings.
struct World<'a> {
    shared: &'a Shared,
    counter: Cell<u64>,
}

impl Host for World<'_> {
    fn now(&self) -> u64 {
        self.counter.get()
    }

    fn cpu(&self) -> u16 {
        0
    }

    fn chunk_filled(&self, _: u64) {}

    fn wait(&self) -> bool {
        thread::yield_now();
        true
    }

    fn freeze_epoch(&self) -> u64 {
        self.shared.epoch.load(Acquire)
    }
}

/// A function's entry if it is positive, and its exit if it is negative. Step `n`, from 1, happens at tick `n`.
type Step = i32;

/// The traced thread.
struct Traced<'a> {
    producer: Producer<'a, World<'a>>,
    tokens: Vec<Token>,
}

impl Traced<'_> {
    fn run(&mut self, steps: &[Step]) {
        for &step in steps {
            let producer = &mut self.producer;
            let now = producer.host().now() + 1;
            producer.host().counter.set(now);
            if let Ok(function) = u32::try_from(step) {
                // SAFETY: the limit is the current one.
                let token = unsafe { producer.try_enter(producer.limit(), function << 4) };
                self.tokens.push(
                    token.unwrap_or_else(|| producer.enter(function << 4, now, None, Keep::IfLong, false)),
                );
            } else {
                let token = self.tokens.pop().unwrap();
                // SAFETY: the limit is the current one, and no script is too deep to get a token.
                if unsafe { producer.try_exit(producer.limit(), token) }.is_none() {
                    producer.exit(token, now);
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Model {
    geometry: Geometry,
    when_full: WhenFull,
    shorter_than: u64,
    /// How often loom may switch from a thread that could go on.
    preemptions: usize,
}

impl Model {
    fn new(when_full: WhenFull, chunk_words: usize, chunks: usize, captured_chunks: usize) -> Self {
        let geometry = Geometry { chunk_words, chunks, captured_chunks, max_depth: 3 };
        Self { geometry, when_full, shorter_than: 0, preemptions: 2 }
    }

    /// Runs `prepare` alone, and then `write` beside `read`. `finally` is given what `read` found.
    fn check<T: 'static>(
        self,
        prepare: fn(&mut Traced<'_>),
        write: fn(&mut Traced<'_>),
        read: fn(Ring<'_>, &Shared) -> T,
        finally: fn(Ring<'_>, T),
    ) {
        let mut builder = loom::model::Builder::new();
        (builder.preemption_bound, builder.max_branches) = (Some(self.preemptions), 100_000);
        builder.check(move || {
            let memory = (0..self.geometry.words()).map(|_| AtomicU64::new(0)).collect();
            let shared = Arc::new(Shared { memory, epoch: AtomicU64::new(0) });
            let ring = Ring::create(
                &shared.memory,
                self.geometry,
                Identity { id: 1, tid: 1, os_tid: 1, name: [0; 16] },
            );
            let leave_out = LeaveOut { shorter_than: self.shorter_than, deeper_than: None };
            let world = World { shared: &shared, counter: Cell::new(0) };
            let producer = Producer::new(ring, world, self.when_full, leave_out, &mut []);
            let mut traced = Traced { producer, tokens: vec![] };
            prepare(&mut traced);
            let theirs = Arc::clone(&shared);
            let reader = thread::spawn(move || read(Ring::open(&theirs.memory).unwrap(), &theirs));
            write(&mut traced);
            finally(ring, reader.join().unwrap());
        });
    }
}

/// The steps in `piece`, with their times.
fn steps_in(piece: &Piece<'_>, mut now: u64) -> Vec<(Step, u64)> {
    let step = |(_, record)| {
        let Record::Function(call) = record else { return None };
        now += u64::from(call.delta);
        Some((if call.kind == CallKind::Exit { -1 } else { 1 } * call.function as Step, now))
    };
    piece.records().filter_map(step).collect()
}

fn timed(script: &[Step]) -> Vec<(Step, u64)> {
    script.iter().copied().zip(1..).collect()
}

fn stack_after(steps: &[Step]) -> Vec<u32> {
    let mut stack = vec![];
    for &step in steps {
        match u32::try_from(step) {
            Ok(function) => stack.push(function),
            Err(_) => assert_eq!(stack.pop(), Some(step.unsigned_abs())),
        }
    }
    stack
}

/// What the consumer of a stream has read, and up to where.
struct Stream(Vec<(Step, u64)>, Position);

impl Stream {
    fn new() -> Self {
        Self(vec![], Position::START)
    }

    fn drain(&mut self, ring: Ring<'_>) {
        let (mut tail, end, mut scratch) = (Tail::new(ring, self.1), ring.end(), [0; 16 * WORD]);
        while let Some(piece) = tail.next(end, &mut scratch) {
            self.0.extend(steps_in(&piece, self.0.last().map_or(0, |&(_, time)| time)));
        }
        if std::mem::replace(&mut self.1, tail.position()) != self.1 {
            tail.release(self.1);
        }
    }
}

#[test]
fn a_waiting_stream_reuses_only_the_chunks_that_were_read() {
    const SCRIPT: [Step; 6] = [1, 2, -2, 3, -3, -1];
    Model::new(WhenFull::Wait, 2, 2, 2).check(
        |_| {},
        |traced| traced.run(&SCRIPT),
        |ring, _| {
            let mut stream = Stream::new();
            stream.drain(ring);
            // Once the first chunk is free, the script can end.
            while stream.0.len() <= 2 {
                thread::yield_now();
                stream.drain(ring);
            }
            stream
        },
        |ring, mut stream| {
            stream.drain(ring);
            assert_eq!(stream.0, timed(&SCRIPT));
        },
    );
}

#[test]
fn a_dropping_stream_keeps_or_counts_each_call() {
    const SCRIPT: [Step; 16] = [1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6, 7, -7, 8, -8];
    Model::new(WhenFull::Drop, 8, 2, 2).check(
        |traced| traced.run(&SCRIPT[..8]),
        |traced| traced.run(&SCRIPT[8..]),
        |ring, _| {
            let mut stream = Stream::new();
            stream.drain(ring);
            stream
        },
        |ring, mut stream| {
            stream.drain(ring);
            let is_kept = |(step, _): &(Step, u64)| stream.0.iter().any(|(kept, _)| kept.abs() == step.abs());
            assert_eq!(stream.0, timed(&SCRIPT).into_iter().filter(is_kept).collect::<Vec<_>>());
            let dropped = (SCRIPT.len() - stream.0.len()) as u64 / 2;
            assert_eq!(ring.losses().by_cause().next(), Some((GapCause::RingFull, dropped, 0)));
        },
    );
}

/// Captures `ring`, asserts that the capture is a true part of `script`, and gives the ticks that it spans.
fn checked_capture(ring: Ring<'_>, epoch: u64, script: &[Step]) -> Option<(u64, u64)> {
    let (mut scratch, mut stack) = ([0; 8 * WORD], [0; 3]);
    let captured = capture(ring, epoch, Position::START, &mut scratch, &mut stack)?;
    let start = captured.piece.chunk_ticks;
    let steps = steps_in(&captured.piece, start);
    assert_eq!(steps.len() * WORD, captured.piece.bytes.len());
    assert_eq!(steps, timed(script)[start as usize..][..steps.len()]);
    assert_eq!(captured.open, stack_after(&script[..start as usize]));
    Some((start, start + steps.len() as u64))
}

#[test]
fn a_capture_is_never_torn_by_a_lap() {
    const SCRIPT: [Step; 5] = [1, 2, -2, 3, -3];
    Model::new(WhenFull::Overwrite, 2, 2, 2).check(
        |traced| traced.run(&SCRIPT[..4]),
        |traced| traced.run(&SCRIPT[4..]),
        |ring, _| checked_capture(ring, 0, &SCRIPT),
        |ring, _| assert_eq!(checked_capture(ring, 0, &SCRIPT), Some((2, 5))),
    );
}

#[test]
fn a_capture_names_calls_whose_slots_are_taken_meanwhile() {
    const SCRIPT: [Step; 9] = [1, 2, 3, -3, -2, 4, -4, -1, 5];
    Model::new(WhenFull::Overwrite, 4, 2, 1).check(
        |traced| {
            traced.run(&SCRIPT[..4]);
            traced.producer.freeze_now();
        },
        |traced| traced.run(&SCRIPT[4..]),
        |ring, _| checked_capture(ring, 0, &SCRIPT),
        |ring, _| assert_eq!(checked_capture(ring, 0, &SCRIPT), Some((8, 9))),
    );
}

#[test]
fn frozen_chunks_and_their_stack_stay_until_the_thaw() {
    const SCRIPT: [Step; 9] = [1, 2, 3, -3, -2, -1, 4, 5, -5];
    Model::new(WhenFull::Overwrite, 2, 2, 1).check(
        |traced| {
            traced.run(&SCRIPT[..4]);
            traced.producer.host().shared.epoch.store(1, Relaxed);
            traced.producer.freeze_now();
        },
        |traced| traced.run(&SCRIPT[4..]),
        |ring, shared| {
            assert_eq!(checked_capture(ring, 1, &SCRIPT), Some((2, 4)));
            shared.epoch.store(0, Release);
        },
        |_, ()| {},
    );
}

#[test]
fn a_ring_that_freezes_during_a_snapshot_gives_a_true_capture() {
    const SCRIPT: [Step; 6] = [1, 2, 3, -3, -2, -1];
    Model::new(WhenFull::Overwrite, 2, 2, 1).check(
        |traced| {
            traced.run(&SCRIPT[..3]);
            traced.producer.host().shared.epoch.store(1, Relaxed);
        },
        |traced| traced.run(&SCRIPT[3..]),
        |ring, _| checked_capture(ring, 1, &SCRIPT),
        |ring, _| assert_eq!(checked_capture(ring, 1, &SCRIPT), Some((2, 4))),
    );
}

#[test]
fn a_tally_that_is_open_is_read_whole_or_not_at_all() {
    Model::new(WhenFull::Overwrite, 8, 2, 2).check(
        // The second tally is in the first one's chunk, on the next lap.
        |traced| {
            traced.producer.allocations(Tally { count: 1, bytes: 100 });
            traced.run(&[1, -1].repeat(6));
        },
        |traced| {
            traced.producer.allocations(Tally { count: 7, bytes: 700 });
            traced.run(&[2]);
        },
        |ring, _| ring.open_tally(ring.end()),
        |ring, seen| {
            assert!([None, Some(Tally { count: 7, bytes: 700 })].contains(&seen), "{seen:?}");
            assert_eq!(ring.open_tally(ring.end()), None);
        },
    );
}

#[test]
fn held_calls_are_a_stack_that_the_thread_had() {
    const SCRIPT: [Step; 6] = [1, 2, -2, -1, 3, 4];
    let held_calls = |ring: Ring<'_>, _: &Shared| {
        let mut held = vec![];
        ring.each_held_call(Position::START, 0, |function, entered| held.push((function as Step, entered)));
        held
    };
    Model { shorter_than: 100, ..Model::new(WhenFull::Overwrite, 8, 2, 2) }.check(
        |traced| traced.run(&SCRIPT[..2]),
        |traced| traced.run(&SCRIPT[2..]),
        held_calls,
        |_, held| {
            assert!(
                [[(1, 1), (2, 2)], [(3, 5), (4, 6)]].iter().any(|stack| stack.starts_with(&held)),
                "{held:?}"
            )
        },
    );
}

#[test]
fn a_held_call_is_not_taken_for_one_of_an_earlier_capture() {
    Model { shorter_than: 100, ..Model::new(WhenFull::Overwrite, 8, 2, 2) }.check(
        |traced| traced.run(&[1]),
        |traced| {
            // The mark has the held entry written, and so comes between the capture and the next held call.
            traced.producer.mark(Text::new("m"), traced.producer.host().now());
            traced.run(&[-1, 2]);
        },
        |ring, _| {
            ring.each_held_call(Position::START, 0, |function, entered| {
                assert_eq!((function, entered), (1, 1))
            })
        },
        |_, ()| {},
    );
}
