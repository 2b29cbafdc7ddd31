//! At least nine in ten slow requests must name the planted cause first.

use std::path::Path;
use std::sync::Mutex;

use flightline_tests::{cli, cli_json, cli_path, despite_stalls};
use serde_json::Value;

use crate::with_wakes;

/// Most of the 80 ms that are planted.
const SLOW_NS: u64 = 60_000_000;

fn slow(report: &str, list: &str, traces: &[&Path]) -> Vec<Value> {
    let all = cli_json(&format!("{report} --top 60"), traces)[list].as_array().unwrap().clone();
    all.into_iter()
        .filter(|it| it["duration_ns"].as_u64().unwrap() > SLOW_NS && it["clipped"] != true)
        .collect()
}

#[track_caller]
fn assert_blamed(slow: &[Value], how: &str, what: &str) {
    let is_right = |it: &&Value| {
        let first = &it["waited_for"][0];
        first["name"].as_str().is_some_and(|name| name.ends_with("::planted"))
            && first["args"]["id"].as_u64().is_some_and(|id| id % 100 == 77)
            && (how.is_empty() || first["how"] == how)
    };
    let (right, wrong): (Vec<_>, Vec<_>) = slow.iter().partition(is_right);
    println!("{what}: {} of {}", right.len(), slow.len());
    assert!(
        !slow.is_empty() && wrong.len() * 10 <= slow.len(),
        "{what}: {} of {} are like {}",
        wrong.len(),
        slow.len(),
        wrong[0]
    );
}

/// Nobody waits for the innocent work. But a poll of it that loses its core does hold its worker, for as long as it lasts.
#[track_caller]
fn assert_no_innocent_is_blamed(slow: &[Value], trace: &Path) {
    let waits = slow.iter().flat_map(|it| it["waited_for"].as_array().unwrap());
    for wait in waits.filter(|wait| wait["name"].as_str().unwrap().contains("innocent")) {
        let ns = |value: &Value, field: &str| value[field].as_u64().unwrap();
        let dump = cli("dump --format json", &[trace]).stdout;
        let events = serde_json::Deserializer::from_slice(&dump).into_iter::<Value>().map(Result::unwrap);
        let exits = events.filter(|it| it["kind"] == "exit" && it["name"] == wait["name"]);
        // One of its tasks is polled twice.
        let polls = exits.filter(|exit| ns(exit, "time_ns") >= ns(wait, "start_ns")).take(2);
        let busy_ns: u64 = polls.map(|exit| ns(&exit, "duration_ns")).sum();
        assert!(wait["how"] == "holding-thread" && ns(wait, "duration_ns") <= busy_ns, "{wait}: {busy_ns}");
    }
}

/// Gives the stream's slow requests.
fn check_stream(scene: &str, how: &str) -> Vec<Value> {
    let streamed = with_wakes(scene, "stream").succeed();
    let trace = &streamed.path("t.xray");
    let frames = slow("frames --name request", "slowest", &[trace]);
    assert!(frames.len() >= 6, "{}", frames.len());
    for (slow, what) in [(&frames, "frames"), (&slow("slowest --of handle", "calls", &[trace]), "slowest")] {
        assert_blamed(slow, how, what);
        assert_no_innocent_is_blamed(slow, trace);
    }
    frames
}

/// Checks the snapshots that slow requests have triggered.
fn check_snapshots(scene: &str, how: &str) {
    let triggered =
        with_wakes(scene, "flight").set("TRIGGER", "request>70ms").set("BUFFER", "256k").succeed();
    let snapshots = triggered.trace_names();
    let of_snapshot = |name: &String| {
        let mut frames = slow("frames --name request", "slowest", &[&triggered.path(name)]);
        // Each ring begins and ends at a time of its own, so the path of a frame at either edge is rightly unknown.
        let info = cli_json("info", &[&triggered.path(name)]);
        let trigger = info["files"][0]["triggers"][0]["time_ns"].as_u64().unwrap();
        let end =
            |frame: &Value| frame["start_ns"].as_u64().unwrap() + frame["duration_ns"].as_u64().unwrap();
        frames.retain(|frame| end(frame).abs_diff(trigger) < 20_000_000);
        assert_no_innocent_is_blamed(&frames, &triggered.path(name));
        frames
    };
    // The last is the one at exit.
    assert_blamed(
        &Vec::from_iter(snapshots[..snapshots.len() - 1].iter().flat_map(of_snapshot)),
        how,
        "snapshots",
    );
}

/// Checks both, and gives the stream's slow requests.
fn check(scene: &str, how: &str) -> Vec<Value> {
    // Services that share two cores make each other's requests slow, and so does a build of the command.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = (cli_path(), ONE_AT_A_TIME.lock());
    despite_stalls(|| check_snapshots(scene, how));
    despite_stalls(|| check_stream(scene, how))
}

macro_rules! causes {
    ($($name:ident: $scene:literal, $how:literal;)*) => {$(
        #[test]
        fn $name() {
            check($scene, $how);
        }
    )*};
}

causes! {
    a_lock_that_is_held_across_an_await: "service:mutex", "awaiting";
    the_same_lock_joined_with_an_innocent_future: "service:joined", "awaiting";
    the_same_lock_on_smol: "smol:mutex", "awaiting";
    a_lock_that_lets_many_in_at_once: "service:signal", "awaiting";
    a_semaphore_with_several_waiters: "service:semaphore", "awaiting";
    a_job_ahead_in_a_workers_queue: "service:worker", "awaiting";
    a_job_ahead_of_a_worker_that_is_not_traced: "service:untraced-worker", "awaiting";
    a_job_ahead_on_a_workers_thread: "service:worker-thread", "";
    a_spawned_task: "service:spawn", "awaiting";
    spawn_blocking: "service:spawn-blocking", "running";
    its_own_timer: "service:timer", "awaiting";
    tasks_that_block_both_workers: "service:hog", "holding-thread";
}

#[test]
fn a_task_that_blocks_the_only_worker() {
    let frames = check("service:hog-of-one", "holding-thread");
    assert!(frames.iter().any(|frame| frame["queued_ns"].as_u64().unwrap() > SLOW_NS));
}

#[test]
#[should_panic = "in every run"]
fn a_wrong_verdict_is_not_excused_by_stalls() {
    despite_stalls(|| panic!("in every run"));
}
