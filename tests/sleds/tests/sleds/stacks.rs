use flightline_format::Event;
use flightline_tests::xray;

use crate::{outline, scenes, unset};

#[test]
fn instances_and_closures_have_names_and_lines_of_their_own() {
    for run in unset("nested") {
        let trace = run.stream().succeed().trace();
        let count = |name: &str| {
            trace.calls().iter().filter(|call| call.0 == format!("scenes::stacks::{name}")).count()
        };
        let names =
            ["generic::<u8>", "generic::<&str>", "nested::{closure#0}", "nested::{closure#1}", "leaf"];
        assert_eq!(names.map(count), [2, 1, 1, 1, 4]);
        // With only line tables, it is that of the first instruction.
        let line =
            include_str!("../../src/stacks.rs").lines().position(|line| line.contains("fn leaf")).unwrap()
                + 1;
        assert!(trace.events().any(|event| matches!(event, Event::Function { name, file, line: found, .. }
            if name.as_str().ends_with("::leaf") && file.as_str().ends_with("src/stacks.rs") && (line..=line + 1).contains(&(found as usize)))));
        assert!(trace.names.values().all(|name| !name.trim_start_matches('<').starts_with("flightline")));
        assert_eq!(trace.dropped_calls(), 0);
    }
}

#[test]
#[ignore = "needs llvm-xray"]
fn llvm_xray_reads_the_trace() {
    for run in unset("nested") {
        let finished = run.stream().succeed();
        xray::assert_accepted(&finished.trace());
        assert_eq!(xray::counts("llvm-xray-22", &finished.path("t.xray"))["scenes::stacks::leaf"], 4);
    }
}

#[test]
fn a_tail_call_ends_its_caller() {
    let outlines = scenes("tail").map(|run| outline(&run.succeed().trace()));
    assert_eq!(outlines, ["tail{jumps_to{leaf{}} leaf{}}", "tail{jumps_to{} leaf{} leaf{}}"]);
}

#[test]
fn a_panic_ends_each_call_that_it_leaves() {
    for run in scenes("panics") {
        let round = "with_cleanup{without_cleanup{throws{}} leaf{}} leaf{}";
        assert_eq!(outline(&run.succeed().trace()), format!("panics{{{round} {round}}}"));
    }
}

#[test]
fn a_handler_is_inside_the_call_that_it_interrupts_on_any_stack() {
    for run in scenes("handlers") {
        let expected = ["interrupted{handler{leaf{}} leaf{}}"; 3].join(" ");
        assert_eq!(outline(&run.succeed().trace()), format!("handlers{{{expected}}}"));
    }
}

#[test]
fn a_first_event_fits_on_a_handlers_small_stack() {
    for run in unset("small_stack") {
        let finished = run.set("FILTER", "*::needs_stack,*::leaf").set("PERSIST", "rings").succeed();
        assert_eq!(outline(&finished.trace()), "needs_stack{leaf{}}");
    }
}

#[test]
fn a_coroutine_is_inside_the_call_that_resumes_it_on_any_stack() {
    for run in scenes("coroutine") {
        assert_eq!(
            run.succeed().trace().outline("resumer"),
            ["resume{on_other_stack{leaf{}} leaf{}}"; 2].join(" ")
        );
    }
}

#[test]
fn calls_past_the_deepest_stack_are_counted_or_left_out_on_request() {
    for run in scenes("deep 5000") {
        let trace = run.mode("flight").set("BUDGET", "none").succeed().trace();
        assert_eq!((trace.calls().len(), trace.dropped_calls()), (4096, 5000 - 4096));
    }
    for run in scenes("deep 50") {
        assert_eq!(outline(&run.set("MAX_DEPTH", "3").succeed().trace()), "deep{deep{deep{}}}");
    }
}

#[test]
fn results_are_the_same_on_the_hot_and_the_slow_path() {
    let expected = unset("registers").map(|run| run.succeed().stdout);
    for (name, value) in
        [("CLOCK", "tsc"), ("CLOCK", "monotonic"), ("MIN_DURATION", "1ns"), ("PERSIST", "rings")]
    {
        for (run, expected) in scenes("registers").into_iter().zip(&expected) {
            let finished = run.set(name, value).succeed();
            assert_eq!(&finished.stdout, expected);
            assert_eq!(
                ["scalars", "vectors", "windows", "fails"].map(|it| finished.trace().entries(it)),
                [3; 4]
            );
        }
    }
}
