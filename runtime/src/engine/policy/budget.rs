//! `FLIGHTLINE_BUDGET`: muting the functions whose tracing costs most against their own duration.
//!
//! All of it runs on the writer. How far a ring has moved, against the CPU time of its thread, tells whether the
//! thread is over the budget. Only then is a sample of its calls read, to find out which functions are to blame. Threads that
//! end before they are checked count together, against the process's CPU time.

mod sample;

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flightline_ring::Position;

use self::sample::{Sampler, Tallies, Tally, Work};
use super::{muting, trigger, word};
use crate::engine::platform::memory::PageVec;
use crate::engine::platform::{self, OsResult};
use crate::engine::recording;
use crate::engine::recording::clock::Timebase;
use crate::engine::recording::settings::Settings;
use crate::engine::registry::catalog::FUNCTIONS;
use crate::engine::thread::ThreadState;

/// What a call costs, in pairs of readings of the clock. In a loop it is little more than one pair, but the calls
/// that a budget leaves are far apart, and find their code and their branches cold: so measured on regex-syntax.
const COST_OVER_CLOCK: f64 = 3.0;
/// Muting aims this far below the budget, so that noise does not carry the thread over it again at once.
const AIM: f64 = 0.7;
/// A function is never muted if tracing adds less than this share of the budget to its own calls: outer calls stay.
const HARMLESS: f64 = 0.25;
/// Nor is one with fewer calls than this in the sample: muting it would lose much and save little.
const FEWEST_CALLS: u64 = 4;
/// The fewest words and the least CPU time that a check is based on. A short burst is no reason to mute.
const FEWEST_WORDS: u64 = 2048;
const LEAST_CPU_NS: u64 = 500_000;
const FEWEST_WORDS_OF_ENDED: u64 = 16 * FEWEST_WORDS;
/// A recording begins with the budget of so much CPU time to spend, and can save up twice that. A function that is
/// muted for a burst would be missing from the slow call that comes later.
const FIRST_SAVINGS: Duration = Duration::from_millis(100);
/// A muted function is unmuted after this long, twice as long each time that it has to be muted anew.
const FIRST_UNMUTE_AFTER: Duration = Duration::from_secs(1);
const MOST_DOUBLINGS: u32 = 6;
/// A round of unmuting can cost the thread about this long, until the next check, however many functions are in it.
const UNMUTE_COST: Duration = Duration::from_millis(1);
const UNMUTED_AT_ONCE: usize = 16;
/// The part of the budget that unmuting may take.
const UNMUTE_SHARE: f64 = 0.1;
/// How long the writer keeps a close watch after a change.
const WATCH: Duration = Duration::from_millis(8);

/// How far a thread had come at the latest check.
#[derive(Default)]
pub(crate) struct Usage(Cell<Option<Progress>>);

#[derive(Clone, Copy)]
struct Progress {
    end: Position,
    left_out_calls: u64,
    /// 0 once the thread has ended.
    cpu_ns: u64,
}

impl Progress {
    fn of(thread: &ThreadState, cpu_ns: u64) -> Self {
        Self { end: thread.ring().end(), left_out_calls: thread.left_out_calls(0).0, cpu_ns }
    }
}

pub(crate) struct Budget {
    share: f64,
    /// The other functions are neither muted nor counted.
    is_for_sleds_only: bool,
    /// What tracing one call costs, once it is measured.
    cost_ns: Option<f64>,
    sampler: Sampler,
    muted: PageVec<u32>,
    /// What may be spent beyond the budget, in nanoseconds.
    savings_ns: f64,
    /// The unchecked words of threads that have ended, and the process's CPU time before them.
    of_ended: (u64, u64),
    /// The recording's age at the latest change and at the latest round of unmuting.
    changed_at: Duration,
    unmuted_at: Duration,
}

/// The nanoseconds that tracing adds to a call on this machine.
fn measure_cost(time: &Timebase) -> f64 {
    (time.two_readings_ns() * COST_OVER_CLOCK).max(10.0)
}

impl Budget {
    /// The budget that `settings` ask for, if any.
    pub(crate) fn new(settings: &Settings) -> OsResult<Option<Self>> {
        let (Some(share), geometry) = (settings.budget, settings.geometry) else { return Ok(None) };
        Ok(Some(Self {
            share,
            is_for_sleds_only: settings.budget_is_for_sleds_only,
            cost_ns: None,
            sampler: Sampler::new(geometry)?,
            muted: PageVec::new()?,
            savings_ns: share * FIRST_SAVINGS.as_nanos() as f64,
            of_ended: (0, platform::thread::cpu_time_of_all_ns()),
            changed_at: Duration::ZERO,
            unmuted_at: Duration::ZERO,
        }))
    }

    /// Mutes and unmutes what is due on the live `threads`, and says whether the next look should come soon.
    pub(crate) fn review<'a>(
        &mut self,
        time: &Timebase,
        threads: impl Iterator<Item = (&'a ThreadState, &'a Usage)> + Clone,
    ) -> bool {
        let before = muting::last_change();
        // A change takes effect before another ring is read: that takes long if the writer has little of a core.
        for (thread, usage) in threads.clone().take_while(|_| muting::last_change() == before) {
            self.check_thread(time, thread, usage);
        }
        self.unmute_some(time);
        if muting::last_change() != before {
            self.changed_at = time.age();
            word::invalidate();
            // What was recorded before the change says nothing about what comes after it.
            for (thread, Usage(usage)) in threads {
                usage.set(usage.get().map(|_| Progress::of(thread, thread.os_thread.cpu_time_ns())));
            }
        }
        time.age() < self.changed_at + WATCH
    }

    fn check_thread(&mut self, time: &Timebase, thread: &ThreadState, Usage(usage): &Usage) {
        let start = Progress { end: Position::START, left_out_calls: 0, cpu_ns: thread.cpu_ns_at_start };
        let (before, mut now) = (usage.get().unwrap_or(start), Progress::of(thread, 0));
        let words = thread.ring().words_between(before.end, now.end);
        let work = Work { thread, words, left_out_calls: now.left_out_calls - before.left_out_calls };
        let is_enough = work.cost_in_words() >= FEWEST_WORDS;
        if !is_enough && usage.get().is_some() {
            return;
        }
        now.cpu_ns = thread.os_thread.cpu_time_ns();
        let cpu_ns = now.cpu_ns.saturating_sub(before.cpu_ns);
        usage.set(Some(now));
        if now.cpu_ns == 0 {
            self.check_ended(time, work);
        } else if is_enough && cpu_ns >= LEAST_CPU_NS {
            self.mute_if_over(time, work, work.cost_in_words(), cpu_ns);
        } else {
            usage.set(Some(before));
        }
    }

    /// The work of a thread that has ended stands for that of all that have since the last such check.
    fn check_ended(&mut self, time: &Timebase, work: Work<'_>) {
        self.of_ended.0 += work.cost_in_words();
        if self.of_ended.0 >= FEWEST_WORDS_OF_ENDED {
            let cpu = platform::thread::cpu_time_of_all_ns();
            let (words, cpu_before) = std::mem::replace(&mut self.of_ended, (0, cpu));
            self.mute_if_over(time, work, words, cpu.saturating_sub(cpu_before));
        }
    }

    /// Mutes enough for `words` in `cpu_ns` to fit the budget, judging by `work`.
    fn mute_if_over(&mut self, time: &Timebase, work: Work<'_>, words: u64, cpu_ns: u64) {
        let cost_ns = *self.cost_ns.get_or_insert_with(|| measure_cost(time));
        // Each call takes two words. What is left of the CPU time is the program's own.
        let share = self.share;
        let allowed =
            |calls: f64| (cpu_ns as f64 - calls * cost_ns).max(cpu_ns as f64 / 20.0) * share / cost_ns;
        let left_ns = self.savings_ns + (allowed(words as f64 / 2.0) - words as f64 / 2.0) * cost_ns;
        self.savings_ns = left_ns.clamp(0.0, 2.0 * share * FIRST_SAVINGS.as_nanos() as f64);
        if left_ns >= 0.0 {
            return;
        }
        let sampled_words = self.sampler.sample(work);
        let scale = words as f64 / sampled_words.max(1) as f64;
        let Tallies { by_id: tallies, sampled } = &mut self.sampler.tallies;
        if self.is_for_sleds_only {
            // Relaxed: see where it is set.
            let has_sleds = |id| FUNCTIONS.get(id).is_some_and(|function| function.has_sleds.load(Relaxed));
            sampled
                .iter()
                .filter(|&&id| !has_sleds(id))
                .for_each(|&id| tallies[id as usize] = Tally::default());
            sampled.retain(|&mut id| has_sleds(id));
        }
        let mut calls = sampled.iter().map(|&id| tallies[id as usize].calls).sum::<u64>() as f64 * scale;
        let aim = if calls > allowed(calls) { AIM * allowed(calls) } else { calls };
        let harmless =
            recording::rate().ticks(Duration::from_nanos((cost_ns / (HARMLESS * self.share)) as u64));
        // Shortest first, and a hot one before a rarer one that is as short.
        let rank = |tally: &Tally| tally.ticks as f64 / (tally.calls as f64 * (tally.calls as f64).sqrt());
        sampled.sort_unstable_by(|&a, &b| rank(&tallies[a as usize]).total_cmp(&rank(&tallies[b as usize])));
        for &id in sampled.iter() {
            let tally = &mut tallies[id as usize];
            let (count, ticks) = (std::mem::take(&mut tally.calls), std::mem::take(&mut tally.ticks));
            // A trigger must see every call of its function.
            let has_trigger =
                || FUNCTIONS.get(id).is_none_or(|function| trigger::rule_of(function).is_some());
            if calls <= aim || count < FEWEST_CALLS || ticks / count >= harmless || has_trigger() {
                continue;
            }
            calls -= count as f64 * scale;
            if !muting::is_muted(id) && self.muted.push(id).is_ok() {
                tally.times_muted += 1;
                muting::set(time, id, true);
            }
        }
    }

    /// Unmutes a few functions. If they are still too hot, the next check mutes them for longer.
    fn unmute_some(&mut self, time: &Timebase) {
        if time.age() < self.unmuted_at + UNMUTE_COST.div_f64((UNMUTE_SHARE * self.share).max(1e-6)) {
            return;
        }
        self.unmuted_at = time.age();
        let mut left = UNMUTED_AT_ONCE;
        self.muted.retain(|&mut id| {
            let doublings =
                self.sampler.tallies.by_id[id as usize].times_muted.saturating_sub(1).min(MOST_DOUBLINGS);
            let muted_for = recording::rate().duration(time.now().saturating_sub(muting::muted_at(id)));
            if left == 0 || muted_for < FIRST_UNMUTE_AFTER * (1 << doublings) {
                return true;
            }
            left -= 1;
            muting::set(time, id, false);
            false
        });
    }
}
