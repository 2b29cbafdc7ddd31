//! A function that works out its word while the answer changes. Once both are done, no stale word may be left.

use flightline_format::Text;

use crate::engine::platform::sync::{model, spawn};
use crate::engine::policy::filter::{FILTER, Filter};
use crate::engine::policy::{self, word};
use crate::engine::recording::clock::TickSource;
use crate::engine::registry::{self, Probe, TracedFunction};

static PROBE: Probe = Probe::new(|| "app::draw", "file", 1);

fn registered() -> &'static dyn TracedFunction {
    registry::intern_function(Text::new("app::draw"), "file", 1).unwrap()
}

fn switch_on() {
    policy::switch_on(1, TickSource::Monotonic);
}

/// Whether `function` is recorded after its first call has raced with `change`.
fn is_recorded_after(function: fn() -> &'static dyn TracedFunction, change: fn()) -> bool {
    let first_call = spawn(move || word::resolve(function()));
    change();
    first_call.join().unwrap();
    word::resolve(function()) != word::OFF
}

#[test]
fn a_new_filter_reaches_a_function_that_is_being_resolved() {
    fn check(function: fn() -> &'static dyn TracedFunction) {
        switch_on();
        assert!(!is_recorded_after(function, || Filter::parse("-app::*").unwrap().publish()));
        FILTER.replace(None);
    }
    model(3, || check(|| &PROBE));
    model(3, || check(registered));
}

#[test]
fn a_start_reaches_a_function_that_is_being_resolved() {
    model(3, || assert!(is_recorded_after(|| &PROBE, switch_on)));
    model(3, || assert!(is_recorded_after(registered, switch_on)));
}

#[test]
fn a_stop_reaches_a_function_that_is_being_resolved() {
    model(3, || {
        switch_on();
        assert!(!is_recorded_after(|| &PROBE, policy::switch_off));
    });
}
