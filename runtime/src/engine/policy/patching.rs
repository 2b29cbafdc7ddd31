//! Pushing the policy to the sleds. A probe asks at its next call, but a function that is not patched never would.
//!
//! A function's exits are patched before its entry. They are unpatched only after it, and once no thread has a call
//! of it open, since that call would never end.

use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::time::Duration;

use super::{filter, muting};
use crate::engine::platform::memory::PageVec;
use crate::engine::platform::sleds::sled::Kind;
use crate::engine::platform::stderr::say;
use crate::engine::platform::sync::{AtomicBool, AtomicU64};
use crate::engine::platform::text::{Buffer, Escaped};
use crate::engine::platform::{OsError, OsResult, clock};
use crate::engine::recording::{self, clock::Timebase};
use crate::engine::registry::sleds::{Choice, Module, SledFunction, with_modules};
use crate::engine::registry::{TracedFunction, UNRESOLVED};
use crate::engine::thread::ThreadState;

/// The bits of `SledFunction::patched`.
const ENTRY: u8 = SledFunction::ENTRY;
const EXITS: u8 = 2;
const EVENTS: u8 = 4;
/// For a child that is forked in the middle of a change.
const CHANGING: u8 = 8;

/// A trampoline lists its call and then reads the word, with no barrier between. This long after the word was changed,
/// a call that has read the old one is sure to be seen: stores take far less to leave a core.
const GRACE: Duration = Duration::from_micros(300);
/// How often the writer looks again while such a call stays open.
const LOOK_AGAIN: Duration = Duration::from_millis(50);

// Relaxed: the modules' lock orders what follows from these.
/// When to look whether exits can be unpatched, on `CLOCK_MONOTONIC`, or 0 if none are waiting.
static EXITS_DUE_NS: AtomicU64 = AtomicU64::new(0);
/// A traced thread has met a sled that should be off.
static IS_STALE: AtomicBool = AtomicBool::new(false);
static HAS_HANDLER: AtomicBool = AtomicBool::new(false);
/// The code is about to go, so that unpatching it would only delay the exit.
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static WAS_REFUSED: AtomicBool = AtomicBool::new(false);

/// Says, once, that code cannot be written.
pub(crate) fn report_refusal(error: OsError) {
    if !WAS_REFUSED.swap(true, Relaxed) {
        say(format_args!(
            "cannot patch the program's sleds: {error}; this system forbids writing to code (as \
             MemoryDenyWriteExecute, a seccomp filter or SELinux can), so only marks and #[traced] functions are recorded"
        ));
    }
}

pub(crate) fn was_refused() -> bool {
    WAS_REFUSED.load(Relaxed)
}

pub(crate) fn note_handler(is_set: bool) {
    HAS_HANDLER.store(is_set, Relaxed);
}

pub(crate) fn note_exit() {
    IS_EXITING.store(true, Relaxed);
}

pub(crate) fn is_exiting() -> bool {
    IS_EXITING.load(Relaxed)
}

/// Has the writer patch again. A traced thread takes no lock, and so cannot.
pub(crate) fn note_stale() {
    IS_STALE.store(true, Relaxed);
}

fn wanted(function: &SledFunction) -> u8 {
    let choice = function.choice();
    if choice == Choice::Patched && HAS_HANDLER.load(Relaxed) {
        ENTRY | EXITS | EVENTS
    } else if !recording::is_enabled() {
        0
    } else {
        let has_calls = function.is_wanted()
            && function.passes_filter.load(Relaxed)
            && !function.id().is_some_and(muting::is_muted);
        let calls = if has_calls { ENTRY | EXITS } else { function.patched.load(Relaxed) & EXITS };
        calls | if choice == Choice::Unpatched { 0 } else { EVENTS }
    }
}

/// Gives each function of `module` the sleds that `wanted` names, and says whether any has its exits alone.
fn patch(module: &Module, wanted: impl Fn(&SledFunction) -> u8) -> OsResult<bool> {
    let (mut opened, mut has_lone_exits) = (None, false);
    for function in module.functions.iter().filter(|function| function.is_armed()) {
        let wanted = wanted(function);
        has_lone_exits |= wanted & (ENTRY | EXITS) == EXITS;
        if wanted == function.patched.load(Relaxed) {
            continue;
        }
        let code = match &opened {
            Some(code) => code,
            None => opened.insert(module.code.open()?),
        };
        function.patched.store(CHANGING | EXITS, Relaxed);
        // The map has the entry first.
        for sled in function.sleds.iter().rev() {
            let part = match sled.kind() {
                Some(Kind::Entry | Kind::EntryWithArgument) => ENTRY,
                Some(Kind::Exit | Kind::TailCall) => EXITS,
                Some(Kind::CustomEvent | Kind::TypedEvent) | None => EVENTS,
            };
            sled.switch(code, wanted & part != 0);
        }
        // Release: see `is_ready`.
        function.patched.store(wanted, Release);
    }
    Ok(has_lone_exits)
}

fn look_at_exits_in(delay: Duration) {
    EXITS_DUE_NS.store(clock::monotonic_ns() + delay.as_nanos() as u64, Relaxed);
}

/// Tries each function's name against the filter. Only [`push`] acts on it.
pub(crate) fn apply_filter() {
    with_modules(|modules| modules.iter().for_each(apply_filter_to));
}

pub(crate) fn apply_filter_to(module: &Module) {
    let has_filter = filter::FILTER.read().is_some();
    for function in module.functions.iter().filter(|function| function.is_armed()) {
        let passes = !has_filter || function.describe(|name, _, _| filter::records(name.as_str()));
        function.passes_filter.store(passes, Relaxed);
    }
}

/// An example of a name for a message, which shows how the program's crate is spelled.
pub(super) fn name_of_main() -> Option<Buffer<128>> {
    let is_main =
        |name: &&str| name.split("::").nth(1) == Some("main") && name.ends_with("::main") || *name == "main";
    with_modules(|modules| {
        let mut functions = modules.get(0)?.functions.iter();
        functions.find_map(|it| it.describe(|name, _, _| Some(name.as_str()).filter(is_main).map(Buffer::of)))
    })
}

/// Makes the sleds' words unresolved, and patches what the policy now wants.
pub(super) fn push() {
    if is_exiting() && !recording::is_enabled() {
        return;
    }
    let pushed = with_modules(|modules| {
        for function in modules.iter().flat_map(|module| &module.functions).filter(|it| it.is_listed()) {
            function.word().store(UNRESOLVED, SeqCst);
        }
        modules.iter().try_for_each(|module| {
            patch(module, wanted)?.then(|| look_at_exits_in(GRACE));
            Ok(())
        })
    });
    pushed.unwrap_or_else(report_refusal);
}

pub(crate) fn protect_after_fork() {
    with_modules(|modules| modules.iter().for_each(|module| module.code.close_if_open()));
}

/// Turns all sleds of a library off, and says whether that could be done.
pub(crate) fn unpatch(module: &Module) -> bool {
    patch(module, |_| 0).is_ok()
}

/// The writer's part: unpatches the exits that no call of the live `threads` needs any more. Those are all that had
/// begun by `listed_ns`; a later one may have a call open that we cannot see.
pub(crate) fn tidy<'a>(time: &Timebase, threads: impl Iterator<Item = &'a ThreadState>, listed_ns: u64) {
    if (1..=listed_ns).contains(&EXITS_DUE_NS.load(Relaxed)) {
        unpatch_idle_exits(threads, listed_ns);
    }
    if IS_STALE.swap(false, Relaxed) {
        mute_those_that_return_guards(time);
        super::word::invalidate();
    }
}

fn unpatch_idle_exits<'a>(threads: impl Iterator<Item = &'a ThreadState>, listed_ns: u64) -> Option<()> {
    with_modules(|modules| {
        // Under the lock, so that no function has lost its entry since the time was set.
        let mut open = PageVec::new().ok().filter(|_| EXITS_DUE_NS.load(Relaxed) <= listed_ns)?;
        for call in threads.flat_map(|thread| thread.sled_calls.open()) {
            open.push(call.word.load(Relaxed)).ok()?;
        }
        open.sort_unstable();
        let without_idle_exits = |function: &SledFunction| {
            let patched = function.patched.load(Relaxed);
            let is_idle = || open.binary_search(&ptr::from_ref(function.word()).addr()).is_err();
            if patched & (ENTRY | CHANGING) == 0 && patched & EXITS != 0 && is_idle() {
                patched & !EXITS
            } else {
                patched
            }
        };
        EXITS_DUE_NS.store(0, Relaxed);
        for module in modules.iter() {
            patch(module, without_idle_exits).unwrap_or(false).then(|| look_at_exits_in(LOOK_AGAIN));
        }
        Some(())
    })
}

/// The trace must say that their later calls are missing.
pub(crate) fn mute_those_that_return_guards(time: &Timebase) {
    with_modules(|modules| {
        let functions = modules.iter().flat_map(|module| &module.functions);
        for function in functions.filter(|function| function.returns_guards.load(SeqCst)) {
            if let Some(id) = function.id().filter(|&id| !muting::is_muted(id)) {
                muting::set(time, id, true);
            }
        }
    });
}

/// Prepares for the first [`push`] of a recording, whose trace must also be told what an earlier one has found out.
pub(super) fn begin_recording() {
    with_modules(|modules| {
        for module in modules.iter() {
            apply_filter_to(module);
            module.functions.iter().any(|function| function.returns_guards.load(SeqCst)).then(note_stale);
        }
    });
}

/// Names a function that was muted because it returns guards, and counts them all.
pub(crate) fn report_those_that_return_guards() -> u64 {
    with_modules(|modules| {
        let functions = modules.iter().flat_map(|module| &module.functions);
        let mut muted =
            functions.filter(|it| it.returns_guards.load(SeqCst) && it.id().is_some_and(muting::is_muted));
        let Some(first) = muted.next() else { return 0 };
        let others = muted.count() as u64;
        first.describe(|name, _, _| {
            say(format_args!(
                "{}{} returned while a guard's call was open, which ended that call early; such a function is then muted",
                Escaped(name.as_str().as_bytes()),
                if others == 0 { "" } else { " and others" },
            ));
        });
        others + 1
    })
}
