//! Installing our handler for each signal, and remembering what it replaced.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use super::handler::SaveTrace;
use crate::engine::platform::fork::per_process;
use crate::engine::platform::lock::Lock;
use crate::engine::platform::signal::{self, Action, FAULTS, TERMINATIONS};
use crate::engine::platform::stderr::say;
use crate::engine::platform::sync::{self, AtomicBool, AtomicI32, AtomicU32, AtomicU64, AtomicUsize};
use crate::engine::platform::trampoline::Trampolines;
use crate::engine::platform::{self, clock};
use crate::engine::recording::SETTINGS;

/// Rust's runtime reports stack overflows only if it finds these at their defaults when `main` begins.
const WANTED_BY_STD: [i32; 2] = signal::STACK_FAULTS;
/// A program that still has them at their defaults after this long has a `main` that is not Rust's.
const WAIT_FOR_STD: Duration = Duration::from_secs(20);
/// For this much of that time every event looks, which is slow. After it the slow path and the writer do.
const WATCH_FOR_STD: Duration = Duration::from_secs(2);

/// What we know of one signal. SeqCst: a handler on any thread may read it as soon as ours is installed.
struct Hook {
    /// The address that was installed, or 0.
    ours: AtomicUsize,
    /// Becomes odd just after ours is installed, and even just before we remove it.
    changes: AtomicU32,
    previous_handler: AtomicUsize,
    previous_flags: AtomicI32,
    previous_mask: AtomicU64,
}

static HOOKS: [Hook; 65] = [const {
    Hook {
        ours: AtomicUsize::new(0),
        changes: AtomicU32::new(0),
        previous_handler: AtomicUsize::new(0),
        previous_flags: AtomicI32::new(0),
        previous_mask: AtomicU64::new(0),
    }
}; 65];

per_process! {
    /// Held to install or remove handlers.
    static INSTALLER: Lock<()> = Lock::new(());
}
// Relaxed: these guard no data.
static LOADED_NS: AtomicU64 = AtomicU64::new(0);
/// How many of `WANTED_BY_STD` are still to be hooked.
static WAITING_FOR_STD: AtomicUsize = AtomicUsize::new(0);
static MAIN_MAY_BE_RUSTS: AtomicBool = AtomicBool::new(true);
/// The handlers were installed by process 1, which has fewer than others need.
static ARE_FOR_PID_1: AtomicBool = AtomicBool::new(false);
static SNAPSHOT_SIGNAL: AtomicI32 = AtomicI32::new(0);

impl Hook {
    fn of(signal: i32) -> &'static Self {
        &HOOKS[signal as usize]
    }

    fn set_previous(&self, action: Action) {
        self.previous_flags.store(action.flags, SeqCst);
        self.previous_mask.store(action.mask, SeqCst);
        self.previous_handler.store(action.handler, SeqCst);
    }
}

/// The action that ours replaced.
pub(super) fn previous(signal: i32) -> Action {
    let hook = Hook::of(signal);
    let handler = hook.previous_handler.load(SeqCst);
    if Trampolines::is_left_over(handler, signal) {
        return Action::DEFAULT;
    }
    Action { handler, flags: hook.previous_flags.load(SeqCst), mask: hook.previous_mask.load(SeqCst) }
}

pub(super) fn is_snapshot_signal(signal: i32) -> bool {
    signal == SNAPSHOT_SIGNAL.load(Relaxed)
}

pub(super) fn is_installed(signal: i32) -> bool {
    let ours = Hook::of(signal).ours.load(SeqCst);
    ours != 0 && Action::of(signal).handler == ours
}

/// Whether the program has put an action over ours. One that `stop` has put back since the signal came is not that.
pub(super) fn is_replaced(signal: i32) -> bool {
    let changes = Hook::of(signal).changes.load(SeqCst);
    changes % 2 == 1 && !is_installed(signal) && Hook::of(signal).changes.load(SeqCst) == changes
}

fn hook(signal: i32, trampolines: Option<Trampolines>) {
    let (hook, previous) = (Hook::of(signal), Action::of(signal));
    // A handler that came over ours in an earlier recording may call ours, so ours must not call it.
    let still_chained = hook.ours.load(SeqCst) != 0 && previous.is_function();
    // macOS does not say whether a handler is good for one signal only, so we could not put it back as it was.
    let is_unknown = cfg!(target_os = "macos") && previous.is_function() && !previous.may_be_rusts();
    if previous.is_ignored() || still_chained || is_unknown {
        return;
    }
    let handler = signal::address_of::<SaveTrace>();
    let ours = trampolines.map_or(handler, |trampolines| trampolines.aim(signal, handler));
    hook.set_previous(previous);
    hook.ours.store(ours, SeqCst);
    hook.set_previous(previous.replaced_by(ours, signal).install(signal));
    hook.changes.fetch_or(1, SeqCst);
}

/// Installs ours again, now that the handler under it has put the default action back.
pub(super) fn hook_over_default(signal: i32) {
    let hook = Hook::of(signal);
    if let Some((_installing, ours @ 1..)) = INSTALLER.try_lock().map(|lock| (lock, hook.ours.load(SeqCst))) {
        hook.set_previous(Action::DEFAULT);
        Action::DEFAULT.replaced_by(ours, signal).install(signal);
    }
}

/// Puts the previous action back, unless something has come over ours.
pub(super) fn unhook(signal: i32) {
    if is_installed(signal) {
        let changes = &Hook::of(signal).changes;
        changes.store((changes.load(SeqCst) | 1).wrapping_add(1), SeqCst);
        previous(signal).install(signal);
        Hook::of(signal).ours.store(0, SeqCst);
    }
}

pub(crate) fn note_load() {
    LOADED_NS.store(clock::monotonic_ns(), Relaxed);
}

#[cfg(flightline_sleds)]
pub(crate) fn note_that_main_is_not_rusts() {
    MAIN_MAY_BE_RUSTS.store(false, Relaxed);
}

/// Installs the handlers for the published settings, or as many of them as can be before `main`.
pub(crate) fn install() {
    let Some(settings) = SETTINGS.read() else { return };
    let installing = INSTALLER.lock();
    let trampolines = match settings.binary.may_be_unloaded().then(Trampolines::get_or_make).transpose() {
        Ok(trampolines) => trampolines,
        Err(error) => {
            let consequence = "so a signal ends the trace as SIGKILL would";
            return say(format_args!("cannot install signal handlers: {error}, {consequence}"));
        }
    };
    let is_pid_1 = platform::process::id() == 1;
    ARE_FOR_PID_1.store(is_pid_1, Relaxed);
    SNAPSHOT_SIGNAL.store(settings.snapshot_signal.unwrap_or(0), Relaxed);
    let waits_for_std = settings.binary.is_executable && MAIN_MAY_BE_RUSTS.load(Relaxed);
    let deferred: &[i32] = if waits_for_std { &WANTED_BY_STD } else { &[] };
    // The kernel shields a container's first process from these for as long as it has no handler.
    let is_shielded = |signal: &i32| is_pid_1 && (TERMINATIONS.contains(signal) || *signal == signal::ABORT);
    let fatal = FAULTS.into_iter().chain(TERMINATIONS).filter(|signal| !is_shielded(signal));
    for signal in fatal.chain(settings.snapshot_signal) {
        if !deferred.contains(&signal) {
            hook(signal, trampolines);
        }
    }
    WAITING_FOR_STD.store(deferred.len(), Relaxed);
    drop(installing);
    install_late();
}

/// Adds the handlers that a forked child has not inherited.
pub(crate) fn install_in_child() {
    if ARE_FOR_PID_1.load(Relaxed) {
        install();
    }
}

/// Installs the handlers that were waiting for `main`. `false` means that the very next event should look again.
pub(crate) fn install_late() -> bool {
    WAITING_FOR_STD.load(Relaxed) == 0 || install_after_std()
}

#[cold]
fn install_after_std() -> bool {
    // The holder is quick, but it may be the very code that a traced handler has interrupted.
    let patiently = |attempt| {
        if attempt != 0 {
            sync::sleep(Duration::from_micros(50));
        }
        INSTALLER.try_lock()
    };
    let Some(_installing) = (0..20).find_map(patiently) else { return false };
    let waited = clock::since(LOADED_NS.load(Relaxed));
    while let Some(index) = WAITING_FOR_STD.load(Relaxed).checked_sub(1) {
        if Action::of(WANTED_BY_STD[index]).is_default() && waited < WAIT_FOR_STD {
            return waited > WATCH_FOR_STD;
        }
        hook(WANTED_BY_STD[index], None);
        WAITING_FOR_STD.store(index, Relaxed);
    }
    true
}

pub(crate) fn uninstall() {
    let _installing = INSTALLER.lock();
    WAITING_FOR_STD.store(0, Relaxed);
    (1..HOOKS.len() as i32).for_each(unhook);
}

/// Leaves nothing that leads into this library's code.
pub(crate) fn detach() {
    uninstall();
    let Some(trampolines) = Trampolines::get() else { return };
    for signal in (1..HOOKS.len() as i32).filter(|&signal| Hook::of(signal).ours.load(SeqCst) != 0) {
        let previous = previous(signal);
        trampolines
            .aim(signal, if previous.is_function() { previous.handler } else { Trampolines::nothing() });
    }
}
