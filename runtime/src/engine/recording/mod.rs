//! The recording that is under way, if one is: its settings, its clock, its persisted files, and the mailbox through
//! which the other layers reach the writer.

pub(crate) mod clock;
pub(crate) mod heap;
pub(crate) mod losses;
pub(crate) mod mailbox;
pub(crate) mod outcome;
#[cfg_attr(not(linux_features), path = "without_linux/persist.rs")]
pub(crate) mod persist;
pub(crate) mod settings;
pub(crate) mod status;

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use crossbeam_utils::CachePadded;
use once_cell::race::OnceRef;

use self::clock::{Rate, TickSource};
use self::mailbox::MAILBOX;
use self::settings::Settings;
use crate::engine::platform::fork::per_process;
use crate::engine::platform::published::Published;
use crate::engine::platform::sync::{AtomicBool, AtomicU32, AtomicU64};

pub(crate) static SETTINGS: Published<Settings> = Published::new();

/// What traced threads and the writer need of the lifecycle, which is above them and fills this in.
pub(crate) static LIFECYCLE: OnceRef<'static, LifecycleCallbacks> = OnceRef::new();

pub(crate) struct LifecycleCallbacks {
    /// In a forked child, starts what its parent had: a recording, and taking control. Most only call `exec`, and never
    /// need either.
    pub(crate) start_if_forked: fn(),
    /// Installs the signal handlers that wait for `main`. `false` means that the very next event should try again.
    pub(crate) install_late_handlers: fn() -> bool,
}

/// A recording is under way, or is due in this forked child. SeqCst: see `policy::word::invalidate`.
static ENABLED: AtomicBool = AtomicBool::new(false);
per_process! {
    /// The number of the recording, or 0. SeqCst: see `ThreadState::set_limit`.
    static NUMBER: AtomicU32 = AtomicU32::new(0);
}

/// Nonzero from the moment at which a trigger fires until its snapshot is written. Every thread reads it at each chunk.
pub(crate) static FREEZE_EPOCH: CachePadded<AtomicU64> = CachePadded::new(AtomicU64::new(0));

// Relaxed: they are set before `NUMBER`, and guard no data.
static RATE: AtomicU64 = AtomicU64::new(1);
static READS_COUNTER: AtomicBool = AtomicBool::new(false);

/// The latest recording wants wakes. Relaxed: it is set before that starts, and guards no data.
static HAS_WAKES: AtomicBool = AtomicBool::new(false);

pub(crate) fn set_wakes(are_wanted: bool) {
    HAS_WAKES.store(are_wanted, Relaxed);
}

#[inline]
pub(crate) fn has_wakes() -> bool {
    HAS_WAKES.load(Relaxed)
}

#[inline]
pub(crate) fn is_enabled() -> bool {
    ENABLED.load(SeqCst)
}

#[inline]
pub(crate) fn number() -> u32 {
    NUMBER.load(SeqCst)
}

/// As [`number`], but a forked child first gets a recording of its own.
pub(crate) fn number_after_any_fork() -> u32 {
    start_if_forked();
    number()
}

pub(crate) fn start_if_forked() {
    LIFECYCLE.get().inspect(|hooks| (hooks.start_if_forked)());
}

#[inline]
pub(crate) fn install_late_handlers() -> bool {
    LIFECYCLE.get().is_none_or(|hooks| (hooks.install_late_handlers)())
}

pub(crate) fn freeze_epoch() -> u64 {
    // Acquire: pairs with `trigger::thaw`.
    FREEZE_EPOCH.load(Acquire)
}

/// Only `policy` calls this, which then tells the probes.
pub(crate) fn switch_on(number: u32, tick_source: TickSource) {
    READS_COUNTER.store(tick_source.is_counter(), Relaxed);
    NUMBER.store(number, SeqCst);
    ENABLED.store(true, SeqCst);
}

/// As for [`switch_on`].
pub(crate) fn switch_off() {
    ENABLED.store(false, SeqCst);
    NUMBER.store(0, SeqCst);
}

/// Waits a little for the writer to free something. `false` means that `recording` is over.
pub(crate) fn wait_for_room(recording: u32) -> bool {
    MAILBOX.wait_for_room();
    // This thread may be the one that loads a DLL, and so keeps the writer from starting.
    #[cfg(windows)]
    if super::platform::thread::has_waited_to_begin(mailbox::TIME_TO_SAVE) && is_enabled() {
        losses::count(losses::Lost::Call);
        switch_off();
        super::platform::stderr::say(format_args!(
            "a ring is full, and the writer cannot start while a DLL is being loaded; recording is off from here"
        ));
    }
    number() == recording
}

pub(crate) fn tick_source() -> TickSource {
    if READS_COUNTER.load(Relaxed) { TickSource::Counter } else { TickSource::Monotonic }
}

pub(crate) fn rate() -> Rate {
    Rate(RATE.load(Relaxed))
}
