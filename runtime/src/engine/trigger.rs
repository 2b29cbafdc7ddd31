//! `FLIGHTLINE_TRIGGER`: noticing, on the traced thread, that something was slow.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use flightline_format::glob_matches;
use flightline_ring::Exit;

use super::catalog::{Entry, FUNCTIONS};
use super::current::{self, SETTINGS};
use super::mailbox::MAILBOX;
use super::settings::Settings;
use super::sys;
use super::sys::lock::Lock;
use super::sys::stderr::say;
use super::sys::text::{Buffer, Shown};
use super::thread::Recorder;
use crate::config::rules;

/// The time from one triggered snapshot to the next: short for the first few, then long enough that a program
/// which stays slow does not fill its disk.
const SPACING: Duration = Duration::from_secs(1);
const BURST: u64 = 10;
const SPACING_AFTER_BURST: Duration = Duration::from_secs(60);

pub(super) struct Rule {
    pub(super) rule: rules::Trigger,
    /// Anything has had a name that it matches. Relaxed: the flag guards no data.
    matched: AtomicBool,
}

impl Rule {
    pub(super) fn new(rule: rules::Trigger) -> Self {
        Self { rule, matched: AtomicBool::new(false) }
    }

    fn names(&self, name: &str) -> bool {
        let matches = glob_matches(&self.rule.pattern, name);
        if matches && !self.matched.load(Relaxed) {
            self.matched.store(true, Relaxed);
        }
        matches
    }
}

/// What the writer is told of a trigger that fired.
pub(super) struct Fired {
    pub(super) rule: usize,
    pub(super) name: Buffer<256>,
    pub(super) at: u64,
    pub(super) duration: u64,
    pub(super) os_tid: u32,
}

/// Nonzero from the moment at which a trigger fires until its snapshot is written.
static FREEZE_EPOCH: AtomicU64 = AtomicU64::new(0);
static FIRED: Lock<Option<Fired>> = Lock::new(None);
/// On `CLOCK_MONOTONIC`. It and the counts are relaxed: whoever takes the epoch has them to itself.
static NEXT_ALLOWED_NS: AtomicU64 = AtomicU64::new(0);
static SNAPSHOTS: AtomicU64 = AtomicU64::new(0);
static SUPPRESSED: AtomicU64 = AtomicU64::new(0);

/// Forgets the last recording's triggers.
pub(super) fn reset() {
    for state in [&FREEZE_EPOCH, &NEXT_ALLOWED_NS, &SNAPSHOTS, &SUPPRESSED] {
        state.store(0, Relaxed);
    }
    FIRED.lock().take();
}

/// # Safety
///
/// The process was just forked.
pub(super) unsafe fn after_fork() {
    // SAFETY: the caller's promise.
    unsafe { FIRED.reset(None) };
}

pub(super) fn freeze_epoch() -> u64 {
    // Acquire: pairs with `thaw`.
    FREEZE_EPOCH.load(Acquire)
}

/// Lets the frozen chunks be overwritten.
pub(super) fn thaw() {
    // Release: the snapshot's reads come before any thread reuses what it read.
    FREEZE_EPOCH.store(0, Release);
}

pub(super) fn take_fired() -> Option<Fired> {
    (freeze_epoch() != 0).then(|| FIRED.try_lock()?.take())?
}

/// How often a trigger was met too soon after another to get a snapshot.
pub(super) fn suppressed() -> u64 {
    SUPPRESSED.load(Relaxed)
}

/// The index of the rule with the lowest limit among those that name `name`.
fn strictest(settings: &Settings, name: &str) -> Option<usize> {
    let naming = settings.triggers.iter().enumerate().filter(|(_, rule)| rule.names(name));
    naming.min_by_key(|(_, rule)| rule.rule.limit).map(|(index, _)| index)
}

/// Notes which rule, if any, names the function `entry`.
pub(super) fn watch(entry: &Entry) -> bool {
    let rule = SETTINGS.read().and_then(|settings| strictest(&settings, entry.name()));
    // Relaxed: it is published with the function's word.
    entry.trigger.store(rule.map_or(0, |index| index as u8 + 1), Relaxed);
    rule.is_some()
}

pub(super) fn call_ended(recorder: &mut Recorder, exit: Exit) {
    if let Some(entry) = FUNCTIONS.get(exit.function)
        && let Some(rule) = usize::from(entry.trigger.load(Relaxed)).checked_sub(1)
    {
        check(recorder, rule, exit.duration, || entry.name());
    }
}

/// A task of function `id` is over, `wall` after its first poll began.
pub(super) fn task_ended(recorder: &mut Recorder, id: u32, wall: Duration) {
    // If its last poll was too slow by itself, that is the same trigger.
    if sys::since(recorder.trigger_met_ns) > Duration::from_millis(1) {
        call_ended(recorder, Exit { function: id, duration: current::rate().ticks(wall) });
    }
}

pub(super) fn frame_ended(recorder: &mut Recorder, name: &str, duration: u64) {
    if let Some(rule) = rule_for(recorder, name) {
        check(recorder, rule, duration, || name);
    }
}

pub(super) fn marked(recorder: &mut Recorder, text: &str, now: u64) {
    if let Some(rule) = rule_for(recorder, text) {
        let previous = std::mem::replace(&mut recorder.triggers[rule].last_mark, now);
        if previous != 0 {
            check(recorder, rule, now.saturating_sub(previous), || text);
        }
    }
}

fn rule_for(recorder: &Recorder, name: &str) -> Option<usize> {
    recorder.has_triggers.then(|| strictest(&*SETTINGS.read()?, name))?
}

/// One thread's state for one rule.
#[derive(Clone, Copy, Default)]
pub(super) struct Watch {
    /// The limit in ticks, roughly and on the low side, so that a fast call touches nothing shared.
    pub(super) rough_limit: u64,
    last_mark: u64,
}

impl Watch {
    pub(super) fn new(rule: &Rule) -> Self {
        Self { rough_limit: current::rate().ticks(rule.rule.limit) / 8 * 7, last_mark: 0 }
    }
}

fn check<'a>(recorder: &mut Recorder, rule: usize, duration: u64, name: impl FnOnce() -> &'a str) {
    if recorder.triggers.get(rule).is_none_or(|watch| duration <= watch.rough_limit) {
        return;
    }
    let limit = SETTINGS.read().and_then(|settings| Some(settings.triggers.get(rule)?.rule.limit));
    if limit.is_some_and(|limit| current::rate().duration(duration) > limit) {
        fire(recorder, rule, duration, name());
    }
}

#[cold]
fn fire(recorder: &mut Recorder, rule: usize, duration: u64, name: &str) {
    let now_ns = sys::monotonic_ns();
    recorder.trigger_met_ns = now_ns;
    // A handler that jumped out of `freeze` would leave the rings frozen for good.
    if now_ns < NEXT_ALLOWED_NS.load(Relaxed)
        || !sys::signal::undisturbed(|| freeze(recorder, now_ns, rule, duration, name))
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
    let mut fired =
        Fired { rule, name: Buffer::new(), at: recorder.now(), duration, os_tid: sys::thread::id() };
    fired.name.push(name.as_bytes());
    // The writer holds this lock only for the time of a move.
    *FIRED.lock() = Some(fired);
    MAILBOX.wake();
    // The writer may have taken this thread's core meanwhile.
    recorder.trigger_met_ns = sys::monotonic_ns();
    true
}

/// Says which rules were of no use, since a mistyped one never fires.
pub(super) fn report_unmatched(settings: &Settings) {
    for Rule { rule, .. } in settings.triggers.iter().filter(|rule| !rule.matched.load(Relaxed)) {
        let (meant, rule) = (FUNCTIONS.perhaps_meant_by(&rule.pattern), Shown(rule.text.as_bytes()));
        say(format_args!(
            "FLIGHTLINE_TRIGGER: \"{rule}\" matched the whole name of no function, frame or mark{}{}",
            if meant.is_some() { ", such as " } else { "" },
            Shown(meant.unwrap_or_default().as_bytes()),
        ));
    }
}
