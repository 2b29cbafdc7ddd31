//! `FLIGHTLINE_BUDGET`: muting the functions whose tracing costs most against their own duration.
//!
//! All of it runs on the writer. How far a ring has moved, against the CPU time of its thread, tells whether the
//! thread is over the budget. Only then is a sample of the ring read to find out which functions are to blame.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flightline_format::{CallKind, Record};
use flightline_ring::{Position, WORD, capture, time_after};

use super::muting;
use super::recording::Recording;
use super::roster::{Member, Roster};
use crate::engine::catalog::{Entry, FUNCTIONS};
use crate::engine::sys::memory::{PageVec, Pages};
use crate::engine::sys::{self, SysResult};
use crate::engine::{current, probe};

/// What a call costs, in pairs of readings of the clock. In a loop it is little more than one pair, but the calls
/// that a budget leaves are far apart, and find their code and their branches cold: so measured on regex-syntax.
const COST_OVER_CLOCK: f64 = 3.0;
/// Muting aims this far below the budget, so that noise does not carry the thread over it again at once.
const AIM: f64 = 0.7;
/// A function is never muted if tracing adds less than this share of the budget to its own calls: outer calls stay.
const HARMLESS: f64 = 0.25;
/// Nor is one with fewer calls than this in the sample: muting it would lose much and save little.
const FEWEST_CALLS: u64 = 4;
/// The fewest words and the least CPU time that a verdict is based on. A short burst is no reason to mute.
const FEWEST_WORDS: u64 = 2048;
const LEAST_CPU_NS: u64 = 500_000;
/// A muted function is let in again after this long, twice as long each time that it has to be muted anew.
const FIRST_RETRIAL: Duration = Duration::from_secs(1);
const MOST_DOUBLINGS: u32 = 6;
/// A round of retrials can cost the thread about this long, until the next verdict, however many functions are in it.
const RETRIAL_COST: Duration = Duration::from_millis(1);
const RETRIALS_AT_ONCE: usize = 16;
/// The part of the budget that retrials may take.
const RETRIAL_SHARE: f64 = 0.1;
/// How long the writer keeps a close watch after a change.
const WATCH: Duration = Duration::from_millis(8);

/// Where one thread stood at the latest verdict.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage(Option<(Position, u64)>);

/// One function in a sample, and its history.
#[derive(Default)]
struct Tally {
    calls: u64,
    ticks: u64,
    times_muted: u32,
}

pub(super) struct Budget {
    share: f64,
    /// What tracing one call costs, once it is measured.
    cost_ns: Option<f64>,
    /// By function id.
    tallies: PageVec<Tally>,
    sampled: PageVec<u32>,
    muted: PageVec<&'static Entry>,
    records: Pages<u8>,
    open: Pages<u32>,
    entered: Pages<u64>,
    /// The recording's age at the latest change and at the latest retrial.
    changed_at: Duration,
    retried_at: Duration,
}

/// The nanoseconds that tracing adds to a call on this machine.
fn measure_cost(recording: &Recording) -> f64 {
    const READINGS: u32 = 256;
    let time_readings = |_| {
        let began = recording.now();
        (1..READINGS).for_each(|_| _ = std::hint::black_box(recording.now()));
        recording.now().saturating_sub(began)
    };
    let ticks = (0..4).map(time_readings).min().unwrap_or(0);
    let reading_ns = current::rate().duration(ticks).as_nanos() as f64 / f64::from(READINGS);
    (2.0 * reading_ns * COST_OVER_CLOCK).max(10.0)
}

impl Budget {
    /// Lets in what the last recording muted, and makes the budget of this one if it has one.
    pub(super) fn new(recording: &Recording) -> SysResult<Option<Self>> {
        muting::forget();
        let (Some(share), geometry) = (recording.settings.budget, recording.settings.geometry) else {
            return Ok(None);
        };
        Ok(Some(Self {
            share,
            cost_ns: None,
            tallies: PageVec::new()?,
            sampled: PageVec::new()?,
            muted: PageVec::new()?,
            records: Pages::zeroed((2 * geometry.chunk_words * WORD).max(256 << 10))?,
            open: Pages::zeroed(geometry.max_depth + 1)?,
            entered: Pages::zeroed(geometry.max_depth + 1)?,
            changed_at: Duration::ZERO,
            retried_at: Duration::ZERO,
        }))
    }

    /// Mutes and lets in what is due, and says whether the next look should come soon.
    pub(super) fn review(&mut self, recording: &Recording, roster: &mut Roster) -> bool {
        let before = muting::last_change();
        for member in roster.members.iter_mut().filter(|member| !member.has_ended) {
            self.judge(recording, member);
        }
        self.retry(recording);
        if muting::last_change() != before {
            self.changed_at = recording.age();
            probe::invalidate();
            // What was recorded before the change says nothing about what comes after it.
            for member in roster.members.iter_mut().filter(|member| member.usage.0.is_some()) {
                member.usage =
                    Usage(Some((member.state.ring().end(), sys::thread::cpu_time_ns(member.state.os_tid))));
            }
        }
        recording.age() < self.changed_at + WATCH
    }

    fn judge(&mut self, recording: &Recording, member: &mut Member) {
        let ring = member.state.ring();
        let (since, cpu_before) = member.usage.0.unwrap_or((Position::START, member.state.cpu_ns_at_start));
        let (end, words) = (ring.end(), ring.words_between(since, ring.end()));
        if words < FEWEST_WORDS {
            return;
        }
        let cpu = sys::thread::cpu_time_ns(member.state.os_tid);
        let cpu_ns = cpu.saturating_sub(cpu_before);
        if cpu_ns < LEAST_CPU_NS {
            return;
        }
        member.usage = Usage(Some((end, cpu)));
        let cost_ns = *self.cost_ns.get_or_insert_with(|| measure_cost(recording));
        // Each call takes two words. What is left of the CPU time is the program's own.
        let share = self.share;
        let allowed =
            |calls: f64| (cpu_ns as f64 - calls * cost_ns).max(cpu_ns as f64 / 20.0) * share / cost_ns;
        if words as f64 / 2.0 <= allowed(words as f64 / 2.0) {
            return;
        }
        let sampled_words = self.sample(member, words);
        let scale = words as f64 / sampled_words.max(1) as f64;
        let tallies = &mut self.tallies;
        let mut calls = self.sampled.iter().map(|&id| tallies[id as usize].calls).sum::<u64>() as f64 * scale;
        let aim = if calls > allowed(calls) { AIM * allowed(calls) } else { calls };
        let harmless =
            current::rate().ticks(Duration::from_nanos((cost_ns / (HARMLESS * self.share)) as u64));
        // Shortest first, and a hot one before a rarer one that is as short.
        let rank = |tally: &Tally| tally.ticks as f64 / (tally.calls as f64).powf(1.5);
        self.sampled
            .sort_unstable_by(|&a, &b| rank(&tallies[a as usize]).total_cmp(&rank(&tallies[b as usize])));
        for &id in self.sampled.iter() {
            let tally = &mut tallies[id as usize];
            let (count, ticks) = (std::mem::take(&mut tally.calls), std::mem::take(&mut tally.ticks));
            // A trigger must see every call of its function.
            let Some(entry) = FUNCTIONS.get(id).filter(|entry| entry.trigger.load(Relaxed) == 0) else {
                continue;
            };
            if calls <= aim || count < FEWEST_CALLS || ticks / count >= harmless {
                continue;
            }
            calls -= count as f64 * scale;
            if !entry.is_muted() && self.muted.push(entry).is_ok() {
                tally.times_muted += 1;
                muting::set(recording, entry, true);
            }
        }
    }

    /// Tallies the whole calls in the last `words` of a thread's ring, and gives the words that it could read.
    fn sample(&mut self, member: &Member, words: u64) -> u64 {
        self.sampled.retain(|_| false);
        let Some(window) =
            capture(member.state.ring(), 0, Position::START, &mut self.records, &mut self.open)
        else {
            return 0;
        };
        while self.tallies.len() <= FUNCTIONS.len() as usize {
            if self.tallies.push(Tally::default()).is_err() {
                return 0;
            }
        }
        let available = (window.piece.bytes.len() / WORD) as u64;
        let (mut ticks, mut depth) = (window.piece.chunk_ticks, 0usize);
        let too_old = available.saturating_sub(words) as usize;
        for (offset, record) in window.piece.records() {
            ticks = time_after(&record, ticks);
            let Record::Function(call) = record else { continue };
            if call.kind != CallKind::Exit {
                self.entered[depth] = ticks;
                depth += 1;
            } else if let Some(outer) = depth.checked_sub(1) {
                depth = outer;
                let tally = &mut self.tallies[call.function as usize];
                if offset >= too_old && (tally.calls != 0 || self.sampled.push(call.function).is_ok()) {
                    tally.calls += 1;
                    tally.ticks += ticks.saturating_sub(self.entered[depth]);
                }
            }
        }
        available.min(words)
    }

    /// Lets a few functions in again. If they are still too hot, the next verdict mutes them for longer.
    fn retry(&mut self, recording: &Recording) {
        if recording.age() < self.retried_at + RETRIAL_COST.div_f64((RETRIAL_SHARE * self.share).max(1e-6)) {
            return;
        }
        self.retried_at = recording.age();
        let mut left = RETRIALS_AT_ONCE;
        self.muted.retain(|entry| {
            let doublings =
                self.tallies[entry.id() as usize].times_muted.saturating_sub(1).min(MOST_DOUBLINGS);
            let muted_for =
                current::rate().duration(recording.now().saturating_sub(entry.muted_at.load(Relaxed)));
            if left == 0 || muted_for < FIRST_RETRIAL * (1 << doublings) {
                return true;
            }
            left -= 1;
            muting::set(recording, entry, false);
            false
        });
    }
}
