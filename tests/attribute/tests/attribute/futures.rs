//! Traced futures on multi-threaded tokio.

use std::collections::BTreeSet;

use flightline_format::event::TaskOutcome;

use crate::recording::{Recording, asynchronous};

#[test]
fn each_poll_is_a_call_on_its_thread_and_a_task_links_them() {
    let recording = Recording::of(asynchronous("many-tasks"));
    let requests = recording.tasks("::request");
    let arguments: BTreeSet<_> = requests.values().map(|polls| polls[0].values.concat()).collect();
    assert_eq!(arguments, (0..200).map(|index| format!("index={index}")).collect());
    assert_eq!(requests.len(), 200);

    let main_thread = recording.tasks("::many_tasks").into_values().next().unwrap()[0].thread;
    for (&task, polls) in &requests {
        assert!(polls.len() >= 3 && polls[1..].iter().all(|poll| poll.values.is_empty()), "{polls:?}");
        // A suspended task that still looked open would swallow the next one on its thread.
        assert!(polls.iter().all(|poll| poll.depth == 0 && poll.thread != main_thread), "{polls:?}");
        assert!(polls.last().unwrap().end - polls[0].start >= 19_000_000, "{polls:?}");
        assert_eq!(recording.outcome(task), TaskOutcome::Completed);
    }

    assert_eq!(recording.tasks("::query").len(), 200);
    for (callee, caller) in [("::query", "::request"), ("::compute", "::query")] {
        let mut calls = recording.calls.iter().filter(|call| call.name.ends_with(callee));
        assert!(calls.all(|call| recording.calls[call.parent.unwrap()].name.ends_with(caller)));
    }
}

#[test]
fn a_task_says_how_it_ended() {
    let recording = Recording::of(asynchronous("endings"));
    let outcomes =
        |name| recording.tasks(name).into_keys().map(|task| recording.outcome(task)).collect::<Vec<_>>();
    assert_eq!(outcomes("never_polled"), []);
    assert_eq!(outcomes("completes"), [TaskOutcome::Completed]);
    assert_eq!(outcomes("times_out"), [TaskOutcome::Cancelled]);
    assert_eq!(outcomes("panics"), [TaskOutcome::Panicked]);
    assert_eq!(recording.endings.len(), 3);
}

#[test]
fn async_trait_methods_are_traced_by_poll_in_either_order_of_attributes() {
    let recording = Recording::of(asynchronous("async-trait"));
    let [traced, untraced] = recording.stdout.lines().collect::<Vec<_>>()[..] else {
        panic!("{}", recording.stdout)
    };
    assert_eq!(traced, untraced);

    let values = |name| -> Vec<Vec<String>> {
        let tasks = recording.tasks(name);
        assert_eq!(tasks.len(), 1, "{name}");
        tasks.into_values().flatten().map(|poll| poll.values.clone()).collect()
    };
    let get = "<asynchronous::tasks::Memory as asynchronous::tasks::Store>::get";
    assert_eq!(values(get), [&["version=7", "key=\"key\""][..], &[]]);
    assert_eq!(values("asynchronous::tasks::Store::is_ready").len(), 2);
}

#[test]
fn a_function_that_async_recursion_has_boxed_is_timed_to_its_end() {
    let recording = Recording::of(asynchronous("async-recursion"));
    let tasks = recording.tasks("::descend");
    assert_eq!(tasks.len(), 3);
    for depth in 1..=3 {
        let polls = tasks.values().find(|polls| polls[0].values == [format!("depth={depth}")]).unwrap();
        assert!(polls.last().unwrap().end - polls[0].start >= depth * 9_000_000, "{polls:?}");
    }
}

#[test]
fn reports_count_one_call_for_each_future_and_keep_busy_time_apart() {
    let recording = Recording::of(asynchronous("many-tasks"));
    let account = flightline_tests::cli_json("account", &[&recording.path()]);
    let rows = account["functions"].as_array().unwrap();
    let query = rows.iter().find(|row| row["name"] == "asynchronous::tasks::query").unwrap();
    assert_eq!(query["count"], 200);
    assert!(query["wall_ns"].as_u64().unwrap() >= 200 * 19_000_000, "{query}");
    assert!(query["busy_ns"].as_u64() < query["wall_ns"].as_u64(), "{query}");
}

#[test]
fn a_trigger_fires_on_the_whole_of_a_task_that_only_waits() {
    for name in ["asynchronous::tasks::slow_wait::waits", "span"] {
        let run =
            flightline_tests::Run::new(env!("CARGO_BIN_EXE_asynchronous")).args("slow-wait").mode("flight");
        let finished = run.set("TRIGGER", format!("{name}>250ms")).succeed();
        assert_eq!(finished.trace_names(), ["t.1.xray", "t.2.xray"], "{}", finished.stderr);
        let report =
            flightline_tests::cli_json(&format!("slowest --of {name}"), &[&finished.path("t.1.xray")]);
        let calls = report["calls"].as_array().unwrap();
        assert!(calls.len() == 2 && calls[0]["duration_ns"].as_u64().unwrap() >= 300_000_000, "{report}");
    }
}
