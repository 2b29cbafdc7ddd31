//! The ways in which a Windows process ends: `ExitProcess`, a crash, Ctrl-C, and a panic that aborts.
//!
//! As with a signal, a handler only asks the writer and waits. The handlers stay when a recording ends, and then do nothing.
//!
//! Every access is SeqCst: none is on a hot path.

use std::sync::Once;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use flightline_format::event::Ending;

use crate::engine::platform::stderr::say;
use crate::engine::platform::sync::{self, AtomicBool, AtomicU32, AtomicU64};
use crate::engine::platform::{clock, exit, signal, thread};
use crate::engine::recording::SETTINGS;
use crate::engine::recording::mailbox::{MAILBOX, TIME_TO_SAVE};
use crate::engine::recording::settings::StartedBy;

/// How long other threads are kept from exiting once the trace is saved, so that the crash gives the exit status.
const TIME_TO_DIE: Duration = Duration::from_millis(500);

/// The thread that is ending the process, or 0, and when it will have.
static DYING_THREAD: AtomicU32 = AtomicU32::new(0);
static DEAD_BY_NS: AtomicU64 = AtomicU64::new(0);
/// Ours is the console's oldest handler, and so is asked only after the program's own have declined.
static IS_ASKED_LAST: AtomicBool = AtomicBool::new(false);

struct SaveTrace;

impl exit::Handler for SaveTrace {
    fn exiting() {
        super::load::on_unload();
    }
}

impl signal::Handler for SaveTrace {
    fn crashed(signal: u8) {
        let arrived_ns = clock::monotonic_ns();
        let hold_others =
            |time: Duration| DEAD_BY_NS.store(clock::monotonic_ns() + time.as_nanos() as u64, SeqCst);
        if MAILBOX.is_running() && DYING_THREAD.compare_exchange(0, thread::id(), SeqCst, SeqCst).is_ok() {
            hold_others(TIME_TO_SAVE + TIME_TO_DIE);
            let is_late = || clock::since(arrived_ns) >= TIME_TO_SAVE;
            if MAILBOX.finish(Ending::FatalSignal, signal.into(), is_late).is_err() {
                say(format_args!("the trace could not be finished in time"));
            }
            hold_others(TIME_TO_DIE);
        }
        wait_for_fatal_signals();
    }

    fn interrupted(signal: u8) {
        let arrived_ns = clock::monotonic_ns();
        if IS_ASKED_LAST.load(SeqCst) {
            Self::crashed(signal);
        } else if MAILBOX.is_running() {
            MAILBOX.announce_signal(signal.into());
            let _ = MAILBOX.ask_for_pass(|| clock::since(arrived_ns) >= TIME_TO_SAVE);
        }
    }
}

/// An abort runs no handler, so only the panic's own hook comes before it.
fn hook_panics() {
    let earlier = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        earlier(panic);
        <SaveTrace as signal::Handler>::crashed(flightline_format::signal::number("ABRT").unwrap_or(0));
    }));
}

pub(super) fn install() {
    static ONCE: Once = Once::new();
    DYING_THREAD.store(0, SeqCst);
    exit::install::<SaveTrace>();
    ONCE.call_once(|| {
        let is_before_main = |it: &crate::engine::recording::settings::Settings| {
            it.started_by == StartedBy::Environment && it.binary.is_executable
        };
        IS_ASKED_LAST.store(SETTINGS.read().is_some_and(|it| is_before_main(&it)), SeqCst);
        signal::install::<SaveTrace>();
        if cfg!(panic = "abort") && !std::thread::panicking() {
            hook_panics();
        }
    });
}

/// Returns only once a crash that we have delayed has had its time to end the process.
pub(super) fn wait_for_fatal_signals() {
    let is_anothers = || ![0, thread::id()].contains(&DYING_THREAD.load(SeqCst));
    // The time is 0 for a moment, between the two stores.
    while is_anothers() && !(1..=clock::monotonic_ns()).contains(&DEAD_BY_NS.load(SeqCst)) {
        sync::sleep(Duration::from_millis(1));
    }
}

/// The loader calls it for each thread and for the process. Unlike an `atexit` hook, it also runs in an executable.
#[used]
#[unsafe(link_section = ".CRT$XLY")]
static ON_DETACH: extern "system" fn(usize, u32, usize) = report_unannounced_exit;

extern "system" fn report_unannounced_exit(_module: usize, reason: u32, _reserved: usize) {
    const PROCESS_DETACH: u32 = 0;
    if reason == PROCESS_DETACH && MAILBOX.is_running() && !super::load::has_given_up() {
        say(format_args!(
            "the process has ended its threads before the trace was finished: call flightline::stop first"
        ));
    }
}

pub(super) fn install_late() -> bool {
    true
}

pub(super) fn note_load() {}
pub(super) fn install_in_child() {}
pub(super) fn uninstall() {}
pub(super) fn detach() {}
