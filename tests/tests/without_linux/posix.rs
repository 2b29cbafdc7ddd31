use crate::scenario;

#[test]
fn a_forked_child_has_a_trace_of_its_own() {
    let finished = scenario("forks 1").stream().set("FILTER", "*::leaf").succeed();
    let child = finished.read(&format!("t.p{}.xray", finished.number("child")));
    assert_eq!((finished.read("t.xray").entries("leaf"), child.entries("leaf")), (10, 7));
}

#[test]
fn a_library_that_records_stays_loaded_and_goes_on() {
    let mut run = scenario("plugin").stream();
    run.command.arg(std::env::current_exe().unwrap().with_file_name("libflightline_test_plugin.so"));
    let finished = run.args("3").succeed();
    let mut leaves =
        Vec::from_iter(finished.trace_names().iter().map(|name| finished.read(name).entries("leaf")));
    leaves.sort_unstable();
    assert_eq!(leaves, [9, 45]);
}

#[test]
fn the_systems_own_calls_for_sleeping_are_used_if_it_has_them() {
    let run = scenario("tree_on_threads 4 5000").stream().set("BUFFER", "1k").set("ON_FULL", "wait");
    let finished = run.preload("os_sync").succeed();
    assert_eq!((finished.trace().all_entries(), finished.trace().dropped_calls()), (200_000, 0));
    assert!(finished.number("waits") > 100 && finished.number("wakes") > 100, "{}", finished.stdout);
}

#[test]
fn the_writer_is_not_pinned() {
    let finished = scenario("calls 3").stream().set("WRITER_CPU", "0").succeed();
    assert!(
        finished.stderr.contains("does not have FLIGHTLINE_WRITER_CPU;")
            && finished.trace().entries("leaf") == 3
    );
}
