use flightline_format::event::Ending;
use flightline_tests::{Finished, Run};

use crate::{scenario, with_plugin};

fn children(finished: &Finished) -> Vec<u32> {
    finished.stdout.lines().filter_map(|line| line.strip_prefix("child=")?.parse().ok()).collect()
}

fn assert_children_have_their_own_files(words: &str, count: usize) {
    for (mode, number, persist) in
        [("stream", "", ""), ("stream", "", "rings"), ("flight", ".1", ""), ("flight", ".1", "rings")]
    {
        let finished = scenario(words)
            .mode(mode)
            .set("PERSIST", persist)
            .set("FILTER", "-*::numbered,*::leaf")
            .succeed();
        let parent = finished.read(&format!("t{number}.xray"));
        assert_eq!(
            (parent.entries("leaf"), parent.marks().len(), parent.pid),
            (10 * count as u64, 0, finished.pid)
        );
        assert_eq!((children(&finished).len(), finished.trace_names().len()), (count, count + 1));
        for pid in children(&finished) {
            let child = finished.read(&format!("t.p{pid}{number}.xray"));
            assert_eq!((child.entries("leaf"), child.pid, child.ending()), (7, pid, Some((Ending::Exit, 0))));
        }
    }
}

#[test]
fn forked_children() {
    assert_children_have_their_own_files("forks 10", 10);
    let finished = scenario("forks 20").stream().set("OUTPUT", "%p.xray").succeed();
    for pid in children(&finished) {
        assert_eq!(
            finished.read(&format!("{pid}.xray")).outline("main"),
            format!(r#""child" {}"#, ["leaf{}"; 7].join(" "))
        );
    }
}

#[test]
fn no_thread_of_a_forked_child_loses_its_first_calls() {
    for _ in 0..10 {
        let finished = scenario("forks_threads").stream().succeed();
        let child = finished.read(&format!("t.p{}.xray", finished.number("child")));
        assert_eq!((child.entries("leaf"), child.dropped_calls()), (20, 0));
    }
}

#[test]
fn a_child_that_is_forked_behind_libcs_back() {
    assert_children_have_their_own_files("forks 1 raw", 1);
}

#[test]
fn a_child_process_that_inherits_the_variables() {
    assert_children_have_their_own_files("child_process", 1);
    let inherited = |run: Run| run.succeed().number("inherited");
    assert_eq!(
        inherited(scenario("child_process").stream().set("PERSIST", "rings")),
        inherited(scenario("child_process"))
    );
}

#[test]
fn an_unrelated_process_does_not_overwrite_a_live_trace() {
    let first = scenario("die wait").stream().spawn();
    first.wait_for("ready");
    let second = scenario("calls 7").stream().set("OUTPUT", first.path("t.xray")).succeed();
    let first = first.succeed();
    assert_eq!(first.read("t.xray").entries("numbered"), 1000);
    assert_eq!(first.read(&format!("t.p{}.xray", second.pid)).entries("leaf"), 7);
}

#[test]
fn a_library_is_loaded_and_unloaded_beside_another_copy_of_the_runtime() {
    for mode in ["stream", "flight"] {
        let finished = with_plugin("plugin").args("3").mode(mode).succeed();
        let counts =
            |name: &String| ["plugin_work", "leaf"].map(|function| finished.read(name).entries(function));
        let mut counts: Vec<_> = finished.trace_names().iter().map(counts).collect();
        counts.sort_unstable();
        assert_eq!(counts, [[0, 9], [2, 15], [2, 15], [2, 15]], "{:?}", finished.files());
    }
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn a_library_in_a_namespace_of_its_own_is_not_taken_for_the_executable() {
    let finished = with_plugin("plugin_in_a_namespace").stream().succeed();
    let leaves: u64 = finished.trace_names().iter().map(|name| finished.read(name).entries("leaf")).sum();
    assert_eq!(leaves, 60);
}

#[test]
fn a_handler_may_call_ours_after_the_library_has_gone() {
    assert_eq!(with_plugin("plugin_then_signal").stream().succeed().trace_names().len(), 2);
}

#[test]
fn a_signal_saves_both_copies_and_still_ends_the_process() {
    for mode in ["stream", "flight"] {
        let running = with_plugin("plugin_then_wait").mode(mode).spawn();
        running.wait_for("ready");
        running.signal(libc::SIGTERM);
        let finished = running.wait();
        let mut leaves: Vec<_> =
            finished.trace_names().iter().map(|name| finished.read(name).entries("leaf")).collect();
        leaves.sort_unstable();
        // The library's copy cannot know that the handler under its own is fatal, so it takes a snapshot first.
        let expected = if mode == "flight" { vec![3, 10, 10] } else { vec![3, 10] };
        assert_eq!((leaves, finished.signal()), (expected, Some(libc::SIGTERM)));
    }
}
