use flightline_format::Event;

use crate::{outline, scenes, unset};

const OURS: &str = "scenes::*::*,-*{closure*,spanned,renamed,phase,*request";

#[test]
fn the_attribute_spans_and_marks_share_the_stack_with_no_call_twice() {
    for run in scenes("mixed") {
        let trace = run.set("FILTER", OURS).succeed().trace();
        let calls =
            r#"attributed{between{spanned{inlined{leaf{}} "here"}}} renamed{leaf{}} task{} task{leaf{}}"#;
        assert_eq!(outline(&trace), format!("mixed{{{calls}}}"));
        assert_eq!(trace.call_arguments(), [7]);
        assert_eq!(trace.events().filter(|event| matches!(event, Event::FrameEnd { .. })).count(), 1);
    }
}

#[test]
fn with_every_function_recorded_no_call_is_cut_short_or_lost() {
    for run in unset("mixed").into_iter().chain(unset("spans")) {
        let finished = run.stream().set("BUDGET", "none").succeed();
        let outline = outline(&finished.trace());
        assert!(
            !outline.contains("abandoned") && !finished.stderr.contains("guard"),
            "{outline}{}",
            finished.stderr
        );
        assert!(outline.contains("attributed{") || outline.contains("request{"), "{outline}");
    }
}

#[test]
fn a_function_with_a_symbol_of_its_own_is_recorded_once_and_the_probes_are_not() {
    for run in unset("own_symbols") {
        // The test's own `go_on` is that call when it is not optimised.
        let outline = outline(&run.stream().set("FILTER", "-*black_box*").succeed().trace());
        assert!(outline.contains("own_symbols{unmangled{} exported{}}"), "{outline}");
    }
}

#[test]
fn a_span_of_tracing_holds_the_calls_made_in_it() {
    for run in scenes("spans") {
        let outline = outline(&run.set("FILTER", OURS).succeed().trace());
        assert_eq!(outline.matches("in_span{request{leaf{}}}").count(), 2, "{outline}");
    }
}

#[test]
fn a_function_that_returns_a_guard_is_muted_after_its_first_call() {
    for run in scenes("returned_guard") {
        let finished = run.set("FILTER", OURS).succeed();
        let trace = finished.trace();
        assert_eq!(
            outline(&trace),
            "returned_guard{begin{phase{abandoned:1}} leaf{} phase{leaf{}} phase{leaf{}}}"
        );
        let is_begin = |id| trace.short_name(id) == "begin";
        assert!(
            trace
                .events()
                .any(|it| matches!(it, Event::Muted { function, muted: true, .. } if is_begin(function)))
        );
        assert!(finished.stderr.contains("::begin returned while") && !finished.stderr.contains("BUDGET"));
    }
}
