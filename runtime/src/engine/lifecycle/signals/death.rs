//! Makes sure that saving the trace changes neither how the process ends, nor by much when.
//!
//! Without us, a fatal signal ends every thread at once. While a handler waits for the writer, the other threads
//! could exit, or meet a signal of their own. So on Linux the first fatal signal stops them, and any way out of the process
//! that passes through our code waits for that signal to take effect.
//!
//! Every access is SeqCst: none is on a hot path.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crate::engine::platform::fork::{self, per_process};
use crate::engine::platform::signal::{
    self, Action, Delivery, FAULTS, HARMLESS, Handler, TERMINATIONS, WRITE_FAILURES, bit,
};
use crate::engine::platform::sync::{self, AtomicI32, AtomicU32, AtomicU64};
use crate::engine::platform::{self, clock};
use crate::engine::recording::mailbox::{MAILBOX, TIME_TO_SAVE};

/// When the stopped threads end the process themselves, should the signal's own thread have failed to.
const LATEST_DEATH: Duration = Duration::from_millis(4950);
/// A second signal does not cut saving shorter than this. `timeout` and a closing terminal send each signal twice.
const LEAST_TIME_TO_SAVE: Duration = Duration::from_millis(400);
/// How long the program's own handler gets to end the process, before others may. It need never return.
const TIME_TO_DECIDE: Duration = Duration::from_secs(1);

/// The signal that stops the other threads.
const PARK_SIGNAL: i32 = signal::URGENT;

per_process! {
    /// The signal that ends the process, or 0, with the thread that took it and the time at which it arrived.
    static FATAL: AtomicI32 = AtomicI32::new(0);
    static FATAL_TID: AtomicU32 = AtomicU32::new(0);
    static FATAL_NS: AtomicU64 = AtomicU64::new(0);

    /// The signals that we have delayed and that may yet prove fatal. Any more go unnoted: others wait for these anyway.
    static UNDECIDED: [Slot; 16] = [const { Slot { tid: AtomicU32::new(0), until_ns: AtomicU64::new(0) } }; 16];
    /// For how long the latest of them was delayed.
    static LAST_DELAY_NS: AtomicU64 = AtomicU64::new(0);

    /// Until when other faults wait for a [`FirstFault`], or 0 if there has been none.
    static FIRST_FAULT_UNTIL_NS: AtomicU64 = AtomicU64::new(0);

    /// When the latest signal that asks for the end arrived. Any earlier one is then delayed no further.
    static LATEST_TERMINATION_NS: AtomicU64 = AtomicU64::new(0);
}

/// The time for which one signal may be delayed, over all handlers that it passes through.
#[derive(Clone, Copy)]
pub(super) struct Deadline {
    arrived_ns: u64,
    /// A second signal that no other thread takes stays pending. These are the ones to look for.
    watched: u64,
}

impl Deadline {
    pub(super) fn of(delivery: &Delivery) -> Self {
        let blocked = delivery.blocked_before();
        let heeded = TERMINATIONS.into_iter().filter(|&signal| !Action::of(signal).is_ignored());
        Self {
            arrived_ns: delivery.arrived_ns(),
            watched: heeded.fold(0, |mask, signal| mask | bit(signal)) & !blocked,
        }
    }

    /// Without the time already spent on a signal that is still this thread's, as when a fault's handler aborts.
    pub(super) fn less_last_delay(self) -> Self {
        let is_ours = |slot: &Slot| slot.is_taken() && slot.is_this_threads();
        let spent_ns = if UNDECIDED.iter().any(is_ours) { LAST_DELAY_NS.load(SeqCst) } else { 0 };
        Self { arrived_ns: self.arrived_ns.min(clock::monotonic_ns() - spent_ns), ..self }
    }

    pub(super) fn has_passed(&self) -> bool {
        let waited = clock::since(self.arrived_ns);
        let has_second_signal =
            || LATEST_TERMINATION_NS.load(SeqCst) > self.arrived_ns || signal::pending() & self.watched != 0;
        waited >= TIME_TO_SAVE || (waited >= LEAST_TIME_TO_SAVE && has_second_signal())
    }
}

/// The thread that has taken an undecided signal, and the time up to which others wait for it. After that it is free.
struct Slot {
    tid: AtomicU32,
    until_ns: AtomicU64,
}

impl Slot {
    fn is_taken(&self) -> bool {
        let until_ns = self.until_ns.load(SeqCst);
        until_ns != 0 && clock::monotonic_ns() < until_ns
    }

    fn is_this_threads(&self) -> bool {
        self.tid.load(SeqCst) == platform::thread::id()
    }
}

/// A signal for the program's own handler, which may or may not end the process. Until it has been
/// [survived](Undecided::survived), an exit or a later signal waits for it.
pub(super) struct Undecided {
    slot: Option<&'static Slot>,
    arrived_ns: u64,
    until_ns: u64,
}

impl Undecided {
    pub(super) fn begin(Deadline { arrived_ns, .. }: Deadline) -> Self {
        let (now, until_ns) = (clock::monotonic_ns(), arrived_ns + LATEST_DEATH.as_nanos() as u64);
        let take = |slot: &&Slot| {
            slot.until_ns.fetch_update(SeqCst, SeqCst, |old| (old <= now).then_some(until_ns)).is_ok()
        };
        let slot = UNDECIDED.iter().find(take).inspect(|slot| slot.tid.store(platform::thread::id(), SeqCst));
        Self { slot, arrived_ns, until_ns }
    }

    /// We delay it no longer, and give the program's handler its time to decide.
    pub(super) fn leave_to_handler(&mut self) {
        let now = clock::monotonic_ns();
        LAST_DELAY_NS.store(now - self.arrived_ns, SeqCst);
        self.hold_others_until(now + TIME_TO_DECIDE.as_nanos() as u64);
    }

    pub(super) fn survived(mut self) {
        self.hold_others_until(0);
    }

    fn hold_others_until(&mut self, until_ns: u64) {
        // If the slot has run out meanwhile, it may be another signal's.
        let old = std::mem::replace(&mut self.until_ns, until_ns);
        self.slot =
            self.slot.filter(|slot| slot.until_ns.compare_exchange(old, until_ns, SeqCst, SeqCst).is_ok());
    }
}

/// The first fault that is passed to a handler like Rust's. That declines by putting the default action back, and until
/// ours is installed again, a fault ends the process unsaved. So threads that fault together let one find that out.
pub(super) struct FirstFault(());

impl FirstFault {
    /// The handler may also jump away, and never come back.
    const LONGEST: Duration = Duration::from_millis(100);
    /// For threads that are about to meet the same fault, so that they do while ours is still installed.
    const PAUSE: Duration = Duration::from_millis(10);

    pub(super) fn begin_or_await() -> Option<Self> {
        let until_ns = clock::monotonic_ns() + Self::LONGEST.as_nanos() as u64;
        if FIRST_FAULT_UNTIL_NS.compare_exchange(0, until_ns, SeqCst, SeqCst).is_ok() {
            sync::sleep(Self::PAUSE);
            return Some(Self(()));
        }
        while clock::monotonic_ns() < FIRST_FAULT_UNTIL_NS.load(SeqCst) {
            sync::sleep(Duration::from_micros(100));
        }
        None
    }
}

impl Drop for FirstFault {
    fn drop(&mut self) {
        FIRST_FAULT_UNTIL_NS.store(1, SeqCst);
    }
}

/// Returns only once no signal that we have delayed can end the process.
pub(crate) fn wait_for_fatal_signals() {
    let is_undecided = || UNDECIDED.iter().any(|slot| slot.is_taken() && !slot.is_this_threads());
    while (is_undecided() || FATAL.load(SeqCst) != 0) && fork::owns_statics() {
        if FATAL.load(SeqCst) != 0 {
            await_death();
        }
        sync::sleep(Duration::from_millis(1));
    }
}

/// Lets a signal that has arrived before `signal` go first.
pub(super) fn wait_for_earlier_signals(signal: i32, arrived_ns: u64) {
    if asks_for_the_end(signal) && fork::owns_statics() {
        LATEST_TERMINATION_NS.fetch_max(arrived_ns, SeqCst);
    }
    wait_for_fatal_signals();
}

/// Whether somebody has sent `signal` to end the process, as opposed to a thread having brought it on itself.
fn asks_for_the_end(signal: i32) -> bool {
    !FAULTS.contains(&signal) && !WRITE_FAILURES.contains(&signal) && signal != PARK_SIGNAL
}

/// Makes `signal` the one that ends the process, and stops the other threads. If there is one already, it waits
/// for that.
pub(super) fn make_fatal(signal: i32, deadline: Deadline) {
    // The program's handlers must not run on this thread either. The return from ours undoes this.
    signal::block(signal::all());
    if !fork::owns_statics() {
        return;
    }
    let _ = FATAL_NS.compare_exchange(0, deadline.arrived_ns, SeqCst, SeqCst);
    if FATAL.compare_exchange(0, signal, SeqCst, SeqCst).is_err() {
        await_death();
    }
    FATAL_TID.store(platform::thread::id(), SeqCst);
    if !MAILBOX.is_running() {
        return;
    }
    let stop = Action::exclusive(signal::address_of::<LaterSignal>());
    for other in (1..=64).filter(|&other| signal::all() & bit(other) != 0 && !HARMLESS.contains(&other)) {
        let (action, is_fatal) =
            (Action::of(other), FAULTS.contains(&other) || TERMINATIONS.contains(&other));
        if other == PARK_SIGNAL || action.is_default() || (action.is_function() && is_fatal) {
            stop.install(other);
        }
    }
    #[cfg(linux_features)]
    platform::thread::signal_all_others(PARK_SIGNAL);
}

/// The handler for whatever arrives after the fatal signal.
struct LaterSignal;

impl Handler for LaterSignal {
    fn handle(&Delivery { signal, .. }: &Delivery) {
        if FATAL.load(SeqCst) == 0 || !fork::owns_statics() {
            // This is a child that was forked at the last moment.
            Action::DEFAULT.install(signal);
            signal::raise(signal);
        } else if FATAL_TID.load(SeqCst) != platform::thread::id() {
            wait_for_earlier_signals(signal, clock::monotonic_ns());
        }
    }
}

fn await_death() -> ! {
    signal::block(signal::all());
    while let Some(left) = LATEST_DEATH.checked_sub(clock::since(FATAL_NS.load(SeqCst))) {
        sync::sleep(left);
    }
    signal::die_of(FATAL.load(SeqCst))
}
