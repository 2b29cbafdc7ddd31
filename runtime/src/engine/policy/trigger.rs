//! `FLIGHTLINE_TRIGGER`: noticing, on the traced thread, that something was slow.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use flightline_format::map;
use flightline_ring::Exit;

use crate::config::rules::{Pattern, Trigger};
use crate::engine::platform::fork::per_process;
use crate::engine::platform::lock::Lock;
use crate::engine::platform::segments::Segments;
use crate::engine::platform::stderr::say;
use crate::engine::platform::sync::AtomicU64;
use crate::engine::platform::text::{Buffer, Escaped};
use crate::engine::platform::{self, clock};
use crate::engine::recording::mailbox::MAILBOX;
use crate::engine::recording::settings::Settings;
use crate::engine::recording::{self, FREEZE_EPOCH, SETTINGS};
use crate::engine::registry::catalog::{Definition, FUNCTIONS};
use crate::engine::thread::Recorder;

/// The time from one triggered snapshot to the next: short for the first few, then long enough that a program
/// which stays slow does not fill its disk.
const SPACING: Duration = Duration::from_secs(1);
const BURST: u64 = 10;
const SPACING_AFTER_BURST: Duration = Duration::from_secs(60);

/// What the writer is told of a trigger that fired.
pub(crate) struct FiredTrigger {
    pub(crate) rule: usize,
    pub(crate) name: Buffer<256>,
    pub(crate) at: u64,
    pub(crate) duration: u64,
    pub(crate) os_tid: u32,
}

/// By function id: the number, from 1, of the strictest rule that names it. Relaxed: the function's word publishes it.
static RULES: Segments<AtomicU8> = Segments::new(4096, map::MAX_ID as usize + 1);
per_process! {
    static FIRED: Lock<Option<FiredTrigger>> = Lock::new(None);
}
/// On `CLOCK_MONOTONIC`. It and the counts are relaxed: whoever takes the epoch has them to itself.
static NEXT_ALLOWED_NS: AtomicU64 = AtomicU64::new(0);
static SNAPSHOTS: AtomicU64 = AtomicU64::new(0);
static SUPPRESSED: AtomicU64 = AtomicU64::new(0);

/// Forgets the last recording's triggers.
pub(super) fn reset() {
    for state in [&*FREEZE_EPOCH, &NEXT_ALLOWED_NS, &SNAPSHOTS, &SUPPRESSED] {
        state.store(0, Relaxed);
    }
    FIRED.lock().take();
}

/// Lets the frozen chunks be overwritten.
pub(crate) fn thaw() {
    // Release: the snapshot's reads come before any thread reuses what it read.
    FREEZE_EPOCH.store(0, Release);
}

pub(crate) fn take_fired() -> Option<FiredTrigger> {
    (recording::freeze_epoch() != 0).then(|| FIRED.try_lock()?.take())?
}

/// How often a trigger was met too soon after another to get a snapshot.
pub(crate) fn suppressed() -> u64 {
    SUPPRESSED.load(Relaxed)
}

/// The index of the rule with the lowest limit among those whose pattern `matches`.
fn strictest(matches: impl Fn(&Pattern) -> bool) -> Option<usize> {
    let settings = SETTINGS.read()?;
    let matching = settings.triggers.iter().enumerate().filter(|(_, rule)| matches(&rule.pattern));
    matching.min_by_key(|(_, rule)| rule.limit).map(|(index, _)| index)
}

fn strictest_for(function: &Definition) -> Option<usize> {
    strictest(|pattern| pattern.matches_instance(function.name()))
}

/// Notes which rule names `function`, and says whether any does.
pub(super) fn watch(function: &Definition) -> bool {
    let (id, rule) = (function.id() as usize, strictest_for(function));
    if let Some([slot, ..]) = if rule.is_some() { RULES.map(id, |_| ()).ok() } else { RULES.from(id) } {
        slot.store(rule.map_or(0, |index| index as u8 + 1), Relaxed);
    }
    rule.is_some()
}

/// The index of the rule that [`watch`] found for `function`.
pub(super) fn rule_of(function: &Definition) -> Option<usize> {
    match RULES.from(function.id() as usize) {
        Some([slot, ..]) => usize::from(slot.load(Relaxed)).checked_sub(1),
        _ => strictest_for(function),
    }
}

pub(crate) fn call_ended(recorder: &mut Recorder, exit: Exit) {
    if let Some(function) = FUNCTIONS.get(exit.function)
        && let Some(rule) = rule_of(function)
    {
        check(recorder, rule, exit.duration, || function.name());
    }
}

/// A task of function `id` is over, `wall` after its first poll began.
pub(crate) fn task_ended(recorder: &mut Recorder, id: u32, wall: Duration) {
    // If its last poll was too slow by itself, that is the same trigger.
    if clock::since(recorder.trigger_met_ns) > Duration::from_millis(1) {
        call_ended(recorder, Exit { function: id, duration: recording::rate().ticks(wall) });
    }
}

pub(crate) fn frame_ended(recorder: &mut Recorder, name: &str, duration: u64) {
    if let Some(rule) = rule_for(recorder, name) {
        check(recorder, rule, duration, || name);
    }
}

pub(crate) fn marked(recorder: &mut Recorder, text: &str, now: u64) {
    if let Some(rule) = rule_for(recorder, text) {
        let previous = std::mem::replace(&mut recorder.triggers[rule].last_mark, now);
        if previous != 0 {
            check(recorder, rule, now.saturating_sub(previous), || text);
        }
    }
}

fn rule_for(recorder: &Recorder, name: &str) -> Option<usize> {
    recorder.has_triggers.then(|| strictest(|pattern| pattern.matches(name)))?
}

fn check<'a>(recorder: &mut Recorder, rule: usize, duration: u64, name: impl FnOnce() -> &'a str) {
    if recorder.triggers.get(rule).is_none_or(|watch| duration <= watch.rough_limit) {
        return;
    }
    let limit = SETTINGS.read().and_then(|settings| Some(settings.triggers.get(rule)?.limit));
    if limit.is_some_and(|limit| recording::rate().duration(duration) > limit) {
        fire(recorder, rule, duration, name());
    }
}

#[cold]
fn fire(recorder: &mut Recorder, rule: usize, duration: u64, name: &str) {
    let now_ns = clock::monotonic_ns();
    recorder.trigger_met_ns = now_ns;
    // A handler that jumped out of `freeze` would leave the rings frozen for good.
    if now_ns < NEXT_ALLOWED_NS.load(Relaxed)
        || !platform::signal::without_handlers(|| freeze(recorder, now_ns, rule, duration, name))
    {
        SUPPRESSED.fetch_add(1, Relaxed);
    }
}

/// Freezes the rings and tells the writer, unless another trigger has just done so.
fn freeze(recorder: &mut Recorder, now_ns: u64, rule: usize, duration: u64, name: &str) -> bool {
    // The time serves as the epoch, which must differ from every earlier one.
    if FREEZE_EPOCH.compare_exchange(0, now_ns, Acquire, Relaxed).is_err() {
        return false;
    }
    let spacing = if SNAPSHOTS.fetch_add(1, Relaxed) + 1 < BURST { SPACING } else { SPACING_AFTER_BURST };
    NEXT_ALLOWED_NS.store(now_ns + spacing.as_nanos() as u64, Relaxed);
    recorder.producer.freeze_now();
    let (at, name, os_tid) = (recorder.now(), Buffer::of(name), platform::thread::id());
    // The writer holds this lock only for the time of a move.
    *FIRED.lock() = Some(FiredTrigger { rule, name, at, duration, os_tid });
    MAILBOX.wake();
    // The writer may have taken this thread's core meanwhile.
    recorder.trigger_met_ns = clock::monotonic_ns();
    true
}

/// The rules that have been of no use so far.
pub(crate) fn unmatched(settings: &Settings) -> impl Iterator<Item = &Trigger> {
    settings.triggers.iter().filter(|rule| !rule.pattern.has_matched())
}

/// Says which those are, since a mistyped one never fires.
pub(crate) fn report_unmatched(settings: &Settings) {
    for rule in unmatched(settings) {
        let (meant, rule) = (FUNCTIONS.perhaps_meant_by(&rule.pattern.text), Escaped(rule.text.as_bytes()));
        say(format_args!(
            "FLIGHTLINE_TRIGGER: \"{rule}\" matched the whole name of no function, frame or mark{}{}",
            if meant.is_some() { ", such as " } else { "" },
            Escaped(meant.unwrap_or_default().as_bytes()),
        ));
    }
}
