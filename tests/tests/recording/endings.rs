use std::os::unix::process::ExitStatusExt;

use flightline_format::event::Ending;
use flightline_tests::{Finished, Run};

use crate::{MODES, SCENARIO, assert_runs_up_to, scenario};

/// What the program's user sees, apart from our own lines and thread ids.
fn as_seen(finished: &Finished) -> (Option<i32>, Option<i32>, bool, String) {
    let theirs = finished.stderr.lines().filter(|line| !line.starts_with("flightline:"));
    let words = theirs.collect::<String>().replace(|letter: char| letter.is_ascii_digit(), "");
    (finished.status.code(), finished.signal(), finished.status.core_dumped(), words)
}

fn assert_has_last_words(finished: &Finished) {
    let trace = finished.trace();
    assert_eq!((trace.call_arguments().len(), trace.marks()), (1000, vec!["last"]));
    assert_runs_up_to(&trace.call_arguments(), 1000);
    assert!(trace.path.with_extension("xray.map").exists());
}

fn assert_ends_as_without_us(words: &str) -> Finished {
    let untraced = scenario(words).finish();
    assert!(!untraced.status.success());
    for mode in MODES {
        let finished = scenario(words).mode(mode).set("PERSIST", "rings").finish();
        assert_eq!(as_seen(&finished), as_seen(&untraced), "{words} in {mode}");
        assert_has_last_words(&finished);
        assert_eq!(finished.trace().ending().unwrap().0 == Ending::FatalSignal, finished.signal().is_some());
        #[cfg(not(flightline_posix))]
        assert_eq!(std::fs::read_dir(finished.path("rings")).unwrap().count(), 0);
    }
    untraced
}

#[test]
fn panic_abort_and_fault() {
    assert_eq!(assert_ends_as_without_us("die panic").status.code(), Some(101));
    for thread in ["main", "spawned", "foreign"] {
        assert_eq!(assert_ends_as_without_us(&format!("die abort {thread}")).signal(), Some(libc::SIGABRT));
        assert_eq!(assert_ends_as_without_us(&format!("die segv {thread}")).signal(), Some(libc::SIGSEGV));
    }
}

#[test]
fn stack_overflow() {
    for words in [
        "overflow main",
        "overflow spawned",
        "traced-overflow main",
        "traced-overflow spawned",
        "overflow untraced 0",
    ] {
        let untraced = assert_ends_as_without_us(&format!("die {words}"));
        // With musl, Rust does not know where the main thread's stack ends.
        let is_announced = !(cfg!(target_env = "musl") && words.ends_with("main"));
        assert_eq!(untraced.stderr.contains("has overflowed its stack"), is_announced, "{words}");
    }
    assert_eq!(assert_ends_as_without_us("die overflow foreign").signal(), Some(libc::SIGSEGV));
}

#[test]
fn raised_signals() {
    for signal in
        [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP]
    {
        assert_eq!(assert_ends_as_without_us(&format!("die raise spawned {signal}")).signal(), Some(signal));
    }
}

#[test]
fn signals_from_outside() {
    for (mode, signal) in MODES.into_iter().zip([libc::SIGINT, libc::SIGTERM]) {
        let running = scenario("die wait").mode(mode).spawn();
        running.wait_for("ready");
        running.signal(signal);
        let finished = running.wait();
        assert_eq!(
            (finished.signal(), finished.trace().ending()),
            (Some(signal), Some((Ending::FatalSignal, signal)))
        );
        assert_has_last_words(&finished);
    }
}

#[test]
fn a_graceful_shutdown_stays_one() {
    for mode in MODES {
        let running = scenario("graceful").mode(mode).spawn();
        running.wait_for("ready");
        running.signal(libc::SIGTERM);
        let trace = running.succeed().trace();
        assert_eq!((trace.marks(), trace.ending()), (vec!["shutting down"], Some((Ending::Exit, 0))));
    }
}

#[test]
fn ignored_signals_stay_ignored() {
    let running = scenario("ignoring flight").set("OUTPUT", "t.xray").spawn();
    running.wait_for("ready");
    [libc::SIGINT, libc::SIGUSR2].into_iter().for_each(|signal| running.signal(signal));
    assert_eq!(running.succeed().trace().ending(), Some((Ending::Exit, 0)));
}

#[test]
fn handlers_that_were_there_first_keep_working() {
    let trace = scenario("recovering").succeed().trace();
    assert_eq!((trace.call_arguments().len(), trace.ending()), (100, Some((Ending::Exit, 0))));
    let finished = scenario(&format!("own_handler_first - - {}", libc::SIGTERM)).finish();
    assert_eq!(finished.status.code(), Some(42));
    assert_has_last_words(&finished);
}

#[test]
fn the_writer_takes_no_signal() {
    assert_eq!(scenario("blocks_signals").stream().succeed().trace().entries("leaf"), 1);
}

fn early(words: &str) -> Run {
    Run::new(env!("CARGO_BIN_EXE_early")).args(words)
}

#[test]
fn a_traced_allocator_is_recorded_from_before_main() {
    for mode in MODES {
        let finished = early("").mode(mode).set("PERSIST", "rings").succeed();
        let trace = finished.trace();
        assert!(trace.outline("main").starts_with(r#"under_lock{} "before main""#));
        assert_eq!((trace.entries("under_lock"), trace.dropped_calls()), (finished.number("recorded"), 0));
    }
}

#[test]
fn a_crash_inside_the_allocator_is_recorded() {
    for mode in MODES {
        let finished = early("abort").mode(mode).finish();
        assert_eq!(finished.signal(), Some(libc::SIGABRT));
        assert!(finished.trace().outline("main").ends_with(r#"under_lock{"last""#));
    }
}

#[test]
fn an_event_before_main_does_not_cost_rust_its_overflow_message() {
    let untraced = early("overflow").finish();
    for run in [early("overflow"), early("overflow").env("SLOW_CONSTRUCTOR", "1")] {
        let finished = run.stream().finish();
        assert_eq!(as_seen(&finished), as_seen(&untraced));
        assert_eq!(finished.trace().ending(), Some((Ending::FatalSignal, libc::SIGABRT)));
    }
}

#[test]
#[ignore = "needs root: run `cargo xtask test`"]
fn process_1_ends_as_without_us() {
    // There, musl's `abort` ends with a fault that no handler can see.
    let abort = cfg!(target_env = "gnu").then_some("abort");
    for how in ["trap", "segv", "raise main 15", "raise main 5"].into_iter().chain(abort) {
        let run = || Run::under("unshare --pid --fork", SCENARIO).args("die").args(how);
        let (untraced, finished) = (run().finish(), run().stream().finish());
        assert_eq!(as_seen(&finished), as_seen(&untraced), "{how}");
        assert_has_last_words(&finished);
    }
}
