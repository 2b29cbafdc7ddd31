//! Under a seccomp filter, and on a file system that lacks a call.

use flightline_tests::Refusal;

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
