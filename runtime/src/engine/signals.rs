//! The signals that end a process, and the one that asks for a snapshot.
//!
//! A handler writes no file. It asks the writer to, waits, and then lets happen whatever would have happened
//! without it. That takes a few hundred bytes of stack, and only calls that are safe in a handler.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};
use std::time::Duration;

use flightline_format::event::Ending;
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGHUP, SIGILL, SIGINT, SIGQUIT, SIGSEGV, SIGTERM, SIGTRAP};

use super::current::SETTINGS;
use super::mailbox::MAILBOX;
use super::shared::Lock;
use super::sys::signal::{self, Action, Delivery, Handler};
use super::sys::trampoline::Trampolines;
use super::sys::{self, KeepErrno};

const FAULTS: [i32; 6] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT];
const TERMINATIONS: [i32; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];

/// Rust's runtime reports stack overflows only if it finds these at their defaults when `main` begins.
const WANTED_BY_STD: [i32; 2] = [SIGSEGV, SIGBUS];
/// A program that still has them at their defaults after this long has a `main` that is not Rust's.
const WAIT_FOR_STD: Duration = Duration::from_secs(20);
/// For this much of that time every event looks, which is slow. After it the slow path and the writer do.
const WATCH_FOR_STD: Duration = Duration::from_secs(2);

/// The faults that get a snapshot although the program's handler may recover from them.
const MOST_FAULT_SNAPSHOTS: u64 = 3;

/// What we know of one signal. SeqCst: a handler on any thread may read it as soon as ours is installed.
struct Hook {
    /// The address that was installed, or 0.
    ours: AtomicUsize,
    previous_handler: AtomicUsize,
    previous_flags: AtomicI32,
    previous_mask: AtomicU64,
}

static HOOKS: [Hook; 65] = [const {
    Hook {
        ours: AtomicUsize::new(0),
        previous_handler: AtomicUsize::new(0),
        previous_flags: AtomicI32::new(0),
        previous_mask: AtomicU64::new(0),
    }
}; 65];

/// Held to install or remove handlers. It has a library's trampolines.
static INSTALLER: Lock<Option<Trampolines>> = Lock::new(None);
// Relaxed: these guard no data.
static LOADED_NS: AtomicU64 = AtomicU64::new(0);
/// How many of `WANTED_BY_STD` are still to be hooked.
static WAITING_FOR_STD: AtomicUsize = AtomicUsize::new(0);
static SNAPSHOT_SIGNAL: AtomicI32 = AtomicI32::new(0);
static FAULT_SNAPSHOTS: AtomicU64 = AtomicU64::new(0);
static LAST_SAVE_NS: AtomicU64 = AtomicU64::new(0);

impl Hook {
    fn of(signal: i32) -> &'static Self {
        &HOOKS[signal as usize]
    }

    fn previous(&self) -> Action {
        Action {
            handler: self.previous_handler.load(SeqCst),
            flags: self.previous_flags.load(SeqCst),
            mask: self.previous_mask.load(SeqCst),
        }
    }

    fn set_previous(&self, action: Action) {
        self.previous_flags.store(action.flags, SeqCst);
        self.previous_mask.store(action.mask, SeqCst);
        self.previous_handler.store(action.handler, SeqCst);
    }
}

fn is_installed(signal: i32) -> bool {
    let ours = Hook::of(signal).ours.load(SeqCst);
    ours != 0 && Action::of(signal).handler == ours
}

fn hook(signal: i32, trampolines: Option<Trampolines>) {
    let (hook, previous) = (Hook::of(signal), Action::of(signal));
    // A handler that came over ours in an earlier recording may call ours, so ours must not call it.
    let still_chained = hook.ours.load(SeqCst) != 0 && previous.is_function();
    if previous.handler == libc::SIG_IGN || still_chained {
        return;
    }
    let handler = handle as Handler as usize;
    let ours = trampolines.map_or(handler, |trampolines| trampolines.aim(signal, handler));
    // The program's handler keeps its stack, its mask and its effect on system calls.
    let own_flags = if WANTED_BY_STD.contains(&signal) { libc::SA_ONSTACK } else { libc::SA_RESTART };
    let flags = libc::SA_SIGINFO | if previous.is_function() { previous.flags } else { own_flags };
    hook.set_previous(previous);
    hook.ours.store(ours, SeqCst);
    hook.set_previous(Action { handler: ours, flags, mask: previous.mask }.install(signal));
}

/// Puts the previous action back, unless something has come over ours.
fn unhook(signal: i32) {
    if is_installed(signal) {
        Hook::of(signal).previous().install(signal);
        Hook::of(signal).ours.store(0, SeqCst);
    }
}

pub(super) fn note_load() {
    LOADED_NS.store(sys::monotonic_ns(), Relaxed);
}

/// Installs the handlers for the published settings, or as many of them as can be before `main`.
pub(super) fn install() {
    let Some(settings) = SETTINGS.read() else { return };
    let mut trampolines = INSTALLER.lock();
    if !settings.binary.is_executable {
        match trampolines.map_or_else(Trampolines::new, Ok) {
            Ok(made) => *trampolines = Some(made),
            Err(error) => {
                let consequence = "so a signal ends the trace as SIGKILL would";
                return sys::text::say(format_args!(
                    "cannot install signal handlers: {error}, {consequence}"
                ));
            }
        }
    }
    SNAPSHOT_SIGNAL.store(settings.snapshot_signal.unwrap_or(0), Relaxed);
    let deferred: &[i32] = if settings.binary.is_executable { &WANTED_BY_STD } else { &[] };
    // The kernel shields a container's first process from these for as long as it has no handler.
    let terminations: &[i32] = if sys::process::id() == 1 { &[] } else { &TERMINATIONS };
    for &signal in FAULTS.iter().chain(terminations).chain(&settings.snapshot_signal) {
        if !deferred.contains(&signal) {
            hook(signal, *trampolines);
        }
    }
    WAITING_FOR_STD.store(deferred.len(), Relaxed);
    drop(trampolines);
    install_fault_handlers_when_due();
}

/// Installs the handlers that were waiting for `main`. `false` means that the very next event should look again.
#[inline]
pub(super) fn install_fault_handlers_when_due() -> bool {
    WAITING_FOR_STD.load(Relaxed) == 0 || install_after_std()
}

#[cold]
fn install_after_std() -> bool {
    // The holder is quick, but it may be the very code that a traced handler has interrupted.
    let patiently = |attempt| {
        if attempt != 0 {
            sys::thread::sleep(Duration::from_micros(50));
        }
        INSTALLER.try_lock()
    };
    let Some(_installing) = (0..20).find_map(patiently) else { return false };
    let waited = sys::since(LOADED_NS.load(Relaxed));
    while let Some(index) = WAITING_FOR_STD.load(Relaxed).checked_sub(1) {
        if Action::of(WANTED_BY_STD[index]).is_default() && waited < WAIT_FOR_STD {
            return waited > WATCH_FOR_STD;
        }
        hook(WANTED_BY_STD[index], None);
        WAITING_FOR_STD.store(index, Relaxed);
    }
    true
}

pub(super) fn uninstall() {
    let _installing = INSTALLER.lock();
    WAITING_FOR_STD.store(0, Relaxed);
    (1..HOOKS.len() as i32).for_each(unhook);
}

/// Leaves nothing that leads into this library's code.
pub(super) fn detach() {
    uninstall();
    let Some(trampolines) = *INSTALLER.lock() else { return };
    for (signal, hook) in HOOKS.iter().enumerate().filter(|(_, hook)| hook.ours.load(SeqCst) != 0) {
        let previous = hook.previous();
        trampolines.aim(
            signal as i32,
            if previous.is_function() { previous.handler } else { Trampolines::nothing() },
        );
    }
}

/// # Safety
///
/// The process was just forked.
pub(super) unsafe fn after_fork() {
    if INSTALLER.try_lock().is_none() {
        // SAFETY: the caller's promise. A library that loses its trampolines makes new ones.
        unsafe { INSTALLER.reset(None) };
    }
}

extern "C" fn handle(signal: i32, info: *mut libc::siginfo_t, context: *mut c_void) {
    let _errno = KeepErrno::new();
    // SAFETY: these are a handler's arguments.
    let delivery = unsafe { Delivery::new(signal, info, context) };
    let previous = Hook::of(signal).previous();
    if signal == SNAPSHOT_SIGNAL.load(Relaxed)
        || !(FAULTS.contains(&signal) || TERMINATIONS.contains(&signal))
    {
        MAILBOX.announce_signal(signal);
        delivery.pass_to(previous);
    } else if !previous.is_function() {
        replace_default(&delivery);
    } else if FAULTS.contains(&signal) {
        pass_fault_on(&delivery, previous);
    } else {
        pass_termination_on(&delivery, previous);
    }
}

fn finish(signal: i32) {
    if MAILBOX.is_running() {
        let _ = MAILBOX.finish(Ending::FatalSignal, signal);
    }
}

/// Saves what there is without ending the recording, before a handler that may or may not end the process.
fn save(signal: i32, with_snapshot: bool) {
    const AT_MOST_EVERY: Duration = Duration::from_millis(100);
    // A runtime that faults on purpose must not be slowed each time.
    if MAILBOX.is_running() && sys::since(LAST_SAVE_NS.load(Relaxed)) > AT_MOST_EVERY {
        if with_snapshot {
            MAILBOX.announce_signal(signal);
        }
        let _ = MAILBOX.ask_for_pass();
        LAST_SAVE_NS.store(sys::monotonic_ns(), Relaxed);
    }
}

/// We stand in for the default action, which is to die.
fn replace_default(delivery: &Delivery) {
    let signal = delivery.signal;
    if !is_installed(signal) {
        // The program's own handler has called ours, as signal-hook's does. Dying is for it to decide.
        if signal == SIGABRT && delivery.was_raised() {
            finish(signal);
        }
        return;
    }
    finish(signal);
    Action::DEFAULT.install(signal);
    // A fault that recurs leaves the core dump as it would have been.
    if !delivery.will_recur() {
        signal::raise(signal);
    }
}

fn pass_fault_on(delivery: &Delivery, previous: Action) {
    let signal = delivery.signal;
    if delivery.is_overflow_on_small_stack() {
        // std's handler will abort, and our handler for that would not fit on the same stack. So step aside.
        finish(signal);
        unhook(SIGABRT);
        if is_installed(signal) {
            return unhook(signal);
        }
    } else if signal == SIGABRT && delivery.was_raised() {
        finish(signal);
    } else {
        // std's handler returns, and the last snapshot follows. A crash reporter's may never come back.
        const MEANINGFUL: i32 =
            libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART | libc::SA_NODEFER | libc::SA_RESETHAND;
        let may_be_stds =
            previous.flags & MEANINGFUL == libc::SA_SIGINFO | libc::SA_ONSTACK && previous.mask == 0;
        save(signal, !may_be_stds && FAULT_SNAPSHOTS.fetch_add(1, Relaxed) < MOST_FAULT_SNAPSHOTS);
    }
    delivery.pass_to(previous);
    // That is how std's handler, and most others, decline a fault.
    if Action::of(signal).is_default() && (delivery.will_recur() || signal::is_pending(signal)) {
        finish(signal);
    }
}

fn pass_termination_on(delivery: &Delivery, previous: Action) {
    let signal = delivery.signal;
    // The other handler may be another copy of this one, which acts only if it finds itself installed.
    let ours = is_installed(signal).then(|| previous.install(signal));
    save(signal, true);
    delivery.pass_to(previous);
    let now = Action::of(signal);
    if now.is_default() && signal::is_pending(signal) {
        finish(signal);
    } else if let Some(ours) = ours.filter(|_| now.handler == previous.handler) {
        ours.install(signal);
    }
}
