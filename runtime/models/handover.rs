//! A thread that gets its ring while the writer ends the recording.

use crate::engine::platform::sync::{model, spawn};
use crate::engine::policy;
use crate::engine::recording::SETTINGS;
use crate::engine::recording::clock::TickSource;
use crate::engine::recording::losses::Lost;
use crate::engine::recording::settings::{Settings, StartedBy};
use crate::engine::thread::{self, ThreadHandle};
use crate::{Config, Mode};

fn start() {
    let config = Config::new().mode(Mode::Flight).buffer(8 << 10);
    SETTINGS.replace(Settings::new(&config, StartedBy::Program).ok());
    policy::switch_on(1, TickSource::Counter);
}

/// Whether the thread got a ring.
fn record() -> bool {
    thread::with_recorder(Lost::Event, |recorder| {
        recorder.producer.mark(flightline_format::Text::new("a"), 1)
    })
    .is_some()
}

fn is_hot_path_open() -> bool {
    thread::with_producer(|_, limit| Some(limit != 0)) == Some(true)
}

/// Frees all, since the next execution runs on the same thread of the system.
fn clean_up(taken: Vec<ThreadHandle>) -> usize {
    thread::leave();
    SETTINGS.replace(None);
    taken.into_iter().chain(ThreadHandle::take_new()).count()
}

#[test]
fn no_thread_stays_on_the_hot_path_after_the_end() {
    model(3, || {
        start();
        let writer = spawn(|| {
            policy::switch_off();
            ThreadHandle::take_new().inspect(|state| state.close_hot_path()).collect()
        });
        let has_recorded = record();
        let (taken, is_open) = (writer.join().unwrap(), is_hot_path_open());
        let rings = clean_up(taken);
        assert!(!is_open && (usize::from(has_recorded)..=1).contains(&rings));
    });
}

#[test]
fn a_ring_is_taken_once_and_kept_while_its_thread_has_it() {
    model(3, || {
        start();
        let writer =
            spawn(|| ThreadHandle::take_new().inspect(|state| assert_eq!(state.recording(), 1)).collect());
        assert!(record() && is_hot_path_open());
        let taken: Vec<ThreadHandle> = writer.join().unwrap();
        assert!(taken.iter().all(|state| !state.is_done()));
        assert_eq!(clean_up(taken), 1);
    });
}
