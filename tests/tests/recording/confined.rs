//! Under a seccomp filter, and on a file system that lacks a call.

use std::time::Duration;

use flightline_tests::{Refusal, Run, Running};

use crate::{MODES, scenario};

#[test]
fn a_counter_whose_call_would_kill_is_refused_with_a_message() {
    for (call, counter) in [(libc::SYS_perf_event_open, "off-cpu"), (libc::SYS_getrusage, "page-faults")] {
        let run = scenario("touches_pages").stream().set("COUNTERS", counter).set("QUIET", "1");
        let finished = run.forbid(call, Refusal::Kill).succeed();
        assert_eq!(finished.trace().marks(), ["tick"; 2]);
        assert_eq!(finished.stderr.lines().count(), 1, "{}", finished.stderr);
        assert!(
            finished.stderr.contains(counter) && finished.stderr.contains("seccomp"),
            "{}",
            finished.stderr
        );
    }
}

#[test]
fn recording_does_without_the_calls_that_it_can() {
    let no_fallocate = (libc::SYS_fallocate, Refusal::Error(libc::EOPNOTSUPP));
    let killing = [libc::SYS_fallocate, libc::SYS_close_range].map(|call| (call, Refusal::Kill));
    for (call, refusal) in killing.into_iter().chain([no_fallocate]) {
        for mode in MODES {
            let run = scenario("calls 5").mode(mode).set("PERSIST", "rings").set("QUIET", "1");
            let finished = run.forbid(call, refusal).succeed();
            let trace = finished.trace();
            assert_eq!((trace.entries("leaf"), finished.stderr.as_str()), (5, ""));
            let map = std::fs::read(trace.path.with_extension("xray.map")).unwrap();
            assert!(String::from_utf8_lossy(&map).contains("scenario::leaf"));
        }
    }
}

#[test]
fn a_filter_that_would_kill_for_a_needed_call_turns_recording_off() {
    for (call, name) in [
        (libc::SYS_flock, "flock"),
        (libc::SYS_ftruncate, "ftruncate"),
        (libc::SYS_madvise, "madvise"),
        (libc::SYS_statx, "statx"),
        (libc::SYS_faccessat2, "faccessat2"),
    ] {
        let finished = scenario("calls 5").stream().forbid(call, Refusal::Kill).succeed();
        assert_eq!((finished.files().len(), finished.stderr.lines().count()), (0, 1));
        assert!(finished.stderr.contains(name) && finished.stderr.contains("seccomp"), "{}", finished.stderr);
    }
}

/// `run`, which has put itself under a filter against `call` as soon as it could, while `thread` was slow to start.
fn filtered_at_once(run: Run, thread: &str, call: libc::c_long) -> Running {
    let running = run.preload("late_thread").env("LATE_THREAD", thread).spawn();
    running.tell(&format!("forbid {call}"));
    running
}

#[test]
fn no_thread_of_ours_is_still_starting_when_the_program_does() {
    for (run, thread) in [
        (scenario("serves").set("CONTROL", "1"), "flightline-act"),
        (scenario("serves").set("CONTROL", "1"), "flightline-ctl"),
        (scenario("serves").stream(), "flightline"),
        (scenario("serves").stream(), "flightline-say"),
        (scenario("serves").stream().set("PERSIST", "rings"), "flightline-open"),
    ] {
        let running = filtered_at_once(run, thread, libc::SYS_prctl);
        std::thread::sleep(Duration::from_millis(300));
        running.tell("leaves 0");
    }
}

#[test]
fn no_counter_is_opened_under_a_later_filter() {
    let run = scenario("serves").stream().set("COUNTERS", "off-cpu");
    let running = filtered_at_once(run, "flightline-open", libc::SYS_perf_event_open);
    running.tell("leaves 2");
    let finished = running.succeed();
    assert_eq!(finished.trace().entries("leaf"), 2);
    assert!(
        finished.stderr.contains("off-cpu") && finished.stderr.contains("seccomp"),
        "{}",
        finished.stderr
    );
}
