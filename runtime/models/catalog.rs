//! Threads that add names, and a writer that lists them.

use std::sync::atomic::Ordering::Relaxed;

use flightline_format::{Event, Text};

use crate::engine::platform::sync::{AtomicBool, model, spawn};
use crate::engine::registry::catalog::FUNCTIONS;

/// By id: the persisted names have it.
static PERSISTED: [AtomicBool; 4] = [const { AtomicBool::new(false) }; 4];

fn intern(name: &str) -> u32 {
    let persist = |event: &Event<'_>| match *event {
        Event::Function { id, .. } => PERSISTED[id as usize].store(true, Relaxed),
        _ => unreachable!(),
    };
    let function = FUNCTIONS.intern(Text::new(name), Text::new("file"), 7, persist).unwrap();
    assert_eq!(function.name(), name);
    assert!(PERSISTED[function.id() as usize].load(Relaxed), "a call could be recorded before its name");
    function.id()
}

#[test]
fn one_name_gets_one_id() {
    model(2, || {
        let other = spawn(|| intern("same"));
        assert_eq!(intern("same"), other.join().unwrap());
    });
}

#[test]
fn two_names_get_two_ids_for_good() {
    model(2, || {
        let other = spawn(|| intern("one"));
        let ids = [intern("another"), other.join().unwrap()];
        assert!(ids[0] != ids[1] && ids == [intern("another"), intern("one")]);
    });
}

#[test]
fn a_reader_sees_a_definition_whole_or_not_at_all() {
    model(3, || {
        let other = spawn(|| intern("name"));
        let revision = FUNCTIONS.revision();
        let listed: Vec<_> = FUNCTIONS.definitions().map(|function| FUNCTIONS.event_for(function)).collect();
        let whole = Event::Function { id: 1, line: 7, name: Text::new("name"), file: Text::new("file") };
        assert!(listed == [whole] || (listed.is_empty() && revision == 0), "{listed:?}");
        other.join().unwrap();
    });
}
