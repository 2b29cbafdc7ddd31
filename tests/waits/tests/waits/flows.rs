//! `flow()` and the links of `tracing`, which need no setting.

use flightline_tests::{Finished, cli_json, despite_stalls};
use serde_json::{Value, json};

use crate::scene;

fn report(finished: &Finished, words: &str) -> Value {
    cli_json(words, &[&finished.trace().path])
}

fn short(name: &Value) -> &str {
    name.as_str().unwrap().rsplit("::").next().unwrap()
}

/// Each node as `path count`, with `~` before a function that is linked. Bystanders are left out.
fn paths(finished: &Finished, options: &str) -> Vec<String> {
    fn add(nodes: &Value, above: &str, lines: &mut Vec<String>) {
        for node in nodes.as_array().unwrap().iter().filter(|node| short(&node["name"]) != "bystander") {
            let path =
                format!("{above}{}{}", if node["linked"] == true { "~" } else { "" }, short(&node["name"]));
            lines.push(format!("{path} {}", node["count"]));
            add(&node["children"], &format!("{path}/"), lines);
        }
    }
    let mut lines = Vec::new();
    add(&report(finished, &format!("tree {options}"))["roots"], "", &mut lines);
    lines.sort();
    lines
}

/// What took over half of the first of `list`.
fn mostly_waited_for(list: &Value) -> Value {
    let is_most =
        |wait: &&Value| wait["duration_ns"].as_u64().unwrap() > list[0]["duration_ns"].as_u64().unwrap() / 2;
    let waits = list[0]["waited_for"].as_array().unwrap().iter().filter(is_most);
    waits.map(|wait| json!([short(&wait["name"]), wait["args"]])).collect()
}

#[test]
fn rayons_work_stands_under_its_caller_which_waited_for_the_slow_piece() {
    for mode in ["stream", "flight"] {
        despite_stalls(|| {
            let finished = scene("flows:rayon").mode(mode).succeed();
            assert_eq!(paths(&finished, ""), ["on_rayon 1", "piece 8"]);
            assert_eq!(paths(&finished, "--linked"), ["on_rayon 1", "on_rayon/~piece 8"]);
            assert_eq!(paths(&finished, "--linked --from on_rayon --depth 0"), ["on_rayon 1"]);
            let callers = &report(&finished, "callers --of piece --linked")["callers"];
            assert_eq!((short(&callers[0]["name"]), &callers[0]["count"]), ("on_rayon", &json!(8)));
            let slow_piece = json!([["piece", {"number": 5}]]);
            assert_eq!(mostly_waited_for(&report(&finished, "slowest --of on_rayon")["calls"]), slow_piece);
            assert_eq!(mostly_waited_for(&report(&finished, "frames")["slowest"]), slow_piece);
        });
    }
}

#[test]
fn a_job_ahead_in_a_channel_is_named() {
    despite_stalls(|| {
        let finished = scene("flows:channel").stream().succeed();
        assert_eq!(
            mostly_waited_for(&report(&finished, "slowest --of submit")["calls"]),
            json!([["piece", {"number": 5}]])
        );
        assert_eq!(paths(&finished, "--linked"), ["piece 1", "submit 1", "submit/~piece 1"]);
    });
}

#[test]
fn work_that_is_not_waited_for_is_linked_but_not_blamed() {
    despite_stalls(|| {
        let finished = scene("flows:forgets").stream().succeed();
        assert_eq!(paths(&finished, "--linked"), ["fires_and_forgets 1", "fires_and_forgets/~innocent 1"]);
        assert_eq!(report(&finished, "slowest --of fires_and_forgets")["calls"][0]["waited_for"], json!([]));
    });
}

#[test]
fn a_guard_that_is_held_across_an_await_links_only_its_own_task() {
    let expected = [
        "holds_a_guard 1",
        "holds_a_guard/innocent 1",
        "innocent 1",
        "spawns 1",
        "spawns/~piece 1",
        "spawns/~step 2",
        "spawns/~step/piece 2",
    ];
    assert_eq!(paths(&scene("flows:tasks").stream().succeed(), "--linked"), expected);
}

#[test]
fn a_spans_parent_and_follows_from_are_links() {
    despite_stalls(|| {
        let finished = scene("flows:spans").stream().succeed();
        let expected = [
            "request 1",
            "request/nested 1",
            "request/nested/piece 1",
            "request/~child 1",
            "request/~child/piece 1",
            "request/~innocent 1",
            "request/~later 1",
            "request/~later/piece 1",
            "request/~task 1",
            "request/~task/step 1",
            "request/~task/step/piece 1",
            "running 1",
        ];
        assert_eq!(paths(&finished, "--linked"), expected);
        let waited_for = &report(&finished, "slowest --of request")["calls"][0]["waited_for"];
        assert!(
            waited_for.as_array().unwrap().iter().any(|wait| wait["args"]["number"] == 5),
            "{waited_for}"
        );
    });
}
