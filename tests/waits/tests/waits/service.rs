//! At least nine in ten slow requests must name the planted cause first.

use std::path::Path;
use std::sync::Mutex;

use flightline_tests::{cli, cli_json, cli_path, despite_stalls, unspoilt};
use serde_json::{Value, json};

use crate::with_wakes;

/// Most of the 80 ms that are planted.
const SLOW_NS: u64 = 60_000_000;

fn slow(report: &str, list: &str, traces: &[&Path]) -> Vec<Value> {
    let all = cli_json(&format!("{report} --top 60"), traces)[list].as_array().unwrap().clone();
    all.into_iter()
        .filter(|it| it["duration_ns"].as_u64().unwrap() > SLOW_NS && it["clipped"] != true)
        .collect()
}

/// The slow requests of a run, for each report that lists them.
type Verdicts<const N: usize> = [Vec<Value>; N];

/// Those that do not name the planted cause first, if they are more than one in ten.
fn too_many_wrong<'a>(slow: &'a [Value], how: &str) -> Option<Vec<&'a Value>> {
    let is_right = |it: &Value| {
        let first = &it["waited_for"][0];
        first["name"].as_str().is_some_and(|name| name.ends_with("::planted"))
            && first["args"]["id"].as_u64().is_some_and(|id| id % 100 == 77)
            && (how.is_empty() || first["how"] == how)
    };
    Some(Vec::from_iter(slow.iter().filter(|it| !is_right(it)))).filter(|wrong| wrong.len() * 10 > slow.len())
}

/// One planted delay holds up a dozen requests, whose verdicts stand or fall together, and a run has few delays. That is too
/// small a sample to show a rate below nine in ten. So a run that misses it is kept, and further runs are added to it.
#[track_caller]
fn assert_blamed<const N: usize>(how: &str, most_runs: usize, run: impl Fn() -> Verdicts<N>) -> Verdicts<N> {
    let is_right = |lists: &Verdicts<N>| lists.iter().all(|slow| too_many_wrong(slow, how).is_none());
    let mut all = unspoilt(&run, is_right);
    for _ in 1..most_runs {
        if !is_right(&all) {
            all.iter_mut().zip(unspoilt(&run, is_right)).for_each(|(all, more)| all.extend(more));
        }
    }
    for slow in &all {
        if let Some(wrong) = too_many_wrong(slow, how) {
            panic!("{} of {} are like {}", wrong.len(), slow.len(), wrong[0]);
        }
    }
    all
}

/// Nobody waits for the innocent work. But a poll of it that loses its core does hold its worker, for as long as it lasts.
#[track_caller]
fn assert_no_innocent_is_blamed(slow: &[Value], trace: &Path) {
    let waits = slow.iter().flat_map(|it| it["waited_for"].as_array().unwrap());
    for wait in waits.filter(|wait| wait["name"].as_str().unwrap().contains("innocent")) {
        let ns = |value: &Value, field: &str| value[field].as_u64().unwrap();
        let dump = cli("dump --format json", &[trace]).stdout;
        let lines = serde_json::Deserializer::from_slice(&dump).into_iter();
        let events: Vec<Value> = lines.map(Result::unwrap).collect();
        let polls = events.iter().enumerate().filter(|(_, it)| it["kind"] == "poll");
        let is_named = |poll: &Value| poll["tid"] == wait["tid"] && poll["time_ns"] == wait["start_ns"];
        let task = &polls.clone().find(|(_, poll)| is_named(poll)).unwrap().1["task"];
        let exits = polls.filter(|(_, poll)| poll["task"] == *task).filter_map(|(index, poll)| {
            events[index..].iter().find(|it| it["kind"] == "exit" && it["tid"] == poll["tid"])
        });
        let busy_ns: u64 = exits.map(|exit| ns(exit, "duration_ns")).sum();
        // A poll stands for the one around it if it has most of that one's time.
        assert!(
            wait["how"] == "holding-thread" && ns(wait, "duration_ns") < 2 * busy_ns,
            "{wait}: {busy_ns}"
        );
    }
}

/// A stream has six delays.
fn streamed(scene: &str) -> Verdicts<2> {
    let streamed = with_wakes(scene, "stream").succeed();
    let trace = &streamed.path("t.xray");
    let lists =
        [slow("frames --name request", "slowest", &[trace]), slow("slowest --of handle", "calls", &[trace])];
    for slow in &lists {
        assert!(slow.len() >= 6, "{}", slow.len());
        assert_no_innocent_is_blamed(slow, trace);
    }
    lists
}

/// The requests that have triggered a snapshot, which only the first delay does.
fn triggered(scene: &str) -> Verdicts<1> {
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
    let frames = Vec::from_iter(snapshots[..snapshots.len() - 1].iter().flat_map(of_snapshot));
    assert!(!frames.is_empty(), "{snapshots:?}");
    [frames]
}

/// Checks both, and gives the stream's slow requests.
fn check(scene: &str, how: &str) -> Vec<Value> {
    // Services that share two cores make each other's requests slow, and so does a build of the command.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = (cli_path(), ONE_AT_A_TIME.lock());
    assert_blamed(how, 24, || triggered(scene));
    let [frames, _] = assert_blamed(how, 10, || streamed(scene));
    frames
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

#[test]
#[should_panic = "are like"]
fn further_runs_do_not_excuse_a_rate_of_eight_in_ten() {
    let named = |name| json!({"waited_for": [{"name": name, "args": {"id": 77}}]});
    assert_blamed("", 4, || [["a::planted"; 4].into_iter().chain(["a::usual"]).map(named).collect()]);
}
