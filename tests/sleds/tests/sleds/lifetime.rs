use flightline_format::event::Ending;
use flightline_tests::{Trace, cli};

use crate::{outline, scenes, unset};

#[test]
fn start_patches_and_stop_unpatches_and_the_code_is_left_unwritable() {
    for run in unset("start_and_stop") {
        let finished = run.set("FILTER", "*::leaf,*::open_across*").succeed();
        for name in ["1.xray", "2.xray"] {
            let trace = finished.read(name);
            assert_eq!((trace.all_entries(), trace.entries("leaf"), trace.calls().len()), (2, 1, 1));
        }
    }
}

#[test]
fn control_patches_filters_and_unpatches_a_program_that_began_with_recording_off() {
    for run in unset("serves") {
        let running = run.set("CONTROL", "1").spawn();
        for words in ["start -o t.xray --filter *::leaf", "filter -*", "filter *::leaf", "stop", "status"] {
            running.tell("");
            running.control(words);
        }
        let finished = running.succeed();
        assert_eq!(outline(&finished.trace()), "leaf{} leaf{}");
        assert!(
            finished.stdout.starts_with("patched=false done\npatched=true")
                && finished.stdout.ends_with("false done\n")
        );
    }
}

#[test]
fn a_forked_child_has_a_trace_of_its_own() {
    for run in scenes("fork") {
        let finished = run.succeed();
        let outlines: Vec<_> =
            finished.trace_names().iter().map(|name| outline(&finished.read(name))).collect();
        assert_eq!(outlines, ["fork{leaf{}}", "in_child{leaf{}} leaf{}"]);
    }
}

#[test]
fn every_ending_leaves_the_calls_that_were_open() {
    for mode in ["stream", "flight"] {
        for signal in [0, libc::SIGSEGV, libc::SIGABRT, libc::SIGTERM] {
            for run in scenes(&format!("die {signal}")) {
                let finished = run.mode(mode).finish();
                let trace = finished.read(finished.trace_names().last().unwrap());
                let ending = if signal == 0 { Ending::Exit } else { Ending::FatalSignal };
                assert_eq!(
                    (finished.signal().unwrap_or(0), trace.ending()),
                    (signal, Some((ending, signal)))
                );
                assert_eq!(outline(&trace), "die{leaf{}");
            }
        }
    }
}

#[test]
fn persisted_rings_outlive_sigkill_with_their_names() {
    for run in scenes(&format!("die {}", libc::SIGKILL)) {
        let finished = run.mode("flight").set("PERSIST", "rings").finish();
        let (rings, recovered) = (finished.path("rings"), finished.path("r.xray"));
        assert!(cli("recover -o", &[&recovered, &rings]).status.success());
        assert_eq!(outline(&Trace::read(&recovered)), "die{leaf{}");
    }
}

#[test]
fn a_stack_overflow_is_reported_as_without_us_and_is_in_the_trace() {
    for run in scenes("overflow") {
        let finished = run.set("BUDGET", "none").finish();
        assert!(finished.stderr.contains("has overflowed its stack"), "{}", finished.stderr);
        assert!(finished.trace().thread("small").open.len() > 100);
    }
}

#[test]
fn a_system_that_forbids_writing_to_code_gets_one_message() {
    for run in unset("forbidden") {
        let finished = run.succeed();
        assert_eq!(finished.stderr.lines().count(), 1, "{}", finished.stderr);
        assert!(finished.stderr.contains("forbids writing to code"), "{}", finished.stderr);
        assert_eq!(outline(&finished.trace()), r#""still here""#);
    }
}
