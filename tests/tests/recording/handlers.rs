//! The program's own signal handlers work as they do without us, whether ours lies over them or under them.

use flightline_format::event::Ending;
use flightline_tests::Finished;
use libc::{SIGILL, SIGSEGV, SIGTERM};

use crate::{MODES, scenario, with_plugin};

/// Checks that the program dies of `signal`, or succeeds, in each mode as with recording off, and has `leaves` at its end.
fn assert_ends(words: &str, signal: Option<i32>, leaves: u64) {
    let ending = |finished: &Finished| (finished.signal(), finished.status.success());
    assert_eq!(ending(&scenario(words).finish()), (signal, signal.is_none()));
    for mode in MODES {
        let finished = scenario(words).args(mode).finish();
        assert_eq!(ending(&finished), (signal, signal.is_none()), "{mode}: {}", finished.stderr);
        let trace = finished.read(finished.trace_names().last().unwrap());
        let expected = signal.map_or((Ending::Exit, 0), |signal| (Ending::FatalSignal, signal));
        assert_eq!((trace.ending(), trace.entries("leaf")), (Some(expected), leaves), "{mode}");
    }
}

#[test]
fn a_handler_that_is_good_for_one_fault_recovers_from_one() {
    assert_ends("mends_once", None, 100_001);
    assert_ends("mends_once again", Some(SIGSEGV), 100_001);
}

#[test]
fn a_fault_that_is_passed_on_to_us_is_fatal() {
    assert_ends("passes_a_fault_on", Some(SIGILL), 100_000);
}

#[test]
fn a_signal_may_be_passed_on_to_us_by_its_number_alone() {
    assert_ends("passes_only_the_number_on", None, 100_000);
}

#[test]
fn a_signal_that_is_taken_only_while_waiting_is_fatal() {
    assert_ends("terminated_in_ppoll", Some(SIGTERM), 100_000);
}

/// The thread that goes first stops the others, which are then in a handler on a small stack.
#[test]
fn threads_that_fault_together_leave_a_whole_trace() {
    for _ in 0..12 {
        let finished = scenario("faults_together stream").finish();
        let ending = (finished.signal(), finished.trace().ending());
        assert_eq!(ending, (Some(SIGSEGV), Some((Ending::FatalSignal, SIGSEGV))));
    }
}

#[test]
fn the_handler_of_a_library_that_has_gone_swallows_no_signal() {
    for which in ["first", "both"] {
        let finished = with_plugin("unloads_in_order_of_loading").args(which).stream().finish();
        assert_eq!(finished.signal(), Some(SIGTERM), "{which}: {}", finished.stderr);
    }
}
