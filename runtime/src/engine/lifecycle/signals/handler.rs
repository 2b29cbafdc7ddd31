//! What our handler does with a signal, by what would have happened to it without us.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flightline_format::event::Ending;

use super::death::{self, Deadline, FirstFault, Undecided};
use super::hooks;
use crate::engine::platform::signal::{self, ABORT, Action, Delivery, FAULTS, Handler, TERMINATIONS, TRAP};
use crate::engine::platform::sync::AtomicU64;
use crate::engine::platform::{self, clock};
use crate::engine::recording::mailbox::MAILBOX;

/// The faults that get a snapshot although the program's handler may recover from them.
const MOST_FAULT_SNAPSHOTS: u64 = 3;

// Relaxed: these guard no data.
static FAULT_SNAPSHOTS: AtomicU64 = AtomicU64::new(0);
static LAST_SAVE_NS: AtomicU64 = AtomicU64::new(0);

/// The handler that a recording installs.
pub(super) struct SaveTrace;

impl Handler for SaveTrace {
    fn handle(delivery: &Delivery) {
        let (signal, previous) = (delivery.signal, hooks::previous(delivery.signal));
        if hooks::is_snapshot_signal(signal) || !(FAULTS.contains(&signal) || TERMINATIONS.contains(&signal))
        {
            MAILBOX.announce_signal(signal);
            delivery.pass_to(previous);
        } else if !previous.is_function() {
            act_as_default(delivery);
        } else if FAULTS.contains(&signal) {
            pass_fault_on(delivery, previous);
        } else {
            pass_termination_on(delivery, previous);
        }
    }
}

fn finish(signal: i32, deadline: Deadline) {
    if MAILBOX.is_running() {
        let _ = MAILBOX.finish(Ending::FatalSignal, signal, || deadline.has_passed());
    }
}

/// Ends the recording for a signal that is sure to end the process once our handler returns.
fn finish_for_death(delivery: &Delivery) {
    let deadline = Deadline::of(delivery).less_last_delay();
    death::make_fatal(delivery.signal, deadline);
    finish(delivery.signal, deadline);
    Action::DEFAULT.install(delivery.signal);
    // `ppoll` and its like would block it again.
    delivery.return_with_blocked(delivery.blocked_before() & !signal::bit(delivery.signal));
    // What looks like a fault there may have been sent, and would not come again.
    if !cfg!(linux_features) {
        signal::raise(delivery.signal);
    }
}

/// Ends the recording for a signal after which the program is all but sure to abort.
fn finish_for_abort(delivery: &Delivery) {
    death::wait_for_earlier_signals(delivery.signal, delivery.arrived_ns());
    let deadline = Deadline::of(delivery).less_last_delay();
    let mut undecided = Undecided::begin(deadline);
    finish(delivery.signal, deadline);
    undecided.leave_to_handler();
}

/// Whether a handler that may or may not end the process should first get the trace saved.
fn is_save_due() -> bool {
    // A runtime that faults on purpose must not be slowed each time.
    const AT_MOST_EVERY: Duration = Duration::from_millis(100);
    MAILBOX.is_running() && clock::since(LAST_SAVE_NS.load(Relaxed)) > AT_MOST_EVERY
}

/// Saves what there is without ending the recording.
fn save(signal: i32, deadline: Deadline, with_snapshot: impl FnOnce() -> bool) -> Undecided {
    let mut undecided = Undecided::begin(deadline);
    if is_save_due() {
        if with_snapshot() {
            MAILBOX.announce_signal(signal);
        }
        let _ = MAILBOX.ask_for_pass(|| deadline.has_passed());
        LAST_SAVE_NS.store(clock::monotonic_ns(), Relaxed);
    }
    undecided.leave_to_handler();
    undecided
}

/// We stand in for the default action, which is to die.
fn act_as_default(delivery: &Delivery) {
    let (signal, is_pid_1) = (delivery.signal, platform::process::id() == 1);
    if hooks::is_replaced(signal) && !delivery.will_recur() {
        // The program's own handler has called ours, as signal-hook's does. Dying is for it to decide, unless it has
        // passed on a fault, which would only come again.
        if signal == ABORT && delivery.was_raised() {
            finish_for_abort(delivery);
        }
        return;
    }
    if is_pid_1 && !delivery.is_forced() {
        return;
    }
    death::wait_for_earlier_signals(signal, delivery.arrived_ns());
    finish_for_death(delivery);
    if is_pid_1 && signal == TRAP {
        signal::trap();
    } else if !delivery.will_recur() {
        // A fault that recurs needs none, and leaves the core dump as it would have been.
        signal::raise(signal);
    }
}

fn pass_fault_on(delivery: &Delivery, previous: Action) {
    let (signal, mut undecided, mut first_fault) = (delivery.signal, None, None);
    // One that this very thread takes could overtake the fault.
    let terminations = signal::mask_with(&TERMINATIONS);
    if delivery.is_overflow_on_small_stack() {
        // std's handler will abort, and our handler for that would not fit on the same stack. So step aside.
        if previous.may_be_rusts() {
            delivery.return_with_blocked(delivery.blocked_before() | terminations);
            signal::block(terminations);
        }
        finish_for_abort(delivery);
        hooks::unhook(ABORT);
        if hooks::is_installed(signal) {
            return hooks::unhook(signal);
        }
    } else if signal == ABORT && delivery.was_raised() {
        finish_for_abort(delivery);
    } else if previous.may_be_rusts() {
        let deadline = Deadline::of(delivery);
        signal::block(terminations);
        undecided = Some(save(signal, deadline, || false));
        first_fault = FirstFault::begin_or_await();
        if !hooks::previous(signal).is_function() {
            return act_as_default(delivery);
        }
    } else if is_save_due() {
        let is_among_the_first = || FAULT_SNAPSHOTS.fetch_add(1, Relaxed) < MOST_FAULT_SNAPSHOTS;
        undecided = Some(save(signal, Deadline::of(delivery), is_among_the_first));
    }
    delivery.pass_to(previous);
    // That is how std's handler, and most others, decline a fault. But so ends one that was good for one fault only.
    let is_default = Action::of(signal).is_default();
    if is_default && delivery.will_recur() {
        // At once: until then, a fault on any thread ends the process unsaved.
        hooks::hook_over_default(signal);
        drop(first_fault);
        if previous.may_be_rusts() {
            finish_for_death(delivery);
        }
    } else if is_default && is_fatally_pending(signal) {
        finish_for_death(delivery);
    } else if let Some(undecided) = undecided {
        undecided.survived();
    }
}

/// Whether `signal`, whose action is the default, will end the process when our handler returns.
fn is_fatally_pending(signal: i32) -> bool {
    signal::is_pending(signal) && platform::process::id() != 1
}

fn pass_termination_on(delivery: &Delivery, previous: Action) {
    let signal = delivery.signal;
    // The other handler may be another copy of this one, which acts only if it finds itself installed.
    let ours = hooks::is_installed(signal).then(|| previous.install(signal));
    let undecided = is_save_due().then(|| save(signal, Deadline::of(delivery), || true));
    delivery.pass_to(previous);
    let now = Action::of(signal);
    if now.is_default() && is_fatally_pending(signal) {
        return finish_for_death(delivery);
    }
    if let Some(ours) = ours.filter(|_| now.handler == previous.handler) {
        ours.install(signal);
    }
    undecided.into_iter().for_each(Undecided::survived);
}
