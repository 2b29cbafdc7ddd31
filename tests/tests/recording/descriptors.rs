//! The program's descriptors are its own.

use std::fs;

use flightline_format::event::Ending;
use flightline_tests::{Finished, Refusal, Run};

use crate::scenario;

/// As on a kernel before 5.9, where our threads cannot have a table of descriptors of their own.
fn sharing_descriptors(run: Run) -> Run {
    run.forbid(libc::SYS_close_range, Refusal::Error(libc::ENOSYS))
}

fn closing(run: Run) -> Finished {
    let finished = run.stream().set("PERSIST", "rings").succeed();
    assert_eq!(fs::read(finished.path("own")).unwrap().len(), 0);
    finished
}

#[track_caller]
fn assert_goes_on_recording(run: Run) {
    let finished = closing(run);
    let trace = finished.trace();
    assert_eq!((trace.entries("leaf"), trace.ending()), (20, Some((Ending::Exit, 0))));
    assert_eq!((finished.number("flushed"), fs::read_dir(finished.path("rings")).unwrap().count()), (1, 0));
}

#[test]
fn a_program_that_closes_every_descriptor_goes_on_recording() {
    assert_goes_on_recording(scenario("closes_descriptors"));
    assert_goes_on_recording(scenario("closes_descriptors moved"));
}

#[test]
fn in_a_shared_table_the_file_is_opened_again_or_the_loss_is_told() {
    assert_goes_on_recording(sharing_descriptors(scenario("closes_descriptors")));
    let finished = closing(sharing_descriptors(scenario("closes_descriptors moved")));
    let trace = finished.trace();
    assert_eq!((finished.number("flushed"), trace.entries("leaf"), trace.ending()), (0, 10, None));
    assert!(finished.stderr.contains("closed or reused"), "{}", finished.stderr);
}

#[test]
fn the_lowest_descriptor_is_never_taken_for_a_moment() {
    let run =
        scenario("takes_the_lowest_descriptor").set("PERSIST", "rings").set("COUNTERS", "off-cpu,cycles");
    assert_eq!(run.set("OUTPUT", "t.xray").succeed().read("t.xray").entries("leaf"), 4);
}

#[test]
fn nothing_arrives_in_the_programs_sockets() {
    assert_eq!(scenario("opens_sockets_after_stop 200").succeed().stderr, "");
}

#[test]
fn a_socket_with_the_number_of_stderr_gets_no_message() {
    assert_eq!(scenario("reuses_stderr").stream().succeed().trace().entries("leaf"), 3);
}
