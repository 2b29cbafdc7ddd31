//! Once a fatal signal has arrived, it decides how and when the process ends.

use std::fs::File;
use std::io::Read;
use std::time::{Duration, Instant};

use flightline_format::event::Ending;
use flightline_tests::{Run, Running};
use libc::{SIGABRT, SIGINT, SIGSEGV, SIGTERM};

use crate::{MODES, make_pipe, scenario, with_plugin};

#[test]
fn no_other_ending_overtakes_a_fatal_signal() {
    for (index, signal) in [SIGSEGV, SIGABRT, SIGTERM].into_iter().enumerate() {
        for (turn, other) in ["return", "exit", "stop", "hangup", "fault"].into_iter().enumerate() {
            for (which, mask) in ["open", "blocking"].into_iter().enumerate() {
                let (words, mode) =
                    (format!("race {signal} {other} {mask} 0"), MODES[(index + turn + which) % 2]);
                let finished = scenario(&words).mode(mode).finish();
                assert_eq!(finished.signal(), Some(signal), "{words} in {mode}: {}", finished.status);
                assert!(finished.trace().entries("leaf") > 0);
            }
        }
    }
}

#[test]
fn unloading_a_library_does_not_overtake_a_fatal_signal() {
    for signal in [SIGSEGV, SIGTERM] {
        for (mask, mode) in [("open", "stream"), ("blocking", "flight")] {
            let finished = with_plugin("race_unload").args(&format!("{signal} {mask}")).mode(mode).finish();
            assert_eq!(finished.signal(), Some(signal), "{mask}: {}", finished.status);
        }
    }
}

/// A program that is dying, with minutes' worth of events for a pipe that takes 100 kB a second.
fn dying_slowly(run: Run) -> Running {
    make_pipe(&run.path("t.xray"));
    let running = run.spawn();
    let mut pipe = File::open(running.path("t.xray")).unwrap();
    std::thread::spawn(move || {
        while pipe.read_exact(&mut [0; 10_000]).is_ok() {
            std::thread::sleep(Duration::from_millis(100));
        }
    });
    running.wait_for("ready");
    running
}

fn with_a_backlog(signal: i32) -> Run {
    scenario(&format!("dies_with_a_backlog {signal}")).stream()
}

#[test]
fn a_slow_output_delays_death_by_five_seconds_at_most() {
    let runs = [
        (SIGTERM, with_a_backlog(SIGTERM)),
        (SIGSEGV, with_a_backlog(SIGSEGV)),
        (SIGABRT, scenario("aborts_in_handler stream")),
    ];
    let dying = runs.map(|(signal, run)| (signal, dying_slowly(run), Instant::now()));
    for (signal, running, began) in dying {
        assert_eq!(running.wait().signal(), Some(signal));
        // With time for a busy machine to run the two processes.
        assert!(began.elapsed() < Duration::from_secs(8), "{:?}", began.elapsed());
    }
}

#[test]
fn a_second_signal_ends_the_saving() {
    for first in [SIGTERM, SIGSEGV] {
        let (running, began) = (dying_slowly(with_a_backlog(first)), Instant::now());
        let threads = format!("/proc/{}/task", running.pid());
        let is_asleep_in_handler = |thread: std::fs::DirEntry| {
            let status = std::fs::read_to_string(thread.path().join("status")).unwrap_or_default();
            status.contains("victim") && status.contains("sleeping")
        };
        running.wait_until(|| std::fs::read_dir(&threads).unwrap().flatten().any(is_asleep_in_handler));
        running.signal(SIGINT);
        assert_eq!(running.wait().signal(), Some(first));
        assert!(began.elapsed() < Duration::from_secs(4), "{:?}", began.elapsed());
    }
}

#[test]
fn a_second_signal_does_not_overtake_a_stack_overflow() {
    let running = dying_slowly(scenario("overflows_with_a_backlog").stream());
    running.wait_until(|| {
        let status = std::fs::read_to_string(format!("/proc/{}/status", running.pid())).unwrap();
        status.contains("sleeping")
    });
    running.signal(SIGTERM);
    let finished = running.wait();
    // With musl, Rust does not know the main thread's guard page, and lets the fault through.
    let as_without_us = if cfg!(target_env = "musl") { SIGSEGV } else { SIGABRT };
    assert_eq!(scenario("die overflow main").finish().signal(), Some(as_without_us));
    assert_eq!(finished.signal(), Some(as_without_us), "{}", finished.stderr);
}

/// `timeout` sends it to the process, and then to its group.
#[test]
fn a_signal_that_is_sent_twice_at_once_still_leaves_a_whole_trace() {
    for mode in MODES {
        let running = scenario("die wait").mode(mode).spawn();
        running.wait_for("ready");
        (0..2).for_each(|_| running.signal(SIGTERM));
        assert_eq!(running.wait().trace().ending(), Some((Ending::FatalSignal, SIGTERM)));
    }
}
