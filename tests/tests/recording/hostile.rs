use flightline_format::Event;
use flightline_format::event::GapCause;

use crate::scenario;

#[test]
fn a_handler_that_interrupts_a_record_is_recorded_or_counted() {
    let finished = scenario("interrupted 500").stream().set("ON_FULL", "wait").succeed();
    let trace = finished.trace();
    assert_eq!(trace.all_entries() + trace.dropped_calls(), finished.number("made"));
    assert!(trace.events().any(|event| matches!(event, Event::Gap { cause: GapCause::Reentered, .. })));
    assert!(trace.entries("on_alarm") > 0 && trace.thread("main").open.is_empty());
}

#[test]
fn calls_in_destructors_are_recorded() {
    for mode in ["stream", "flight"] {
        let trace = scenario("destructors").mode(mode).succeed().trace();
        // With musl, Rust does not drop the main thread's thread-locals.
        let expected = if cfg!(target_env = "musl") { [2, 2, 1, 3] } else { [3, 2, 1, 4] };
        assert_eq!(["drop", "drop_key", "at_exit", "leaf"].map(|name| trace.entries(name)), expected);
    }
}

#[test]
fn errno_is_as_the_program_left_it() {
    let run =
        scenario("keeps_errno").stream().set("BUFFER", "1k").set("ON_FULL", "wait").set("COUNTERS", "cycles");
    assert_eq!(run.succeed().trace().entries("numbered"), 20_000);
}

#[test]
fn the_first_event_fits_on_a_small_stack() {
    for persist in ["", "rings"] {
        let trace = scenario("small_stack").stream().set("PERSIST", persist).succeed().trace();
        assert_eq!(trace.outline("small"), r#"numbered{} "fits""#);
    }
}

#[test]
fn files_stay_where_the_program_started() {
    for mode in ["stream", "flight"] {
        let finished = scenario("moves_away").mode(mode).succeed();
        assert_eq!((finished.trace().entries("leaf"), finished.files().len()), (3, 2));
    }
}

#[test]
fn a_thread_records_again_after_a_jump_out_of_a_record() {
    for (mode, words) in [("stream", "40"), ("flight", "40"), ("stream", "10 deeper")] {
        let finished = scenario("jumps").args(words).mode(mode).set("BUFFER", "64M").succeed();
        let (trace, rounds) = (finished.trace(), words[..2].parse::<u64>().unwrap());
        let mut numbers = trace.call_arguments();
        numbers.sort_unstable();
        assert!(numbers.into_iter().eq(0..100 * rounds), "{words} in {mode}: {}", finished.stderr);
    }
    let finished = scenario("jumps 20 restart").stream().succeed();
    assert!((0..20).all(|round| finished.read(&format!("r{round}.xray")).entries("numbered") == 100));
}

#[test]
fn a_repair_may_meet_the_next_jump_or_the_end_of_the_recording() {
    let jumping = |words| scenario(words).stream().set("OUTPUT", "/dev/null").set("QUIET", "1");
    let runs = [
        jumping("jumps_often 4").set("ON_FULL", "wait").set("BUFFER", "64k"),
        jumping("jumps_often 4 restart"),
    ];
    for run in runs {
        assert_eq!(run.succeed().stderr.matches("panicked").count(), 0);
    }
}

#[test]
#[cfg(target_env = "gnu")]
fn an_error_is_put_in_words_without_the_programs_allocator() {
    let finished = scenario("fails_in_a_locale").succeed();
    assert!(finished.stderr.contains("Is a directory"), "{}", finished.stderr);
    assert_eq!(finished.number("grown"), 0);
}

#[test]
fn the_user_id_can_be_set_while_recording() {
    assert_eq!(scenario("changes_user").succeed().trace_names().len(), 2);
}
