//! Makes sure that saving the trace changes neither how the process ends, nor by much when.
//!
//! Without us, a fatal signal ends every thread at once. While a handler waits for the writer, the other threads
//! could exit, or meet a signal of their own. So the first fatal signal stops them, and any way out of the process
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
use crate::engine::recording::mailbox::MAILBOX;

/// How long a handler waits for the trace. The writer then gets a moment more to end its file at a whole block.
const TIME_TO_SAVE: Duration = Duration::from_millis(4500);
/// When the stopped threads end the process themselves, should the signal's own thread have failed to.
const LATEST_DEATH: Duration = Duration::from_millis(4950);
/// A second signal does not cut saving shorter than this. `timeout` and a closing terminal send each signal twice.
const LEAST_TIME_TO_SAVE: Duration = Duration::from_millis(400);
/// How long the program's own handler gets to end the process, before others may. It need never return.
const TIME_TO_DECIDE: Duration = Duration::from_secs(1);

/// The signal that stops the other threads.
const STOP: i32 = signal::URGENT;

per_process! {
    /// The signal that ends the process, or 0, with the thread that took it and the time at which it arrived.
    static FATAL: AtomicI32 = AtomicI32::new(0);
    static FATAL_TID: AtomicU32 = AtomicU32::new(0);
    static FATAL_NS: AtomicU64 = AtomicU64::new(0);

    /// The signals that we have delayed and that may yet prove fatal: their number, the thread of the latest, and the
    /// time up to which others wait for them.
    static UNDECIDED: AtomicU32 = AtomicU32::new(0);
    static UNDECIDED_TID: AtomicU32 = AtomicU32::new(0);
    static UNDECIDED_UNTIL_NS: AtomicU64 = AtomicU64::new(0);

    /// When the latest signal that asks for the end arrived. Any earlier one is then delayed no further.
    static URGED_NS: AtomicU64 = AtomicU64::new(0);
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

    pub(super) fn has_passed(&self) -> bool {
        let waited = clock::since(self.arrived_ns);
        let is_urged = || URGED_NS.load(SeqCst) > self.arrived_ns || signal::pending() & self.watched != 0;
        waited >= TIME_TO_SAVE || (waited >= LEAST_TIME_TO_SAVE && is_urged())
    }
}

/// A signal for the program's own handler, which may or may not end the process. Until it has been
/// [survived](Undecided::survived), an exit or a later signal waits for it.
pub(super) struct Undecided(());

impl Undecided {
    pub(super) fn begin(deadline: Deadline) -> Self {
        UNDECIDED_TID.store(platform::thread::id(), SeqCst);
        UNDECIDED_UNTIL_NS.fetch_max(deadline.arrived_ns + LATEST_DEATH.as_nanos() as u64, SeqCst);
        UNDECIDED.fetch_add(1, SeqCst);
        Self(())
    }

    /// We delay it no longer.
    pub(super) fn hand_over(&self) {
        UNDECIDED_UNTIL_NS.store(clock::monotonic_ns() + TIME_TO_DECIDE.as_nanos() as u64, SeqCst);
    }

    pub(super) fn survived(self) {
        let _ = UNDECIDED.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    }
}

/// Returns only once no signal that we have delayed can end the process.
pub(crate) fn wait_for_fatal_signals() {
    let is_undecided = || {
        UNDECIDED.load(SeqCst) != 0
            && clock::monotonic_ns() < UNDECIDED_UNTIL_NS.load(SeqCst)
            && UNDECIDED_TID.load(SeqCst) != platform::thread::id()
    };
    while (is_undecided() || FATAL.load(SeqCst) != 0) && fork::is_noticed() {
        if FATAL.load(SeqCst) != 0 {
            await_death();
        }
        sync::sleep(Duration::from_millis(1));
    }
}

/// Lets a signal that has arrived before `signal` go first.
pub(super) fn wait_for_earlier_signals(signal: i32, arrived_ns: u64) {
    if asks_for_the_end(signal) && fork::is_noticed() {
        URGED_NS.fetch_max(arrived_ns, SeqCst);
    }
    wait_for_fatal_signals();
}

/// Whether somebody has sent `signal` to end the process, as opposed to a thread having brought it on itself.
fn asks_for_the_end(signal: i32) -> bool {
    !FAULTS.contains(&signal) && !WRITE_FAILURES.contains(&signal) && signal != STOP
}

/// Makes `signal` the one that ends the process, and stops the other threads. If there is one already, it waits
/// for that.
pub(super) fn make_fatal(signal: i32, deadline: Deadline) {
    // The program's handlers must not run on this thread either. The return from ours undoes this.
    signal::block(signal::all());
    if !fork::is_noticed() {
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
        if other == STOP || action.is_default() || (action.is_function() && is_fatal) {
            stop.install(other);
        }
    }
    platform::thread::signal_all_others(STOP);
}

/// The handler for whatever arrives after the fatal signal.
struct LaterSignal;

impl Handler for LaterSignal {
    fn handle(&Delivery { signal, .. }: &Delivery) {
        if FATAL.load(SeqCst) == 0 || !fork::is_noticed() {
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
