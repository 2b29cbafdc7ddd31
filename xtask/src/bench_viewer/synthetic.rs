//! A large trace, written fast: frames of random call trees, with rare long calls and idle time between.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use flightline_format::block::{self, ANCHOR_TICKS, PROCESS_TID, Preamble};
use flightline_format::event::Ending;
use flightline_format::{CallKind, Event, FunctionRecord, Header, Record, Sink, Text, Value};

const PID: u32 = 1000;
const FREQUENCY: u64 = 2_500_000_000;
const BLOCK_SIZE: usize = 64 << 10;
const DEPTH: usize = 14;
const FUNCTIONS_PER_DEPTH: u32 = 40;
const STEPS_PER_FRAME: u64 = 100_000;

/// SplitMix64.
pub(super) struct Random(u64);

impl Random {
    pub(super) fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub(super) fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((u128::from(mixed ^ (mixed >> 31)) * u128::from(limit)) >> 64) as u64
    }
}

struct Thread {
    tid: u32,
    ticks: u64,
    blocks: u32,
    block: Vec<u8>,
    events: u64,
}

impl Sink for Thread {
    fn put(&mut self, bytes: &[u8]) {
        if self.block.is_empty() {
            let (tid, ticks, first) = (self.tid, self.ticks, self.blocks == 0);
            self.blocks += 1;
            Preamble { pid: PID, tid, sequence: self.blocks, cpu: 0, ticks, first }.encode(&mut self.block);
        }
        self.block.extend_from_slice(bytes);
    }
}

impl Thread {
    fn new(tid: u32) -> Self {
        Self { tid, ticks: ANCHOR_TICKS, blocks: 0, block: Vec::new(), events: 0 }
    }

    fn flush(&mut self, file: &mut File) -> Result<()> {
        block::seal(&mut self.block);
        file.write_all(&self.block)?;
        self.block.clear();
        Ok(())
    }

    fn call(&mut self, kind: CallKind, function: u32, delta: u64) {
        Record::Function(FunctionRecord { kind, function, delta: delta as u32 }).encode(self);
        self.ticks += delta;
        self.events += 1;
    }

    fn frame(&mut self, steps: u64, random: &mut Random, file: &mut File) -> Result<()> {
        let mut stack = Vec::new();
        let mut idle = random.below(FREQUENCY / 500);
        for _ in 0..steps {
            if self.block.len() > BLOCK_SIZE - 1024 {
                self.flush(file)?;
            }
            let long = if random.below(1_000_000) == 0 { random.below(FREQUENCY / 200) } else { 0 };
            let delta = 20 + random.below(60) + long + std::mem::take(&mut idle);
            // Shallow calls tend to call more, and deep ones to return.
            if random.below(DEPTH as u64) >= stack.len() as u64 {
                let function = 1
                    + stack.len() as u32 * FUNCTIONS_PER_DEPTH
                    + random.below(FUNCTIONS_PER_DEPTH.into()) as u32;
                stack.push(function);
                self.call(CallKind::Enter, function, delta);
            } else if let Some(function) = stack.pop() {
                self.call(CallKind::Exit, function, delta);
            }
        }
        stack.iter().rev().for_each(|&function| self.call(CallKind::Exit, function, 30));
        Record::Custom { delta: 0, payload: b"frame" }.encode(self);
        Event::Counter { name: Text::new("queue"), value: Value::Unsigned(random.below(100)) }
            .encode(0, self);
        self.events += 2;
        Ok(())
    }
}

/// Writes a trace of at least `events` events.
pub(super) fn write(path: &Path, events: u64, thread_count: u32) -> Result<()> {
    let mut file = File::create(path)?;
    file.write_all(&Header::flightline(FREQUENCY, true, true, BLOCK_SIZE as u64).encode())?;
    let mut process = Thread::new(PROCESS_TID);
    for id in 1..=DEPTH as u32 * FUNCTIONS_PER_DEPTH {
        let name = format!("large::module{}::function{id}", id % 23);
        Event::Function { id, line: id, name: Text::new(&name), file: Text::new("large.rs") }
            .encode(0, &mut process);
    }
    process.flush(&mut file)?;

    let mut threads: Vec<_> = (1..=thread_count).map(|number| Thread::new(PID + number)).collect();
    let (mut random, share) = (Random::new(0), events.div_ceil(thread_count.into()));
    while threads.iter().any(|thread| thread.events < share) {
        for thread in threads.iter_mut().filter(|thread| thread.events < share) {
            thread.frame(
                STEPS_PER_FRAME.min(share / 3 + 1).min(share - thread.events),
                &mut random,
                &mut file,
            )?;
        }
    }
    threads.iter_mut().try_for_each(|thread| thread.flush(&mut file))?;
    let at = threads.iter().map(|thread| thread.ticks).max().unwrap_or(ANCHOR_TICKS);
    let events = threads.iter().map(|thread| thread.events).sum();
    Event::End { ending: Ending::Exit, signal: 0, at, events, dropped_calls: 0 }.encode(0, &mut process);
    process.flush(&mut file)?;
    // Or the kernel would be writing it back while the server is timed.
    Ok(file.sync_all()?)
}
