//! Requests, answers and endings. No wait ever times out, so each must get its wake-up.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flightline_format::event::Ending;

use crate::engine::platform::OsError;
use crate::engine::platform::sync::{AtomicU32, model, spawn};
use crate::engine::recording::mailbox::MAILBOX;
use crate::engine::recording::outcome::Failure;

static RECORDED: AtomicU32 = AtomicU32::new(0);
static SAVED: AtomicU32 = AtomicU32::new(0);

const FULL: Failure = Failure::Resources(OsError::NO_SPACE);

fn save() {
    SAVED.store(RECORDED.load(Relaxed), Relaxed);
}

fn writer() -> Option<(Ending, u8)> {
    let ending = MAILBOX.serve(|_| {
        save();
        Ok(Duration::MAX)
    });
    save();
    MAILBOX.close(None);
    ending.ok()
}

/// Asks for the end, and gives what is saved by the time that it returns.
fn finish(ending: Ending, signal: i32) -> u32 {
    assert!(MAILBOX.finish(ending, signal, || false).is_ok());
    SAVED.load(Relaxed)
}

#[test]
fn a_flush_returns_only_after_a_pass_that_began_after_it() {
    model(3, || {
        MAILBOX.open();
        let writer = spawn(writer);
        for count in 1..=2 {
            RECORDED.store(count, Relaxed);
            assert!(MAILBOX.ask_for_pass(|| false).is_ok());
            assert_eq!(SAVED.load(Relaxed), count);
        }
        finish(Ending::Stop, 0);
        assert_eq!(writer.join().unwrap(), Some((Ending::Stop, 0)));
    });
}

#[test]
fn of_two_endings_one_counts_and_both_wait_for_the_file() {
    model(2, || {
        MAILBOX.open();
        let writer = spawn(writer);
        RECORDED.store(1, Relaxed);
        let crash = spawn(|| finish(Ending::FatalSignal, 11));
        assert_eq!((finish(Ending::Exit, 0), crash.join().unwrap()), (1, 1));
        assert!(matches!(writer.join().unwrap(), Some((Ending::Exit, 0) | (Ending::FatalSignal, 11))));
    });
}

#[test]
fn a_flush_that_an_ending_overtakes_still_finds_its_events_saved() {
    model(2, || {
        MAILBOX.open();
        let writer = spawn(writer);
        RECORDED.store(1, Relaxed);
        let stop = spawn(|| finish(Ending::Stop, 0));
        assert!(MAILBOX.ask_for_pass(|| false).is_ok());
        assert_eq!((SAVED.load(Relaxed), stop.join().unwrap()), (1, 1));
        writer.join().unwrap();
    });
}

#[test]
fn a_writer_that_fails_leaves_nobody_waiting() {
    model(3, || {
        MAILBOX.open();
        let writer = spawn(|| {
            MAILBOX.note_start();
            MAILBOX.close(MAILBOX.serve(|_| Err(FULL)).err().map(Err));
        });
        assert!(MAILBOX.await_start().is_ok());
        assert!(MAILBOX.ask_for_pass(|| false).is_ok() && MAILBOX.failure().is_some());
        writer.join().unwrap();
    });
}

#[test]
fn a_start_that_fails_gives_its_reason() {
    model(3, || {
        MAILBOX.open();
        let writer = spawn(|| MAILBOX.close(Some(Err(FULL))));
        assert!(MAILBOX.await_start().is_err());
        writer.join().unwrap();
    });
}
